"""Headings and wrapped paragraphs, for answers that are read in a terminal."""

import textwrap
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from rich.cells import cell_len, set_cell_size

from shunter.cli.console import console
from shunter.model.wording import printable

T = TypeVar("T")


class Page:
    def __init__(self, limit: int | None) -> None:
        """`limit` is the most items that a list shows."""
        self.console, self.limit = console(), limit
        self._started = False

    def heading(self, text: str, colour: str = "") -> None:
        if self._started:
            self.console.print()
        self.line(text, indent=0, style=f"bold {colour}".strip())

    def line(self, text: str, indent: int = 2, style: str | None = None) -> None:
        """Wrap between words only, so that a name can be copied or searched for."""
        self._started = True
        wrapped = textwrap.fill(
            printable(text),
            self.console.width,
            initial_indent=" " * indent,
            subsequent_indent=" " * (indent + 2 * (indent > 0)),
            break_long_words=False,
            break_on_hyphens=False,
        )
        self.console.out(wrapped, style=style)

    def some(self, items: Collection[T], most: int | None = None) -> Iterator[T]:
        """As many as the limit allows, followed by a line that counts the rest."""
        limit = self.limit and (most or self.limit)
        yield from islice(items, limit)
        self.count_the_rest(len(items) - limit if limit else 0)

    def count_the_rest(self, rest: int) -> None:
        if rest > 0:
            self.line(f"... and {rest:,} more; --all lists them", style="dim")

    def table(self, rows: list[list[str]], first_number: int) -> None:
        """Columns that are never cut or folded, under the titles in the first row."""
        rows = [[printable(cell) for cell in row] for row in rows]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = (
                set_cell_size(cell, width) if index < first_number else cell.rjust(width)
                for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            )
            self.console.out(f"  {'  '.join(cells)}".rstrip(), style="dim" if row is rows[0] else None)

    def names(self, names: Iterable[str], most: int = 3) -> str:
        listed = list(names)
        if self.limit is None or len(listed) <= most + 1:
            return ", ".join(listed)
        return f"{', '.join(listed[:most])} and {len(listed) - most:,} more"
