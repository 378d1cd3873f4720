"""A workload that has been passed over for too long gets a reservation, which its whole tree respects."""

import pytest
from clusters import job, keys_of, racks, scheduler_with, start

from shunter import ClusterQueue, Cohort, Config, PodSet, Policy, Preemption, Scheduler, TopologyRequest, Workload

HOUR, DAY = 3600, 86400
PATIENT = Config(policy=Policy(patience=DAY))


def reserved(**fields):
    """Of 10 GPUs, 4 are free. The 8 that "big" has waited a day for are free in 10 hours, with 2 to spare."""
    queues = [ClusterQueue(name, {"gpu": 0}, "lab", **(fields if name == "c" else {})) for name in "abc"]
    scheduler = scheduler_with(Cohort("lab", {"gpu": 10}), *queues, config=PATIENT)
    start(scheduler, job("runs", "a", 6, max_runtime=DAY + 10 * HOUR)).submit(job("big", "b", 8))
    scheduler.settle(0)
    return scheduler


def passing(scheduler, *workloads, now=DAY):
    for workload in workloads:
        scheduler.submit(workload)
    admitted = keys_of(scheduler.settle(now).admitted)
    scheduler.check_invariants()
    return admitted


@pytest.mark.parametrize("strategy", ["BestEffortFIFO", "StrictFIFO", "Backfill"])
@pytest.mark.parametrize(
    ("gpu", "limit", "priority", "passes"),
    [(4, 10 * HOUR, 0, True), (4, 11 * HOUR, 0, False), (4, None, 0, False), (2, DAY, 0, True), (4, None, 1, True)],
)
def test_others_pass_if_they_end_in_time_fit_beside_it_or_outrank_it(strategy, gpu, limit, priority, passes):
    scheduler = reserved(strategy=strategy)
    assert passing(scheduler, job("w", "c", gpu, priority, max_runtime=limit)) == ["w"] * passes


def test_nobody_is_held_back_before_the_patience_runs_out():
    assert passing(reserved(), job("w", "c", 4), now=DAY - 1) == ["w"]


def test_what_is_spare_is_handed_out_once():
    assert len(passing(reserved(), job("1", "a", 2, max_runtime=DAY), job("2", "c", 2, max_runtime=DAY))) == 1


@pytest.mark.parametrize("strategy", ["BestEffortFIFO", "Backfill"])
def test_a_short_workload_passes_a_long_one_of_its_class_that_is_held_back(strategy):
    scheduler = reserved(strategy=strategy)
    workloads = [job("huge", "c", 9), job("long", "c", 4, max_runtime=DAY), job("short", "c", 4, max_runtime=HOUR)]
    assert passing(scheduler, *workloads) == ["short"]


def test_a_queue_that_would_reclaim_its_quota_is_not_held_back():
    scheduler = reserved()
    scheduler.apply(Cohort("lab", {"gpu": 6}))
    scheduler.apply(ClusterQueue("c", {"gpu": 4}, "lab", preemption=Preemption(reclaim="Any")))
    assert passing(scheduler, job("w", "c", 4)) == ["w"]


def test_the_reservation_is_explained_survives_a_snapshot_and_ends_with_its_workload():
    scheduler = reserved()
    assert "if it still waits in 1d, it can get a reservation" in scheduler.explain("big").message
    passing(scheduler, job("w", "c", 4, max_runtime=DAY))
    scheduler = Scheduler.restore(scheduler.snapshot())
    assert scheduler.explain("big").expected_start == DAY + 10 * HOUR
    reason = scheduler.explain("w")
    assert (reason.code, reason.message) == (
        "reserved",
        "it fits, but would delay big, which has waited 1d and has a reservation to start in about 10h",
    )
    scheduler.delete("big")
    assert passing(scheduler) == ["w"]


def test_a_workload_that_could_never_run_neither_gets_one_nor_hides_the_next():
    scheduler = reserved()
    scheduler.submit(job("impossible", "b", 11, created=-DAY))
    assert passing(scheduler, job("w", "c", 4)) == []


def hour_of_start(scheduler, small, hours=120):
    """Small workloads keep coming and run for four hours. When does "big" start?"""
    ends = {}
    for hour in range(hours):
        for key in [key for key, end in ends.items() if end == hour]:
            scheduler.finish(key, hour * HOUR)
        for index in range(min(hour + 1, 2)):
            scheduler.submit(small(f"small-{hour}-{index}"))
        if hour == 6:
            scheduler.submit(small("big", "b", 8))
        started = keys_of(scheduler.settle(hour * HOUR).admitted)
        if "big" in started:
            return hour
        ends |= dict.fromkeys(started, hour + 4)
    return None


@pytest.mark.parametrize(("config", "starves"), [(None, True), (PATIENT, False), ({"policy": "balanced"}, False)])
def test_a_stream_of_small_workloads_does_not_starve_a_big_one(config, starves):
    queues = [ClusterQueue(name, {"gpu": 4}, "lab") for name in "ab"]
    hour = hour_of_start(scheduler_with(*queues, config=config), lambda key, queue="a", gpu=1: job(key, queue, gpu))
    assert hour is None if starves else hour <= 6 + 48 + 4


def test_a_rack_is_emptied_while_the_others_go_on_being_filled():
    def pods(key, queue, count, level="rack"):
        return Workload(key, queue, [PodSet({"gpu": 4}, count, topology=TopologyRequest(required=level))])

    queues = [ClusterQueue(name, {"f": {"gpu": 100}}, "lab") for name in "ab"]
    scheduler = start(scheduler_with(*racks(2, 2), *queues, config=PATIENT), *[pods(key, "a", 1) for key in "0123"])
    assert passing(scheduler, pods("big", "b", 2), now=4) == []
    scheduler.finish("0")
    scheduler.finish("3")
    assert passing(scheduler, pods("4", "a", 1), pods("5", "a", 1), now=2 * DAY) == ["4"]
    scheduler.finish("1")
    assert passing(scheduler, now=2 * DAY) == ["big"]


def test_a_reserved_workload_starts_although_one_like_it_stands_before_it():
    scheduler = scheduler_with(ClusterQueue("q", {"gpu": 3}), config=Config(policy=Policy(patience=6)))
    scheduler.submit_many([job("first", "q", 2, 1), job("reserved", "q", 2, created=2)])
    scheduler.cycle(100)
    scheduler.settle(1000)
    scheduler.submit(job("older", "q", 2, created=1))
    scheduler.finish("first")
    decisions = scheduler.settle(4000, max_cycles=10)
    assert keys_of(decisions.admitted) == ["reserved"] and not decisions.changed
