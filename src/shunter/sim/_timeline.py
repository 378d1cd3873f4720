"""An amount that rises and falls over time, such as the GPUs in use."""

import numpy as np

from shunter.sim._trace import Floats


class Level:
    """The sum of `weights`, each counted from its start to its end."""

    def __init__(self, starts: Floats, ends: Floats, weights: Floats) -> None:
        self._times, instants = np.unique(np.concatenate([starts, ends]), return_inverse=True)
        self._values = np.cumsum(np.bincount(instants, np.concatenate([weights, -weights])))[:-1]  # until the next time

    def peak(self) -> float:
        return float(self._values.max(initial=0))

    def quantile(self, share: float) -> float:
        """What the level stays at or below for that share of the time."""
        order = np.argsort(self._values)
        elapsed = np.cumsum(np.diff(self._times)[order])
        return float(self._values[order[np.searchsorted(elapsed, share * elapsed[-1])]]) if len(order) else 0.0

    def means(self, edges: Floats) -> Floats:
        """The average between each pair of neighbouring edges."""
        if not len(self._values):
            return np.zeros(len(edges) - 1)
        area = np.concatenate([[0], np.cumsum(self._values * np.diff(self._times))])
        means: Floats = np.diff(np.interp(edges, self._times, area)) / np.diff(edges)
        return means
