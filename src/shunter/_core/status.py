"""Usage, borrowing and shares in natural units."""

from collections import Counter
from typing import Any

from shunter._kernels.quota.tree import QuotaNode
from shunter._kernels.state.queues import WAIT_BOUNDS, Queue
from shunter.model.quantity import MAX_AMOUNT, Amount, from_base
from shunter.results import CohortStatus, QueueStatus, ResourceStatus


def cohort_status(cohort: QuotaNode) -> CohortStatus:
    return CohortStatus(**_quota_fields(cohort))


def queue_status(queue: Queue, n_waking: int) -> QueueStatus:
    return QueueStatus(
        **_quota_fields(queue),
        admitting=queue.admitting,
        active=queue.n_active + n_waking,
        parked=queue.n_parked + len(queue.delayed) - n_waking,
        running=queue.n_holding - queue.n_stopping,
        stopping=queue.n_stopping,
        admitted_total=queue.admitted_total,
        evicted_total={reason: count for reason, count in queue.evicted_total.items() if count},
        preemptions_total={reason: count for reason, count in queue.preemptions_total.items() if count},
        wait_seconds_total=queue.wait_total,
        wait_buckets=dict(zip(WAIT_BOUNDS, queue.waits, strict=True)),
    )


def _quota_fields(node: QuotaNode) -> dict[str, Any]:
    usage, resources = _usage_below(node), []
    balances = node.balances()
    for flavor, resource in {**node.limits, **dict(sorted(balances.items()))}:
        quota, counted = balances[flavor, resource]
        nominal, borrowing_limit, lending_limit = node.limits.get((flavor, resource), (0, None, None))
        resources.append(
            ResourceStatus(
                flavor=flavor,
                resource=resource,
                nominal=_limit(resource, nominal),
                borrowing_limit=_limit(resource, borrowing_limit),
                lending_limit=_limit(resource, lending_limit),
                subtree_quota=_limit(resource, quota),
                usage=from_base(resource, min(usage[flavor, resource], MAX_AMOUNT)),
                borrowed=from_base(resource, min(max(counted - quota, 0), MAX_AMOUNT) if node.parent else 0),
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


def _usage_below(node: QuotaNode) -> Counter[tuple[str, str]]:
    """A cohort's own balance leaves out what its members use of the quota that they don't lend."""
    usage = Counter({pair: used for pair, (_, used) in node.balances().items()} if node.is_queue else {})
    for member in node.members:
        usage.update(_usage_below(member))
    return usage


def _limit(resource: str, amount: int | None) -> Amount | None:
    return None if amount is None or amount >= MAX_AMOUNT else from_base(resource, amount)
