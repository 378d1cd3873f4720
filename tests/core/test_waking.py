"""With every improvement, nothing that fits is left parked."""

import random

import pytest
from clusters import (
    job,
    keys_of,
    racks,
    random_config,
    random_objects,
    random_workload,
    scheduler_with,
    start,
)

from shunter import ClusterQueue, Cohort, PodSet, Quota, ResourceFlavor, Workload

ALL = {"improvements": "all"}


def pods(key, queue, count, **fields):
    return Workload(key, queue, PodSet({"gpu": 1}, count), **fields)


@pytest.mark.parametrize(
    "event",
    [
        lambda scheduler: scheduler.finish("x"),
        lambda scheduler: scheduler.delete("x"),
        lambda scheduler: scheduler.resize("x", 1),
        lambda scheduler: (scheduler.evict("x", not_before=99), scheduler.release("x")),
        lambda scheduler: (scheduler.admission_failed("x"), scheduler.delete("x")),
    ],
)
def test_freed_nodes_wake_the_queues_of_other_cohorts(event):
    scheduler = scheduler_with(*racks(1), *(ClusterQueue(name, {"f": {"gpu": 4}}) for name in "ab"), config=ALL)
    start(scheduler, pods("x", "a", 4)).submit(job("y", "b", 3))
    assert not scheduler.settle(1).admitted
    event(scheduler)
    assert "y" in keys_of(scheduler.settle(2).admitted)


def test_a_failed_admission_is_not_parked_for_lack_of_a_later_flavor():
    quota = {"one": {"gpu": 2}, "two": {"gpu": 0}}
    scheduler = scheduler_with(*map(ResourceFlavor, quota), ClusterQueue("q", quota), config=ALL)
    start(scheduler, job("w", "q", 1)).admission_failed("w")
    assert keys_of(scheduler.settle(1).admitted) == ["w"]


def test_a_slice_is_not_parked_with_workloads_that_replace_nothing():
    scheduler = scheduler_with(ClusterQueue("q", {"gpu": 4}), config=ALL)
    start(scheduler, pods("old", "q", 3, elastic=True)).submit(pods("other", "q", 4))
    scheduler.settle(1)
    scheduler.submit(pods("new", "q", 4, elastic=True, replaces="old"))
    assert scheduler.settle(2).replaced == {"old": "new"}


def check_nothing_parked_fits(seed):
    rng, topology = random.Random(seed), seed % 3 == 0
    scheduler = scheduler_with(*random_objects(rng, topology), config=random_config(rng, "all"))
    events = {"running": ["finish", "admission_failed", "evict"], "stopping": ["release", "release", "eviction_failed"]}
    for now in range(60):
        state = rng.choice(list(events))
        if (keys := scheduler.keys(state)) and rng.random() < 0.7:
            getattr(scheduler, rng.choice(events[state]))(rng.choice(keys))
        else:
            scheduler.submit(random_workload(rng, f"w{now}", topology))
        scheduler.settle(now)
        # A head may be parked for the sake of a preemptor. The release of its victims wakes it.
        for key in [] if scheduler.keys("stopping") else scheduler.keys("parked"):
            assert scheduler.explain(key).code != "queued", f"seed {seed}: {key} at {now}"


def test_nothing_that_fits_stays_parked():
    for seed in range(60):
        check_nothing_parked_fits(seed)


def test_a_head_that_fits_is_not_parked_for_a_reservation_that_lasts_one_cycle():
    scheduler = scheduler_with(*racks(1), *(ClusterQueue(name, {"f": {"gpu": 9}}) for name in "ab"), config=ALL)
    start(scheduler, job("runs", "a", 1)).submit(job("big", "a", 4))
    scheduler.submit(job("small", "b", 1))
    assert keys_of(scheduler.settle(1).admitted) == ["small"]


@pytest.mark.parametrize(("improvements", "n_woken"), [((), 50), (["wake-what-fits"], 0)])
def test_a_finish_wakes_only_what_it_lets_start(improvements, n_woken):
    queues = [ClusterQueue(f"q{index}", {"gpu": 1}, cohort="all") for index in range(50)]
    scheduler = scheduler_with(*queues, config={"improvements": improvements})
    start(scheduler, job("big", "q0", 48), job("small", "q0", 2))
    scheduler.submit_many(job(f"w{index}", f"q{index}", 2 if index == 7 else 3) for index in range(50))
    assert not scheduler.settle(5).admitted
    scheduler.finish("small")
    assert len(scheduler.keys("active")) == n_woken  # The cycle itself finds those that fit.
    assert scheduler.settle(6).admitted_keys == ["w7"]
    scheduler.check_invariants()


def test_a_flavor_that_a_queue_once_had_does_not_change_what_a_finish_wakes():
    above = [Cohort("top"), Cohort("lab", {"old": {"gpu": Quota(4, lending_limit=1)}}, "top")]
    scheduler = scheduler_with(
        *above, *map(ResourceFlavor, ["old", "new"]), ClusterQueue("q", {"old": {"gpu": 1}}), config=ALL
    )
    scheduler.submit(job("ended", "q", 1))
    [admission] = scheduler.settle(0).admitted  # which keeps the old flavor's account open
    scheduler.apply(ClusterQueue("q", {"new": {"gpu": 1}}, "lab"))
    scheduler.finish(admission.key)
    scheduler.submit_many([job("large", "q", 2), job("other", "q", 2)])
    for each in (scheduler, scheduler.fork()):
        each.settle(1)
        each.finish("other")
        assert each.state("large") == "parked"
