"""Namespaces, nodes and what else the cluster holds besides queues and workloads."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from shunter.model.constraints import Taint
from shunter.model.frozen import EMPTY
from shunter.model.quantity import Amount, AmountLike
from shunter.model.validation import Count, Model, Name, first_repeat

HOSTNAME = "kubernetes.io/hostname"
MAX_LEVELS = 16


class Namespace(Model, frozen=True):
    """Labels for the namespace selectors of queues. A namespace that was never applied exists and has none."""

    name: Name
    labels: Mapping[Name, str] = EMPTY


class Limit(Model, frozen=True, kw_only=True):
    """Defaults and bounds for each container, or for a whole pod."""

    type: Literal["Container", "Pod"] = "Container"
    default: Mapping[Name, Amount] = EMPTY  # stands in for a missing limit
    default_request: Mapping[Name, Amount] = EMPTY
    min: Mapping[Name, Amount] = EMPTY
    max: Mapping[Name, Amount] = EMPTY

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            type: Literal["Container", "Pod"] = ...,
            default: Mapping[str, AmountLike] = ...,
            default_request: Mapping[str, AmountLike] = ...,
            min: Mapping[str, AmountLike] = ...,
            max: Mapping[str, AmountLike] = ...,
        ) -> None: ...


class LimitRange(Model, frozen=True):
    """Defaults and bounds for the pods of one namespace."""

    name: Name
    namespace: Name = "default"
    limits: Sequence[Limit] = ()


class Topology(Model, frozen=True):
    """How nodes nest: blocks hold racks, racks hold hosts."""

    name: Name
    levels: Sequence[Name]  # node labels, widest first

    def _check(self) -> None:
        if not 1 <= len(self.levels) <= MAX_LEVELS:
            raise self._invalid(f"levels: expected 1 to {MAX_LEVELS}, got {len(self.levels)}")
        if repeat := first_repeat(self.levels):
            raise self._invalid(f"levels: {repeat!r} appears twice")
        if HOSTNAME in self.levels[:-1]:
            raise self._invalid(f"levels: {HOSTNAME!r} can only be the last")


class Node(Model, frozen=True):
    """A machine. It takes new pods while it is ready and not cordoned (`unschedulable`)."""

    name: Name
    allocatable: Mapping[Name, Amount]
    labels: Mapping[Name, str] = EMPTY
    taints: Sequence[Taint] = ()
    ready: bool = True
    unschedulable: bool = False
    out_of_service: Mapping[Name, Sequence[Count]] = EMPTY  # by resource, the devices that take no new pods

    if TYPE_CHECKING:

        def __init__(
            self,
            name: str,
            allocatable: Mapping[str, AmountLike],
            labels: Mapping[str, str] = ...,
            taints: Sequence[Taint] = ...,
            ready: bool = ...,
            unschedulable: bool = ...,
            out_of_service: Mapping[str, Sequence[int]] = ...,
        ) -> None: ...

    def _check(self) -> None:
        for resource, indices in self.out_of_service.items():
            if indices and max(indices) >= (count := self.allocatable.get(resource, 0)):
                raise self._invalid(f"out_of_service: {resource!r}: the {count} from 0 up don't include {max(indices)}")


class Pod(Model, frozen=True):
    """A pod that takes room on a node and belongs to no workload."""

    name: Name
    node: Name | None  # None while it takes no room: unbound, ended, or placed by a workload
    requests: Mapping[Name, Amount] = EMPTY
    namespace: Name = "default"

    if TYPE_CHECKING:

        def __init__(
            self, name: str, node: str | None, requests: Mapping[str, AmountLike] = ..., namespace: str = ...
        ) -> None: ...
