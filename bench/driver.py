"""Drive a scenario through shunter's public API, or through a peer."""

import heapq
import json
import shlex
import subprocess
import sys
import tempfile
import time
from bisect import bisect_right
from collections import defaultdict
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


def drive_in_bulk(scheduler, arrivals, run_ms, tick_ms):
    """The same, with one call a tick for all that ends and one for all that arrives."""
    times, workloads = zip(*reversed(arrivals), strict=True)
    run_ticks = {key: max(1, -(-ms // tick_ms)) for key, ms in run_ms.items()}
    ends, evicted = defaultdict(list), {}
    left, epoch = len(arrivals), EPOCH.timestamp()
    tick = arrived = admissions = preemptions = admission_ms_sum = 0
    started = time.process_time()
    while left:
        now = tick * tick_ms
        if ending := ends.pop(tick, None):
            if evicted and not evicted.keys().isdisjoint(ending):
                ending = [key for key in ending if key not in evicted or not cancel(evicted, key)]
            scheduler.finish_many(ending)
            left -= len(ending)
        if (due := bisect_right(times, now, arrived)) > arrived:
            scheduler.submit_many(workloads[arrived:due])
            arrived = due
        seconds = epoch + now / 1000
        for _ in range(CYCLES_PER_TICK):
            if not scheduler.ready:
                break
            decisions = scheduler.cycle(seconds)
            for key in (keys := decisions.admitted_keys):
                ends[tick + run_ticks[key]].append(key)
            admissions += len(keys)
            admission_ms_sum += now * len(keys)
            for victim in decisions.preempted:
                key = victim.key
                evicted[key] = evicted.get(key, 0) + 1
                scheduler.release(key)
                preemptions += 1
        if left and not (ends or arrived < len(times) or scheduler.ready):
            raise RuntimeError(f"{left} workloads are stuck on an empty cluster")
        tick += 1
    totals = dict(zip(TOTALS, (admissions, preemptions, admission_ms_sum, tick * tick_ms), strict=True))
    return totals | {"seconds": time.process_time() - started}


def cancel(evicted, key):
    """A workload's runs are equally long, so the first of its ends to come is that of a run that was evicted."""
    if (count := evicted.pop(key)) > 1:
        evicted[key] = count - 1
    return True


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
