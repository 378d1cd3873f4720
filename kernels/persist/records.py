"""The kernels' state by name, as saving.pyx exports it and snapshots store it. docs/snapshots.md has the rules.

These fields are a stored format: add one only with a default, and never change the meaning of one.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Priority = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
Total = Annotated[int, Meta(ge=-(2**62), le=2**62)]
BaseUnits = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Domains = tuple[tuple[tuple[str, ...], Count], ...]
Indices = tuple[tuple[Count, ...], ...]  # of each pod's devices
RequestWeights = tuple[tuple[tuple[tuple[str, BaseUnits], ...], float], ...]


class Saved(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    pass


class SavedPodSet(Saved, frozen=True):
    count: Count
    usage: tuple[tuple[str, str, BaseUnits], ...]  # flavor, resource, amount
    domains: Domains | None = None
    devices: tuple[tuple[str, Indices], ...] = ()  # by resource


class SavedAdmission(Saved, frozen=True):
    queue: str
    pod_sets: Count  # index into the snapshot's table
    parts: tuple[SavedPodSet, ...]
    at: float
    stopping: bool = False
    revised: bool = False
    delay: float = 0


class SavedProgress(Saved, frozen=True):
    tried: list[tuple[Count, str, Count]]  # pod set, resource, position of the last flavor tried
    generation: Total
    cycle: Total
    steps: Count = 0
    had_fit: bool = False


class SavedRound(Saved, frozen=True):
    queue: str
    cycle: Total
    standing: Count
    preemptor: str | None = None
    earlier_sticky: str | None = None


class SavedSupervision(Saved, frozen=True):
    reserved: bool = False
    was_reserved: bool = False
    checks: dict[str, Literal["Pending", "Ready", "Retry", "Rejected"]] | None = None
    selectors: dict[str, dict[str, dict[str, str]]] | None = None
    retry_at: float | None = None
    unplaced: bool = False
    started_at: float | None = None
    run_seconds: float = 0
    ready: bool | None = None
    ready_changed_at: float = 0
    timeouts: Count = 0
    backoff: bool = False
    drained: bool = False
    first_arrival: tuple[float | None, bool] | None = None  # the time, and whether it is a creation time
    deactivated: str | None = None
    forfeited: SavedAdmission | None = None
    penalty: float = 0


class SavedWaits(Saved, frozen=True):
    count: Total
    seconds: float
    buckets: list[Total]


class SavedDetails(Saved, frozen=True):
    progress: SavedProgress | None = None
    reclaimed: dict[str, Count] | None = None
    not_before: float | None = None
    failed_hosts: tuple[str, ...] = ()
    eviction_reason: str | None = None
    preemption: Count | None = None  # index into the snapshot's table
    claim: SavedAdmission | None = None
    had_claim: bool = False
    superseded: SavedAdmission | None = None
    old_slice: Count | None = None  # index into the workloads
    repaired_hosts: tuple[str, ...] | None = None
    unannounced: bool = False
    rounds: Count = 0
    supervision: SavedSupervision | None = None


class SavedSlot(Saved, frozen=True):
    place: Literal["active", "parked", "gone"] | None = None  # gone: replaced, but kept in case that fails
    time: float | None = None  # for queue order, where it isn't the creation time
    dated: bool = True
    uid: str | None = None  # where it isn't the workload's
    entered: float | Literal["next cycle"] | None = None  # None: at its creation
    admission: SavedAdmission | None = None
    admitted_in: Total = 0
    was_sticky: bool = False
    resizing: bool = False
    priority: Priority = 0  # where it came from a priority class, which may be gone
    details: SavedDetails | None = None
    standing: Count = 0


class SavedClass(Saved, frozen=True):
    pod_sets: Count
    counts: list[Count]
    priority: Priority
    watches: list[tuple[str, str, BaseUnits]] | None = None  # flavor, resource, amount


class SavedQueue(Saved, frozen=True):
    name: str
    generation: Total = 0
    sticky: str | None = None
    hopeless: list[SavedClass] = []
    search: tuple[Count, Count] | None = None  # steps, and returns to the first flavor, since anything changed
    wakes: Total = 0
    admitted_total: Total = 0
    wait_total: float = 0
    waits: list[Total] = []
    evicted_total: dict[str, int] = {}
    preemptions_total: dict[str, int] = {}
    late_waits: dict[str, SavedWaits] = {}


class SavedBooking(Saved, frozen=True):
    key: str
    evicted: tuple[str, ...]
    pod_sets: Count
    sets: list[tuple[str, Domains, dict[str, Indices]]]  # flavor, domains, devices


class SavedStore(Saved, frozen=True):
    now: float | None
    latest: float | None
    cycles: Total
    slots: list[SavedSlot]  # one for each workload, in order of submission
    queues: list[SavedQueue]
    preemptions: list[SavedRound] = []
    cohort_wakes: dict[str, Total] = {}
    wake_everyone: bool = False
    suspects: list[str] = []
    trimmed: list[str] = []
    news: dict[str, dict[Literal["admitted", "evicted", "deactivated", "unreserved"], str]] = {}
    blocked: bool = False
    usage: dict[str, tuple[float, float | None, float, float]] = {}  # by LocalQueue: consumed, sampled, live, penalties
    bookings: list[SavedBooking] = []
    mix: tuple[Total, RequestWeights, RequestWeights] | None = None  # gangs seen, their pods, and what packing expects
