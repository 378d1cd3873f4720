"""Small random clusters and workloads in which every feature of the core meets every other."""

from shunter import (
    ClusterQueue,
    Cohort,
    Fungibility,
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
QUEUES = ["q0", "q1", "q2", "q3"]
COHORTS = ["c0", "c1", "c2"]
FLAVORS = ["f0", "f1"]
STRATEGIES = (["LessThanOrEqualToFinalShare"], ["LessThanInitialShare"], [])


def random_config(rng, improvements=()):
    fair = {"fairSharing": {"preemptionStrategies": rng.choice(STRATEGIES)}} if rng.random() < 0.6 else {}
    return {**fair, "improvements": improvements}


def random_quota(rng, most, with_limits):
    def quota():
        nominal = rng.randint(0, most)
        borrowing = rng.randint(0, 8) if with_limits and rng.random() < 0.2 else None
        return Quota(nominal, borrowing, rng.randint(0, nominal) if with_limits and rng.random() < 0.2 else None)

    resources = ["cpu", "gpu", *["pods"] * (rng.random() < 0.15)]
    flavors = rng.sample(FLAVORS, rng.randint(1, 2))
    return [ResourceGroup({flavor: {resource: quota() for resource in resources} for flavor in flavors})]


def random_queue(rng, name, strategies=("BestEffortFIFO", "BestEffortFIFO", "StrictFIFO", "Backfill"), **fields):
    cohort = rng.choice([*COHORTS, "c0", "c0", None])
    reclaim = rng.choice(["Any", "Any", "LowerPriority", "Never"])
    borrow = rng.choice(["Never", "LowerPriority"]) if reclaim != "Never" else "Never"
    within = rng.choice(["Never", "LowerPriority", "LowerOrNewerEqualPriority"])
    return ClusterQueue(
        name,
        random_quota(rng, 8, cohort is not None),
        cohort=cohort,
        strategy=rng.choice(strategies),
        preemption=Preemption(within_queue=within, reclaim=reclaim, borrow=borrow),
        fungibility=rng.choice(
            [Fungibility(), Fungibility(when_can_borrow="TryNextFlavor"), Fungibility(when_can_preempt="MayStopSearch")]
        ),
        weight=rng.choice([1, 1, 2, "500m", 0]),
        **fields,
    )


def random_cohort(rng, name):
    parent = rng.choice([*COHORTS[: COHORTS.index(name)] * 3, None])
    quota = random_quota(rng, 4, parent is not None) if rng.random() < 0.5 else ()
    return Cohort(name, quota, parent, weight=rng.choice([1, 2, 0]))


def random_node(rng, index):
    labels = {HOST: f"n{index}", "rack": f"r{index % 3}", "pool": FLAVORS[index % 2]}
    return Node(f"n{index}", {"cpu": rng.choice([4, 8]), "gpu": 4, "pods": 8}, labels)


def random_workload(rng, key, topology=False, **fields):
    def pod_set(name):
        count = rng.choice([1, 1, 2, 3, 4])
        requests = {resource: rng.randint(1, 2) for resource in rng.choice([["cpu"], ["gpu"], ["cpu", "gpu"]])}
        where = rng.choice([None, TopologyRequest(required="rack"), TopologyRequest(preferred=HOST)])
        least = rng.randint(1, count) if name == "main" and rng.random() < 0.2 else None
        return PodSet(requests, count, name, least, where if topology else None)

    fields = {"queue": rng.choice(QUEUES), "max_runtime": rng.choice([None, 5, 20]), **fields}
    pod_sets = [pod_set(name) for name in rng.choice([["main"], ["main"], ["driver", "main"]])]
    return Workload(key, pod_sets=pod_sets, priority=rng.choice([0, 0, 1, 2]), **fields)


def random_objects(rng, topology=False, **queue_fields):
    flavors = [ResourceFlavor(name, {"pool": name}, topology="fabric" if topology else None) for name in FLAVORS]
    nodes = [Topology("fabric", ["rack", HOST]), *(random_node(rng, index) for index in range(8))] if topology else []
    queues = [random_queue(rng, name, **queue_fields) for name in QUEUES]
    objects = [*flavors, *nodes, *(random_cohort(rng, name) for name in COHORTS), *queues]
    rng.shuffle(objects)
    return objects


def scheduler_with(*objects, config=None):
    scheduler = Scheduler(config)
    for thing in objects:
        scheduler.apply(thing)
    return scheduler


def keys_of(decided):
    return [each.key for each in decided]


def run_until_settled(scheduler, rng, now=0, max_evictions=1000):
    """Let victims stop late and out of order until nothing more happens. Return the evictions, or None on a loop."""
    evictions, stopping = [], scheduler.keys("stopping")
    while len(evictions) < max_evictions:
        now += 1
        decisions = scheduler.cycle(now)
        evictions += decisions.preempted
        stopping += keys_of(decisions.preempted + decisions.evicted)
        if stopping and rng.random() < 0.5:
            scheduler.release(stopping.pop(rng.randrange(len(stopping))))
        elif not stopping and not (decisions.changed and scheduler.ready):
            return evictions
    return None


def crowded_cluster(rng, improvements, topology=False):
    """A cluster that has been filled in waves, so that later arrivals have someone to evict."""
    scheduler = scheduler_with(*random_objects(rng, topology), config=random_config(rng, improvements))
    for index in range(rng.randint(8, 24)):
        scheduler.submit(random_workload(rng, f"w{index}", topology))
        if rng.random() < 0.5:
            scheduler.cycle(0)
    return scheduler


def job(key, queue, gpu, priority=None, **fields):
    return Workload(key, queue, {"gpu": gpu}, priority, **fields)


def start(scheduler, *workloads, now=0):
    """Get these running one after the other, a second apart, so that the last is the first to be evicted."""
    for offset, workload in enumerate(workloads):
        scheduler.submit(workload)
        assert keys_of(scheduler.settle(now + offset).admitted) == [workload.key]
    return scheduler


def victims_of(decisions):
    return {each.key: (each.by, each.reason) for each in decisions.preempted}


def usage_of(scheduler, queue, resource="gpu"):
    return sum(row.usage for row in scheduler.queue_status(queue).resources if row.resource == resource)


def racks(*sizes, gpu=4, flavor="f"):
    """A topology, a flavor, and racks of that many nodes, which are named like f-r0-n1."""
    nodes = [
        Node(name, {"gpu": gpu, "pods": 16}, {HOST: name, "rack": f"{flavor}-r{rack}", "pool": flavor})
        for rack, size in enumerate(sizes)
        for name in (f"{flavor}-r{rack}-n{index}" for index in range(size))
    ]
    return [Topology("fabric", ["rack", HOST]), ResourceFlavor(flavor, {"pool": flavor}, topology="fabric"), *nodes]
