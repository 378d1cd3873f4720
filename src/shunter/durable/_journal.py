"""A locked file that grows by whole batches of lines.

Each batch ends with a commit line, which has the CRC-32 of all batches so far. Batches hold compact JSON, so the spaces
of a commit line occur nowhere else. What follows the last commit is a write that was cut short, and was never
acknowledged, unless it shows part of a commit line where there should be none.
"""

import contextlib
import fcntl
import os
import re
import time
import weakref
import zlib
from io import FileIO
from os import PathLike
from pathlib import Path

from shunter.errors import InvalidInputError, StateError

_COMMIT = re.compile(rb'\{"op": "commit", "crc": \d+\}\n')
_PART_OF_A_COMMIT = re.compile(rb'"op": "commit"|"crc": \d')
_MIN_GROWTH_BYTES = 2**20
_LOCK_SECONDS = 0.5  # A command that a killed host was starting has its lock until the command is executed.

_open_files: weakref.WeakSet[FileIO] = weakref.WeakSet()


class Journal:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).resolve()
        self._draft = self.path.with_name(f".{self.path.name}.draft")
        self._file = self._lock(self.path)
        self._size = self._crc = 0  # of what is committed
        self._size_limit = 0
        self._is_named = False  # whether the folder's entry is known to be on disk
        self.has_news = False  # since it was last rewritten

    @property
    def closed(self) -> bool:
        return self._file.closed

    @property
    def is_long(self) -> bool:
        return self._size > self._size_limit

    def close(self) -> None:
        self._file.close()

    def read(self) -> list[bytes]:
        """Return the committed batches, having checked the whole file. Changes nothing in it."""
        self._file.seek(0)
        data = self._file.readall()
        batches, size, crc = [], 0, 0
        for commit in _COMMIT.finditer(data):
            batches.append(data[size : commit.start()])
            if commit[0] != _commit_line(crc := zlib.crc32(batches[-1], crc)):
                raise self._damaged(size)
            size = commit.end()
        lines, line_feed, rest = data[size:].rpartition(b"\n")
        is_cut_commit = _commit_line(zlib.crc32(lines + line_feed, crc)).startswith(rest)
        if (data and not size) or _PART_OF_A_COMMIT.search(lines if is_cut_commit else data[size:]):
            raise self._damaged(size)
        self._size, self._crc, self.has_news = size, crc, len(batches) > 1
        self._allow_growth(len(batches[0]) if batches else 0)
        return batches

    def drop_tail(self) -> None:
        """Cut off what isn't committed."""
        self._file.truncate(self._size)

    def append(self, batch: bytes, sync: bool) -> None:
        """After an error, call `drop_tail`."""
        crc = zlib.crc32(batch, self._crc)
        size = self._size + _write(self._file, batch + _commit_line(crc), self._size)
        if sync:
            self.sync()
        self._size, self._crc, self.has_news = size, crc, True

    def sync(self) -> None:
        _sync(self._file.fileno())
        if not self._is_named:
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
            self._is_named = True

    def rewrite(self, batch: bytes) -> None:
        """Replace all batches with one that says the same. After an error the file is as it was."""
        self._allow_growth(self._size)  # A failure isn't repeated at every call.
        draft, crc = self._lock(self._draft), zlib.crc32(batch)
        try:
            os.fchmod(draft.fileno(), os.fstat(self._file.fileno()).st_mode)
            draft.truncate(0)
            size = _write(draft, batch + _commit_line(crc), 0)
            _sync(draft.fileno())
            self._is_named = False
            os.replace(self._draft, self.path)
        finally:  # Ctrl-C can come on either side of the renaming.
            if _is_at(draft, self.path):
                self._file, draft, self._size, self._crc, self.has_news = draft, self._file, size, crc, False
                self._allow_growth(size)
            else:
                self._draft.unlink(missing_ok=True)
            draft.close()

    def _allow_growth(self, size: int) -> None:
        """Doubling keeps the cost of rewriting, over all calls, in proportion to their number."""
        self._size_limit = size + max(size, _MIN_GROWTH_BYTES)

    def _lock(self, path: Path) -> FileIO:
        give_up_time = time.monotonic() + _LOCK_SECONDS
        while True:
            with contextlib.ExitStack() as stack:
                file = stack.enter_context(FileIO(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+"))
                _open_files.add(file)
                if not path.is_file():
                    raise InvalidInputError(f"{path} is not a regular file")
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    if time.monotonic() < give_up_time:
                        time.sleep(0.01)
                        continue
                    raise StateError(f"{self.path} is open in another scheduler; close that, or end it") from None
                if _is_at(file, path):  # Otherwise its last holder has just rewritten it.
                    stack.pop_all()
                    return file

    def _damaged(self, good_bytes: int) -> InvalidInputError:
        if not good_bytes:
            return InvalidInputError(f"{self.path} is not a durable scheduler's file, or its beginning is damaged")
        return InvalidInputError(
            f"{self.path} is damaged after byte {good_bytes}; restore a copy, or give up all later calls by cutting "
            f"it there: truncate -s {good_bytes}"
        )


def _commit_line(crc: int) -> bytes:
    return b'{"op": "commit", "crc": %d}\n' % crc


def _is_at(file: FileIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def _write(file: FileIO, data: bytes, offset: int) -> int:
    written = 0
    while written < len(data):
        written += os.pwrite(file.fileno(), memoryview(data)[written:], offset + written)
    return written


def _sync(descriptor: int) -> None:
    if hasattr(fcntl, "F_FULLFSYNC"):  # On macOS, nothing less reaches the disk.
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fdatasync(descriptor)


def _close_in_fork() -> None:
    """A fork shares its parent's locks, and would keep them after the parent has died."""
    for file in _open_files:
        file.close()


os.register_at_fork(after_in_child=_close_in_fork)
