from shunter._kernels.cycle.heads import HeadOrder
from shunter._kernels.cycle.watchlist import Watchlist
from shunter._kernels.preempt.search import VictimSearch
from shunter._kernels.state.store import Store

class Cycle:
    store: Store
    order: HeadOrder
    watchlist: Watchlist | None
    attempts_made: int
    def __init__(self, store: Store, order: HeadOrder, search: VictimSearch) -> None: ...
