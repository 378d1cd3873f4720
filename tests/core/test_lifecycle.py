"""Checks, readiness, time limits and past usage, through the calls that need no Kubernetes."""

import pytest
from clusters import job, keys_of, scheduler_with, start, usage_of

from shunter import (
    AdmissionCheck,
    CheckRule,
    ClusterQueue,
    Config,
    LocalQueue,
    PodSetAssignment,
    PodsReady,
    ResourceFlavor,
    ResourceGroup,
    Scheduler,
    StateError,
    UsageSharing,
    Workload,
    WorkloadStatus,
)
from shunter._kernels.state import lifecycle

QUEUE = ClusterQueue("q", {"gpu": 4})


def reserved(config=None, checks=("budget",)):
    scheduler = scheduler_with(
        *map(AdmissionCheck, checks), ClusterQueue("q", {"gpu": 4}, checks=checks), config=config
    )
    scheduler.submit(job("a", "q", 4))
    decisions = scheduler.settle(0)
    assert (keys_of(decisions.reserved), decisions.admitted) == (["a"], [])
    return scheduler


def test_an_illegal_transition_raises_and_changes_nothing():
    scheduler = start(scheduler_with(QUEUE), job("a", "q", 4))
    with pytest.raises(StateError, match="'a' is running"):
        lifecycle.park(scheduler._store, scheduler._store.slot("a"))
    scheduler.check_invariants()


def test_a_workload_starts_once_when_its_last_check_is_ready():
    scheduler = reserved(checks=("budget", "machines"))
    scheduler.report_check("a", "budget", "Ready", 1)
    assert not scheduler.settle(1).admitted
    assert (scheduler.state("a"), usage_of(scheduler, "q")) == ("reserved", 4)
    scheduler.report_check("a", "machines", "Ready", 2)
    scheduler = Scheduler.restore(scheduler.snapshot())
    assert scheduler.settle(2).admitted_keys == ["a"]
    assert not scheduler.settle(3).admitted


def test_a_retry_goes_behind_those_who_came_meanwhile():
    scheduler = reserved()
    scheduler.submit(job("b", "q", 4, created=1))
    scheduler.report_check("a", "budget", "Retry", 2)
    assert keys_of(scheduler.settle(2).evicted) == ["a"]
    scheduler.release("a")
    assert keys_of(scheduler.settle(3).reserved) == ["b"]


@pytest.mark.parametrize(("improvements", "evicted_at"), [((), 70), (["evict-on-retry"], 10)])
def test_a_delayed_retry_keeps_its_quota_unless_improved(improvements, evicted_at):
    scheduler = reserved({"improvements": improvements})
    scheduler.report_check("a", "budget", "Retry", 10, retry_after=60)
    assert [now for now in (10, 69, 70) if scheduler.settle(now).evicted] == [evicted_at]


def test_a_rejected_workload_waits_to_be_reactivated():
    scheduler = reserved()
    scheduler.report_check("a", "budget", "Rejected", 1)
    assert list(scheduler.settle(1).deactivated) == ["a"]
    scheduler.release("a")
    assert (scheduler.settle(2).reserved, scheduler.state("a")) == ([], "held")
    scheduler.update("a", active=True)
    assert keys_of(scheduler.settle(3).reserved) == ["a"]


def test_a_check_on_one_flavor_spares_the_others():
    quota = [ResourceGroup({"owned": {"gpu": 4}, "rented": {"gpu": 4}})]
    queue = ClusterQueue("q", quota, checks=[CheckRule("machines", ["rented"])])
    scheduler = scheduler_with(ResourceFlavor("owned"), ResourceFlavor("rented"), AdmissionCheck("machines"), queue)
    scheduler.submit_many([job("a", "q", 4), job("b", "q", 4)])
    decisions = scheduler.settle(0)
    assert (decisions.admitted_keys, keys_of(decisions.reserved)) == (["a"], ["b"])


def test_a_workload_that_never_comes_up_backs_off_and_is_given_up():
    config = Config(pods_ready=PodsReady(timeout=100, backoff_base=10, backoff_limit=2))
    scheduler = start(scheduler_with(QUEUE, config=config), job("a", "q", 4))
    starts = []
    while (now := scheduler.next_deadline()) is not None:
        decisions = scheduler.settle(now)
        starts += [now] * len(decisions.admitted)
        if decisions.evicted:
            scheduler.release("a")
        scheduler.check_invariants()
    assert (starts, list(decisions.deactivated)) == ([110, 230], ["a"])


def test_blocking_admits_one_at_a_time():
    scheduler = scheduler_with(QUEUE, config=Config(pods_ready=PodsReady(block=True)))
    scheduler.submit_many([job("a", "q", 1), job("b", "q", 1)])
    assert scheduler.settle(0).admitted_keys == ["a"]
    scheduler.report_ready("a", 5)
    assert scheduler.settle(5).admitted_keys == ["b"]


def test_a_time_limit_counts_every_run():
    scheduler = start(scheduler_with(QUEUE), job("a", "q", 4, time_limit=100))
    scheduler.evict("a")
    scheduler.release("a", now=30)
    assert scheduler.settle(50).admitted_keys == ["a"]
    assert scheduler.next_deadline() == 120
    assert scheduler.settle(120).deactivated == {"a": "MaximumExecutionTimeExceeded"}


@pytest.mark.parametrize(("controllers", "deadline"), [(False, None), (True, 1800)])
def test_no_clock_runs_unasked_without_the_controllers(controllers, deadline):
    scheduler = start(scheduler_with(QUEUE, config=Config(controllers=controllers)), job("a", "q", 4, max_runtime=5))
    assert scheduler.next_deadline() == deadline


@pytest.mark.parametrize(
    ("config", "starts"),
    [({}, []), ({"controllers": True}, ["b"]), ({"controllers": True, "improvements": ["no-overcommit"]}, [])],
)
def test_only_the_controllers_hand_out_room_that_is_still_in_use(config, starts):
    scheduler = start(scheduler_with(QUEUE, config=config), job("a", "q", 4))
    scheduler.submit(job("b", "q", 4))
    scheduler.update("a", active=False)
    assert scheduler.settle(1).admitted_keys == starts


def test_who_has_used_less_goes_first_whatever_the_priority():
    scheduler = scheduler_with(
        ClusterQueue("q", {"gpu": 4}, usage_based=True),
        LocalQueue("heavy", "q", namespace="lab", consumed={"gpu": 3}, sampled_at=0),
        LocalQueue("light", "q", namespace="lab", consumed={"gpu": 1}, sampled_at=0),
        config=Config(usage_sharing=UsageSharing(3600, 60)),
    )
    scheduler.submit(Workload("a", "heavy", {"gpu": 4}, priority=9, namespace="lab"))
    scheduler.submit(Workload("b", "light", {"gpu": 4}, namespace="lab"))
    assert scheduler.settle(0).admitted_keys == ["b"]


@pytest.mark.parametrize(
    ("times", "started_at"), [({"admitted_at": 100}, 100), ({"admitted_at": 100, "started_at": 130}, 130), ({}, 150)]
)
def test_the_time_limit_of_an_adopted_workload_counts_from_its_start(times, started_at):
    status = WorkloadStatus(queue="q", assignments=[PodSetAssignment("main", 1, {"gpu": "f"}, {"gpu": 1})], **times)
    scheduler = scheduler_with(ResourceFlavor("f"), ClusterQueue("q", {"f": {"gpu": 1}}))
    scheduler.submit(Workload("old", "q", {"gpu": 1}, status=status, time_limit=60))
    scheduler.cycle(150)
    assert scheduler.workload_status("old").started_at == started_at
    assert scheduler.next_deadline() == started_at + 60
