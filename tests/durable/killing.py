"""Kills the host of examples/own_loop.py at random moments: `python killing.py FOLDER KILLS`.

It is a program of its own, because each host is a fork, which costs far less than a new interpreter but is safe only
where there are no threads.
"""

import os
import random
import runpy
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

from shunter import DurableScheduler
from shunter.durable import _journal

Host = runpy.run_path(str(Path(__file__).parents[2] / "examples/own_loop.py"))["Host"]
_journal._MIN_GROWTH_BYTES = 0  # so that many kills fall into a compaction


def serve(folder, life, acknowledge):
    """One GPU a job, and one team, so that no job is evicted and a second start is always a fault."""
    host = Host(folder)
    for number in range(10**9):
        keys = [f"job-{life}-{number}-{index}" for index in range(number % 3) if len(host.scheduler) < 12]
        with host.scheduler.batch():
            for key in keys:
                host.submit(key, "vision", 1, f"echo {key} >> starts")
        os.write(acknowledge, "".join(f"{key}\n" for key in keys).encode())
        host.step()


def kill_repeatedly(folder, n_kills):
    rng, typical_seconds = random.Random(0), 0.02
    acknowledge = os.open(folder / "acknowledged", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    for life in range(n_kills):
        before = os.fstat(acknowledge).st_size
        if not (pid := os.fork()):
            try:
                serve(folder, life, acknowledge)
            finally:
                traceback.print_exc()
                os._exit(1)
        time.sleep(rng.uniform(0, 2 * typical_seconds))
        os.kill(pid, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL, "the host failed by itself"
        # On any machine, about two lives in three get past their recovery.
        typical_seconds *= 0.9 if os.fstat(acknowledge).st_size > before else 1.25


def main(folder, n_kills):
    kill_repeatedly(folder, n_kills)
    host = Host(folder)
    host.scheduler.check_invariants()
    while len(host.scheduler):
        host.step()
        time.sleep(0.01)
    host.scheduler.close()
    acknowledged, starts = (Counter((folder / name).read_text().split()) for name in ("acknowledged", "starts"))
    assert len(acknowledged) > n_kills / 4, "too little happened to prove anything"
    assert not acknowledged - starts, f"lost: {acknowledged - starts}"
    assert set(starts.values()) == {1}, f"started twice: {starts.most_common(3)}"
    assert len(DurableScheduler(folder / "scheduler.jsonl")) == 0
    print(f"{n_kills} kills; {len(acknowledged)} jobs acknowledged, {len(starts)} started, each once")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
