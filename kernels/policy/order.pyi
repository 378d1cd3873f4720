from shunter._kernels.cycle.heads import HeadOrder
from shunter._kernels.policy.tracker import Tracker

class UsageOrder(HeadOrder):
    def __init__(self, tracker: Tracker, by_priority: bool) -> None: ...
