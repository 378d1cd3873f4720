"""What a real site imposed on its jobs, in terms that still hold under other quotas or policies."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shunter.sim._cluster import Cluster, Owner, scale_quotas
from shunter.sim._conditions import Conditions
from shunter.sim._team_limits import TeamLimits
from shunter.sim._trace import Floats, Ints, Trace

HOUR, WEEK = 3600, 168
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2  # Its multiples spread evenly, with no seed to keep.
_ROUNDING = 1e-3  # seconds: a timer for the turn of an hour may come this early


Hours = Sequence[tuple[float, Sequence[int]]]
"""Rules in ascending order: jobs longer than this start only in these hours of a week, which begins on Thursday."""


class Windows:
    """The spans of time in which each job may start. The last rule that its length exceeds applies."""

    def __init__(self, hours: Hours, length: Floats, origin: float) -> None:
        is_open = np.array([np.ones(WEEK, bool), *(np.isin(np.arange(WEEK), each) for _, each in hours)])
        ahead = (np.arange(WEEK) - np.arange(WEEK)[:, None]) % WEEK
        self._until_open, self._until_closed = (  # in hours, by rule and hour of the week
            np.where(wanted[:, None, :], ahead, WEEK).min(axis=2) for wanted in (is_open, ~is_open)
        )
        self._rule, self._origin = np.searchsorted([longer_than for longer_than, _ in hours], length), origin
        self.gated = ~is_open.all(axis=1).take(self._rule)

    def opening(self, times: Floats) -> Floats:
        """The first moment, from each job's time on, at which it may start."""
        hour = ((self._origin + times) // HOUR).astype(np.int64)
        opens: Floats = np.maximum(times, (hour + self._until_open[self._rule, hour % WEEK]) * HOUR - self._origin)
        return opens

    def next(self, job: int, now: float) -> tuple[float, float]:
        """When the job's current or next window opens and closes."""
        rule, hour = self._rule[job], int((self._origin + now + _ROUNDING) // HOUR)
        hour += int(self._until_open[rule, hour % WEEK])
        closes = hour + int(self._until_closed[rule, hour % WEEK])
        return max(now, hour * HOUR - self._origin), closes * HOUR - self._origin


@dataclass(frozen=True, kw_only=True)
class Site:
    usable: Sequence[tuple[float, float]] = ()  # from each time on, the share of the capacity; running jobs go on
    limit_by: str | None = None  # the label that names a job's team; by default, what names its queue
    most_amount: Mapping[str, float] = field(default_factory=dict)  # of the main resource, by team
    most_jobs: Mapping[str, int] = field(default_factory=dict)
    limits_in_order: bool = False  # no job of a team at its limit passes an older one
    hours: Hours = ()
    start_delay: float = 0.0
    delays: Sequence[float] = ()  # if it varies: equally likely values, which jobs get in no relation to their traits

    def impose(self, cluster: Cluster, trace: Trace, chosen: Ints, submit: Floats) -> Conditions:
        """`chosen` are the trace's jobs that run, and `submit` has their arrivals."""
        eligible = self.eligible(trace, chosen, submit) if self.hours or self.start_delay or self.delays else None
        if eligible is not None and self.delays:
            drawn = (chosen * _GOLDEN_RATIO % 1 * len(self.delays)).astype(np.int64)
            eligible = np.maximum(eligible - self.start_delay + np.array(self.delays)[drawn], submit)
        windows = Windows(self.hours, lengths(trace)[chosen], trace.origin or 0) if self.hours else None
        return Conditions(self._changes(cluster, trace), eligible, self._limits(cluster, trace, chosen), windows)

    def _changes(self, cluster: Cluster, trace: Trace) -> list[tuple[float, Sequence[object]]]:
        resource = cluster.resources[trace.resource]
        capacity = cluster.capacity(resource)
        owners = {}
        for amount in {round(capacity * share) for _, share in self.usable}:
            scale_quotas(scaled := replace(cluster), resource, amount)
            owners[amount] = [item for item in scaled.objects if isinstance(item, Owner)]
        return [(time, owners[round(capacity * share)]) for time, share in self.usable]

    def eligible(self, trace: Trace, chosen: Ints | slice = slice(None), submit: Floats | None = None) -> Floats:
        """When the hours and the delay let each job in."""
        submit = trace.submit[chosen] if submit is None else submit
        return Windows(self.hours, lengths(trace)[chosen], trace.origin or 0).opening(submit) + self.start_delay

    def _limits(self, cluster: Cluster, trace: Trace, chosen: Ints) -> TeamLimits | None:
        if not (self.most_amount or self.most_jobs):
            return None
        teams = trace.labels[self.limit_by] if self.limit_by else cluster.teams
        most_amount, most_jobs = (
            [limits.get(name, math.inf) for name in teams.names] for limits in (self.most_amount, self.most_jobs)
        )
        size = trace.amounts(trace.resource)[chosen]
        return TeamLimits(teams.codes[chosen], size, most_amount, most_jobs, self.limits_in_order)


def lengths(trace: Trace) -> Floats:
    """What a site knows of how long each job is: its time limit, if it has one."""
    return np.where(np.isnan(trace.estimate), trace.runtime, trace.estimate)
