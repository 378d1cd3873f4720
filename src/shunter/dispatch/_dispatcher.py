"""Every transition of a dispatched workload.

An attempt waits while copies are created, round by round, until one is admitted and wins. It ends when the winner
finishes, or restarts when a copy is evicted or its cluster is lost or removed. Attempt numbers are never reused, so a
late report names a copy that is no longer live and does nothing.

A copy evicts for itself only when its gate opens: once no other copy can start as things are, and one at a time.
"""

import math
from collections.abc import Iterable
from functools import partial
from typing import Literal, Self, get_args

from msgspec import Struct

from shunter._arguments import checked
from shunter.dispatch._nomination import Nominator
from shunter.dispatch._offers import Action, DispatchStatus, Gate, Kind, Offer
from shunter.dispatch._saving import Saving
from shunter.dispatch._timers import Timers
from shunter.errors import InvalidInputError, StateError, UnknownKeyError
from shunter.model import validation
from shunter.model.wording import show

Mode = Literal["all-at-once", "incremental"]
DispatchState = Literal["waiting", "running"]

_KIND_ORDER = {kind: order for order, kind in enumerate(get_args(Kind))}


def cluster_names(value: object) -> tuple[str, ...]:
    names = validation.tuple_of(validation.text, value)
    if (repeat := validation.first_repeat(names)) is not None:
        raise InvalidInputError(f"{show(repeat)} is named twice")
    return names


def cluster_set(value: object) -> frozenset[str]:
    return frozenset(cluster_names(list(value) if isinstance(value, set | frozenset) else value))


def _limit(clusters: Iterable[str] | None) -> tuple[str, ...] | None:
    return None if clusters is None else tuple(sorted(checked("clusters", cluster_set, clusters)))


def _timeout(value: object) -> float:
    return math.inf if value == math.inf else validation.positive_duration(value)


def _step(value: object) -> float:
    unlimited = isinstance(value, int | float) and value > validation.MAX_INT32
    return math.inf if unlimited else validation.integer(value, least=1)


class SavedDispatcher(Struct, forbid_unknown_fields=True):
    clusters: tuple[str, ...]
    step: int | float
    timeouts: tuple[float, float, float]
    now: float
    last_serial: int
    last_attempt: int
    offers: list[Offer]
    owed: dict[str, list[tuple[int, Action]]]


class Dispatcher(Saving):
    """Decides which clusters hold a copy of each workload, and which copy runs. It does no I/O and reads no clock.

    Calls return the actions for the host to deliver: retries, then deletes, starts, creates and preempts, each kind in
    order of submission. A call about one key costs O(clusters + log n); a change to the clusters visits every key.

    >>> dispatcher = Dispatcher(["east", "west"])
    >>> [action.cluster for action in dispatcher.submit("train", now=0)]
    ['east', 'west']
    >>> [(action.kind, action.cluster) for action in dispatcher.admitted("train", "west", 1, now=5)]
    [('delete', 'east'), ('start', 'west')]
    """

    _KIND, _SAVED = "dispatcher", SavedDispatcher

    def __init__(
        self,
        clusters: Iterable[str],
        mode: Mode = "all-at-once",
        step: int = 3,
        round_timeout: float = 300,
        lost_timeout: float = 900,
        preemption_timeout: float = 300,
    ) -> None:
        checked("mode", validation.rule_for(Mode), mode)
        slots = checked("step", _step, step)
        names = checked("clusters", cluster_names, clusters)
        self._nominator = Nominator(names, slots if mode == "incremental" else math.inf)
        self._round_timeout = checked("round_timeout", _timeout, round_timeout)
        self._lost_timeout = checked("lost_timeout", _timeout, lost_timeout)
        self._preemption_timeout = checked("preemption_timeout", _timeout, preemption_timeout)
        self._now = -math.inf
        self._last_serial = self._last_attempt = 0
        self._offers: dict[str, Offer] = {}  # in order of submission
        self._most_offers = 0  # since `_offers` was last rebuilt
        self._timers, self._gate_timers = Timers(), Timers()
        self._owed: dict[str, list[tuple[int, Action]]] = {}  # (serial, delete) by inactive cluster
        self._outbox: list[tuple[int, Action]] = []  # (serial, action) of the present call

    def submit(self, key: str, now: float, *, clusters: Iterable[str] | None = None) -> list[Action]:
        """Begin to offer a workload, only to `clusters` if they are given. A known key does nothing."""
        key = checked("key", validation.text, key)
        allowed = _limit(clusters)
        self._advance_clock(now)
        if key not in self._offers:
            self._last_serial += 1
            self._offers[key] = offer = Offer(key, self._last_serial, allowed)
            self._most_offers = max(self._most_offers, len(self._offers))
            self._begin_attempt(offer)
        return self._take_actions()

    def update(self, key: str, now: float, *, clusters: Iterable[str] | None) -> list[Action]:
        """Change the clusters that a workload is limited to. With a copy on one that is left out, it restarts."""
        offer, allowed = self._offer(key), _limit(clusters)
        self._advance_clock(now)
        offer.allowed = allowed
        self._drop_or_add_copies(offer)
        return self._take_actions()

    def evict(self, key: str, now: float) -> list[Action]:
        """Stop a running workload by deleting its copy, and offer it again."""
        offer = self._offer(key)
        if offer.winner is None:
            raise StateError(f"workload {key!r} is waiting, not running, so it can't be evicted")
        self._advance_clock(now)
        self._restart(offer, offer.winner)
        return self._take_actions()

    def blocked(self, key: str, cluster: str, attempt: int, now: float, *, can_preempt: bool) -> list[Action]:
        """Report that a copy can't start as things are, and whether it could by evicting. The latest report stands."""
        can_preempt = checked("can_preempt", validation.flag, can_preempt)
        offer = self._receive(key, cluster, attempt, now)
        if offer and offer.winner is None:
            offer.gate = offer.gate or Gate()
            offer.gate.reports[cluster] = can_preempt
            self._review_gate(offer)
        return self._take_actions()

    def admitted(self, key: str, cluster: str, attempt: int, now: float) -> list[Action]:
        """Report that a copy has quota. The first wins; one from an inactive cluster is held until that returns."""
        offer = self._receive(key, cluster, attempt, now)
        if offer and offer.winner is None:
            if cluster in self._nominator.inactive:
                offer.copies[cluster] = True
            else:
                self._win(offer, cluster)
        return self._take_actions()

    def evicted(self, key: str, cluster: str, attempt: int, now: float) -> list[Action]:
        """Report that a copy was evicted or has vanished, and offer the workload again."""
        # Also while it waits, because an eviction can overtake its admission.
        if offer := self._receive(key, cluster, attempt, now):
            self._restart(offer, cluster)
        return self._take_actions()

    def finished(self, key: str, cluster: str, attempt: int, now: float) -> list[Action]:
        """Report that the winner has ended, and forget the key."""
        offer = self._receive(key, cluster, attempt, now)
        if offer and offer.winner == cluster:
            self._forget(offer)
        return self._take_actions()

    def withdraw(self, key: str, now: float) -> list[Action]:
        """Drop every copy and forget the key. An unknown key does nothing."""
        key = checked("key", validation.text, key)
        self._advance_clock(now)
        if offer := self._offers.get(key):
            self._forget(offer)
        return self._take_actions()

    def set_active(self, cluster: str, active: bool, now: float) -> list[Action]:
        """Say whether a cluster can be reached. Its winners restart if it stays away for `lost_timeout`."""
        cluster = checked("cluster", validation.text, cluster)
        active = checked("active", validation.flag, active)
        self._advance_clock(now)
        if active != self.is_active(cluster):
            (self._welcome_back if active else self._lose)(cluster)
        return self._take_actions()

    def set_clusters(self, clusters: Iterable[str], now: float) -> list[Action]:
        """Replace the list. Workloads with a copy on a removed cluster restart."""
        names = checked("clusters", cluster_names, clusters)
        self._advance_clock(now)
        before, self._nominator.clusters = self._nominator.clusters, names
        for offer in self._offers.values():
            self._drop_or_add_copies(offer, before)
        return self._take_actions()

    def tick(self, now: float) -> list[Action]:
        """Fire the timers that are due. O(1) when there are none."""
        self._advance_clock(now)
        for key in self._timers.due(self._now):
            offer = self._offers[key]
            if offer.winner is None:
                self._open_round(offer)
            else:
                self._restart(offer, offer.winner)
        for key in self._gate_timers.due(self._now):
            self._review_gate(self._offers[key], overdue=True)
        return self._take_actions()

    def next_deadline(self) -> float | None:
        """Return the time of the earliest timer, or None."""
        earliest = min(self._timers.earliest(), self._gate_timers.earliest())
        return earliest if earliest < math.inf else None

    def state(self, key: str) -> DispatchState:
        """`running` once a copy has won, and `waiting` until then."""
        return "waiting" if self._offer(key).winner is None else "running"

    def keys(self, state: DispatchState | None = None) -> list[str]:
        """The keys of all workloads, or of those in one state, in order of submission."""
        if state is not None:
            checked("state", partial(validation.one_of, get_args(DispatchState)), state)
        return [key for key in self._offers if state in (None, self.state(key))]

    def status(self, key: str) -> DispatchStatus:
        """Say where a workload is nominated or running."""
        offer = self._offer(key)
        return DispatchStatus(
            attempt=offer.attempt,
            nominated=tuple(offer.copies),
            winner=offer.winner,
            allowed=None if offer.allowed is None else frozenset(offer.allowed),
            deadline=offer.deadline,
            preempting=tuple(offer.gate.opened) if offer.gate else (),
        )

    @property
    def clusters(self) -> tuple[str, ...]:
        """The names of the clusters, in order of preference."""
        return self._nominator.clusters

    def is_active(self, cluster: str) -> bool:
        """Whether a cluster can be reached, as `set_active` last said."""
        return cluster not in self._nominator.inactive

    def check_invariants(self) -> None:
        """Audit all derived state, raising AssertionError at a fault. O(n * clusters); for tests."""
        offers = self._offers.values()
        kept = (self._timers, self._gate_timers)
        assert [each.entries for each in kept] == [each.entries for each in self._new_timers()], "stale timers"
        assert self._owed.keys() == self._nominator.inactive, "deletes are owed to an active cluster"
        for offer in offers:
            assert offer.copies.keys() <= set(self.clusters), f"{offer} has a copy on an unlisted cluster"
            assert not any(held and self.is_active(cluster) for cluster, held in offer.copies.items()), offer
            if offer.winner is None:
                eligible = set(self.clusters) - self._nominator.inactive - offer.copies.keys()
                eligible &= eligible if offer.allowed is None else set(offer.allowed)
                assert not (offer.free_slots and eligible), f"{offer} could be offered to {eligible}"
                timed = not offer.free_slots and self._round_timeout < math.inf
            else:
                assert list(offer.copies) == [offer.winner] and not offer.free_slots, f"{offer} has losers"
                timed = not self.is_active(offer.winner) and self._lost_timeout < math.inf
            assert timed == (offer.deadline is not None), f"{offer} has the wrong timer"
            if gate := offer.gate:
                able = {cluster for cluster, can in gate.reports.items() if can and self.is_active(cluster)}
                assert offer.winner is None and gate.reports.keys() <= offer.copies.keys(), f"{offer}: stale gate"
                assert able.issuperset(gate.opened), f"{offer} has a gate open in vain"
                timed = bool(able.difference(gate.opened)) and self._preemption_timeout < math.inf
                assert timed == (gate.deadline is not None), f"{offer} has the wrong timer for its gate"

    def __len__(self) -> int:
        return len(self._offers)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and key in self._offers

    def __repr__(self) -> str:
        inactive = sorted(self._nominator.inactive)
        return f"<Dispatcher clusters={list(self.clusters)} inactive={inactive} workloads={len(self)}>"

    def _capture(self) -> SavedDispatcher:
        timeouts = (self._round_timeout, self._lost_timeout, self._preemption_timeout)
        counters = (self._now, self._last_serial, self._last_attempt)
        offers = list(self._offers.values())
        return SavedDispatcher(self.clusters, self._nominator.step, timeouts, *counters, offers, self._owed)

    @classmethod
    def _rebuild(cls, saved: SavedDispatcher) -> Self:
        self = cls((), "all-at-once", 1, *saved.timeouts)
        self._nominator = Nominator(saved.clusters, saved.step, set(saved.owed))
        self._now, self._last_serial, self._last_attempt = saved.now, saved.last_serial, saved.last_attempt
        self._offers, self._owed = {offer.key: offer for offer in saved.offers}, saved.owed
        self._most_offers = len(self._offers)
        self._timers, self._gate_timers = self._new_timers()
        return self

    def _new_timers(self) -> tuple[Timers, Timers]:
        offers = self._offers.values()
        return Timers((each, each) for each in offers), Timers((each, each.gate) for each in offers if each.gate)

    def _advance_clock(self, now: float) -> None:
        """The last check of every call, since it is also the first change."""
        self._now = max(self._now, checked("now", validation.seconds, now))

    def _offer(self, key: str) -> Offer:
        if key not in self:
            raise UnknownKeyError(f"workload {show(key)} is not being dispatched")
        return self._offers[key]

    def _receive(self, key: str, cluster: str, attempt: int, now: float) -> Offer | None:
        """Check a report, and return its offer if it is about a live copy."""
        offer = self._offers.get(checked("key", validation.text, key))
        checked("cluster", validation.text, cluster)
        if not hasattr(attempt, "__index__"):  # One that came back as text would make every report look stale.
            raise InvalidInputError(f"attempt: expected a whole number, got {show(attempt)}")
        self._advance_clock(now)
        return offer if offer and offer.attempt == attempt and cluster in offer.copies else None

    def _begin_attempt(self, offer: Offer) -> None:
        offer.attempt = self._last_attempt = self._last_attempt + 1
        offer.winner = None
        self._open_round(offer)

    def _open_round(self, offer: Offer) -> None:
        self._set_timer(offer, None)
        self._nominator.open_round(offer)
        self._fill_slots(offer)

    def _fill_slots(self, offer: Offer) -> None:
        nominated = self._nominator.nominate(offer)
        for cluster in nominated:
            offer.copies[cluster] = False
            self._emit("create", offer, cluster)
        if nominated and not offer.free_slots:
            self._set_timer(offer, self._round_timeout)

    def _drop_or_add_copies(self, offer: Offer, order: Iterable[str] | None = None) -> None:
        """Follow a change to where the offer may be. The first cluster of `order` that it must leave is the cause."""
        permitted = self.clusters if offer.allowed is None else set(self.clusters).intersection(offer.allowed)
        for cluster in order or offer.copies:
            if cluster in offer.copies and cluster not in permitted:
                return self._restart(offer, cluster)
        self._fill_slots(offer)

    def _review_gate(self, offer: Offer, overdue: bool = False) -> None:
        """Open the gate of one more copy, if it is time."""
        if (gate := offer.gate) is None:
            return
        able = [cluster for cluster in offer.copies if gate.reports.get(cluster) and self.is_active(cluster)]
        gate.opened = [cluster for cluster in gate.opened if cluster in able]
        shut = [cluster for cluster in able if cluster not in gate.opened]

        def is_last_resort() -> bool:
            return not gate.opened and all(each in gate.reports or not self.is_active(each) for each in offer.copies)

        if shut and is_last_resort() and not offer.free_slots:
            self._open_round(offer)  # A cluster of a later round may have room.
        if opens := bool(shut) and (overdue or is_last_resort()):
            gate.opened.append(shut.pop(0))
            self._emit("preempt", offer, gate.opened[-1])
        if opens or not shut or gate.deadline is None:
            self._gate_timers.set(offer, gate, self._now + self._preemption_timeout if shut else math.inf)

    def _win(self, offer: Offer, cluster: str) -> None:
        del offer.copies[cluster]
        self._drop_copies(offer)
        offer.copies[cluster] = False
        offer.winner, offer.free_slots = cluster, 0
        self._emit("start", offer, cluster)

    def _restart(self, offer: Offer, cause: str) -> None:
        self._emit("retry", offer, cause)
        self._drop_copies(offer)
        self._begin_attempt(offer)

    def _forget(self, offer: Offer) -> None:
        self._drop_copies(offer)
        del self._offers[offer.key]
        if len(self._offers) < self._most_offers // 4:  # A dict never shrinks by itself.
            self._offers = dict(self._offers.items())
            self._most_offers = len(self._offers)

    def _drop_copies(self, offer: Offer) -> None:
        """Delete the copies, or owe their deletes, and cancel the timer that ran for them."""
        for cluster in offer.copies:
            delete = Action("delete", offer.key, cluster, offer.attempt)
            self._owed.get(cluster, self._outbox).append((offer.serial, delete))
        offer.copies = {}
        if offer.gate is not None:
            self._gate_timers.set(offer, offer.gate)
            offer.gate = None
        self._set_timer(offer, None)

    def _lose(self, cluster: str) -> None:
        self._nominator.inactive.add(cluster)
        self._owed[cluster] = []
        for offer in self._offers.values():
            if offer.winner == cluster:
                self._set_timer(offer, self._lost_timeout)
            self._review_gate(offer)

    def _welcome_back(self, cluster: str) -> None:
        self._nominator.inactive.remove(cluster)
        self._outbox += self._owed.pop(cluster)
        for offer in self._offers.values():
            if offer.winner == cluster:
                self._set_timer(offer, None)
            elif offer.copies.get(cluster):
                self._win(offer, cluster)
            else:
                self._fill_slots(offer)
                self._review_gate(offer)

    def _set_timer(self, offer: Offer, timeout: float | None) -> None:
        self._timers.set(offer, offer, math.inf if timeout is None else self._now + timeout)

    def _emit(self, kind: Kind, offer: Offer, cluster: str) -> None:
        self._outbox.append((offer.serial, Action(kind, offer.key, cluster, offer.attempt)))

    def _take_actions(self) -> list[Action]:
        entries, self._outbox = self._outbox, []
        entries.sort(key=lambda entry: (_KIND_ORDER[entry[1].kind], entry[0]))
        return [action for _, action in entries]
