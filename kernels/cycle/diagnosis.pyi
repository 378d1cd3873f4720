from typing import Any

from shunter._kernels.cycle.cycle import Cycle
from shunter._kernels.state.store import Store
from shunter._kernels.state.workloads import Slot
from shunter.model.workloads import Workload

def suppose(store: Store, slot: Slot, workload: Workload, ending: list[Slot]) -> Slot: ...
def protections(
    cycle: Cycle, slot: Slot, flavor: str, resource: str, amount: int, holders: list[Slot]
) -> list[tuple[str, str]]: ...

class Diagnosis:
    possible: bool
    fits: bool
    claimed: bool
    held_back: bool
    notes: list[tuple[str, int, str | None, str | None, Any]]
    victims: list[str]
    expected_start: float | None
    def __init__(self, cycle: Cycle, slot: Slot) -> None: ...
