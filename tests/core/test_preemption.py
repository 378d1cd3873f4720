"""Who is evicted for whom, without fair sharing."""

import pytest
from clusters import job, keys_of, scheduler_with, start, victims_of

from shunter import ClusterQueue, Cohort, Fungibility, PodSet, Preemption, ResourceFlavor, Workload

LOWER = Preemption(within_queue="LowerPriority")


def evicted_for(scheduler, workload):
    scheduler.submit(workload)
    victims = victims_of(scheduler.settle(100))
    assert all(by == workload.key for by, _ in victims.values())
    return {key: reason for key, (_, reason) in victims.items()}


def lab(*quotas, **preemption):
    """Queues a, b, ... in one cohort, of which the first may preempt."""
    return scheduler_with(
        *(
            ClusterQueue(name, {"gpu": gpu}, "lab", preemption=Preemption(**(preemption if name == "a" else {})))
            for name, gpu in zip("abc", quotas, strict=False)
        )
    )


@pytest.mark.parametrize(
    ("policy", "priority", "created", "evicts"),
    [
        ("Never", 9, 0, False),
        ("LowerPriority", 2, 20, True),
        ("LowerPriority", 1, 0, False),
        ("LowerOrNewerEqualPriority", 1, 9, True),
        ("LowerOrNewerEqualPriority", 1, 10, False),
        ("LowerOrNewerEqualPriority", 1, 11, False),
        ("LowerOrNewerEqualPriority", 0, 0, False),
    ],
)
def test_policies_within_a_queue(policy, priority, created, evicts):
    scheduler = start(lab(4, within_queue=policy), job("runs", "a", 4, 1, created=10), now=50)
    assert evicted_for(scheduler, job("w", "a", 1, priority, created=created)) == (
        {"runs": "InClusterQueue"} if evicts else {}
    )


@pytest.mark.parametrize(
    ("gpu", "victims"), [(1, {"low-new"}), (2, {"low-new", "low-old"}), (3, {"low-new", "low-old", "mid"}), (4, set())]
)
def test_the_lowest_priority_goes_first_then_the_latest_admitted_and_nobody_in_vain(gpu, victims):
    running = [job("low-old", "a", 1, 0), job("low-new", "a", 1, 0), job("mid", "a", 1, 1), job("equal", "a", 1, 2)]
    assert evicted_for(start(lab(4, within_queue="LowerPriority"), *running), job("w", "a", gpu, 2)).keys() == victims


def test_victims_that_turn_out_not_to_be_needed_are_spared():
    scheduler = start(
        lab(6, within_queue="LowerPriority"), job("x", "a", 1, 0), job("y", "a", 1, 1), job("z", "a", 4, 2)
    )
    assert evicted_for(scheduler, job("w", "a", 5, 9)).keys() == {"x", "z"}


def test_only_users_of_the_lacking_resource_are_candidates():
    scheduler = scheduler_with(ClusterQueue("a", {"gpu": 1, "cpu": 2}, preemption=LOWER))
    start(scheduler, job("gpu", "a", 1, 1), Workload("cpu", "a", {"cpu": 1}, 0))
    assert evicted_for(scheduler, Workload("w", "a", {"gpu": 1, "cpu": 1}, 2)).keys() == {"gpu"}


@pytest.mark.parametrize(
    ("policy", "priority", "evicts"),
    [("Never", 9, False), ("LowerPriority", 5, False), ("LowerPriority", 6, True), ("Any", 0, True)],
)
def test_policies_for_reclaiming(policy, priority, evicts):
    scheduler = start(lab(2, 2, reclaim=policy), job("borrower", "b", 4, 5))
    assert evicted_for(scheduler, job("w", "a", 2, priority)) == ({"borrower": "InCohortReclamation"} if evicts else {})


def test_a_queue_is_not_pushed_further_once_it_is_within_its_nominal_quota():
    scheduler = lab(4, 2, 2, reclaim="Any")
    start(scheduler, job("b1", "b", 2, 0), job("b2", "b", 2, 0), job("c1", "c", 2, 5), job("c2", "c", 2, 5))
    assert evicted_for(scheduler, job("w", "a", 4)).keys() == {"b2", "c2"}


def test_borrowers_go_before_the_queues_own_workloads():
    scheduler = lab(4, 0, reclaim="Any", within_queue="LowerPriority")
    start(scheduler, job("borrower", "b", 2, 9), job("own", "a", 2, 0))
    assert evicted_for(scheduler, job("w", "a", 2, 1)) == {"borrower": "InCohortReclamation"}


@pytest.mark.parametrize(
    ("borrow", "threshold", "priority", "evicts"),
    [
        ("Never", None, 9, False),
        ("LowerPriority", None, 9, True),
        ("LowerPriority", None, 5, False),
        ("LowerPriority", 5, 9, True),
        ("LowerPriority", 4, 9, False),
    ],
)
def test_preempting_while_borrowing(borrow, threshold, priority, evicts):
    scheduler = start(lab(1, 1, 2, reclaim="Any", borrow=borrow, borrow_threshold=threshold), job("rival", "b", 4, 5))
    assert evicted_for(scheduler, job("w", "a", 3, priority)) == (
        {"rival": "InCohortReclaimWhileBorrowing"} if evicts else {}
    )


def test_a_subtree_reclaims_its_quota_for_a_queue_that_has_none():
    scheduler = scheduler_with(
        Cohort("left", {"gpu": 4}, "root"),
        Cohort("right", {"gpu": 2}, "root"),
        ClusterQueue("a", {"gpu": 0}, "left", preemption=Preemption(reclaim="Any")),
        ClusterQueue("b", {"gpu": 0}, "right"),
    )
    start(scheduler, *(job(key, "b", 2, 9) for key in "xyz"))
    assert evicted_for(scheduler.fork(), job("w", "a", 5)) == {}
    assert evicted_for(scheduler, job("w", "a", 4)) == dict.fromkeys("yz", "InCohortReclamation")


@pytest.mark.parametrize(
    ("when_can_preempt", "priority", "victims"),
    [("TryNextFlavor", 9, set()), ("MayStopSearch", 9, {"runs"}), ("MayStopSearch", 0, set())],
)
def test_fungibility_decides_between_preempting_and_the_next_flavor(when_can_preempt, priority, victims):
    quota, fungibility = {"one": {"gpu": 2}, "two": {"gpu": 2}}, Fungibility(when_can_preempt=when_can_preempt)
    scheduler = scheduler_with(
        *map(ResourceFlavor, quota), ClusterQueue("a", quota, preemption=LOWER, fungibility=fungibility)
    )
    assert evicted_for(start(scheduler, job("runs", "a", 2, 1)), job("w", "a", 2, priority)).keys() == victims
    assert victims or scheduler.admission("w").flavors == {"gpu": "two"}


def test_the_flavor_is_one_where_preemption_can_succeed():
    quota = {"one": {"gpu": 2}, "two": {"gpu": 2}}
    scheduler = scheduler_with(*map(ResourceFlavor, quota), ClusterQueue("a", quota, preemption=LOWER))
    start(scheduler, job("high", "a", 2, 9), job("low", "a", 2, 0))
    assert evicted_for(scheduler, job("w", "a", 2, 5)).keys() == {"low"}


def test_partial_admission_may_preempt():
    scheduler = start(lab(6, within_queue="LowerPriority"), job("high", "a", 2, 9), job("low", "a", 4, 0))
    assert evicted_for(scheduler, Workload("w", "a", PodSet({"gpu": 1}, 6, min_count=2), 5)).keys() == {"low"}
    scheduler.release("low")
    assert scheduler.settle(101).admitted[0].pod_sets[0].count == 4


@pytest.mark.parametrize(("sizes", "victims"), [([4], {"v0": "first"}), ([2, 2], {"v1": "first", "v0": "second"})])
def test_heads_that_want_the_same_victim_share_it_or_find_another(sizes, victims):
    owners = [ClusterQueue(name, {"gpu": 2}, "lab", preemption=Preemption(reclaim="Any")) for name in "ab"]
    scheduler = scheduler_with(*owners, ClusterQueue("c", {"gpu": 0}, "lab"))
    start(scheduler, *(job(f"v{index}", "c", gpu) for index, gpu in enumerate(sizes)))
    scheduler.submit(job("first", "a", 2))
    scheduler.submit(job("second", "b", 2))
    assert {each.key: each.by for each in scheduler.cycle(10).preempted} == victims
    for key in victims:
        scheduler.release(key)
    assert keys_of(scheduler.settle(11).admitted) == ["first", "second"]
