"""Drive a scenario through shunter's public API, or through a peer."""

import heapq
import json
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from scenarios import EPOCH

import shunter

CYCLES_PER_TICK = 100
TOTALS = ("admissions", "preemptions", "admissionMsSum", "endMs")


def prepare(scenario, improvements=()):
    """The untimed part: build the cluster and decode the manifests. Returns the arguments of `drive`."""
    scheduler = shunter.Scheduler({**scenario["config"], "improvements": improvements})
    for manifest in scenario["cluster"]:
        scheduler.apply(shunter.from_manifest(manifest))
    arrivals = [(job["arriveMs"], shunter.from_manifest(job["workload"])) for job in reversed(scenario["jobs"])]
    run_ms = {f"bench/{job['workload']['metadata']['name']}": job["runMs"] for job in scenario["jobs"]}
    return scheduler, arrivals, run_ms, scenario["tickMs"]


def drive(scheduler, arrivals, run_ms, tick_ms):
    ends, due = [], {}
    left, epoch = len(arrivals), EPOCH.timestamp()
    now = admissions = preemptions = admission_ms_sum = 0
    wait_ms_sum = -sum(arrival for arrival, _ in arrivals) - sum(run_ms.values())
    started = time.process_time()
    while left:
        while ends and ends[0][0] <= now:
            end, key = heapq.heappop(ends)
            if due.get(key) == end:
                del due[key]
                scheduler.finish(key)
                left -= 1
                wait_ms_sum += end
        while arrivals and arrivals[-1][0] <= now:
            scheduler.submit(arrivals.pop()[1])
        for _ in range(CYCLES_PER_TICK):
            if not scheduler.ready:
                break
            decisions = scheduler.cycle(epoch + now / 1000)
            for admission in decisions.admitted:
                key = admission.key
                due[key] = end = now + run_ms[key]
                heapq.heappush(ends, (end, key))
            for victim in decisions.preempted:
                del due[victim.key]
                scheduler.release(victim.key)
            admissions += len(decisions.admitted)
            preemptions += len(decisions.preempted)
            admission_ms_sum += now * len(decisions.admitted)
        if left and not (ends or arrivals or scheduler.ready):
            raise RuntimeError(f"{left} workloads are stuck on an empty cluster")
        now += tick_ms
    totals = dict(zip(TOTALS, (admissions, preemptions, admission_ms_sum, now), strict=True))
    return totals | {"waitMsSum": wait_ms_sum, "seconds": time.process_time() - started}


class PeerError(Exception):
    pass


def run_peer(command, scenario):
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(scenario, file)
        file.flush()
        result = subprocess.run([*shlex.split(command), file.name], capture_output=True, text=True, errors="replace")
    totals = None
    with suppress(ValueError):
        totals = json.loads(result.stdout)
    if result.returncode:
        problem = f"ended with status {result.returncode}"
    elif not isinstance(totals, dict):
        problem = "printed no JSON object"
    elif missing := [name for name in (*TOTALS, "seconds") if not isinstance(totals.get(name), int | float)]:
        problem = f"printed no number for {', '.join(missing)}"
    else:
        sys.stderr.write(result.stderr)
        return totals
    raise PeerError(
        f"The peer {problem}.\nIts output:\n{result.stdout[-2000:]}\nIts error output:\n{result.stderr[-8000:]}"
    )


def mean_wait_seconds(totals, scenario):
    """From arrival to the start of the run that finishes; None if the totals don't tell."""
    jobs, wait_ms = scenario["jobs"], totals.get("waitMsSum")
    if wait_ms is None and totals["admissions"] == len(jobs):
        wait_ms = totals["admissionMsSum"] - sum(job["arriveMs"] for job in jobs)
    return None if wait_ms is None else wait_ms / len(jobs) / 1000


class Stopwatch:
    """Stands in for a scheduler and times each call to it."""

    def __init__(self, scheduler):
        self.scheduler, self.nanoseconds = scheduler, {}
        for name in ("submit", "finish", "release", "cycle"):
            setattr(self, name, self._timed(getattr(scheduler, name), self.nanoseconds.setdefault(name, [])))

    @staticmethod
    def _timed(method, samples):
        def call(argument):
            started = time.perf_counter_ns()
            result = method(argument)
            samples.append(time.perf_counter_ns() - started)
            return result

        return call

    @property
    def ready(self):
        return self.scheduler.ready


if __name__ == "__main__":  # shunter as its own peer, which shows the protocol
    print(json.dumps(drive(*prepare(json.loads(Path(sys.argv[1]).read_text())))))
