"""Carries a dispatcher's actions to the schedulers, and their decisions back.

Both ways are immediate, so the first cluster to admit a workload removes the other copies before their clusters cycle.
Calls that take no `now` never start a timer: what they offer waits for the next cycle.
"""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Self, get_args

from msgspec.structs import replace
from sortedcontainers import SortedList

from shunter._arguments import checked
from shunter.dispatch import Action, Dispatcher, DispatchStatus
from shunter.dispatch._dispatcher import Mode, cluster_set
from shunter.dispatch._saving import Saving
from shunter.errors import InvalidInputError, StateError, UnknownKeyError
from shunter.federation._entries import Entry, SavedEntry, SavedFederation
from shunter.federation._gatekeeper import Gatekeeper
from shunter.federation._results import ClusterAdmission, ClusterEviction, ClusterReason, FederationDecisions
from shunter.model import validation
from shunter.model.devices import check_requests
from shunter.model.wording import did_you_mean, show
from shunter.model.workloads import Workload
from shunter.results import State
from shunter.scheduler import Decisions, Scheduler


class Federation(Saving):
    """Runs each workload on whichever of several clusters admits it first.

    Configure each cluster through its own `Scheduler`, which may also have workloads of its own, but leave the cycles
    to the federation. The options are those of `Dispatcher`. Like a scheduler, this is for one thread.
    """

    _KIND, _SAVED = "federation", SavedFederation

    def __init__(
        self,
        clusters: Mapping[str, Scheduler],
        mode: Mode = "all-at-once",
        step: int = 3,
        round_timeout: float = 300,
        lost_timeout: float = 900,
        preemption_timeout: float = 300,
    ) -> None:
        self._schedulers: dict[str, Scheduler] = {}
        if not isinstance(clusters, Mapping):
            raise InvalidInputError(f"clusters: expected a mapping from names to schedulers, got {show(clusters)}")
        for name, scheduler in clusters.items():
            self._check_new_cluster(name, scheduler)
            self._schedulers[name] = scheduler
        self._dispatcher = Dispatcher(list(clusters), mode, step, round_timeout, lost_timeout, preemption_timeout)
        self._entries: dict[str, Entry] = {}
        self._unoffered: dict[str, None] = {}  # the keys that the dispatcher gets in the next cycle, in order
        self._delayed: SortedList[tuple[float, str]] = SortedList()  # (not_before, key) of those it gets later
        self._lost: list[ClusterEviction] = []  # for the next cycle to report
        self._now = self._last_created = -math.inf
        self._gatekeeper = Gatekeeper(self._schedulers, self._dispatcher, self._entries, self._deliver)

    @property
    def clusters(self) -> Mapping[str, Scheduler]:
        """The schedulers, in order of preference."""
        return MappingProxyType(self._schedulers)

    def submit(self, workload: Workload, *, clusters: Iterable[str] | None = None) -> None:
        """Create or update a workload. `clusters` limits it to those, until a later call names others."""
        checked("workload", partial(validation.instance_of, Workload), workload)
        key = workload.key
        if workload.replaces or (workload.status and (workload.status.assignments or workload.status.finished)):
            raise InvalidInputError(f"workload {key!r} is tied to one cluster; submit it to that cluster's scheduler")
        allowed = None if clusters is None else checked("clusters", self._known_clusters, clusters)
        if key in self._entries:
            self._update(self._entries[key], workload, allowed)
            return
        for name, scheduler in self._reachable():
            _check_key_is_free(key, name, scheduler)
        _check_requests(workload, allowed, self._schedulers)
        self._entries[key] = Entry(workload, allowed)
        self._unoffered[key] = None

    def update(
        self, key: str, *, priority: int | None = None, queue: str | None = None, active: bool | None = None
    ) -> None:
        """Change a workload by its key, on every cluster that has a copy."""
        if key not in self:
            self._home_of(key).update(key, priority=priority, queue=queue, active=active)
            return
        entry, changes = self._entries[key], {"priority": priority, "queue": queue, "active": active}
        changed = replace(entry.workload, **{field: value for field, value in changes.items() if value is not None})
        self._update(entry, changed, None)

    def evict(self, key: str, *, not_before: float | None = None) -> None:
        """Begin to evict a running workload. Once released it is offered again, but not before `not_before`."""
        if key not in self:
            self._home_of(key).evict(key, not_before=not_before)
            return
        entry = self._entries[key]
        time = -math.inf if not_before is None else checked("not_before", validation.seconds, not_before)
        if entry.winner is None:
            raise StateError(f"workload {key!r} is {self.state(key)}, not running, so it can't be evicted")
        self._schedulers[entry.winner].evict(key)
        entry.not_before = max(entry.not_before, time)

    @property
    def ready(self) -> bool:
        """Whether a cycle has something to offer, try or report."""
        return bool(self._unoffered or self._lost) or any(scheduler.ready for _, scheduler in self._reachable())

    def cycle(self, now: float) -> FederationDecisions:
        """Fire the timers, offer what is new, and run one cycle on each active cluster."""
        decisions = FederationDecisions()
        self._cycle(now, decisions)
        return decisions

    def settle(self, now: float, max_cycles: int = validation.MAX_INT32) -> FederationDecisions:
        """Cycle until nothing changes, and return all the decisions. Victims keep their quota meanwhile."""
        decisions = FederationDecisions()
        for _ in range(checked("max_cycles", partial(validation.integer, least=1), max_cycles)):
            if not self._cycle(now, decisions):
                break
        return decisions

    def release(self, key: str, *, attempt: int | None = None) -> None:
        """Say that an evicted workload has stopped. Its quota is freed, and it is offered to the clusters again.

        With `attempt`, the call does nothing unless that attempt is the one running.
        """
        if self._is_stale(key, attempt):
            return
        if key not in self:
            self._home_of(key).release(key)
            return
        winner = self._entries[key].winner
        if winner is None or self._schedulers[winner].state(key) != "stopping":
            raise StateError(f"workload {key!r} is not being evicted, so it can't be released")
        self._schedulers[winner].release(key)
        self._entries[key].carry_over(self._schedulers[winner].workload_status(key))
        self._gatekeeper.room_freed(winner)
        self._offer_anew(key)

    def finish(self, key: str, *, attempt: int | None = None) -> None:
        """Forget a workload in any state, freeing what it holds. `attempt` is as for `release`."""
        if self._is_stale(key, attempt):
            return
        if key not in self:
            self._home_of(key).finish(key)
            return
        self._withdraw(key)
        del self._entries[key]

    def delete(self, key: str) -> None:
        """The same as `finish`."""
        self.finish(key)

    def next_deadline(self) -> float | None:
        """Return the earliest time at which a cycle is due even if nothing else happens, or None."""
        deadlines = [self._dispatcher.next_deadline(), *(each.next_deadline() for _, each in self._reachable())]
        deadlines += [time for time, _ in self._delayed[:1]]
        return min((deadline for deadline in deadlines if deadline is not None), default=None)

    def set_active(self, cluster: str, active: bool, now: float) -> None:
        """Say whether a cluster can be reached. While it can't, its scheduler isn't cycled and keeps its copies."""
        self._check_known(cluster)
        self._deliver(self._dispatcher.set_active(cluster, active, now), now)

    def add_cluster(self, name: str, scheduler: Scheduler, now: float) -> None:
        """Put a cluster at the end of the list. Workloads that wait can be offered to it at once."""
        self._check_new_cluster(name, scheduler)
        for key, entry in self._entries.items():
            _check_key_is_free(key, name, scheduler)
            _check_requests(entry.workload, entry.allowed, {name: scheduler})
        actions = self._dispatcher.set_clusters([*self._schedulers, name], now)
        self._schedulers[name] = scheduler
        self._deliver(actions, now)

    def remove_cluster(self, name: str, now: float) -> None:
        """Drop a cluster and clear its scheduler of copies. The next cycle reports its runs as lost."""
        self._check_known(name)
        actions = self._dispatcher.set_clusters([other for other in self._schedulers if other != name], now)
        self._deliver(actions + self._dispatcher.set_active(name, True, now), now)
        del self._schedulers[name]

    def state(self, key: str) -> State:
        """Its state where it runs; while it waits, that of the copy that is nearest to starting."""
        if key not in self:
            return self._home_of(key).state(key)
        entry, status = self._entries[key], self.status(key)
        if entry.winner is not None:
            return self._schedulers[entry.winner].state(key)
        if key in self._unoffered:
            return "active" if entry.workload.active and entry.workload.gate is None else "held"
        states = [scheduler.state(key) for name, scheduler in self._reachable() if name in status.nominated]
        return "active" if "active" in states else "parked" if "parked" in states else "held"

    def keys(self, state: State | None = None) -> list[str]:
        """The keys of the federation's workloads, or of those in one state, in order of submission."""
        if state is not None:
            checked("state", partial(validation.one_of, get_args(State)), state)
        return [key for key in self._entries if state is None or state == self.state(key)]

    def workload(self, key: str) -> Workload:
        """The workload as it was last submitted or updated."""
        return self._entries[key].workload if key in self else self._home_of(key).workload(key)

    def status(self, key: str) -> DispatchStatus:
        """Say where a workload is nominated or running."""
        if key not in self:
            raise UnknownKeyError(f"workload {show(key)} was not submitted to the federation")
        if key not in self._dispatcher:
            return DispatchStatus(attempt=None, allowed=self._entries[key].allowed)
        return self._dispatcher.status(key)

    def explain(self, key: str) -> dict[str, ClusterReason]:
        """Say for each cluster why it isn't running a workload that waits."""
        status = self.status(key)
        if status.winner is not None:
            raise StateError(f"workload {key!r} is not waiting: it was admitted on {status.winner!r}")
        return {name: self._reason(key, status, name) for name in self._schedulers}

    def check_invariants(self) -> None:
        """Audit the dispatcher, the schedulers and their agreement, raising AssertionError at a fault. For tests."""
        self._dispatcher.check_invariants()
        assert self._dispatcher.clusters == tuple(self._schedulers), "the lists of clusters differ"
        places = [*self._dispatcher.keys(), *self._unoffered, *(key for _, key in self._delayed)]
        assert sorted(places) == sorted(self._entries), "a workload is unaccounted for"
        for name, scheduler in self._reachable():
            scheduler.check_invariants()
            for key, entry in self._entries.items():
                status = self.status(key)
                assert status.winner == entry.winner, f"{key!r}: stale winner"
                assert (key in scheduler) == (name in status.nominated), f"{key!r}: wrong copy on {name!r}"
                holds_quota = key in scheduler and scheduler.admission(key) is not None
                assert holds_quota == (name == status.winner), f"{key!r}: wrong quota on {name!r}"

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and key in self._entries

    def __repr__(self) -> str:
        return f"<Federation clusters={list(self._schedulers)} workloads={len(self)}>"

    def _capture(self) -> SavedFederation:
        return SavedFederation(
            dispatcher=self._dispatcher._capture(),
            schedulers=[scheduler.snapshot() for scheduler in self._schedulers.values()],
            entries=[SavedEntry.of(entry) for entry in self._entries.values()],
            unoffered=list(self._unoffered),
            delayed=list(self._delayed),
            lost=self._lost,
            holds=self._gatekeeper.holds,
            shut=self._gatekeeper.shut,
            now=self._now,
            last_created=self._last_created,
        )

    @classmethod
    def _rebuild(cls, saved: SavedFederation) -> Self:
        self = cls(dict(zip(saved.dispatcher.clusters, map(Scheduler.restore, saved.schedulers), strict=True)))
        self._dispatcher = Dispatcher._rebuild(saved.dispatcher)
        self._entries = {entry.workload.key: entry for entry in map(SavedEntry.to_entry, saved.entries)}
        self._unoffered, self._delayed = dict.fromkeys(saved.unoffered), SortedList(saved.delayed)
        self._lost, self._now, self._last_created = saved.lost, saved.now, saved.last_created
        self._gatekeeper = Gatekeeper(self._schedulers, self._dispatcher, self._entries, self._deliver)
        self._gatekeeper.holds, self._gatekeeper.shut = saved.holds, saved.shut
        return self

    def _update(self, entry: Entry, workload: Workload, allowed: frozenset[str] | None) -> None:
        key = workload.key
        _check_requests(workload, allowed or entry.allowed, self._schedulers)
        if workload.created is None:
            workload = replace(workload, created=entry.workload.created)
        if workload.status is None and entry.workload.status is not None:
            workload = replace(workload, status=entry.workload.status)
        if allowed is not None and allowed != entry.allowed:
            if entry.winner is not None:
                raise StateError(f"workload {key!r} runs on {entry.winner!r}, so its clusters can't change")
            self._offer_anew(key)
            entry.allowed = allowed
        for name in self.status(key).nominated:
            self._schedulers[name].submit(workload)
        entry.workload = workload
        for name in self._schedulers:
            self._gatekeeper.lift(key, name)

    def _cycle(self, now: float, decisions: FederationDecisions) -> bool:
        """Add one cycle's decisions, and return whether it changed anything."""
        actions = self._dispatcher.tick(now)
        self._deliver(actions, now)
        while self._delayed and self._delayed[0][0] <= self._now:
            self._unoffered[self._delayed.pop(0)[1]] = None
        changed = bool(actions or self._unoffered or self._lost)
        decisions.lost += self._lost
        self._lost = []
        unoffered, self._unoffered = self._unoffered, {}
        for key in unoffered:
            entry = self._entries[key]
            if entry.workload.created is None:  # So that a later attempt keeps its place in the queues.
                entry.workload = replace(entry.workload, created=self._draw_creation_time())
            self._deliver(self._dispatcher.submit(key, now, clusters=entry.allowed), now)
        self._gatekeeper.begin_cycle()
        for name, _ in self._reachable():
            self._collect(name, self._gatekeeper.cycle(name, self._now), decisions)
        changed |= self._gatekeeper.end_cycle(self._now) or bool(self._unoffered)
        decisions.changed |= changed
        return changed

    def _draw_creation_time(self) -> float:
        """Each is later than the last, because a scheduler orders equal times by key, not by submission."""
        self._last_created = max(self._now, math.nextafter(self._last_created, math.inf))
        return self._last_created

    def _collect(self, cluster: str, local: Decisions, decisions: FederationDecisions) -> None:
        for key in local.deactivated.keys() & self._entries.keys():
            self._entries[key].workload = replace(self._entries[key].workload, active=False)
        for admissions, listed in ((local.reserved, decisions.reserved), (local.admitted, decisions.admitted)):
            for admission in admissions:
                key = admission.key
                if key in self._dispatcher and (attempt := self._dispatcher.status(key).attempt):
                    self._deliver(self._dispatcher.admitted(key, cluster, attempt, self._now), self._now)
                listed.append(ClusterAdmission(key, cluster, self._attempt_on(key, cluster), admission))
        for evictions, merged in ((local.preempted, decisions.preempted), (local.evicted, decisions.evicted)):
            for eviction in evictions:
                attempt = self._attempt_on(eviction.key, cluster)
                merged.append(ClusterEviction(eviction.key, cluster, attempt, eviction.reason, eviction.by))
        for key in local.unreserved:
            if self._attempt_on(key, cluster) and self._schedulers[cluster].admission(key) is None:
                self._offer_anew(key)
        decisions.replaced.update(local.replaced)
        decisions.unreserved.update(local.unreserved)
        decisions.deactivated.update(local.deactivated)

    def _deliver(self, actions: list[Action], now: float) -> None:
        self._now = max(self._now, validation.seconds(now))
        for kind, key, cluster, attempt in actions:
            if kind == "create":
                self._entries[key].stuck_on = ()
                self._schedulers[cluster].submit(self._entries[key].workload)
            elif kind == "delete":
                self._delete_copy(key, cluster)
            elif kind == "preempt":
                self._gatekeeper.lift(key, cluster)
            elif kind == "start":
                self._entries[key].winner, self._entries[key].attempt = cluster, attempt
            elif (entry := self._entries[key]).winner is not None:
                reason = "ClusterLost" if cluster in self._dispatcher.clusters else "ClusterRemoved"
                self._lost.append(ClusterEviction(key, cluster, attempt, reason))
                entry.winner = entry.attempt = None

    def _delete_copy(self, key: str, cluster: str) -> None:
        scheduler = self._schedulers[cluster]
        if key in scheduler:
            held_quota = scheduler.admission(key) is not None
            scheduler.delete(key)
            if held_quota:
                self._gatekeeper.room_freed(cluster)
        self._gatekeeper.lift(key, cluster)

    def _offer_anew(self, key: str) -> None:
        self._withdraw(key)
        if (time := self._entries[key].not_before) > self._now:
            self._delayed.add((time, key))
        else:
            self._unoffered[key] = None

    def _withdraw(self, key: str) -> None:
        if key in self._dispatcher:
            self._deliver(self._dispatcher.withdraw(key, self._now), self._now)
        self._unoffered.pop(key, None)
        self._delayed.discard((self._entries[key].not_before, key))
        self._entries[key].winner = self._entries[key].attempt = None

    def _reason(self, key: str, status: DispatchStatus, cluster: str) -> ClusterReason:
        if status.allowed is not None and cluster not in status.allowed:
            return ClusterReason("excluded", f"it is limited to {', '.join(sorted(status.allowed))}")
        if not self._dispatcher.is_active(cluster):
            return ClusterReason("inactive", "the cluster can't be reached")
        if cluster not in status.nominated:
            when = "the next cycle" if status.attempt is None else "a later round"
            if status.attempt is None and key not in self._unoffered:
                when = f"the time {self._entries[key].not_before}"
            return ClusterReason("not-offered", f"it isn't offered here before {when}")
        reason = self._schedulers[cluster].explain(key)
        return ClusterReason("queued", reason.message, reason)

    def _reachable(self) -> list[tuple[str, Scheduler]]:
        return [item for item in self._schedulers.items() if self._dispatcher.is_active(item[0])]

    def _attempt_on(self, key: str, cluster: str) -> int | None:
        return self._entries[key].attempt if key in self and self._entries[key].winner == cluster else None

    def _is_stale(self, key: str, attempt: int | None) -> bool:
        if attempt is None:
            return False
        checked("attempt", validation.integer, attempt)
        return key not in self or self._entries[key].attempt != attempt

    def _home_of(self, key: str) -> Scheduler:
        """Return the scheduler that has a workload of its own with this key."""
        homes = {name: scheduler for name, scheduler in self._reachable() if key in scheduler}
        if len(homes) > 1:
            raise InvalidInputError(f"clusters {list(homes)} each have a workload {key!r}; call one's scheduler")
        if not homes:
            raise UnknownKeyError(f"neither the federation nor an active cluster has a workload {show(key)}")
        return homes.popitem()[1]

    def _check_new_cluster(self, name: str, scheduler: object) -> None:
        checked("cluster name", validation.name, name)
        if not isinstance(scheduler, Scheduler):
            raise InvalidInputError(f"cluster {name!r}: expected a Scheduler, got {show(scheduler)}")
        for other, known in self._schedulers.items():
            if other == name or known is scheduler:
                raise InvalidInputError(f"cluster {name!r} has the same name or scheduler as cluster {other!r}")

    def _check_known(self, name: object) -> None:
        if not isinstance(name, str) or name not in self._schedulers:
            raise UnknownKeyError(f"there is no cluster {show(name)}{did_you_mean(name, self._schedulers)}")

    def _known_clusters(self, value: object) -> frozenset[str]:
        names = cluster_set(value)
        if not names:
            raise InvalidInputError("name at least one, or pass None for all")
        for name in sorted(names):
            self._check_known(name)
        return names


def _check_key_is_free(key: str, cluster: str, scheduler: Scheduler) -> None:
    if key in scheduler:
        raise InvalidInputError(f"cluster {cluster!r} has a workload {key!r} of its own; use another key")


def _check_requests(workload: Workload, allowed: frozenset[str] | None, schedulers: Mapping[str, Scheduler]) -> None:
    """Refuse now what a scheduler would refuse in the middle of a cycle, when it gets its copy."""
    for name, scheduler in schedulers.items():
        if (devices := scheduler.config.devices) and (allowed is None or name in allowed):
            rule = partial(check_requests, devices=devices)
            checked(f"workload {workload.key!r} on cluster {name!r}", rule, workload.pod_sets)
