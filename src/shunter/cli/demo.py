"""`shunter demo`."""

from pathlib import Path
from typing import Annotated

import typer

from shunter.cli.trace_options import check_extra, check_output, option


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(report: Annotated[Path | None, option("FILE", "Write an HTML page with charts.")] = None) -> None:
    """Compare three policies on a built-in example."""
    from shunter import sim
    from shunter.cli import outcomes as show
    from shunter.sim.demo import SETTINGS, VARIANTS, demo_trace

    check_output("--report", report)
    if report:
        check_extra("--report", "matplotlib", "report")
    trace = demo_trace()
    teams = len(trace.labels["team"].names)
    print(f"{teams} teams share {SETTINGS['capacity']} GPUs for two weeks, and run {len(trace):,} invented jobs.")
    outcomes = sim.compare(trace, VARIANTS, workers=1, **SETTINGS)
    show.comparison(outcomes, None, as_json=False)
    if report:
        show.write_report(outcomes, report)
    print("To try a history of your own: shunter simulate TRACE --report report.html")
