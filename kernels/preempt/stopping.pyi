from shunter._kernels.preempt.search import Refiner
from shunter._kernels.state.store import Store

class Patience(Refiner):
    def __init__(self, store: Store) -> None: ...
