from collections.abc import Mapping

from shunter._kernels.base.placer import Layout
from shunter._kernels.topology.gang import PodKind
from shunter._kernels.topology.tree import Site

class PlacedSet:
    set_index: int
    flavor: int
    kind: PodKind
    sites: list[Site]
    def domains(self) -> dict[tuple[str, ...], int]: ...

class GangLayout(Layout):
    sets: list[PlacedSet]
    def domains(self, set_index: int) -> dict[tuple[str, ...], int] | None: ...
    def uses_host(self, host: str) -> bool: ...

class NodeUsage:
    resources: list[str]
    rows: dict[str, int]
    offered: dict[str, int]
    sites: Mapping[object, Site]
    charged: set[GangLayout]
    def site(self, flavor: int, domain: tuple[str, ...]) -> Site: ...
    def set_by_host(self, flavor: int, by_host: bool) -> None: ...
    def flush(self) -> int: ...
