"""Moves that make room for a gang on a Placement, beside brute force."""

import random
from itertools import combinations, permutations

import pytest

from shunter import InvalidInputError, Move, Node, Placement, PodSet, StateError, TopologyRequest

HOST = "kubernetes.io/hostname"
IN_A_RACK = TopologyRequest(required="rack")


def cluster(racks, running, **options):
    nodes = [Node(f"{rack}{n}", {"gpu": 8}, {"rack": rack}) for rack, size in racks.items() for n in range(size)]
    placement = Placement(["rack"], nodes, **options)
    for key, (gpus, host) in running.items():
        placement.adopt(key, {"gpu": gpus}, {"main": {host: 1}})
    return placement


def scattered():
    return cluster({"a": 2, "b": 2}, {"x": (2, "a0"), "y": (2, "a1"), "z": (3, "b0")})


WHOLE_RACK = PodSet({"gpu": 8}, 2, topology=IN_A_RACK)


def test_a_plan_changes_nothing_until_it_is_carried_out():
    placement = scattered()
    plan = placement.make_room(WHOLE_RACK)
    assert (plan.moves, plan.cost) == ((Move("z", {"main": {"b0": 1}}, {"main": {"a0": 1}}, 1),), 1)
    assert not placement.fits(WHOLE_RACK)
    assert placement.carry_out("big", WHOLE_RACK, plan) == plan.assignment == {"main": {"b0": 1, "b1": 1}}
    assert placement.assignment("z") == {"main": {"a0": 1}}
    placement.check_invariants()


@pytest.mark.parametrize(
    ("limits", "keys"),
    [
        ({"movable": ["x", "y"]}, {"x", "y"}),
        ({"movable": lambda key: key != "z"}, {"x", "y"}),
        ({"cost": {"x": 1, "y": 1, "z": 2.5}.get}, {"x", "y"}),
        ({"cost": {"x": 1, "y": 1, "z": 2.5}.get, "max_moves": 1}, {"z"}),
        ({"movable": ["x", "y"], "max_moves": 1}, None),
        ({"movable": []}, None),
        ({"max_moves": 0}, None),
    ],
)
def test_the_caller_says_what_may_move_and_at_what_cost(limits, keys):
    plan = scattered().make_room(WHOLE_RACK, **limits)
    assert (plan and {move.key for move in plan.moves}) == keys


def test_a_gang_that_fits_needs_no_move_and_one_that_never_could_has_no_plan():
    assert scattered().make_room({"gpu": 8}).moves == ()
    assert scattered().make_room(PodSet({"gpu": 8}, 3, topology=IN_A_RACK)) is None
    assert scattered().make_room({"typo": 1}) is None


def test_a_move_may_only_make_room_for_another():
    placement = cluster({"a": 3}, {"p": (5, "a0"), "q": (3, "a1"), "r": (2, "a1"), "s": (6, "a2")})
    plan = placement.make_room({"gpu": 8}, movable=["p", "r"])
    assert {move.key: move.target["main"] for move in plan.moves} == {"p": {"a1": 1}, "r": {"a2": 1}}


def test_shares_are_gathered_to_free_a_whole_device():
    placement = Placement(nodes=[Node("a", {"gpu": 2})], devices=["gpu"])
    for key in "xyz":
        placement.place(key, {"gpu": 0.5})
    placement.release("y")
    placement.carry_out("whole", {"gpu": 1}, placement.make_room({"gpu": 1}))
    assert placement.pods("x")[0].devices == placement.pods("z")[0].devices != placement.pods("whole")[0].devices


@pytest.mark.parametrize("n_sets", [1, 2])
def test_many_moves_on_a_cluster_too_large_to_search_in_full(n_sets):
    racks = {f"r{rack:02}-": 4 for rack in range(30)}
    placement = cluster(racks, {f"{rack}{n}{k}": (2, f"{rack}{n}") for rack in racks for n in range(4) for k in "xy"})
    placement.release("r17-2x")
    gang = [PodSet({"gpu": 8}, 4, f"set{n}", topology=IN_A_RACK) for n in range(n_sets)]
    assert placement.make_room(gang, max_moves=8 * n_sets - 2) is None
    plan = placement.make_room(gang, max_moves=20)
    assert len(plan.moves) == 8 * n_sets - 1
    placement.carry_out("big", gang, plan)
    placement.check_invariants()


@pytest.mark.parametrize("change", [lambda p: p.release("z"), lambda p: p.place("new", {"gpu": 8})])
def test_a_stale_plan_is_refused(change):
    placement = scattered()
    plan = placement.make_room(WHOLE_RACK)
    change(placement)
    with pytest.raises(StateError, match="no longer holds"):
        placement.carry_out("big", WHOLE_RACK, plan)
    assert "big" not in placement
    placement.check_invariants()


@pytest.mark.parametrize(
    "limits", [{"max_moves": -1}, {"movable": "x"}, {"cost": 3}, {"cost": lambda key: -1}, {"cost": {}.get}]
)
def test_bad_limits_are_named(limits):
    with pytest.raises(InvalidInputError, match=next(iter(limits))):
        scattered().make_room(WHOLE_RACK, **limits)


def fragmented(rng):
    """Up to 12 nodes that were full until some gangs left, and a gang that doesn't fit."""
    nodes = [Node(f"n{n:02}", {"gpu": 8}, {"rack": f"r{n // 4}"}) for n in range(rng.choice([4, 8, 12]))]
    placement, gangs = Placement(["rack"], nodes, devices=["gpu"]), {}
    for key in map(str, range(60)):
        pod_set = PodSet(
            {"gpu": rng.choice([2, 3, 4, 4, 6])}, rng.choice([1, 1, 2]), topology=rng.choice([None, IN_A_RACK])
        )
        if placement.place(key, pod_set):
            gangs[key] = pod_set
    for key in rng.sample(list(gangs), len(gangs) * 2 // 5):
        placement.release(key)
        del gangs[key]
    wanted = (PodSet({"gpu": rng.choice([6, 8])}, count, topology=IN_A_RACK) for count in range(1, 6))
    return placement, gangs, next(pod_set for pod_set in wanted if not placement.fits(pod_set))


def brute_force(placement, gangs, wanted, max_moves):
    """The least cost over all sets of gangs, placed again in every order."""
    sets = [keys for size in range(1, max_moves + 1) for keys in combinations(gangs, size)]
    for cost, keys in sorted((sum(gangs[key].count for key in keys), keys) for keys in sets):
        homes = {key: placement.pods(key) for key in keys}
        for key in keys:
            placement.release(key)
        works = False
        if placement.place("wanted", wanted):
            for order in permutations(keys):
                placed = [key for key in order if placement.place(key, gangs[key])]
                works |= len(placed) == len(keys)
                for key in placed:
                    placement.release(key)
            placement.release("wanted")
        for key in keys:
            placement.adopt(key, gangs[key], homes[key])
        if works:
            return cost
    return None


@pytest.mark.parametrize(
    ("seeds", "max_moves"), [(range(25), 3), pytest.param(range(100, 400), 4, marks=pytest.mark.soak)]
)
def test_plans_cost_what_brute_force_finds(seeds, max_moves):
    costs = []
    for seed in seeds:
        placement, gangs, wanted = fragmented(random.Random(seed))
        plan = placement.make_room(wanted, max_moves=max_moves)
        costs.append(plan and plan.cost)
        assert costs[-1] == brute_force(placement, gangs, wanted, max_moves), seed
        if plan:
            placement.carry_out("wanted", wanted, plan)
            placement.check_invariants()
    assert {None, 1, 2, 3} <= set(costs)
