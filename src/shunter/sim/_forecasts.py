"""A forecast for each job of a run as it arrives, from the past alone."""

import math
from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from shunter._kernels.sim.replay import job_key
from shunter.forecast.futures import RUNS, Columns, Futures
from shunter.sim._engine import Engine, Progress
from shunter.sim._trace import Floats, Ints

WORK_PER_ARRIVAL = 1000  # runs times workloads. A long queue gets fewer runs, and chance matters less to it.


class Forecasts(NamedTuple):
    """Seconds from submission to the first start, by job; NaN where it can't tell."""

    wait: Floats
    wait_p90: Floats


class _Margin:
    """What a bound must be multiplied by to hold nine times in ten, judging by those that have come due."""

    _REVISED_EVERY, _MEMORY = 50, 5000

    def __init__(self) -> None:
        self.factor, self._ratios, self._count = 1.0, deque[float](maxlen=self._MEMORY), 0

    def learn(self, bound: float, wait: float) -> None:
        self._ratios.append(wait / bound)
        self._count += 1
        if self._count % self._REVISED_EVERY == 0:
            self.factor = float(np.quantile(self._ratios, 0.9))


def run_with_forecasts(engine: Engine, team: Ints, exact: bool, seed: int, progress: Progress | None) -> Forecasts:
    """Run the engine to its end. Only with `exact` do the forecasts see the run time of a job that has not ended."""
    jobs, total = engine.jobs, len(engine.end)
    known = engine.remaining if exact else np.full(total, np.nan)
    columns = Columns(jobs.likes, jobs.kind, jobs.priority, jobs.submit, jobs.limit, known, team)
    futures = Futures(engine.scheduler, columns, engine.delays, plans_exactly=jobs.estimates == "exact")
    forecasts = Forecasts(np.full(total, np.nan), np.full(total, np.nan))
    margins = defaultdict[int, _Margin](_Margin)  # by the binary length of the number of runs
    promised: dict[int, tuple[_Margin, float]] = {}
    (starts, ends), n_cuts = engine.keep_journal(), 0
    instants, firsts = np.unique(jobs.submit, return_index=True)

    for now, first, last in zip(instants.tolist(), firsts.tolist(), [*firsts[1:].tolist(), total], strict=True):
        engine.run_until(now)
        futures.job_of.update((job_key(job), job) for job in range(first, last))
        futures.stopped_at.update((cut.job, cut.end) for cut in engine.interruptions[n_cuts:])
        n_cuts = len(engine.interruptions)
        for job in ends:
            futures.learn(job, jobs.runtime[job])
        for job, start in starts:
            if job >= first:
                forecasts.wait[job] = forecasts.wait_p90[job] = start - now
            elif job in promised:
                margin, bound = promised.pop(job)
                margin.learn(bound, start - jobs.submit[job])
        del starts[:], ends[:]

        waiting = [
            job for job in range(first, last) if math.isnan(forecasts.wait[job]) and job_key(job) in engine.scheduler
        ]
        if waiting:
            runs = min(WORK_PER_ARRIVAL * len(waiting) // len(engine.scheduler) | 1, RUNS)
            outlook = futures.outlook(now, [*map(job_key, waiting)], last, runs, hash((seed, first)))
            margin = margins[runs.bit_length()]
            for job, likely, bound in zip(waiting, outlook.likely, outlook.bound, strict=True):
                forecasts.wait[job] = likely - now
                forecasts.wait_p90[job] = max((bound - now) * (margin.factor if outlook.guessed else 1), likely - now)
                if outlook.guessed and now < bound < math.inf:
                    promised[job] = margin, bound - now
            if progress:
                progress(last, total)
    engine.run_until(math.inf)
    return Forecasts(*(np.where(np.isfinite(column), column, np.nan) for column in forecasts))
