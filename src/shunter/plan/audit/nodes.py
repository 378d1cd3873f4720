"""Findings about what the nodes have."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from shunter.kube.values import KUEUE
from shunter.kube.workloads import holds_quota
from shunter.model.checks import AdmissionCheck
from shunter.model.cluster import HOSTNAME, Node, Pod, Topology
from shunter.model.quantity import Amount, format_quantity, from_base, to_base
from shunter.model.queues import ClusterQueue, ResourceFlavor
from shunter.model.wording import counted
from shunter.plan.audit.findings import Finding
from shunter.plan.audit.scene import Scene
from shunter.plan.field_rules import values_at

_MAX_LISTED = 5


def overused(scene: Scene) -> Iterator[Finding]:
    nodes = scene.catalog.named(Node)
    used: defaultdict[str, Counter[str]] = defaultdict(Counter)
    users: defaultdict[str, set[str]] = defaultdict(set)
    for name, user, requests, pods in _occupants(scene):
        used[name].update({resource: pods * to_base(resource, n) for resource, n in {**requests, "pods": 1}.items()})
        users[name].add(user)
    for name in used.keys() & nodes.keys():
        has = nodes[name].allocatable
        evidence = [
            f"it has {format_quantity(resource, has.get(resource, 0))} {resource}, "
            f"and {_amount(resource, total)} are given out"
            for resource, total in sorted(used[name].items())
            if total > to_base(resource, has.get(resource, 0)) and (resource in has or resource != "pods")
        ]
        if evidence:
            evidence.append(f"on it: {_some(sorted(users[name]))}")
            remedy = "see whether the node has lost devices, and move a pod or a workload off it"
            yield Finding("overused-node", "Node", name, "is given more than it has", evidence, remedy)


def _occupants(scene: Scene) -> Iterator[tuple[str, str, Mapping[str, Amount], int]]:
    """The node, the name of the user, the requests of one pod, and how many pods."""
    catalog = scene.catalog
    for name, pod in catalog.named(Pod).items():
        if pod.node:
            yield pod.node, f"pod {name}", pod.requests, 1
    hosts = {node.labels.get(HOSTNAME, node.name): node.name for node in catalog.all(Node)}
    by_host = {topology.name for topology in catalog.all(Topology) if topology.levels[-1] == HOSTNAME}
    flavors = {flavor.name for flavor in catalog.all(ResourceFlavor) if flavor.topology in by_host}
    growing = {workload.replaces for workload in scene.cluster.workloads if holds_quota(workload)}
    for workload in scene.cluster.workloads:
        if workload.status is None or workload.key in growing:
            continue
        for pod_set, held in zip(workload.pod_sets, workload.status.assignments, strict=False):
            # An assignment doesn't say which nodes the finished pods have left.
            if held.domains and flavors.issuperset(held.flavors.values()) and not workload.status.reclaimable:
                for domain, pods in held.domains.items():
                    yield hosts.get(domain[-1], ""), workload.key, pod_set.requests, pods


def undeliverable_quota(scene: Scene) -> Iterator[Finding]:
    """A cordoned node counts, as its maintenance will end. A cluster without nodes is taken for a partial dump."""
    catalog = scene.catalog
    if not catalog.all(Node):
        return
    virtual = _virtual_resources(scene)
    promised: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for owner in catalog.quota_owners():
        for (name, resource), quota in catalog.quotas(owner):
            promised[name][resource] += 0 if resource in virtual else to_base(resource, quota.nominal)
    for name in (promised.keys() & catalog.named(ResourceFlavor).keys()) - _served_from_elsewhere(scene):
        labels = catalog.named(ResourceFlavor)[name].node_labels
        matching = [node for node in catalog.all(Node) if labels.items() <= node.labels.items()]
        ready = [node for node in matching if node.ready]
        evidence, shortfall = [], 0.0
        for resource, total in sorted(promised[name].items()):
            has = sum(to_base(resource, node.allocatable.get(resource, 0)) for node in ready)
            if has < total:
                shortfall = max(shortfall, 1 - has / total)
                evidence.append(
                    f"its quotas add up to {_amount(resource, total)} {resource}, "
                    f"and its {counted(len(ready), 'ready node')} can deliver {_amount(resource, has)}"
                )
        if not evidence:
            continue
        if down := [node.name for node in matching if not node.ready]:
            evidence.append(f"not ready: {_some(down)}")
        elif not matching:
            evidence.append(f"no node has the labels {', '.join(f'{key}={value}' for key, value in labels.items())}")
        remedy = "lower the quotas, or add or repair nodes; if an autoscaler adds them, ignore this finding"
        problem = "has more quota than its nodes can deliver"
        yield Finding("undeliverable-quota", "ResourceFlavor", name, problem, evidence, remedy, weight=shortfall)


def _virtual_resources(scene: Scene) -> set[str]:
    """Those that no node lists: what Kueue's Configuration makes up, and the devices of DRA."""
    names = {output for rule in scene.cluster.config.transformations for output in rule.outputs}
    for entry in scene.cluster.entries:
        if entry.is_configuration or entry.kind == "DeviceClass":
            path = "resources.deviceClassMappings.name" if entry.is_configuration else "spec.extendedResourceName"
            names.update(str(name) for _, name in values_at(entry.raw, path))
    return names


def _served_from_elsewhere(scene: Scene) -> set[str]:
    """The flavors whose nodes are provisioned on demand, or belong to other clusters."""
    checks = {check.name for check in scene.catalog.all(AdmissionCheck) if check.provisions}
    checks |= {
        entry.name
        for entry in scene.cluster.entries
        if entry.kind == "AdmissionCheck" and entry.child("spec").raw.get("controllerName") == f"{KUEUE}/multikueue"
    }
    return {
        flavor
        for queue in scene.catalog.all(ClusterQueue)
        for rule in queue.checks
        if rule.name in checks
        for flavor in rule.flavors or [flavor for group in queue.quota for flavor in group.flavors]
    }


def _amount(resource: str, base: int) -> str:
    return format_quantity(resource, from_base(resource, base))


def _some(names: list[str]) -> str:
    rest = len(names) - _MAX_LISTED
    return ", ".join(names[:_MAX_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")
