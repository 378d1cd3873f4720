"""Points in time, as dates in the usual spellings or as plain numbers."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice

from shunter.errors import InvalidInputError
from shunter.sim._readers.cells import AmbiguousCellError, Cells, unreadable
from shunter.sim._readers.table import SECONDS_IN, Column
from shunter.sim._trace import MAX_SECONDS, UnusableRowError

_EPOCH = datetime(1970, 1, 1)
_SERIAL_OF_EPOCH, _SERIAL_OF_2100 = 25_569, 73_051  # in a spreadsheet's count of days
_EPOCH_SECONDS_FROM = 5e8  # 1985: smaller numbers count from the start of the trace
_SAMPLE = 200

_NUMERIC_FORMATS = ("seconds", "milliseconds", "microseconds", "spreadsheet")
_ORDERS = ("day-first", "month-first")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_TIME_OF_DAY = re.compile(
    r"(?<![\d:+-])(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])m)?\s*(?:z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?"
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(?!\d)")
_DAY_AND_NAME = re.compile(r"(?:[a-z]{3,9},? )?(\d\d?)[-. ]+([a-z]{3})[a-z]*[-., ]+(\d{4})")
_NAME_AND_DAY = re.compile(r"(?:[a-z]{3,9},? )?([a-z]{3})[a-z]*[. ]+(\d\d?)[, ]+(\d{4})")


class Dates:
    """Reads a table's time columns as seconds. Dates without a zone are taken as UTC."""

    def __init__(self, cells: Cells, columns: Sequence[Column]) -> None:
        """The first of `columns` shows whether the file has dates or numbers."""
        self._cells, self._columns = cells, columns
        self._format = cells.table.source.date_format or ""
        self._pattern = self._format if "%" in self._format else None
        if self._format and not self._pattern and self._format not in (*_NUMERIC_FORMATS, *_ORDERS):
            raise InvalidInputError(
                f"--date-format: {self._format!r} is not one of {', '.join((*_ORDERS, *_NUMERIC_FORMATS))}, "
                "nor a pattern such as '%d/%m/%y %H:%M'"
            )
        self._midnights: dict[str, float] = {}
        sample = [text for text in islice(cells.texts(columns[:1]), _SAMPLE) if re.search(r"\d", text)]
        numbers = [number for text in sample if (number := self._number_in(text)) is not None]
        self._numeric = self._format in _NUMERIC_FORMATS or (not self._pattern and 2 * len(numbers) > len(sample))
        self._may_be_serial = (
            not self._format
            and not columns[0].unit
            and all(_SERIAL_OF_EPOCH < number < _SERIAL_OF_2100 for number in numbers)
            and any(number % 1 for number in numbers)
        )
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
                    return self._from_words(column, text.lower())
            return (moment - (_EPOCH.replace(tzinfo=UTC) if moment.tzinfo else _EPOCH)).total_seconds()
        except (ValueError, re.error):
            raise unreadable(
                column, text, "a date that --date-format describes" if self._pattern else "a date"
            ) from None

    def _from_number(self, column: Column, text: str) -> float:
        number = self._cells.number(column, text)
        if self._format == "spreadsheet":
            return round((number - _SERIAL_OF_EPOCH) * 86400, 0)
        if self._may_be_serial:
            raise AmbiguousCellError(
                column, text, "may be seconds or a spreadsheet's date; give --date-format seconds or spreadsheet"
            )
        seconds = number * self._unit(column)
        if seconds >= MAX_SECONDS and not self._format and self.absolute:
            raise AmbiguousCellError(
                column, text, "is too large for seconds; give --date-format milliseconds, microseconds or a pattern"
            )
        return seconds

    def _from_words(self, column: Column, text: str) -> float:
        seconds, day = 0.0, text[:100]
        if time := _TIME_OF_DAY.search(day):
            hour, minute, second, half, sign, zone_hours, zone_minutes = time.groups("")
            if int(hour) > (12 if half else 24) or int(minute) > 59:
                raise ValueError(text)
            seconds = (int(hour) % 12 + 12 * (half == "p") if half else int(hour)) * 3600 + int(minute) * 60
            seconds += float(second.replace(",", ".") or 0)
            if sign:
                seconds -= int(sign + "1") * (int(zone_hours) * 3600 + int(zone_minutes or 0) * 60)
            day = f"{day[: time.start()].rstrip('t, ')} {day[time.end() :].strip()}".strip()
        if day not in self._midnights:
            self._midnights[day] = (datetime(*self._calendar_day(column, day)) - _EPOCH).total_seconds()
        return self._midnights[day] + seconds

    def _calendar_day(self, column: Column, day: str) -> tuple[int, int, int]:
        if match := _YEAR_FIRST.fullmatch(day):
            return int(match[1]), int(match[2]), int(match[3])
        if match := _DAY_AND_NAME.fullmatch(day):
            return int(match[3]), _MONTHS.index(match[2]) + 1, int(match[1])
        if match := _NAME_AND_DAY.fullmatch(day):
            return int(match[3]), _MONTHS.index(match[1]) + 1, int(match[2])
        match = _YEAR_LAST.fullmatch(day)
        if match is None:
            raise ValueError(day)
        first, second, year = map(int, match.groups())
        if year < 100:
            if self._format not in _ORDERS:
                raise AmbiguousCellError(
                    column, day, "has a two-digit year; give --date-format day-first, month-first or a pattern"
                )
            year += 1900 if year >= 69 else 2000
        if self._order is None:
            raise AmbiguousCellError(
                column, day, "may have the day or the month first; give --date-format day-first or month-first"
            )
        return (year, second, first) if self._order == "day-first" else (year, first, second)

    @cached_property
    def _order(self) -> str | None:
        """The one order that every date in the file allows."""
        if self._format in _ORDERS:
            return self._format
        shown = set()
        for text in self._cells.texts(self._columns):
            if match := _YEAR_LAST.match(text):
                shown |= {order for order, day in zip(_ORDERS, match.groups(), strict=False) if int(day) > 12}
        return shown.pop() if len(shown) == 1 else None
