"""Workloads and their pod sets."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from shunter.model.constraints import AffinityTerm, Toleration
from shunter.model.quantity import Amount


class TopologyRequest(Struct, frozen=True, kw_only=True):
    required: str | None = None
    preferred: str | None = None
    unconstrained: bool | None = None
    slices: Sequence[tuple[str, int]] = ()  # (level, pods), outermost first
    group: str | None = None

    @property
    def explicit(self) -> bool:
        """Whether this asks for topology-aware placement; a group name alone doesn't."""
        return bool(self.required or self.preferred or self.slices) or self.unconstrained is not None


class PodSet(Struct, frozen=True, cache_hash=True):
    requests: Mapping[str, Amount]  # of one pod
    count: int = 1
    name: str = "main"
    min_count: int | None = None
    topology: TopologyRequest | None = None
    node_selector: Mapping[str, str] = {}
    tolerations: Sequence[Toleration] = ()
    affinity: Sequence[AffinityTerm] | None = None
    template: None = None


class PodSetAssignment(Struct, frozen=True):
    """What one pod set of a running workload holds."""

    name: str
    count: int
    flavors: Mapping[str, str]  # by resource
    usage: Mapping[str, Amount]  # of all its pods, by resource
    domains: Mapping[tuple[str, ...], int] | None = None  # pods by level values, or by (host,) where that is lowest


class WorkloadStatus(Struct, frozen=True, kw_only=True):
    """What had happened to a workload before the scheduler first saw it."""

    queue: str | None = None  # the ClusterQueue that admitted it
    assignments: Sequence[PodSetAssignment] = ()
    admitted_at: float | None = None
    evicted: bool = False
    finished: bool = False
    reclaimable: Mapping[str, int] = {}  # pods that are done, by pod set
    unhealthy_nodes: Sequence[str] = ()
    not_before: float | None = None
    requeued_at: float | None = None  # stands in for the creation time in queue order


class Workload(Struct, frozen=True, gc=False):
    key: str
    queue: str  # a LocalQueue of its namespace; without a namespace, a ClusterQueue
    pod_sets: Sequence[PodSet]
    priority: int | None = None  # None: that of its priority class, or 0
    created: float | None = None
    namespace: str | None = None
    priority_class: str | None = None
    uid: str | None = None
    active: bool = True
    gate: str | None = None  # what keeps it out of its queue, if anything
    max_runtime: float | None = None  # seconds
    elastic: bool = False
    replaces: str | None = None  # key of the running slice
    status: WorkloadStatus | None = None


class WorkloadPriorityClass(Struct, frozen=True):
    name: str
    value: int
