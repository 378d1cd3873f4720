"""The status of a Workload manifest: what it holds, and what has happened to it."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, get_args

from shunter.kube.manifest import Manifest
from shunter.kube.values import count, label, labels, timestamp, word, words
from shunter.model.checks import CheckState
from shunter.model.cluster import HOSTNAME
from shunter.model.fields import Fields
from shunter.model.frozen import EMPTY
from shunter.model.validation import Rule, amounts, one_of, tuple_of
from shunter.model.workloads import PodSet, PodSetAssignment, WorkloadStatus

_NOTHING = WorkloadStatus()
_RUN_SECONDS, _OLD_RUN_SECONDS = "accumulatedPastExecutionTimeSeconds", "accumulatedPastExexcutionTimeSeconds"  # sic
_HISTORY = frozenset(
    (
        "admission",
        "admissionChecks",
        "reclaimablePods",
        "requeueState",
        "unhealthyNodes",
        _RUN_SECONDS,
        _OLD_RUN_SECONDS,
    )
)
_ASSIGNMENT_FIELDS = ("count", "delayedTopologyRequest", "flavors", "name", "resourceUsage", "topologyAssignment")

check_state: Rule = partial(one_of, get_args(CheckState))


def read_status(manifest: Manifest, pod_sets: Sequence[PodSet]) -> WorkloadStatus | None:
    fields, conditions = manifest.child("status"), manifest.true_conditions()
    if not conditions and _HISTORY.isdisjoint(fields.raw):
        return None
    evicted = conditions.get("Evicted")
    goes_to_back = evicted is not None and evicted.get("reason", word) in ("PodsReadyTimeout", "AdmissionCheck")
    admission = fields.child("admission", ("clusterQueue", "podSetAssignments"))
    admitted = "admission" in fields
    counts = {pod_set.name: pod_set.count for pod_set in pod_sets}
    unhealthy = [node.need("name", word) for node in fields.children("unhealthyNodes")]
    if unhealthy and [owner.get("kind", word) for owner in manifest.metadata.children("ownerReferences")] == ["Pod"]:
        fields.notes.append("its pod is placed afresh after the node failure, whereas Kueue never moves a bare pod")
    controlled = _written_by_controllers(manifest, fields, conditions)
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
        from_manifest=bool(controlled),
        **controlled,
    )
    return None if status == _NOTHING else status


def _written_by_controllers(manifest: Manifest, fields: Fields, conditions: dict[str, Fields]) -> dict[str, Any]:
    """Those fields of a WorkloadStatus that count only with `Config.controllers`, without the ones at their default."""
    requeue, checks = fields.child("requeueState"), fields.children("admissionChecks")
    states = {check.need("name", word): check.get("state", check_state) or "Pending" for check in checks}
    found: dict[str, Any] = {
        "timeouts": requeue.get("count", count),
        "backoff": "requeueAt" in requeue,
        "run_seconds": fields.get(_RUN_SECONDS, count) or fields.get(_OLD_RUN_SECONDS, count),
        "deactivated": _deactivation_cause(conditions),
    }
    if "admission" not in fields:
        found["checks"] = {name: state for name, state in states.items() if state == "Ready"}
        return {name: value for name, value in found.items() if value}
    assignments = fields.child("admission").children("podSetAssignments")
    unplaced = any(item.raw.get("delayedTopologyRequest") == "Pending" for item in assignments)
    # An admission with nothing to wait for is running, even where whoever wrote it left the condition out.
    found["reserved"] = "Admitted" not in conditions and bool(checks or unplaced)
    found["started_at"] = _since(conditions.get("Admitted"))
    found["checks"] = states
    found["retry_at"] = max(filter(None, map(_end_of_delay, checks)), default=None)
    found["node_selectors"] = read_node_selectors(*checks) if unplaced else None
    found = {name: value for name, value in found.items() if value}
    readiness = manifest.conditions().get("PodsReady")
    if readiness is not None and ("PodsReady" in conditions or readiness.raw.get("reason") == "WaitForRecovery"):
        found |= {"ready": "PodsReady" in conditions, "ready_changed_at": _since(readiness)}
    return found


def _deactivation_cause(conditions: dict[str, Fields]) -> str | None:
    if target := conditions.get("DeactivationTarget"):
        return target.get("reason", word)
    reason = conditions["Evicted"].get("reason", word) if "Evicted" in conditions else None
    return (reason or "").partition("DeactivatedDueTo")[2]


def _end_of_delay(check: Fields) -> float | None:
    delay, since = check.get("requeueAfterSeconds", count), _since(check)
    return since + delay if delay and since is not None and check.raw.get("state") == "Retry" else None


def read_node_selectors(*checks: Fields) -> dict[str, dict[str, str]]:
    """What the `podSetUpdates` of some checks add, by pod set."""
    selectors: dict[str, dict[str, str]] = {}
    for check in checks:
        for update in check.children("podSetUpdates", ("name", "labels", "annotations", "nodeSelector", "tolerations")):
            update.unsupported("tolerations", "pods are placed without them")
            if selector := update.get("nodeSelector", labels):
                selectors.setdefault(update.need("name", word), {}).update(selector)
    return selectors


def _since(condition: Fields | None) -> float | None:
    return None if condition is None else condition.get("lastTransitionTime", timestamp)


def _assignment(item: Fields, counts: dict[str, int]) -> PodSetAssignment:
    item.expect(_ASSIGNMENT_FIELDS)
    name, pods = item.get("name", word) or "main", item.get("count", count)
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
