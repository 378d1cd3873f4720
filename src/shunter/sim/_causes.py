"""Why a log's jobs waited, judged from its recorded schedule alone. Nothing here runs a simulation.

Each cause leaves a mark that plain crowding doesn't: jobs that wait while there is room for them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shunter.sim._site import HOUR, Site
from shunter.sim._timeline import Level
from shunter.sim._trace import NO_NAME, Floats, Ints, Labels, Trace

_FEWEST = 5  # jobs that show a cause, before it is believed
_FEWEST_RELEASES = 3
_REACTION = 120.0  # seconds that a scheduler may take to use room, beyond its usual delay
_LONGEST_SPREAD = 1800.0  # seconds beyond the usual delay: a longer wait has some other cause
_CEILINGS = np.linspace(1, 0, 21)  # the shares of the peak below which a stretch of reduced capacity is looked for


@dataclass(frozen=True)
class Schedule:
    """When the jobs of a trace really ran. One with no recorded wait is taken to have started at once."""

    trace: Trace

    @cached_property
    def start(self) -> Floats:
        return self.trace.submit + np.nan_to_num(self.trace.recorded_wait)

    @cached_property
    def size(self) -> Floats:
        return self.trace.amounts(self.trace.resource)

    @cached_property
    def use(self) -> Level:
        return self.use_by(slice(None), self.size)

    def use_by(self, jobs: Ints | slice, size: Floats) -> Level:
        return Level(self.start[jobs], self.start[jobs] + self.trace.runtime[jobs], size[jobs])

    @cached_property
    def demand(self) -> Floats:
        """What ran or waited when each job arrived, itself included."""
        return Level(self.trace.submit, self.start + self.trace.runtime, self.size).at(self.trace.submit)

    @cached_property
    def peak(self) -> float:
        """Rounded times make jobs seem to overlap, so a level counts only if it lasts."""
        lasting = np.minimum(self.use.at(self.start), self.use.at(self.start + np.minimum(self.trace.runtime / 2, 5)))
        return float(max(np.quantile(lasting, 0.9999, method="higher"), self.size.max()))


def start_delay(schedule: Schedule) -> float:
    """The median wait of the jobs that found room for themselves and for everyone before them."""
    trace = schedule.trace
    known = ~np.isnan(trace.recorded_wait)
    unhindered = trace.recorded_wait[known & (schedule.demand <= schedule.peak)]
    if len(unhindered) < _FEWEST:
        return float(trace.recorded_wait[known].min())
    # Other causes may hold back most of those, but a delay shows in nearly every job.
    return float(min(np.median(unhindered), np.quantile(trace.recorded_wait[known], 0.25, method="lower")))


def with_varying_delay(schedule: Schedule, site: Site) -> Site:
    """Take the short waits of the jobs that none of the site's other traits held back as the delay's distribution."""
    trace = schedule.trace
    free = _free_to_start(schedule, site) <= trace.submit + site.start_delay
    if site.usable:
        times, shares = np.array(site.usable).T
        free &= shares[np.searchsorted(times, trace.submit, "right") - 1] == shares.max()
    short = trace.recorded_wait <= site.start_delay + _LONGEST_SPREAD
    waits = trace.recorded_wait[free & short & (schedule.demand <= schedule.peak)]
    if np.count_nonzero(np.abs(waits - site.start_delay) > 1) < max(_FEWEST, len(waits) / 5):
        return site
    return replace(site, delays=tuple(np.quantile(waits, (np.arange(100) + 0.5) / 100, method="lower").tolist()))


class _Limit(NamedTuple):
    explained: int  # jobs that it released
    is_amount: bool
    most: float


def with_team_limits(schedule: Schedule, site: Site) -> Site:
    """Look for teams whose jobs wait beside free capacity, and start just when one of the team's own jobs ends."""
    eligible = site.eligible(schedule.trace)
    best, most_explained = site, 0
    for label, teams in schedule.trace.labels.items():
        limits = {
            name: limit
            for name, jobs in _by_team(teams)
            if name != NO_NAME
            and _FEWEST * 2 <= len(jobs) < len(eligible)
            and (limit := _limit_of(schedule, jobs, eligible[jobs], site.start_delay))
        }
        if (explained := sum(limit.explained for limit in limits.values())) > most_explained:
            amounts = {name: limit.most for name, limit in limits.items() if limit.is_amount}
            counts = {name: int(limit.most) for name, limit in limits.items() if not limit.is_amount}
            best, most_explained = replace(site, limit_by=label, most_amount=amounts, most_jobs=counts), explained
    if best.limit_by:
        starts = [
            schedule.start[jobs]
            for name, jobs in _by_team(schedule.trace.labels[best.limit_by])
            if name in best.most_amount
        ]
        passed = sum(int(np.count_nonzero(start < np.maximum.accumulate(start) - _REACTION)) for start in starts)
        best = replace(best, limits_in_order=passed < most_explained / 10)
    return best


def _by_team(teams: Labels) -> list[tuple[str, Ints]]:
    order = np.argsort(teams.codes, kind="stable")
    groups = np.split(order, np.searchsorted(teams.codes[order], np.arange(1, len(teams.names))))
    return list(zip(teams.names, groups, strict=True))


def _limit_of(schedule: Schedule, jobs: Ints, eligible: Floats, delay: float) -> _Limit | None:
    start, size = schedule.start[jobs], schedule.size[jobs]
    waited = start > eligible + _REACTION
    if waited.sum() < _FEWEST_RELEASES:
        return None
    found = []
    for is_amount, weight in ((True, size), (False, np.ones(len(jobs)))):
        own = Level(start, start + schedule.trace.runtime[jobs], weight)
        most = float(np.quantile(own.at(start), 0.99, method="higher"))
        release = own.last_fall(most - weight, start)
        had_room = schedule.use.at(release, just_before=True) + size <= schedule.peak
        held = waited & had_room & (release > eligible)
        released = int(np.count_nonzero(held & (start - release <= delay + _REACTION)))
        if released >= max(_FEWEST_RELEASES, held.sum() / 4, waited.sum() / 50):
            found.append(_Limit(released, is_amount, most))
    return max(found, default=None)


def _free_to_start(schedule: Schedule, site: Site) -> Floats:
    """When the site's hours, its delay and the team's limit last held each job back."""
    free = site.eligible(schedule.trace)
    if site.limit_by:
        for name, jobs in _by_team(schedule.trace.labels[site.limit_by]):
            if most := site.most_amount.get(name) or site.most_jobs.get(name):
                weight = schedule.size if name in site.most_amount else np.ones(len(free))
                release = schedule.use_by(jobs, weight).last_fall(most - weight[jobs], schedule.start[jobs])
                free[jobs] = np.maximum(free[jobs], release)
    return free


def usable_capacity(schedule: Schedule, site: Site, capacity: float) -> list[tuple[float, float]]:
    """Steps of the amount that was usable, from the first arrival on.

    Every strategy starts its oldest job once that fits. So where it waits long although it fits, and no start takes
    the use above some level, that level was the capacity. With no start at all, it was an outage.
    """
    start, free = schedule.start, _free_to_start(schedule, site)
    order = np.argsort(free, kind="stable")
    free = free[order]
    times = np.unique(np.concatenate([schedule.use.times, free, schedule.trace.submit[:1]]))
    lasts, times = np.diff(times), times[:-1]
    oldest = np.minimum(np.searchsorted(np.maximum.accumulate(start[order]), times, "right"), len(free) - 1)
    waits = (free[oldest] <= times) & (start[order][oldest] > times)
    needed = np.where(waits, schedule.use.at(times) + schedule.size[order][oldest], np.inf)
    reached = np.where(np.isin(times, start), np.maximum(schedule.use.at(times), 1e-3), 0)
    shortest = max(min(HOUR, lasts.sum() / 200), 2 * _REACTION)

    usable = np.full(len(times), capacity, float)
    lacking = schedule.peak < capacity and lasts[(needed > schedule.peak) & (needed <= capacity)].sum() >= shortest
    if lacking or schedule.peak > 1.05 * capacity:
        usable[:] = schedule.peak
    for ceiling in (_CEILINGS[1:] * usable[0]).tolist():
        bounds = np.concatenate([[-1], np.flatnonzero(reached > ceiling), [len(times)]])
        idle = np.concatenate([[0], np.cumsum(lasts * (needed <= usable))])
        for at in np.flatnonzero(idle[bounds[1:]] - idle[bounds[:-1] + 1] >= shortest).tolist():
            first, end = bounds[at] + 1, bounds[at + 1]
            level = reached[first:end].max()
            shown = first + np.flatnonzero(((needed > level) & (needed <= usable))[first:end])
            if len(shown):
                stretch = slice(shown[0], shown[-1] + 1)
                arrivals = np.diff(np.searchsorted(free, [times[shown[0]], times[shown[-1]] + lasts[shown[-1]]]))[0]
                least = max(shortest * (6 if level else 1), lasts[stretch].sum() / 5)
                if lasts[shown].sum() >= least and arrivals >= _FEWEST:
                    usable[stretch] = np.minimum(usable[stretch], level)
    steps = np.flatnonzero(np.diff(usable, prepend=-1))
    return list(zip(times[steps].tolist(), usable[steps].tolist(), strict=True))
