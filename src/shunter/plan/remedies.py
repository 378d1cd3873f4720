"""Changes that would admit a waiting workload. Each has been confirmed on a fork."""

from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from typing import Any

from msgspec.structs import replace

from shunter.errors import InvalidInputError
from shunter.model.checks import AdmissionCheck
from shunter.model.cluster import Node, Topology
from shunter.model.constraints import Toleration, untolerated
from shunter.model.quantity import format_quantity, multiply
from shunter.model.queues import ClusterQueue, LocalQueue, Quota, ResourceFlavor
from shunter.model.validation import MAX_INT32
from shunter.model.wording import counted
from shunter.model.workloads import PodSet, TopologyRequest, Workload
from shunter.plan.dry_run import DryRun
from shunter.plan.more_quota import more_quota
from shunter.plan.times import moment
from shunter.plan.trials import Ending, Readying, Remedy, Trials, Until
from shunter.results import Reason

_MAX_OF_A_KIND = 3
_MAX_COMBINED = 12

Candidate = tuple[str, Any]
"""A change in words, and the object to apply."""


def find_remedies(trials: Trials) -> list[Remedy]:
    return list(_single_changes(trials)) or list(_combination(trials))


def _competing_in(trials: Trials) -> ClusterQueue | None:
    """Its queue, if it gets as far as competing for quota."""
    return trials.queue if trials.reason.code in ("no-fit", "needs-preemption", "reserved", "queued") else None


def _single_changes(trials: Trials) -> Iterator[Remedy]:
    run, workload, reason = trials.run, trials.workload, trials.reason
    if (queue := _competing_in(trials)) is None:
        yield from _verified(trials, "other", _ways_in(run, workload, trials.queue, reason))
        yield from _verified(trials, "wait", _delays(trials))
        return
    yield from more_quota(trials, queue)
    yield from _higher_priority(trials, workload)
    yield from _fewer_pods(trials, workload)
    yield from _verified(trials, "topology", _looser_levels(run, workload, queue), most=1)
    yield from _verified(trials, "other", _looser_constraints(run, workload, queue, reason))
    yield from _verified(trials, "other", _smaller_pods(run, workload, reason), most=1)
    yield from _verified(trials, "other", _other_policies(workload, queue, reason))
    yield from _waiting(trials)


def _combination(start: Trials) -> Iterator[Remedy]:
    """Pile up changes until one more would do, then leave out each that isn't needed."""
    trials, steps, found = start, list[str](), None
    while found is None and len(steps) < min(_MAX_COMBINED, start.steps):
        candidate = next((item for item in _stepping_stones(trials) if item[0] not in steps), None)
        if candidate is None:
            return
        steps.append(candidate[0])
        with suppress(InvalidInputError):
            trials = trials.after(candidate[1])
            found = _completed(start, steps)
    if found is None:
        return
    for step in steps[-2::-1]:
        if shorter := _completed(start, fewer := [other for other in steps if other != step]):
            steps, found = fewer, shorter
    yield found


def _completed(trials: Trials, steps: list[str]) -> Remedy | None:
    """Take those of the steps that still apply, each made anew from what the last left, and one more if need be."""
    taken = []
    for step in steps:
        if trials.victims is None and (change := dict(_stepping_stones(trials)).get(step)) is not None:
            with suppress(InvalidInputError):
                trials = trials.after(change)
                taken.append(step)
    if trials.victims is not None:
        return Remedy("combination", "; and ".join(taken), trials.victims)
    last = next(_single_changes(trials), None)
    return last and Remedy("combination", "; and ".join([*taken, last.change]), last.victims)


def _stepping_stones(trials: Trials) -> Iterator[Candidate]:
    """Changes that take one obstacle away, whether or not that is enough."""
    run, workload, reason = trials.run, trials.workload, trials.reason
    if (queue := _competing_in(trials)) is None:
        yield from _ways_in(run, workload, trials.queue, reason)
        yield from _delays(trials)
        return
    yield from _looser_constraints(run, workload, queue, reason)
    yield from _smaller_pods(run, workload, reason)
    yield from _looser_levels(run, workload, queue)
    yield from _other_policies(workload, queue, reason)
    if ahead := trials.ahead:
        who = " and ".join(ahead) if len(ahead) <= 2 else f"the {len(ahead):,} workloads"
        yield f"wait for {who}, ahead of it, to end or be deleted", Ending(ahead)
    if holders := _holders(trials):
        yield f"wait for {_named(holders)} to end", Ending(holders)
    for pod_set in workload.pod_sets:
        for fewest in _smaller_counts(pod_set)[-1:]:
            with suppress(InvalidInputError):
                yield _asking_for(workload, pod_set, fewest), _resized(workload, pod_set, fewest)


def _verified(trials: Trials, kind: str, candidates: Iterator[Candidate], most: int = _MAX_OF_A_KIND) -> list[Remedy]:
    remedies = []
    for _, (words, change) in zip(range(trials.steps), candidates, strict=False):
        if trials.may_help(change) and (victims := trials.attempt(lambda same: same, change)) is not None:
            remedies.append(Remedy(kind, words, victims))
            if len(remedies) == most:
                break
    return remedies


def _higher_priority(trials: Trials, workload: Workload) -> Iterator[Remedy]:
    run = trials.run
    own = run.priority(workload)
    others = {run.priority(other) for other in run.workloads.values()}
    sizes = sorted(value for value in others | {other + 1 for other in others} if own < value <= MAX_INT32)
    if found := trials.smallest(lambda priority: replace(workload, priority=priority), sizes):
        yield Remedy("priority", f"raise its priority from {own} to {found[0]}", found[1])


def _smaller_counts(pod_set: PodSet) -> range:
    """From the most pods to the fewest, in whole slices."""
    step = pod_set.topology.slices[0][1] if pod_set.topology and pod_set.topology.slices else 1
    return range(step, pod_set.count, step)[::-1]


def _resized(workload: Workload, pod_set: PodSet, count: int) -> Workload:
    smaller = replace(pod_set, count=count, min_count=pod_set.min_count and min(pod_set.min_count, count))
    return replace(workload, pod_sets=[smaller if item is pod_set else item for item in workload.pod_sets])


def _asking_for(workload: Workload, pod_set: PodSet, count: int) -> str:
    which = f" in {pod_set.name}" if len(workload.pod_sets) > 1 else ""
    return f"ask for {counted(count, 'pod')}{which} instead of {pod_set.count}"


def _fewer_pods(trials: Trials, workload: Workload) -> Iterator[Remedy]:
    for pod_set in sorted(workload.pod_sets, key=lambda item: -item.count)[:_MAX_OF_A_KIND]:
        if found := trials.smallest(partial(_resized, workload, pod_set), _smaller_counts(pod_set)):
            yield Remedy("pods", _asking_for(workload, pod_set, found[0]), found[1])


def _holders(trials: Trials) -> list[str]:
    """Oldest first."""
    holders = [holder.admission for holder in trials.holders]
    return [admission.key for admission in sorted(holders, key=lambda admission: admission.at)]


def _named(holders: list[str]) -> str:
    return " and ".join(holders) if len(holders) <= 2 else f"the {len(holders):,} holders that have run longest"


def _waiting(trials: Trials) -> Iterator[Remedy]:
    holders = _holders(trials)
    if found := trials.smallest(lambda count: Ending(holders[:count]), range(1, len(holders) + 1), len(trials.ahead)):
        yield Remedy("wait", f"wait for {_named(holders[: found[0]])} to end", found[1])


def _delays(trials: Trials) -> Iterator[Candidate]:
    """For a workload that waits for something other than room."""
    scheduler, code = trials.scheduler, trials.reason.code
    if code in ("backoff", "not-before") and (time := scheduler.workload_status(trials.key).not_before) is not None:
        yield f"wait until {moment(time)}", Until(time)
    running = scheduler.keys("running") if code == "awaiting-ready-pods" else []
    if late := [key for key in running if not scheduler.workload_status(key).ready]:
        who = " and ".join(late) if len(late) <= 2 else f"{len(late):,} workloads"
        yield f"wait for the pods of {who} to be ready", Readying(late)


def _flavors(run: DryRun, queue: ClusterQueue) -> list[ResourceFlavor]:
    names = {flavor for group in queue.quota for flavor in group.flavors}
    return [item for item in run.cluster.objects if type(item) is ResourceFlavor and item.name in names]


def _with_each(workload: Workload, change: Any) -> Workload:
    return replace(workload, pod_sets=[change(pod_set) for pod_set in workload.pod_sets])


def _looser_levels(run: DryRun, workload: Workload, queue: ClusterQueue) -> Iterator[Candidate]:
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


def _looser_constraints(run: DryRun, workload: Workload, queue: ClusterQueue, reason: Reason) -> Iterator[Candidate]:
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


def _smaller_pods(run: DryRun, workload: Workload, reason: Reason) -> Iterator[Candidate]:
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


def _other_policies(workload: Workload, queue: ClusterQueue, reason: Reason) -> Iterator[Candidate]:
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


def _ways_in(run: DryRun, workload: Workload, queue: ClusterQueue | None, reason: Reason) -> Iterator[Candidate]:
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
        for name in get_close_matches(workload.queue, nearby.keys() - {workload.queue}, n=_MAX_OF_A_KIND, cutoff=0):
            yield f"submit it to the queue {name}", replace(workload, queue=name)
    inactive = {item.name: item for item in run.scheduler.objects(AdmissionCheck) if not item.active}
    for name in (rule.name for rule in (queue.checks if queue else ()) if rule.name in inactive):
        yield f"make the AdmissionCheck {name} active", replace(inactive[name], active=True)
    for kind, name in reason.missing:
        if kind in ("ResourceFlavor", "AdmissionCheck") and name not in inactive:
            yield f"create the {kind} {name}", (ResourceFlavor if kind == "ResourceFlavor" else AdmissionCheck)(name)
