"""Greedy choices of whom to take out of a domain so that a pod set, or a leader and its workers, fits there."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from math import inf

from shunter._kernels.topology.calls import GangRequest
from shunter._kernels.topology.gang import Gang
from shunter._kernels.topology.movers import Asks, Mover, bill, fits_without, without
from shunter._kernels.topology.node_placer import NodePlacer

Bans = frozenset[Hashable]  # movers, and likenesses of movers


class Clearing:
    """For each domain, an offer: the movers whose leaving would let the pods in, and their bill."""

    def __init__(
        self, placer: NodePlacer, gang: Gang, asks: Asks, scarcest: str, price: Callable[[Mover], float]
    ) -> None:
        self.offers: list[tuple[tuple[float, int], int, list[Mover], Bans]] = []  # a heap, with one for each domain
        index, flavor, self._count = max(asks, key=lambda ask: ask[2])
        self._placer, self._request, self._workers = placer, GangRequest(placer, gang, asks), gang.requests[index]
        self._tree, self._scarcest, self._price = placer.inventory.trees[flavor], scarcest, price
        self._tenants: dict[int, dict[int, list[Mover]]] = defaultdict(lambda: defaultdict(list))  # by domain and leaf
        self._max_moves = 0

    def survey(self, movers: Sequence[Mover], max_moves: int) -> None:
        """Make an offer for each domain of the required level, or for the whole tree."""
        tree, self._max_moves = self._tree, max_moves
        level = tree.level_of[self._workers.level or ""] if self._workers.required else 0
        parent, first_leaf = tree.arrays["parent"].tolist(), int(tree.arrays["level_start"][-2])
        for mover in movers:
            for site in dict.fromkeys(site for each in mover.layout.sets for site in each.sites):
                if (leaf := tree.leaf_at(site)) is not None:
                    domain = first_leaf + leaf.position
                    for _ in range(level, len(tree.levels)):
                        domain = parent[domain]
                    self._tenants[domain][leaf.position].append(mover)
        for domain in list(self._tenants):
            self.offer(domain, frozenset())

    def offer(self, domain: int, banned: Bans) -> None:
        chosen = self._clear(domain, banned)
        for mover in sorted(chosen, key=self._price, reverse=True):
            if fits_without(self._placer, self._request, rest := [other for other in chosen if other is not mover]):
                chosen = rest
        if 0 < len(chosen) <= self._max_moves:
            heapq.heappush(self.offers, (bill(chosen), domain, chosen, banned))

    def _clear(self, domain: int, banned: Bans) -> list[Mover]:
        """Take the best bargain of any host, again and again. Later ones can make earlier ones needless."""
        chosen: dict[Mover, None] = {}
        hosts = [(-inf, position) for position in sorted(self._tenants[domain])]  # a heap, by their last rates
        with ExitStack() as undo:
            while hosts and len(chosen) <= 2 * self._max_moves:
                _, position = heapq.heappop(hosts)
                tenants = [
                    mover
                    for mover in self._tenants[domain][position]
                    if mover not in chosen and not (banned and banned & {mover, mover.likeness})
                ]
                rate, movers = self._bargain(domain, position, tenants)
                if not movers:
                    continue
                if not hosts or rate <= hosts[0][0]:
                    undo.enter_context(without(self._placer, movers))
                    chosen |= dict.fromkeys(movers)
                    if self._request.can_place():
                        return list(chosen)
                heapq.heappush(hosts, (rate, position))
        return []

    def _bargain(self, domain: int, position: int, tenants: list[Mover]) -> tuple[float, list[Mover]]:
        """The least price for a pod's room that some tenants of one leaf ask, and who they are."""
        leaf, before = self._tree.leaves[position], self._room(domain)
        tenants.sort(key=lambda mover: self._price(mover) / (mover.amount(self._scarcest, leaf) or 1e-9))
        best: tuple[float, list[Mover]] = inf, []
        with ExitStack() as undo:
            for size, mover in enumerate(tenants[: self._max_moves], 1):
                undo.enter_context(without(self._placer, [mover]))
                gain = self._room(domain) - before
                if gain > 0 and (rate := sum(map(self._price, tenants[:size])) / gain) < best[0]:
                    best = rate, tenants[:size]
        return best

    def _room(self, domain: int) -> float:
        """The workers that fit in whole slices. Further room counts a little, as a slice or the leader may need it."""
        self._placer.usage.flush()
        counts = self._placer.solver.counted(self._tree, 0, self._workers.kind, None, None)
        assert counts is not None, "the pods fit on empty nodes"
        pods, slices = counts.table.item(0, domain), counts.table.item(-1, domain)
        return float(min(slices * counts.units.item(0), self._count) + pods / 1024)
