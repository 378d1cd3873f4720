"""Properties of the placer under every order of changes. Also run these with NUMBA_BOUNDSCHECK=1."""

import gc
from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from msgspec.structs import replace

from shunter import Node, Pod, PodSet, ResourceFlavor, Taint, Toleration, Topology, TopologyRequest
from shunter._kernels.topology.calls import GangRequest, has_room, occupy, vacate
from shunter._kernels.topology.node_placer import NodePlacer

HOST = "kubernetes.io/hostname"
LEVELS = ("block", "rack", HOST)
FLAVORS = {"all": {}, "ssd": {"disk": "ssd"}}


def make_node(rng, number):
    labels = {
        "block": rng.choice("ab"),
        "rack": rng.choice("xyz"),
        HOST: f"h{number}",
        "disk": rng.choice(["ssd", "hdd"]),
    }
    allocatable = {"gpu": rng.choice([1, 4, 8, 40]), "cpu": rng.choice([4, 64]), "pods": rng.choice([3, 110])}
    return Node(f"n{number}", allocatable, labels, [Taint("spot")] * (rng.random() < 0.2), ready=rng.random() < 0.9)


def make_pod_sets(rng):
    level = rng.randrange(3)
    wish = rng.choice([{"required": LEVELS[level]}, {"preferred": LEVELS[level]}, {"unconstrained": True}])
    slices = rng.choice([(), (), [(LEVELS[rng.randrange(level, 3)], 2)], [("rack", 4), (HOST, 2)]])
    company = rng.choice([None, None, "leader", "other"])
    group = "g" if company == "leader" else None
    where = {
        "node_selector": rng.choice([{}, {}, {"disk": "ssd"}]),
        "tolerations": rng.choice([(), [Toleration("spot")]]),
    }
    requests = {"gpu": rng.choice([1, 2]), "cpu": rng.choice(["100m", 2])}
    request = TopologyRequest(**wish, slices=slices, group=group)
    workers = PodSet(requests, 4 * rng.choice([1, 1, 2, 5, 15]), "workers", topology=request, **where)
    second = PodSet({"cpu": 3}, 1, "second", topology=TopologyRequest(**wish, group=group), **where)
    return (workers, second) if company else (workers,)


class PlacerMachine(RuleBasedStateMachine):
    @initialize(rng=st.randoms(use_true_random=True), size=st.sampled_from([3, 12, 80]), gates=st.integers(0, 3))
    def start(self, rng, size, gates):
        self.rng, self.size = rng, size
        self.placer = NodePlacer(balanced=bool(gates & 1), least_free=bool(gates & 2))
        self.nodes, self.pods, self.running = {}, {}, []
        for name, labels in FLAVORS.items():
            self.placer.set_flavor(ResourceFlavor(name, labels), Topology("t", LEVELS))
        for _ in range(size):
            self.set_node()

    @rule()
    def set_node(self):
        node = make_node(self.rng, self.rng.randrange(self.size))
        self.nodes[node.labels[HOST]] = node
        self.placer.set_node(node)

    @rule()
    def remove_node(self):
        number = self.rng.randrange(self.size)
        self.nodes.pop(f"h{number}", None)
        self.placer.remove_node(f"n{number}")

    @rule()
    def change_pod(self):
        pod = Pod(self.rng.choice("pq"), f"n{self.rng.randrange(self.size)}", {"gpu": 2})
        if self.rng.random() < 0.3:
            self.pods.pop(pod.name, None)
            self.placer.remove_pod(pod.namespace, pod.name)
        else:
            self.pods[pod.name] = pod
            self.placer.set_pod(pod)

    @rule()
    def remake_flavor(self):
        flavor = ResourceFlavor("ssd", FLAVORS["ssd"])
        if self.rng.random() < 0.5:
            self.placer.remove_flavor("ssd")
        else:
            self.placer.set_flavor(flavor, Topology("t", LEVELS[:2]))
        self.caches_equal_a_recount()
        self.placer.set_flavor(flavor, Topology("t", LEVELS))

    @rule(times=st.integers(1, 4))
    def place(self, times):
        for _ in range(times):
            pod_sets, flavor = make_pod_sets(self.rng), self.rng.choice(list(FLAVORS))
            order = self.order(pod_sets, flavor)
            layout = order.place()
            assert (layout is not None) == order.can_place() == (order.diagnose() is None)
            assert (order.place(empty=True) is not None) == order.can_place(empty=True)
            if layout is not None:
                assert has_room(self.placer, layout, None)
                self.run(pod_sets, flavor, layout, None)
                self.check_constraints(pod_sets, layout)

    @precondition(lambda self: self.running)
    @rule()
    def finish(self):
        vacate(self.placer, self.running.pop(self.rng.randrange(len(self.running)))[2])

    @precondition(lambda self: self.running)
    @rule(change=st.sampled_from([-4, 4, 8]))
    def resize(self, change):
        pod_sets, flavor, old = entry = self.rng.choice(self.running)
        pod_sets = (replace(pod_sets[0], count=max(4, pod_sets[0].count + change)), *pod_sets[1:])
        vacate(self.placer, old)
        layout = self.order(pod_sets, flavor).place(old)
        occupy(self.placer, old)
        if layout is None or not all(self.is_live(old, part, flavor) for part in range(len(pod_sets))):
            return
        assert has_room(self.placer, layout, old)
        before, after = Counter(old.domains(0)), Counter(layout.domains(0))
        assert before <= after if change > 0 else after <= before
        assert layout.domains(1) == old.domains(1)
        self.run(pod_sets, flavor, layout, entry)

    @precondition(lambda self: self.running)
    @rule()
    def fail_node(self):
        pod_sets, flavor, old = entry = self.rng.choice(self.running)
        (host,) = self.rng.choice(list(old.domains(0)))
        self.nodes.pop(host, None)
        self.placer.remove_node(f"n{host[1:]}")
        if (layout := self.order(pod_sets, flavor).repair(old, host)) is not None:
            assert old.uses_host(host) and not layout.uses_host(host)
            assert set(Counter(old.domains(0)) - Counter(layout.domains(0))) == {(host,)}
            self.run(pod_sets, flavor, layout, entry)

    @invariant()
    def caches_equal_a_recount(self):
        if self.rng.random() < 0.3:  # Checking applies all that is pending, so let changes pile up.
            self.placer.check_invariants([layout for _, _, layout in self.running])

    def order(self, pod_sets, flavor):
        asks = [(part, self.placer.flavor_id(flavor), pod_set.count) for part, pod_set in enumerate(pod_sets)]
        return GangRequest(self.placer, self.placer.compile_gang(pod_sets), asks)

    def is_live(self, layout, part, flavor):
        nodes = [self.nodes.get(host) for (host,) in layout.domains(part)]
        return all(node and node.ready and FLAVORS[flavor].items() <= node.labels.items() for node in nodes)

    def run(self, pod_sets, flavor, layout, replaced):
        """Occupy a layout, and check that no node is over capacity in anything that its new pods need."""
        if replaced:
            self.running.remove(replaced)
            vacate(self.placer, replaced[2])
        self.running.append((pod_sets, flavor, layout))
        occupy(self.placer, layout)
        used = Counter()
        for sets, _, each in self.running:
            for part, pod_set in enumerate(sets):
                for (host,), count in each.domains(part).items():
                    used.update({(host, k): v * count for k, v in {**pod_set.requests, "pods": 1}.items()})
        for pod in self.pods.values():
            used.update({(f"h{pod.node[1:]}", k): v for k, v in {**pod.requests, "pods": 1}.items()})
        for part, pod_set in enumerate(pod_sets):
            assert sum(layout.domains(part).values()) == pod_set.count
            for (host,) in Counter(layout.domains(part)) - Counter(replaced and replaced[2].domains(part)):
                node = self.nodes[host]
                assert all(used[host, name] <= node.allocatable[name] for name in [*pod_set.requests, "pods"])
                assert node.ready and (pod_set.tolerations or not node.taints)
                assert {*pod_set.node_selector.items(), *FLAVORS[flavor].items()} <= node.labels.items()

    def check_constraints(self, pod_sets, layout):
        def pods_by_domain(level, parts):
            pods = Counter()
            for part in parts:
                for (host,), count in layout.domains(part).items():
                    pods[tuple(self.nodes[host].labels[label] for label in LEVELS[: LEVELS.index(level) + 1])] += count
            return pods

        wish = pod_sets[0].topology
        if wish.required:
            assert len(pods_by_domain(wish.required, [0, 1] if wish.group else [0])) == 1
        for level, size in wish.slices:
            assert all(count % size == 0 for count in pods_by_domain(level, [0]).values())


TestPlacer = PlacerMachine.TestCase
TestPlacer.settings = settings(max_examples=60, stateful_step_count=30)


def place(placer, flavor, pod_set):
    return GangRequest(placer, placer.compile_gang((pod_set,)), [(0, placer.flavor_id(flavor), pod_set.count)]).place()


def test_a_lowest_level_above_the_host_pools_its_nodes():
    placer = NodePlacer(balanced=False, least_free=True)
    placer.set_flavor(ResourceFlavor("f"), Topology("t", ["block", "rack"]))
    for name in "abc":
        placer.set_node(Node(name, {"gpu": 3, "pods": 9}, {"block": "b", "rack": "r"}, [Taint("spot")]))
    placer.set_pod(Pod("p", "a", {"gpu": 1}))
    assert place(placer, "f", PodSet({"gpu": 4}, 2)).domains(0) == {("b", "r"): 2}
    placer.remove_node("c")
    assert place(placer, "f", PodSet({"gpu": 3}, 2)) is None
    placer.check_invariants([])


def test_nodes_with_one_host_name_are_one_leaf():
    placer = NodePlacer(balanced=False, least_free=True)
    placer.set_flavor(ResourceFlavor("f"), Topology("t", ["rack", HOST]))
    for name, rack in ("b", "r2"), ("a", "r1"):
        placer.set_node(Node(name, {"gpu": 3, "pods": 9}, {"rack": rack, HOST: "h"}))
        placer.check_invariants([])
    assert place(placer, "f", PodSet({"gpu": 6})).domains(0) == {("h",): 1}
    placer.remove_node("a")
    assert place(placer, "f", PodSet({"gpu": 6})) is None
    placer.check_invariants([])


def test_a_layout_can_be_occupied_before_its_flavor_and_node_exist():
    placer = NodePlacer(balanced=False, least_free=True)
    layout = placer.load_layout(placer.compile_gang((PodSet({"gpu": 3}),)), [(0, "old", {("h",): 1})])
    occupy(placer, layout)
    placer.check_invariants([layout])
    for name in "old", "new":
        placer.set_flavor(ResourceFlavor(name), Topology("t", [HOST]))
    placer.set_node(Node("n", {"gpu": 4, "pods": 9}, {HOST: "h"}))
    assert place(placer, "new", PodSet({"gpu": 2})) is None
    assert not has_room(placer, layout, None) and has_room(placer, layout, layout)


def test_ever_new_shapes_nodes_and_pods_are_given_back():
    placer = NodePlacer(balanced=False, least_free=True)
    placer.set_flavor(ResourceFlavor("f"), Topology("t", [HOST]))

    def churn(start, stop):
        for n in range(start, stop):
            placer.set_node(Node(f"n{n}", {"gpu": 10**6, "pods": 9, f"odd{n}": 1}, {HOST: f"h{n}"}))
            placer.set_pod(Pod(f"p{n}", f"n{n}"))
            layout = place(placer, "f", PodSet({"gpu": n}, node_selector={HOST: f"h{n}"}))
            occupy(placer, layout)
            assert place(placer, "f", PodSet({f"typo{n}": 1})) is None
            vacate(placer, layout)
            placer.remove_pod("default", f"p{n}")
            placer.remove_node(f"n{n}")
        gc.collect()
        return sum(type(each) is not tuple for each in gc.get_objects())  # Which tuples are tracked is chance.

    early = churn(1, 513)
    assert churn(513, 1537) - early < 200
