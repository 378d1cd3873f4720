"""Who holds what a waiting workload needs, and which policy protects each of them.

The scheduler says which rule applies. This only puts it into words.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from shunter.model.quantity import Amount, add, multiply
from shunter.model.queues import ClusterQueue
from shunter.results import Reason
from shunter.scheduler import Admission, Scheduler

Pair = tuple[str, str]  # flavor and resource

_WORDS = {
    "evictable": "could be preempted, but that would not make enough room",
    "min-runtime": "may not be preempted yet, as it has not had the policy's minimum run time",
    "fair-share": "borrowed, but preempting would not even out the fair shares",
    "above-threshold": "borrowed, but priority is above the maxPriorityThreshold of {threshold}",
    "not-lower-as-borrower": "borrowed, but {own} would borrow too, and this workload's priority is not higher",
    "never-as-borrower": "borrowed, but {own} would borrow too, and its borrowWithinCohort is Never",
    "not-newer": "may not be preempted: same priority, and not newer",
    "priority-not-lower": "borrowed, but this workload's priority is not higher",
    "never-in-cohort": "borrowed, but reclaimWithinCohort of {own} is Never",
    "never-in-queue": "may not be preempted, as withinClusterQueue is Never",
    "queue-inactive": "may not be preempted, as {name} is inactive",
    "within-quota": "may not be preempted, as {name} is within its own quota",
    "other-tree": "its queue shares the nodes, but no cohort",
    "frees-nothing": "may not be preempted, as it holds no quota that this workload lacks",
}
"""By the scheduler's code. Where a holder's resources get different ones, the first here tells the most."""
_RANK = {code: rank for rank, code in enumerate(_WORDS)}


class Holder(NamedTuple):
    admission: Admission
    usage: dict[Pair, Amount]  # of what the waiting workload lacks


@dataclass
class Holders:
    """The running workloads of one queue that stay for the same reason."""

    queue: str
    protection: str
    keys: list[str] = field(default_factory=list)
    usage: dict[Pair, Amount] = field(default_factory=dict)


def each_holder(scheduler: Scheduler, key: str, reason: Reason) -> list[Holder]:
    """Those of its own queue first, and each queue's in the order of eviction."""
    if reason.queue is None or reason.permanent or not (wanted := _wanted(scheduler, key, reason)):
        return []
    crowded = {item.flavor for item in reason.obstacles if item.kind == "no-room"}
    own_root, found = _root(scheduler, reason.queue), []
    for name in sorted((queue.name for queue in scheduler.objects(ClusterQueue)), key=lambda n: (n != reason.queue, n)):
        related = _root(scheduler, name) == own_root
        pairs = {pair for pair in wanted if related or pair[0] in crowded}
        for admission in filter(None, map(scheduler.admission, scheduler.running(name) if pairs else ())):
            usage: dict[Pair, Amount] = {}
            for part in admission.pod_sets:
                for resource, amount in part.usage.items():
                    if amount and (pair := (part.flavors.get(resource, ""), resource)) in pairs:
                        usage[pair] = add(usage.get(pair, 0), amount)
            if usage:
                found.append(Holder(admission, usage))
    return found


def find_holders(scheduler: Scheduler, key: str, reason: Reason, holders: list[Holder]) -> list[Holders]:
    """Group what `each_holder` has found."""
    if not holders:
        return []
    verdicts: dict[str, list[tuple[str, str]]] = {admission.key: [] for admission, _ in holders}
    for pair, amount in _wanted(scheduler, key, reason).items():
        keys = [admission.key for admission, usage in holders if pair in usage]
        for other, verdict in zip(keys, scheduler._protections(key, *pair, amount, keys), strict=True):
            verdicts[other].append(verdict)
    own = next(queue for queue in scheduler.objects(ClusterQueue) if queue.name == reason.queue)
    groups: dict[tuple[str, str], Holders] = {}
    for admission, usage in holders:
        protection = _in_words(*min(verdicts[admission.key], key=lambda verdict: _RANK[verdict[0]]), own, reason)
        group = groups.setdefault((admission.queue, protection), Holders(admission.queue, protection))
        group.keys.append(admission.key)
        for pair, amount in usage.items():
            group.usage[pair] = add(group.usage.get(pair, 0), amount)
    # Its own queue and the borrowers are the ones to talk to.
    return sorted(groups.values(), key=lambda group: (group.queue != own.name, group.protection.startswith("may not")))


def _in_words(code: str, name: str, own: ClusterQueue, reason: Reason) -> str:
    if code == "evictable" and reason.victims:
        return "could be preempted, once it is this workload's turn"
    if code == "priority-not-lower" and name == own.name:
        return "may not be preempted, as this workload's priority is not higher"
    return _WORDS[code].format(name=name, own=own.name, threshold=own.preemption.borrow_threshold)


def _wanted(scheduler: Scheduler, key: str, reason: Reason) -> dict[Pair, Amount]:
    """How much it needs of each quota that is short, and of everything on a flavor whose nodes are full."""
    total: dict[str, Amount] = {}
    for pod_set in scheduler.workload(key).pod_sets:
        for resource, amount in pod_set.requests.items():
            total[resource] = add(total.get(resource, 0), multiply(amount, pod_set.count))
    wanted: dict[Pair, Amount] = {}
    for item in reason.obstacles:
        if item.flavor and item.kind == "no-room":
            wanted |= {(item.flavor, resource): amount for resource, amount in total.items()}
        elif item.flavor and item.resource and item.kind == "insufficient-quota":
            wanted[item.flavor, item.resource] = item.requested or 0
    return wanted


def _root(scheduler: Scheduler, queue: str) -> tuple[str, str]:
    """The kind and name of the top of a queue's tree."""
    root, parent = ("ClusterQueue", queue), scheduler.queue_status(queue).parent
    while parent is not None:
        root, parent = ("Cohort", parent), scheduler.cohort_status(parent).parent
    return root
