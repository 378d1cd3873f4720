"""SchedulingQueue beside bare containers that only sort. Run with -s to see the ratios."""

import heapq
import random
import time
import tracemalloc

import pytest
from sortedcontainers import SortedList

from shunter import SchedulingQueue


def random_items(n_items):
    rng = random.Random(0)
    return [(f"item-{index}", rng.randrange(1_000_000)) for index in range(n_items)]


def through_shunter(items):
    queue = SchedulingQueue()
    for key, priority in items:
        queue.add(key, priority, 0.0)
    for _ in items:
        queue.done(queue.pop(0.0).key)


def through_heapq(items):
    heap = []
    for key, priority in items:
        heapq.heappush(heap, (priority, key))
    for _ in items:
        heapq.heappop(heap)


def through_sorted_list(items):
    ordered = SortedList()
    for key, priority in items:
        ordered.add((priority, key))
    for _ in items:
        ordered.pop()


@pytest.mark.parametrize(("n_items", "rounds"), [(10_000, 50), (100_000, 7), (1_000_000, 2)])
def test_fill_and_drain(benchmark, n_items, rounds):
    items = random_items(n_items)
    peers = {"heapq": through_heapq, "SortedList": through_sorted_list}
    peer_seconds = {name: [] for name in peers}

    def run_peers():  # Before each round, so that all three meet the same noise.
        for name, run in peers.items():
            start = time.perf_counter()
            run(items)
            peer_seconds[name].append(time.perf_counter() - start)

    benchmark.pedantic(lambda: through_shunter(items), setup=run_peers, rounds=rounds)
    if benchmark.stats:
        best = benchmark.stats["min"]
        ratios = {name: round(min(seconds) / best, 2) for name, seconds in peer_seconds.items()}
        benchmark.extra_info["times_as_fast_as"] = ratios
        print(f"\n{n_items:,} items: {best / n_items * 1e9:.0f} ns an item; times as fast as: {ratios}")


@pytest.mark.parametrize("n_items", [10_000, 100_000, 1_000_000])
def test_bytes_an_item(n_items):
    items = random_items(n_items)
    tracemalloc.start()
    queue = SchedulingQueue()
    for key, priority in items:
        queue.add(key, priority, 0.0)
    active = tracemalloc.get_traced_memory()[0] / n_items
    for _ in items:
        queue.reject(queue.pop(0.0).key, ["gpu"], 0.0)
    parked = tracemalloc.get_traced_memory()[0] / n_items
    queue.wake(None, 0.0)
    peak = tracemalloc.get_traced_memory()[1] / n_items
    tracemalloc.stop()
    print(f"\n{n_items:,} items, bytes each: {active:.0f} active, {parked:.0f} unschedulable, {peak:.0f} at the peak")
    assert peak <= 200


@pytest.mark.benchmark(group="one wake and one flush, beside parked items")
@pytest.mark.parametrize("n_parked", [100, 1_000_000])
def test_wake_and_flush_beside_parked_items(benchmark, n_parked):
    queue = SchedulingQueue()
    for key, priority in random_items(n_parked):
        queue.add(key, priority, 0.0)
        queue.reject(queue.pop(0.0).key, ["gpu"], 0.0)
    queue.add("busy", 0, 0.0)

    def park_and_wake():
        queue.reject(queue.pop(0.0).key, ["cpu"], 0.0)
        queue.wake(["cpu"], 0.0)
        queue.flush(0.0)
        queue.next_deadline()

    benchmark(park_and_wake)
    assert queue.counts().unschedulable == n_parked


@pytest.mark.benchmark(group="waking the best one of the parked items")
@pytest.mark.parametrize("n_parked", [100, 1_000_000])
def test_wake_with_a_limit(benchmark, n_parked):
    queue = SchedulingQueue()
    for key, priority in random_items(n_parked):
        queue.add(key, priority, 0.0)
        queue.reject(queue.pop(0.0).key, ["gpu"], 0.0)

    def wake_and_park():
        queue.wake(["gpu"], 0.0, limit=1)
        queue.reject(queue.pop(0.0).key, ["gpu"], 0.0)

    benchmark(wake_and_park)
    assert queue.counts().unschedulable == n_parked
