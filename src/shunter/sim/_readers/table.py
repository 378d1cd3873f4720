"""Delimited text: its rows, and which column holds what."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from shunter.errors import InvalidInputError
from shunter.sim._readers.bulk import AmbiguousCellError, Block, Record, Rows, gathered
from shunter.sim._readers.source import Source
from shunter.sim._trace import SkippedRows, UnusableRowError

BLANKS = " "  # as a separator: any run of them
USUAL_SEPARATORS = (",", ";", "\t", "|")

SECONDS_IN = {
    name: seconds
    for names, seconds in {
        "us microseconds": 1e-6,
        "ms msec millis milliseconds": 1e-3,
        "s sec secs second seconds": 1.0,
        "m min mins minute minutes": 60.0,
        "h hr hrs hour hours": 3600.0,
        "d day days": 86400.0,
        "w week weeks": 604800.0,
    }.items()
    for name in names.split()
}
BYTES_IN = {"b": 1.0, "bytes": 1.0} | {
    prefix + suffix: 1024.0**power for power, prefix in enumerate("kmgtp", 1) for suffix in ("", "b", "i", "ib")
}
_UNIT_WORDS = {*SECONDS_IN, *BYTES_IN, "milli", "utc"}
_TOTALS = {"total", "totals", "sum", "grand total", "subtotal"}

Vocabulary = Mapping[str, str]
"""For each field, the normalised column names that mean it, best first and separated by blanks."""


@dataclass(frozen=True)
class Column:
    index: int
    name: str  # as the file spells it
    unit: str | None = None  # from a name such as "runtime_min", or from a row of units


@dataclass
class Table:
    source: Source
    names: list[str]
    header_line: int  # 0 if the file has no header
    separator: str
    spans: list[tuple[int, int]] = field(default_factory=list)  # of the columns, if they have fixed widths
    quoted: bool = True  # quotes follow CSV's rules, and may enclose line breaks
    mend: Callable[[list[str]], list[str]] | None = None  # rejoins a row that has too many cells

    def rows(self, skipped: SkippedRows | None = None) -> Iterator[Record]:
        """The line number and cells of each data row. Other rows that aren't empty are counted in `skipped`."""
        return self._data(self.records(self.header_line), SkippedRows() if skipped is None else skipped)

    def read_rows(self, add_job: Callable[[int, list[str]], None], skipped: SkippedRows) -> None:
        """Offer every row to `add_job`, and account for those that it refuses."""
        for line, cells in self.rows(skipped):
            try:
                add_job(line, cells)
            except UnusableRowError as row:
                skipped.add(row.reason, line, row.value)
            except AmbiguousCellError as cell:
                raise InvalidInputError(f"line {line}, {cell}") from None

    def batches(self, indexes: Sequence[int], skipped: SkippedRows) -> Iterator[Rows]:
        """The same rows as `rows` gives, many at a time and not quite in order, with the cells of these columns."""
        if not self.quoted or self.spans or self.separator not in USUAL_SEPARATORS:
            yield from gathered(self.rows(skipped), indexes, skipped)
            return
        no_data = np.array([text.encode().lower() for text in ("", self.names[0], *_TOTALS)])
        for first_line, text in self.source.blocks(self.header_line):
            block = Block(first_line, text, self.separator, len(self.names))
            if block.needs_parser:
                yield from gathered(self._data(self.records(first_line - 1), skipped), indexes, skipped)
                return
            rows, others = block.rows(indexes, skipped, unless_first_in=no_data)
            yield rows
            records = ((line, split(text, self.separator)) for line, text in others)
            yield from gathered(self._data(records, skipped), indexes, skipped)

    def _data(self, records: Iterable[Record], skipped: SkippedRows) -> Iterator[Record]:
        width, first_name = len(self.names), self.names[0]
        for line, cells in records:
            first = cells[0].strip() if cells else ""
            if not first and not "".join(cells).strip():
                continue
            if first.lower() in _TOTALS:
                skipped.add("a row of totals", line)
            elif first == first_name and [cell.strip() for cell in cells[:width]] == self.names:
                skipped.add("a repeated header", line)
            elif len(cells) == width:
                yield line, cells
            else:
                try:
                    yield line, self._to_width(cells)
                except UnusableRowError as row:
                    skipped.add(row.reason, line, row.value)

    def _to_width(self, cells: list[str]) -> list[str]:
        width = len(self.names)
        if len(cells) > width and self.mend:
            cells = self.mend(cells)
        while len(cells) > width and not cells[-1].strip():
            cells.pop()
        if len(cells) != width:
            more = "more" if len(cells) > width else "fewer"
            raise UnusableRowError(
                f"{more} fields than the {width} columns", self.separator.join(map(str.lstrip, cells))
            )
        return cells

    def records(self, after: int) -> Iterator[Record]:
        """Every row below that line, as it is."""
        lines, start = islice(self.source.lines(), after, None), after + 1
        if self.spans:
            for line, text in islice(enumerate(lines, start), 1, None):  # the first is the rule of dashes
                yield line, _cut(text, self.spans)
        elif not self.quoted or self.separator == BLANKS or len(self.separator) > 1:
            for line, text in enumerate(lines, start):
                yield line, split(text, self.separator)
        else:
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    yield start, cells
                    start = after + reader.line_num + 1
            except csv.Error as error:
                raise InvalidInputError(f"line {start}: {error}; look for a stray or unclosed quote") from None

    def has(self, *names: str) -> bool:
        return set(names) <= {normalised(name) for name in self.names}

    def columns(self, vocabulary: Vocabulary) -> dict[str, Column]:
        """The column of each field that has one: by the user's --map, or else by its name."""
        found = {name: column for name, words in vocabulary.items() if (column := self._find(name, words.split()))}
        for name, wanted in self.source.map.items():
            if name not in vocabulary:
                raise InvalidInputError(f"--map: {name!r} is no field; the fields are {', '.join(vocabulary)}")
            if wanted:
                found[name] = self._named(name, wanted)
        return found

    def _find(self, field_name: str, words: Sequence[str]) -> Column | None:
        if field_name in self.source.map:
            return None
        # A log without submit times may let its start times stand for both.
        others = (name for field, name in self.source.map.items() if (field, field_name) != ("submit", "start"))
        taken = {normalised(name) for name in others}
        for word in words:
            matches = [
                Column(index, name, None if normalised(name) == word else split_unit(name)[1])
                for index, name in enumerate(self.names)
                if word in (normalised(name), split_unit(name)[0]) and normalised(name) not in taken
            ]
            if len(matches) > 1 and matches[0].unit == matches[1].unit:
                raise InvalidInputError(
                    f"columns {matches[0].index + 1} and {matches[1].index + 1} are both called {matches[0].name!r}; "
                    f"choose one by its number, as in --map {field_name}={matches[0].index + 1}"
                )
            if matches:
                return matches[0]
        return None

    def _named(self, field_name: str, wanted: str) -> Column:
        for spelling in (str, normalised):
            for index, name in enumerate(self.names):
                if spelling(name) == spelling(wanted):
                    return Column(index, name, split_unit(name)[1])
        if wanted.isdecimal() and 0 < float(wanted) <= len(self.names):
            name = self.names[int(wanted) - 1]
            return Column(int(wanted) - 1, name, split_unit(name)[1])
        raise InvalidInputError(f"--map {field_name}={wanted}: there is no such column; {self._listing()}")

    def missing(self, what: str, field_name: str) -> InvalidInputError:
        return InvalidInputError(
            f"no column gives {what}; {self._listing()}. Choose one with --map {field_name}=COLUMN, "
            "or, if the file has no header, list its columns with --columns"
        )

    def _listing(self) -> str:
        names = ", ".join(repr(name[:40]) for name in self.names[:40])
        return f"line {self.header_line} has {names}" if self.header_line else f"the columns are {names}"


def normalised(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def split_unit(name: str) -> tuple[str, str | None]:
    """'Run time (min)' and 'runTimeMin' give ('runtime', 'min')."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).casefold())
    if len(words) > 1 and words[-1] in _UNIT_WORDS:
        return "".join(words[:-1]).removesuffix("in" if words[-2] == "in" else ""), words[-1]
    return "".join(words), None


def split(text: str, separator: str) -> list[str]:
    """The cells of one line. Quotes count only where they pair up: sacct prints a job's name as it is."""
    if separator == BLANKS:
        return text.split()
    if '"' in text and len(separator) == 1:
        try:
            return next(csv.reader([text], delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:
            pass
    return text.rstrip("\n").split(separator)


def _cut(text: str, spans: Sequence[tuple[int, int]]) -> list[str]:
    """The cells of a line in fixed widths. A value that is too wide for its column pushes the later ones along."""
    cells, shift = [], 0
    for left, right in spans:
        end = right + shift
        while text[end : end + 1].strip():
            end += 1
        cells.append(text[left + shift : end])
        shift = end - right
    return cells
