"""What a scheduler answers when asked about a workload or a queue. Amounts are in natural units, such as cores."""

from typing import Literal

from msgspec import Struct

from shunter.model.quantity import Amount

State = Literal["active", "parked", "held", "backoff", "reserved", "running", "stopping"]
"""`active` competes to be its queue's head, `parked` waits for an event that could help, and `held` is in no queue.

`backoff` sits out a wait after a timeout or a check's retry. `reserved` holds quota, and may not start yet.
"""


class PlacementFailure(Struct, frozen=True):
    """Why a pod set finds no room on the nodes."""

    pod_set: str
    flavor: str
    level: str | None
    wanted: int  # pods
    fitting: int  # pods that would fit in the best domain of that level
    nodes: int  # in the flavor
    excluded: dict[str, int]  # nodes that take no pod, by cause, such as "taint spot=true:NoSchedule"
    message: str


class Obstacle(Struct, frozen=True, kw_only=True):
    """One thing that keeps a pod set off a flavor."""

    kind: Literal[
        "resource-not-covered",  # no resource group of the queue has the resource
        "taint",
        "selector",
        "topology-mismatch",  # the flavor has no topology or lacks the level, or the pod set asks for none
        "flavor-fixed",  # a growing workload has to stay on its flavor
        "exceeds-limit",  # more than the queue could get in an empty cluster
        "insufficient-quota",
        "no-room",  # on the nodes now
        "never-placeable",  # on the nodes even if they were empty
    ]
    pod_set: str
    flavor: str | None = None
    resource: str | None = None
    requested: Amount | None = None
    available: Amount | None = None  # now, borrowing included
    limit: Amount | None = None  # in an empty cluster, borrowing included
    placement: PlacementFailure | None = None
    message: str


class Reason(Struct, frozen=True, kw_only=True):
    """Why a workload waits, worked out from the present state."""

    code: Literal[
        "missing-queue",
        "queue-inactive",  # stopped, or lacking a flavor or topology
        "deactivated",
        "gated",
        "not-before",
        "namespace-mismatch",
        "invalid-resources",
        "no-fit",  # see the obstacles
        "needs-preemption",  # see the victims
        "reserved",  # it fits, but the room is kept for another workload
        "queued",  # it fits, and waits for its turn
        "awaiting-ready-pods",  # it fits, but admission is blocked until all that hold quota are ready
        "backoff",
        "awaiting-checks",  # it holds quota
        "running",  # or stopping: it doesn't wait
    ]
    message: str
    queue: str | None = None  # the ClusterQueue
    permanent: bool = False  # it can never run as things are configured
    missing: tuple[tuple[str, str], ...] = ()  # (kind, name) of the objects that don't exist
    obstacles: tuple[Obstacle, ...] = ()
    victims: tuple[str, ...] = ()
    expected_start: float | None = None  # for the blocked head of a Backfill queue


class Forecast(Struct, frozen=True):
    """When a workload will start, on the scheduler's clock. Where a time is None, `reason` says why."""

    start: float | None = None  # as likely sooner as later
    start_p90: float | None = None  # by when it starts nine times in ten
    reason: str | None = None


class ResourceStatus(Struct, frozen=True):
    """One resource of one flavor, in a queue or cohort. `None` stands for no limit."""

    flavor: str
    resource: str
    nominal: Amount | None  # its own quota
    borrowing_limit: Amount | None
    lending_limit: Amount | None
    subtree_quota: Amount | None  # its own quota and what its members lend it
    usage: Amount  # by all workloads in it or below it
    borrowed: Amount


class CohortStatus(Struct, frozen=True, kw_only=True):
    """What a cohort owns, uses and borrows."""

    name: str
    parent: str | None
    weight: float
    share: float  # weighted dominant resource share, in thousandths; infinite when borrowing at weight zero
    resources: tuple[ResourceStatus, ...]


class QueueStatus(CohortStatus, frozen=True, kw_only=True):
    """What a ClusterQueue owns, uses and borrows, with its workloads by state and its totals so far."""

    admitting: bool  # false when stopped, or lacking a flavor, a topology or an active check
    active: int
    parked: int
    running: int  # without the stopping and the reserved
    stopping: int
    admitted_total: int
    evicted_total: dict[str, int]  # workloads of this queue, by reason
    preemptions_total: dict[str, int]  # victims of this queue's workloads, by reason
    wait_seconds_total: float  # from entering the queue to admission
    wait_buckets: dict[float, int]  # admissions by the least upper bound of their wait; not cumulative
    reserved: int = 0
    reserved_total: int = 0  # that got quota, whether or not they had to wait for checks
    reservation_wait_seconds_total: float = 0.0  # from entering the queue to getting quota
    reservation_wait_buckets: dict[float, int] = {}
    checks_wait_seconds_total: float = 0.0  # from there to admission, for those that had to wait
    checks_wait_buckets: dict[float, int] = {}
