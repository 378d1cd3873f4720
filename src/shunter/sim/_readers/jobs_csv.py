"""Any table with a row for each job, such as Microsoft's Philly trace."""

import math
import re
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from shunter.sim._readers.bulk import Rows
from shunter.sim._readers.cells import ABSENT, Cells, unreadable
from shunter.sim._readers.dates import Dates
from shunter.sim._readers.table import SECONDS_IN, Column, Table, normalised
from shunter.sim._trace import NO_NAME, SHARES_A_GPU, Floats, Trace, UnusableRowError
from shunter.sim._trace_builder import TraceBuilder

_LABELS = {
    "team": "team tenant vc virtualcluster project org organization organisation department",
    "queue": "queue queuename clusterqueue localqueue",
    "account": "account",
    "cluster": "cluster",
    "group": "group",
    "namespace": "namespace",
    "partition": "partition",
    "user": "user username userid owner",
}
VOCABULARY = {
    "id": "jobid id job jobnumber jobname name idjob instance instancesn pod podname",
    "submit": "submit submittime submitted submittedtime submittedat submitdate submission submissiontime arrival "
    "arrivaltime arrived queuedat created createdat creationtime creationtimestamp timestamp timesubmit createtime "
    "submittimestamp queuedtimestamp enqueuedat enqueuetime submittedon",
    "runtime": "runtime duration elapsed elapsedtime executiontime exectime runningtime run jobduration walltime "
    "wallduration wallclock wallclockused walltimeused",
    "start": "start starttime started startedat startedtime startingtime scheduledtime timestart starttimestamp "
    "startdate scheduledat",
    "end": "end endtime ended endedat finish finishtime finished finishedat completed completedat completiontime "
    "deletiontime deletiontimestamp deletedat timeend endtimestamp enddate finishedtime stoptime",
    "wait": "wait waittime waitingtime queuewait waitduration queuedwait",
    "gpus": "gpus numgpus numgpu gpunum gpucount ngpus gpu gpusrequested requestedgpus reqgpus numberofgpus "
    "gpurequest gpurequests gpusreq gpusalloc allocgpus allocatedgpus numgpusreq numgpusalloc totalgpus",
    "cpus": "cpus numcpus numcpu cpunum cpucount ncpus cpu cores numcores ncores cpucores processors numprocessors "
    "procs nprocs numprocs cpusrequested requestedcpus reqcpus alloccpus size cpurequest cpurequests cpusreq "
    "cpusalloc allocatedcpus numcoresalloc numcoresreq coresused coresrequested corecount processorsreq totalcpus "
    "numberofcpus requestednumberofresources requestedresources slots",
    "memory": "memory mem ram reqmem requestedmemory memoryrequest memoryrequests memrequest memreq",
    "estimate": "estimate timelimit requestedtime reqtime estimatedruntime maxruntime walltimelimit requestedwalltime "
    "walltimerequested walltimereq wallclockreq",
    "priority": "priority prio",
    **_LABELS,
}
_TIMES = ("runtime", "estimate", "wait", "submit", "start", "end")
_DEMAND = ("cpus", "gpus", "memory", "priority")
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_MOST_NUMBERED_QUEUES = 30


def read_csv(table: Table) -> Trace:
    return _Reader(table).read()


class _Reader:
    def __init__(self, table: Table) -> None:
        self.columns = columns = _with_units_row(table, table.columns(VOCABULARY))
        if "submit" not in columns:
            raise table.missing("the submit time", "submit")
        if "runtime" not in columns and not ("start" in columns and "end" in columns):
            raise table.missing("the run time, or both start and end", "runtime")
        if "gpus" not in columns and "cpus" not in columns:
            raise table.missing("a job's size in GPUs or CPUs", "gpus=COLUMN or --map cpus")
        self.labels = sorted(
            (name for name in _LABELS if name in columns), key=lambda name: name not in table.source.map
        )
        self.builder = TraceBuilder(table.source.path.name, self.labels)
        self.cells = Cells(table, [column for name, column in columns.items() if name not in ("id", *_LABELS)])
        self.dates = Dates(self.cells, [columns[name] for name in ("submit", "start", "end") if name in columns])
        self.demand_of = lru_cache(maxsize=4096)(self._demand)

    def read(self) -> Trace:
        table, builder = self.cells.table, self.builder
        for rows in table.batches([column.index for column in self.columns.values()], builder.skipped):
            self._add_jobs(rows)
        trace = builder.build(queue_by=next(iter(self.labels), None), origin=0 if self.dates.absolute else None)
        trace.notes.extend(self.dates.notes)
        return trace if "queue" in table.source.map else _without_waits_as_queues(trace)

    def _add_jobs(self, rows: Rows) -> None:
        columns = self.columns
        submit = self._times(rows, "submit")
        start = self._times(rows, "start", optional="runtime" in columns)
        runtime = self._durations(rows, "runtime") if "runtime" in columns else self._times(rows, "end") - start
        rows.refuse(runtime <= 0, "no positive run time")
        demands, demand = rows.read([columns[name].index for name in _DEMAND if name in columns], self.demand_of)
        estimate = self._durations(rows, "estimate", optional=True)
        wait = self._durations(rows, "wait", optional=True) if "wait" in columns else start - submit

        jobs = rows.usable()
        demand = demand[jobs]
        for (_, _, remarks), count in zip(demands, np.bincount(demand, minlength=len(demands)).tolist(), strict=True):
            self.builder.remarks.update(dict.fromkeys(remarks if count else (), count))
        self.builder.extend(
            (rows.cells[columns["id"].index] if "id" in columns else rows.line)[jobs],
            [rows.labels(columns[name].index) for name in self.labels],
            line=rows.line[jobs],
            submit=submit[jobs],
            runtime=runtime[jobs],
            estimate=estimate[jobs],
            recorded_wait=wait[jobs],
            shape=np.array([shape for shape, _, _ in demands], np.int64)[demand],
            priority=np.array([priority for _, priority, _ in demands], np.int64)[demand],
        )

    def _times(self, rows: Rows, name: str, *, optional: bool = False) -> Floats:
        if (column := self.columns.get(name)) is None:
            return np.full(len(rows.line), np.nan)
        return rows.numbers(column.index, partial(self.dates.plain, column), partial(self.dates.read, column), optional)

    def _durations(self, rows: Rows, name: str, *, optional: bool = False) -> Floats:
        if (column := self.columns.get(name)) is None:
            return np.full(len(rows.line), np.nan)
        plain, read = partial(self.cells.plain_durations, column), partial(self.cells.duration, column)
        return rows.numbers(column.index, plain, read, optional)

    def _demand(self, *texts: str) -> tuple[int, int, list[str]]:
        """A row's shape and priority, and the remarks that it earns. Rows repeat a few of these."""
        names = [name for name in _DEMAND if name in self.columns]
        given = {name: text for name, text in zip(names, texts, strict=True) if text.strip().lower() not in ABSENT}
        cpus, gpus = (self._count(self.columns[name], given[name]) if name in given else 0 for name in ("cpus", "gpus"))
        memory = self.cells.memory(self.columns["memory"], given["memory"]) if "memory" in given else 0
        priority = self._priority(self.columns["priority"], given["priority"]) if "priority" in given else 0
        remarks = [SHARES_A_GPU] if gpus % 1 else []
        if memory is None:
            remarks.append(f"give {self.columns['memory'].name} with no unit, so that their memory isn't counted")
        return self.builder.sized(cpus, gpus, memory or 0), priority, remarks

    def _count(self, column: Column, text: str) -> float:
        in_thousandths = column.unit in ("milli", "m") or text.rstrip().endswith("m")
        return self.cells.number(column, text.rstrip().removesuffix("m")) / (1000 if in_thousandths else 1)

    def _priority(self, column: Column, text: str) -> int:
        try:
            value = self.cells.number(column, text)
        except UnusableRowError:
            value = math.nan
        if value % 1 or not -(2**31) <= value < 2**31:
            raise unreadable(column, text, "a whole number (--map priority= ignores the column)")
        return int(value)


def _without_waits_as_queues(trace: Trace) -> Trace:
    """In the Helios and Acme logs, the column called "queue" is the time that a job queued."""
    if trace.queue_by != "queue":
        return trace
    names = trace.labels["queue"].names
    if len(names) <= _MOST_NUMBERED_QUEUES or not all(_NUMBER.fullmatch(name) or name == NO_NAME for name in names):
        return trace
    note = (
        f"The queue column has {len(names):,} different numbers, so it names no queues. If it does: --queue-by queue."
    )
    other = next((label for label in trace.labels if label not in ("queue", "user")), None)
    return replace(trace, queue_by=other, notes=[*trace.notes, note])


def _with_units_row(table: Table, columns: dict[str, Column]) -> dict[str, Column]:
    """Take units from a row of them below the header. That row is then counted as skipped, like any other."""
    _, first = next(table.rows(), (0, None))
    if first is None:
        return columns
    return columns | {
        name: replace(column, unit=unit)
        for name in _TIMES
        if (column := columns.get(name)) and (unit := normalised(first[column.index])) in SECONDS_IN
    }
