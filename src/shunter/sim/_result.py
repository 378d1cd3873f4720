"""What happened to each job, and the figures that follow from it."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunter.sim._trace import Floats, Ints, Labels, SkippedRows, ids_as_text

SLOWDOWN_BOUND = 10  # seconds: shorter jobs count as this long
COLUMNS = (
    "id", "queue", "size", "priority", "submit", "start", "end", "runtime", "wait", "recorded_wait", "evictions",
    "lost_work",
)  # fmt: skip
_SIZE_LIMITS = (0, 1, 4, 16, 64, 256)


@dataclass(frozen=True)
class Interruptions:
    """The runs that were cut short, in order."""

    job: Ints  # index into the result's arrays
    start: Floats
    end: Floats  # when the job gave up its quota
    lost_work: Floats
    reason: list[str]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result:
    """What `simulate` returns: arrays with an entry for each job that ran, in order of arrival.

    Times are seconds since `origin`. `columns()` has the arrays by name, and `summary()` the figures of `--json`.
    """

    id_source: NDArray[Any]  # what `id` is made from
    rows: Ints  # index into the trace's arrays
    size: Floats  # of `resource`
    priority: Ints
    submit: Floats
    start: Floats  # the first
    last_start: Floats
    end: Floats
    runtime: Floats  # as in the trace
    wait: Floats  # all of its time in the queue, after evictions too
    recorded_wait: Floats  # NaN where the trace has none
    evictions: Ints
    lost_work: Floats  # resource-seconds that it held to no purpose
    forecast_wait: Floats | None  # until the first start, as foreseen on arrival; NaN where it couldn't tell
    forecast_wait_p90: Floats | None

    queues: Labels
    quotas: list[float]  # the nominal quota of `resource` for each of `queues.names`
    interruptions: Interruptions
    trace: str
    resource: str
    capacity: float
    origin: float | None  # seconds since the epoch, if the trace has dates
    settings: dict[str, str]  # in words, for people
    skipped: SkippedRows
    notes: list[str]

    def __len__(self) -> int:
        return len(self.submit)

    def __repr__(self) -> str:
        return f"<Result of {len(self):,} jobs from {self.trace!r}>"

    @cached_property
    def id(self) -> NDArray[np.object_]:
        """The id of each job, as text."""
        return ids_as_text(self.id_source)

    @property
    def queue(self) -> NDArray[np.object_]:
        """The name of each job's ClusterQueue."""
        return np.array(self.queues.names, object)[self.queues.codes]

    def columns(self) -> dict[str, NDArray[Any]]:
        """A table with a row for each job, as in `pandas.DataFrame(result.columns())`."""
        forecasts = () if self.forecast_wait is None else ("forecast_wait", "forecast_wait_p90")
        return {name: getattr(self, name) for name in (*COLUMNS, *forecasts)}

    def by_queue(self) -> dict[str, Ints]:
        """The indexes of each queue's jobs."""
        return _grouped(self.queues)

    def by_size(self) -> dict[str, Ints]:
        """The indexes of the jobs in each range of sizes that has any."""
        ranges = [str(high) if high <= 1 else f"{low + 1}-{high}" for low, high in pairwise((-1, *_SIZE_LIMITS))]
        codes = np.searchsorted(_SIZE_LIMITS, self.size).astype(np.int64)
        groups = _grouped(Labels([*ranges, f"{_SIZE_LIMITS[-1] + 1}+"], codes))
        return {name: jobs for name, jobs in groups.items() if len(jobs)}

    def summary(self) -> dict[str, Any]:
        """The figures that `shunter simulate --json` prints."""
        response = self.end - self.submit
        makespan = float(self.end.max() - self.submit.min())
        totals = self._figures(slice(None))
        held, offered = totals["resourceSeconds"] + totals["lostWork"], self.capacity * makespan
        recorded = self.recorded_wait[~np.isnan(self.recorded_wait)]
        return {
            "trace": self.trace,
            "resource": self.resource,
            "capacity": _plain(self.capacity),
            **totals,
            "meanResponse": float(response.mean()),
            "meanBoundedSlowdown": float(np.maximum(1, response / np.maximum(self.runtime, SLOWDOWN_BOUND)).mean()),
            "meanRecordedWait": float(recorded.mean()) if len(recorded) else None,
            "makespan": _plain(makespan),
            "utilisation": held / offered if offered else 0.0,
            "evictionsByReason": dict(Counter(self.interruptions.reason)),
            "skipped": {reason: rows.count for reason, rows in self.skipped.items()},
            "skippedRows": [
                {"reason": reason, "count": rows.count, "firstLine": rows.first_line, "example": rows.example}
                for reason, rows in self.skipped.items()
            ],
            "queues": {
                name: {"quota": _plain(quota), **self._figures(jobs)}
                for (name, jobs), quota in zip(self.by_queue().items(), self.quotas, strict=True)
            },
            "sizes": {name: self._figures(jobs) for name, jobs in self.by_size().items()},
            **self._forecast_figures(),
            "settings": self.settings,
            "notes": self.notes,
        }

    def _forecast_figures(self) -> dict[str, Any]:
        """Only jobs that had to wait count: it is no feat to foresee the others."""
        if self.forecast_wait is None or self.forecast_wait_p90 is None:
            return {}
        wait = self.start - self.submit
        told = (wait > 0) & ~np.isnan(self.forecast_wait)
        figures = {
            "jobs": int(told.sum()),
            "unknown": int(((wait > 0) & ~told).sum()),
            "meanWait": float(wait[told].mean()) if told.any() else None,
            "meanError": float(np.abs(wait - self.forecast_wait)[told].mean()) if told.any() else None,
            "boundHeld": float((wait <= self.forecast_wait_p90)[told].mean()) if told.any() else None,
        }
        return {"forecast": figures}

    def _figures(self, jobs: Ints | slice) -> dict[str, Any]:
        count, evicted = len(wait := self.wait[jobs]), len(self.interruptions.job) > 0
        wait = wait if count else np.zeros(1)
        median, p95, longest = np.percentile(wait, [50, 95, 100]).tolist()
        return {
            "jobs": count,
            "meanWait": float(wait.mean()),
            "medianWait": median,
            "p95Wait": p95,
            "maxWait": longest,
            "resourceSeconds": _plain(float((self.size[jobs] * self.runtime[jobs]).sum())),
            "evictions": int(self.evictions[jobs].sum()) if evicted else 0,
            "lostWork": _plain(float(self.lost_work[jobs].sum())) if evicted else 0,
        }


def _grouped(labels: Labels) -> dict[str, Ints]:
    # NumPy sorts narrow integers in linear time.
    order = np.argsort(labels.codes.astype(np.min_scalar_type(len(labels.names))), kind="stable")
    starts = np.cumsum(np.bincount(labels.codes, minlength=len(labels.names)))[:-1]
    return dict(zip(labels.names, np.split(order, starts), strict=True))


def _plain(number: float) -> int | float:
    return int(number) if number % 1 == 0 else number
