"""A `SchedulingQueue` with a clock and a `get` that sleeps, for threads and for asyncio.

Each change rouses one sleeper, and a `get` that returns rouses the next. So whenever anyone sleeps, one of them has
seen the latest items and deadline, and the cost of a call doesn't grow with the number of consumers.
"""

import asyncio
import math
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from datetime import timedelta
from time import monotonic
from typing import Any

from shunter.errors import InvalidInputError, StateError
from shunter.queue import QueueCounts, QueueItem, QueueStats, SchedulingQueue

__all__ = ["AsyncQueue", "BlockingQueue"]


def _give_up_time(timeout: float | timedelta | None) -> float:
    if timeout is None:
        return math.inf
    if isinstance(timeout, timedelta):
        timeout = timeout.total_seconds()
    if not isinstance(timeout, int | float) or not timeout >= 0:
        raise InvalidInputError(f"timeout must be None, or zero or more seconds, not {timeout!r}")
    return monotonic() + timeout


class _ClockedQueue(ABC):
    """The calls of `SchedulingQueue`, without their `now`."""

    def __init__(
        self,
        *,
        initial_backoff: float = 1.0,
        max_backoff: float = 10.0,
        max_unschedulable: float = 300.0,
        pop_from_backoff: bool = True,
    ) -> None:
        self._queue = SchedulingQueue(
            initial_backoff=initial_backoff,
            max_backoff=max_backoff,
            max_unschedulable=max_unschedulable,
            pop_from_backoff=pop_from_backoff,
        )
        self._lock = threading.RLock()  # Re-entrant, because a payload's __del__ may use the queue.
        self._closed = False
        self._prepare_sleep()

    def add(self, key: str, priority: int = 0, *, payload: Any = None, gated: bool = False) -> None:
        """Add an item. Raises `StateError` once the queue is closed."""
        with self._lock:
            if self._closed:
                raise StateError(f"item {key!r} can't be added, because the queue is closed")
            self._queue.add(key, priority, monotonic(), payload=payload, gated=gated)
            self._rouse_one()

    def update(self, key: str, priority: int) -> None:
        """Change an item's priority, wherever it is. An unknown key raises KeyError."""
        self._change(lambda: self._queue.update(key, priority))

    def ungate(self, key: str) -> None:
        """Move a gated item to `active`."""
        self._change(lambda: self._queue.ungate(key))

    def delete(self, key: str) -> None:
        """Forget an item, wherever it is."""
        self._change(lambda: self._queue.delete(key))

    def done(self, key: str) -> None:
        """Forget an item in flight."""
        with self._lock:
            self._queue.done(key)

    def reject(self, key: str, reasons: Iterable[str]) -> None:
        """Park an item in flight until a wake names one of the reasons. With none, this is `fail`."""
        self._change(lambda: self._queue.reject(key, reasons, monotonic()))

    def fail(self, key: str) -> None:
        """Report an error for an item in flight, which then sits out its whole backoff."""
        self._change(lambda: self._queue.fail(key, monotonic()))

    def wake(self, reasons: Iterable[str] | None = None, *, limit: int | None = None) -> None:
        """Requeue the unschedulable items that have one of the reasons, or all for None; at most `limit`."""
        self._change(lambda: self._queue.wake(reasons, monotonic(), limit=limit))

    def activate(self, key: str) -> None:
        """Move an item that is backing off or unschedulable to `active`."""
        self._change(lambda: self._queue.activate(key))

    def close(self) -> None:
        """Make every `get`, sleeping or yet to come, return None. Items stay, and can still be reported on."""
        with self._lock:
            self._closed = True
            self._rouse_one()

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._closed

    def counts(self) -> QueueCounts:
        """Return how many items are in each place."""
        with self._lock:
            return self._queue.counts()

    def stats(self) -> QueueStats:
        """Return how many items have entered each place and been taken, by where they came from."""
        with self._lock:
            return self._queue.stats()

    def check_invariants(self) -> None:
        """Audit all derived state, raising AssertionError at a fault. For tests."""
        with self._lock:
            self._queue.check_invariants()

    def __len__(self) -> int:
        return len(self._queue)

    def __contains__(self, key: object) -> bool:
        return key in self._queue

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {'closed' if self._closed else 'open'} {self._queue!r}>"

    def _change(self, call: Callable[[], None]) -> None:
        with self._lock:
            call()
            self._rouse_one()

    def _poll(self, give_up_time: float) -> QueueItem | float | None:
        """Return an item, or the seconds to sleep before asking again, or None if closed."""
        if self._closed:
            return None
        now = monotonic()
        # Only when due: while a gated item is overdue, every flush counts as a wake for the items in flight.
        if self._next_deadline() <= now:
            self._queue.flush(now)
        if item := self._queue.pop(now):
            return item
        if now >= give_up_time:
            raise TimeoutError(f"no item became available in {self._queue!r}")
        return min(self._next_deadline() - now, give_up_time - now, threading.TIMEOUT_MAX)

    def _next_deadline(self) -> float:
        deadline = self._queue.next_deadline()
        return math.inf if deadline is None else deadline

    @abstractmethod
    def _prepare_sleep(self) -> None: ...

    @abstractmethod
    def _rouse_one(self) -> None: ...


class BlockingQueue(_ClockedQueue):
    """A `SchedulingQueue` for any number of threads. Iterating over it calls `get` until it is closed."""

    def get(self, timeout: float | timedelta | None = None) -> QueueItem | None:
        """Wait for an item and put it in flight. Returns None once closed; raises `TimeoutError` after `timeout`."""
        give_up_time = _give_up_time(timeout)
        with self._lock:
            try:
                while isinstance(found := self._poll(give_up_time), float):
                    self._changed.wait(found)
                return found
            finally:
                self._rouse_one()

    def __iter__(self) -> Iterator[QueueItem]:
        return iter(self.get, None)

    def _prepare_sleep(self) -> None:
        self._changed = threading.Condition(self._lock)

    def _rouse_one(self) -> None:
        self._changed.notify()


class AsyncQueue(_ClockedQueue):
    """A `SchedulingQueue` for the tasks of one event loop. `async for` calls `get` until it is closed."""

    async def get(self, timeout: float | timedelta | None = None) -> QueueItem | None:
        """Like `BlockingQueue.get`. A call that is cancelled has taken no item."""
        give_up_time = _give_up_time(timeout)
        try:
            while isinstance(found := self._poll(give_up_time), float):
                await self._sleep(found)
            return found
        finally:
            self._rouse_one()

    async def __aiter__(self) -> AsyncIterator[QueueItem]:
        while item := await self.get():
            yield item

    async def _sleep(self, seconds: float) -> None:
        roused = asyncio.Event()
        timer = asyncio.get_running_loop().call_later(seconds, roused.set)
        self._sleepers[roused] = None
        try:
            await roused.wait()
        finally:
            timer.cancel()
            self._sleepers.pop(roused, None)

    def _prepare_sleep(self) -> None:
        self._sleepers: OrderedDict[asyncio.Event, None] = OrderedDict()

    def _rouse_one(self) -> None:
        if self._sleepers:
            roused, _ = self._sleepers.popitem(last=False)
            roused.set()
