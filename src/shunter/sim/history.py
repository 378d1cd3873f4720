"""A trace as the history that `Scheduler.forecast` learns from."""

import math
from collections.abc import Sequence

from shunter.model.constraints import Selector
from shunter.model.queues import ClusterQueue, LocalQueue
from shunter.model.workloads import Workload
from shunter.sim._cluster_builder import build_cluster
from shunter.sim._routing import Route, route_jobs
from shunter.sim._trace import Trace
from shunter.sim.scenario import Scenario

MAX_JOBS = 100_000  # the latest


def finished_jobs(trace: Trace, scenario: Scenario, now: float) -> tuple[list[tuple[Workload, float]], list[str]]:
    """The jobs as workloads of the scenario's cluster, in the order that they ended, and what was left out.

    A trace without dates is taken to reach up to `now`.
    """
    trace = trace.take(slice(-MAX_JOBS, None))
    cluster = build_cluster(trace, scenario)
    selective = {queue.name for queue in cluster.of_kind(ClusterQueue) if queue.namespaces != Selector()}
    routing = route_jobs(trace, scenario, cluster)
    kinds = [(_admissible(route, selective, cluster.of_kind(LocalQueue)), shape) for route, shape in routing.kinds]
    origin = now - trace.submit[-1] if trace.origin is None else trace.origin
    ran = trace.take(routing.jobs)
    order = (ran.submit + ran.runtime).argsort(kind="stable")
    columns = (routing.kind, ran.id, ran.priority, origin + ran.submit, ran.estimate, ran.runtime)
    jobs = []
    for kind, name, priority, created, limit, runtime in zip(*(each[order].tolist() for each in columns), strict=True):
        (queue, namespace, _), shape = kinds[kind]
        limit = None if math.isnan(limit) else limit
        jobs.append((Workload(name or "job", queue, shape, priority, created, namespace, max_runtime=limit), runtime))
    return jobs, [f"skipped in {trace.name}, {sentence}" for sentence in routing.skipped.sentences()]


def _admissible(route: Route, selective: set[str], local_queues: Sequence[LocalQueue]) -> Route:
    """A job without a namespace borrows one, where its ClusterQueue asks for that."""
    if route.namespace is not None or route.cluster_queue not in selective:
        return route
    routes = (Route(each.name, each.namespace, each.cluster_queue) for each in local_queues)
    return next((each for each in routes if each.cluster_queue == route.cluster_queue), route)
