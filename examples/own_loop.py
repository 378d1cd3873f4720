"""A whole host in one file. It runs commands under quotas, is killed with SIGKILL, and goes on where it was.

The scheduler's file is its only store: a job's command is the workload's payload. A job's processes hold a lock on a
file for as long as they live, so any later host can tell whether it runs.
"""

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import shunter

WRAPPER = 'echo $$ > "$0.pid"; sh -c "$1"; echo $? > "$0.exit"'


class Host:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scheduler = shunter.DurableScheduler(folder / "scheduler.jsonl", {"improvements": "all"})
        reclaiming = shunter.Preemption(reclaim="Any")
        with self.scheduler.batch():
            for team in ("vision", "speech"):
                self.scheduler.apply(shunter.ClusterQueue(team, {"gpu": 2}, cohort="lab", preemption=reclaiming))

    def submit(self, key: str, team: str, gpus: int, command: str) -> None:
        workload = shunter.Workload(key, team, {"gpu": gpus}, created=time.time(), payload=command.encode())
        self.scheduler.submit(workload)

    def step(self) -> None:
        """Tell the scheduler what runs, and carry out what it decides. The first step after a restart is like any."""
        admitted = self.scheduler.keys("running") + self.scheduler.keys("stopping")
        running = [key for key in admitted if self.runs(key)]
        finished = [key for key in admitted if key not in running and (self.folder / f"{key}.exit").exists()]
        with self.scheduler.batch():
            found = self.scheduler.reconcile(running, finished)
            decisions = self.scheduler.settle(time.time())
        for admission in decisions.admitted:
            self.start(admission.key)
        for key in found.to_stop:
            self.stop(key)

    def runs(self, key: str) -> bool:
        with open(self.folder / f"{key}.lock", "a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def start(self, key: str) -> None:
        (self.folder / f"{key}.pid").write_text("")
        command = ["sh", "-c", WRAPPER, key, (self.scheduler.workload(key).payload or b"").decode()]
        with open(self.folder / f"{key}.lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # before the job exists, so that it is never alive and unseen
            subprocess.Popen(command, cwd=self.folder, pass_fds=[lock.fileno()], start_new_session=True)

    def stop(self, key: str) -> None:
        if pid := (self.folder / f"{key}.pid").read_text():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(int(pid), signal.SIGTERM)


def serve(folder: Path) -> None:
    host = Host(folder)
    print(f"the host finds {host.scheduler.keys()}, with {host.scheduler.keys('running')} admitted", flush=True)
    if len(host.scheduler) == 0:
        for key, team in [("sweep-1", "vision"), ("sweep-2", "vision"), ("pretrain", "speech")]:
            host.submit(key, team, 2, f"echo {key} starts; touch begun; sleep 0.5; echo {key} ends")
    while len(host.scheduler):
        host.step()
        time.sleep(0.02)
    host.scheduler.close()


def demonstrate(folder: Path) -> None:
    with subprocess.Popen([sys.executable, __file__, folder]) as first:
        while first.poll() is None and not (folder / "begun").exists():
            time.sleep(0.01)
        first.kill()
    print("the host is killed", flush=True)
    subprocess.run([sys.executable, __file__, folder], check=True)
    assert len(list(folder.glob("*.exit"))) == 3


if __name__ == "__main__":
    if len(sys.argv) > 1:
        serve(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as name:
            demonstrate(Path(name))
