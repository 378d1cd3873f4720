from typing import Any

from shunter._kernels.cycle import Cycle
from shunter._kernels.workloads import Slot

class Diagnosis:
    possible: bool
    fits: bool
    claimed: bool
    held_back: bool
    notes: list[tuple[str, int, str | None, str | None, Any]]
    victims: list[str]
    expected_start: float | None
    def __init__(self, cycle: Cycle, slot: Slot) -> None: ...
