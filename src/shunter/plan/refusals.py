"""What the API server and Kueue's webhooks refuse in an object, beyond what the readers of manifests do."""

import re
from collections.abc import Iterator

from shunter.kube.inventory import Entry
from shunter.kube.jobs.roles import number
from shunter.kube.values import KUEUE, QUEUE_LABEL
from shunter.model.fields import Fields
from shunter.model.quantity import parse_quantity
from shunter.model.validation import first_repeat
from shunter.model.wording import show
from shunter.plan import field_rules
from shunter.plan.field_rules import NAME, SHORT_NAME, breaches, values_at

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
        yield from breaches(entry.raw, field_rules.OF_KUEUE.get(entry.kind, {}))
        yield from _quotas(entry) if entry.kind in ("ClusterQueue", "Cohort") else ()
    elif (entry.group, entry.kind) == ("batch", "Job"):
        yield from _job(entry)
    elif (entry.group, entry.kind) == ("", "Pod"):
        yield from _pod(entry.child("spec"))
    elif entry.kind == "PriorityClass" and entry.raw["value"] > _MAX_USER_PRIORITY and entry.name[:7] != "system-":
        yield f"value: {entry.raw['value']} is above the {_MAX_USER_PRIORITY:,} allowed"


def _metadata(entry: Entry) -> Iterator[str]:
    rules = {**field_rules.OF_ANY_OBJECT, "metadata.namespace": SHORT_NAME}
    if entry.kind != "Job" and not entry.group.startswith("rbac."):  # A Job has its own rule, and a role almost none.
        rules["metadata.name"] = SHORT_NAME if entry.kind == "Namespace" else NAME
    yield from breaches(entry.raw, rules)
    if "name" not in entry.metadata:
        yield "metadata.name: is missing"
    if (queue := entry.label(QUEUE_LABEL)) and (problem := NAME(queue)):
        yield f"metadata.labels: {QUEUE_LABEL}: {problem}"


def _quotas(owner: Entry) -> Iterator[str]:
    for group in owner.child("spec").children("resourceGroups"):
        covered = group.raw["coveredResources"]
        for flavor in group.children("flavors"):
            if [item["name"] for item in flavor.raw["resources"]] != covered:
                yield f"{flavor.at('resources')}: must be in the order of coveredResources, {show(covered)}"
    # Kueue lets a queue keep such a reference, if it has it already.
    stored = _checks_on_other_flavors(owner.replaced) if owner.replaced and owner.replaced.is_live else []
    yield from (problem for problem in _checks_on_other_flavors(owner) if problem not in stored)


def _checks_on_other_flavors(queue: Entry) -> list[str]:
    flavors = [name for _, name in values_at(queue.raw, "spec.resourceGroups.flavors.name")]
    rules = values_at(queue.raw, "spec.admissionChecksStrategy.admissionChecks.onFlavors")
    return [
        f"{place}: the queue has no flavor {show(name)}"
        for place, names in rules
        for name in names
        if name not in flavors
    ]


def _job(job: Entry) -> Iterator[str]:
    yield from breaches(job.raw, field_rules.OF_JOB)
    spec = job.child("spec")
    if spec.raw.get("completionMode") == "Indexed" and "completions" not in spec and "parallelism" in spec:
        yield "spec.completions: an Indexed job needs it"
    least = job.metadata.child("annotations").get(f"{KUEUE}/job-min-parallelism", number)
    if least is not None and least == spec.raw.get("parallelism", 1):
        yield f"metadata.annotations: {KUEUE}/job-min-parallelism: {least} must be less than the parallelism"
    yield from _pod(spec.child("template").child("spec"))


def _pod(spec: Fields) -> Iterator[str]:
    yield from breaches(spec.raw, field_rules.OF_POD_SPEC, spec.path)
    containers = [*spec.children("initContainers"), *spec.children("containers")]
    if repeat := first_repeat(str(container.raw["name"]) for container in containers if "name" in container):
        yield f"{spec.at('containers')}: two are named {show(repeat)}"
    volumes = [name for _, name in values_at(spec.raw, "volumes.name")]
    for container in containers:
        yield from breaches(container.raw, field_rules.OF_CONTAINER, container.path)
        for place, name in values_at(container.raw, "volumeMounts.name", container.path):
            if name not in volumes:
                yield f"{place}: there is no volume {show(name)}"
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
