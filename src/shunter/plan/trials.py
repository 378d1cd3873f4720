"""Try a change, and search for the smallest one that admits a workload.

The scheduler can tell in microseconds whether the workload would get in as the head of its queue, were it changed or
others gone. That rules most changes out. Only a fork that is run to rest shows what the other waiting workloads make of
a change, so it has the last word.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from shunter.errors import InvalidInputError
from shunter.model.queues import ClusterQueue
from shunter.model.workloads import Workload
from shunter.plan.dry_run import DryRun
from shunter.plan.holders import Holder, each_holder
from shunter.plan.settling import just_after, settle
from shunter.results import Reason
from shunter.scheduler import Scheduler

T = TypeVar("T")

_NOT_ENOUGH = ("no-fit", "invalid-resources")


class Remedy(NamedTuple):
    kind: str  # "quota", "priority", "pods", "topology", "other", "wait" or "combination"
    change: str
    victims: list[str]  # whom it would cost their place


class Ending(NamedTuple):
    """A change in which some workloads finish."""

    keys: Sequence[str]


class Readying(NamedTuple):
    """A change in which the pods of some workloads become ready."""

    keys: Sequence[str]


class Until(NamedTuple):
    """A change in which time passes."""

    time: float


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

    @cached_property
    def ahead(self) -> list[str]:
        """Those that go before it in its queue."""
        line = self.scheduler.pending(self.queue.name) if self.queue else []
        return line[: line.index(self.key)] if self.key in line else []

    @cached_property
    def holders(self) -> list[Holder]:
        return each_holder(self.scheduler, self.key, self.reason)

    def fork(self, *changes: object) -> tuple[Scheduler, list[str] | None]:
        """Make the changes on a fork and settle it. Also returns the victims, or None if the workload still waits."""
        fork, now, until = self.run.scheduler.fork(), just_after(self.run.outcome.now), None
        for change in (*self._earlier, *changes):
            if isinstance(change, Ending):
                for key in filter(fork.__contains__, change.keys):
                    fork.finish(key)
            elif isinstance(change, Readying):
                for key in filter(fork.__contains__, change.keys):
                    fork.report_ready(key, now)
            elif isinstance(change, Until):
                until = change.time
            else:
                fork.apply(change)
        outcome = settle(fork, now, until)
        holding = {*outcome.admitted, *outcome.reserved}
        if self.key not in holding or self.key in outcome.loop:
            return fork, None
        return fork, sorted((outcome.preempted.keys() | outcome.evicted.keys()) - holding)

    def attempt(self, make: Callable[[T], object], size: T) -> list[str] | None:
        try:
            return self.fork(make(size))[1]
        except InvalidInputError:  # such as fewer pods than a slice has
            return None

    def may_help(self, change: object) -> bool:
        """False if the workload would find no room after the change, even as the head of its queue."""
        workload = self.workload
        if isinstance(change, Ending):
            return self.scheduler._explain_if(workload, change.keys).code not in _NOT_ENOUGH
        if isinstance(change, Workload) and change.queue == workload.queue:
            return self.scheduler._explain_if(change).code not in _NOT_ENOUGH
        return True

    def smallest(self, make: Callable[[T], object], sizes: Sequence[T], more: int = 0) -> tuple[T, list[str]] | None:
        """The first of `sizes` whose change admits the workload, taking it that all later ones would too.

        If the least that may help goes to others, the answer is likely to be about `more` places further on.
        """

        def may_be_enough(size: T) -> bool:
            try:
                return self.may_help(make(size))
            except InvalidInputError:
                return False

        if not (sizes and may_be_enough(sizes[-1])):
            return None
        least = bisect_left(sizes, True, key=may_be_enough)
        if (victims := self.attempt(make, sizes[least])) is not None:
            return sizes[least], victims
        if least == len(sizes) - 1 or (victims := self.attempt(make, sizes[-1])) is None:
            return None
        return self.narrow(make, sizes[least + 1 :], victims, [max(more - 1, 0) + 4**n - 1 for n in range(8)])

    def narrow(
        self, make: Callable[[T], object], sizes: Sequence[T], victims: list[str], guesses: Iterable[int] = ()
    ) -> tuple[T, list[str]]:
        """The same, where the last size is known to do, with these victims. `guesses` are indices to try first."""
        failing, working = -1, len(sizes) - 1
        guessed = set(guesses)
        for _ in range(self.steps):
            if working - failing == 1:
                break
            # A right guess is confirmed by the failure of its neighbour.
            untried = [guess for guess in guessed if failing < guess < working]
            middle = min(untried, default=working - 1 if working in guessed else (failing + working) // 2)
            if (found := self.attempt(make, sizes[middle])) is None:
                failing = middle
            else:
                working, victims = middle, found
        return sizes[working], victims
