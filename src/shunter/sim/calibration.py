"""Infers from a log what its site really had, so that what-ifs start from waits like the recorded ones.

The rules (delay, hours, team limits, strategy) are fitted to the earlier half of the jobs and judged on the later half.
The capacity over time is a record of events, not a rule, so it is read from the whole log.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from shunter.errors import InvalidInputError
from shunter.sim._causes import Schedule, start_delay, usable_capacity, with_team_limits, with_varying_delay
from shunter.sim._engine import Progress
from shunter.sim._findings import SHORT_WAIT, Calibration
from shunter.sim._hours import opening_hours
from shunter.sim._result import Result
from shunter.sim._site import Site
from shunter.sim._trace import Trace
from shunter.sim._trials import Settings, Trials
from shunter.sim.fidelity import fidelity_of
from shunter.sim.scenario import MAIN_RESOURCE, Scenario

FEWEST_WAITS = 20  # recorded ones, in each half
_STRATEGIES = ("best-effort-fifo", "backfill", "strict-fifo")
_ABOUT_AS_GOOD = 0.05  # in misfit: about 5% further off in the mean or the p95
_BENEFIT_OF_DOUBT = 1.0  # likewise, for a cause that the schedule shows
_COST_OF_ONE_QUEUE = 0.5  # likewise: the output then says nothing about teams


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
    pairs = np.array([fidelity.mean, fidelity.p95]) + SHORT_WAIT
    by_job = np.log((outcome.wait + SHORT_WAIT) / (outcome.recorded_wait + SHORT_WAIT))
    return float(np.abs(np.log(pairs[:, 0] / pairs[:, 1])).sum() + np.nanmean(np.abs(by_job)))
