"""A job's pods by template, and the pod sets that they become."""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from shunter.errors import InvalidInputError
from shunter.kube.pod_sets import LAYERS, read_pod_set, shared, template_shape
from shunter.kube.values import KUEUE, count, label, word
from shunter.model.fields import Fields
from shunter.model.wording import did_you_mean, show
from shunter.model.workloads import PodSet


class Role(NamedTuple):
    """The pods of a job that come from one template."""

    name: str
    template: Fields
    pods: int
    min_count: int | None = None


def number(value: object) -> int:
    """A count in a label or annotation."""
    text = label(value)
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise InvalidInputError(f"expected a whole number, got {show(value)}")
    return count(int(text))


def count_in(spec: Fields, field: str, default: int = 1) -> int:
    value = spec.get(field, count)
    return default if value is None else value


def pod_sets_of(roles: Sequence[Role], notes: list[str]) -> tuple[PodSet, ...]:
    pairs = [(role, _topology_request(role.template)) for role in roles]
    return shared(
        lambda: [
            (role.name, role.pods, role.min_count, role.template.path, template_shape(role.template.raw), request)
            for role, request in pairs
        ],
        lambda: (
            read_pod_set(
                role.template,
                role.name.lower(),
                role.pods,
                role.min_count,
                Fields(request, role.template.at("metadata.annotations"), notes) if request else None,
            )
            for role, request in pairs
        ),
        notes,
    )


def _switch(value: object) -> bool:
    text = label(value).lower()
    if text not in ("true", "t", "1", "false", "f", "0"):
        raise InvalidInputError(f"expected true or false, got {show(value)}")
    return text in ("true", "t", "1")


def _layers(value: object) -> object:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (RecursionError, ValueError):
        raise InvalidInputError(f'expected JSON like [{{"topology": "rack", "size": 4}}], got {show(value)}') from None


_TOPOLOGY_ANNOTATIONS: dict[str, tuple[str, Callable[[object], object]]] = {
    f"{KUEUE}/podset-required-topology": ("required", word),
    f"{KUEUE}/podset-preferred-topology": ("preferred", word),
    f"{KUEUE}/podset-unconstrained-topology": ("unconstrained", _switch),
    f"{KUEUE}/podset-slice-required-topology": ("podSetSliceRequiredTopology", word),
    f"{KUEUE}/podset-slice-size": ("podSetSliceSize", number),
    f"{KUEUE}/podset-slice-required-topology-constraints": (LAYERS, _layers),
    f"{KUEUE}/podset-group-name": ("podSetGroupName", word),
}


def _topology_request(template: Fields) -> dict[str, object]:
    """A template's annotations, spelled like a Workload's topologyRequest."""
    annotations = template.child("metadata").child("annotations")
    request = {}
    for annotation in annotations.raw:
        if annotation in _TOPOLOGY_ANNOTATIONS:
            field, rule = _TOPOLOGY_ANNOTATIONS[annotation]
            request[field] = annotations.get(annotation, rule)
        elif annotation.startswith(f"{KUEUE}/podset-"):
            near = did_you_mean(annotation, _TOPOLOGY_ANNOTATIONS)
            template.notes.append(f"unknown annotation {show(annotation)} is ignored{near}")
    return request
