"""One run of a job: its pods, the request to stop them, and how it ended."""

import contextlib
import enum
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, Future, InvalidStateError, wait
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from shunter.errors import StateError
from shunter.model.frozen import EMPTY
from shunter.model.workloads import PodSet, Workload
from shunter.scheduler import Admission


class Ending(enum.Enum):
    STOPPED = "stopped"  # in place of a result: the job has to run again


class PodInfo(NamedTuple):
    key: str
    attempt: int
    rank: int
    size: int
    pod_set: str
    node: str | None
    devices: Mapping[str, tuple[int, ...]] = EMPTY


class StopRequest(Future[BaseException | None]):
    """Done once the pods should stop. Its result is the error of the pod that caused that, if one did."""

    is_made = False  # as `done`, without its lock

    def make(self, cause: BaseException | None = None) -> None:
        with contextlib.suppress(InvalidStateError):  # The first cause stands.
            self.is_made = True
            self.set_result(cause)


class JobToken:
    """Tells a running job who it is and whether it should stop.

    Once a job has seen the request to stop, its run counts as stopped however it ends, and the job runs again. A job
    that never sees it keeps its result.
    """

    def __init__(self, pod: PodInfo, request: StopRequest) -> None:
        self.key = pod.key
        self.attempt = pod.attempt  # 1 for the first run
        self.rank = pod.rank  # among the `size` pods of a gang, from 0
        self.size = pod.size
        self.pod_set = pod.pod_set
        self.node = pod.node  # None without a topology
        self.devices = pod.devices  # the indices on that node, by numbered resource
        self._request = request
        self._seen = False

    @property
    def stop_requested(self) -> bool:
        """Whether the job has been asked to stop."""
        self._seen = self._request.is_made and self._request.done()
        return self._seen

    def wait(self, timeout: float | None = None) -> bool:
        """Sleep until asked to stop or for `timeout` seconds, and return `stop_requested`."""
        wait([self._request], timeout)
        return self.stop_requested

    def raise_if_stop_requested(self) -> None:
        """Raise `concurrent.futures.CancelledError` if the job has been asked to stop."""
        if self.stop_requested:
            raise CancelledError(f"job {self.key!r} was asked to stop")

    def __repr__(self) -> str:
        return f"<JobToken {self.key!r} attempt={self.attempt} rank={self.rank}>"


_token: ContextVar[JobToken] = ContextVar("shunter_job_token")


def job_token() -> JobToken:
    """Return the token of the job that calls this."""
    try:
        return _token.get()
    except LookupError:
        raise StateError("job_token() works only in a job's own thread; hand the token to any others") from None


def run_pod(call: Callable[[], Any], pod: PodInfo, request: StopRequest) -> Any:
    """Return the call's result, or STOPPED."""
    token = JobToken(pod, request)
    _token.set(token)
    try:
        result = Ending.STOPPED if token.stop_requested else call()
    except BaseException:
        if not token._seen:
            raise
    return Ending.STOPPED if token._seen else result


def in_thread(call: Callable[[], Any], name: str) -> Future[Any]:
    """Start a call in a new thread. The future also carries a failure to start it."""
    future: Future[Any] = Future()

    def target() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    try:
        threading.Thread(target=target, name=name, daemon=True).start()
    except RuntimeError as error:
        future.set_exception(error)
    return future


@dataclass(slots=True)
class Run:
    key: str
    attempt: int
    call: Callable[[], Any]
    pod_sets: Sequence[PodSet]
    pods: list[PodInfo]
    request: StopRequest = field(default_factory=StopRequest)

    @staticmethod
    def of(workload: Workload, attempt: int, call: Callable[[], Any], admission: Admission, is_gang: bool) -> "Run":
        key, pod_sets = workload.key, workload.pod_sets
        if not (is_gang or admission.domains):  # Reading `pod_sets` would double the cost of a job.
            return Run(key, attempt, call, pod_sets, [PodInfo(key, attempt, 0, 1, pod_sets[0].name, None)])
        places: list[tuple[str, str | None]] = []
        for assignment in admission.pod_sets:
            if assignment.domains is None:
                places += [(assignment.name, None)] * assignment.count
            for domain, count in (assignment.domains or {}).items():
                places += [(assignment.name, domain[-1])] * count
        pods = [PodInfo(key, attempt, rank, len(places), *place) for rank, place in enumerate(places)]
        return Run(key, attempt, call, pod_sets, pods)

    def number(self, admission: Admission, resources: Sequence[str]) -> None:
        """Tell each pod its devices, where the scheduler has chosen them. One that asked for none has none."""
        if placed := admission.pods:
            none = dict.fromkeys(resources, ())
            self.pods = [
                PodInfo(self.key, self.attempt, rank, len(placed), pod.pod_set, pod.host, {**none, **pod.devices})
                for rank, pod in enumerate(placed)
            ]

    def watch(self, pod: Future[Any]) -> Future[Any]:
        """Have an error of this pod stop the others."""
        pod.add_done_callback(self._stop_after_error)
        return pod

    def _stop_after_error(self, pod: Future[Any]) -> None:
        if (error := pod.exception()) is not None:
            self.request.make(error)

    def outcome(self, pods: list[Future[Any]]) -> list[Any] | Ending:
        """Wait for the pods, and return their results or STOPPED, or raise the error that ended the run."""
        errors = [error for pod in pods if (error := pod.exception()) is not None]
        results = [pod.result() for pod in pods if pod.exception() is None]
        if any(result is Ending.STOPPED for result in results):
            return self.cut_short()  # Any later errors most likely follow from the stop.
        if errors:
            self.request.make(errors[0])  # A pod's waiters can wake before its callbacks have run.
            raise self.request.result() or errors[0]
        return results

    def cut_short(self) -> Ending:
        """Return STOPPED, unless it was a pod's error that stopped the run."""
        if (cause := self.request.result()) is not None:
            raise cause
        return Ending.STOPPED


def run_in_threads(run: Run) -> list[Any] | Ending:
    pods = run.pods
    if len(pods) == 1:  # The run's own thread will do.
        result = run_pod(run.call, pods[0], run.request)
        return result if result is Ending.STOPPED else [result]
    calls = [partial(run_pod, run.call, pod, run.request) for pod in pods]
    return run.outcome([run.watch(in_thread(call, f"shunter {run.key} pod")) for call in calls])
