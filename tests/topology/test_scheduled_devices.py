"""Devices, packing and making room in a Scheduler."""

import random
from decimal import Decimal

import pytest
from msgspec.structs import replace

from shunter import (
    ClusterQueue,
    Config,
    InvalidInputError,
    Limit,
    LimitRange,
    Node,
    PodSet,
    Preemption,
    ResourceFlavor,
    Scheduler,
    ShunterWarning,
    StateError,
    Topology,
    TopologyRequest,
    Workload,
)

HOST = "kubernetes.io/hostname"


def cluster(*gpus, quota=100, **settings):
    scheduler = Scheduler(Config(devices=["gpu"], **settings))
    scheduler.apply(Topology("hosts", [HOST]))
    scheduler.apply(ResourceFlavor("*", topology="hosts"))
    for name in "q", "other":
        scheduler.apply(ClusterQueue(name, {"gpu": quota}, preemption=Preemption(within_queue="LowerPriority")))
    for name, count in zip("abcdef", gpus, strict=False):
        scheduler.apply(Node(name, {"gpu": count, "pods": 110}, {HOST: name}))
    return scheduler


def start(scheduler, key, gpus, count=1, priority=0, queue="q"):
    scheduler.submit(Workload(key, queue, PodSet({"gpu": gpus}, count), priority))
    return scheduler.settle(0)


def where(scheduler, key):
    return [(pod.host, *pod.devices["gpu"]) for pod in scheduler.admission(key).pods]


def keys(items):
    return [item.key for item in items]


def test_quota_counts_the_fraction_even_without_nodes():
    scheduler = Scheduler({"devices": ["gpu"]})
    scheduler.apply(ClusterQueue("q", {"gpu": 1}))
    [admission] = start(scheduler, "job", 0.25, 3).admitted
    assert (admission.pod_sets[0].usage, admission.pods) == ({"gpu": Decimal("0.75")}, [])
    [status] = scheduler.queue_status("q").resources
    assert (status.nominal, status.usage) == (1, Decimal("0.75"))
    assert not start(scheduler, "next", 0.5).admitted
    assert scheduler.explain("next").message == "it needs 0.5 gpu, with 0.25 available"


def test_without_the_setting_a_fraction_is_rounded_up_with_a_warning():
    scheduler = Scheduler()
    scheduler.apply(ClusterQueue("q", {"gpu": 1}))
    with pytest.warns(ShunterWarning, match="0.25 is rounded up to 1"):
        [admission] = start(scheduler, "job", 0.25).admitted
    assert admission.pod_sets[0].usage == {"gpu": 1}


@pytest.mark.parametrize(
    "call",
    [
        lambda scheduler: start(scheduler, "job", 1.5),
        lambda scheduler: scheduler.apply(Node("z", {"gpu": 1.5})),
        lambda scheduler: scheduler.apply(LimitRange("l", limits=[Limit(default_request={"gpu": 1.5})])),
        lambda scheduler: scheduler.fail_device("a", "gpu", 2),
        lambda scheduler: scheduler.fail_device("a", "tpu", 0),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call):
    scheduler = cluster(2)
    before = scheduler.snapshot()
    with pytest.raises(InvalidInputError, match="'gpu'"):
        call(scheduler)
    assert scheduler.snapshot() == before


def test_failing_a_device_without_the_setting_names_the_setting():
    scheduler = Scheduler()
    scheduler.apply(Node("a", {"gpu": 2}))
    with pytest.raises(InvalidInputError, match=r"'gpu' has no numbered devices; name it in Config\.devices"):
        scheduler.fail_device("a", "gpu", 0)


def test_preemption_frees_one_device_not_enough_thousandths_on_two():
    scheduler = cluster(2)
    for key, share, priority in ("kept", 0.5, 9), ("lowest", 0.5, 0), ("low", 0.4, 1), ("middle", 0.6, 2):
        start(scheduler, key, share, priority=priority)
    assert sorted(keys(start(scheduler, "urgent", 0.8, priority=5).preempted)) == ["low", "middle"]
    scheduler.release("low")
    scheduler.release("middle")
    scheduler.settle(0)
    assert where(scheduler, "urgent") == [("a", 1)]


def test_indices_hold_still_through_growth_repair_adoption_and_snapshots():
    scheduler = cluster(4, 2, 4)
    start(scheduler, "first", 1, 2)
    start(scheduler, "early", 1)
    start(scheduler, "job", 1, 2)
    scheduler.finish("early")
    scheduler.finish("first")
    before = where(scheduler, "job")
    scheduler.resize("job", 5)
    scheduler.settle(0)
    assert where(scheduler, "job")[:2] == before != [("a", 0), ("a", 1)]
    on_a = [pod for pod in where(scheduler, "job") if pod[0] == "a"]
    scheduler.fail_node("c")
    assert keys(scheduler.settle(0).admitted) == ["job"]
    assert where(scheduler, "job")[: len(on_a)] == on_a
    successor = cluster(4, 2, 4)
    successor.submit(replace(scheduler.workload("job"), status=scheduler.workload_status("job")))
    for copy in successor, scheduler.fork(), Scheduler.restore(scheduler.snapshot()):
        assert copy.admission("job").pods == scheduler.admission("job").pods
        assert copy.queue_status("q").resources[0].usage == 5
        copy.check_invariants()


def test_a_failed_device_moves_only_its_own_pods_or_evicts_them():
    scheduler = cluster(4)
    start(scheduler, "job", 1, 2)
    start(scheduler, "bystander", 1)
    scheduler.fail_device("a", "gpu", 0)
    assert keys(scheduler.settle(0).admitted) == ["job"]
    assert where(scheduler, "job") == [("a", 1), ("a", 3)]
    scheduler.fail_device("a", "gpu", 1)
    assert keys(scheduler.settle(0).evicted) == ["job"]
    assert scheduler.objects(Node)[0].out_of_service == {"gpu": (0, 1)}
    scheduler.check_invariants()


def test_a_restored_scheduler_has_learnt_the_same_mix():
    rng, scheduler = random.Random(0), cluster(2, 4, 4, 2, 4, 4, packing="least-fragmentation")
    copy = plain = cluster(2, 4, 4, 2, 4, 4)
    differences = 0
    for step in range(150):
        if step % 20 == 0:
            copy = Scheduler.restore(scheduler.snapshot())
        share = rng.choice([0.3, 0.45, 0.55, 1, 2])
        ours, restored, default = (
            [each.pods for each in start(one, str(step), share).admitted] for one in (scheduler, copy, plain)
        )
        assert ours == restored
        differences += ours != default
        for one in (scheduler, copy, plain) if step >= 16 else ():
            one.finish(str(step - 16))
    assert differences


def blocked_gang(**options):
    """A pod of 4 waits, with 2 GPUs free on each of two nodes."""
    scheduler = cluster(4, 4, **options)
    for key in "wxyz":
        start(scheduler, key, 2, queue="other")
    scheduler.finish("x")
    scheduler.finish("z")
    scheduler.submit(Workload("big", "q", PodSet({"gpu": 4}, topology=TopologyRequest(required=HOST))))
    assert not scheduler.settle(0).admitted
    return scheduler


@pytest.mark.parametrize("restart", [False, True])
def test_the_room_is_held_for_the_gang_and_for_what_moves(restart):
    scheduler = blocked_gang()
    before = scheduler.snapshot()
    plan = scheduler.make_room("big", movable=lambda key: scheduler.workload(key).key != "w")
    assert scheduler.snapshot() == before
    [eviction] = scheduler.carry_out("big", plan).evicted
    assert (eviction.key, eviction.by, eviction.reason) == ("y", None, "Consolidation")
    assert not start(scheduler, "intruder", 2, queue="other").admitted
    scheduler = Scheduler.restore(scheduler.snapshot()) if restart else scheduler
    scheduler.check_invariants()
    assert "nodes are kept" in scheduler.explain("big").message
    scheduler.release("y")
    started = {each.key: {"main": each.domains} for each in scheduler.settle(1).admitted}
    assert started == {"big": plan.assignment, "y": plan.moves[0].target}
    scheduler.check_invariants()


def test_a_gang_need_not_wait_for_the_moves_if_other_room_turns_up():
    scheduler = blocked_gang()
    scheduler.carry_out("big", scheduler.make_room("big"))
    scheduler.apply(Node("c", {"gpu": 4, "pods": 9}, {HOST: "c"}))
    decisions = scheduler.settle(1)
    assert (keys(decisions.admitted), decisions.preempted) == (["big"], [])


@pytest.mark.parametrize("give_up", [lambda s: s.eviction_failed("w"), lambda s: (s.delete("big"), s.release("w"))])
def test_the_room_is_given_back_when_a_plan_falls_through(give_up):
    scheduler = blocked_gang()
    scheduler.carry_out("big", scheduler.make_room("big", movable=["w"]))
    assert not start(scheduler, "small", 2, queue="other").admitted
    give_up(scheduler)
    assert "small" in keys(scheduler.settle(1).admitted)
    assert not scheduler.ready
    scheduler.check_invariants()


def test_moves_are_no_cure_for_missing_quota_and_a_stale_plan_is_refused():
    scheduler = blocked_gang()
    plan = scheduler.make_room("big")
    assert scheduler.make_room("w") is None
    scheduler.apply(ClusterQueue("q", {"gpu": 3}))
    assert scheduler.make_room("big") is None
    with pytest.raises(StateError, match="no longer holds"):
        scheduler.carry_out("big", plan)
    assert scheduler.keys("stopping") == []


def test_invariants_hold_when_the_mix_brings_a_new_resource_after_a_node_has_gone():
    scheduler = cluster(2, 2, 2, packing="least-fragmentation")
    scheduler.apply(Node("d", {"gpu": 2, "cpu": 4, "pods": 9}, {HOST: "d"}))
    start(scheduler, "first", 0.6)
    scheduler.fail_node("c")
    scheduler.submit(Workload("second", "missing", {"cpu": 2, "gpu": 0.6}))
    scheduler.check_invariants()
    assert where(scheduler, "first") == [("a", 0)]
