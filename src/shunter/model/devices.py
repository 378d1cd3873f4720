"""Resources that are a row of numbered devices on each node, such as GPUs."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from shunter.errors import InvalidInputError
from shunter.model.quantity import format_quantity

if TYPE_CHECKING:
    from shunter.model.cluster import Node
    from shunter.model.workloads import PodSet

MAX_DEVICES = 256  # of one resource on one node
WHOLE = 1000  # a device, in base units
_IN_BYTES = ("memory", "storage", "hugepages-")


def uneven_requests(pod_sets: Iterable["PodSet"], devices: Sequence[str]) -> Iterator[str]:
    """The requests that are neither a share of one device nor whole ones."""
    for pod_set in pod_sets:
        for resource in devices:
            amount = pod_set.requests.get(resource, 0)
            if amount > 1 and not isinstance(amount, int):
                yield (
                    f"PodSet {pod_set.name!r}: requests: {resource!r}: {format_quantity(resource, amount)} is neither "
                    "a share of one device nor a whole number of them"
                )


def rounded_requests(pod_sets: Iterable["PodSet"], devices: Collection[str]) -> Iterator[str]:
    """The fractions that count as the next whole number, where that is more than a byte."""
    for pod_set in pod_sets:
        for resource, amount in pod_set.requests.items():
            if not (isinstance(amount, int) or resource == "cpu" or resource in devices or _in_bytes(resource)):
                yield (
                    f"PodSet {pod_set.name!r}: requests: {resource!r}: {format_quantity(resource, amount)} is rounded "
                    f"up to {int(amount) + 1}; to share devices, set devices=[{resource!r}]"
                )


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


def _in_bytes(resource: str) -> bool:
    return any(word in resource for word in _IN_BYTES)
