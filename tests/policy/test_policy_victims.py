"""Gentle eviction: a minimum run time, and the victims that lose least."""

import pytest
from clusters import job, keys_of, scheduler_with, start

from shunter import ClusterQueue, Config, FairSharing, PodSet, Policy, Preemption, Scheduler, StateError, Workload

HOUR, DAY = 3600, 86400


def running(*workloads, gpu=16, policy="balanced"):
    queue = ClusterQueue("q", {"gpu": gpu}, preemption=Preemption(within_queue="LowerPriority"))
    return start(scheduler_with(queue, config=Config(policy=policy)), *workloads)


def victims(scheduler, gpu, now=DAY, queue="q"):
    scheduler.submit(job("urgent", queue, gpu, priority=50))
    preempted = sorted(keys_of(scheduler.settle(now).preempted))
    scheduler.check_invariants()
    return preempted


@pytest.mark.parametrize(
    ("policy", "gpu", "expected"),
    [(None, 1, ["train"]), (Policy(spare_work=True), 1, ["probe"]), (Policy(spare_work=True), 2, ["train"])],
)
def test_no_big_victim_where_a_small_one_would_do(policy, gpu, expected):
    assert victims(running(job("probe", "q", 1), job("train", "q", 15), policy=policy), gpu) == expected


def test_a_victim_loses_the_work_of_only_those_pods_that_still_run():
    scheduler = running(Workload("dwindling", "q", PodSet({"gpu": 1}, 8)), job("steady", "q", 4), gpu=12)
    scheduler.reclaim("dwindling", 7)
    assert victims(Scheduler.restore(scheduler.snapshot()), 8) == victims(scheduler, 8) == ["dwindling"]


def test_a_lower_priority_goes_first_whatever_it_loses():
    assert victims(running(job("probe", "q", 1, priority=1), job("train", "q", 15)), 1) == ["train"]


@pytest.mark.parametrize("fair_sharing", [None, FairSharing()])
def test_a_borrower_gives_its_cheapest_workload(fair_sharing):
    queues = [
        ClusterQueue(name, {"gpu": gpu}, "lab", preemption=Preemption(reclaim="Any"))
        for name, gpu in [("q", 16), ("b", 0)]
    ]
    scheduler = scheduler_with(*queues, config=Config(policy="balanced", fair_sharing=fair_sharing))
    assert victims(start(scheduler, job("probe", "b", 1), job("train", "b", 15)), 1) == ["probe"]


def test_work_that_a_checkpoint_has_saved_is_not_lost():
    scheduler = running(job("saves", "q", 8), job("newer", "q", 8))
    scheduler.report_checkpoint("saves", DAY - 60)
    assert victims(Scheduler.restore(scheduler.snapshot()), 8) == victims(scheduler, 8) == ["saves"]
    with pytest.raises(StateError, match="not running"):
        scheduler.report_checkpoint("urgent", DAY)


def test_a_preemptor_waits_for_the_minimum_run_time_and_keeps_its_room_meanwhile():
    scheduler = running(job("young", "q", 12))
    assert victims(scheduler, 16, now=60) == []
    assert scheduler.next_deadline() == scheduler.explain("urgent").expected_start == 600
    assert scheduler.explain("urgent").message.endswith("has a minimum run time, and the first reaches it in 9m")
    scheduler.submit(job("younger", "q", 4))
    assert not scheduler.settle(599).admitted
    assert keys_of(scheduler.fork().settle(600).preempted) == keys_of(scheduler.settle(600).preempted) == ["young"]
    scheduler.release("young")
    assert keys_of(scheduler.settle(601).admitted) == ["urgent"]
    assert scheduler.next_deadline() is None


def test_an_older_victim_goes_in_place_of_one_that_is_too_young():
    scheduler = start(running(job("old", "q", 8), policy=Policy(min_runtime=HOUR)), job("young", "q", 8), now=DAY)
    assert victims(scheduler, 8, now=DAY + 1) == ["old"]
