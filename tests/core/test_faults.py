"""Short runs of ordinary calls, each of a kind that is easy to get wrong. Host checks every call against its books."""

import pytest
from clusters import HOST, job, keys_of, racks, scheduler_with
from fault_simulator import Host

from shunter import (
    AdmissionCheck,
    ClusterQueue,
    Config,
    LocalQueue,
    PodSet,
    PodsReady,
    Policy,
    Preemption,
    TopologyRequest,
    UsageSharing,
    Workload,
)


def host_with(*objects, improvements="all"):
    host = Host(Config(improvements=improvements))
    for thing in objects:
        host.apply(thing)
    return host


def sizes(decisions):
    return [(each.key, each.pod_sets[0].count, each.revised) for each in decisions.admitted]


@pytest.mark.parametrize("improvements", [(), "all"])
@pytest.mark.parametrize("strategy", ["Backfill", "BestEffortFIFO", "StrictFIFO"])
def test_a_head_that_is_preempted_as_it_asks_for_too_much_waits_only_once_released(strategy, improvements):
    host = host_with(
        ClusterQueue("borrower", {"gpu": 1}, "lab", strategy),
        ClusterQueue("owner", {"gpu": 4}, "lab", preemption=Preemption(reclaim="Any")),
        improvements=improvements,
    )
    host.submit(Workload("growing", "borrower", PodSet({"gpu": 1}, 3)))
    host.settle(0)
    host.submit(job("rightful", "owner", 4))
    host.resize("growing", 9)
    assert keys_of(host.settle(1).preempted) == ["growing"]
    assert host.pending("borrower") == []
    host.make_twin("snapshot")

    host.release("growing")
    assert host.pending("borrower") == ["growing"]
    host.finish("growing")
    assert keys_of(host.settle(2).admitted) == ["rightful"]
    assert host.pending("borrower") == []
    host.drop_twin()
    host.audit("invariants")


@pytest.mark.parametrize("later_size", [1, 2, 3, 8])
def test_a_workload_that_runs_on_after_failing_to_grow_is_never_started_again(later_size):
    host = host_with(ClusterQueue("q", {"gpu": 10}))
    host.submit(job("elastic", "q", 1))
    host.settle(0)
    host.resize("elastic", 5)
    assert sizes(host.settle(1)) == [("elastic", 5, True)]
    host.resize("elastic", later_size)
    host.admission_failed("elastic")
    assert host.state("elastic") == "running"
    assert all(revised for *_, revised in sizes(host.settle(2)))
    assert host.admission("elastic").pod_sets[0].count == later_size
    host.audit("usage_adds_up")


@pytest.mark.parametrize("how", ["fork", "snapshot"])
def test_a_copy_wakes_the_same_workloads_when_one_that_was_given_no_nodes_ends(how):
    host = host_with(*racks(1), ClusterQueue("placed", {"f": {"gpu": 7}}), ClusterQueue("empty"))
    in_pairs = TopologyRequest(slices=[("rack", 2)])
    host.submit(Workload("half-a-pair", "placed", PodSet({"gpu": 3}, 2, min_count=1, topology=in_pairs)))
    host.cycle(0)
    host.submit(job("hopeless", "empty", 1))
    host.make_twin(how)
    host.cycle(1)
    host.finish("half-a-pair")
    assert host.twin.state("hopeless") == host.state("hopeless")
    host.cycle(1)
    host.drop_twin()


def test_changed_tells_whether_settle_ran_out_of_cycles():
    scheduler = scheduler_with(ClusterQueue("q", {"gpu": 8}), *[job(key, "q", 1) for key in "abc"])
    cut_short = scheduler.settle(0, max_cycles=2)
    assert keys_of(cut_short.admitted) == ["a", "b"] and cut_short.changed
    rest = scheduler.settle(0)
    assert keys_of(rest.admitted) == ["c"] and not rest.changed


def test_a_workload_whose_local_queue_leads_elsewhere_counts_as_having_used_nothing():
    lanes = [LocalQueue(name, "q", namespace="ml", consumed={"gpu": used}) for name, used in [("a", 1), ("idle", 9)]]
    queue = ClusterQueue("q", {"gpu": 8}, usage_based=True)
    scheduler = scheduler_with(queue, *lanes, config=Config(usage_sharing=UsageSharing(50)))
    scheduler.submit_many([job("moved", "a", 1, namespace="ml"), job("direct", "q", 1, priority=-1)])
    scheduler.submit(job("gone", "idle", 1, namespace="ml"))
    scheduler.settle(0)
    scheduler.finish("gone")
    scheduler.apply(LocalQueue("a", "other", namespace="ml"))
    assert scheduler.running("q") == scheduler.fork().running("q") == ["direct", "moved"]


def test_a_claimant_may_be_overtaken_as_a_cycle_begins():
    config = Config(
        improvements=["hold-for-preemptor"], usage_sharing=UsageSharing(50), policy=Policy(short_first=True, patience=6)
    )
    host = Host(config)
    host.apply(ClusterQueue("q", {"gpu": 8}, preemption=Preemption(within_queue="LowerPriority"), usage_based=True))
    host.apply(LocalQueue("q", "q", namespace="ml", consumed={"gpu": 2}))
    host.submit(job("victim", "q", 5))
    host.settle(824.0, 30)
    host.submit(job("claimant", "q", 8, 3, namespace="ml"))
    assert keys_of(host.cycle(827.0).preempted) == ["victim"]
    host.cycle(846.0)
    host.submit(job("older", "q", 2, 3, created=0))
    host.settle(846.0, 2)
    assert not host.settle(847.0, 30).preempted


def test_a_status_has_no_more_pods_done_than_an_update_has_left():
    scheduler = scheduler_with()
    scheduler.submit(Workload("a", "q", [PodSet({"gpu": 1}, 4), PodSet({"gpu": 1}, 1, "driver")]))
    scheduler.reclaim("a", 2, "main")
    scheduler.reclaim("a", 1, "driver")
    scheduler.submit(job("a", "q", 1))
    assert scheduler.workload_status("a").reclaimable == {"main": 1}


def test_a_reservation_that_fails_after_its_pods_were_moved_is_given_up():
    queue = ClusterQueue("q", {"f": {"gpu": 8}}, checks=["budget"])
    host = host_with(*racks(2), AdmissionCheck("budget"), queue)
    host.submit(Workload("a", "q", [PodSet({"gpu": 1}, topology=TopologyRequest(unconstrained=True))]))
    [node] = host.settle(0.0).reserved[0].domains
    host.fail_node(node)
    assert not host.settle(1.0).evicted and node not in host.admission("a").domains
    host.admission_failed("a")
    assert host.state("a") == "active"


def test_a_victim_that_never_started_can_be_released_after_its_queue_has_stopped():
    fields = {"checks": ["budget"], "preemption": Preemption(within_queue="LowerPriority")}
    host = Host(Config(improvements=["no-overcommit"], controllers=True))
    for thing in (AdmissionCheck("budget"), ClusterQueue("q", {"gpu": 8}, **fields), job("victim", "q", 8)):
        host.apply(thing)
    host.settle(0.0)
    host.submit(job("urgent", "q", 8, 1))
    assert keys_of(host.settle(1.0).preempted) == ["victim"]
    host.apply(ClusterQueue("q", {"gpu": 8}, stop_policy="Hold", **fields))
    assert not host.settle(2.0).unreserved and host.state("victim") == "stopping"
    host.release("victim")
    assert host.admission("victim") is None


def test_a_victim_that_has_used_less_does_not_get_the_claimed_room_back():
    host = Host(Config(improvements=["hold-for-preemptor"], usage_sharing=UsageSharing(50)))
    host.apply(ClusterQueue("q", {"gpu": 8}, preemption=Preemption(within_queue="LowerPriority"), usage_based=True))
    for name, used in [("light", 0), ("heavy", 100)]:
        host.apply(LocalQueue(name, "q", namespace="ml", consumed={"gpu": used}))
    host.submit(job("victim", "light", 8, namespace="ml"))
    host.settle(0.0)
    host.submit(job("urgent", "heavy", 8, 1, namespace="ml"))
    assert keys_of(host.settle(1.0).preempted) == ["victim"]
    host.release("victim")
    assert keys_of(host.settle(2.0).admitted) == ["urgent"]


def test_deactivation_ends_a_backoff_but_not_a_delay_that_the_host_has_asked_for():
    scheduler = scheduler_with(ClusterQueue("q", {"gpu": 1}), config=Config(pods_ready=PodsReady(timeout=20)))
    scheduler.submit(job("a", "q", 1))
    scheduler.settle(0)
    assert keys_of(scheduler.settle(20).evicted) == ["a"]
    scheduler.evict("a", not_before=50)
    scheduler.release("a")
    scheduler.update("a", active=False)
    scheduler.update("a", active=True)
    assert not scheduler.settle(49).admitted
    assert keys_of(scheduler.settle(80).admitted) == ["a"]


def test_a_workload_that_never_ran_leaves_equal_usages_equal_in_a_fork():
    lanes = [LocalQueue(name, "q", namespace="ml", consumed={"gpu": 2}) for name in "ab"]
    config = Config(usage_sharing=UsageSharing(5, interval=3))
    scheduler = scheduler_with(ClusterQueue("q", usage_based=True), *lanes, config=config)
    scheduler.settle(6)
    scheduler.submit_many([job("first", "a", 1, namespace="ml"), job("gone", "a", 1, namespace="ml", time_limit=10)])
    scheduler.submit(job("second", "b", 1, namespace="ml"))
    scheduler.cycle(17)
    for each in (scheduler.fork(), scheduler):
        each.delete("gone")
        each.cycle(61)
        assert each.pending("q") == ["first", "second"]


def test_a_pod_set_that_was_given_no_nodes_has_no_devices():
    scheduler = scheduler_with(*racks(1), ClusterQueue("q", {"f": {"gpu": 1}}), config=Config(devices=["gpu"]))
    pairs = TopologyRequest(slices=[(HOST, 2)])
    scheduler.submit(Workload("a", "q", [PodSet({"gpu": 1}, 4, min_count=1, topology=pairs)]))
    [held] = scheduler.settle(0).admitted[0].pod_sets
    assert (held.count, held.domains, held.devices) == (1, {}, {})
