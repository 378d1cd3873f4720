"""Shares, the order of heads, and preemption by share."""

from math import inf

import pytest
from clusters import job, keys_of, scheduler_with, start, usage_of, victims_of

from shunter import ClusterQueue, Cohort, Preemption, ResourceFlavor, Workload

FINAL, INITIAL = "LessThanOrEqualToFinalShare", "LessThanInitialShare"
ANY = Preemption(reclaim="Any")


def fair(*objects, strategies=()):
    return scheduler_with(*objects, config={"fairSharing": {"preemptionStrategies": list(strategies)}})


def pool(gpu, strategies=(), **weights):
    """Queues that own nothing and borrow from their cohort."""
    queues = [ClusterQueue(name, {"gpu": 0}, "lab", preemption=ANY, weight=weight) for name, weight in weights.items()]
    return fair(Cohort("lab", {"gpu": gpu}), *queues, strategies=strategies)


@pytest.mark.parametrize(
    ("weight", "gpu", "share"), [(1, 2, 0), (1, 5, 300), (2, 5, 150), ("500m", 5, 600), (0, 5, inf), (0, 2, 0)]
)
def test_a_share_is_what_is_borrowed_in_thousandths_of_what_could_be_lent(weight, gpu, share):
    scheduler = fair(ClusterQueue("a", {"gpu": 2}, "lab", weight=weight), ClusterQueue("b", {"gpu": 8}, "lab"))
    assert start(scheduler, job("w", "a", gpu)).queue_status("a").share == share


def test_the_dominant_resource_counts_summed_over_its_flavors():
    def quota(gpu, cpu):
        return {"one": {"gpu": gpu}, "two": {"gpu": gpu}, "cores": {"cpu": cpu}}

    scheduler = fair(
        *map(ResourceFlavor, quota(0, 0)), Cohort("lab", quota(5, 100)), ClusterQueue("a", quota(0, 0), "lab")
    )
    assert start(scheduler, Workload("x", "a", {"gpu": 4, "cpu": 50})).queue_status("a").share == 500
    assert start(scheduler, job("y", "a", 3)).queue_status("a").share == 700


def test_a_cohort_has_a_share_of_its_parent():
    scheduler = fair(
        Cohort("root", {"gpu": 8}), Cohort("left", {"gpu": 2}, "root", 2), ClusterQueue("a", {"gpu": 0}, "left")
    )
    start(scheduler, job("w", "a", 6))
    assert [scheduler.cohort_status(name).share for name in ("left", "root")] == [200, 0]
    assert scheduler.queue_status("a").share == 600


def test_the_head_whose_share_would_be_lowest_goes_first_whatever_its_priority():
    scheduler = start(pool(5, a=1, b=1), job("runs", "a", 2))
    scheduler.submit(job("high", "a", 2, priority=9))
    scheduler.submit(job("low", "b", 3))
    assert keys_of(scheduler.cycle(1).admitted) == ["low"]


def test_equal_shares_go_by_priority_and_then_age():
    scheduler = pool(9, a=1, b=1, c=1)
    for workload in [job("new", "a", 1, created=2), job("old", "b", 1, created=1), job("high", "c", 1, 1, created=3)]:
        scheduler.submit(workload)
    assert keys_of(scheduler.cycle(5).admitted) == ["high", "old", "new"]


def test_cohorts_are_compared_before_their_queues():
    queues = [ClusterQueue(name, {"gpu": 0}, side) for name, side in [("a", "left"), ("b", "left"), ("c", "right")]]
    scheduler = fair(Cohort("root", {"gpu": 7}), Cohort("left", parent="root"), Cohort("right", parent="root"), *queues)
    start(scheduler, job("x", "a", 4), job("y", "c", 2)).submit(job("idle-queue", "b", 1))
    scheduler.submit(job("modest-cohort", "c", 1))
    assert keys_of(scheduler.settle(5).admitted) == ["modest-cohort"]


@pytest.mark.parametrize(("weights", "usage"), [((1, 1), [6, 6]), ((1, 2), [4, 8]), ((3, 1), [9, 3])])
def test_preemption_brings_usage_into_proportion_to_weight(weights, usage):
    scheduler = start(pool(12, [FINAL], a=weights[0], b=weights[1]), *(job(f"a{index}", "a", 1) for index in range(12)))
    for index in range(12):
        scheduler.submit(job(f"b{index}", "b", 1))
    for now in range(20, 40):
        for victim in scheduler.settle(now).preempted:
            assert victim.reason == "InCohortFairSharing"
            scheduler.delete(victim.key)
    assert [usage_of(scheduler, name) for name in "ab"] == usage


@pytest.mark.parametrize(
    ("strategies", "victims"), [([FINAL], ["small"]), ([INITIAL], ["large"]), ([FINAL, INITIAL], ["small"])]
)
def test_the_first_strategy_passes_over_a_victim_that_would_leave_its_queue_behind(strategies, victims):
    scheduler = start(pool(10, strategies, a=1, b=1), job("small", "a", 2, 1), job("large", "a", 7, 0))
    scheduler.submit(job("w", "b", 3))  # a share of 300, against 900 now, 700 without small, and 200 without large
    assert keys_of(scheduler.settle(5).preempted) == victims


@pytest.mark.parametrize(
    ("strategies", "gpu", "victims"), [([FINAL], 3, []), ([FINAL, INITIAL], 3, ["only"]), ([INITIAL], 8, [])]
)
def test_the_second_strategy_needs_a_share_strictly_below_the_victims(strategies, gpu, victims):
    scheduler = start(pool(10, strategies, a=1, b=1), job("only", "a", 8))
    scheduler.submit(job("w", "b", gpu))
    assert keys_of(scheduler.settle(5).preempted) == victims


def test_the_queue_with_the_highest_share_gives_first():
    scheduler = start(
        pool(7, a=1, b=1, c=1), job("a1", "a", 2, 9), job("a2", "a", 2, 9), job("b1", "b", 2), job("b2", "b", 1)
    )
    scheduler.submit(job("w", "c", 1))
    assert victims_of(scheduler.settle(5)) == {"a2": ("w", "InCohortFairSharing")}


def test_nominal_quota_is_reclaimed_whatever_the_shares():
    scheduler = fair(
        ClusterQueue("a", {"gpu": 4, "cpu": 0}, "lab", preemption=ANY), ClusterQueue("b", {"gpu": 4, "cpu": 4}, "lab")
    )
    start(scheduler, Workload("all-cores", "a", {"cpu": 4}), job("borrower", "b", 5)).submit(job("w", "a", 4))
    assert victims_of(scheduler.settle(5)) == {"borrower": ("w", "InCohortReclamation")}


def test_a_queue_within_its_nominal_quota_gives_nothing():
    scheduler = fair(
        ClusterQueue("a", {"gpu": 0}, "lab", preemption=ANY), ClusterQueue("b", {"gpu": 4}, "lab", weight=0)
    )
    start(scheduler, job("owner", "b", 4)).submit(job("w", "a", 1, priority=9))
    assert not scheduler.settle(5).preempted


def test_a_queue_of_weight_zero_loses_all_that_it_borrows_to_any_other():
    scheduler = start(pool(10, a=0, b=1), job("free-rider", "a", 1), job("most", "b", 9))
    scheduler.submit(job("w", "b", 1))
    assert keys_of(scheduler.settle(5).preempted) == ["free-rider"]
