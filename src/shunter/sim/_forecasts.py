"""A forecast for each job of a run as it arrives, from the past alone."""

import math
from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from shunter._kernels.sim.replay import job_key
from shunter.forecast.futures import RUNS, Columns, Futures, Outlook, World, follow, runs_within
from shunter.sim._engine import Engine, Progress
from shunter.sim._trace import Floats, Ints

WORK_PER_ARRIVAL = 1000  # runs times workloads
FRESH = 0.02  # Worlds serve a burst of like jobs for this share of the wait that they foresee.


class Forecasts(NamedTuple):
    """Seconds from submission to the first start, by job; NaN where it can't tell."""

    wait: Floats
    wait_p90: Floats


class _Margin:
    """What a bound must be multiplied by to hold nine times in ten, judging by those that have come due."""

    _REVISED_EVERY, _MEMORY = 50, 20_000

    def __init__(self) -> None:
        self.factor, self._ratios, self._count = 1.0, deque[float](maxlen=self._MEMORY), 0

    def learn(self, bound: float, wait: float) -> None:
        self._ratios.append(wait / bound)
        self._count += 1
        if self._count % self._REVISED_EVERY == 0:
            self.factor = float(np.quantile(self._ratios, 0.9))


class _Burst(NamedTuple):
    worlds: list[World]
    until: float


class Forecaster:
    """Runs an engine to its end. Only with `exact` does a forecast see the run time of a job that has not ended."""

    def __init__(self, engine: Engine, team: Ints, exact: bool, seed: int) -> None:
        jobs, total = engine.jobs, len(engine.end)
        known = engine.remaining if exact else np.full(total, np.nan)
        columns = Columns(jobs.likes, jobs.kind, jobs.priority, jobs.submit, jobs.limit, known, team)
        self._engine, self._team, self._exact, self._seed = engine, team, exact, seed
        self._futures = Futures(engine.scheduler, columns, engine.delays, plans_exactly=jobs.estimates == "exact")
        self._forecasts = Forecasts(np.full(total, np.nan), np.full(total, np.nan))
        self._starts, self._ends = engine.keep_journal()
        self._n_interruptions = 0
        self._margins = defaultdict[int, _Margin](_Margin)  # by the binary length of the number of runs
        self._promised: dict[int, tuple[_Margin, float]] = {}  # by job, with its bound before the margin
        self._bursts: dict[tuple[float, ...], _Burst] = {}  # by what their jobs have in common

    def run(self, progress: Progress | None) -> Forecasts:
        engine, total = self._engine, len(self._engine.end)
        instants, firsts = (column.tolist() for column in np.unique(engine.jobs.submit, return_index=True))
        for now, first, last in zip(instants, firsts, [*firsts[1:], total], strict=True):
            engine.run_until(now)
            arrivals = range(first, last)
            self._catch_up(now, arrivals)
            unstarted = (job for job in arrivals if math.isnan(self._forecasts.wait[job]))
            if waiting := [job for job in unstarted if job_key(job) in engine.scheduler]:
                self._forecast(now, waiting, last)
                if progress:
                    progress(last, total)
        engine.run_until(math.inf)
        return Forecasts(*(np.where(np.isfinite(column), column, np.nan) for column in self._forecasts))

    def _catch_up(self, now: float, arrivals: range) -> None:
        futures, jobs, cuts = self._futures, self._engine.jobs, self._engine.interruptions
        futures.job_of.update((job_key(job), job) for job in arrivals)
        futures.stopped_at.update((cut.job, cut.end) for cut in cuts[self._n_interruptions :])
        self._n_interruptions = len(cuts)
        for job in self._ends:
            futures.learn(job, jobs.runtime[job])
        for job, start in self._starts:
            if job in arrivals:
                self._forecasts.wait[job] = self._forecasts.wait_p90[job] = start - now
            elif job in self._promised:
                margin, bound = self._promised.pop(job)
                margin.learn(bound, start - jobs.submit[job])
        del self._starts[:], self._ends[:]

    def _forecast(self, now: float, waiting: list[int], n_past: int) -> None:
        for likeness in [likeness for likeness, burst in self._bursts.items() if burst.until < now]:
            self._futures.spare += self._bursts.pop(likeness).worlds
        others = []
        for job in waiting:
            if burst := self._bursts.get(self._likeness(job)):
                self._record(now, [job], follow(burst.worlds, job), len(burst.worlds))
            else:
                others.append(job)
        if not others:
            return
        runs = runs_within(WORK_PER_ARRIVAL * len(others), len(self._engine.scheduler))
        likeness, *unlike = {self._likeness(job) for job in others}
        kept: list[World] | None = None if runs == RUNS or unlike or self._exact else []
        outlook = self._futures.outlook(now, [*map(job_key, others)], n_past, runs, hash((self._seed, others[0])), kept)
        self._record(now, others, outlook, runs)
        if kept:
            earliest = min(world.future.now for world in kept)
            self._bursts[likeness] = _Burst(kept, now + FRESH * (earliest - now))

    def _likeness(self, job: int) -> tuple[float, ...]:
        """Jobs that agree in this start in the order that they came."""
        jobs = self._engine.jobs
        limit = jobs.limit.item(job)
        return jobs.kind.item(job), jobs.priority.item(job), self._team.item(job), 0 if math.isnan(limit) else limit

    def _record(self, now: float, jobs: list[int], outlook: Outlook, runs: int) -> None:
        margin = self._margins[runs.bit_length()]
        for job, likely, bound in zip(jobs, outlook.likely, outlook.bound, strict=True):
            self._forecasts.wait[job] = likely - now
            self._forecasts.wait_p90[job] = max((bound - now) * (margin.factor if outlook.guessed else 1), likely - now)
            if outlook.guessed and now < bound < math.inf:
                self._promised[job] = margin, bound - now
