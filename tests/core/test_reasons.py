"""What `explain` says."""

import random
from decimal import Decimal

import pytest
from clusters import crowded_cluster, job, racks, scheduler_with, start

from shunter import (
    ClusterQueue,
    Limit,
    LimitRange,
    LocalQueue,
    PodSet,
    Preemption,
    Quota,
    ResourceFlavor,
    Selector,
    Taint,
    TopologyRequest,
    Workload,
)

QUEUE = ClusterQueue("q", {"gpu": 4})
FLAVORED = ClusterQueue("q", {"f": {"gpu": 4}})
LOCAL = LocalQueue("q", "q", "ml")
IN_ML = {"namespace": "ml"}


@pytest.mark.parametrize(
    ("objects", "fields", "code", "missing", "permanent"),
    [
        ([], {}, "missing-queue", ("ClusterQueue", "q"), True),
        ([QUEUE], IN_ML, "missing-queue", ("LocalQueue", "ml/q"), True),
        ([LOCAL], IN_ML, "missing-queue", ("ClusterQueue", "q"), True),
        ([FLAVORED], {}, "queue-inactive", ("ResourceFlavor", "f"), True),
        ([FLAVORED, ResourceFlavor("f", {"a": "b"}, topology="t")], {}, "queue-inactive", ("Topology", "t"), True),
        ([ClusterQueue("q", {"gpu": 4}, stop_policy="Hold")], {}, "queue-inactive", None, False),
        ([QUEUE, LocalQueue("q", "q", "ml", "Hold")], IN_ML, "queue-inactive", None, False),
        ([QUEUE], {"active": False}, "deactivated", None, False),
        ([QUEUE], {"gate": "approval"}, "gated", None, False),
        ([QUEUE], {"priority_class": "p"}, "gated", ("WorkloadPriorityClass", "p"), True),
        ([ClusterQueue("q", namespaces=Selector({"a": "b"})), LOCAL], IN_ML, "namespace-mismatch", None, True),
        ([QUEUE, LOCAL, LimitRange("r", "ml", [Limit(max={"gpu": 1})])], IN_ML, "invalid-resources", None, True),
        ([QUEUE], {}, "queued", None, False),
    ],
)
def test_reasons_that_are_not_about_room(objects, fields, code, missing, permanent):
    reason = scheduler_with(*objects, job("w", "q", 2, **fields)).explain("w")
    assert (reason.code, reason.missing, reason.permanent) == (code, (missing,) if missing else (), permanent)
    assert not missing or repr(missing[1]) in reason.message


@pytest.mark.parametrize(
    ("cpu", "kind", "permanent"), [("2250m", "insufficient-quota", False), ("4500m", "exceeds-limit", True)]
)
def test_lack_of_quota_comes_with_numbers(cpu, kind, permanent):
    queues = [ClusterQueue("q", {"cpu": Quota(3, borrowing_limit=1)}, "lab"), ClusterQueue("p", {"cpu": 9}, "lab")]
    scheduler = start(scheduler_with(*queues), Workload("runs", "q", {"cpu": "2500m"}))
    scheduler.submit(Workload("w", "q", {"cpu": cpu}))
    reason = scheduler.explain("w")
    (obstacle,) = reason.obstacles
    assert (reason.code, reason.queue, reason.permanent, obstacle.kind) == ("no-fit", "q", permanent, kind)
    assert (obstacle.requested, obstacle.available, obstacle.limit) == (Decimal(cpu[:-1]) / 1000, Decimal("1.5"), 4)


def test_every_flavor_has_its_obstacle():
    flavors = [
        ResourceFlavor("spot", node_taints=[Taint("spot")]),
        ResourceFlavor("west", {"zone": "west"}),
        ResourceFlavor("small"),
    ]
    scheduler = scheduler_with(*flavors, ClusterQueue("q", {each.name: {"gpu": 1} for each in flavors}))
    scheduler.submit(Workload("w", "q", PodSet({"gpu": 2}, name="workers", node_selector={"zone": "east"})))
    assert [(each.pod_set, each.flavor, each.kind) for each in scheduler.explain("w").obstacles] == [
        ("workers", "spot", "taint"),
        ("workers", "west", "selector"),
        ("workers", "small", "exceeds-limit"),
    ]


def test_a_resource_without_quota_is_named():
    (obstacle,) = scheduler_with(QUEUE, Workload("w", "q", {"tpu": 1})).explain("w").obstacles
    assert (obstacle.kind, obstacle.resource) == ("resource-not-covered", "tpu")


def test_victims_are_named_and_not_evicted():
    scheduler = scheduler_with(ClusterQueue("q", {"gpu": 4}, preemption=Preemption(within_queue="LowerPriority")))
    start(scheduler, job("old", "q", 2), job("new", "q", 2)).submit(job("w", "q", 2, priority=1))
    reason = scheduler.explain("w")
    assert (reason.code, reason.victims) == ("needs-preemption", ("new",))
    assert scheduler.keys("stopping") == []


@pytest.mark.parametrize(("count", "kind", "fitting"), [(2, "no-room", 1), (3, "never-placeable", 2)])
def test_a_gang_says_how_many_pods_would_fit(count, kind, fitting):
    scheduler = start(scheduler_with(*racks(2, 1), ClusterQueue("q", {"f": {"gpu": 99}})))
    start(scheduler, Workload("runs", "q", PodSet({"gpu": 1}, node_selector={"rack": "f-r0"})))
    scheduler.submit(Workload("w", "q", PodSet({"gpu": 4}, count, topology=TopologyRequest(required="rack"))))
    reason = scheduler.explain("w")
    (obstacle,) = reason.obstacles
    assert (obstacle.kind, reason.permanent) == (kind, count == 3)
    assert (obstacle.placement.level, obstacle.placement.wanted, obstacle.placement.fitting) == ("rack", count, fitting)


def test_every_waiting_workload_has_a_reason_and_asking_changes_nothing():
    for seed in range(60):
        scheduler = crowded_cluster(random.Random(seed), "all" if seed % 2 else (), topology=seed % 3 == 0)
        before = scheduler.snapshot()
        for key in scheduler.keys("active") + scheduler.keys("parked"):
            reason = scheduler.explain(key)
            assert reason.message and (reason.obstacles or reason.code in ("queued", "reserved")), (seed, key, reason)
        assert scheduler.snapshot() == before
