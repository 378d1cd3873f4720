"""Changes to a workload or its queue that might admit it. None has been tried yet."""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import partial
from typing import Any

from msgspec.structs import replace

from shunter.model.checks import AdmissionCheck
from shunter.model.cluster import Node, Topology
from shunter.model.constraints import Toleration, untolerated
from shunter.model.quantity import format_quantity, multiply
from shunter.model.queues import ClusterQueue, LocalQueue, Quota, ResourceFlavor
from shunter.model.workloads import PodSet, TopologyRequest, Workload
from shunter.plan.dry_run import DryRun
from shunter.results import Reason

MAX_OF_A_KIND = 3

Candidate = tuple[str, Any]
"""A change in words, and the object to apply."""


def _flavors(run: DryRun, queue: ClusterQueue) -> list[ResourceFlavor]:
    names = {flavor for group in queue.quota for flavor in group.flavors}
    return [item for item in run.cluster.objects if type(item) is ResourceFlavor and item.name in names]


def _with_each(workload: Workload, change: Any) -> Workload:
    return replace(workload, pod_sets=[change(pod_set) for pod_set in workload.pod_sets])


def looser_levels(run: DryRun, workload: Workload, queue: ClusterQueue) -> Iterator[Candidate]:
    """From the least loosening to the most."""

    def changed(old: str, **fields: object) -> Workload:
        def change(pod_set: PodSet) -> PodSet:
            request = pod_set.topology
            if request is None or old not in (request.required, request.preferred):
                return pod_set
            return replace(pod_set, topology=replace(request, **fields))

        return _with_each(workload, change)

    used = {flavor.topology for flavor in _flavors(run, queue)}
    topologies = [item.levels for item in run.cluster.objects if type(item) is Topology and item.name in used]
    known = [level for levels in topologies for level in levels]
    requests = [pod_set.topology for pod_set in workload.pod_sets if pod_set.topology is not None]
    for field, level in dict.fromkeys((f, getattr(item, f)) for item in requests for f in ("required", "preferred")):
        if level is not None and level not in known:
            for near in get_close_matches(level, known, n=1, cutoff=0.4):
                yield f"ask for the level {near} instead of {level}", changed(level, **{field: near})
        elif level is not None and field == "required":
            for levels in topologies:
                for wider in reversed(levels[: levels.index(level)] if level in levels else ()):
                    yield f"require one {wider} instead of one {level}", changed(level, required=wider)
            yield f"prefer one {level} instead of requiring it", changed(level, required=None, preferred=level)
    if any(request.explicit for request in requests):
        anywhere = TopologyRequest(unconstrained=True) if topologies else None
        yield "drop its topology constraints", _with_each(workload, partial(replace, topology=anywhere))


def looser_constraints(run: DryRun, workload: Workload, queue: ClusterQueue, reason: Reason) -> Iterator[Candidate]:
    flavors = _flavors(run, queue)
    taints = [taint for flavor in flavors for taint in flavor.node_taints]
    causes = {cause for item in reason.obstacles if item.placement for cause in item.placement.excluded}
    for item in run.cluster.objects:
        if type(item) is Node:  # Kubernetes' own taints mark nodes in trouble, and tolerating them helps nobody.
            taints += [t for t in item.taints if f"taint {t}" in causes and not t.key.startswith("node.kubernetes.io/")]
    for taint in dict.fromkeys(taints):
        if any(untolerated([taint], pod_set.tolerations) for pod_set in workload.pod_sets):
            toleration = Toleration(taint.key, taint.value, effect=taint.effect)
            tolerant = [replace(item, tolerations=(*item.tolerations, toleration)) for item in workload.pod_sets]
            yield f"tolerate the taint {taint}", replace(workload, pod_sets=tolerant)
    if any(pod_set.node_selector for pod_set in workload.pod_sets):
        yield "drop its nodeSelector", _with_each(workload, partial(replace, node_selector={}))
    if any(pod_set.affinity is not None for pod_set in workload.pod_sets):
        yield "drop its required node affinity", _with_each(workload, partial(replace, affinity=None))


def smaller_pods(run: DryRun, workload: Workload, reason: Reason) -> Iterator[Candidate]:
    """For a pod that is larger than every node."""
    unplaceable = {item.pod_set for item in reason.obstacles if item.kind == "never-placeable"}
    nodes = [item for item in run.cluster.objects if type(item) is Node]
    for pod_set in (item for item in workload.pod_sets if item.name in unplaceable):
        for resource, amount in pod_set.requests.items():
            if 0 < (most := max((node.allocatable.get(resource, 0) for node in nodes), default=0)) < amount:
                smaller = replace(pod_set, requests={**pod_set.requests, resource: most}, template=None)
                new, old = (format_quantity(resource, n) for n in (most, amount))
                yield (
                    f"ask for {new} {resource} a pod, as the largest node has, instead of {old}",
                    replace(workload, pod_sets=[smaller if item is pod_set else item for item in workload.pod_sets]),
                )


def other_policies(workload: Workload, queue: ClusterQueue, reason: Reason) -> Iterator[Candidate]:
    if queue.quota and any(item.kind == "resource-not-covered" for item in reason.obstacles):
        covered = {resource for group in queue.quota for resource in group.resources}
        added: dict[str, Any] = {}
        for pod_set in workload.pod_sets:
            for resource in sorted(pod_set.requests.keys() - covered):
                added[resource] = added.get(resource, 0) + multiply(pod_set.requests[resource], pod_set.count)
        first, *others = queue.quota
        flavors = {
            name: {**quotas, **{r: Quota(n) for r, n in added.items()}} for name, quotas in first.flavors.items()
        }
        amounts = ", ".join(f"{format_quantity(resource, n)} {resource}" for resource, n in added.items())
        yield (
            f"give {queue.name} a quota of {amounts}",
            replace(queue, quota=[replace(first, flavors=flavors), *others]),
        )
    policy = queue.preemption
    if policy.within_queue == "Never":
        preempting = replace(queue, preemption=replace(policy, within_queue="LowerPriority"))
        yield f"set withinClusterQueue of {queue.name} to LowerPriority", preempting
    if policy.reclaim != "Any" and queue.cohort:
        yield (
            f"set reclaimWithinCohort of {queue.name} to Any",
            replace(queue, preemption=replace(policy, reclaim="Any")),
        )
    if queue.strategy == "StrictFIFO":
        yield f"set the queueingStrategy of {queue.name} to BestEffortFIFO", replace(queue, strategy="BestEffortFIFO")


def ways_in(run: DryRun, workload: Workload, queue: ClusterQueue | None, reason: Reason) -> Iterator[Candidate]:
    """For a workload that doesn't get as far as competing for quota."""
    if not workload.active:
        yield "set its spec.active to true", replace(workload, active=True)
    if queue is not None and queue.stop_policy != "None":
        yield f"set the stopPolicy of {queue.name} to None", replace(queue, stop_policy="None")
    nearby = {
        item.name: item
        for item in run.cluster.objects
        if type(item) is LocalQueue and item.namespace == workload.namespace
    }
    if (local := nearby.get(workload.queue)) and local.stop_policy != "None":
        yield f"set the stopPolicy of LocalQueue {local.name} to None", replace(local, stop_policy="None")
    if reason.code in ("missing-queue", "namespace-mismatch", "queue-inactive"):
        for name in get_close_matches(workload.queue, nearby.keys() - {workload.queue}, n=MAX_OF_A_KIND, cutoff=0):
            yield f"submit it to the queue {name}", replace(workload, queue=name)
    inactive = {item.name: item for item in run.scheduler.objects(AdmissionCheck) if not item.active}
    for name in (rule.name for rule in (queue.checks if queue else ()) if rule.name in inactive):
        yield f"make the AdmissionCheck {name} active", replace(inactive[name], active=True)
    for kind, name in reason.missing:
        if kind in ("ResourceFlavor", "AdmissionCheck") and name not in inactive:
            yield f"create the {kind} {name}", (ResourceFlavor if kind == "ResourceFlavor" else AdmissionCheck)(name)
