"""Manifests of workloads."""

from typing import Any

import msgspec

from shunter.kube.admissions import read_status
from shunter.kube.manifest import Manifest
from shunter.kube.pod_specs import SPEC_FIELDS, essentials, pod_set_fields
from shunter.kube.values import KUEUE, count, label, timestamp, word
from shunter.model.fields import Fields
from shunter.model.validation import flag, integer
from shunter.model.workloads import PodSet, TopologyRequest, Workload

_COMMON = ("podSets", "queueName", "priority", "active", "maximumExecutionTimeSeconds")
_FIELDS = frozenset((*_COMMON, "priorityClassRef", "preemptionGates"))
_OLD_FIELDS = frozenset((*_COMMON, "priorityClassName", "priorityClassSource"))
_LAYERS = "podsetSliceRequiredTopologyConstraints"
_TOPOLOGY_FIELDS = f"""
    required preferred unconstrained podIndexLabel subGroupIndexLabel subGroupCount podSetGroupName
    podSetSliceRequiredTopology podSetSliceSize {_LAYERS}
"""

_MAX_CACHED, _MAX_CACHED_BYTES = 4096, 8192
_cache: dict[bytes, tuple[tuple[PodSet, ...], list[str]]] = {}  # pod sets and their warnings


def read_workload(manifest: Manifest) -> Workload:
    spec = manifest.child("spec", _OLD_FIELDS if manifest.old else _FIELDS)
    metadata, annotations = manifest.metadata, manifest.metadata.child("annotations")
    spec.unsupported("preemptionGates", "the workload may preempt as if its gates were open")
    for annotation in ("priority-boost", "workload-allowed-resource-flavors"):
        annotations.unsupported(f"{KUEUE}/{annotation}", "it is ignored, as with Kueue's default feature gates")
    pod_sets = _shared_pod_sets(spec)
    return Workload(
        manifest.key,
        spec.get("queueName", word) or "",
        pod_sets,
        spec.get("priority", integer),
        metadata.get("creationTimestamp", timestamp),
        manifest.namespace,
        _priority_class(spec, manifest.old),
        metadata.get("uid", word) or None,
        active=spec.get("active", flag) is not False,
        gate=_gate(manifest, annotations),
        max_runtime=spec.get("maximumExecutionTimeSeconds", integer),
        elastic=annotations.get(f"{KUEUE}/elastic-job", label) == "true",
        replaces=annotations.get(f"{KUEUE}/workload-slice-replacement-for", word) or None,
        status=read_status(manifest, pod_sets) if "status" in manifest else None,
    )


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
    return waiting if waiting in manifest.true_conditions() and "admission" not in manifest.child("status") else None


def _shared_pod_sets(spec: Fields) -> tuple[PodSet, ...]:
    """Most workloads repeat a few shapes. Those are read once, and share one tuple."""
    shape = _shape(spec.raw.get("podSets"))
    entry = _cache.get(shape)
    if entry is None:
        own = Fields(spec.raw, spec.path)
        known = ("name", "template", "count", "minCount", "topologyRequest")
        entry = tuple(map(_pod_set, own.children("podSets", known))), own.notes
        if not entry[0]:
            raise spec.invalid("podSets", "is missing or empty")
        if 0 < len(shape) <= _MAX_CACHED_BYTES:
            if len(_cache) >= _MAX_CACHED:
                _cache.clear()
            _cache[shape] = entry
    spec.notes += entry[1]
    return entry[0]


def _shape(pod_sets: Any) -> bytes:
    """All that `_pod_set` looks at. Empty for unusual data, which is then read, or refused, without the cache."""
    try:
        return msgspec.msgpack.encode(
            [{**item, "template": [list(item["template"]), essentials(item["template"]["spec"])]} for item in pod_sets]
        )
    except (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError):
        return b""


def _pod_set(item: Fields) -> PodSet:
    request = item.child("topologyRequest", _TOPOLOGY_FIELDS.split())
    name = item.get("name", word) or "main"
    if "template" not in item:
        raise item.invalid("template", "is missing")
    return item.build(
        PodSet,
        count=item.get("count", count),
        name=name,
        min_count=item.get("minCount", count),
        topology=_topology_request(request, name) if "topologyRequest" in item else None,
        **pod_set_fields(item.child("template", ("metadata", "spec")).child("spec", SPEC_FIELDS), request.raw),
    )


def _topology_request(request: Fields, pod_set: str) -> TopologyRequest:
    slices = [
        (layer.need("topology", word), layer.need("size", integer))
        for layer in request.children(_LAYERS, ("topology", "size"))
    ]
    level, size = request.get("podSetSliceRequiredTopology", word), request.get("podSetSliceSize", integer)
    if level is not None and size is not None:
        if slices:
            raise request.invalid(_LAYERS, f"pod set {pod_set!r} can't have podSetSliceRequiredTopology as well")
        slices = [(level, size)]
    elif level is not None or size is not None:
        problem = f"pod set {pod_set!r} needs both this and podSetSliceRequiredTopology, or neither"
        raise request.invalid("podSetSliceSize", problem)
    return request.build(
        TopologyRequest,
        required=request.get("required", word),
        preferred=request.get("preferred", word),
        unconstrained=request.get("unconstrained", flag),
        slices=slices,
        group=request.get("podSetGroupName", word),
    )
