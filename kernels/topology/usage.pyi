from collections.abc import Mapping, Sequence

from shunter._kernels.base.placer import Layout
from shunter._kernels.topology.gang import PodKind
from shunter._kernels.topology.tree import Row, Site
from shunter.model.devices import PlacedPod
from shunter.model.workloads import PodSet

class PlacedSet:
    set_index: int
    flavor: int
    kind: PodKind
    sites: list[Site]
    devices: list[list[dict[str, tuple[int, ...]]]] | None
    def domains(self) -> dict[tuple[str, ...], int]: ...

class GangLayout(Layout):
    sets: list[PlacedSet]
    def domains(self, set_index: int) -> dict[tuple[str, ...], int] | None: ...
    def devices(self, set_index: int) -> dict[str, tuple[tuple[int, ...], ...]]: ...
    def pods(self, pod_sets: Sequence[PodSet]) -> list[PlacedPod]: ...
    def uses_host(self, host: str) -> bool: ...

class NodeUsage:
    resources: list[Row]
    rows: dict[Row, int]
    device_rows: dict[str, list[int]]
    offered: dict[str, int]
    sites: Mapping[object, Site]
    charged: set[GangLayout]
    def site(self, flavor: int, domain: tuple[str, ...]) -> Site: ...
    def layouts_on(self, host: str) -> list[GangLayout]: ...
    def number_devices(self, resource: str, count: int) -> int: ...
    def set_by_host(self, flavor: int, by_host: bool) -> None: ...
    def flush(self) -> int: ...
