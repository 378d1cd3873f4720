from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any

from shunter._kernels.quota.tree import QuotaNode

WAIT_BOUNDS: tuple[float, ...]

class Strategy(IntEnum):
    BEST_EFFORT = 0
    STRICT = 1
    BACKFILL = 2

class Reach(IntEnum):
    NOBODY = 0
    LOWER = 1
    LOWER_OR_NEWER = 2
    ANYBODY = 3

class Flavor:
    name: str
    placer_id: int
    def __init__(
        self, name: str, labels: dict[str, str], tainted: bool, placer_id: int, judge: Callable[..., object]
    ) -> None: ...

class Queue(QuotaNode):
    admitting: bool
    draining: bool
    n_active: int
    n_parked: int
    delayed: set[int]
    n_holding: int
    n_stopping: int
    n_reserved: int
    exists: bool
    stopped: bool
    checks: dict[str, tuple[frozenset[str] | None, bool]]
    admission_waits: dict[str, Any]
    late_waits: dict[str, dict[str, Any]] | None
    evicted_total: dict[str, int]
    preemptions_total: dict[str, int]
    def reset_totals(self) -> None: ...
    def configure(
        self,
        policy: dict[str, Any],
        groups: Sequence[tuple[Sequence[str], list[Flavor]]],
        exists: bool,
        complete: bool,
        stop_policy: str,
    ) -> None: ...
    def set_supervision(
        self,
        checks: dict[str, tuple[frozenset[str] | None, bool]],
        provisioned: frozenset[str],
        usage_based: bool,
        always: bool,
    ) -> None: ...

def no_waits() -> dict[str, Any]: ...
