"""One run, from a trace and a scenario to a result."""

from collections import defaultdict
from typing import Any

import numpy as np
from msgspec.structs import replace

from shunter.errors import InvalidInputError
from shunter.model.improvements import IMPROVEMENTS
from shunter.model.policy import Policy
from shunter.model.queues import ClusterQueue, Preemption
from shunter.model.wording import show
from shunter.model.workloads import Workload
from shunter.sim._ample import found_scarce, perhaps_ample, without
from shunter.sim._cluster import Cluster
from shunter.sim._cluster_builder import build_cluster, with_files_loaded
from shunter.sim._conditions import Conditions
from shunter.sim._engine import Engine, Estimates, Jobs, Progress
from shunter.sim._readers import FilePath, Frame, read_trace
from shunter.sim._result import Interruptions, Result
from shunter.sim._routing import Routing, route_jobs
from shunter.sim._trace import Floats, Labels, Trace
from shunter.sim.scenario import Scenario
from shunter.sim.units import format_duration

KUEUE_WAKE_DELAY = 1.0  # seconds for which Kueue gathers the events that wake parked workloads


def simulate(trace: Trace | FilePath | Frame, *, progress: Progress | None = None, **settings: Any) -> Result:
    """Replay a job history through a `Scheduler`, and return what happened to each job.

    The settings are the options of `shunter simulate`, such as `capacity=640` or `stop_time="30s"`. `cluster` takes
    paths and model objects. For a file that needs options of its own, pass the result of `read_trace`.
    Raises EvictionLoopError if jobs evict each other without end.
    """
    scenario = with_files_loaded(Scenario().changed(settings))
    return run(as_trace(trace), scenario, progress)


def as_trace(trace: Trace | FilePath | Frame) -> Trace:
    return trace if isinstance(trace, Trace) else read_trace(trace)


def run(trace: Trace, scenario: Scenario, progress: Progress | None = None) -> Result:
    """The scenario's files must be loaded."""
    trace = trace.with_gpu_shares() if scenario.devices else trace
    cluster = build_cluster(trace, scenario)
    if scenario.wake_delay is None:
        parks = any(queue.strategy != "StrictFIFO" for queue in cluster.of_kind(ClusterQueue))
        scenario = replace(scenario, wake_delay=KUEUE_WAKE_DELAY * (parks and trace.shapes_are == "workloads"))
    ample = perhaps_ample(trace, scenario, cluster)
    while ample:
        result = _run(trace, replace(scenario, forecast=False), without(cluster, ample), progress)
        if not (scarce := found_scarce(ample, trace, scenario, cluster, result)):
            return _run(trace, scenario, without(cluster, ample), progress) if scenario.forecast else result
        ample -= scarce
    return _run(trace, scenario, cluster, progress)


def _run(trace: Trace, scenario: Scenario, cluster: Cluster, progress: Progress | None) -> Result:
    routing = route_jobs(trace, scenario, cluster)
    jobs = _jobs(trace, scenario, cluster, routing)
    conditions = scenario.site.impose(cluster, trace, routing.jobs, jobs.submit) if scenario.site else Conditions()
    engine = Engine(cluster.scheduler(), jobs, scenario, cluster.nodes, conditions)
    forecasts = None
    if scenario.forecast:
        from shunter.sim._forecasts import Forecaster

        team = trace.labels.get("user", cluster.teams).codes[routing.jobs]
        forecasts = Forecaster(engine, team, scenario.estimates == "exact", scenario.seed).run(progress)
    else:
        engine.run(progress)
    return _result(trace, scenario, cluster, routing, engine, forecasts)


def _jobs(trace: Trace, scenario: Scenario, cluster: Cluster, routing: Routing) -> Jobs:
    chosen = routing.jobs
    submit = trace.submit[chosen]
    if scenario.arrival_rate != 1:
        submit = trace.submit[0] + (submit - trace.submit[0]) / scenario.arrival_rate
    limit = trace.estimate[chosen]

    def describe(job: int) -> str:
        route, _ = routing.kinds[routing.kind[job]]
        size = trace.amounts(trace.resource)[chosen[job]]
        return f"job {show(trace.id[chosen[job]])} ({size:g} {trace.resource}, queue {show(route.cluster_queue)})"

    likes = [Workload("like", route.queue, shape, namespace=route.namespace) for route, shape in routing.kinds]
    priority, runtime = trace.priority[chosen], trace.runtime[chosen]
    estimates = _estimates(trace, scenario, cluster, limit)
    return Jobs(likes, routing.kind, priority, submit, runtime, limit, estimates, describe)


def _estimates(trace: Trace, scenario: Scenario, cluster: Cluster, limit: Floats) -> Estimates | None:
    """What the scheduler is told of run times, if it has a use for them."""
    if cluster.config.policy:
        return scenario.estimates or "learned"
    if not any(queue.strategy == "Backfill" for queue in cluster.of_kind(ClusterQueue)):
        return None
    lacking = int(np.isnan(limit).sum())
    if lacking == len(limit) and scenario.estimates == "user":
        raise InvalidInputError(
            f"--estimates user: {trace.name} has no time limits; use --estimates exact, or --map estimate=COLUMN"
        )
    if lacking == len(limit) and not scenario.estimates:
        cluster.notes.append("The trace has no time limits, so backfill knows each job's true run time.")
        return "exact"
    if lacking and scenario.estimates != "exact":
        cluster.notes.append(f"Jobs with no time limit, which backfill takes as endless: {lacking:,}.")
    if scenario.estimates == "learned":
        cluster.notes.append("Only a --policy learns run times, so backfill plans with the time limits alone.")
    return scenario.estimates or "user"


def _result(
    trace: Trace,
    scenario: Scenario,
    cluster: Cluster,
    routing: Routing,
    engine: Engine,
    forecasts: tuple[Floats, Floats] | None,
) -> Result:
    jobs, ended = engine.jobs, ~np.isnan(engine.end)
    ran = slice(None) if ended.all() else ended  # A slice copies nothing.
    if len(stuck := routing.jobs[~ended]):
        routing.skipped.add("still waiting when all else had ended", int(trace.line[stuck].min()), count=len(stuck))
    chosen, submit, end = routing.jobs[ran], jobs.submit[ran], engine.end[ran]
    last_start = engine.admitted[ran] + scenario.provision_time
    size = trace.amounts(trace.resource)[chosen]

    cuts = [cut for cut in engine.interruptions if ended[cut.job]]
    cut_job = np.searchsorted(np.flatnonzero(ended), [cut.job for cut in cuts])
    cut_start, cut_end, saved = np.array([(cut.start, cut.end, cut.saved) for cut in cuts]).reshape(-1, 3).T
    lost_work = (cut_end - cut_start - saved) * size[cut_job]
    start = last_start.copy()
    had_started = np.array([cut.had_started for cut in cuts], bool)
    np.minimum.at(start, cut_job[had_started], cut_start[had_started])

    def per_job(values: Floats) -> Floats:
        return np.bincount(cut_job, values, len(chosen)).astype(np.float64, copy=False)

    queues = [queue.name for queue in cluster.of_kind(ClusterQueue)]
    code_of = {name: code for code, name in enumerate(queues)}
    queue_of_kind = np.array([code_of[route.cluster_queue] for route, _ in routing.kinds])
    quotas: dict[tuple[type, str], float] = defaultdict(float)
    for owner, _, quota in cluster.quotas(cluster.resources[trace.resource]):
        quotas[type(owner), owner.name] += float(quota.nominal)
    return Result(
        id_source=trace.id_source[chosen],
        rows=chosen,
        size=size,
        priority=jobs.priority[ran],
        submit=submit,
        start=start,
        last_start=last_start,
        end=end,
        runtime=jobs.runtime[ran],
        wait=np.maximum(last_start - submit - per_job(cut_end - cut_start), 0),
        recorded_wait=trace.recorded_wait[chosen],
        evictions=np.bincount(cut_job, minlength=len(chosen)).astype(np.int64, copy=False),
        lost_work=per_job(lost_work),
        forecast_wait=forecasts and forecasts[0][ran],
        forecast_wait_p90=forecasts and forecasts[1][ran],
        queues=Labels(queues, queue_of_kind[routing.kind[ran]]),
        capacity=sum(quotas.values()),
        quotas=[quotas[ClusterQueue, name] for name in queues],
        interruptions=Interruptions(cut_job, cut_start, cut_end, lost_work, [cut.reason for cut in cuts]),
        trace=trace.name,
        resource=trace.resource,
        origin=trace.origin,
        settings=_in_words(scenario, cluster, jobs),
        skipped=routing.skipped,
        notes=[*trace.notes, *cluster.notes],
    )


def _in_words(scenario: Scenario, cluster: Cluster, jobs: Jobs) -> dict[str, str]:
    """The policies in force, and whatever else is modelled."""
    queues = cluster.of_kind(ClusterQueue)
    preempts = any(queue.preemption != Preemption() for queue in queues)
    improvements, policy = cluster.config.improvements, cluster.config.policy
    words = {
        "strategy": ", ".join(sorted({queue.strategy for queue in queues})),
        "policy": "" if not policy else "balanced" if policy == Policy.balanced() else repr(policy),
        "estimates": jobs.estimates or "",
        "preemption": scenario.preemption or ("as in the manifests" if preempts else "never"),
        "fair sharing": "on" if cluster.config.fair_sharing else "off",
        "improvements": "all" if improvements == IMPROVEMENTS else ", ".join(improvements),
        "nodes": f"{len(cluster.nodes):,}" if cluster.nodes else "",
        "devices": ", ".join(cluster.config.devices),
        "packing": cluster.config.packing or "",
        "cycle time": _duration_or_nothing(scenario.cycle_time),
        "wake delay": _duration_or_nothing(scenario.wake_delay or 0),
        "provision time": _duration_or_nothing(scenario.provision_time),
        "stop time": _duration_or_nothing(scenario.stop_time),
        "checkpoint": _duration_or_nothing(scenario.checkpoint),
        "node MTBF": _duration_or_nothing(scenario.node_mtbf),
        "repair time": _duration_or_nothing(scenario.node_mtbf and scenario.repair_time),
        "arrival rate": "" if scenario.arrival_rate == 1 else f"{scenario.arrival_rate:g}x",
    }
    return {name: text for name, text in words.items() if text}


def _duration_or_nothing(seconds: float) -> str:
    return format_duration(seconds) if seconds else ""
