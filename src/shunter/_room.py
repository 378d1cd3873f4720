"""What `make_room` and `carry_out` have in common on a Placement and on a Scheduler."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from numbers import Real

from msgspec import Struct

from shunter._arguments import checked
from shunter._core.catalog import Catalog
from shunter._kernels.cycle import bookings
from shunter._kernels.state.admissions import Decisions
from shunter._kernels.topology.consolidation import Consolidation, Solution
from shunter._kernels.topology.movers import Asks, Mover
from shunter._kernels.topology.node_placer import NodePlacer
from shunter._kernels.topology.usage import GangLayout
from shunter.errors import InvalidInputError, StateError
from shunter.model.validation import integer
from shunter.model.wording import show
from shunter.model.workloads import PodSet
from shunter.moves import Costs, Movable, Move, RoomPlan


class Placed(Struct, frozen=True, gc=False):
    pod_sets: Sequence[PodSet]
    layout: GangLayout


class Limits:
    """The caller's say: how many moves, and the price of each gang that may move."""

    def __init__(self, running: Mapping[str, Placed], max_moves: int, movable: Movable, cost: Costs) -> None:
        self.max_moves = checked("max_moves", partial(integer, least=0), max_moves)
        if not (cost is None or callable(cost)):
            raise InvalidInputError(f"cost: expected a function of a key, got {show(cost)}")
        if isinstance(movable, Iterable) and not isinstance(movable, str | bytes):
            movable = {key for key in movable if isinstance(key, str)}.__contains__
        elif not (movable is None or callable(movable)):
            raise InvalidInputError(f"movable: expected keys or a function of a key, got {show(movable)}")
        self.prices = {
            key: sum(_counts(placed.layout).values()) if cost is None else _price(key, cost(key))
            for key, placed in list(running.items())
            if movable is None or movable(key)
        }


def _counts(layout: GangLayout) -> dict[int, int]:
    return {each.set_index: sum(each.domains().values()) for each in layout.sets}


def _price(key: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not (value < 1e100 and float(value) >= 0):
        raise InvalidInputError(f"cost of {key!r}: expected a finite number, 0 or more, got {show(value)}")
    return float(value)


class RoomSearch:
    """Room for some pod sets, among the gangs that are `running`."""

    def __init__(
        self, placer: NodePlacer, running: Mapping[str, Placed], pod_sets: Sequence[PodSet], asks: Asks
    ) -> None:
        self.running, self._placer, self._pod_sets = running, placer, pod_sets
        self._consolidation = Consolidation(placer, placer.compile_gang(pod_sets), asks)

    def plan(self, limits: Limits) -> RoomPlan | None:
        movers = [self._mover(key, price) for key, price in limits.prices.items() if key in self.running]
        solution = self._consolidation.search(movers, limits.max_moves)
        return None if solution is None else self._describe(solution)

    def layouts(self, plan: RoomPlan) -> tuple[GangLayout, dict[str, GangLayout]] | None:
        """Where the gang and the moved go, or None if the plan's moves no longer have the result that it promises."""
        keys = [move.key for move in plan.moves]
        if len(set(keys)) < len(keys) or not all(key in self.running for key in keys):
            return None
        outcome = self._consolidation.replay([self._mover(move.key, move.cost) for move in plan.moves])
        if not isinstance(outcome, tuple) or self._describe(outcome) != plan:
            return None
        return outcome[0], {mover.key: layout for mover, layout in outcome[1]}

    def _mover(self, key: str, cost: float) -> Mover:
        placed = self.running[key]
        return Mover(self._placer, key, placed.layout, partial(self._placer.compile_gang, placed.pod_sets), cost)

    def _describe(self, solution: Solution) -> RoomPlan:
        moves = []
        for mover, target in solution[1]:
            pod_sets = self.running[mover.key].pod_sets
            moves.append(Move(mover.key, mover.layout.assignment(pod_sets), target.assignment(pod_sets), mover.cost))
        return RoomPlan(solution[0].assignment(self._pod_sets), tuple(moves))


def search_in(catalog: Catalog, key: str) -> RoomSearch | None:
    """For a workload of a Scheduler; None if moves can't help it."""
    slot = catalog.store.slot(key)
    if catalog.placer is None or not (asks := bookings.asks_for(catalog.cycle, slot)):
        return None
    running = {}
    for other in bookings.movable(catalog.store):
        layout, counts = bookings.layout_of(other), other.shape.counts
        if all(pods == counts[index] for index, pods in _counts(layout).items()):  # Else it would ask for other room.
            running[other.key] = Placed(other.shape.pod_sets, layout)
    return RoomSearch(catalog.placer, running, slot.shape.pod_sets, asks)


def plan_in(catalog: Catalog, key: str, limits: Limits) -> RoomPlan | None:
    search = search_in(catalog, key)
    return None if search is None else search.plan(limits)


def carry_out_in(catalog: Catalog, key: str, plan: RoomPlan) -> Decisions:
    plan, search = checked_plan(plan), search_in(catalog, key)
    if search is None or (found := search.layouts(plan)) is None:
        raise stale(key)
    return bookings.carry_out(catalog.store, key, *found)


def checked_plan(plan: object) -> RoomPlan:
    if not (
        isinstance(plan, RoomPlan) and all(isinstance(move, Move) and isinstance(move.key, str) for move in plan.moves)
    ):
        raise InvalidInputError(f"plan: expected what make_room returned, got {show(plan)}")
    return plan


def stale(key: str) -> StateError:
    return StateError(f"the plan for {key!r} no longer holds, as things have changed; call make_room again")
