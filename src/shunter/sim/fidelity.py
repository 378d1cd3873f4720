"""How far a run's waits are from those that its log recorded."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from shunter.sim._result import Result
from shunter.sim._trace import Trace
from shunter.sim.units import format_duration

TRUSTED_FACTOR = 2
_RESOLUTION = 1.0  # seconds: logs round to this, so smaller differences are none


@dataclass(frozen=True)
class Fidelity:
    """Over the jobs that ran and have a recorded wait. Each pair is simulated, then recorded."""

    jobs: int
    mean: tuple[float, float]
    p95: tuple[float, float]

    @property
    def factor(self) -> float:
        """The worse of the two, from 1 up."""
        return max(_factor(*self.mean), _factor(*self.p95))

    def in_words(self) -> str:
        return f"mean wait {_compared(*self.mean)}; p95 {_compared(*self.p95)}"

    def summary(self) -> dict[str, Any]:
        return {
            "jobs": self.jobs,
            "meanWait": self.mean[0],
            "meanRecordedWait": self.mean[1],
            "p95Wait": self.p95[0],
            "p95RecordedWait": self.p95[1],
            "factor": self.factor if self.factor < math.inf else None,
            "trusted": self.factor <= TRUSTED_FACTOR,
        }


def has_recorded_waits(trace: Trace) -> bool:
    return not np.isnan(trace.recorded_wait).all()


def fidelity_of(result: Result, since: float = -math.inf) -> Fidelity | None:
    """Of the jobs that arrive from then on. None if they have no recorded wait."""
    jobs = ~np.isnan(result.recorded_wait) & (result.submit >= since)
    if not jobs.any():
        return None
    ours, theirs = result.wait[jobs], result.recorded_wait[jobs]
    mean = float(ours.mean()), float(theirs.mean())
    return Fidelity(len(ours), mean, (float(np.percentile(ours, 95)), float(np.percentile(theirs, 95))))


def _factor(ours: float, theirs: float) -> float:
    less, more = sorted((ours, theirs))
    return 1.0 if more - less <= _RESOLUTION else more / less if less else math.inf


def _compared(ours: float, theirs: float) -> str:
    factor, both = _factor(ours, theirs), f"{format_duration(ours)} against {format_duration(theirs)} recorded"
    if not 1.05 <= factor < math.inf:
        return both
    return f"{both}, {factor:,.{1 if factor < 10 else 0}f} times too {'low' if ours < theirs else 'high'}"
