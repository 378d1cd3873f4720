"""Changes that would admit a waiting workload. Each has been confirmed on a fork."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from shunter.errors import InvalidInputError
from shunter.model.queues import ClusterQueue
from shunter.model.validation import MAX_INT32
from shunter.model.wording import counted
from shunter.model.workloads import PodSet, Workload
from shunter.plan.candidates import (
    MAX_OF_A_KIND,
    Candidate,
    looser_constraints,
    looser_levels,
    other_policies,
    smaller_pods,
    ways_in,
)
from shunter.plan.more_quota import more_quota
from shunter.plan.times import moment
from shunter.plan.trials import Ending, Readying, Remedy, Trials, Until

_MAX_COMBINED = 12


def find_remedies(trials: Trials) -> list[Remedy]:
    return list(_single_changes(trials)) or list(_combination(trials))


def _competing_in(trials: Trials) -> ClusterQueue | None:
    """Its queue, if it gets as far as competing for quota."""
    return trials.queue if trials.reason.code in ("no-fit", "needs-preemption", "reserved", "queued") else None


def _single_changes(trials: Trials) -> Iterator[Remedy]:
    run, workload, reason = trials.run, trials.workload, trials.reason
    if (queue := _competing_in(trials)) is None:
        yield from _verified(trials, "other", ways_in(run, workload, trials.queue, reason))
        yield from _verified(trials, "wait", _delays(trials))
        return
    yield from more_quota(trials, queue)
    yield from _higher_priority(trials, workload)
    yield from _fewer_pods(trials, workload)
    yield from _verified(trials, "topology", looser_levels(run, workload, queue), most=1)
    yield from _verified(trials, "other", looser_constraints(run, workload, queue, reason))
    yield from _verified(trials, "other", smaller_pods(run, workload, reason), most=1)
    yield from _verified(trials, "other", other_policies(workload, queue, reason))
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
        yield from ways_in(run, workload, trials.queue, reason)
        yield from _delays(trials)
        return
    yield from looser_constraints(run, workload, queue, reason)
    yield from smaller_pods(run, workload, reason)
    yield from looser_levels(run, workload, queue)
    yield from other_policies(workload, queue, reason)
    if ahead := trials.ahead:
        who = " and ".join(ahead) if len(ahead) <= 2 else f"the {len(ahead):,} workloads"
        yield f"wait for {who}, ahead of it, to end or be deleted", Ending(ahead)
    if holders := _holders(trials):
        yield f"wait for {_named(holders)} to end", Ending(holders)
    for pod_set in workload.pod_sets:
        for fewest in _smaller_counts(pod_set)[-1:]:
            with suppress(InvalidInputError):
                yield _asking_for(workload, pod_set, fewest), _resized(workload, pod_set, fewest)


def _verified(trials: Trials, kind: str, candidates: Iterator[Candidate], most: int = MAX_OF_A_KIND) -> list[Remedy]:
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
    for pod_set in sorted(workload.pod_sets, key=lambda item: -item.count)[:MAX_OF_A_KIND]:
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
