"""The improvements that find victims where Kueue finds none, or too many."""

import random
from collections import Counter
from itertools import combinations

import pytest
from clusters import HOST, job, keys_of, racks, scheduler_with, start, victims_of

from shunter import ClusterQueue, Cohort, Node, PodSet, Preemption, TopologyRequest, Workload

LOWER = Preemption(within_queue="LowerPriority")
ANYONE = Preemption(within_queue="LowerPriority", reclaim="Any")
RACK = TopologyRequest(required="rack")
fair_or_not = pytest.mark.parametrize("fair", [False, True])


def cluster(improvements, *objects, fair=False):
    return scheduler_with(*objects, config={"improvements": improvements, **({"fairSharing": {}} if fair else {})})


def team(name, gpu, cpu=100):
    return ClusterQueue(name, {"f": {"gpu": gpu, "cpu": cpu}}, "lab", preemption=ANYONE)


def on(node, key, queue, priority=0, **requests):
    return Workload(key, queue, PodSet(requests or {"gpu": 4}, node_selector={HOST: f"f-{node}"}), priority)


def evicted_for(scheduler, *pod_sets):
    """The victims of a workload of the queue `owner`, which has to start if there are any."""
    scheduler.submit(Workload("head", "owner", pod_sets, 5))
    victims = sorted(keys_of(scheduler.settle(100).preempted))
    for key in victims:
        scheduler.finish(key)
    scheduler.settle(101)
    scheduler.check_invariants()
    assert (scheduler.state("head") == "running") == bool(victims)
    return victims


def node_of_two_slots():
    return [*racks(0), Node("f-n", {"gpu": 4, "cpu": 8, "pods": 2}, {HOST: "f-n", "rack": "r", "pool": "f"})]


@fair_or_not
@pytest.mark.parametrize(("improvements", "victims"), [([], []), (["evict-for-nodes"], ["logs", "render"])])
def test_a_pod_slot_is_won_from_a_workload_of_other_resources(improvements, victims, fair):
    scheduler = cluster(improvements, *node_of_two_slots(), team("owner", 4), fair=fair)
    start(scheduler, on("n", "render", "owner"), on("n", "logs", "owner", cpu=1))
    assert evicted_for(scheduler, PodSet({"gpu": 2}, 2)) == victims


@fair_or_not
@pytest.mark.parametrize(("their_cpu", "victims"), [(0, ["logs", "render"]), (1, [])])
def test_another_queue_gives_a_slot_only_with_something_borrowed(their_cpu, victims, fair):
    scheduler = cluster("all", *node_of_two_slots(), team("owner", 4), team("guest", 0, their_cpu), fair=fair)
    start(scheduler, on("n", "render", "guest"), on("n", "logs", "guest", cpu=1))
    assert evicted_for(scheduler, PodSet({"gpu": 2}, 2)) == victims


def test_a_slot_of_higher_priority_is_safe():
    scheduler = cluster("all", *node_of_two_slots(), team("owner", 4))
    start(scheduler, on("n", "render", "owner"), on("n", "logs", "owner", 9, cpu=1))
    assert evicted_for(scheduler, PodSet({"gpu": 2}, 2)) == []


def scattered(improvements, fair, guest_quota, n_racks=3):
    """The guest has all of the last rack, and since then one node in each of the others."""
    queues = team("owner", 8 * n_racks - guest_quota), team("guest", guest_quota)
    scheduler = cluster(improvements, *racks(*[2] * n_racks), *queues, fair=fair)
    last = n_racks - 1
    start(scheduler, on(f"r{last}-n0", "a", "guest"), on(f"r{last}-n1", "b", "guest"))
    for rack in range(last):
        pair = on(f"r{rack}-n0", f"own{rack}", "owner", 9), on(f"r{rack}-n1", f"new{rack}", "guest")
        start(scheduler, *pair, now=2 + 2 * rack)
    return scheduler


@fair_or_not
@pytest.mark.parametrize(
    ("improvements", "guest_quota", "victims"),
    [([], 8, []), (["reclaim-by-domain"], 8, ["a", "b"]), ("all", 12, [])],
)
def test_a_rack_is_reclaimed_from_scattered_borrowers_as_far_as_they_borrow(improvements, guest_quota, victims, fair):
    assert evicted_for(scattered(improvements, fair, guest_quota), PodSet({"gpu": 4}, 2, topology=RACK)) == victims


@fair_or_not
def test_the_one_rack_that_can_be_cleared_is_found_among_many(fair):
    scheduler = scattered("all", fair, guest_quota=4 * 39, n_racks=40)
    assert evicted_for(scheduler, PodSet({"gpu": 4}, 2, topology=RACK)) == ["a", "b"]


@fair_or_not
def test_a_host_is_reclaimed_for_a_pod_that_may_go_anywhere(fair):
    scheduler = cluster("all", *racks(3), team("owner", 4), team("guest", 8), fair=fair)
    start(scheduler, *(on(f"r0-n{index % 3}", f"w{index}", "guest", gpu=1) for index in range(12)))
    assert evicted_for(scheduler, PodSet({"gpu": 4})) == ["w0", "w3", "w6", "w9"]


@fair_or_not
def test_a_rack_is_taken_from_two_queues_where_neither_borrows_enough(fair):
    scheduler = cluster("all", *racks(3, 2, 2), team("owner", 16), team("x", 8), team("y", 4), fair=fair)
    start(scheduler, on("r0-n0", "x0", "x"), on("r0-n1", "x1", "x"), on("r0-n2", "y0", "y"))
    start(scheduler, on("r1-n0", "own1", "owner", 9), on("r2-n0", "own2", "owner", 9), now=3)
    start(scheduler, on("r1-n1", "x2", "x"), on("r2-n1", "y1", "y"), now=5)
    assert evicted_for(scheduler, PodSet({"gpu": 4}, 2, topology=RACK)) == ["x1", "y0"]


@fair_or_not
def test_quota_is_reclaimed_beside_the_rack(fair):
    scheduler = cluster("all", *racks(2, 2, 2), team("owner", 16), team("guest", 4), fair=fair)
    start(scheduler, on("r2-n0", "a", "guest"), on("r0-n0", "own0", "owner", 9), on("r1-n0", "own1", "owner", 9))
    start(scheduler, on("r0-n1", "new0", "guest"), on("r1-n1", "new1", "guest"), now=3)
    assert evicted_for(scheduler, PodSet({"gpu": 4}, 2, topology=RACK)) == ["a", "new1"]


def red_evicts_its_own(improvements, fair, big=12):
    red = ClusterQueue("red", {"gpu": 4}, "lab", preemption=LOWER)
    owner = ClusterQueue("owner", {"gpu": 12}, "lab", preemption=Preemption(reclaim="LowerPriority"))
    queues = Cohort("lab", {"gpu": big}), red, owner, ClusterQueue("blue", {"gpu": 0}, "lab")
    scheduler = cluster(improvements, *queues, fair=fair)
    start(scheduler, job("big", "red", big, 6), *(job(f"blue{index}", "blue", 4) for index in range(4)))
    scheduler.submit(job("urgent", "red", 4, 7))
    return scheduler


@fair_or_not
@pytest.mark.parametrize(
    ("improvements", "big", "gpu", "victims"),
    [
        ([], 12, 4, ["blue3"]),
        (["await-stopping"], 12, 4, []),
        ("all", 12, 8, []),
        ("all", 12, 12, ["blue3"]),  # It evicts for the remainder alone.
        ("all", 4, 4, ["blue3"]),  # All that is being freed is spoken for.
    ],
)
def test_nobody_is_evicted_for_room_that_is_being_freed(improvements, big, gpu, victims, fair):
    scheduler = red_evicts_its_own(improvements, fair, big)
    assert list(victims_of(scheduler.settle(10))) == ["big"]
    scheduler.submit(job("head", "owner", gpu, 5))
    assert keys_of(scheduler.settle(11).preempted) == victims
    for key in ["big", *victims]:
        scheduler.finish(key)
    assert sorted(keys_of(scheduler.settle(12).admitted)) == ["head", "urgent"]


def test_the_victim_of_an_earlier_head_of_the_cycle_counts_as_stopping():
    queues = [ClusterQueue(name, {"gpu": 4}, "lab", preemption=LOWER) for name in "ab"]
    scheduler = cluster("all", Cohort("lab", {"gpu": 4}), *queues)
    start(scheduler, job("big", "a", 8), job("small", "b", 4))
    scheduler.submit(job("first", "a", 4, 2))
    scheduler.submit(job("second", "b", 4, 1))
    assert keys_of(scheduler.settle(5).preempted) == ["big"]
    scheduler.release("big")
    assert sorted(keys_of(scheduler.settle(6).admitted)) == ["first", "second"]


def could_reclaim(guests, quotas, count, required):
    """Whether some guests can go, leaving their queues all of their nominal quota, so that the pods fit."""
    for going in (each for n in range(len(guests) + 1) for each in combinations(guests, n)):
        room, kept = Counter(), Counter()
        for guest in guests:
            _, queue, node, gpu = guest
            room[node] += gpu * (guest in going)
            kept[queue] += gpu * (guest not in going)
        pods = Counter()
        for node, gpu in room.items():
            pods[node[:2] if required else None] += gpu // 4
        if max(pods.values(), default=0) >= count and all(kept[queue] >= quota for queue, quota in quotas.items()):
            return True
    return False


def reclaims(seed):
    """On a random full cluster: whether a gang could get its nominal quota back, and whether it does."""
    rng = random.Random(seed)
    nodes = [f"r{rack}-n{index}" for rack in range(3) for index in range(2)]
    pieces = [(node, gpu) for node in nodes for gpu in rng.choice([[4], [4], [2, 2]])]
    rng.shuffle(pieces)
    tenants = [(f"w{at}", rng.choice(["owner", "x", "x", "y"]), *piece) for at, piece in enumerate(pieces)]
    held = {name: sum(gpu for _, queue, _, gpu in tenants if queue == name) for name in "xy"}
    quotas = {name: max(0, gpu - rng.choice([0, 4, 4, 8])) for name, gpu in held.items()}
    queues = [team(name, gpu) for name, gpu in {**quotas, "owner": 24 - sum(quotas.values())}.items()]
    scheduler = cluster("all", *racks(2, 2, 2), *queues, fair=rng.random() < 0.5)
    start(scheduler, *(on(node, key, queue, 9, gpu=gpu) for key, queue, node, gpu in tenants))
    count, required = rng.choice([1, 2]), rng.random() < 0.7
    guests = [each for each in tenants if each[1] != "owner"]
    possible = could_reclaim(guests, quotas, count, required)
    return possible, bool(evicted_for(scheduler, PodSet({"gpu": 4}, count, topology=RACK if required else None)))


def test_nodes_are_reclaimed_wherever_trying_every_set_of_victims_finds_a_way():
    outcomes = [reclaims(seed) for seed in range(150)]
    assert sum(possible for possible, _ in outcomes) > 30
    assert [seed for seed, (possible, done) in enumerate(outcomes) if possible and not done] == []


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_which_stopping_workload_a_head_counts_on_does_not_depend_on_which_queue_was_busy_first(order):
    queues = [ClusterQueue(name, {"gpu": 4}, "lab", preemption=LOWER) for name in ("a", "b", "owner")]
    scheduler = cluster(["await-stopping"], *queues)
    for name in (*order, "owner"):
        start(scheduler, job(f"of-{name}", name, 4, priority=-1 if name == "b" else 0))
    scheduler.evict("of-a")
    scheduler.evict("of-b")
    scheduler.submit(job("head", "owner", 4, 1))
    assert list(scheduler.explain("head").victims) == ["of-b"]
