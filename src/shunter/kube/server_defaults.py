"""What the API server adds to an object that is applied, and a handwritten manifest therefore lacks."""

from typing import Any

from msgspec.structs import replace

from shunter.model.cluster import Limit, LimitRange, Namespace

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
