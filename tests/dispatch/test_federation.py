import pytest

from shunter import (
    AdmissionCheck,
    ClusterQueue,
    Federation,
    InvalidInputError,
    Preemption,
    Scheduler,
    StateError,
    UnknownKeyError,
    Workload,
)
from shunter.federation import ClusterEviction


def cluster(gpus=8, config=None):
    scheduler = Scheduler(config)
    scheduler.apply(ClusterQueue("team", {"gpu": gpus}, preemption=Preemption(within_queue="LowerPriority")))
    return scheduler


def job(key="job", gpus=8, priority=0):
    return Workload(key, "team", {"gpu": gpus}, priority)


def started(decisions):
    return [(admitted.key, admitted.cluster) for admitted in decisions.admitted]


def usage(federation):
    return [scheduler.queue_status("team").resources[0].usage for scheduler in federation.clusters.values()]


@pytest.fixture
def federation():
    federation = Federation({"east": cluster(), "west": cluster()})
    yield federation
    federation.check_invariants()


@pytest.fixture
def running(federation):
    federation.submit(job())
    assert started(federation.settle(0)) == [("job", "east")]
    return federation


def test_only_the_winner_holds_quota_and_finishing_returns_it(running):
    assert usage(running) == [8, 0]
    assert (running.status("job").winner, "job" in running.clusters["west"]) == ("east", False)
    running.finish("job")
    assert (usage(running), len(running), running.ready) == ([0, 0], 0, False)


def test_work_spills_over_and_the_rest_waits_everywhere(running):
    running.submit(job("second"))
    running.submit(job("third"))
    assert running.ready
    assert started(running.settle(1)) == [("second", "west")]
    assert running.status("third").nominated == ("east", "west")
    assert [why.reason.code for why in running.explain("third").values()] == ["no-fit", "no-fit"]


def test_a_victim_keeps_its_quota_until_released_and_then_goes_round_again(running):
    running.submit(job("urgent", priority=1), clusters=["east"])
    assert running.settle(1).preempted == [ClusterEviction("job", "east", 1, "InClusterQueue", "urgent")]
    assert (usage(running), started(running.settle(2))) == ([8, 0], [])
    running.release("job")
    assert started(running.settle(3)) == [("urgent", "east"), ("job", "west")]


def test_workloads_of_one_cycle_keep_their_order_of_submission(federation):
    for key in "zyx":
        federation.submit(job(key))
    assert started(federation.settle(1.7e9)) == [("z", "east"), ("y", "west")]


def test_a_victim_keeps_its_place_ahead_of_later_work():
    federation = Federation({"east": cluster()})
    for now, workload in enumerate([job(), job("later"), job("urgent", priority=1)]):
        federation.submit(workload)
        federation.settle(now)
    federation.release("job")
    federation.finish("urgent")
    assert started(federation.settle(9)) == [("job", "east")]


def test_a_clusters_own_workloads_are_reported_and_can_be_finished(running):
    running.clusters["east"].submit(job("local", priority=1))
    running.release(running.settle(1).preempted[0].key)
    admitted = running.settle(2).admitted
    assert [(each.key, each.cluster, each.attempt) for each in admitted] == [
        ("local", "east", None),
        ("job", "west", 2),
    ]
    with pytest.raises(InvalidInputError, match="'east' has a workload 'local' of its own"):
        running.submit(job("local"))
    running.finish("local")
    assert usage(running) == [0, 8]


def test_an_eviction_by_the_host_is_released_like_any_other(running):
    running.clusters["east"].evict("job")
    running.release("job")
    assert running.settle(1).admitted[0].attempt == 2


def test_a_lost_run_is_replaced_and_its_late_end_is_ignored(running):
    running.set_active("east", False, 100)
    assert running.next_deadline() == 1000
    decisions = running.settle(1000)
    assert (decisions.lost, started(decisions)) == (
        [ClusterEviction("job", "east", 1, "ClusterLost")],
        [("job", "west")],
    )
    running.finish("job", attempt=1)
    assert usage(running) == [8, 8]
    running.set_active("east", True, 1001)
    assert usage(running) == [0, 8]


def test_a_removed_cluster_loses_its_runs_and_a_new_one_takes_waiting_work(running):
    running.remove_cluster("west", 1)
    running.remove_cluster("east", 1)
    assert running.cycle(1).lost == [ClusterEviction("job", "east", 1, "ClusterRemoved")]
    running.add_cluster("north", cluster(), 2)
    assert started(running.cycle(2)) == [("job", "north")]


def test_the_first_round_is_timed_from_the_cycle_that_offers_the_workload():
    federation = Federation({"small": cluster(1), "large": cluster()}, "incremental", step=1)
    federation.cycle(0)
    federation.submit(job())
    assert started(federation.settle(5000)) == []
    assert started(federation.settle(federation.next_deadline())) == [("job", "large")]


def test_explain_covers_every_cluster():
    federation = Federation({name: cluster(1) for name in "abcd"}, "incremental", step=1)
    federation.set_active("b", False, 0)
    federation.submit(job(), clusters=["b", "c", "d"])
    assert federation.explain("job")["c"].message == "it isn't offered here before the next cycle"
    federation.settle(0)
    reasons = federation.explain("job")
    assert [reason.code for reason in reasons.values()] == ["excluded", "inactive", "queued", "not-offered"]
    assert reasons["c"].reason.permanent


def test_submitting_again_updates_the_copies_and_may_change_the_clusters(running):
    running.submit(job("second"), clusters=["east"])
    running.submit(job("third"), clusters=["east"])
    running.settle(1)
    running.submit(job("second"), clusters=["west"])
    running.submit(job("third", priority=1))
    decisions = running.settle(2)
    assert (started(decisions), decisions.preempted[0].by) == ([("second", "west")], "third")


def evictions(federation):
    return [scheduler.queue_status("team").evicted_total for scheduler in federation.clusters.values()]


@pytest.mark.parametrize("mode", ["all-at-once", "incremental"])
def test_nobody_is_evicted_while_another_cluster_has_room(mode):
    federation = Federation({"east": cluster(), "north": cluster(0), "west": cluster()}, mode, step=1)
    federation.submit(job())
    federation.settle(0)
    for index in range(8):
        federation.submit(job(f"urgent-{index}", gpus=1, priority=1))
    assert started(federation.settle(1)) == [(f"urgent-{index}", "west") for index in range(8)]
    assert evictions(federation) == [{}, {}, {}]
    federation.submit(job("one too many", gpus=1, priority=1))
    assert [victim.key for victim in federation.settle(2).preempted] == ["job"]


def test_room_behind_a_blocked_head_is_not_waited_for(running):
    west = running.clusters["west"]
    west.apply(ClusterQueue("team", {"gpu": 8}, strategy="StrictFIFO"))
    west.submit(job("too large", gpus=9, priority=5))
    running.submit(job("urgent", priority=1))
    assert [victim.key for victim in running.settle(1).preempted] == ["job"]


@pytest.fixture
def contested(running):
    """Both clusters are full, and east evicts for an urgent job."""
    running.submit(job("second"))
    running.settle(1)
    running.submit(job("urgent", priority=1))
    assert [victim.key for victim in running.settle(2).preempted] == ["job"]
    assert running.settle(3).preempted == []
    return running


def test_only_one_cluster_evicts(contested):
    contested.release("job")
    assert started(contested.settle(4)) == [("urgent", "east")]
    assert evictions(contested)[1] == {}


def test_another_cluster_evicts_if_the_victims_take_too_long(contested):
    assert contested.next_deadline() == 302
    assert [victim.key for victim in contested.settle(302).preempted] == ["second"]


def test_another_cluster_evicts_if_the_first_no_longer_can(contested):
    contested.clusters["east"].apply(ClusterQueue("team", {"gpu": 1}))
    assert [victim.key for victim in contested.settle(4).preempted] == ["second"]


def test_room_that_appears_elsewhere_is_taken_while_the_victims_stop(contested):
    contested.finish("second")
    assert started(contested.settle(4)) == [("urgent", "west")]


def test_states_updates_and_evictions_by_key(running):
    running.submit(job("large", gpus=9))
    assert running.state("large") == "active"
    running.settle(1)
    assert [running.keys(state) for state in (None, "running", "parked")] == [["job", "large"], ["job"], ["large"]]
    running.update("large", active=False, priority=3)
    assert (running.state("large"), running.clusters["west"].workload("large").priority) == ("held", 3)
    with pytest.raises(StateError, match="is held, not running"):
        running.evict("large")
    running.evict("job", not_before=50)
    assert running.state("job") == "stopping"
    running.release("job")
    assert (started(running.settle(49)), running.state("job"), running.next_deadline()) == ([], "held", 50)
    assert started(running.settle(50)) == [("job", "east")]


def test_a_restored_federation_starts_a_waiting_job_once(contested, tmp_path):
    contested.save(tmp_path / "state")
    restored = Federation.load(tmp_path / "state")
    restored.release("job")
    restored.finish("second")
    assert sorted(key for key, _ in started(restored.settle(9))) == ["job", "urgent"]
    restored.check_invariants()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda f: f.submit({"key": "a"}), InvalidInputError, "expected a Workload"),
        (lambda f: f.submit(job("a"), clusters=["eats"]), UnknownKeyError, "did you mean 'east'"),
        (lambda f: f.submit(job("a"), clusters=[]), InvalidInputError, "at least one"),
        (lambda f: f.submit(job("a"), clusters="east"), InvalidInputError, "expected a list"),
        (lambda f: f.submit(Workload("a", "team", {}, replaces="job")), InvalidInputError, "tied to one cluster"),
        (lambda f: f.submit(job(), clusters=["west"]), StateError, "runs on 'east'"),
        (lambda f: f.release("job"), StateError, "not being evicted"),
        (lambda f: f.explain("job"), StateError, "not waiting"),
        (lambda f: f.finish("other"), UnknownKeyError, "'other'"),
        (lambda f: f.status("other"), UnknownKeyError, "'other'"),
        (lambda f: f.cycle("now"), InvalidInputError, "now: expected"),
        (lambda f: f.update("job", priority="high"), InvalidInputError, "priority"),
        (lambda f: f.evict("job", not_before="later"), InvalidInputError, "not_before"),
        (lambda f: f.state("other"), UnknownKeyError, "'other'"),
        (lambda f: f.keys("done"), InvalidInputError, "state: 'done'"),
        (lambda f: f.set_active("south", False, 1), UnknownKeyError, "'south'"),
        (lambda f: f.remove_cluster("east", None), InvalidInputError, "now: expected"),
        (lambda f: f.add_cluster("twin", f.clusters["east"], 1), InvalidInputError, "same name or scheduler"),
        (lambda f: f.add_cluster("north", None, 1), InvalidInputError, "expected a Scheduler"),
        (lambda _: Federation(["east"]), InvalidInputError, "expected a mapping"),
    ],
)
def test_a_bad_call_changes_nothing(running, call, error, message):
    with pytest.raises(error, match=message):
        call(running)
    assert (len(running), usage(running), running.cycle(0).changed) == (1, [8, 0], False)


@pytest.mark.filterwarnings("ignore:.*rounded up")
def test_what_one_cluster_would_refuse_is_refused_before_any_has_it():
    numbering = {"devices": ["gpu"]}
    federation = Federation({"east": cluster(0), "west": cluster(0, numbering)})
    federation.submit(job("waits"))
    federation.settle(0)
    for key in ("new", "waits"):
        with pytest.raises(InvalidInputError, match=f"'{key}' on cluster 'west'.*1.5 is neither"):
            federation.submit(job(key, gpus=1.5))
    assert (federation.keys(), federation.clusters["east"].workload("waits").pod_sets) == (["waits"], job().pod_sets)
    federation.submit(job("limited", gpus=1.5), clusters=["east"])
    federation.settle(1)
    federation.remove_cluster("west", 2)
    federation.submit(job("anywhere", gpus=1.5))
    with pytest.raises(InvalidInputError, match="'anywhere' on cluster 'north'"):
        federation.add_cluster("north", cluster(0, numbering), 3)
    federation.settle(3)
    federation.check_invariants()


def test_a_new_cluster_keeps_its_own_workload_with_a_key_of_the_federations(running):
    north = cluster()
    north.submit(job(gpus=1))
    with pytest.raises(InvalidInputError, match="'north' has a workload 'job' of its own"):
        running.add_cluster("north", north, 1)
    assert (list(running.clusters), north.keys()) == (["east", "west"], ["job"])


def test_a_reservation_wins_and_is_offered_again_when_it_is_lost(federation):
    east = federation.clusters["east"]
    east.apply(AdmissionCheck("budget"))
    east.apply(ClusterQueue("team", {"gpu": 8}, checks=["budget"]))
    federation.submit(job())
    decisions = federation.settle(0)
    assert ([each.cluster for each in decisions.reserved], started(decisions)) == (["east"], [])
    assert federation.state("job") == "reserved"
    east.apply(ClusterQueue("team", {"gpu": 8}, checks=["budget"], stop_policy="Hold"))
    decisions = federation.settle(1)
    assert (decisions.unreserved, started(decisions)) == ({"job": "ClusterQueueStopped"}, [("job", "west")])


def test_a_time_limit_counts_the_runs_on_all_clusters(federation):
    federation.submit(Workload("job", "team", {"gpu": 8}, time_limit=100))
    federation.settle(0)
    federation.settle(70)
    federation.evict("job")
    federation.release("job")
    federation.set_active("east", False, 70)
    assert (started(federation.settle(70)), federation.next_deadline()) == ([("job", "west")], 100)
    assert federation.settle(100).deactivated == {"job": "MaximumExecutionTimeExceeded"}
    federation.release("job")
    assert (started(federation.settle(101)), federation.state("job")) == ([], "held")
