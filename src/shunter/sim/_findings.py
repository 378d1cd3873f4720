"""What a calibration found, as figures and in words."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from shunter.model.wording import counted
from shunter.sim._result import Result
from shunter.sim._site import WEEK, Site
from shunter.sim.fidelity import Fidelity
from shunter.sim.units import format_amount, format_duration, noun

SHORT_WAIT = 60.0  # seconds added to each wait, so that ratios of short ones count for little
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
        ratios = np.log2((result.wait + SHORT_WAIT) / (result.recorded_wait + SHORT_WAIT))[known]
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


def _hours_in_words(hours: Sequence[int]) -> list[str]:
    """Such as 'Mon 16:00-Tue 03:00', from Monday on."""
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
