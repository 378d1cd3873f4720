from collections.abc import Mapping

from shunter._kernels.state.admissions import Admission
from shunter._kernels.state.queues import Queue
from shunter._kernels.state.shapes import Shape
from shunter.model.checks import CheckState
from shunter.model.workloads import Workload
from shunter.results import State

class QueueBinding:
    namespace: str | None
    name: str
    queue: Queue | None
    barred: bool

class Supervision:
    checks: dict[str, CheckState] | None
    selectors: dict[str, Mapping[str, Mapping[str, str]]] | None
    retry_at: float
    was_reserved: bool
    started_at: float
    run_seconds: float
    ready: bool | None
    ready_changed_at: float
    timeouts: int
    backoff: bool
    deactivated: str | None

class Slot:
    key: str
    workload: Workload
    shape: Shape
    binding: QueueBinding
    admission: Admission | None
    state: State
    growing: bool
    reclaimed: Mapping[str, int] | None
    not_before: float | None
    requeued_at: float | None
    failed_hosts: tuple[str, ...]
    supervision: Supervision | None

class SlotTable: ...
