"""Resources that are a row of numbered devices on each node, such as GPUs."""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from shunter.errors import InvalidInputError
from shunter.model.fields import warn
from shunter.model.quantity import format_quantity, is_in_bytes

if TYPE_CHECKING:
    from shunter.model.cluster import LimitRange, Node
    from shunter.model.workloads import PodSet

MAX_DEVICES = 256  # of one resource on one node
WHOLE = 1000  # a device, in base units
_UNEVEN = "is neither a share of one device nor a whole number of them"


class PlacedPod(Struct, frozen=True):
    """One pod's host, and the indices of its devices there, by resource."""

    pod_set: str
    host: str
    devices: dict[str, tuple[int, ...]]


def check_requests(pod_sets: Iterable["PodSet"], devices: Collection[str]) -> None:
    """Refuse a request such as 1.5 devices, and warn of a fraction that is rounded up by more than a byte."""
    for pod_set in pod_sets:
        for resource, amount in pod_set.requests.items():
            if type(amount) is int:
                continue
            if resource in devices:
                if amount > 1:
                    raise InvalidInputError(f"PodSet {pod_set.name!r}: requests: {resource!r}: {amount:f} {_UNEVEN}")
            elif resource != "cpu" and not is_in_bytes(resource):
                note = f"{amount:f} is rounded up to {int(amount) + 1}; to share devices, set devices=[{resource!r}]"
                warn(f"PodSet {pod_set.name!r}: requests: {resource!r}", [note])


def check_limit_range(limit_range: "LimitRange", devices: Sequence[str]) -> None:
    """Refuse a default that no pod may request."""
    for defaults in (each for limit in limit_range.limits for each in (limit.default, limit.default_request)):
        for resource in devices:
            if (amount := defaults.get(resource, 0)) > 1 and type(amount) is not int:
                raise InvalidInputError(f"LimitRange {limit_range.name!r}: default: {resource!r}: {amount:f} {_UNEVEN}")


def check_node(node: "Node", devices: Sequence[str]) -> None:
    """Refuse a node whose devices can't be numbered."""
    for resource in devices:
        amount = node.allocatable.get(resource, 0)
        if not isinstance(amount, int) or amount > MAX_DEVICES:
            raise InvalidInputError(
                f"Node {node.name!r}: allocatable: {resource!r}: {format_quantity(resource, amount)} is not a whole "
                f"number of devices, up to {MAX_DEVICES}"
            )
    for resource in node.out_of_service:
        if resource not in devices:
            raise InvalidInputError(f"Node {node.name!r}: out_of_service: {resource!r} is not in the setting `devices`")
