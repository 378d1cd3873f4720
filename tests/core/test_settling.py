"""Seeded searches: with every improvement evictions end, and not because legitimate ones are refused."""

import random

import pytest
from clusters import crowded_cluster, job, run_until_settled, scheduler_with

from shunter import ClusterQueue, PodSet, Preemption, ResourceFlavor, Scheduler, Workload

FAIR_SHARING = [
    {},
    {"fairSharing": {}},
    {"fairSharing": {"preemptionStrategies": ["LessThanInitialShare"]}},
    {"fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare"]}},
]


@pytest.mark.parametrize("batch", range(6))
def test_evictions_end_when_nothing_arrives_or_finishes(batch):
    for seed in range(60 * batch, 60 * batch + 60):
        rng = random.Random(seed)
        scheduler = crowded_cluster(rng, "all", topology=seed % 6 == 0)
        assert run_until_settled(scheduler, rng, max_evictions=400) is not None, f"seed {seed}"
        scheduler.check_invariants()


@pytest.mark.parametrize("improvements", [(), "all"])
def test_settle_returns_even_where_evictions_would_go_on(improvements):
    for seed in range(150):
        scheduler = crowded_cluster(random.Random(seed), improvements)
        for now in range(4):
            scheduler.settle(now, max_cycles=2000)
            later = [scheduler.cycle(now) for _ in range(4)]
            assert not any(each.admitted or each.preempted for each in later), f"seed {seed}: settle stopped early"
            assert not all(each.changed for each in later), f"seed {seed}: settle would go on"
            for key in scheduler.keys("stopping"):
                scheduler.release(key)


def contested_cohort(rng):
    """Queues that may reclaim from anyone and preempt lower priorities, at rest after waves of arrivals."""
    nominal = {f"q{index}": {"cpu": rng.randint(0, 8), "gpu": rng.randint(0, 8)} for index in range(rng.randint(2, 4))}
    queues = [
        ClusterQueue(
            name,
            quota,
            cohort="lab",
            preemption=Preemption(
                within_queue="LowerPriority", reclaim="Any", borrow=rng.choice(["Never", "LowerPriority"])
            ),
            weight=rng.choice([1, 1, 2, 0]),
        )
        for name, quota in nominal.items()
    ]
    scheduler = scheduler_with(*queues, config={**rng.choice(FAIR_SHARING), "improvements": "all"})
    for index in range(rng.randint(6, 20)):
        requests = {name: rng.randint(1, 5) for name in rng.choice([["cpu"], ["gpu"], ["cpu", "gpu"]])}
        scheduler.submit(Workload(f"w{index}", rng.choice(list(nominal)), PodSet(requests), rng.randrange(4)))
        if rng.random() < 0.6:
            scheduler.cycle(0)
    assert run_until_settled(scheduler, rng) is not None
    return scheduler, nominal


def fits_beside(waiting, rivals, quota):
    return all(
        amount + sum(rival.pod_sets[0].requests.get(name, 0) for rival in rivals) <= quota[name]
        for name, amount in waiting.pod_sets[0].requests.items()
    )


@pytest.mark.parametrize("batch", range(4))
def test_at_rest_a_queue_has_its_nominal_quota_back_and_higher_priority_has_won(batch):
    for seed in range(100 * batch, 100 * batch + 100):
        scheduler, nominal = contested_cohort(random.Random(seed))
        total = {name: sum(quota[name] for quota in nominal.values()) for name in ("cpu", "gpu")}
        running = [scheduler.workload(key) for key in scheduler.keys("running")]
        for waiting in map(scheduler.workload, scheduler.keys("parked") + scheduler.keys("active")):
            quota, where = nominal[waiting.queue], f"seed {seed}: {waiting.key}"
            own = [workload for workload in running if workload.queue == waiting.queue]
            others = [workload for workload in running if workload.queue != waiting.queue]
            peers = [workload for workload in own if workload.priority >= waiting.priority]
            assert not fits_beside(waiting, own, quota), f"{where} is owed room"
            # Fair sharing, as in Kueue, may protect a borrower from a queue that borrows too until it has evicted.
            if fits_beside(waiting, peers, quota):
                assert scheduler.config.fair_sharing, f"{where} outranks what is in its way"
                assert not fits_beside(waiting, peers + others, total), f"{where} outranks what is in its way"


@pytest.mark.parametrize("rounds_before", range(3))
def test_whether_a_cycle_changed_anything_does_not_depend_on_the_order_of_queues(rounds_before):
    def changes(order):
        quota = {"a": {"gpu": 2}, "b": {"gpu": 2}}
        queues = [ClusterQueue("searching", quota, strategy="StrictFIFO"), ClusterQueue("full", quota)]
        scheduler = scheduler_with(ResourceFlavor("a"), ResourceFlavor("b"), *queues[::order])
        scheduler.submit(Workload("w", "searching", [PodSet({"gpu": 1}, name="fits"), PodSet({"gpu": 3})]))
        for _ in range(rounds_before):
            scheduler.cycle(0)
        scheduler.submit(job("parks", "full", 3))
        restored = Scheduler.restore(scheduler.snapshot())
        return [[each.cycle(0).changed for _ in range(6)] for each in (scheduler, restored)]

    (first, *others) = changes(1) + changes(-1)
    assert others == [first] * 3 and first[0] and not first[-1]
