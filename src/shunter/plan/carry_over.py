"""The workloads of a changed cluster, in the state that the run before the change has left them in."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from shunter.kube.cluster_files import Cluster
from shunter.model.cluster import HOSTNAME, Node
from shunter.model.constraints import Taint, untolerated
from shunter.model.queues import ResourceFlavor
from shunter.model.workloads import PodSet, Workload, WorkloadStatus

if TYPE_CHECKING:
    from shunter.plan.dry_run import DryRun

_NO_STATUS = WorkloadStatus()


class CarryOver:
    def __init__(self, before: "DryRun", cluster: Cluster) -> None:
        self._before, self._edited = before, cluster.edited
        self.restarted = {key for key in cluster.restarted if self._holds_quota(key)}  # by an edit of their jobs
        self._flavors = {item.name: item for item in cluster.objects if type(item) is ResourceFlavor}
        self._lost: set[str] = set()  # hosts that the change removes or makes not ready
        self._tainted: dict[str, list[Taint]] = {}  # by host: the NoExecute taints that it adds
        nodes = {item.name: item for item in cluster.objects if type(item) is Node}
        for old in (item for item in before.cluster.objects if type(item) is Node):
            new, host = nodes.get(old.name), old.labels.get(HOSTNAME, old.name)
            if new is None or (old.ready and not new.ready):
                self._lost.add(host)
            elif new.taints != old.taints and cluster.taints_evict:
                self._tainted[host] = [t for t in new.taints if t.effect == "NoExecute" and t not in old.taints]

    def _holds_quota(self, key: str) -> bool:
        return key in self._before.scheduler and self._before.scheduler.admission(key) is not None

    def workload(self, workload: Workload) -> Workload:
        key, before = workload.key, self._before
        earlier = before.workloads[key]
        if workload.created is None:
            workload = replace(workload, created=earlier.created)
        status, holds_quota = workload.status or _NO_STATUS, self._holds_quota(key)
        if key in before.outcome.moved:
            status = before.scheduler.workload_status(key)
            status = replace(status, ready=True) if key in before.outcome.admitted else status
        if key in before.outcome.deactivated:
            workload = replace(workload, active=False)
        if holds_quota and (key not in self._edited or _without_overhead(workload) == _without_overhead(earlier)):
            # A new RuntimeClass, training runtime or mapping of devices changes no running pod.
            workload = replace(workload, pod_sets=earlier.pod_sets)
        if holds_quota and not _keeps_running(earlier, workload):
            self.restarted.add(key)
            status = _NO_STATUS
        if self._lost or self._tainted:
            hosts = dict.fromkeys([*status.unhealthy_nodes, *self._hosts_lost(workload.pod_sets, status)])
            status = replace(status, unhealthy_nodes=list(hosts))
        if status == (workload.status or _NO_STATUS):
            return workload
        return replace(workload, status=None if status == _NO_STATUS else status)

    def _hosts_lost(self, pod_sets: Sequence[PodSet], status: WorkloadStatus) -> Iterator[str]:
        """Those of its hosts where its pods would end. Kueue then moves them or, if it can't, evicts the workload."""
        for pod_set, held in zip(pod_sets, status.assignments, strict=False):
            flavors = [self._flavors[name] for name in held.flavors.values() if name in self._flavors]
            tolerations = [*pod_set.tolerations, *(item for flavor in flavors for item in flavor.tolerations)]
            lasting = [toleration for toleration in tolerations if not toleration.temporary]
            for *_, host in held.domains or ():
                if host in self._lost or untolerated(self._tainted.get(host, ()), lasting):
                    yield host


def _keeps_running(earlier: Workload, edited: Workload) -> bool:
    """Only an elastic workload survives a change to its pods, and only by shedding some."""
    if earlier.queue != edited.queue or len(earlier.pod_sets) != len(edited.pod_sets):
        return False
    return all(
        new == old or (edited.elastic and new.count < old.count and replace(new, count=old.count) == old)
        for old, new in zip(earlier.pod_sets, edited.pod_sets, strict=True)
    )


def _without_overhead(workload: Workload) -> list[PodSet]:
    return [
        replace(pods, requests={}, template=replace(pods.template, overhead={}))
        if pods.template and pods.template.overhead
        else pods
        for pods in workload.pod_sets
    ]
