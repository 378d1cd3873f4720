"""Who holds what a waiting workload needs, and which policy protects each of them.

This puts the policies into words for a reader. Whether a preemption would happen is the scheduler's to say.
"""

from dataclasses import dataclass, field

from shunter.model.quantity import Amount, add
from shunter.model.queues import ClusterQueue
from shunter.model.workloads import Workload
from shunter.plan.dry_run import DryRun
from shunter.results import CohortStatus, Reason

_PREEMPTIBLE = "could be preempted, but that would not make enough room"


@dataclass
class Holders:
    """The running workloads of one queue that stay for the same reason."""

    queue: str
    protection: str
    keys: list[str] = field(default_factory=list)
    usage: dict[tuple[str, str], Amount] = field(default_factory=dict)  # by flavor and resource


def find_holders(run: DryRun, key: str, reason: Reason) -> list[Holders]:
    if reason.queue is None:
        return []
    waiter, own = run.workloads[key], run.queues[reason.queue]
    short = {(item.flavor, item.resource): item for item in reason.obstacles if item.kind == "insufficient-quota"}
    crowded = {item.flavor for item in reason.obstacles if item.kind == "no-room"}
    asked = {resource for pod_set in waiter.pod_sets for resource in pod_set.requests}
    own_path = lineage(run, own.name)
    must_borrow = any(
        (obstacle := short.get((item.flavor, item.resource))) and item.usage + (obstacle.requested or 0) > item.nominal
        for item in own_path[0].resources
        if item.nominal is not None
    )
    found: dict[tuple[str, str], Holders] = {}
    for name in sorted(run.queues, key=lambda name: (name != own.name, name)):
        path = lineage(run, name)
        related = path[-1] == own_path[-1]
        for other in run.scheduler.running(name) if related or crowded else ():
            admission = run.scheduler.admission(other)
            held = [
                (slot, amount)
                for assignment in (admission.pod_sets if admission else ())
                for resource, amount in assignment.usage.items()
                if amount
                and (slot := (assignment.flavors.get(resource, ""), resource))
                and ((related and slot in short) or (slot[0] in crowded and resource in asked))
            ]
            if not held:
                continue
            holder = run.scheduler.workload(other)
            if name == own.name:
                protection = _within_queue(run, own, waiter, holder)
            elif not related:
                protection = "its queue shares the nodes, but no cohort"
            else:
                apart = [status for status in path if status not in own_path]
                protection = _unborrowed(apart, {slot for slot, _ in held}) or _across_queues(
                    run, own, waiter, holder, must_borrow
                )
            group = found.setdefault((name, protection), Holders(name, protection))
            group.keys.append(other)
            for slot, amount in held:
                group.usage[slot] = add(group.usage.get(slot, 0), amount)
    # Its own queue and the borrowers are the ones to talk to.
    return sorted(found.values(), key=lambda group: (group.queue != own.name, group.protection.startswith("may not")))


def lineage(run: DryRun, queue: str) -> list[CohortStatus]:
    """A queue and the cohorts above it, the root last."""
    path: list[CohortStatus] = [run.scheduler.queue_status(queue)]
    while (parent := path[-1].parent) is not None:
        path.append(run.scheduler.cohort_status(parent))
    return path


def _within_queue(run: DryRun, queue: ClusterQueue, waiter: Workload, holder: Workload) -> str:
    policy, priority = queue.preemption.within_queue, run.priority(waiter)
    if policy == "Never":
        return "may not be preempted, as withinClusterQueue is Never"
    if run.priority(holder) > priority or (run.priority(holder) == priority and policy == "LowerPriority"):
        return "may not be preempted, as this workload's priority is not higher"
    if run.priority(holder) == priority and (holder.created or 0) <= (waiter.created or 0):
        return "may not be preempted: same priority, and not newer"
    return _PREEMPTIBLE


def _unborrowed(path: list[CohortStatus], slots: set[tuple[str, str]]) -> str | None:
    for status in path:
        if not any(item.borrowed for item in status.resources if (item.flavor, item.resource) in slots):
            return f"may not be preempted, as {status.name} is within its own quota"
    return None


def _across_queues(run: DryRun, queue: ClusterQueue, waiter: Workload, holder: Workload, must_borrow: bool) -> str:
    policy, priority = queue.preemption, run.priority(waiter)
    lower = run.priority(holder) < priority
    if policy.reclaim == "Never":
        return f"borrowed, but reclaimWithinCohort of {queue.name} is Never"
    if policy.reclaim == "LowerPriority" and not lower:
        return "borrowed, but this workload's priority is not higher"
    if run.cluster.config.fair_sharing is not None:
        return "borrowed, but preempting would not even out the fair shares, or not make enough room"
    if not must_borrow:
        return _PREEMPTIBLE
    if policy.borrow == "Never":
        return f"borrowed, but {queue.name} would borrow too, and its borrowWithinCohort is Never"
    if not lower:
        return f"borrowed, but {queue.name} would borrow too, and this workload's priority is not higher"
    if policy.borrow_threshold is not None and run.priority(holder) > policy.borrow_threshold:
        return f"borrowed, but priority is above the maxPriorityThreshold of {policy.borrow_threshold}"
    return _PREEMPTIBLE
