"""Runs callables and subprocesses under a scheduler's quotas."""

import atexit
import contextlib
import inspect
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from datetime import timedelta
from functools import lru_cache, partial
from types import TracebackType
from typing import Any, Self, TypeVar

from msgspec.structs import replace

from shunter._arguments import checked
from shunter.errors import InvalidInputError, StateError
from shunter.hosts._checks import Check
from shunter.hosts._executor import JobExecutor
from shunter.hosts._futures import JobFuture
from shunter.hosts._loop import Job, JobLoop
from shunter.hosts._machine import Machine
from shunter.hosts._processes import Command, popen_options, run_process
from shunter.hosts._runs import JobToken, job_token
from shunter.model import validation
from shunter.model.checks import AdmissionCheck
from shunter.model.cluster import Topology
from shunter.model.config import Config
from shunter.model.config_reader import to_config
from shunter.model.wording import show
from shunter.model.workloads import PodSet, PodSetsLike, Workload
from shunter.results import Forecast, Reason
from shunter.scheduler import Scheduler

__all__ = ["JobFuture", "JobToken", "Runner", "job_token"]

T = TypeVar("T")
Duration = float | timedelta

_MAX_KNOWN_SHAPES = 1024


class Runner(JobLoop):
    """A thread-safe executor whose jobs wait for quota, and run again if they are preempted.

    `objects` are the queues and other model objects to start with. `config` is a scheduler's. All improvements are on,
    unless `improvements` or `config` names some; `improvements=()` gives Kueue's own decisions. A subprocess gets
    `grace_period` seconds between SIGTERM and SIGKILL. `checks` are functions that answer admission checks, by name.
    """

    def __init__(
        self,
        objects: Iterable[Any] = (),
        config: Config | Mapping[str, Any] | None = None,
        *,
        improvements: Iterable[str] | str | None = None,
        grace_period: Duration = 10.0,
        checks: Mapping[str, Check] | None = None,
    ) -> None:
        self._grace_period = checked("grace_period", validation.duration, grace_period)
        super().__init__(Scheduler(with_improvements(config, improvements)), checks)
        self._possible: set[object] = set()  # the kinds of job that the queues, as they are, could admit
        self._borrower: int | None = None  # the thread that is inside `locked`
        self._machine: Machine | None = None
        objects = checked("objects", partial(validation.tuple_of, lambda obj: obj), objects)
        self._prepare(objects)
        for name in self._checks.functions:
            self.apply(AdmissionCheck(name))
        for obj in objects:
            self.apply(obj)
        atexit.register(self._abort)
        threading.Thread(target=self._serve, name="shunter runner", daemon=True).start()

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
        max_runtime: Duration | None = None,
        **kwargs: Any,
    ) -> JobFuture[T]:
        """Run `fn(*args, **kwargs)` once `queue` has room for `requests`.

        Where `requests` is a PodSet or a list of them, the job is a gang: `fn` runs once for each pod, and the result
        is the list of their results. A job that the queues as they are could never admit is refused.
        """
        return self._submit(fn, args, kwargs, queue, requests, priority, key, namespace, max_runtime, None)

    def executor(
        self,
        *,
        queue: str,
        requests: PodSetsLike,
        priority: int = 0,
        key: str | None = None,
        namespace: str | None = None,
        max_runtime: Duration | None = None,
        time_limit: Duration | None = None,
    ) -> Executor:
        """A standard executor whose jobs all have these options, so that every keyword of its `submit` goes to `fn`.

        A job whose runs have lasted `time_limit` in all is asked to stop, and fails with TimeoutError.
        """
        options = (queue, requests, priority, key, namespace, max_runtime, time_limit)
        return JobExecutor(lambda fn, args, kwargs: self._submit(fn, args, kwargs, *options))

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
        max_runtime: Duration | None = None,
        time_limit: Duration | None = None,
        check: bool = True,
        input: str | bytes | None = None,
        capture_output: bool = False,
        timeout: Duration | None = None,
        **options: Any,
    ) -> JobFuture[subprocess.CompletedProcess[Any]]:
        """Like `submit`, for a command as `subprocess.run` takes it, but with `check` on. `options` go to `Popen`."""
        seconds = None if timeout is None else checked("timeout", validation.duration, timeout)
        options = popen_options(options, input is not None, capture_output)
        call = partial(run_process, command, self._grace_period, check, input, seconds, options)
        return self._submit(call, (), {}, queue, requests, priority, key, namespace, max_runtime, time_limit)

    def apply(self, obj: Any) -> None:
        """Create or update a queue or other model object, at any time."""
        if isinstance(obj, Workload):
            raise InvalidInputError(f"workload {obj.key!r} has nothing to run; use submit")
        with self.locked() as scheduler:
            if self._machine is not None and isinstance(obj, Topology):
                self._machine.give_way()
                self._machine = None
            (self._machine or scheduler).apply(obj)

    def explain(self, key: str) -> Reason:
        """Say why the job with this key, which is its future's `key`, waits."""
        with self._lock:
            return self._scheduler.explain(key)

    def forecast(self, key: str) -> Forecast:
        """Say when a waiting job will start, as `time.time()` counts, judging by the jobs that have run here."""
        with self._lock:
            fork, history, now = self._scheduler.fork(), list(self._history), self._now()
        return fork.forecast(now, [key], history=history)[key]

    @contextlib.contextmanager
    def locked(self) -> Iterator[Scheduler]:
        """Lend out the scheduler, to query or configure it. Cycles, evictions and ends of jobs are the runner's.

        A job whose workload is finished or deleted here is stopped, and its future fails with `StateError`.
        """
        removed: list[Job] = []
        try:
            with self._lock:
                self._changed.notify()
                outer, self._borrower = self._borrower, threading.get_ident()
                surplus = len(self._scheduler) - len(self._jobs)
                try:
                    yield self._scheduler
                finally:
                    self._borrower = outer
                    self._possible.clear()
                    self._checks.look_again()
                    if len(self._scheduler) - len(self._jobs) != surplus:
                        keys = [key for key in self._jobs if key not in self._scheduler]
                        removed = self._give_up(keys, "was removed inside locked(); cancel its future instead")
        finally:
            self._resolve_failed(removed)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Refuse new jobs, and end once all futures are done.

        Jobs that wait still run, or with `cancel_futures` are cancelled. Once nothing runs and nothing can be admitted,
        the remaining ones fail with `StateError`.
        """
        if wait:
            self._refuse_to_wait_in_locked()
            if getattr(self._own_thread, "active", False):
                raise StateError("a job or a future's callback can't wait for its own runner; pass wait=False")
        with self._lock:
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
            self._ended.wait()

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
        with self._lock:
            futures = [job.future for job in self._jobs.values()]
        for future in futures:
            future.cancel()
        self._refuse_to_wait_in_locked()
        atexit.unregister(self._abort)  # If this wait is interrupted too, the guardian sees to the commands.
        self._ended.wait()

    def _prepare(self, objects: Iterable[Any]) -> None:
        """Apply what is known of the cluster, before `objects`."""
        if self._numbered and not any(isinstance(obj, Topology) for obj in objects):
            self._machine = Machine(self._scheduler)

    def _serve(self) -> None:
        try:
            self._work()
        finally:
            atexit.unregister(self._abort)
            self._ended.set()

    def _refuse_to_wait_in_locked(self) -> None:
        if self._borrower == threading.get_ident():
            raise StateError("no job starts or ends inside locked(), so this wait would never end; leave that block")

    def _submit(
        self,
        fn: Callable[..., T],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        queue: str,
        requests: PodSetsLike,
        priority: int,
        key: str | None,
        namespace: str | None,
        max_runtime: Duration | None,
        time_limit: Duration | None,
    ) -> JobFuture[T]:
        if not callable(fn):
            raise InvalidInputError(f"a job must be callable, not {show(fn)}; for a command, use submit_process")
        if inspect.iscoroutinefunction(fn):
            raise InvalidInputError(f"a job runs in a thread, so {show(fn)} would never be awaited; use asyncio.run")
        if key is None:
            key = f"{getattr(fn, '__name__', 'job')}-{next(self._numbers)}"
        is_gang = not isinstance(requests, dict | Mapping)
        if type(requests) is dict:
            requests = _one_pod(requests)
        workload = Workload(
            key, queue, requests, priority, self._now(), namespace, max_runtime=max_runtime, time_limit=time_limit
        )
        future: JobFuture[T] = JobFuture(key, self)
        job = Job(future, workload, partial(fn, *args, **kwargs), is_gang)
        self._barge()
        try:
            if self._closing:
                why = f"failed: {self._crash!r}" if self._crash else "been shut down"
                raise StateError(f"job {key!r} can't be submitted, because the runner has {why}") from self._crash
            if key in self._jobs or key in self._scheduler:
                raise InvalidInputError(f"job {key!r} has not ended yet; use another key")
            self._enter(workload)
            self._jobs[key] = job
            self._unresolved.add(job)
            self._changed.notify()
        finally:
            self._lock.release()
        return future

    def _enter(self, workload: Workload) -> None:
        """Submit a workload, unless it could never start."""
        self._scheduler.submit(workload)
        kind = (workload.queue, workload.namespace, workload.pod_sets)
        if kind in self._possible and self._borrower is None:
            return
        reason = self._scheduler.explain(workload.key)
        if _is_hopeless(reason) or (reason.permanent and self._machine is not None):
            self._scheduler.delete(workload.key)
            raise InvalidInputError(f"job {workload.key!r} could never start: {reason.message}")
        if len(self._possible) < _MAX_KNOWN_SHAPES:
            self._possible.add(kind)


def _one_pod(requests: dict[str, Any]) -> PodSetsLike:
    """Checking the same requests again would be an eighth of a job's cost."""
    try:
        return _pod_sets_of(tuple(requests), *requests.values())
    except (TypeError, InvalidInputError):
        return requests  # The workload has the better message.


@lru_cache(_MAX_KNOWN_SHAPES, typed=True)
def _pod_sets_of(resources: tuple[str, ...], *amounts: Any) -> tuple[PodSet]:
    return (PodSet(dict(zip(resources, amounts, strict=True))),)


def with_improvements(config: Config | Mapping[str, Any] | None, improvements: Iterable[str] | str | None) -> Config:
    parsed = to_config(config)
    if improvements is None and (parsed.improvements or (isinstance(config, Mapping) and "improvements" in config)):
        return parsed
    return replace(parsed, improvements="all" if improvements is None else improvements)


def _is_hopeless(reason: Reason) -> bool:
    """Nodes come and go, so only the queues can rule a job out."""
    return reason.permanent and not any(obstacle.kind == "never-placeable" for obstacle in reason.obstacles)
