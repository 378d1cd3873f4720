import os
import signal
import subprocess
import sys
from concurrent.futures import wait

import pytest
from job_control import PATIENCE, until

from shunter import InvalidInputError, PodSet

ALL = {"queue": "a", "requests": {"gpu": 8}}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows who has left a process group")


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def started(runner, folder, first_attempt):
    """Submit a script that does `first_attempt`, which has to write a process ID to the file `pid`."""
    script = f'if [ "$SHUNTER_ATTEMPT" = 1 ]; then {first_attempt}; fi; echo "attempt $SHUNTER_ATTEMPT"'
    future = runner.submit_process(["sh", "-c", script], cwd=folder, capture_output=True, text=True, **ALL)
    return future, pid_in(folder / "pid")


def pid_in(path):
    return until(lambda: path.exists() and path.read_text().strip())


def test_input_output_and_environment(runner):
    options = {"input": "in ", "capture_output": True, "text": True, "env": {**os.environ, "WORD": "rank"}}
    command = 'cat; echo "$WORD $SHUNTER_RANK/$SHUNTER_SIZE of $SHUNTER_KEY"'
    future = runner.submit_process(command, shell=True, queue="a", requests=PodSet({"gpu": 1}, 2), key="k", **options)
    assert [done.stdout for done in future.result(PATIENCE)] == ["in rank 0/2 of k\n", "in rank 1/2 of k\n"]


def test_a_failing_command_raises_unless_check_is_off(runner):
    with pytest.raises(subprocess.CalledProcessError):
        runner.submit_process(["false"], **ALL).result(PATIENCE)
    assert runner.submit_process(["false"], check=False, **ALL).result(PATIENCE).returncode == 1


def test_a_command_that_cannot_start_fails_its_future(runner, tmp_path):
    assert isinstance(runner.submit_process([tmp_path / "missing"], **ALL).exception(PATIENCE), FileNotFoundError)


@pytest.mark.parametrize(
    ("first_attempt", "saves"),
    [
        pytest.param("trap 'touch saved; exit 0' TERM; echo $$ > pid; sleep 100 & wait", True, id="exits on SIGTERM"),
        pytest.param("trap '' TERM; echo $$ > pid; sleep 100", False, id="ignores SIGTERM"),
        pytest.param("sh -c 'trap \"\" TERM; echo $$ > pid; sleep 100' >&- 2>&- & wait", False, id="its child does"),
    ],
)
def test_a_victim_is_gone_before_its_preemptor_starts_and_then_runs_again(runner, tmp_path, first_attempt, saves):
    victim, pid = started(runner, tmp_path, first_attempt)
    assert runner.submit(is_alive, pid, priority=1, **ALL).result(PATIENCE) is False
    assert victim.result(PATIENCE).stdout == "attempt 2\n"
    assert (tmp_path / "saved").exists() == saves


def test_a_process_that_cannot_be_signalled_keeps_its_quota_until_it_ends(runner, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    victim, _ = started(runner, tmp_path, "echo $$ > pid; until [ -e go ]; do sleep 0.02; done")
    with monkeypatch.context() as patch:
        patch.setattr(os, "killpg", refuse)
        urgent = runner.submit((tmp_path / "go").exists, priority=1, **ALL)
        assert not wait([urgent], 0.3).done
        (tmp_path / "go").touch()
    assert urgent.result(PATIENCE)
    assert victim.result(PATIENCE).stdout == "attempt 2\n"


def test_what_a_finished_command_leaves_behind_is_ended(runner, tmp_path):
    future, pid = started(runner, tmp_path, "sleep 100 >&- 2>&- & echo $! > pid")
    assert future.result(PATIENCE).stdout == "attempt 1\n"
    assert not is_alive(pid)


def test_processes_do_not_outlive_a_program_that_never_shuts_down(tmp_path):
    program = """
import os, time, shunter
runner = shunter.Runner([shunter.ClusterQueue("a", {"cpu": 1})])
runner.submit_process("echo $$ > pid; exec sleep 100", shell=True, queue="a", requests={"cpu": 1})
while not (os.path.exists("pid") and os.path.getsize("pid")):
    time.sleep(0.01)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=PATIENCE)
    assert not is_alive((tmp_path / "pid").read_text().strip())


def test_a_timeout_ends_the_process(runner):
    future = runner.submit_process(["sleep", "600"], timeout=0.05, **ALL)
    assert isinstance(future.exception(PATIENCE), subprocess.TimeoutExpired)


@on_linux
def test_a_detached_child_is_ended_with_its_command(runner, tmp_path):
    future, pid = started(runner, tmp_path, "setsid sh -c 'echo $$ > pid; exec sleep 100' & sleep 100")
    future.cancel()
    assert runner.submit(is_alive, pid, **ALL).result(PATIENCE) is False


@on_linux
def test_a_child_out_of_reach_that_holds_the_pipes_does_not_defeat_a_timeout(runner, tmp_path):
    script = "printf 'so far \\303'; setsid env -u SHUNTER_RUN sh -c 'echo $$ > pid; exec sleep 100' & sleep 100"
    options = {"cwd": tmp_path, "capture_output": True, "encoding": "utf-8", "input": "x" * 10**6}
    future = runner.submit_process(script, shell=True, timeout=1, **options, **ALL)
    pid = pid_in(tmp_path / "pid")
    try:
        assert future.exception(PATIENCE).stdout.startswith("so far")
        assert is_alive(pid)
    finally:
        os.kill(int(pid), signal.SIGKILL)


def test_large_input_and_output_pass_whole(runner):
    data = "é\r\n" * 500_000
    options = {"input": data, "capture_output": True, "encoding": "utf-8"}
    assert runner.submit_process(["cat"], **options, **ALL).result(PATIENCE).stdout == "é\n" * 500_000
    assert runner.submit_process(["true"], **options, **ALL).result(PATIENCE).stdout == ""


HOST = """
import os, signal, time, shunter
signal.signal(signal.SIGINT, signal.default_int_handler)
with shunter.Runner([shunter.ClusterQueue("a", {"cpu": 1})], grace_period=1) as runner:
    script = "setsid sh -c 'echo $$ > detached; exec sleep 100' & trap 'echo $$ > asked' TERM; echo $$ > pid; "
    job = runner.submit_process(script + "sleep 100; sleep 100", shell=True, queue="a", requests={"cpu": 1})
    while not os.path.exists("pid"):
        time.sleep(0.01)
    if not os.fork():  # As multiprocessing does. It outlives the host, until its input ends.
        os.read(0, 1)
        os._exit(0)
    print(flush=True)
    while not job.done():  # Python misses a signal that comes just as it begins to wait for a lock.
        time.sleep(0.01)
"""


@on_linux
@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGINT])
def test_commands_end_with_their_host(tmp_path, death):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", HOST], cwd=tmp_path, **pipes) as host:
        host.stdout.readline()
        pids = pid_in(tmp_path / "pid"), pid_in(tmp_path / "detached")
        host.send_signal(death)
        pid_in(tmp_path / "asked")
        host.send_signal(death)  # a second Ctrl-C, within the grace period
        until(lambda: not any(map(is_alive, pids)))


FORKING_HOST = f"""
import os, threading, time, shunter
from concurrent.futures import wait
starting = threading.Event()

class SlowFolder:  # Popen asks for the path while it has both ends of its pipes.
    def __fspath__(self):
        starting.set()
        time.sleep(0.2)
        return "/"

with shunter.Runner([shunter.ClusterQueue("a", dict(cpu=1))]) as runner:
    options = dict(cwd=SlowFolder(), capture_output=True, text=True)
    job = runner.submit_process(["pwd"], queue="a", requests=dict(cpu=1), **options)
    starting.wait()
    if not os.fork():
        os.read(0, 1)
        os._exit(0)
    print(job.result().stdout.strip() if wait([job], {PATIENCE}).done else "stuck")
"""


def test_a_fork_does_not_hold_up_a_command_that_is_starting():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", FORKING_HOST], **pipes) as host:
        assert host.stdout.readline() == b"/\n"


@pytest.mark.parametrize(
    ("options", "own_session"),
    [({}, True), ({"start_new_session": True, "process_group": None}, True), ({"process_group": 0}, False)],
)
def test_a_command_leads_its_own_group(runner, options, own_session):
    command = [sys.executable, "-Sc", "import os; print(os.getpid() == os.getpgid(0), os.getpid() == os.getsid(0))"]
    done = runner.submit_process(command, capture_output=True, text=True, **options, **ALL).result(PATIENCE)
    assert done.stdout == f"True {own_session}\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start_new_session": False}, "start_new_session=False: a command is stopped through"),
        ({"process_group": 7}, "process_group=7"),
        ({"process_group": 0, "start_new_session": True}, "process_group=0"),
        ({"input": b"", "stdin": subprocess.DEVNULL}, "stdin and input may not both be used"),
    ],
)
def test_options_that_cannot_work_are_refused_at_once(runner, options, message):
    with pytest.raises(InvalidInputError, match=message):
        runner.submit_process(["true"], **options, **ALL)
