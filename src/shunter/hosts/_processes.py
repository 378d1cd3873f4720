"""A subprocess as a job: it turns the token's request into signals for the process and all that it has started."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from typing import Any

from shunter.hosts._runs import JobToken, in_thread, job_token

Command = str | Sequence[str | os.PathLike[str]]

_POLL_SECONDS = 0.01
KILL_SECONDS = 1.0  # Killed processes that are still listed after this long are zombies, which hold nothing.


def run_process(
    command: Command,
    grace_period: float,
    check: bool,
    data: str | bytes | None,
    timeout: float | None,
    options: Mapping[str, Any],
) -> subprocess.CompletedProcess[Any]:
    token = job_token()
    environment = {**(os.environ if options.get("env") is None else options["env"]), **_variables(token)}
    with subprocess.Popen(command, **{**options, "env": environment}, start_new_session=True) as process:
        output = in_thread(lambda: process.communicate(data), f"shunter {token.key} output")
        in_time = wait([output, token._request], timeout, FIRST_COMPLETED).done
        stopped = not output.done() and token.stop_requested
        _end_group(process, grace_period)
        stdout, stderr = output.result()
    if timeout is not None and not in_time:
        raise subprocess.TimeoutExpired(command, timeout, stdout, stderr)
    completed = subprocess.CompletedProcess(command, process.returncode, stdout, stderr)
    if check and not stopped:
        completed.check_returncode()
    return completed


def _variables(token: JobToken) -> dict[str, str]:
    return {f"SHUNTER_{name.upper()}": str(getattr(token, name)) for name in ("key", "attempt", "rank", "size")}


def _end_group(process: subprocess.Popen[Any], grace_period: float) -> None:
    """End what is left of a process group. A shell dies at once, so its children are waited for as well."""
    for signal_number, patience in ((signal.SIGTERM, grace_period), (signal.SIGKILL, KILL_SECONDS)):
        give_up_time = time.monotonic() + patience
        alive = _signal_group(process, signal_number)
        while alive and time.monotonic() < give_up_time:
            time.sleep(_POLL_SECONDS)
            alive = _signal_group(process, 0)
        if not alive:
            return


def _signal_group(process: subprocess.Popen[Any], signal_number: int) -> bool:
    """Return whether the group still has members."""
    process.poll()
    try:
        os.killpg(process.pid, signal_number)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass  # It has changed its user. It keeps its quota until it ends by itself.
    return True
