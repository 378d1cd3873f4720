import os
import subprocess
import sys
from concurrent.futures import wait

import pytest
from job_control import PATIENCE, until

from shunter import PodSet

ALL = {"queue": "a", "requests": {"gpu": 8}}


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def started(runner, folder, first_attempt):
    """Submit a script that does `first_attempt`, which has to write a process ID to the file `pid`."""
    script = f'if [ "$SHUNTER_ATTEMPT" = 1 ]; then {first_attempt}; fi; echo "attempt $SHUNTER_ATTEMPT"'
    future = runner.submit_process(["sh", "-c", script], cwd=folder, capture_output=True, text=True, **ALL)
    return future, until(lambda: (folder / "pid").exists() and (folder / "pid").read_text().strip())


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
