"""Logs that are recognised but not read, and how to get a trace from each."""

import re
from dataclasses import replace

from shunter.errors import InvalidInputError
from shunter.sim._readers.header import head
from shunter.sim._readers.source import Source

SACCT_COMMAND = (
    "sacct --allusers --allocations --duplicates --parsable2 --starttime 2025-01-01 "
    "--format JobID,Account,Partition,User,Submit,Eligible,Start,End,Elapsed,Timelimit,NCPUS,AllocTRES"
)
_AS_CSV = """make a CSV of it with: awk {}'BEGIN {{print "id,submit,start,end,cpus,user,queue"}} {}' FILE > jobs.csv"""
_FROM_LSF = _AS_CSV.format("-v OFS=, ", "$1 ~ /JOB_FINISH/ && $11 {print $4,$8,$11,$3,$7,$12,$13}")
_FROM_GRID_ENGINE = _AS_CSV.format("-F: -v OFS=, ", "!/^#/ && $10 {print $6,$9,$10,$11,$35,$4,$1}")
_BY_HAND = "save its jobs as a CSV with the columns submit, start, end, cpus and user"

_SIGNS = (
    (
        r'\A\s*\{\s*"(jobs|meta|errors|warnings)"\s*:|^(jobs|meta):\s*$',
        "the output of sacct --json or --yaml",
        f"export the jobs again with: {SACCT_COMMAND}",
    ),
    (r'^"(JOB|EVENT)_\w+" "?\d', "an LSF accounting log", _FROM_LSF),
    (r"^Job <\d+(\[\d+\])?>, |^Accounting information about jobs", "the output of LSF's bacct or bhist", _BY_HAND),
    (r"^([^:\n]*:){5}\d+:[^:\n]*:-?\d+(:\d+){3}(:[^:\n]*){24}", "a Grid Engine accounting file", _FROM_GRID_ENGINE),
    (r'^qname +\S+\s*\nhostname |^\{.*"qname"\s*:', "Grid Engine's accounting from qacct or as JSON", _BY_HAND),
)


def why_unsupported(source: Source) -> str | None:
    try:
        text = "".join(head(replace(source, errors="replace")))
    except InvalidInputError:
        return None
    for sign, name, way_out in _SIGNS:
        if re.search(sign, text, re.MULTILINE):
            return f"it looks like {name}, which is not supported; {way_out}"
    return None
