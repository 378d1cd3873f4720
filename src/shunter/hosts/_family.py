"""Finds and ends all that a command has started. Run as a program, it does so for a host that has died.

A family is a command's process group and, on Linux, every younger process that has inherited the command's mark in its
environment, which finds those that have left the group. The program runs without site-packages, so this module imports
only the standard library.
"""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator

MARK_VARIABLE = "SHUNTER_RUN"
KILL_SECONDS = 1.0  # Killed processes that are still listed after this long are stuck in the kernel, or zombies.

_POLL_SECONDS = 0.02
_HAS_PROC = sys.platform == "linux" and os.path.exists("/proc/self/stat")
_STATE, _GROUP, _THREADS, _BIRTH = 0, 2, 17, 19  # fields of /proc/PID/stat, after the name


class Family:
    def __init__(self, mark: str, grace_period: float, group: int = 0, born: int = 0) -> None:
        self.mark = mark
        self.grace_period = grace_period
        self.group = group  # 0 until the command has started
        self.born = born  # in clock ticks since boot; no member is older

    def __str__(self) -> str:
        return f"{self.mark} {self.grace_period} {self.group} {self.born}"

    def end(self) -> None:
        """Send SIGTERM, and after the grace period SIGKILL. A shell dies at once, so its children are waited for."""
        if not self._signal(signal.SIGTERM):
            return
        for signal_number, patience in ((0, self.grace_period), (signal.SIGKILL, KILL_SECONDS)):
            give_up_time = time.monotonic() + patience
            while time.monotonic() < give_up_time:
                if not self._signal(signal_number):
                    return
                time.sleep(_POLL_SECONDS)

    def _signal(self, signal_number: int) -> bool:
        """Return whether anyone was left to signal."""
        found = False
        for target in set(self._targets()):
            try:
                (os.killpg if target < 0 else os.kill)(abs(target), signal_number)
            except ProcessLookupError:
                continue
            except PermissionError:
                pass  # It has changed its user. It keeps its quota until it ends by itself.
            found = True
        return found

    def _targets(self) -> Iterator[int]:
        """The living members. As for kill(2), a negative number is a group."""
        if not _HAS_PROC:
            yield from [-self.group] if self.group else []
            return
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):  # It has gone, or is another user's.
                fields = _status(pid)
                if fields[_STATE] == b"Z" and fields[_THREADS] == b"1":
                    continue
                if self.group and int(fields[_GROUP]) == self.group:
                    yield -self.group
                elif int(fields[_BIRTH]) >= self.born and self.mark.encode() in _read(pid, "environ"):
                    yield int(pid)


def birth_of(pid: int) -> int:
    try:
        return int(_status(str(pid))[_BIRTH])
    except OSError:
        return 0


def _status(pid: str) -> list[bytes]:
    if fields := _read(pid, "stat").rpartition(b")")[2].split():
        return fields
    raise ProcessLookupError


def _read(pid: str, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.readall()


def _guard() -> None:
    """Each line of input is a family, or the mark alone of one that has ended. The input ends when the host does."""
    for signal_number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    families = {}
    for line in sys.stdin:
        mark, *rest = line.split()
        if rest:
            families[mark] = Family(mark, float(rest[0]), int(rest[1]), int(rest[2]))
        else:
            families.pop(mark, None)
    if any(not family.group for family in families.values()):
        time.sleep(0.2)  # A command shows its mark only once it has been executed.
    for family in families.values():
        threading.Thread(target=family.end).start()


if __name__ == "__main__":
    _guard()
