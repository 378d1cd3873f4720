"""The running gangs that may move to make room, and ways to try what would fit without them."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from shunter._kernels.topology.calls import GangRequest, occupy, vacate
from shunter._kernels.topology.gang import Gang
from shunter._kernels.topology.node_placer import NodePlacer
from shunter._kernels.topology.tree import Leaf
from shunter._kernels.topology.usage import GangLayout

Asks = list[tuple[int, int, int]]  # pod set index, flavor id, pods


class Mover:
    """A running gang that may move."""

    def __init__(self, placer: NodePlacer, key: str, layout: GangLayout, gang: Callable[[], Gang], cost: float) -> None:
        self.key, self.layout, self.cost = key, layout, cost
        self._placer, self._gang = placer, gang

    @cached_property
    def request(self) -> GangRequest:
        asks = [(each.set_index, each.flavor, sum(each.domains().values())) for each in self.layout.sets]
        return GangRequest(self._placer, self._gang(), sorted(ask for ask in asks if ask[2]))

    @cached_property
    def likeness(self) -> Hashable:
        return frozenset((each.kind.sorted_amounts, sum(each.domains().values())) for each in self.layout.sets)

    def amount(self, resource: str, leaf: Leaf | None = None) -> int:
        """What it holds of a resource on a leaf, or its largest pod's request."""
        return max(
            each.kind.amounts.get(resource, 0) * (1 if leaf is None else each.domains().get(leaf.site.domain, 0))
            for each in self.layout.sets
        )

    def is_at(self, layout: GangLayout) -> bool:
        return all(
            layout.domains(index) == self.layout.domains(index) and layout.devices(index) == self.layout.devices(index)
            for index in [each.set_index for each in layout.sets]
        )


def bill(movers: Collection[Mover]) -> tuple[float, int]:
    return sum(mover.cost for mover in movers), len(movers)


def fits_without(placer: NodePlacer, request: GangRequest, movers: Sequence[Mover]) -> bool:
    with without(placer, movers):
        return request.can_place()


@contextmanager
def without(placer: NodePlacer, movers: Sequence[Mover]) -> Iterator[None]:
    for mover in movers:
        vacate(placer, mover.layout)
    try:
        yield
    finally:
        for mover in movers:
            occupy(placer, mover.layout)


@contextmanager
def holding(placer: NodePlacer, layout: GangLayout) -> Iterator[None]:
    occupy(placer, layout)
    try:
        yield
    finally:
        vacate(placer, layout)
