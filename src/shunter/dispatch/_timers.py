"""Deadlines of offers."""

import math
from collections.abc import Iterable

from sortedcontainers import SortedList

from shunter.dispatch._offers import Gate, Offer


class Timers:
    """Keeps the `deadline` of offers, or of their gates, in order."""

    def __init__(self, owners: Iterable[tuple[Offer, Offer | Gate]] = ()) -> None:
        self.entries: SortedList[tuple[float, int, str]] = SortedList(
            (owner.deadline, offer.serial, offer.key) for offer, owner in owners if owner.deadline is not None
        )

    def set(self, offer: Offer, owner: Offer | Gate, deadline: float = math.inf) -> None:
        if owner.deadline is not None:
            self.entries.remove((owner.deadline, offer.serial, offer.key))
            owner.deadline = None
        if deadline < math.inf:
            owner.deadline = deadline
            self.entries.add((deadline, offer.serial, offer.key))

    def earliest(self) -> float:
        return self.entries[0][0] if self.entries else math.inf

    def due(self, now: float) -> list[str]:
        """The keys whose time has come, in order of submission."""
        if self.earliest() > now:
            return []
        due = self.entries[: self.entries.bisect_left((math.nextafter(now, math.inf), 0, ""))]
        return [key for _, _, key in sorted(due, key=lambda entry: entry[1])]
