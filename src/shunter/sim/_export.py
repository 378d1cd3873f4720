"""A row for each job, for a spreadsheet or a data frame."""

import csv
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunter.model.wording import printable
from shunter.sim._compare import Outcome
from shunter.sim._readers import FilePath
from shunter.sim._result import COLUMNS, Result

_ROWS_AT_ONCE = 50_000


def write_jobs_csv(results: Result | Mapping[str, Outcome], path: FilePath) -> None:
    """Write the per-job arrays of a result, or of each variant of a comparison."""
    named = not isinstance(results, Result)
    outcomes = {"": results} if isinstance(results, Result) else results
    # Excel needs the byte-order mark to take a file as UTF-8.
    with open(path, "w", encoding="utf-8-sig", newline="") as file:
        # A spreadsheet that splits at semicolons would find new cells in an unquoted name.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        tables = {name: result.columns() for name, result in outcomes.items() if isinstance(result, Result)}
        headings = max(tables.values(), key=len, default=COLUMNS)  # Only some variants may have forecasts.
        writer.writerow([*["variant"] * named, *headings])
        for name, table in tables.items():
            variant, blanks = [_as_text(name)] * named, [""] * (len(headings) - len(table))
            for first in range(0, len(table["id"]), _ROWS_AT_ONCE):
                columns = (_cells(column[first : first + _ROWS_AT_ONCE]) for column in table.values())
                writer.writerows((*variant, *row, *blanks) for row in zip(*columns, strict=True))


def _cells(column: NDArray[Any]) -> Iterator[float | str]:
    return map(_as_text, column) if column.dtype == object else map(_as_number, np.round(column, 6).tolist())


def _as_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _as_number(number: float) -> float | str:
    return "" if number != number else int(number) if number % 1 == 0 else number
