"""How cost and memory grow. Each row is a ratio to a small or easy case in the same run."""

import gc
import resource
import subprocess
import sys
import time
import tracemalloc

import pytest
from driver import drive, prepare
from pressure import PREEMPTING
from processes import python
from scenarios import HOST, SCENARIOS

from shunter import (
    ClusterQueue,
    Cohort,
    Node,
    PodSet,
    ResourceFlavor,
    Scheduler,
    Topology,
    TopologyRequest,
    Workload,
)

ONE_GPU = (PodSet({"gpu": 1}),)


def timed(function, *arguments):
    started = time.process_time()
    result = function(*arguments)
    return time.process_time() - started, result


def cost_per_workload_and_attempt(name, scale):
    scheduler, arrivals, *rest = prepare(SCENARIOS[name](scale))
    n_workloads = len(arrivals)
    gc.collect()
    seconds = drive(scheduler, arrivals, *rest)["seconds"]
    return seconds / n_workloads, seconds / scheduler._cycle.attempts_made


@pytest.mark.parametrize("name", SCENARIOS)
def test_ten_times_a_scenario(name, benchmark, add_row):
    # The sizes take turns, so that a slow spell of the machine falls on both.
    runs = benchmark.pedantic(lambda: [cost_per_workload_and_attempt(name, scale) for scale in (1, 10) * 3])
    small, large = sorted(runs[::2])[1], sorted(runs[1::2])[1]
    row = {"scenario": name, "us a workload": f"{small[0] * 1e6:.1f}", "at ten times": f"{large[0] * 1e6:.1f}"}
    add_row(
        "Ten times the size", row | {"ratio": f"{large[0] / small[0]:.2f}", "an attempt": f"{large[1] / small[1]:.2f}"}
    )


def seconds_a_round(scheduler, rounds, pod_sets=lambda index: ONE_GPU):
    """Submit, admit and finish one workload at a time."""
    workloads = [Workload(f"w{index}", "q", pod_sets(index)) for index in range(rounds)]
    started = time.process_time()
    for workload in workloads:
        scheduler.submit(workload)
        assert scheduler.cycle(0.0).admitted
        scheduler.finish(workload.key)
    return (time.process_time() - started) / rounds


def cluster(idle_queues=0, depth=1, fair=False):
    scheduler = Scheduler({"fairSharing": {}} if fair else None)
    for level in range(1, depth):
        scheduler.apply(Cohort(f"c{level - 1}", parent=f"c{level}"))
    for name in ["q", *(f"idle-{index}" for index in range(idle_queues))]:
        scheduler.apply(ClusterQueue(name, {"gpu": 10**9}, cohort="c0", preemption=PREEMPTING))
    scheduler.cycle(0.0)
    return scheduler


def seconds_a_preemption(n_running, rounds=20_000):
    scheduler = Scheduler()
    scheduler.apply(ClusterQueue("q", {"gpu": n_running}, preemption=PREEMPTING))
    for index in range(n_running):
        scheduler.submit(Workload(f"low-{index}", "q", ONE_GPU, index % 5))
    scheduler.settle(0.0)
    preemptor = Workload("high", "q", ONE_GPU, 10)
    started = time.process_time()
    for now in range(rounds):
        scheduler.submit(preemptor)
        scheduler.release(scheduler.cycle(now).preempted[0].key)
        scheduler.cycle(now)
        scheduler.finish("high")
        scheduler.settle(now)
    return (time.process_time() - started) / rounds


HARD_CASES = {
    "10,000 idle queues, against 10": lambda hard: seconds_a_round(cluster(10_000 if hard else 10), 100_000),
    "the same with fair sharing": lambda hard: seconds_a_round(cluster(10_000 if hard else 10, fair=True), 100_000),
    "a tree 10 deep, against 1": lambda hard: seconds_a_round(cluster(depth=10 if hard else 1, fair=True), 100_000),
    "every shape different, against one": lambda hard: seconds_a_round(
        cluster(), 100_000, lambda index: (PodSet({"gpu": index + 1}),) if hard else ONE_GPU
    ),
    "a preemptor among 100,000, against 100": lambda hard: seconds_a_preemption(100_000 if hard else 100),
}


@pytest.mark.parametrize("case", HARD_CASES)
def test_hard_case(case, benchmark, add_row):
    easy = min(HARD_CASES[case](False) for _ in range(2))
    hard = min(HARD_CASES[case](True), benchmark.pedantic(HARD_CASES[case], [True]))
    add_row("Hard cases", {"case": case, "us a round": f"{hard * 1e6:.2f}", "ratio": f"{hard / easy:.2f}"})


def load(n_workloads, pod_sets=ONE_GPU, nodes=()):
    scheduler = Scheduler()
    for thing in nodes:
        scheduler.apply(thing)
    for index in range(n_workloads // 100):
        scheduler.apply(ClusterQueue(f"q{index}", {"gpu": 50}, cohort=f"c{index // 100}"))
    for index in range(n_workloads):
        scheduler.submit(Workload(f"w{index}", f"q{index % (n_workloads // 100)}", pod_sets, index % 3))
    return scheduler


def fabric(n_nodes):
    yield Topology("fabric", ["block", "rack", HOST])
    yield ResourceFlavor("*", topology="fabric")
    for index in range(n_nodes):
        labels = {"block": f"b{index // 512}", "rack": f"r{index // 32}", HOST: f"n{index}"}
        yield Node(f"n{index}", {"gpu": 8, "pods": 110}, labels)


def test_a_million_workloads_on_100_000_nodes(benchmark, add_row):
    gang = (PodSet({"gpu": 1}, 2, topology=TopologyRequest(required="rack")),)

    def run(n_workloads):
        loading, scheduler = timed(load, n_workloads, gang, fabric(n_workloads // 10))
        scheduling, decisions = timed(scheduler.settle, 0.0)
        assert len(decisions.admitted) == n_workloads // 4
        return loading, scheduling

    run(1_000)  # loads the placement kernels
    small, large = run(100_000), benchmark.pedantic(run, [1_000_000])
    for step, few, many in zip(("load", "admit a quarter"), small, large, strict=True):
        add_row(
            "1,000,000 workloads, against 100,000", {"step": step, "s": f"{many:.2f}", "ratio": f"{many / few:.1f}"}
        )


def test_snapshots(benchmark, add_row):
    def run(n_workloads):
        scheduler = load(n_workloads)
        scheduler.settle(0.0)
        saving, data = timed(scheduler.snapshot)
        return saving, timed(Scheduler.restore, data)[0], timed(scheduler.fork)[0], len(data)

    small, large = run(100_000), benchmark.pedantic(run, [1_000_000])
    steps = (f"snapshot, half running ({large[3] / 1e6:.0f} MB)", "restore", "fork")
    for step, few, many in zip(steps, small, large, strict=False):
        add_row(
            "1,000,000 workloads, against 100,000", {"step": step, "s": f"{many:.2f}", "ratio": f"{many / few:.1f}"}
        )


def test_bytes_a_pending_workload(benchmark, add_row):
    def measure(n_workloads):
        scheduler = load(0)
        for index in range(n_workloads // 100):
            scheduler.apply(ClusterQueue(f"q{index}", {"gpu": 50}))
        names = [f"q{index}" for index in range(n_workloads // 100)]
        workloads = [
            Workload(f"w{index}", names[index % len(names)], ONE_GPU, index % 3) for index in range(n_workloads)
        ]
        tracemalloc.start()
        for workload in workloads:
            scheduler.submit(workload)
        used = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return used / n_workloads

    used = benchmark.pedantic(measure, [1_000_000])
    add_row("Memory and start-up", {"what": "bytes a pending workload, of 1,000,000", "figure": f"{used:.0f}"})


def churn(rounds):
    """Print the peak memory in kB after a tenth of the rounds, and after all."""
    scheduler = cluster()
    for index in range(rounds):
        scheduler.submit(Workload(f"w{index}", "q", {"gpu": index + 1}, index % 1000))
        scheduler.cycle(0.0)
        scheduler.finish(f"w{index}")
        if index + 1 in (rounds // 10, rounds):
            print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def test_ten_million_new_keys_and_shapes(benchmark, add_row):
    early, late = map(int, benchmark.pedantic(python, [__file__]).output.split())
    what = "peak memory after 10,000,000 new shapes, against 1,000,000"
    add_row("Memory and start-up", {"what": what, "figure": f"{late / early:.3f}"})


def test_import(benchmark, add_row):
    code = "import time; started = time.perf_counter(); import shunter; print(time.perf_counter() - started)"
    runs = benchmark.pedantic(lambda: [subprocess.check_output([sys.executable, "-c", code]) for _ in range(7)])
    add_row(
        "Memory and start-up", {"what": "ms to import shunter", "figure": f"{sorted(map(float, runs))[3] * 1e3:.0f}"}
    )


if __name__ == "__main__":
    churn(10_000_000)
