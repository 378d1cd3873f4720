from collections.abc import Mapping
from typing import Any

from shunter._kernels.state.admissions import Admission, Decisions
from shunter._kernels.state.queues import Queue
from shunter._kernels.state.shapes import Shape
from shunter._kernels.state.store import Store
from shunter._kernels.state.workloads import Slot
from shunter.model.workloads import Workload, WorkloadStatus

def build_admission(store: Store, key: str, queue: Queue, shape: Shape, held: list[Any]) -> Admission: ...
def adopt(
    store: Store,
    workload: Workload,
    status: WorkloadStatus,
    reclaimed: Mapping[str, int] | None,
    admission: Admission | None,
) -> None: ...
def evict(store: Store, slot: Slot, not_before: float) -> None: ...
def undo_eviction(store: Store, slot: Slot) -> None: ...
def undo_admission(store: Store, slot: Slot) -> None: ...
def fail_host(store: Store, host: str, device: tuple[str, int] | None = None) -> Decisions: ...
