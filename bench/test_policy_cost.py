"""What a cycle costs under the balanced policy, as a ratio to the same work without it. Run with -s."""

from time import perf_counter

import pytest

from shunter import ClusterQueue, Preemption, Scheduler, Workload

N_ROUNDS = 40


def seconds_in_cycles(policy, n_queues, free, preempting):
    """Queues of 8 GPUs with a backlog, in cohorts of 100. Before each cycle, that part of the GPUs is freed."""
    scheduler = Scheduler({"policy": policy})
    preemption = Preemption(within_queue="LowerPriority" if preempting else "Never")
    for index in range(n_queues):
        scheduler.apply(ClusterQueue(f"q{index}", {"gpu": 8}, f"c{index // 100}", preemption=preemption))
    n_workloads = n_queues * (8 if preempting else 10 + N_ROUNDS)
    scheduler.submit_many(Workload(f"w{index}", f"q{index % n_queues}", {"gpu": 1}) for index in range(n_workloads))
    running = [admission.key for admission in scheduler.settle(0).admitted]
    times = []
    for round in range(1, 9 if preempting else N_ROUNDS):
        now, n_ended = 600.0 * round, int(free * n_queues)
        for key in running[:n_ended]:
            scheduler.finish(key, now)
        for index in range(n_queues * preempting):
            scheduler.submit(Workload(f"urgent-{round}-{index}", f"q{index}", {"gpu": 1}, priority=1))
        assert scheduler.ready
        started = perf_counter()
        decisions = scheduler.cycle(now)
        times.append(perf_counter() - started)
        assert decisions.admitted or decisions.preempted
        for victim in decisions.preempted:
            scheduler.delete(victim.key)
        running = running[n_ended:] + [each.key for each in decisions.admitted + scheduler.settle(now).admitted]
    return sorted(times)[len(times) // 2]


@pytest.mark.parametrize("n_queues", [10, 1000])
@pytest.mark.parametrize(("name", "free"), [("every head fits", 1), ("a tenth fit", 0.1), ("every head preempts", 0)])
def test_a_cycle(name, free, n_queues):
    runs = [[seconds_in_cycles(policy, n_queues, free, not free) for policy in ("kueue", "balanced")] for _ in range(3)]
    without, balanced = map(min, zip(*runs, strict=True))
    print(f"\n{n_queues} queues, {name}: {without * 1e6:.1f} us, and {balanced / without:.2f} times that if balanced")
