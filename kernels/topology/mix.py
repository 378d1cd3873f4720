"""The mix of requests that packing expects, learnt from those seen so far."""

from collections.abc import Iterable

from shunter._kernels.topology.gang import Gang
from shunter.model.devices import WHOLE

Amounts = tuple[tuple[str, int], ...]  # of one pod, in base units, sorted
Weighted = tuple[tuple[Amounts, float], ...]

N_TYPES = 32  # that packing looks at; more did not pack better
_N_REMEMBERED = 256
_PERIOD, _DECAY = 1024, 0.75


class Mix:
    """A change of `expected` costs all cached scores, so one follows 1, 2, 4... gangs, and then each period."""

    def __init__(self, devices: Iterable[str]) -> None:
        self.expected: Weighted = ()
        self._devices = tuple(devices)
        self._n_seen = 0
        self._pods: dict[Amounts, float] = {}

    def observe(self, gang: Gang) -> None:
        for request in gang.requests:
            if request.kind.devices:
                key = request.kind.sorted_amounts
                self._pods[key] = self._pods.get(key, 0.0) + request.pod_set.count
        self._n_seen += 1
        if self._n_seen.bit_count() == 1 or self._n_seen % _PERIOD == 0:
            self._revise()

    def state(self) -> tuple[int, Weighted, Weighted]:
        return self._n_seen, tuple(self._pods.items()), self.expected

    def load(self, n_seen: int, pods: Weighted, expected: Weighted) -> None:
        for amounts, weight in (*pods, *expected):
            if not (0 <= weight < 2**100 and all(amount > 0 for _, amount in amounts) and self.device_of(amounts)):
                raise ValueError(f"{amounts} with weight {weight} is no request for devices")
        self._n_seen, self._pods, self.expected = n_seen, dict(pods), expected[:N_TYPES]

    def device_of(self, amounts: Amounts) -> tuple[str, int] | None:
        """The devices that a pod is judged by, and its amount of them."""
        asked = dict(amounts)
        return next(((resource, asked[resource]) for resource in self._devices if resource in asked), None)

    def _revise(self) -> None:
        ranked = sorted(self._pods, key=lambda amounts: (-self._weight(amounts), amounts))
        self.expected = tuple((amounts, self._weight(amounts)) for amounts in ranked[:N_TYPES])
        if self._n_seen >= _PERIOD:
            self._pods = {amounts: self._pods[amounts] * _DECAY for amounts in ranked[:_N_REMEMBERED]}

    def _weight(self, amounts: Amounts) -> float:
        """Small pods count for more, since they are what can still use a full cluster's scraps. A whole number."""
        _, size = self.device_of(amounts) or ("", WHOLE)
        return float(int(self._pods[amounts] * 4096 * WHOLE * WHOLE / (size * size)))
