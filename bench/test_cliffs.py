"""Work whose cost tends to grow with the square of its size. Each row is a ratio to a smaller case in the same run."""

import json
import random
import time

import pytest
from pressure import PREEMPTING
from processes import python
from scenarios import RECLAIM, manifest, pod_set, queue

from shunter import ClusterQueue, Cohort, PodSet, ResourceFlavor, Scheduler, Workload, simulate

FAIR = {"fairSharing": {}}
WAKING = {"improvements": "wake-what-fits"}
ONE_GPU = (PodSet({"gpu": 1}),)


def seconds_of(function, *arguments, **keywords):
    started = time.process_time()
    function(*arguments, **keywords)
    return time.process_time() - started


def seconds_a_finish(scheduler, rounds=5):
    def finish(key):
        scheduler.finish(key)
        assert not scheduler.settle(1).preempted

    keys = sorted(scheduler.keys("running"), key=lambda key: scheduler.workload(key).priority or 0)[:rounds]
    return sorted(seconds_of(finish, key) for key in keys)[rounds // 2]


def reclaiming_queues(n_queues, config=None):
    scheduler = Scheduler(config)
    scheduler.apply(Cohort("all", {"gpu": n_queues}))
    for index in range(n_queues):
        scheduler.apply(ClusterQueue(f"q{index}", {"gpu": 1}, "all", preemption=PREEMPTING))
    for index in range(5 * n_queues):
        scheduler.submit(Workload(f"w{index}", f"q{index % n_queues}", ONE_GPU))
    return scheduler


def finish_among_queues(n_queues, config=None):
    scheduler = reclaiming_queues(n_queues, config)
    scheduler.settle(0)
    return seconds_a_finish(scheduler)


def finish_among_hopeless_preemptors(n_waiting, config=None):
    """Each has its own shape, and wants more than all those of lower priority hold."""
    scheduler = Scheduler(config)
    scheduler.apply(ClusterQueue("q", {"gpu": 4 * n_waiting}, preemption=PREEMPTING))
    scheduler.submit(Workload("keeper", "q", {"gpu": 3 * n_waiting}, priority=9))
    for index in range(n_waiting):
        scheduler.submit(Workload(f"small-{index}", "q", ONE_GPU))
    scheduler.settle(0)
    for index in range(n_waiting):
        scheduler.submit(Workload(f"large-{index}", "q", {"gpu": n_waiting + 1 + index}, priority=5))
    scheduler.settle(0)
    return seconds_a_finish(scheduler)


def release_victims(n_victims):
    scheduler = Scheduler({"improvements": "all"})
    for name in ("borrower", "owner"):
        scheduler.apply(ClusterQueue(name, {"gpu": n_victims}, "all", preemption=PREEMPTING))
    for index in range(2 * n_victims):
        scheduler.submit(Workload(f"w{index}", "borrower", ONE_GPU))
    scheduler.settle(0)
    scheduler.submit(Workload("large", "owner", {"gpu": n_victims}))
    victims = scheduler.settle(1).preempted
    assert len(victims) == n_victims
    return seconds_of(lambda: [(scheduler.release(victim.key), scheduler.settle(1)) for victim in victims])


def update_after_churn(n_flavors):
    scheduler = Scheduler()
    scheduler.apply(ClusterQueue("steady", {"gpu": 8}, "all"))

    def use_new_flavors(numbers):
        for number in numbers:
            scheduler.apply(ResourceFlavor(f"f{number}"))
            scheduler.apply(ClusterQueue("changing", {f"f{number}": {"gpu": 1}}, "all"))
            scheduler.settle(0)
            scheduler.remove(ResourceFlavor, f"f{number}")

    use_new_flavors(range(n_flavors))
    return seconds_of(use_new_flavors, range(n_flavors, n_flavors + 50)) / 50


def finish_among_backlogged_queues(n_queues):
    scheduler = reclaiming_queues(n_queues, WAKING)
    scheduler.settle(0)
    return seconds_a_finish(scheduler, 51)


def finish_among_parked_shapes(n_shapes):
    """They differ in memory, and all wait for a GPU."""
    scheduler = Scheduler(WAKING)
    scheduler.apply(ClusterQueue("q", {"gpu": 64, "memory": 2**50}))
    for index in range(64 + n_shapes):
        scheduler.submit(Workload(f"w{index}", "q", {"gpu": 1, "memory": 1 + index}))
    scheduler.settle(0)
    return seconds_a_finish(scheduler, 51)


# The smaller size, the larger, and the seconds at a size.
CASES = {
    "a finish among full, reclaiming queues": (200, 2000, finish_among_queues),
    "the same under fair sharing": (200, 2000, lambda n: finish_among_queues(n, FAIR)),
    "their first settle under fair sharing": (200, 2000, lambda n: seconds_of(reclaiming_queues(n, FAIR).settle, 0)),
    "a finish among hopeless preemptors": (400, 4000, finish_among_hopeless_preemptors),
    "releasing victims, settling after each": (300, 3000, release_victims),
    "a queue update after flavors came and went": (300, 3000, update_after_churn),
    "with wake-what-fits, a finish among backlogged queues": (100, 10_000, finish_among_backlogged_queues),
    "the same among parked shapes": (1000, 100_000, finish_among_parked_shapes),
}


def add_ratio(add_row, case, sizes, seconds_at):
    small, large = (min(seconds_at(size) for _ in range(3)) for size in sizes)
    row = {"case": case, "size": f"{sizes[1]:,}", "ms": f"{large * 1e3:.3g}"}
    add_row("Against a smaller size", row | {"against": f"{sizes[0]:,}", "ratio": f"{large / small:.1f}"})


@pytest.mark.parametrize("case", CASES)
def test_cliff(case, benchmark, add_row):
    *sizes, seconds_at = CASES[case]
    benchmark.pedantic(add_ratio, [add_row, case, sizes, seconds_at])


def test_an_overloaded_trace_whose_jobs_differ_in_memory(benchmark, add_row, tmp_path):
    def seconds_at(n_jobs):
        rng, path = random.Random(0), tmp_path / "jobs.csv"
        rows = [
            f"{10 * index},{rng.randint(10, 3000)},{2 ** rng.randrange(6)},t{index % 4},{rng.randint(1, 10**5)}Mi"
            for index in range(n_jobs)
        ]
        path.write_text("\n".join(["submit,runtime,gpus,team,memory", *rows]))
        return seconds_of(simulate, path, capacity="gpu=256,memory=100Ti")

    benchmark.pedantic(add_ratio, [add_row, "simulating jobs that differ in unused memory", (500, 5000), seconds_at])


def test_explain_against_plan(benchmark, add_row, tmp_path):
    items, path = [manifest("ResourceFlavor", "default", {})], tmp_path / "cluster.json"
    for index in range(200):
        items += queue(f"q{index}", "all", {"cpu": {"nominalQuota": 30}}, preemption=RECLAIM)
    for index in range(10_000):
        pods = pod_set(1, {"cpu": f"{1000 + index % 50}m"})
        spec = {"queueName": f"q{index // 50}", "priority": index % 3, "podSets": [pods]}
        items.append(manifest("Workload", f"w{index}", spec, namespace="bench"))
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    plan = python("-m", "shunter", "plan", path)
    explain = benchmark.pedantic(python, ["-m", "shunter", "explain", "w48", path])
    row = {"plan": str(plan), "explain": str(explain), "ratio": f"{explain.seconds / plan.seconds:.1f}"}
    add_row("10,000 workloads in 200 queues", row)
