"""Who goes first: the queue that has used least for its weight, and the workload that is expected to be shortest."""

from collections import Counter

import pytest
from clusters import job, keys_of, scheduler_with, start

from shunter import ClusterQueue, Cohort, Config, InvalidInputError, Policy, Scheduler

HOUR, DAY = 3600, 86400
BALANCED = {"policy": "balanced"}


def team(name, cohort="lab", gpu=0, **fields):
    return ClusterQueue(name, {"gpu": gpu}, cohort, **fields)


def hours_served(scheduler, jobs, hours=400):
    """Each team always has workloads of its (size, hours). Returns its part of the GPU-hours of the second half."""
    ends, served = {}, Counter()
    for hour in range(hours):
        for key in [key for key, end in ends.items() if end == hour]:
            scheduler.finish(key, hour * HOUR)
            del ends[key]
        for name, (size, _) in jobs.items():
            for index in range(1 + 16 // size - len(scheduler.pending(name))):
                scheduler.submit(job(f"{name}-{hour}-{index}", name, size))
        for admission in scheduler.settle(hour * HOUR).admitted:
            size, length = jobs[admission.queue]
            ends[admission.key] = hour + length
            served[admission.queue] += size * length * (2 * hour >= hours)
    scheduler.check_invariants()
    return {name: served[name] / served.total() for name in jobs}


@pytest.mark.parametrize("weights", [(1, 1, 1), (1, 1, 2), (100, 100, 1000)])
@pytest.mark.parametrize("shapes", [[(8, 1)] * 3, [(2, 1), (2, 3), (2, 6)]])
def test_busy_teams_get_their_weights_part_however_long_their_workloads(weights, shapes):
    teams = [team(name, weight=weight) for name, weight in zip("abc", weights, strict=True)]
    scheduler = scheduler_with(Cohort("lab", {"gpu": 16}), *teams, config=BALANCED)
    parts = hours_served(scheduler, dict(zip("abc", shapes, strict=True)), 600)
    assert list(parts.values()) == pytest.approx([weight / sum(weights) for weight in weights], abs=0.03)


def test_every_level_of_the_tree_is_shared():
    cohorts = [Cohort("lab", {"gpu": 16}), Cohort("vision", parent="lab"), Cohort("speech", parent="lab")]
    scheduler = scheduler_with(*cohorts, team("a", "vision"), team("b", "vision"), team("c", "speech"), config=BALANCED)
    parts = hours_served(scheduler, dict.fromkeys("abc", (8, 1)))
    assert parts == pytest.approx({"a": 0.25, "b": 0.25, "c": 0.5}, abs=0.02)


def after_a_day_of(name, config=BALANCED, gpu=0):
    scheduler = scheduler_with(Cohort("lab", {"gpu": 8 - gpu}), team("a", gpu=gpu), team("b"), config=config)
    start(scheduler, job("past", name, 8)).finish("past", DAY)
    return scheduler


def first_of(scheduler, *workloads, now=DAY):
    for workload in workloads:
        scheduler.submit(workload)
    return keys_of(scheduler.settle(now).admitted)


@pytest.mark.parametrize(("now", "first"), [(DAY, "b"), (2000 * DAY, "a")])
def test_usage_is_remembered_and_then_forgotten(now, first):
    scheduler = after_a_day_of("a", Config(policy=Policy(half_life=DAY)))
    assert first_of(scheduler, job("a", "a", 8), job("b", "b", 8), now=now) == [first]


def test_nominal_quota_and_priority_count_before_usage():
    config = Config(policy=Policy(half_life=DAY))
    assert first_of(after_a_day_of("a", config, gpu=8), job("b", "b", 8), job("a", "a", 8)) == ["a"]
    assert first_of(after_a_day_of("a", config), job("b", "b", 8), job("a", "a", 8, priority=1)) == ["a"]


def test_under_fair_sharing_priority_gains_nothing_between_queues():
    scheduler = after_a_day_of("a", {"policy": {"halfLife": "24h"}, "fairSharing": {}})
    assert first_of(scheduler, job("a", "a", 8, priority=1), job("b", "b", 8)) == ["b"]


def test_what_a_queue_holds_follows_it_to_another_cohort():
    scheduler = start(after_a_day_of("a"), job("runs", "a", 4), now=DAY)
    scheduler.apply(team("a", "elsewhere"))
    scheduler.check_invariants()


@pytest.mark.parametrize(
    ("strategy", "order"), [("BestEffortFIFO", ["short", "long"]), ("StrictFIFO", ["long", "short"])]
)
def test_the_shorter_limit_goes_first_unless_the_queue_is_strict(strategy, order):
    scheduler = scheduler_with(ClusterQueue("q", {"gpu": 0}), config=BALANCED)
    first_of(scheduler, job("long", "q", 1, max_runtime=DAY), job("short", "q", 1, max_runtime=60))
    scheduler.submit(job("urgent", "q", 1, priority=1, max_runtime=9 * DAY))
    scheduler.apply(ClusterQueue("q", {"gpu": 0}, strategy=strategy))
    assert scheduler.pending("q") == ["urgent", *order]


@pytest.mark.parametrize(("end", "order"), [("finish", ["quick", "slow"]), ("delete", ["slow", "quick"])])
@pytest.mark.parametrize("copy", [lambda same: same, Scheduler.fork, lambda old: Scheduler.restore(old.snapshot())])
def test_run_times_are_learned_from_those_that_finish(end, order, copy):
    scheduler = start(
        scheduler_with(ClusterQueue("q", {"gpu": 8}), config=BALANCED), job("2", "q", 2), job("4", "q", 4)
    )
    for key, now in (("4", 60), ("2", DAY)):
        scheduler.settle(now)
        getattr(scheduler, end)(key)
    scheduler = copy(scheduler)
    scheduler.submit(job("slow", "q", 2))
    scheduler.submit(job("quick", "q", 4))
    assert scheduler.pending("q") == order


def test_a_policy_with_nothing_set_is_kueues():
    assert Config(policy=Policy()) == Config(policy="kueue") == Config()
    assert Scheduler(BALANCED).config.policy == Policy.balanced()
    with pytest.raises(InvalidInputError, match="did you mean 'balanced'"):
        Scheduler({"policy": "balance"})
