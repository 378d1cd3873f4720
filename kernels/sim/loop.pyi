import numpy as np
from numpy.typing import NDArray

from shunter.model.workloads import Workload

class Jobs:
    likes: list[Workload]
    def __init__(
        self,
        likes: list[Workload],
        kind: NDArray[np.int64],
        priority: NDArray[np.int64],
        submit: NDArray[np.float64],
        limit: NDArray[np.float64],
    ) -> None: ...
    def __len__(self) -> int: ...

class EventLoop:
    now: float
    def check_invariants(self) -> None: ...
