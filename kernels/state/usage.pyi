from collections.abc import Callable

class LocalUsage:
    weight: float
    consumed: float
    sampled_at: float

class UsageMeter:
    by_name: dict[str, LocalUsage]
    def __init__(self, half_life: float, interval: float, unit_weight: Callable[[str], float]) -> None: ...
    def open(self, name: str) -> LocalUsage: ...
