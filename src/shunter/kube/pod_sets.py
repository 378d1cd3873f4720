"""Pod sets from pod templates. Most workloads repeat a few shapes, so each is read once and shared."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from shunter.kube.pod_specs import SPEC_FIELDS, essentials, pod_set_fields
from shunter.kube.values import word
from shunter.model.fields import Fields
from shunter.model.validation import flag, integer
from shunter.model.workloads import PodSet, TopologyRequest

LAYERS = "podsetSliceRequiredTopologyConstraints"
_TOPOLOGY_FIELDS = f"""
    required preferred unconstrained podIndexLabel subGroupIndexLabel subGroupCount podSetGroupName
    podSetSliceRequiredTopology podSetSliceSize {LAYERS}
"""

_MAX_CACHED, _MAX_CACHED_BYTES = 4096, 8192
_cache: dict[bytes, tuple[tuple[PodSet, ...], list[str]]] = {}  # pod sets and their warnings


def shared(shape: Callable[[], object], read: Callable[[], Iterable[PodSet]], notes: list[str]) -> tuple[PodSet, ...]:
    """The pod sets that `read` gives. `shape` gives all the data that it looks at, and it adds warnings to `notes`."""
    try:
        key = msgspec.msgpack.encode(shape())
    except (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError):
        return tuple(read())  # Unusual or malformed data: reading it says which.
    if entry := _cache.get(key):
        notes += entry[1]
        return entry[0]
    earlier = len(notes)
    pod_sets = tuple(read())
    if len(key) <= _MAX_CACHED_BYTES:
        if len(_cache) >= _MAX_CACHED:
            _cache.clear()
        _cache[key] = pod_sets, notes[earlier:]
    return pod_sets


def template_shape(template: Any) -> object:
    return list(template), essentials(template["spec"])


def read_pod_set(template: Fields, name: str, count: int, min_count: int | None, request: Fields | None) -> PodSet:
    """`request` is spelled like a Workload's topologyRequest."""
    if "spec" not in template:
        raise template.invalid("spec", "is missing")
    return PodSet(
        count=count,
        name=name,
        min_count=min_count,
        topology=None if request is None else _topology_request(request.expect(_TOPOLOGY_FIELDS.split()), name),
        **pod_set_fields(template.child("spec", SPEC_FIELDS), {} if request is None else request.raw),
    )


def _topology_request(request: Fields, pod_set: str) -> TopologyRequest:
    slices = [
        (layer.need("topology", word), layer.need("size", integer))
        for layer in request.children(LAYERS, ("topology", "size"))
    ]
    level, size = request.get("podSetSliceRequiredTopology", word), request.get("podSetSliceSize", integer)
    if level is not None and size is not None:
        if slices:
            raise request.invalid(LAYERS, f"pod set {pod_set!r} can't have podSetSliceRequiredTopology as well")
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
