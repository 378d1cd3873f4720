"""Usage, borrowing and shares in natural units."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

from shunter._kernels.quota.tree import QuotaNode
from shunter._kernels.state.queues import WAIT_BOUNDS, Queue, no_waits
from shunter._kernels.state.workloads import Slot
from shunter.model.quantity import MAX_AMOUNT, Amount, from_base
from shunter.model.workloads import WorkloadStatus
from shunter.results import CohortStatus, QueueStatus, ResourceStatus

_LATE_WAITS = ("reservation", "admission", "checks")


def cohort_status(cohort: QuotaNode, devices: Sequence[str]) -> CohortStatus:
    return CohortStatus(**_quota_fields(cohort, devices))


def queue_status(queue: Queue, n_waking: int, devices: Sequence[str]) -> QueueStatus:
    waits = queue.admission_waits
    reserved, late, checks = ((queue.late_waits or {}).get(what) or no_waits() for what in _LATE_WAITS)
    # A workload that needs no check is reserved as it is admitted, and is counted only once.
    reservations = [a - b + c for a, b, c in zip(waits["buckets"], late["buckets"], reserved["buckets"], strict=True)]
    return QueueStatus(
        **_quota_fields(queue, devices),
        admitting=queue.admitting,
        active=queue.n_active + n_waking,
        parked=queue.n_parked + len(queue.delayed) - n_waking,
        running=queue.n_holding - queue.n_stopping - queue.n_reserved,
        stopping=queue.n_stopping,
        admitted_total=waits["count"],
        evicted_total={reason: count for reason, count in queue.evicted_total.items() if count},
        preemptions_total={reason: count for reason, count in queue.preemptions_total.items() if count},
        wait_seconds_total=waits["seconds"],
        wait_buckets=dict(zip(WAIT_BOUNDS, waits["buckets"], strict=True)),
        reserved=queue.n_reserved,
        reserved_total=sum(reservations),
        reservation_wait_seconds_total=waits["seconds"] - late["seconds"] + reserved["seconds"],
        reservation_wait_buckets=dict(zip(WAIT_BOUNDS, reservations, strict=True)),
        checks_wait_seconds_total=checks["seconds"],
        checks_wait_buckets=dict(zip(WAIT_BOUNDS, checks["buckets"], strict=True)),
    )


def workload_status(slot: Slot) -> WorkloadStatus:
    admission, supervision = slot.admission, slot.supervision
    fields: dict[str, Any] = {}
    if admission is not None:
        reserved = slot.state == "reserved" or bool(
            slot.state == "stopping" and supervision and supervision.was_reserved
        )
        fields = {
            "queue": admission.queue,
            "assignments": admission.pod_sets,
            "admitted_at": admission._reserved_at,
            "evicted": slot.state == "stopping",
            "reserved": reserved,
            "started_at": None if reserved else admission.at,
        }
        if supervision is not None and isfinite(supervision.started_at) and not reserved:
            fields["started_at"] = supervision.started_at  # later, if it was adopted without a time
    if supervision is not None:
        selectors: dict[str, dict[str, str]] = {}
        for by_pod_set in (supervision.selectors or {}).values():
            for name, selector in by_pod_set.items():
                selectors.setdefault(name, {}).update(selector)
        fields |= {
            "checks": supervision.checks or {},
            "retry_at": supervision.retry_at if isfinite(supervision.retry_at) else None,
            "node_selectors": selectors,
            "ready": supervision.ready,
            "ready_changed_at": None if supervision.ready is None else supervision.ready_changed_at,
            "timeouts": supervision.timeouts,
            "run_seconds": supervision.run_seconds,
            "backoff": supervision.backoff and slot.not_before is not None,
            "deactivated": supervision.deactivated,
        }
    return WorkloadStatus(
        reclaimable=_reclaimable(slot),
        unhealthy_nodes=slot.failed_hosts,
        not_before=slot.not_before,
        requeued_at=slot.requeued_at,
        **fields,
    )


def _quota_fields(node: QuotaNode, devices: Sequence[str]) -> dict[str, Any]:
    usage, resources = node.usage_below(), []
    balances = node.balances()
    for flavor, resource in {**node.limits, **dict(sorted(balances.items()))}:
        quota, counted = balances[flavor, resource]
        nominal, borrowing_limit, lending_limit = node.limits.get((flavor, resource), (0, None, None))
        resources.append(
            ResourceStatus(
                flavor=flavor,
                resource=resource,
                nominal=_limit(resource, nominal, devices),
                borrowing_limit=_limit(resource, borrowing_limit, devices),
                lending_limit=_limit(resource, lending_limit, devices),
                subtree_quota=_limit(resource, quota, devices),
                usage=from_base(resource, min(usage[flavor, resource], MAX_AMOUNT), devices),
                borrowed=from_base(resource, min(max(counted - quota, 0), MAX_AMOUNT) if node.parent else 0, devices),
            )
        )
    parent = node.parent.name if node.parent else None
    return {
        "name": node.name,
        "parent": parent,
        "weight": node.weight,
        "share": node.share,
        "resources": tuple(resources),
    }


def _limit(resource: str, amount: int | None, devices: Sequence[str]) -> Amount | None:
    return None if amount is None or amount >= MAX_AMOUNT else from_base(resource, amount, devices)


def _reclaimable(slot: Slot) -> dict[str, int]:
    """An update may have left it fewer pods than were reported as done."""
    done = slot.reclaimed or {}
    return {each.name: min(done[each.name], each.count) for each in slot.workload.pod_sets if each.name in done}
