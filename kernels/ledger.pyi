from collections.abc import Callable, Mapping

from shunter._kernels.pending import Pending
from shunter._kernels.placer import Placer
from shunter._kernels.queues import Queue
from shunter._kernels.quota import QuotaTree
from shunter._kernels.shapes import Shape
from shunter._kernels.workloads import Route, Slot, SlotTable
from shunter.model.cluster import LimitRange
from shunter.model.workloads import Workload

class Ledger:
    tree: QuotaTree
    table: SlotTable
    pending: Pending
    placer: Placer | None
    routes: dict[str | None, dict[str, Route]]
    priorities: dict[str, int]
    bind_route: Callable[[Route], None]
    def __init__(self, rules: dict[str, bool], compile_shape: Callable[..., Shape]) -> None: ...
    def slot(self, key: str) -> Slot: ...
    def touch(self) -> int: ...
    def shape_for(self, workload: Workload, reclaimed: Mapping[str, int] | None) -> Shape: ...
    def in_order(self) -> list[Slot]: ...
    def running_in(self, queue: Queue) -> list[Slot]: ...
    def revise(self, slot: Slot, workload: Workload, reclaimed: Mapping[str, int] | None) -> None: ...
    def reroute(
        self,
        route: Route,
        queue: Queue | None,
        open: bool,
        barred: bool,
        draining: bool,
        limit_ranges: tuple[LimitRange, ...],
    ) -> None: ...
    def suspect(self, slots: list[Slot]) -> None: ...
