from shunter._kernels.policy.tracker import Tracker
from shunter._kernels.preempt.search import Refiner

class GentleVictims(Refiner):
    def __init__(self, tracker: Tracker) -> None: ...
