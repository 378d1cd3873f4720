"""Packing for least fragmentation, against its definition worked out plainly."""

import random
from fractions import Fraction

import pytest

from shunter import Node, Placement, PodSet, TopologyRequest

HOST = "kubernetes.io/hostname"


def packed(nodes, seen=(), levels=()):
    placement = Placement(levels, [*nodes], devices=["gpu"], packing="least-fragmentation")
    for requests in seen:
        placement.adopt("seen", requests, {"main": {"elsewhere": 1}})
        placement.release("seen")
    return placement


def test_a_pod_goes_where_the_cpu_that_it_takes_starves_no_device():
    nodes = [Node("lean", {"gpu": 2, "cpu": 16}), Node("rich", {"gpu": 2, "cpu": 64})]
    assert Placement(nodes=nodes, devices=["gpu"]).place("job", {"cpu": 12}) == {"main": {"lean": 1}}
    assert packed(nodes, [{"gpu": 1, "cpu": 8}]).place("job", {"cpu": 12}) == {"main": {"rich": 1}}


@pytest.mark.parametrize(("seen", "host"), [(0.5, "b"), (0.4, "a")])
def test_the_choice_follows_the_requests_seen(seen, host):
    placement = packed([Node("a", {"gpu": 1}), Node("b", {"gpu": 1})], [{"gpu": seen}] * 62)
    placement.adopt("x", {"gpu": 0.35}, {"main": {"a": 1}})
    placement.adopt("y", {"gpu": 0.1}, {"main": {"b": 1}})
    assert placement.place("job", {"gpu": 0.2}) == {"main": {host: 1}}


@pytest.mark.parametrize(
    "wish",
    [
        TopologyRequest(required="rack"),
        TopologyRequest(preferred="rack"),
        TopologyRequest(preferred=HOST),
        TopologyRequest(required="rack", slices=[(HOST, 2)]),
    ],
)
def test_a_gang_goes_to_the_domain_where_it_strands_least(wish):
    nodes = [
        Node(f"{rack}{n}", {"gpu": 2, "cpu": cpu}, {"rack": rack}) for rack, cpu in [("a", 8), ("b", 16)] for n in "12"
    ]
    nodes += [Node(f"{rack}3", {"gpu": 0, "cpu": 3}, {"rack": rack}) for rack in "ab"]
    gang = PodSet({"cpu": 3}, 6 if wish.preferred == HOST else 4, topology=wish)
    if wish.preferred == HOST:  # It fits on no host, so it takes as few as Kueue would, in one rack.
        gang = PodSet({"cpu": 4}, 4, topology=wish)
        nodes = [
            Node(node.name, {**node.allocatable, "cpu": min(node.allocatable["cpu"], 15)}, node.labels)
            for node in nodes
        ]
    assert {host[0] for host in Placement(["rack"], nodes).place("job", gang)["main"]} == {"a"}
    assert {host[0] for host in packed(nodes, [{"gpu": 1, "cpu": 4}], ["rack"]).place("job", gang)["main"]} == {"b"}


def worth(cpu, devices, mix):
    total = 0
    for (needs, amount), weight in mix.items():
        pods = sum(free // min(amount, 1000) for free in devices) // max(amount // 1000, 1)
        fed = Fraction(cpu, needs)
        total += weight * (2 * pods + min(pods, fed)) if fed >= 1 else 0
    return total


def after(cpu, devices, needs, amount):
    each, count = min(amount, 1000), max(amount // 1000, 1)
    fitting = sorted((free, index) for index, free in enumerate(devices) if free >= each)[:count]
    if cpu < needs or len(fitting) < count:
        return None
    return cpu - needs, [free - each * (index in [n for _, n in fitting]) for index, free in enumerate(devices)]


def test_each_pod_goes_where_the_definition_says_while_hosts_come_and_go():
    rng = random.Random(3)
    kinds = [(rng.choice([2, 5, 9]), amount) for amount in (150, 250, 400, 500, 700, 1000, 2000, 4000)]
    pods = {kind: PodSet({"cpu": kind[0], "gpu": f"{kind[1]}m"}) for kind in kinds}
    placement = packed([], list(pods.values()) * 64)  # The next 511 gangs don't change the mix.
    mix = {kind: Fraction(1, kind[1] ** 2) for kind in kinds}
    hosts = {}
    for step in range(400):
        if step % 8 == 0:
            hosts[f"n{step}"] = cpu, devices = rng.choice([24, 60]), [1000] * rng.choice([2, 8])
            placement.set_node(Node(f"n{step}", {"cpu": cpu, "gpu": len(devices)}))
        if step % 50 == 49:
            placement.remove_node(gone := rng.choice(list(hosts)))
            del hosts[gone]
        kind = rng.choice(kinds)
        states = {host: state for host in hosts if (state := after(*hosts[host], *kind))}
        losses = {host: worth(*hosts[host], mix) - worth(*state, mix) for host, state in states.items()}
        assignment = placement.place(str(step), pods[kind])
        assert bool(assignment) == bool(states)
        if assignment:
            [host] = assignment["main"]
            assert losses[host] == pytest.approx(min(losses.values()), abs=1e-8)  # The kernel rounds its terms.
            hosts[host] = states[host]


def test_caches_that_overflow_change_no_choice():
    nodes = [Node(f"n{index}", {"gpu": 4, "cpu": 100}) for index in range(6)]
    seen, rng = [{"gpu": 0.3, "cpu": 9}, {"gpu": 1, "cpu": 30}] * 512, random.Random(1)
    churned, fresh = packed(nodes, seen), packed(nodes, seen)
    for milli in range(1, 900):  # Each leaves classes behind that no host is in any more.
        churned.place("brief", [PodSet({"cpu": f"{cpu + milli}m"}, name=str(cpu)) for cpu in (51_000, 52_000)])
        assert churned.make_room({"gpu": 1}).moves == ()
        churned.release("brief")
    for step in range(30):
        pod_set = PodSet(rng.choice(seen[:2]), rng.choice([1, 2]))
        assert churned.place(str(step), pod_set) == fresh.place(str(step), pod_set)
