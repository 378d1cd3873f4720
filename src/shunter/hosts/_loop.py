"""The runner's inside: it cycles, starts what is admitted, stops what is evicted, and resolves the futures.

One lock guards the scheduler and the jobs. A loop thread cycles while something changes and otherwise sleeps. Each run
of a job has a thread, which reports to the scheduler only once the job has really ended, and then resolves the future.
It also runs the cycles that its report makes due, which saves two switches of thread a job. No user code runs under the
lock.
"""

import itertools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from shunter.errors import StateError
from shunter.hosts._cycle_times import CycleTimes
from shunter.hosts._futures import JobFuture
from shunter.hosts._guardian import guardian
from shunter.hosts._overdraft import waits_for_victims
from shunter.hosts._runs import Ending, Run, run_in_threads
from shunter.hosts._threads import Threads
from shunter.model.workloads import Workload
from shunter.scheduler import Admission, Decisions, Scheduler

_CYCLES_AT_AN_END = 2  # one to admit a successor, and one to find that no more fit


@dataclass(slots=True, eq=False)
class Job:
    future: JobFuture[Any]
    workload: Workload
    call: Callable[[], Any]
    is_gang: bool
    attempts: int = 0
    may_rerun: bool = True
    failure: BaseException | None = None  # its outcome once it has stopped


class JobLoop:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)  # Only the loop thread waits for it.
        self._jobs: dict[str, Job] = {}
        self._due: dict[str, Admission] = {}  # admitted, and to be started after the next cycle
        self._victims: dict[str, str] = {}  # the ClusterQueues of the evicted jobs that still run, by key
        self._unresolved: set[Job] = set()  # including those that have just left `_jobs`
        self._n_runs = 0
        self._alarm: float | None = None  # when the loop thread wakes by itself
        self._closing = False
        self._crash: BaseException | None = None  # what ended the loop early
        self._ended = threading.Event()
        self._own_thread = threading.local()  # `active` in the threads that `shutdown` waits for
        self._threads = Threads()
        self._numbers = itertools.count(1)
        self._epoch = time.time() - time.perf_counter()
        self._cycle_times = CycleTimes()

    def check_invariants(self) -> None:
        """Audit the scheduler and its agreement with the jobs, raising AssertionError at a fault. For tests."""
        with self._lock:
            self._scheduler.check_invariants()
            assert self._jobs.keys() == set(self._scheduler.keys()), "jobs and workloads differ"
            assert self._unresolved.issuperset(self._jobs.values()), "a future is unaccounted for"
            assert self._n_runs == sum(job.future._run is not None for job in self._jobs.values()), "runs miscounted"
            for key, job in self._jobs.items():
                holds_quota = self._scheduler.admission(key) is not None
                assert holds_quota == (job.future._run is not None or key in self._due), f"{key!r}: wrong quota"

    def _now(self) -> float:
        return self._epoch + time.perf_counter()  # Fine enough on every system to keep submissions in order.

    def _work(self) -> None:
        self._own_thread.active = True
        try:
            while self._step():
                pass
        except BaseException as error:
            with self._lock:
                self._crash, self._closing = error, True
                waiting = self._give_up(list(self._jobs), f"was given up, because the runner failed: {error!r}")
            self._resolve_failed(waiting)
            with self._lock:
                self._changed.wait_for(lambda: not self._unresolved)
        self._threads.close()
        guardian.dismiss_if_idle()

    def _step(self) -> bool:
        """Run one cycle and start what it admits, or else sleep. Returns False at the end."""
        starts: list[tuple[Job, Run]] = []
        stranded = []
        with self._lock:
            if self._crash is not None:
                raise self._crash
            if not self._cycle(starts):
                self._alarm = self._scheduler.next_deadline()
                if self._closing and not self._unresolved:
                    return False
                if self._closing and self._alarm is None and not self._n_runs:
                    stranded = self._take_stranded()
                if not stranded:
                    patience = None if self._alarm is None else min(self._alarm - self._now(), threading.TIMEOUT_MAX)
                    self._changed.wait(patience)
        self._resolve_failed(stranded)
        self._start(starts)
        return True

    def _cycle(self, starts: list[tuple[Job, Run]]) -> bool:
        """Add to the runs that the caller has to start, outside the lock. Returns whether anything has changed."""
        had_work = self._scheduler.ready
        began = time.perf_counter()
        decisions = self._scheduler.cycle(self._epoch + began)
        if had_work:
            self._cycle_times.observe(time.perf_counter() - began, bool(decisions.admitted))
        self._carry_out(decisions)
        if not self._due:
            return decisions.changed
        runs = [self._new_run(admission) for admission in self._due.values() if self._may_start(admission)]
        for run in runs:  # only now, so that an error above leaves no run without its thread
            job = self._jobs[run.key]
            job.future._run = run
            starts.append((job, run))
            del self._due[run.key]
        self._n_runs += len(runs)
        return decisions.changed or bool(runs)

    def _carry_out(self, decisions: Decisions) -> None:
        for admission in decisions.admitted:
            if job := self._jobs.get(admission.key):
                if job.future._run is None:
                    self._due[admission.key] = admission
                else:  # It was placed anew after a node failure, so it has to start over there.
                    job.future._run.request.make()
        for eviction in decisions.preempted + decisions.evicted:
            if job := self._jobs.get(eviction.key):
                if job.future._run is None:
                    self._due.pop(eviction.key, None)
                    self._scheduler.release(eviction.key)
                else:
                    self._victims[eviction.key] = self._admission(eviction.key).queue
                    job.future._run.request.make()

    def _admission(self, key: str) -> Admission:
        admission = self._scheduler.admission(key)
        assert admission is not None
        return admission

    def _may_start(self, admission: Admission) -> bool:
        return not (self._victims and waits_for_victims(self._scheduler, admission, self._victims.values()))

    def _new_run(self, admission: Admission) -> Run:
        job = self._jobs[admission.key]
        job.attempts += 1
        return Run.of(job.workload, job.attempts, job.call, admission, job.is_gang)

    def _start(self, starts: list[tuple[Job, Run]]) -> None:
        for job, run in starts:
            try:
                self._threads.start(partial(self._host, job, run), f"shunter {run.key}")
            except RuntimeError as error:
                self._end(job, None, error, may_cycle=False)

    def _execute(self, run: Run) -> list[Any] | Ending:
        """Run every pod, and return or raise only once all have ended."""
        return run_in_threads(run)

    def _host(self, job: Job, run: Run) -> None:
        self._own_thread.active = True
        try:
            results = self._execute(run)
            result = results if job.is_gang or results is Ending.STOPPED else results[0]
        except BaseException as error:
            self._end(job, None, error)
        else:
            self._end(job, result, None)

    def _end(self, job: Job, result: Any, error: BaseException | None, may_cycle: bool = True) -> None:
        key = job.future.key
        starts: list[tuple[Job, Run]] = []
        with self._lock:
            job.future._run = None
            self._n_runs -= 1
            self._victims.pop(key, None)
            runs_again = result is Ending.STOPPED and job.may_rerun
            if not runs_again:
                self._forget(job)
            elif self._scheduler.state(key) == "stopping":
                self._scheduler.release(key)
            else:
                self._due[key] = self._admission(key)
            if not (may_cycle and self._catch_up(starts)):
                self._changed.notify()
        self._start(starts)
        if not runs_again:
            if result is Ending.STOPPED and (error := job.failure) is None:
                job.future.cancel()
            self._resolve(job, result, error)

    def _catch_up(self, starts: list[tuple[Job, Run]]) -> bool:
        """Cycle in the loop thread's stead, and return whether that may sleep on."""
        try:
            for _ in range(_CYCLES_AT_AN_END if self._crash is None else 0):
                if not self._cycle(starts):
                    return self._scheduler.next_deadline() == self._alarm and not (self._closing and not self._n_runs)
        except BaseException as error:
            self._crash, self._closing = error, True
        return False

    def _withdraw(self, future: JobFuture[Any]) -> None:
        """Take a cancelled job out of its queue, or ask it to stop."""
        with self._lock:
            job = self._jobs.get(future.key)
            if job is None or job.future is not future:
                return
            if future._run is not None:
                job.may_rerun = False
                future._run.request.make()
                return
            self._forget(job)
            self._changed.notify()
        self._resolve(job)

    def _give_up(self, keys: list[str], why: str) -> list[Job]:
        """Ask those of these jobs that run to stop for good. Returns the others, as `_forget` leaves them."""
        waiting = []
        for key in keys:
            job = self._jobs[key]
            job.may_rerun, job.failure = False, StateError(f"job {key!r} {why}")
            job.failure.__cause__ = self._crash
            if job.future._run is None:
                self._forget(job)
                waiting.append(job)
            else:
                job.future._run.request.make()
        return waiting

    def _take_stranded(self) -> list[Job]:
        reasons = {
            key: f"could not start before shutdown: {self._scheduler.explain(key).message}" for key in self._jobs
        }
        return [job for key, why in reasons.items() for job in self._give_up([key], why)]

    def _forget(self, job: Job) -> None:
        """Whoever calls this, under the lock, owes a cycle, and owes the job's future a `_resolve` outside the lock."""
        key = job.future.key
        del self._jobs[key]
        self._due.pop(key, None)
        if key in self._scheduler:
            self._scheduler.finish(key)

    def _resolve_failed(self, jobs: list[Job]) -> None:
        for job in jobs:
            self._resolve(job, error=job.failure)

    def _resolve(self, job: Job, result: Any = None, error: BaseException | None = None) -> None:
        try:
            job.future._resolve(result, error)
        finally:
            self._unresolved.discard(job)
            if self._closing and not self._unresolved:
                with self._lock:
                    self._changed.notify()
