"""The cluster of a run, and changes to its quotas."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, TypeVar

from msgspec.structs import replace

from shunter.errors import InvalidInputError
from shunter.model.cluster import Node
from shunter.model.config import Config
from shunter.model.quantity import Amount
from shunter.model.queues import ClusterQueue, Cohort, Quota, ResourceFlavor, ResourceGroup
from shunter.model.wording import show
from shunter.scheduler import Scheduler
from shunter.sim._trace import Labels

T = TypeVar("T")
Owner = ClusterQueue | Cohort


@dataclass
class Cluster:
    config: Config
    objects: list[Any]
    teams: Labels  # what sends each job to a queue
    made_up: bool = False  # the queues come from the trace, one for each team
    resources: dict[str, str] = field(default_factory=dict)  # the limited ones: the trace's name to the cluster's
    notes: list[str] = field(default_factory=list)

    def of_kind(self, kind: type[T]) -> list[T]:
        return [item for item in self.objects if isinstance(item, kind)]

    def quotas(self, resource: str) -> Iterator[tuple[Owner, str, Quota]]:
        """Each owner's quota of a resource, flavor by flavor."""
        for owner in self.objects:
            for group in owner.quota if isinstance(owner, Owner) else ():
                for flavor, quotas in group.flavors.items():
                    if resource in quotas:
                        yield owner, flavor, quotas[resource]

    def capacity(self, resource: str) -> float:
        return float(sum(quota.nominal for _, _, quota in self.quotas(resource)))

    @property
    def nodes(self) -> list[Node]:
        """Nodes count only where a flavor has a topology, as in Kueue."""
        return self.of_kind(Node) if any(flavor.topology for flavor in self.of_kind(ResourceFlavor)) else []

    def scheduler(self) -> Scheduler:
        scheduler = Scheduler(self.config)
        for item in self.objects:
            scheduler.apply(item)
        return scheduler


def covered(queue: ClusterQueue) -> list[str]:
    return [resource for group in queue.quota for resource in group.resources]


def apportion(total: int, weights: Sequence[Amount | float]) -> list[int]:
    """Whole shares that add up to `total`. The largest remainders round up, the earliest first."""
    whole = sum(map(Fraction, weights))
    exact = [total * Fraction(weight) / whole for weight in weights]
    shares = [math.floor(share) for share in exact]
    for index in sorted(range(len(exact)), key=lambda index: shares[index] - exact[index])[: total - sum(shares)]:
        shares[index] += 1
    return shares


def scale_quotas(cluster: Cluster, resource: str, capacity: int) -> None:
    """Keep the manifests' proportions, limits included."""
    nominals = [quota.nominal for _, _, quota in cluster.quotas(resource)]
    if not any(nominals):
        raise InvalidInputError(f"--capacity: the cluster has no quota of {show(resource)} to scale")
    shares, factor = iter(apportion(capacity, nominals)), capacity / sum(map(Fraction, nominals))

    def scaled_quota(quota: Quota, is_queue: bool) -> Quota:
        nominal = next(shares)
        borrowing, lending = (
            None if limit is None else round(Fraction(limit) * factor)
            for limit in (quota.borrowing_limit, quota.lending_limit)
        )
        return Quota(nominal, borrowing, min(lending, nominal) if lending and is_queue else lending)

    def scaled(owner: Owner) -> Owner:
        groups = [
            {
                flavor: {**quotas, resource: scaled_quota(quotas[resource], isinstance(owner, ClusterQueue))}
                for flavor, quotas in group.flavors.items()
            }
            if resource in group.resources
            else group.flavors
            for group in owner.quota
        ]
        return replace(owner, quota=[ResourceGroup(flavors) for flavors in groups])

    cluster.objects = [scaled(item) if isinstance(item, Owner) else item for item in cluster.objects]


def set_quotas(cluster: Cluster, resource: str, amounts: Mapping[str, int]) -> None:
    """A queue's flavors keep their proportions, and its limits stay, as far as it has quota to lend."""
    unknown = set(amounts)
    for index, queue in enumerate(cluster.objects):
        if not (isinstance(queue, ClusterQueue) and queue.name in amounts and resource in covered(queue)):
            continue
        unknown.discard(queue.name)
        groups = [{flavor: dict(quotas) for flavor, quotas in group.flavors.items()} for group in queue.quota]
        flavors = [quotas for group in groups for quotas in group.values() if resource in quotas]
        weights = [quotas[resource].nominal for quotas in flavors]
        shares = apportion(amounts[queue.name], weights if any(weights) else [1] * len(weights))
        for quotas, nominal in zip(flavors, shares, strict=True):
            lending = quotas[resource].lending_limit
            quotas[resource] = Quota(nominal, quotas[resource].borrowing_limit, lending and min(lending, nominal))
        cluster.objects[index] = replace(queue, quota=[*map(ResourceGroup, groups)])
    if unknown:
        raise InvalidInputError(f"quotas: the cluster has no queue {show(min(unknown))} with {show(resource)}")
