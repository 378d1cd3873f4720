"""The admission core's public face."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from msgspec.structs import replace

from shunter._arguments import checked
from shunter._core import adoption, columns, reasons, status
from shunter._core.calls import exclusive
from shunter._core.catalog import KINDS, Catalog
from shunter._core.ignored import warn_of_ignored, warn_of_unused_nodes
from shunter._core.reports import ReportCalls
from shunter._kernels.cycle import diagnosis
from shunter._kernels.persist import invariants
from shunter._kernels.state import controllers, edits, requests
from shunter._kernels.state.admissions import Admission, Decisions, Eviction
from shunter._kernels.state.queues import Queue
from shunter._kernels.state.workloads import Slot
from shunter.errors import InvalidInputError, StateError, UnknownKeyError
from shunter.model import codec
from shunter.model.cluster import HOSTNAME, Node
from shunter.model.config import Config
from shunter.model.config_reader import to_config
from shunter.model.frozen import FrozenMap
from shunter.model.quantity import Amount, to_base
from shunter.model.queues import ResourceFlavor
from shunter.model.validation import integer, one_of, text
from shunter.model.wording import did_you_mean, show
from shunter.model.workloads import PodSet, Workload, WorkloadStatus
from shunter.moves import Costs, Movable, RoomPlan
from shunter.results import CohortStatus, Forecast, QueueStatus, Reason, State

if TYPE_CHECKING:
    from shunter._core import snapshots

__all__ = ["Admission", "Decisions", "Eviction", "Scheduler"]

T = TypeVar("T")
_KIND_NAMED = {kind.__name__: kind for kind in (*KINDS, Workload)}


class Scheduler(ReportCalls):
    """Decides which workloads start and which make room. It reads no clock and serves one thread.

    >>> from shunter import ClusterQueue, Workload
    >>> scheduler = Scheduler()
    >>> scheduler.apply(ClusterQueue("team", {"gpu": 8}))
    >>> scheduler.submit(Workload("train", "team", {"gpu": 8}))
    >>> [admission.key for admission in scheduler.cycle(now=0).admitted]
    ['train']
    """

    def __init__(self, config: Config | Mapping[str, Any] | None = None) -> None:
        """`config` is a Config, or a mapping spelled like Kueue's Configuration."""
        catalog = Catalog(to_config(config))
        super().__init__(catalog.cycle, partial(adoption.adopt, catalog))
        self._catalog = catalog

    def __repr__(self) -> str:
        return f"<Scheduler with {len(self._catalog.queues)} queues and {len(self)} workloads>"

    @property
    def config(self) -> Config:
        """Its settings, which never change."""
        return self._catalog.config

    def apply(self, thing: object) -> None:
        """Create or update any model object. What it refers to need not exist yet."""
        if isinstance(thing, Workload):
            ReportCalls.submit(self, thing)
        elif type(thing) in KINDS:
            warn_of_ignored(self.config, thing)
            self._alone(self._catalog.apply, thing)
            if isinstance(thing, Node) and len(self._catalog.objects[Node]) == 1:
                self._before_cycle = partial(warn_of_unused_nodes, self._catalog.objects[ResourceFlavor])
        else:
            hint = "; turn a manifest into one with shunter.from_manifest" if isinstance(thing, Mapping) else ""
            raise InvalidInputError(f"apply takes a model object such as a ClusterQueue, not {show(thing)}{hint}")

    def create(self, workload: Workload) -> None:
        """Like `submit`, but raises StateError where that would update a workload with the same key."""
        if isinstance(workload, Workload) and workload.key in self:
            raise StateError(f"workload {workload.key!r} exists already; use another key, or submit to update it")
        self.submit(workload)

    @exclusive
    def submit_columns(
        self,
        like: Workload | Sequence[Workload],
        keys: Iterable[str],
        *,
        kinds: Iterable[int] | None = None,
        priorities: Iterable[int] | None = None,
        created: Iterable[float] | None = None,
        max_runtimes: Iterable[float] | None = None,
    ) -> None:
        """Submit many new jobs of a few kinds, with no Workload made for each; or none, if a row would be refused.

        Row i is `like[kinds[i]]`, but for its key and the columns given, which are lists or arrays. NaN is no time.
        """
        columns.submit(self._store, like, keys, kinds, priorities, created, max_runtimes)

    def remove(self, kind: type | str, name: str) -> None:
        """Remove an object; a namespaced one is named "namespace/name". What runs by it keeps running."""
        kind, name = _kind(kind), checked("name", text, name)
        if kind is Workload:
            ReportCalls.delete(self, name)
        else:
            self._alone(self._catalog.remove, kind, name)

    @exclusive
    def update(
        self, key: str, *, priority: int | None = None, queue: str | None = None, active: bool | None = None
    ) -> None:
        """Change a workload by its key. Deactivating a running one has the next cycle evict it. O(log n)."""
        slot = self._store.slot(key)
        changes = {"priority": priority, "queue": queue, "active": active}
        workload = replace(slot.workload, **{field: value for field, value in changes.items() if value is not None})
        edits.update(self._store, slot, workload, slot.reclaimed)

    @exclusive
    def reclaim(self, key: str, count: int, pod_set: str | None = None) -> None:
        """Report that `count` pods of a pod set, in all, are done, so that their quota is free."""
        slot = self._store.slot(key)
        chosen, done = _pod_set(slot, pod_set), slot.reclaimed or {}
        count = checked(f"workload {key!r}: count", integer, count)
        if not done.get(chosen.name, 0) <= count <= max(chosen.count, done.get(chosen.name, 0)):
            raise InvalidInputError(
                f"workload {key!r}: count: {count} is not between the {done.get(chosen.name, 0)} pods reclaimed so far "
                f"and the {chosen.count} of pod set {chosen.name!r}"
            )
        edits.update(self._store, slot, slot.workload, FrozenMap({**done, chosen.name: count}))

    @exclusive
    def resize(self, key: str, count: int, pod_set: str | None = None) -> None:
        """Change a pod set's count. A running workload shrinks at once; to grow it waits its turn, and runs on.

        Its pods stay where they are, and a cycle reports the new size as an Admission with `revised` set.
        """
        slot = self._store.slot(key)
        chosen = _pod_set(slot, pod_set)
        count = checked(f"workload {key!r}: count", partial(integer, least=0), count)
        resized = replace(chosen, count=count, min_count=chosen.min_count and (min(chosen.min_count, count) or None))
        pod_sets = tuple(resized if each is chosen else each for each in slot.workload.pod_sets)
        edits.resize(self._store, slot, replace(slot.workload, pod_sets=pod_sets))

    @exclusive
    def fail_node(self, name: str) -> Decisions:
        """Remove a node that has failed. The next cycle moves its pods elsewhere, or evicts their workloads.

        Returns the evictions of those that had already lost another node, unless `repair-many-nodes` is on.
        """
        node = self._catalog.remove(Node, checked("name", text, name))
        return requests.fail_host(self._store, node.labels.get(HOSTNAME, node.name))

    @exclusive
    def fail_device(self, node: str, resource: str, index: int) -> Decisions:
        """Take one device out of service, and treat its pods as `fail_node` treats a node's."""
        old = _named("Node", self._catalog.objects[Node], node)
        if not self.config.devices:
            raise InvalidInputError(f"resource: {show(resource)} has no numbered devices; name it in Config.devices")
        resource = checked("resource", partial(one_of, self.config.devices), resource)
        index = checked("index", partial(integer, least=0), index)
        broken = sorted({index, *old.out_of_service.get(resource, ())})
        self._catalog.apply(replace(old, out_of_service={**old.out_of_service, resource: broken}))
        return requests.fail_host(self._store, old.labels.get(HOSTNAME, old.name), (resource, index))

    def make_room(
        self, key: str, *, max_moves: int = 4, movable: Movable = None, cost: Costs = None
    ) -> RoomPlan | None:
        """The cheapest moves found after which a waiting workload fits and every moved one has a place.

        None if there are none, or if it lacks more than nodes. Changes nothing. `movable` is the keys that may move,
        or a test of a key; `cost` prices a key's move, by default at its pods.
        """
        from shunter import _room  # Importing Numba takes a while.

        # `movable` and `cost` may call the Scheduler, so they are asked between two exclusive steps.
        search = self._alone(_room.search_in, self._catalog, key)
        limits = _room.Limits(search.running if search else {}, max_moves, movable, cost)
        return self._alone(_room.plan_in, self._catalog, key, limits)

    @exclusive
    def carry_out(self, key: str, plan: RoomPlan) -> Decisions:
        """Evict the workloads that a plan moves, and keep their new nodes and those of `key` until they start.

        Raises StateError if the plan no longer holds.
        """
        from shunter import _room

        return _room.carry_out_in(self._catalog, key, plan)

    def settle(self, now: float, max_cycles: int = 2**31 - 1) -> Decisions:
        """Cycle until nothing changes, and return all the decisions together.

        Victims keep their quota, so call it again after releasing them. A workload may be both admitted and preempted.
        """
        return self._settle(now, checked("max_cycles", partial(integer, least=1), max_cycles))

    @exclusive
    def state(self, key: str) -> State:
        """One of active, parked, held, backoff, reserved, running and stopping."""
        return self._store.waiting.state_of(self._store.slot(key))

    @exclusive
    def workload(self, key: str) -> Workload:
        """The workload as it was last submitted, updated or resized."""
        return self._store.slot(key).workload

    @exclusive
    def admission(self, key: str) -> Admission | None:
        """What a reserved, running or stopping workload holds; None for one that waits."""
        return self._store.slot(key).admission

    @exclusive
    def keys(self, state: State | None = None) -> list[str]:
        """The keys of all workloads, or of those in one state, in order of submission. O(workloads)."""
        if state is not None:
            checked("state", partial(one_of, get_args(State)), state)
        state_of = self._store.waiting.state_of
        return [slot.key for slot in self._store.in_order() if state is None or state == state_of(slot)]

    @exclusive
    def pending(self, queue: str) -> list[str]:
        """The keys of a ClusterQueue's active and parked workloads, head first."""
        return [slot.key for slot in self._store.waiting.in_order(self._queue(queue))]

    @exclusive
    def running(self, queue: str) -> list[str]:
        """The keys of a ClusterQueue's workloads that hold quota, in the order that they would be evicted."""
        return [slot.key for slot in controllers.running_in(self._store, self._queue(queue))]

    @exclusive
    def objects(self, kind: type[T] | str) -> list[T]:
        """The objects of one kind, in the order that they were first applied."""
        if _kind(kind) is Workload:
            workloads: list[Any] = [slot.workload for slot in self._store.in_order()]
            return workloads
        return list(self._catalog.objects[_kind(kind)].values())

    @exclusive
    def explain(self, key: str) -> Reason:
        """Why a workload waits, as things stand. Changes nothing."""
        return reasons.explain(self._catalog, self._store.slot(key))

    def forecast(
        self,
        now: float,
        keys: Iterable[str] | None = None,
        *,
        new: Workload | None = None,
        history: Iterable[tuple[Workload, float]] = (),
        estimates: Mapping[str, float] | None = None,
        runs: int | None = None,
        seed: int = 0,
    ) -> dict[str, Forecast]:
        """When each waiting workload will start, or those of `keys`, or a `new` one that is not submitted.

        `history` has finished jobs with the seconds that they ran, and `estimates` expected run times by key.
        Changes nothing. It costs `runs` simulations of every workload, by default up to 19; see docs/forecast.md.
        """
        from shunter.forecast.question import forecast

        return forecast(self, now, keys, new, history, estimates, runs, seed)

    @exclusive
    def queue_status(self, name: str) -> QueueStatus:
        """A ClusterQueue's usage, borrowing, share and counts. Its cost doesn't depend on the number of workloads."""
        queue = self._queue(name)
        return status.queue_status(queue, self._store.waiting.n_waking(queue), self.config.devices)

    @exclusive
    def workload_status(self, key: str) -> WorkloadStatus:
        """What has happened to a workload: its admission, checks, readiness, backoff and time used."""
        return status.workload_status(self._store.slot(key))

    @exclusive
    def cohort_status(self, name: str) -> CohortStatus:
        """A cohort's usage, borrowing and share."""
        return status.cohort_status(_named("cohort", self._catalog.cohorts, name), self.config.devices)

    @exclusive
    def cohorts(self) -> list[str]:
        """The names of the cohorts that were applied or are named by a member, sorted."""
        return sorted(self._catalog.cohorts)

    @exclusive
    def snapshot(self) -> bytes:
        """The whole state. `Scheduler.restore` makes of it a scheduler that decides the same from then on."""
        from shunter._core import snapshots

        return snapshots.encode(snapshots.capture(self._catalog))

    def __reduce__(self) -> tuple[Any, ...]:
        return Scheduler.restore, (self.snapshot(),)

    def to_dict(self) -> dict[str, Any]:
        """Its config, objects and workloads as data for `json.dumps`, to be looked at. Only a snapshot restores."""
        workloads = [
            {
                **codec.encode(self.workload(key)),
                "state": self.state(key),
                "status": codec.encode(self.workload_status(key)),
            }
            for key in self.keys()
        ]
        objects = {kind.__name__: codec.encode(tuple(self._catalog.objects[kind].values())) for kind in KINDS}
        return {"config": codec.encode(self.config), "objects": objects, "workloads": workloads}

    @staticmethod
    def restore(data: bytes | bytearray | memoryview) -> "Scheduler":
        """Open a snapshot. One that is truncated, corrupt or from a newer release raises InvalidInputError."""
        from shunter._core import snapshots

        return _scheduler_with(snapshots.decode(data))

    def save(self, path: str | PathLike[str]) -> None:
        """Write a snapshot to a file, atomically."""
        from shunter._core import snapshots

        snapshots.write_atomically(path, self.snapshot())

    @staticmethod
    def load(path: str | PathLike[str]) -> "Scheduler":
        """Open a file that `save` wrote."""
        with open(fspath(path), "rb") as file:
            return checked(str(path), Scheduler.restore, file.read())

    @exclusive
    def fork(self) -> "Scheduler":
        """An independent copy, for asking "what if". It shares the immutable model objects. O(objects)."""
        from shunter._core import snapshots

        return _scheduler_with(snapshots.capture(self._catalog, for_fork=True))

    @exclusive
    def check_invariants(self) -> None:
        """Recompute all derived state and raise AssertionError where it differs. Slow; for tests."""
        queues = list(self._catalog.named_queues.values())
        layouts = invariants.check(self._store, queues, list(self._catalog.cohorts.values()))
        if self._cycle.watchlist is not None:
            self._cycle.watchlist.check_invariants()
        if self._catalog.tracker is not None:
            self._catalog.tracker.check_invariants([*queues, *self._catalog.cohorts.values()])
        if self._catalog.placer is not None:
            self._catalog.placer.check_invariants(layouts)

    @exclusive
    def _explain_if(self, workload: Workload, ending: Sequence[str] = ()) -> Reason:
        """Why a waiting workload would wait if it had this spec, and those others had ended. Changes nothing."""
        slot = self._store.slot(workload.key)
        same_queue = (workload.namespace, workload.queue) == (slot.binding.namespace, slot.binding.name)
        if slot.admission is not None or not same_queue:
            raise StateError(f"workload {workload.key!r} must be waiting, and stay in its queue")
        variant = diagnosis.suppose(self._store, slot, workload, [self._store.slot(key) for key in ending])
        return reasons.explain(self._catalog, variant)

    @exclusive
    def _protections(
        self, key: str, flavor: str, resource: str, amount: Amount, holders: Sequence[str]
    ) -> list[tuple[str, str]]:
        """For each holder, why a workload that needs `amount` may not evict it, and the queue or cohort concerned."""
        slot, others = self._store.slot(key), [self._store.slot(holder) for holder in holders]
        if slot.binding.queue is None or any(other.admission is None for other in others):
            raise StateError(f"workload {key!r} must have a queue, and the others must hold quota")
        base = to_base(resource, amount, self.config.devices)
        return diagnosis.protections(self._cycle, slot, flavor, resource, base, others)

    @exclusive
    def _heads(self) -> list[str]:
        """The keys that the next cycle will try, and the parked ones that it may wake and try instead."""
        heads = (self._store.waiting.next_head(queue) for queue in self._catalog.queues.values() if queue.admitting)
        woken = [] if self._cycle.watchlist is None else self._cycle.watchlist.candidates()
        return [slot.key for slot in heads if slot is not None] + woken

    def _become(self, data: bytes) -> None:
        """Take on the state of a snapshot, even where `__init__` has not run."""
        catalog = Scheduler.restore(data)._catalog
        self._replace(catalog.cycle, partial(adoption.adopt, catalog))
        self._catalog = catalog

    def _alone(self, function: Callable[..., T], *arguments: object) -> T:
        """As `exclusive`, for one step of a call."""
        result: T = self._exclusively(lambda _: function(*arguments), (), {})
        return result

    def _queue(self, name: str) -> Queue:
        return _named("ClusterQueue", self._catalog.queues, name)


def _scheduler_with(state: "snapshots.State") -> Scheduler:
    from shunter._core import snapshots  # Here and above: it would add a fifth to the time that importing takes.

    scheduler = Scheduler(state.config)
    snapshots.fill(scheduler._catalog, state)
    return scheduler


def _kind(kind: type | str) -> type:
    name = kind.__name__ if isinstance(kind, type) else kind
    return _KIND_NAMED[checked("kind", partial(one_of, list(_KIND_NAMED)), name)]


def _named(kind: str, known: Mapping[str, T], name: str) -> T:
    if checked("name", text, name) not in known:
        raise UnknownKeyError(f"there is no {kind} {name!r}{did_you_mean(name, known)}")
    return known[name]


def _pod_set(slot: Slot, name: str | None) -> PodSet:
    pod_sets = slot.workload.pod_sets
    matching = [pod_set for pod_set in pod_sets if name in (None, pod_set.name)]
    if len(matching) != 1:
        names = ", ".join(pod_set.name for pod_set in pod_sets)
        raise InvalidInputError(f"workload {slot.key!r}: pod_set: expected one of {names}, got {show(name)}")
    return matching[0]
