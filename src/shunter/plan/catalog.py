"""A cluster's objects, looked up by kind and name."""

from collections.abc import Collection, Iterator
from typing import Any, TypeVar

from shunter.kube.cluster_files import Cluster
from shunter.model.queues import ClusterQueue, Cohort, Quota

T = TypeVar("T")


def name_of(item: Any) -> str:
    """As `Scheduler.remove` takes it."""
    return f"{item.namespace}/{item.name}" if hasattr(item, "namespace") else str(item.name)


class Catalog:
    def __init__(self, cluster: Cluster) -> None:
        self._by_kind: dict[str, dict[str, Any]] = {}
        for item in cluster.objects:
            self._by_kind.setdefault(type(item).__name__, {})[name_of(item)] = item

    def named(self, kind: type[T]) -> dict[str, T]:
        return self._by_kind.get(kind.__name__, {})

    def all(self, kind: type[T]) -> Collection[T]:
        return self.named(kind).values()

    def names(self, kind: str) -> Collection[str]:
        return self._by_kind.get(kind, {}).keys()

    def quota_owners(self) -> list[ClusterQueue | Cohort]:
        return [*self.all(ClusterQueue), *self.all(Cohort)]

    def cohorts_above(self, member: ClusterQueue | Cohort) -> list[str]:
        """Nearest first. Where the parents form a cycle, each is listed once."""
        above: dict[str, None] = {}
        name = member.cohort if isinstance(member, ClusterQueue) else member.parent
        while name is not None and name not in above:
            above[name] = None
            cohort = self.named(Cohort).get(name)
            name = cohort.parent if cohort else None
        return list(above)

    @staticmethod
    def quotas(owner: ClusterQueue | Cohort) -> Iterator[tuple[tuple[str, str], Quota]]:
        """Each with its flavor and resource."""
        for group in owner.quota:
            for flavor, quotas in group.flavors.items():
                yield from (((flavor, resource), quota) for resource, quota in quotas.items())
