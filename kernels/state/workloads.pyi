from collections.abc import Mapping

from shunter._kernels.state.admissions import Admission
from shunter._kernels.state.queues import Queue
from shunter._kernels.state.shapes import Shape
from shunter.model.workloads import Workload
from shunter.results import State

class QueueBinding:
    namespace: str | None
    name: str
    queue: Queue | None
    barred: bool
    in_use: bool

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

class SlotTable: ...
