"""The output of Slurm's `sacct`."""

import math
import re
from collections.abc import Collection, Sequence
from itertools import islice

from shunter.model.validation import MAX_INT32
from shunter.sim._readers.cells import ABSENT, Cells, ambiguous
from shunter.sim._readers.dates import Dates
from shunter.sim._readers.jobs_csv import picker, read_rows
from shunter.sim._readers.table import BYTES_IN, Table, normalised
from shunter.sim._trace import CPU, Trace, TraceBuilder, UnusableRowError

XDMOD_LAYOUT = (  # noqa: SIM905
    "JobID JobIDRaw Cluster Partition QOS Account Group GID User UID Submit Eligible Start End Elapsed ExitCode State "
    "NNodes NCPUS ReqCPUS ReqMem ReqTRES AllocTRES Timelimit NodeList JobName"
).split()
"""What Open XDMoD asks sacct for, with no header."""

_LABELS = ("account", "partition", "user", "group", "qos", "cluster")
VOCABULARY = {
    "id": "jobid jobidraw",
    "submit": "submit eligible",
    "start": "start",
    "end": "end",
    "runtime": "elapsed elapsedraw",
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
OWN_COLUMNS = ("jobidraw", "elapsedraw", "alloctres", "reqtres", "alloccpus", "timelimitraw")

_DEMAND = ("cpus", "tres", "requested-cpus", "requested-tres", "gres", "memory", "nodes", "estimate", "priority")
_FREE_TEXT = {"jobname", "comment", "admincomment", "systemcomment", "constraints", "workdir", "submitline", "nodelist"}
_STEP = re.compile(r"\.|,\d+$")
_SUFFIXED = re.compile(r"(\d{1,20}(?:\.\d{1,20})?)([kmgtp]?)([nc]?)")
_PER_CPU_FLAG = 2**31 * BYTES_IN["m"]  # which some versions print as part of ReqMem


def read_sacct(table: Table) -> Trace:
    return _Reader(table).read()


class _Reader:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.columns = columns = table.columns(VOCABULARY)
        if "submit" not in columns:
            raise table.missing("the submit time (add Submit to sacct's --format)", "submit")
        if "runtime" not in columns and not ("start" in columns and "end" in columns):
            raise table.missing("the run time (add Elapsed to sacct's --format)", "runtime")
        if not columns.keys() & {"cpus", "tres", "requested-cpus", "requested-tres"}:
            raise table.missing("a job's size (add AllocTRES or NCPUS to sacct's --format)", "cpus")
        used = {column.index for name, column in columns.items() if name != "node-list"}
        table.quoted, table.mend = False, lambda cells: _rejoin(table, used, cells)
        self.labels = [name for name in _LABELS if name in columns]
        self.owners = [columns[name].index for name in ("user", "partition") if name in columns]
        self.builder = TraceBuilder(table.source.path.name, self.labels)
        self.cells = Cells(table, [columns[name] for name in ("runtime", "cpus", "requested-cpus") if name in columns])
        self.dates = Dates(self.cells, [columns[name] for name in ("submit", "start", "end") if name in columns])
        self.previous_id = ""
        ids = islice(self.cells.texts([columns["id"]]), 200) if "id" in columns else ()
        self.all_ids_dotted = all(map(_STEP.search, ids))
        self.labels_in, self.demand_in = picker(map(columns.get, self.labels)), picker(map(columns.get, _DEMAND))
        self.demands: dict[tuple[str, ...], tuple[int, float, int]] = {}  # rows repeat a few of these

    def read(self) -> Trace:
        read_rows(self.table, self.builder, self._add_job)
        queue_by = self.labels[0] if self.labels and self.labels[0] in ("account", "partition") else None
        return self.builder.build(resource=CPU, queue_by=queue_by, origin=0 if self.dates.absolute else None)

    def _text(self, name: str, cells: Sequence[str]) -> str:
        column = self.columns.get(name)
        return cells[column.index].strip() if column else ""

    def _add_job(self, line: int, cells: list[str]) -> None:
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
        if (demand := self.demand_in(cells)) not in self.demands:
            priority = min(int(self._count("priority", cells)), MAX_INT32)
            self.demands[demand] = self._shape(cells), self._time_limit(cells), priority
        shape, limit, priority = self.demands[demand]
        labels = self.labels_in(cells)
        self.builder.add(line, job_id or str(line), submit, runtime, shape, labels, limit, start - submit, priority)
        if self._text("state", cells).upper() == "RUNNING" or self._text("end", cells).lower() == "unknown":
            self.builder.remarks["were still running, and end after the time they had run so far"] += 1

    def _is_step(self, job_id: str, cells: Sequence[str]) -> bool:
        """A step has a dot in its id. Where a tool took the ids for numbers, it is still the row with no owner."""
        dotted = _STEP.search(job_id) is not None
        doubtful = self.all_ids_dotted if dotted else job_id == self.previous_id
        return not any(cells[index].strip() for index in self.owners) if doubtful and self.owners else dotted

    def _runtime(self, cells: Sequence[str], start: float) -> float:
        column = self.columns.get("runtime")
        if column is None:
            end = self.columns["end"]
            return 0 if math.isnan(start) else self.dates.read(end, cells[end.index]) - start
        text = cells[column.index]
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

    def _shape(self, cells: Sequence[str]) -> int:
        allocated, requested = _tres(self._text("tres", cells)), _tres(self._text("requested-tres", cells))
        cpus = self._count("cpus", cells) or allocated[0] or self._count("requested-cpus", cells) or requested[0]
        gpus = allocated[1] or requested[1] or self._gres_gpus(cells)
        return self.builder.sized(cpus, gpus, allocated[2] or requested[2] or self._requested_memory(cells, cpus))

    def _gres_gpus(self, cells: Sequence[str]) -> float:
        """Before TRES, GPUs were listed as in gpu:v100:2."""
        text = self._text("gres", cells)
        return sum(map(float, re.findall(r"\bgpu(?::[^:,]+)?:(\d+)(?![\w:])", text))) if text else 0

    def _requested_memory(self, cells: Sequence[str], cpus: float) -> float:
        match = _SUFFIXED.fullmatch(self._text("memory", cells).lower())
        if match is None:
            return 0
        amount = float(match[1]) * BYTES_IN[match[2] or "m"]
        if amount >= _PER_CPU_FLAG:
            return (amount - _PER_CPU_FLAG) * cpus
        return amount * {"c": cpus, "n": self._count("nodes", cells) or 1, "": 1}[match[3]]


def _tres(text: str) -> tuple[float, float, float]:
    """CPUs, GPUs and bytes, from the likes of cpu=8,gres/gpu=2,gres/gpu:a100=2,mem=62.50G."""
    if text.endswith("+"):
        raise UnusableRowError("TRES cut short by the column's width (use sacct --parsable2)", text)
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


def _rejoin(table: Table, used: Collection[int], cells: list[str]) -> list[str]:
    """sacct doesn't quote, so its separator can turn up inside a job's name, and a comma inside TRES and node lists."""
    names, separator = [normalised(name) for name in table.names], table.separator
    free = [index for index, name in enumerate(names) if name in _FREE_TEXT]
    if separator == ",":
        cells = _rejoin_lists(cells)
    surplus = len(cells) - len(names)
    if surplus > 0 and free and not any(free[0] <= index <= free[-1] for index in used):
        at = free[-1]
        cells[at : at + surplus + 1] = [separator.join(cells[at : at + surplus + 1])]
    return cells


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
