import gzip
import json
import os

import pytest
from api_server import IS_INSTALLED, ApiServer
from typer.testing import CliRunner

from shunter.cli import app


@pytest.fixture(autouse=True)
def no_other_cluster(monkeypatch, tmp_path):
    """No test may find a real kubeconfig, service account or proxy."""
    for name in list(os.environ):
        if name.startswith("KUBERNETES_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))


@pytest.fixture
def run(tmp_path):
    """Run the command line. A list of objects stands for a file of them."""

    def word(index, argument):
        if isinstance(argument, list):
            (argument_file := tmp_path / f"{index}.json").write_text(json.dumps(argument))
            return str(argument_file)
        return str(argument)

    def run(*arguments, status=0):
        words = [word(*each) for each in enumerate(arguments)]
        result = CliRunner().invoke(app, words, catch_exceptions=False, env={"COLUMNS": "300"})
        assert status in (None, result.exit_code), result.output
        return result

    return run


@pytest.fixture(scope="session")
def situations(shared):
    """By id: what was recorded from a real control plane."""
    with gzip.open(shared / "clusters/situations.jsonl.gz", "rt") as lines:
        return {case["id"]: case for case in map(json.loads, lines)}


@pytest.fixture(scope="session")
def api_server(tmp_path_factory):
    if not IS_INSTALLED:
        pytest.skip("etcd, kube-apiserver, kubectl or openssl is not on the PATH; see `make test-cluster`")
    with ApiServer(tmp_path_factory.mktemp("servers")) as server:
        yield server


@pytest.fixture
def server(api_server):
    """With Kueue's CRDs and no objects."""
    yield api_server
    api_server.clear()
