"""Choices that trade Kueue's decisions for shorter and fairer waits; docs/policies.md measures them."""

from datetime import timedelta
from typing import TYPE_CHECKING

from shunter.errors import InvalidInputError
from shunter.model.validation import Duration, Model, PositiveDuration
from shunter.model.wording import did_you_mean, show

_DAY = 86400.0


class Policy(Model, frozen=True, kw_only=True):
    """Each part is off unless it is set, and works alone. `Policy.balanced()` has them all."""

    half_life: PositiveDuration | None = None  # serve first the queues that have used least, remembering this long
    short_first: bool = False  # by `max_runtime`, and by the run times of workloads that have finished
    patience: PositiveDuration | None = None  # the wait after which a workload that is passed over gets a reservation
    min_runtime: Duration = 0.0  # before which no workload is preempted
    spare_work: bool = False  # choose the victims that lose least work

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            half_life: float | timedelta | None = ...,
            short_first: bool = ...,
            patience: float | timedelta | None = ...,
            min_runtime: float | timedelta = ...,
            spare_work: bool = ...,
        ) -> None: ...

    @staticmethod
    def balanced() -> "Policy":
        """The preset that "balanced" names."""
        return Policy(half_life=_DAY, short_first=True, patience=2 * _DAY, min_runtime=600, spare_work=True)


def to_policy(value: object) -> Policy | None:
    """A Policy, or the name of one. Kueue's own is None."""
    named = {"kueue": None, "balanced": Policy.balanced()}
    if value is None or type(value) is Policy:
        return None if value == Policy() else value
    if isinstance(value, str) and value in named:
        return named[value]
    raise InvalidInputError(f"expected 'balanced', 'kueue' or a Policy, got {show(value)}{did_you_mean(value, named)}")
