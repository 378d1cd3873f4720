"""Points in time, as dates in the usual spellings or as plain numbers."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from itertools import islice

import numpy as np

from shunter.errors import InvalidInputError
from shunter.sim._readers.bulk import AmbiguousCellError, plain_dates
from shunter.sim._readers.cells import Cells, ambiguous, unreadable
from shunter.sim._readers.table import SECONDS_IN, Column
from shunter.sim._trace import MAX_SECONDS, Floats, Texts, UnusableRowError

_EPOCH = datetime(1970, 1, 1)
_SERIAL_OF_EPOCH, _SERIAL_OF_2100 = 25_569, 73_051  # in a spreadsheet's count of days
_EPOCH_SECONDS_FROM = 5e8  # 1985: smaller numbers count from the start of the trace
_SAMPLE = 200

_NUMERIC_FORMATS = ("seconds", "milliseconds", "microseconds", "spreadsheet")
_ORDERS = ("day-first", "month-first")

_PAST_THE_HOUR = re.compile(r"(?<![\d:+-])(\d\d?):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?![\d:])")
_YEAR_LAST = re.compile(r"(?<![\w/.:-])(\d\d?)[-/. ](\d\d?)[-/. ](\d{4}|\d\d)(?![\d:])")


class Dates:
    """Reads a table's time columns as seconds. Dates without a zone are taken as UTC."""

    def __init__(self, cells: Cells, columns: Sequence[Column], *, always_dates: bool = False) -> None:
        """The first of `columns` shows whether the file has dates or numbers, which may count from its start."""
        self._cells, self._columns = cells, columns
        self._format = cells.table.source.date_format or ""
        self._pattern = self._format if "%" in self._format else None
        if self._format and not self._pattern and self._format not in (*_NUMERIC_FORMATS, *_ORDERS):
            raise InvalidInputError(
                f"--date-format: {self._format!r} is not one of {', '.join((*_ORDERS, *_NUMERIC_FORMATS))}, "
                "nor a pattern such as '%d/%m/%y %H:%M'"
            )
        self._hour = lru_cache(maxsize=2**15)(self._start_of_hour)
        sample = list(islice(filter(re.compile(r"\d").search, cells.texts(columns[:1])), _SAMPLE))
        numbers = [number for text in sample if (number := self._number_in(text)) is not None]
        dates = sum(self._number_in(text) is None and re.search(r"\d\D+\d", text) is not None for text in sample)
        self._numeric = self._format in _NUMERIC_FORMATS or (not self._pattern and len(numbers) > dates)
        in_range = bool(numbers) and all(_SERIAL_OF_EPOCH < number < _SERIAL_OF_2100 for number in numbers)
        doubtful = self._numeric and in_range and not self._format and not columns[0].unit
        self._may_be_serial = doubtful and (always_dates or any(number % 1 for number in numbers))
        note = f"{columns[0].name} is read as seconds. If it has a spreadsheet's days, give --date-format spreadsheet."
        self.notes = [note] if doubtful else []
        self.absolute = (
            not self._numeric
            or self._format == "spreadsheet"
            or min(numbers, default=0) * self._unit(columns[0]) > _EPOCH_SECONDS_FROM
        )

    def _number_in(self, text: str) -> float | None:
        try:
            return self._cells.number(self._columns[0], text)
        except UnusableRowError:
            return None
        except AmbiguousCellError:
            return 0.0  # A number all the same. The reader will report it with its line.

    def _unit(self, column: Column) -> float:
        return SECONDS_IN.get(self._format) or SECONDS_IN.get(column.unit or "", 1.0)

    def plain(self, column: Column, texts: Texts) -> Floats:
        """What `read` gives for the cells in the commonest spellings, and NaN for the others."""
        if not (self._numeric or self._pattern):
            return plain_dates(texts)
        if self._pattern or self._may_be_serial or self._format == "spreadsheet":
            return np.full(len(texts), np.nan)
        seconds = self._cells.plain_numbers(texts) * self._unit(column)
        return np.where(seconds < MAX_SECONDS, seconds, np.nan)

    def optional(self, column: Column | None, cells: Sequence[str]) -> float:
        """NaN where there is no such column, or no time in it."""
        try:
            return self.read(column, cells[column.index]) if column else math.nan
        except UnusableRowError:
            return math.nan

    def read(self, column: Column, text: str) -> float:
        if self._numeric:
            return self._from_number(column, text)
        text = text.strip()
        try:
            if self._pattern:
                moment = datetime.strptime(text, self._pattern)
            else:
                try:
                    moment = datetime.fromisoformat(text)
                except ValueError:
                    return self._from_words(column, text)
            return _seconds(moment)
        except (ValueError, ArithmeticError, re.error):
            raise unreadable(
                column, text, "a date that --date-format describes" if self._pattern else "a date"
            ) from None

    def _from_number(self, column: Column, text: str) -> float:
        number = self._cells.number(column, text)
        if self._format == "spreadsheet":
            return round((number - _SERIAL_OF_EPOCH) * 86400, 0)
        if self._may_be_serial:
            raise ambiguous(
                column, text, "may be seconds or a spreadsheet's date; give --date-format seconds or spreadsheet"
            )
        seconds = number * self._unit(column)
        if seconds >= MAX_SECONDS and not self._format and self.absolute:
            raise ambiguous(
                column, text, "is too large for seconds; give --date-format milliseconds, microseconds or a pattern"
            )
        return seconds

    def _from_words(self, column: Column, text: str) -> float:
        """dateutil takes 50 microseconds for a date, so it sees each hour only once."""
        if len(text) > 100 or not re.search(r"\d", text):
            raise ValueError(text)
        clock = _PAST_THE_HOUR.search(text)
        if clock is None:
            return self._hour(column, text)
        hour = self._hour(column, f"{text[: clock.end(1)]}:00{text[clock.end() :]}")
        return hour + (int(clock[2]) * 60 + float((clock[3] or "0").replace(",", ".")))

    def _start_of_hour(self, column: Column, text: str) -> float:
        from dateutil.parser import parse  # Most files never need it.

        text = _YEAR_LAST.sub(lambda day: self._year_first(column, day), text.upper())
        text = re.sub(r"(UTC|GMT)(?=[+-])", " ", text)  # dateutil would reverse the sign, as POSIX does.
        moment, again = (parse(text, default=day, tzinfos=_zone) for day in (_EPOCH, datetime(1972, 3, 3)))
        if moment != again or str(moment.year) not in text:  # It filled in or guessed a part.
            raise ValueError(text)
        return _seconds(moment)

    def _year_first(self, column: Column, day: re.Match[str]) -> str:
        first, second, year = map(int, day.groups())
        if year < 100:
            if self._format not in _ORDERS:
                raise ambiguous(
                    column, day[0], "has a two-digit year; give --date-format day-first, month-first or a pattern"
                )
            year += 1900 if year >= 69 else 2000
        if self._order is None:
            raise ambiguous(
                column, day[0], "may have the day or the month first; give --date-format day-first or month-first"
            )
        month, number = (second, first) if self._order == "day-first" else (first, second)
        return datetime(year, month, number).date().isoformat()

    @cached_property
    def _order(self) -> str | None:
        """The one order that every date in the file allows."""
        if self._format in _ORDERS:
            return self._format
        shown = set()
        for text in self._cells.texts(self._columns):
            if match := _YEAR_LAST.search(text):
                shown |= {order for order, day in zip(_ORDERS, match.groups(), strict=False) if int(day) > 12}
        return shown.pop() if len(shown) == 1 else None


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError(name)  # Such a name as CST means several zones.
    return offset


def _seconds(moment: datetime) -> float:
    return (moment - (_EPOCH.replace(tzinfo=UTC) if moment.tzinfo else _EPOCH)).total_seconds()
