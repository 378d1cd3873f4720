"""`shunter init-cluster`."""

from pathlib import Path
from typing import Annotated

import typer

from shunter.cli import trace_options as shared
from shunter.errors import InvalidInputError


def init_cluster(
    context: typer.Context,
    trace: shared.TraceFile,
    output: Annotated[
        Path | None, shared.option("FILE", "A new file to write. Default: standard output.", "--output", "-o")
    ] = None,
    capacity: shared.Capacity = None,
    shares: shared.Shares = None,
    queue_by: shared.QueueBy = None,
    format: shared.Format = None,
    columns: shared.Columns = None,
    map: shared.Map = None,
    date_format: shared.DateFormat = None,
    duration_unit: shared.DurationUnit = None,
    decimal: shared.DecimalMark = None,
    encoding: shared.Encoding = None,
) -> None:
    """Write Kueue manifests with a queue for each team of a trace.

    Edit them, and give them to `simulate --cluster`.
    """
    from shunter.sim._scenario import Scenario
    from shunter.sim._starter import starter_manifests

    if output and output.exists():
        raise InvalidInputError(f"--output: {output} exists, and may have your edits; remove it or choose another name")
    scenario = Scenario().changed(shared.settings_in(context.params))
    manifests = starter_manifests(shared.load_trace(context.params), scenario)
    if output:
        output.write_text(manifests, encoding="utf-8")
    else:
        print(manifests, end="")
