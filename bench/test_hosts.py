"""What the runner and the metrics collector cost. Run with -s to see the ratios."""

import time
import timeit
from concurrent.futures import ThreadPoolExecutor

from prometheus_client import CollectorRegistry, generate_latest

from shunter import ClusterQueue, Runner, Scheduler, Workload
from shunter.hosts.prometheus import SchedulerCollector

N_JOBS = 5000


def test_empty_jobs_beside_a_thread_pool():
    def through_runner():
        with Runner([ClusterQueue("team", {"cpu": 4})]) as runner:
            for _ in range(N_JOBS):
                runner.submit(int, queue="team", requests={"cpu": 1})

    def through_pool():
        with ThreadPoolExecutor(4) as pool:
            for _ in range(N_JOBS):
                pool.submit(int)

    rounds = [[timeit.timeit(run, number=1) for run in (through_runner, through_pool)] for _ in range(9)]
    ours, pool = map(min, zip(*rounds, strict=True))
    print(f"\nRunner: {ours / N_JOBS * 1e6:.0f} us an empty job, {ours / pool:.1f} times a ThreadPoolExecutor's")


def test_cycles_with_and_without_a_collector():
    workloads = [Workload(f"job-{index}", f"team-{index % 30}", {"cpu": 1}) for index in range(30_000)]
    cycling, scraping = {False: [], True: []}, []
    for collected in [False, True] * 9:
        scheduler, registry = Scheduler(), CollectorRegistry()
        for index in range(30):
            scheduler.apply(ClusterQueue(f"team-{index}", {"cpu": 1000}, cohort="lab"))
        if collected:
            registry.register(SchedulerCollector(scheduler))
        for workload in workloads:
            scheduler.submit(workload)
        started = time.perf_counter()
        scheduler.settle(0.0)
        cycling[collected].append(time.perf_counter() - started)
        if collected:
            scraping.append(timeit.timeit(lambda registry=registry: generate_latest(registry), number=1))
    print(f"\ncycles with a collector take {min(cycling[True]) / min(cycling[False]):.2f} times as long as without")
    print(f"one scrape of 30 queues: {min(scraping) * 1000:.1f} ms")
