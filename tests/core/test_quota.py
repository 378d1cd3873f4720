"""Quotas, cohorts and flavor choice."""

from decimal import Decimal

import pytest
from clusters import job, keys_of, scheduler_with, start, usage_of

from shunter import (
    AffinityTerm,
    ClusterQueue,
    Cohort,
    Fungibility,
    PodSet,
    PodSetAssignment,
    Quota,
    Requirement,
    ResourceFlavor,
    Taint,
    Toleration,
    Workload,
    WorkloadStatus,
)


def most_that_fits(scheduler, queue):
    """Fill a copy of the queue one GPU at a time."""
    trial = scheduler.fork()
    for index in range(40):
        trial.submit(job(f"probe-{index}", queue, 1))
    return len(trial.settle(100).admitted)


def flavors_for(scheduler, workload):
    scheduler.submit(workload)
    return [part.flavors for each in scheduler.settle(100).admitted for part in each.pod_sets]


def test_quota_is_filled_exactly_and_comes_back():
    scheduler = scheduler_with(
        ClusterQueue("q", {"cpu": 1}), *(Workload(key, "q", {"cpu": "100m"}) for key in "abcdefghijk")
    )
    assert keys_of(scheduler.settle(0).admitted) == list("abcdefghij")
    scheduler.finish("c")
    assert usage_of(scheduler, "q", "cpu") == Decimal("0.9")
    assert keys_of(scheduler.settle(1).admitted) == ["k"]


@pytest.mark.parametrize(
    ("ours", "theirs", "most"),
    [
        (4, 6, 10),
        (Quota(4, borrowing_limit=1), 6, 5),
        (Quota(4, borrowing_limit=0), 6, 4),
        (4, Quota(6, lending_limit=2), 6),
        (Quota(4, lending_limit=0), Quota(6, lending_limit=0), 4),
        (Quota(4, borrowing_limit=3, lending_limit=1), Quota(6, lending_limit=5), 7),
        (0, 6, 6),
    ],
)
def test_borrowing_and_lending_limits(ours, theirs, most):
    scheduler = scheduler_with(ClusterQueue("a", {"gpu": ours}, "lab"), ClusterQueue("b", {"gpu": theirs}, "lab"))
    assert most_that_fits(scheduler, "a") == most


def test_a_lender_uses_what_it_keeps_before_what_it_lends():
    scheduler = scheduler_with(
        ClusterQueue("a", {"gpu": 0}, "lab"), ClusterQueue("b", {"gpu": Quota(6, lending_limit=2)}, "lab")
    )
    assert most_that_fits(start(scheduler, job("kept", "b", 4)), "a") == 2
    assert most_that_fits(start(scheduler, job("lent", "b", 1)), "a") == 1


@pytest.mark.parametrize(
    ("left", "right", "most"),
    [
        (2, 3, 1 + 2 + 3 + 4 + 5),
        (Quota(2, borrowing_limit=1), 3, 1 + 2 + 1),
        (2, Quota(3, lending_limit=1), 1 + 2 + 1 + 5),
    ],
)
def test_a_cohorts_limits_cover_its_whole_subtree(left, right, most):
    scheduler = scheduler_with(
        ClusterQueue("a", {"gpu": 1}, "left"),
        Cohort("left", {"gpu": left}, "root"),
        Cohort("right", {"gpu": right}, "root"),
        ClusterQueue("b", {"gpu": 4}, "right"),
        Cohort("root", {"gpu": 5}),
    )
    assert most_that_fits(scheduler, "a") == most


def test_a_queue_borrows_only_resources_that_it_lists():
    scheduler = scheduler_with(ClusterQueue("a", {"cpu": 4}, "lab"), ClusterQueue("b", {"gpu": 6}, "lab"))
    assert most_that_fits(scheduler, "a") == 0


def test_status_shows_usage_and_borrowing_at_every_level():
    scheduler = scheduler_with(
        ClusterQueue("a", {"gpu": 2}, "left"), Cohort("left", {"gpu": 1}, "root"), ClusterQueue("b", {"gpu": 7}, "root")
    )
    start(scheduler, job("w", "a", 6), job("v", "b", 1))
    rows = [scheduler.queue_status("a"), scheduler.cohort_status("left"), scheduler.cohort_status("root")]
    figures = [(row.nominal, row.subtree_quota, row.usage, row.borrowed) for each in rows for row in each.resources]
    assert figures == [(2, 2, 6, 4), (1, 3, 6, 3), (0, 10, 7, 0)]
    assert scheduler.cohorts() == ["left", "root"]


def test_a_queue_takes_its_usage_to_its_new_cohort():
    scheduler = scheduler_with(*(ClusterQueue(name, {"gpu": 4}, cohort) for name, cohort in ("ax", "bx", "cy")))
    start(scheduler, job("w", "a", 7)).apply(ClusterQueue("a", {"gpu": 4}, "y"))
    assert (most_that_fits(scheduler, "b"), most_that_fits(scheduler, "c")) == (4, 1)


def test_lowering_a_quota_evicts_nobody_and_admits_nothing_until_usage_is_below_it():
    scheduler = start(scheduler_with(ClusterQueue("q", {"gpu": 8})), job("a", "q", 4), job("b", "q", 2))
    scheduler.apply(ClusterQueue("q", {"gpu": 3}))
    assert not scheduler.settle(5).evicted and most_that_fits(scheduler, "q") == 0
    scheduler.finish("a")
    assert most_that_fits(scheduler, "q") == 1


def test_a_head_within_its_nominal_quota_goes_before_a_borrower_of_higher_priority():
    scheduler = scheduler_with(ClusterQueue("a", {"gpu": 0}, "lab"), ClusterQueue("b", {"gpu": 4}, "lab"))
    scheduler.submit(job("borrower", "a", 3, priority=9))
    scheduler.submit(job("owner", "b", 3))
    assert keys_of(scheduler.settle(0).admitted) == ["owner"]


def test_a_blocked_head_keeps_borrowers_out_of_its_nominal_quota():
    scheduler = scheduler_with(ClusterQueue("a", {"gpu": 0}, "lab"), ClusterQueue("b", {"gpu": 4}, "lab", "StrictFIFO"))
    start(scheduler, job("first", "a", 1))
    scheduler.submit(job("owner", "b", 4))
    scheduler.submit(job("second", "a", 1))
    assert not scheduler.settle(1).admitted
    scheduler.finish("first")
    assert keys_of(scheduler.settle(2).admitted) == ["owner"]


def test_one_group_shares_a_flavor_and_groups_choose_apart():
    quota = {"x86": {"cpu": 8, "memory": 1}, "arm": {"cpu": 8, "memory": 8}, "a100": {"gpu": 2}}
    scheduler = scheduler_with(*map(ResourceFlavor, quota), ClusterQueue("q", quota))
    chosen = flavors_for(scheduler, Workload("w", "q", {"cpu": 1, "memory": 2, "gpu": 1}))
    assert chosen == [{"cpu": "arm", "memory": "arm", "gpu": "a100"}]


def test_pod_sets_count_each_others_usage_and_start_together_or_not_at_all():
    quota = {"one": {"gpu": 4}, "two": {"gpu": 4}}
    scheduler = scheduler_with(*map(ResourceFlavor, quota), ClusterQueue("q", quota))
    assert flavors_for(scheduler, Workload("three", "q", [PodSet({"gpu": 3}, name=name) for name in "abc"])) == []
    assert usage_of(scheduler, "q") == 0
    scheduler.delete("three")
    chosen = flavors_for(scheduler, Workload("two", "q", [PodSet({"gpu": 3}, name=name) for name in "ab"]))
    assert chosen == [{"gpu": "one"}, {"gpu": "two"}]


@pytest.mark.parametrize(
    ("fields", "flavor"),
    [
        ({}, "east"),
        ({"tolerations": [Toleration("spot", operator="Exists")]}, "spot"),
        ({"tolerations": [Toleration("spot", "no")]}, "east"),
        ({"node_selector": {"zone": "west"}}, "west"),
        ({"node_selector": {"disk": "ssd"}}, "east"),
        ({"affinity": [AffinityTerm([Requirement("zone", "NotIn", ["east"])])]}, "west"),
    ],
)
def test_taints_selectors_and_affinity_rule_flavors_out(fields, flavor):
    flavors = [
        ResourceFlavor("spot", {"zone": "east"}, [Taint("spot", "yes")]),
        ResourceFlavor("east", {"zone": "east"}),
        ResourceFlavor("west", {"zone": "west"}),
    ]
    scheduler = scheduler_with(*flavors, ClusterQueue("q", {each.name: {"gpu": 1} for each in flavors}))
    assert flavors_for(scheduler, Workload("w", "q", PodSet({"gpu": 1}, **fields))) == [{"gpu": flavor}]


@pytest.mark.parametrize(
    ("when_can_borrow", "own", "flavor"),
    [("MayStopSearch", 2, "one"), ("TryNextFlavor", 2, "two"), ("TryNextFlavor", 0, "one")],
)
def test_fungibility_decides_between_borrowing_and_the_next_flavor(when_can_borrow, own, flavor):
    quota, fungibility = {"one": {"gpu": 0}, "two": {"gpu": own}}, Fungibility(when_can_borrow=when_can_borrow)
    scheduler = scheduler_with(
        *map(ResourceFlavor, quota),
        ClusterQueue("q", quota, "lab", fungibility=fungibility),
        Cohort("lab", {"one": {"gpu": 2}, "two": {"gpu": 2}}),
    )
    assert flavors_for(scheduler, job("w", "q", 2)) == [{"gpu": flavor}]


def test_pods_are_counted_where_the_queue_has_a_quota_for_them():
    scheduler = scheduler_with(ClusterQueue("q", {"gpu": 99, "pods": 5}))
    for key, count in [("a", 3), ("b", 3), ("c", 2)]:
        scheduler.submit(Workload(key, "q", PodSet({"gpu": 1}, count)))
    assert keys_of(scheduler.settle(0).admitted) == ["a", "c"]


@pytest.mark.parametrize(
    ("quota", "gate", "counts"), [(20, True, [10]), (15, True, [7]), (6, True, [3]), (5, True, []), (15, False, [])]
)
def test_partial_admission_takes_as_many_pods_as_fit(quota, gate, counts):
    scheduler = scheduler_with(ClusterQueue("q", {"gpu": quota}), config={"featureGates": {"PartialAdmission": gate}})
    scheduler.submit(Workload("w", "q", PodSet({"gpu": 2}, 10, min_count=3)))
    assert [each.pod_sets[0].count for each in scheduler.settle(0).admitted] == counts
    assert usage_of(scheduler, "q") == 2 * sum(counts)


def test_reclaimed_pods_free_their_quota_and_stay_done_after_an_eviction():
    scheduler = start(scheduler_with(ClusterQueue("q", {"gpu": 8})), Workload("w", "q", PodSet({"gpu": 2}, 4)))
    scheduler.submit(job("next", "q", 4))
    scheduler.reclaim("w", 1)
    assert not scheduler.settle(1).admitted
    scheduler.reclaim("w", 2)
    assert keys_of(scheduler.settle(2).admitted) == ["next"]
    scheduler.evict("w")
    scheduler.release("w")
    assert scheduler.settle(3).admitted[0].pod_sets[0].usage == {"gpu": 4}


@pytest.mark.parametrize("queue_first", [True, False])
@pytest.mark.parametrize(("finished", "most"), [(False, 1), (True, 4)])
def test_a_workload_that_arrives_admitted_runs_unless_it_has_finished(queue_first, finished, most):
    assignment = PodSetAssignment("main", 1, {"gpu": "*"}, {"gpu": 3})
    status = WorkloadStatus(queue="q", assignments=[assignment], finished=finished)
    objects = [job("w", "q", 3, status=status), ClusterQueue("q", {"gpu": 4})]
    scheduler = scheduler_with(*(objects[::-1] if queue_first else objects))
    assert scheduler.keys("running") == ([] if finished else ["w"])
    assert most_that_fits(scheduler, "q") == most
