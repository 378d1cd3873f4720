"""The Standard Workload Format of the Parallel Workloads Archive."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from shunter.sim._readers.bulk import Block, Record, Rows, gathered, plain_numbers
from shunter.sim._readers.source import Source
from shunter.sim._trace import CPU, MAX_SECONDS, Floats, SkippedRows, Trace, UnusableRowError
from shunter.sim._trace_builder import TraceBuilder

FIELDS = 18
_ID, _SUBMIT, _WAIT, _RUNTIME, _ALLOCATED, _REQUESTED, _ESTIMATE, _STATUS = 0, 1, 2, 3, 4, 7, 8, 10
_NUMBERS = (_SUBMIT, _WAIT, _RUNTIME, _ALLOCATED, _REQUESTED, _ESTIMATE)
_LABELS = {"user": 11, "group": 12, "queue": 14, "partition": 15}
_USED = (_ID, *_NUMBERS, _STATUS, *_LABELS.values())
_HEADER = re.compile(r";\s*(\w+)\s*:\s*(\w+)")
_PARTIAL_RUN = ("2", "3", "4")


def read_swf(source: Source) -> Trace:
    builder = TraceBuilder(source.path.name, tuple(_LABELS))
    header: dict[str, str] = {}
    # Only comments have letters, such as the names of those who gave the log, in whatever encoding.
    for first_line, text in replace(source, errors="replace").blocks():
        regular, others = Block(first_line, text, None, FIELDS).rows(_USED, builder.skipped, comment=";")
        for rows in (regular, *gathered(_records(others, header, builder.skipped), _USED, builder.skipped)):
            # Such a log has a line for each stretch of a preempted job, besides the line for the whole.
            if header.get("preemption") == "double":
                rows.read([_STATUS], _refuse_partial_run)
            _add_jobs(builder, rows)

    def stated(name: str) -> int | None:
        text = header.get(name, "")
        return int(text) if text.isdecimal() and 0 < float(text) < MAX_SECONDS else None

    trace = builder.build(resource=CPU, capacity=stated("maxprocs"), origin=stated("unixstarttime"))
    if trace.capacity is None and (nodes := stated("maxnodes")) and trace.amounts(CPU).max() <= nodes:
        note = f"The log has no MaxProcs, so its MaxNodes, {nodes:,}, is taken as its number of processors."
        return replace(trace, capacity=nodes, notes=[*trace.notes, note])
    return trace


def _records(lines: Iterable[tuple[int, str]], header: dict[str, str], skipped: SkippedRows) -> Iterator[Record]:
    """The jobs among these lines. What the comments state goes into `header`."""
    for line, text in lines:
        fields = text.split()
        if text.lstrip().startswith(";"):
            if match := _HEADER.match(text.lstrip()):
                header.setdefault(match[1].lower(), match[2].lower())
        elif len(fields) >= FIELDS:
            yield line, fields
        elif fields:
            skipped.add(f"fewer than {FIELDS} fields", line, " ".join(fields))


def _refuse_partial_run(status: str) -> None:
    if status in _PARTIAL_RUN:
        raise UnusableRowError("part of a job that has a line of its own")


def _number(index: int, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UnusableRowError("a field is not a number", f"field {index + 1} is {text!r}") from None


def _add_jobs(builder: TraceBuilder, rows: Rows) -> None:
    def numbers(index: int) -> Floats:
        return rows.numbers(index, lambda texts: plain_numbers(texts)[0], partial(_number, index))

    submit, wait, runtime, _, requested, estimate = map(numbers, _NUMBERS)
    rows.refuse(submit < 0, "no submit time")
    rows.refuse(runtime <= 0, "no positive run time")
    rows.cells[_REQUESTED] = np.where(requested > 0, rows.cells[_REQUESTED], rows.cells[_ALLOCATED])
    shapes, shape = rows.read([_REQUESTED], lambda text: builder.sized(cpus=float(text)))
    jobs = rows.usable()
    builder.extend(
        rows.cells[_ID][jobs],
        [rows.labels(index) for index in _LABELS.values()],
        line=rows.line[jobs],
        submit=submit[jobs],
        runtime=runtime[jobs],
        estimate=estimate[jobs],
        recorded_wait=wait[jobs],
        shape=np.array(shapes, np.int64)[shape[jobs]],
        priority=np.zeros(len(rows.line), np.int64)[jobs],
    )
