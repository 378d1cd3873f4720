from shunter._kernels.policy.tracker import Tracker
from shunter._kernels.state.workloads import Slot

def next_in_line(tracker: Tracker, slot: Slot) -> float | None: ...
