"""The event loop. At each instant it applies what ends and what arrives, then cycles until nothing changes."""

import math
import random
from array import array
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from shunter.errors import InvalidInputError, ShunterError
from shunter.model.cluster import Node
from shunter.model.workloads import Workload
from shunter.scheduler import Decisions, Scheduler
from shunter.sim._conditions import Conditions
from shunter.sim._routing import Route
from shunter.sim._trace import Shape
from shunter.sim.scenario import Scenario

LOOP_EVICTIONS = 50  # of one job, while nothing arrives, finishes, fails or is repaired
SPARE_CYCLES, CYCLES_PER_JOB = 100_000, 1000  # Together they bound the cycles that decide nothing.
MAX_FAILURES = 1_000_000
NODE_FAILURES = "NodeFailures"

Progress = Callable[[int, int], None]
"""Told now and then how many of how many are done."""

_FIRST_KEY = 10**8
_PROGRESS_EVERY = 4096
_NOT_RUNNING = -math.inf


def _key(job: int) -> str:
    """Keys break ties between equal arrival times, as text. With as many digits each, that keeps the file's order."""
    return str(job + _FIRST_KEY)


def _job(key: str) -> int:
    return int(key) - _FIRST_KEY


class EvictionLoopError(ShunterError):
    """Jobs keep evicting each other, or cycles never end. The message says which jobs, and what may help."""


class Interruption(NamedTuple):
    """A run of a job that was cut short."""

    job: int
    start: float
    end: float  # when it gave up its quota
    saved: float  # seconds of it that a checkpoint kept
    reason: str
    had_started: bool  # or was still being provisioned


@dataclass
class Jobs:
    """Columns in order of arrival. `array`, because the loop reads one value at a time."""

    submit: "array[float]"
    runtime: "array[float]"
    estimate: "array[float] | None"  # NaN is endless. None if no queue needs estimates.
    estimates_are_exact: bool
    priority: "array[int]"
    kind: "array[int]"
    kinds: Sequence[tuple[Route, Shape]]
    describe: Callable[[int], str]


class Engine:
    """Drives a scheduler through the jobs, and records when each ran."""

    def __init__(
        self, scheduler: Scheduler, jobs: Jobs, scenario: Scenario, nodes: Sequence[Node], conditions: Conditions
    ) -> None:
        self._scheduler, self._jobs, self._scenario = scheduler, jobs, scenario
        total = len(jobs.submit)
        self.last_start = array("d", [math.nan]) * total
        self._admitted = self.last_start[:]
        self.end = array("d", [math.nan]) * total
        self.interruptions: list[Interruption] = []
        self.now = jobs.submit[0]

        self._remaining = jobs.runtime[:]
        self._due = array("d", [_NOT_RUNNING]) * total
        self._finishes: list[tuple[float, int]] = []  # heap; an entry that differs from `_due` is stale
        self._timers: list[tuple[float, int, Callable[[], None]]] = []  # heap of everything else
        self._timer_numbers = count()
        self._arrived = self._waiting = self._finished = self._node_events = 0

        self._busy = False  # with a cycle that takes time
        self._fruitless = 0  # timed cycles in a row that changed something, but started and evicted nothing
        self._calm_since = 0  # the count of outside events when `_evictions` was last cleared
        self._evictions: Counter[int] = Counter()
        self._latest: deque[tuple[int, str | None, str]] = deque(maxlen=LOOP_EVICTIONS)

        self._limits, self._unheard = conditions.limits, list[int]()
        eligible = jobs.submit if conditions.eligible is None else conditions.eligible.tolist()
        self._arrivals = (
            enumerate(eligible)
            if conditions.eligible is None
            else iter(sorted(enumerate(eligible), key=lambda arrival: arrival[1]))
        )
        for time, objects in conditions.changes:
            self._at(max(time, self.now), partial(self._apply, objects))

        self._nodes, self._down = nodes, set[str]()
        self._random = random.Random(scenario.seed)
        if scenario.node_mtbf and nodes:
            self._plan_failures()

    def run(self, progress: Progress | None = None) -> None:
        # This loop runs twice for every job, so it keeps what it can in local names and makes few calls.
        scheduler, finishes, timers, due, end = self._scheduler, self._finishes, self._timers, self._due, self.end
        total, never = len(self.end), math.inf
        decide = self._start_cycle if self._scenario.cycle_time else self._settle
        arrivals, limits = self._arrivals, self._limits
        newcomer, next_arrival = next(arrivals)
        while self._finished < total:
            now = next_arrival
            if finishes and finishes[0][0] < now:
                now = finishes[0][0]
            if timers and timers[0][0] < now:
                now = timers[0][0]
            if now == never:
                return  # What is left can't start.
            self.now, happened = now, False
            while finishes and finishes[0][0] == now:
                job = heappop(finishes)[1]
                if due[job] == now:
                    self._end(job)
                    due[job], end[job], happened = _NOT_RUNNING, now, True
                    self._finished += 1
                    if progress and self._finished % _PROGRESS_EVERY == 0:
                        progress(self._finished, total)
            while next_arrival == now:
                for job in limits.arrive(newcomer) if limits else (newcomer,):
                    self._submit(job)
                (newcomer, next_arrival), happened = next(arrivals, (0, never)), True
            while timers and timers[0][0] == now:
                heappop(timers)[2]()
                happened = True
            if happened and scheduler.ready:
                decide()

    def _submit(self, job: int) -> None:
        self._scheduler.submit(self._workload(job))
        self._arrived += 1
        self._waiting += 1

    def _end(self, job: int) -> None:
        if not (self._scenario.wake_delay and self._waiting):
            return self._report_end(job)
        if not self._unheard:
            self._at(self.now + self._scenario.wake_delay, self._report_ends)
        self._unheard.append(job)

    def _report_ends(self) -> None:
        for job in self._unheard:
            self._report_end(job)
        self._unheard.clear()

    def _report_end(self, job: int) -> None:
        self._scheduler.finish(_key(job))
        for other in self._limits.end(job) if self._limits else ():
            self._submit(other)

    def _apply(self, objects: Sequence[object]) -> None:
        self._node_events += 1
        for item in objects:
            self._scheduler.apply(item)

    def _workload(self, job: int) -> Workload:
        jobs = self._jobs
        route, shape = jobs.kinds[jobs.kind[job]]
        key, queue, namespace = f"{job + _FIRST_KEY}", route.queue, route.namespace
        if jobs.estimate is None:
            return Workload(key, queue, shape, jobs.priority[job], jobs.submit[job], namespace)
        estimate = self._remaining[job] if jobs.estimates_are_exact else jobs.estimate[job]
        estimate += self._scenario.provision_time
        max_runtime = None if math.isnan(estimate) else estimate
        return Workload(key, queue, shape, jobs.priority[job], jobs.submit[job], namespace, max_runtime=max_runtime)

    def _at(self, time: float, action: Callable[[], None]) -> None:
        heappush(self._timers, (time, next(self._timer_numbers), action))

    def _settle(self) -> None:
        scheduler, now, fruitless = self._scheduler, self.now, 0
        while (decisions := scheduler.cycle(now)).changed:
            if decisions.admitted or decisions.preempted or decisions.evicted:
                self._carry_out(decisions, now)
            elif (fruitless := fruitless + 1) > SPARE_CYCLES:
                self._watch_for_spinning(fruitless)
            if not scheduler.ready:
                return

    def _watch_for_spinning(self, cycles: int) -> None:
        if cycles > SPARE_CYCLES + CYCLES_PER_JOB * len(self._scheduler):
            lines = [
                f"The scheduler doesn't come to rest {self._moment()}: {cycles:,} cycles started and evicted nothing. "
                "It keeps trying:",
                *(f"  {self._jobs.describe(_job(key))}" for key in self._scheduler.keys("active")[:10]),
                "Try other flavor fungibility or preemption policies.",
            ]
            raise EvictionLoopError("\n".join(lines))

    def _moment(self) -> str:
        return f"{self.now - self._jobs.submit[0]:,.0f} s into the trace, with {self._finished:,} jobs done"

    def _start_cycle(self) -> None:
        """Decide on what is known now. The decisions take effect when the cycle ends."""
        if self._busy:
            return
        decisions = self._scheduler.cycle(self.now)
        if not decisions.changed or decisions.admitted or decisions.preempted or decisions.evicted:
            self._fruitless = 0
        else:
            self._fruitless += 1
            self._watch_for_spinning(self._fruitless)
        if decisions.changed:
            self._busy = True
            self._at(self.now + self._scenario.cycle_time, self._end_cycle)
            self._carry_out(decisions, self.now + self._scenario.cycle_time)

    def _end_cycle(self) -> None:
        self._busy = False

    def _carry_out(self, decisions: Decisions, at: float) -> None:
        for admission in decisions.admitted:
            job = int(admission.key) - _FIRST_KEY
            # A gang whose lost pods got other nodes keeps its quota, but restarts like any other victim.
            if admission.revised and not self._interrupt(job, at, at, NODE_FAILURES):
                continue
            self._waiting -= not admission.revised
            self.last_start[job] = start = at + self._scenario.provision_time
            self._admitted[job] = at
            self._due[job] = due = start + self._remaining[job]
            heappush(self._finishes, (due, job))
        for eviction in decisions.preempted:
            self._evict(_job(eviction.key), at, self._scenario.stop_time, eviction.reason, eviction.by)
        for eviction in decisions.evicted:
            self._evict(_job(eviction.key), at, self._scenario.stop_time, eviction.reason, None)

    def _evict(self, job: int, at: float, stop_time: float, reason: str, by: str | None) -> None:
        at = max(at, self._admitted[job])
        if self._interrupt(job, at, at + stop_time, reason):
            self._watch_for_loop(job, by, reason)
            self._at(at + stop_time, lambda: self._release(job))

    def _interrupt(self, job: int, at: float, stopped: float, reason: str) -> bool:
        """Stop the job's progress, unless it finishes first."""
        if self._due[job] <= at:
            return False
        start, interval = min(self.last_start[job], at), self._scenario.checkpoint
        saved = (at - start) // interval * interval if interval else 0.0
        if saved >= self._remaining[job]:  # by rounding
            saved = 0.0
        self._remaining[job] -= saved
        self._due[job] = _NOT_RUNNING
        self.interruptions.append(Interruption(job, start, stopped, saved, reason, self.last_start[job] <= at))
        return True

    def _release(self, job: int) -> None:
        self._scheduler.release(_key(job))
        self._waiting += 1
        if self._jobs.estimate is not None and self._jobs.estimates_are_exact and self._scenario.checkpoint:
            self._scheduler.submit(self._workload(job))

    def _watch_for_loop(self, job: int, by: str | None, reason: str) -> None:
        outside_events = self._arrived + self._finished + self._node_events
        if outside_events != self._calm_since:
            self._calm_since = outside_events
            self._evictions.clear()
            self._latest.clear()
        self._evictions[job] += 1
        self._latest.append((job, by, reason))
        if self._evictions[job] >= LOOP_EVICTIONS:
            raise EvictionLoopError(self._diagnosis())

    def _diagnosis(self) -> str:
        describe = self._jobs.describe
        steps = [
            f"  {describe(job)} is evicted{f' for {describe(_job(by))}' if by else ''}: {reason}"
            for job, by, reason in list(dict.fromkeys(self._latest))[:10]
        ]
        improved = self._scheduler.config.improvements
        return "\n".join(
            [
                f"Eviction loop {self._moment()}: one job was evicted {LOOP_EVICTIONS} times while nothing arrived "
                "or finished. Over and over:",
                *steps,
                "Try other preemption policies."
                if improved
                else "Kueue would do the same. Try other preemption policies, or --improvements all.",
            ]
        )

    def _plan_failures(self) -> None:
        # Failures end where the trace would have, or a job longer than the time between them might never finish.
        self._failures_end = max(map(sum, zip(self._jobs.submit, self._jobs.runtime, strict=True)))
        self._failure_rate = len(self._nodes) / self._scenario.node_mtbf
        expected = (self._failures_end - self.now) * self._failure_rate
        if expected > MAX_FAILURES:
            raise InvalidInputError(
                f"--node-mtbf: it makes about {expected:,.0f} failures, and at most {MAX_FAILURES:,} are simulated"
            )
        self._plan_failure()

    def _plan_failure(self) -> None:
        time = self.now + self._random.expovariate(self._failure_rate)
        if time < self._failures_end:
            self._at(time, self._fail_a_node)

    def _fail_a_node(self) -> None:
        node = self._random.choice(self._nodes)
        if node.name not in self._down:
            self._down.add(node.name)
            self._node_events += 1
            self._carry_out(self._scheduler.fail_node(node.name), self.now)
            self._at(self.now + self._scenario.repair_time, lambda: self._repair(node))
        self._plan_failure()

    def _repair(self, node: Node) -> None:
        self._down.remove(node.name)
        self._node_events += 1
        self._scheduler.apply(node)

    def check_invariants(self) -> None:
        """Compare the loop's view of every job with the scheduler's. O(jobs); for tests."""
        self._scheduler.check_invariants()
        assert len(self._scheduler) == self._arrived - self._finished + len(self._unheard)
        assert self._finished == sum(not math.isnan(end) for end in self.end)
        pending_finishes = set(self._finishes)
        for job, due in enumerate(self._due):
            holds = _key(job) in self._scheduler and self._scheduler.state(_key(job)) in ("running", "stopping")
            assert due == _NOT_RUNNING or (holds and (due, job) in pending_finishes), f"job {job}"
            assert 0 < self._remaining[job] <= self._jobs.runtime[job], f"job {job}"
