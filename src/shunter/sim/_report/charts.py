"""The report's charts. Each draws averages and quantiles, so its size doesn't grow with the number of jobs."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from shunter.model.wording import counted
from shunter.sim._report import axes as look
from shunter.sim._report.axes import BLUE, GREY, INK, ORANGE, PALETTE, RED, TimeAxis, label
from shunter.sim._result import Result
from shunter.sim._timeline import Level
from shunter.sim._trace import Floats, Ints
from shunter.sim.tables import busiest_queues
from shunter.sim.units import format_amount, format_duration, format_work, noun

MAX_QUEUES = 16

_PANELS_ACROSS, _FORECAST_GROUPS = 4, 40
_REASONS = {
    "InClusterQueue": "for a higher priority",
    "InCohortReclamation": "to return borrowed quota",
    "InCohortFairSharing": "for fair sharing",
    "InCohortReclaimWhileBorrowing": "for a borrower of higher priority",
    "NodeFailures": "by a node failure",
}


def _usage_and_waiting(result: Result, jobs: Ints, edges: Floats) -> tuple[Floats, Floats, Floats]:
    """Over time: what these jobs hold, what those of them that wait ask for, and how many wait."""
    cuts = result.interruptions
    theirs = np.isin(cuts.job, jobs)
    starts = np.concatenate([result.last_start[jobs], cuts.start[theirs]])
    ends = np.concatenate([result.end[jobs], cuts.end[theirs]])
    # Each run has a wait before it. Which wait goes with which run makes no difference to the sums.
    queued = np.concatenate([result.submit[jobs], cuts.end[theirs]])
    sizes = np.concatenate([result.size[jobs], result.size[cuts.job[theirs]]])
    return (
        Level(starts, ends, sizes).means(edges),
        Level(queued, starts, sizes).means(edges),
        Level(queued, starts, np.ones(len(sizes))).means(edges),
    )


def usage_and_backlog(result: Result, queues: Sequence[str]) -> Figure:
    whole, (top, bottom) = look.figure(5, 2, sharex=True)
    time, jobs_of = TimeAxis(result), result.by_queue()
    work, wait = (values / (values.sum() or 1) for values in (result.size * result.runtime, result.wait))
    # A queue of small jobs can be most of the backlog and little of the usage.
    named = sorted(queues, key=lambda name: -(work[jobs_of[name]].sum() + wait[jobs_of[name]].sum()))[: len(PALETTE)]
    groups = [(label(name), jobs_of[name]) for name in queues if name in named]
    if rest := [jobs_of[name] for name in queues if name not in named]:
        groups.append((counted(len(rest), "other"), np.concatenate(rest)))
    usage, _, backlog = zip(*(_usage_and_waiting(result, jobs, time.edges) for _, jobs in groups), strict=True)
    areas = top.stackplot(time.x, usage, colors=[*PALETTE, GREY], linewidth=0)
    bottom.stackplot(time.x, backlog, colors=[*PALETTE, GREY], linewidth=0)
    capacity = top.axhline(result.capacity, color=INK, linestyle="--", linewidth=1)
    for axes, title in ((top, f"{noun(result.resource)}s in use"), (bottom, "Jobs waiting")):
        last = axes.axvline(time.position(result.submit[-1:])[0], color=INK, linestyle=":", linewidth=1)
        axes.set_title(label(title))
        look.count_axis(axes)
    bottom.set_ylim(top=max(bottom.get_ylim()[1], 1))
    time.apply(bottom)
    whole.legend(areas, [name for name, _ in groups], loc="outside right upper", title="Queue", alignment="left")
    whole.legend([capacity, last], ["capacity", "last arrival"], loc="outside right lower")
    return whole


def usage_against_quota(result: Result, queues: Sequence[str]) -> Figure:
    queues = queues[:MAX_QUEUES]
    across = min(len(queues), _PANELS_ACROSS)
    down = -(-len(queues) // across)
    whole, panels = look.figure(0.7 + 1.8 * down, down, across)
    time, jobs_of = TimeAxis(result, look.STEPS // 2), result.by_queue()
    quota_of = dict(zip(result.queues.names, result.quotas, strict=True))
    for name, axes in zip(queues, panels, strict=False):
        usage, wanted, _ = _usage_and_waiting(result, jobs_of[name], time.edges)
        top = 1.3 * max(usage.max(), quota_of[name]) or 1
        axes.fill_between(time.x, usage, usage + wanted.clip(0, top), color=ORANGE, alpha=0.35, linewidth=0)
        axes.fill_between(time.x, usage, color=BLUE, linewidth=0)
        axes.axhline(quota_of[name], color=INK, linestyle="--", linewidth=1)
        axes.set(title=f"{label(name, 20)} (quota {format_amount(quota_of[name])})", ylim=(0, top))
        axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))
        look.count_axis(axes)
        time.apply(axes, 4, with_year=False)
    for axes in panels[len(queues) :]:
        axes.remove()
    unit = label(noun(result.resource))
    whole.legend(
        [Patch(color=BLUE), Patch(color=ORANGE, alpha=0.35, linewidth=0), Line2D([], [], color=INK, linestyle="--")],
        [f"{unit}s in use", f"{unit}s that waiting jobs ask for (may run off the top)", "quota"],
        loc="outside upper left",
        ncols=3,
    )
    return whole


def _spreads(axes: Axes, samples: Sequence[Floats], color: str, offset: float = 0) -> None:
    low, median, high, p95, longest = np.array([np.percentile(it, [25, 50, 75, 95, 100]) for it in samples]).T
    rows = np.arange(len(samples)) + offset
    axes.hlines(rows, low, p95, color=color, linewidth=1.5)
    axes.hlines(rows, low, high, color=color, linewidth=7)
    axes.plot(p95, rows, "|", color=color, markersize=9, markeredgewidth=2)
    axes.plot(longest, rows, "x", color=color, markersize=5)
    axes.plot(median, rows, "o", color="white", markeredgecolor=INK, markersize=6)


def _spread_key(color: str) -> tuple[list[Line2D], list[str]]:
    marks = [
        Line2D([], [], marker="o", linestyle="", color="white", markeredgecolor=INK),
        Line2D([], [], linewidth=7, color=color, solid_capstyle="butt"),
        Line2D([], [], marker="|", linestyle="", color=color, markersize=9, markeredgewidth=2),
        Line2D([], [], marker="x", linestyle="", color=color, markersize=5),
    ]
    return marks, ["median", "middle half of the jobs", "p95", "longest"]


def waits(result: Result, queues: Sequence[str]) -> Figure:
    jobs_of, unit = result.by_queue(), label(noun(result.resource))
    by_queue = [(label(name), jobs_of[name]) for name in queues[:MAX_QUEUES]]
    by_size = [(f"{sizes} {unit}{'s' * (sizes != '1')}", jobs) for sizes, jobs in result.by_size().items()]
    whole, panels = look.figure(1.2 + 0.28 * max(len(by_queue), len(by_size)), 1, 2)
    for axes, title, groups in zip(panels, ("By queue", "By job size"), (by_queue, by_size), strict=True):
        _spreads(axes, [result.wait[jobs] for _, jobs in groups], BLUE)
        look.rows_axis(axes, [f"{name} ({counted(len(jobs), 'job')})" for name, jobs in groups])
        look.wait_axis(axes, result.wait.max())
        axes.set_title(title)
    whole.legend(*_spread_key(BLUE), loc="outside lower center", ncols=4)
    return whole


def evictions(result: Result, queues: Sequence[str]) -> Figure:
    jobs_of, cuts = result.by_queue(), result.interruptions
    lost = Counter(
        {name: float(result.lost_work[jobs_of[name]].sum()) for name in queues if result.evictions[jobs_of[name]].any()}
    )
    names, amounts = zip(*lost.most_common(MAX_QUEUES), strict=True)
    whole, (left, right) = look.figure(max(3, 0.8 + 0.24 * len(names)), 1, 2)
    time, reasons = TimeAxis(result, 60), np.array(cuts.reason)
    edges, below = time.position(time.edges), np.zeros(len(time.x))
    for (reason, total), color in zip(Counter(cuts.reason).most_common(), PALETTE, strict=False):
        above = below + np.histogram(cuts.end[reasons == reason], time.edges)[0]
        left.stairs(
            above, edges, baseline=below, fill=True, color=color, label=f"{_REASONS.get(reason, reason)}: {total:,}"
        )
        below = above
    left.set(title=f"Evictions in each {format_duration(time.edges[1] - time.edges[0])}", ylim=(0, 1.35 * below.max()))
    left.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    left.legend(loc="upper right")
    look.count_axis(left)
    time.apply(left, 7)
    title = f"{label(noun(result.resource))}-hours lost, by the victim's queue"
    look.bars(right, title, amounts, [format_work(amount) for amount in amounts], RED)
    look.rows_axis(right, [label(name) for name in names], max(len(names), 6))
    return whole


def recorded_and_simulated(result: Result, queues: Sequence[str]) -> Figure:
    known, jobs_of = ~np.isnan(result.recorded_wait), result.by_queue()
    groups = [(name, jobs) for name in queues[:MAX_QUEUES] if len(jobs := jobs_of[name][known[jobs_of[name]]])]
    whole, (left, right) = look.figure(max(3.2, 1.2 + 0.45 * len(groups)), 1, 2)
    shares, keys = np.linspace(0, 1, 201), []
    for name, wait, color, offset in (
        ("recorded", result.recorded_wait, ORANGE, -0.17),
        ("simulated", result.wait, BLUE, 0.17),
    ):
        left.plot(np.quantile(wait[known], shares), shares, color=color, linewidth=2)
        keys.append(Patch(color=color, label=f"{name} (mean {format_duration(wait[known].mean())})"))
        if groups:
            _spreads(right, [wait[jobs] for _, jobs in groups], color, offset)
    left.set(title="Share of jobs that started within this time", ylim=(0, 1.02))
    left.yaxis.set_major_formatter(PercentFormatter(1))
    whole.legend(handles=keys, loc="outside upper left", ncols=2)
    right.set_title("By queue")
    look.rows_axis(right, [label(name) for name, _ in groups])
    for axes in (left, right):
        look.wait_axis(axes, max(result.recorded_wait[known].max(), result.wait[known].max()))
    whole.legend(*_spread_key(GREY), loc="outside lower right", ncols=4)
    return whole


def forecast_and_outcome(result: Result) -> Figure:
    """Some job that waited must have a forecast."""
    assert result.forecast_wait is not None
    assert result.forecast_wait_p90 is not None
    whole, (left, right) = look.figure(4, 1, 2)
    wait = result.start - result.submit
    jobs = np.flatnonzero((wait > 0) & ~np.isnan(result.forecast_wait))
    groups = np.array_split(jobs[np.argsort(result.forecast_wait[jobs])], min(len(jobs), _FORECAST_GROUPS))
    foreseen = [np.median(result.forecast_wait[group]) for group in groups]
    low, median, high = np.array([np.percentile(wait[group], [10, 50, 90]) for group in groups]).T
    longest = max(foreseen[-1], high.max())
    left.vlines(foreseen, low, high, color=BLUE, alpha=0.4, linewidth=4, label="eight jobs in ten")
    left.plot(foreseen, median, "o", color=BLUE, markersize=4, label="median")
    left.plot([0, 60, longest], [0, 60, longest], color=INK, linestyle="--", linewidth=1, label="as forecast")
    left.set(title="Waits of jobs with like forecasts", xlabel="forecast", ylabel="outcome")
    look.wait_axis(left, longest)
    look.wait_axis(left, longest, "y")
    left.legend(loc="upper left")

    time, held = TimeAxis(result, _FORECAST_GROUPS), jobs[wait[jobs] <= result.forecast_wait_p90[jobs]]
    n_held, n_jobs = (np.histogram(result.submit[some], time.edges)[0] for some in (held, jobs))
    right.plot(time.x[n_jobs > 0], n_held[n_jobs > 0] / n_jobs[n_jobs > 0], "o", color=BLUE, markersize=4)
    right.axhline(0.9, color=INK, linestyle="--", linewidth=1)
    right.set(title="Share that started within the bound, by arrival", ylim=(0, 1.04))
    right.yaxis.set_major_formatter(PercentFormatter(1))
    time.apply(right, 7)
    return whole


def variants(results: Mapping[str, Result], p95_under: float | None) -> Figure:
    summaries = [result.summary() for result in results.values()]
    mean, p95, utilised, lost = (
        [summary[key] for summary in summaries] for key in ("meanWait", "p95Wait", "utilisation", "lostWork")
    )
    whole, panels = look.figure(0.7 + 0.32 * len(results), 1, 4 if any(lost) else 3)
    look.bars(panels[0], "Mean wait", mean)
    look.bars(panels[1], "p95 wait" + (f" (dashed: {format_duration(p95_under)})" if p95_under else ""), p95)
    if p95_under:
        panels[1].axvline(p95_under, color=RED, linestyle="--", linewidth=1, zorder=1)
    look.bars(panels[2], "Utilised", utilised, [f"{share:.1%}" for share in utilised], GREY)
    if any(lost):
        title = f"{label(noun(summaries[0]['resource']))}-hours lost"
        look.bars(panels[3], title, lost, [format_work(amount) for amount in lost], RED)
    for axes in panels:
        look.rows_axis(axes, [label(name, 44) for name in results] if axes is panels[0] else [], len(results))
    return whole


def variants_by_group(results: Mapping[str, Result]) -> Figure:
    summaries = [result.summary() for result in results.values()]
    queues = list(dict.fromkeys(name for summary in summaries for name in busiest_queues(summary)))[: len(PALETTE)]
    sizes = list(max((summary["sizes"] for summary in summaries), key=len))
    columns = [*(("sizes", name) for name in sizes), *(("queues", name) for name in queues if len(queues) > 1)]
    p95 = np.array([[_p95(summary[kind].get(name)) for kind, name in columns] for summary in summaries])
    whole, (axes,) = look.figure(1.1 + 0.34 * len(results))
    shade = PowerNorm(0.4, vmin=0, vmax=4 * max(np.nanmax(p95), 60))  # pale enough for black text
    axes.pcolormesh(range(len(columns)), range(len(results)), p95, cmap="Oranges", norm=shade, edgecolor="white")
    for (row, column), wait in np.ndenumerate(p95):
        axes.text(column, row, "" if np.isnan(wait) else format_duration(wait), ha="center", va="center")
    unit = label(noun(summaries[0]["resource"]), 10)
    names = [
        f"{name}\n{unit}{'s' * (name != '1')}" if kind == "sizes" else f"queue\n{label(name, 10)}"
        for kind, name in columns
    ]
    axes.set_xticks(range(len(columns)), names)
    axes.axvline(len(sizes) - 0.5, color="white", linewidth=8)
    look.rows_axis(axes, [label(name, 44) for name in results])
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    axes.grid(visible=False)
    return whole


def _p95(figures: Mapping[str, float] | None) -> float:
    return figures["p95Wait"] if figures and figures["jobs"] else np.nan
