"""How long a workload may take to come up, and how long it may run."""

from datetime import timedelta
from typing import TYPE_CHECKING, Literal

from shunter.model.validation import Count, Duration, Model, PositiveDuration, positive_duration


class TimeLimit(Model, frozen=True):
    """How long a workload may run, summed over its runs. Then it is evicted and deactivated."""

    seconds: PositiveDuration
    from_manifest: bool = False  # then it counts only with Config.controllers

    if TYPE_CHECKING:

        def __init__(self, seconds: float | timedelta, from_manifest: bool = ...) -> None: ...


def to_time_limit(value: object) -> TimeLimit:
    return value if type(value) is TimeLimit else TimeLimit(positive_duration(value))


class PodsReady(Model, frozen=True):
    """Evict an admitted workload that the host hasn't reported ready in time, and retry it after a growing wait."""

    timeout: PositiveDuration = 1800.0  # from admission
    recovery_timeout: Duration | None = None  # from a loss of readiness; None is `timeout`, and 0 is no limit
    block: bool = False  # admit nothing while a workload that holds quota isn't ready
    backoff_base: Duration = 60.0  # the first wait, which doubles each time
    backoff_max: Duration = 3600.0
    backoff_limit: Count | None = None  # retries, after which it is deactivated
    order_by: Literal["Eviction", "Creation"] = "Eviction"  # the time that gives its place in the queue again

    if TYPE_CHECKING:

        def __init__(
            self,
            timeout: float | timedelta = ...,
            recovery_timeout: float | timedelta | None = ...,
            block: bool = ...,
            backoff_base: float | timedelta = ...,
            backoff_max: float | timedelta = ...,
            backoff_limit: int | None = ...,
            order_by: Literal["Eviction", "Creation"] = ...,
        ) -> None: ...
