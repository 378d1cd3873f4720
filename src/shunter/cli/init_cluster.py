"""`shunter init-cluster`."""

from pathlib import Path
from typing import Annotated

import typer

from shunter.cli.commands import SeveralValues
from shunter.cli.option_groups import option_groups
from shunter.cli.trace_options import QueueOptions, TraceFile, TraceOptions, option, settings_in
from shunter.errors import InvalidInputError


def register(app: typer.Typer) -> None:
    app.command(cls=SeveralValues)(init_cluster)


@option_groups
def init_cluster(
    trace: TraceFile,
    *,
    output: Annotated[
        Path | None, option("FILE", "A new file to write. Default: standard output.", "--output", "-o")
    ] = None,
    queues: QueueOptions,
    reading: TraceOptions,
) -> None:
    """Write Kueue manifests with a queue for each team of a trace.

    Edit them, and give them to `simulate --cluster`.
    """
    from shunter.sim.scenario import Scenario
    from shunter.sim.starter import starter_manifests

    if output and output.exists():
        raise InvalidInputError(f"--output: {output} exists, and may have your edits; remove it or choose another name")
    scenario = Scenario().changed(settings_in(queues))
    manifests = starter_manifests(reading.load(trace), scenario)
    if output:
        output.write_text(manifests, encoding="utf-8")
    else:
        print(manifests, end="")
