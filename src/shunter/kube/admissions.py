"""The status of a Workload manifest: what it holds, and what has happened to it."""

from collections.abc import Iterator, Sequence
from functools import partial

from shunter.kube.manifest import Manifest
from shunter.kube.values import count, label, labels, timestamp, word, words
from shunter.model.cluster import HOSTNAME
from shunter.model.fields import Fields
from shunter.model.frozen import EMPTY
from shunter.model.validation import amounts, tuple_of
from shunter.model.workloads import PodSet, PodSetAssignment, WorkloadStatus

_NOTHING = WorkloadStatus()
_HISTORY = frozenset(("admission", "reclaimablePods", "requeueState", "unhealthyNodes"))


def read_status(manifest: Manifest, pod_sets: Sequence[PodSet]) -> WorkloadStatus | None:
    fields, conditions = manifest.child("status"), manifest.true_conditions()
    if not conditions and _HISTORY.isdisjoint(fields.raw):
        return None
    evicted = conditions.get("Evicted")
    goes_to_back = evicted is not None and evicted.get("reason", word) in ("PodsReadyTimeout", "AdmissionCheck")
    admission = fields.child("admission")
    admitted = "admission" in fields
    counts = {pod_set.name: pod_set.count for pod_set in pod_sets}
    unhealthy = [node.need("name", word) for node in fields.children("unhealthyNodes")]
    if unhealthy and [owner.get("kind", word) for owner in manifest.metadata.children("ownerReferences")] == ["Pod"]:
        fields.notes.append("its pod is placed afresh after the node failure, whereas Kueue never moves a bare pod")
    for check in fields.children("admissionChecks") if admitted else ():
        if (state := check.get("state", word)) != "Ready":
            name = check.need("name", word)
            fields.notes.append(f"counts as running, but its admission check {name!r} is {state}, so its pods wait")
    status = fields.build(
        WorkloadStatus,
        queue=admission.need("clusterQueue", word) if admitted else None,
        assignments=[_assignment(item, counts) for item in admission.children("podSetAssignments")] or None,
        admitted_at=_since(conditions.get("QuotaReserved")) if admitted else None,
        evicted=admitted and evicted is not None,
        finished="Finished" in conditions,
        reclaimable={item.need("name", word): item.need("count", count) for item in fields.children("reclaimablePods")}
        or None,
        unhealthy_nodes=unhealthy or None,
        not_before=fields.child("requeueState").get("requeueAt", timestamp),
        requeued_at=_since(evicted) if goes_to_back else None,
    )
    return None if status == _NOTHING else status


def _since(condition: Fields | None) -> float | None:
    return None if condition is None else condition.get("lastTransitionTime", timestamp)


def _assignment(item: Fields, counts: dict[str, int]) -> PodSetAssignment:
    name, pods = item.get("name", word) or "main", item.get("count", count)
    if item.get("delayedTopologyRequest", word) == "Pending":
        item.unsupported("delayedTopologyRequest", "the workload holds its quota, but is never placed on nodes")
    return item.build(
        PodSetAssignment,
        name,
        counts.get(name, 0) if pods is None else pods,
        item.get("flavors", labels) or EMPTY,
        item.get("resourceUsage", amounts) or EMPTY,
        _domains(item.child("topologyAssignment")) if "topologyAssignment" in item else None,
    )


def _domains(assignment: Fields) -> dict[tuple[str, ...], int]:
    levels = assignment.need("levels", words)
    if not levels:
        raise assignment.invalid("levels", "is empty")
    placed = [(item.need("values", words), item.need("count", count)) for item in assignment.children("domains")]
    for part in assignment.children("slices"):
        placed += _expand(part)
    domains: dict[tuple[str, ...], int] = {}
    for values, pods in placed:
        if len(values) != len(levels):
            raise assignment.invalid("levels", f"there are {len(levels)}, but a domain has the values {list(values)}")
        domain = values[-1:] if levels[-1] == HOSTNAME else values
        domains[domain] = domains.get(domain, 0) + pods
    return domains


def _expand(part: Fields) -> Iterator[tuple[tuple[str, ...], int]]:
    """Unpack one slice of v1beta2's compact form, where a value that all domains share is written once."""
    size = part.need("domainCount", count)
    columns = [_column(level) for level in part.children("valuesPerLevel")]
    counts = part.child("podCounts")
    pods = counts.get("individual", partial(tuple_of, count)) or counts.need("universal", count)
    lengths = {len(column) for column in (*columns, pods) if isinstance(column, tuple)}
    if lengths - {size} or (not lengths and size > 1):
        raise part.invalid("domainCount", f"is {size}, but {min(lengths - {size}, default=1)} domains are listed")
    for index in range(size):
        values = tuple(column if isinstance(column, str) else column[index] for column in columns)
        yield values, pods if isinstance(pods, int) else pods[index]


def _column(level: Fields) -> str | tuple[str, ...]:
    if "individual" not in level:
        return level.need("universal", label)
    individual = level.child("individual")
    prefix, suffix = individual.get("prefix", label) or "", individual.get("suffix", label) or ""
    if len(prefix) + len(suffix) > 253:
        raise individual.invalid("prefix", "with the suffix, it is longer than a label's value can be")
    return tuple(prefix + root + suffix for root in individual.need("roots", words))
