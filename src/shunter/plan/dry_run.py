"""What a cluster would do next, before and after a change."""

from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter

from msgspec.structs import replace

from shunter.errors import InvalidInputError, ShunterError
from shunter.kube.cluster_files import Cluster
from shunter.kube.workloads import holds_quota
from shunter.model.checks import AdmissionCheck
from shunter.model.cluster import Topology
from shunter.model.queues import ClusterQueue, LocalQueue, ResourceFlavor
from shunter.model.wording import did_you_mean
from shunter.model.workloads import Workload, WorkloadPriorityClass, WorkloadStatus
from shunter.plan.carry_over import CarryOver
from shunter.plan.settling import Outcome, just_after, settle
from shunter.plan.times import moment
from shunter.results import CohortStatus, Reason
from shunter.scheduler import Scheduler

JOB_CHANGED = "JobChanged"
"""The reason given for a running workload that an edit of its job stops."""

_NO_STATUS = WorkloadStatus()
_question = attrgetter(*(field for field in Workload.__struct_fields__ if field not in ("key", "created", "uid")))


class DryRun:
    """A cluster, run until nothing changes. With `before`, it takes over from where that run came to rest.

    It reads no clock, and starts just after the latest time in the files.
    """

    def __init__(
        self,
        cluster: Cluster,
        before: "DryRun | None" = None,
        *,
        at: float | None = None,
        loaded: Scheduler | None = None,
    ) -> None:
        """Timers fire up to the time `at`. `loaded` is a scheduler that holds the cluster already, and is used up."""
        self.cluster, self.before = cluster, before
        self.scheduler = Scheduler(cluster.config) if loaded is None else loaded
        self._suggestions: dict[tuple[str, str], str] = {}
        now = max(cluster.latest_time, before.outcome.now if before else 0.0)
        carry_over = before and CarryOver(before, cluster)
        self.workloads: dict[str, Workload] = {}
        # A workload without a creation time is being created now, after all others and in the order of the files.
        for workload in cluster.workloads:
            if before and workload.key in before.outcome.replaced:
                continue
            if before and carry_over and workload.key in before.workloads:
                workload = carry_over.workload(workload)
            if workload.created is None:
                workload = replace(workload, created=(now := just_after(now)))
            self.workloads[workload.key] = workload
        if loaded is None:
            self._load()
        self.outcome: Outcome = settle(self.scheduler, just_after(now), until=at)
        self.outcome.evicted |= dict.fromkeys(sorted(carry_over.restarted if carry_over else ()), JOB_CHANGED)

    def _load(self) -> None:
        # The order of a dump means nothing, so it must not break ties.
        in_order = sorted(self.workloads.values(), key=lambda item: (not holds_quota(item), item.created, item.key))
        for item in (*self.cluster.objects, *in_order):
            apply_from(self.cluster, item, self.scheduler)

    @cached_property
    def waiting(self) -> dict[str, Reason]:
        keys = [key for state in ("active", "parked", "backoff", "held") for key in self.scheduler.keys(state)]
        # Many workloads ask for the same thing, and get the same answer unless their age decides whom they evict.
        by_age = {
            name for name, queue in self.queues.items() if queue.preemption.within_queue == "LowerOrNewerEqualPriority"
        }
        answers: dict[object, Reason] = {}
        waiting = {}
        for key in sorted(keys):
            question = _question(self.workloads[key])
            reason = answers.get(question)
            if reason is None or reason.queue in by_age:
                reason = answers[question] = self.reason(key)
            waiting[key] = reason
        return waiting

    @cached_property
    def newly_waiting(self) -> dict[str, Reason]:
        """Those that didn't wait before the change, or did for another kind of reason."""
        if self.before is None:
            return self.waiting
        earlier = {key: (reason.code, reason.permanent, reason.queue) for key, reason in self.before.waiting.items()}
        return {
            key: why for key, why in self.waiting.items() if earlier.get(key) != (why.code, why.permanent, why.queue)
        }

    @property
    def is_harmful(self) -> bool:
        """Whether anything would be evicted or can never run."""
        outcome = self.outcome
        return bool(outcome.preempted or outcome.evicted) or any(why.permanent for why in self.newly_waiting.values())

    def reason(self, key: str) -> Reason:
        reason = self.scheduler.explain(key)
        if key in self.cluster.obstacles and reason.code == "gated":
            return replace(reason, message=self.cluster.obstacles[key], permanent=True)
        if reason.code == "no-fit" and reason.permanent:
            return self._even_when_idle(self.workloads[key]) or reason
        if reason.code in ("backoff", "not-before") and (time := self.scheduler.workload_status(key).not_before):
            why = "is backing off after an eviction" if reason.code == "backoff" else "may not return"
            return replace(reason, message=f"it {why} until {moment(time)}")
        if reason.missing:
            return replace(reason, message=reason.message + "".join(map(self._suggestion, reason.missing)))
        return reason

    def _even_when_idle(self, workload: Workload) -> Reason | None:
        """The search for a flavor stops at the first obstacle, so a passing shortage can hide the lasting one."""
        status = WorkloadStatus(reclaimable=(workload.status or _NO_STATUS).reclaimable)
        self._idle.submit(replace(workload, replaces=None, status=status))
        reason = self._idle.explain(workload.key)
        self._idle.delete(workload.key)
        return reason if reason.permanent else None

    @cached_property
    def _idle(self) -> Scheduler:
        scheduler = Scheduler(self.cluster.config)
        for item in self.cluster.objects:
            scheduler.apply(item)
        return scheduler

    def _suggestion(self, missing: tuple[str, str]) -> str:
        if missing not in self._suggestions:
            kind, name = missing
            names = self._names.get(kind, {})
            namespace, _, short = name.rpartition("/") if kind == "LocalQueue" else ("", "", name)
            suggestion = did_you_mean(short, names.get(namespace, ()))
            if not suggestion and (elsewhere := next((other for other in names if short in names[other]), None)):
                suggestion = f" (namespace {elsewhere!r} has one of that name)"
            self._suggestions[missing] = suggestion
        return self._suggestions[missing]

    @cached_property
    def _names(self) -> dict[str, dict[str, set[str]]]:
        """By kind, then namespace."""
        names: dict[str, dict[str, set[str]]] = {}
        for item in self.cluster.objects:
            if isinstance(item, ClusterQueue | LocalQueue | ResourceFlavor | Topology | AdmissionCheck):
                names.setdefault(type(item).__name__, {}).setdefault(getattr(item, "namespace", ""), set()).add(
                    item.name
                )
        return names

    @cached_property
    def queues(self) -> dict[str, ClusterQueue]:
        return {item.name: item for item in self.cluster.objects if type(item) is ClusterQueue}

    @cached_property
    def priority_classes(self) -> dict[str, int]:
        return {item.name: item.value for item in self.cluster.objects if type(item) is WorkloadPriorityClass}

    def priority(self, workload: Workload) -> int:
        if workload.priority is None:
            return self.priority_classes.get(workload.priority_class or "", 0)
        return workload.priority

    @cached_property
    def quota_tree(self) -> list[tuple[int, CohortStatus]]:
        """Cohorts and queues with their depths, each after its parent."""
        members: dict[str | None, list[CohortStatus]] = {}
        for name in sorted(self.queues):
            queue = self.scheduler.queue_status(name)
            members.setdefault(queue.parent, []).append(queue)
        for name in sorted(self.scheduler.cohorts()):
            cohort = self.scheduler.cohort_status(name)
            members.setdefault(cohort.parent, []).append(cohort)
        tree, stack = [], [(0, status) for status in reversed(members.get(None, []))]
        while stack:
            depth, status = stack.pop()
            tree.append((depth, status))
            if type(status) is CohortStatus:
                stack += [(depth + 1, member) for member in reversed(members.get(status.name, []))]
        return tree

    @cached_property
    def changed_quota(self) -> list[tuple[int, CohortStatus]]:
        """The quota tree, without the resources, queues and cohorts that the change left as they were."""
        if self.before is None:
            return self.quota_tree
        earlier = {(type(status), status.name): status.resources for _, status in self.before.quota_tree}
        tree = []
        for depth, status in self.quota_tree:
            same = earlier.get((type(status), status.name), ())
            if changed := tuple(resource for resource in status.resources if resource not in same):
                tree.append((depth, replace(status, resources=changed)))
        return tree


def dry_run(stages: Sequence[Cluster], at: float | None = None) -> DryRun:
    """The run of the last cluster, where each takes over from the one before."""
    return DryRun(stages[-1], dry_run(stages[:-1]) if len(stages) > 1 else None, at=at)


def apply_from(cluster: Cluster, item: object, scheduler: Scheduler) -> None:
    """Apply one of the cluster's objects or workloads. A refusal names its file and line."""
    try:
        scheduler.apply(item)
    except ShunterError as error:
        source = cluster.sources.get(item.key if type(item) is Workload else item)
        raise InvalidInputError(f"{source}: {error}" if source else error) from None
