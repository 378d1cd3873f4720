"""Edits of fields that the API server and Kueue's webhooks don't let change."""

from collections.abc import Iterator, Mapping
from typing import Any

from shunter.errors import InvalidInputError
from shunter.kube.inventory import Entry
from shunter.kube.jobs import is_job
from shunter.kube.trimming import trimmed
from shunter.kube.values import KUEUE, QUEUE_LABEL
from shunter.model.cluster import HOSTNAME
from shunter.model.quantity import parse_quantity
from shunter.model.wording import show
from shunter.plan.field_rules import values_at

_FIXED = {
    "AdmissionCheck": ["spec.controllerName"],
    "ClusterQueue": ["spec.concurrentAdmissionPolicy"],
    "LocalQueue": ["spec.clusterQueue"],
    "PriorityClass": ["value"],
    "RuntimeClass": ["handler"],
}
_CLASS_LABEL, _LIMIT_LABEL = f"{KUEUE}/priority-class", f"{KUEUE}/max-exec-time-seconds"
_DIRECTIVES = ("affinity", "nodeSelector", "schedulingGates", "tolerations")  # A suspended Job may change these.


def forbidden_edits(entry: Entry, workload: Entry | None) -> Iterator[str]:
    """`workload` is that of a job, and stands in for it where the files lack the job itself."""
    earlier = entry.replaced
    if is_job(entry) and entry.kind != "Pod" and (earlier or workload):
        yield from _job(entry, earlier, workload)
    if earlier is None:
        return
    fixed = list(_FIXED.get(entry.kind, ()))
    if entry.kind == "ResourceFlavor" and _at(earlier, "spec.topologyName"):
        fixed.append("spec.topologyName")
    if entry.kind == "Topology" and any(
        _at(each, "spec.levels")[-1]["nodeLabel"] != HOSTNAME for each in (entry, earlier)
    ):
        fixed.append("spec.levels")
    if entry.kind == "Workload" and _at(earlier, "status.admission"):
        fixed.append("spec.queueName")
        for new, old in zip(_at(entry, "spec.podSets"), _at(earlier, "spec.podSets"), strict=False):
            if place := _edit_of_template(new["template"], old["template"], ()):
                yield f"spec.podSets: {place} can't be changed while the Workload holds quota"
        counts = [[item.get("count", 1) for item in _at(each, "spec.podSets")] for each in (entry, earlier)]
        if counts[0] != counts[1] and earlier.annotation(f"{KUEUE}/elastic-job") != "true":
            yield "spec.podSets: the counts can't be changed while the Workload holds quota"
    for path in fixed:
        if _at(entry, path) != _at(earlier, path):
            yield _edit(path, _at(earlier, path), _at(entry, path))


def _at(entry: Entry, path: str) -> Any:
    return next(values_at(entry.raw, path), ("", None))[1]


def _edit(path: str, old: object, new: object, condition: str = "") -> str:
    return f"{path}: can't be changed{condition}, here from {show(old)} to {show(new)}"


def _job(job: Entry, earlier: Entry | None, workload: Entry | None) -> Iterator[str]:
    started = workload is not None and "Admitted" in workload.true_conditions()
    if workload is not None and _at(job, "spec.suspend") is not True:
        queue = job.label(QUEUE_LABEL)
        if started and queue and queue != _at(workload, "spec.queueName"):
            yield _edit(f"metadata.labels.{QUEUE_LABEL}", _at(workload, "spec.queueName"), queue, " while it runs")
        had_class = _at(workload, "spec.priorityClassRef.group") == KUEUE or (
            _at(workload, "spec.priorityClassSource") == f"{KUEUE}/workloadpriorityclass"
        )
        if started and job.label(_CLASS_LABEL) and not had_class:
            yield f"metadata.labels.{_CLASS_LABEL}: can't be added while it runs"
    if workload is not None and started:
        limit, old_limit = job.label(_LIMIT_LABEL), _at(workload, "spec.maximumExecutionTimeSeconds")
        if limit and limit != str(old_limit):
            yield _edit(f"metadata.labels.{_LIMIT_LABEL}", old_limit, limit, " while it runs")
    if earlier is not None and earlier.label(_CLASS_LABEL) and not job.label(_CLASS_LABEL):
        yield f"metadata.labels.{_CLASS_LABEL}: can't be removed"
    if job.kind == "Job":
        yield from _batch_job(job, earlier, workload, started)


def _batch_job(job: Entry, earlier: Entry | None, workload: Entry | None, started: bool) -> Iterator[str]:
    stored = _at(earlier, "spec.template") if earlier else workload and _at(workload, "spec.podSets.template")
    suspended = (
        bool(_at(earlier, "spec.suspend")) if earlier and earlier.is_live else workload is not None and not started
    )
    if place := _edit_of_template(_at(job, "spec.template"), stored, _DIRECTIVES if suspended else ()):
        yield f"spec.template.{place}: can't be changed; delete the Job and create it again"
    if earlier is None:
        return
    mode, old_mode = (_at(each, "spec.completionMode") or "NonIndexed" for each in (job, earlier))
    if mode != old_mode:
        yield _edit("spec.completionMode", old_mode, mode)
    completions, old = _at(job, "spec.completions"), _at(earlier, "spec.completions")
    if completions not in (None, old) and not (mode == "Indexed" and completions == _at(job, "spec.parallelism")):
        yield _edit("spec.completions", old, completions)


def _edit_of_template(new: Any, stored: Any, free: tuple[str, ...]) -> str | None:
    """The first place in a pod template where a manifest says something else than the stored object."""
    if not (isinstance(new, Mapping) and isinstance(stored, Mapping)):
        return None
    spec = new.get("spec")
    if not any(values_at(stored, "spec.containers.image")):  # `shunter dump` wrote it.
        spec = trimmed({"kind": "Pod", "spec": spec})["spec"]
    said = {name: value for name, value in (spec or {}).items() if name not in free and name != "overhead"}
    return _difference(said, stored.get("spec"), "spec")


def _difference(new: Any, stored: Any, place: str) -> str | None:
    """Fields that only the stored object has are taken for the server's defaults."""
    if isinstance(new, Mapping):
        known = stored if isinstance(stored, Mapping) else {}
        parts = [(value, known.get(name), f"{place}.{name}") for name, value in new.items()]
    elif isinstance(new, list) and new:
        added_to = place.endswith(".tolerations")  # by Kueue, as it starts the job
        if not isinstance(stored, list) or len(new) > len(stored) or (len(new) < len(stored) and not added_to):
            return place
        parts = [(item, stored[index], f"{place}[{index}]") for index, item in enumerate(new)]
    else:
        return None if new == stored or new is None or not (new or stored) or _same_amount(new, stored) else place
    return next(filter(None, (_difference(*part) for part in parts)), None)


def _same_amount(first: object, second: object) -> bool:
    """The server stores 0.5 as 500m."""
    try:
        return parse_quantity(first) == parse_quantity(second)
    except InvalidInputError:
        return False
