"""The runner's inside: it cycles, starts what is admitted, stops what is evicted, and resolves the futures.

One lock guards the scheduler and the jobs. A loop thread cycles while something changes and otherwise sleeps. Each run
of a job has a thread, which reports to the scheduler only once the job has really ended, and then resolves the future.
It also runs the cycles that its report makes due, which saves two switches of thread a job. No user code runs under the
lock.
"""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from shunter.errors import StateError
from shunter.hosts._checks import Check, Checks, Question
from shunter.hosts._cycle_times import CycleTimes
from shunter.hosts._futures import JobFuture
from shunter.hosts._guardian import guardian
from shunter.hosts._overdraft import waits_for_victims
from shunter.hosts._runs import Ending, PodInfo, Run, run_in_threads, run_pod
from shunter.hosts._threads import Threads
from shunter.model.workloads import Workload
from shunter.scheduler import Admission, Decisions, Scheduler

_CYCLES_AT_AN_END = 4  # enough to admit a successor or two, and to find that no more fit
_TRIES_FOR_THE_LOCK = 20
_MAX_HISTORY = 10_000

Errand = Callable[[], None]  # what a cycle leaves to be done outside the lock


@dataclass(slots=True, eq=False)
class Job:
    future: JobFuture[Any]
    workload: Workload
    call: Callable[[], Any]
    is_gang: bool
    attempts: int = 0
    started: float = 0.0  # its latest run
    may_rerun: bool = True
    failure: BaseException | None = None  # its outcome once it has stopped


class JobLoop:
    def __init__(self, scheduler: Scheduler, checks: Mapping[str, Check] | None) -> None:
        self._scheduler = scheduler
        self._checks = Checks(scheduler, checks)
        self._numbered = scheduler.config.devices  # the resources whose indices jobs are told
        self._reports_readiness = scheduler.config.readiness is not None
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)  # Only the loop thread waits for it.
        self._jobs: dict[str, Job] = {}
        self._due: dict[str, Admission] = {}  # admitted, and to be started after the next cycle
        self._victims: dict[str, str] = {}  # the ClusterQueues of the evicted jobs that still run, by key
        self._unresolved: set[Job] = set()  # including those that have just left `_jobs`
        self._history: deque[tuple[Workload, float]] = deque(maxlen=_MAX_HISTORY)  # of finished jobs, with run times
        self._n_runs = self._n_checks = 0  # under way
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
                admitted = self._scheduler.state(key) in ("running", "stopping")
                assert admitted == (job.future._run is not None or key in self._due), f"{key!r}: wrong quota"

    def _now(self) -> float:
        return self._epoch + time.perf_counter()  # Fine enough on every system to keep submissions in order.

    def _barge(self) -> None:
        """Take the lock, on a path that every job takes.

        A thread that sleeps on a lock gets it before it has the GIL, so the next one sleeps too, and so on.
        Trying a few times first ends such a convoy, which can double the cost of a job.
        """
        for _ in range(_TRIES_FOR_THE_LOCK):
            if self._lock.acquire(False):
                return
            time.sleep(0)
        self._lock.acquire()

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
        errands: list[Errand] = []
        try:
            with self._lock:
                if self._crash is not None:
                    raise self._crash
                return self._cycle(errands) or bool(errands) or self._rest(errands)
        finally:  # Even after an error, no run is left without its thread.
            _run_all(errands)

    def _rest(self, errands: list[Errand]) -> bool:
        self._alarm = self._scheduler.next_deadline()
        if self._closing and not self._unresolved:
            return False
        if self._closing and self._alarm is None and self._jobs and not (self._n_runs or self._n_checks):
            errands.append(partial(self._resolve_failed, self._take_stranded()))
        else:
            self._changed.wait(None if self._alarm is None else min(self._alarm - self._now(), threading.TIMEOUT_MAX))
        return True

    def _cycle(self, errands: list[Errand], most: int = 1) -> bool:
        """Run up to `most` cycles, which the metrics count as one. Returns whether another could decide more."""
        had_work = self._scheduler.ready
        began = time.perf_counter()
        now = self._epoch + began
        # `settle`, without its checks.
        decisions = self._scheduler.cycle(now) if most == 1 else self._scheduler._settle(now, most)
        if had_work:
            self._cycle_times.observe(time.perf_counter() - began, bool(decisions.admitted))
        for key, cause in decisions.deactivated.items():
            errands += self._deactivate(key, cause)
        self._carry_out(decisions)
        if self._checks.unasked:
            questions = [question for question in self._checks.take_questions() if question.key in self._jobs]
            self._n_checks += len(questions)
            errands += [partial(self._start_check, self._jobs[each.key], each) for each in questions]
        if self._due:
            self._take_due(errands, now)
        return decisions.changed or bool(decisions.preempted or decisions.evicted or decisions.deactivated)

    def _take_due(self, errands: list[Errand], now: float) -> None:
        for key, admission in list(self._due.items()):
            if not (self._victims and waits_for_victims(self._scheduler, admission, self._victims.values())):
                job = self._jobs[key]
                job.future._run = run = self._new_run(job, admission, now)
                errands.append(partial(self._start, job, run))
                self._n_runs += 1
                del self._due[key]

    def _carry_out(self, decisions: Decisions) -> None:
        if self._checks.reserved or decisions.reserved:
            self._checks.follow(decisions)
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
                    if admission_held := self._scheduler.admission(eviction.key):
                        self._victims[eviction.key] = admission_held.queue
                    job.future._run.request.make()

    def _deactivate(self, key: str, cause: str) -> list[Errand]:
        if key not in self._jobs:
            return []
        failure: Exception = StateError(f"job {key!r} was deactivated: {cause}")
        if cause == "MaximumExecutionTimeExceeded":
            failure = TimeoutError(f"job {key!r} has used up its time limit")
        elif cause == "AdmissionCheck":
            failure = StateError(f"job {key!r} was rejected by an admission check")
        return [partial(self._resolve_failed, self._fail(self._jobs[key], failure))]

    def _start_check(self, job: Job, question: Question) -> None:
        try:
            self._threads.start(partial(self._ask, job, question), f"shunter {question.key} {question.check}")
        except RuntimeError as error:
            self._answer(job, question, None, error)

    def _ask(self, job: Job, question: Question) -> None:
        self._own_thread.active = True
        try:
            answer = run_pod(question.call, PodInfo(question.key, job.attempts + 1, 0, 1, "", None), question.request)
        except BaseException as error:
            self._answer(job, question, None, error)
        else:
            self._answer(job, question, answer, None)

    def _answer(self, job: Job, question: Question, answer: Any, error: BaseException | None) -> None:
        with self._lock:
            self._n_checks -= 1
            self._changed.notify()
            if not self._checks.is_open(question):
                return
            try:
                if error is None:
                    return self._checks.report(question, answer, self._now())
            except Exception as refusal:
                error = refusal
            failed = self._fail(job, error)
        self._resolve_failed(failed)

    def _admission(self, key: str) -> Admission:
        admission = self._scheduler.admission(key)
        assert admission is not None
        return admission

    def _new_run(self, job: Job, admission: Admission, now: float) -> Run:
        job.attempts, job.started = job.attempts + 1, now
        if self._reports_readiness:
            self._scheduler.report_ready(admission.key, job.started)
        run = Run.of(job.workload, job.attempts, job.call, admission, job.is_gang)
        if self._numbered:
            run.number(admission, self._numbered)
        return run

    def _start(self, job: Job, run: Run) -> None:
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
        errands: list[Errand] = []
        self._barge()
        try:
            job.future._run = None
            self._n_runs -= 1
            self._victims.pop(key, None)
            runs_again = result is Ending.STOPPED and job.may_rerun
            if result is not Ending.STOPPED:
                self._history.append((job.workload, self._now() - job.started))
            if not runs_again:
                self._forget(job)
            elif self._scheduler.state(key) == "stopping":
                self._scheduler.release(key, self._now())
            else:
                self._due[key] = self._admission(key)
            if not (may_cycle and self._catch_up(errands)):
                self._changed.notify()
        finally:
            self._lock.release()
        _run_all(errands)
        if not runs_again:
            if result is Ending.STOPPED and (error := job.failure) is None:
                job.future.cancel()
            self._resolve(job, result, error)

    def _catch_up(self, errands: list[Errand]) -> bool:
        """Cycle in the loop thread's stead, and return whether that may sleep on."""
        try:
            if self._crash is None and not self._cycle(errands, _CYCLES_AT_AN_END):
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
            failure = StateError(f"job {key!r} {why}")
            failure.__cause__ = self._crash
            waiting += self._fail(self._jobs[key], failure)
        return waiting

    def _fail(self, job: Job, failure: BaseException) -> list[Job]:
        job.may_rerun, job.failure = False, failure
        if job.future._run is None:
            self._forget(job)
            return [job]
        job.future._run.request.make()
        return []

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
        if self._checks.reserved:
            self._checks.end(key)
        if key in self._scheduler:
            self._scheduler.finish(key, self._now())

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


def _run_all(errands: list[Errand]) -> None:
    for errand in errands:
        errand()
