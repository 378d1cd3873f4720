"""EASY backfilling: later workloads pass a blocked head only if they don't delay it."""

import random
from math import inf

import pytest
from clusters import job, keys_of, racks, scheduler_with, start

from shunter import ClusterQueue, PodSet, Preemption, ResourceFlavor, TopologyRequest, Workload


def queue(quota, name="q", **fields):
    return ClusterQueue(name, quota, strategy="Backfill", **fields)


def blocked(runtime=100):
    """Of 10 GPUs, 4 are free now. The head's 8 are free at time 100, with 2 to spare."""
    scheduler = start(scheduler_with(queue({"gpu": 10})), job("runs", "q", 6, max_runtime=runtime))
    scheduler.submit(job("head", "q", 8, max_runtime=50))
    return scheduler


def passing(scheduler, *workloads, now=10):
    for workload in workloads:
        scheduler.submit(workload)
    admitted = keys_of(scheduler.settle(now).admitted)
    scheduler.check_invariants()
    return admitted


@pytest.mark.parametrize(
    ("gpu", "runtime", "passes"),
    [(4, 90, True), (4, 90.5, False), (4, None, False), (2, None, True), (3, 500, False), (5, 1, False)],
)
def test_a_workload_passes_if_it_ends_in_time_or_fits_beside_the_head(gpu, runtime, passes):
    scheduler = blocked()
    assert passing(scheduler, job("w", "q", gpu, max_runtime=runtime)) == ["w"] * passes
    assert scheduler.explain("head").expected_start == 100
    assert passes or scheduler.explain("w").expected_start is None


def test_what_is_spare_is_given_out_once_and_in_queue_order():
    later = [
        job("a", "q", 1),
        job("b", "q", 2),
        job("c", "q", 1),
        job("d", "q", 1),
        job("short", "q", 1, max_runtime=5),
    ]
    assert passing(blocked(), *later) == ["a", "c", "short"]


def test_a_short_workload_leaves_the_spare_room_to_a_long_one():
    assert passing(blocked(), job("short", "q", 2, max_runtime=5), job("long", "q", 2)) == ["short", "long"]


def test_the_reservation_is_at_the_first_end_that_makes_room():
    ends = [job(f"ends-{end}", "q", 1, max_runtime=end) for end in (40, 10, 30, 20)]
    scheduler = scheduler_with(queue({"gpu": 4}), *ends, job("head", "q", 3))
    scheduler.settle(1000)
    assert scheduler.explain("head").expected_start == 1030
    scheduler.finish("ends-40")
    assert scheduler.explain("head").expected_start == 1020


def test_behind_a_workload_without_an_estimate_only_those_with_one_pass():
    scheduler = blocked(runtime=None)
    assert passing(scheduler, job("endless", "q", 3), job("long", "q", 3, max_runtime=1e9)) == ["long"]
    assert scheduler.explain("head").expected_start == inf


def test_a_workload_that_overruns_is_expected_to_end_at_any_moment():
    scheduler = blocked()
    assert passing(scheduler, job("short", "q", 3, max_runtime=1), job("spare", "q", 2), now=150) == ["spare"]
    assert scheduler.explain("head").expected_start == 150
    scheduler.finish("runs")
    assert passing(scheduler, now=160) == ["head"]


def test_a_head_that_can_never_fit_leaves_the_reservation_to_the_next():
    scheduler = blocked()
    assert passing(scheduler, job("giant", "q", 11, priority=1), job("long", "q", 3)) == []
    assert scheduler.state("giant") == "parked" and scheduler.explain("head").expected_start == 100


def test_every_resource_counts():
    scheduler = scheduler_with(queue({"gpu": 4, "cpu": 8}), job("runs", "q", 3, max_runtime=100))
    later = [
        Workload("head", "q", {"gpu": 2, "cpu": 6}),
        Workload("cores", "q", {"cpu": 3}),
        Workload("both", "q", {"gpu": 1, "cpu": 2}),
    ]
    assert passing(scheduler, *later) == ["runs", "both"]


def test_only_the_flavor_that_frees_first_is_reserved():
    quota = {"one": {"gpu": 4}, "two": {"gpu": 4}}
    running = [job("slow", "q", 3, max_runtime=200), job("quick", "q", 3, max_runtime=100)]
    scheduler = scheduler_with(*map(ResourceFlavor, quota), queue(quota), *running, job("head", "q", 4))
    assert passing(scheduler, job("a", "q", 1), job("b", "q", 1), now=0) == ["slow", "quick", "a"]
    assert scheduler.admission("a").flavors == {"gpu": "one"} and scheduler.explain("head").expected_start == 100


def test_a_head_that_borrows_waits_for_the_ends_in_its_cohort():
    scheduler = scheduler_with(queue({"gpu": 2}, cohort="lab"), ClusterQueue("lender", {"gpu": 4}, "lab"))
    start(scheduler, job("theirs", "lender", 4, max_runtime=100))
    later = [job("head", "q", 6), job("long", "q", 1), job("short", "q", 1, max_runtime=90)]
    assert passing(scheduler, *later) == ["short"]
    assert scheduler.explain("head").expected_start == 100


def test_passing_one_head_does_not_delay_another_in_the_cohort():
    scheduler = scheduler_with(queue({"gpu": 4}, cohort="lab"), queue({"gpu": 4}, "p", cohort="lab"))
    start(scheduler, job("soon", "p", 3, max_runtime=50), job("late", "q", 3, max_runtime=199))
    later = [
        job("p-head", "p", 5),
        job("q-head", "q", 8),
        job("long", "q", 1, max_runtime=100),
        job("short", "q", 1, max_runtime=40),
    ]
    assert passing(scheduler, *later) == ["short"]


def test_the_heads_nodes_are_reserved_and_not_just_its_quota():
    scheduler = scheduler_with(*racks(2, 1), queue({"f": {"gpu": 99}}))

    def on(rack, key, **fields):
        return Workload(key, "q", PodSet({"gpu": 2}, node_selector={"rack": f"f-r{rack}"}), **fields)

    start(scheduler, on(0, "runs", max_runtime=100))
    head = Workload("head", "q", PodSet({"gpu": 4}, 2, topology=TopologyRequest(required="rack")))
    assert passing(scheduler, head, on(0, "in-the-way"), on(1, "aside"), on(0, "short", max_runtime=9)) == [
        "aside",
        "short",
    ]
    scheduler.finish("runs")
    scheduler.finish("short")
    assert passing(scheduler, now=100) == ["head"]


def test_nobody_takes_what_the_heads_victims_free():
    scheduler = scheduler_with(queue({"gpu": 4}, preemption=Preemption(within_queue="LowerPriority")))
    start(scheduler, job("x", "q", 2), job("y", "q", 2))
    assert passing(scheduler, job("head", "q", 4, priority=1), job("w", "q", 1, max_runtime=5)) == []
    scheduler.release("x")
    assert passing(scheduler) == []
    scheduler.release("y")
    assert passing(scheduler) == ["head"]


def random_job(rng, key, placed):
    where = rng.choice([None, TopologyRequest(required="rack")]) if placed else None
    requests = {"gpu": rng.randint(1, 3)} if placed else {"gpu": rng.randint(0, 3), "cpu": rng.randint(1, 3)}
    return Workload(key, "q", PodSet(requests, rng.randint(1, 3), topology=where), max_runtime=rng.randint(1, 30))


def check_promises(seed):
    """Run jobs that end by their estimates. Return how many passed a head."""
    rng, placed = random.Random(seed), seed % 4 == 0
    quota = {flavor: {"gpu": 10, "cpu": 10} for flavor in ["one", "two"][: rng.randint(1, 2)]}
    objects = [*racks(3, 2), queue({"f": {"gpu": 18}})] if placed else [*map(ResourceFlavor, quota), queue(quota)]
    scheduler, ends, promised, passed = (
        scheduler_with(*objects, config={"improvements": rng.choice([(), "all"])}),
        {},
        {},
        0,
    )
    for now in range(2000):
        for key in [key for key, end in ends.items() if end == now]:
            scheduler.finish(key)
        if now < 40:
            scheduler.submit(random_job(rng, f"w{now}", placed))
        elif not len(scheduler):
            return passed
        for key in keys_of(scheduler.settle(now).admitted):
            estimate = int(scheduler.workload(key).max_runtime)
            ends[key] = now + rng.choice([estimate, rng.randint(1, estimate)])
            passed += any(int(other[1:]) < int(key[1:]) for other in scheduler.pending("q"))
        for head in scheduler.pending("q")[:1]:
            expected = scheduler.explain(head).expected_start
            assert expected is not None and now < expected <= promised.get(head, inf), f"seed {seed}: {head} at {now}"
            promised[head] = expected
    raise AssertionError(f"seed {seed}: some jobs never ran")


def test_the_head_is_never_delayed():
    assert sum(check_promises(seed) for seed in range(40)) > 200


def test_a_head_has_a_reservation_on_nodes_that_another_cohort_holds():
    scheduler = scheduler_with(*racks(1), queue({"f": {"gpu": 4}}), ClusterQueue("other", {"f": {"gpu": 4}}))
    start(scheduler, job("theirs", "other", 3, max_runtime=100))
    assert passing(scheduler, job("head", "q", 4), job("endless", "q", 1), job("short", "q", 1, max_runtime=9)) == [
        "short"
    ]
    assert scheduler.explain("head").expected_start == 100


def test_a_workload_that_the_reservation_keeps_out_is_told_so():
    scheduler = blocked()
    assert passing(scheduler, job("w", "q", 3)) == []
    assert scheduler.explain("w").code == "reserved"
