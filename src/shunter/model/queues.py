"""Flavors, queues and cohorts."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from shunter.errors import InvalidInputError
from shunter.model.checks import CheckRule, check_rules
from shunter.model.constraints import Selector, Taint, Toleration
from shunter.model.frozen import EMPTY, OrderedMap
from shunter.model.quantity import Amount, AmountLike, format_quantity, parse_quantity
from shunter.model.validation import Model, Name, first_repeat, instance_of, map_of, name, tuple_of

ANY_FLAVOR = "*"
"""The built-in flavor of a quota that names none."""

MAX_FLAVORS = MAX_RESOURCES = 256  # of one queue or cohort, as in Kueue

StopPolicy = Literal["None", "Hold", "HoldAndDrain"]
Strategy = Literal["BestEffortFIFO", "StrictFIFO", "Backfill"]


class ResourceFlavor(Model, frozen=True):
    """A kind of node, such as a GPU model. With a `topology`, pods are placed on the nodes that have its labels."""

    name: Name
    node_labels: Mapping[Name, str] = EMPTY
    node_taints: Sequence[Taint] = ()
    tolerations: Sequence[Toleration] = ()  # added to the pods that get this flavor
    topology: Name | None = None

    def _check(self) -> None:
        if repeat := first_repeat((taint.key, taint.effect) for taint in self.node_taints):
            raise self._invalid(f"node_taints: {repeat[0]!r} appears twice with effect {repeat[1]}")


class Quota(Model, frozen=True):
    """What a queue or cohort owns of one resource, and how much it may borrow and lend. None is no limit."""

    nominal: Amount
    borrowing_limit: Amount | None = None
    lending_limit: Amount | None = None

    if TYPE_CHECKING:

        def __init__(
            self, nominal: AmountLike, borrowing_limit: AmountLike | None = ..., lending_limit: AmountLike | None = ...
        ) -> None: ...


Quotas = Mapping[str, AmountLike | Quota]


def _quota(value: object) -> Quota:
    return value if type(value) is Quota else Quota(parse_quantity(value))


def _flavors(value: object) -> OrderedMap[str, Mapping[str, Quota]]:
    return OrderedMap(map_of(name, partial(map_of, name, _quota), value))


class ResourceGroup(Model, frozen=True):
    """Resources that come from one flavor together."""

    flavors: Annotated[Mapping[str, Mapping[str, Quota]], _flavors]  # flavor, in order of preference, then resource

    if TYPE_CHECKING:

        def __init__(self, flavors: Mapping[str, Quotas]) -> None: ...

    def _check(self) -> None:
        if not self.flavors or not all(self.flavors.values()):
            raise self._invalid("flavors: expected at least one flavor, each with at least one resource")
        first, covered = next(iter(self.flavors.items()))
        for flavor, quotas in self.flavors.items():
            if quotas.keys() != covered.keys():
                raise self._invalid(f"flavors: {flavor!r} has {list(quotas)}, but {first!r} has {list(covered)}")

    @property
    def resources(self) -> tuple[str, ...]:
        """The resources that each of its flavors has."""
        return tuple(next(iter(self.flavors.values())))


QuotaLike = Mapping[str, AmountLike | Quota | Quotas] | ResourceGroup | Sequence[ResourceGroup]
"""Amounts by resource; the same by flavor, where flavors with the same resources form a group; or the groups."""


def _resource_groups(value: object) -> tuple[ResourceGroup, ...]:
    groups: tuple[ResourceGroup, ...]
    if isinstance(value, Mapping):
        by_flavor = not value or any(isinstance(item, Mapping) for item in value.values())
        alike: dict[frozenset[str], dict[str, Quotas]] = {}
        for flavor, quotas in (_flavors(value) if by_flavor else {ANY_FLAVOR: map_of(name, _quota, value)}).items():
            alike.setdefault(frozenset(quotas), {})[flavor] = quotas
        groups = tuple(map(ResourceGroup, alike.values()))
    else:
        groups = tuple_of(partial(instance_of, ResourceGroup), [value] if type(value) is ResourceGroup else value)
    for what, names, most in (
        ("resource", [resource for group in groups for resource in group.resources], MAX_RESOURCES),
        ("flavor", [flavor for group in groups for flavor in group.flavors], MAX_FLAVORS),
    ):
        if repeat := first_repeat(names):
            raise InvalidInputError(
                f"{what} {repeat!r} is in two resource groups; flavors that share a resource must have the same ones"
            )
        if len(names) > most:
            raise InvalidInputError(f"{len(names)} {what}s are more than the {most} allowed")
    return groups


def _weight(value: object) -> Amount:
    weight = parse_quantity(value)
    if weight == Decimal("1e-9"):
        raise InvalidInputError("must be 0, or above 1e-9")
    return weight


class Preemption(Model, frozen=True, kw_only=True):
    """Whom a queue's workloads may evict."""

    within_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] = "Never"
    reclaim: Literal["Never", "LowerPriority", "Any"] = "Never"  # borrowers, to get its own quota back
    borrow: Literal["Never", "LowerPriority"] = "Never"  # borrowers, while it borrows too
    borrow_threshold: int | None = None  # the highest priority that `borrow` may evict

    def _check(self) -> None:
        if self.borrow != "Never" and self.reclaim == "Never":
            raise self._invalid("preempting while borrowing needs a reclaim policy other than 'Never'")


class Fungibility(Model, frozen=True, kw_only=True):
    """Whether a flavor that needs borrowing or preemption ends the search, and which of the two is the lesser evil."""

    when_can_borrow: Literal["MayStopSearch", "TryNextFlavor"] = "MayStopSearch"
    when_can_preempt: Literal["MayStopSearch", "TryNextFlavor"] = "TryNextFlavor"
    preference: Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"] = "BorrowingOverPreemption"

    def _check(self) -> None:
        if self.preference == "PreemptionOverBorrowing" and "MayStopSearch" in (
            self.when_can_borrow,
            self.when_can_preempt,
        ):
            raise self._invalid(f"preference: {self.preference} needs 'TryNextFlavor' for borrowing and preempting")


class ClusterQueue(Model, frozen=True):
    """A queue of workloads with its quota. Queues of one cohort lend each other what they don't use.

    >>> ClusterQueue("team-a", {"gpu": 32, "memory": "1Ti"}, cohort="lab").quota[0].resources
    ('gpu', 'memory')
    """

    name: Name
    quota: Annotated[Sequence[ResourceGroup], _resource_groups] = ()
    cohort: Name | None = None
    strategy: Strategy = "BestEffortFIFO"
    preemption: Preemption = Preemption()
    fungibility: Fungibility = Fungibility()
    weight: Annotated[Amount, _weight] = 1  # under fair sharing
    namespaces: Selector | None = Selector()  # None matches no namespace
    stop_policy: StopPolicy = "None"
    checks: Annotated[Sequence[CheckRule], check_rules] = ()  # that must be ready before a workload starts
    usage_based: bool = False  # with Config.usage_sharing, LocalQueues that have used less go first
    restated: Sequence[str] = ()  # fields that a manifest sets to no effect; as in Kueue, such an edit wakes it

    if TYPE_CHECKING:

        def __init__(
            self,
            name: str,
            quota: QuotaLike = ...,
            cohort: str | None = ...,
            strategy: Strategy = ...,
            preemption: Preemption = ...,
            fungibility: Fungibility = ...,
            weight: AmountLike = ...,
            namespaces: Selector | None = ...,
            stop_policy: StopPolicy = ...,
            checks: Sequence[str | CheckRule] = ...,
            usage_based: bool = ...,
            restated: Sequence[str] = ...,
        ) -> None: ...

    def _check(self) -> None:
        _check_limits(self, None if self.cohort else "cohort")


class Cohort(Model, frozen=True):
    """A group of queues and cohorts that share quota. One that is only named exists too, with no quota of its own."""

    name: Name
    quota: Annotated[Sequence[ResourceGroup], _resource_groups] = ()
    parent: Name | None = None
    weight: Annotated[Amount, _weight] = 1
    restated: Sequence[str] = ()  # as for a ClusterQueue

    if TYPE_CHECKING:

        def __init__(
            self,
            name: str,
            quota: QuotaLike = ...,
            parent: str | None = ...,
            weight: AmountLike = ...,
            restated: Sequence[str] = ...,
        ) -> None: ...

    def _check(self) -> None:
        _check_limits(self, None if self.parent else "parent")


def _check_limits(owner: ClusterQueue | Cohort, lacks: str | None) -> None:
    for group in owner.quota:
        for flavor, quotas in group.flavors.items():
            for resource, quota in quotas.items():
                where = repr(resource) if flavor == ANY_FLAVOR else f"{resource!r} in flavor {flavor!r}"
                lending = quota.lending_limit
                if lacks and (quota.borrowing_limit is not None or lending is not None):
                    which = "borrowing" if lending is None else "lending"
                    raise owner._invalid(
                        f"quota: the {which} limit for {where} needs a {lacks}; set one or drop the limit"
                    )
                # A cohort also lends what its members own, so its limit may be above its own quota.
                if isinstance(owner, ClusterQueue) and lending is not None and lending > quota.nominal:
                    raise owner._invalid(
                        f"quota: lending limit {format_quantity(resource, lending)} for {where} exceeds its nominal "
                        f"quota {format_quantity(resource, quota.nominal)}; lower the limit or raise the quota"
                    )


class LocalQueue(Model, frozen=True):
    """A namespace's way into a ClusterQueue. The last three fields count only if that queue is `usage_based`."""

    name: Name
    cluster_queue: str
    namespace: Name = "default"
    stop_policy: StopPolicy = "None"
    weight: Annotated[Amount, _weight] = 1  # its usage is divided by this
    consumed: Mapping[Name, Amount] = EMPTY  # the decayed usage to start from, by resource
    sampled_at: float | None = None  # when `consumed` was measured

    if TYPE_CHECKING:

        def __init__(
            self,
            name: str,
            cluster_queue: str,
            namespace: str = ...,
            stop_policy: StopPolicy = ...,
            weight: AmountLike = ...,
            consumed: Mapping[str, AmountLike] = ...,
            sampled_at: float | datetime | None = ...,
        ) -> None: ...
