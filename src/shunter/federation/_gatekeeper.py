"""Keeps a cluster from evicting for a copy whose gate the dispatcher hasn't opened.

Before a cluster cycles, each head that would evict is looked up on the other clusters, and the dispatcher hears what
they say. A copy that may not evict is *held*: it leaves its queue, so that the workloads behind it get their turn. If
it fits on another cluster, the hold lasts while that one is getting to it. If another cluster evicts for it, the hold
lasts until its own gate opens, or a run leaves its own cluster.
"""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from shunter.dispatch import Action, Dispatcher
from shunter.federation._entries import Entry
from shunter.scheduler import Decisions, Scheduler


class Gatekeeper:
    def __init__(
        self,
        schedulers: Mapping[str, Scheduler],
        dispatcher: Dispatcher,
        entries: Mapping[str, Entry],
        deliver: Callable[[list[Action], float], None],
    ) -> None:
        self._schedulers, self._dispatcher, self._entries, self._deliver = schedulers, dispatcher, entries, deliver
        self.holds: dict[str, dict[str, str]] = {}  # by cluster and key, oldest first: the cluster where it fits
        self.shut: dict[str, list[str]] = {}  # by cluster: the keys that are held while another evicts
        self._moving: set[str] = set()  # the clusters on which something has changed in this cycle

    def begin_cycle(self) -> None:
        self._moving.clear()

    def cycle(self, cluster: str, now: float) -> Decisions:
        """Run one cycle of a cluster."""
        scheduler = self._schedulers[cluster]
        seen: set[str] = set()
        any_held = len(self._schedulers) > 1
        while any_held:  # A hold shows the next head.
            any_held = False
            for key in scheduler._heads():
                if key not in seen and self._outlook(key, cluster) == "needs-preemption":
                    seen.add(key)
                    if other := self._find_room(key, cluster, now):
                        self.holds.setdefault(cluster, {})[key] = other
                    elif cluster not in self._dispatcher.status(key).preempting:
                        self.shut.setdefault(cluster, []).append(key)
                    else:
                        continue
                    scheduler.submit(replace(self._entries[key].workload, gate="another cluster may start it"))
                    any_held = True
        decisions = scheduler.cycle(now)
        if decisions.changed:
            self._moving.add(cluster)
        return decisions

    def end_cycle(self, now: float) -> bool:
        """Lift the holds that have served, once every cluster has cycled. Returns whether anything has changed."""
        moving = set(self._moving)
        for cluster, holds in self.holds.items():
            while holds:
                key, other = next(iter(holds.items()))
                if self._outlook(key, other) == "queued":
                    if other in moving:
                        break  # The younger holds wait too, which keeps a long backlog linear.
                    self._entries[key].stuck_on += (other,)
                self.lift(key, cluster)
        for key in [key for keys in self.shut.values() for key in keys if key in self._dispatcher]:
            status = self._dispatcher.status(key)
            for cluster in status.preempting:
                if status.attempt and self._outlook(key, cluster) not in ("needs-preemption", "queued"):
                    self._deliver(self._dispatcher.blocked(key, cluster, status.attempt, now, can_preempt=False), now)
        return bool(self._moving)

    def lift(self, key: str, cluster: str) -> None:
        """End any hold on a copy."""
        if key in self.shut.get(cluster, ()):
            self.shut[cluster].remove(key)
        elif self.holds.get(cluster, {}).pop(key, None) is None:
            return
        if self._waits_on(key, cluster) and key in self._schedulers[cluster]:
            self._schedulers[cluster].submit(self._entries[key].workload)
            self._moving.add(cluster)

    def room_freed(self, cluster: str) -> None:
        for key in list(self.shut.get(cluster, ())):
            self.lift(key, cluster)

    def _find_room(self, key: str, cluster: str, now: float) -> str | None:
        """Return another cluster where the workload fits, or else tell the dispatcher that all copies are blocked."""
        reported: set[str] = set()
        first_round = self._dispatcher.status(key).nominated
        while (status := self._dispatcher.status(key)).attempt and not reported.issuperset(status.nominated):
            self._moving.update(name for name in status.nominated if name not in first_round)
            outlooks = {name: self._outlook(key, name) for name in status.nominated if name not in reported}
            for name, outlook in outlooks.items():
                if outlook == "queued" and name not in self._entries[key].stuck_on:
                    return name
            for name, outlook in outlooks.items():
                if key in self.shut.get(name, ()):
                    continue  # Its last report stands.
                can_preempt = outlook == "needs-preemption" and (
                    name == cluster or name in status.preempting or key in self._schedulers[name]._heads()
                )
                self._deliver(self._dispatcher.blocked(key, name, status.attempt, now, can_preempt=can_preempt), now)
            reported.update(outlooks)
        return None

    def _outlook(self, key: str, cluster: str) -> str | None:
        """The code of the reason why a copy waits, if there is one that can be reached."""
        if self._dispatcher.is_active(cluster) and self._waits_on(key, cluster):
            return self._schedulers[cluster].explain(key).code
        return None

    def _waits_on(self, key: str, cluster: str) -> bool:
        if key not in self._dispatcher:
            return False
        status = self._dispatcher.status(key)
        return status.winner is None and cluster in status.nominated
