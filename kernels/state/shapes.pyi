from collections.abc import Hashable

from shunter.model.workloads import PodSet

class Shape:
    pod_sets: tuple[PodSet, ...]
    violations: tuple[str, ...]
    devices: tuple[str, ...]
    counts: list[int]
    def __init__(
        self,
        pod_sets: tuple[PodSet, ...],
        requests: list[dict[str, int]],
        counts: list[int],
        likeness: Hashable,
        violations: tuple[str, ...],
        devices: tuple[str, ...],
    ) -> None: ...
