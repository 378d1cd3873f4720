"""Packing shares of GPUs beside a NumPy best fit, and what packing and making room do to the waits of large gangs."""

import csv
import gzip
import heapq
import random
import time
from pathlib import Path
from statistics import mean, median

import numpy as np
import pytest

from shunter import Node, Placement, PodSet, TopologyRequest

TRACES = Path(__file__).resolve().parents[2] / "shared/traces"
PACKING = "least-fragmentation"

# A pod is (milli-CPU, MiB, GPUs, thousandths of each). Each mix says how many times a pod of the trace counts.
MIXES = {
    "the trace": lambda pod: 1,
    "no whole GPUs": lambda pod: pod[3] < 1000,
    "no shares": lambda pod: pod[3] in (0, 1000),
    "more pods of several GPUs": lambda pod: 13 if pod[2] > 1 else 1,
    "more pods without GPUs": lambda pod: 1 if pod[2] else 2,
}


def read_trace(name, *columns):
    if not (TRACES / name).exists():
        pytest.skip(f"no {name} in ../shared/traces")
    with gzip.open(TRACES / name, "rt") as file:
        return [tuple(int(row[column]) for column in columns) for row in csv.DictReader(file)]


def arrivals(pods, milli_gpus, seed):
    """Pods drawn at random until they ask for 130% of the GPUs."""
    rng, chosen, asked = random.Random(seed), [], 0
    while asked < 1.3 * milli_gpus:
        chosen.append(pod := rng.choice(pods))
        asked += pod[2] * pod[3]
    return chosen


def with_shunter(nodes, pods, packing=PACKING):
    nodes = [Node(f"n{n:04}", {"cpu": f"{c}m", "memory": m, "gpu": g}) for n, (c, m, g) in enumerate(nodes)]
    placement = Placement(nodes=nodes, devices=["gpu"], packing=packing)
    pod_sets = {pod: PodSet({"cpu": f"{pod[0]}m", "memory": pod[1], "gpu": f"{pod[2] * pod[3]}m"}) for pod in set(pods)}
    started = time.process_time()
    placed = [pod for key, pod in enumerate(pods) if placement.place(str(key), pod_sets[pod])]
    return placed, time.process_time() - started


def with_numpy(nodes, pods):
    """Best fit as in Weng et al.: the node with least CPU and GPU left, and on it the fullest devices with room."""
    cpu, memory, count = np.array(nodes).T.copy()
    free = np.where(np.arange(count.max()) < count[:, None], 1000, 0)
    per_cpu, per_gpu, placed = 1 / cpu.max(), 1 / (1000 * count.max()), []
    started = time.process_time()
    for pod in pods:
        needs_cpu, needs_memory, gpus, share = pod
        fits = (cpu >= needs_cpu) & (memory >= needs_memory) & ((free >= share).sum(axis=1) >= gpus)
        node = np.where(fits, cpu * per_cpu + free.sum(axis=1) * per_gpu, np.inf).argmin()
        if fits[node]:
            free[node, np.where(free[node] >= share, free[node], 2000).argsort()[:gpus]] -= share
            cpu[node] -= needs_cpu
            memory[node] -= needs_memory
            placed.append(pod)
    return placed, time.process_time() - started


def with_numpy_totals(nodes, pods):
    """The same choices, from running totals of each node's devices."""
    cpu, memory, count = np.array(nodes).T.copy()
    free = np.where(np.arange(count.max()) < count[:, None], 1000, 0)
    emptiest, idle, total = free.max(axis=1), count.copy(), free.sum(axis=1)
    per_cpu, per_gpu, placed = 1 / cpu.max(), 1 / total.max(), []
    started = time.process_time()
    for pod in pods:
        needs_cpu, needs_memory, gpus, share = pod
        fits = (cpu >= needs_cpu) & (memory >= needs_memory) & (idle >= gpus if share == 1000 else emptiest >= share)
        node = np.where(fits, cpu * per_cpu + total * per_gpu, np.inf).argmin()
        if fits[node]:
            row = free[node]
            row[np.where(row >= share, row, 2000).argsort()[:gpus]] -= share
            cpu[node] -= needs_cpu
            memory[node] -= needs_memory
            emptiest[node], idle[node], total[node] = row.max(), (row == 1000).sum(), row.sum()
            placed.append(pod)
    return placed, time.process_time() - started


@pytest.mark.parametrize("mix", MIXES)
def test_pack_shares(mix):
    """The experiment of Weng et al. (USENIX ATC 2023) on Alibaba's trace: no pod leaves, and misfits are dropped."""
    nodes = [
        node for node in read_trace("openb_node_list_all_node.csv.gz", "cpu_milli", "memory_mib", "gpu") if node[2]
    ]
    pods = read_trace("openb_pod_list_default.csv.gz", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli")
    pods, milli_gpus = [pod for pod in pods for _ in range(MIXES[mix](pod))], 1000 * sum(node[2] for node in nodes)
    packers = {
        "NumPy best fit": with_numpy,
        "with running totals": with_numpy_totals,
        "shunter's default": lambda *trace: with_shunter(*trace, None),
        PACKING: with_shunter,
    }
    runs = [[pack(nodes, arrivals(pods, milli_gpus, seed)) for pack in packers.values()] for seed in range(3)]
    print(f"\n{mix}")
    for column, name in enumerate(packers):
        share = mean(sum(pod[2] * pod[3] for pod in run[column][0]) / milli_gpus for run in runs)
        seconds, ratio = median(run[column][1] for run in runs), median(run[column][1] / run[0][1] for run in runs)
        print(f"  {name:20} {share:.2%} of the GPUs in {seconds:.2f} s, {ratio:.2f} of NumPy's time")


IN_A_RACK = TopologyRequest(required="rack")
N_RACKS, RACK_SIZE, LOAD, N_JOBS = 8, 8, 0.8, 6000
SMALL = [(1, 1)] * 8 + [(2, 1)] * 4 + [(4, 1)] * 3 + [(8, 1)] * 2 + [(4, 2), (8, 2)]  # GPUs of a pod, pods
LARGE = [(8, 4), (8, 8)]
RESTART_HOURS, HOURS_BETWEEN_TRIES = 0.1, 0.1


def make_jobs(seed):
    """(arrival, hours, pod set) of each. One job in twenty is a large gang."""
    rng = random.Random(seed)
    sizes = [rng.choice(LARGE if rng.random() < 0.05 else SMALL) for _ in range(N_JOBS)]
    rate, now = LOAD * N_RACKS * RACK_SIZE * 8 / mean(gpus * count for gpus, count in sizes), 0
    pod_sets = {
        (gpus, count): PodSet({"gpu": gpus, "cpu": 8 * gpus}, count, topology=IN_A_RACK if count > 1 else None)
        for gpus, count in set(sizes)
    }
    return [(now := now + rng.expovariate(rate), rng.expovariate(1), pod_sets[size]) for size in sizes]


def is_large(pod_set):
    return pod_set.count >= 4


def replay(jobs, packing, max_moves):
    """Start what fits, oldest first. Small jobs may be moved for the oldest large gang; a move costs them time."""
    nodes = [Node(f"n{n:03}", {"gpu": 8, "cpu": 96}, {"rack": str(n // RACK_SIZE)}) for n in range(N_RACKS * RACK_SIZE)]
    placement = Placement(["rack"], nodes, devices=["gpu"], packing=packing)
    events = [(job[0], str(key)) for key, job in enumerate(jobs)]
    waiting, delays, waits, n_moves, next_try = {}, {}, {}, 0, 0
    while events:
        now, key = heapq.heappop(events)
        if key in delays:
            heapq.heappush(events, (now + delays.pop(key), key))
            continue
        if key in placement:
            placement.release(key)
        else:
            waiting[key] = jobs[int(key)]
        misfits = set()
        for key, (arrival, hours, pod_set) in list(waiting.items()):
            if pod_set in misfits:
                continue
            if not placement.place(key, pod_set):
                plan = None
                if max_moves and is_large(pod_set) and not any(map(is_large, misfits)) and now >= next_try:
                    next_try = now + HOURS_BETWEEN_TRIES
                    plan = placement.make_room(
                        pod_set, max_moves=max_moves, movable=lambda k: jobs[int(k)][2].count < 4
                    )
                if plan is None:
                    misfits.add(pod_set)
                    continue
                placement.carry_out(key, pod_set, plan)
                n_moves += len(plan.moves)
                delays |= {move.key: delays.get(move.key, 0) + RESTART_HOURS for move in plan.moves}
            waits[key] = now - arrival
            del waiting[key]
            heapq.heappush(events, (now + hours, key))
    large, small = ([waits[str(n)] for n, job in enumerate(jobs) if is_large(job[2]) == kind] for kind in (True, False))
    return 60 * mean(large), 60 * mean(small), n_moves / len(large)


def test_gang_waits():
    """Gangs of whole GPUs come and go on 8 racks of 8 nodes of 8 GPUs, at 80% load. Jobs run an hour on average."""
    traces = [make_jobs(seed) for seed in range(5)]
    print()
    for packing, max_moves in (None, 0), (PACKING, 0), (None, 8), (PACKING, 8):
        large, small, moves = zip(*(replay(jobs, packing, max_moves) for jobs in traces), strict=True)
        print(
            f"packing {packing!s:20} up to {max_moves} moves: large gangs wait {mean(large):.1f} min "
            f"({', '.join(f'{wait:.0f}' for wait in large)}), others {mean(small):.1f}; {mean(moves):.1f} moves a gang"
        )
