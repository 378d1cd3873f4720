"""The commands against a real API server."""

import json
import os
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from api_server import KUEUE, config_map, definition, namespace, write_kubeconfig
from manifest_builders import FLAVOR, manifest, queue
from recorded_builders import condition, owned_by, running, valid_job, waiting

from shunter.kube.live import client

CONFIG = f"apiVersion: config.{KUEUE}/v1beta2\nkind: Configuration\n"
RBAC = "rbac.authorization.k8s.io"


def in_ml(item):
    if item["kind"] in ("Job", "LocalQueue", "PyTorchJob", "Workload"):
        item["metadata"]["namespace"] = "ml"
    return item


@pytest.fixture
def lab(server):
    """In the namespace ml, `first` runs and the Job `train` waits. Gives the options that read it."""
    (job,) = server.put(namespace("ml"), in_ml(valid_job("train", 2)))[1:]
    train = waiting("job-train", 2, **owned_by("train"))
    train["metadata"]["ownerReferences"][0]["uid"] = job["metadata"]["uid"]
    server.put(config_map(CONFIG), FLAVOR, *map(in_ml, [*queue(), running("first", 3), train]))
    return ["--live", "--kubeconfig", server.kubeconfig("reader")]


def decisions(result):
    """A plan without its warnings, which say where each object came from."""
    return json.loads(result.stdout) | {"warnings": None, "skipped": None}


@pytest.mark.soak
def test_a_live_plan_equals_the_plan_of_the_dump_in_every_situation(server, situations, run, tmp_path):
    live, dump = ["--live", "--kubeconfig", server.kubeconfig("reader")], tmp_path / "dump.json.gz"
    for name, case in situations.items():
        files = case["files"]
        items = [item for file in ("before.json", "admissionchecks.json") for item in _items(files.get(file))]
        items = _load(server, [config_map(files["config.yaml"]), *items])
        change = ["--json"]
        if "change.yaml" in files:
            (tmp_path / "change.yaml").write_text(files["change.yaml"])
            change += ["--with", tmp_path / "change.yaml"]
        result = run("plan", *live, *change)
        run("dump", *live, "-o", dump)
        assert "forbidden" not in result.stderr
        assert decisions(result) == decisions(run("plan", dump, *change)), name
        assert decisions(result) == decisions(run("plan", items, *change)), name  # and that of the untrimmed objects
        server.clear()


def _items(text):
    return json.loads(text)["items"] if text else []


def _load(server, items):
    """The objects as they are stored. The server gives each a new uid and time, so they go in the order of the old."""
    items = sorted(items, key=lambda item: (item["kind"] != "Namespace", item["metadata"].get("creationTimestamp", "")))
    return server.put(*items)


def test_kubectl_shunter_explains_with_only_the_shipped_role(server, lab, tmp_path):
    plugin = tmp_path / "kubectl-shunter"
    plugin.write_text(f"#!{sys.executable}\nfrom shunter.cli.kubectl import main\nmain()\n")
    plugin.chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "COLUMNS": "200"}

    def kubectl(*words):
        done = subprocess.run(["kubectl", "shunter", *map(str, words)], env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    text = kubectl("explain", "job/train", "-n", "ml", "--kubeconfig", server.kubeconfig("reader"))
    assert "ml/job-train is waiting" in text
    assert "QuotaReserved is False (WaitingForQuota)" in text
    as_reader = [f"--kubeconfig={server.kubeconfig('admin', namespace='ml')}", "--as", "reader"]
    assert json.loads(kubectl(*as_reader, "explain", "train", "-o", "json"))["workload"] == "ml/job-train"


def test_the_role_allows_no_secret_no_other_config_map_and_no_write(server):
    def status(method, path):
        return server.request(method, path, user="reader").status

    assert status("GET", "/api/v1/secrets") == status("GET", "/api/v1/configmaps") == 403
    assert status("DELETE", f"/apis/{KUEUE}/v1beta2/clusterqueues/main") == 403


def test_lists_are_paged_and_started_anew_when_a_page_expires(server, lab, run, monkeypatch):
    whole, get, continued = run("dump", *lab).stdout, client.Client.get, []

    def expiring(self, path, query=(), **options):
        if "continue" in query and path.endswith("workloads"):
            continued.append(path)
            if len(continued) == 1:
                server.put(namespace(f"later-{time.time_ns()}"))
                server.compact()
        return get(self, path, dict(query), **options)

    monkeypatch.setattr(client, "PAGE_SIZE", 1)
    monkeypatch.setattr(client.Client, "get", expiring)
    assert run("dump", *lab).stdout == whole
    assert len(continued) == 2


def test_a_forbidden_kind_gets_one_warning_and_no_false_finding(server, lab, run):
    rules = [
        {"apiGroups": [KUEUE], "resources": ["clusterqueues", "localqueues", "workloads"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list"]},
    ]
    server.put(manifest("ClusterRole", "few", api=f"{RBAC}/v1") | {"rules": rules})
    server.grant("stranger", "few")
    live = ["--live", "--kubeconfig", server.kubeconfig("stranger")]
    result = run("audit", *live, "--grace", "0s")
    assert result.stdout == ""
    assert result.stderr.count("the kind Node is forbidden, so a flavor with a topology has nowhere to place") == 1
    assert "the ConfigMap kueue-manager-config is forbidden" in result.stderr
    assert "the cluster's Pod objects: reading them is forbidden" in run("plan", *live, "--strict", status=1).stdout


def test_an_installed_integration_is_read(server, lab, run):
    server.define(definition("PyTorchJob", "kubeflow.org", "v1"))
    replicas = {"Master": {"template": valid_job("x")["spec"]["template"]}}
    labels = {f"{KUEUE}/queue-name": "main"}
    torch = manifest("PyTorchJob", "torch", {"pytorchReplicaSpecs": replicas}, "kubeflow.org/v1", labels=labels)
    server.put(in_ml(torch))
    result = run("plan", *lab, "--json")
    assert (list(json.loads(result.stdout)["admitted"]), result.stderr) == (["ml/torch"], "")


def test_an_object_that_is_refused_is_left_out(server, lab, run):
    server.put(in_ml(valid_job("odd", annotations={f"{KUEUE}/job-min-parallelism": "some"})))
    result = run("plan", *lab, "--json")
    assert list(json.loads(result.stdout)["pending"]) == ["ml/job-train"]
    assert "jobs/ml/odd: Job 'ml/odd'" in result.stderr
    assert "it is left out" in result.stderr


def test_credentials_come_from_an_exec_plugin(server, lab, run, tmp_path):
    version = "client.authentication.k8s.io/v1"
    credential = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": server.tokens["reader"]}}
    user = {"exec": {"apiVersion": version, "command": "echo", "args": [json.dumps(credential)]}}
    config = write_kubeconfig(tmp_path / "config", server.cluster, user)
    assert "ml/first is running" in run("explain", "first", "--live", "--kubeconfig", config).stdout
    write_kubeconfig(config, server.cluster, {"token": "expired"})
    assert "log in again" in run("plan", "--live", "--kubeconfig", config, status=2).stderr


def test_a_live_audit_allows_for_kueue_being_behind(server, lab, run, monkeypatch):
    server.put(in_ml(waiting("small")))
    monkeypatch.setattr("shunter.cli.audit.time", SimpleNamespace(time=time.time, sleep=lambda seconds: None))
    assert "ml/small fits" in run("audit", *lab, status=1).stdout
    late = SimpleNamespace(time=time.time, sleep=lambda seconds: server.put(in_ml(running("small"))))
    monkeypatch.setattr("shunter.cli.audit.time", late)
    assert run("audit", *lab).output == ""


def edited(**fields):
    """The Job `train`, where a field is one of the container, the pod or the job."""
    item = in_ml(valid_job(fields.pop("called", "train"), 2))
    pod = item["spec"]["template"]["spec"]
    for name, value in fields.items():
        homes = {"restartPolicy": pod, "parallelism": item["spec"], "completions": item["spec"]}
        homes |= dict.fromkeys(("labels", "namespace"), item["metadata"])
        homes.get(name, pod["containers"][0])[name] = value
    return item


@pytest.mark.parametrize(
    "job",
    [
        edited(),
        edited(resources={"requests": {"cpu": "1000m"}}),
        edited(parallelism=1),
        edited(completions=5),
        edited(image="other"),
        edited(command=["sleep"]),
        edited(resources={"requests": {"cpu": 2}}),
        edited(called="new"),
        edited(called="New"),
        edited(called="x" * 64),
        edited(called="new", namespace="nowhere"),
        edited(called="new", restartPolicy="Always"),
        edited(called="new", image=None),
        edited(called="new", command="sleep 1"),
        edited(called="new", args=["sleep", 1]),
        edited(called="new", imagePullPolicy="always"),
        edited(called="new", volumeMounts=[{"name": "data", "mountPath": "/data"}]),
        edited(called="new", ports=[{"containerPort": 80}], env=[{"name": "N", "value": "4"}]),
        edited(called="new", comand=["sleep"]),
        edited(called="new", labels={"a b": "c"}),
        edited(called="new", labels={"version": 1}),
        edited(called="new", env=[{"name": "N", "value": 4}]),
        edited(called="new", resources={"requests": {"cpu": 2}, "limits": {"cpu": 1}}),
        edited(called="new", resources={"requests": {"gpu": 1}}),
        edited(called="new", resources={"requests": {"example.com/gpu": 1}}),
        edited(called="new", resources={"limits": {"example.com/gpu": 1}}),
        edited(called="new", resources={"limits": {"example.com/gpu": 0.5}}),
    ],
)
def test_the_gate_refuses_a_job_just_if_the_server_does(server, lab, run, job, tmp_path):
    (change := tmp_path / "job.json").write_text(json.dumps(job))
    options = ["--kubeconfig", server.kubeconfig("admin"), "--cache-dir", server.folder / "cache", "--dry-run=server"]
    applied = subprocess.run(["kubectl", "apply", *options, "-f", change], capture_output=True, text=True)
    found = json.loads(run("plan", *lab, "--with", change, "--strict", "--json", status=None).stdout)["objections"]
    assert any(item["verdict"] == "refused" for item in found) == bool(applied.returncode), (found, applied.stderr)


def test_a_history_serves_a_simulation_and_a_forecast_on_the_live_queues(server, lab, run, tmp_path):
    done = in_ml(running("done", 2, condition("Finished", True, at="2099-01-01T00:00:00Z")))
    done["status"]["conditions"][0]["lastTransitionTime"] = "2098-12-31T23:00:00Z"
    server.put(done)
    run("audit", *lab, "--history", tmp_path / "history.jsonl")
    run("simulate", tmp_path / "history.jsonl", *lab, "--jobs-csv", tmp_path / "jobs.csv")
    assert '"ml/done","main",2,' in (tmp_path / "jobs.csv").read_text()
    answer = json.loads(run("forecast", *lab, "--history", tmp_path / "history.jsonl", "--json").stdout)
    assert [row["key"] for row in answer["workloads"]] == ["ml/job-train"]


def test_a_change_without_a_namespace_goes_where_kubectl_would_put_it(server, lab, run):
    change = ["--with", [valid_job("new")], "--json"]
    assert json.loads(run("explain", "new", *lab, "-n", "ml", *change).stdout)["workload"] == "ml/new"
    in_context = ["--live", "--kubeconfig", server.kubeconfig("reader", namespace="ml")]
    assert json.loads(run("explain", "new", *in_context, *change).stdout)["workload"] == "ml/new"
    assert list(json.loads(run("plan", *in_context, *change).stdout)["admitted"]) == ["ml/new"]
