"""Single calls among 1,000 to 1,000,000 pending workloads. Keys are drawn at random, so cache misses count."""

import random

import pytest

from shunter import ClusterQueue, PodSet, Scheduler, Workload

N_QUEUES, BATCH, ROUNDS = 10, 500, 20
SIZES = [1_000, 100_000, 1_000_000]
SHAPES = [(PodSet({"gpu": gpus}),) for gpus in (1, 2, 4, 8)]
SMALLEST = {}


def new_workload(rng, index):
    return Workload(f"job-{index}", f"q{rng.randrange(N_QUEUES)}", rng.choice(SHAPES), rng.randrange(10), rng.random())


@pytest.fixture(scope="module", params=SIZES)
def loaded(request):
    rng, scheduler = random.Random(0), Scheduler()
    for index in range(N_QUEUES):
        scheduler.apply(ClusterQueue(f"q{index}", {"gpu": 10**6}))
    for index in range(request.param):
        scheduler.submit(new_workload(rng, index))
    return scheduler, rng, request.param


@pytest.mark.parametrize("call", ["submit", "update", "delete", "cycle"])
def test_call(call, loaded, benchmark, add_row):
    scheduler, rng, size = loaded
    touched = []

    def restore():
        for index in touched:
            if f"job-{index}" in scheduler:
                scheduler.delete(f"job-{index}")
            if index < size:
                scheduler.submit(new_workload(rng, index))
        touched.clear()

    def setup():
        restore()
        if call != "cycle":
            touched.extend(range(size, size + BATCH) if call == "submit" else rng.sample(range(size), BATCH))
        return ([new_workload(rng, index) for index in touched],), {}

    def submit(workloads):
        for workload in workloads:
            scheduler.submit(workload)

    def update(workloads):
        for workload in workloads:
            scheduler.update(workload.key, priority=workload.priority)

    def delete(workloads):
        for workload in workloads:
            scheduler.delete(workload.key)

    def cycle(_):
        return [scheduler.cycle(1.0) for _ in range(BATCH // N_QUEUES)]

    def cycle_setup():
        touched.extend(
            int(key[4:]) for key in [key for queue in range(N_QUEUES) for key in scheduler.running(f"q{queue}")]
        )
        return setup()

    benchmark.group = f"{BATCH} times {call}" if call != "cycle" else f"cycles that admit {BATCH}"
    benchmark.pedantic(locals()[call], setup=cycle_setup, rounds=ROUNDS)
    cycle_setup()
    touched.clear()
    if benchmark.stats:
        each = benchmark.stats["median"] / BATCH
        ratio = each / SMALLEST.setdefault(call, each)
        row = {
            "call": call,
            "pending": f"{size:,}",
            "us a workload": f"{each * 1e6:.2f}",
            "against 1,000": f"{ratio:.1f}",
        }
        add_row("Single calls", row)
