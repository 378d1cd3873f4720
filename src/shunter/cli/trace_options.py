"""The options that the commands which read a trace have in common."""

import os
from dataclasses import dataclass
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
        metavar="TRACE", help="SWF, CSV, sacct output, a PBS log, Alibaba's pods or a dump of Workloads; may be .gz."
    ),
]


@dataclass(frozen=True)
class TraceOptions:
    """How to read the file."""

    format: Annotated[
        Text, option("NAME", "swf, csv, sacct, pbs, alibaba or workloads. Default: by extension or header.")
    ] = None
    columns: Annotated[Text, option("NAME,...", "The columns of a file with no header, as in sacct's --format.")] = None
    map: Annotated[
        Texts, option("FIELD=COLUMN...", "Say which column holds submit, runtime, gpus, cpus, team, ...")
    ] = None
    date_format: Annotated[
        Text, option("FORMAT", "day-first, month-first, seconds, milliseconds, spreadsheet or a strptime pattern.")
    ] = None
    duration_unit: Annotated[Text, option("ms|s|min|h|d", "The unit of durations that have none. Default: s.")] = None
    decimal: Annotated[Text, option("point|comma", "The decimal mark, where the file leaves a doubt.")] = None
    encoding: Annotated[Text, option("NAME", "The file's encoding, if not UTF-8.")] = None

    def load(self, path: Path) -> "Trace":
        from shunter.sim import read_trace
        from shunter.sim.scenario import pairs

        try:
            mapping = pairs(",".join(self.map or ()) or ())
        except InvalidInputError as error:
            raise InvalidInputError(f"--map: {error}") from None
        given = {name: value for name, value in vars(self).items() if value}
        given.update(columns=self.columns.split(",") if self.columns else (), map=mapping)
        return read_trace(path, **given)


@dataclass(frozen=True)
class QueueOptions:
    """The queues that are made up for a trace's teams."""

    capacity: Annotated[
        Text, option("N", "GPUs, or CPUs if the jobs use none; or several, as in cpu=512,gpu=16,memory=2Ti.")
    ] = None
    shares: Annotated[Text, option("equal|usage", "How the teams' queues divide the capacity. Default: equal.")] = None
    queue_by: Annotated[
        Text, option("COLUMN", "What decides a job's queue: account, partition, user, team, ... or none.")
    ] = None


def settings_in(*groups: object) -> dict[str, Any]:
    """The options that were given, from groups whose fields are settings of a simulation."""
    return {name: value for group in groups for name, value in vars(group).items() if value not in (None, [])}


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
