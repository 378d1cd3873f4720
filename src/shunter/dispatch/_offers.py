"""The state of one dispatched workload, and what the host gets to see of it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec import Struct

Kind = Literal["retry", "delete", "start", "create"]


class Action(NamedTuple):
    """An instruction about the copy `(key, cluster, attempt)`. A retry is for the host, the rest for the cluster."""

    kind: Kind
    key: str
    cluster: str
    attempt: int


class DispatchStatus(Struct, frozen=True, kw_only=True):
    """Where a workload is nominated or running."""

    attempt: int | None  # None until a federation's next cycle offers it
    nominated: tuple[str, ...] = ()  # the clusters with a live copy, in order of nomination
    winner: str | None = None  # None while it waits
    allowed: frozenset[str] | None = None  # the clusters that it is limited to
    deadline: float | None = None  # of the next round while it waits; otherwise for its winner to return


@dataclass(slots=True, eq=False)
class Offer:
    key: str
    serial: int  # its place in the order of submission
    allowed: frozenset[str] | None
    attempt: int = 0
    copies: dict[str, bool] = field(default_factory=dict)  # live ones by cluster: whether an admission is held
    winner: str | None = None
    free_slots: float = 0  # in the present round
    deadline: float | None = None
