"""Settings of one scheduler."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import partial
from numbers import Real
from sys import float_info
from typing import TYPE_CHECKING, Annotated, Any, Literal

from shunter.errors import InvalidInputError
from shunter.model.fields import Fields, warn
from shunter.model.frozen import EMPTY
from shunter.model.gates import FEATURE_GATES, FIXED_GATES, IDLE_GATES
from shunter.model.improvements import chosen_improvements, stored_improvements
from shunter.model.quantity import Amount, AmountLike, parse_signed
from shunter.model.timeouts import PodsReady
from shunter.model.validation import (
    Duration,
    Model,
    Name,
    PositiveDuration,
    first_repeat,
    flag,
    name,
    one_of,
    text,
    tuple_of,
)
from shunter.model.wording import did_you_mean, show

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
    """The default is Kueue's default. `improvements` is a list of names, or "all".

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

    def _check(self) -> None:
        if repeat := first_repeat(rule.input for rule in self.transformations):
            raise self._invalid(f"transformations: two have the input {repeat!r}")

    def gate(self, name: str) -> bool:
        return self.feature_gates.get(name, FEATURE_GATES[name])

    @property
    def readiness(self) -> PodsReady | None:
        """The wait for ready pods that is in force, if any."""
        if self.gate("DisableWaitForPodsReady"):
            return None
        return self.pods_ready or (PodsReady() if self.controllers else None)


_SETTINGS = """
    admissionFairSharing apiVersion clientConnection controller fairSharing featureGates health improvements
    integrations internalCertManagement kind leaderElection manageJobsWithoutQueueName managedJobsNamespaceSelector
    metadata metrics multiKueue namespace objectRetentionPolicies pprofBindAddress queueVisibility resources tls
    visibilityServer waitForPodsReady webhook
"""


def to_config(value: Config | Mapping[str, Any] | None) -> Config:
    """Accept a Config, nothing, or a mapping spelled like Kueue's Configuration (v1beta1 or v1beta2)."""
    if isinstance(value, Config):
        return value
    try:
        settings = Fields({} if value is None else value)
        config = read_config(settings)
    except InvalidInputError as error:
        raise InvalidInputError(f"Configuration: {error}") from None
    warn("Configuration", settings.notes)
    return config


def read_config(settings: Fields) -> Config:
    settings.expect(_SETTINGS.split())
    settings.unsupported("admissionFairSharing", "queues that use it are ordered by priority and age, not past usage")
    if _enabled(settings, "waitForPodsReady"):
        settings.unsupported("waitForPodsReady", "admissions don't wait for earlier pods, and slow starters stay")
    resources = settings.child(
        "resources", ("deviceClassMappings", "excludeResourcePrefixes", "quotaCheckStrategy", "transformations")
    )
    resources.unsupported("deviceClassMappings", "devices claimed through DRA are not charged, so more may be admitted")
    check = resources.choice("quotaCheckStrategy", "BlockUndeclared", "IgnoreUndeclared")
    sharing = settings.child("fairSharing", ("enable", "preemptionStrategies"))
    fair_sharing = sharing.build(FairSharing, strategies=sharing.raw.get("preemptionStrategies") or None)
    return settings.build(
        Config,
        fair_sharing=fair_sharing if _enabled(settings, "fairSharing") else None,
        feature_gates=_gates(settings.child("featureGates")),
        excluded_prefixes=resources.get("excludeResourcePrefixes", partial(tuple_of, text)),
        transformations=[
            rule.build(
                Transformation,
                rule.need("input", name),
                outputs=rule.raw.get("outputs"),
                strategy=rule.get("strategy", text) or None,
                multiply_by=rule.get("multiplyBy", text) or None,
            )
            for rule in resources.children("transformations", ("input", "multiplyBy", "outputs", "strategy"))
        ],
        ignore_undeclared=check == "IgnoreUndeclared",
        improvements=settings.get("improvements", chosen_improvements),
    )


def _enabled(settings: Fields, section: str) -> bool:
    """v1beta1 switches a section on with `enable`; in v1beta2 it is enough to be there."""
    enable = settings.child(section).get("enable", flag)
    if enable is not None:
        return enable
    return section in settings and not (settings.get("apiVersion", text) or "").endswith("/v1beta1")


def _gates(gates: Fields) -> dict[str, bool]:
    chosen = {}
    for gate in gates.raw:
        value = gates.need(gate, flag)
        if gate in FEATURE_GATES:
            chosen[gate] = value
        elif gate in FIXED_GATES:
            if value != FIXED_GATES[gate]:
                state = "on" if FIXED_GATES[gate] else "off"
                gates.notes.append(f"feature gate {gate} can't be changed: decisions are made as if it were {state}")
        elif gate not in IDLE_GATES:
            known = [*FEATURE_GATES, *FIXED_GATES, *IDLE_GATES]
            gates.notes.append(f"unknown feature gate {show(gate)} is ignored{did_you_mean(gate, known)}")
    return chosen
