"""See bookings.pxd."""

from libc.stdint cimport int32_t

from shunter._kernels.base.placer cimport Layout
from shunter._kernels.cycle.cycle cimport Cycle
from shunter._kernels.cycle.outcomes cimport report
from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.attempts cimport AS_IT_IS, Attempt
from shunter._kernels.state.lifecycle cimport admit, evict
from shunter._kernels.state.trial cimport add_pods, rollback
from shunter._kernels.state.workloads cimport RUNNING, STOPPING, WAITING, Slot


cdef bint may_start(Slot slot) except -1:
    return slot.binding.open and slot.binding.queue.node.admitting and not (
        slot.held or slot.binding.barred or slot.shape.violations or slot.spec.replaces
    )


def movable(Store store not None):
    """The slots of the running workloads that would start again as they are, in order of submission."""
    cdef Slot slot
    return [
        slot for slot in store.in_order()
        if slot.phase == RUNNING and slot.admission.layout is not None and may_start(slot)
        and slot.admission.home is slot.binding.queue and slot.admission.shape.pod_sets == slot.shape.pod_sets
        and not (slot.failed_hosts or slot.resizing or slot.key in store.bookings)
    ]


def layout_of(Slot slot not None):
    return slot.admission.layout


def asks_for(Cycle cycle not None, Slot slot not None):
    """What a waiting workload would ask of the placer, if need be on idle nodes; nothing if it lacks quota."""
    cdef Store store = cycle.store
    cdef Attempt attempt = cycle.backfill.candidate
    cdef Slot other
    cdef int32_t i, mark = store.trial.size
    if slot.phase != WAITING or not may_start(slot) or slot.key in store.bookings:
        return []
    fits = cycle.backfill.fits(slot, AS_IT_IS)
    if not fits:
        for other in store.table.all_slots():
            if other.admission is not None:
                add_pods(store.trial, other.admission.layout, -1)
        fits = cycle.backfill.fits(slot, AS_IT_IS)
        rollback(store.trial, mark)
    asks = [(attempt.asks[i].set_index, attempt.asks[i].flavor, attempt.asks[i].count) for i in range(attempt.n_asks)]
    cycle.backfill.end()
    return asks if fits else []


def book(Store store not None, str key not None, Layout layout not None, tuple evicted not None):
    store.bookings[key] = (layout, evicted)
    store.trial.placer.occupy(layout)


def carry_out(Store store not None, str key not None, Layout layout not None, dict targets not None):
    """Evict the workloads in `targets`, and book their layouts there and the gang's."""
    cdef Decisions decisions = Decisions()
    cdef Slot slot
    book(store, key, layout, tuple(targets))
    for moved, target in targets.items():
        slot = store.slot(moved)
        evict(store, slot, "Consolidation", None)
        decisions.add_eviction(slot.key, slot.index, None, "Consolidation")
        book(store, slot.key, target, tuple(targets))
    store.touch()
    decisions.changed = True
    return decisions


cdef bint any_stopping(Store store, tuple keys) except -1:
    cdef Slot slot
    for key in keys:
        slot = store.table.find(key)
        if slot is not None and slot.phase == STOPPING:
            return True
    return False


cdef int redeem_bookings(Store store, Backfill backfill, Decisions decisions) except -1:
    cdef Slot slot
    cdef Layout layout
    cdef Admission admission
    cdef int32_t mark = store.trial.size
    for key, (layout, evicted) in list(store.bookings.items()):
        slot, admission = store.table.find(key), None
        if slot is not None and slot.phase == STOPPING:
            continue
        if slot is not None and slot.phase == WAITING and may_start(slot):
            if store.unready:
                continue
            add_pods(store.trial, layout, -1)
            if backfill.fits(slot, AS_IT_IS):
                admission = backfill.candidate.admission()
            rollback(store.trial, mark)
            backfill.end()
            if admission is None and any_stopping(store, evicted):
                continue
        del store.bookings[key]
        store.trial.placer.vacate(layout)
        store.waiting.wake(None)
        store.changes += 1
        if admission is not None:
            admit(store, slot, admission, False, None)
            report(slot, decisions)
    return store.waiting.apply_wakes()
