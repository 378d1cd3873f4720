"""Infers from a log what its site really had, so that what-ifs start from waits like the recorded ones.

The rules (delay, hours, team limits, strategy) are fitted to the earlier half of the jobs and judged on the later half.
The capacity over time is a record of events, not a rule, so it is read from the whole log.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from shunter.errors import InvalidInputError
from shunter.model.wording import counted
from shunter.sim._causes import Schedule, start_delay, usable_capacity, with_team_limits, with_varying_delay
from shunter.sim._engine import Progress
from shunter.sim._hours import opening_hours
from shunter.sim._result import Result
from shunter.sim._site import WEEK, Site
from shunter.sim._trace import Trace
from shunter.sim._trials import Settings, Trials
from shunter.sim.fidelity import Fidelity, fidelity_of
from shunter.sim.scenario import MAIN_RESOURCE, Scenario
from shunter.sim.units import format_amount, format_duration, noun

FEWEST_WAITS = 20  # recorded ones, in each half
_STRATEGIES = ("best-effort-fifo", "backfill", "strict-fifo")
_ABOUT_AS_GOOD = 0.05  # in misfit: about 5% further off in the mean or the p95
_BENEFIT_OF_DOUBT = 1.0  # likewise, for a cause that the schedule shows
_COST_OF_ONE_QUEUE = 0.5  # likewise: the output then says nothing about teams
_SHORT_WAIT = 60.0  # seconds added to each wait, so that ratios of short ones count for little
_LISTED = 5
_DAYS = ("Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed")  # from the epoch


@dataclass(frozen=True, kw_only=True)
class Calibration:
    settings: dict[str, Any]  # to add to those of a run
    result: Result  # of the whole log with them
    later: Fidelity  # on the half that the rules weren't fitted to
    later_unforeseen: Fidelity  # the same, without the changes of capacity in that half
    uncalibrated: Fidelity  # the same, with the user's settings alone

    @property
    def site(self) -> Site:
        site: Site = self.settings["site"]
        return site

    def capacity_spans(self) -> list[tuple[float, float, float]]:
        """From, until and the amount that was usable. Times are as in `result`."""
        steps = [*(self.site.usable or [(float(self.result.submit[0]), 1)]), (float(self.result.end.max()), 1)]
        return [
            (start, max(start, end), round(share * self.result.capacity))
            for (start, share), (end, _) in pairwise(steps)
        ]

    def usual_capacity(self) -> float:
        """The amount that was usable for the longest."""
        start, end, amount = np.array(self.capacity_spans()).T
        amounts, codes = np.unique(amount, return_inverse=True)
        return int(amounts[np.argmax(np.bincount(codes, end - start) * (amounts > 0))])

    def summary(self) -> dict[str, Any]:
        site, spans = self.site, self.capacity_spans()
        return {
            "capacity": self.usual_capacity(),
            "capacityOverTime": [{"from": start, "until": end, "capacity": amount} for start, end, amount in spans],
            "outages": [{"from": start, "until": end} for start, end, amount in spans if not amount],
            "origin": self.result.origin,
            "teamLimits": {"by": site.limit_by, "amount": dict(site.most_amount), "jobs": dict(site.most_jobs)},
            "hours": [{"longerThan": length, "open": _hours_in_words(hours)} for length, hours in site.hours],
            "startDelay": self._mean_delay(),
            "strategy": self.result.settings["strategy"],
            "oneQueue": "queue_by" in self.settings,
            "laterHalf": self.later.summary(),
            "laterHalfWithoutItsCapacityChanges": self.later_unforeseen.summary(),
            "laterHalfUncalibrated": self.uncalibrated.summary(),
            "unexplained": self._unexplained(),
        }

    def lines(self) -> list[str]:
        site, unit = self.site, f"{noun(self.result.resource)}s"
        limits = [f"{format_amount(most)} {unit} for {team}" for team, most in site.most_amount.items()]
        limits += [f"{counted(most, 'job')} for {team}" for team, most in site.most_jobs.items()]
        one_queue = ", with all teams in one queue (--queue-by keeps them apart)" * ("queue_by" in self.settings)
        spread = f" on average, up to {format_duration(site.delays[-1])}" if site.delays else ""
        findings = [
            *self._capacity_lines(unit),
            f"Most that each {site.limit_by} runs at once: {_some(limits)}." if limits else "Team limits: none found.",
            *(
                f"Jobs of over {format_duration(length)} start {_some(_hours_in_words(hours), 8)}{self._clock()}."
                for length, hours in site.hours
            ),
            f"Delay before a start: {format_duration(self._mean_delay())}{spread}.",
            f"Strategy: {self.result.settings['strategy']}{one_queue}.",
        ]
        checks = [f"Calibrated: {self.later.in_words()}."]
        if self.later_unforeseen != self.later:
            checks.append(f"Without that half's changes of capacity: {self.later_unforeseen.in_words()}.")
        checks.append(f"Uncalibrated: {self.uncalibrated.in_words()}.")
        return [
            "The log shows:",
            *(f"  {line}" for line in findings),
            f"On the later {self.later.jobs:,} jobs, to which the rules were not fitted:",
            *(f"  {line}" for line in checks),
            f"Unexplained: {self._unexplained()}",
        ]

    def _mean_delay(self) -> float:
        return float(np.mean(self.site.delays or [self.site.start_delay]))

    def _capacity_lines(self, unit: str) -> list[str]:
        usual, nominal = self.usual_capacity(), self.result.capacity
        spans = sorted(self.capacity_spans(), key=lambda span: span[0] - span[1])
        outages = [f"{format_duration(end - start)} from {self._when(start)}" for start, end, n in spans if not n]
        others = [
            f"{amount:,} for {format_duration(end - start)} from {self._when(start)}"
            for start, end, amount in spans
            if amount not in (0, usual)
        ]
        of = f" of the {format_amount(nominal)} stated" * (usual != nominal)
        return [
            f"Usable capacity: {usual:,} {unit}{of}" + (f"; at times {_some(others, 3)}." if others else "."),
            f"Outages: {_some(outages, 3) or 'none found'}.",
        ]

    def _when(self, time: float) -> str:
        if self.result.origin is None:
            return f"{format_duration(time)} into the log"
        return f"{datetime.fromtimestamp(self.result.origin + time, UTC):%Y-%m-%d %H:%M}"

    def _clock(self) -> str:
        return " (UTC)" if self.result.origin is not None else " (if the log's time 0 is Thursday 00:00)"

    def _unexplained(self) -> str:
        result = self.result
        known = ~np.isnan(result.recorded_wait)
        ratios = np.log2((result.wait + _SHORT_WAIT) / (result.recorded_wait + _SHORT_WAIT))[known]
        gap = np.nan_to_num(result.recorded_wait - result.wait)
        text = f"{np.mean(np.abs(ratios) > 1):.0%} of the jobs wait over twice or under half as long as recorded."
        if abs(gap.sum()) <= 0.05 * np.nansum(result.recorded_wait) + known.sum():
            return text
        size, jobs = max(result.by_size().items(), key=lambda group: gap[group[1]].sum() * gap.sum())
        return (
            f"{text} The mean is {format_duration(abs(gap.sum()) / known.sum())} too "
            f"{'low' if gap.sum() > 0 else 'high'}, mostly for jobs of size {size} "
            f"({format_duration(abs(gap[jobs].mean()))} each). Priorities, dependencies and reservations aren't fitted."
        )


def calibrate(
    trace: Trace,
    settings: Settings,
    *,
    keep_teams: bool = False,
    workers: int | None = None,
    ray: bool = False,
    progress: Progress | None = None,
) -> Calibration:
    """`settings` describe the site as it was. What they set is kept, and not fitted.

    Unless `keep_teams`, the teams share one queue if that fits far better.
    """
    trials = Trials(trace, Scenario().changed({**settings, "arrival_rate": 1}), workers, ray, progress)
    _check_waits(trials)
    scenario, whole = trials.scenario, Schedule(trace)
    found: dict[str, Any] = {}
    if trials.cluster.made_up and not trials.cluster.nodes:
        stated = trace.capacity or set(scenario.capacity) & {MAIN_RESOURCE, trace.resource}
        capacity = round(trials.capacity if stated else math.ceil(whole.peak))
        found = trials.at_capacity(capacity)
    else:
        capacity = round(trials.capacity)

    sites = _candidate_sites(Schedule(trials.earlier), whole, capacity)
    policies = _candidate_policies(trials, keep_teams)
    trials.expected_runs = len(policies) + len(sites) + 2
    with trials.working(trials.earlier):
        found |= _best(trials, [{**found, "site": sites[0], **policy} for policy in policies], _ABOUT_AS_GOOD)
        found |= _best(trials, [found | {"site": site} for site in sites], _BENEFIT_OF_DOUBT)
    site, halfway = found["site"], float(trials.earlier.submit[-1])
    unforeseen = replace(site, usable=_until(site.usable, halfway))
    with trials.working(trace):
        results = trials.results([found, {}, *[found | {"site": unforeseen}] * (unforeseen != site)])
    later = [fidelity_of(result, np.nextafter(halfway, math.inf)) for result in results]
    if not (later[0] and later[1] and later[-1]):
        raise InvalidInputError("--calibrate: no job of the log's later half can run on this cluster")
    return Calibration(
        settings=found,
        result=results[0],
        later=later[0],
        uncalibrated=later[1],
        later_unforeseen=later[-1] if unforeseen != site else later[0],
    )


def _check_waits(trials: Trials) -> None:
    known, half = ~np.isnan(trials.trace.recorded_wait), len(trials.earlier)
    if known.mean() < 0.5 or min(known[:half].sum(), known[half:].sum()) < FEWEST_WAITS:
        raise InvalidInputError(
            f"--calibrate: {known.sum():,} of the {len(known):,} jobs in {trials.trace.name} have a recorded wait. "
            f"It takes one for most jobs, and for {FEWEST_WAITS} in each half of the log. Export start times too, "
            "or name their column with --map start=COLUMN or --map wait=COLUMN"
        )


def _candidate_sites(earlier: Schedule, whole: Schedule, capacity: int) -> list[Site]:
    """With every cause that the schedule suggests, and then with each left out, in case it is a false one."""

    def completed(site: Site) -> Site:
        steps = [(time, amount / capacity) for time, amount in usable_capacity(whole, site, capacity)]
        site = replace(site, usable=steps if any(share != 1 for _, share in steps) else ())
        return with_varying_delay(earlier, site)

    delayed = Site(start_delay=start_delay(earlier))
    timed = replace(delayed, hours=tuple(opening_hours(earlier.trace, earlier.start)))
    full = completed(with_team_limits(earlier, timed))
    return [
        full,
        *([completed(with_team_limits(earlier, delayed))] if full.hours else ()),
        *([completed(timed)] if full.limit_by else ()),
        *([replace(full, usable=_only_outages(full.usable))] if len({share for _, share in full.usable}) > 2 else ()),
    ]


def _only_outages(usable: Sequence[tuple[float, float]]) -> Sequence[tuple[float, float]]:
    most = max(share for _, share in usable)
    return [(next(steps)[0], most * is_up) for is_up, steps in groupby(usable, lambda step: step[1] > 0)]


def _until(usable: Sequence[tuple[float, float]], time: float) -> Sequence[tuple[float, float]]:
    """The steps up to that time, and then the full capacity."""
    if all(start <= time for start, _ in usable):
        return usable
    most = max(share for _, share in usable)
    return [*(step for step in usable if step[0] < time), (max(time, usable[0][0]), most)]


def _candidate_policies(trials: Trials, keep_teams: bool) -> list[Settings]:
    scenario, cluster = trials.scenario, trials.cluster
    if not cluster.made_up:
        return [{}]
    strategies: list[dict[str, str]] = [{}] if scenario.strategy else [{"strategy": name} for name in _STRATEGIES]
    # Most batch systems keep one order for all teams.
    is_about_teams = scenario.queue_by or scenario.queue_map or scenario.fair_sharing or scenario.preemption
    if keep_teams or is_about_teams or scenario.shares != "equal" or len(cluster.teams.names) == 1:
        return [*strategies]
    return [*strategies, *(strategy | {"queue_by": "none"} for strategy in strategies)]


def _best(trials: Trials, candidates: Sequence[Settings], margin: float) -> Settings:
    """The first whose misfit is within `margin` of the least."""
    if len(candidates) == 1:
        return candidates[0]
    outcomes = zip(candidates, trials.run(candidates), strict=True)
    misfits = [_misfit(outcome) + _COST_OF_ONE_QUEUE * ("queue_by" in each) for each, outcome in outcomes]
    return next(each for each, misfit in zip(candidates, misfits, strict=True) if misfit <= min(misfits) + margin)


def _misfit(outcome: Result | Exception) -> float:
    """Logarithms of ratios: for the mean, for the p95, and job by job, which tells strategies apart best."""
    if not isinstance(outcome, Result) or not (fidelity := fidelity_of(outcome)):
        return math.inf
    pairs = np.array([fidelity.mean, fidelity.p95]) + _SHORT_WAIT
    by_job = np.log((outcome.wait + _SHORT_WAIT) / (outcome.recorded_wait + _SHORT_WAIT))
    return float(np.abs(np.log(pairs[:, 0] / pairs[:, 1])).sum() + np.nanmean(np.abs(by_job)))


def _hours_in_words(hours: Sequence[int]) -> list[str]:
    """Such as 'Mon 16-Tue 03 h', from Monday on."""
    closed = [hour for hour in range(4 * 24, 4 * 24 + WEEK) if hour % WEEK not in hours]
    if not closed:
        return ["at any time"]
    spans = []
    for is_open, run in groupby(range(closed[0], closed[0] + WEEK), lambda hour: hour % WEEK in hours):
        first, *rest = run
        if is_open:
            (day, start), (last_day, end) = divmod(first, 24), divmod(first + len(rest), 24)
            until = f"{_DAYS[last_day % 7]} " * (last_day != day)
            spans.append(f"{_DAYS[day % 7]} {start:02}:00-{until}{end + 1:02}:00")
    return spans


def _some(items: Sequence[str], most: int = _LISTED) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")
