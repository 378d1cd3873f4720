"""The variants that `--compare` and `--sweep` spell, and the choice among their outcomes."""

import re
import shlex
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from shunter.errors import InvalidInputError
from shunter.model.wording import show
from shunter.sim._compare import MAX_VARIANTS, Outcome
from shunter.sim._result import Result
from shunter.sim.scenario import setting_name

BASELINE = "baseline"

_NUMBER = r"(\d{1,15}(?:\.\d{1,9})?)"
_RANGE = re.compile(rf"(.*=)?{_NUMBER}\.\.{_NUMBER}(?::{_NUMBER})?")
_DEFAULT_STEPS = 8


def variants_of(comparisons: Sequence[str], sweep: str | None) -> dict[str, dict[str, Any]]:
    """The baseline and each comparison, at each value of the sweep."""
    compared: dict[str, dict[str, Any]] = {BASELINE: {}} | {text: _changes(text) for text in comparisons}
    if sweep is None:
        return compared
    name, values = _sweep(sweep)
    return {
        f"{label + ', ' if comparisons else ''}{name}={value}": changes | {setting_name(name): value}
        for label, changes in compared.items()
        for value in values
    }


def _changes(text: str) -> dict[str, Any]:
    try:
        words = shlex.split(text.replace("\\", "\\\\"))  # A backslash is part of a Windows path.
    except ValueError as error:
        raise InvalidInputError(f"--compare {show(text)}: {error}") from None
    if not words or not all("=" in word for word in words):
        raise InvalidInputError(f"--compare {show(text)}: expected the likes of 'strategy=backfill capacity=512'")
    changes: dict[str, Any] = {setting_name(name): value for name, value in (word.split("=", 1) for word in words)}
    return changes | {name: changes[name].split(",") for name in ("cluster", "nodes") if name in changes}


def _sweep(text: str) -> tuple[str, list[str]]:
    name, _, listed = text.partition("=")
    if not listed:
        raise InvalidInputError(f"--sweep {show(text)}: expected the likes of capacity=256,512 or capacity=256..768:64")
    return name.strip(), [value for item in listed.split(",") for value in _expanded(item.strip())]


def _expanded(item: str) -> list[str]:
    match = _RANGE.fullmatch(item)
    if match is None:
        return [item]
    first, last = Decimal(match[2]), Decimal(match[3])
    step = Decimal(match[4]) if match[4] else (last - first) / _DEFAULT_STEPS
    if not match[4] and first % 1 == last % 1 == 0 and step >= 1:
        step //= 1
    if step <= 0 or not 0 <= (last - first) / step < MAX_VARIANTS:
        raise InvalidInputError(f"--sweep: {item} must rise, in at most {MAX_VARIANTS} steps")
    values = (first + step * index for index in range(int((last - first) / step) + 1))
    return [f"{match[1] or ''}{value.normalize():f}" for value in values]


def first_within(outcomes: Mapping[str, Outcome], p95_wait: float) -> str | None:
    """The first variant whose p95 wait is under that, among those that ran as many jobs as any other.

    A cluster too small for the largest jobs skips them, and could win by that alone.
    """
    results = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Result)}
    most = max(map(len, results.values()), default=0)
    complete = (name for name, result in results.items() if len(result) == most)
    return next((name for name in complete if results[name].summary()["p95Wait"] < p95_wait), None)
