"""An audit of one cluster, or of one state after another."""

from collections.abc import Collection
from dataclasses import replace

from shunter.kube.cluster_files import Cluster
from shunter.plan.audit import nodes, queues, workloads
from shunter.plan.audit.findings import NEEDS, Finding, worst_first
from shunter.plan.audit.scene import Scene
from shunter.plan.audit.tracking import Tracker

_CHECKS = (
    workloads.eviction_loop,
    queues.idle,
    workloads.parked,
    queues.usage_differs,
    nodes.overused,
    workloads.not_started,
    workloads.never_runs,
    nodes.undeliverable_quota,
)


class Auditor:
    def __init__(self, *, patience: float, ignored: Collection[str] = ()) -> None:
        """`patience` is how many seconds a workload may hold quota without starting."""
        self.tracker = Tracker()
        self._patience, self._ignored = patience, ignored

    def audit(self, cluster: Cluster, now: float | None = None, unread: Collection[str] = ()) -> list[Finding]:
        """Without `now`, it is the latest time in the cluster. `unread` are the kinds that it lacks."""
        findings, objects = queues.without_cycles(cluster)
        cluster = replace(cluster, objects=objects)
        self.tracker.follow(cluster)
        scene = Scene(cluster, self.tracker.scheduler, now, self._patience)
        findings += [finding for check in _CHECKS for finding in check(scene)]
        return worst_first(
            finding
            for finding in findings
            if finding.code not in self._ignored and set(unread).isdisjoint(NEEDS.get(finding.code, ()))
        )
