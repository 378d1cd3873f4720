"""Settings of one scheduler."""

import re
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
from shunter.model.policy import Policy, to_policy
from shunter.model.quantity import Amount, AmountLike, parse_signed
from shunter.model.timeouts import PodsReady
from shunter.model.validation import (
    Duration,
    Model,
    Name,
    PositiveDuration,
    duration,
    first_repeat,
    flag,
    integer,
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
        return self.feature_gates.get(name, FEATURE_GATES[name])

    @property
    def readiness(self) -> PodsReady | None:
        """The wait for ready pods that is in force, if any."""
        if self.gate("DisableWaitForPodsReady"):
            return None
        return self.pods_ready or (PodsReady() if self.controllers else None)


_SETTINGS = """
    admissionFairSharing apiVersion clientConnection controller controllers devices fairSharing featureGates health
    improvements integrations internalCertManagement kind leaderElection manageJobsWithoutQueueName
    managedJobsNamespaceSelector metadata metrics multiKueue namespace objectRetentionPolicies packing policy
    pprofBindAddress queueVisibility resources tls visibilityServer waitForPodsReady webhook
"""


def to_config(value: Config | Mapping[str, Any] | None, controllers: bool = False) -> Config:
    """Accept a Config, nothing, or a mapping spelled like Kueue's Configuration (v1beta1 or v1beta2)."""
    if isinstance(value, Config):
        return value
    try:
        settings = Fields({} if value is None else value)
        config = read_config(settings, controllers)
    except InvalidInputError as error:
        raise InvalidInputError(f"Configuration: {error}") from None
    warn("Configuration", settings.notes)
    return config


def read_config(settings: Fields, controllers: bool = False) -> Config:
    """`controllers` is the value of that setting unless the mapping has its own."""
    settings.expect(_SETTINGS.split())
    if "controllers" in settings:
        controllers = settings.need("controllers", flag)
    gates, pods_ready = _gates(settings.child("featureGates")), None
    if not _enabled(settings, "waitForPodsReady"):
        if controllers and (_is_old(settings) or "waitForPodsReady" in settings):
            gates["DisableWaitForPodsReady"] = True
    elif controllers:
        pods_ready = _pods_ready(settings)
    else:
        settings.notes.append('waitForPodsReady is ignored without "controllers": true, which needs report_ready calls')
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
        feature_gates=gates,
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
        devices=settings.raw.get("devices"),
        packing=settings.raw.get("packing"),
        ignore_undeclared=check == "IgnoreUndeclared",
        improvements=settings.get("improvements", chosen_improvements),
        controllers=controllers,
        pods_ready=pods_ready,
        usage_sharing=_usage_sharing(settings),
        policy=_policy(settings),
    )


_SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = rf"(\d++\.?+\d*+|\.\d++)({'|'.join(_SECONDS_IN)})"


def written_duration(value: object) -> float:
    """Seconds, from a number of them or from Kubernetes' spelling, such as "1h30m"."""
    if not isinstance(value, str) or value == "0":
        return duration(0 if value == "0" else value)
    if not re.fullmatch(f"({_DURATION_PART})+", value):
        raise InvalidInputError(f"{show(value)} is not a length of time like 90s, 30m or 1h30m")
    return duration(sum(float(number) * _SECONDS_IN[unit] for number, unit in re.findall(_DURATION_PART, value)))


def _pods_ready(settings: Fields) -> PodsReady:
    wait = settings.child(
        "waitForPodsReady", ("blockAdmission", "enable", "recoveryTimeout", "requeuingStrategy", "timeout")
    )
    retry = wait.child(
        "requeuingStrategy", ("backoffBaseSeconds", "backoffLimitCount", "backoffMaxSeconds", "timestamp")
    )
    block, old = wait.get("blockAdmission", flag), _is_old(settings)  # v1beta1 has stricter defaults.
    return wait.build(
        PodsReady,
        timeout=wait.get("timeout", written_duration) or (300 if old else None),
        recovery_timeout=wait.get("recoveryTimeout", written_duration),
        block=old if block is None else block,
        backoff_base=retry.get("backoffBaseSeconds", duration),
        backoff_max=retry.get("backoffMaxSeconds", duration),
        backoff_limit=retry.get("backoffLimitCount", partial(integer, least=0)),
        order_by=retry.choice("timestamp", "Eviction", "Creation"),
    )


def _usage_sharing(settings: Fields) -> UsageSharing | None:
    if (
        "admissionFairSharing" not in settings
        or settings.child("featureGates").raw.get("AdmissionFairSharing") is False
    ):
        return None
    sharing = settings.child("admissionFairSharing", ("resourceWeights", "usageHalfLifeTime", "usageSamplingInterval"))
    return sharing.build(
        UsageSharing,
        sharing.get("usageHalfLifeTime", written_duration) or 0,
        interval=sharing.get("usageSamplingInterval", written_duration) or None,
        weights=sharing.raw.get("resourceWeights"),
    )


def _policy(settings: Fields) -> Policy | None:
    if not isinstance(settings.raw.get("policy"), Mapping):
        return settings.get("policy", to_policy)
    parts = settings.child("policy", ("halfLife", "minRuntime", "patience", "shortFirst", "spareWork"))
    return parts.build(
        Policy,
        half_life=parts.get("halfLife", written_duration),
        short_first=parts.get("shortFirst", flag),
        patience=parts.get("patience", written_duration),
        min_runtime=parts.get("minRuntime", written_duration),
        spare_work=parts.get("spareWork", flag),
    )


def _is_old(settings: Fields) -> bool:
    return (settings.get("apiVersion", text) or "").endswith("/v1beta1")


def _enabled(settings: Fields, section: str) -> bool:
    """v1beta1 switches a section on with `enable`; in v1beta2 it is enough to be there."""
    enable = settings.child(section).get("enable", flag)
    if enable is not None:
        return enable
    return section in settings and not _is_old(settings)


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
