"""Growing, shrinking and repairing running workloads, and taking an admission back."""

import pytest
from clusters import job, keys_of, racks, scheduler_with, start, usage_of

from shunter import (
    ClusterQueue,
    Limit,
    LimitRange,
    LocalQueue,
    Node,
    PodSet,
    Preemption,
    ResourceFlavor,
    TopologyRequest,
    Workload,
)

IN_A_RACK = TopologyRequest(required="rack")


def pods(key, count, **fields):
    return Workload(key, "q", PodSet({"gpu": 1}, count), **fields)


def running_two_of(quota, **fields):
    return start(scheduler_with(ClusterQueue("q", {"gpu": quota}, **fields)), pods("w", 2, elastic=True, priority=1))


def gang(*sizes, count=2):
    """Each of its pods fills a node."""
    scheduler = scheduler_with(*racks(*sizes), ClusterQueue("q", {"f": {"gpu": 99}}))
    return start(scheduler, Workload("w", "q", PodSet({"gpu": 4}, count, topology=IN_A_RACK)))


def sizes(decisions):
    return [(each.key, each.pod_sets[-1].count, each.revised) for each in decisions.admitted]


def test_growth_is_charged_only_the_difference():
    scheduler = running_two_of(5)
    scheduler.resize("w", 5)
    assert usage_of(scheduler, "q") == 2
    assert sizes(scheduler.settle(7)) == [("w", 5, True)]
    assert (usage_of(scheduler, "q"), scheduler.admission("w").at, scheduler.queue_status("q").admitted_total) == (
        5,
        0,
        1,
    )


def test_a_workload_runs_on_while_it_waits_to_grow():
    scheduler = start(running_two_of(5), job("other", "q", 1))
    scheduler.resize("w", 5)
    assert not scheduler.settle(1).admitted and scheduler.state("w") == "running"
    assert [(each.requested, each.available) for each in scheduler.explain("w").obstacles] == [(3, 2)]
    scheduler.finish("other")
    assert sizes(scheduler.settle(2)) == [("w", 5, True)]


def test_growth_can_be_called_off():
    scheduler = running_two_of(5)
    scheduler.resize("w", 5)
    scheduler.resize("w", 2)
    assert not scheduler.ready and scheduler.pending("q") == []


def test_shrinking_frees_quota_at_once():
    scheduler = running_two_of(2)
    scheduler.submit(job("next", "q", 1))
    scheduler.settle(1)
    scheduler.resize("w", 1)
    assert usage_of(scheduler, "q") == 1
    assert sizes(scheduler.settle(2)) == [("w", 1, True), ("next", 1, False)]


def test_growth_preempts_only_for_the_difference():
    scheduler = running_two_of(4, preemption=Preemption(within_queue="LowerPriority"))
    start(scheduler, job("x", "q", 1), job("y", "q", 1)).resize("w", 3)
    assert keys_of(scheduler.settle(5).preempted) == ["y"]
    scheduler.release("y")
    assert sizes(scheduler.settle(6)) == [("w", 3, True)]


def test_a_workload_evicted_while_waiting_to_grow_returns_at_its_new_size():
    scheduler = running_two_of(5)
    scheduler.resize("w", 4)
    scheduler.evict("w")
    assert not scheduler.settle(1).admitted
    scheduler.release("w")
    assert sizes(scheduler.settle(2)) == [("w", 4, False)]


@pytest.mark.parametrize(
    "grow", [lambda s: s.resize("w", 3), lambda s: s.submit(pods("v", 3, elastic=True, replaces="w"))]
)
def test_growth_stays_on_its_flavor(grow):
    quota = {"one": {"gpu": 2}, "two": {"gpu": 9}}
    scheduler = start(scheduler_with(*map(ResourceFlavor, quota), ClusterQueue("q", quota)), pods("w", 2, elastic=True))
    grow(scheduler)
    assert not scheduler.settle(1).admitted and scheduler.admission("w").flavors == {"gpu": "one"}


@pytest.mark.parametrize(("count", "replaced", "running", "usage"), [(5, {"w": "v"}, ["v"], 5), (6, {}, ["w"], 2)])
def test_a_slice_replaces_the_old_one_at_a_stroke_or_leaves_it_alone(count, replaced, running, usage):
    scheduler = running_two_of(5)
    scheduler.submit(pods("v", count, elastic=True, replaces="w"))
    decisions = scheduler.settle(1)
    assert (decisions.replaced, scheduler.keys("running"), usage_of(scheduler, "q")) == (replaced, running, usage)
    assert not decisions.preempted and ("w" in scheduler) == (not replaced)


def test_a_failed_admission_returns_its_quota_and_is_a_head_again():
    scheduler = running_two_of(2)
    scheduler.submit(pods("same-class", 2, priority=1))
    scheduler.settle(1)
    for now in range(2, 6):
        scheduler.admission_failed("w")
        assert usage_of(scheduler, "q") == scheduler.queue_status("q").admitted_total == 0
        assert keys_of(scheduler.cycle(now).admitted) == ["w"]


def test_what_was_parked_for_a_failed_admission_gets_its_chance():
    scheduler = scheduler_with(ClusterQueue("q", {"gpu": 2}), pods("w", 2), pods("parked", 1))
    scheduler.settle(0)
    scheduler.admission_failed("w")
    scheduler.update("w", priority=-1)
    assert keys_of(scheduler.settle(1).admitted) == ["parked"]


@pytest.mark.parametrize("key", ["w", "v"])
def test_failed_growth_brings_the_old_size_back_and_is_tried_again(key):
    scheduler = running_two_of(5)
    scheduler.resize("w", 5) if key == "w" else scheduler.submit(pods("v", 5, elastic=True, replaces="w"))
    scheduler.cycle(1)
    scheduler.admission_failed(key)
    scheduler.check_invariants()
    assert (scheduler.running("q"), usage_of(scheduler, "q")) == (["w"], 2)
    assert sizes(scheduler.cycle(2)) == [(key, 5, key == "w")]


def test_pods_stay_on_their_nodes_through_growing_and_shrinking():
    scheduler = gang(3, 4)
    first = scheduler.admission("w").domains
    scheduler.resize("w", 3)
    assert scheduler.settle(1).admitted[0].domains == {**first, "f-r0-n2": 1}
    scheduler.admission_failed("w")
    assert scheduler.admission("w").domains == first
    scheduler.resize("w", 1)
    (kept,) = scheduler.settle(2).admitted[0].domains
    assert kept in first
    start(scheduler, Workload("next", "q", PodSet({"gpu": 4}, 6)), now=3)


def test_growth_keeps_to_the_required_rack():
    scheduler = gang(2, 4)
    scheduler.resize("w", 3)
    assert not scheduler.settle(1).admitted
    assert scheduler.admission("w").domains == {"f-r0-n0": 1, "f-r0-n1": 1}


def test_the_leader_keeps_its_node_as_its_workers_come_and_go():
    together = TopologyRequest(required="rack", group="all")
    pod_sets = [PodSet({"gpu": 3}, 1, "leader", topology=together), PodSet({"gpu": 2}, 2, "workers", topology=together)]
    scheduler = start(scheduler_with(*racks(4), ClusterQueue("q", {"f": {"gpu": 99}})), Workload("w", "q", pod_sets))
    home = scheduler.admission("w").pod_sets[0].domains
    for now, count in enumerate([6, 1, 4]):
        scheduler.resize("w", count, "workers")
        leader, workers = scheduler.settle(now).admitted[0].pod_sets
        assert leader.domains == home and sum(workers.domains.values()) == count
        assert not home.keys() & workers.domains.keys()


def test_a_second_failure_before_the_repair_evicts():
    scheduler = gang(4, 5)
    assert not scheduler.fail_node("f-r0-n0").evicted
    assert [(each.key, each.reason) for each in scheduler.fail_node("f-r0-n1").evicted] == [("w", "NodeFailures")]
    assert not scheduler.settle(1).admitted
    scheduler.release("w")
    assert scheduler.settle(2).admitted[0].domains == {"f-r0-n2": 1, "f-r0-n3": 1}


def test_a_failed_repair_is_tried_again():
    scheduler = gang(3)
    scheduler.fail_node("f-r0-n0")
    for now in (1, 2):
        assert scheduler.ready
        (repaired,) = scheduler.cycle(now).admitted
        assert repaired.revised and repaired.domains == {"f-r0-n1": 1, "f-r0-n2": 1}
        scheduler.admission_failed("w")
        scheduler.check_invariants()


def test_a_repair_goes_before_a_newcomer():
    scheduler = gang(3)
    scheduler.submit(job("high", "q", 4, priority=9))
    scheduler.fail_node("f-r0-n0")
    assert keys_of(scheduler.settle(1).admitted) == ["w"]


def test_a_node_that_leaves_and_returns_is_still_occupied():
    scheduler = gang(2)
    node = scheduler.objects(Node)[0]
    scheduler.remove(Node, node.name)
    scheduler.apply(node)
    scheduler.submit(job("next", "q", 1))
    decisions = scheduler.settle(1)
    assert not (decisions.admitted or decisions.evicted)


def test_growth_is_all_or_nothing_even_with_a_minimum_count():
    scheduler = start(
        scheduler_with(ClusterQueue("q", {"gpu": 5})), Workload("w", "q", PodSet({"gpu": 1}, 4, min_count=2))
    )
    scheduler.resize("w", 8)
    assert not scheduler.settle(1).admitted
    scheduler.apply(ClusterQueue("q", {"gpu": 8}))
    assert sizes(scheduler.settle(2)) == [("w", 8, True)]


def test_pods_that_stay_after_a_shrink_hold_what_they_started_with():
    queue = ClusterQueue("q", {"f": {"gpu": 99, "pods": 99}})
    scheduler = scheduler_with(*racks(1), queue, LocalQueue("q", "q", "ml"))
    start(scheduler, Workload("w", "q", PodSet({}, 2), namespace="ml"))
    scheduler.apply(LimitRange("r", "ml", [Limit(default_request={"gpu": 4})]))
    scheduler.resize("w", 1)
    scheduler.submit(job("whole-node", "q", 4))
    assert keys_of(scheduler.settle(1).admitted) == ["w", "whole-node"]
