from collections.abc import Mapping

from shunter._kernels.placer import Layout
from shunter._kernels.topology.gang import Kind
from shunter._kernels.topology.tree import Site

class Share:
    part: int
    flavor: int
    kind: Kind
    sites: list[Site]
    def domains(self) -> dict[tuple[str, ...], int]: ...

class Plan(Layout):
    shares: list[Share]
    def domains(self, part: int) -> dict[tuple[str, ...], int] | None: ...
    def uses_host(self, host: str) -> bool: ...

class Ledger:
    resources: list[str]
    rows: dict[str, int]
    offered: dict[str, int]
    sites: Mapping[object, Site]
    charged: set[Plan]
    def site(self, flavor: int, domain: tuple[str, ...]) -> Site: ...
    def set_by_host(self, flavor: int, by_host: bool) -> None: ...
    def flush(self) -> int: ...
