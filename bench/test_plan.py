"""`shunter plan` on a dump of 5,000 nodes and 50,000 workloads, beside the time that parsing the same file takes."""

import json
import subprocess
import sys

import pytest
import yaml

KUEUE = "kueue.x-k8s.io/v1beta2"
NODES, WORKLOADS, QUEUES = 5_000, 50_000, 50
RUNNING = 3_000
LEVELS = ["block", "rack", "kubernetes.io/hostname"]


def manifest(kind, name, api=KUEUE, metadata=(), **rest):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, **dict(metadata)}, **rest}


def cluster():
    yield manifest("Topology", "hall", spec={"levels": [{"nodeLabel": level} for level in LEVELS]})
    yield manifest("ResourceFlavor", "gpus", spec={"nodeLabels": {"pool": "gpus"}, "topologyName": "hall"})
    for index in range(NODES):
        name = f"node-{index}"
        labels = dict(zip(LEVELS, (f"b{index // 500}", f"r{index // 20}", name), strict=True), pool="gpus")
        status = {
            "allocatable": {"cpu": "96", "gpu": "8", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        yield manifest("Node", name, "v1", {"labels": labels}, status=status)
    quotas = [{"name": name, "nominalQuota": str(each * NODES // QUEUES)} for name, each in (("cpu", 96), ("gpu", 8))]
    groups = [{"coveredResources": ["cpu", "gpu"], "flavors": [{"name": "gpus", "resources": quotas}]}]
    for index in range(QUEUES):
        name = f"team-{index}"
        yield manifest(
            "ClusterQueue", name, spec={"cohortName": "all", "namespaceSelector": {}, "resourceGroups": groups}
        )
        yield manifest("LocalQueue", "main", metadata={"namespace": name}, spec={"clusterQueue": name})


def workload(index):
    """The first few thousand run, on a node each. The others ask for more than is left."""
    team, running = f"team-{index % QUEUES}", index < RUNNING
    pods, gpus = (1, 8) if running else (2 ** (index % 4), 2 ** (index % 3 + 1))
    container = {"name": "main", "image": f"job:{index}", "resources": {"requests": {"cpu": "8", "gpu": str(gpus)}}}
    pod_set = {
        "name": "main",
        "count": pods,
        "template": {"spec": {"containers": [container]}},
        "topologyRequest": {"required": "rack"},
    }
    time = f"2026-01-01T{index // 3600:02}:{index // 60 % 60:02}:{index % 60:02}Z"
    status = {"conditions": [{"type": "QuotaReserved", "status": str(running), "lastTransitionTime": time}]}
    if running:
        domain = {"domainCount": 1, "valuesPerLevel": [{"universal": f"node-{index}"}], "podCounts": {"universal": 1}}
        held = {
            "name": "main",
            "count": 1,
            "flavors": {"cpu": "gpus", "gpu": "gpus"},
            "resourceUsage": {"cpu": "8", "gpu": "8"},
            "topologyAssignment": {"levels": LEVELS[-1:], "slices": [domain]},
        }
        status["admission"] = {"clusterQueue": team, "podSetAssignments": [held]}
    metadata = {"namespace": team, "uid": f"uid-{index}", "creationTimestamp": time}
    spec = {"queueName": "main", "priority": index % 7, "podSets": [pod_set]}
    return manifest("Workload", f"job-{index}", metadata=metadata, spec=spec, status=status)


@pytest.fixture(scope="module", params=["json", "yaml"])
def dump(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("dump") / f"dump.{request.param}"
    items = [*cluster(), *map(workload, range(WORKLOADS))]
    with path.open("w") as file:
        if request.param == "json":
            file.write(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        else:
            yaml.dump_all(items, file, yaml.CSafeDumper)
    return path


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True).stdout


def test_plan(benchmark, dump):
    """The whole process. Run it twice after installing: the first run compiles the topology kernels."""
    benchmark.group = f"plan, {dump.suffix[1:]}"
    plan = json.loads(benchmark.pedantic(python, ("-m", "shunter", "plan", "--json", dump), rounds=1))
    assert plan["admitted"]
    assert len(plan["admitted"]) + len(plan["pending"]) == WORKLOADS - RUNNING


def test_parsing_alone(benchmark, dump):
    benchmark.group = f"plan, {dump.suffix[1:]}"
    parse = "json.load(file)" if dump.suffix == ".json" else "list(yaml.load_all(file, yaml.CSafeLoader))"
    benchmark.pedantic(python, ("-c", f"import json, sys, yaml; file = open(sys.argv[1]); {parse}", dump), rounds=1)
