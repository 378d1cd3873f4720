"""The queues of a Dask cluster, with quotas that follow its workers.

All cohorts hang under one root, whose own quota is what the workers have beyond everybody's nominal quota.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace

from shunter._arguments import checked
from shunter.errors import InvalidInputError
from shunter.model import validation
from shunter.model.quantity import Amount, parse_quantity
from shunter.model.queues import ANY_FLAVOR, ClusterQueue, Cohort, Preemption
from shunter.model.wording import show
from shunter.scheduler import Scheduler

ROOT = "dask"
THREADS = "cpu"


def checked_objects(queues: Mapping[str, float] | Iterable[Any]) -> tuple[dict[str, Amount], list[Any]]:
    """Split what `share` was given into weights and model objects, refusing what Dask can't do."""
    if isinstance(queues, Mapping):
        return {name: ClusterQueue(name, {THREADS: 0}, weight=weight).weight for name, weight in queues.items()}, []
    return {}, list(checked("queues", partial(validation.tuple_of, _checked_object), queues))


def _checked_object(obj: Any) -> ClusterQueue | Cohort:
    if not isinstance(obj, ClusterQueue | Cohort):
        raise InvalidInputError(f"expected a ClusterQueue or a Cohort, got {show(obj)}")
    problem = None
    if any(flavor != ANY_FLAVOR for flavor, _, _ in _quotas(obj)):
        problem = "Dask chooses the worker, so quotas can't have flavors"
    elif isinstance(obj, Cohort):
        problem = "this name is kept for the root, whose quota follows the workers" if obj.name == ROOT else None
    elif obj.preemption != Preemption():
        problem = "preemption: Dask can't stop a running task; leave it out, and room passes on as tasks end"
    elif obj.checks:
        problem = "checks: nothing reports admission checks on Dask"
    elif THREADS not in _resources(obj):
        problem = f"every task takes a thread, so it needs a quota for {THREADS!r}, even if of 0"
    if problem:
        raise InvalidInputError(f"{type(obj).__name__} {obj.name!r}: {problem}")
    return obj


class Quotas:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._weights: dict[str, Amount] = {}  # of the queues that have no quota of their own
        self._objects: dict[tuple[type, str], ClusterQueue | Cohort] = {}
        self._capacity: dict[str, Amount] = {THREADS: 0}
        self.counted: dict[str, set[str]] = {}  # by queue: the resources that it has a quota for

    def configure(self, weights: Mapping[str, Amount], objects: Iterable[ClusterQueue | Cohort]) -> None:
        self._weights.update(weights)
        for obj in objects:
            self._objects[type(obj), obj.name] = obj
            if isinstance(obj, ClusterQueue):
                self._weights.pop(obj.name, None)
        self._apply()

    def follow(self, workers: Iterable[Any]) -> None:
        capacity: Counter[str] = Counter(dict.fromkeys(self._capacity, 0))  # Waiting tasks may name what has gone.
        for worker in workers:
            capacity.update({**worker.resources, THREADS: worker.nthreads})
        self._capacity = {name: parse_quantity(amount) for name, amount in capacity.items() if name != "pods"}
        self._apply()

    def _apply(self) -> None:
        nothing = dict.fromkeys(self._capacity, 0)
        for name, weight in self._weights.items():
            self._objects[ClusterQueue, name] = ClusterQueue(name, nothing, cohort=ROOT, weight=weight)
        spare = dict(self._capacity)
        for obj in self._objects.values():
            parent = obj.cohort if isinstance(obj, ClusterQueue) else obj.parent or ROOT
            if parent not in (None, ROOT) and (Cohort, parent) not in self._objects:
                self._scheduler.apply(Cohort(parent, parent=ROOT))
            self._scheduler.apply(replace(obj, parent=parent) if isinstance(obj, Cohort) else obj)
            if isinstance(obj, ClusterQueue):
                self.counted[obj.name] = _resources(obj)
            for _, resource, nominal in _quotas(obj):
                if resource in spare:
                    spare[resource] = max(0, spare[resource] - nominal)
        self._scheduler.apply(Cohort(ROOT, spare))


def _quotas(obj: ClusterQueue | Cohort) -> list[tuple[str, str, Amount]]:
    return [
        (flavor, resource, quota.nominal)
        for group in obj.quota
        for flavor, quotas in group.flavors.items()
        for resource, quota in quotas.items()
    ]


def _resources(obj: ClusterQueue) -> set[str]:
    return {resource for _, resource, _ in _quotas(obj)}
