"""A scheduler that runs for years gives back what it no longer needs, and loads only what it uses."""

import gc
import subprocess
import sys
import tracemalloc

import pytest
from clusters import HOST, job, racks, scheduler_with, start

from shunter import ClusterQueue, Cohort, LocalQueue, Namespace, Node, PodSet, Preemption, Workload


def new_shapes(scheduler, n):
    scheduler.submit(Workload("w", "q", PodSet({"gpu": 2 + n})))
    scheduler.cycle(n)
    scheduler.delete("w")


def new_keys_and_priorities(scheduler, n):
    scheduler.submit(job(f"w{n}", "q", 1 + n % 2, priority=n))
    scheduler.cycle(n)
    scheduler.finish(f"w{n}")


def misspelt_queues(scheduler, n):
    scheduler.submit(job("w", f"typo{n}", 1, namespace=f"ns{n}"))
    scheduler.update("w", queue=f"other{n}")
    scheduler.delete("w")


def preemptions(scheduler, n):
    scheduler.submit(job(f"w{n}", "q", 1, priority=n))
    for victim in scheduler.settle(n).preempted:
        scheduler.release(victim.key)
        scheduler.settle(n)
        scheduler.delete(victim.key)


def slices(scheduler, n):
    scheduler.submit(job(f"w{n}", "q", 1, elastic=True, replaces=f"w{n - 1}"))
    scheduler.cycle(n)


def tenants(scheduler, n):
    name = f"t{n}"
    objects = [
        Cohort(name, parent="lab"),
        ClusterQueue(name, {"gpu": 1}, name),
        Namespace(name),
        LocalQueue(name, name, name),
    ]
    for thing in [*objects, job("w", name, 1, namespace=name)]:
        scheduler.apply(thing)
    scheduler.cycle(n)
    scheduler.finish("w")
    for thing in objects:
        scheduler.remove(type(thing), f"{name}/{name}" if type(thing) is LocalQueue else name)


def nodes(scheduler, n):
    if n == 0:
        for thing in [*racks(1, gpu=0), ClusterQueue("placed", {"f": {"gpu": 1}})]:
            scheduler.apply(thing)
    scheduler.apply(Node(f"n{n}", {"gpu": 1, "pods": 1}, {HOST: f"n{n}", "rack": f"r{n}", "pool": "f"}))
    scheduler.submit(job("w", "placed", 1))
    assert scheduler.cycle(n).admitted
    scheduler.finish("w")
    scheduler.remove(Node, f"n{n}")


def forks(scheduler, n):
    preemptions(scheduler, n)
    scheduler.fork().cycle(n)


def bytes_kept(churn, rounds):
    """The growth over a second stretch of rounds, once the first has filled every cache."""
    queue = ClusterQueue("q", {"gpu": 1}, "lab", preemption=Preemption(within_queue="LowerPriority"))
    scheduler, marks = scheduler_with(queue, config={"improvements": "all"}), []
    churn(scheduler, 0)
    gc.freeze()  # Collecting what other tests have left would take longer than the test.
    tracemalloc.start()
    try:
        for stretch in range(2):
            for n in range(1 + stretch * rounds, 1 + (stretch + 1) * rounds):
                churn(scheduler, n)
            gc.collect()
            gc.collect()
            getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()  # They keep some attribute names alive.
            marks.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
        gc.unfreeze()
    scheduler.check_invariants()
    return marks[1] - marks[0]


@pytest.mark.parametrize(
    ("churn", "rounds"),
    [
        (new_shapes, 2048),
        (new_keys_and_priorities, 500),
        (misspelt_queues, 500),
        (preemptions, 500),
        (slices, 500),
        (tenants, 150),
        (nodes, 150),
        (forks, 100),
    ],
)
def test_memory_is_given_back(churn, rounds):
    assert bytes_kept(churn, rounds) < 4096 + 16 * rounds


def test_running_workloads_give_the_garbage_collector_nothing_to_visit():
    scheduler = scheduler_with(*racks(30, gpu=16), ClusterQueue("q", {"f": {"gpu": 500}}))
    start(scheduler, job("first", "q", 1))
    tracked = len(gc.get_objects())
    start(scheduler, *(job(f"w{n}", "q", 1) for n in range(400)))
    assert len(gc.get_objects()) - tracked < 100


WITHOUT_A_TOPOLOGY = """
import sys
from shunter import ClusterQueue, Node, Pod, PodSet, Scheduler, TopologyRequest, Workload

scheduler = Scheduler({"fairSharing": {}, "improvements": "all"})
for thing in [
    ClusterQueue("q", {"gpu": 1}, strategy="Backfill"), Node("n", {"gpu": 1}), Pod("p", "n"),
    Workload("a", "q", {"gpu": 1}), Workload("b", "q", PodSet({"gpu": 1}, topology=TopologyRequest(required="rack"))),
]:
    scheduler.apply(thing)
scheduler.settle(0), scheduler.explain("b"), scheduler.resize("a", 0), scheduler.fail_node("n")
Scheduler.restore(scheduler.snapshot()).check_invariants()
print(sorted({"numba", "numpy"} & sys.modules.keys()))
"""


def test_neither_numba_nor_numpy_is_imported_without_a_topology():
    assert subprocess.check_output([sys.executable, "-c", WITHOUT_A_TOPOLOGY], text=True).strip() == "[]"
