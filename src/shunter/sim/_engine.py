"""The rarer events of a run: evictions, node failures and changes to the cluster. kernels/sim has the loop itself."""

import math
import random
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from heapq import heappop, heappush
from itertools import count
from typing import Literal, NamedTuple

import numpy as np

from shunter._kernels.sim import loop
from shunter._kernels.sim.delays import Delays
from shunter._kernels.sim.replay import Replay, job_of
from shunter.errors import InvalidInputError, ShunterError
from shunter.model.cluster import Node
from shunter.model.workloads import Workload
from shunter.scheduler import Scheduler
from shunter.sim._conditions import Conditions
from shunter.sim._trace import Floats, Ints
from shunter.sim.scenario import Scenario

LOOP_EVICTIONS = 50  # of one job, while nothing arrives, finishes, fails or is repaired
MAX_FAILURES = 1_000_000
NODE_FAILURES = "NodeFailures"

Progress = Callable[[int, int], None]
"""Told now and then how many of how many are done."""

Estimates = Literal["exact", "user", "learned"]
"""The scheduler is told true run times with the first, and only the limits with the others."""

_PROGRESS_EVERY = 4096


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


@dataclass(frozen=True)
class Jobs:
    """Columns in order of arrival."""

    likes: list[Workload]  # by kind, a workload with the queue and pod sets of its jobs
    kind: Ints
    priority: Ints
    submit: Floats
    runtime: Floats
    limit: Floats  # NaN: none
    estimates: Estimates | None  # None: the scheduler is told nothing
    describe: Callable[[int], str]


class Engine(Replay):
    """Drives a scheduler through the jobs, and records when each ran. The loop calls the `on_` methods."""

    def __init__(
        self, scheduler: Scheduler, jobs: Jobs, scenario: Scenario, nodes: Sequence[Node], conditions: Conditions
    ) -> None:
        self.scheduler, self.jobs, self._scenario = scheduler, jobs, scenario
        self.delays = Delays(scenario.cycle_time, scenario.provision_time, scenario.stop_time, scenario.wake_delay or 0)
        columns = loop.Jobs(jobs.likes, jobs.kind, jobs.priority, jobs.submit, jobs.limit)
        super().__init__(scheduler, columns, jobs.runtime, jobs.estimates, self.delays, conditions.eligible)
        self._limits, self._windows = conditions.limits, conditions.windows
        self.gated = bool(self._limits or self._windows)
        self.interruptions: list[Interruption] = []
        self._timers: list[tuple[float, int, Callable[[], None]]] = []  # heap
        self._timer_numbers = count()

        self._cluster_events = 0
        self._counted_since = 0  # the count of outside events when `_evictions` was last cleared
        self._evictions: Counter[int] = Counter()
        self._latest: deque[tuple[int, str | None, str]] = deque(maxlen=LOOP_EVICTIONS)

        for time, objects in conditions.changes:
            self._at(time, partial(self._apply, objects))
        self._nodes, self._down = nodes, set[str]()
        self._random = random.Random(scenario.seed)
        if scenario.node_mtbf and nodes:
            self._plan_failures()

    def run(self, progress: Progress | None = None) -> None:
        if progress:
            for time in self.jobs.submit[_PROGRESS_EVERY::_PROGRESS_EVERY].tolist():
                self.run_until(time)
                progress(self.n_finished, len(self.end))
        self.run_until(math.inf)

    def _at(self, time: float, action: Callable[[], None]) -> None:
        heappush(self._timers, (time, next(self._timer_numbers), action))
        self.next_timer = self._timers[0][0]

    def on_timer(self) -> None:
        while self._timers and self._timers[0][0] <= self.now:
            heappop(self._timers)[2]()
        self.next_timer = self._timers[0][0] if self._timers else math.inf

    def _apply(self, objects: Sequence[object]) -> None:
        self._cluster_events += 1
        for item in objects:
            self.scheduler.apply(item)

    def on_arrived(self, job: int) -> None:
        for passed in self._limits.arrive(job) if self._limits else [job]:
            self._offer(passed)

    def on_ended(self, job: int) -> None:
        for passed in self._limits.end(job) if self._limits else []:
            self._offer(passed)

    def _offer(self, job: int) -> None:
        if self._windows and self._windows.gated[job]:
            opens, closes = self._windows.next(job, self.now)
            if opens > self.now:
                self._at(opens, partial(self._offer, job))
                return
            self._at(closes, partial(self._close_window, job))
        self.submit(job)

    def _close_window(self, job: int) -> None:
        if math.isnan(self.admitted[job]):
            self.withdraw(job)
            self._offer(job)

    def on_moved(self, job: int, at: float) -> bool:
        """A gang whose lost pods got other nodes keeps its quota, but restarts like any other victim."""
        return self._interrupt(job, at, at, NODE_FAILURES)

    def on_evicted(self, job: int, at: float, reason: str, by: str | None) -> None:
        at = max(at, self.admitted.item(job))
        if self._interrupt(job, at, at + self.delays.stop, reason):
            self._watch_for_loop(job, by, reason)
            self._at(at + self.delays.stop, partial(self.requeue, job))

    def _interrupt(self, job: int, at: float, stopped: float, reason: str) -> bool:
        """Stop the job's progress, unless it finishes first."""
        if not self.halt(job, at):
            return False
        planned, interval = self.admitted.item(job) + self.delays.provision, self._scenario.checkpoint
        start = min(planned, at)
        saved = (at - start) // interval * interval if interval else 0.0
        if saved >= self.remaining[job]:  # by rounding
            saved = 0.0
        self.remaining[job] -= saved
        self.interruptions.append(Interruption(job, start, stopped, saved, reason, planned <= at))
        return True

    def on_restless(self) -> None:
        lines = [
            f"The scheduler doesn't come to rest {self._moment()}: {self.fruitless_cycles:,} cycles started and "
            "evicted nothing. It keeps trying:",
            *(f"  {self.jobs.describe(job_of(key))}" for key in self.scheduler.keys("active")[:10]),
            "Try other flavor fungibility or preemption policies.",
        ]
        raise EvictionLoopError("\n".join(lines))

    def _moment(self) -> str:
        return f"{self.now - self.jobs.submit[0]:,.0f} s into the trace, with {self.n_finished:,} jobs done"

    def _watch_for_loop(self, job: int, by: str | None, reason: str) -> None:
        outside_events = self.n_submitted + self.n_finished + self._cluster_events
        if outside_events != self._counted_since:
            self._counted_since = outside_events
            self._evictions.clear()
            self._latest.clear()
        self._evictions[job] += 1
        self._latest.append((job, by, reason))
        if self._evictions[job] >= LOOP_EVICTIONS:
            raise EvictionLoopError(self._diagnosis())

    def _diagnosis(self) -> str:
        describe = self.jobs.describe
        steps = [
            f"  {describe(job)} is evicted{f' for {describe(job_of(by))}' if by else ''}: {reason}"
            for job, by, reason in list(dict.fromkeys(self._latest))[:10]
        ]
        improved = self.scheduler.config.improvements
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
        self._failures_end = float(np.max(self.jobs.submit + self.jobs.runtime))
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
            self._cluster_events += 1
            self.carry_out(self.scheduler.fail_node(node.name))
            self._at(self.now + self._scenario.repair_time, lambda: self._repair(node))
        self._plan_failure()

    def _repair(self, node: Node) -> None:
        self._down.remove(node.name)
        self._apply([node])
