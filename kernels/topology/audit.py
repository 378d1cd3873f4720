"""Check everything that placement caches against a plain recomputation. For tests: O(nodes * kinds of pod)."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from shunter._kernels.topology.gang import PodKind
from shunter._kernels.topology.inventory import Inventory, path_in
from shunter._kernels.topology.jit import MAX_COUNT
from shunter._kernels.topology.solver import FitCounts
from shunter._kernels.topology.tree import Site, Tree
from shunter._kernels.topology.usage import GangLayout, NodeUsage
from shunter.model.devices import WHOLE
from shunter.model.matching import node_exclusion
from shunter.model.quantity import MAX_AMOUNT

if TYPE_CHECKING:
    from shunter._kernels.topology.node_placer import NodePlacer

Room = list[dict[Any, int]]  # by leaf


def audit(placer: "NodePlacer", occupied: Iterable[GangLayout]) -> None:
    usage = placer.usage
    usage.flush()
    used = _check_usage(usage, list(occupied))
    for tree in placer.inventory.trees.values():
        for counts in list(tree.fit_counts[0].values())[:1] + list(tree.fit_counts[1].values())[:1]:
            placer.solver.counted(tree, 0, counts.kind, None, None)  # It may give rows to the mix, and so reshape.
        tree.sync()
        capacities = _check_leaves(placer.inventory, tree)
        for plane, fit_counts in enumerate(tree.fit_counts):
            free = [
                {name: max(0, capacity[name] - (0 if plane else used[leaf.site][name])) for name in usage.resources}
                for leaf, capacity in zip(tree.leaves, capacities, strict=True)
            ]
            cached = tree.arrays["amounts"][plane, :, : len(free)].T.tolist()
            assert cached == [list(room.values()) for room in free], f"{tree.flavor.name}: free room is off"
            for counts in list(fit_counts.values()):
                if counted := placer.solver.counted(tree, plane, counts.kind, counts.leader, None):
                    _check_counts(tree, counted, free)
        assert not tree.arrays["marks"].any(), "a kernel left marks behind"


def _check_usage(usage: NodeUsage, occupied: list[GangLayout]) -> dict[Site, Counter[Any]]:
    assert usage.charged == set(occupied), f"{len(usage.charged)} layouts are charged, {len(occupied)} occupied"
    used: dict[Site, Counter[Any]] = defaultdict(Counter)
    for placed in (placed for layout in occupied for placed in layout.sets):
        for domain, pods in placed.domains().items():
            used[usage.site(placed.flavor, domain)].update({k: v * pods for k, v in placed.kind.amounts.items()})
        if not placed.kind.devices:
            continue
        sites = [site for site, pods in zip(placed.sites, placed.domains().values(), strict=True) for _ in range(pods)]
        for site, pod in zip(sites, placed.pod_devices(), strict=True):
            for name, indices in pod.items():
                amount = placed.kind.devices[name]
                assert len(set(indices)) == -(-amount // WHOLE), f"{site.domain}: {pod} for {amount} of {name}"
                used[site].update({(name, index): min(amount, WHOLE) for index in indices})
    tenants = defaultdict(set)
    for layout in occupied:
        for site in (site for placed in layout.sets for site in placed.sites):
            tenants[site].add(layout)
    for key, site in list(usage.sites.items()):
        assert not isinstance(key, str) or set(usage.layouts_on(key)) == tenants[site], f"{key}: tenants are off"
        cached = {usage.resources[row]: amount for row, amount in site.usage(0).items()}
        assert cached == +used[site], f"{site.domain}: usage is {cached}, layouts hold {used[site]}"
        assert not site.usage(1), f"{site.domain}: a trial left usage behind"
    return used


def _check_leaves(inventory: Inventory, tree: Tree) -> list[Counter[Any]]:
    paths: dict[tuple[str, ...], tuple[str, ...]] = {}
    capacities: dict[tuple[str, ...], Counter[Any]] = defaultdict(Counter)
    for name, node in sorted(inventory.nodes.items()):
        if node.ready and not node.unschedulable and (path := path_in(tree, node)) is not None:
            path = paths.setdefault(path[-1:] if tree.by_host else path, path)
            capacities[path].update(inventory.supply(node))
            assert tree.leaf_of_node[name].path == path, f"node {name} is at {tree.leaf_of_node[name].path}, not {path}"
    assert [leaf.path for leaf in tree.leaves if leaf.tree] == sorted(capacities), f"{tree.flavor.name}: leaves are off"
    assert all(one.path < other.path for one, other in pairwise(tree.leaves)), "leaves are out of order"
    domains = _domains(tree)
    if tree.leaves:
        assert [domains[parent] for parent in tree.arrays["parent"]] == [domain[:-1] for domain in domains]
    return [
        Counter({k: min(v, WHOLE if isinstance(k, tuple) else MAX_AMOUNT) for k, v in capacities[leaf.path].items()})
        for leaf in tree.leaves
    ]


def _domains(tree: Tree) -> list[tuple[str, ...]]:
    paths = {leaf.path[:level] for leaf in tree.leaves for level in range(len(tree.levels) + 1)}
    return sorted(paths, key=lambda path: (len(path), path))


def _check_counts(tree: Tree, counts: FitCounts, free: Room) -> None:
    """Recount the pods and slices in every domain, and those beside the leader on every leaf."""
    kind, units = counts.kind, counts.units.tolist()
    slice_level = tree.level_of[kind.slices[0][0]] if kind.slices else len(tree.levels)
    domains = _domains(tree)
    first_leaf = len(domains) - len(free)
    pods: Counter[tuple[str, ...]] = Counter()
    slices: Counter[tuple[str, ...]] = Counter()
    for leaf, room in zip(tree.leaves, free, strict=True):
        allowed, may_lead = (
            not (tree.by_host and node_exclusion(leaf.node, pod_set, tree.flavor.tolerations))
            for pod_set in (kind.pod_set, counts.leader_filter.pod_set)
        )
        pods[leaf.path] = allowed * _pods_in(tree, kind, room)
        if counts.leader is not None:
            choices = [_pods_in(tree, kind, left) for left in _rooms_beside(tree, counts.leader, room)]
            leads = may_lead and bool(choices)
            beside = allowed * max(choices) if leads else pods[leaf.path]
            cached = counts.table[[2, 4], first_leaf + leaf.position].tolist()
            assert cached == [min(beside, MAX_COUNT), leads], f"{leaf.path}: {cached} beside the leader"
    for number, domain in reversed(list(enumerate(domains))):
        level = len(domain)
        here = min(pods[domain], MAX_COUNT)
        whole = min((pods[domain] if level < len(tree.levels) else here) // units[level], MAX_COUNT)
        if level < slice_level:
            whole = min(slices[domain], MAX_COUNT)
        cached = counts.table[[0, min(1, len(counts.table) - 1)], number].tolist()
        assert cached == [here, whole], f"{domain}: cached {cached}, but {here} pods and {whole} slices fit"
        if level:
            pods[domain[:-1]] += whole * units[level] if level > slice_level else here
            slices[domain[:-1]] += whole


def _devices(room: dict[Any, int], resource: str) -> list[tuple[str, int]]:
    return [row for row in room if isinstance(row, tuple) and row[0] == resource]


def _pods_in(tree: Tree, kind: PodKind, room: dict[Any, int]) -> int:
    counts = [room[name] // amount for name, amount in kind.amounts.items()]
    for name, amount in kind.devices.items() if tree.by_host else ():
        counts.append(sum(room[row] // min(amount, WHOLE) for row in _devices(room, name)) // max(amount // WHOLE, 1))
    return min(counts)


def _rooms_beside(tree: Tree, leader: PodKind, room: dict[Any, int]) -> list[dict[Any, int]]:
    """What is left, for each way in which a leaf can take the leader."""
    rooms = [{name: amount - leader.amounts.get(name, 0) for name, amount in room.items()}]
    for name, amount in leader.devices.items() if tree.by_host else ():
        each, count = min(amount, WHOLE), max(amount // WHOLE, 1)
        rows = [row for row in _devices(room, name) if room[row] >= each]
        rooms = [
            left | {row: room[row] - each for row in rows[first : first + count]}
            for left in rooms
            for first in range(len(rows) - count + 1)
        ]
    return [left for left in rooms if min(left.values()) >= 0]
