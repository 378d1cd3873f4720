"""What a real site imposed on its jobs, in terms that still hold under other quotas or policies."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shunter.sim._cluster import Cluster, Owner, scale_quotas
from shunter.sim._conditions import Conditions, TeamLimits
from shunter.sim._trace import Floats, Ints, Trace

EVERY_OTHER_TEAM = "*"
_HOUR, _WEEK = 3600, 168


@dataclass(frozen=True, kw_only=True)
class Site:
    usable: Sequence[tuple[float, float]] = ()  # from each time on, the share of the capacity; running jobs go on
    limit_by: str | None = None  # the label that names a job's team; by default, what names its queue
    most_amount: Mapping[str, float] = field(default_factory=dict)  # of the main resource, by team
    most_jobs: Mapping[str, int] = field(default_factory=dict)
    hours: Sequence[tuple[float, Sequence[int]]] = ()  # ascending: jobs longer than this enter in these hours of a week
    start_delay: float = 0.0

    def impose(self, cluster: Cluster, trace: Trace, chosen: Ints, submit: Floats) -> Conditions:
        """`chosen` are the trace's jobs that run, and `submit` has their arrivals."""
        return Conditions(
            self._changes(cluster, trace), self._eligible(trace, chosen, submit), self._limits(cluster, trace, chosen)
        )

    def _changes(self, cluster: Cluster, trace: Trace) -> list[tuple[float, Sequence[object]]]:
        resource = cluster.resources[trace.resource]
        capacity = float(sum(quota.nominal for _, _, quota in cluster.quotas(resource)))
        owners = {}
        for amount in {round(capacity * share) for _, share in self.usable}:
            scale_quotas(scaled := replace(cluster), resource, amount)
            owners[amount] = [item for item in scaled.objects if isinstance(item, Owner)]
        return [(time, owners[round(capacity * share)]) for time, share in self.usable]

    def _eligible(self, trace: Trace, chosen: Ints, submit: Floats) -> Floats | None:
        if not (self.hours or self.start_delay):
            return None
        length = np.where(np.isnan(trace.estimate), trace.runtime, trace.estimate)[chosen]
        hour, into_hour = np.divmod((trace.origin or 0) + submit, _HOUR)
        eligible = submit
        for longer_than, open_hours in self.hours:
            until_open = ((np.array(open_hours) - np.arange(_WEEK)[:, None]) % _WEEK).min(axis=1)
            held = np.maximum(until_open[hour.astype(np.int64) % _WEEK] * _HOUR - into_hour, 0)
            eligible = np.where(length > longer_than, submit + held, eligible)
        return eligible + self.start_delay

    def _limits(self, cluster: Cluster, trace: Trace, chosen: Ints) -> TeamLimits | None:
        if not (self.most_amount or self.most_jobs):
            return None
        teams = trace.labels[self.limit_by] if self.limit_by else cluster.teams
        most_amount, most_jobs = (
            [limits.get(name, limits.get(EVERY_OTHER_TEAM, math.inf)) for name in teams.names]
            for limits in (self.most_amount, self.most_jobs)
        )
        return TeamLimits(teams.codes[chosen], trace.amounts(trace.resource)[chosen], most_amount, most_jobs)
