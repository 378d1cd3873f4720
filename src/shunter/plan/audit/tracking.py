"""One scheduler, kept equal to a cluster that changes."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from shunter.kube.cluster_files import Cluster
from shunter.kube.workloads import holds_quota
from shunter.model.queues import ClusterQueue, Cohort, LocalQueue
from shunter.model.workloads import Workload
from shunter.plan.catalog import name_of
from shunter.plan.dry_run import apply_from
from shunter.scheduler import Scheduler

_Objects = dict[tuple[type, str], Any]
"""By kind and name."""


class Tracker:
    """Its scheduler never runs a cycle, so it holds what Kueue has decided and nothing else. Questions go to forks."""

    def __init__(self) -> None:
        self.scheduler = Scheduler()
        self._applied: _Objects = {}

    def follow(self, cluster: Cluster) -> None:
        """Apply what differs from the last cluster. As in Kueue, a new Configuration takes a restart."""
        if cluster.config != self.scheduler.config:
            self.scheduler, self._applied = Scheduler(cluster.config), {}
        in_order = sorted(cluster.workloads, key=lambda item: (not holds_quota(item), item.key))
        wanted: _Objects = {(type(item), name_of(item)): item for item in cluster.objects}
        now = cluster.latest_time + 1  # As in a dry run, what has no creation time is the newest.
        for workload in in_order:
            wanted[Workload, workload.key] = replace(workload, created=now) if workload.created is None else workload
        for kind, name in self._outdated(wanted):
            if kind is not Workload or name in self.scheduler:
                self.scheduler.remove(kind, name)
            del self._applied[kind, name]
        for slot, item in wanted.items():
            if self._applied.get(slot) != item:
                apply_from(cluster, item, self.scheduler)
                self._applied[slot] = item

    def _outdated(self, wanted: _Objects) -> list[tuple[type, str]]:
        """What has to be removed first, workloads before the rest.

        A scheduler acts on a change of a queue, as by evicting, and remembers. Here that is for Kueue to do, so the
        workloads of such a queue are loaded anew. A cohort that is merely updated could close a cycle on the way.
        """
        applied = self._applied
        changed = {slot for slot in applied.keys() | wanted.keys() if applied.get(slot) != wanted.get(slot)}

        def queues_of(workload: Workload) -> Iterator[tuple[type, str]]:
            yield (slot := (LocalQueue, f"{workload.namespace}/{workload.queue}"))
            if slot in applied:
                yield ClusterQueue, applied[slot].cluster_queue
            if workload.status and workload.status.queue:
                yield ClusterQueue, workload.status.queue

        def is_touched(slot: tuple[type, str], item: Any) -> bool:
            return slot[0] is Workload and (slot in changed or not changed.isdisjoint(queues_of(item)))

        # Ties go by order of submission, so the workloads of one instant are always loaded together.
        instants = {_queued_at(item) for slot, item in wanted.items() if is_touched(slot, item)}
        workloads = [
            slot
            for slot, item in applied.items()
            if slot[0] is Workload and (slot in changed or _queued_at(item) in instants)
        ]
        others = (slot for slot in applied if slot in changed and slot[0] is not Workload)
        return [*workloads, *(slot for slot in others if slot not in wanted or slot[0] in (Cohort, LocalQueue))]

    def check_invariants(self) -> None:
        self.scheduler.check_invariants()
        for kind in {kind for kind, _ in self._applied} - {Workload}:
            objects: list[Any] = self.scheduler.objects(kind)
            held = {name_of(item): item for item in objects}
            assert held == {name: item for (its, name), item in self._applied.items() if its is kind}, kind
        assert set(self.scheduler.keys()) <= {name for kind, name in self._applied if kind is Workload}


def _queued_at(workload: Workload) -> float | None:
    return (workload.status and workload.status.requeued_at) or workload.created
