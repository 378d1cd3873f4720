"""Job histories, from files to a `Trace`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from shunter.errors import InvalidInputError
from shunter.kube.files import format_of
from shunter.model.cluster import Node
from shunter.sim._readers import alibaba, jobs_csv, pbs, sacct, swf
from shunter.sim._readers.frames import FrameTable
from shunter.sim._readers.header import head, headerless_table, open_table, separators_for
from shunter.sim._readers.source import Source
from shunter.sim._readers.table import Table, split
from shunter.sim._readers.unsupported import why_unsupported
from shunter.sim._trace import Trace


class Frame(Protocol):
    """Columns by name: a pandas or Polars DataFrame, or a mapping of arrays or lists."""

    def __getitem__(self, name: Any, /) -> Any: ...


FilePath = str | os.PathLike[str]

FORMATS = ("swf", "csv", "sacct", "pbs", "alibaba", "workloads")
_BY_EXTENSION = {".swf": "swf", ".sacct": "sacct"} | dict.fromkeys((".json", ".jsonl", ".yaml", ".yml"), "workloads")
_FEWEST_NAMES = 8  # A shorter line above rows of 26 fields is a title.
_LINE_READERS = {"swf": swf.read_swf, "pbs": pbs.read_pbs}
_TABLE_READERS = {"csv": jobs_csv.read_csv, "sacct": sacct.read_sacct, "alibaba": alibaba.read_pods}


def read_trace(
    path: FilePath | Frame,
    *,
    format: str | None = None,
    columns: Sequence[str] = (),
    map: Mapping[str, str] | None = None,
    date_format: str | None = None,
    duration_unit: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> Trace:
    """Read a job history from a file, gzipped or not, a pandas or Polars frame, or a mapping of columns.

    Each other argument is the `shunter simulate` option of that name.
    """
    if format not in (None, *FORMATS):
        raise InvalidInputError(f"--format: {format!r} is not one of {', '.join(FORMATS)}")
    if not isinstance(path, str | os.PathLike):
        source = Source(Path("the frame"), columns, map or {}, date_format, duration_unit, decimal or "point")
        with _naming(source.path):
            if format not in (None, *_TABLE_READERS):
                raise InvalidInputError(f"only a file can have the format {format}")
            return _read_table(FrameTable(source, path), format)
    source = Source(Path(path), columns, map or {}, date_format, duration_unit, decimal, encoding)
    try:
        return _read_file(source, format or _BY_EXTENSION.get(format_of(source.path)))
    except InvalidInputError:
        if reason := why_unsupported(source):
            raise InvalidInputError(f"{source.path}: {reason}") from None
        raise


def _read_file(source: Source, format: str | None) -> Trace:
    with _naming(source.path):
        lines = [] if format in (*_LINE_READERS, "workloads") else head(source)
        format = format or (None if source.columns else _format_by_content(lines))
        if format in _LINE_READERS:
            return _LINE_READERS[format](source)
        if format != "workloads":
            return _read_table(_table(source, lines), format)
    # The manifest loader is slow to import, and names the file in its own errors.
    from shunter.sim._readers.workloads import read_workloads

    return read_workloads(source.path)


def _read_table(table: Table, format: str | None) -> Trace:
    return _TABLE_READERS[format or _format_by_header(table)](table)


def read_node_list(path: FilePath) -> list[Node]:
    source = Source(Path(path))
    with _naming(source.path):
        return alibaba.read_nodes(open_table(source, [alibaba.NODE_VOCABULARY]))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None


def _format_by_content(lines: Sequence[str]) -> str | None:
    for text in lines:
        if text.startswith(("{", "apiVersion:", "kind:", "items:")):
            return "workloads"
        if pbs.RECORD.match(text):
            return "pbs"
        fields = text.split()
        if len(fields) == swf.FIELDS and all(field.lstrip("-").replace(".", "", 1).isdecimal() for field in fields):
            return "swf"
    return "swf" if all(text.lstrip().startswith(";") or not text.strip() for text in lines) else None


def _table(source: Source, lines: Sequence[str]) -> Table:
    vocabularies = [jobs_csv.VOCABULARY, sacct.VOCABULARY, alibaba.POD_VOCABULARY, alibaba.NODE_VOCABULARY]
    table = open_table(source, vocabularies)
    has_header = len(table.names) > _FEWEST_NAMES and sum(name[:1].isdecimal() for name in table.names) < 4
    if not source.columns and not has_header and any(map(_has_xdmod_layout, lines)):
        return headerless_table(source, lines, sacct.XDMOD_LAYOUT)
    return table


def _has_xdmod_layout(text: str) -> bool:
    width = len(sacct.XDMOD_LAYOUT)
    rows = (split(text, separator) for separator in separators_for(text))
    return any(
        len(cells) >= width
        and not "".join(cells[width:]).strip()
        and cells[0].strip()[:1].isdecimal()
        and cells[2].strip()
        for cells in rows
    )


def _format_by_header(table: Table) -> str:
    if table.has("cpumilli", "numgpu"):
        return "alibaba"
    if table.has("sn", "cpumilli"):
        raise InvalidInputError("it lists nodes, not jobs; simulate the pod list, and give this file with --nodes")
    known = table.columns(jobs_csv.VOCABULARY | dict.fromkeys(table.source.map, ""))
    has_slurms_times = (table.has("jobid") and (table.has("elapsed") or table.has("submit", "start", "end"))) or (
        table.has("submit", "cputime") and not known.keys() & {"runtime", "end"}
    )
    if any(map(table.has, sacct.OWN_COLUMNS)) or (
        has_slurms_times and "gpus" not in known and (table.has("ncpus") or table.has("reqcpus"))
    ):
        return "sacct"
    return "csv"
