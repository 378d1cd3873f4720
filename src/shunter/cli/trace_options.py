"""The options that the commands which read a trace have in common."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shunter._extras import require
from shunter.errors import InvalidInputError

if TYPE_CHECKING:
    from shunter.sim import Trace


def option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


Text = str | None
Texts = list[str] | None

TraceFile = Annotated[
    Path,
    typer.Argument(
        metavar="TRACE", help="SWF, CSV, sacct output, Alibaba's pod list or a dump of Workloads; may be .gz."
    ),
]
Capacity = Annotated[
    Text, option("N", "GPUs, or CPUs if the jobs use none; or several, as in cpu=512,gpu=16,memory=2Ti.")
]
Shares = Annotated[Text, option("equal|usage", "How the teams' queues divide the capacity. Default: equal.")]
QueueBy = Annotated[Text, option("COLUMN", "What decides a job's queue: account, partition, user, team, ... or none.")]
QueueMap = Annotated[Texts, option("TEAM=QUEUE...", "Send a team's jobs to a queue. TEAM may end in *.")]
Format = Annotated[Text, option("NAME", "swf, csv, sacct, alibaba or workloads. Default: by extension or header.")]
Columns = Annotated[Text, option("NAME,...", "The columns of a file with no header, as in sacct's --format.")]
Map = Annotated[Texts, option("FIELD=COLUMN...", "Say which column holds submit, runtime, gpus, cpus, team, ...")]
DateFormat = Annotated[
    Text, option("FORMAT", "day-first, month-first, seconds, milliseconds, spreadsheet or a strptime pattern.")
]
DurationUnit = Annotated[Text, option("ms|s|min|h|d", "The unit of durations that have none. Default: s.")]
DecimalMark = Annotated[Text, option("point|comma", "The decimal mark, where the file leaves a doubt.")]
Encoding = Annotated[Text, option("NAME", "The file's encoding, if not UTF-8.")]


def load_trace(options: Mapping[str, Any]) -> "Trace":
    from shunter.sim import read_trace
    from shunter.sim._scenario import pairs

    try:
        mapping = pairs(",".join(options["map"] or ()) or ())
    except InvalidInputError as error:
        raise InvalidInputError(f"--map: {error}") from None
    given = ("format", "date_format", "duration_unit", "decimal", "encoding")
    return read_trace(
        options["trace"],
        columns=options["columns"].split(",") if options["columns"] else (),
        map=mapping,
        **{name: options[name] for name in given if options[name]},
    )


def settings_in(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are settings of a simulation, if they were given."""
    from shunter.sim._scenario import Scenario

    return {name: options[name] for name in Scenario.__struct_fields__ if options.get(name) not in (None, (), [])}


def check_extra(option_name: str, module: str, extra: str) -> None:
    try:
        require(module, extra=extra)
    except ModuleNotFoundError as error:
        raise InvalidInputError(f"{option_name}: {error}") from None


def check_output(option_name: str, path: Path | None, *inputs: str | Path) -> None:
    """Refuse before a long run what would fail, or destroy an input, after it."""
    if path is None:
        return
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InvalidInputError(f"{option_name}: can't write a file at {path}")
    if any(path.resolve() == Path(other).resolve() for other in inputs):
        raise InvalidInputError(f"{option_name}: {path} is another file of this run; choose a different name")
