"""Workloads and their pod sets."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache, partial
from itertools import pairwise
from math import inf
from typing import TYPE_CHECKING, Annotated

from msgspec.structs import force_setattr, replace

from shunter.errors import InvalidInputError
from shunter.model.checks import CheckState
from shunter.model.constraints import AffinityTerm, Toleration
from shunter.model.frozen import EMPTY, FrozenMap
from shunter.model.quantity import Amount, AmountLike
from shunter.model.template import PodAmounts, PodTemplate, pod_amounts
from shunter.model.timeouts import TimeLimit, to_time_limit
from shunter.model.validation import (
    MAX_INT32,
    Count,
    Duration,
    Model,
    Name,
    PositiveCount,
    first_repeat,
    from_base64,
    instance_of,
    length_of_time,
    tuple_of,
)
from shunter.model.wording import show

MAX_POD_SETS = 32
MAX_SLICE_LAYERS = 3
MAX_PAYLOAD_BYTES = 2**20


class TopologyRequest(Model, frozen=True, kw_only=True):
    """How close together a pod set's pods must be. The pod set that holds a request checks that its parts agree."""

    required: Name | None = None  # all pods in one domain of this level
    preferred: Name | None = None  # the same if possible, else in as few as possible
    unconstrained: bool | None = None  # anywhere
    slices: Sequence[tuple[Name, int]] = ()  # (level, pods), outermost first
    group: Name | None = None  # shared by a leader and its workers, which are placed together

    @property
    def explicit(self) -> bool:
        """Whether this asks for topology-aware placement; a group name alone doesn't."""
        return bool(self.required or self.preferred or self.slices) or self.unconstrained is not None

    def _problem(self, count: int) -> str | None:
        if bool(self.required) + bool(self.preferred) + bool(self.unconstrained) > 1:
            return "set only one of required, preferred and unconstrained"
        if self.group and not self.explicit:
            return f"group {self.group!r} needs a required or preferred level"
        sizes = [size for _, size in self.slices]
        if len(sizes) > MAX_SLICE_LAYERS:
            return f"{len(sizes)} layers of slices are more than the {MAX_SLICE_LAYERS} allowed"
        if repeat := first_repeat(level for level, _ in self.slices):
            return f"level {repeat!r} is in two layers of slices"
        if sizes and min(sizes) < 1:
            return f"slice size {min(sizes)} must be at least 1"
        if sizes and 0 < count < sizes[0]:
            return f"slice size {sizes[0]} exceeds the count {count}"
        for outer, inner in pairwise(sizes):
            if outer % inner:
                return f"slice size {inner} must divide {outer}, the size of the layer above"
        return None


class PodSet(Model, frozen=True, cache_hash=True):
    """`count` identical pods that start together, or as few as `min_count` of them where no more fit."""

    requests: PodAmounts  # of one pod; with a template, leave it empty and it is worked out
    count: Count = 1
    name: Name = "main"
    min_count: PositiveCount | None = None
    topology: TopologyRequest | None = None
    node_selector: Mapping[Name, str] = EMPTY
    tolerations: Sequence[Toleration] = ()
    affinity: Sequence[AffinityTerm] | None = None  # a node must match one of them
    template: PodTemplate | None = None  # None: one container, with these requests and no limits

    if TYPE_CHECKING:

        def __init__(
            self,
            requests: Mapping[str, AmountLike],
            count: int = ...,
            name: str = ...,
            min_count: int | None = ...,
            topology: TopologyRequest | None = ...,
            node_selector: Mapping[str, str] = ...,
            tolerations: Sequence[Toleration] = ...,
            affinity: Sequence[AffinityTerm] | None = ...,
            template: PodTemplate | None = ...,
        ) -> None: ...

    def _check(self) -> None:
        if self.min_count is not None and self.min_count > self.count:
            raise self._invalid(f"min_count: {self.min_count} exceeds the count {self.count}")
        if self.topology is not None and (problem := self.topology._problem(self.count)):
            raise self._invalid(f"topology: {problem}")
        if self.template is not None:
            requests = self.template.requests()
            if self.requests and self.requests != requests:
                raise self._invalid("requests: differ from those of the template; leave them empty, or drop it")
            force_setattr(self, "requests", pod_amounts(requests))


class PodSetAssignment(Model, frozen=True):
    """What one pod set of a running workload holds."""

    name: Name
    count: Count
    flavors: Mapping[Name, Name]  # by resource
    usage: Mapping[Name, Amount]  # of all its pods, by resource
    domains: Mapping[tuple[str, ...], Count] | None = None  # pods by level values, or by (host,) where that is lowest
    devices: Mapping[Name, Sequence[Sequence[Count]]] = EMPTY  # by resource: each pod's indices, in the domains' order


class WorkloadStatus(Model, frozen=True, kw_only=True):
    """What has happened to a workload. Given to a new one, it is the state in which the scheduler takes it over."""

    queue: Name | None = None  # the ClusterQueue that admitted it
    assignments: Sequence[PodSetAssignment] = ()
    admitted_at: float | None = None  # when it got its quota
    evicted: bool = False
    finished: bool = False
    reclaimable: Mapping[Name, Count] = EMPTY  # pods that are done, by pod set
    unhealthy_nodes: Sequence[Name] = ()
    not_before: float | None = None
    requeued_at: float | None = None  # stands in for the creation time in queue order
    reserved: bool = False  # it holds quota, but may not start yet
    started_at: float | None = None  # when it was allowed to
    checks: Mapping[Name, CheckState] = EMPTY
    retry_at: float | None = None  # the end of the delay that a check asked for with "Retry"
    node_selectors: Mapping[Name, Mapping[Name, str]] = EMPTY  # that checks have added, by pod set
    ready: bool | None = None  # None: its pods have not been ready since it started
    ready_changed_at: float | None = None
    timeouts: Count = 0  # evictions for not being ready in time
    run_seconds: Duration = 0.0  # of earlier runs
    backoff: bool = False  # `not_before` is the end of a backoff
    deactivated: Name | None = None  # why the scheduler did it
    from_manifest: bool = False  # then the fields from `reserved` on count only with Config.controllers

    def _check(self) -> None:
        if (self.queue is None) != (not self.assignments):
            raise self._invalid("an admission needs both a queue and assignments")
        if self.reserved and self.queue is None:
            raise self._invalid("reserved: needs a queue and assignments")

    def _without_controllers(self) -> "WorkloadStatus":
        """What counts of it while `Config.controllers` is off."""
        if not self.from_manifest:
            return self
        names = self.__struct_fields__
        return WorkloadStatus(**{name: getattr(self, name) for name in names[: names.index("reserved")]})


PodSetsLike = Mapping[str, AmountLike] | PodSet | Sequence[PodSet]


@lru_cache(maxsize=1024)
def _one_pod(requests: FrozenMap[str, Amount]) -> tuple[PodSet]:
    """Workloads that share their tuple of pod sets are cheaper to submit and to keep."""
    return (PodSet(requests),)


def _pod_sets(value: object) -> tuple[PodSet, ...]:
    if type(value) is PodSet:
        return (value,)
    if type(value) is tuple and len(value) == 1 and type(value[0]) is PodSet:
        return value
    if isinstance(value, (dict, Mapping)):
        return _one_pod(pod_amounts(value))
    pod_sets = tuple_of(partial(instance_of, PodSet), value)
    if not 1 <= len(pod_sets) <= MAX_POD_SETS:
        raise InvalidInputError(f"expected 1 to {MAX_POD_SETS}, got {len(pod_sets)}")
    if repeat := first_repeat(pod_set.name for pod_set in pod_sets):
        raise InvalidInputError(f"two are named {repeat!r}; give each its own name")
    if len(partials := [pod_set.name for pod_set in pod_sets if pod_set.min_count is not None]) > 1:
        raise InvalidInputError(f"only one may have a min_count, but {partials} do")
    return value if type(value) is tuple else pod_sets


def _payload(value: object) -> bytes:
    if not isinstance(value, bytes | bytearray | memoryview):
        raise InvalidInputError(f"expected bytes, got {show(value)}")
    if (size := memoryview(value).nbytes) > MAX_PAYLOAD_BYTES:
        raise InvalidInputError(f"{size:,} bytes are more than the {MAX_PAYLOAD_BYTES:,} allowed")
    return bytes(value)


def _group_problem(pod_sets: Sequence[PodSet]) -> str | None:
    groups: dict[str, list[tuple[PodSet, TopologyRequest]]] = {}
    for pod_set in pod_sets:
        if pod_set.topology is not None and pod_set.topology.group:
            groups.setdefault(pod_set.topology.group, []).append((pod_set, pod_set.topology))
    for group, members in groups.items():
        if len(members) != 2:
            problem = "exactly two pod sets, a leader and its workers"
        elif all(pod_set.count != 1 for pod_set, _ in members):
            problem = "a leader: a pod set with a count of 1"
        elif len({(request.required, request.preferred) for _, request in members}) > 1:
            problem = "the same required or preferred level in both"
        else:
            continue
        return f"group {group!r} of {', '.join(repr(pod_set.name) for pod_set, _ in members)} needs {problem}"
    return None


class Workload(Model, frozen=True, gc=False):
    """A job: pod sets that are admitted all together or not at all.

    >>> one_pod = Workload("eval", "team-a", {"gpu": 1, "memory": "16Gi"})
    >>> gang = Workload("train", "team-a", PodSet({"gpu": 8}, count=4), priority=10, time_limit=3600)

    Times are seconds or datetimes, and lengths of time are seconds or timedeltas.

    key             Names it in every call and decision.
    queue           A ClusterQueue or, with a `namespace`, a LocalQueue there.
    pod_sets        The requests of one pod, a PodSet, or a list of them.
    priority        Higher goes first, and may evict lower. Default: that of `priority_class`, or 0.
    created         Older goes first among equal priorities. Without it, the order of submission counts.
    namespace       Where its LocalQueue and limit ranges are.
    priority_class  The name of a WorkloadPriorityClass.
    uid             Breaks the last ties of order.
    active          False keeps it out of its queue, and evicts it if it runs.
    gate            Any text keeps it out of its queue, and is given as the reason.
    max_runtime     An estimate for Backfill queues. Nothing enforces it.
    elastic         Whether a larger copy of it, a slice, may take its place while it runs.
    replaces        For such a slice, the key of the running workload.
    status          A WorkloadStatus, to take over a job that runs already.
    time_limit      How long it may run in all, before it is evicted and deactivated. Kept as a TimeLimit.
    payload         Up to 1 MiB of the host's own bytes, such as a command line. Snapshots keep them.
    """

    key: Name
    queue: str
    pod_sets: Annotated[Sequence[PodSet], _pod_sets]
    priority: int | None = None
    created: float | None = None
    namespace: Name | None = None
    priority_class: Name | None = None
    uid: Name | None = None
    active: bool = True
    gate: Name | None = None
    max_runtime: Annotated[float, length_of_time] | None = None
    elastic: bool = False
    replaces: Name | None = None
    status: WorkloadStatus | None = None
    time_limit: Annotated[TimeLimit, to_time_limit] | None = None
    payload: Annotated[bytes, _payload, from_base64] | None = None

    if TYPE_CHECKING:

        def __init__(
            self,
            key: str,
            queue: str,
            pod_sets: PodSetsLike,
            priority: int | None = ...,
            created: float | datetime | None = ...,
            namespace: str | None = ...,
            priority_class: str | None = ...,
            uid: str | None = ...,
            active: bool = ...,
            gate: str | None = ...,
            max_runtime: float | timedelta | None = ...,
            elastic: bool = ...,
            replaces: str | None = ...,
            status: WorkloadStatus | None = ...,
            time_limit: float | timedelta | TimeLimit | None = ...,
            payload: bytes | None = ...,
        ) -> None: ...

    def __post_init__(self) -> None:
        # Simulations make millions, so a plain workload that is in normal form already skips the general rules.
        key, queue, pod_sets = self.key, self.queue, self.pod_sets
        priority, created, runtime = self.priority, self.created, self.max_runtime
        if type(created) is int and 0 <= created < 2**53:
            force_setattr(self, "created", created := float(created))
        if not (
            type(key) is type(queue) is str
            and key
            and key.isascii()
            and queue.isascii()
            and (priority is None or (type(priority) is int and -MAX_INT32 <= priority <= MAX_INT32))
            and (created is None or (type(created) is float and -inf < created < inf))
            and (runtime is None or (type(runtime) is float and 0 < runtime < inf))
            and self.namespace is self.priority_class is self.uid is self.gate is self.replaces is None
            and self.status is None
            and self.time_limit is None
            and self.payload is None
            and self.active is True
            and self.elastic is False
            and type(pod_sets) is tuple
            and len(pod_sets) == 1
            and type(only := pod_sets[0]) is PodSet
            and (only.topology is None or only.topology.group is None)
        ):
            Model.__post_init__(self)

    def _check(self) -> None:
        if problem := _group_problem(self.pod_sets):
            raise self._invalid(f"pod_sets: {problem}")
        if self.max_runtime is not None and self.max_runtime <= 0:
            raise self._invalid(f"max_runtime: {self.max_runtime} must be above zero")
        if self.elastic and any(pod_set.min_count is not None for pod_set in self.pod_sets):
            raise self._invalid("an elastic workload can't have a pod set with a min_count")
        if self.replaces == self.key:
            raise self._invalid("replaces: a workload can't replace itself")
        if self.status is not None:
            self._check_status(self.status)

    def _check_status(self, status: WorkloadStatus) -> None:
        counts = {pod_set.name: pod_set.count for pod_set in self.pod_sets}
        for name, done in status.reclaimable.items():
            if name not in counts:
                raise self._invalid(f"status: reclaimable pods name {name!r}, but the pod sets are {list(counts)}")
            # Scaling down can leave a stale count behind (Kueue issue 12670).
            if done > counts[name] and not self.elastic:
                raise self._invalid(f"status: {done} pods of {name!r} are reclaimable, but it has {counts[name]}")
        for name in status.node_selectors:
            if name not in counts:
                raise self._invalid(f"status: node selectors name {name!r}, but the pod sets are {list(counts)}")
        assigned = [assignment.name for assignment in status.assignments]
        if assigned and assigned != list(counts):
            if sorted(assigned) != sorted(counts):
                raise self._invalid(f"status: the assignments are for {assigned}, but the pod sets are {list(counts)}")
            in_order = [status.assignments[assigned.index(name)] for name in counts]
            force_setattr(self, "status", replace(status, assignments=in_order))


class WorkloadPriorityClass(Model, frozen=True):
    """A name for a priority."""

    name: Name
    value: int
