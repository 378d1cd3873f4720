"""Workloads that already run when the scheduler first hears of them."""

from collections.abc import Iterable, Mapping, Sequence

from shunter._core.catalog import Catalog
from shunter._kernels.state import requests
from shunter._kernels.state.admissions import Admission
from shunter._kernels.state.shapes import Shape
from shunter.model.quantity import to_base
from shunter.model.queues import ResourceFlavor
from shunter.model.workloads import Workload

Usage = Sequence[tuple[str, str, int]]  # flavor, resource, base units
Devices = Mapping[str, Sequence[Sequence[int]]] | None  # None: to be chosen
Held = tuple[int, Usage, Mapping[tuple[str, ...], int] | None, Devices]  # count, usage, domains, devices


def adopt(catalog: Catalog, workload: Workload, only_check: bool) -> None:
    """Take over a workload in the state of its status or, with `only_check`, just raise what that would."""
    status, store = workload.status, catalog.store
    assert status is not None
    status = status if catalog.config.controllers else status._without_controllers()
    if status.finished:
        return
    admission, done = None, status.reclaimable or None
    if status.queue is not None:
        devices = catalog.config.devices
        held = [
            (
                each.count,
                [
                    (flavor, name, to_base(name, each.usage.get(name, 0), devices))
                    for name, flavor in each.flavors.items()
                ],
                each.domains,
                each.devices or None,
            )
            for each in status.assignments
        ]
        admission = build_admission(catalog, workload.key, status.queue, store.shape_for(workload, done), held)
    if not only_check:
        requests.adopt(store, workload, status, done, admission)


def build_admission(catalog: Catalog, key: str, queue: str, shape: Shape, held: Iterable[Held]) -> Admission:
    resolved = []
    for count, usage, domains, devices in held:
        placed = (_topology_flavor(catalog, usage), domains, devices) if domains is not None and usage else None
        if placed:
            catalog.need_placer()
        resolved.append((count, usage, placed))
    return requests.build_admission(catalog.store, key, catalog.queue_named(queue), shape, resolved)


def _topology_flavor(catalog: Catalog, usage: Usage) -> str:
    """The flavor that has a topology or, since objects arrive in any order, one that may yet turn out to."""
    flavors = catalog.objects[ResourceFlavor]
    names = [flavor for flavor, _, _ in usage]
    return min(names, key=lambda name: 1 if name not in flavors else 0 if flavors[name].topology else 2)
