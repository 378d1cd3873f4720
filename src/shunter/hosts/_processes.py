"""A subprocess as a job: it turns the token's request into signals for the process and all that it has started."""

import contextlib
import os
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from typing import Any

from shunter.errors import InvalidInputError
from shunter.hosts._family import MARK_VARIABLE, Family, birth_of
from shunter.hosts._guardian import guardian
from shunter.hosts._machine import CUDA_VARIABLE, cuda_devices
from shunter.hosts._pipes import Pipes
from shunter.hosts._runs import JobToken, in_thread, job_token

Command = str | Sequence[str | os.PathLike[str]]


def popen_options(options: Mapping[str, Any], has_input: bool, capture_output: bool) -> dict[str, Any]:
    """Complete the caller's options for `Popen`, or refuse them."""
    group = options.get("process_group")
    new_session = options.get("start_new_session", group is None)
    if group not in (None, 0) or bool(new_session) == (group == 0):
        given = ", ".join(
            f"{name}={options[name]!r}" for name in options.keys() & {"start_new_session", "process_group"}
        )
        raise InvalidInputError(
            f"{given}: a command is stopped through a process group of its own; pass start_new_session=True, which is "
            "the default, or else process_group=0"
        )
    if has_input and options.get("stdin") not in (None, subprocess.PIPE):
        raise InvalidInputError("stdin and input may not both be used")
    outputs = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} if capture_output else {}
    stdin = subprocess.PIPE if has_input else options.get("stdin", subprocess.DEVNULL)
    return {**outputs, **options, "stdin": stdin, "start_new_session": new_session}


def run_process(
    command: Command,
    grace_period: float,
    check: bool,
    data: str | bytes | None,
    timeout: float | None,
    options: Mapping[str, Any],
) -> subprocess.CompletedProcess[Any]:
    token = job_token()
    family = Family(os.urandom(12).hex(), grace_period, born=birth_of(os.getpid()))
    environment = _environment(options.get("env"), token, family)
    with contextlib.ExitStack() as stack:
        stack.callback(guardian.forget, family)
        guardian.watch(family)  # First, since this process may be killed at any moment.
        process = stack.enter_context(guardian.launch(command, **{**options, "env": environment}))
        try:
            family.group, family.born = process.pid, birth_of(process.pid)
            guardian.watch(family)
            pipes = stack.enter_context(contextlib.closing(Pipes(process, data)))
            ended = in_thread(pipes.communicate, f"shunter {token.key} output")
            in_time = wait([ended, token._request], timeout, FIRST_COMPLETED).done
            whole = ended.done()
            stopped = not whole and token.stop_requested
        finally:
            family.end()
        process.wait()
        pipes.call_off()
        ended.result()
        stdout, stderr = pipes.output(process.stdout, whole), pipes.output(process.stderr, whole)
    if timeout is not None and not in_time:
        raise subprocess.TimeoutExpired(command, timeout, stdout, stderr)
    completed = subprocess.CompletedProcess(command, process.returncode, stdout, stderr)
    if check and not stopped:
        completed.check_returncode()
    return completed


def _environment(given: Mapping[str, str] | None, token: JobToken, family: Family) -> dict[str, str]:
    variables = dict(os.environ if given is None else given)
    variables |= {f"SHUNTER_{name.upper()}": str(getattr(token, name)) for name in ("key", "attempt", "rank", "size")}
    if (gpus := cuda_devices(token.devices)) is not None:
        variables[CUDA_VARIABLE] = gpus
    # A runner that is itself a job passes its own mark on.
    variables[MARK_VARIABLE] = f"{os.environ.get(MARK_VARIABLE, '')} {family.mark}".lstrip()
    return variables
