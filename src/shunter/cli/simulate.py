"""`shunter simulate`."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from shunter.cli.commands import SeveralValues, tell
from shunter.cli.dry_runs import load
from shunter.cli.live_options import Kubeconfig, KubeContext, Live, access_of
from shunter.cli.option_groups import option_groups
from shunter.cli.studies import Study, StudyOptions
from shunter.cli.trace_options import (
    QueueOptions,
    Text,
    Texts,
    TraceFile,
    TraceOptions,
    check_extra,
    check_output,
    option,
    settings_in,
)
from shunter.errors import InvalidInputError

EVICTION_LOOP = 1


def register(app: typer.Typer) -> None:
    app.command(cls=SeveralValues)(simulate)


@dataclass(frozen=True)
class ClusterOptions:
    cluster: Annotated[Texts, option("FILE...", "Manifests to use, in place of a queue for each team.")] = None
    nodes: Annotated[Texts, option("FILE...", "A CSV list of nodes, such as Alibaba's, to place the jobs on.")] = None
    node_size: Annotated[Text, option("N", "Place the jobs on equal nodes of this many GPUs or CPUs.")] = None
    devices: Annotated[bool, typer.Option("--devices", help="Let jobs that need part of a GPU share one.")] = False
    queue_map: Annotated[Texts, option("TEAM=QUEUE...", "Send a team's jobs to a queue. TEAM may end in *.")] = None
    resource_map: Annotated[Texts, option("OURS=THEIRS...", "The cluster's name for gpu, cpu or memory.")] = None


@dataclass(frozen=True)
class LiveOptions:
    live: Live = False
    kube_context: KubeContext = None
    kubeconfig: Kubeconfig = None


@dataclass(frozen=True)
class PolicyOptions:
    strategy: Annotated[Text, option("NAME", "best-effort-fifo (default), strict-fifo or backfill.")] = None
    policy: Annotated[Text, option("NAME", "kueue (default), or balanced for shorter and fairer waits.")] = None
    estimates: Annotated[Text, option("exact|user|learned", "What backfill and the policy know of run times.")] = None
    preemption: Annotated[Text, option("POLICY", "never (default), priority, reclaim or all.")] = None
    fair_sharing: Annotated[
        bool | None, typer.Option(help="Order and preempt by each queue's share.", show_default=False)
    ] = None
    packing: Annotated[Text, option("least-fragmentation", "Place jobs so as to strand the fewest GPUs.")] = None
    improvements: Annotated[Text, option("all|NAME,...", "Decide better than Kueue does. Default: none.")] = None


@dataclass(frozen=True)
class DelayOptions:
    cycle_time: Annotated[Text, option("TIME", "How long a scheduling cycle takes, as in 50ms.")] = None
    wake_delay: Annotated[
        Text, option("TIME", "How long waiting jobs take to hear of an end. Default: 1s for Workloads, else 0.")
    ] = None
    provision_time: Annotated[Text, option("TIME", "How long a job holds its quota before it starts.")] = None
    stop_time: Annotated[Text, option("TIME", "How long a victim takes to stop, as in 30s.")] = None
    checkpoint: Annotated[Text, option("TIME", "How often jobs save their work. Default: never.")] = None
    node_mtbf: Annotated[Text, option("TIME", "Let each node fail this often on average, as in 60d.")] = None
    repair_time: Annotated[Text, option("TIME", "How long a failed node is away. Default: 1h.")] = None
    arrival_rate: Annotated[Text, option("FACTOR", "Let jobs arrive this many times as fast.")] = None
    seed: Annotated[Text, option("N", "For the node failures and the forecasts. Default: 0.")] = None


@dataclass(frozen=True)
class VariantOptions:
    compare: Annotated[
        Texts, option("'SETTING=VALUE ...'", "Also run with these options changed. Repeat it for more variants.")
    ] = None
    sweep: Annotated[Text, option("SETTING=VALUES", "Vary one option: capacity=256,512 or capacity=256..768:64.")] = (
        None
    )
    p95_under: Annotated[Text, option("TIME", "A p95 wait to stay below, for the variants or for --find.")] = None
    workers: Annotated[int | None, option("N", "Processes for the variants. Default: one for each CPU.")] = None
    ray: Annotated[bool, typer.Option("--ray", help="Run on the Ray cluster at RAY_ADDRESS, or a local one.")] = False

    def goal(self) -> float | None:
        from shunter.sim.scenario import duration

        try:
            return None if self.p95_under is None else duration(self.p95_under)
        except InvalidInputError as error:
            raise InvalidInputError(f"--p95-under: {error}") from None


@dataclass(frozen=True)
class OutputOptions:
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as one JSON object.")] = False
    forecast: Annotated[bool, typer.Option("--forecast", help="Forecast each job's wait as it arrives.")] = False
    jobs_csv: Annotated[Path | None, option("FILE", "Write a row for each job.")] = None
    report: Annotated[Path | None, option("FILE", "Write an HTML page with charts.")] = None

    def check(self, *inputs: str | Path) -> None:
        check_output("--jobs-csv", self.jobs_csv, *inputs)
        check_output("--report", self.report, *inputs, *filter(None, [self.jobs_csv]))
        if self.report:
            check_extra("--report", "matplotlib", "report")


@option_groups
def simulate(
    context: typer.Context,
    trace: TraceFile,
    queues: QueueOptions,
    placing: ClusterOptions,
    source: LiveOptions,
    policies: PolicyOptions,
    delays: DelayOptions,
    varying: VariantOptions,
    studying: StudyOptions,
    output: OutputOptions,
    reading: TraceOptions,
) -> None:
    """Replay a job history under other quotas or policies.

    Prints the waits of each queue. Exits 1 if a run ends in an eviction loop.
    """
    from shunter import sim
    from shunter.cli import outcomes as show
    from shunter.sim.scenario import Scenario
    from shunter.sim.variants import BASELINE, variants_of

    settings = settings_in(queues, placing, policies, delays) | {"forecast": output.forecast}
    variants, goal = variants_of(varying.compare or (), varying.sweep), varying.goal()
    # A typing error shouldn't have to wait for the trace.
    scenarios = [Scenario().changed(settings | changes) for changes in variants.values()]
    files = [file for scenario in scenarios for file in (*scenario.cluster, *scenario.nodes)]
    output.check(trace, *files, *(placing.cluster or ()), *(placing.nodes or ()), *filter(None, [studying.manifests]))
    studying.check(goal)
    if varying.ray:
        check_extra("--ray", "ray", "ray")
    if access := access_of(context):
        cluster = load([*map(Path, placing.cluster or ())], None, access)[0]
        settings["cluster"] = [cluster.config, *cluster.objects]

    with show.progress_bar("Reading") as bar:
        history = reading.load(trace)
        study = Study(history, settings, variants)
        study.prepare(studying, goal, bar, workers=varying.workers, ray=varying.ray)
        started, progress = time.perf_counter(), bar("Simulating")
        outcomes = sim.compare(
            history, variants, workers=varying.workers, ray=varying.ray, progress=progress, **study.settings
        )
        seconds = time.perf_counter() - started
        study.judge(outcomes.get(BASELINE))

    results = outcomes if varying.compare or varying.sweep else next(iter(outcomes.values()))
    if isinstance(results, sim.EvictionLoopError):
        show.loop(results)
        raise typer.Exit(EVICTION_LOOP)
    # Files first: they shouldn't depend on anyone reading the output to its end.
    if output.jobs_csv:
        sim.write_jobs_csv(results, output.jobs_csv)
    if output.report:
        show.write_report(results, output.report, goal, study.lines)
    if isinstance(results, sim.Result):
        show.single(results, goal, seconds, output.as_json, study.figures)
    else:
        show.comparison(results, goal, output.as_json, study.figures)
    if not output.as_json:
        show.print_lines(study.lines)
    if study.warning:
        tell("warning", study.warning)
    if not all(isinstance(outcome, sim.Result) for outcome in outcomes.values()):
        raise typer.Exit(EVICTION_LOOP)
