"""The output of Slurm's `sacct`."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from shunter.model.validation import MAX_INT32
from shunter.sim._readers.cells import ABSENT, Cells, ambiguous
from shunter.sim._readers.dates import Dates
from shunter.sim._readers.stray_separators import Mender
from shunter.sim._readers.table import BLANKS, BYTES_IN, Column, Table, normalised
from shunter.sim._trace import CPU, Trace, UnusableRowError
from shunter.sim._trace_builder import TraceBuilder

XDMOD_LAYOUT = (  # noqa: SIM905
    "JobID JobIDRaw Cluster Partition QOS Account Group GID User UID Submit Eligible Start End Elapsed ExitCode State "
    "NNodes NCPUS ReqCPUS ReqMem ReqTRES AllocTRES Timelimit NodeList JobName"
).split()
"""What Open XDMoD asks sacct for, with no header."""

_LABELS = ("account", "partition", "user", "group", "qos", "cluster")
VOCABULARY = {
    "id": "jobid jobidraw",
    "submit": "submit eligible",
    "eligible": "eligible",
    "start": "start",
    "end": "end",
    "runtime": "elapsed elapsedraw",
    "cpu-time": "cputimeraw cputime",  # Elapsed times the CPUs; the time that they were busy is TotalCPU.
    "estimate": "timelimit timelimitraw",
    "state": "state",
    "cpus": "ncpus alloccpus",
    "tres": "alloctres",
    "requested-cpus": "reqcpus",
    "requested-tres": "reqtres",
    "gres": "allocgres reqgres",
    "memory": "reqmem",
    "nodes": "nnodes allocnodes reqnodes",
    "node-list": "nodelist",
    "priority": "",  # Slurm's is computed, and changes while a job waits. --map priority=Priority uses it anyway.
    **{label: label for label in _LABELS},
}
OWN_COLUMNS = ("jobidraw", "elapsedraw", "alloctres", "reqtres", "alloccpus", "timelimitraw", "cputimeraw")

_DEMAND = ("cpus", "tres", "requested-cpus", "requested-tres", "gres", "memory", "nodes", "estimate", "priority")
_STEP = re.compile(r"\.|,\d+$")
_COMPONENT = re.compile(r"(\d+)\+\d+")
_CUT_DURATION = re.compile(r"(\d+-\d\d:\d\d)[:\d]*\+")
_SUFFIXED = re.compile(r"(\d{1,20}(?:\.\d{1,20})?)([kmgtp]?)([nc]?)")
_PER_CPU_FLAG = 2**31 * BYTES_IN["m"]  # which some versions print as part of ReqMem


class _Demand(NamedTuple):
    totals: tuple[float, float, float]  # CPUs, GPUs and bytes
    limit: float
    priority: int


class _Job(NamedTuple):
    line: int
    id: str
    submit: float
    start: float
    runtime: float
    demand: _Demand
    labels: tuple[str, ...]


def read_sacct(table: Table) -> Trace:
    return _Reader(table).read()


class _Reader:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.columns = columns = table.columns(VOCABULARY)
        if "submit" not in columns:
            raise table.missing("the submit time (add Submit to sacct's --format)", "submit")
        if not columns.keys() & {"runtime", "cpu-time"} and not ("start" in columns and "end" in columns):
            raise table.missing("the run time (add Elapsed to sacct's --format)", "runtime")
        if not columns.keys() & {"cpus", "tres", "requested-cpus", "requested-tres"}:
            raise table.missing("a job's size (add AllocTRES or NCPUS to sacct's --format)", "cpus")
        if "eligible" not in table.source.map and (
            "submit" in table.source.map or normalised(columns["submit"].name) == "eligible"
        ):
            columns.pop("eligible", None)
        table.quoted = False
        table.mend = Mender(table, {column.index for name, column in columns.items() if name != "node-list"})
        self.labels = [name for name in _LABELS if name in columns]
        self.owners = [columns[name].index for name in ("user", "partition") if name in columns]
        self.builder = TraceBuilder(table.source.path.name, self.labels)
        numeric = ("runtime", "cpu-time", "cpus", "requested-cpus")
        self.cells = Cells(table, [columns[name] for name in numeric if name in columns])
        times = [columns[name] for name in ("submit", "start", "end", "eligible") if name in columns]
        self.dates = Dates(self.cells, times, always_dates=True)
        self.previous_id = ""
        ids = islice(self.cells.texts([columns["id"]]), 200) if "id" in columns else ()
        self.all_ids_dotted = all(map(_STEP.search, ids))
        self.labels_in, self.demand_in = _picker(map(columns.get, self.labels)), _picker(map(columns.get, _DEMAND))
        self.demands: dict[tuple[str, ...], _Demand] = {}  # rows repeat a few of these
        self.gangs: dict[tuple[str, str, int], list[_Job]] = {}  # by cluster, job and run
        self.runs: Counter[tuple[str, str]] = Counter()  # by cluster and component
        narrow = ["runtime", "tres", "requested-tres", "gres"]
        if table.spans or table.separator == BLANKS:  # Elsewhere a name may really end in a plus sign.
            narrow += ["id", *self.labels]
        self.may_be_cut = [(name, columns[name].index) for name in narrow if name in columns]
        self.cut_short: dict[str, str] = {}  # the first such value of each field

    def read(self) -> Trace:
        self.table.read_rows(self._read_row, self.builder.skipped)
        for (_, job_id, _), components in self.gangs.items():
            self._add_gang(job_id, components)
        queue_by = self.labels[0] if self.labels and self.labels[0] in ("account", "partition") else None
        trace = self.builder.build(resource=CPU, queue_by=queue_by, origin=0 if self.dates.absolute else None)
        return replace(trace, notes=[*trace.notes, *map(self._warning, self.cut_short)])

    def _warning(self, name: str) -> str:
        loss = {"id": "a step may pass for a job", "runtime": "seconds are lost"}.get(name, "GPUs and memory are lost")
        return (
            f"Warning: the column's width cut {self.columns[name].name} short, as in {self.cut_short[name]!r}, so "
            f"{'names that begin alike count as one' if name in _LABELS else loss}. Use sacct --parsable2."
        )

    def _text(self, name: str, cells: Sequence[str]) -> str:
        column = self.columns.get(name)
        return cells[column.index].strip() if column else ""

    def _read_row(self, line: int, cells: list[str]) -> None:
        job_id, columns = self._text("id", cells), self.columns
        if self._is_step(job_id, cells):
            raise UnusableRowError("a job step")
        self.previous_id = job_id

        start = self.dates.optional(columns.get("start"), cells)
        runtime = self._runtime(cells, start)
        if runtime <= 0:
            started = self._text("node-list", cells) != "None assigned" and not (
                "start" in columns and math.isnan(start)
            )
            raise UnusableRowError("no positive run time" if started else "never started")
        submit = self.dates.read(columns["submit"], cells[columns["submit"].index])
        demand = self._demand(cells)
        # Until then a dependency, a hold or --begin kept the job back, which no scheduler could have changed.
        eligible = self.dates.optional(columns.get("eligible"), cells)
        if eligible > submit and not eligible > start:
            submit = eligible
            self.builder.remarks["were held back at first, and arrive when they became eligible"] += 1
        job = _Job(line, job_id or str(line), submit, start, runtime, demand, self.labels_in(cells))
        if "+" in job_id and (component := _COMPONENT.fullmatch(job_id)):
            cluster = self._text("cluster", cells)
            self.runs[cluster, job_id] += 1
            self.gangs.setdefault((cluster, component[1], self.runs[cluster, job_id]), []).append(job)
        else:
            self._add(job)
        if self._text("state", cells).upper() == "RUNNING" or self._text("end", cells).lower() == "unknown":
            self.builder.remarks["were still running, and end after the time they had run so far"] += 1
        for name, index in self.may_be_cut:
            if cells[index].rstrip().endswith("+"):
                self.cut_short.setdefault(name, cells[index].strip())

    def _add(self, job: _Job) -> None:
        line, job_id, submit, start, runtime, (totals, limit, priority), labels = job
        shape = self.builder.sized(*totals)
        self.builder.add(line, job_id, submit, runtime, shape, labels, limit, start - submit, priority)

    def _add_gang(self, job_id: str, components: Sequence[_Job]) -> None:
        """The components of a heterogeneous job start together, so they are one job, as long as the longest."""
        job = components[0]
        if len(components) > 1:
            longest = max(components, key=lambda component: component.runtime)
            cpus, gpus, memory = map(sum, zip(*(component.demand.totals for component in components), strict=True))
            demand = longest.demand._replace(totals=(cpus, gpus, memory))
            submit = max(component.submit for component in components)
            job = job._replace(id=job_id, submit=submit, runtime=longest.runtime, demand=demand)
            self.builder.remarks["are heterogeneous, and hold all their components until the last ends"] += 1
        try:
            self._add(job)
        except UnusableRowError as row:
            self.builder.skipped.add(row.reason, job.line, row.value, len(components))

    def _is_step(self, job_id: str, cells: Sequence[str]) -> bool:
        """A step has a dot in its id. Where a tool took the ids for numbers, it is still the row with no owner."""
        dotted = _STEP.search(job_id) is not None
        doubtful = self.all_ids_dotted if dotted else job_id == self.previous_id
        return not any(cells[index].strip() for index in self.owners) if doubtful and self.owners else dotted

    def _runtime(self, cells: Sequence[str], start: float) -> float:
        if "runtime" in self.columns:
            return self._duration("runtime", cells)
        if "start" in self.columns and "end" in self.columns:
            end = self.columns["end"]
            return 0 if math.isnan(start) else self.dates.read(end, cells[end.index]) - start
        cpu_seconds = self._duration("cpu-time", cells)
        cpus = self._demand(cells).totals[0] if cpu_seconds else 1
        if not cpus:
            raise UnusableRowError("no positive size")
        return cpu_seconds / cpus

    def _duration(self, name: str, cells: Sequence[str]) -> float:
        column, text = self.columns[name], self._text(name, cells)
        if text.endswith("+") and (cut := _CUT_DURATION.fullmatch(text)):
            text = cut[1]
        seconds = self.cells.duration(column, text, slurm=True)
        if seconds % 1 and ":" not in text and not self.table.source.duration_unit:
            raise ambiguous(
                column, text, "is not as sacct prints it; if a spreadsheet made it days, give --duration-unit d"
            )
        return round(seconds, 0)

    def _time_limit(self, cells: Sequence[str]) -> float:
        text = self._text("estimate", cells)
        if text.isdecimal():
            return float(text) * 60  # A bare limit is in minutes, as in TimelimitRaw.
        try:
            return self.cells.duration(self.columns["estimate"], text, slurm=True) if text else math.nan
        except UnusableRowError:
            return math.nan  # UNLIMITED, Partition_Limit or INVALID

    def _count(self, name: str, cells: Sequence[str]) -> float:
        text = self._text(name, cells)
        if text.lower() in ABSENT:
            return 0
        if text[-1] in "KM":
            return round(self.cells.number(self.columns[name], text[:-1]) * BYTES_IN[text[-1].lower()])
        return max(self.cells.number(self.columns[name], text), 0)

    def _demand(self, cells: Sequence[str]) -> _Demand:
        if (texts := self.demand_in(cells)) not in self.demands:
            priority = min(int(self._count("priority", cells)), MAX_INT32)
            totals = self._totals(cells)
            self.builder.sized(*totals)  # Refuses a row of no size before it counts for anything.
            self.demands[texts] = _Demand(totals, self._time_limit(cells), priority)
        return self.demands[texts]

    def _totals(self, cells: Sequence[str]) -> tuple[float, float, float]:
        lists = self._text("tres", cells), self._text("requested-tres", cells)
        allocated, requested = map(_tres, lists)
        cpus = self._count("cpus", cells) or allocated[0] or self._count("requested-cpus", cells) or requested[0]
        if not cpus and (cut := [text for text in lists if text.endswith("+")]):
            raise UnusableRowError("TRES cut short by the column's width (use sacct --parsable2)", cut[0])
        gpus = allocated[1] or requested[1] or self._gres_gpus(cells)
        return cpus, gpus, allocated[2] or requested[2] or self._requested_memory(cells, cpus)

    def _gres_gpus(self, cells: Sequence[str]) -> float:
        """Before TRES, GPUs were listed as in gpu:v100:2."""
        text = self._text("gres", cells)
        return sum(map(float, re.findall(r"\bgpu(?::[^:,]+)?:(\d+)(?![\w:+])", text))) if text else 0

    def _requested_memory(self, cells: Sequence[str], cpus: float) -> float:
        match = _SUFFIXED.fullmatch(self._text("memory", cells).lower())
        if match is None:
            return 0
        amount = float(match[1]) * BYTES_IN[match[2] or "m"]
        if amount >= _PER_CPU_FLAG:
            return (amount - _PER_CPU_FLAG) * cpus
        return amount * {"c": cpus, "n": self._count("nodes", cells) or 1, "": 1}[match[3]]


def _picker(columns: Iterable[Column | None]) -> Callable[[Sequence[str]], tuple[str, ...]]:
    """A function from a row to its cells in those of these columns that exist."""
    indexes = [column.index for column in columns if column]
    if len(indexes) == 1:
        return lambda cells: (cells[indexes[0]],)
    return itemgetter(*indexes) if indexes else lambda cells: ()


def _tres(text: str) -> tuple[float, float, float]:
    """CPUs, GPUs and bytes, from the likes of cpu=8,gres/gpu=2,gres/gpu:a100=2,mem=62.50G."""
    if text.endswith("+"):
        text = text.rpartition(",")[0]  # The last amount may have lost digits.
    amounts = {}
    for item in text.lower().split(",") if text.lower() not in ABSENT else ():
        name, _, value = item.strip().partition("=")
        if name in ("cpu", "mem", "gres/gpu") or name.startswith("gres/gpu:"):
            match = _SUFFIXED.fullmatch(value)
            if match is None:
                raise UnusableRowError("TRES is not a list of amounts", repr(text))
            amounts[name] = float(match[1]) * BYTES_IN[match[2] or ("m" if name == "mem" else "b")]
    by_model = sum(amount for name, amount in amounts.items() if name.startswith("gres/gpu:"))
    return amounts.get("cpu", 0), amounts.get("gres/gpu", by_model), amounts.get("mem", 0)
