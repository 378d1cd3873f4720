"""How long cycles take. The core reads no clock, so its hosts keep this."""

from bisect import bisect_left
from math import inf

# Prometheus' default bounds, which Kueue uses, after finer ones for cycles that take microseconds.
BOUNDS_SECONDS = (1e-5, 1e-4, 1e-3, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, inf)


class CycleTimes:
    """Two histograms, indexed by whether the cycle admitted anything."""

    def __init__(self) -> None:
        self.counts = [[0] * len(BOUNDS_SECONDS) for _ in (False, True)]  # not cumulative
        self.total_seconds = [0.0, 0.0]

    def observe(self, seconds: float, admitted: bool) -> None:
        self.counts[admitted][bisect_left(BOUNDS_SECONDS, seconds)] += 1
        self.total_seconds[admitted] += seconds
