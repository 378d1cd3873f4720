"""The handle that a caller keeps of a job."""

from collections.abc import Generator
from concurrent.futures import Future
from typing import Any, TypeVar

from shunter.hosts._runs import Run

T = TypeVar("T")


class JobFuture(Future[T]):
    """A job's future, which can also be awaited. `cancel` works until it is done: a running job is asked to stop."""

    def __init__(self, key: str) -> None:
        super().__init__()
        self.key = key
        self._run: Run | None = None

    def running(self) -> bool:
        return self._run is not None and not self.done()

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio

        return asyncio.wrap_future(self).__await__()

    def _resolve(self, result: Any = None, error: BaseException | None = None) -> None:
        if self.set_running_or_notify_cancel():
            if error is None:
                self.set_result(result)
            else:
                self.set_exception(error)
