"""What each job becomes in a given cluster: its queue and its pods, or the reason why it can never run there."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from shunter.errors import InvalidInputError
from shunter.model.constraints import Selector, Toleration
from shunter.model.quantity import Amount, from_base
from shunter.model.queues import ClusterQueue, LocalQueue, ResourceFlavor
from shunter.model.wording import show
from shunter.model.workloads import PodSet, Workload
from shunter.scheduler import Scheduler
from shunter.sim._cluster import Cluster
from shunter.sim._cluster_builder import mapped_queue
from shunter.sim._trace import CPU, LOCAL_QUEUE, Ints, Labels, Shape, SkippedRows, Trace
from shunter.sim.scenario import Scenario

_VALID_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class Route(NamedTuple):
    queue: str  # as a Workload names it
    namespace: str | None
    cluster_queue: str


@dataclass
class Routing:
    jobs: Ints  # the trace's jobs that can run
    kind: Ints  # for each of those, an index into `kinds`
    kinds: list[tuple[Route, Shape]]
    skipped: SkippedRows  # the trace's own, and the jobs that can't run


def kubernetes_name(team: str) -> str:
    """The name that `shunter init-cluster` gives a team's queue. The checksum keeps different teams apart."""
    if _VALID_NAME.fullmatch(team):
        return team
    words = "-".join(re.findall(r"[a-z0-9]+", team.lower()))[:50].rstrip("-")
    return f"{words or 'team'}-{zlib.crc32(team.encode()):08x}"


def route_jobs(trace: Trace, scenario: Scenario, cluster: Cluster) -> Routing:
    teams, routes = _routes(trace, scenario, cluster)
    pairs, pair_of_job, counts = _distinct(teams.codes * len(trace.shapes) + trace.shape)
    first_lines = np.full(len(pairs), trace.line.max())
    np.minimum.at(first_lines, pair_of_job, trace.line)

    skipped = deepcopy(trace.skipped)
    fitted, empty = cache(_PodMaker(trace, cluster).pod_sets), cluster.scheduler()
    obstacle = cache(partial(_obstacle, empty))
    interned: dict[Shape, Shape] = {}  # Workloads that share one tuple are the cheapest to submit.
    kinds: list[tuple[Route, Shape]] = []
    kind_of_pair = np.full(len(pairs), -1)
    for index, (pair, line, count) in enumerate(
        zip(pairs.tolist(), first_lines.tolist(), counts.tolist(), strict=True)
    ):
        team, shape_index = divmod(pair, len(trace.shapes))
        route, shape = routes[team], fitted(shape_index)
        if route is None:
            skipped.add("no queue for its team (see --queue-map)", line, show(teams.names[team]), count)
        elif why := obstacle(route, shape):
            skipped.add("can never fit", line, why, count)
        else:
            kind_of_pair[index] = len(kinds)
            kinds.append((route, interned.setdefault(shape, shape)))
    if not kinds:
        raise InvalidInputError("; ".join([f"no job of {trace.name} can run on this cluster", *skipped.sentences()]))
    kind = kind_of_pair[pair_of_job]
    return Routing(np.flatnonzero(kind >= 0), kind[kind >= 0], kinds, skipped)


def _distinct(codes: Ints) -> tuple[Ints, Ints, Ints]:
    """The values, which of them each code is, and how often each occurs. Counting is far faster than sorting."""
    if codes.max() > len(codes):
        return np.unique(codes, return_inverse=True, return_counts=True)
    counts = np.bincount(codes)
    return np.flatnonzero(counts), (np.cumsum(counts > 0) - 1)[codes], counts[counts > 0]


def _routes(trace: Trace, scenario: Scenario, cluster: Cluster) -> tuple[Labels, list[Route | None]]:
    """A team's name may be that of a LocalQueue with its namespace, of a ClusterQueue, or of a LocalQueue alone."""
    if cluster.made_up:
        return cluster.teams, [Route(name, None, name) for name in cluster.teams.names]
    queues, local_queues = cluster.of_kind(ClusterQueue), cluster.of_kind(LocalQueue)
    by_local_queue = LOCAL_QUEUE in trace.labels and bool(local_queues) and not scenario.queue_by
    teams = trace.labels[LOCAL_QUEUE] if by_local_queue else cluster.teams
    if not by_local_queue:
        # These jobs have no namespace for a selector to judge.
        cluster.objects = [
            replace(item, namespaces=Selector()) if isinstance(item, ClusterQueue) else item for item in cluster.objects
        ]
    full = {f"{q.namespace}/{q.name}": Route(q.name, q.namespace, q.cluster_queue) for q in local_queues}
    short: dict[str, Route | None] = {}
    for route in full.values():
        earlier = short.get(route.queue, route)
        short[route.queue] = route if earlier and earlier.cluster_queue == route.cluster_queue else None
    known = short | {queue.name: Route(queue.name, None, queue.name) for queue in queues} | full
    for team, target in scenario.queue_map.items():
        if not known.get(target):
            raise InvalidInputError(
                f"--queue-map {team}={target}: the cluster has no such queue, or several; "
                f"its ClusterQueues are {', '.join(queue.name for queue in queues[:50])}"
            )
    fallback = known[queues[0].name] if len(queues) == 1 and not by_local_queue else None
    names = [mapped_queue(scenario.queue_map, team) for team in teams.names]
    routes = [
        known.get(name) or known.get(kubernetes_name(name)) or known.get(name.lower()) or fallback for name in names
    ]
    if not any(routes):
        raise InvalidInputError(
            f"none of the trace's teams ({', '.join(teams.names[:20])}) has the name of a queue "
            f"({', '.join(queue.name for queue in queues[:20])}); pair them with --queue-map TEAM=QUEUE, "
            "or choose another column with --queue-by"
        )
    return teams, routes


def _obstacle(empty: Scheduler, route: Route, shape: Shape) -> str | None:
    """Try the job alone: one that can't start then would block a StrictFIFO queue for good."""
    empty.submit(Workload("job", route.queue, shape, namespace=route.namespace))
    reason = None if empty.settle(0).admitted else empty.explain("job").message
    empty.delete("job")
    return reason


class _PodMaker:
    """Turns a shape of the trace into pod sets that suit the cluster."""

    def __init__(self, trace: Trace, cluster: Cluster) -> None:
        self._trace, self._cluster = trace, cluster
        self._main = cluster.resources[trace.resource]
        self._node_sizes = [size for size, _ in Counter(node.allocatable for node in cluster.nodes).most_common()]
        # A job that ran on such nodes must have tolerated them, but only a Workload says so.
        taints = {taint.key for flavor in cluster.of_kind(ResourceFlavor) for taint in flavor.node_taints}
        self._tolerations = [Toleration(key, operator="Exists") for key in sorted(taints)]

    def pod_sets(self, index: int) -> Shape:
        shape, on_nodes = self._trace.shapes[index], bool(self._node_sizes)
        if self._trace.shapes_are == "workloads" and not self._cluster.made_up:
            return shape if on_nodes else tuple(replace(pods, topology=None) for pods in shape)
        plain = [
            PodSet(
                self._limited(pods.requests) or {self._main: 0},
                pods.count,
                pods.name,
                tolerations=self._tolerations,
                affinity=pods.affinity if on_nodes else None,
            )
            for pods in shape
        ]
        return self._cut(plain[0]) if on_nodes and self._trace.shapes_are == "totals" else tuple(plain)

    def _limited(self, requests: Mapping[str, Amount]) -> dict[str, Amount]:
        return {theirs: requests[ours] for ours, theirs in self._cluster.resources.items() if ours in requests}

    def _cut(self, whole: PodSet) -> Shape:
        """A job that fits no node becomes pods that fill the commonest kind of node, and one for the remainder."""
        wanted = {resource: Fraction(amount) for resource, amount in whole.requests.items() if amount}
        fitting = [  # the part of the job that each kind of node has room for
            min((Fraction(room.get(resource, 0)) / amount for resource, amount in wanted.items()), default=Fraction(1))
            for room in self._node_sizes
        ]
        size = wanted.get(self._main) or wanted.get(CPU, Fraction(0))
        per_pod = next((units for part in fitting if (units := math.floor(part * size))), 0)
        if max(fitting) >= 1 or not per_pod:
            return (whole,)
        count, remainder = divmod(size, per_pod)
        return tuple(
            replace(
                whole, requests={r: _rounded_up(r, wanted[r] * units / size) for r in wanted}, count=pods, name=name
            )
            for name, pods, units in (("main", count, per_pod), ("remainder", 1, remainder))
            if units
        )


def _rounded_up(resource: str, amount: Fraction) -> Amount:
    return from_base(CPU, math.ceil(amount * 1000)) if resource == CPU else math.ceil(amount)
