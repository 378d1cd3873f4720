"""Order, parking and waking, and objects that come and go while workloads wait or run."""

from itertools import permutations

import pytest
from clusters import job, keys_of, scheduler_with, start, usage_of

from shunter import (
    ClusterQueue,
    Cohort,
    Limit,
    LimitRange,
    LocalQueue,
    Namespace,
    Preemption,
    ResourceFlavor,
    Selector,
    Workload,
    WorkloadPriorityClass,
)


def counts(scheduler, queue="q"):
    status = scheduler.queue_status(queue)
    return status.active, status.parked, status.running, status.stopping


def test_order_is_by_priority_and_then_creation():
    scheduler = scheduler_with(
        ClusterQueue("q", {"gpu": 99}),
        job("negative", "q", 1, -(2**31), created=1),
        job("new", "q", 2, created=30),
        job("old", "q", 3, created=-20),
        job("high", "q", 1, 2**31 - 1, created=40),
    )
    assert scheduler.pending("q") == keys_of(scheduler.settle(50).admitted) == ["high", "old", "new", "negative"]


def test_workloads_without_a_creation_time_keep_the_order_of_submission_through_updates():
    scheduler = scheduler_with(ClusterQueue("q", {"gpu": 99}), job("z", "q", 1), job("m", "q", 2), job("a", "q", 1))
    scheduler.submit(job("z", "q", 5))
    scheduler.update("m", priority=1)
    scheduler.update("m", priority=0)
    assert keys_of(scheduler.settle(0).admitted) == ["z", "m", "a"]


def test_a_cycle_takes_one_head_from_each_queue():
    queues = [ClusterQueue(name, {"gpu": 9}) for name in "ab"]
    scheduler = scheduler_with(*queues, *(job(key, key[0], 1) for key in ["a1", "a2", "a3", "b1"]))
    assert [keys_of(scheduler.cycle(0).admitted) for _ in range(3)] == [["a1", "b1"], ["a2"], ["a3"]]
    assert not scheduler.ready and not scheduler.cycle(0).changed


def test_settle_stops_at_its_limit():
    scheduler = scheduler_with(ClusterQueue("q", {"gpu": 9}), *(job(key, "q", 1) for key in "abc"))
    assert keys_of(scheduler.settle(0, max_cycles=2).admitted) == ["a", "b"]


@pytest.mark.parametrize(
    ("strategy", "admitted", "ready"), [("StrictFIFO", [], True), ("BestEffortFIFO", ["small"], False)]
)
def test_only_a_strict_head_blocks_its_queue(strategy, admitted, ready):
    scheduler = scheduler_with(
        ClusterQueue("q", {"gpu": 2}, strategy=strategy), job("big", "q", 3), job("small", "q", 1)
    )
    assert keys_of(scheduler.settle(0).admitted) == admitted
    assert scheduler.ready == ready


def test_a_head_is_parked_with_its_whole_class_and_so_are_newcomers_to_it():
    scheduler = start(scheduler_with(ClusterQueue("q", {"gpu": 4})), job("runs", "q", 3))
    for workload in [job("a", "q", 2), job("larger", "q", 3), job("b", "q", 2), job("lower", "q", 2, -1)]:
        scheduler.submit(workload)
    assert scheduler.cycle(1).changed
    scheduler.submit(job("c", "q", 2))
    assert scheduler.keys("parked") == ["a", "b", "c"]
    scheduler.finish("runs")
    assert keys_of(scheduler.settle(2).admitted) == ["a", "b"]


def parked_in_a_cohort():
    scheduler = scheduler_with(
        ClusterQueue("q", {"gpu": 2}, "lab"), ClusterQueue("peer", {"gpu": 2}, "lab"), ClusterQueue("far", {"gpu": 2})
    )
    start(scheduler, job("near", "peer", 2), job("distant", "far", 2)).submit(job("w", "q", 3))
    scheduler.settle(2)
    assert scheduler.state("w") == "parked"
    return scheduler


@pytest.mark.parametrize(
    "event",
    [
        lambda scheduler: scheduler.finish("near"),
        lambda scheduler: scheduler.delete("near"),
        lambda scheduler: scheduler.reclaim("near", 1),
        lambda scheduler: scheduler.resize("near", 0),
        lambda scheduler: (scheduler.update("near", active=False), scheduler.cycle(3), scheduler.release("near")),
        lambda scheduler: scheduler.apply(ClusterQueue("q", {"gpu": 3}, "lab")),
        lambda scheduler: scheduler.apply(ClusterQueue("peer", {"gpu": 3}, "lab")),
        lambda scheduler: scheduler.apply(ClusterQueue("new", {"gpu": 1}, "lab")),
        lambda scheduler: scheduler.apply(Cohort("lab", {"gpu": 1})),
        lambda scheduler: (scheduler.apply(Cohort("lab", parent="top")), scheduler.apply(Cohort("top", {"gpu": 1}))),
        lambda scheduler: scheduler.submit(job("w", "q", 2)),
    ],
)
def test_whatever_can_help_wakes_a_parked_workload(event):
    scheduler = parked_in_a_cohort()
    event(scheduler)
    assert scheduler.ready and counts(scheduler) == (1, 0, 0, 0)
    assert "w" in keys_of(scheduler.settle(3).admitted)


def test_what_cannot_help_wakes_nobody():
    scheduler = parked_in_a_cohort()
    scheduler.finish("distant")
    scheduler.submit(job("w", "q", 3))
    scheduler.apply(ClusterQueue("q", {"gpu": 2}, "lab"))
    assert scheduler.state("w") == "parked" and not scheduler.ready


def test_counts_are_right_after_every_call():
    scheduler = scheduler_with(ClusterQueue("q", {"gpu": 2}), ClusterQueue("other", {"gpu": 0}))
    for method, arguments, expected in [
        ("submit", [job("a", "q", 2)], (1, 0, 0, 0)),
        ("cycle", [0], (0, 0, 1, 0)),
        ("submit", [job("b", "q", 1)], (1, 0, 1, 0)),
        ("submit", [job("c", "q", 1)], (2, 0, 1, 0)),
        ("cycle", [1], (0, 2, 1, 0)),
        ("submit", [job("c", "other", 1)], (0, 1, 1, 0)),
        ("evict", ["a"], (0, 1, 0, 1)),
        ("eviction_failed", ["a"], (0, 1, 1, 0)),
        ("evict", ["a"], (0, 1, 0, 1)),
        ("release", ["a"], (2, 0, 0, 0)),
        ("delete", ["a"], (1, 0, 0, 0)),
        ("cycle", [2], (0, 0, 1, 0)),
        ("admission_failed", ["b"], (1, 0, 0, 0)),
        ("finish", ["b"], (0, 0, 0, 0)),
    ]:
        getattr(scheduler, method)(*arguments)
        assert counts(scheduler) == expected, (method, arguments)
    assert counts(scheduler, "other") == (0, 1, 0, 0) and len(scheduler) == 1


def chain():
    return [
        ResourceFlavor("f"),
        ClusterQueue("q", {"f": {"gpu": 1}}, namespaces=Selector({"tier": "gold"})),
        LocalQueue("local", "q", "ml"),
        Namespace("ml", {"tier": "gold"}),
        WorkloadPriorityClass("high", 5),
        job("ml/w", "local", 1, namespace="ml", priority_class="high"),
    ]


def test_objects_arrive_in_any_order():
    for objects in permutations(chain()):
        scheduler, admitted = scheduler_with(), []
        for thing in objects:
            scheduler.apply(thing)
            admitted.append(keys_of(scheduler.settle(0).admitted))
        assert admitted == [[], [], [], [], [], ["ml/w"]], objects


@pytest.mark.parametrize(("index", "name"), list(enumerate(["f", "q", "ml/local", "ml", "high"])))
def test_a_removed_object_stops_what_waits_but_not_what_runs_until_it_returns(index, name):
    scheduler = scheduler_with(*chain(), job("ml/next", "local", 1, namespace="ml", priority_class="high"))
    scheduler.settle(0)
    scheduler.remove(type(chain()[index]), name)
    assert not scheduler.settle(1).evicted and scheduler.state("ml/w") == "running"
    scheduler.apply(chain()[index])
    assert not scheduler.settle(2).admitted and usage_of(scheduler, "q") == 1
    scheduler.remove(type(chain()[index]), name)
    scheduler.finish("ml/w")
    assert not scheduler.settle(3).admitted
    scheduler.apply(chain()[index])
    assert keys_of(scheduler.settle(4).admitted) == ["ml/next"]


def test_a_barred_namespace_does_not_block_a_strict_queue():
    scheduler = scheduler_with(
        ClusterQueue("q", {"gpu": 9}, strategy="StrictFIFO", namespaces=Selector({"tier": "gold"})),
        Namespace("in", {"tier": "gold"}),
        *(thing for name in ("out", "in") for thing in (LocalQueue("l", "q", name), job(name, "l", 1, namespace=name))),
    )
    assert keys_of(scheduler.settle(0).admitted) == ["in"]
    scheduler.apply(Namespace("out", {"tier": "gold"}))
    assert keys_of(scheduler.settle(1).admitted) == ["out"]


def test_a_local_queue_takes_its_waiting_workloads_along_and_leaves_the_running():
    queues = [ClusterQueue("old", {"gpu": 1}), ClusterQueue("new", {"gpu": 1}), LocalQueue("l", "old", "ml")]
    scheduler = scheduler_with(*queues, job("a", "l", 1, namespace="ml"), job("b", "l", 1, namespace="ml"))
    scheduler.settle(0)
    scheduler.apply(LocalQueue("l", "new", "ml"))
    scheduler.settle(1)
    assert (scheduler.running("old"), scheduler.running("new")) == (["a"], ["b"])


@pytest.mark.parametrize("policy", ["Hold", "HoldAndDrain"])
@pytest.mark.parametrize("kind", ["ClusterQueue", "LocalQueue"])
def test_a_stopped_queue_admits_nothing_and_may_drain(kind, policy):
    def queue(stop_policy):
        if kind == "LocalQueue":
            return LocalQueue("l", "q", "ml", stop_policy)
        return ClusterQueue("q", {"gpu": 9}, stop_policy=stop_policy)

    scheduler = scheduler_with(ClusterQueue("q", {"gpu": 9}), LocalQueue("l", "q", "ml"))
    start(scheduler, job("runs", "l", 1, namespace="ml")).apply(queue(policy))
    scheduler.submit(job("waits", "l", 1, namespace="ml"))
    decisions, drained = scheduler.settle(1), ["runs"] * (policy == "HoldAndDrain")
    assert [(each.key, each.by, each.reason) for each in decisions.evicted] == [
        (key, None, f"{kind}Stopped") for key in drained
    ]
    for key in drained:
        scheduler.release(key)
    assert not decisions.admitted and not scheduler.ready
    scheduler.apply(queue("None"))
    assert keys_of(scheduler.settle(2).admitted) == [*drained, "waits"]


def test_an_inactive_workload_is_held_and_keeps_its_age():
    scheduler = scheduler_with(ClusterQueue("q", {"gpu": 9}), job("a", "q", 1, active=False), job("b", "q", 1))
    assert scheduler.state("a") == "held" and scheduler.pending("q") == ["b"]
    scheduler.update("a", active=True)
    assert scheduler.pending("q") == ["a", "b"]


def test_a_priority_class_applies_unless_the_workload_has_its_own_priority():
    scheduler = scheduler_with(
        ClusterQueue("q"),
        WorkloadPriorityClass("class", 1),
        job("own", "q", 1, 2, priority_class="class"),
        job("classed", "q", 1, priority_class="class"),
    )
    assert scheduler.pending("q") == ["own", "classed"]
    scheduler.apply(WorkloadPriorityClass("class", 3))
    assert scheduler.pending("q") == ["classed", "own"]


def test_a_limit_range_supplies_defaults_and_lets_go_when_removed():
    scheduler = scheduler_with(ClusterQueue("q", {"cpu": 1, "gpu": 1}), LocalQueue("l", "q", "ml"))
    scheduler.submit(Workload("w", "l", {"gpu": 1}, namespace="ml"))
    scheduler.apply(LimitRange("defaults", "ml", [Limit(default_request={"cpu": 2})]))
    assert not scheduler.settle(0).admitted
    scheduler.remove(LimitRange, "ml/defaults")
    assert keys_of(scheduler.settle(1).admitted) == ["w"]


def test_waits_are_counted_from_entering_the_queue():
    scheduler = scheduler_with(ClusterQueue("q", {"gpu": 1}), job("a", "q", 1, created=8), job("b", "q", 1))
    scheduler.settle(10)
    scheduler.finish("a")
    scheduler.settle(17)
    status = scheduler.queue_status("q")
    assert (status.admitted_total, status.wait_seconds_total) == (2, 2 + 7)
    assert {bound: count for bound, count in status.wait_buckets.items() if count} == {2.5: 1, 10: 1}


def test_a_running_workload_keeps_its_priority_when_its_class_is_removed():
    queue = ClusterQueue("q", {"gpu": 1}, preemption=Preemption(within_queue="LowerPriority"))
    scheduler = start(
        scheduler_with(queue, WorkloadPriorityClass("high", 9)), job("runs", "q", 1, priority_class="high")
    )
    scheduler.submit(job("w", "q", 1, 1))
    scheduler.remove(WorkloadPriorityClass, "high")
    assert not scheduler.settle(1).preempted
    assert not scheduler.fork().settle(1).preempted


def test_a_queue_that_is_removed_and_applied_again_counts_from_zero():
    scheduler = scheduler_with(ClusterQueue("q", {"gpu": 1}), job("w", "q", 1))
    (admission,) = scheduler.cycle(0).admitted
    scheduler.finish("w")
    scheduler.remove(ClusterQueue, admission.queue)
    scheduler.apply(ClusterQueue("q", {"gpu": 1}))
    assert scheduler.queue_status("q").admitted_total == 0
