"""What the API server and Kueue's webhooks refuse in an object, beyond what the readers of manifests do."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from shunter.kube.inventory import Entry
from shunter.kube.jobs.roles import number
from shunter.kube.values import KUEUE, QUEUE_LABEL
from shunter.model.fields import Fields
from shunter.model.quantity import parse_quantity
from shunter.model.wording import show

_WORD = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_MIXED = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
_SUBDOMAIN = rf"{_WORD}(\.{_WORD})*"

_Form = tuple[str, int, str]
"""A pattern, the greatest length, and both in words."""

_NAME = (_SUBDOMAIN, 253, "a name of lower-case letters, digits, '-' and '.'")
_SHORT_NAME = (_WORD, 63, "a name of lower-case letters, digits and '-'")
_JOB_NAME = (_SUBDOMAIN, 63, _NAME[2])  # It goes into a label.
_KEY = (rf"({_SUBDOMAIN}/)?{_MIXED}", 317, "a key of letters, digits, '-', '_' and '.', after an optional 'domain/'")
_LABEL = (f"({_MIXED})?", 63, "a quoted text of letters, digits, '-', '_' and '.'")

_QUOTAS = "spec.resourceGroups.flavors.resources"
_GROUP_FORMS = {"spec.resourceGroups.coveredResources": _KEY, "spec.resourceGroups.flavors.name": _NAME}
_FORMS: dict[str, dict[str, _Form]] = {
    "ClusterQueue": {"spec.cohortName": _NAME, "spec.cohort": _NAME, **_GROUP_FORMS},
    "Cohort": {"spec.parentName": _NAME, **_GROUP_FORMS},
    "LocalQueue": {"spec.clusterQueue": _NAME},
    "ResourceFlavor": {"spec.topologyName": _NAME, "spec.nodeTaints.key": _KEY, "spec.nodeTaints.value": _LABEL},
    "Topology": {"spec.levels.nodeLabel": _KEY},
    "Workload": {"spec.queueName": _NAME, "spec.podSets.name": _SHORT_NAME},
}
_GROUP_SIZES = {"spec.resourceGroups": 16, "spec.resourceGroups.flavors": 64, _QUOTAS: 64}
_MOST_ITEMS = {
    "ClusterQueue": {**_GROUP_SIZES, "spec.admissionChecksStrategy.admissionChecks": 64},
    "Cohort": _GROUP_SIZES,
    "ResourceFlavor": {"spec.nodeLabels": 8, "spec.nodeTaints": 8, "spec.tolerations": 8},
    "Workload": {"spec.podSets": 18},
}
_VERSIONS = {"Job": "batch/v1", "PriorityClass": "scheduling.k8s.io/v1", "RuntimeClass": "node.k8s.io/v1"}
_VERSIONS |= dict.fromkeys(("ConfigMap", "LimitRange", "Namespace", "Node", "Pod"), "v1")
_MAX_USER_PRIORITY = 1_000_000_000


def refusals(entry: Entry) -> Iterator[str]:
    if entry.is_configuration:
        return
    if not entry.version:
        yield "apiVersion: is missing"
    elif entry.kind in _VERSIONS and "." not in entry.group and entry.raw["apiVersion"] != _VERSIONS[entry.kind]:
        yield f"apiVersion: expected {_VERSIONS[entry.kind]}, got {show(entry.raw['apiVersion'])}"
    yield from _metadata(entry)
    if entry.group == KUEUE:
        yield from _of_kueue(entry)
    elif (entry.group, entry.kind) == ("batch", "Job"):
        yield from _job(entry)
    elif (entry.group, entry.kind) == ("", "Pod"):
        yield from _pod(entry.child("spec"))
    elif entry.kind == "PriorityClass" and entry.raw["value"] > _MAX_USER_PRIORITY and entry.name[:7] != "system-":
        yield f"value: {entry.raw['value']} is above the {_MAX_USER_PRIORITY:,} allowed"


def values_at(value: Any, path: str, place: str = "") -> Iterator[tuple[str, Any]]:
    """The values at a dotted path, through any lists on the way, each with its exact place."""
    name, _, rest = path.partition(".")
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from values_at(item, path, f"{place}[{index}]")
    elif isinstance(value, Mapping) and value.get(name) is not None:
        place = f"{place}.{name}" if place else name
        yield from values_at(value[name], rest, place) if rest else [(place, value[name])]


def _misspelt(place: str, value: object, form: _Form) -> Iterator[str]:
    pattern, longest, words = form
    if not (isinstance(value, str) and len(value) <= longest and re.fullmatch(pattern, value, re.ASCII)):
        yield f"{place}: expected {words}, at most {longest} long, got {show(value)}"


def _labels(holder: Fields, field: str) -> Iterator[str]:
    for key, value in holder.child(field).raw.items():
        yield from _misspelt(holder.at(field), key, _KEY)
        if field != "annotations":
            yield from _misspelt(f"{holder.at(field)}.{key}", "" if value is None else value, _LABEL)
        elif not isinstance(value, str | None):
            yield f"{holder.at(field)}.{key}: {show(value)} needs quotes"


def _metadata(entry: Entry) -> Iterator[str]:
    metadata = entry.metadata
    if not entry.group.startswith("rbac."):  # Their names may have colons.
        form = {"Namespace": _SHORT_NAME, "Job": _JOB_NAME}.get(entry.kind, _NAME)
        yield from _misspelt("metadata.name", metadata.raw.get("name"), form)
    if entry.identity[1]:
        yield from _misspelt("metadata.namespace", metadata.raw.get("namespace") or "default", _SHORT_NAME)
    yield from _labels(metadata, "labels")
    yield from _labels(metadata, "annotations")
    if queue := entry.label(QUEUE_LABEL):
        yield from _misspelt(f"metadata.labels.{QUEUE_LABEL}", queue, _NAME)


def _of_kueue(entry: Entry) -> Iterator[str]:
    spec = entry.child("spec")
    strays = ("spec",) if entry.kind == "WorkloadPriorityClass" else ("value", "description")
    yield from (f"unknown field {name!r}" for name in strays if name in entry)
    for path, form in _FORMS.get(entry.kind, {}).items():
        for place, value in values_at(entry.raw, path):
            for item in value if isinstance(value, list) else [value]:
                yield from _misspelt(place, item, form)
    for path, most in _MOST_ITEMS.get(entry.kind, {}).items():
        for place, items in values_at(entry.raw, path):
            if len(items) > most:
                yield f"{place}: has {len(items)} items, more than the {most} allowed"
    amounts = [f"{_QUOTAS}.{field}" for field in ("nominalQuota", "borrowingLimit", "lendingLimit")]
    for path in (*amounts, "spec.fairSharing.weight"):
        for place, value in values_at(entry.raw, path):
            if isinstance(value, float) and not value.is_integer():
                yield f"{place}: {value} needs quotes, as it is not a whole number"
    if entry.kind in ("ClusterQueue", "Cohort"):
        yield from _quotas(spec)
        yield from _labels(spec.child("namespaceSelector"), "matchLabels")
    elif entry.kind == "ResourceFlavor":
        yield from _labels(spec, "nodeLabels")
    elif entry.kind == "AdmissionCheck" and "controllerName" not in spec:
        yield "spec.controllerName: is missing"


def _quotas(spec: Fields) -> Iterator[str]:
    if spec.raw.get("queueingStrategy") == "Backfill":
        yield "spec.queueingStrategy: Kueue has no Backfill"
    for group in spec.children("resourceGroups"):
        covered = group.raw["coveredResources"]
        for flavor in group.children("flavors"):
            if [item["name"] for item in flavor.raw["resources"]] != covered:
                yield f"{flavor.at('resources')}: must be in the order of coveredResources, {show(covered)}"
    flavors = [name for _, name in values_at(spec.raw, "resourceGroups.flavors.name")]
    for place, names in values_at(spec.raw, "admissionChecksStrategy.admissionChecks.onFlavors", "spec"):
        yield from (f"{place}: the queue has no flavor {show(name)}" for name in names if name not in flavors)


def _job(job: Entry) -> Iterator[str]:
    spec = job.child("spec")
    template = spec.child("template")
    yield from _labels(template.child("metadata"), "labels")
    yield from _labels(template.child("metadata"), "annotations")
    pod = template.child("spec")
    if pod.raw.get("restartPolicy") not in ("Never", "OnFailure"):
        yield f"{pod.at('restartPolicy')}: expected Never or OnFailure, got {show(pod.raw.get('restartPolicy'))}"
    if spec.raw.get("completionMode") == "Indexed" and "completions" not in spec and "parallelism" in spec:
        yield "spec.completions: an Indexed job needs it"
    least = job.metadata.child("annotations").get(f"{KUEUE}/job-min-parallelism", number)
    if least is not None and least == spec.raw.get("parallelism", 1):
        yield f"metadata.annotations.{KUEUE}/job-min-parallelism: {least} must be less than the parallelism"
    yield from _pod(pod)


def _pod(spec: Fields) -> Iterator[str]:
    yield from _labels(spec, "nodeSelector")
    if not spec.children("containers"):
        yield f"{spec.at('containers')}: is missing or empty"
    names = []
    for container in (*spec.children("initContainers"), *spec.children("containers")):
        name = container.raw.get("name")
        yield from _misspelt(container.at("name"), name, _SHORT_NAME)
        if name in names:
            yield f"{container.at('name')}: {show(name)} appears twice"
        names.append(name)
        if not container.raw.get("image"):
            yield f"{container.at('image')}: is missing"
        for place, value in values_at(container.raw, "env.value", container.path):
            if not isinstance(value, str):
                yield f"{place}: needs quotes"
        yield from _resources(container.child("resources"))


def _resources(resources: Fields) -> Iterator[str]:
    requests, limits = resources.child("requests"), resources.child("limits")
    for name in map(str, {**requests.raw, **limits.raw}):
        request, limit = requests.get(name, parse_quantity), limits.get(name, parse_quantity)
        place = (requests if name in requests else limits).at(name)
        extended = "/" in name and "kubernetes.io/" not in name
        if "/" not in name and not re.fullmatch("cpu|memory|ephemeral-storage|hugepages-.+", name):
            yield f"{place}: is no standard resource, so it needs a domain, as in nvidia.com/gpu"
        elif extended and request is not None and request != limit:
            yield f"{place}: needs a limit of the same amount"
        elif extended and limit is not None and limit != int(limit):
            yield f"{place}: must be a whole number"
        elif request is not None and limit is not None and request > limit:
            yield f"{place}: is above its limit"
