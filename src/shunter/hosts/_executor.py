"""The standard executor's interface to a runner."""

from collections.abc import Callable, Mapping
from concurrent import futures
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

from shunter.errors import StateError

T = TypeVar("T")


class JobExecutor(Executor):
    """Submits with fixed options. Its `shutdown` concerns only its own jobs, and leaves the runner running."""

    def __init__(self, submit: Callable[[Callable[..., Any], tuple[Any, ...], Mapping[str, Any]], Future[Any]]) -> None:
        self._submit = submit
        self._futures: set[Future[Any]] = set()
        self._closed = False

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        if self._closed:
            raise StateError("a job can't be submitted, because this executor has been shut down")
        future = self._submit(fn, args, kwargs)
        self._futures.add(future)
        future.add_done_callback(self._futures.discard)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._closed = True
        unfinished = self._futures.copy()
        for future in unfinished:
            if cancel_futures and not future.running():
                future.cancel()
        if wait:
            futures.wait(unfinished)
