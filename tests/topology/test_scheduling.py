"""Placement as a Scheduler's user sees it: properties under any order of events, then growth and node failure."""

import subprocess
import sys
from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from shunter import (
    ClusterQueue,
    Node,
    PodSet,
    Preemption,
    Quota,
    ResourceFlavor,
    ResourceGroup,
    Scheduler,
    Topology,
    TopologyRequest,
    Workload,
)

HOST = "kubernetes.io/hostname"
LEVELS = ("block", "rack", HOST)
SLOTS = 4


def make_node(name, block, rack, gpus):
    return Node(name, {"gpu": gpus, "pods": SLOTS}, {"block": block, "rack": rack, HOST: name})


def make_scheduler(nodes, config=None, flavors=("pool",)):
    """One queue for each of `flavors`, which all cover the same nodes."""
    scheduler = Scheduler(config)
    scheduler.apply(Topology("fabric", LEVELS))
    policy = Preemption(within_queue="LowerPriority", reclaim="Any")
    for index, flavor in enumerate(flavors):
        scheduler.apply(ResourceFlavor(flavor, topology="fabric"))
        group = ResourceGroup({flavor: {"gpu": Quota(24)}})
        scheduler.apply(ClusterQueue(f"q{index}", [group], cohort="lab", preemption=policy))
    for node in nodes:
        scheduler.apply(node)
    return scheduler


def hosts(scheduler, key):
    return [
        Counter({host: n for (host,), n in (each.domains or {}).items()}) for each in scheduler.admission(key).pod_sets
    ]


class SchedulingMachine(RuleBasedStateMachine):
    @initialize(rng=st.randoms(use_true_random=True))
    def start(self, rng):
        self.rng, self.now, self.serial = rng, 0, 0
        self.nodes = {
            f"n{i}": make_node(f"n{i}", rng.choice("ab"), rng.choice("xy"), rng.choice([4, 8])) for i in range(8)
        }
        self.live = set(self.nodes)
        self.moved = set()  # Like Kueue's, a repair may part a leader from its workers.
        config = {"featureGates": {"TASBalancedPlacement": rng.random() < 0.3}}
        config |= rng.choice([{}, {"fairSharing": {}}]) | rng.choice([{}, {"improvements": "all"}])
        self.scheduler = make_scheduler(self.nodes.values(), config, ["pool", "pool", "twin"])

    def some(self, state):
        return self.rng.choice(self.scheduler.keys(state) or [None])

    @rule(times=st.integers(1, 4))
    def submit(self, times):
        rng = self.rng
        for _ in range(times):
            wish = rng.choice([{"required": rng.choice(LEVELS)}, {"preferred": "rack"}, {"unconstrained": True}])
            company = rng.choice([None, "leader", "other"])
            request = TopologyRequest(**wish, group="g" if company == "leader" else None)
            workers = PodSet({"gpu": rng.choice([1, 2, 4])}, rng.randint(2, 5), "workers", topology=request)
            pod_sets = [workers, PodSet({"gpu": 1}, 1, company, topology=request)] if company else [workers]
            self.serial += 1
            self.scheduler.submit(Workload(f"w{self.serial}", f"q{rng.randrange(3)}", pod_sets, rng.randrange(3)))
        self.cycle()

    @rule()
    def cycle(self):
        before = {key: hosts(self.scheduler, key) for key in self.scheduler.keys("running")}
        self.now += 1
        for admission in self.scheduler.cycle(self.now).admitted:
            old = before.get(admission.key) if admission.revised else None
            if old is None:
                self.moved.discard(admission.key)
            elif self.live >= set().union(*old):
                new = hosts(self.scheduler, admission.key)
                assert new[1:] == old[1:], "a live leader moved"
                assert old[0] <= new[0] or new[0] <= old[0], "a live worker moved"
            else:
                self.moved.add(admission.key)

    @rule()
    def finish(self):
        if key := self.some("running"):
            self.scheduler.finish(key)

    @rule()
    def release(self):
        for key in self.scheduler.keys("stopping"):
            self.scheduler.release(key)

    @rule(count=st.integers(2, 7))
    def resize(self, count):
        if key := self.some("running"):
            self.scheduler.resize(key, count, "workers")
            self.cycle()

    @rule(number=st.integers(0, 7))
    def fail_or_restore_node(self, number):
        name = f"n{number}"
        if name in self.live:
            self.scheduler.fail_node(name)
            self.live.remove(name)
            self.cycle()
        else:
            self.scheduler.apply(self.nodes[name])
            self.live.add(name)

    @invariant()
    def nodes_are_within_capacity_and_constraints_are_met(self):
        self.scheduler.check_invariants()
        gpus, slots = Counter(), Counter()
        for key in self.scheduler.keys("running") + self.scheduler.keys("stopping"):
            pod_sets, placed = self.scheduler.workload(key).pod_sets, hosts(self.scheduler, key)
            for pod_set, held, pods in zip(pod_sets, self.scheduler.admission(key).pod_sets, placed, strict=True):
                assert pods.total() == held.count
                slots += pods
                gpus.update({host: count * pod_set.requests["gpu"] for host, count in pods.items()})
            wish = pod_sets[0].topology
            if wish.required:
                levels = LEVELS[: LEVELS.index(wish.required) + 1]
                for pods in [set().union(*placed)] if wish.group and key not in self.moved else placed:
                    assert len({tuple(self.nodes[host].labels[level] for level in levels) for host in pods}) == 1
        assert all(gpus[name] <= node.allocatable["gpu"] and slots[name] <= SLOTS for name, node in self.nodes.items())


TestScheduling = SchedulingMachine.TestCase
TestScheduling.settings = settings(max_examples=30, stateful_step_count=30)


def gang(key, count, gpus, priority=0, **wish):
    return Workload(key, "q0", PodSet({"gpu": gpus}, count, topology=TopologyRequest(**wish)), priority)


def test_a_job_grows_to_fill_its_node_exactly_and_runs_on_if_it_cannot_grow():
    scheduler = make_scheduler([make_node("n", "b", "r", 8)])
    scheduler.submit(gang("a", 2, 2, unconstrained=True))
    scheduler.settle(0)
    scheduler.resize("a", 4)
    assert [(each.domains, each.revised) for each in scheduler.settle(1).admitted] == [({"n": 4}, True)]
    scheduler.resize("a", 5)
    assert not scheduler.settle(2).admitted
    assert scheduler.admission("a").domains == {"n": 4}


def test_preemption_frees_the_domain_that_is_needed():
    scheduler = make_scheduler([make_node("big", "b", "r1", 8), make_node("small", "b", "r2", 4)])
    for now, workload in enumerate([gang("on-big", 1, 6, 1, required=HOST), gang("on-small", 1, 4, 0, required=HOST)]):
        scheduler.submit(workload)
        scheduler.settle(now)
    scheduler.submit(gang("urgent", 2, 4, 9, required="rack"))
    assert [victim.key for victim in scheduler.settle(2).preempted] == ["on-big"]


def test_a_failed_node_is_replaced_in_its_rack_or_the_workload_is_evicted():
    scheduler = make_scheduler([make_node(name, "b", name[0], 8) for name in ("x1", "x2", "x3", "y1")])
    scheduler.submit(gang("a", 2, 8, required="rack"))
    scheduler.settle(0)
    scheduler.fail_node("x1")
    assert [each.domains for each in scheduler.settle(1).admitted] == [{"x2": 1, "x3": 1}]
    scheduler.fail_node("x2")
    assert [(each.key, each.reason) for each in scheduler.settle(2).evicted] == [("a", "NodeFailures")]


def test_a_workload_can_be_repaired_and_preempted_in_one_cycle():
    """As in Kueue, that wins back only its old nodes."""
    scheduler = make_scheduler([make_node(name, "b", "r", 8) for name in "abc"])
    scheduler.submit(gang("low", 2, 8, 0, required="rack"))
    scheduler.settle(0)
    scheduler.fail_node("a")
    scheduler.submit(gang("high", 1, 8, 9, required="rack"))
    decisions = scheduler.cycle(1)
    scheduler.check_invariants()
    assert [each.key for each in decisions.admitted] == ["low"]
    assert [each.key for each in decisions.preempted + scheduler.cycle(1).preempted] == ["low"]


def test_numba_is_imported_only_for_a_topology():
    program = (
        "import shunter, sys; s = shunter.Scheduler(); s.apply(shunter.ClusterQueue('q', {'gpu': 1}));"
        "s.apply(shunter.Node('n', {'gpu': 1})); s.submit(shunter.Workload('a', 'q', {'gpu': 1}));"
        "assert s.cycle(0).admitted and 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
