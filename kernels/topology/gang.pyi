from shunter.model.workloads import PodSet

class PodKind:
    pod_set: PodSet
    amounts: dict[str, int]
    sorted_amounts: tuple[tuple[str, int], ...]
    devices: dict[str, int]
    constraints: tuple[object, ...]
    slices: tuple[tuple[str, int], ...]

class PodSetRequest:
    pod_set: PodSet
    set_index: int
    kind: PodKind
    level: str | None
    group: str | None
    required: bool
    unconstrained: bool

class Gang:
    requests: list[PodSetRequest]

class PodKinds: ...
