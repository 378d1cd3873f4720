"""Reading a trace, against the csv module merely splitting the same file. Run with -s to see the figures."""

import csv
import time

import numpy as np
import pytest
from test_simulate import write_trace

from shunter.sim import read_trace

JOBS = 1_000_000


def write_swf(path, n_jobs):
    rng = np.random.default_rng(0)
    columns = np.cumsum(rng.integers(0, 60, n_jobs)), *(rng.integers(1, most, n_jobs) for most in (10**5, 65, 200))
    line = "{0} {1} 0 {2} {3} -1 -1 {3} 100000 -1 1 {4} 1 -1 1 -1 -1 -1\n"
    with path.open("w") as file:
        file.writelines(map(line.format, range(1, n_jobs + 1), *(column.tolist() for column in columns)))
    return path


@pytest.mark.parametrize(("name", "write", "separator"), [("jobs.csv", write_trace, ","), ("jobs.swf", write_swf, " ")])
def test_a_million_rows(benchmark, tmp_path, name, write, separator):
    path = write(tmp_path / name, JOBS)
    assert len(benchmark.pedantic(read_trace, [path], rounds=2)) == JOBS
    started = time.perf_counter()
    with path.open() as file:
        assert sum(1 for _ in csv.reader(file, delimiter=separator)) >= JOBS
    baseline, seconds = time.perf_counter() - started, benchmark.stats["min"]
    print(f"\n{name}: {seconds:.2f} s, {seconds / baseline:.1f} times what csv.reader takes to split its lines")
