"""Numbered devices on a Placement."""

from collections import Counter
from decimal import Decimal

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from msgspec.structs import replace

from shunter import InvalidInputError, Node, PlacedPod, Placement, PodSet, ShunterWarning, TopologyRequest

HOST = "kubernetes.io/hostname"


def cluster(*gpus, **options):
    nodes = [Node("abcd"[index], {"gpu": count, "cpu": 64}) for index, count in enumerate(gpus)]
    return Placement(nodes=nodes, devices=["gpu"], **options)


def where(placement, key):
    return [(pod.host, *pod.devices.get("gpu", ())) for pod in placement.pods(key)]


def take(placement, key, gpus, count=1):
    return placement.place(key, PodSet({"gpu": gpus}, count)) and where(placement, key)


def test_a_share_needs_one_device_with_room_not_enough_thousandths():
    placement = cluster(2)
    assert take(placement, "two", 0.6, 2) == [("a", 0), ("a", 1)]
    assert take(placement, "third", 0.6) is None
    assert placement.explain({"gpu": 0.6}).excluded == {"insufficient gpu": 1}
    assert take(placement, "rest", 0.4, 2) == [("a", 0), ("a", 1)]


def test_a_share_goes_to_the_fullest_device_and_a_whole_one_needs_an_idle_device():
    placement = cluster(3)
    assert [take(placement, str(n), share) for n, share in enumerate([0.5, 0.7, 0.25])] == [
        [("a", n)] for n in (0, 1, 1)
    ]
    assert take(placement, "pair", 2) is None
    assert take(placement, "one", 1) == [("a", 2)]


def test_the_devices_of_a_pod_are_neighbours_where_possible():
    placement = cluster(8)
    assert take(placement, "one", 1) == [("a", 0)]
    assert take(placement, "four", 4) == [("a", 4, 5, 6, 7)]
    assert take(placement, "two", 2) == [("a", 2, 3)]
    placement.release("four")
    placement.adopt("middle", {"gpu": 2}, [PlacedPod("main", "a", {"gpu": (5, 6)})])
    assert take(placement, "apart", 3) == [("a", 1, 4, 7)]


def test_a_leader_takes_the_device_that_costs_its_workers_nothing():
    placement = cluster(2)
    for index, share in enumerate([0.5, 0.2]):
        placement.adopt(str(index), {"gpu": share}, [PlacedPod("main", "a", {"gpu": (index,)})])
    together = TopologyRequest(required=HOST, group="g")
    gang = [PodSet({"gpu": 0.3}, 1, "leader", topology=together), PodSet({"gpu": 0.5}, 2, "workers", topology=together)]
    assert placement.place("gang", gang)
    assert where(placement, "gang") == [("a", 1), ("a", 0), ("a", 1)]


def test_a_device_out_of_service_takes_no_pod_and_repair_moves_only_its_own():
    placement = cluster(4)
    assert take(placement, "job", 1, 3) == [("a", 0), ("a", 1), ("a", 2)]
    placement.set_node(Node("a", {"gpu": 4, "cpu": 64}, out_of_service={"gpu": [1]}))
    assert placement.repair("job", "a") == {"main": {"a": 3}}
    assert where(placement, "job") == [("a", 0), ("a", 2), ("a", 3)]
    assert take(placement, "more", 0.1) is None


def test_pods_adopted_by_host_get_devices_even_before_their_node_is_known():
    placement = cluster()
    placement.adopt("old", [PodSet({"gpu": 0.5}, 3, "x"), PodSet({"gpu": 1}, 1, "y")], {"x": {"a": 3}, "y": {"a": 1}})
    assert where(placement, "old") == [("a", 0), ("a", 0), ("a", 1), ("a", 2)]
    placement.set_node(Node("a", {"gpu": 3}))
    assert take(placement, "new", 0.5, 2) is None
    assert take(placement, "new", 0.5) == [("a", 1)]
    placement.adopt("too many", {"gpu": 2}, {"main": {"a": 1}})
    placement.check_invariants()


def test_each_resource_has_its_own_row():
    placement = Placement(nodes=[Node("a", {"gpu": 2, "nic": 1, "cpu": 1})], devices=["gpu", "nic"])
    placement.place("job", PodSet({"gpu": 1, "nic": 0.5}, 2))
    placement.place("plain", {"cpu": 1})
    assert [pod.devices for pod in placement.pods("job")] == [{"gpu": (0,), "nic": (0,)}, {"gpu": (1,), "nic": (0,)}]
    assert placement.pods("plain") == [PlacedPod("main", "a", {})]


def test_without_the_setting_a_fraction_is_rounded_up_with_a_warning():
    placement = Placement(nodes=[Node("a", {"gpu": 1, "cpu": 1, "memory": "1Gi"})])
    with pytest.warns(ShunterWarning, match="'gpu': 0.25 is rounded up to 1") as caught:
        assert placement.place("job", {"gpu": 0.25, "cpu": 0.5, "memory": "0.1Gi"})
    assert len(caught) == 1
    assert placement.pods("job") == [PlacedPod("main", "a", {})]
    assert not placement.fits({"gpu": 1})


def adopt(*indices, gpus=1):
    return lambda placement: placement.adopt("job", {"gpu": gpus}, [PlacedPod("main", "a", {"gpu": indices})])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda placement: placement.place("job", {"gpu": 1.5}), "'gpu': 1.5 is neither a share"),
        (lambda placement: placement.set_node(Node("b", {"gpu": 2.5})), "'gpu': 2.5 is not a whole number"),
        (lambda placement: placement.set_node(Node("b", {"gpu": 10**12})), "up to 256"),
        (lambda placement: placement.set_node(Node("b", {"x": 1}, out_of_service={"x": [0]})), "'x' is not in"),
        (lambda placement: Node("b", {"gpu": 2}, out_of_service={"gpu": [2]}), "don't include 2"),
        (lambda placement: placement.adopt("job", PodSet({"gpu": 1}, 10**9), {"main": {"a": 10**9}}), "256 devices"),
        (adopt(0, 0, gpus=2), "expected 2 different indices"),
        (adopt(256), "below 256"),
        (adopt(-1), "-1 is not between"),
        (adopt(), "expected 1 different"),
        (lambda placement: Placement(devices="gpu"), "devices: expected a list"),
        (lambda placement: Placement(packing="least-fragmentation"), "needs the resource"),
        (lambda placement: Placement(devices=["gpu"], packing="tight"), "'tight' is not one of"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    placement = cluster(2)
    with pytest.raises(InvalidInputError, match=message):
        call(placement)
    assert take(placement, "all", 2) == [("a", 0, 1)]
    placement.check_invariants()


class DeviceMachine(RuleBasedStateMachine):
    """Keeps its own books of every device. A twin that adopts all the gangs must find room for the same pods."""

    @initialize(rng=st.randoms(use_true_random=True), size=st.sampled_from([2, 6, 40]), gates=st.integers(0, 3))
    def start(self, rng, size, gates):
        self.rng, self.size, self.nodes, self.gangs, self.n_keys = rng, size, {}, {}, 0
        packing = "least-fragmentation" if gates & 1 else None
        self.placement = Placement(["rack"], devices=["gpu", "nic"], packing=packing, balanced=gates == 3)
        for _ in range(size):
            self.set_node()

    @rule()
    def set_node(self):
        rng, number = self.rng, self.rng.randrange(self.size)
        gpus = [2, 4, 8][number % 3]
        broken = {"gpu": rng.sample(range(gpus), rng.choice([0, 0, 1]))}
        node = Node(f"n{number}", {"gpu": gpus, "nic": 2, "cpu": 32}, {"rack": f"r{number % 4}"}, out_of_service=broken)
        self.nodes[node.name] = node
        self.placement.set_node(node)

    def pod_set(self, name, count, wish):
        requests = {"gpu": self.rng.choice([0, 0.2, 0.3, 0.5, 0.7, 1, 1, 2]), "cpu": self.rng.choice([1, 6])}
        return PodSet(requests | self.rng.choice([{}, {}, {"nic": 0.25}]), count, name, topology=wish)

    @rule(times=st.integers(1, 6))
    def place(self, times):
        rng = self.rng
        for _ in range(times):
            level = rng.choice([{"required": "rack"}, {"preferred": HOST}, {"required": HOST}, {"unconstrained": True}])
            group, slices = rng.choice([(None, ()), (None, ()), ("g", ()), (None, [(HOST, 2)])])
            count = rng.choice([2, 2, 6] if group or slices else [1, 1, 3])
            pod_sets = [self.pod_set("main", count, TopologyRequest(**level, group=group, slices=slices))]
            if group or rng.random() < 0.2:
                pod_sets.append(self.pod_set("second", 1, TopologyRequest(**level, group=group)))
            self.n_keys += 1
            fits, key = self.placement.fits(pod_sets), str(self.n_keys)
            assert fits == (self.placement.explain(pod_sets) is None) == bool(self.placement.place(key, pod_sets))
            if fits:
                self.gangs[key] = pod_sets
                self.check(key, Counter())

    @precondition(lambda self: self.gangs)
    @rule()
    def release(self):
        self.placement.release(key := self.rng.choice(list(self.gangs)))
        del self.gangs[key]

    @precondition(lambda self: self.gangs)
    @rule(count=st.sampled_from([2, 4, 8]))
    def resize(self, count):
        key = self.rng.choice(list(self.gangs))
        before, (main, *others) = self.pods(key), self.gangs[key]
        if all(host in self.nodes for _, host, _ in before) and self.placement.resize(key, count, "main"):
            self.gangs[key] = [replace(main, count=count), *others]
            assert before <= self.pods(key) if count > main.count else self.pods(key) <= before
            self.check(key, before)

    @precondition(lambda self: self.gangs)
    @rule(whole_node=st.booleans())
    def fail(self, whole_node):
        key = self.rng.choice(list(self.gangs))
        before, pod = self.pods(key), self.rng.choice(self.placement.pods(key))
        if pod.host not in self.nodes:
            return
        if whole_node or "gpu" not in pod.devices:
            self.placement.remove_node(self.nodes.pop(pod.host).name)
        else:
            self.nodes[pod.host] = replace(self.nodes[pod.host], out_of_service={"gpu": pod.devices["gpu"][:1]})
            self.placement.set_node(self.nodes[pod.host])
        if self.placement.repair(key, pod.host):
            lost = Counter({each: count for each, count in before.items() if each[1] == pod.host and self.unfit(each)})
            assert before - lost <= self.pods(key)
            self.check(key, before - lost)

    @rule()
    def adopt_all(self):
        self.placement.check_invariants()
        twin = Placement(["rack"], self.nodes.values(), devices=["gpu", "nic"])
        for key, pod_sets in self.gangs.items():
            twin.adopt(key, pod_sets, self.placement.pods(key))
            assert twin.pods(key) == self.placement.pods(key)
        for count in 1, 3, 9, 27:
            pod_set = self.pod_set("main", count, self.rng.choice([None, TopologyRequest(required="rack")]))
            assert twin.fits(pod_set) == self.placement.fits(pod_set)

    def pods(self, key):
        return Counter((pod.pod_set, pod.host, tuple(pod.devices.items())) for pod in self.placement.pods(key))

    def unfit(self, pod):
        _, host, devices = pod
        return host not in self.nodes or set(dict(devices).get("gpu", ())) & set(self.nodes[host].out_of_service["gpu"])

    def check(self, key, before):
        assert not any(map(self.unfit, self.pods(key) - before))
        assert self.pods(key).total() == sum(pod_set.count for pod_set in self.gangs[key])
        used = Counter()
        for each, pod_sets in self.gangs.items():
            requests = {pod_set.name: pod_set.requests for pod_set in pod_sets}
            for pod in self.placement.pods(each):
                used[pod.host, "cpu"] += Decimal(requests[pod.pod_set]["cpu"]) / 32
                for resource in "gpu", "nic":
                    amount, indices = requests[pod.pod_set].get(resource, 0), pod.devices.get(resource, ())
                    assert len(set(indices)) == (1 if 0 < amount < 1 else amount)
                    used.update({(pod.host, resource, index): min(amount, 1) for index in indices})
                    assert pod.host not in self.nodes or all(
                        n < self.nodes[pod.host].allocatable[resource] for n in indices
                    )
        assert max(used.values()) <= 1


TestDevices = DeviceMachine.TestCase
TestDevices.settings = settings(max_examples=40, stateful_step_count=25, phases=[Phase.generate])  # Seeds don't shrink.
