"""Workloads that already run when the scheduler first hears of them."""

from collections.abc import Iterable, Mapping, Sequence

from shunter._core.catalog import Catalog
from shunter._kernels import requests
from shunter._kernels.admissions import Admission
from shunter._kernels.shapes import Shape
from shunter.model.quantity import to_base
from shunter.model.queues import ResourceFlavor
from shunter.model.workloads import Workload

Usage = Sequence[tuple[str, str, int]]  # flavor, resource, base units
Part = tuple[int, Usage, Mapping[tuple[str, ...], int] | None]  # count, usage, domains


def adopt(catalog: Catalog, workload: Workload) -> None:
    status, ledger = workload.status, catalog.ledger
    assert status is not None
    if status.finished:
        return
    admission, done = None, status.reclaimable or None
    if status.queue is not None:
        parts = [
            (
                part.count,
                [(flavor, name, to_base(name, part.usage.get(name, 0))) for name, flavor in part.flavors.items()],
                part.domains,
            )
            for part in status.assignments
        ]
        admission = build_admission(catalog, workload.key, status.queue, ledger.shape_for(workload, done), parts)
    requests.adopt(ledger, workload, done, admission)


def build_admission(catalog: Catalog, key: str, queue: str, shape: Shape, parts: Iterable[Part]) -> Admission:
    resolved = []
    for count, usage, domains in parts:
        placed = (_topology_flavor(catalog, usage), domains) if domains and usage else None
        if placed:
            catalog.need_placer()
        resolved.append((count, usage, placed))
    return requests.build_admission(catalog.ledger, key, catalog.queue_named(queue), shape, resolved)


def _topology_flavor(catalog: Catalog, usage: Usage) -> str:
    """The flavor that has a topology or, since objects arrive in any order, one that may yet turn out to."""
    flavors = catalog.objects[ResourceFlavor]
    names = [flavor for flavor, _, _ in usage]
    return min(names, key=lambda name: 1 if name not in flavors else 0 if flavors[name].topology else 2)
