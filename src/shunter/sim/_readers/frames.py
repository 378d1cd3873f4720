"""A data frame or a mapping of columns, as a table. Its cells are read as a CSV's would be."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunter.errors import InvalidInputError
from shunter.sim._readers.bulk import ROWS_AT_ONCE, Record, Rows, as_texts
from shunter.sim._readers.source import Source
from shunter.sim._readers.table import Column, Table, Vocabulary
from shunter.sim._trace import SkippedRows, Texts, ids_as_text

_NULLS = {"None", "nan", "NaT", "<NA>"}
_ROWS_TO_PEEK_AT = 256  # A reader looks at the first rows several times.


class FrameTable(Table):
    """A row's line number is its position, from 1."""

    def __init__(self, source: Source, frame: Any) -> None:
        keys = list(frame if isinstance(frame, Mapping) else getattr(frame, "columns", ()))
        if not keys or hasattr(frame, "collect"):
            raise InvalidInputError(
                f"expected a path, a DataFrame or a mapping of columns, got {type(frame).__name__}"
                + ("; call collect() first" if keys else " with no columns")
            )
        if source.columns and len(source.columns) != len(keys):
            raise InvalidInputError(f"--columns names {len(source.columns)} columns, but there are {len(keys)}")
        super().__init__(source, [str(name).strip() for name in source.columns or keys], 0, ",")
        self._values = [_as_array(key, frame[key]) for key in keys]
        self._length = len(self._values[0])
        for key, values in zip(keys, self._values, strict=True):
            if len(values) != self._length:
                raise InvalidInputError(
                    f"column {key!r} has {len(values):,} values, but {keys[0]!r} has {self._length:,}"
                )

    def columns(self, vocabulary: Vocabulary) -> dict[str, Column]:
        """A column of time spans has its own unit, whatever it is called."""
        return {
            name: replace(column, unit="s") if self._values[column.index].dtype.kind == "m" else column
            for name, column in super().columns(vocabulary).items()
        }

    def records(self, after: int) -> Iterator[Record]:
        for first in range(after, self._length, _ROWS_TO_PEEK_AT):
            columns = (ids_as_text(_texts(values[first : first + _ROWS_TO_PEEK_AT])) for values in self._values)
            yield from enumerate(map(list, zip(*columns, strict=True)), first + 1)

    def batches(self, indexes: Sequence[int], skipped: SkippedRows) -> Iterator[Rows]:
        for first in range(0, self._length, ROWS_AT_ONCE):
            end = min(first + ROWS_AT_ONCE, self._length)
            cells = {index: _texts(self._values[index][first:end]) for index in indexes}
            yield Rows(np.arange(first + 1, end + 1), cells, skipped)


def _as_array(name: object, column: Any) -> NDArray[Any]:
    if hasattr(column, "__array__"):
        values = np.asarray(column)
    elif isinstance(column, Sequence) and not isinstance(column, str | bytes):
        values = np.fromiter(column, object, len(column))
    else:
        raise InvalidInputError(f"column {name!r}: expected a list or an array, got {type(column).__name__}")
    if values.ndim != 1:
        raise InvalidInputError(f"column {name!r}: expected one value for each job, got the shape {values.shape}")
    return values


def _texts(values: NDArray[Any]) -> Texts:
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    if values.dtype.kind == "f":
        # One missing value turns a frame's whole numbers into floats, but team 7 should not become 7.0.
        whole = (values == np.floor(values)) & (np.abs(values) < 2**53)
        texts = np.where(whole, values, 0).astype(np.int64).astype("S32")
        texts[~whole] = np.where(np.isnan(values[~whole]), b"", values[~whole].astype("S32"))
    elif values.dtype.kind in "iuM":
        texts = values.astype("S40")
    else:
        return as_texts([_text(value) for value in values.tolist()])
    return texts.astype(f"S{max(np.char.str_len(texts).max(), 1)}")


def _text(value: object) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return "" if text in _NULLS and not isinstance(value, str) else text.strip()
