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
    pod_sets, limit = _pod_sets(spec), spec.get("maximumExecutionTimeSeconds", integer)
    return Workload(
        manifest.key,
        _shared_name(spec.get("queueName", word) or ""),
        pod_sets,
        spec.get("priority", integer),
        metadata.get("creationTimestamp", timestamp),
        _shared_name(manifest.namespace),
        _priority_class(spec, manifest.old),
        metadata.get("uid", word) or None,
        active=spec.get("active", flag) is not False,
        gate=_gate(manifest, annotations),
        max_runtime=limit,
        elastic=annotations.get(f"{KUEUE}/elastic-job", label) == "true",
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


def _priority_class(spec: Fields, old: bool) -> str | None:
    """A pod's PriorityClass is left out once its value is known, lest a WorkloadPriorityClass of that name claim it."""
    if old:
        name, source = spec.get("priorityClassName", word), spec.get("priorityClassSource", word)
    elif "priorityClassRef" in spec:
        reference = spec.child("priorityClassRef", ("group", "kind", "name"))
        name, source = reference.need("name", word), reference.get("group", word)
    else:
        return None
    return None if "priority" in spec and (source or "").startswith("scheduling.k8s.io") else name or None


def _gate(manifest: Manifest, annotations: Fields) -> str | None:
    if gates := annotations.get(f"{KUEUE}/admission-gated-by", word):
        return gates
    if "status" not in manifest:
        return None
    reserved = manifest.conditions().get("QuotaReserved")
    if reserved is not None and reserved.get("reason", word) == "OnHold":
        return "OnHold"
    waiting = "WaitingForReplacementPods"
    if waiting in manifest.conditions() and "admission" not in manifest.child("status"):
        return waiting if waiting in manifest.true_conditions() else None
    return None


def _pod_sets(spec: Fields) -> tuple[PodSet, ...]:
    def shape() -> list[object]:
        return [{**item, "template": template_shape(item["template"])} for item in spec.raw["podSets"]]

    def read() -> Iterator[PodSet]:
        for item in spec.children("podSets", ("name", "template", "count", "minCount", "topologyRequest")):
            name, pods, least = item.get("name", word) or "main", item.get("count", count), item.get("minCount", count)
            request = item.child("topologyRequest") if "topologyRequest" in item else None
            yield read_pod_set(
                item.child("template", ("metadata", "spec")), name, 1 if pods is None else pods, least, request
            )

    if not spec.raw.get("podSets"):
        raise spec.invalid("podSets", "is missing or empty")
    return shared(shape, read, spec.notes)
