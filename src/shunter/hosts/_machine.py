"""This machine as a topology of one node, which numbered devices need."""

import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from shunter.errors import InvalidInputError, StateError
from shunter.model.cluster import HOSTNAME, Node, Topology
from shunter.model.queues import ANY_FLAVOR, ClusterQueue, Cohort, ResourceFlavor
from shunter.model.validation import MAX_INT32
from shunter.scheduler import Scheduler

CUDA_VARIABLE = "CUDA_VISIBLE_DEVICES"

_CUDA_RESOURCES = ("gpu", "nvidia.com/gpu")
_NAME = "localhost"
_PLENTY = 2**50  # of what isn't a device, since quotas alone limit that


def cuda_devices(devices: Mapping[str, Sequence[int]]) -> str | None:
    """The value of CUDA's variable for a pod, within this process's own. None if GPUs aren't numbered."""
    numbered = [devices[resource] for resource in _CUDA_RESOURCES if resource in devices]
    if not numbered:
        return None
    indices, visible = [index for each in numbered for index in each], _visible()
    if visible is not None and any(index >= len(visible) for index in indices):
        raise StateError(f"the job was given GPU {max(indices)}, but {CUDA_VARIABLE} names only {len(visible)}")
    return ",".join(str(index) if visible is None else visible[index] for index in indices)


def _visible() -> list[str] | None:
    if CUDA_VARIABLE not in os.environ:
        return None
    names = [name.strip() for name in os.environ[CUDA_VARIABLE].split(",")]
    # CUDA stops at the first that is no device, and people hide all with -1.
    return names[: next((at for at, name in enumerate(names) if not name or name[0] == "-"), len(names))]


class Machine:
    """Has as many devices as an applied Node says, or else CUDA's variable, or else the sum of the quotas."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._stated: Node | None = None
        scheduler.apply(Topology(_NAME, [HOSTNAME]))
        self.apply(ResourceFlavor(ANY_FLAVOR))

    def apply(self, obj: Any) -> None:
        if isinstance(obj, Node):
            if self._stated is not None and self._stated.name != obj.name:
                raise InvalidInputError(
                    f"Node {obj.name!r}: this machine is {self._stated.name!r}; more need a Topology"
                )
            self._apply_node(obj)
            self._stated = obj
            return
        placed = isinstance(obj, ResourceFlavor) and obj.topology is None
        self._scheduler.apply(replace(obj, topology=_NAME) if placed else obj)
        self._apply_node(self._stated)

    def give_way(self) -> None:
        """Leave the objects as they were applied, for a topology of the user's."""
        for flavor in self._scheduler.objects(ResourceFlavor):
            if flavor.topology == _NAME:
                self._scheduler.apply(replace(flavor, topology=None))
        self._scheduler.remove(Node, _NAME)
        self._scheduler.remove(Topology, _NAME)
        if self._stated is not None:
            self._scheduler.apply(self._stated)

    def _apply_node(self, stated: Node | None) -> None:
        scheduler, totals = self._scheduler, Counter[str]()
        holders: list[ClusterQueue | Cohort] = [*scheduler.objects(ClusterQueue), *scheduler.objects(Cohort)]
        for quotas in (quotas for holder in holders for group in holder.quota for quotas in group.flavors.values()):
            totals.update({resource: quota.nominal for resource, quota in quotas.items()})
        allocatable = dict.fromkeys(totals, _PLENTY) | {"pods": MAX_INT32}
        for resource in scheduler.config.devices:
            visible = _visible() if resource in _CUDA_RESOURCES else None
            allocatable[resource] = math.ceil(totals[resource]) if visible is None else len(visible)
        labels = {key: value for each in scheduler.objects(ResourceFlavor) for key, value in each.node_labels.items()}
        node = stated or Node(_NAME, {})
        labels = {**labels, **node.labels, HOSTNAME: _NAME}
        scheduler.apply(replace(node, name=_NAME, allocatable={**allocatable, **node.allocatable}, labels=labels))
