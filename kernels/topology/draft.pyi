from shunter._kernels.topology.gang import Request
from shunter._kernels.topology.tree import Tree

class Group:
    tree: Tree | None
    flavor: int
    workers: Request
    leader: Request | None
    count: int
    within: tuple[str, ...] | None

class Draft: ...
