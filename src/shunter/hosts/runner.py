"""Runs callables and subprocesses under a scheduler's quotas.

One lock guards the scheduler and the jobs. A loop thread cycles while something changes and otherwise sleeps. Each run
of a job has a thread, which reports to the scheduler only once the job has really ended, and then resolves the future.
No user code runs under the lock.
"""

import atexit
import contextlib
import inspect
import itertools
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from types import TracebackType
from typing import Any, Self, TypeVar

from msgspec.structs import replace

from shunter._arguments import checked
from shunter.errors import InvalidInputError, StateError
from shunter.hosts._cycle_times import CycleTimes
from shunter.hosts._futures import JobFuture
from shunter.hosts._overdraft import waits_for_victims
from shunter.hosts._processes import Command, run_process
from shunter.hosts._runs import Ending, JobToken, Run, job_token, run_in_threads
from shunter.model import validation
from shunter.model.config import Config, to_config
from shunter.model.wording import show
from shunter.model.workloads import PodSetsLike, Workload
from shunter.results import Reason
from shunter.scheduler import Admission, Decisions, Scheduler

__all__ = ["JobFuture", "JobToken", "Runner", "job_token"]

T = TypeVar("T")


@dataclass(slots=True)
class _Job:
    future: JobFuture[Any]
    call: Callable[[], Any]
    is_gang: bool
    attempts: int = 0
    may_rerun: bool = True
    failure: StateError | None = None  # its outcome once it has stopped


class Runner:
    """A thread-safe executor whose jobs wait for quota, and run again if they are preempted.

    `objects` are the queues and other model objects to start with. `config` is a scheduler's. All improvements are on,
    unless `improvements` or `config` names some; `improvements=()` gives Kueue's own decisions. A subprocess gets
    `grace_period` seconds between SIGTERM and SIGKILL.
    """

    def __init__(
        self,
        objects: Iterable[Any] = (),
        config: Config | Mapping[str, Any] | None = None,
        *,
        improvements: Iterable[str] | str | None = None,
        grace_period: float = 10.0,
    ) -> None:
        self._grace_period = checked("grace_period", validation.seconds, grace_period)
        if self._grace_period < 0:
            raise InvalidInputError(f"grace_period: must be zero or more seconds, not {grace_period}")
        self._scheduler = Scheduler(_with_improvements(config, improvements))
        self._changed = threading.Condition()
        self._jobs: dict[str, _Job] = {}
        self._due: dict[str, _Job] = {}  # admitted, and to be started after the next cycle
        self._victims: dict[str, str] = {}  # the ClusterQueues of the evicted jobs that still run, by key
        self._unresolved = 0  # futures, including those whose job has just left `_jobs`
        self._closing = False
        self._crash: BaseException | None = None  # what ended the loop early
        self._own_thread = threading.local()  # `active` in the threads that `shutdown` waits for
        self._numbers = itertools.count(1)
        self._epoch = time.time() - time.perf_counter()
        self._cycle_times = CycleTimes()
        self._prepare()
        for obj in checked("objects", partial(validation.tuple_of, lambda obj: obj), objects):
            self.apply(obj)
        self._loop = threading.Thread(target=self._work, name="shunter runner", daemon=True)
        self._loop.start()
        atexit.register(self._abort)  # Otherwise subprocesses would outlive the program.

    def submit(
        self,
        fn: Callable[..., T],
        /,
        *args: Any,
        queue: str,
        requests: PodSetsLike,
        priority: int = 0,
        key: str | None = None,
        namespace: str | None = None,
        max_runtime: float | None = None,
        **kwargs: Any,
    ) -> JobFuture[T]:
        """Run `fn(*args, **kwargs)` once `queue` has room for `requests`.

        Where `requests` is a PodSet or a list of them, the job is a gang: `fn` runs once for each pod, and the result
        is the list of their results. A job that the queues as they are could never admit is refused.
        """
        if not callable(fn):
            raise InvalidInputError(f"a job must be callable, not {show(fn)}; for a command, use submit_process")
        if inspect.iscoroutinefunction(fn):
            raise InvalidInputError(f"a job runs in a thread, so {show(fn)} would never be awaited; use asyncio.run")
        if key is None:
            key = f"{getattr(fn, '__name__', 'job')}-{next(self._numbers)}"
        workload = Workload(key, queue, requests, priority, self._now(), namespace, max_runtime=max_runtime)
        job = _Job(JobFuture(key), partial(fn, *args, **kwargs), is_gang=not isinstance(requests, Mapping))
        job.future.add_done_callback(self._withdraw_if_cancelled)
        with self._changed:
            if self._closing:
                why = f"failed: {self._crash!r}" if self._crash else "been shut down"
                raise StateError(f"job {key!r} can't be submitted, because the runner has {why}") from self._crash
            if key in self._jobs or key in self._scheduler:
                raise InvalidInputError(f"job {key!r} has not ended yet; use another key")
            self._scheduler.submit(workload)
            if _is_hopeless(reason := self._scheduler.explain(key)):
                self._scheduler.delete(key)
                raise InvalidInputError(f"job {key!r} could never start: {reason.message}")
            self._jobs[key] = job
            self._unresolved += 1
            self._changed.notify()
        return job.future

    def submit_process(
        self,
        command: Command,
        /,
        *,
        queue: str,
        requests: PodSetsLike,
        priority: int = 0,
        key: str | None = None,
        namespace: str | None = None,
        max_runtime: float | None = None,
        check: bool = True,
        input: str | bytes | None = None,
        capture_output: bool = False,
        timeout: float | None = None,
        **options: Any,
    ) -> JobFuture[subprocess.CompletedProcess[Any]]:
        """Like `submit`, for a command as `subprocess.run` takes it, but with `check` on. `options` go to `Popen`."""
        if timeout is not None:
            timeout = checked("timeout", validation.seconds, timeout)
        options.setdefault("stdin", subprocess.DEVNULL if input is None else subprocess.PIPE)
        if capture_output:
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        return self.submit(
            partial(run_process, command, self._grace_period, check, input, timeout, options),
            queue=queue,
            requests=requests,
            priority=priority,
            key=key,
            namespace=namespace,
            max_runtime=max_runtime,
        )

    def apply(self, obj: Any) -> None:
        """Create or update a queue or other model object, at any time."""
        if isinstance(obj, Workload):
            raise InvalidInputError(f"workload {obj.key!r} has nothing to run; use submit")
        with self.locked() as scheduler:
            scheduler.apply(obj)

    def explain(self, key: str) -> Reason:
        """Say why the job with this key, which is its future's `key`, waits."""
        with self._changed:
            return self._scheduler.explain(key)

    @contextlib.contextmanager
    def locked(self) -> Iterator[Scheduler]:
        """Lend out the scheduler, to query or configure it. Cycles, evictions and ends of jobs are the runner's.

        A job whose workload is finished or deleted here is stopped, and its future fails with `StateError`.
        """
        removed: list[_Job] = []
        try:
            with self._changed:
                self._changed.notify()
                before = len(self._scheduler)
                try:
                    yield self._scheduler
                finally:
                    if len(self._scheduler) != before:
                        keys = [key for key in self._jobs if key not in self._scheduler]
                        removed = self._give_up(keys, "was removed inside locked(); cancel its future instead")
        finally:
            for job in removed:
                self._resolve(job, error=job.failure)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Refuse new jobs, and end once all futures are done.

        Jobs that wait still run, or with `cancel_futures` are cancelled. Once nothing runs and nothing can be admitted,
        the remaining ones fail with `StateError`.
        """
        with self._changed:
            self._closing = True
            self._changed.notify()
            jobs = list(self._jobs.values()) if cancel_futures else []
            for job in jobs:
                job.may_rerun = False
            waiting = [job for job in jobs if job.future._run is None]
            for job in waiting:
                self._forget(job)
        for job in waiting:
            job.future.cancel()
            self._resolve(job)
        if wait:
            if getattr(self._own_thread, "active", False):
                raise StateError("a job or a future's callback can't wait for its own runner; pass wait=False")
            self._loop.join()

    def check_invariants(self) -> None:
        """Audit the scheduler and its agreement with the jobs, raising AssertionError at a fault. For tests."""
        with self._changed:
            self._scheduler.check_invariants()
            assert self._jobs.keys() == set(self._scheduler.keys()), "jobs and workloads differ"
            assert self._unresolved >= len(self._jobs), "a future is unaccounted for"
            for key, job in self._jobs.items():
                holds_quota = self._scheduler.admission(key) is not None
                assert holds_quota == (job.future._run is not None or key in self._due), f"{key!r}: wrong quota"

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if error is None:
                self.shutdown()
        finally:  # After an error, or Ctrl-C during the wait.
            self._abort()

    def _abort(self) -> None:
        self.shutdown(wait=False, cancel_futures=True)
        with self._changed:
            futures = [job.future for job in self._jobs.values()]
        for future in futures:
            future.cancel()
        self._loop.join()

    def _prepare(self) -> None:
        """Apply what a subclass knows of its cluster."""

    def _now(self) -> float:
        return self._epoch + time.perf_counter()  # Fine enough on every system to keep submissions in order.

    def _work(self) -> None:
        self._own_thread.active = True
        try:
            while self._step():
                pass
        except BaseException as error:
            with self._changed:
                self._crash, self._closing = error, True
                waiting = self._give_up(list(self._jobs), f"was given up, because the runner failed: {error!r}")
            for job in waiting:
                self._resolve(job, error=job.failure)
            with self._changed:
                self._changed.wait_for(lambda: not self._unresolved)
        atexit.unregister(self._abort)

    def _give_up(self, keys: list[str], why: str) -> list[_Job]:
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

    def _step(self) -> bool:
        """Run one cycle and start what it admits, or else sleep. Returns False at the end."""
        with self._changed:
            had_work = self._scheduler.ready
            started = time.perf_counter()
            decisions = self._scheduler.cycle(self._now())
            if had_work:
                self._cycle_times.observe(time.perf_counter() - started, bool(decisions.admitted))
            self._carry_out(decisions)
            runs = [(job, self._new_run(job)) for key, job in self._due.items() if self._may_start(key)]
            for job, run in runs:  # only now, so that an error above leaves no run without its thread
                job.future._run = run
                del self._due[run.key]
            stranded = []
            if not (decisions.changed or runs):
                deadline = self._scheduler.next_deadline()
                if self._closing and not self._unresolved:
                    return False
                if self._closing and deadline is None:
                    stranded = self._take_stranded()
                if not stranded:
                    self._changed.wait(None if deadline is None else deadline - self._now())
        for job in stranded:
            self._resolve(job, error=job.failure)
        for job, run in runs:
            try:
                threading.Thread(target=self._host, args=(job, run), name=f"shunter {run.key}", daemon=True).start()
            except RuntimeError as error:
                self._end(job, None, error)
        return True

    def _carry_out(self, decisions: Decisions) -> None:
        for admission in decisions.admitted:
            if job := self._jobs.get(admission.key):
                if job.future._run is None:
                    self._due[admission.key] = job
                else:  # It was placed anew after a node failure, so it has to start over there.
                    job.future._run.request.make()
        for eviction in (*decisions.preempted, *decisions.evicted):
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

    def _may_start(self, key: str) -> bool:
        return not (self._victims and waits_for_victims(self._scheduler, self._admission(key), self._victims.values()))

    def _new_run(self, job: _Job) -> Run:
        key = job.future.key
        job.attempts += 1
        return Run(key, job.attempts, job.call, self._scheduler.workload(key).pod_sets, self._admission(key).pod_sets)

    def _take_stranded(self) -> list[_Job]:
        if any(job.future._run is not None for job in self._jobs.values()):
            return []
        reasons = {
            key: f"could not start before shutdown: {self._scheduler.explain(key).message}" for key in self._jobs
        }
        return [job for key, why in reasons.items() for job in self._give_up([key], why)]

    def _execute(self, run: Run) -> list[Any] | Ending:
        """Run every pod, and return or raise only once all have ended."""
        return run_in_threads(run)

    def _host(self, job: _Job, run: Run) -> None:
        self._own_thread.active = True
        try:
            results = self._execute(run)
            result = results if job.is_gang or results is Ending.STOPPED else results[0]
        except BaseException as error:
            self._end(job, None, error)
        else:
            self._end(job, result, None)

    def _end(self, job: _Job, result: Any, error: BaseException | None) -> None:
        key = job.future.key
        with self._changed:
            job.future._run = None
            self._victims.pop(key, None)
            if result is Ending.STOPPED and job.may_rerun:
                if self._scheduler.state(key) == "stopping":
                    self._scheduler.release(key)
                else:
                    self._due[key] = job
                self._changed.notify()
                return
            self._forget(job)
        if result is Ending.STOPPED and (error := job.failure) is None:
            job.future.cancel()
        self._resolve(job, result, error)

    def _withdraw_if_cancelled(self, future: Future[Any]) -> None:
        if not (isinstance(future, JobFuture) and future.cancelled()):
            return
        with self._changed:
            job = self._jobs.get(future.key)
            if job is None or job.future is not future:
                return
            if future._run is not None:
                job.may_rerun = False
                future._run.request.make()
                return
            self._forget(job)
        self._resolve(job)

    def _forget(self, job: _Job) -> None:
        """Whoever calls this, under the lock, owes the job's future a `_resolve` outside it."""
        del self._jobs[job.future.key]
        self._due.pop(job.future.key, None)
        if job.future.key in self._scheduler:
            self._scheduler.finish(job.future.key)
        self._changed.notify()

    def _resolve(self, job: _Job, result: Any = None, error: BaseException | None = None) -> None:
        try:
            job.future._resolve(result, error)
        finally:
            with self._changed:
                self._unresolved -= 1
                self._changed.notify()


def _with_improvements(config: Config | Mapping[str, Any] | None, improvements: Iterable[str] | str | None) -> Config:
    parsed = to_config(config)
    if improvements is None and (parsed.improvements or (isinstance(config, Mapping) and "improvements" in config)):
        return parsed
    return replace(parsed, improvements="all" if improvements is None else improvements)


def _is_hopeless(reason: Reason) -> bool:
    """Nodes come and go, so only the queues can rule a job out."""
    return reason.permanent and not any(obstacle.kind == "never-placeable" for obstacle in reason.obstacles)
