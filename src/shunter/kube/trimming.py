"""Objects without what scheduling doesn't need: images, commands, variables, volumes and most labels.

The rules say what to keep, so text in a field that they don't know is dropped.
"""

from collections.abc import Callable, Mapping
from typing import Any

from shunter.kube.values import CONFIG_GROUP, KUEUE

_Rule = bool | Mapping[str, "_Rule"] | Callable[[Any], Any]
"""True keeps a value whole. A mapping keeps those fields, of an object or of each object in a list."""


def trimmed(raw: Mapping[str, Any]) -> dict[str, Any]:
    group, kind = str(raw.get("apiVersion")).rpartition("/")[0], str(raw.get("kind"))
    if kind == "Configuration" and group in ("", CONFIG_GROUP):
        return dict(raw)
    rule = _BY_KIND.get(kind, _OF_KUEUE if group == KUEUE else _JOB)
    result: dict[str, Any] = _kept(raw, rule)
    return result


def _kept(value: Any, rule: _Rule) -> Any:
    if rule is True:
        return value
    if not isinstance(rule, dict):
        return rule(value) if callable(rule) else None
    if isinstance(value, list):
        return [_kept(item, rule) for item in value if isinstance(item, dict)]
    if not isinstance(value, dict):
        return None
    return {
        name: item if rule[name] is True else _kept(item, rule[name]) for name, item in value.items() if name in rule
    }


def _whole(names: str) -> dict[str, _Rule]:
    return dict.fromkeys(names.split(), True)


_MARKINGS = _whole(
    """
    jobset.sigs.k8s.io/jobset-name leaderworkerset.sigs.k8s.io/name ray.io/ft-enabled
    trainer.kubeflow.org/trainjob-ancestor-step
    """
)


def _markings(value: Any) -> Any:
    """The labels or annotations that Kueue heeds, and those that were meant for it."""
    items = value.items() if isinstance(value, dict) else ()
    return {name: text for name, text in items if "kueue" in str(name).lower() or name in _MARKINGS}


def _configurations(data: Any) -> Any:
    items = data.items() if isinstance(data, dict) else ()
    return {name: text for name, text in items if f"{CONFIG_GROUP}/" in str(text)}


def _workload_conditions(conditions: Any) -> Any:
    """Kueue wrote the messages, except that of Finished, where a job may quote its output."""
    return [
        _kept(item, _CONDITION) if item.get("type") == "Finished" else item
        for item in (conditions if isinstance(conditions, list) else ())
        if isinstance(item, dict)
    ]


_METADATA: dict[str, _Rule] = {
    **_whole("name generateName namespace uid creationTimestamp deletionTimestamp"),
    "labels": _markings,
    "annotations": _markings,
    "ownerReferences": _whole("apiVersion kind name uid controller"),
}
_CONDITION = _whole("type status reason lastTransitionTime")
_CONTAINER = {**_whole("name resources restartPolicy"), "ports": _whole("containerPort hostPort name protocol")}
_POD_SPEC: dict[str, _Rule] = {
    **_whole("affinity nodeName nodeSelector overhead priority priorityClassName resourceClaims resources"),
    **_whole("restartPolicy runtimeClassName schedulingGates tolerations topologySpreadConstraints"),
    "containers": _CONTAINER,
    "initContainers": _CONTAINER,
}

# Each kind of job has a spec of its own form, so there a field is judged by its name alone.
_WHOLE_IN_JOBS = _whole("affinity clusterSelector nodeSelector resources resourcesPerNode runtimeRef tolerations")
_WORDS_IN_JOBS = _whole(
    """
    apiVersion completionMode coreLimit coreRequest groupName kind managedBy memory memoryLimit
    name path priorityClass priorityClassName restartPolicy submissionMode
    """
)
_NEVER_IN_JOBS = _whole("binaryData data env envFrom envVars stringData volumeMounts volumes")
_MAX_DEPTH = 40


def _job_part(value: Any, depth: int = 0) -> Any:
    """Structure, numbers and switches stay."""
    if isinstance(value, list):
        return [_job_part(item, depth + 1) for item in value if isinstance(item, dict) and depth < _MAX_DEPTH]
    if not isinstance(value, dict):
        return None if isinstance(value, str) else value
    if "containers" in value:
        return _kept(value, _POD_SPEC)
    kept = {}
    for name, item in value.items():
        if name == "metadata":
            kept[name] = _kept(item, _METADATA)
        elif name in ("labels", "annotations"):
            kept[name] = _markings(item)
        elif name in _WHOLE_IN_JOBS or (name in _WORDS_IN_JOBS and isinstance(item, str)):
            kept[name] = item
        elif (
            name not in _NEVER_IN_JOBS and depth < _MAX_DEPTH and (part := _job_part(item, depth + 1)) not in (None, [])
        ):
            kept[name] = part
    return kept


_OBJECT: dict[str, _Rule] = {**_whole("apiVersion kind"), "metadata": _METADATA}
_LABELLED = _OBJECT | {"metadata": _METADATA | _whole("labels")}  # Selectors may test any of their labels.
_OF_KUEUE = _OBJECT | _whole("spec status value")
_JOB_STATUS = _whole("active jobDeploymentStatus phase readyReplicas readyWorkerReplicas startTime")
_JOB: dict[str, _Rule] = _OBJECT | {
    "spec": _job_part,
    "status": _JOB_STATUS | {"applicationState": _whole("state"), "conditions": _CONDITION},
}
_WORKLOAD_SPEC = _whole(
    """
    active maximumExecutionTimeSeconds preemptionGates priority priorityClassName priorityClassRef priorityClassSource
    queueName
    """
)
_POD_SET = _whole("count minCount name topologyRequest") | {"template": {"metadata": _METADATA, "spec": _POD_SPEC}}
_CHECK = _whole("lastTransitionTime message name requeueAfterSeconds retryCount state") | {
    "podSetUpdates": _whole("name nodeSelector tolerations")
}
_WORKLOAD_STATUS = _whole(
    """
    accumulatedPastExecutionTimeSeconds accumulatedPastExexcutionTimeSeconds admission reclaimablePods requeueState
    resourceRequests schedulingStats unhealthyNodes
    """
)
_BY_KIND: dict[str, dict[str, _Rule]] = {
    "ConfigMap": _OBJECT | {"data": _configurations},
    "DeviceClass": _OBJECT | {"spec": _whole("extendedResourceName")},
    "Kueue": _OBJECT | {"spec": _whole("config")},
    "LimitRange": _OBJECT | _whole("spec"),
    "Namespace": _LABELLED,
    "Node": _LABELLED
    | {
        "spec": _whole("taints unschedulable"),
        "status": _whole("allocatable capacity") | {"conditions": _CONDITION},
    },
    "Pod": _OBJECT | {"spec": _POD_SPEC, "status": _whole("phase")},
    "PriorityClass": _OBJECT | _whole("globalDefault preemptionPolicy value"),
    "ResourceClaimTemplate": _OBJECT | {"spec": {"spec": {"devices": _whole("constraints requests")}}},
    "RuntimeClass": _OBJECT | _whole("handler overhead scheduling"),
    "Workload": _OBJECT
    | {
        "spec": _WORKLOAD_SPEC | {"podSets": _POD_SET},
        "status": _WORKLOAD_STATUS | {"admissionChecks": _CHECK, "conditions": _workload_conditions},
    },
}
