from shunter._kernels.topology.gang import PodSetRequest
from shunter._kernels.topology.tree import Tree

class PodSetGroup:
    tree: Tree | None
    flavor: int
    workers: PodSetRequest
    leader: PodSetRequest | None
    count: int
    within: tuple[str, ...] | None

class GangSearch: ...
