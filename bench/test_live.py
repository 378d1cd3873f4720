"""`plan --live` on a real API server with 5,000 Workloads and 1,000 nodes, beside `kubectl get` of the same objects."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from api_server import IS_INSTALLED, ApiServer, namespace
from manifest_builders import groups, manifest, node
from processes import python
from recorded_builders import placed, running, waiting

from shunter.kube.live.access import Access
from shunter.kube.live.client import Client
from shunter.kube.live.resources import discover

NODES, WORKLOADS, RUNNING, TEAMS = 1_000, 5_000, 600, 20
ROUNDS = 3


def objects():
    """The first workloads run, on a node each. The others ask for more than is left."""
    levels = [{"nodeLabel": label} for label in ("rack", "kubernetes.io/hostname")]
    yield manifest("Topology", "hall", {"levels": levels})
    yield manifest("ResourceFlavor", "default", {"nodeLabels": {"pool": "a"}, "topologyName": "hall"})
    for team in (f"team-{index}" for index in range(TEAMS)):
        spec = {"cohortName": "all", "namespaceSelector": {}, "resourceGroups": groups(cpu=8 * NODES // TEAMS)}
        yield manifest("ClusterQueue", team, spec)
        yield manifest("LocalQueue", team, {"clusterQueue": team}, namespace=team)
    yield from (node(f"n{index}", 8, rack=f"r{index // 20}") for index in range(NODES))
    for index in range(WORKLOADS):
        team, rack = f"team-{index % TEAMS}", {"topologyRequest": {"required": "rack"}}
        options = {"queue": team, "namespace": team, "priority": index % 7, "pod_set": rack}
        if index < RUNNING:
            yield placed(running(f"job-{index}", 8, **options), **{f"n{index}": 8})
        else:
            yield waiting(f"job-{index}", 2 ** (index % 6), **options)


@pytest.fixture(scope="module")
def kubeconfig(tmp_path_factory):
    if not IS_INSTALLED:
        pytest.skip("etcd, kube-apiserver, kubectl or openssl is not on the PATH; see `make test-cluster`")
    with ApiServer(tmp_path_factory.mktemp("servers")) as server, ThreadPoolExecutor(16) as pool:
        server.put(*(namespace(f"team-{index}") for index in range(TEAMS)))
        list(pool.map(server.put, objects()))
        yield server.kubeconfig("reader")


def test_plan_live(benchmark, add_row, kubeconfig):
    """Whole processes, the best of three each. The server shares the machine."""
    resources = discover(Client(Access(kubeconfig=str(kubeconfig))))
    kinds = [f"{item.plural}.{item.api_version.rpartition('/')[0]}" for item in resources if item.kind != "ConfigMap"]
    kubectl = ["kubectl", "get", ",".join(kind.rstrip(".") for kind in kinds), "-A", "-o", "json"]
    kubectl += ["--cache-dir", kubeconfig.parent / "cache"]
    commands = {
        "kubectl get": ["-c", "import os, sys; os.execvp(sys.argv[1], sys.argv[1:])", *kubectl],
        "shunter dump --live": ["-m", "shunter", "dump", "--live"],
        "shunter plan --live": ["-m", "shunter", "plan", "--live", "--json"],
    }

    def measure():
        rounds = [[python(*words, "--kubeconfig", kubeconfig) for words in commands.values()] for _ in range(ROUNDS)]
        return [min(costs) for costs in zip(*rounds, strict=True)]

    costs = benchmark.pedantic(measure, rounds=1)
    fetched, dumped, plan = (json.loads(cost.output) for cost in costs)
    assert len(fetched["items"]) == len(dumped["items"]) > NODES + WORKLOADS
    assert plan["admitted"]
    assert len(plan["admitted"]) + len(plan["pending"]) == WORKLOADS - RUNNING
    for name, cost in zip(commands, costs, strict=True):
        ratios = f"{cost.seconds / costs[0].seconds:.2f}, {cost.megabytes / costs[0].megabytes:.2f}"
        add_row("A live cluster", {"command": name, "time, memory": str(cost), "over kubectl's": ratios})
