"""The report's text and layout. Every name from a trace or manifest passes through `_text`."""

import base64
import html
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from matplotlib.figure import Figure

from shunter.model.wording import printable
from shunter.sim import tables
from shunter.sim._compare import Outcome
from shunter.sim._report import charts
from shunter.sim._report.axes import STEPS, style, svg
from shunter.sim._result import Result
from shunter.sim.units import format_duration, format_work, noun
from shunter.sim.variants import first_within

MAX_DETAILED_VARIANTS = 4

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2933; max-width: 1040px; margin: 2em auto; padding: 0 1em }
h1, .lead, td, li, summary { overflow-wrap: anywhere }
h3 { margin: 2em 0 0 }
h3 + p, .lead, caption, footer { color: #52606d; margin: .2em 0 .6em }
img { width: 100% }
table { border-collapse: collapse; width: 100%; margin: 1em 0; font-variant-numeric: tabular-nums }
th, td { text-align: right; padding: .2em .8em; border-bottom: 1px solid #e4e7eb }
th:first-child, td:first-child { text-align: left }
tfoot, summary, .verdict { font-weight: 600 }
caption { caption-side: bottom; text-align: left }
summary { cursor: pointer; background: #e4e7eb; padding: .4em .8em; margin: .6em 0; border-radius: 4px }
footer { margin-top: 3em; font-size: 13px }
.tiles { display: flex; flex-wrap: wrap; gap: .6em; margin: 1em 0 }
.tiles div { flex: 1; background: #f5f7fa; padding: .6em .9em; border-radius: 4px; white-space: nowrap }
.tiles b { display: block; font-size: 24px }
.verdict { font-size: 18px }
.remarks { background: #fffbea; padding: .6em 1em .6em 2em; border-radius: 4px }
"""


def page(outcomes: Mapping[str, Outcome], p95_under: float | None) -> str:
    results = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Result)}
    title = _text(f"Simulation of {next(iter(results.values())).trace}" if results else "Simulation")
    with style():
        if len(outcomes) == 1 and results:
            body = "\n".join(_run(*results.values()))
        else:
            body = "\n".join(_comparison(outcomes, results, p95_under))
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>{title}</h1>
{body}
<footer>Made by shunter. A job's wait is all of its time in the queue, after evictions too.</footer>
</body>
</html>
"""


def _comparison(outcomes: Mapping[str, Outcome], results: Mapping[str, Result], goal: float | None) -> Iterator[str]:
    if goal is not None:
        yield f'<p class="verdict">{_text(tables.verdict(outcomes, goal))}</p>'
    yield "<h2>The variants side by side</h2>"
    yield _table(tables.variant_table(outcomes))
    if results:
        yield _picture(charts.variants(results, goal), "Waits, utilisation and lost work of each variant")
        yield from _section(
            "Who gains and who loses",
            "The p95 wait of each variant: 19 jobs in 20 waited less than this.",
            charts.variants_by_group(results),
        )
    yield from _remarks(tables.comparison_remarks(outcomes))
    answer = None if goal is None else first_within(outcomes, goal)
    detailed = sorted(results, key=lambda name: name != answer)[:MAX_DETAILED_VARIANTS]
    yield "<h2>Each variant in detail</h2>" * bool(results)
    if len(detailed) < len(results):
        yield f"<p>Only {len(detailed)} are drawn. Run another by itself to see it in detail.</p>"
    for name in detailed:
        yield f"<details{' open' * (name == detailed[0])}><summary>{_text(name)}</summary>"
        yield from _run(results[name])
        yield "</details>"


def _run(result: Result) -> Iterator[str]:
    summary, unit = result.summary(), noun(result.resource)
    queues, step = tables.busiest_queues(summary), summary["makespan"] / STEPS
    shown = f" The {charts.MAX_QUEUES} busiest of {len(queues):,} queues are shown." * (len(queues) > charts.MAX_QUEUES)
    yield f'<p class="lead">{_text(tables.headline(result))}<br>{_text(tables.settings_line(result))}</p>'
    yield _tiles(
        {
            "mean wait": format_duration(summary["meanWait"]),
            "median wait": format_duration(summary["medianWait"]),
            "p95 wait": format_duration(summary["p95Wait"]),
            f"utilised, over {format_duration(summary['makespan'])}": f"{summary['utilisation']:.0%}",
            "evictions": f"{summary['evictions']:,}",
            f"{unit}-hours lost": format_work(summary["lostWork"]),
        }
    )
    yield from _remarks(tables.remarks(result))
    yield from _section(
        "Usage and backlog",
        f"What ran and what waited, by queue. Each point is an average over {format_duration(step)}.",
        charts.usage_and_backlog(result, queues),
    )
    if len(queues) > 1:
        yield from _section(
            "Usage against quota",
            "A queue above its dashed line is borrowing. One whose jobs wait while it is below the line isn't getting "
            f"its own quota, or needs more at once than is free. Each panel has its own scale.{shown}",
            charts.usage_against_quota(result, queues),
        )
    yield from _section(
        "Waits by queue and by job size",
        f"The scale is logarithmic. A dot at 0 means that most jobs started at once.{shown}",
        charts.waits(result, queues),
    )
    yield _table(tables.queue_table(summary))
    if summary["evictions"]:
        yield from _section(
            "Evictions and lost work",
            "An evicted job loses what it did since its start or its last checkpoint, and the time it takes to stop.",
            charts.evictions(result, queues),
        )
    else:
        yield "<h3>Evictions and lost work</h3><p>No job was evicted, and no work was lost.</p>"
    if summary.get("forecast", {}).get("jobs"):
        yield from _section(
            "Forecast against outcome",
            f"Each was made as the job arrived, from the past alone. {tables.forecast_line(summary['forecast'])}",
            charts.forecast_and_outcome(result),
        )
    if not np.isnan(result.recorded_wait).all():
        yield from _section(
            "Recorded and simulated waits",
            "The waits that the trace recorded, beside the same jobs' simulated ones. The real scheduler had limits, "
            "outages and job dependencies that the trace doesn't show.",
            charts.recorded_and_simulated(result, queues),
        )


def _section(title: str, explanation: str, figure: Figure) -> Iterator[str]:
    yield f"<h3>{title}</h3><p>{_text(explanation)}</p>"
    yield _picture(figure, title)


def _picture(figure: Figure, description: str) -> str:
    """As an image, an SVG can run no script and can't clash with the ids of another."""
    return f'<img alt="{description}" src="data:image/svg+xml;base64,{base64.b64encode(svg(figure)).decode()}">'


def _tiles(figures: Mapping[str, str]) -> str:
    tiles = "".join(f"<div><b>{_text(value)}</b>{_text(label)}</div>" for label, value in figures.items())
    return f'<div class="tiles">{tiles}</div>'


def _remarks(remarks: list[str]) -> Iterator[str]:
    if remarks:
        items = "".join(f"<li>{'<br>'.join(map(_text, remark.splitlines()))}</li>" for remark in remarks)
        yield f'<ul class="remarks">{items}</ul>'


def _table(table: tables.TextTable) -> str:
    def row(cells: Iterable[str], tag: str = "td") -> str:
        return f"<tr>{''.join(f'<{tag}>{_text(cell)}</{tag}>' for cell in cells)}</tr>"

    caption = f"<caption>{_text(table.caption)}</caption>" if table.caption else ""
    total = f"<tfoot>{row(table.total)}</tfoot>" if table.total else ""
    body = "\n".join(map(row, table.rows))
    return f"<table>{caption}<thead>{row(table.headings, 'th')}</thead><tbody>{body}</tbody>{total}</table>"


def _text(text: str) -> str:
    return html.escape(printable(text))
