"""`shunter forecast`, and what `explain` shares with it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shunter.cli.commands import SeveralValues, tell
from shunter.cli.dry_runs import LIST_LIMIT, AsJson, At, Changes, Files, ListAll, load, no_collections, time_at
from shunter.cli.live_options import Kubeconfig, KubeContext, Live, access_of
from shunter.cli.option_groups import option_groups
from shunter.cli.trace_options import Text, Texts, TraceOptions, option
from shunter.model.queues import ClusterQueue
from shunter.model.workloads import Workload
from shunter.results import Forecast

if TYPE_CHECKING:
    from shunter.plan.dry_run import DryRun


def register(app: typer.Typer) -> None:
    app.command(cls=SeveralValues)(forecast)


@dataclass(frozen=True)
class HistoryOptions:
    history: Annotated[Path | None, option("FILE", "Past jobs to forecast from, in any form that simulate reads.")] = (
        None
    )
    queue_by: Annotated[Text, option("COLUMN", "The history's column that names a job's queue.")] = None
    queue_map: Annotated[Texts, option("TEAM=QUEUE...", "The queue of a team in the history.")] = None

    def load(self, reading: TraceOptions, run: "DryRun", now: float) -> list[tuple[Workload, float]]:
        if self.history is None or not any(isinstance(item, ClusterQueue) for item in run.cluster.objects):
            return []
        from shunter.sim.history import finished_jobs
        from shunter.sim.scenario import Scenario

        cluster = [run.cluster.config, *run.cluster.objects]
        scenario = Scenario().changed({"cluster": cluster, "queue_by": self.queue_by, "queue_map": self.queue_map})
        jobs, remarks = finished_jobs(reading.load(self.history), scenario, now)
        for remark in remarks:
            tell("note", remark)
        return jobs


@option_groups
def forecast(
    context: typer.Context,
    files: Files = None,
    *,
    past: HistoryOptions,
    workload: Annotated[Texts, option("NAME...", "Only these Workloads or jobs, as NAME or NAMESPACE/NAME.")] = None,
    namespace: Annotated[Text, option("NAME", "Only the workloads of this namespace.", "--namespace", "-n")] = None,
    changes: Changes = None,
    at: At = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For the draws.")] = 0,
    as_json: AsJson = False,
    list_all: ListAll = False,
    live: Live = False,
    kube_context: KubeContext = None,
    kubeconfig: Kubeconfig = None,
    reading: TraceOptions,
) -> None:
    """Say when each waiting workload is likely to start.

    To ask about a job before you submit it, give its manifest to --with.
    """
    from shunter.cli.console import print_json
    from shunter.plan.diagnosis import find_key
    from shunter.plan.dry_run import dry_run
    from shunter.plan.times import moment

    access = access_of(context)
    with no_collections():
        clusters = load(files, changes, access, namespace)
        keys = [find_key(clusters[-1], name, namespace) for name in workload or ()]
        run = dry_run(clusters, time_at(at, clusters[0], live=access is not None))
    now = present(run, live=access is not None)
    history = past.load(reading, run, now)
    waiting = (
        key for key in (*run.outcome.admitted, *run.waiting) if namespace in (None, run.workloads[key].namespace)
    )
    forecasts = forecasts_of(run, now, keys or [*waiting], history, seed)
    if as_json:
        rows = [{"key": key, **forecast_json(each, now)} for key, each in forecasts.items()]
        print_json({"now": moment(now), "historyJobs": len(history), "workloads": rows})
    else:
        _print_forecasts(None if list_all else LIST_LIMIT, forecasts, now, len(history))


def present(run: "DryRun", *, live: bool) -> float:
    """A dump is taken to be as recent as the last thing that it tells of."""
    return max(run.outcome.now, time.time()) if live else run.outcome.now


def forecasts_of(
    run: "DryRun", now: float, keys: list[str], history: list[tuple[Workload, float]], seed: int = 0
) -> dict[str, Forecast]:
    """The soonest first. What the dry run admitted starts now."""
    found = run.scheduler.forecast(now, [key for key in keys if key in run.scheduler], history=history, seed=seed)
    found |= {key: Forecast(now, now) for key in keys if key in run.outcome.admitted}
    found |= {key: Forecast(reason="it has ended") for key in keys if key not in found}
    found |= {key: Forecast(reason=why) for key, why in run.cluster.obstacles.items() if key in found}
    return dict(sorted(found.items(), key=lambda item: (item[1].start is None, item[1].start or 0, item[0])))


def forecast_json(forecast: Forecast, now: float) -> dict[str, Any]:
    from shunter.plan.times import moment

    times = {"": forecast.start, "P90": forecast.start_p90}
    return {
        **{f"start{name}": None if at is None else moment(at) for name, at in times.items()},
        **{f"wait{name}": None if at is None else round(max(at - now, 0), 3) for name, at in times.items()},
        "reason": forecast.reason,
    }


def forecast_sentence(forecast: Forecast, now: float) -> str:
    if forecast.start is None:
        return f"There is no telling when it starts: {forecast.reason}."
    likely = f"It is likely to start {_when(forecast.start, now)}"
    if forecast.start_p90 is None:
        return f"{likely}, but could take much longer: {forecast.reason}."
    return f"{likely}; nine times in ten, at the latest {_when(forecast.start_p90, now)}."


def _when(start: float | None, now: float) -> str:
    from shunter.plan.times import relative

    return "can't tell" if start is None else "now" if abs(start - now) < 1 else relative(round(start - now), 0)


def _print_forecasts(limit: int | None, forecasts: Mapping[str, Forecast], now: float, n_past: int) -> None:
    from shunter.cli.page import Page
    from shunter.model.wording import counted
    from shunter.plan.times import moment

    page = Page(limit)
    if not forecasts:
        page.heading("No workload is waiting.")
        return
    basis = f"{counted(n_past, 'past job')} and the time limits" if n_past else "the time limits alone"
    page.heading(f"Starts as seen at {moment(now)}, from {basis}")
    rows = [[key, _when(each.start, now), _when(each.start_p90, now)] for key, each in forecasts.items()]
    page.table([["Workload", "Likely", "9 in 10 by"], *rows[:limit]], first_number=1)
    page.count_the_rest(len(rows) - len(rows[:limit]))
    by_reason: dict[str, list[str]] = {}
    for key, each in forecasts.items():
        if each.reason is not None:
            by_reason.setdefault(each.reason, []).append(key)
    if by_reason:
        page.heading("Why it can't tell")
    for reason in page.some(by_reason):
        page.line(f"{page.names(by_reason[reason])}: {reason}")
    if not n_past:
        page.heading("Most jobs end before their limit. For a better forecast, give past jobs to --history.", "dim")
