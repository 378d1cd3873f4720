from collections.abc import MutableMapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

from shunter._kernels.topology.node_filter import NodeFilter
from shunter._kernels.topology.solver import FitCounts
from shunter.model.cluster import Node
from shunter.model.queues import ResourceFlavor

Row: TypeAlias = Any  # a resource, or (resource, device)

class Site:
    domain: tuple[str, ...]
    def __init__(self, domain: tuple[str, ...]) -> None: ...
    def usage(self, plane: int) -> dict[int, int]: ...

class Leaf:
    site: Site
    tree: Tree | None
    position: int
    path: tuple[str, ...]
    node: Node
    members: dict[str, tuple[Node, dict[Row, int]]]
    capacity: dict[Row, int]
    def __init__(self, site: Site, path: tuple[str, ...]) -> None: ...

class Tree:
    flavor: ResourceFlavor
    levels: tuple[str, ...]
    level_of: dict[str, int]
    by_host: bool
    leaf_of_node: dict[str, Leaf]
    leaves: list[Leaf]
    epoch: int
    arrays: dict[str, NDArray[Any]]
    fit_counts: tuple[dict[object, FitCounts], dict[object, FitCounts]]
    filters: MutableMapping[object, NodeFilter]
    def __init__(self, flavor: ResourceFlavor, levels: Sequence[str], resources: list[Row]) -> None: ...
    def add(self, leaf: Leaf) -> None: ...
    def remove(self, leaf: Leaf) -> None: ...
    def edit(self, leaf: Leaf) -> None: ...
    def labelled(self, key: str, value: str) -> Sequence[Leaf]: ...
    def nodes_per_leaf(self) -> NDArray[Any]: ...
    def leaf_at(self, site: Site) -> Leaf | None: ...
    def sync(self) -> int: ...
