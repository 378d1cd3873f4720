"""What Kueue does to the Workloads of a job when the job is edited."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from shunter.kube.inventory import Entry
from shunter.kube.workloads import AWAITS_PODS, holds_quota
from shunter.model.workloads import Workload


class Edit(NamedTuple):
    kept: list[Workload]  # under their old keys; the job's other Workloads are deleted
    added: list[Workload]


class Existing(NamedTuple):
    workload: Workload
    has_pod_priority: bool  # Its priority comes from a pod's PriorityClass, and Kueue never changes it.


def edit_job(job: Entry, existing: Sequence[Existing], wanted: Sequence[Workload], same_pods: bool) -> Edit:
    """`wanted` are the Workloads that the job would get if it were new: one, or one for each replica.

    `same_pods` says that the manifest's pods are known to be as they were.
    """
    # A job that is scaled down loses its waiting replicas first, and then the newest.
    ranked = sorted(existing, key=lambda item: (not holds_quota(item.workload), item.workload.created or 0))
    kept, added = [], []
    for (old, has_pod_priority), new in zip(ranked, wanted, strict=False):
        old = old if has_pod_priority else _with_priority(job, old, new)
        if (same_pods or _demand(old) == _demand(new)) and old.queue == new.queue:
            keeps_gate = holds_quota(old) or old.gate == AWAITS_PODS
            kept.append(old if keeps_gate else replace(old, gate=new.gate))
        elif not holds_quota(old):
            status = old.status and replace(old.status, reclaimable={})
            same = {field: getattr(old, field) for field in ("key", "created", "uid", "active", "priority")}
            kept.append(replace(new, **same, priority_class=old.priority_class, status=status))
        elif not (old.elastic and new.elastic and old.queue == new.queue and _pods(old) == _pods(new)):
            job.notes.append("its pods or its queue change, so it is stopped and planned as a new job")
            added.append(replace(new, created=None))
        elif all(after.count <= before.count for before, after in zip(old.pod_sets, new.pod_sets, strict=True)):
            counts = zip(old.pod_sets, new.pod_sets, strict=True)
            kept.append(replace(old, pod_sets=[replace(before, count=after.count) for before, after in counts]))
        else:
            kept.append(old)
            added.append(replace(new, created=None, replaces=old.key))
    return Edit(kept, [*added, *(replace(new, created=None) for new in wanted[len(ranked) :])])


def have_same_pods(first: Sequence[Workload], second: Sequence[Workload]) -> bool:
    return bool(first and second) and _demand(first[0]) == _demand(second[0])


def _with_priority(job: Entry, old: Workload, new: Workload) -> Workload:
    if new.priority_class == old.priority_class:
        return old
    if holds_quota(old) and None in (old.priority_class, new.priority_class):
        job.notes.append("keeps its priority: while a job has quota, a priority class can't be added or taken away")
        return old
    return replace(old, priority=new.priority, priority_class=new.priority_class)


def _pods(workload: Workload) -> list[object]:
    """What each pod asks for, without the selectors and tolerations that Kueue writes into a running job."""
    return [
        (pods.requests, pods.topology if pods.topology and pods.topology.explicit else None)
        for pods in workload.pod_sets
    ]


def _demand(workload: Workload) -> object:
    return _pods(workload), [(pods.count, pods.min_count) for pods in workload.pod_sets], workload.max_runtime
