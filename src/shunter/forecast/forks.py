"""Many forks of one state. Most of a small fork's cost is in applying the objects, so a used fork is filled anew."""

from msgspec.structs import replace

from shunter._core import snapshots
from shunter._kernels.sim.future import empty
from shunter.model.cluster import Node
from shunter.scheduler import Scheduler


class Forks:
    """Of the scheduler as it is now; it must not change while they are made."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, config = scheduler, scheduler.config
        state = scheduler._exclusively(lambda _: snapshots.capture(scheduler._catalog, for_fork=True), (), {})
        self.objects: list[object] = state.objects
        # These remember more than their workloads, and would carry it from one future into the next.
        self._reusable = not (config.policy or config.usage_sharing or scheduler.objects(Node))
        queues = state.store.queues
        if not state.workloads:  # The rest of a queue's record is statistics, or concerns such rarer workloads.
            queues = [queue for queue in queues if queue.hopeless or queue.sticky or queue.search or queue.wakes]
        self._workloads = replace(state, objects=[], store=replace(state.store, queues=queues))

    def make(self, used: Scheduler | None, its_objects: list[object]) -> Scheduler:
        if used is None or not self._reusable or its_objects != self.objects:
            return self._scheduler.fork()
        empty(used)
        snapshots.fill(used._catalog, self._workloads)
        return used
