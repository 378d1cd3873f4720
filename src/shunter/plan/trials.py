"""Try a change on a fork, and search for the smallest one that admits a workload."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from shunter.errors import InvalidInputError
from shunter.model.queues import ClusterQueue
from shunter.model.workloads import Workload
from shunter.plan.dry_run import DryRun
from shunter.plan.settling import just_after, settle
from shunter.results import Reason
from shunter.scheduler import Scheduler

T = TypeVar("T")


class Remedy(NamedTuple):
    kind: str  # "quota", "priority", "pods", "topology", "other", "wait" or "combination"
    change: str
    victims: list[str]  # whom it would cost their place


class Ending(NamedTuple):
    """A change in which some workloads finish."""

    keys: Sequence[str]


class Trials:
    """Every change is tried on top of the `earlier` ones."""

    def __init__(self, run: DryRun, key: str, earlier: Sequence[object] = ()) -> None:
        self.run, self.key, self._earlier = run, key, earlier
        # Forks of a large cluster are slow, so there a search may stop short of the smallest change.
        self.steps = max(4, min(32, 200_000 // (len(run.scheduler) + len(run.cluster.objects))))

        # After the earlier changes alone. `victims` is None while the workload waits.
        self.scheduler, self.victims = self.fork() if earlier else (run.scheduler, None)

    def after(self, change: object) -> "Trials":
        return Trials(self.run, self.key, [*self._earlier, change])

    @property
    def workload(self) -> Workload:
        return self.scheduler.workload(self.key)

    @cached_property
    def reason(self) -> Reason:
        return self.scheduler.explain(self.key) if self._earlier else self.run.reason(self.key)

    @cached_property
    def queue(self) -> ClusterQueue | None:
        return next((item for item in self.scheduler.objects(ClusterQueue) if item.name == self.reason.queue), None)

    def fork(self, *changes: object) -> tuple[Scheduler, list[str] | None]:
        """Make the changes on a fork and settle it. Also returns the victims, or None if the workload still waits."""
        fork = self.run.scheduler.fork()
        for change in (*self._earlier, *changes):
            if isinstance(change, Ending):
                for key in filter(fork.__contains__, change.keys):
                    fork.finish(key)
            else:
                fork.apply(change)
        outcome = settle(fork, just_after(self.run.outcome.now))
        if self.key not in outcome.admitted or self.key in outcome.loop:
            return fork, None
        return fork, sorted((outcome.preempted.keys() | outcome.evicted.keys()) - {self.key, *outcome.admitted})

    def attempt(self, make: Callable[[T], object], size: T) -> list[str] | None:
        try:
            return self.fork(make(size))[1]
        except InvalidInputError:  # such as fewer pods than a slice has
            return None

    def smallest(self, make: Callable[[T], object], sizes: Sequence[T]) -> tuple[T, list[str]] | None:
        """The first of `sizes` whose change admits the workload, taking it that all later ones would too."""
        if not sizes or (victims := self.attempt(make, sizes[-1])) is None:
            return None
        failing, working = -1, len(sizes) - 1
        for step in range(self.steps):
            if working - failing == 1:
                break
            # The last size is often a good estimate, which its neighbour's failure confirms at once.
            middle = working - 1 if step == 0 else (failing + working) // 2
            if (found := self.attempt(make, sizes[middle])) is None:
                failing = middle
            else:
                working, victims = middle, found
        return sizes[working], victims
