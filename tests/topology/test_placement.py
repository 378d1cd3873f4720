"""The rules of placement, one example each, through the stand-alone class."""

import doctest
import random

import pytest

import shunter.placement
from shunter import (
    AffinityTerm,
    InvalidInputError,
    Node,
    Placement,
    PodSet,
    Requirement,
    StateError,
    Taint,
    Toleration,
    TopologyRequest,
    UnknownKeyError,
)

HOST = "kubernetes.io/hostname"


def cluster(racks, **options):
    """{"b1/r1": [GPUs of each node]} gives the nodes r1a, r1b..."""
    nodes = [
        Node(
            path.split("/")[1] + chr(97 + index),
            {"gpu": gpus},
            dict(zip(("block", "rack"), path.split("/"), strict=True)),
        )
        for path, sizes in racks.items()
        for index, gpus in enumerate(sizes)
    ]
    return Placement(["block", "rack"], nodes, **options)


def pods(count, name="main", gpus=1, **wish):
    return PodSet({"gpu": gpus}, count, name, topology=TopologyRequest(**wish) if wish else None)


def led(count, leader_gpus=1, **wish):
    return [pods(1, "leader", leader_gpus, group="g", **wish), pods(count, group="g", **wish)]


RACKS = {"b1/r1": [4, 4], "b1/r2": [2, 3], "b2/r3": [1, 6], "b2/r4": [1]}


def test_docstring():
    assert doctest.testmod(shunter.placement) == (0, 3)


@pytest.mark.parametrize(
    ("wish", "count", "expected"),
    [
        ({"required": HOST}, 3, {"r2b": 3}),
        ({"required": HOST}, 7, None),
        ({"required": "rack"}, 5, {"r2a": 2, "r2b": 3}),
        ({"required": "rack"}, 9, None),
        ({"required": "block"}, 9, {"r1a": 4, "r1b": 4, "r2a": 1}),
        ({"preferred": "rack"}, 9, {"r1a": 4, "r1b": 4, "r2a": 1}),
        ({"preferred": "rack"}, 14, {"r1a": 4, "r1b": 4, "r3b": 6}),
        ({"preferred": "rack"}, 22, None),
        ({"unconstrained": True}, 5, {"r3b": 5}),
        ({"unconstrained": True}, 7, {"r2a": 2, "r2b": 3, "r3a": 1, "r4a": 1}),
        ({}, 7, {"r2a": 2, "r2b": 3, "r3a": 1, "r4a": 1}),
        ({"required": "block", "slices": [(HOST, 3)]}, 9, {"r1a": 3, "r1b": 3, "r2b": 3}),
        ({"required": "block", "slices": [("rack", 6)]}, 12, None),
        ({"slices": [("rack", 6), (HOST, 2)]}, 12, {"r1a": 4, "r1b": 2, "r3b": 6}),
        ({"required": "zone"}, 1, None),
        ({"required": "rack", "slices": [("block", 1)]}, 1, None),
    ],
)
def test_choice_of_nodes(wish, count, expected):
    placement = cluster(RACKS)
    assert placement.fits(pods(count, **wish)) == (expected is not None)
    assert placement.place("a", pods(count, **wish)) == (expected and {"main": expected})
    placement.check_invariants()


def test_without_least_free_an_unconstrained_gang_takes_few_nodes():
    assert cluster(RACKS, least_free=False).place("a", pods(7)) == {"main": {"r3a": 1, "r3b": 6}}


def test_balanced_placement_evens_out_the_last_node():
    racks = {"b1/r1": [10, 10, 10]}
    assert cluster(racks).place("a", pods(12, preferred="rack")) == {"main": {"r1a": 10, "r1b": 2}}
    assert cluster(racks, balanced=True).place("a", pods(12, preferred="rack")) == {"main": {"r1a": 6, "r1b": 6}}


def test_balanced_placement_takes_the_set_with_least_to_spare():
    placement = cluster({"b1/r1": [15, 13, 10]}, balanced=True)
    assert placement.place("a", pods(23, preferred=HOST)) == {"main": {"r1a": 12, "r1b": 11}}


def test_balanced_placement_gives_way_to_best_fit_where_the_search_would_not_end():
    rng = random.Random(1)
    nodes = [Node(f"n{index}", {"gpu": 2 * rng.randrange(10**6, 2 * 10**6)}) for index in range(300)]
    gang = pods(2 * 10**8 + 1, preferred=HOST)
    assert Placement(nodes=nodes, balanced=True).place("a", gang) == Placement(nodes=nodes).place("a", gang)


def test_a_leader_shares_the_domain_of_its_workers():
    placement = cluster(RACKS)
    assert placement.place("a", led(5, 2, required="rack")) == {"leader": {"r3b": 1}, "main": {"r3a": 1, "r3b": 4}}
    assert placement.place("b", led(7, 2, required="rack")) is None


def test_pod_sets_of_one_gang_do_not_share_room():
    placement = cluster({"b1/r1": [4, 4]})
    assert placement.place("a", [pods(3, "x"), pods(6, "y")]) is None
    assert placement.place("a", [pods(3, "x"), pods(5, "y")]) == {"x": {"r1a": 3}, "y": {"r1a": 1, "r1b": 4}}


def test_release_frees_the_room():
    placement = cluster({"b1/r1": [4]})
    assert placement.place("a", pods(4)) and not placement.fits(pods(1))
    placement.release("a")
    assert placement.fits(pods(4)) and "a" not in placement and len(placement) == 0


def test_taints_selectors_affinity_and_slots():
    nodes = [
        Node("cordoned", {"gpu": 1}, unschedulable=True),
        Node("down", {"gpu": 1}, ready=False),
        Node("full", {"gpu": 1, "pods": 0}, {"disk": "ssd"}),
        Node("hdd", {"gpu": 2}, {"disk": "hdd"}),
        Node("spot", {"gpu": 1}, {"disk": "ssd"}, [Taint("spot", "true")]),
    ]
    placement = Placement(nodes=nodes)
    on_ssd = {"node_selector": {"disk": "ssd"}}
    assert placement.explain(PodSet({"gpu": 1}, **on_ssd)).excluded == {
        "cordoned": 1,
        "insufficient pods": 1,
        "nodeSelector": 1,
        "not ready": 1,
        "taint spot=true:NoSchedule": 1,
    }
    assert not placement.fits(PodSet({"gpu": 1}, affinity=[AffinityTerm([Requirement("disk", "NotIn", ["hdd"])])]))
    tolerant = PodSet({"gpu": 1}, tolerations=[Toleration("spot", "true")], **on_ssd)
    assert placement.place("a", tolerant) == {"main": {"spot": 1}}


def test_explanation_counts_the_best_domain():
    placement = cluster(RACKS)
    failure = placement.explain(pods(5, gpus=2, required="rack"))
    assert (failure.level, failure.wanted, failure.fitting, failure.nodes) == ("rack", 5, 4, 7)
    assert failure.message == (
        "4 of 5 pods fit in the best domain of level rack; of 7 nodes, 2 take no pod (insufficient gpu: 2)"
    )
    assert placement.explain(pods(1, required="zone")).message == "the topology has no level zone"
    assert placement.explain({"tpu": 1}).excluded == {"insufficient tpu": 7}
    assert "leader fits on none" in placement.explain(led(2, 7, required="rack")).message
    assert placement.explain(pods(1)) is None


@pytest.mark.parametrize("size", [2**50 - 1, 2**50, 2**53 + 1, 2**63 - 1])
@pytest.mark.parametrize("count", [1, 3, 7, 1001])
def test_huge_amounts_are_exact(size, count):
    placement = Placement(nodes=[Node("n", {"bytes": size})])
    assert placement.fits(PodSet({"bytes": size // count}, count))
    assert not placement.fits(PodSet({"bytes": size // count + 1}, count)) or size // count == 2**63 - 1


def test_overfilling_beyond_64_bits_is_undone_exactly():
    placement = Placement(nodes=[Node("n", {"bytes": 2**63 - 1})])
    for key in "abc":
        placement.adopt(key, PodSet({"bytes": 2**63 - 1}, 2), {"main": {"n": 2}})
    for key in "abc":
        assert not placement.fits({"bytes": 1})
        placement.release(key)
    assert placement.fits({"bytes": 2**63 - 1})


def test_the_scarcest_of_many_resources_counts():
    names = [f"resource-{index}" for index in range(9)]
    for scarce in names:
        placement = Placement(nodes=[Node("n", dict.fromkeys(names, 9) | {scarce: 2})])
        assert [placement.fits(PodSet(dict.fromkeys(names, 1), count)) for count in (2, 3)] == [True, False]


def test_counts_saturate():
    placement = Placement(nodes=[Node(name, {}) for name in "abc"])
    assert placement.place("a", PodSet({}, 2**31 - 1)) == {"main": {"a": 2**31 - 1}}
    placement.check_invariants()


def test_growth_leaves_running_pods_and_stays_in_the_required_domain():
    placement = cluster(RACKS)
    assert placement.place("a", led(2, required="rack")) == {"leader": {"r2b": 1}, "main": {"r2b": 2}}
    assert placement.resize("a", 4, "main") == {"leader": {"r2b": 1}, "main": {"r2a": 2, "r2b": 2}}
    assert placement.resize("a", 5, "main") is None
    assert placement.resize("a", 1, "main") == {"leader": {"r2b": 1}, "main": {"r2a": 1}}


def test_a_leader_without_workers_keeps_its_node():
    placement = cluster(RACKS)
    assert placement.place("a", led(0, unconstrained=True)) == {"leader": {"r3a": 1}, "main": {}}
    assert placement.resize("a", 3, "main") == {"leader": {"r3a": 1}, "main": {"r2b": 3}}


def test_growth_of_a_preferred_gang_spills_to_the_nearest_domain():
    placement = cluster(RACKS)
    placement.place("a", pods(5, preferred="rack"))
    assert placement.resize("a", 6) == {"main": {"r1a": 1, "r2a": 2, "r2b": 3}}


def test_growth_does_not_take_the_room_of_a_later_pod_set():
    placement = cluster({"b1/r1": [2, 4]})
    assert placement.place("a", [pods(1, "x"), pods(1, "y")]) == {"x": {"r1a": 1}, "y": {"r1a": 1}}
    assert placement.resize("a", 2, "x") == {"x": {"r1a": 1, "r1b": 1}, "y": {"r1a": 1}}


def test_growth_starts_afresh_if_a_node_is_gone():
    placement = cluster(RACKS)
    placement.place("a", pods(5, required="rack"))
    placement.remove_node("r2a")
    assert placement.resize("a", 6) == {"main": {"r3b": 6}}


def test_repair_keeps_the_constraint_and_the_other_pods():
    placement = cluster({"b1/r1": [2, 2, 1, 1], "b1/r2": [9]})
    assert placement.place("a", pods(4, required="rack")) == {"main": {"r1a": 2, "r1b": 2}}
    placement.remove_node("r1a")
    assert placement.repair("a", "r1a") == {"main": {"r1b": 2, "r1c": 1, "r1d": 1}}
    placement.remove_node("r1c")
    assert placement.repair("a", "r1c") is None
    assert placement.assignment("a") == {"main": {"r1b": 2, "r1c": 1, "r1d": 1}}


def test_repair_completes_a_broken_slice():
    placement = cluster({"b1/r1": [1, 1, 5], "b1/r2": [1, 1, 1]})
    placement.adopt(
        "a", pods(4, required="block", slices=[("rack", 2)]), {"main": {"r1a": 1, "r1b": 1, "r2a": 1, "r2b": 1}}
    )
    placement.remove_node("r1a")
    assert placement.repair("a", "r1a") == {"main": {"r1b": 1, "r1c": 1, "r2a": 1, "r2b": 1}}


@pytest.mark.parametrize(("unconstrained", "expected"), [(None, None), (True, {"main": {"r1b": 1, "r1c": 1}})])
def test_part_of_a_slice_is_repaired_only_if_the_request_has_more_than_slices(unconstrained, expected):
    placement = cluster({"b1/r1": [1, 1, 1]})
    placement.place("a", pods(2, unconstrained=unconstrained, slices=[("rack", 2)]))
    placement.remove_node("r1a")
    assert placement.repair("a", "r1a") == expected


def test_adopted_pods_count_once_their_node_is_known():
    placement = Placement()
    placement.adopt("a", pods(3), {"main": {"host": 3}})
    placement.set_node(Node("node", {"gpu": 4}, {HOST: "host"}))
    assert not placement.fits(pods(2))
    assert placement.place("b", pods(1)) == {"main": {"host": 1}}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda p: p.place("a", pods(1)), StateError, "'a' is placed already"),
        (lambda p: p.place("b", pods(3, slices=[("rack", 2)])), InvalidInputError, "'main'.*no multiple of 2"),
        (lambda p: p.place("b", PodSet({}, 2, min_count=1)), InvalidInputError, "'main': min_count"),
        (lambda p: p.place("b", pods(2, required="rack", group="g")), InvalidInputError, "group 'g' of 'main'"),
        (lambda p: p.place("b", 3), InvalidInputError, "pod_sets"),
        (lambda p: p.adopt("b", pods(2), {"main": {"r1a": 1}}), InvalidInputError, "2 pods, but 1"),
        (lambda p: p.adopt("b", pods(2), {"other": {}}), InvalidInputError, "for each of"),
        (lambda p: p.adopt("b", pods(2), {"main": {"r1a": -2}}), InvalidInputError, "-2"),
        (lambda p: p.release("b"), UnknownKeyError, "'b'"),
        (lambda p: p.resize("a", -1), InvalidInputError, "count"),
        (lambda p: p.resize("a", 2, "other"), InvalidInputError, "'other'"),
        (lambda p: p.repair("a", "r1b"), StateError, "no pods on 'r1b'"),
        (lambda p: p.remove_node("x"), UnknownKeyError, "'x'"),
        (lambda p: p.set_node(Node("x", {}, {"block": "b1"})), InvalidInputError, "'x'.*'rack'"),
        (lambda p: p.set_node("x"), InvalidInputError, "expected a Node"),
    ],
)
def test_bad_calls_change_nothing(call, error, message):
    placement = cluster(RACKS)
    before = placement.place("a", pods(1))
    with pytest.raises(error, match=message):
        call(placement)
    assert len(placement) == 1 and placement.assignment("a") == before
    placement.check_invariants()
