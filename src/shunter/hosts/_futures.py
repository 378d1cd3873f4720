"""The handle that a caller keeps of a job."""

from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

from shunter.hosts._runs import Run

T = TypeVar("T")


class _Owner(Protocol):
    def _withdraw(self, future: "JobFuture[Any]") -> None: ...

    def _refuse_to_wait_in_locked(self) -> None: ...


class JobFuture(Future[T]):
    """A job's future, which can also be awaited. `cancel` works until it is done: a running job is asked to stop."""

    def __init__(self, key: str, owner: _Owner | None = None) -> None:
        super().__init__()
        self.key = key
        self._owner = owner  # until it is resolved
        self._run: Run | None = None
        self._is_watched = False

    def cancel(self) -> bool:
        """Take the job out of its queue, or ask it to stop. Returns False if it has ended already."""
        self._watch()
        return super().cancel()

    def add_done_callback(self, fn: Callable[[Future[T]], object]) -> None:
        """Have `fn(future)` called when the job is done or cancelled."""
        self._watch()
        super().add_done_callback(fn)

    def running(self) -> bool:
        """Whether the job runs now. One that was preempted, and waits again, doesn't."""
        return self._run is not None and not self.done()

    def result(self, timeout: float | None = None) -> T:
        """Wait for the job, and return its result or raise its error."""
        self._check_wait(timeout)
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """Wait for the job, and return its error or None."""
        self._check_wait(timeout)
        return super().exception(timeout)

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio

        return asyncio.wrap_future(self).__await__()

    def _check_wait(self, timeout: float | None) -> None:
        if timeout is None and (owner := self._owner) is not None and not self.done():
            owner._refuse_to_wait_in_locked()

    def _watch(self) -> None:
        """Have the runner hear of a cancellation before any other callback. Most futures never need that."""
        if not self._is_watched:
            super().add_done_callback(JobFuture._withdraw_if_cancelled)  # type: ignore[arg-type]
            self._is_watched = True

    def _withdraw_if_cancelled(self) -> None:
        if (owner := self._owner) is not None and self.cancelled():
            owner._withdraw(self)

    def _resolve(self, result: Any = None, error: BaseException | None = None) -> None:
        self._owner = None
        if self.set_running_or_notify_cancel():
            if error is None:
                self.set_result(result)
            else:
                self.set_exception(error)
