"""One placement on a busy cluster, beside a plain NumPy recount of the pods that fit; and packing a public trace."""

import csv
import gzip
import random
from collections import deque
from itertools import count, cycle
from pathlib import Path

import numpy as np
import pytest

from shunter import Node, Placement, PodSet, TopologyRequest

TRACES = Path(__file__).resolve().parents[2] / "shared/traces"
SIZES = [1_000, 10_000, 100_000]
ALLOCATABLE = {"cpu": 96, "memory": 1024 * 2**30, "gpu": 8, "pods": 110}
WISHES = [TopologyRequest(required="rack"), TopologyRequest(preferred="rack"), TopologyRequest(unconstrained=True)]


def make_node(index):
    return Node(f"n{index:06}", ALLOCATABLE, {"block": f"b{index // 512:03}", "rack": f"r{index // 32:04}"})


def make_gangs():
    """A thousand gangs of 1 to 16 pods, in 12 sizes of pod."""
    rng = random.Random(1)
    for _ in range(1000):
        gpus = rng.choice([1, 2, 4, 8])
        requests = {"cpu": gpus * rng.choice([4, 8, 12]), "memory": gpus * 64 * 2**30, "gpu": gpus}
        yield (PodSet(requests, rng.choice([1, 2, 4, 8, 16]), topology=rng.choice(WISHES)),)


@pytest.mark.parametrize("n_nodes", SIZES)
def test_place(benchmark, n_nodes):
    """Release the oldest gang and place a new one, through the Python class, with about 80% of the GPUs in use."""
    benchmark.group = f"placement on {n_nodes:,} nodes"
    placement = Placement(["block", "rack"], map(make_node, range(n_nodes)))
    gangs, keys, running = cycle(make_gangs()), map(str, count()), deque()

    def place():
        running.append(key := next(keys))
        assert placement.place(key, next(gangs))

    def replace_oldest():
        placement.release(running.popleft())
        place()

    for _ in range(n_nodes // 4):
        place()
    benchmark(replace_oldest)


@pytest.mark.parametrize("n_nodes", SIZES)
def test_numpy_recount(benchmark, n_nodes):
    """The baseline only counts what fits on each node and rack; it chooses nothing."""
    benchmark.group = f"placement on {n_nodes:,} nodes"
    free = np.array([np.random.default_rng(1).integers(0, amount + 1, n_nodes) for amount in ALLOCATABLE.values()])
    request, racks = np.array([[8], [64 * 2**30], [1], [1]]), np.arange(0, n_nodes, 32)
    benchmark(lambda: np.add.reduceat((free // request).min(axis=0), racks))


@pytest.mark.parametrize("change", ["load all", "edit one", "add one"])
def test_node_changes(benchmark, change):
    """A change and the placement after it, beside loading the cluster anew."""
    benchmark.group = "node changes among 10,000"
    nodes, gang = [make_node(index) for index in range(10_000)], next(make_gangs())
    placement = Placement(["block", "rack"], nodes)
    edits = cycle([Node(nodes[7].name, {"gpu": gpus}, nodes[7].labels) for gpus in (1, 2)])
    newcomers = iter([make_node(index) for index in range(10_000, 10_020)])

    def run():
        if change == "load all":
            return Placement(["block", "rack"], nodes).fits(gang)
        placement.set_node(next(edits if change == "edit one" else newcomers))
        return placement.fits(gang)

    assert benchmark.pedantic(run, rounds=5, warmup_rounds=1)


def read_trace(name):
    if not (TRACES / name).exists():
        pytest.skip(f"no {name} in ../shared/traces")
    with gzip.open(TRACES / name, "rt") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("packer", ["shunter", "numpy"])
def test_pack_alibaba(benchmark, packer):
    """Put each pod, in order of creation, on the node that takes fewest like it. Shares of a GPU count as whole ones.

    Data: Weng et al., "Beware of Fragmentation", USENIX ATC 2023 (alibaba/clusterdata, cluster-trace-gpu-v2023).
    """
    benchmark.group = "packing the Alibaba trace"
    names = ("milli-cpu", "mib", "gpu")
    machines = read_trace("openb_node_list_all_node.csv.gz")
    rooms = [[int(row[column]) for column in ("cpu_milli", "memory_mib", "gpu")] for row in machines]
    needs = [
        [int(row[column]) for column in ("cpu_milli", "memory_mib", "num_gpu")]
        for row in read_trace("openb_pod_list_default.csv.gz")
    ]
    nodes = [Node(row["sn"], dict(zip(names, room, strict=True))) for row, room in zip(machines, rooms, strict=True)]
    pods = [(PodSet(dict(zip(names, need, strict=True))),) for need in needs]

    def with_shunter():
        placement = Placement(nodes=nodes)
        found = [placement.place(str(index), pod) for index, pod in enumerate(pods)]
        return [hosts and next(iter(hosts["main"])) for hosts in found]

    def with_numpy():
        free, hosts = np.array(rooms).T.copy(), []
        for need in np.array(needs):
            fit = (free[need > 0] // need[need > 0, None]).min(axis=0)
            best = np.where(fit > 0, fit, 2**62).argmin()
            hosts.append(nodes[best].name if fit[best] else None)
            free[:, best] -= need * (fit[best] > 0)
        return hosts

    hosts = benchmark.pedantic(with_shunter if packer == "shunter" else with_numpy, rounds=3)
    assert hosts == (with_numpy if packer == "shunter" else with_shunter)()
    benchmark.extra_info["pods placed"] = sum(host is not None for host in hosts)
    benchmark.extra_info["GPUs used"] = sum(need[2] for need, host in zip(needs, hosts, strict=True) if host)
