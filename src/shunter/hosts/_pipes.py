"""`Popen.communicate` that can be called off, for when a process out of reach keeps a pipe open."""

import os
import selectors
import subprocess
from typing import IO, Any

_CHUNK_BYTES = 2**20  # the most that a pipe holds, so one read empties it


class Pipes:
    def __init__(self, process: subprocess.Popen[Any], data: str | bytes | None) -> None:
        self._process = process
        if isinstance(data, str) and (text := _codec(process.stdin)):
            data = data.encode(*text)
        self._unsent = memoryview(data or b"").cast("B")  # type: ignore[arg-type]  # TypeError, as from `run`
        self._chunks: dict[Any, list[bytes]] = {pipe: [] for pipe in (process.stdout, process.stderr) if pipe}
        self._bell, self._bell_pull = os.pipe()

    def communicate(self) -> None:
        """Carry input and output until the pipes close or until `call_off`, and then wait for the process."""
        with selectors.PollSelector() as selector:
            selector.register(self._bell, selectors.EVENT_READ)
            for output in self._chunks:
                selector.register(output, selectors.EVENT_READ)
            if self._process.stdin is not None:
                os.set_blocking(self._process.stdin.fileno(), False)
                selector.register(self._process.stdin, selectors.EVENT_WRITE)
            called_off = False
            while len(selector.get_map()) > 1 and not called_off:
                for entry, _ in selector.select():
                    pipe: Any = entry.fileobj
                    if pipe == self._bell:
                        called_off = True
                    elif not (self._read(pipe) if pipe in self._chunks else self._write(pipe)):
                        selector.unregister(pipe)
                        pipe.close()
        self._process.wait()

    def call_off(self) -> None:
        """Have `communicate` return, with what has been written so far."""
        os.write(self._bell_pull, b"!")

    def close(self) -> None:
        os.close(self._bell)
        os.close(self._bell_pull)

    def output(self, pipe: IO[Any] | None, whole: bool) -> str | bytes | None:
        """What came through a pipe. Text that isn't `whole` may end in the middle of a character."""
        if pipe is None:
            return None
        data = b"".join(self._chunks[pipe])
        if not (text := _codec(pipe)):
            return data
        return data.decode(text[0], text[1] if whole else "replace").replace("\r\n", "\n").replace("\r", "\n")

    def _read(self, pipe: IO[Any]) -> bool:
        self._chunks[pipe].append(chunk := os.read(pipe.fileno(), _CHUNK_BYTES))
        return bool(chunk)

    def _write(self, pipe: IO[Any]) -> bool:
        try:
            self._unsent = self._unsent[os.write(pipe.fileno(), self._unsent) :]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            return False
        return bool(self._unsent)


def _codec(pipe: Any) -> tuple[str, str] | None:
    return (pipe.encoding, pipe.errors) if hasattr(pipe, "encoding") else None
