"""A scheduler's counters as Prometheus metrics, with Kueue's names and labels. All the work is done by the scrape."""

import contextlib
import copy
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from itertools import accumulate
from typing import Any

from shunter._extras import require
from shunter.errors import InvalidInputError
from shunter.hosts._cycle_times import BOUNDS_SECONDS, CycleTimes
from shunter.hosts.runner import Runner
from shunter.model.quantity import Amount
from shunter.model.queues import ClusterQueue
from shunter.model.wording import show
from shunter.results import CohortStatus, QueueStatus
from shunter.scheduler import Scheduler

_core = require("prometheus_client.core", extra="prometheus")
_format_bound = require("prometheus_client.utils", extra="prometheus").floatToGoString

__all__ = ["SchedulerCollector"]

_QUEUE = "cluster_queue"
_BY_CLASS = "cluster_queue priority_class"
_QUEUE_RESOURCE = "cohort cluster_queue flavor resource"
_COHORT_RESOURCE = "cohort flavor resource"

# name: (type, labels, help)
_METRICS = {
    "admission_attempts_total": ("counter", "result", "Cycles, by whether they admitted a workload."),
    "admission_attempt_duration_seconds": ("histogram", "result", "Time that a cycle takes."),
    "pending_workloads": ("gauge", "cluster_queue status", "Waiting workloads; inadmissible ones are parked."),
    "reserving_active_workloads": ("gauge", _QUEUE, "Workloads that hold quota."),
    "admitted_active_workloads": ("gauge", _QUEUE, "Workloads that are running or stopping."),
    "quota_reserved_workloads_total": ("counter", _BY_CLASS, "Times that a workload was given quota."),
    "admitted_workloads_total": ("counter", _BY_CLASS, "Admissions."),
    "quota_reserved_wait_time_seconds": ("histogram", _BY_CLASS, "Time from entering the queue to getting quota."),
    "admission_wait_time_seconds": ("histogram", _BY_CLASS, "Time from entering the queue to admission."),
    "admission_checks_wait_time_seconds": ("histogram", _BY_CLASS, "Time from getting quota to passing the checks."),
    "evicted_workloads_total": ("counter", "cluster_queue reason underlying_cause priority_class", "Evictions."),
    "preempted_workloads_total": ("counter", "preempting_cluster_queue reason", "Victims, by the preemptor's queue."),
    "cluster_queue_status": ("gauge", "cluster_queue status", "1 for the queue's status; a pending one admits none."),
    "cluster_queue_resource_reservation": ("gauge", _QUEUE_RESOURCE, "Quota that workloads hold."),
    "cluster_queue_resource_usage": ("gauge", _QUEUE_RESOURCE, "Quota that admitted workloads use."),
    "cluster_queue_nominal_quota": ("gauge", _QUEUE_RESOURCE, "The queue's own quota."),
    "cluster_queue_borrowing_limit": ("gauge", _QUEUE_RESOURCE, "The most that the queue may borrow."),
    "cluster_queue_lending_limit": ("gauge", _QUEUE_RESOURCE, "The most that the queue lends."),
    "cluster_queue_weighted_share": ("gauge", "cluster_queue cohort", "Weighted dominant share, in thousandths."),
    "cohort_weighted_share": ("gauge", "cohort", "Weighted dominant share, in thousandths."),
    "cohort_subtree_quota": ("gauge", _COHORT_RESOURCE, "The cohort's own quota and what its members lend it."),
    "cohort_subtree_resource_reservations": ("gauge", _COHORT_RESOURCE, "Quota that workloads below the cohort hold."),
}
_PREEMPTION_REASONS = ("InClusterQueue", "InCohortReclamation", "InCohortFairSharing", "InCohortReclaimWhileBorrowing")
_LAST_SHORT_BOUND = 10_240  # Kueue's other waits have two buckets fewer than that for admission.

_Held = Mapping[tuple[str, str, str], float]  # by queue, flavor and resource
_Histogram = tuple[Mapping[float, int], float]  # observations by their least upper bound, and their sum
_Sample = tuple[str, list[str], float | _Histogram]


class SchedulerCollector:
    """Collects from a `Runner` or a `Scheduler`. Register it with a `prometheus_client` registry.

    Scrapes come on another thread. A runner has its own lock; for a bare scheduler, pass the `lock` that you hold while
    using it.
    """

    def __init__(
        self, source: Runner | Scheduler, prefix: str = "kueue", *, lock: AbstractContextManager[Any] | None = None
    ) -> None:
        if not isinstance(source, Runner | Scheduler):
            raise InvalidInputError(f"source: expected a Runner or a Scheduler, got {show(source)}")
        if not isinstance(prefix, str) or not re.fullmatch(r"[A-Za-z_]\w*", prefix, re.ASCII):
            raise InvalidInputError(f"prefix: {show(prefix)} must be letters, digits and _, and start with no digit")
        self._source = source
        self._prefix = prefix
        self._lock = contextlib.nullcontext() if lock is None else lock
        self._cycle_times = source._cycle_times if isinstance(source, Runner) else CycleTimes()

    def observe_cycle(self, seconds: float, *, admitted: bool) -> None:
        """Count a cycle of a bare scheduler, which reads no clock. A runner times its own."""
        if not isinstance(seconds, int | float) or not 0 <= seconds < math.inf:
            raise InvalidInputError(f"seconds: expected zero or more, got {show(seconds)}")
        self._cycle_times.observe(seconds, bool(admitted))

    def describe(self) -> Iterable[Any]:
        """The metrics without their values. The registry calls this."""
        return self._families().values()

    def collect(self) -> Iterable[Any]:
        """The metrics as they are now. The registry calls this at each scrape."""
        source = self._source
        with self._lock, source.locked() if isinstance(source, Runner) else contextlib.nullcontext(source) as scheduler:
            queues = [scheduler.queue_status(queue.name) for queue in scheduler.objects(ClusterQueue)]
            cohorts = [scheduler.cohort_status(name) for name in scheduler.cohorts()]
            awaiting = _held_by_reserved(scheduler, queues)
            cycle_times = copy.deepcopy(self._cycle_times)
        families = self._families()
        of_queues = [_queue_samples(queue, awaiting) for queue in queues]
        for samples in (_cycle_samples(cycle_times), *of_queues, *map(_cohort_samples, cohorts)):
            for name, labels, value in samples:
                values = _cumulative(*value) if isinstance(value, tuple) else (value,)
                families[name].add_metric([*labels, "standalone"], *values)
        return families.values()

    def _families(self) -> dict[str, Any]:
        return {
            name: getattr(_core, f"{kind.title()}MetricFamily")(
                f"{self._prefix}_{name}", text, labels=[*labels.split(), "replica_role"]
            )
            for name, (kind, labels, text) in _METRICS.items()
        }


def _cumulative(counts: Mapping[float, int], total: float) -> tuple[list[tuple[str, int]], float]:
    bounds = sorted({*counts, math.inf})
    return list(zip(map(_format_bound, bounds), accumulate(counts.get(b, 0) for b in bounds), strict=True)), total


def _number(amount: Amount | None) -> float:
    return math.inf if amount is None else float(amount)


def _cycle_samples(times: CycleTimes) -> Iterator[_Sample]:
    for result, counts, seconds in zip(("inadmissible", "success"), times.counts, times.total_seconds, strict=True):
        yield "admission_attempts_total", [result], sum(counts)
        yield "admission_attempt_duration_seconds", [result], (dict(zip(BOUNDS_SECONDS, counts, strict=True)), seconds)


def _held_by_reserved(scheduler: Scheduler, queues: list[QueueStatus]) -> _Held:
    held: defaultdict[tuple[str, str, str], float] = defaultdict(float)
    for key in scheduler.keys("reserved") if any(queue.reserved for queue in queues) else ():
        if admission := scheduler.admission(key):
            for pods in admission.pod_sets:
                for resource, flavor in pods.flavors.items():
                    held[admission.queue, flavor, resource] += float(pods.usage[resource])
    return held


def _shortened(counts: Mapping[float, int], total: float) -> _Histogram:
    kept = {bound: count for bound, count in counts.items() if bound <= _LAST_SHORT_BOUND}
    return {**kept, math.inf: sum(counts.values()) - sum(kept.values())}, total


def _queue_samples(queue: QueueStatus, awaiting: _Held) -> Iterator[_Sample]:
    name, cohort = queue.name, queue.parent or ""
    yield "pending_workloads", [name, "active"], queue.active
    yield "pending_workloads", [name, "inadmissible"], queue.parked
    yield "reserving_active_workloads", [name], queue.reserved + queue.running + queue.stopping
    yield "admitted_active_workloads", [name], queue.running + queue.stopping
    yield "quota_reserved_workloads_total", [name, ""], queue.reserved_total
    yield "admitted_workloads_total", [name, ""], queue.admitted_total
    for metric, waits in {
        "quota_reserved": _shortened(queue.reservation_wait_buckets, queue.reservation_wait_seconds_total),
        "admission_checks": _shortened(queue.checks_wait_buckets, queue.checks_wait_seconds_total),
        "admission": (queue.wait_buckets, queue.wait_seconds_total),
    }.items():
        yield f"{metric}_wait_time_seconds", [name, ""], waits
    evictions: Counter[tuple[str, str]] = Counter()
    for text, count in queue.evicted_total.items():
        reason, _, cause = text.partition("DueTo")
        evictions["Preempted" if reason in _PREEMPTION_REASONS else reason, cause] += count
    for (reason, cause), count in evictions.items():
        yield "evicted_workloads_total", [name, reason, cause, ""], count
    for reason, count in queue.preemptions_total.items():
        yield "preempted_workloads_total", [name, reason], count
    yield "cluster_queue_status", [name, "active"], queue.admitting
    yield "cluster_queue_status", [name, "pending"], not queue.admitting
    yield "cluster_queue_status", [name, "terminating"], 0  # A queue is removed at once.
    yield "cluster_queue_weighted_share", [name, cohort], math.nan if queue.share == math.inf else queue.share
    for resource in queue.resources:
        labels = [cohort, name, resource.flavor, resource.resource]
        yield "cluster_queue_resource_reservation", labels, _number(resource.usage)
        unadmitted = awaiting.get((name, resource.flavor, resource.resource), 0)
        yield "cluster_queue_resource_usage", labels, max(0, _number(resource.usage) - unadmitted)
        yield "cluster_queue_nominal_quota", labels, _number(resource.nominal)
        yield "cluster_queue_borrowing_limit", labels, _number(resource.borrowing_limit)
        yield "cluster_queue_lending_limit", labels, _number(resource.lending_limit)


def _cohort_samples(cohort: CohortStatus) -> Iterator[_Sample]:
    yield "cohort_weighted_share", [cohort.name], cohort.share
    for resource in cohort.resources:
        labels = [cohort.name, resource.flavor, resource.resource]
        yield "cohort_subtree_quota", labels, _number(resource.subtree_quota)
        yield "cohort_subtree_resource_reservations", labels, _number(resource.usage)
