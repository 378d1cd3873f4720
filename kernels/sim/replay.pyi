from typing import Literal

import numpy as np
from numpy.typing import NDArray

from shunter._kernels.core import Core
from shunter._kernels.sim.delays import Delays
from shunter._kernels.sim.loop import EventLoop, Jobs
from shunter._kernels.state.admissions import Decisions

def job_key(job: int) -> str: ...
def job_of(key: str) -> int: ...

class Replay(EventLoop):
    remaining: NDArray[np.float64]
    admitted: NDArray[np.float64]
    end: NDArray[np.float64]
    gated: bool
    next_timer: float
    n_arrived: int
    n_submitted: int
    n_finished: int
    fruitless_cycles: int
    def __init__(
        self,
        core: Core,
        jobs: Jobs,
        runtime: NDArray[np.float64],
        estimates: Literal["exact", "user", "learned"] | None,
        delays: Delays,
        eligible: NDArray[np.float64] | None,
    ) -> None: ...
    def keep_journal(self) -> tuple[list[tuple[int, float]], list[int]]: ...
    def run_until(self, until: float) -> None: ...
    def carry_out(self, decisions: Decisions) -> None: ...
    def halt(self, job: int, at: float) -> bool: ...
    def requeue(self, job: int) -> None: ...
    def submit(self, job: int) -> int: ...
    def withdraw(self, job: int) -> None: ...
