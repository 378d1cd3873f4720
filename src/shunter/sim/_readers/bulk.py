"""Many rows at a time, as NumPy columns of text.

Only what is plain is done in bulk: a line with the right number of cells, a number in bare digits, an ISO date. Every
other line or cell goes to the code that knows the other spellings and the errors, once for each distinct text.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from shunter.errors import InvalidInputError
from shunter.sim._trace import Floats, Ints, Labels, SkippedRows, Texts, UnusableRowError, ids_as_text

T = TypeVar("T")
Mask = NDArray[np.bool_]
Record = tuple[int, list[str]]
"""A line number and the cells of its row."""

ROWS_AT_ONCE = 2**14
_WIDEST = 64  # bytes of a cell in a column of one width
_FIRST_BYTES = np.tri(_WIDEST + 1, _WIDEST, -1, np.uint8)  # Row n has n ones.
_EXACT_DIGITS = 15  # A float holds every whole number of this many.
_NEWLINE, _SPACE, _QUOTE, _MINUS, _POINT, _ZERO = b'\n "-.0'
_ISO_DATE = b"0000-00-00T00:00:00"
_FIRST_DAYS = np.arange("1970-01", "2200-02", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int64)
_ISO_ENDING = re.compile(r"(?:\.(\d{1,9}))?(?:Z|([+-])([01]\d):?([0-5]\d))?", re.ASCII)


class AmbiguousCellError(Exception):
    """A value has two readings. The message says which option settles it; the reader adds the line."""


class Rows:
    """Some columns of some rows. A row is skipped for the first fault found in it, and then read no further."""

    def __init__(self, line: Ints, cells: dict[int, Texts], skipped: SkippedRows) -> None:
        self.line, self.cells, self._skipped = line, cells, skipped
        self._usable = np.ones(len(line), bool)

    def usable(self) -> slice | Mask:
        return slice(None) if self._usable.all() else self._usable.copy()

    def refuse(self, faulty: Mask, reason: str) -> None:
        if len(lines := self.line[faulty & self._usable]):
            self._skipped.add(reason, int(lines[0]), count=len(lines))
            self._usable &= ~faulty

    def labels(self, index: int) -> Labels:
        """A column of the usable rows."""
        return Labels(*_distinct(self.cells[index][self.usable()]))

    def read(
        self, indexes: Sequence[int], read: Callable[..., T], among: Mask | None = None, optional: bool = False
    ) -> tuple[list[T], Ints]:
        """Call `read` with each distinct set of cells in these columns. Returns its results, and each row's index
        into them, or -1. A row for which it raises UnusableRowError is skipped, unless the cells are `optional`.
        """
        rows = np.flatnonzero(self._usable if among is None else self._usable & among)
        arguments, codes = _distinct_rows([self.cells[index][rows] for index in indexes])
        results: list[T] = []
        errors: dict[int, Exception] = {}
        places = np.full(len(arguments), -1)
        for code, texts in enumerate(arguments):
            try:
                results.append(read(*texts))
                places[code] = len(results) - 1
            except (UnusableRowError, AmbiguousCellError) as error:
                errors[code] = error
        place = np.full(len(self.line), -1)
        place[rows] = places[codes]
        failed = place[rows] < 0
        for row, code in zip(rows[failed].tolist(), codes[failed].tolist(), strict=True):
            if not isinstance(fault := errors[code], UnusableRowError):
                raise InvalidInputError(f"line {self.line[row]}, {fault}")
            if not optional:
                self._skipped.add(fault.reason, int(self.line[row]), fault.value)
                self._usable[row] = False
        return results, place

    def numbers(
        self, index: int, plain: Callable[[Texts], Floats], read: Callable[[str], float], optional: bool = False
    ) -> Floats:
        """A column by `plain`, and by `read` where that gives NaN."""
        values = plain(self.cells[index])
        if (others := np.isnan(values)).any():
            results, place = self.read([index], read, others, optional)
            values[others] = np.array([*results, math.nan])[place[others]]
        return values


class Block:
    """Whole lines of text, cut at each separator or, if that is None, at each run of blanks."""

    def __init__(self, first_line: int, text: str, separator: str | None, width: int) -> None:
        self._first_line, self._width = first_line, width
        self._text = text.encode(errors="replace").removesuffix(b"\n") + b"\n"
        self._bytes = data = np.frombuffer(self._text + bytes(_WIDEST), np.uint8)
        self._line_ends = np.flatnonzero(data == _NEWLINE)
        self.needs_parser = False
        """There are quotes that may hide a separator or a line break."""
        if separator is None:
            edges = np.flatnonzero(np.diff(data > _SPACE, prepend=False))
            self._starts, self._ends = edges[::2], edges[1::2]
        else:
            self._ends = np.flatnonzero((data == ord(separator)) | (data == _NEWLINE))
            self._starts = np.concatenate([[0], self._ends[:-1] + 1])
        self._cells_before = np.searchsorted(self._starts, np.concatenate([[0], self._line_ends + 1]))
        self._padded = separator is not None and (" " in text or "\t" in text)
        if separator is not None and '"' in text:
            quoted = (data[self._starts] == _QUOTE) & (data[self._ends - 1] == _QUOTE) & (self._ends > self._starts + 1)
            self.needs_parser = text.count('"') != 2 * np.count_nonzero(quoted)
            self._starts, self._ends = self._starts + quoted, self._ends - quoted

    def rows(
        self, indexes: Sequence[int], skipped: SkippedRows, *, unless_first_in: Texts | None = None, comment: str = ""
    ) -> tuple[Rows, list[tuple[int, str]]]:
        """The regular lines, and the number and text of each other one. `unless_first_in` is in lower case."""
        lines = np.flatnonzero(np.diff(self._cells_before) == self._width)
        first = self._cells_before[lines]
        columns = {index: self._column(first + index) for index in {0, *indexes}}
        odd = np.logical_or.reduce([too_wide for _, too_wide in columns.values()])
        first_cells = columns[0][0]
        initial = _as_bytes(first_cells)[:, 0]
        if comment:
            odd |= (initial == ord(comment)) | (initial > 127)
        if unless_first_in is not None:
            odd |= initial > 127  # NumPy knows only the spaces and the letter case of ASCII.
            alike = np.flatnonzero(np.isin(initial | _SPACE, _as_bytes(unless_first_in)[:, 0] | _SPACE))
            lowered = np.frombuffer(first_cells[alike].tobytes().lower(), first_cells.dtype)
            odd[alike] |= np.isin(lowered, unless_first_in)
        regular = ~odd if odd.any() else slice(None)
        rows = Rows(
            self._first_line + lines[regular], {index: columns[index][0][regular] for index in indexes}, skipped
        )
        others = np.ones(len(self._line_ends), bool)
        others[lines[regular]] = False
        return rows, [(self._first_line + line, self._line(line)) for line in np.flatnonzero(others).tolist()]

    def _line(self, line: int) -> str:
        return self._text[self._line_ends[line - 1] + 1 if line else 0 : self._line_ends[line]].decode()

    def _column(self, cells: Ints) -> tuple[Texts, Mask]:
        """These cells, and which of them are too wide to be there whole."""
        starts = self._starts[cells]
        lengths = self._ends[cells] - starts
        width = min(int(lengths.max(initial=1)), _WIDEST)
        from_each_byte: Texts = np.ndarray(len(self._text), f"S{width}", self._bytes, strides=(1,))
        column = from_each_byte[starts]
        if lengths.min(initial=width) < width:
            _as_bytes(column)[:] *= _FIRST_BYTES[: width + 1, :width].take(lengths, axis=0, mode="clip")
        return np.char.strip(column) if self._padded else column, lengths > width


def gathered(records: Iterable[Record], indexes: Sequence[int], skipped: SkippedRows) -> Iterator[Rows]:
    """Rows that were read one at a time."""
    used = ((line, *(cells[index].strip() for index in indexes)) for line, cells in records)
    while batch := list(islice(used, ROWS_AT_ONCE)):
        lines, *columns = zip(*batch, strict=True)
        yield Rows(np.array(lines, np.int64), dict(zip(indexes, map(as_texts, columns), strict=True)), skipped)


def as_texts(texts: Sequence[str]) -> Texts:
    if max(map(len, texts)) > _WIDEST:
        return np.array(texts, object)
    return np.array([text.encode(errors="replace") for text in texts])


def _as_bytes(texts: Texts) -> NDArray[np.uint8]:
    """A row for each cell, padded with zeros."""
    return np.ascontiguousarray(texts).view(np.uint8).reshape(len(texts), texts.itemsize)


def _distinct(texts: Texts) -> tuple[list[str], Ints]:
    """The different texts, and each cell's index into them."""
    if texts.dtype.kind == "S" and texts.itemsize <= 8:
        keys = texts.astype("S8").view(np.int64)
        ordered = np.sort(keys)
        found = ordered[np.diff(ordered, prepend=ordered[:1] - 1) != 0]
        return ids_as_text(found.view("S8")).tolist(), np.searchsorted(found, keys)
    code_of: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(code_of.__getitem__, texts.tolist()), np.int64, len(texts))
    return [text if isinstance(text, str) else text.decode() for text in code_of], codes


def _distinct_rows(columns: Sequence[Texts]) -> tuple[list[tuple[str, ...]], Ints]:
    texts, codes = _distinct(columns[0])
    rows: list[tuple[str, ...]] = [(text,) for text in texts]
    for column in columns[1:]:
        texts, more = _distinct(column)
        pairs, codes = np.unique(codes * len(texts) + more, return_inverse=True)
        rows = [(*rows[pair // len(texts)], texts[pair % len(texts)]) for pair in pairs.tolist()]
    return rows, codes


def plain_numbers(texts: Texts) -> tuple[Floats, NDArray[np.int8]]:
    """The value of each cell like -12.5, or NaN; and the number of its decimals."""
    values = np.zeros(len(texts))
    digits, decimals, points = (np.zeros(len(texts), np.int8) for _ in range(3))
    if texts.dtype.kind != "S" or texts.itemsize > _WIDEST:
        return values + np.nan, decimals
    places = _as_bytes(texts).T.copy()
    negative, is_plain = places[0] == _MINUS, np.ones(len(texts), bool)
    places[0, negative] = 0
    for place in places:
        digit, is_point = place - _ZERO, place == _POINT
        is_digit = digit < 10
        values *= 1 + 9 * is_digit.view(np.uint8)
        values += digit * is_digit
        digits += is_digit
        decimals += points * is_digit
        points += is_point
        is_plain &= is_digit | is_point | (place == 0)
    is_plain &= (points <= 1) & (digits > 0) & ~((places[1:-1] == 0) & (places[2:] != 0)).any(axis=0)
    if decimals.any():
        values /= (10.0 ** np.arange(_EXACT_DIGITS + 1)).take(decimals, mode="clip")
    values[negative] *= -1
    long = is_plain & (digits > _EXACT_DIGITS)
    values[long] = texts[long].astype(np.float64)
    values[~is_plain] = np.nan
    return values, decimals


def plain_dates(texts: Texts) -> Floats:
    """Seconds since the epoch of each cell like 2024-01-31T10:00:00.5+01:00, or NaN.

    NumPy's own cast to datetime64 can crash the interpreter on a date that doesn't exist.
    """
    length = len(_ISO_DATE)
    if texts.dtype.kind != "S" or texts.itemsize < length:
        return np.full(len(texts), np.nan)
    places = _as_bytes(texts)[:, :length].T.copy()
    places[10, places[10] == _SPACE] = _ISO_DATE[10]
    pattern = np.frombuffer(_ISO_DATE, np.uint8)[:, None]
    places -= pattern
    is_plain = (places <= (pattern == _ZERO) * np.uint8(9)).all(axis=0)
    century, year, month, day, hour, minute, second = (
        places[at].astype(np.int64) * 10 + places[at + 1] for at in (0, 2, 5, 8, 11, 14, 17)
    )
    year += century * 100
    is_plain &= (year >= 1970) & (year < 2200) & (month >= 1) & (month <= 12) & (hour < 24) & (minute < 60)
    months = ((year - 1970) * 12 + month - 1) * is_plain
    days = _FIRST_DAYS[months] + day - 1
    is_plain &= (day >= 1) & (days < _FIRST_DAYS[months + 1]) & (second < 60)
    seconds = np.where(is_plain, ((days * 24 + hour) * 60 + minute) * 60 + second, np.nan)
    if texts.itemsize == length:
        return seconds
    endings = (_as_bytes(texts)[:, length:] * is_plain[:, None]).view(f"S{texts.itemsize - length}")[:, 0]
    spellings, codes = _distinct(endings)
    microseconds: Floats = seconds * 1e6 + np.array([*map(_microseconds_added, spellings)])[codes]
    return microseconds / 1e6


def _microseconds_added(ending: str) -> float:
    match = _ISO_ENDING.fullmatch(ending)
    if match is None:
        return math.nan
    fraction, sign, hours, minutes = match.groups("0")
    return int(fraction.ljust(6, "0")[:6]) - int(sign + "1") * (int(hours) * 60 + int(minutes)) * 60e6
