"""Drive a scenario through shunter's public API, or through a peer."""

import heapq
import json
import shlex
import subprocess
import tempfile
import time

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
    started = time.process_time()
    while left:
        while ends and ends[0][0] <= now:
            end, key = heapq.heappop(ends)
            if due.get(key) == end:
                del due[key]
                scheduler.finish(key)
                left -= 1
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
    return totals | {"seconds": time.process_time() - started}


def run_peer(command, scenario):
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(scenario, file)
        file.flush()
        return json.loads(subprocess.run([*shlex.split(command), file.name], check=True, capture_output=True).stdout)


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
    import sys
    from pathlib import Path

    print(json.dumps(drive(*prepare(json.loads(Path(sys.argv[1]).read_text())))))
