"""From a scenario to its cluster: the user's manifests, or queues made up from the trace, with its changes."""

import math
from collections import Counter
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from shunter.errors import InvalidInputError
from shunter.kube.files import format_of
from shunter.model.cluster import HOSTNAME, Node, Topology
from shunter.model.config import Config, FairSharing
from shunter.model.quantity import MAX_AMOUNT, format_quantity
from shunter.model.queues import ClusterQueue, Preemption, ResourceFlavor, Strategy
from shunter.model.wording import did_you_mean, show
from shunter.model.workloads import Workload
from shunter.sim._cluster import Cluster, apportion, covered, scale_quotas, set_quotas
from shunter.sim._readers import read_node_list
from shunter.sim._timeline import Level
from shunter.sim._trace import GPU, Labels, Trace, is_gpu
from shunter.sim.scenario import MAIN_RESOURCE, Scenario

MAX_QUEUES = 10_000
MAX_NODES = 200_000
DEFAULT_NODE_SIZE = 8

FLAVOR, COHORT, ONLY_QUEUE = "default", "shared", "all"
_TOPOLOGY, _POOL_LABEL = "simulated-hosts", "simulated-pool"
_PODS_PER_NODE = 1_000_000
_AMPLE = 2**50  # of the resources that only quotas limit, on a made-up node

_STRATEGIES: dict[str, Strategy] = {
    "best-effort-fifo": "BestEffortFIFO",
    "strict-fifo": "StrictFIFO",
    "backfill": "Backfill",
}
_PREEMPTION = {
    "never": Preemption(),
    "priority": Preemption(within_queue="LowerPriority"),
    "reclaim": Preemption(reclaim="Any"),
    "all": Preemption(within_queue="LowerPriority", reclaim="Any"),
}


def with_files_loaded(scenario: Scenario) -> Scenario:
    """Replace paths by their objects, so that the scenario can run on a machine that lacks the files."""
    objects = [item for item in scenario.cluster if not isinstance(item, str)]
    files = [item for item in scenario.cluster if isinstance(item, str)]
    node_lists = [file for file in files if format_of(Path(file)) == ".csv"]
    if manifests := [file for file in files if file not in node_lists]:
        from shunter.kube.cluster_files import load_cluster

        loaded = load_cluster(manifests)
        objects[:0] = [loaded.config, *loaded.objects, *loaded.workloads[:1]]  # One is enough to earn the note.
    nodes = [read_node_list(item) if isinstance(item, str) else [item] for item in (*scenario.nodes, *node_lists)]
    return replace(scenario, cluster=objects, nodes=[*chain(*nodes)])


def build_cluster(trace: Trace, scenario: Scenario) -> Cluster:
    """The scenario's files must be loaded."""
    configs = [item for item in scenario.cluster if isinstance(item, Config)]
    objects = {_identity(item): item for item in scenario.cluster if not isinstance(item, Config | Workload)}
    made_up = not any(isinstance(item, ClusterQueue) for item in objects.values())
    says_nothing = set(configs) <= {Config()} and not any(isinstance(item, Node) for item in objects.values())
    if made_up and scenario.cluster and says_nothing:
        raise InvalidInputError("--cluster: there is no ClusterQueue, Node or Configuration in it")
    cluster = Cluster(configs[-1] if configs else Config(), [*objects.values()], _teams(trace, scenario), made_up)
    if any(isinstance(item, Workload) for item in scenario.cluster):
        cluster.notes.append("The workloads in the cluster's files are left out: the cluster starts empty.")
    capacity = {_trace_resource(trace, "--capacity", name): amount for name, amount in scenario.capacity.items()}
    if made_up:
        _make_up_queues(cluster, trace, scenario, capacity)
    else:
        _name_resources(cluster, trace, scenario, {r for q in cluster.of_kind(ClusterQueue) for r in covered(q)})
        for resource, amount in capacity.items():
            scale_quotas(cluster, cluster.resources.get(resource, resource), amount)
    if unlimited := [resource for resource in trace.resources() if resource not in cluster.resources]:
        if made_up:
            cluster.notes.append(f"Not limited: {', '.join(unlimited)}. To limit one, name it in --capacity.")
        elif trace.shapes_are != "workloads":
            cluster.notes.append(f"Not limited, since no queue has a quota for it: {', '.join(unlimited)}.")
    set_quotas(cluster, cluster.resources[trace.resource], scenario.quotas)
    _add_nodes(cluster, trace, scenario)
    _set_devices(cluster, scenario)
    _set_policies(cluster, scenario)
    return cluster


def _identity(item: Any) -> tuple[type, str | None, str]:
    """Later files update the objects of earlier ones."""
    return type(item), getattr(item, "namespace", None), getattr(item, "name", "")


def _teams(trace: Trace, scenario: Scenario) -> Labels:
    name = scenario.queue_by.lower() if scenario.queue_by else trace.queue_by
    if name is None or name == "none":
        return Labels([ONLY_QUEUE], np.zeros(len(trace), np.int64))
    if name not in trace.labels:
        raise InvalidInputError(
            f"--queue-by: {trace.name} has no {show(name)}{did_you_mean(name, trace.labels)}; choose from "
            f"{', '.join([*trace.labels, 'none'])}, or name a CSV's column with --map team=COLUMN"
        )
    return trace.labels[name]


def _trace_resource(trace: Trace, option: str, name: str) -> str:
    known = trace.resources()
    alike = [resource for resource in known if resource == name or (is_gpu(resource) and is_gpu(name))]
    if name != MAIN_RESOURCE and not alike:
        raise InvalidInputError(f"{option}: no job asks for {show(name)}; they ask for {', '.join(known)}")
    return trace.resource if name == MAIN_RESOURCE else name if name in known else alike[0]


def _name_resources(cluster: Cluster, trace: Trace, scenario: Scenario, offered: set[str]) -> None:
    """Match the trace's resources with those that the cluster offers. The others don't limit anything."""
    renamed = {_trace_resource(trace, "--resource-map", name): to for name, to in scenario.resource_map.items()}
    gpus = [name for name in offered if is_gpu(name)]
    for resource in trace.resources():
        name = renamed.get(resource, gpus[0] if resource == GPU and len(gpus) == 1 else resource)
        if name in offered:
            cluster.resources[resource] = name
        elif resource == trace.resource or resource in renamed:
            raise InvalidInputError(
                f"the jobs ask for {show(name)}, but the cluster has {', '.join(sorted(offered)) or 'nothing'}; "
                f"say which is meant with --resource-map {resource}=NAME"
            )


def _make_up_queues(cluster: Cluster, trace: Trace, scenario: Scenario, capacity: dict[str, int]) -> None:
    if nodes := [*cluster.of_kind(Node), *scenario.nodes]:
        totals: Counter[str] = Counter()
        for node in nodes:
            totals.update(node.allocatable)
        _name_resources(cluster, trace, scenario, set(totals))
        capacity = {name: int(totals[theirs]) for name, theirs in cluster.resources.items()} | capacity
    elif trace.resource not in capacity:
        capacity[trace.resource] = trace.capacity or _sensible_capacity(cluster, trace)
    for resource in capacity:
        cluster.resources.setdefault(resource, scenario.resource_map.get(resource, resource))

    names = [mapped_queue(scenario.queue_map, team) for team in cluster.teams.names]
    queues = sorted(set(names))
    if len(queues) > MAX_QUEUES:
        raise InvalidInputError(
            f"the trace has {len(queues):,} teams, and at most {MAX_QUEUES:,} can have a queue each; "
            "choose another column with --queue-by, or one queue with --queue-by none"
        )
    code_of = {name: code for code, name in enumerate(queues)}
    cluster.teams = Labels(queues, np.array([code_of[name] for name in names])[cluster.teams.codes])
    shares = {}
    for resource, amount in capacity.items():
        weights = [1.0] * len(queues)
        if scenario.shares == "usage":
            used = np.bincount(cluster.teams.codes, trace.amounts(resource) * trace.runtime, len(queues))
            weights = used.tolist() if used.any() else weights
        shares[cluster.resources[resource]] = apportion(amount, weights)
    cluster.objects.append(ResourceFlavor(FLAVOR))
    cluster.objects += [
        ClusterQueue(
            name,
            {FLAVOR: {resource: amounts[index] for resource, amounts in shares.items()}},
            cohort=COHORT if len(queues) > 1 else None,
        )
        for index, name in enumerate(queues)
    ]


def mapped_queue(queue_map: Mapping[str, str], team: str) -> str:
    """An exact entry wins over one that ends in `*`, and the first of those over later ones."""
    by_prefix = (queue for name, queue in queue_map.items() if name.endswith("*") and team.startswith(name[:-1]))
    return queue_map.get(team) or next(by_prefix, None) or team


def _sensible_capacity(cluster: Cluster, trace: Trace) -> int:
    size, recorded = trace.amounts(trace.resource), ~np.isnan(trace.recorded_wait)
    start = trace.submit + np.nan_to_num(trace.recorded_wait)
    in_use = Level(start, start + trace.runtime, size)
    if recorded.mean() > 0.9:
        amount, basis = in_use.peak(), "the most that it shows in use at once"
    else:
        amount, basis = in_use.quantile(0.9), "what would have been enough for 90% of the time with no job waiting"
    if size.max() > amount:
        amount, basis = size.max(), "the size of its largest job"
    capacity = min(max(math.ceil(round(amount, 3)), 1), MAX_AMOUNT)
    cluster.notes.append(
        f"The trace states no capacity. Chosen: {format_quantity(trace.resource, capacity)} {trace.resource}, {basis}. "
        "Set it with --capacity."
    )
    return capacity


def _add_nodes(cluster: Cluster, trace: Trace, scenario: Scenario) -> None:
    """Put the main resource's flavors on nodes, where the scenario has nodes or needs them."""
    main = cluster.resources[trace.resource]
    has_nodes = bool(scenario.nodes or cluster.of_kind(Node))
    if has_nodes and scenario.node_size:
        raise InvalidInputError("--node-size: the cluster has nodes already")
    if not (scenario.nodes or scenario.node_size or scenario.node_mtbf or (has_nodes and cluster.made_up)):
        return
    pools: Counter[str] = Counter()
    for _, flavor_name, quota in cluster.quotas(main):
        pools[flavor_name] += math.ceil(quota.nominal)
    for node in scenario.nodes:
        allocatable = {cluster.resources.get(name, name): amount for name, amount in node.allocatable.items()}
        labels = {HOSTNAME: node.name, **node.labels}
        cluster.objects.append(replace(node, allocatable={"pods": _PODS_PER_NODE, **allocatable}, labels=labels))
    cluster.objects.append(Topology(_TOPOLOGY, [HOSTNAME]))
    size = scenario.node_size or DEFAULT_NODE_SIZE
    if not has_nodes and pools.total() > size * MAX_NODES:
        raise InvalidInputError(f"--node-size: {size} makes more than {MAX_NODES:,} nodes; choose a larger one")
    if not has_nodes and not scenario.node_size:
        cluster.notes.append(f"Failures need nodes, so each has {size} {trace.resource}. Set that with --node-size.")
    for index, flavor in enumerate(list(cluster.objects)):
        if isinstance(flavor, ResourceFlavor) and flavor.name in pools:
            if not has_nodes:
                flavor = replace(flavor, node_labels={**flavor.node_labels, _POOL_LABEL: flavor.name})
                room = dict.fromkeys([*trace.resources(), *cluster.resources.values()], _AMPLE)
                for number in range(-(-pools[flavor.name] // size)):
                    name = f"{flavor.name}-{number}"
                    labels = {**flavor.node_labels, HOSTNAME: name}
                    cluster.objects.append(Node(name, {**room, "pods": _PODS_PER_NODE, main: size}, labels))
            cluster.objects[index] = replace(flavor, topology=(has_nodes and flavor.topology) or _TOPOLOGY)


def _set_devices(cluster: Cluster, scenario: Scenario) -> None:
    if not (scenario.devices or scenario.packing):
        return
    option = "--packing" if scenario.packing else "--devices"
    gpus = [theirs for ours, theirs in cluster.resources.items() if is_gpu(ours)]
    if not gpus:
        raise InvalidInputError(f"{option}: it is about GPUs, and no job asks for one that the cluster limits")
    if scenario.packing and not cluster.nodes:
        raise InvalidInputError("--packing chooses among nodes; give --nodes or --node-size")
    devices = [*dict.fromkeys([*cluster.config.devices, *gpus])]
    cluster.config = replace(cluster.config, devices=devices, packing=scenario.packing or cluster.config.packing)


def _set_policies(cluster: Cluster, scenario: Scenario) -> None:
    if any(queue.checks for queue in cluster.of_kind(ClusterQueue)) and not scenario.provision_time:
        cluster.notes.append("Admission checks pass at once. To give them time, use --provision-time.")
    cluster.config = replace(cluster.config, controllers=False, pods_ready=None)  # Here every pod comes up.
    changes: dict[str, Any] = {"checks": ()}
    if scenario.strategy:
        changes["strategy"] = _STRATEGIES[scenario.strategy]
    if scenario.preemption:
        changes["preemption"] = _PREEMPTION[scenario.preemption]
    cluster.objects = [replace(item, **changes) if isinstance(item, ClusterQueue) else item for item in cluster.objects]
    if scenario.fair_sharing is not None:
        fair_sharing = (cluster.config.fair_sharing or FairSharing()) if scenario.fair_sharing else None
        cluster.config = replace(cluster.config, fair_sharing=fair_sharing)
    if scenario.policy is not None:
        cluster.config = replace(cluster.config, policy=scenario.policy)
    if scenario.improvements is not None:
        cluster.config = replace(cluster.config, improvements=scenario.improvements)
