"""A run's figures as rows of text, for the terminal and for the report alike."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from shunter.model.wording import counted
from shunter.sim._compare import Outcome
from shunter.sim._result import Result
from shunter.sim.units import format_amount, format_duration, format_work, noun
from shunter.sim.variants import first_within

MAX_QUEUE_ROWS, MAX_QUEUE_COLUMNS = 40, 5

_WAITS = {"Mean wait": "meanWait", "Median": "medianWait", "p95": "p95Wait"}


class TextTable(NamedTuple):
    """The first column has names, and the others have figures."""

    headings: list[str]
    rows: list[list[str]]
    total: list[str] | None = None
    caption: str = ""


def busiest_queues(summary: Mapping[str, Any]) -> list[str]:
    """Those that had jobs, by the work that they did."""
    queues = summary["queues"]
    return sorted((name for name in queues if queues[name]["jobs"]), key=lambda name: -queues[name]["resourceSeconds"])


def headline(result: Result) -> str:
    capacity = f"{format_amount(result.capacity)} {noun(result.resource)}{'s' * (result.capacity != 1)}"
    return f"{result.trace}: {counted(len(result), 'job')} on {capacity}"


def settings_line(result: Result) -> str:
    return "; ".join(f"{name} {text}" for name, text in result.settings.items())


def remarks(result: Result) -> list[str]:
    """What was left out or assumed."""
    return [*(f"Skipped, {sentence}" for sentence in result.skipped.sentences()), *result.notes]


def forecast_line(figures: Mapping[str, Any]) -> str:
    unknown = f" No forecast could be made for {counted(figures['unknown'], 'job')}." * bool(figures["unknown"])
    if not figures["jobs"]:
        return unknown.strip() or "No job had to wait, so there was nothing to forecast."
    return (
        f"Forecasts for {counted(figures['jobs'], 'job')} that waited {format_duration(figures['meanWait'])} "
        f"on average: mean error {format_duration(figures['meanError'])}; "
        f"the bound held for {figures['boundHeld']:.1%}.{unknown}"
    )


def queue_table(summary: Mapping[str, Any], *, narrow: bool = False) -> TextTable:
    """`narrow` gives up the mean use where the evictions need its room."""
    evicted = summary["evictions"] > 0
    with_use = not (narrow and evicted)

    def row(name: str, quota: float, figures: Mapping[str, Any]) -> list[str]:
        use = (figures["resourceSeconds"] + figures["lostWork"]) / (summary["makespan"] or 1)
        amounts = [f"{figures['jobs']:,}", format_amount(quota), *[format_amount(use)] * with_use]
        return [name, *amounts, *_waits(figures), *(_losses(figures) * evicted)]

    queues = busiest_queues(summary)
    rest = len(queues) - MAX_QUEUE_ROWS
    return TextTable(
        ["Queue", "Jobs", "Quota", *["Mean use"] * with_use, *_WAITS, *(_loss_headings(summary) * evicted)],
        [row(name, summary["queues"][name]["quota"], summary["queues"][name]) for name in queues[:MAX_QUEUE_ROWS]],
        row("All queues", summary["capacity"], summary) if len(queues) > 1 else None,
        f"{rest:,} smaller queues are not listed; --json has them all." if rest > 0 else "",
    )


def variant_table(outcomes: Mapping[str, Outcome]) -> TextTable:
    summaries = {name: outcome.summary() for name, outcome in outcomes.items() if isinstance(outcome, Result)}
    evicted = any(summary["evictions"] for summary in summaries.values())
    uneven = len({summary["jobs"] for summary in summaries.values()}) > 1
    losses = _loss_headings(next(iter(summaries.values()))) if evicted else []
    headings = ["Variant", *(["Jobs"] * uneven), *_WAITS, "Utilised", *losses]
    rows = [
        [
            name,
            *([f"{summary['jobs']:,}"] * uneven),
            *_waits(summary),
            f"{summary['utilisation']:.1%}",
            *(_losses(summary) * evicted),
        ]
        if (summary := summaries.get(name))
        else [name, "loops", *[""] * (len(headings) - 2)]
        for name in outcomes
    ]
    return TextTable(headings, rows, caption="The variants ran different jobs; see what each skipped." * uneven)


def variant_by_queue_table(outcomes: Mapping[str, Outcome]) -> TextTable | None:
    """None if there is only one queue."""
    summaries = {name: outcome.summary() for name, outcome in outcomes.items() if isinstance(outcome, Result)}
    queues = list(dict.fromkeys(queue for summary in summaries.values() for queue in busiest_queues(summary)))
    shown = queues[:MAX_QUEUE_COLUMNS]

    def p95(figures: Mapping[str, float] | None) -> str:
        return format_duration(figures["p95Wait"]) if figures and figures["jobs"] else ""

    rows = [[name, *(p95(summary["queues"].get(queue)) for queue in shown)] for name, summary in summaries.items()]
    caption = f"These are the busiest of {len(queues):,} queues; --json has them all." * (shown != queues)
    return TextTable(["p95 wait by queue", *shown], rows, caption=caption) if len(queues) > 1 else None


def comparison_remarks(outcomes: Mapping[str, Outcome]) -> list[str]:
    """Those common to all variants once, then the others under their variant's name."""
    each = {name: remarks(it) if isinstance(it, Result) else [str(it)] for name, it in outcomes.items()}
    ran = [each[name] for name, outcome in outcomes.items() if isinstance(outcome, Result)]
    common = [text for text in (ran[0] if ran else []) if all(text in texts for texts in ran)]
    return common + [f"{name}: {text}" for name, texts in each.items() for text in texts if text not in common]


def verdict(outcomes: Mapping[str, Outcome], p95_under: float) -> str:
    name, goal = first_within(outcomes, p95_under), f"the p95 wait under {format_duration(p95_under)}"
    return f"The first variant that keeps {goal} is {name}." if name else f"No variant keeps {goal} for all the jobs."


def _waits(figures: Mapping[str, Any]) -> list[str]:
    return [format_duration(figures[key]) for key in _WAITS.values()]


def _loss_headings(summary: Mapping[str, Any]) -> list[str]:
    return ["Evicted", f"Lost {noun(summary['resource'])}-h"]


def _losses(figures: Mapping[str, Any]) -> list[str]:
    return [f"{figures['evictions']:,}", format_work(figures["lostWork"])]
