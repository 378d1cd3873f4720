import numpy as np
from numpy.typing import NDArray

from shunter._kernels.sim.loop import Jobs

class RunTimes:
    def __init__(self, jobs: Jobs, known: NDArray[np.float64], pools_of: NDArray[np.int64]) -> None: ...
    def learn(self, job: int, seconds: float) -> None: ...
