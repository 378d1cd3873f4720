"""Threads for runs. Starting one costs more than all the rest of a job, so an idle one is used again."""

import contextvars
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

_IDLE_SECONDS = 5.0


class Threads:
    """Every call gets a thread at once, and context variables of its own. It takes no lock."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], None], str] | None] = SimpleQueue()
        self._spare: list[None] = []  # one entry for each idle thread that no call is on its way to
        self._all: set[threading.Thread] = set()

    def start(self, call: Callable[[], None], name: str) -> None:
        """Raises RuntimeError if the system has no thread to give."""
        if not self._take_spare():
            thread = threading.Thread(target=self._serve, daemon=True)
            thread.start()
            self._all.add(thread)
        self._calls.put((call, name))

    def close(self) -> None:
        """End the threads, whose calls must have done their work."""
        threads = list(self._all)
        for _ in threads:
            self._calls.put(None)
        for thread in threads:
            thread.join()

    def _take_spare(self) -> bool:
        try:
            self._spare.pop()
        except IndexError:
            return False
        return True

    def _serve(self) -> None:
        thread = threading.current_thread()
        while True:
            try:
                work = self._calls.get(timeout=_IDLE_SECONDS)
            except Empty:
                if self._take_spare():
                    break
                continue
            if work is None:
                break
            thread.name = work[1]
            contextvars.Context().run(work[0])
            del work  # An idle thread keeps no job's arguments or result alive.
            self._spare.append(None)
        self._all.discard(thread)
