"""What a scheduling queue returns."""

from typing import Any

from msgspec import Struct


class QueueItem(Struct, frozen=True):
    """An item as it was when popped."""

    key: str
    priority: int
    attempts: int  # pops so far, this one included
    payload: Any


class QueueCounts(Struct, frozen=True):
    """How many items are in each place."""

    active: int
    backoff: int
    error_backoff: int
    unschedulable: int
    gated: int
    in_flight: int


class QueueStats(Struct, frozen=True):
    """Totals since the queue was made."""

    entries: dict[str, dict[str, int]]  # by the place entered, then by the place left or "new"; without zeros
    pops: dict[str, int]  # from "active" and from "backoff"
