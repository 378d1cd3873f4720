"""What the checks of an audit look at."""

from collections import Counter
from functools import cached_property

from shunter.kube.cluster_files import Cluster
from shunter.kube.inventory import Entry
from shunter.kube.recorded import Record, record_of
from shunter.kube.workloads import holds_quota
from shunter.model.queues import LocalQueue
from shunter.plan.catalog import Catalog
from shunter.plan.dry_run import DryRun
from shunter.plan.idle_queues import IdleQueue, idle_queues
from shunter.plan.times import moment
from shunter.scheduler import Scheduler


class Scene:
    def __init__(self, cluster: Cluster, scheduler: Scheduler, now: float | None, patience: float) -> None:
        self.cluster, self.catalog, self.patience = cluster, Catalog(cluster), patience
        self.scheduler = scheduler  # as Kueue has left things; only to be read or forked
        self.workloads = {workload.key: workload for workload in cluster.workloads}
        self.manifests: dict[str, Entry] = {}  # of the unfinished Workloads
        self.records: dict[str, Record] = {}
        for entry in cluster.entries:
            if entry.kind == "Workload" and entry.key in self.workloads:
                with entry:
                    self.manifests[entry.key], self.records[entry.key] = entry, record_of(entry)
        if now is None:
            conditions = (item for record in self.records.values() for item in record.conditions.values())
            now = max((item.since or 0 for item in conditions), default=0)
        self.now = max(now, cluster.latest_time)

    @cached_property
    def run(self) -> DryRun:
        return DryRun(self.cluster, loaded=self.scheduler.fork())

    @cached_property
    def idle_queues(self) -> dict[tuple[str, str], IdleQueue]:
        return {(queue.kind, queue.name): queue for queue in idle_queues(self.cluster)}

    @cached_property
    def waiting_in(self) -> Counter[tuple[str, str]]:
        """How many workloads want quota, by the kind and name of the queue."""
        wanting = (item for item in self.cluster.workloads if item.active and not holds_quota(item))
        return Counter(queue for workload in wanting for queue in self.queues_of(workload.key))

    def queues_of(self, key: str) -> list[tuple[str, str]]:
        name = f"{self.workloads[key].namespace}/{self.workloads[key].queue}"
        local = self.catalog.named(LocalQueue).get(name)
        return [("LocalQueue", name), ("ClusterQueue", local.cluster_queue)] if local else []

    def last_word(self, key: str) -> list[str]:
        """Kueue's own account of why a workload has no quota, if it has given one."""
        said = self.records[key].conditions.get("QuotaReserved") if key in self.records else None
        if said is None or said.holds or not (said.reason or said.message):
            return []
        when = "" if said.since is None else f", waiting since {moment(said.since)}"
        return [f"Kueue recorded {said.reason}{when}: {said.message}"]
