"""The recorder, with a journal for its log.

A call is made in memory first, since only then is it known to be valid, and is then committed. If that fails, the
memory is rebuilt from the file. So every call that the recorder knows is durable, and there is no second list of them.
"""

import contextlib
import json
import threading
import warnings
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from os import PathLike
from typing import Any, TypeVar

from msgspec import Struct

from shunter._arguments import checked
from shunter.durable._journal import Journal
from shunter.errors import InvalidInputError, ShunterError, ShunterWarning, StateError
from shunter.kube.recorder import Recorder, _plain
from shunter.kube.replay import LOG_VERSION, Replayer
from shunter.model import validation
from shunter.model.config import Config
from shunter.model.config_reader import to_config
from shunter.model.wording import show
from shunter.scheduler import Scheduler

T = TypeVar("T")

_to_json = json.JSONEncoder(separators=(",", ":"), default=_plain, check_circular=False).encode


class Reconciliation(Struct, frozen=True):
    """What `reconcile` found, by key."""

    finished: list[str]  # had ended, and are forgotten
    requeued: list[str]  # held quota but don't run, and wait again
    to_stop: list[str]  # run, but are being evicted: stop each, then `release` it
    strays: list[str]  # run, but hold no quota: stop each, and report nothing


class DurableScheduler(Recorder):
    """A Scheduler that is kept in the file at `path`, which is created or recovered.

    When a call returns, it is on disk. If it can't be written, it raises OSError and has changed nothing. `config`
    counts only for a new file.
    """

    def __init__(self, path: str | PathLike[str], config: Config | Mapping[str, Any] | None = None) -> None:
        if not isinstance(path, str | PathLike):
            raise InvalidInputError(f"path: expected the path of a file, got {show(path)}")
        wanted = to_config(config)
        self._busy = threading.Lock()  # Writing lets other threads in, which the core's own guard wouldn't see.
        self._lines: list[str] = []  # made in memory, and not yet committed
        self._needs_sync = self._has_decided = self._replaying = False
        self._depth = 0  # of `batch` blocks
        self._journal = Journal(path)
        try:
            if batches := self._journal.read():
                self._replay(batches)
                self._journal.drop_tail()
            else:
                Scheduler.__init__(self, wanted)
                self._journal.rewrite(self._opening_line())
            self._journal.sync()  # Its last process may have died before it could.
            if config is not None and wanted != self.config:
                warnings.warn(f"{path} keeps the config that it was made with", ShunterWarning, stacklevel=2)
        except BaseException:
            self._journal.close()
            raise

    @contextlib.contextmanager
    def batch(self) -> Iterator[None]:
        """Write the block's calls together, with one sync, when it ends or a cycle in it decides something.

        They are safe only then. If that write fails, all of them are undone.
        """
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            if self._lines and not self._depth:
                self._guarded(self._commit)

    def reconcile(self, running: Iterable[str], finished: Iterable[str] = ()) -> Reconciliation:
        """After a restart, say which jobs really run and which have ended for good. Other admitted ones wait again."""
        alive, ended = checked("running", _keys, running), checked("finished", _keys, finished)
        if both := [key for key in ended if key in alive]:
            raise InvalidInputError(f"workload {both[0]!r} can't be both running and finished")
        found = Reconciliation([key for key in ended if key in self], [], [], [])
        with self.batch():
            for key in found.finished:
                self.finish(key)
            for key in self.keys("running"):
                if key not in alive:
                    self.evict(key)
            for key in self.keys("stopping"):
                if key not in alive:
                    self.release(key)
                (found.to_stop if key in alive else found.requeued).append(key)
        found.strays.extend(key for key in alive if key not in self or self.state(key) not in ("running", "stopping"))
        return found

    def close(self) -> None:
        """Compact the file and unlock it. Queries still work afterwards."""
        if not self._journal.closed:
            self._guarded(self._close)

    def check_invariants(self) -> None:
        """Also check that the file gives this very state. Slow; for tests."""
        super().check_invariants()
        if not (self._lines or self._journal.closed):
            replayer = Replayer()
            for line in self._journal.path.read_bytes().splitlines():
                replayer.feed(json.loads(line))
            assert replayer.scheduler.snapshot() == self.snapshot(), "the file and the memory differ"

    def _record(self, call: Callable[[], T], op: str, **fields: object) -> T:
        if self._replaying:
            return call()
        return self._guarded(partial(self._make, partial(super()._record, call, op, **fields)))

    def _write(self, event: dict[str, object]) -> None:
        self._lines.append(_to_json(event))
        self._has_decided |= bool(event.get("expect"))
        # Nobody acts on a cycle that has decided nothing, so a power cut may as well take it.
        self._needs_sync |= event.get("expect") != {} or event["op"] not in ("cycle", "settle")

    def _guarded(self, action: Callable[[], T]) -> T:
        if self._journal.closed:
            raise StateError(f"{self._journal.path} has been closed, or this is a fork of the process that opened it")
        if not self._busy.acquire(blocking=False):
            raise StateError("the Scheduler is in the middle of another call; it serves one thread")
        try:
            return action()
        finally:
            self._busy.release()

    def _make(self, call: Callable[[], T]) -> T:
        n_earlier = len(self._lines)
        try:
            result = call()
        except ShunterError:
            raise  # It has changed nothing.
        except BaseException:  # Such as Ctrl-C, which may have left it half made.
            self._roll_back(self._lines[:n_earlier])
            raise
        if self._has_decided or not self._depth:
            self._commit()
        return result

    def _commit(self) -> None:
        try:
            self._journal.append(_joined(self._lines), self._needs_sync)
            self._lines, self._needs_sync, self._has_decided = [], False, False
        except BaseException:
            self._roll_back([])
            raise
        if self._journal.is_long:
            self._compact()

    def _compact(self) -> None:
        with contextlib.suppress(OSError):  # The long file is as good, and a full disk shows at the next call.
            self._journal.rewrite(self._opening_line())
            self._journal.sync()

    def _close(self) -> None:
        with contextlib.closing(self._journal):
            if self._lines:
                self._commit()
            if self._journal.has_news:
                self._compact()

    def _roll_back(self, kept: list[str]) -> None:
        """Return to the state of the file and of these lines of a batch."""
        self._lines, self._needs_sync, self._has_decided = kept, bool(kept), False
        try:
            self._journal.drop_tail()
            self._replay([*self._journal.read(), _joined(kept)])
        except BaseException:
            self._lines = []
            self._journal.close()  # The memory can't be trusted, so nothing more may be written.
            raise

    def _opening_line(self) -> bytes:
        event = {"op": "configure", "version": LOG_VERSION, "snapshot": b64encode(self.snapshot()).decode()}
        return _joined([_to_json(event)])

    def _replay(self, batches: list[bytes]) -> None:
        opening, *lines = b"".join(batches).splitlines()
        replayer, self._replaying = Replayer(self), True
        try:
            start = json.loads(opening)
            if start["version"] > LOG_VERSION:
                raise InvalidInputError(f"its version {start['version']} is newer than this release")
            self._become(b64decode(start["snapshot"]))
            for event in map(json.loads, lines):
                result = replayer.feed(event) or {}
                decided = {name: member for name, member in result.items() if member}
                if "expect" in event and json.loads(_to_json(decided)) != event["expect"]:
                    raise InvalidInputError(
                        "this release decides otherwise than the one that wrote it; open and close it once with that"
                    )
        except (ShunterError, ValueError, LookupError) as error:
            raise InvalidInputError(f"{self._journal.path} can't be recovered: {error}") from error
        finally:
            self._replaying = False


def _joined(lines: list[str]) -> bytes:
    return "\n".join([*lines, ""]).encode()


def _keys(value: Any) -> dict[str, None]:
    if isinstance(value, set | frozenset | Mapping):
        value = sorted(map(validation.text, value))
    return dict.fromkeys(validation.tuple_of(validation.text, value))
