"""What a policy remembers, as snapshots store it. The rules of records.py hold."""

# ruff: noqa: RUF012 (msgspec copies an empty default)

from typing import Annotated

from msgspec import Meta

from shunter._kernels.persist.records import Saved

Time = Annotated[float, Meta(ge=-1.7976931348623157e308, le=1.7976931348623157e308)]
Average = Annotated[float, Meta(ge=0, le=1e60)]
SavedMean = tuple[
    Annotated[float, Meta(ge=-2000, le=2000)],  # value
    Annotated[float, Meta(ge=0, le=1e6)],  # weight
    Annotated[int, Meta(ge=0, lt=2**32)],  # label
]


class SavedTeam(Saved, frozen=True):
    averages: dict[str, Average] = {}  # by resource, in base units
    updated: Time | None = None
    run_times: list[SavedMean] = []  # the two overall means, then those of likenesses
    busy_since: Time | None = None  # None: the next cycle
    senior_left: Time | None = None


class SavedPolicy(Saved, frozen=True):
    queues: dict[str, SavedTeam] = {}
    cohorts: dict[str, SavedTeam] = {}
    run_times: list[SavedMean] = []
    reviewed: Time | None = None
    alarm: Time | None = None
    # By key.
    overdue: dict[str, Time] = {}
    thwarted: dict[str, Time] = {}
    checkpoints: dict[str, Time] = {}
