"""The parts of a pod template that decide what one pod requests."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from shunter.errors import InvalidInputError
from shunter.model.frozen import EMPTY, FrozenMap
from shunter.model.quantity import Amount, add
from shunter.model.validation import Model, Name, amounts

MAX_POD_RESOURCES = 256


def pod_amounts(value: object) -> FrozenMap[str, Amount]:
    result = amounts(value)
    if "pods" in result:
        raise InvalidInputError("'pods' can't be requested; every pod counts as one by itself")
    if len(result) > MAX_POD_RESOURCES:
        raise InvalidInputError(f"{len(result)} resources are more than the {MAX_POD_RESOURCES} allowed")
    return result


PodAmounts = Annotated[Mapping[str, Amount], pod_amounts]


class Container(Model, frozen=True):
    """One process of a pod, with what it asks for and the most that it may use."""

    requests: PodAmounts = EMPTY
    limits: PodAmounts = EMPTY
    sidecar: bool = False  # an init container that keeps running

    @property
    def effective(self) -> Mapping[str, Amount]:
        """Its requests, with limits standing in for those that are missing."""
        return FrozenMap({**self.limits, **self.requests}) if self.limits else self.requests


class PodTemplate(Model, frozen=True):
    """A pod's containers, as a manifest gives them."""

    containers: Sequence[Container] = ()
    init_containers: Sequence[Container] = ()
    overhead: PodAmounts = EMPTY
    resources: Container | None = None  # of the pod as a whole
    fingerprint: str = ""  # of what else makes Kueue tell two pod sets apart, such as ports
    claimed: PodAmounts = EMPTY  # devices, which take quota but no room that a node lists
    charged_as: Mapping[Name, Name] = EMPTY  # requests that stand for devices, and the resource whose quota each takes

    def requests(self) -> dict[str, Amount]:
        """What Kubernetes reserves for the pod: the most that runs at any one time, plus the overhead."""
        running: dict[str, Amount] = {}
        peak: dict[str, Amount] = {}
        for container in self.init_containers:
            during = _sum(running, container.effective)
            peak = _larger(peak, during)
            if container.sidecar:
                running = during
        for container in self.containers:
            running = _sum(running, container.effective)
        peak = _larger(running, peak)
        if self.resources is not None:
            for resource, amount in self.resources.effective.items():
                if resource in ("cpu", "memory") or resource.startswith("hugepages-"):
                    peak[resource] = amount
        return _sum(peak, self.overhead)


def _sum(a: dict[str, Amount], b: Mapping[str, Amount]) -> dict[str, Amount]:
    return a | {resource: add(a[resource], amount) if resource in a else amount for resource, amount in b.items()}


def _larger(a: dict[str, Amount], b: Mapping[str, Amount]) -> dict[str, Amount]:
    return a | {resource: max(a.get(resource, 0), amount) for resource, amount in b.items()}
