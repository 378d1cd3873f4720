"""Manifests of workloads."""

from collections.abc import Iterator
from functools import lru_cache

from shunter.kube.admissions import read_status
from shunter.kube.manifest import Manifest
from shunter.kube.pod_sets import read_pod_set, shared, template_shape
from shunter.kube.values import KUEUE, count, label, timestamp, word
from shunter.model.fields import Fields
from shunter.model.timeouts import TimeLimit
from shunter.model.validation import flag, integer
from shunter.model.workloads import PodSet, Workload

AWAITS_PODS = "WaitingForReplacementPods"

_COMMON = ("podSets", "queueName", "priority", "active", "maximumExecutionTimeSeconds")
_FIELDS = frozenset((*_COMMON, "priorityClassRef", "preemptionGates"))
_OLD_FIELDS = frozenset((*_COMMON, "priorityClassName", "priorityClassSource"))
_UNSUPPORTED = (f"{KUEUE}/priority-boost", f"{KUEUE}/workload-allowed-resource-flavors")


def read_workload(manifest: Manifest) -> Workload:
    spec = manifest.child("spec", _OLD_FIELDS if manifest.old else _FIELDS)
    metadata, annotations = manifest.metadata, manifest.metadata.child("annotations")
    spec.unsupported("preemptionGates", "the workload may preempt as if its gates were open")
    for annotation in _UNSUPPORTED if annotations.raw else ():
        annotations.unsupported(annotation, "it is ignored, as with Kueue's default feature gates")
    elastic = annotations.get(f"{KUEUE}/elastic-job", label) == "true"
    pod_sets, limit = _pod_sets(spec, elastic), spec.get("maximumExecutionTimeSeconds", integer)
    return Workload(
        manifest.key,
        _shared_name(spec.get("queueName", word) or ""),
        pod_sets,
        spec.get("priority", integer),
        metadata.get("creationTimestamp", timestamp),
        _shared_name(manifest.namespace),
        _priority_class(manifest, spec),
        metadata.get("uid", word) or None,
        active=spec.get("active", flag) is not False,
        gate=_gate(manifest, annotations),
        max_runtime=limit,
        elastic=elastic,
        replaces=annotations.get(f"{KUEUE}/workload-slice-replacement-for", word) or None,
        status=read_status(manifest, pod_sets) if "status" in manifest else None,
        time_limit=time_limit_of(limit),
    )


@lru_cache(maxsize=1024)
def time_limit_of(seconds: int | None) -> TimeLimit | None:
    """A value that is out of range is left for `max_runtime` to refuse, under the name of the workload."""
    return TimeLimit(seconds, from_manifest=True) if seconds and seconds > 0 else None


@lru_cache(maxsize=16384)
def _shared_name(name: str) -> str:
    """One copy for all workloads. Copies lie close together, while each original would keep a page of its own busy."""
    return "".join(name)


def _priority_class(manifest: Manifest, spec: Fields) -> str | None:
    """A pod's PriorityClass is left out once its value is known, lest a WorkloadPriorityClass of that name claim it."""
    if manifest.old:
        name = spec.get("priorityClassName", word)
    elif "priorityClassRef" in spec:
        name = spec.child("priorityClassRef", ("group", "kind", "name")).need("name", word)
    else:
        return None
    return None if "priority" in spec and has_pod_priority(manifest) else name or None


def holds_quota(workload: Workload) -> bool:
    """According to its status."""
    return workload.status is not None and workload.status.queue is not None


def has_pod_priority(manifest: Manifest) -> bool:
    spec = manifest.child("spec")
    source = (
        spec.get("priorityClassSource", word) if manifest.old else spec.child("priorityClassRef").get("group", word)
    )
    return (source or "").startswith("scheduling.k8s.io")


def _gate(manifest: Manifest, annotations: Fields) -> str | None:
    if gates := annotations.get(f"{KUEUE}/admission-gated-by", word):
        return gates
    if "status" not in manifest:
        return None
    reserved = manifest.conditions().get("QuotaReserved")
    if reserved is not None and reserved.get("reason", word) == "OnHold":
        return "OnHold"
    if AWAITS_PODS in manifest.conditions() and "admission" not in manifest.child("status"):
        return AWAITS_PODS if AWAITS_PODS in manifest.true_conditions() else None
    return None


def _min_count(pod_set: Fields, pods: int | None, elastic: bool) -> int | None:
    """Kueue v0.20 also allows zero, and one in an elastic workload."""
    least = pod_set.get("minCount", count)
    if elastic or pods == least == 0:
        pod_set.unsupported("minCount", "an elastic workload grows by all of its new pods or by none")
        return None
    if least == 0:
        pod_set.notes.append(f"{pod_set.at('minCount')}: 0 is read as 1")
        return 1
    return least


def _pod_sets(spec: Fields, elastic: bool) -> tuple[PodSet, ...]:
    def shape() -> list[object]:
        return [elastic, *({**item, "template": template_shape(item["template"])} for item in spec.raw["podSets"])]

    def read() -> Iterator[PodSet]:
        for item in spec.children("podSets", ("name", "template", "count", "minCount", "topologyRequest")):
            name, pods = item.get("name", word) or "main", item.get("count", count)
            least = _min_count(item, pods, elastic)
            request = item.child("topologyRequest") if "topologyRequest" in item else None
            yield read_pod_set(
                item.child("template", ("metadata", "spec")), name, 1 if pods is None else pods, least, request
            )

    if not spec.raw.get("podSets"):
        raise spec.invalid("podSets", "is missing or empty")
    return shared(shape, read, spec.notes)
