"""Findings about workloads."""

import re
from collections.abc import Iterator

from shunter.model.wording import counted, span
from shunter.plan.audit.findings import Finding
from shunter.plan.audit.scene import Scene
from shunter.plan.settling import cycle_limit
from shunter.plan.times import moment

_MAX_LISTED = 10
_IN_DOUBT = re.compile("not (modelled|charged|counted)")  # Kueue may know of an obstacle that we don't.
_REMEDIES = {
    "missing-queue": "create the queue, or submit the job to one that exists",
    "invalid-resources": "change the job's resources, or the namespace's LimitRange",
    "gated": "supply what is missing, or delete the job",
}


def eviction_loop(scene: Scene) -> Iterator[Finding]:
    outcome = scene.run.outcome
    if outcome.loop:
        victims = [outcome.preempted[key] for key in outcome.loop if key in outcome.preempted]
        yield Finding(
            "eviction-loop",
            "Workload",
            outcome.loop[0],
            f"is one of {counted(len(outcome.loop), 'workload')} that would go on evicting each other",
            [f"{victim.by} evicts {victim.key} ({victim.reason})" for victim in victims[:_MAX_LISTED]],
            "change the preemption policy or the quota of one of their queues, or deactivate one of them",
        )


def parked(scene: Scene) -> Iterator[Finding]:
    """Victims are not released here: a workload that waits for them to stop is not overlooked."""
    # Whether Kueue blocks admission meanwhile is in its Configuration, which a dump may lack.
    starting = any(record.holds("Admitted") and not record.holds("PodsReady") for record in scene.records.values())
    fork = scene.scheduler.fork()
    decisions = fork.settle(scene.now + 1, max_cycles=cycle_limit(fork))
    for admission in (*decisions.admitted, *decisions.reserved):
        key = admission.key
        entry, record = scene.manifests.get(key), scene.records.get(key)
        if entry is None or record is None or not entry.is_live or record.holds_quota:
            continue
        if key not in fork or fork.state(key) == "stopping" or any(map(_IN_DOUBT.search, entry.notes)):
            continue
        if not scene.idle_queues.keys().isdisjoint(scene.queues_of(key)):
            continue
        if starting and (said := record.conditions.get("QuotaReserved")) and said.reason == "WaitingForPodsReady":
            continue
        flavors = sorted({flavor for held in admission.pod_sets for flavor in held.flavors.values()})
        yield Finding(
            "parked",
            "Workload",
            key,
            "fits, but Kueue leaves it waiting",
            [
                f"ClusterQueue {admission.queue} has room for it now"
                + (f", in flavor {', '.join(flavors)}" if flavors else ""),
                *scene.last_word(key),
            ],
            "have Kueue look again: set the Workload's spec.active to false and back to true, or restart Kueue",
            weight=-(scene.workloads[key].created or 0),
        )


def not_started(scene: Scene) -> Iterator[Finding]:
    for key, record in scene.records.items():
        reserved, ready = record.conditions.get("QuotaReserved"), record.conditions.get("PodsReady")
        if not record.holds_quota or reserved is None or reserved.since is None:
            continue
        since = reserved.since
        if record.holds("Evicted"):
            evicted = record.conditions["Evicted"]
            since, evidence = evicted.since or since, [f"it was evicted ({evicted.reason}), but has not let go"]
            remedy = "see why its pods don't stop"
        elif record.is_reserved:
            evidence = [
                f"admission check {check.name} is {check.state}" + (f": {check.message}" if check.message else "")
                for check in record.checks
                if check.state != "Ready"
            ] or ["Kueue has not admitted it"]
            remedy = "see to the check's controller, or deactivate the Workload to free its quota"
        elif ready is not None and not ready.holds and ready.reason != "WaitForRecovery":
            admitted = record.conditions.get("Admitted")
            since, evidence = (admitted and admitted.since) or since, ["its pods have never all been ready"]
            remedy = "see why its pods don't start; waitForPodsReady.timeout bounds such waits"
        else:
            continue
        if scene.now - since >= scene.patience:
            problem = f"has held quota for {span(scene.now - since)} without running"
            evidence.append(f"it got its quota at {moment(reserved.since)}")
            yield Finding("not-started", "Workload", key, problem, evidence, remedy, weight=-since)


def never_runs(scene: Scene) -> Iterator[Finding]:
    """A workload whose queue can admit nothing is counted with that queue."""
    run = scene.run
    broken = {name for name, queue in scene.idle_queues.items() if not queue.stopped}
    for key, reason in run.waiting.items():
        if not reason.permanent or not broken.isdisjoint(scene.queues_of(key)):
            continue
        evidence, behind = [reason.message, *scene.last_word(key)], 0
        if reason.code == "no-fit" and reason.queue and run.queues[reason.queue].strategy == "StrictFIFO":
            line = run.scheduler.pending(reason.queue)
            if behind := len(line) - 1 if line[:1] == [key] else 0:
                evidence.append(f"under StrictFIFO it blocks the {counted(behind, 'workload')} behind it")
        remedy = _REMEDIES.get(reason.code, f"delete it, or see `shunter explain {key}` for what would admit it")
        yield Finding("never-runs", "Workload", key, "can never run as configured", evidence, remedy, weight=behind)
