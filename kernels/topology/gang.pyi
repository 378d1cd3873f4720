from shunter.model.workloads import PodSet

class Kind:
    pod_set: PodSet
    amounts: dict[str, int]
    constraints: tuple[object, ...]
    slices: tuple[tuple[str, int], ...]

class Request:
    pod_set: PodSet
    part: int
    kind: Kind
    level: str | None
    group: str | None
    required: bool
    unconstrained: bool

class Gang:
    requests: list[Request]

class Kinds: ...
