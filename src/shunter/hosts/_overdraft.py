"""Kueue's cycle counts its victims as gone, so it can admit a workload into quota that they still hold."""

from collections.abc import Iterable

from shunter.errors import UnknownKeyError
from shunter.results import CohortStatus, ResourceStatus
from shunter.scheduler import Admission, Scheduler


def waits_for_victims(scheduler: Scheduler, admission: Admission, victims: Iterable[str]) -> bool:
    """Whether a workload could exceed a quota if it started now. `victims` are the queues with one that is stopping."""
    path = _path(scheduler, admission.queue)
    used = {(flavor, resource) for pods in admission.pod_sets for resource, flavor in pods.flavors.items()}
    overdrawn = any(
        _is_overdrawn(item, is_root=node.parent is None)
        for node in path
        for item in node.resources
        if (item.flavor, item.resource) in used
    )
    return overdrawn and any(_path(scheduler, queue)[-1:] == path[-1:] for queue in set(victims))


def _path(scheduler: Scheduler, queue: str) -> list[CohortStatus]:
    """A queue and the cohorts above it; nothing if it has been removed."""
    try:
        path: list[CohortStatus] = [scheduler.queue_status(queue)]
    except UnknownKeyError:
        return []
    while (parent := path[-1].parent) is not None:
        path.append(scheduler.cohort_status(parent))
    return path


def _is_overdrawn(item: ResourceStatus, is_root: bool) -> bool:
    if is_root:  # Its usage includes quota that members don't lend, so with lending limits this errs towards waiting.
        return item.subtree_quota is not None and item.usage > item.subtree_quota
    return item.borrowing_limit is not None and item.borrowed > item.borrowing_limit
