"""One scheduler, kept equal to a cluster that changes."""

from typing import Any

from shunter.errors import InvalidInputError, ShunterError
from shunter.kube.cluster_files import Cluster
from shunter.model.queues import Cohort
from shunter.model.workloads import Workload
from shunter.plan.catalog import name_of
from shunter.scheduler import Scheduler


class Tracker:
    """Its scheduler never runs a cycle, so it holds what Kueue has decided and nothing else. Questions go to forks."""

    def __init__(self) -> None:
        self.scheduler = Scheduler()
        self._applied: dict[tuple[type, str], Any] = {}

    def follow(self, cluster: Cluster) -> None:
        """Apply what differs from the last cluster. As in Kueue, a new Configuration takes a restart."""
        if cluster.config != self.scheduler.config:
            self.scheduler, self._applied = Scheduler(cluster.config), {}
        in_order = sorted(cluster.workloads, key=lambda workload: not (workload.status and workload.status.queue))
        wanted: dict[tuple[type, str], Any] = {(type(item), name_of(item)): item for item in cluster.objects}
        wanted |= {(Workload, workload.key): workload for workload in in_order}
        # A workload that is applied again would keep its old state, and a cohort could close a cycle on the way.
        for slot, item in reversed(list(self._applied.items())):
            if slot not in wanted or (slot[0] in (Workload, Cohort) and wanted[slot] != item):
                if slot[0] is not Workload or slot[1] in self.scheduler:
                    self.scheduler.remove(*slot)
                del self._applied[slot]
        for slot, item in wanted.items():
            if self._applied.get(slot) != item:
                try:
                    self.scheduler.apply(item)
                except ShunterError as error:
                    source = cluster.sources.get(item.key if type(item) is Workload else item)
                    raise InvalidInputError(f"{source}: {error}" if source else error) from None
                self._applied[slot] = item

    def check_invariants(self) -> None:
        self.scheduler.check_invariants()
        for kind in {kind for kind, _ in self._applied} - {Workload}:
            objects: list[Any] = self.scheduler.objects(kind)
            held = {name_of(item): item for item in objects}
            assert held == {name: item for (its, name), item in self._applied.items() if its is kind}, kind
        assert set(self.scheduler.keys()) <= {name for kind, name in self._applied if kind is Workload}
