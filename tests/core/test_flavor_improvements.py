"""The improvements that choose flavors and nodes on which all of a workload's pods can run."""

import pytest
from clusters import HOST, job, keys_of, racks, scheduler_with, start

from shunter import (
    ClusterQueue,
    Node,
    PodSet,
    Preemption,
    ResourceFlavor,
    ResourceGroup,
    Scheduler,
    TopologyRequest,
    Workload,
)

QUEUE = ClusterQueue("q", {"f": {"gpu": 100, "cpu": 100}})
RACK = TopologyRequest(required="rack")


def cluster(improvements, *objects):
    return scheduler_with(*objects, config={"improvements": improvements})


def node(name, rack="r", role="gpu", **room):
    return Node(name, {"pods": 16, **room}, {HOST: name, "rack": rack, "pool": "f", "role": role})


def admitted(scheduler, *pod_sets, priority=None):
    """The assignments by pod set, or None."""
    scheduler.submit(Workload("w", "q", pod_sets, priority))
    scheduler.settle(10)
    scheduler.check_invariants()
    return (
        {each.name: each for each in scheduler.admission("w").pod_sets} if scheduler.state("w") == "running" else None
    )


def hosts(assignment):
    return {domain[-1]: count for domain, count in assignment.domains.items()}


def two_pools(improvements, **fields):
    queue = ClusterQueue("q", {"main": {"gpu": 100}, "side": {"gpu": 100}}, **fields)
    return cluster(improvements, *racks(1, flavor="main"), *racks(1, gpu=1, flavor="side"), queue)


PAIR = PodSet({"gpu": 1}, name="coord"), PodSet({"gpu": 4}, name="train")


def test_pod_sets_get_different_flavors_where_they_fit_only_so():
    assert admitted(two_pools([]), *PAIR) is None
    found = admitted(two_pools(["fit-sets-together"]), *PAIR)
    assert (found["coord"].flavors["gpu"], found["train"].flavors["gpu"]) == ("side", "main")


def test_a_combination_of_flavors_may_take_victims():
    scheduler = start(two_pools("all", preemption=Preemption(within_queue="LowerPriority")), job("low", "q", 4))
    assert admitted(scheduler, *PAIR, priority=1) is None
    scheduler.release("low")
    assert keys_of(scheduler.settle(11).admitted) == ["w"]


def test_a_combination_that_fits_comes_before_evictions():
    queue = ClusterQueue(
        "q", {"main": {"gpu": 5}, "side": {"gpu": 1}}, preemption=Preemption(within_queue="LowerPriority")
    )
    scheduler = start(cluster("all", ResourceFlavor("main"), ResourceFlavor("side"), queue), job("low", "q", 1))
    assert admitted(scheduler, *PAIR, priority=1)
    assert scheduler.state("low") == "running"


@pytest.mark.parametrize(("improvements", "starts"), [([], False), (["fit-sets-together"], True)])
def test_a_pod_set_leaves_a_later_one_the_only_node_that_it_can_use(improvements, starts):
    scheduler = cluster(improvements, *racks(0), node("a", gpu=4, cpu=4), node("b", cpu=8), QUEUE)
    sets = PodSet({"cpu": 4}, name="coord"), PodSet({"gpu": 4, "cpu": 4}, name="train")
    assert bool(admitted(scheduler, *sets)) == starts


def sites(improvements, cores, cards):
    groups = [
        ResourceGroup({f"{resource}-{site}": {resource: 8} for site in where})
        for resource, where in (("cpu", cores), ("gpu", cards))
    ]
    flavors = [ResourceFlavor(f"{kind}-{site}", {"site": site}) for kind in ("cpu", "gpu") for site in {*cores, *cards}]
    return cluster(improvements, *flavors, ClusterQueue("q", groups))


@pytest.mark.parametrize(
    ("improvements", "cores", "cards", "flavors"),
    [
        ([], "a", "b", {"cpu-a", "gpu-b"}),
        (["match-flavor-labels"], "a", "ba", {"cpu-a", "gpu-a"}),
        (["match-flavor-labels"], "ab", "cb", {"cpu-b", "gpu-b"}),
    ],
)
def test_a_pods_flavors_agree_on_their_labels(improvements, cores, cards, flavors):
    found = admitted(sites(improvements, cores, cards), PodSet({"cpu": 1, "gpu": 1}))
    assert set(found["main"].flavors.values()) == flavors


def test_a_workload_whose_flavors_contradict_each_other_waits_and_is_told_why():
    scheduler = sites("all", "a", "b")
    assert admitted(scheduler, PodSet({"cpu": 1, "gpu": 1})) is None
    reason = scheduler.explain("w")
    assert reason.permanent and "site=a" in reason.message and "site=b" in reason.message


def test_flavors_of_different_pods_may_differ():
    assert admitted(sites("all", "a", "b"), PodSet({"cpu": 1}, name="x"), PodSet({"gpu": 1}, name="y"))


def led(leader_role):
    together = TopologyRequest(required="rack", group="g")
    return (
        PodSet({"cpu": 2}, name="leader", topology=together, node_selector={"role": leader_role}),
        PodSet({"gpu": 4}, 2, "workers", topology=together, node_selector={"role": "gpu"}),
    )


def racks_with_a_front_node(improvements):
    nodes = [node(f"{rack}{index}", rack, gpu=4, cpu=8) for rack in "ab" for index in range(2)]
    return cluster(improvements, *racks(0), *nodes, node("front", "b", "cpu", cpu=8, gpu=4), QUEUE)


def test_a_leader_goes_by_its_own_selector():
    assert "front" not in hosts(admitted(racks_with_a_front_node([]), *led("cpu"))["leader"])
    found = admitted(racks_with_a_front_node(["leader-own-nodes"]), *led("cpu"))
    assert (hosts(found["leader"]), hosts(found["workers"])) == ({"front": 1}, {"b0": 1, "b1": 1})


def test_a_leader_that_fits_no_node_keeps_its_workload_waiting():
    scheduler = racks_with_a_front_node("all")
    assert admitted(scheduler, *led("none")) is None
    assert "the leader leader fits on none" in scheduler.explain("w").message


def after_failures(scheduler, *failed):
    """The gang's pods by host, or None if it is evicted. The failures are taken through a snapshot."""
    evicted = [each for name in failed for each in scheduler.fail_node(name).evicted]
    scheduler = Scheduler.restore(scheduler.snapshot())
    evicted += scheduler.settle(11).evicted
    scheduler.check_invariants()
    return None if evicted else hosts(scheduler.admission("w").pod_sets[0])


@pytest.mark.parametrize(
    ("improvements", "n_failed", "survives"), [([], 2, False), (["repair-many-nodes"], 3, True), ("all", 4, False)]
)
def test_several_failed_nodes_are_replaced_within_the_rack(improvements, n_failed, survives):
    scheduler = cluster(improvements, *racks(9, 12), QUEUE)
    before = list(hosts(admitted(scheduler, PodSet({"gpu": 4}, 6, topology=RACK))["main"]))
    expected = {f"f-r0-n{index}": 1 for index in range(9) if f"f-r0-n{index}" not in before[:n_failed]}
    assert after_failures(scheduler, *before[:n_failed]) == (expected if survives else None)


def test_each_broken_slice_is_made_whole_in_its_own_rack():
    scheduler = cluster("all", *racks(3, 3), QUEUE)
    pod_set = PodSet({"gpu": 4}, 4, topology=TopologyRequest(slices=[("rack", 2)]))
    assert list(hosts(admitted(scheduler, pod_set)["main"])) == ["f-r0-n0", "f-r0-n1", "f-r1-n0", "f-r1-n1"]
    assert list(after_failures(scheduler, "f-r0-n0", "f-r1-n0")) == ["f-r0-n1", "f-r0-n2", "f-r1-n1", "f-r1-n2"]
