"""Say why pods find no room."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from shunter._kernels.topology.gang import PodKind
from shunter._kernels.topology.inventory import path_in
from shunter._kernels.topology.node_filter import NodeFilter
from shunter._kernels.topology.search import PodSetGroup
from shunter._kernels.topology.solver import Solver, level_problem
from shunter._kernels.topology.tree import Tree
from shunter._kernels.topology.usage import NodeUsage
from shunter.model.cluster import Node
from shunter.model.devices import WHOLE
from shunter.results import PlacementFailure


def describe(
    solver: Solver, usage: NodeUsage, unavailable: Iterable[Node], group: PodSetGroup, flavor: str, plane: int
) -> PlacementFailure:
    """Explain the failure of a group, while the pods that were placed before it are still charged. O(nodes)."""
    tree, workers, wanted = group.tree, group.workers, group.count
    name = workers.pod_set.name
    if tree is None:
        return PlacementFailure(name, flavor, workers.level, wanted, 0, 0, {}, f"flavor {flavor} has no topology")
    tree.sync()
    absent = Counter("cordoned" if node.ready else "not ready" for node in unavailable if path_in(tree, node))
    n_nodes = len(tree.leaf_of_node) + absent.total()
    if problem := level_problem(tree, workers):
        return PlacementFailure(name, flavor, workers.level, wanted, 0, n_nodes, {}, problem)

    level = workers.level if workers.required else None
    fitting, leader_fits = _most_that_fit(solver, tree, plane, group, 0 if level is None else tree.level_of[level])
    excluded = dict(sorted((absent + _exclusions(usage, tree, plane, workers.kind)).items()))
    where = "on all nodes together" if level is None else f"in the best domain of level {level}"
    if group.within is not None:
        where = f"in {'/'.join(group.within)}, where the others run"
    if not n_nodes:
        message = f"no node has the labels of flavor {flavor} and of its topology's levels"
    elif group.leader is not None and not leader_fits:
        message = f"the leader {group.leader.pod_set.name} fits on none of the {n_nodes} nodes"
    else:
        terms = [f"in slices of {size} per {label}" for label, size in workers.kind.slices]
        terms += ["beside the leader"] * (group.leader is not None)
        message = ", ".join([f"{fitting} of {wanted} pods fit {where}", *terms])
    if excluded:
        causes = ", ".join(f"{cause}: {count}" for cause, count in excluded.items())
        message += f"; of {n_nodes} nodes, {sum(excluded.values())} take no pod ({causes})"
    return PlacementFailure(name, flavor, level, wanted, fitting, n_nodes, excluded, message)


def _most_that_fit(solver: Solver, tree: Tree, plane: int, group: PodSetGroup, level: int) -> tuple[int, bool]:
    leader = None if group.leader is None else group.leader.kind
    counts = solver.counted(tree, plane, group.workers.kind, leader, group.within)
    if counts is None:
        return 0, leader is None or solver.counted(tree, plane, leader, None, None) is not None
    start, stop = tree.arrays["level_start"][level : level + 2]
    table = counts.table[:, start:stop]
    if leader is None:
        return int(table[-1].max()) * int(counts.units[0]), True
    slices_led, takes_leader = table[3:]
    return int((slices_led * takes_leader).max()) * int(counts.units[0]), bool(takes_leader.any())


def _exclusions(usage: NodeUsage, tree: Tree, plane: int, kind: PodKind) -> Counter[str]:
    """Count each node that takes no pod under its first cause."""
    node_filter = tree.filters.get(kind.constraints) or NodeFilter(tree, kind.pod_set)
    sizes, causes = tree.nodes_per_leaf(), node_filter.causes(tree).copy()
    left = node_filter.excluded[: len(sizes)] == 0
    for resource, amount in sorted(kind.amounts.items()):
        if resource in usage.rows:
            short = left & (tree.arrays["amounts"][plane, usage.rows[resource], : len(sizes)] < amount)
        elif resource in usage.offered:
            short = left & np.array([leaf.capacity.get(resource, 0) < amount for leaf in tree.leaves], bool)
        else:
            short = left
        if tree.by_host and resource in kind.devices:
            free = tree.arrays["amounts"][plane, usage.device_rows[resource], : len(sizes)]
            short = left & (short | ((free >= min(amount, WHOLE)).sum(axis=0) < max(amount // WHOLE, 1)))
        causes[f"insufficient {resource}"] = int(sizes[short].sum())
        left = left & ~short
    return causes
