"""What a federation keeps of each workload, and the records of its snapshot."""

import math
from dataclasses import dataclass
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from shunter.dispatch._dispatcher import SavedDispatcher
from shunter.federation._results import ClusterEviction
from shunter.model import codec
from shunter.model.workloads import Workload, WorkloadStatus


@dataclass(slots=True)
class Entry:
    workload: Workload
    allowed: frozenset[str] | None
    winner: str | None = None
    attempt: int | None = None  # the winner's
    not_before: float = -math.inf
    stuck_on: tuple[str, ...] = ()  # clusters where its copy fits but got no turn, and so isn't waited for

    def carry_over(self, status: WorkloadStatus) -> None:
        """Keep a backoff, and what counts towards limits, for the next attempt's clusters."""
        if status.not_before is not None:
            self.not_before = max(self.not_before, status.not_before)
        if status.timeouts or status.run_seconds:
            kept = WorkloadStatus(timeouts=status.timeouts, run_seconds=status.run_seconds)
            self.workload = replace(self.workload, status=kept)


class SavedEntry(Struct, forbid_unknown_fields=True):
    workload: dict[str, Any]
    allowed: list[str] | None
    winner: str | None
    attempt: int | None
    not_before: float
    stuck_on: tuple[str, ...]

    @staticmethod
    def of(entry: Entry) -> "SavedEntry":
        workload, allowed = codec.encode(entry.workload), None if entry.allowed is None else sorted(entry.allowed)
        return SavedEntry(workload, allowed, entry.winner, entry.attempt, entry.not_before, entry.stuck_on)

    def to_entry(self) -> Entry:
        workload = codec.decode(Workload, self.workload)
        allowed = None if self.allowed is None else frozenset(self.allowed)
        return Entry(workload, allowed, self.winner, self.attempt, self.not_before, self.stuck_on)


class SavedFederation(Struct, forbid_unknown_fields=True):
    dispatcher: SavedDispatcher
    schedulers: list[bytes]  # in the order of the dispatcher's clusters
    entries: list[SavedEntry]
    unoffered: list[str]
    delayed: list[tuple[float, str]]
    lost: list[ClusterEviction]
    holds: dict[str, dict[str, str]]
    shut: dict[str, list[str]]
    now: float
    last_created: float
