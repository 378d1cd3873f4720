"""The accounting logs of PBS Professional, OpenPBS and Torque: a line for each event in a job's life."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from shunter.sim._readers.source import Source
from shunter.sim._readers.table import BYTES_IN
from shunter.sim._trace import CPU, NO_NAME, Trace, UnusableRowError
from shunter.sim._trace_builder import TraceBuilder

RECORD = re.compile(r"\s*\d[\d/.: -]{7,20};([A-Za-z]);([^;]*);")
_ATTRIBUTE = re.compile(r"""(?<![^\s;])([\w.]+)=("[^"]*"|'[^']*'|[^\s;]*)""")
_LABELS = ("account", "project", "group", "user", "queue")
_NO_PROJECT = "_pbs_project_default"
_SLOTS = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?(?:\*(\d{1,9}))?")
_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,20})?)([kmgtp]?)([bw]?)")
_BYTES_IN_A_WORD = 8


def read_pbs(source: Source) -> Trace:
    builder = TraceBuilder(source.path.name, _LABELS)
    # A job's name may be in any encoding, and isn't read.
    for line, text in enumerate(replace(source, errors="replace").lines(), 1):
        try:
            if record := RECORD.match(text):
                _add_job(builder, line, record[1].upper(), record[2].strip(), text[record.end() :])
            elif text.strip():
                raise UnusableRowError("not a PBS record", text.strip())
        except UnusableRowError as row:
            builder.skipped.add(row.reason, line, row.value)
    trace = builder.build(resource=CPU, origin=0)
    labels = {name: label for name, label in trace.labels.items() if label.names != [NO_NAME]}
    return replace(trace, labels=labels, queue_by=next((name for name in _LABELS[:3] if name in labels), None))


def _add_job(builder: TraceBuilder, line: int, kind: str, job_id: str, message: str) -> None:
    # E ends a job. R ends a run after which the job was queued again, and only PBS Professional describes that run.
    if kind != "E" and not (kind == "R" and "resources_used.walltime=" in message):
        raise UnusableRowError("a record of another event than a job's end")
    if "[]" in job_id:
        raise UnusableRowError("an array as a whole, whose jobs have records of their own", job_id)
    given = {name.lower(): value.strip("\"'") for name, value in _ATTRIBUTE.findall(message)}
    start = _number(given, "start")
    if not start:
        raise UnusableRowError("never started")
    eligible = _number(given, "etime")  # when holds and dependencies let it go
    submit = eligible if 0 < eligible <= start else _number(given, "qtime") or _number(given, "ctime")
    if not submit:
        raise UnusableRowError("no submit time")
    runtime = _duration(given, "resources_used.walltime") or _number(given, "end") - start
    if runtime <= 0:
        raise UnusableRowError("no positive run time")
    labels = tuple(given.get(name, "").removeprefix(_NO_PROJECT) for name in _LABELS)
    limit = _duration(given, "resource_list.walltime")
    builder.add(line, job_id, submit, runtime, builder.sized(*_totals(given)), labels, limit, start - submit)


def _number(given: Mapping[str, str], name: str) -> float:
    """0 if it is absent."""
    text = given.get(name) or "0"
    if not text.isdecimal():
        raise UnusableRowError(f"{name} is not a whole number", repr(text))
    return float(text)


def _duration(given: Mapping[str, str], name: str) -> float:
    """Seconds from [[HH:]MM:]SS, or 0."""
    parts = given.get(name, "").partition(".")[0].split(":")
    if len(parts) > 3 or not all(map(str.isdecimal, parts)):
        return 0
    return math.fsum(float(part) * 60**power for power, part in enumerate(reversed(parts)))


def _totals(given: Mapping[str, str]) -> tuple[float, float, float]:
    """Torque's ncpus is often a default of 1 beside a larger request of nodes, so the largest figure counts."""
    chunks = _chunks(given.get("resource_list.select") or given.get("resource_list.nodes", ""))
    stated = max(_number(given, name) for name in ("resource_list.ncpus", "resource_list.procs"))
    cpus = max(stated, chunks["ncpus"], chunks["ppn"], _slots(given.get("exec_host", ""))) or chunks[""]
    gpus = max(_number(given, "resource_list.ngpus"), chunks["ngpus"], chunks["gpus"])
    size = _SIZE.fullmatch(given.get("resource_list.mem", "").lower())
    memory = float(size[1]) * BYTES_IN[size[2] or "b"] * (_BYTES_IN_A_WORD if size[3] == "w" else 1) if size else 0
    return cpus, gpus, memory


def _chunks(request: str) -> Counter[str]:
    """The totals of the likes of 2:ncpus=8:ngpus=1+1:ncpus=4, or Torque's 2:ppn=8+node7. "" counts the chunks."""
    totals: Counter[str] = Counter()
    for chunk in filter(None, request.split("+")):
        first = chunk.partition(":")[0]
        count = int(first) if first.isdecimal() and len(first) < 10 else 1
        totals[""] += count
        for name, amount in re.findall(r"\b(\w+)=(\d{1,9})\b", chunk):
            totals[name] += count * int(amount)
    return totals


def _slots(hosts: str) -> int:
    """The CPUs in the likes of n1/0*8+n2/0*8, or Torque's n1/0-3,6."""
    places = (place for host in hosts.split("+") for place in _SLOTS.findall(host.partition("/")[2]))
    return sum((int(last or first) - int(first) + 1) * int(each or 1) for first, last, each in places)
