"""`shunter simulate`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from shunter.cli import demo, init_cluster
from shunter.cli import trace_options as shared
from shunter.cli.commands import SeveralValues
from shunter.cli.trace_options import Text, Texts, option
from shunter.errors import InvalidInputError

EVICTION_LOOP = 1


def register(app: typer.Typer) -> None:
    app.command(cls=SeveralValues)(simulate)
    app.command(cls=SeveralValues)(init_cluster.init_cluster)
    app.command()(demo.demo)


def simulate(
    context: typer.Context,
    trace: shared.TraceFile,
    capacity: shared.Capacity = None,
    cluster: Annotated[Texts, option("FILE...", "Manifests to use, in place of a queue for each team.")] = None,
    nodes: Annotated[Texts, option("FILE...", "A CSV list of nodes, such as Alibaba's, to place the jobs on.")] = None,
    node_size: Annotated[Text, option("N", "Place the jobs on equal nodes of this many GPUs or CPUs.")] = None,
    shares: shared.Shares = None,
    queue_by: shared.QueueBy = None,
    queue_map: shared.QueueMap = None,
    resource_map: Annotated[Texts, option("OURS=THEIRS...", "The cluster's name for gpu, cpu or memory.")] = None,
    strategy: Annotated[Text, option("NAME", "best-effort-fifo (default), strict-fifo or backfill.")] = None,
    estimates: Annotated[Text, option("exact|user", "What backfill plans with. Default: user, if known.")] = None,
    preemption: Annotated[Text, option("POLICY", "never (default), priority, reclaim or all.")] = None,
    fair_sharing: Annotated[
        bool | None, typer.Option(help="Order and preempt by each queue's share.", show_default=False)
    ] = None,
    improvements: Annotated[Text, option("all|NAME,...", "Decide better than Kueue does. Default: none.")] = None,
    cycle_time: Annotated[Text, option("TIME", "How long a scheduling cycle takes, as in 50ms.")] = None,
    stop_time: Annotated[Text, option("TIME", "How long a victim takes to stop, as in 30s.")] = None,
    checkpoint: Annotated[Text, option("TIME", "How often jobs save their work. Default: never.")] = None,
    node_mtbf: Annotated[Text, option("TIME", "Let each node fail this often on average, as in 60d.")] = None,
    repair_time: Annotated[Text, option("TIME", "How long a failed node is away. Default: 1h.")] = None,
    arrival_rate: Annotated[Text, option("FACTOR", "Let jobs arrive this many times as fast.")] = None,
    seed: Annotated[Text, option("N", "For the node failures. Default: 0.")] = None,
    compare: Annotated[
        Texts, option("'SETTING=VALUE ...'", "Also run with these options changed. Repeat it for more variants.")
    ] = None,
    sweep: Annotated[
        Text, option("SETTING=VALUES", "Vary one option: capacity=256,512 or capacity=256..768:64.")
    ] = None,
    p95_under: Annotated[Text, option("TIME", "Name the first variant whose p95 wait is below this.")] = None,
    workers: Annotated[int | None, option("N", "Processes for the variants. Default: one for each CPU.")] = None,
    ray: Annotated[bool, typer.Option("--ray", help="Run on the Ray cluster at RAY_ADDRESS, or a local one.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as one JSON object.")] = False,
    jobs_csv: Annotated[Path | None, option("FILE", "Write a row for each job.")] = None,
    report: Annotated[Path | None, option("FILE", "Write an HTML page with charts.")] = None,
    format: shared.Format = None,
    columns: shared.Columns = None,
    map: shared.Map = None,
    date_format: shared.DateFormat = None,
    duration_unit: shared.DurationUnit = None,
    decimal: shared.DecimalMark = None,
    encoding: shared.Encoding = None,
) -> None:
    """Replay a job history under other quotas or policies.

    Prints the waits of each queue. Exits 1 if a run ends in an eviction loop.
    """
    from shunter import sim
    from shunter.cli import outcomes as show
    from shunter.sim._scenario import Scenario, duration
    from shunter.sim._variants import variants_of

    settings, variants = shared.settings_in(context.params), variants_of(compare or (), sweep)
    for changes in variants.values():
        Scenario().changed(settings | changes)  # A typing error shouldn't have to wait for the trace.
    try:
        goal = None if p95_under is None else duration(p95_under)
    except InvalidInputError as error:
        raise InvalidInputError(f"--p95-under: {error}") from None
    inputs = [trace, *(cluster or ()), *(nodes or ())]
    shared.check_output("--jobs-csv", jobs_csv, *inputs)
    shared.check_output("--report", report, *inputs, *filter(None, [jobs_csv]))
    if report:
        shared.check_extra("--report", "matplotlib", "report")
    if ray:
        shared.check_extra("--ray", "ray", "ray")

    with show.progress_bar("Reading") as bar:
        history = shared.load_trace(context.params)
        started, progress = time.perf_counter(), bar("Simulating")
        outcomes = sim.compare(history, variants, workers=workers, ray=ray, progress=progress, **settings)
        seconds = time.perf_counter() - started

    results = outcomes if compare or sweep else next(iter(outcomes.values()))
    if isinstance(results, sim.EvictionLoopError):
        show.loop(results)
        raise typer.Exit(EVICTION_LOOP)
    # Files first: they shouldn't depend on anyone reading the output to its end.
    if jobs_csv:
        sim.write_jobs_csv(results, jobs_csv)
    if report:
        show.write_report(results, report, goal)
    if isinstance(results, sim.Result):
        show.single(results, goal, seconds, as_json)
    else:
        show.comparison(results, goal, as_json)
    if not all(isinstance(outcome, sim.Result) for outcome in outcomes.values()):
        raise typer.Exit(EVICTION_LOOP)
