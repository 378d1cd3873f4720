"""What queues add to a task of Dask, on two worker processes of two threads. Run with -s to see the ratios."""

import time

import pytest
from dask_cluster import private_dask
from distributed import Client, wait

from shunter.hosts.dask import share, unshare, use_queue


def seconds_a_task(client, duration, n_tasks):
    began = time.perf_counter()
    wait(client.map(time.sleep, [duration] * n_tasks, pure=False))
    return (time.perf_counter() - began) / n_tasks


@pytest.mark.parametrize(("duration", "n_tasks"), [(0, 1000), (0.05, 100)])
def test_tasks_beside_plain_dask(duration, n_tasks):
    plain, queued = [], []
    with private_dask(2, 2) as cluster, Client(cluster.scheduler_address) as client:
        for _ in range(3):
            plain.append(seconds_a_task(client, duration, n_tasks))
            share(client, {"a": 1, "b": 1, "c": 2})
            use_queue(client, "a")
            queued.append(seconds_a_task(client, duration, n_tasks))
            unshare(client)
    ours, theirs = min(queued), min(plain)
    print(
        f"\ntasks of {duration} s: {ours * 1e3:.2f} ms each, {ours / theirs:.2f} times plain Dask's {theirs * 1e3:.2f}"
    )
