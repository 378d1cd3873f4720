"""Settings of one scheduler."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import partial
from numbers import Real
from sys import float_info
from typing import TYPE_CHECKING, Annotated, Literal

from shunter.errors import InvalidInputError
from shunter.model.frozen import EMPTY
from shunter.model.gates import FEATURE_GATES
from shunter.model.improvements import chosen_improvements, stored_improvements
from shunter.model.policy import Policy, to_policy
from shunter.model.quantity import Amount, AmountLike, parse_signed
from shunter.model.timeouts import PodsReady
from shunter.model.validation import Duration, Model, Name, PositiveDuration, first_repeat, one_of
from shunter.model.wording import show

_STRATEGIES = ("LessThanOrEqualToFinalShare", "LessThanInitialShare")


class FairSharing(Model, frozen=True):
    """Order and preempt by each queue's share of what is borrowed, trying these rules in turn."""

    strategies: Sequence[Literal["LessThanOrEqualToFinalShare", "LessThanInitialShare"]] = (
        "LessThanOrEqualToFinalShare",
        "LessThanInitialShare",
    )

    def _check(self) -> None:
        if len(self.strategies) != 1 and self.strategies != _STRATEGIES:
            raise self._invalid(f"strategies: expected one of {_STRATEGIES}, or both in that order")


class Transformation(Model, frozen=True):
    """Charge `outputs` for each unit of `input`, times the pod's request of `multiply_by` if it has one."""

    input: Name
    outputs: Mapping[Name, Annotated[Amount, parse_signed]] = EMPTY
    strategy: Literal["Retain", "Replace"] = "Retain"  # whether the input is charged as well
    multiply_by: Name | None = None

    if TYPE_CHECKING:

        def __init__(
            self,
            input: str,
            outputs: Mapping[str, AmountLike] = ...,
            strategy: Literal["Retain", "Replace"] = ...,
            multiply_by: str | None = ...,
        ) -> None: ...


def _resource_weight(value: object) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and not value < 0 and value <= float_info.max:
        return float(value)
    raise InvalidInputError(f"expected a finite number that is not negative, got {show(value)}")


class UsageSharing(Model, frozen=True):
    """In a `usage_based` ClusterQueue, serve first the LocalQueue that has used least of late.

    Usage is sampled every `interval`, and counts half as much after each `half_life`. `weights` say what one unit of a
    resource counts for; the default is 1, for a core and for a byte alike.
    """

    half_life: Duration
    interval: PositiveDuration = 300.0
    weights: Mapping[Name, Annotated[float, _resource_weight]] = EMPTY

    if TYPE_CHECKING:

        def __init__(
            self, half_life: float | timedelta, interval: float | timedelta = ..., weights: Mapping[str, float] = ...
        ) -> None: ...


class Config(Model, frozen=True, kw_only=True):
    """The settings of a Scheduler, by default Kueue's. `improvements` is a list of names, or "all".

    `controllers` turns on what Kueue's controllers do unasked: the default `PodsReady()`, the checks and time limits of
    manifests, and freeing a deactivated workload's quota before it is released.
    """

    fair_sharing: FairSharing | None = None
    feature_gates: Mapping[Annotated[str, partial(one_of, tuple(FEATURE_GATES))], bool] = EMPTY
    excluded_prefixes: Sequence[str] = ()  # of resources that quotas ignore
    transformations: Sequence[Transformation] = ()
    ignore_undeclared: bool = False  # Kueue's quotaCheckStrategy: IgnoreUndeclared
    improvements: Annotated[Sequence[str], chosen_improvements, stored_improvements] = ()
    controllers: bool = False
    pods_ready: PodsReady | None = None
    usage_sharing: UsageSharing | None = None
    devices: Sequence[Name] = ()  # resources that are a row of numbered devices on each node
    packing: Literal["least-fragmentation"] | None = None
    policy: Annotated[Policy | None, to_policy] = None  # takes "balanced" too

    def _check(self) -> None:
        if repeat := first_repeat(self.devices):
            raise self._invalid(f"devices: {repeat!r} appears twice")
        if "pods" in self.devices:
            raise self._invalid("devices: 'pods' counts pods, and can't be a row of devices")
        if self.packing and not self.devices:
            raise self._invalid(f"packing: {self.packing!r} needs the resource to save, as in devices=['gpu']")
        if repeat := first_repeat(rule.input for rule in self.transformations):
            raise self._invalid(f"transformations: two have the input {repeat!r}")

    def gate(self, name: str) -> bool:
        """Whether a feature gate is on, by this setting or by default."""
        return self.feature_gates.get(name, FEATURE_GATES[name])

    @property
    def readiness(self) -> PodsReady | None:
        """The wait for ready pods that is in force, if any."""
        if self.gate("DisableWaitForPodsReady"):
            return None
        return self.pods_ready or (PodsReady() if self.controllers else None)
