"""Every transition of a dispatched workload.

An attempt waits while copies are created, round by round, until one is admitted and wins. It ends when the winner
finishes, or restarts when a copy is evicted or its cluster is lost or removed. Attempt numbers are never reused, so a
late report names a copy that is no longer live and does nothing.
"""

import math
from collections.abc import Iterable
from itertools import count
from typing import Literal, get_args

from sortedcontainers import SortedList

from shunter._arguments import checked
from shunter.dispatch._nomination import Nominator
from shunter.dispatch._offers import Action, DispatchStatus, Kind, Offer
from shunter.errors import InvalidInputError, UnknownKeyError
from shunter.model import validation
from shunter.model.wording import show

Mode = Literal["all-at-once", "incremental"]

_KIND_ORDER = {kind: order for order, kind in enumerate(get_args(Kind))}


def cluster_names(value: object) -> tuple[str, ...]:
    names = validation.tuple_of(validation.text, value)
    if (repeat := validation.first_repeat(names)) is not None:
        raise InvalidInputError(f"{show(repeat)} is named twice")
    return names


def cluster_set(value: object) -> frozenset[str]:
    return frozenset(cluster_names(list(value) if isinstance(value, set | frozenset) else value))


def _timeout(value: object) -> float:
    seconds = math.inf if value == math.inf else validation.seconds(value)
    if seconds <= 0:
        raise InvalidInputError(f"expected more than zero seconds, got {show(value)}")
    return seconds


def _step(value: object) -> float:
    unlimited = isinstance(value, int | float) and value > validation.MAX_INT32
    return math.inf if unlimited else validation.integer(value, least=1)


class Dispatcher:
    """Decides which clusters hold a copy of each workload, and which copy runs. It does no I/O and reads no clock.

    Calls return the actions for the host to deliver: retries, then deletes, starts and creates, each kind in order of
    submission. A call about one key costs O(clusters + log n); a change to the clusters visits every key.

    >>> dispatcher = Dispatcher(["east", "west"])
    >>> [action.cluster for action in dispatcher.submit("train", now=0)]
    ['east', 'west']
    >>> [(action.kind, action.cluster) for action in dispatcher.admitted("train", "west", 1, now=5)]
    [('delete', 'east'), ('start', 'west')]
    """

    def __init__(
        self,
        clusters: Iterable[str],
        mode: Mode = "all-at-once",
        step: int = 3,
        round_timeout: float = 300,
        lost_timeout: float = 900,
    ) -> None:
        checked("mode", validation.rule_for(Mode), mode)
        slots = checked("step", _step, step)
        names = checked("clusters", cluster_names, clusters)
        self._nominator = Nominator(names, slots if mode == "incremental" else math.inf)
        self._round_timeout = checked("round_timeout", _timeout, round_timeout)
        self._lost_timeout = checked("lost_timeout", _timeout, lost_timeout)
        self._now = -math.inf
        self._serials, self._attempts = count(), count(1)
        self._offers: dict[str, Offer] = {}  # in order of submission
        self._most_offers = 0  # since `_offers` was last rebuilt
        self._timers: SortedList[tuple[float, int, str]] = SortedList()  # (deadline, serial, key)
        self._owed: dict[str, list[tuple[int, Action]]] = {}  # (serial, delete) by inactive cluster
        self._outbox: list[tuple[int, Action]] = []  # (serial, action) of the present call

    def submit(self, key: str, now: float, *, clusters: Iterable[str] | None = None) -> list[Action]:
        """Begin to offer a workload, only to `clusters` if they are given. A known key does nothing."""
        key = checked("key", validation.text, key)
        allowed = None if clusters is None else checked("clusters", cluster_set, clusters)
        self._advance_clock(now)
        if key not in self._offers:
            self._offers[key] = offer = Offer(key, next(self._serials), allowed)
            self._most_offers = max(self._most_offers, len(self._offers))
            self._begin_attempt(offer)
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
        kept = set(names)
        removed = [cluster for cluster in self._nominator.clusters if cluster not in kept]
        self._nominator.clusters = names
        for offer in self._offers.values():
            if causes := [cluster for cluster in removed if cluster in offer.copies]:
                self._restart(offer, causes[0])
            else:
                self._fill_slots(offer)
        return self._take_actions()

    def tick(self, now: float) -> list[Action]:
        """Fire the timers that are due. O(1) when there are none."""
        self._advance_clock(now)
        due = []
        while self._timers and self._timers[0][0] <= self._now:
            due.append(self._offers[self._timers[0][2]])
            self._set_timer(due[-1], None)
        for offer in sorted(due, key=lambda offer: offer.serial):
            if offer.winner is None:
                self._open_round(offer)
            else:
                self._restart(offer, offer.winner)
        return self._take_actions()

    def next_deadline(self) -> float | None:
        """Return the time of the earliest timer, or None."""
        return self._timers[0][0] if self._timers else None

    def status(self, key: str) -> DispatchStatus:
        """Say where a workload is nominated or running."""
        if key not in self:
            raise UnknownKeyError(f"workload {show(key)} is not being dispatched")
        offer = self._offers[key]
        return DispatchStatus(
            attempt=offer.attempt,
            nominated=tuple(offer.copies),
            winner=offer.winner,
            allowed=offer.allowed,
            deadline=offer.deadline,
        )

    @property
    def clusters(self) -> tuple[str, ...]:
        return self._nominator.clusters

    def is_active(self, cluster: str) -> bool:
        return cluster not in self._nominator.inactive

    def check_invariants(self) -> None:
        """Audit all derived state, raising AssertionError at a fault. O(n * clusters); for tests."""
        offers = self._offers.values()
        timers = [(offer.deadline, offer.serial, offer.key) for offer in offers if offer.deadline is not None]
        assert sorted(timers) == list(self._timers), "timers and offers disagree"
        assert self._owed.keys() == self._nominator.inactive, "deletes are owed to an active cluster"
        for offer in offers:
            assert offer.copies.keys() <= set(self.clusters), f"{offer} has a copy on an unlisted cluster"
            assert not any(held and self.is_active(cluster) for cluster, held in offer.copies.items()), offer
            if offer.winner is None:
                eligible = set(self.clusters) - self._nominator.inactive - offer.copies.keys()
                eligible &= eligible if offer.allowed is None else offer.allowed
                assert not (offer.free_slots and eligible), f"{offer} could be offered to {eligible}"
                timed = not offer.free_slots and self._round_timeout < math.inf
            else:
                assert list(offer.copies) == [offer.winner] and not offer.free_slots, f"{offer} has losers"
                timed = not self.is_active(offer.winner) and self._lost_timeout < math.inf
            assert timed == (offer.deadline is not None), f"{offer} has the wrong timer"

    def __len__(self) -> int:
        return len(self._offers)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and key in self._offers

    def __repr__(self) -> str:
        inactive = sorted(self._nominator.inactive)
        return f"<Dispatcher clusters={list(self.clusters)} inactive={inactive} workloads={len(self)}>"

    def _advance_clock(self, now: float) -> None:
        """The last check of every call, since it is also the first change."""
        seconds = checked("now", validation.seconds, now)
        if seconds < self._now:
            raise InvalidInputError(f"now must never decrease, but {seconds} follows {self._now}")
        self._now = seconds

    def _receive(self, key: str, cluster: str, attempt: int, now: float) -> Offer | None:
        """Check a report, and return its offer if it is about a live copy."""
        offer = self._offers.get(checked("key", validation.text, key))
        checked("cluster", validation.text, cluster)
        if not hasattr(attempt, "__index__"):  # One that came back as text would make every report look stale.
            raise InvalidInputError(f"attempt: expected a whole number, got {show(attempt)}")
        self._advance_clock(now)
        return offer if offer and offer.attempt == attempt and cluster in offer.copies else None

    def _begin_attempt(self, offer: Offer) -> None:
        offer.attempt = next(self._attempts)
        offer.winner = None
        self._open_round(offer)

    def _open_round(self, offer: Offer) -> None:
        self._nominator.open_round(offer)
        self._fill_slots(offer)

    def _fill_slots(self, offer: Offer) -> None:
        nominated = self._nominator.nominate(offer)
        for cluster in nominated:
            offer.copies[cluster] = False
            self._emit("create", offer, cluster)
        if nominated and not offer.free_slots:
            self._set_timer(offer, self._round_timeout)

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
        self._set_timer(offer, None)

    def _lose(self, cluster: str) -> None:
        self._nominator.inactive.add(cluster)
        self._owed[cluster] = []
        for offer in self._offers.values():
            if offer.winner == cluster:
                self._set_timer(offer, self._lost_timeout)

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

    def _set_timer(self, offer: Offer, timeout: float | None) -> None:
        if offer.deadline is not None:
            self._timers.remove((offer.deadline, offer.serial, offer.key))
            offer.deadline = None
        if timeout is not None and timeout < math.inf:
            offer.deadline = self._now + timeout
            self._timers.add((offer.deadline, offer.serial, offer.key))

    def _emit(self, kind: Kind, offer: Offer, cluster: str) -> None:
        self._outbox.append((offer.serial, Action(kind, offer.key, cluster, offer.attempt)))

    def _take_actions(self) -> list[Action]:
        entries, self._outbox = self._outbox, []
        entries.sort(key=lambda entry: (_KIND_ORDER[entry[1].kind], entry[0]))
        return [action for _, action in entries]
