"""What a snapshot keeps of placement beside the workloads' own layouts: bookings, and the mix of requests."""

from msgspec.structs import replace

from shunter._core.catalog import Catalog
from shunter._kernels.cycle.bookings import book
from shunter._kernels.persist.records import SavedBooking, SavedStore
from shunter.model.workloads import PodSet

PodSets = tuple[PodSet, ...]


def with_placement(catalog: Catalog, record: SavedStore, table: dict[PodSets, int]) -> SavedStore:
    """Add to a record, and to its table of pod sets."""
    if (placer := catalog.placer) is None:
        return record
    bookings = []
    for key, (layout, evicted) in catalog.store.bookings.items():
        pod_sets = tuple(PodSet(each.kind.pod_set.requests) for each in layout.sets)
        sets = [
            (placer.names[each.flavor], tuple(each.domains().items()), layout.devices(each.set_index))
            for each in layout.sets
        ]
        bookings.append(SavedBooking(key, evicted, table.setdefault(pod_sets, len(table)), sets))
    return replace(record, bookings=bookings, mix=placer.mix and placer.mix.state())


def restore_placement(catalog: Catalog, record: SavedStore, table: list[PodSets]) -> None:
    for saved in record.bookings:
        placer = catalog.need_placer()
        sets = [(index, flavor, dict(domains), held) for index, (flavor, domains, held) in enumerate(saved.sets)]
        if saved.key in catalog.store.bookings or len(sets) != len(table[saved.pod_sets]):
            raise ValueError(f"the booking of {saved.key!r} is repeated or incomplete")
        book(
            catalog.store,
            saved.key,
            placer.load_layout(placer.compile_gang(table[saved.pod_sets]), sets),
            saved.evicted,
        )
    if record.mix is not None and catalog.placer is not None and catalog.placer.mix is not None:
        catalog.placer.mix.load(*record.mix)
