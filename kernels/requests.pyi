from collections.abc import Mapping
from typing import Any

from shunter._kernels.admissions import Admission
from shunter._kernels.ledger import Ledger
from shunter._kernels.queues import Queue
from shunter._kernels.shapes import Shape
from shunter._kernels.workloads import Slot
from shunter.model.workloads import Workload

def build_admission(ledger: Ledger, key: str, queue: Queue, shape: Shape, parts: list[Any]) -> Admission: ...
def adopt(
    ledger: Ledger,
    workload: Workload,
    reclaimed: Mapping[str, int] | None,
    admission: Admission | None,
) -> None: ...
def evict(ledger: Ledger, slot: Slot, not_before: float) -> None: ...
def undo_eviction(ledger: Ledger, slot: Slot) -> None: ...
def undo_admission(ledger: Ledger, slot: Slot) -> None: ...
def resize(ledger: Ledger, slot: Slot, workload: Workload) -> None: ...
