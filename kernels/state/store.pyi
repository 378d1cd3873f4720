from collections.abc import Callable, Mapping
from typing import Any

from shunter._kernels.base.placer import Placer
from shunter._kernels.quota.tree import QuotaTree
from shunter._kernels.state.observer import Observer
from shunter._kernels.state.queues import Queue
from shunter._kernels.state.shapes import Shape
from shunter._kernels.state.timers import Timers
from shunter._kernels.state.usage import UsageMeter
from shunter._kernels.state.waiting import WaitingSet
from shunter._kernels.state.workloads import QueueBinding, Slot, SlotTable
from shunter.model.workloads import Workload

class Store:
    tree: QuotaTree
    table: SlotTable
    waiting: WaitingSet
    timers: Timers
    meter: UsageMeter | None
    observer: Observer | None
    unready: dict[str, Slot]
    blocked: bool
    bookings: dict[str, tuple[Any, tuple[str, ...]]]
    bindings: dict[str | None, dict[str, QueueBinding]]
    priorities: dict[str, int]
    bind: Callable[[QueueBinding], None]
    def __init__(
        self,
        rules: dict[str, bool],
        readiness: dict[str, float],
        meter: UsageMeter | None,
        compile_shape: Callable[..., Shape],
    ) -> None: ...
    def set_placer(self, placer: Placer) -> None: ...
    def slot(self, key: str) -> Slot: ...
    def rewind(self, now: float) -> None: ...
    def touch(self) -> int: ...
    def shape_for(self, workload: Workload, reclaimed: Mapping[str, int] | None) -> Shape: ...
    def in_order(self) -> list[Slot]: ...
    def of_priority_class(self, name: str) -> list[Slot]: ...
    def running_in(self, queue: Queue) -> list[Slot]: ...
