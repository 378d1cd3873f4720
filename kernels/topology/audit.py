"""Check everything that placement caches against a plain recomputation. For tests: O(nodes * censuses)."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

from shunter._kernels.topology.census import Census
from shunter._kernels.topology.inventory import Inventory, path_in
from shunter._kernels.topology.jit import MAX_COUNT
from shunter._kernels.topology.ledger import Ledger, Plan
from shunter._kernels.topology.tree import Site, Tree
from shunter.model.matching import node_exclusion
from shunter.model.quantity import MAX_AMOUNT

if TYPE_CHECKING:
    from shunter._kernels.topology.fabric import Fabric

Room = list[dict[str, int]]  # by leaf


def audit(fabric: "Fabric", occupied: Iterable[Plan]) -> None:
    ledger = fabric.ledger
    ledger.flush()
    used = _check_usage(ledger, list(occupied))
    for tree in fabric.inventory.trees.values():
        tree.sync()
        capacities = _check_leaves(fabric.inventory, tree)
        for plane, censuses in enumerate(tree.censuses):
            free = [
                {name: max(0, capacity[name] - (0 if plane else used[leaf.site][name])) for name in ledger.resources}
                for leaf, capacity in zip(tree.leaves, capacities, strict=True)
            ]
            cached = tree.arrays["amounts"][plane, :, : len(free)].T.tolist()
            assert cached == [list(room.values()) for room in free], f"{tree.flavor.name}: free room is off"
            for census in list(censuses.values()):
                if counted := fabric.solver.counted(tree, plane, census.kind, census.leader, None):
                    _check_counts(tree, counted, free)
        assert not tree.arrays["marks"].any(), "a kernel left marks behind"


def _check_usage(ledger: Ledger, occupied: list[Plan]) -> dict[Site, Counter[str]]:
    assert ledger.charged == set(occupied), f"{len(ledger.charged)} layouts are charged, {len(occupied)} occupied"
    used: dict[Site, Counter[str]] = defaultdict(Counter)
    for share in (share for plan in occupied for share in plan.shares):
        for domain, pods in share.domains().items():
            used[ledger.site(share.flavor, domain)].update({k: v * pods for k, v in share.kind.amounts.items()})
    for site in list(ledger.sites.values()):
        cached = {ledger.resources[row]: amount for row, amount in site.usage(0).items()}
        assert cached == +used[site], f"{site.domain}: usage is {cached}, layouts hold {used[site]}"
        assert not site.usage(1), f"{site.domain}: a trial left usage behind"
    return used


def _check_leaves(inventory: Inventory, tree: Tree) -> list[Counter[str]]:
    paths: dict[tuple[str, ...], tuple[str, ...]] = {}
    capacities: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for name, node in sorted(inventory.nodes.items()):
        if node.ready and not node.unschedulable and (path := path_in(tree, node)) is not None:
            path = paths.setdefault(path[-1:] if tree.by_host else path, path)
            capacities[path].update(inventory.supply(node))
            assert tree.homes[name].path == path, f"node {name} is at {tree.homes[name].path}, not {path}"
    assert [leaf.path for leaf in tree.leaves] == sorted(capacities), f"{tree.flavor.name}: leaves are off"
    domains = _domains(tree)
    if tree.leaves:
        assert [domains[parent] for parent in tree.arrays["parent"]] == [domain[:-1] for domain in domains]
    return [Counter({k: min(v, MAX_AMOUNT) for k, v in capacities[leaf.path].items()}) for leaf in tree.leaves]


def _domains(tree: Tree) -> list[tuple[str, ...]]:
    paths = {leaf.path[:level] for leaf in tree.leaves for level in range(len(tree.levels) + 1)}
    return sorted(paths, key=lambda path: (len(path), path))


def _check_counts(tree: Tree, census: Census, free: Room) -> None:
    """Recount the pods and slices in every domain, and those beside the leader on every leaf."""
    kind, units = census.kind, census.units.tolist()
    slice_level = tree.level_of[kind.slices[0][0]] if kind.slices else len(tree.levels)
    domains = _domains(tree)
    first_leaf = len(domains) - len(free)
    pods: Counter[tuple[str, ...]] = Counter()
    slices: Counter[tuple[str, ...]] = Counter()
    for leaf, room in zip(tree.leaves, free, strict=True):
        allowed = not (tree.by_host and node_exclusion(leaf.node, kind.pod_set, tree.flavor.tolerations))
        pods[leaf.path] = allowed * min(room[name] // amount for name, amount in kind.amounts.items())
        if census.leader is not None:
            left = {name: amount - census.leader.amounts.get(name, 0) for name, amount in room.items()}
            leads = allowed and min(left.values()) >= 0
            beside = min(left[name] // amount for name, amount in kind.amounts.items()) if leads else pods[leaf.path]
            cached = census.counts[[2, 4], first_leaf + leaf.position].tolist()
            assert cached == [min(beside, MAX_COUNT), leads], f"{leaf.path}: {cached} beside the leader"
    for number, domain in reversed(list(enumerate(domains))):
        level = len(domain)
        here = min(pods[domain], MAX_COUNT)
        whole = min((pods[domain] if level < len(tree.levels) else here) // units[level], MAX_COUNT)
        if level < slice_level:
            whole = min(slices[domain], MAX_COUNT)
        cached = census.counts[[0, min(1, len(census.counts) - 1)], number].tolist()
        assert cached == [here, whole], f"{domain}: cached {cached}, but {here} pods and {whole} slices fit"
        if level:
            pods[domain[:-1]] += whole * units[level] if level > slice_level else here
            slices[domain[:-1]] += whole
