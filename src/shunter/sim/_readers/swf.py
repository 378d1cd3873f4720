"""The Standard Workload Format of the Parallel Workloads Archive."""

import re
from dataclasses import replace

from shunter.sim._readers.source import Source
from shunter.sim._trace import CPU, MAX_SECONDS, Trace, TraceBuilder, UnusableRowError

FIELDS = 18
_HEADER = re.compile(r";\s*(\w+)\s*:\s*(\w+)")
_PARTIAL_RUN = ("2", "3", "4")


def read_swf(source: Source) -> Trace:
    builder = TraceBuilder(source.path.name, ("user", "group", "queue", "partition"))
    header: dict[str, str] = {}
    # Only comments have letters, such as the names of those who gave the log, in whatever encoding.
    for line, text in enumerate(replace(source, errors="replace").lines(), 1):
        fields = text.split()
        if not fields:
            continue
        if fields[0][0] == ";":
            if match := _HEADER.match(text.lstrip()):
                header.setdefault(match[1].lower(), match[2].lower())
            continue
        try:
            # Such a log has a line for each stretch of a preempted job, besides the line for the whole.
            if header.get("preemption") == "double" and len(fields) >= FIELDS and fields[10] in _PARTIAL_RUN:
                raise UnusableRowError("part of a job that has a line of its own")
            _add_job(builder, line, fields)
        except UnusableRowError as row:
            builder.skipped.add(row.reason, line, row.value)

    def stated(name: str) -> int | None:
        text = header.get(name, "")
        return int(text) if text.isdecimal() and 0 < float(text) < MAX_SECONDS else None

    trace = builder.build(resource=CPU, capacity=stated("maxprocs"), origin=stated("unixstarttime"))
    if trace.capacity is None and (nodes := stated("maxnodes")) and trace.amounts(CPU).max() <= nodes:
        note = f"The log has no MaxProcs, so its MaxNodes, {nodes:,}, is taken as its number of processors."
        return replace(trace, capacity=nodes, notes=[*trace.notes, note])
    return trace


def _add_job(builder: TraceBuilder, line: int, fields: list[str]) -> None:
    if len(fields) < FIELDS:
        raise UnusableRowError(f"fewer than {FIELDS} fields", " ".join(fields))
    try:
        submit, wait, runtime, allocated = map(float, fields[1:5])
        requested, estimate = float(fields[7]), float(fields[8])
    except ValueError:
        raise UnusableRowError("a field is not a number", " ".join(fields)) from None
    if submit < 0:
        raise UnusableRowError("no submit time")
    if runtime <= 0:
        raise UnusableRowError("no positive run time")
    shape = builder.sized(cpus=requested if requested > 0 else allocated)
    builder.add(
        line, fields[0], submit, runtime, shape, (fields[11], fields[12], fields[14], fields[15]), estimate, wait
    )
