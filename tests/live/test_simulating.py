"""`simulate` and `forecast` against a real API server."""

import json

import pytest
from api_server import namespace
from manifest_builders import FLAVOR, queue
from recorded_builders import running, waiting


@pytest.fixture
def live(server):
    """A queue of four CPUs, in which `next` waits for `first`. Gives the options that read it."""
    items = [*queue(), running("first", 3), waiting("next", 2)]
    for item in items:
        if item["kind"] != "ClusterQueue":
            item["metadata"]["namespace"] = "ml"
    server.put(namespace("ml"), FLAVOR, *items)
    return ["--live", "--kubeconfig", server.kubeconfig("reader"), "--json"]


def test_simulate_takes_the_queues_and_starts_empty(live, run, tmp_path):
    (trace := tmp_path / "jobs.csv").write_text("submit,runtime,cpus\n0,100,3\n0,100,3\n")
    summary = json.loads(run("simulate", trace, *live).stdout)
    assert (summary["capacity"], summary["maxWait"], list(summary["queues"])) == (4, 100, ["main"])


def test_forecast_counts_from_the_clock(live, run, tmp_path):
    """`first` has run for longer than any past job, so it is expected to go on for long."""
    (history := tmp_path / "past.csv").write_text("submit,runtime,cpus\n0,600,1\n")
    (row,) = json.loads(run("forecast", "--history", history, *live).stdout)["workloads"]
    assert row["key"] == "ml/next" and 3600 < row["wait"] <= row["waitP90"]
