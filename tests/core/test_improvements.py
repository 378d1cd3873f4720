"""Each improvement: what goes wrong without it, and that it is mended with it."""

import pytest
from clusters import job, keys_of, racks, scheduler_with, start, usage_of

from shunter import (
    ClusterQueue,
    Cohort,
    LocalQueue,
    PodSet,
    PodSetAssignment,
    Preemption,
    ResourceFlavor,
    Workload,
    WorkloadStatus,
)
from shunter.model.improvements import IMPROVEMENTS

LOWER = Preemption(within_queue="LowerPriority")
ANYONE = Preemption(within_queue="LowerPriority", reclaim="Any")
HOLD = "hold-for-preemptor"


def cluster(improvements, *objects, fair=False):
    return scheduler_with(*objects, config={"improvements": improvements, **({"fairSharing": {}} if fair else {})})


def evictions_after(scheduler, *arrivals):
    """Victims stop one at a time. Return their keys, or None if there is no end to them."""
    for now, workload in enumerate(arrivals, 10):
        scheduler.submit(workload)
        scheduler.settle(now)
    released = []
    for now in range(20, 80):
        if not (stopping := scheduler.keys("stopping")):
            return released
        released.append(stopping[0])
        scheduler.release(stopping[0])
        scheduler.settle(now)
    return None


def up_to(count, key, queue, priority):
    return Workload(key, queue, PodSet({"gpu": 1}, count, min_count=1), priority)


def test_all_is_every_improvement_and_the_default_is_none():
    assert (cluster("all").config.improvements, scheduler_with().config.improvements) == (IMPROVEMENTS, ())


@pytest.mark.parametrize(("improvements", "victims"), [([], ["theirs"]), (["stable-fair-preemption"], [])])
def test_a_victim_must_be_fair_once_the_preemptors_own_workloads_are_spared(improvements, victims):
    def queue(name):
        return ClusterQueue(name, {"gpu": 0, "cpu": 0}, "lab", preemption=ANYONE)

    scheduler = cluster(improvements, Cohort("lab", {"gpu": 10, "cpu": 10}), queue("a"), queue("b"), fair=True)
    start(scheduler, Workload("ours", "a", {"gpu": 1, "cpu": 9}), job("theirs", "b", 7))
    # Without ours the share of a is 400, below the 700 of b. But ours fits beside w, and then it is 900.
    scheduler.submit(job("w", "a", 4, priority=1))
    evicted = keys_of(scheduler.settle(5).preempted)
    assert evicted == victims or (not victims and sorted(evicted) == ["ours", "theirs"])


@pytest.mark.parametrize(("improvements", "evictions"), [([], None), ([HOLD], ["x", "y"]), ("all", ["x", "y"])])
def test_the_first_victim_to_stop_does_not_return_into_the_freed_room(improvements, evictions):
    # w is owed its GPUs, but it borrows cores, so a returning victim has the lower share and goes first.
    ours = ClusterQueue("a", {"gpu": 4, "cpu": 0}, "lab", preemption=ANYONE)
    scheduler = cluster(improvements, ours, ClusterQueue("b", {"gpu": 0, "cpu": 10}, "lab"), fair=True)
    start(scheduler, job("x", "b", 1), job("y", "b", 1))
    assert evictions_after(scheduler, Workload("w", "a", {"gpu": 4, "cpu": 5})) == evictions


@pytest.mark.parametrize(("improvements", "admitted"), [([], ["intruder"]), ([HOLD], [])])
def test_freed_nodes_are_held_against_another_cohort(improvements, admitted):
    queues = [ClusterQueue("q", {"f": {"gpu": 8}}, preemption=LOWER), ClusterQueue("other", {"f": {"gpu": 8}})]
    scheduler = start(cluster(improvements, *racks(2), *queues), job("x", "q", 4), job("y", "q", 4))
    scheduler.submit(Workload("w", "q", PodSet({"gpu": 4}, 2), priority=1))
    scheduler.settle(5)
    scheduler.release("x")
    scheduler.submit(job("intruder", "other", 4, priority=2))
    assert keys_of(scheduler.settle(6).admitted) == admitted


def holding_room():
    """Two GPUs are free, and kept for `w`, which borrows."""
    queues = [ClusterQueue("a", {"gpu": 0}, "lab", preemption=Preemption(reclaim="Any", borrow="LowerPriority"))]
    queues += [ClusterQueue("b", {"gpu": 0}, "lab"), ClusterQueue("owner", {"gpu": 4}, "lab", preemption=ANYONE)]
    scheduler = start(cluster([HOLD], *queues), job("x", "b", 2), job("y", "b", 2))
    scheduler.submit(job("w", "a", 4, priority=1))
    assert len(scheduler.settle(5).preempted) == 2
    scheduler.release("x")
    assert not scheduler.settle(6).admitted and scheduler.explain("x").code == "reserved"
    return scheduler


@pytest.mark.parametrize(
    ("event", "admitted"),
    [
        (lambda scheduler: scheduler.delete("w"), "x"),
        (lambda scheduler: scheduler.update("w", active=False), "x"),
        (lambda scheduler: scheduler.update("w", priority=-1), "x"),
        (lambda scheduler: scheduler.remove(ClusterQueue, "a"), "x"),
        (lambda scheduler: scheduler.apply(ClusterQueue("a", {"gpu": 0}, "lab", stop_policy="Hold")), "x"),
        (lambda scheduler: scheduler.apply(ClusterQueue("a", {"gpu": 0})), "x"),
        (lambda scheduler: (scheduler.submit(job("outranks", "owner", 4)), scheduler.release("y")), "outranks"),
        (lambda scheduler: scheduler.release("y"), "w"),
    ],
)
def test_room_is_held_until_the_preemptor_starts_leaves_or_is_outranked(event, admitted):
    scheduler = holding_room()
    event(scheduler)
    decisions = scheduler.settle(7)
    assert keys_of(decisions.admitted) == [admitted] and not decisions.preempted


@pytest.mark.parametrize(("improvements", "victims"), [([], []), (["placeable-flavor"], ["low"])])
def test_a_flavor_with_quota_but_no_room_loses_to_one_where_preemption_works(improvements, victims):
    queues = [
        ClusterQueue("q", {"g": {"gpu": 4}, "f": {"gpu": 4}}, preemption=LOWER),
        ClusterQueue("other", {"f": {"gpu": 4}}),
    ]
    scheduler = cluster(improvements, *racks(1), *racks(1, flavor="g"), *queues)
    start(scheduler, job("fills-f", "other", 4), Workload("low", "q", PodSet({"gpu": 4}, node_selector={"pool": "g"})))
    scheduler.submit(job("w", "q", 4, priority=1))
    assert keys_of(scheduler.settle(5).preempted) == victims


@pytest.mark.parametrize(
    ("improvements", "admitted"), [([], ["poor-1", "rich-1"]), (["fair-refill"], ["poor-1", "poor-2"])]
)
def test_a_low_share_queues_second_workload_goes_before_a_high_share_queues_first(improvements, admitted):
    queues = [ClusterQueue(name, {"gpu": 0}, "lab") for name in ("rich", "poor")]
    scheduler = start(cluster(improvements, Cohort("lab", {"gpu": 8}), *queues, fair=True), job("runs", "rich", 6))
    for key in ["rich-1", "poor-1", "poor-2"]:
        scheduler.submit(job(key, key[:4], 1))
    assert keys_of(scheduler.settle(1).admitted) == admitted


def test_a_refill_does_not_run_a_slice_beside_the_one_that_it_replaces():
    slices = [job("old", "q", 1, elastic=True), job("new", "q", 2, elastic=True, replaces="old")]
    scheduler = cluster(["fair-refill"], ClusterQueue("q", {"gpu": 9}, "lab"), *slices, fair=True)
    assert scheduler.settle(0).replaced == {"old": "new"} and usage_of(scheduler, "q") == 2


@pytest.mark.parametrize(("improvements", "admitted"), [([], []), (["wake-on-delete"], ["waits"])])
def test_deleting_a_workload_that_arrived_running_wakes_its_queue(improvements, admitted):
    status = WorkloadStatus(queue="q", assignments=[PodSetAssignment("main", 1, {"gpu": "*"}, {"gpu": 1})])
    scheduler = cluster(improvements, ClusterQueue("q", {"gpu": 1}), LocalQueue("l", "q", "ml"))
    scheduler.submit(job("found", "l", 1, namespace="ml", status=status))
    scheduler.submit(job("waits", "q", 1))
    scheduler.settle(0)
    scheduler.delete("found")
    assert keys_of(scheduler.settle(1).admitted) == admitted


@pytest.mark.parametrize(("improvements", "evictions"), [([HOLD], None), ([HOLD, "start-as-claimed"], ["first"])])
def test_a_preemptor_starts_no_larger_than_it_was_entitled_to_evict_for(improvements, evictions):
    queues = [
        ClusterQueue("a", {"gpu": 1}, "lab", preemption=ANYONE),
        ClusterQueue("b", {"gpu": 2}, "lab", preemption=ANYONE),
    ]
    scheduler = cluster(improvements, *queues)
    assert evictions_after(scheduler, up_to(6, "first", "b", 2), up_to(6, "second", "a", 1)) == evictions
    assert evictions is None or [usage_of(scheduler, name) for name in "ab"] == [1, 2]


@pytest.mark.parametrize(("improvements", "victims"), [([], []), (["count-pods"], ["y", "z"])])
def test_victims_make_room_for_pods_too(improvements, victims):
    scheduler = cluster(improvements, ClusterQueue("q", {"gpu": 99, "pods": 3}, preemption=LOWER))
    start(scheduler, *(job(key, "q", 1) for key in "xyz")).submit(Workload("w", "q", PodSet({"gpu": 1}, 2), priority=1))
    evicted = sorted(keys_of(scheduler.settle(5).preempted))
    assert evicted == victims if victims else len(evicted) < 2


@pytest.mark.parametrize("limited", [False, True])
def test_rivals_that_each_have_a_rule_on_their_side_stop_taking_turns(limited):
    queues = [
        ClusterQueue("a", {"gpu": 1}, "lab", preemption=ANYONE),
        ClusterQueue("b", {"gpu": 2}, "lab", preemption=ANYONE),
    ]
    scheduler = cluster([name for name in IMPROVEMENTS if limited or name != "limit-rematches"], *queues, fair=True)
    evictions = evictions_after(scheduler, job("whole", "a", 3, 2), job("rival", "b", 3, 1), up_to(5, "pliant", "a", 1))
    assert (evictions is not None) == limited


def test_a_preemptor_evicts_more_of_its_own_where_that_makes_the_other_victim_fair():
    queues = [
        ClusterQueue("a", {"cpu": 4, "gpu": 4}, "lab", preemption=ANYONE),
        ClusterQueue("b", {"cpu": 1, "gpu": 7}, "lab", preemption=ANYONE),
    ]
    scheduler = cluster("all", *queues, fair=True)
    start(scheduler, job("x", "a", 4), job("y", "a", 5), job("z", "a", 1, 1), Workload("theirs", "b", {"cpu": 5}, 1))
    assert "theirs" in evictions_after(scheduler, Workload("w", "a", {"cpu": 2, "gpu": 4}, 3))
    assert scheduler.state("w") == "running"


@pytest.mark.parametrize(("improvements", "admitted"), [([], []), (["end-flavor-search"], ["small"])])
def test_a_flavor_search_that_goes_round_does_not_block_its_queue(improvements, admitted):
    quota = {"one": {"gpu": 4}, "two": {"gpu": 4}}
    never = Workload("never", "q", [PodSet({"gpu": 3}, name=name) for name in "abc"])
    scheduler = cluster(
        improvements, *map(ResourceFlavor, quota), ClusterQueue("q", quota), never, job("small", "q", 1)
    )
    assert keys_of(scheduler.settle(0).admitted) == admitted


@pytest.mark.parametrize("holder", ["q", "neighbour"])
@pytest.mark.parametrize(("improvements", "admitted"), [([], []), (["end-flavor-search"], ["pair"])])
def test_room_that_comes_free_during_a_flavor_search_is_not_missed(improvements, admitted, holder):
    quota = {"one": {"gpu": 2}, "two": {"gpu": 0}}
    queues = ClusterQueue("q", quota, "lab"), ClusterQueue("neighbour", {"one": {"gpu": 0}}, "lab")
    scheduler = start(cluster(improvements, *map(ResourceFlavor, quota), *queues), job("early", holder, 1))
    scheduler.submit(Workload("pair", "q", [PodSet({"gpu": 1}, name=name) for name in "ab"]))
    assert not scheduler.cycle(1).admitted  # The search will go on from the second flavor.
    scheduler.finish("early")
    assert keys_of(scheduler.settle(2).admitted) == admitted


@pytest.mark.parametrize(("improvements", "admitted"), [([], []), (["end-flavor-search"], ["pair"])])
def test_a_node_that_comes_during_a_flavor_search_is_not_missed(improvements, admitted):
    *objects, last_node = racks(2, gpu=1, flavor="one")
    queue = ClusterQueue("q", {"one": {"gpu": 2}, "two": {"gpu": 0}})
    pair = Workload("pair", "q", [PodSet({"gpu": 1}, name=name) for name in "ab"])
    scheduler = cluster(improvements, *objects, ResourceFlavor("two", topology="fabric"), queue, pair)
    assert not scheduler.cycle(1).admitted
    scheduler.apply(last_node)
    assert keys_of(scheduler.settle(2).admitted) == admitted


@pytest.mark.parametrize("improvements", [[], ["no-overcommit"]])
def test_nobody_starts_in_room_that_a_victim_still_holds(improvements):
    quotas = {"a": 3, "b": 1, "c": 2, "d": 2}
    queues = [ClusterQueue(name, {"gpu": gpu}, "lab", preemption=ANYONE) for name, gpu in quotas.items()]
    scheduler = start(cluster(improvements, *queues), job("victim", "b", 6))
    for name in "acd":
        scheduler.submit(job(name, name, quotas[name]))
    assert keys_of(scheduler.settle(1).preempted) == ["victim"]
    usage = sum(usage_of(scheduler, name) for name in quotas)
    assert usage <= 8 if improvements else usage == 6 + 2 + 2
    scheduler.release("victim")
    scheduler.settle(2)
    assert scheduler.keys("running") == ["a", "c", "d"]


def test_a_borrower_stops_evicting_the_workload_that_reclaims_for_its_queue():
    queues = [ClusterQueue(name, {"gpu": 2}, "lab", preemption=ANYONE) for name in "ab"]
    jobs = [job("large-a", "a", 4, 1), job("small-a", "a", 1), job("large-b", "b", 4, 1), job("small-b", "b", 1)]
    scheduler = cluster("all", *queues, fair=True)
    assert len(evictions_after(scheduler, *jobs)) < 16
    assert scheduler.keys("running") == ["small-a", "small-b"]
