"""What holds jobs back beside the scheduler's own rules."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from shunter.sim._team_limits import TeamLimits
from shunter.sim._trace import Floats


class Windows(Protocol):
    """The times at which some jobs may start. One that still waits when its window closes waits for the next."""

    @property
    def gated(self) -> NDArray[np.bool_]:
        """By job, whether it has windows."""

    def next(self, job: int, now: float) -> tuple[float, float]:
        """When its next window opens, which is `now` if one is open, and when that closes."""


class Conditions(NamedTuple):
    changes: Sequence[tuple[float, Sequence[object]]] = ()  # when to apply which model objects
    eligible: Floats | None = None  # by job, when the scheduler hears of it; its age counts from its submission
    limits: TeamLimits | None = None
    windows: Windows | None = None
