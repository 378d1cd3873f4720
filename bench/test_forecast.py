"""A forecast for a long queue, against one simulation of the same jobs through the plain API. Run with -s."""

import heapq
import random
import time

from shunter import ClusterQueue, Scheduler, Workload

N_WAITING, N_TEAMS, GPUS_A_TEAM = 10_000, 10, 64


def job(chance, key):
    return Workload(key, f"team-{chance.randrange(N_TEAMS)}", {"gpu": chance.choice([1, 1, 2, 8])}, max_runtime=86400)


def backlog():
    chance, scheduler = random.Random(0), Scheduler()
    for team in range(N_TEAMS):
        scheduler.apply(ClusterQueue(f"team-{team}", {"gpu": GPUS_A_TEAM}, "shared"))
    for number in range(N_WAITING):
        scheduler.submit(job(chance, f"job-{number}"))
    return scheduler, [(job(chance, "past"), min(chance.lognormvariate(8, 1), 86400)) for _ in range(5000)]


def drain(scheduler, lengths):
    now, ends = 0.0, []
    while len(scheduler):
        for admission in scheduler.settle(now).admitted:
            heapq.heappush(ends, (now + lengths[len(scheduler) % len(lengths)], admission.key))
        now, key = heapq.heappop(ends)
        scheduler.finish(key)


def test_ten_thousand_waiting(benchmark):
    scheduler, history = backlog()
    forecasts = benchmark.pedantic(scheduler.forecast, [0], {"history": history}, rounds=3)
    assert len(forecasts) == N_WAITING and all(each.start_p90 is not None for each in forecasts.values())
    started = time.perf_counter()
    drain(scheduler, [length for _, length in history])
    seconds, once = benchmark.stats["min"], time.perf_counter() - started
    print(f"\n{N_WAITING:,} workloads: {seconds:.2f} s, {seconds / once:.1f} times one future driven from Python")
