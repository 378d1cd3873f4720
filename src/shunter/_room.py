"""What `make_room` and `carry_out` have in common on a Placement and on a Scheduler."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from math import inf
from numbers import Real

from msgspec import Struct

from shunter._arguments import checked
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


class RoomSearch:
    """Room for some pod sets, among the gangs that are `running`."""

    def __init__(
        self, placer: NodePlacer, running: Mapping[str, Placed], pod_sets: Sequence[PodSet], asks: Asks
    ) -> None:
        self._placer, self._running, self._pod_sets = placer, running, pod_sets
        self._consolidation = Consolidation(placer, placer.compile_gang(pod_sets), asks)

    def plan(self, max_moves: int, movable: Movable, cost: Costs) -> RoomPlan | None:
        max_moves, allowed = checked_limits(max_moves, movable, cost)
        movers = [self._mover(key, self._cost(key, cost)) for key in list(self._running) if allowed(key)]
        solution = self._consolidation.search(movers, max_moves)
        return None if solution is None else self._describe(solution)

    def layouts(self, plan: RoomPlan) -> tuple[GangLayout, dict[str, GangLayout]] | None:
        """Where the gang and the moved go, or None if the plan's moves no longer have the result that it promises."""
        keys = [move.key for move in plan.moves]
        if len(set(keys)) < len(keys) or not all(key in self._running for key in keys):
            return None
        outcome = self._consolidation.replay([self._mover(move.key, move.cost) for move in plan.moves])
        if not isinstance(outcome, tuple) or self._describe(outcome) != plan:
            return None
        return outcome[0], {mover.key: layout for mover, layout in outcome[1]}

    def _mover(self, key: str, cost: float) -> Mover:
        placed = self._running[key]
        return Mover(self._placer, key, placed.layout, partial(self._placer.compile_gang, placed.pod_sets), cost)

    def _cost(self, key: str, cost: Costs) -> float:
        if cost is None:
            return sum(sum(each.domains().values()) for each in self._running[key].layout.sets)
        value = cost(key)
        if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < inf:
            raise InvalidInputError(f"cost of {key!r}: expected a finite number, 0 or more, got {show(value)}")
        return float(value)

    def _describe(self, solution: Solution) -> RoomPlan:
        moves = []
        for mover, target in solution[1]:
            pod_sets = self._running[mover.key].pod_sets
            moves.append(Move(mover.key, mover.layout.assignment(pod_sets), target.assignment(pod_sets), mover.cost))
        return RoomPlan(solution[0].assignment(self._pod_sets), tuple(moves))


def checked_limits(max_moves: int, movable: Movable, cost: Costs) -> tuple[int, Callable[[str], bool]]:
    if not (cost is None or callable(cost)):
        raise InvalidInputError(f"cost: expected a function of a key, got {show(cost)}")
    if isinstance(movable, Iterable) and not isinstance(movable, str | bytes):
        movable = {key for key in movable if isinstance(key, str)}.__contains__
    elif not (movable is None or callable(movable)):
        raise InvalidInputError(f"movable: expected keys or a function of a key, got {show(movable)}")
    return checked("max_moves", partial(integer, least=0), max_moves), movable or (lambda _: True)


def checked_plan(plan: object) -> RoomPlan:
    if not (isinstance(plan, RoomPlan) and all(isinstance(move, Move) for move in plan.moves)):
        raise InvalidInputError(f"plan: expected what make_room returned, got {show(plan)}")
    return plan


def stale(key: str) -> StateError:
    return StateError(f"the plan for {key!r} no longer holds, as things have changed; call make_room again")
