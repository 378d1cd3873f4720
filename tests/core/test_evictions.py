"""From `preempted` to `release`, and evictions that fail."""

import pytest
from clusters import job, keys_of, scheduler_with, start, usage_of, victims_of

from shunter import ClusterQueue, Preemption, StateError

LOWER = Preemption(within_queue="LowerPriority")


@pytest.fixture(params=["BestEffortFIFO", "StrictFIFO", "Backfill"])
def strategy(request):
    return request.param


@pytest.fixture(params=[(), "all"], ids=["kueue", "improved"])
def improvements(request):
    return request.param


def preempting(strategy, improvements):
    """`high` has just evicted `x` and `y`."""
    queue = ClusterQueue("q", {"gpu": 4}, strategy=strategy, preemption=LOWER)
    scheduler = scheduler_with(queue, ClusterQueue("other", {"gpu": 4}), config={"improvements": improvements})
    start(scheduler, job("x", "q", 2), job("y", "q", 2)).submit(job("high", "q", 4, priority=5))
    assert victims_of(scheduler.cycle(10)) == dict.fromkeys("xy", ("high", "InClusterQueue"))
    return scheduler


@pytest.fixture
def scheduler(strategy, improvements):
    scheduler = preempting(strategy, improvements)
    yield scheduler
    scheduler.check_invariants()


@pytest.mark.parametrize("end", ["release", "finish", "delete"])
def test_victims_hold_their_quota_and_are_reported_once(scheduler, end):
    for key, held in [("x", 4), ("y", 2)]:
        decisions = scheduler.settle(11)
        assert not (decisions.admitted or decisions.preempted) and scheduler.ready
        assert usage_of(scheduler, "q") == held and scheduler.state(key) == "stopping"
        getattr(scheduler, end)(key)
    assert keys_of(scheduler.settle(12).admitted) == ["high"]
    assert scheduler.pending("q") == (["x", "y"] if end == "release" else [])


def test_a_victim_keeps_its_place_by_age(scheduler):
    scheduler.submit(job("newer", "q", 2))
    scheduler.release("y")
    scheduler.release("x")
    assert scheduler.pending("q") == ["high", "x", "y", "newer"]


@pytest.mark.parametrize(("strategy", "admitted"), [("BestEffortFIFO", "high"), ("StrictFIFO", "higher")])
def test_a_best_effort_preemptor_keeps_the_head_from_a_later_arrival(strategy, admitted, improvements):
    scheduler = preempting(strategy, improvements)
    scheduler.submit(job("higher", "q", 4, priority=9))
    scheduler.release("x")
    scheduler.release("y")
    assert keys_of(scheduler.cycle(11).admitted) == [admitted]


def test_a_workload_that_is_already_stopping_is_the_first_choice_of_victim(improvements):
    scheduler = scheduler_with(ClusterQueue("q", {"gpu": 2}, preemption=LOWER), config={"improvements": improvements})
    start(scheduler, job("leaving", "q", 1, 3), job("lowest", "q", 1, 0)).evict("leaving")
    scheduler.submit(job("high", "q", 1, 5))
    assert not scheduler.settle(5).preempted
    scheduler.eviction_failed("leaving")
    assert keys_of(scheduler.cycle(6).preempted) == ["lowest"]


@pytest.mark.parametrize("failing", [["x", "y"], ["x"], ["y"]])
def test_failed_evictions_are_retried_in_the_very_next_cycle(scheduler, failing):
    for key in failing:
        scheduler.eviction_failed(key)
    assert scheduler.keys("running") == failing and scheduler.ready
    assert sorted(keys_of(scheduler.cycle(11).preempted)) == failing
    assert scheduler.queue_status("q").preemptions_total == {"InClusterQueue": 2}
    assert scheduler.queue_status("q").evicted_total == {"Preempted": 2}


def test_the_same_eviction_fails_many_times_while_the_other_victim_waits_its_turn(scheduler):
    scheduler.release("y")
    for now in range(11, 111):
        scheduler.eviction_failed("x")
        decisions = scheduler.settle(now)
        assert keys_of(decisions.preempted) == ["x"] and not decisions.admitted
    scheduler.release("x")
    assert keys_of(scheduler.cycle(111).admitted) == ["high"]


def test_a_preemptor_that_was_parked_meanwhile_is_retried(improvements):
    scheduler = preempting("BestEffortFIFO", improvements)
    scheduler.apply(ClusterQueue("q", {"gpu": 3}, preemption=LOWER))
    scheduler.settle(11)
    assert scheduler.state("high") == "parked" and not scheduler.ready
    scheduler.eviction_failed("x")
    assert scheduler.state("high") == "active" and scheduler.ready


@pytest.mark.parametrize(
    "change",
    [
        lambda scheduler: scheduler.delete("high"),
        lambda scheduler: scheduler.update("high", priority=0),
        lambda scheduler: scheduler.update("high", active=False),
        lambda scheduler: scheduler.update("high", queue="other"),
        lambda scheduler: (scheduler.delete("high"), scheduler.submit(job("high", "q", 4))),
    ],
    ids=["deleted", "demoted", "deactivated", "moved", "key reused"],
)
def test_a_victim_runs_on_if_its_preemptor_has_lost_its_claim_meanwhile(scheduler, change):
    change(scheduler)
    scheduler.eviction_failed("x")
    scheduler.eviction_failed("y")
    assert not scheduler.settle(11).preempted
    assert scheduler.running("q") == ["y", "x"]


def test_a_preemptor_that_shrank_meanwhile_evicts_only_what_it_needs_now(scheduler):
    scheduler.submit(job("high", "q", 2, priority=5))
    scheduler.eviction_failed("x")
    scheduler.eviction_failed("y")
    assert keys_of(scheduler.cycle(11).preempted) == ["y"]


def test_a_victim_comes_back_when_its_preemptor_is_deleted(scheduler):
    scheduler.release("x")
    scheduler.settle(11)
    scheduler.delete("high")
    assert keys_of(scheduler.settle(12).admitted) == ["x"]


@pytest.mark.parametrize(("failing", "preemptor"), [("x", "high"), ("xy", "higher")])
def test_a_preemptor_is_sticky_as_long_as_one_of_its_evictions_stands(failing, preemptor, improvements):
    scheduler = preempting("BestEffortFIFO", improvements)
    scheduler.submit(job("higher", "q", 4, priority=9))
    for key in failing:
        scheduler.eviction_failed(key)
    assert victims_of(scheduler.cycle(11)) == dict.fromkeys(failing, (preemptor, "InClusterQueue"))


def test_a_preemptor_stays_sticky_when_its_admission_fails(improvements):
    scheduler = preempting("BestEffortFIFO", improvements)
    scheduler.release("x")
    scheduler.release("y")
    scheduler.cycle(11)
    scheduler.admission_failed("high")
    scheduler.submit(job("higher", "q", 4, priority=9))
    assert keys_of(scheduler.cycle(12).admitted) == ["high"]


@pytest.mark.parametrize("first", ["release", "eviction_failed"])
@pytest.mark.parametrize("second", ["release", "eviction_failed"])
def test_an_eviction_ends_once(first, second):
    scheduler = preempting("BestEffortFIFO", ())
    getattr(scheduler, first)("x")
    with pytest.raises(StateError, match="not being evicted"):
        getattr(scheduler, second)("x")


def test_the_host_evicts_with_a_time_before_which_there_is_no_return(strategy):
    scheduler = start(
        scheduler_with(ClusterQueue("q", {"gpu": 3}, strategy=strategy)), job("a", "q", 1), job("b", "q", 1)
    )
    scheduler.evict("a", not_before=60)
    scheduler.evict("b", not_before=30)
    assert scheduler.next_deadline() is None and not scheduler.settle(5).evicted
    scheduler.release("a")
    scheduler.release("b")
    scheduler.update("a", priority=1)
    assert scheduler.explain("a").code == "not-before" and not scheduler.ready
    start(scheduler, job("passes", "q", 1), now=6)
    for now, admitted, deadline in [(29.9, [], 30), (30, ["b"], 60), (61, ["a"], None)]:
        assert (keys_of(scheduler.settle(now).admitted), scheduler.next_deadline()) == (admitted, deadline)


def test_a_deadline_goes_with_its_workload_or_with_its_failed_eviction():
    scheduler = start(scheduler_with(ClusterQueue("q", {"gpu": 2})), job("a", "q", 1), job("b", "q", 1))
    scheduler.evict("a", not_before=60)
    scheduler.release("a")
    scheduler.delete("a")
    scheduler.evict("b", not_before=60)
    scheduler.eviction_failed("b")
    scheduler.evict("b")
    scheduler.release("b")
    assert scheduler.next_deadline() is None and keys_of(scheduler.cycle(5).admitted) == ["b"]


def test_deactivation_evicts_until_it_succeeds_unless_it_is_taken_back():
    scheduler = start(scheduler_with(ClusterQueue("q", {"gpu": 2})), job("a", "q", 1), job("b", "q", 1))
    for key, active in [("a", False), ("b", False), ("b", True)]:
        scheduler.update(key, active=active)
    for end in (scheduler.eviction_failed, scheduler.release):
        assert scheduler.ready
        assert [(each.key, each.reason) for each in scheduler.cycle(5).evicted] == [("a", "Deactivated")]
        end("a")
    assert (scheduler.state("a"), scheduler.state("b")) == ("held", "running")
