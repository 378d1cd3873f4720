"""Searches for the least capacity that meets a target, and for the fairest split of it between teams.

Each searches on the earlier half of the jobs, and checks the answer on the later half.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from shunter.errors import InvalidInputError
from shunter.model.queues import ClusterQueue
from shunter.sim._cluster import apportion
from shunter.sim._engine import Progress
from shunter.sim._manifests import manifests_of
from shunter.sim._result import Result
from shunter.sim._timeline import Level
from shunter.sim._trace import Floats, Trace
from shunter.sim._trials import Settings, Trials
from shunter.sim.scenario import Scenario
from shunter.sim.units import format_duration, noun

_PROBES = 3  # capacities in a round. It doesn't depend on the workers, so that the answer doesn't either.
_AMPLE = 4  # times the most that the jobs could use at once, since a site may have only part of it usable
_ROUNDS = 12  # of moving quota
_FEWEST_JOBS = 10  # A smaller team's mean wait is luck.
_LISTED = 40


@dataclass(frozen=True)
class Answer:
    settings: dict[str, Any]  # to add to those of a run
    summary: dict[str, Any]
    lines: list[str]
    manifests: str | None  # None if the cluster came as objects, and not as files


def find(
    what: str,
    trace: Trace,
    settings: Settings,
    p95_under: float | None = None,
    workers: int | None = None,
    ray: bool = False,
    progress: Progress | None = None,
) -> Answer:
    """`what` is "capacity", which needs `p95_under`, or "quotas"."""
    scenario = Scenario().changed(settings)
    trials = Trials(trace, scenario, workers, ray, progress)
    if len(trials.earlier) == len(trace):
        raise InvalidInputError(
            f"--find: most jobs of {trace.name} arrive at its end, so it has no later half to check"
        )
    changes, summary, lines = _find_quotas(trials) if what == "quotas" else _find_capacity(trials, p95_under or 0)
    manifests = manifests_of(trace, scenario.changed(changes), lines[0])
    return Answer(changes, {"find": what, **summary, "runs": trials.runs}, lines, manifests)


_Found = tuple[dict[str, Any], dict[str, Any], list[str]]


def _p95(wait: Floats) -> float:
    return float(np.percentile(wait, 95)) if len(wait) else 0.0


def _find_capacity(trials: Trials, goal: float) -> _Found:
    trace, unit = trials.trace, f"{noun(trials.trace.resource)}s"
    size, submit = trace.amounts(trace.resource), trace.submit / trials.scenario.arrival_rate
    largest = max(math.ceil(size.max()), 1)
    ample = max(math.ceil(Level(submit, submit + trace.runtime, size).peak()), largest) * _AMPLE
    trials.expected_runs = round(_PROBES * math.log(ample, _PROBES + 1)) + 3

    def run_at(capacity: int) -> Result:
        return trials.results([trials.at_capacity(capacity)])[0]

    def worse_half(result: Result) -> float:
        later = trials.later(result)
        return max(_p95(result.wait[later]), _p95(result.wait[~later]), _p95(result.wait))

    with trials.working(trace):
        best = run_at(ample)
    if worse_half(best) >= goal:
        raise InvalidInputError(
            f"--find capacity: none keeps the p95 wait under {format_duration(goal)}. With {ample:,} {unit} it is "
            f"still {format_duration(worse_half(best))}, from delays, outages, limits, nodes or other resources"
            + ("; --calibrate alone shows those of the site" if trials.scenario.site else "")
        )
    # A cluster that is too small skips the largest jobs, and could win by that alone.
    earlier_jobs = int(np.count_nonzero(~trials.later(best)))
    with trials.working(trials.earlier):
        first = _least(trials, largest, ample, lambda result: len(result) >= earlier_jobs and _p95(result.wait) < goal)

    def holds(result: Result) -> bool:
        return len(result) >= len(best) and worse_half(result) < goal

    with trials.working(trace):
        checked = run_at(first)
        held, later_p95 = holds(checked), _p95(checked.wait[trials.later(checked)])
        trials.expected_runs += 0 if held else trials.runs
        capacity = first if held else _least(trials, first + 1, ample, holds)
    check = f"On the later half the p95 wait is then {format_duration(later_p95)}"
    lines = [
        f"{capacity:,} {unit} keep the p95 wait under {format_duration(goal)} in both halves of the log.",
        f"The earlier half needs {first:,}. {check}"
        + (", so the answer holds." if held else ", but the whole log misses the target, so the search went on."),
    ]
    summary = {"capacity": capacity, "earlierHalfCapacity": first, "laterHalfP95Wait": later_p95, "held": held}
    return trials.at_capacity(capacity), summary, lines


def _least(trials: Trials, low: int, high: int, meets: Callable[[Result], bool]) -> int:
    """`high` is known to meet the target. The answer does too, and one less doesn't, or is below `low`."""
    while low < high:
        probes = sorted({min(max(round(n), low), high - 1) for n in np.geomspace(low, high, _PROBES + 2)[1:-1]})
        outcomes = trials.run([trials.at_capacity(probe) for probe in probes])
        met = [isinstance(outcome, Result) and meets(outcome) for outcome in outcomes]
        high = probes[met.index(True)] if any(met) else high
        low = max((probe + 1 for probe in probes if probe < high), default=low)
    return high


def _find_quotas(trials: Trials) -> _Found:
    start: dict[str, int] = {}
    for owner, _, quota in trials.cluster.quotas(trials.resource):
        if isinstance(owner, ClusterQueue):
            start[owner.name] = start.get(owner.name, 0) + int(quota.nominal)
    if len(start) < 2 or not any(start.values()):
        raise InvalidInputError("--find quotas: it takes two queues with quota to split; choose teams with --queue-by")
    # The earlier half alone may make up another capacity.
    fixed = trials.at_capacity(round(trials.capacity)) if trials.cluster.made_up else {}
    trials.expected_runs = 4 * _ROUNDS + 5
    with trials.working(trials.earlier):
        search = _SplitSearch(trials, fixed, start)
        quotas = search.run()
    with trials.working(trials.trace):
        whole = trials.results([fixed | {"quotas": split} for split in (start, quotas)])
    earlier = [_worst(result) for result in (search.first, search.best)]
    later = [_worst(result, trials.later(result)) for result in whole]
    held = later[1][1] <= later[0][1] and len(whole[1]) >= len(whole[0])

    def change(before: tuple[str, float], after: tuple[str, float]) -> str:
        return f"from {format_duration(before[1])} ({before[0]}) to {format_duration(after[1])} ({after[0]})"

    ranked = sorted(quotas, key=lambda name: -quotas[name])
    lines = [
        "Quotas: "
        + ", ".join(f"{name} {quotas[name]:,}" for name in ranked[:_LISTED])
        + (f" and {len(ranked) - _LISTED:,} more." if ranked[_LISTED:] else "."),
        f"On the earlier half they take the worst team's mean wait {change(*earlier)}.",
        f"On the later half it goes {change(*later)}, so "
        + ("the answer holds." if held else "the answer does not hold there: the teams' demands have changed."),
    ]
    if quotas == start:
        lines[1:] = ["No other split that was tried lowers the worst team's mean wait on the earlier half."]
    if not trials.scenario.preemption and trials.cluster.made_up:
        lines.append("These queues borrow freely and never reclaim, so quotas matter little; see --preemption reclaim.")
    waits = {
        half: {"before": before[1], "after": after[1], "worstTeam": after[0]}
        for half, (before, after) in (("earlierHalf", earlier), ("laterHalf", later))
    }
    return fixed | {"quotas": quotas}, {"quotas": quotas, "worstMeanWait": waits, "held": held}, lines


def _mean_waits(result: Result, jobs: Any = slice(None)) -> dict[str, float]:
    """Of the teams with enough jobs to judge by, or else of all that have any."""
    codes, names = result.queues.codes[jobs], result.queues.names
    counts, sums = np.bincount(codes, minlength=len(names)), np.bincount(codes, result.wait[jobs], len(names))
    judged = counts >= (_FEWEST_JOBS if np.count_nonzero(counts >= _FEWEST_JOBS) > 1 else 1)
    return {names[code]: float(sums[code] / counts[code]) for code in np.flatnonzero(judged).tolist()}


def _worst(result: Result, jobs: Any = slice(None)) -> tuple[str, float]:
    return max(_mean_waits(result, jobs).items(), key=lambda team: team[1], default=("none", 0.0))


class _SplitSearch:
    """Moves quota from teams that wait little to the one that waits most, in smaller steps once that stops helping."""

    def __init__(self, trials: Trials, fixed: Settings, start: Mapping[str, int]) -> None:
        self._trials, self._fixed, self._split = trials, fixed, dict(start)
        self._tried = [self._split]
        self.first = self.best = trials.results([{**fixed, "quotas": start}])[0]
        jobs = self.first.by_queue()
        # A team that appears only later keeps its quota.
        self._work = {
            name: float((self.first.size * self.first.runtime)[jobs[name]].sum()) for name in start if len(jobs[name])
        }

    def run(self) -> dict[str, int]:
        self._try([self._in_proportion(self._work), self._in_proportion(dict.fromkeys(self._work, 1))])
        step = max(sum(self._split[name] for name in self._work) // 8, 1)
        for _ in range(_ROUNDS):
            waits = _mean_waits(self.best)
            if step and max(waits.values()) and not self._try(self._moves(waits, step)):
                step //= 2
        return self._split

    def _in_proportion(self, weights: Mapping[str, float]) -> dict[str, int]:
        if not any(weights.values()):
            return self._split
        amounts = apportion(sum(self._split[name] for name in weights), [*weights.values()])
        return self._split | dict(zip(weights, amounts, strict=True))

    def _moves(self, waits: Mapping[str, float], step: int) -> list[dict[str, int]]:
        split, worst = self._split, max(waits, key=waits.__getitem__)
        slack = {name: split[name] * (1 - waits.get(name, 0) / waits[worst]) for name in self._work}
        givers = sorted((name for name in slack if slack[name] > 0), key=lambda name: -slack[name])
        moves = []
        for group in [givers, *([name] for name in givers[:2])] if givers else ():
            asked = apportion(step, [slack[name] for name in group])
            left = {name: max(split[name] - amount, 0) for name, amount in zip(group, asked, strict=True)}
            moves.append(split | left | {worst: split[worst] + sum(split[name] - left[name] for name in group)})
        # Where several teams wait long, all of them gain at once.
        power, mean = 4 * step / sum(split.values()), sum(waits.values()) / len(waits)
        weights = {name: (split[name] + 0.5) * (0.1 + wait / mean) ** power for name, wait in waits.items()}
        return [*moves, self._in_proportion(weights)]

    def _try(self, splits: list[dict[str, int]]) -> bool:
        """Keep the best of them, if it is better than any so far."""
        known, before = len(self._tried), self.best
        self._tried.extend(split for split in splits if split not in self._tried)
        fresh = self._tried[known:]
        for split, outcome in zip(fresh, self._trials.run([{**self._fixed, "quotas": s} for s in fresh]), strict=True):
            if isinstance(outcome, Result) and _rank(outcome) < _rank(self.best):
                self._split, self.best = split, outcome
        return self.best is not before


def _rank(result: Result) -> tuple[int, list[float]]:
    """First run every job, then shorten the longest mean wait, then the next."""
    return -len(result), sorted(_mean_waits(result).values(), reverse=True)
