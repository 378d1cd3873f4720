"""The snapshots of a dispatcher and of a federation: a line of text, a SHA-256, and a MessagePack body."""

import hashlib
from abc import ABC, abstractmethod
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import msgspec

from shunter._arguments import checked
from shunter._core.snapshots import write_atomically
from shunter.errors import InvalidInputError

_VERSION = 1
_DIGEST_BYTES = 32


class Saving(ABC):
    _KIND: ClassVar[str]
    _SAVED: ClassVar[type[msgspec.Struct]]

    @abstractmethod
    def _capture(self) -> Any: ...

    @classmethod
    @abstractmethod
    def _rebuild(cls, saved: Any) -> Self: ...

    def snapshot(self) -> bytes:
        """The whole state. `restore` makes of it one that decides the same from then on."""
        body = msgspec.msgpack.encode(self._capture())
        return f"shunter {self._KIND} {_VERSION}\n".encode() + hashlib.sha256(body).digest() + body

    @classmethod
    def restore(cls, data: bytes | bytearray | memoryview) -> Self:
        """Open a snapshot. One that is truncated, corrupt or from a newer release raises InvalidInputError."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise InvalidInputError(f"a snapshot is bytes, not {type(data).__name__}; load takes a path")
        title, _, rest = bytes(data).partition(b"\n")
        kind, _, version = title.rpartition(b" ")
        if kind != f"shunter {cls._KIND}".encode():
            raise InvalidInputError(f"this is not the snapshot of a {cls._KIND}: it starts with {title[:24]!r}")
        if version != str(_VERSION).encode():
            raise InvalidInputError(f"the snapshot has format version {version[:8]!r}; this shunter reads {_VERSION}")
        digest, body = rest[:_DIGEST_BYTES], rest[_DIGEST_BYTES:]
        if hashlib.sha256(body).digest() != digest:
            raise InvalidInputError("the snapshot is truncated or corrupt: its checksum doesn't match its contents")
        try:
            return cls._rebuild(msgspec.msgpack.decode(body, type=cls._SAVED))
        except (msgspec.DecodeError, LookupError) as error:
            raise InvalidInputError(f"the snapshot is malformed, or from a newer release: {error}") from error

    def save(self, path: str | PathLike[str]) -> None:
        """Write a snapshot to a file, atomically."""
        write_atomically(path, self.snapshot())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open a file that `save` wrote."""
        return checked(str(path), cls.restore, Path(path).read_bytes())
