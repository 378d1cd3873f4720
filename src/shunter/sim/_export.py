"""A row for each job, for a spreadsheet or a data frame."""

import csv
from collections.abc import Mapping

import numpy as np

from shunter.model.wording import printable
from shunter.sim._compare import Outcome
from shunter.sim._readers import FilePath
from shunter.sim._result import Result

_FIGURES = ("size", "priority", "submit", "start", "end", "runtime", "wait", "recorded_wait", "evictions", "lost_work")
_ROWS_AT_ONCE = 50_000


def write_jobs_csv(results: Result | Mapping[str, Outcome], path: FilePath) -> None:
    """Write the per-job arrays of a result, or of each variant of a comparison."""
    named = not isinstance(results, Result)
    outcomes = {"": results} if isinstance(results, Result) else results
    # Excel needs the byte-order mark to take a file as UTF-8.
    with open(path, "w", encoding="utf-8-sig", newline="") as file:
        # A spreadsheet that splits at semicolons would find new cells in an unquoted name.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow([*["variant"] * named, "id", "queue", *_FIGURES])
        for name, result in outcomes.items():
            if not isinstance(result, Result):
                continue
            queue = np.array([_as_text(queue) for queue in result.queues.names], object)[result.queues.codes]
            variant = [_as_text(name)] * named
            for first in range(0, len(result), _ROWS_AT_ONCE):
                rows = slice(first, first + _ROWS_AT_ONCE)
                figures = [map(_as_number, np.round(getattr(result, field)[rows], 6).tolist()) for field in _FIGURES]
                columns = zip(map(_as_text, result.id[rows]), queue[rows], *figures, strict=True)
                writer.writerows((*variant, *row) for row in columns)


def _as_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _as_number(number: float) -> float | str:
    return "" if number != number else int(number) if number % 1 == 0 else number
