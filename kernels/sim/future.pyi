from shunter._kernels.core import Core
from shunter._kernels.sim.delays import Delays
from shunter._kernels.sim.loop import EventLoop
from shunter._kernels.sim.run_times import RunTimes

def empty(core: Core) -> None: ...

class Future(EventLoop):
    guessed: bool
    blind: bool
    looped: bool
    def __init__(
        self,
        run_times: RunTimes,
        job_of: dict[str, int],
        stopped_at: dict[int, float],
        delays: Delays,
        plans_exactly: bool,
    ) -> None: ...
    def run(
        self, fork: Core, now: float, keys: list[str], seed: int, pace: float, arrivals: range, lag: float
    ) -> list[float]: ...
    def follow(self, job: int) -> list[float]: ...
