"""`shunter simulate` as a whole process, start-up and reading included. Run with -s to see the figures."""

import json
from pathlib import Path

import numpy as np
import pytest
from processes import python

PHILLY = Path(__file__).resolve().parents[2] / "shared" / "traces" / "philly.csv.gz"
CAPACITY, LOAD = 640, 0.9
ONLY_READING = "import csv, gzip, sys; list(csv.reader(gzip.open(sys.argv[1], 'rt')))"


def simulate(trace, *options):
    return python("-m", "shunter", "simulate", trace, "--capacity", CAPACITY, "--json", *options)


def write_trace(path, n_jobs):
    """Poisson arrivals from 15 teams of uneven size, with long-tailed run times."""
    rng = np.random.default_rng(0)
    gpus = rng.choice([1, 2, 4, 8, 16, 64], n_jobs, p=[0.7, 0.1, 0.08, 0.08, 0.035, 0.005])
    runtime = np.ceil(rng.lognormal(7, 1.5, n_jobs)).astype(int)
    gap = (gpus * runtime).mean() / (CAPACITY * LOAD)
    submit = np.datetime64("2024-01-01T00:00:00") + np.cumsum(rng.exponential(gap, n_jobs)).astype("timedelta64[s]")
    team = rng.zipf(1.5, n_jobs) % 15
    with path.open("w") as file:
        file.write("timestamp,duration,num_gpus,team\n")
        file.writelines(map("{},{},{},team-{}\n".format, submit, runtime, gpus, team))
    return path


@pytest.mark.skipif(not PHILLY.exists(), reason="no ../shared beside this checkout")
def test_philly(benchmark):
    cost = benchmark.pedantic(simulate, [PHILLY], rounds=3)
    baseline = python("-c", ONLY_READING, PHILLY)
    assert json.loads(cost.output)["jobs"] == 82_247
    print(f"\nPhilly: {cost}; {cost.seconds / baseline.seconds:.1f} times a process that only parses the CSV")


def test_a_million_jobs(benchmark, tmp_path):
    small = simulate(write_trace(tmp_path / "small.csv", 100_000))
    large = benchmark.pedantic(simulate, [write_trace(tmp_path / "large.csv", 1_000_000)], rounds=1)
    assert [json.loads(cost.output)["jobs"] for cost in (small, large)] == [100_000, 1_000_000]
    print(f"\n100,000 jobs: {small}. 1,000,000 jobs: {large}; {large.seconds / small.seconds:.1f} times as long")


def test_the_report_of_a_million_jobs(benchmark, tmp_path):
    report = tmp_path / "report.html"
    cost = benchmark.pedantic(simulate, [write_trace(tmp_path / "large.csv", 1_000_000), "--report", report], rounds=1)
    assert report.stat().st_size < 10e6
    print(f"\n1,000,000 jobs with a report: {cost}; the report has {report.stat().st_size / 1e6:.1f} MB")
