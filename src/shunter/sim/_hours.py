"""The hours of the week in which a site let its long jobs start, such as nights and weekends."""

from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from shunter.sim._site import HOUR, WEEK, lengths
from shunter.sim._trace import Floats, Trace

_SELDOM = 0.2  # An hour is closed if waiting jobs start in it at under this share of their usual rate.
_SWITCH_COST = 6.0  # in log-likelihood, of each opening and closing
_RULE_COST = 50.0
_USUAL_LIMITS = 6  # The commonest time limits are tried as the borders between classes of job.
_ROUND_LIMITS = (1, 2, 4, 8, 12, 16, 24, 48)  # hours, likewise
_FEWEST_WEEKS = 2


def opening_hours(trace: Trace, start: Floats) -> list[tuple[float, list[int]]]:
    """Up to three rules, as `Site.hours` has them."""
    if trace.submit[-1] - trace.submit[0] < _FEWEST_WEEKS * WEEK * HOUR:
        return []
    length = lengths(trace)
    limits, uses = np.unique(length, return_counts=True)
    borders = np.union1d(limits[np.argsort(-uses, kind="stable")[:_USUAL_LIMITS]], np.multiply(_ROUND_LIMITS, HOUR))
    started, expected = _starts_by_hour(trace, start, np.searchsorted(borders, length), len(borders) + 1)
    # A class is the jobs longer than one border, up to another or to the end.
    ends = range(len(borders) + 1)
    classes = {
        (low, high): _closed_hours(started[low + 1 : high + 1].sum(axis=0), expected[low + 1 : high + 1].sum(axis=0))
        for low, high in combinations(ends, 2)
    }
    choices = [[*pairwise((*lows, ends[-1]))] for count in range(4) for lows in combinations(ends[:-1], count)]
    best = max(choices, key=lambda choice: sum(classes[each][0] - _RULE_COST for each in choice))
    return [(float(borders[low]), np.flatnonzero(~classes[low, high][1]).tolist()) for low, high in best]


def _starts_by_hour(trace: Trace, start: Floats, group: NDArray[np.intp], groups: int) -> tuple[Floats, Floats]:
    """By group and hour of the week: the starts, and those to expect if a waiting job had the same chance at all hours.

    Hours in which nothing at all started don't count, so that an outage isn't taken for a rule.
    """
    arrival, began = (((trace.origin or 0) + times) // HOUR for times in (trace.submit, start))
    active = np.unique(began)
    hour_of_week = active.astype(np.int64) % WEEK
    started, expected = np.zeros((2, groups, WEEK))
    for each in np.unique(group).tolist():
        jobs = group == each
        starts = np.sort(began[jobs])
        waiting = np.searchsorted(arrival[jobs], active, "right") - np.searchsorted(starts, active)
        started[each] = np.bincount(starts.astype(np.int64) % WEEK, minlength=WEEK)
        expected[each] = np.bincount(hour_of_week, waiting, WEEK) * len(starts) / waiting.sum()
    return started, expected


def _closed_hours(started: Floats, expected: Floats) -> tuple[float, NDArray[np.bool_]]:
    """The likeliest closed hours if starts are Poisson, by Viterbi's method, and what they gain in log-likelihood."""
    closed = np.zeros(WEEK, bool)
    open_rate, closed_rate = 1.0, _SELDOM / 2
    for _ in range(3):
        evidence = (started * np.log(closed_rate / open_rate) + expected * (open_rate - closed_rate)).tolist()
        paths: list[tuple[float, tuple[bool, ...]]] = [(0.0, ()), (0.0, ())]  # the best that end open, and closed
        for gain in evidence:
            (if_open, opened), (if_closed, shut) = (
                max(paths[state], (paths[1 - state][0] - _SWITCH_COST, paths[1 - state][1])) for state in (0, 1)
            )
            paths = [(if_open, (*opened, False)), (if_closed + gain, (*shut, True))]
        closed = np.array(max(paths)[1])
        if not (expected[closed].any() and started[~closed].any()):
            return 0.0, np.zeros(WEEK, bool)
        open_rate = started[~closed].sum() / expected[~closed].sum()
        closed_rate = max(started[closed].sum(), 1) / expected[closed].sum()
        if closed_rate > _SELDOM * open_rate:
            return 0.0, np.zeros(WEEK, bool)
    gain = started[closed].sum() * np.log(closed_rate) + started[~closed].sum() * np.log(open_rate)
    return float(gain - _SWITCH_COST * np.count_nonzero(np.diff(closed))), closed
