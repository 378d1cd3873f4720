"""Simulations on the terminal. Importing this module imports NumPy."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from textwrap import wrap
from typing import Any

from shunter import sim
from shunter.cli.commands import tell
from shunter.cli.console import console, print_json
from shunter.model.frozen import EMPTY
from shunter.model.wording import printable
from shunter.sim import Result, tables
from shunter.sim.units import format_duration, format_work, noun
from shunter.sim.variants import first_within

Outcome = Result | sim.EvictionLoopError
Progress = Callable[[int, int], None]

_HEADING_WIDTH = 7


@contextmanager
def progress_bar(first_stage: str) -> Iterator[Callable[[str], Progress | None]]:
    """Yields a function that begins the next stage. Only a terminal sees the bar."""
    if not sys.stderr.isatty():
        yield lambda stage: None
        return
    from rich.progress import Progress as Bar

    with Bar(console=console(stderr=True), transient=True) as bar:
        task = bar.add_task(first_stage, total=None)

        def begin(stage: str) -> Progress:
            bar.update(task, description=stage)
            return lambda done, total: bar.update(task, completed=done, total=total)

        yield begin


def single(result: Result, goal: float | None, seconds: float, as_json: bool, more: Mapping[str, Any] = EMPTY) -> None:
    summary = result.summary() | dict(more)
    met = goal is not None and summary["p95Wait"] < goal
    if as_json:
        print_json(summary if goal is None else summary | {"p95Under": goal, "p95IsUnder": met})
        return
    print_lines([tables.headline(result), tables.settings_line(result)])
    _print_table(tables.queue_table(summary, narrow=True))
    unit = noun(result.resource)
    lines = [
        f"Utilisation {summary['utilisation']:.1%} over {format_duration(summary['makespan'])}; "
        f"{format_work(summary['resourceSeconds'])} {unit}-hours of work done.",
        f"Evictions: {summary['evictions']:,}; {format_work(summary['lostWork'])} {unit}-hours of work lost.",
        f"Mean response {format_duration(summary['meanResponse'])}; "
        f"mean bounded slowdown {summary['meanBoundedSlowdown']:,.2f}.",
    ]
    if "forecast" in summary:
        lines.append(tables.forecast_line(summary["forecast"]))
    if goal is not None:
        lines.append(f"The p95 wait is {'' if met else 'not '}under {format_duration(goal)}.")
    lines.append(f"Simulated in {seconds:.2f} s: {len(result) / seconds:,.0f} jobs a second.")
    print_lines([*lines, *tables.remarks(result)])


def comparison(
    outcomes: Mapping[str, Outcome], goal: float | None, as_json: bool, more: Mapping[str, Any] = EMPTY
) -> None:
    if as_json:
        variants = {
            name: outcome.summary() if isinstance(outcome, Result) else {"evictionLoop": str(outcome)}
            for name, outcome in outcomes.items()
        }
        answer = {} if goal is None else {"p95Under": goal, "firstUnder": first_within(outcomes, goal)}
        print_json({"variants": variants, **answer, **more})
        return
    _print_table(tables.variant_table(outcomes))
    if by_queue := tables.variant_by_queue_table(outcomes):
        _print_table(by_queue)
    print_lines(line for remark in tables.comparison_remarks(outcomes) for line in remark.splitlines())
    if goal is not None:
        print_lines([tables.verdict(outcomes, goal)])


def loop(error: sim.EvictionLoopError) -> None:
    first, *rest = str(error).splitlines()
    tell("error", first)
    print(*map(printable, rest), sep="\n", file=sys.stderr)


def write_report(
    results: Result | Mapping[str, Outcome], path: Path, goal: float | None = None, notes: Sequence[str] = ()
) -> None:
    def noted(outcome: Outcome) -> Outcome:
        return replace(outcome, notes=[*notes, *outcome.notes]) if isinstance(outcome, Result) else outcome

    outcomes = {"": results} if isinstance(results, Result) else results
    with progress_bar("Drawing the report"):
        sim.write_report({name: noted(outcome) for name, outcome in outcomes.items()}, path, p95_under=goal)
    tell("report", path)


def print_lines(lines: Iterable[str]) -> None:
    output = console()
    for line in lines:
        output.print(printable(line), soft_wrap=True)


def _print_table(table: tables.TextTable) -> None:
    from rich import box
    from rich.table import Table

    drawn = Table(box=box.SIMPLE, show_footer=table.total is not None, pad_edge=False, collapse_padding=True)
    (name_heading, *headings), (name_total, *totals) = table.headings, table.total or [""] * len(table.headings)
    drawn.add_column(name_heading, name_total, overflow="fold")
    for heading, total in zip(headings, totals, strict=True):
        # Headings of two lines leave the names room in 80 columns.
        two_lines = "\n".join(wrap(printable(heading), _HEADING_WIDTH, break_long_words=False))
        drawn.add_column(two_lines, total, justify="right", overflow="fold", no_wrap=len(heading) < 2 * _HEADING_WIDTH)
    for row in table.rows:
        drawn.add_row(*map(printable, row))
    console().print(drawn)
    if table.caption:
        print_lines([table.caption])
