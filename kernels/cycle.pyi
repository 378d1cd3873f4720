from typing import Any

from shunter._kernels.workloads import Slot

class Cycle:
    def diagnose(self, slot: Slot) -> dict[str, Any]: ...
    def expected_start(self, slot: Slot) -> float | None: ...
