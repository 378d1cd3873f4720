"""Numbers, durations and sizes as people and spreadsheets write them.

A cell that can't be read costs its row. A cell that can be read in two ways is settled by the rest of the file or by an
option, or else stops the run.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from shunter.errors import InvalidInputError
from shunter.sim._readers.bulk import AmbiguousCellError, plain_numbers
from shunter.sim._readers.table import BYTES_IN, SECONDS_IN, Column, Table
from shunter.sim._trace import Floats, Texts, UnusableRowError

ABSENT = {"", "-", "--", "na", "n/a", "nan", "nat", "null", "(null)", "none", "unknown"}

_DIGIT_GROUPING = re.compile(r"(?<=\d)[ \xa0\u202f\u2009'\u2019](?=\d{3}(?!\d))")
_NEGATIVE = re.compile(r"\u2212(.+)|\((.+)\)|(.+)-")  # as typesetters and accountants write it
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_MARK = {
    ".": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?([eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][+-]?\d+)?"),
}
_CLOCK = re.compile(r"(?:(\d+)(?:-|\s*days?,?\s*))?(\d+)(?::(\d\d?))?(?::(\d\d?(?:[.,]\d+)?))?")
_AMOUNT_OF_UNIT = re.compile(r"(\d{1,20}(?:\.\d{1,20})?)\s*([a-z]{1,12})\s*")


def ambiguous(column: Column, text: str, doubt: str) -> AmbiguousCellError:
    return AmbiguousCellError(f"column {column.name!r}: {text.strip()[:60]!r} {doubt}")


def unreadable(column: Column, text: str, expected: str) -> UnusableRowError:
    if text.strip().lower() in ABSENT:
        return UnusableRowError(f"no value for {column.name}")
    return UnusableRowError(f"{column.name} is not {expected}", repr(text.strip()))


def seconds_of(text: str) -> float | None:
    """Read a duration with its units, such as '90s' or '1h 30m'."""
    text, at, seconds = text.strip().lower(), 0, 0.0
    while (match := _AMOUNT_OF_UNIT.match(text, at)) and match[2] in SECONDS_IN:
        at, seconds = match.end(), seconds + float(match[1]) * SECONDS_IN[match[2]]
    return seconds if text and at == len(text) else None


class Cells:
    """Reads the cells of one table. `numeric` are the columns that can show its decimal mark."""

    def __init__(self, table: Table, numeric: Sequence[Column]) -> None:
        self.table, self._numeric = table, numeric
        source = table.source
        if source.decimal not in (None, "point", "comma"):
            raise InvalidInputError(f"--decimal: {source.decimal!r} is neither point nor comma")
        if source.duration_unit not in (None, *SECONDS_IN):
            raise InvalidInputError(f"--duration-unit: {source.duration_unit!r} is not one of ms, s, min, h and d")

    def texts(self, columns: Sequence[Column]) -> Iterator[str]:
        """Every value of these columns, in a pass of its own over the file."""
        return (cells[column.index].strip() for _, cells in self.table.rows() for column in columns)

    def plain_numbers(self, texts: Texts) -> Floats:
        """What `number` gives for the cells that leave no doubt, and NaN for the others."""
        values, decimals = plain_numbers(texts)
        if (decimals == 3).any() and (self._decimal_mark or ("," if self.table.separator == ";" else ".")) != ".":
            values[decimals == 3] = np.nan
        return values

    def plain_durations(self, column: Column, texts: Texts) -> Floats:
        return self.plain_numbers(texts) * self._unit(column)

    def _unit(self, column: Column) -> float:
        return SECONDS_IN.get(column.unit or self.table.source.duration_unit or "", 1.0)

    def number(self, column: Column, text: str) -> float:
        try:
            value = float(text)
            # Three digits after a point may be thousands.
            if math.isfinite(value) and text.rstrip()[-4:-3] != "." and "_" not in text:
                return value
        except ValueError:
            pass
        digits = _DIGIT_GROUPING.sub("", unicodedata.normalize("NFKC", text).strip())
        if negative := _NEGATIVE.fullmatch(digits):
            digits = "-" + "".join(negative.groups(""))
        marks = _possible_marks(digits)
        if len(marks) == 2 and _EITHER_MARK.fullmatch(digits):
            if self._decimal_mark is None and ("," in digits or self.table.separator == ";"):
                raise ambiguous(
                    column, text, "may have a decimal mark or a thousands mark; give --decimal point or --decimal comma"
                )
            marks = [self._decimal_mark or "."]
        try:
            value = float(digits.replace("," if marks[0] == "." else ".", "").replace(",", "."))
        except (IndexError, ValueError):
            value = math.nan
        if not math.isfinite(value):
            raise unreadable(column, text, "a number")
        return value

    @cached_property
    def _decimal_mark(self) -> str | None:
        if self.table.source.decimal:
            return "." if self.table.source.decimal == "point" else ","
        for text in self.texts(self._numeric):
            if not text.isdecimal() and len(marks := _possible_marks(_DIGIT_GROUPING.sub("", text))) == 1:
                return marks[0]
        return None

    def duration(self, column: Column, text: str, *, slurm: bool = False) -> float:
        """Seconds, from a number, [D-]HH:MM:SS or the likes of 1h30m. Slurm's two-part times are MM:SS."""
        unit = self._unit(column)
        if text.isdecimal():  # as most are
            return float(text) * unit
        if ":" not in text:
            try:
                return self.number(column, text) * unit
            except UnusableRowError:
                if (seconds := seconds_of(text)) is not None:
                    return seconds
        match = _CLOCK.fullmatch(text.strip())
        if match is None:
            raise unreadable(column, text, "a duration")
        days, hours, minutes, rest = (float(part.replace(",", ".")) if part else 0.0 for part in match.groups())
        if match[1] or match[4]:
            return days * 86400 + hours * 3600 + minutes * 60 + rest
        if not slurm and self.table.source.duration_unit is None:
            raise ambiguous(column, text, "may be HH:MM or MM:SS; give the last part's unit, --duration-unit min or s")
        return (hours * 60 + minutes) * SECONDS_IN["s" if slurm else self.table.source.duration_unit or "s"]

    def memory(self, column: Column, text: str) -> float | None:
        """Bytes, or None if neither the value nor the column's name has a unit. K, M and G are powers of 1024."""
        text = text.strip().lower()
        digits = text.rstrip("kmgtpib ")
        unit = text[len(digits) :].strip() or column.unit
        return self.number(column, digits) * BYTES_IN[unit] if unit in BYTES_IN else None


def _possible_marks(digits: str) -> list[str]:
    return [mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(digits)]
