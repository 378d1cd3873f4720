"""`shunter explain`."""

import os
import time
from contextlib import suppress
from typing import Annotated

import typer

from shunter.cli.commands import SeveralValues
from shunter.cli.dry_runs import (
    LIST_LIMIT,
    AsJson,
    At,
    Changes,
    Files,
    ListAll,
    no_collections,
    read_source,
    stages,
    time_at,
)
from shunter.cli.forecast import HistoryOptions, forecast_json, forecast_sentence, forecasts_of, present
from shunter.cli.live_options import Kubeconfig, KubeContext, Live, access_of
from shunter.cli.option_groups import option_groups
from shunter.cli.trace_options import TraceOptions
from shunter.errors import InvalidInputError, UnknownKeyError


def register(app: typer.Typer) -> None:
    app.command(cls=SeveralValues)(explain)


@option_groups
def explain(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A Workload or its job, as NAME or NAMESPACE/NAME.")],
    files: Files = None,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Where to look for NAME.")] = None,
    changes: Changes = None,
    at: At = None,
    as_json: AsJson = False,
    list_all: ListAll = False,
    live: Live = False,
    kube_context: KubeContext = None,
    kubeconfig: Kubeconfig = None,
    *,
    past: HistoryOptions,
    reading: TraceOptions,
) -> None:
    """Say why a workload waits, and what would admit it."""
    from shunter.cli.console import print_json
    from shunter.cli.explain_text import print_diagnosis
    from shunter.cli.page import Page
    from shunter.cli.recorded import find_record, record_json
    from shunter.plan.as_json import diagnosis_json
    from shunter.plan.diagnosis import diagnose, find_key
    from shunter.plan.dry_run import dry_run

    if files and os.path.exists(name) and not (os.path.exists(last := files[-1]) or last.suffix or str(last) == "-"):
        raise InvalidInputError(f"there is no file {last}; if that is the workload's name, it goes first")
    access = access_of(context)
    with no_collections():
        source = read_source(files, access)
        clusters, key = stages(source, changes, namespace), None
        if source.namespace and not namespace:  # As with kubectl, the context's namespace goes first.
            with suppress(UnknownKeyError):
                key = find_key(clusters[-1], name, source.namespace)
        key = key or find_key(clusters[-1], name, namespace)
        run = dry_run(clusters, time_at(at, source.cluster, live=access is not None))
    diagnosis, record = diagnose(run, key), find_record(source.cluster, key)
    now, forecast = present(run, live=access is not None), None
    history = past.load(reading, run, now)
    # With no history and no limit, nothing tells when any workload ends.
    limited = any(workload.max_runtime or workload.time_limit for workload in run.workloads.values())
    if diagnosis.verdict == "waiting" and (history or limited):
        forecast = forecasts_of(run, now, [key], history)[key]
    if as_json:
        more = {"recorded": record and record_json(record), "forecast": forecast and forecast_json(forecast, now)}
        print_json(diagnosis_json(run, diagnosis) | more)
        return
    print_diagnosis(page := Page(None if list_all else LIST_LIMIT), run, diagnosis, record, time.time())
    if forecast is not None:
        page.heading("When")
        page.line(forecast_sentence(forecast, now))
