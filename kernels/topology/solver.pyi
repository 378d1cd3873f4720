from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from shunter._kernels.topology.gang import PodKind, PodSetRequest
from shunter._kernels.topology.mix import Mix
from shunter._kernels.topology.node_filter import NodeFilter
from shunter._kernels.topology.tree import Tree
from shunter._kernels.topology.usage import NodeUsage

def level_problem(tree: Tree, request: PodSetRequest) -> str | None: ...

class FitCounts:
    epoch: int
    kind: PodKind
    leader: PodKind | None
    node_filter: NodeFilter
    leader_filter: NodeFilter
    units: NDArray[np.int32]
    table: NDArray[np.int32]

class Packer(Protocol):
    mix: Mix

class Solver:
    packer: Packer | None
    leader_own_nodes: bool
    reorders_sets: bool
    def __init__(self, usage: NodeUsage, balanced: bool, least_free: bool, packing: bool) -> None: ...
    def counted(
        self, tree: Tree, plane: int, kind: PodKind, leader: PodKind | None, within: tuple[str, ...] | None
    ) -> FitCounts | None: ...
