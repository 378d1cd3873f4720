import numpy as np
from numpy.typing import NDArray

from shunter._kernels.topology.barrier import Barrier
from shunter._kernels.topology.gang import Kind, Request
from shunter._kernels.topology.ledger import Ledger
from shunter._kernels.topology.tree import Tree

def level_problem(tree: Tree, request: Request) -> str | None: ...

class Census:
    epoch: int
    kind: Kind
    leader: Kind | None
    barrier: Barrier
    units: NDArray[np.int32]
    counts: NDArray[np.int32]

class Solver:
    def __init__(self, ledger: Ledger, balanced: bool, least_free: bool) -> None: ...
    def counted(
        self, tree: Tree, plane: int, kind: Kind, leader: Kind | None, within: tuple[str, ...] | None
    ) -> Census | None: ...
