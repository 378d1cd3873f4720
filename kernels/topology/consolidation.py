"""Make room for a gang by moving others. The placer is the only judge of what fits, and is left as it was.

A greedy search clears each domain that could take the gang, host by host, where a pod's room costs least. Then every
smaller bill is tried in turn, as far as there are few enough sets of movers; that also finds moves which only make
room for other moves.
"""

import heapq
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import combinations, islice
from math import comb, inf

from shunter._kernels.topology.calls import GangRequest
from shunter._kernels.topology.clearing import Clearing
from shunter._kernels.topology.gang import Gang
from shunter._kernels.topology.movers import Asks, Mover, bill, fits_without, holding, without
from shunter._kernels.topology.node_placer import NodePlacer
from shunter._kernels.topology.usage import GangLayout

# Sets of movers in the exhaustive search. Among many movers it could try only pairs, which seldom beat the greedy one.
_MAX_SETS, _MANY_MOVERS, _MAX_SETS_OF_MANY = 50_000, 64, 1000
_MAX_RESETTLINGS = 2000  # sets that make room, but whose movers may find none
_MAX_BANS = 16  # in one domain


Solution = tuple[GangLayout, list[tuple[Mover, GangLayout]]]  # where the gang goes, and each mover in turn


class Consolidation:
    """The search for moves that make room for one gang."""

    def __init__(self, placer: NodePlacer, gang: Gang, asks: Asks) -> None:
        self._placer, self._gang, self._asks = placer, gang, asks
        self._request = GangRequest(placer, gang, asks)

    def search(self, movers: Sequence[Mover], max_moves: int) -> Solution | None:
        """The cheapest moves found. Among equals the movers' order decides."""
        if (layout := self._request.place()) is not None:
            return layout, []
        if not (max_moves and self._request.can_place(empty=True) and self._has_room_in_all()):
            return None
        best = self._greedy(movers, max_moves, lambda mover: mover.cost)
        if best is None and len({mover.cost for mover in movers}) > 1:  # Fewer moves may do, at a higher cost.
            best = self._greedy(movers, max_moves, lambda _: 1)
        return self._exhaustive(movers, max_moves, (inf, 0) if best is None else bill(dict(best[1]))) or best

    def replay(self, movers: Sequence[Mover]) -> Solution | Mover | None:
        """Take the movers away; place the gang, and then them in turn. If that fails, return who has no room."""
        with without(self._placer, movers), ExitStack() as held:
            layouts = []
            for mover in (None, *movers):
                layout = (self._request if mover is None else mover.request).place()
                if layout is None or (mover is not None and mover.is_at(layout)):
                    return mover
                held.enter_context(holding(self._placer, layout))
                layouts.append(layout)
        return layouts[0], list(zip(movers, layouts[1:], strict=True))

    def _resettle(self, movers: Iterable[Mover]) -> Solution | Mover | None:
        """As `replay`, largest pods first; whoever finds no room goes first in the next try."""
        order = sorted(movers, key=lambda mover: [-mover.amount(resource) for resource in self._resources])
        for _ in order:
            outcome = self.replay(order)
            if not isinstance(outcome, Mover) or outcome is order[0]:
                break
            order.insert(0, order.pop(order.index(outcome)))
        return outcome if order else None

    @cached_property
    def _needs(self) -> dict[str, int]:
        needs: dict[str, int] = {}
        for index, _, count in self._asks:
            for resource, amount in self._gang.requests[index].kind.amounts.items():
                needs[resource] = needs.get(resource, 0) + amount * count
        return needs

    @cached_property
    def _free(self) -> dict[str, float]:
        self._placer.usage.flush()
        rows, trees = self._placer.usage.rows, self._placer.inventory.trees.values()
        for tree in trees:
            tree.sync()
        return {
            resource: sum(tree.arrays["amounts"][0, rows[resource]].sum(dtype=float) for tree in trees)
            for resource in self._needs
        }

    @cached_property
    def _resources(self) -> list[str]:
        """Those of the gang, scarcest first."""
        return sorted(self._needs, key=lambda resource: (self._free[resource] / self._needs[resource], resource))

    def _has_room_in_all(self) -> bool:
        """Moves free nothing, so a full cluster fails early."""
        return all(self._free[resource] >= float(amount) for resource, amount in self._needs.items())

    def _exhaustive(self, movers: Sequence[Mover], max_moves: int, to_beat: tuple[float, int]) -> Solution | None:
        sets: list[tuple[Mover, ...]] = []
        affordable = [mover for mover in movers if mover.cost <= to_beat[0]]
        costs = sorted(mover.cost for mover in affordable)
        left = _MAX_SETS if len(affordable) <= _MANY_MOVERS else _MAX_SETS_OF_MANY
        for size in range(1, min(max_moves, len(affordable)) + 1):
            if (sum(costs[:size]), size) >= to_beat or (left := left - comb(len(affordable), size)) < 0:
                break
            sets += [chosen for chosen in combinations(affordable, size) if bill(chosen) < to_beat]
        roomy = (chosen for chosen in sorted(sets, key=bill) if fits_without(self._placer, self._request, chosen))
        for chosen in islice(roomy, _MAX_RESETTLINGS):
            if isinstance(outcome := self._resettle(chosen), tuple):
                return outcome
        return None

    def _greedy(self, movers: Sequence[Mover], max_moves: int, price: Callable[[Mover], float]) -> Solution | None:
        """Clear room for one pod set, or leader and workers, after another."""
        groups: dict[object, Asks] = {}
        for ask in self._asks:
            groups.setdefault(self._gang.requests[ask[0]].group or ask[0], []).append(ask)
        chosen: list[Mover] = []
        with ExitStack() as undo:
            for number, asks in enumerate(groups.values(), 1):
                request = GangRequest(self._placer, self._gang, asks)
                if not request.can_place():
                    others = [mover for mover in movers if mover not in chosen]
                    clearing = Clearing(self._placer, self._gang, asks, self._resources[0], price)
                    clearing.survey(others, max_moves - len(chosen))
                    if len(groups) == 1:
                        return self._first_to_resettle(clearing)
                    if not clearing.offers:
                        return None
                    chosen += clearing.offers[0][2]
                    undo.enter_context(without(self._placer, clearing.offers[0][2]))
                if number < len(groups) and (layout := request.place()) is not None:
                    undo.enter_context(holding(self._placer, layout))
        return outcome if isinstance(outcome := self._resettle(chosen), tuple) else None

    def _first_to_resettle(self, clearing: Clearing) -> Solution | None:
        for _ in range(_MAX_RESETTLINGS):
            if not clearing.offers:
                break
            _, domain, chosen, banned = heapq.heappop(clearing.offers)
            if isinstance(outcome := self._resettle(chosen), tuple):
                return outcome
            if outcome is not None and len(banned) < _MAX_BANS:
                alone = sum(mover.likeness == outcome.likeness for mover in chosen) == 1
                clearing.offer(domain, banned | {outcome.likeness if alone else outcome})
        return None
