"""The dispatcher with 100,000 workloads over 10 clusters. Run with -s to see the ratios."""

import gc
import itertools
import timeit
import tracemalloc

import pytest

from shunter import Dispatcher

CLUSTERS = [f"cluster-{index}" for index in range(10)]
N_WORKLOADS = 100_000
pytestmark = pytest.mark.parametrize("mode", ["all-at-once", "incremental"])


def submit(dispatcher, keys):
    """Return the last copy of each workload."""
    return [dispatcher.submit(key, 0.0)[-1][1:] for key in keys]


def complete(dispatcher, copies):
    for copy in copies:
        dispatcher.admitted(*copy, 0.0)
    for copy in copies:
        dispatcher.finished(*copy, 0.0)


def names(n_workloads):
    return (f"job-{index}" for index in range(n_workloads))


def test_dispatch_100k(benchmark, mode):
    dispatcher = Dispatcher(CLUSTERS, mode)
    benchmark.pedantic(lambda: complete(dispatcher, submit(dispatcher, names(N_WORKLOADS))), rounds=1)
    assert len(dispatcher) == 0


def costs(mode, n_workloads):
    """Microseconds for an idle tick, and for an eviction report, which offers the workload again."""
    dispatcher = Dispatcher(CLUSTERS, mode)
    copies = submit(dispatcher, names(n_workloads))[:: n_workloads // 100]
    turns = itertools.cycle(range(len(copies)))

    def report():
        turn = next(turns)
        copies[turn] = dispatcher.evicted(*copies[turn], 0.0)[-1][1:]

    calls = {"idle tick": lambda: dispatcher.tick(0.0), "report": report}
    return {name: min(timeit.repeat(call, number=1000, repeat=20)) * 1000 for name, call in calls.items()}


def test_cost_against_the_number_of_workloads(mode):
    few, many = costs(mode, 1000), costs(mode, N_WORKLOADS)
    print()
    for name in few:
        ratio = many[name] / few[name]
        print(f"{mode}, {name}: {few[name]:.2f} us among 1,000, {many[name]:.2f} us among 100,000 ({ratio:.2f}x)")


def test_memory_returns(mode):
    dispatcher = Dispatcher(CLUSTERS, mode)
    tracemalloc.start()
    complete(dispatcher, submit(dispatcher, names(N_WORKLOADS // 4)))  # Tracing is slow.
    gc.collect()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(f"\n{mode}, {N_WORKLOADS // 4:,} workloads: {peak:,} bytes at the peak, {kept:,} once all have finished")
    assert kept < peak / 1000
