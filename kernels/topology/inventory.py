"""Nodes, foreign pods and flavors, and which leaves they make up. Every change costs O(flavors)."""

from typing import Any

from shunter._kernels.topology.tree import Leaf, Tree
from shunter._kernels.topology.usage import NodeUsage
from shunter.model.cluster import Node, Pod
from shunter.model.devices import WHOLE
from shunter.model.quantity import to_base

Amounts = dict[Any, int]  # by resource, or by (resource, device)


def _add(total: Amounts, amounts: Amounts, sign: int) -> None:
    for name, amount in amounts.items():
        total[name] = total.get(name, 0) + sign * amount
        if not total[name]:
            del total[name]


def path_in(tree: Tree, node: Node) -> tuple[str, ...] | None:
    """The node's label values, widest level first; None if the flavor doesn't select it."""
    labels = node.labels
    for key, value in tree.flavor.node_labels.items():
        if labels.get(key, "") != value:
            return None
    try:
        return tuple([labels[level] for level in tree.levels])
    except KeyError:
        return None


class Inventory:
    """Keeps each flavor's tree in step with the nodes."""

    def __init__(self, usage: NodeUsage) -> None:
        self.nodes: dict[str, Node] = {}
        self.unavailable: dict[str, Node] = {}  # those that are cordoned or not ready
        self.trees: dict[int, Tree] = {}  # by flavor id
        self._usage = usage
        self._pods: dict[tuple[str, str], tuple[str, Amounts]] = {}
        self._taken: dict[str, Amounts] = {}  # by foreign pods, by node name

    def supply(self, node: Node) -> Amounts:
        """What a node offers to workloads."""
        devices = self._usage.device_rows
        amounts: Amounts = {name: to_base(name, amount, devices) for name, amount in node.allocatable.items()}
        if node.name in self._taken:
            _add(amounts, self._taken[node.name], -1)
        for name in devices:
            # Nobody says which devices foreign pods have, so they count as having the last ones.
            for index in range(amounts.get(name, 0) // WHOLE):
                if index not in node.out_of_service.get(name, ()):
                    amounts[name, index] = WHOLE
        return amounts

    def set_node(self, name: str, node: Node | None) -> None:
        if (old := self.nodes.pop(name, None)) is not None:
            _add(self._usage.offered, dict.fromkeys(old.allocatable, 1), -1)
        self.unavailable.pop(name, None)
        if node is not None:
            self.nodes[name] = node
            for resource in self._usage.device_rows:
                self._usage.number_devices(resource, int(node.allocatable.get(resource, 0)))
            if node.unschedulable or not node.ready:
                self.unavailable[name] = node
            _add(self._usage.offered, dict.fromkeys(node.allocatable, 1), 1)
        if node != old:
            self._rehouse(name)

    def set_pod(self, key: tuple[str, str], pod: Pod | None) -> None:
        if (old := self._pods.pop(key, None)) is not None:
            self._take(*old, -1)
        if pod is not None and pod.node is not None:
            devices = self._usage.device_rows
            amounts = {name: to_base(name, amount, devices) for name, amount in pod.requests.items() if amount}
            _add(amounts, {"pods": 1}, 1)
            self._pods[key] = pod.node, amounts
            self._take(pod.node, amounts, 1)

    def set_tree(self, flavor: int, tree: Tree | None) -> None:
        """Fill a new tree for a flavor, in place of its old one. O(nodes)."""
        if (old := self.trees.pop(flavor, None)) is not None:
            for leaf in set(old.leaf_of_node.values()):
                old.remove(leaf)
        self._usage.set_by_host(flavor, tree is not None and tree.by_host)
        if tree is not None:
            self.trees[flavor] = tree
            for node in self.nodes.values():
                self._join(flavor, tree, node, self.supply(node))

    def _take(self, name: str, amounts: Amounts, sign: int) -> None:
        _add(self._taken.setdefault(name, {}), amounts, sign)
        if not self._taken[name]:
            del self._taken[name]
        self._rehouse(name)

    def _rehouse(self, name: str) -> None:
        node = self.nodes.get(name)
        supply = {} if node is None else self.supply(node)
        for flavor, tree in self.trees.items():
            if (old := tree.leaf_of_node.pop(name, None)) is not None:
                _add(old.capacity, old.members.pop(name)[1], -1)
            # Join before the old leaf is given up: if it is the same one, the tree keeps its shape.
            if node is not None:
                self._join(flavor, tree, node, supply)
            if old is not None and old.tree is not None:
                self._settle(tree, old)

    def _join(self, flavor: int, tree: Tree, node: Node, supply: Amounts) -> None:
        if node.name in self.unavailable or (path := path_in(tree, node)) is None:
            return
        site = self._usage.site(flavor, path[-1:] if tree.by_host else path)
        leaf = tree.leaf_at(site)
        if leaf is None:
            leaf = tree.leaf_of_node[node.name] = Leaf(site, path)
            leaf.node, leaf.members, leaf.capacity = node, {node.name: (node, supply)}, dict(supply)
            tree.add(leaf)
        else:
            tree.leaf_of_node[node.name] = leaf
            leaf.members[node.name] = node, supply
            _add(leaf.capacity, supply, 1)
            self._settle(tree, leaf)

    def _settle(self, tree: Tree, leaf: Leaf) -> None:
        """Tell the tree what became of a leaf whose members changed."""
        if not leaf.members:
            tree.remove(leaf)
            return
        tree.edit(leaf)
        if not tree.by_host:
            return
        # Of nodes with one host name, Kueue lets any speak for all. Here it is the first by name.
        leaf.node = leaf.members[min(leaf.members)][0]
        if (path := path_in(tree, leaf.node)) is not None and path != leaf.path:
            moved = Leaf(leaf.site, path)
            moved.node, moved.members, moved.capacity = leaf.node, leaf.members, leaf.capacity
            tree.remove(leaf)
            tree.add(moved)
            tree.leaf_of_node.update(dict.fromkeys(moved.members, moved))
