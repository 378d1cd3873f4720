"""sacct doesn't quote, so its separator can turn up in free text, and a comma in TRES and node lists."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import islice

from shunter.sim._readers.table import Table, normalised
from shunter.sim._trace import UnusableRowError

_FREE_TEXT = {
    *("jobname", "comment", "admincomment", "systemcomment", "constraints", "workdir", "submitline", "nodelist"),
    *("container", "extra", "licenses", "stdin", "stdout", "stderr"),
}
_LOOKS = {
    name: re.compile(f"(?:{pattern})?", re.IGNORECASE)
    for names, pattern in {
        "submit eligible start end": r"unknown|none|[^=]*\d{4}.*|\d+\W\d+\W\d+.*",
        "elapsed timelimit cputime totalcpu": r"unlimited|invalid|partition_limit|\d[\d:.,-]*",
        "elapsedraw cputimeraw ncpus alloccpus reqcpus nnodes allocnodes reqnodes uid gid priority": r"\d[\d.,]*[km]?",
        "jobid jobidraw reqmem exitcode": r"\d\S*",
        "alloctres reqtres": r"[\w/:.-]+=\d\S*",
        "state": r"(?:boot_f|cancel|complet|deadl|fail|node_f|out_of|pend|preempt|requeu|resiz|revok|run|susp|timeo).*",
        "account user group partition qos cluster": r"\S+",
    }.items()
    for name in names.split()
}
_MOST_STRAYS = 1000  # in one row
_SAMPLE = 10_000  # rows

_Reading = tuple[int, tuple[str, ...] | None]
"""How well the cells suit their columns, and the row; None if another reading that differs suits as well."""


class Mender:
    """Rejoins a row that has too many cells, where only one way to do so makes sense of the `used` columns."""

    def __init__(self, table: Table, used: Collection[int]) -> None:
        self._table, self._used = table, used
        self._names = [normalised(name) for name in table.names]
        self._free = [index for index, name in enumerate(self._names) if name in _FREE_TEXT and index not in used]

    def __call__(self, cells: list[str]) -> list[str]:
        width = len(self._names)
        if self._table.separator == ",":
            cells = _rejoin_lists(cells)
        for _ in range(self._trailing):
            if len(cells) > width and not cells[-1].strip():
                cells.pop()
        surplus = len(cells) - width
        if not self._free or not 0 < surplus <= _MOST_STRAYS:
            return cells
        if not any(self._free[0] < index for index in self._used):
            return cells[:width]
        reading = self._best_reading(cells, surplus)
        if reading is None:
            return cells
        if reading[1] is None:
            raise UnusableRowError(f"more fields than the {width} columns", self._table.separator.join(cells))
        return list(reading[1])

    @cached_property
    def _sample(self) -> list[list[str]]:
        records = islice(self._table.records(max(self._table.header_line - 1, 0)), _SAMPLE)
        return [cells for _, cells in records if len(cells) >= len(self._names)]

    @cached_property
    def _trailing(self) -> int:
        """With --parsable, and from some spreadsheets, every line ends in separators."""
        return min(map(len, self._sample), default=0) - len(self._names)

    @cached_property
    def _seen(self) -> list[set[str]]:
        """By column, the values in rows that need no mending."""
        width = len(self._names)
        whole = [cells for cells in self._sample if len(cells) == width + self._trailing and not any(cells[width:])]
        return [{cells[index].strip() for cells in whole} for index in range(width)]

    def _best_reading(self, cells: Sequence[str], surplus: int) -> _Reading | None:
        """O(columns * surplus). The columns that aren't used are left blank."""
        readings: dict[int, _Reading] = {0: (0, ())}  # by the number of strays so far
        for index in range(len(self._names)):
            if index in self._free:
                for strays in range(min(readings, default=surplus) + 1, surplus + 1):
                    readings[strays] = _better(readings[strays - 1], readings.get(strays))
            earlier, readings = readings, {}
            for strays, (score, row) in earlier.items():
                cell = "" if index in self._free else cells[index + strays].strip()
                if (suits := self._suits(index, cell)) is not None:
                    readings[strays] = score + suits, None if row is None else (*row, cell * (index in self._used))
        best = None
        for strays, reading in readings.items():
            if not "".join(cells[len(self._names) + strays :]).strip():
                best = _better(reading, best)
        return best

    def _suits(self, index: int, cell: str) -> int | None:
        """None if the column can't hold the cell."""
        if not cell:
            return 0
        looks = _LOOKS.get(self._names[index])
        if looks and not looks.fullmatch(cell[:200]):
            return None
        return (looks is not None) + (cell in self._seen[index])


def _better(one: _Reading, other: _Reading | None) -> _Reading:
    if other is None or one[0] > other[0]:
        return one
    return other if other[0] > one[0] or one == other else (one[0], None)


def _rejoin_lists(cells: Sequence[str]) -> list[str]:
    joined: list[str] = []
    listed: set[str] = set()  # the resources in the TRES being joined; a repeat begins the next column
    for cell in cells:
        name = cell.partition("=")[0] if "=" in cell else None
        in_brackets = bool(joined) and joined[-1].count("[") > joined[-1].count("]")
        if in_brackets or (name and listed and name not in listed and name != "billing"):
            joined[-1] += "," + cell
        else:
            joined.append(cell)
            listed.clear()
        if name:
            listed.add(name)
    return joined
