"""Every public operation in a full cluster with a backlog, at one size and at ten times that.

A change is timed together with the `ready` after it, so that work which it put off counts too.
"""

import gc
import re
import statistics
import time
from contextlib import contextmanager

import pytest
from msgspec.structs import replace
from pressure import FullCluster, node

from shunter import (
    AdmissionCheck,
    Limit,
    LimitRange,
    LocalQueue,
    Namespace,
    Pod,
    ResourceFlavor,
    Scheduler,
    WorkloadPriorityClass,
)

MOST = {"flat": 3, "linear": 15}
ROUNDS = 7
FAIR = {"fairSharing": {}}
# What grows: its smaller size, and the cluster of a size.
DIRECTIONS = {
    "cohorts": (50, lambda n, config: FullCluster(config, 10 * n, 2, queues_a_cohort=10)),
    "queues": (300, lambda n, config: FullCluster(config, n, 2)),
    "fair queues": (300, lambda n, config: FullCluster(config | FAIR, n, 2)),
    "workloads": (300, lambda n, config: FullCluster(config, 2, n, shapes_differ=True)),
    "nodes": (2000, lambda n, config: FullCluster(config, 2, n // 2, on_nodes=True)),
}
ALL = tuple(DIRECTIONS)
TREE = ("queues", "fair queues")
OWN_QUEUE = ("workloads", "nodes")
OPERATIONS = []


def operation(name, linear_in=(), only=ALL):
    """Its cost should be flat in every direction but those of `linear_in`."""
    return lambda function: OPERATIONS.append((name, function, linear_in, only))


def question(name, ask, linear_in=()):
    @operation(name, linear_in)
    def _(cluster, scheduler, timed):
        key = cluster.waiting_key()
        with timed():
            ask(scheduler, key)


def change_and_back(name, change, linear_in=(), only=ALL):
    """`change` gives the object to apply, and the one that was there before, if any."""

    @operation(name, linear_in, only)
    def _(cluster, scheduler, timed):
        new, old = change(cluster)
        with timed():
            scheduler.apply(new)
            if old is None:
                scheduler.remove(type(new), "/".join(filter(None, [getattr(new, "namespace", None), new.name])))
        if old is not None:
            scheduler.apply(old)


def call_on(state, name, call, linear_in=()):
    @operation(name, linear_in)
    def _(cluster, scheduler, timed):
        key = cluster.waiting_key() if state == "waiting" else cluster.running_key()
        if state == "stopping":
            scheduler.evict(key)
        with timed():
            call(scheduler, key)
        cluster.replace(key)


@operation("submit, settle", TREE)
def _(cluster, scheduler, timed):
    job = cluster.new_job()
    with timed():
        scheduler.submit(job)
        scheduler.settle(0.0)
    scheduler.delete(job.key)


@operation("submit_many, submit_columns")
def _(cluster, scheduler, timed):
    job = cluster.new_job()
    with timed():
        scheduler.submit_many([job])
        scheduler.submit_columns(job, ["row"])
    scheduler.finish_many([job.key, "row"])


@operation("submit, settle, which preempts", TREE)
def _(cluster, scheduler, timed):
    job = cluster.new_job(priority=1)
    with timed():
        scheduler.submit(job)
        victims = scheduler.settle(0.0).preempted
    assert victims
    scheduler.delete(job.key)
    for victim in victims:
        scheduler.release(victim.key)


call_on("running", "finish, settle", lambda s, key: (s.finish(key), s.settle(0.0)), (*TREE, "workloads"))
call_on("running", "finish", Scheduler.finish)
call_on("running", "finish_many", lambda s, key: s.finish_many([key]))
call_on("waiting", "delete", Scheduler.delete)
call_on("waiting", "update, waiting", lambda s, key: s.update(key, priority=-1))
call_on("running", "update, running", lambda s, key: s.update(key, priority=1))
call_on("running", "reclaim", lambda s, key: s.reclaim(key, 1))
call_on("running", "resize", lambda s, key: s.resize(key, 1))
call_on("running", "evict", Scheduler.evict)
call_on("stopping", "release", Scheduler.release)
call_on("stopping", "eviction_failed", Scheduler.eviction_failed)
call_on("running", "admission_failed", Scheduler.admission_failed)

call_on("running", "report_ready", lambda s, key: s.report_ready(key, 0.0))
call_on("running", "report_check", lambda s, key: s.report_check(key, "budget", "Ready", 0.0))

change_and_back("apply a queue", lambda c: (replace(c.queues[0], quota={"f": {"gpu": 1, "memory": 1}}), c.queues[0]))
change_and_back("add and remove a queue", lambda c: (replace(c.queues[0], name="new"), None))
change_and_back("apply a cohort", lambda c: (replace(c.cohorts[0], quota={"f": {"gpu": 1}}), c.cohorts[0]), TREE)
change_and_back("apply the flavor of all", lambda c: (replace(c.flavor, node_labels={"rack": "r0"}), c.flavor), ALL)
change_and_back("add and remove a flavor", lambda c: (ResourceFlavor("new"), None))
change_and_back("add and remove a LocalQueue", lambda c: (LocalQueue("new", "q0", "q0"), None))
change_and_back("add and remove a namespace", lambda c: (Namespace("q0", {"a": "b"}), None), OWN_QUEUE)
change_and_back(
    "add and remove a LimitRange", lambda c: (LimitRange("r", "q0", [Limit(max={"gpu": 1})]), None), OWN_QUEUE
)
change_and_back("add and remove a priority class", lambda c: (WorkloadPriorityClass("new", 1), None))
change_and_back("add and remove a check", lambda c: (AdmissionCheck("new"), None))
change_and_back("cordon a node", lambda c: (node(0, unschedulable=True), node(0)), only=["nodes"])
change_and_back("add and remove a node", lambda c: (node(10**6), None), only=["nodes"])
change_and_back("add and remove a pod", lambda c: (Pod("p", "n0", {"memory": 1}), None), only=["nodes"])


@operation("fail_node", only=["nodes"])
def _(cluster, scheduler, timed):
    name = next(iter(scheduler.admission(cluster.running_key()).domains))
    with timed():
        scheduler.fail_node(name)
    scheduler.apply(node(int(name[1:])))


question("cycle, with nothing new", lambda s, key: s.cycle(0.0))
question("state, workload, admission", lambda s, key: (s.state(key), s.workload(key), s.admission(key)))
question("workload_status, next_deadline", lambda s, key: (s.workload_status(key), s.next_deadline()))
question("explain", Scheduler.explain, (*TREE, "nodes"))
question("queue_status", lambda s, key: s.queue_status("q0"))
question("cohort_status", lambda s, key: s.cohort_status("c0"), TREE)
question("pending, running", lambda s, key: (s.pending("q0"), s.running("q0")), OWN_QUEUE)
question("keys, objects, cohorts", lambda s, key: (s.keys("parked"), s.objects("ClusterQueue"), s.cohorts()), ALL)
question("snapshot", lambda s, key: s.snapshot(), ALL)
question("fork", lambda s, key: s.fork(), ALL)


@operation("restore", ALL)
def _(cluster, scheduler, timed):
    data = scheduler.snapshot()
    with timed():
        Scheduler.restore(data)


def seconds_of(function, cluster):
    samples = []

    @contextmanager
    def timed():
        started = time.process_time()
        yield
        _ = cluster.scheduler.ready
        samples.append(time.process_time() - started)

    function(cluster, cluster.scheduler, timed)
    cluster.settle()
    return samples[0]


def measure(direction, config, operations):
    """The sizes take turns, so that a slow spell of the machine falls on both.

    Settling the large one empties the processor's caches, so a third, whose times don't count, goes first.
    """
    size, build = DIRECTIONS[direction]
    clusters = build(size, config), build(size, config), build(10 * size, config)
    cells = {}
    for name, function, linear_in, only in operations:
        if direction in only:
            gc.collect()
            rounds = [[seconds_of(function, cluster) for cluster in clusters] for _ in range(ROUNDS)]
            _, small, large = map(statistics.median, zip(*rounds, strict=True))
            expected = "linear" if direction in linear_in else "flat"
            verdict = f" OVER ({large * 1e6:,.0f} us)" if large / small > MOST[expected] else ""
            cells[name] = f"{large / small:.1f} {expected}{verdict}"
    return cells


@pytest.mark.parametrize("improvements", ["none", "all"])
def test_every_operation(improvements, benchmark, add_row, pytestconfig):
    config = {"improvements": "all"} if improvements == "all" else {}
    operations = [each for each in OPERATIONS if re.search(pytestconfig.getoption("--operations"), each[0])]
    gc.disable()  # A collection costs what the whole process holds, whoever sets it off.
    try:
        columns = benchmark.pedantic(
            lambda: {direction: measure(direction, config, operations) for direction in DIRECTIONS}
        )
    finally:
        gc.enable()
    for name, *_ in operations:
        row = {"operation": name} | {direction: cells.get(name, "") for direction, cells in columns.items()}
        add_row(f"Cost at ten times the size, and what it should be (improvements: {improvements})", row)
