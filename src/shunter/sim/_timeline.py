"""An amount that rises and falls over time, such as the GPUs in use."""

import numpy as np

from shunter.sim._trace import Floats


class Level:
    """The sum of `weights`, each counted from its start to its end."""

    def __init__(self, starts: Floats, ends: Floats, weights: Floats) -> None:
        self.times, instants = np.unique(np.concatenate([starts, ends]), return_inverse=True)
        # Rounded, or sums of fractions would not come back to where they were.
        self._levels = np.cumsum(np.bincount(instants, np.concatenate([weights, -weights]))).round(3)
        self._values = self._levels[:-1]  # each lasts until the next time
        self._started = np.bincount(instants[: len(weights)], weights, len(self.times))

    def at(self, times: Floats, *, just_before: bool = False) -> Floats:
        steps = np.searchsorted(self.times, times, "left" if just_before else "right")
        return np.where(steps > 0, self._levels[steps - 1], 0.0)

    def last_fall(self, limit: Floats, before: Floats) -> Floats:
        """The last time, up to each of `before`, when ends brought the level down to `limit`; or minus infinity."""
        fall, after_ends = np.full(len(before), -np.inf), (self._levels - self._started).round(3)
        for value in np.unique(limit).tolist():
            falls = self.times[1:][(self._values > value) & (after_ends[1:] <= value)]
            asked = limit == value
            fall[asked] = np.concatenate([[-np.inf], falls])[np.searchsorted(falls, before[asked], "right")]
        return fall

    def peak(self) -> float:
        return float(self._values.max(initial=0))

    def quantile(self, share: float) -> float:
        """What the level stays at or below for that share of the time."""
        order = np.argsort(self._values)
        elapsed = np.cumsum(np.diff(self.times)[order])
        return float(self._values[order[np.searchsorted(elapsed, share * elapsed[-1])]]) if len(order) else 0.0

    def means(self, edges: Floats) -> Floats:
        """The average between each pair of neighbouring edges."""
        if not len(self._values):
            return np.zeros(len(edges) - 1)
        area = np.concatenate([[0], np.cumsum(self._values * np.diff(self.times))])
        means: Floats = np.diff(np.interp(edges, self.times, area)) / np.diff(edges)
        return means
