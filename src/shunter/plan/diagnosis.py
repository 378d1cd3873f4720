"""All that there is to say about one workload of a dry run."""

from dataclasses import dataclass, field
from typing import Literal

from shunter.errors import InvalidInputError, UnknownKeyError
from shunter.kube.cluster_files import Cluster
from shunter.kube.jobs import JOB_KINDS
from shunter.kube.values import QUEUE_LABEL
from shunter.model.wording import did_you_mean, show
from shunter.plan.dry_run import DryRun
from shunter.plan.holders import Holders, find_holders
from shunter.plan.remedies import find_remedies
from shunter.plan.trials import Remedy, Trials
from shunter.results import Reason
from shunter.scheduler import Admission, Eviction

_MAX_LISTED = 5
_KINDS = {kind.lower() for kind in (*JOB_KINDS, "Pod", "Workload")}


@dataclass
class Diagnosis:
    key: str
    verdict: Literal["finished", "replaced", "running", "would-start", "reserved", "waiting", "never"]
    admission: Admission | None = None
    victims: list[str] = field(default_factory=list)  # whom it would evict
    eviction: Eviction | None = None  # if it would be a victim itself
    reason: Reason | None = None
    line: list[str] = field(default_factory=list)  # all that wait in its ClusterQueue, in order
    holders: list[Holders] = field(default_factory=list)
    remedies: list[Remedy] = field(default_factory=list)


def find_key(cluster: Cluster, name: str, namespace: str | None = None) -> str:
    """The workload that a user means by the name of it or its job, with or without the namespace."""
    live = {workload.key for workload in cluster.workloads}
    known = cluster.jobs | {key: [key] for key in (*cluster.finished, *live)}
    kind, _, bare = name.partition("/")
    if bare and kind.partition(".")[0].lower().removesuffix("s") in _KINDS and name not in known:
        name = bare  # as kubectl spells it: job.batch/train
    wanted = f"{namespace}/{name}" if namespace and "/" not in name else name
    spelled = {key: key if "/" in wanted else key.partition("/")[2] for key in known}
    matches = [key for key in known if spelled[key] == wanted]
    # A job with only a generateName goes by that prefix and a counter.
    matches = matches or [key for key in known if spelled[key].rstrip("0123456789").rstrip("-") == wanted.rstrip("-")]
    keys = {key for match in matches for key in known[match]}
    chosen = sorted(keys & live or keys)
    if len(chosen) > 1:
        listed = ", ".join(chosen[:_MAX_LISTED]) + (", ..." if len(chosen) > _MAX_LISTED else "")
        raise InvalidInputError(f"{show(wanted)} could mean {len(chosen)} workloads; name one of {listed}")
    if not chosen:
        for key, kind in cluster.unmanaged.items():
            if wanted in (key, key.partition("/")[2]):
                raise UnknownKeyError(
                    f"Kueue leaves the {kind} {key} alone: it has no label {QUEUE_LABEL}, "
                    "or the Configuration excludes its kind or its namespace"
                )
        hint = did_you_mean(wanted, spelled.values()) or (
            f"; there are only {', '.join(sorted(live))}" if 0 < len(live) <= _MAX_LISTED else ""
        )
        raise UnknownKeyError(f"there is no workload, and no job managed by Kueue, named {show(wanted)}{hint}")
    return chosen[0]


def diagnose(run: DryRun, key: str) -> Diagnosis:
    outcome, scheduler = run.outcome, run.scheduler
    if key not in scheduler:
        return Diagnosis(key, "replaced" if key in outcome.replaced else "finished")
    victims = sorted(victim for victim, eviction in outcome.preempted.items() if eviction.by == key)
    if (admission := scheduler.admission(key)) is not None:
        if scheduler.state(key) == "reserved":
            return Diagnosis(key, "reserved", admission, victims, outcome.preempted.get(key), run.reason(key))
        verdict: Literal["would-start", "running"] = "would-start" if key in outcome.admitted else "running"
        return Diagnosis(key, verdict, admission, victims, outcome.preempted.get(key))
    trials = Trials(run, key)
    reason = trials.reason
    return Diagnosis(
        key,
        "never" if reason.permanent else "waiting",
        victims=victims,
        eviction=outcome.preempted.get(key),
        reason=reason,
        line=scheduler.pending(reason.queue) if reason.queue in run.queues and reason.queue else [],
        holders=find_holders(scheduler, key, reason, trials.holders),
        remedies=find_remedies(trials),
    )
