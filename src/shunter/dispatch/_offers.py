"""The state of one dispatched workload, and what the host gets to see of it."""

from typing import Literal, NamedTuple

from msgspec import Struct

Kind = Literal["retry", "delete", "start", "create", "preempt"]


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
    preempting: tuple[str, ...] = ()  # the clusters that may evict for it


class Gate(Struct, omit_defaults=True):
    """Which copies of a waiting workload may evict. Snapshots hold it as it is."""

    reports: dict[str, bool] = {}  # by cluster whose copy can't start now: whether it could by evicting
    opened: list[str] = []
    deadline: float | None = None  # when one more opens regardless


class Offer(Struct, omit_defaults=True):
    """Snapshots hold it as it is."""

    key: str
    serial: int  # its place in the order of submission
    allowed: tuple[str, ...] | None  # sorted
    attempt: int = 0
    copies: dict[str, bool] = {}  # live ones by cluster: whether an admission is held
    winner: str | None = None
    free_slots: int | float = 0  # in the present round
    deadline: float | None = None
    gate: Gate | None = None  # from the first report that a copy is blocked
