"""Durable submissions beside SQLite in WAL mode, with one sync for each batch in both. Run with -s to see the ratios.

The files go to pytest's temporary folder; choose another disk with --basetemp.
"""

import json
import sqlite3
import time
from contextlib import closing

import pytest

from shunter import ClusterQueue, DurableScheduler, Workload

COMMAND = b"python train.py --config configs/large.yaml --seed 17"
N_ROUNDS = 3


def batches(size, n_jobs):
    return [[f"job-{index}" for index in range(start, start + size)] for start in range(0, n_jobs, size)]


def through_shunter(path, work):
    with DurableScheduler(path) as scheduler:
        scheduler.apply(ClusterQueue("team", {"gpu": 8}))
        began = time.perf_counter()
        for keys in work:
            with scheduler.batch():
                for key in keys:
                    scheduler.submit(Workload(key, "team", {"gpu": 1}, payload=COMMAND))
        return time.perf_counter() - began


def through_sqlite(path, work):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON;"
            "CREATE TABLE jobs (key TEXT PRIMARY KEY, queue TEXT, requests TEXT, payload BLOB)"
        )
        began = time.perf_counter()
        for keys in work:
            with database:
                for key in keys:
                    row = (key, "team", json.dumps({"gpu": 1}), COMMAND)
                    database.execute("INSERT INTO jobs VALUES (?, ?, ?, ?)", row)
        return time.perf_counter() - began


@pytest.mark.parametrize(("size", "n_jobs"), [(1, 1000), (100, 20_000)])
def test_submissions_beside_sqlite(tmp_path, size, n_jobs):
    work = batches(size, n_jobs)
    rounds = [
        (through_shunter(tmp_path / f"{index}.jsonl", work), through_sqlite(tmp_path / f"{index}.db", work))
        for index in range(N_ROUNDS)
    ]
    ours, theirs = (n_jobs / min(seconds) for seconds in zip(*rounds, strict=True))
    print(f"\n{size} to a sync: {ours:,.0f} submissions a second, {ours / theirs:.2f} of SQLite's {theirs:,.0f}")
