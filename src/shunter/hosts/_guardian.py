"""One helper process that ends the commands of this process when it dies, even of SIGKILL.

The helper reads a pipe that only this process writes to, so the kernel tells it of the death.
"""

import os
import subprocess
import sys
import threading
from typing import Any

from shunter.hosts import _family
from shunter.hosts._family import Family


class _Guardian:
    def __init__(self) -> None:
        self._lock = threading.RLock()  # With a preexec_fn, `launch` itself runs the hooks of a fork.
        self._families: dict[str, Family] = {}
        self._helper: subprocess.Popen[bytes] | None = None

    def launch(self, command: Any, **options: Any) -> subprocess.Popen[Any]:
        """Start a command while no other thread forks: `Popen` would wait on a pipe that the fork has inherited."""
        with self._lock:
            return subprocess.Popen(command, **options)

    def watch(self, family: Family) -> None:
        """Begin to guard a family, or pass on what has been learnt of it."""
        with self._lock:
            self._families[family.mark] = family
            if not self._tell(str(family)):
                self._start()

    def forget(self, family: Family) -> None:
        with self._lock:
            del self._families[family.mark]
            self._tell(family.mark)

    def dismiss_if_idle(self) -> None:
        with self._lock:
            if not self._families:
                self._dismiss()

    def _tell(self, line: str) -> bool:
        if self._helper is None or self._helper.stdin is None or self._helper.poll() is not None:
            return False
        try:
            self._helper.stdin.write(f"{line}\n".encode())
        except BrokenPipeError:
            return False
        return True

    def _start(self) -> None:
        self._dismiss()
        self._helper = subprocess.Popen(
            [sys.executable, "-I", "-S", _family.__file__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,  # out of reach of the terminal's signals
        )
        for family in self._families.values():
            self._tell(str(family))

    def _dismiss(self) -> None:
        if self._helper is not None:
            with self._helper:
                self._helper.kill()
            self._helper = None

    def _leave_to_parent(self) -> None:
        """A fork that kept the pipe open would hide its parent's death."""
        if self._helper is not None and self._helper.stdin is not None:
            self._helper.stdin.close()
            self._helper.returncode = 0  # It is no child of the fork's.
        self._lock, self._families, self._helper = threading.RLock(), {}, None


guardian = _Guardian()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: guardian._lock.acquire(),
        after_in_parent=lambda: guardian._lock.release(),
        after_in_child=guardian._leave_to_parent,
    )
