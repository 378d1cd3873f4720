"""What the API server adds to an object that is applied, and a handwritten manifest therefore lacks."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from shunter.kube.pod_specs import read_template
from shunter.model.cluster import Limit, LimitRange, Namespace
from shunter.model.fields import Fields

NAME_LABEL = "kubernetes.io/metadata.name"


def as_stored(item: Any) -> Any:
    if type(item) is Namespace:
        return replace(item, labels={**item.labels, NAME_LABEL: item.name})
    if type(item) is LimitRange:
        return replace(item, limits=[_with_defaults(limit) for limit in item.limits])
    return item


def _with_defaults(limit: Limit) -> Limit:
    if limit.type != "Container":
        return limit
    default = {**limit.max, **limit.default}
    return replace(limit, default=default, default_request={**limit.min, **default, **limit.default_request})


def pod_as_stored(pod: Fields) -> Fields:
    """A pod's missing requests come from its limits, before a LimitRange has a say. A template's don't."""
    spec = pod.child("spec")
    stored = dict(spec.raw)
    for field in ("initContainers", "containers"):
        if field in spec:
            stored[field] = [
                _with_requests(item, item.child("resources").child("limits").raw) for item in spec.children(field)
            ]
    if spec.child("resources").raw.get("limits"):
        # For the pod as a whole, what its containers request goes before its limit.
        inside = read_template(Fields(stored | {"resources": None, "overhead": None}, spec.path)).requests()
        stored = _with_requests(
            Fields(stored, spec.path), {name: inside[name] for name in ("cpu", "memory") if name in inside}
        )
    return Fields({**pod.raw, "spec": stored} if "spec" in pod else pod.raw, pod.path, pod.notes)


def _with_requests(holder: Fields, defaults: Mapping[str, Any]) -> dict[str, Any]:
    resources = holder.child("resources")
    return {**holder.raw, "resources": {**resources.raw, "requests": {**defaults, **resources.child("requests").raw}}}
