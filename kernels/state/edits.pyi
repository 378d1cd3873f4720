from collections.abc import Mapping

from shunter._kernels.state.queues import Queue
from shunter._kernels.state.store import Store
from shunter._kernels.state.usage import LocalUsage
from shunter._kernels.state.workloads import QueueBinding, Slot
from shunter.model.cluster import LimitRange
from shunter.model.workloads import Workload

def update(store: Store, slot: Slot, workload: Workload, reclaimed: Mapping[str, int] | None) -> int: ...
def resize(store: Store, slot: Slot, workload: Workload) -> None: ...
def rebind(
    store: Store, binding: QueueBinding, queue: Queue | None, stop_policy: str, barred: bool, usage: LocalUsage | None
) -> None: ...
def set_limit_ranges(store: Store, namespace: str, limit_ranges: tuple[LimitRange, ...]) -> None: ...
