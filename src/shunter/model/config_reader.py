"""Read a Config from a mapping that is spelled like Kueue's Configuration."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from shunter.errors import InvalidInputError
from shunter.model.config import Config, FairSharing, Transformation, UsageSharing
from shunter.model.fields import Fields, warn
from shunter.model.gates import FEATURE_GATES, FIXED_GATES, IDLE_GATES
from shunter.model.improvements import chosen_improvements
from shunter.model.policy import Policy, to_policy
from shunter.model.timeouts import PodsReady
from shunter.model.validation import duration, flag, integer, name, text, tuple_of, written_duration
from shunter.model.wording import did_you_mean, show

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
        if controllers and (_is_v1beta1(settings) or "waitForPodsReady" in settings):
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


def _pods_ready(settings: Fields) -> PodsReady:
    wait = settings.child(
        "waitForPodsReady", ("blockAdmission", "enable", "recoveryTimeout", "requeuingStrategy", "timeout")
    )
    retry = wait.child(
        "requeuingStrategy", ("backoffBaseSeconds", "backoffLimitCount", "backoffMaxSeconds", "timestamp")
    )
    block, v1beta1 = wait.get("blockAdmission", flag), _is_v1beta1(settings)  # It has stricter defaults.
    return wait.build(
        PodsReady,
        timeout=wait.get("timeout", written_duration) or (300 if v1beta1 else None),
        recovery_timeout=wait.get("recoveryTimeout", written_duration),
        block=v1beta1 if block is None else block,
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


def _is_v1beta1(settings: Fields) -> bool:
    return (settings.get("apiVersion", text) or "").endswith("/v1beta1")


def _enabled(settings: Fields, section: str) -> bool:
    """v1beta1 switches a section on with `enable`; in v1beta2 it is enough to be there."""
    enable = settings.child(section).get("enable", flag)
    if enable is not None:
        return enable
    return section in settings and not _is_v1beta1(settings)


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
