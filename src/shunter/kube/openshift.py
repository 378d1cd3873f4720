"""OpenShift's `Kueue` object, from which its operator writes Kueue's Configuration."""

from typing import Any

from shunter.errors import InvalidInputError
from shunter.kube.jobs import JOB_KINDS, framework_of
from shunter.kube.values import CONFIG_GROUP, count, word, words
from shunter.model.fields import Fields
from shunter.model.wording import show

GROUP = "kueue.openshift.io"

_SECTIONS = "admissionFairSharing gangScheduling integrations multiKueue preemption resources workloadManagement"
_FRAMEWORKS = {kind.lower(): framework_of(kind) for kind in JOB_KINDS} | {"batchjob": framework_of("Job")}


def as_configuration(kueue: Fields) -> dict[str, Any]:
    config = kueue.child("spec").child("config", _SECTIONS.split())
    frameworks = config.child("integrations").get("frameworks", words) or ()
    labelling = config.child("workloadManagement", ("labelPolicy",)).choice("labelPolicy", "QueueName", "None")
    preemption = config.child("preemption", ("preemptionPolicy",)).choice(
        "preemptionPolicy", "Classical", "FairSharing"
    )
    return {
        "apiVersion": f"{CONFIG_GROUP}/v1beta2",
        "kind": "Configuration",
        "integrations": {"frameworks": [_FRAMEWORKS.get(name.lower(), name) for name in frameworks]},
        "manageJobsWithoutQueueName": labelling == "None",
        "managedJobsNamespaceSelector": {"matchLabels": {f"{GROUP}/managed": "true"}},
        "fairSharing": {} if preemption == "FairSharing" else None,
        "waitForPodsReady": _wait_for_pods(config.child("gangScheduling", ("policy", "byWorkload"))),
        "admissionFairSharing": _usage_sharing(config.child("admissionFairSharing", ("configuration", "custom"))),
        "resources": config.child("resources", ("deviceClassMappings",)).raw,
    }


def _wait_for_pods(gangs: Fields) -> dict[str, Any] | None:
    policy = gangs.choice("policy", "ByWorkloadDefaults", "ByWorkload", "None")
    if policy != "ByWorkload":
        return {"timeout": "8760h"} if policy == "None" else None  # A year is the operator's way of turning it off.
    wait = gangs.child("byWorkload", ("admission", "recoveryTimeoutSeconds", "requeuingStrategy", "timeoutSeconds"))
    retry = wait.child("requeuingStrategy", ("backoffBaseSeconds", "backoffMaxSeconds", "retryLimit", "timeReference"))
    return {
        "blockAdmission": wait.choice("admission", "Parallel", "Sequential") == "Sequential",
        "timeout": wait.get("timeoutSeconds", count),
        "recoveryTimeout": wait.get("recoveryTimeoutSeconds", count),
        "requeuingStrategy": {
            "backoffBaseSeconds": retry.get("backoffBaseSeconds", count) or None,
            "backoffMaxSeconds": retry.get("backoffMaxSeconds", count) or None,
            "backoffLimitCount": retry.get("retryLimit", count) or None,
            "timestamp": retry.choice("timeReference", "Eviction", "Creation"),
        },
    }


def _usage_sharing(sharing: Fields) -> dict[str, Any] | None:
    mode = sharing.choice("configuration", "", "Default", "Custom")
    if mode != "Custom":
        return {"usageHalfLifeTime": "30m"} if mode else None
    custom = sharing.child("custom", ("resourceWeights", "usageHalfLifeTimeSeconds", "usageSamplingIntervalSeconds"))
    weights = custom.children("resourceWeights", ("name", "weight"))
    return {
        "usageHalfLifeTime": custom.get("usageHalfLifeTimeSeconds", count),
        "usageSamplingInterval": custom.get("usageSamplingIntervalSeconds", count),
        "resourceWeights": {item.need("name", word): item.need("weight", _decimal) for item in weights},
    }


def _decimal(value: Any) -> float:
    try:
        return float(value)
    except (OverflowError, TypeError, ValueError):
        raise InvalidInputError(f"expected a number, got {show(value)}") from None
