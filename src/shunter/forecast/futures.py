"""Many imagined futures of one scheduler, and what they agree on."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunter._kernels.sim.delays import Delays
from shunter._kernels.sim.future import Future
from shunter._kernels.sim.loop import Jobs
from shunter._kernels.sim.run_times import RunTimes
from shunter.forecast.forks import Forks
from shunter.model.workloads import Workload
from shunter.scheduler import Scheduler

RUNS, _LEAST_RUNS = 19, 3
# The futures resemble the past more than the real one does. On the public logs, the time that 95% of them keep is kept
# about nine times in ten.
_BOUND_QUANTILE = 0.95
_LEAST_PAST = 20  # jobs; fewer are no pattern of arrivals
_DAY, _WEEK = 86400, 7 * 86400

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


class Columns(NamedTuple):
    """Every job that a forecast may meet: the past ones first, in order of submission."""

    likes: list[Workload]  # by kind, a workload with the queue and pod sets of its jobs
    kind: Ints
    priority: Ints
    submit: Floats
    limit: Floats  # NaN: none
    known: Floats  # the run time that the caller expects; NaN: none
    team: Ints


class Outlook(NamedTuple):
    """Times are infinite for a workload that doesn't start."""

    likely: list[float]
    bound: list[float]
    guessed: bool  # chance had a part in it
    blind: bool  # nothing tells when some workload that holds quota will end
    looped: bool  # the scheduler did not come to rest


class World(NamedTuple):
    future: Future
    fork: Scheduler | None
    objects: list[object]  # that the fork has


class Futures:
    """Learns from the jobs that finish, and runs forks of one scheduler."""

    def __init__(self, scheduler: Scheduler, columns: Columns, delays: Delays, plans_exactly: bool = False) -> None:
        """`plans_exactly` says that the scheduler is told true run times, which a forecast must not see."""
        self.job_of: dict[str, int] = {}  # The caller keeps it filled, for every key of the scheduler.
        self.stopped_at: dict[int, float] = {}  # by job: when a victim will have stopped, if not at once
        self._scheduler, self._submit = scheduler, columns.submit.tolist()
        jobs = Jobs(columns.likes, columns.kind, columns.priority, columns.submit, columns.limit)
        run_times = RunTimes(jobs, columns.known, _pools(columns))
        self.learn = run_times.learn
        self._new_future = partial(Future, run_times, self.job_of, self.stopped_at, delays, plans_exactly)
        self.spare: list[World] = []  # to be used again

    def outlook(
        self, now: float, keys: list[str], n_past: int, runs: int, seed: int, kept: list[World] | None = None
    ) -> Outlook:
        """When these waiting workloads start, if jobs like the first `n_past` keep arriving.

        The worlds go into `kept`, if there is such a list, for `follow`.
        """
        ends, forks = [], Forks(self._scheduler)
        for run, lag in enumerate(_lags(self._submit, n_past, now, runs)):
            future, used, objects = self.spare.pop() if self.spare else World(self._new_future(), None, [])
            fork = forks.make(used, objects)
            arrivals = range(bisect_right(self._submit, now - lag, 0, n_past), n_past)
            pace = (2 * run + 1) / runs - 1
            ends.append(_end(future, future.run(fork, now, keys, hash((seed, run)) % 2**64, pace, arrivals, lag)))
            (self.spare if kept is None else kept).append(World(future, fork, forks.objects))
            if not (future.guessed or lag):
                break
        return _outlook(ends)


def runs_within(work: int, n_workloads: int) -> int:
    """A long queue gets fewer runs: they cost more, and chance averages out over its jobs. Odd, for the median."""
    return min(max(work // max(n_workloads, 1) | 1, _LEAST_RUNS), RUNS)


def follow(worlds: Sequence[World], job: int) -> Outlook:
    """When a job starts that stands right behind the one that these worlds were last asked about."""
    return _outlook([_end(future, future.follow(job)) for future, _, _ in worlds])


def _end(future: Future, starts: list[float]) -> tuple[list[float], bool, bool, bool]:
    return starts, future.guessed, future.blind, future.looped


def _outlook(ends: Sequence[tuple[list[float], bool, bool, bool]]) -> Outlook:
    starts, *flags = zip(*ends, strict=True)
    ordered, n = [sorted(each) for each in zip(*starts, strict=True)], len(starts)
    bound = min(round(_BOUND_QUANTILE * (n + 1)), n) - 1
    return Outlook([each[n // 2] for each in ordered], [each[bound] for each in ordered], *map(any, flags))


def _lags(submit: Sequence[float], n_past: int, now: float, runs: int) -> list[float]:
    """How far back each run looks for its arrivals: to the same hour of an earlier week or day, if there is one."""
    if n_past < _LEAST_PAST:
        return [0] * runs
    first, last = submit[0], submit[n_past - 1]
    for period in (_WEEK, _DAY):
        if last - first >= 2 * period:
            least = 1 + math.floor((now - last) / period + 0.5)
            choices = math.floor((now - first) / period) - least + 1
            return [(least + run % choices) * period for run in range(runs)]
    return [now - first - (last - first) / 2 * run / runs for run in range(runs)]


def _pools(columns: Columns) -> Ints:
    """For each Likeness of kernels/sim/run_times.pxd, the first job that is alike in that way."""

    def first_with_same(values: NDArray[np.generic]) -> Ints:
        _, first, which = np.unique(values, return_index=True, return_inverse=True)
        return first[which]

    team, limit = first_with_same(columns.team), first_with_same(columns.limit)
    request = first_with_same(first_with_same(team * len(columns.likes) + columns.kind) * len(team) + limit)
    anyone = np.zeros_like(team)
    return np.column_stack([request, team, anyone, team, anyone])
