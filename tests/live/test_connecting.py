"""Finding a cluster, and failing to. The only servers are the sockets that these tests open."""

import json
import socket
from types import SimpleNamespace

import pytest
import yaml
from api_server import KUEUE, ROLE, plural, write_kubeconfig
from recorded_builders import cluster

from shunter.cli.kubectl import split
from shunter.kube.live.access import Access
from shunter.kube.live.gaps import warnings_for
from shunter.kube.live.kubeconfig import client_settings
from shunter.kube.live.reading import Reading
from shunter.kube.live.resources import KINDS, Resource, discover


@pytest.fixture
def port():
    """It is bound, so it is ours, but refuses connections until it listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound


@pytest.fixture
def kubeconfig(port, tmp_path):
    return write_kubeconfig(tmp_path / "config", {"server": f"http://127.0.0.1:{port.getsockname()[1]}"}, {})


def test_nothing_is_contacted_without_the_flag(run, port, kubeconfig, monkeypatch):
    port.listen()
    port.setblocking(False)
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
    for command in ("plan", "audit", "dump"):
        run(command, cluster())
        assert "or --live" in run(command, status=2).stderr
        assert "need --live" in run(command, "--kubeconfig", kubeconfig, status=2).stderr
    with pytest.raises(BlockingIOError):
        port.accept()


def test_a_server_that_is_down_or_silent(run, port, kubeconfig, monkeypatch):
    assert "Connection refused" in run("plan", "--live", "--kubeconfig", kubeconfig, status=2).stderr
    port.listen()
    monkeypatch.setattr("shunter.kube.live.client._CONNECT_SECONDS", 0.1)
    assert "no answer in time" in run("plan", "--live", "--kubeconfig", kubeconfig, status=2).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "there is no kubeconfig"),
        ("", "file is empty"),
        ("token: [hunter2", "not valid YAML"),
        ("- hunter2", "not a kubeconfig"),
        ("clusters: []", "no current context"),
        ("current-context: prod", "no context 'prod'"),
        ("{current-context: a, contexts: [{name: a, context: {cluster: b}}]}", "Expected object with name b"),
    ],
)
def test_a_bad_kubeconfig(run, tmp_path, text, message):
    if text is not None:
        (tmp_path / "config").write_text(text)
    error = run("plan", "--live", "--kubeconfig", tmp_path / "config", status=2).stderr
    assert message in error
    assert "hunter2" not in error


def test_a_cluster_without_a_server_gets_no_default_one(tmp_path):
    config = write_kubeconfig(tmp_path / "config", {"insecure-skip-tls-verify": True}, {})
    with pytest.raises(ValueError, match="has no server"):
        client_settings(Access(kubeconfig=str(config)))


def test_of_several_kubeconfigs_the_first_chooses_the_context(kubeconfig, tmp_path, monkeypatch):
    second = json.loads(kubeconfig.read_text())
    second |= {"current-context": "b", "contexts": [{"name": "b", "context": {"cluster": "test", "namespace": "b"}}]}
    (tmp_path / "second").write_text(json.dumps(second))
    monkeypatch.setenv("KUBECONFIG", f"{kubeconfig}:{tmp_path / 'second'}")
    assert [client_settings(Access(context=name))[1] for name in (None, "b")] == ["default", "b"]


def test_kubectls_flags_go_anywhere():
    access, words = split(
        ["--context", "prod", "-nml", "explain", "job/a", "--request-timeout=5", "--as-group", "x", "-o", "json"]
    )
    assert access == Access(context="prod", request_timeout=5, as_groups=["x"])
    assert words == ["explain", "--namespace=ml", "job/a", "--json"]
    for line in ("simulate log.csv --cluster a.yaml", "dump -o file"):
        assert split(line.split()) == (Access(), line.split())
        assert split(["--context", "prod", *line.split()]) == (Access(context="prod"), line.split())


def test_the_role_lets_just_what_is_fetched_be_read():
    rules = yaml.safe_load(ROLE.read_text())["rules"]
    allowed = {(group, name) for rule in rules for group in rule["apiGroups"] for name in rule["resources"]}
    assert allowed == {(group, plural(kind)) for kind, group in KINDS.items()}
    assert {verb for rule in rules for verb in rule["verbs"]} == {"list", "watch"}


def test_each_kind_is_read_in_the_best_version_that_has_it():
    kinds = {"v1": ["Workload"], "v1beta1": ["Workload"], "v1alpha1": ["Cohort", "Workload"]}
    answers = {
        f"/apis/{KUEUE}/{version}": {"resources": [{"kind": kind, "name": plural(kind)} for kind in names]}
        for version, names in kinds.items()
    }
    answers["/apis"] = {"groups": [{"name": KUEUE, "versions": [{"version": version} for version in kinds]}]}
    found = discover(SimpleNamespace(get=lambda path, **options: answers.get(path, {"resources": []})))
    assert [item.path for item in found] == [f"/apis/{KUEUE}/v1alpha1/cohorts", f"/apis/{KUEUE}/v1beta1/workloads"]


def test_a_kind_that_is_not_installed_gets_one_warning():
    assert warnings_for(Reading().gaps()) == ["Kueue is not installed, so the cluster has no queues and no Workloads"]
    objects = {Resource(kind, "v1", plural(kind)): {"one": None} for kind in KINDS.keys() - {"Cohort", "RayJob"}}
    (warning,) = warnings_for(Reading(objects).gaps())
    assert warning.startswith("the kind Cohort is not installed, so the answer lacks")
