"""The settings and model objects of one seed. They are made in advance, since making one costs more than most calls."""

import random

from clusters import COHORTS, FLAVORS, HOST, QUEUES, random_cohort, random_queue, random_quota
from msgspec.structs import replace

import shunter
from shunter import PodSet, Selector, Taint, Toleration, TopologyRequest, Workload
from shunter.model.gates import FEATURE_GATES
from shunter.model.improvements import IMPROVEMENTS

FEATURES = {
    "topology": 0.2,
    "elastic": 0.5,
    "namespaces": 0.4,
    "adoption": 0.4,
    "checks": 0.25,
    "timers": 0.25,
    "controllers": 0.2,
    "usage": 0.2,
    "forecasts": 0.3,
    "later-improvements": 0.8,
    "bulk": 0.5,
    "devices": 0.06,
    "policy": 0.25,
}
"""What a seed may use besides quota and preemption, and the part of the seeds that do."""

CHECKS = ["budget", "machines"]
N_FIRST_IMPROVEMENTS = 12  # which every release has
N_NODES = 8
SPOT = Taint("spot", "true", "NoSchedule")
STOP_POLICIES = ["None"] * 6 + ["Hold", "HoldAndDrain"]
SHARE_RULES = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
PLACES = [
    None,
    TopologyRequest(required="rack"),
    TopologyRequest(required=HOST),
    TopologyRequest(preferred="rack"),
    TopologyRequest(preferred=HOST),
    TopologyRequest(unconstrained=True),
]


class World:
    def __init__(self, rng, allowed=FEATURES):
        self.rng = rng
        self.features = {name for name in FEATURES if name in allowed and rng.random() < FEATURES[name]}
        if "usage" in self.features:
            self.features.add("namespaces")
        if "devices" in self.features:
            self.features.add("topology")
        self.queues = QUEUES[: rng.choice([1, 2, 2, 2, 3, 3, 4, 4])]
        self.most_quota, self.most_pods = rng.choice([(4, 2), (8, 2), (8, 4), (16, 4)])
        self.contended = rng.random() < 0.6  # one tree, in which most queues preempt
        self.strategies = [
            "BestEffortFIFO",
            "StrictFIFO",
            "Backfill",
            *[rng.choice(["BestEffortFIFO", "Backfill"])] * 3,
        ]
        self.keys = [f"w{index}" for index in range(rng.choice([6, 12, 24, 24, 48]))]
        self.nodes = [f"n{index}" for index in range(N_NODES)]
        # For each object, the versions of it that may be applied.
        self.objects = [[make(name) for _ in range(4)] for make, names in self._makers() for name in names]
        self.shapes = [self._pod_sets() for _ in range(rng.choice([3, 10, 30]))]
        self.workloads = {key: [self._workload(key, queue) for queue in self.queues * 3] for key in self.keys}
        self.busy_queue = 0  # the index of the one that gets most arrivals for now, and so comes to borrow

    def config(self):
        rng = self.rng
        salt = rng.random()

        def drawn(name, chance):  # By name, so that a build which knows more names draws the same for the others.
            return random.Random(f"{salt}{name}").random() < chance

        known = IMPROVEMENTS if "later-improvements" in self.features else IMPROVEMENTS[:N_FIRST_IMPROVEMENTS]
        some = [name for name in known if drawn(name, 0.5)]
        rules = rng.choice([SHARE_RULES, SHARE_RULES, SHARE_RULES[:1], SHARE_RULES[1:]])
        charge = shunter.Transformation("gpu", {"cpu": 1}, rng.choice(["Retain", "Replace"]))
        return shunter.Config(
            fair_sharing=rng.choice([None, shunter.FairSharing(rules)]),
            feature_gates={gate: not usual for gate, usual in FEATURE_GATES.items() if drawn(gate, 0.15)},
            transformations=[charge] * (rng.random() < 0.05),
            excluded_prefixes=["gp"] * (rng.random() < 0.03),
            ignore_undeclared=rng.random() < 0.1,
            improvements=rng.choice([(), some, some, known, known]),
            **dict(self._settings()),
        )

    def _settings(self):
        rng = self.rng
        if "controllers" in self.features:
            yield "controllers", True
        if "timers" in self.features and rng.random() < 0.8:
            choices = {
                "timeout": [3, 20],
                "recovery_timeout": [None, 0, 2],
                "block": [False, False, True],
                "backoff_base": [0, 2, 2],
                "backoff_max": [5, 60],
                "backoff_limit": [None, 0, 2],
                "order_by": ["Eviction", "Creation"],
            }
            yield "pods_ready", shunter.PodsReady(**{field: rng.choice(values) for field, values in choices.items()})
        if "devices" in self.features:
            yield from {"devices": ["gpu"], "packing": rng.choice([None, "least-fragmentation"])}.items()
        if "policy" in self.features:
            parts = {"half_life": 20, "short_first": True, "patience": 6, "min_runtime": 4, "spare_work": True}
            yield "policy", shunter.Policy(**{part: value for part, value in parts.items() if rng.random() < 0.6})
        if "usage" in self.features:
            yield "usage_sharing", shunter.UsageSharing(rng.choice([0, 5, 50]), rng.choice([3, 20]), {"cpu": 0.5})

    def _makers(self):
        rng = self.rng
        yield self._flavor, FLAVORS
        yield self._queue, self.queues
        yield (lambda name: random_cohort(rng, name)), COHORTS
        yield (lambda name: shunter.WorkloadPriorityClass(name, rng.randrange(3))), ["urgent"]
        if "namespaces" in self.features:
            yield self._local_queue, self.queues
            yield (lambda name: shunter.Namespace(name, rng.choice([{}, {"tier": "gold"}]))), ["ml"]
            yield self._limit_range, ["defaults"]
        if "usage" in self.features:
            yield self._local_queue, [f"also-{queue}" for queue in self.queues]
        if "checks" in self.features:
            yield self._check, CHECKS
        if "topology" in self.features:
            yield (lambda name: shunter.Topology(name, rng.choice([["rack", HOST]] * 5 + [["rack"], [HOST]]))), ["dc"]
            yield self._node, self.nodes
            yield (lambda name: shunter.Pod(name, rng.choice([*self.nodes, None]), {"cpu": 2})), ["daemon"]

    def _flavor(self, name):
        rng = self.rng
        topology = "dc" if "topology" in self.features and rng.random() < 0.9 else None
        labels = {"pool": name} if rng.random() < 0.8 else {}  # Without any it shares the other flavor's nodes.
        return shunter.ResourceFlavor(name, labels, [SPOT] * (rng.random() < 0.05), topology=topology)

    def _queue(self, name):
        rng = self.rng
        selector = Selector({"tier": "gold"} if "namespaces" in self.features and rng.random() < 0.15 else {})
        queue = random_queue(
            rng, name, self.strategies, stop_policy=rng.choice(["None"] * 16 + STOP_POLICIES), namespaces=selector
        )
        if self.contended:
            eager = replace(queue.preemption, reclaim=rng.choice(["Any", "Any", "LowerPriority"]))
            queue = replace(queue, cohort=rng.choice(["c0", "c0", "c0", "c1"]), preemption=eager)
        queue = replace(queue, quota=random_quota(rng, self.most_quota, queue.cohort is not None))
        if rng.random() < 0.1:
            queue = replace(queue, quota=rng.choice([{"cpu": 8, "gpu": 6}, {"f0": {"cpu": 6}, "f1": {"gpu": 6}}]))
        if rng.random() < 0.15:
            frugal = shunter.Fungibility(when_can_borrow="TryNextFlavor", preference="PreemptionOverBorrowing")
            queue = replace(queue, fungibility=frugal, preemption=replace(queue.preemption, borrow_threshold=0))
        if "checks" in self.features:
            rules = [shunter.CheckRule(check, rng.choice([(), (), FLAVORS[:1]])) for check in CHECKS]
            queue = replace(queue, checks=rng.sample(rules, rng.choice([0, 1, 1, 2])))
        return replace(queue, usage_based=rng.random() < 0.8) if "usage" in self.features else queue

    def _check(self, name):
        return shunter.AdmissionCheck(name, self.rng.random() < 0.95, name == "machines" and self.rng.random() < 0.8)

    def _local_queue(self, name):
        rng, usual = self.rng, name.removeprefix("also-")
        queue = shunter.LocalQueue(name, rng.choice([usual, usual, *self.queues]), "ml", rng.choice(STOP_POLICIES))
        if "usage" in self.features:
            queue = replace(queue, weight=rng.choice([1, 1, 2, 0]), consumed=rng.choice([{}, {"gpu": 2}]))
        return queue

    def _limit_range(self, name):
        limit = self.rng.choice([{"default_request": {"cpu": 1}}, {"default_request": {"cpu": 2}}, {"max": {"gpu": 1}}])
        return shunter.LimitRange(name, "ml", [shunter.Limit(**limit)])

    def _node(self, name):
        rng, index = self.rng, self.nodes.index(name)
        rack = index % 3 if rng.random() < 0.9 else rng.randrange(3)
        node = shunter.Node(
            name,
            {"cpu": rng.choice([4, 8]), "gpu": rng.choice([2, 4, 4]), "pods": rng.choice([3, 8])},
            {HOST: name, "rack": f"r{rack}", "pool": FLAVORS[index % 2]},
            [SPOT] * (rng.random() < 0.05),
            ready=rng.random() < 0.95,
            unschedulable=rng.random() < 0.05,
        )
        return replace(node, out_of_service={"gpu": [1]}) if "devices" in self.features and rng.random() < 0.2 else node

    def _pod_set(self, name):
        rng = self.rng
        count = rng.choice([1, rng.randint(1, self.most_pods), rng.randint(1, self.most_pods)])
        place = rng.choice(PLACES) if "topology" in self.features else None
        if place and count % 2 == 0 and rng.random() < 0.2:
            place = replace(place, slices=[(HOST, 2)])
        amounts = {"cpu": [1, 1, 2], "gpu": [1, 1, 2, *[0.25, 0.5, 0.6] * ("devices" in self.features)]}
        return PodSet(
            {resource: rng.choice(amounts[resource]) for resource in rng.choice([["cpu"], ["gpu"], ["cpu", "gpu"]])},
            count,
            name,
            min_count=rng.randint(1, count) if name == "main" and rng.random() < 0.2 else None,
            topology=place,
            node_selector={"pool": rng.choice(FLAVORS)} if rng.random() < 0.1 else {},
            tolerations=[Toleration(key="spot", operator="Exists")] * (rng.random() < 0.3),
        )

    def _pod_sets(self):
        if self.rng.random() < 0.75:
            return (self._pod_set("main"),)
        driver, main = self._pod_set("driver"), self._pod_set("main")
        if "topology" in self.features and self.rng.random() < 0.4:
            together = replace(self.rng.choice(PLACES[1:5]), group="all")
            return replace(driver, count=1, topology=together), replace(main, topology=together)
        return driver, main

    def _workload(self, key, queue):
        rng = self.rng
        fields = {"queue": queue, "priority": rng.choice([0, 0, 1, 1, 2, 3])}
        fields["max_runtime"] = rng.choice([None, 5.0, 20.0])
        if rng.random() < 0.3:
            fields["created"] = rng.randrange(5)
        if "namespaces" in self.features and rng.random() < 0.5:
            fields["namespace"] = "ml"
        if "usage" in self.features and rng.random() < 0.4:
            fields |= {"namespace": "ml", "queue": f"also-{queue}"}
        if "timers" in self.features and rng.random() < 0.4:
            fields["time_limit"] = rng.choice([2, 10, 30])
        if rng.random() < 0.1:
            classed = {"priority": None, "priority_class": "urgent"}
            oddities = [{"queue": "missing"}, {"active": False}, {"gate": "review"}, {"uid": f"u{rng.random()}"}]
            fields |= rng.choice([classed, classed, *oddities])
        return Workload(key, pod_sets=rng.choice(self.shapes), **fields)
