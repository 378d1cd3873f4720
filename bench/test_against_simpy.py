"""KTH-SP2, 28,481 jobs on 100 processors, through plain SimPy models and through shunter, with the same waits."""

import gzip
import heapq
import time
from pathlib import Path
from typing import NamedTuple

import pytest
import simpy

from shunter import ClusterQueue, PodSet, Scheduler, Workload, simulate
from shunter.sim import read_trace

KTH = Path(__file__).resolve().parents[2] / "shared" / "traces" / "KTH-SP2.swf.gz"
PROCESSORS = 100


class Job(NamedTuple):
    submit: int
    runtime: int
    size: int


def read_jobs():
    with gzip.open(KTH, "rt") as lines:
        rows = [line.split() for line in lines if not line.startswith(";")]
    return [Job(int(row[1]), int(row[3]), int(row[7])) for row in rows]


def simpy_fcfs(jobs):
    environment, waits = simpy.Environment(), []
    processors = simpy.Container(environment, PROCESSORS, init=PROCESSORS)

    def run(job):
        yield processors.get(job.size)
        waits.append(environment.now - job.submit)
        yield environment.timeout(job.runtime)
        processors.put(job.size)

    def arrive():
        for job in jobs:
            yield environment.timeout(job.submit - environment.now)
            environment.process(run(job))

    environment.process(arrive())
    environment.run()
    return sum(waits)


class SimPyBackfill:
    """EASY backfilling, with exact estimates."""

    def __init__(self, jobs):
        self.environment = simpy.Environment()
        self.free, self.waiting, self.ends, self.waited = PROCESSORS, [], [], 0
        self.due = False
        self.environment.process(self.arrive(jobs))
        self.environment.run()

    def arrive(self, jobs):
        for job in jobs:
            if job.submit > self.environment.now:
                yield self.environment.timeout(job.submit - self.environment.now)
            self.waiting.append(job)
            self.schedule_soon()

    def schedule_soon(self):
        """Once, after all else that happens at this instant."""
        if not self.due:
            self.due = True
            self.environment.timeout(0).callbacks.append(self.schedule)

    def start(self, job):
        now = self.environment.now
        self.waiting.remove(job)
        self.free -= job.size
        self.waited += now - job.submit
        self.ends.append((now + job.runtime, job.size))
        self.environment.timeout(job.runtime, job.size).callbacks.append(self.end)

    def end(self, event):
        self.ends.remove((self.environment.now, event.value))
        self.free += event.value
        self.schedule_soon()

    def schedule(self, _):
        self.due = False
        while self.waiting and self.waiting[0].size <= self.free:
            self.start(self.waiting[0])
        if not self.waiting:
            return
        spare, shadow = self.free - self.waiting[0].size, None
        for end, size in sorted(self.ends):
            if spare < 0 or end == shadow:
                spare, shadow = spare + size, end
        for job in self.waiting[1:]:
            in_time = self.environment.now + job.runtime <= shadow
            if job.size <= self.free and (in_time or job.size <= spare):
                spare -= 0 if in_time else job.size
                self.start(job)


def python_loop(jobs, strategy):
    scheduler = Scheduler()
    scheduler.apply(ClusterQueue("all", {"cpu": PROCESSORS}, strategy=strategy))
    shapes = {size: (PodSet({"cpu": size}),) for size in range(1, PROCESSORS + 1)}
    events, waited = [(job.submit, index, False) for index, job in enumerate(jobs)], 0
    while events:
        now, index, ended = heapq.heappop(events)
        if ended:
            scheduler.finish(str(index))
        else:
            job = jobs[index]
            scheduler.submit(Workload(str(index), "all", shapes[job.size], max_runtime=max(job.runtime, 1e-3)))
        if not events or events[0][0] > now:
            for admission in scheduler.settle(now).admitted:
                job = jobs[index := int(admission.key)]
                waited += now - job.submit
                heapq.heappush(events, (now + job.runtime, index, True))
    return waited


def simulated(trace, strategy):
    result = simulate(trace, capacity=PROCESSORS, queue_by="none", strategy=strategy, estimates="exact")
    return result.summary()["meanWait"] * len(result)


def fastest(function, *arguments):
    runs = []
    for _ in range(3):
        started = time.process_time()
        waited = function(*arguments)
        runs.append((time.process_time() - started, waited))
    return min(runs)


POLICIES = {
    "first come, first served": (simpy_fcfs, "StrictFIFO", "strict-fifo"),
    "EASY backfilling": (lambda jobs: SimPyBackfill(jobs).waited, "Backfill", "backfill"),
}


@pytest.mark.skipif(not KTH.exists(), reason="no ../shared beside this checkout")
@pytest.mark.parametrize("policy", POLICIES)
def test_kth(policy, benchmark, add_row):
    (model, strategy, option), jobs, trace = POLICIES[policy], read_jobs(), read_trace(KTH)
    peer_seconds, peer_waited = fastest(model, jobs)
    row = {"policy": policy, "mean wait s": f"{peer_waited / len(jobs):,.0f}", "SimPy s": f"{peer_seconds:.3f}"}
    ours = {"a Python loop": (python_loop, jobs, strategy), "simulate": (simulated, trace, option)}
    for way, (seconds, waited) in benchmark.pedantic(
        lambda: {name: fastest(*run) for name, run in ours.items()}
    ).items():
        assert waited == pytest.approx(peer_waited, rel=1e-6), way
        row[way] = f"{seconds:.3f} s, {peer_seconds / seconds:.2g} times as fast"
    add_row("Beside SimPy, in the same run", row)
