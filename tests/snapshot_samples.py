"""A scheduler with every kind of state, which core/data/snapshot-v1.bin holds too, and forgeries of its snapshot."""

import hashlib
import random
import struct
from contextlib import suppress

import msgspec
from clusters import job, racks, scheduler_with, start

from shunter import (
    ClusterQueue,
    Cohort,
    InvalidInputError,
    LocalQueue,
    Namespace,
    PodSet,
    Preemption,
    Quota,
    ResourceFlavor,
    Scheduler,
    ShunterError,
    TopologyRequest,
    Workload,
    WorkloadPriorityClass,
)

HEADER = struct.Struct(">8sIQ32s")
ODD_VALUES = [None, True, False, 0, 1, 2, -1, 7, 2**31 - 1, 2**62, 1e300, float("nan"), "", "gone", "parked", [], {}]


def busy_scheduler():
    scheduler = scheduler_with(
        *racks(3, 4),
        ResourceFlavor("first"),
        ResourceFlavor("second"),
        Cohort("lab", parent="campus"),
        Namespace("ml", {"tier": "gold"}),
        LocalQueue("naps", "timed", "ml"),
        WorkloadPriorityClass("high", 5),
        ClusterQueue("full", {"gpu": 4}),
        ClusterQueue("timed", {"gpu": 1, "cpu": "1500m"}, strategy="Backfill"),
        ClusterQueue("elastic", {"gpu": 4}, strategy="StrictFIFO"),
        ClusterQueue("placed", {"f": {"gpu": 28}}),
        ClusterQueue("contested", {"gpu": 4}, "lab", preemption=Preemption(within_queue="LowerPriority")),
        ClusterQueue("neighbour", {"gpu": Quota(0, borrowing_limit=2)}, "lab"),
        ClusterQueue("lender", {"first": {"gpu": 2}}, "pool"),
        ClusterQueue("rival", {"first": {"gpu": 0}}, "pool"),
        ClusterQueue("flexible", {"first": {"gpu": 0}, "second": {"gpu": 2}}, "pool"),
        config={"improvements": ["hold-for-preemptor", "start-as-claimed", "limit-rematches"]},
    )
    start(
        scheduler,
        job("filler", "full", 2),
        job("low-1", "contested", 2),
        job("low-2", "contested", 2),
        Workload("ml/napper", "naps", {"gpu": 1, "cpu": "250m"}, created=3, namespace="ml", max_runtime=60),
        Workload("gang", "placed", PodSet({"gpu": 4}, 2, topology=TopologyRequest(required="rack"))),
        Workload("slice-1", "elastic", PodSet({"gpu": 1}, 2), elastic=True),
        Workload("slice-2", "elastic", PodSet({"gpu": 1}, 3), elastic=True, replaces="slice-1"),
    )
    scheduler.evict("ml/napper", not_before=500)
    scheduler.release("ml/napper")
    scheduler.submit(job("big-1", "full", 3))
    scheduler.submit(job("big-2", "full", 3))
    scheduler.submit(job("urgent", "contested", 4, priority_class="high"))
    scheduler.settle(99)
    # Both choose the first flavor, and the loser goes on from the second even though the first is free again.
    scheduler.submit(job("winner", "rival", 2, priority=1))
    scheduler.submit(job("searcher", "flexible", 2))
    scheduler.cycle(100)
    scheduler.finish("winner")
    return scheduler


def places_in(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places_in(value)


def forge(data, rng):
    """Change a few values of the body, or move them about, and give it a valid checksum."""
    body = msgspec.msgpack.decode(data[HEADER.size :])
    places = list(places_in(body["ledger"])) * 3 + list(places_in(body["workloads"])) + list(places_in(body))
    for holder, key in rng.sample(places, rng.randint(1, 3)):
        other, other_key = rng.choice([place for place in places if place[1] == key])
        donor = rng.choice([place for place in places if isinstance(place[0], dict)])
        alike = [value for value in ODD_VALUES if type(value) is type(holder[key])] or ODD_VALUES
        if isinstance(holder, dict) and isinstance(other, dict) and rng.random() < 0.3:
            holder, (other, key) = holder, (other, rng.choice(list(other))) if rng.random() < 0.9 else donor
            value = other[key]
        else:
            value = rng.choice([other[other_key], other[other_key], rng.choice(alike), rng.choice(ODD_VALUES)])
        holder[key] = msgspec.msgpack.decode(msgspec.msgpack.encode(value))
    packed = msgspec.msgpack.encode(body)
    return HEADER.pack(b"shunter\n", 1, len(packed), hashlib.sha256(packed).digest()) + packed


def exercise(scheduler, rng):
    keys = scheduler.keys()
    for now in (101, 102, 600):
        for key in keys:
            with suppress(ShunterError):
                method = rng.choice(["explain", "release", "eviction_failed", "admission_failed", "evict", "state"])
                getattr(scheduler, method)(key)
        with suppress(ShunterError):
            scheduler.resize(rng.choice(scheduler.keys()), rng.randrange(4))
        with suppress(ShunterError):
            scheduler.fail_node(f"f-r0-n{rng.randrange(3)}")
        repr(scheduler.settle(now, max_cycles=50))
    scheduler.snapshot()
    for workload in scheduler.objects(Workload):
        scheduler.finish(workload.key)


def try_forgeries(seeds):
    """Return how many were accepted and how many refused."""
    data, accepted = busy_scheduler().snapshot(), 0
    for seed in seeds:
        rng = random.Random(seed)
        try:
            scheduler = Scheduler.restore(forge(data, rng))
        except InvalidInputError:
            continue
        accepted += 1
        exercise(scheduler, rng)
    return accepted, len(seeds) - accepted
