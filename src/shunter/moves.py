"""Plans that make room for a gang."""

from collections.abc import Callable, Iterable

from msgspec import Struct

__all__ = ["Move", "RoomPlan"]

Assignment = dict[str, dict[str, int]]
"""Pods by host, for each pod set."""

Movable = Iterable[str] | Callable[[str], bool] | None
Costs = Callable[[str], float] | None


class Move(Struct, frozen=True):
    """A whole gang stops at `source` and starts again at `target`."""

    key: str
    source: Assignment
    target: Assignment
    cost: float


class RoomPlan(Struct, frozen=True):
    """Moves after which a gang fits at `assignment`."""

    assignment: Assignment
    moves: tuple[Move, ...]

    @property
    def cost(self) -> float:
        """The cost of all its moves."""
        return sum(move.cost for move in self.moves)
