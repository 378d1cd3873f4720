"""What a host reports or asks for between cycles, beyond submit, finish, release and edits."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from shunter._kernels.base.placer cimport Layout
from shunter._kernels.quota.tree cimport Charge, all_available
from shunter._kernels.state cimport lifecycle
from shunter._kernels.state.admissions cimport Admission, Decisions, new_admission
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.shapes cimport Shape
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.waiting cimport ACTIVE, AS_ITS_CLASS
from shunter._kernels.state.workloads cimport (
    NO_LONGER_READY, READY, STOPPING, Details, Slot, Supervision, details_of, is_holding, is_supervised, supervise,
    waits_in,
)

from shunter._kernels.state.workloads import submission_order
from shunter.errors import StateError


def build_admission(Store store not None, str key not None, Queue queue not None, Shape shape not None, list held):
    """`held` has each pod set's count, its (flavor, resource, base units), and its (flavor, domains, devices)."""
    if len(held) != shape.n_sets:
        raise ValueError(f"{len(held)} assignments for {shape.n_sets} pod sets")
    cdef Admission admission = new_admission(key, queue, shape, sum([len(usage) for _, usage, _ in held]))
    cdef Charge* charge = admission.holding.charges
    cdef int32_t index
    cdef int64_t amount
    for index, (count, usage, _) in enumerate(held):
        admission.counts[index] = count
        for flavor, resource, amount in usage:
            charge.account, charge.amount, charge.set_index = queue.account(flavor, resource), amount, index
            charge.need = shape.need_of(index, resource)
            charge += 1
    admission.sealed()
    placed = [(index, *each[2]) for index, each in enumerate(held) if each[2] is not None]
    if placed:
        admission.set_layout(store.trial.placer.load_layout(shape.gang_for(store.trial.placer), placed))
    return admission


def adopt(Store store not None, workload, status, reclaimed, Admission admission):
    """Enter a new workload that has a status: holding `admission`, or else waiting."""
    cdef Slot slot = store.new_slot(workload, reclaimed)
    cdef bint in_supervised_queue = admission is not None and admission.home.supervised
    if is_supervised(slot) or in_supervised_queue or store.rules.controllers or has_history(status):
        take_over_history(store, slot, status)
    if status.requeued_at is not None:
        slot.arrival.time, slot.arrival.dated = status.requeued_at, True
    if admission is None:
        if status.not_before is not None:
            details_of(slot).not_before = status.not_before
        return lifecycle.enqueue(store, slot, AS_ITS_CLASS)
    if status.admitted_at is not None:
        store.latest = max(store.latest, status.admitted_at)
    admission.holding.admitted_at = max(store.latest, 0) if status.admitted_at is None else status.admitted_at
    admission.holding.stopping = status.evicted
    slot.admitted_in = -1
    unannounced = slot.binding.namespace is not None and slot.binding.open
    details_of(slot).unannounced = unannounced and not store.rules.wake_on_delete
    if admission.layout is not None:
        slot.details.failed_hosts = tuple([host for host in status.unhealthy_nodes if admission.layout.uses_host(host)])
    if is_supervised(slot):
        if status.started_at is not None and not status.reserved:
            admission.delay = max(status.started_at - admission.holding.admitted_at, 0)
        if status.backoff and status.evicted and status.not_before is not None:
            slot.details.not_before = status.not_before
        store.to_review[slot.key] = slot  # Not at once, since the objects that it names may be yet to come.
    lifecycle.adopt(store, slot, admission.scaled(slot.shape.counts), status.reserved)


cdef bint has_history(status) except -1:
    return bool(
        status.reserved or status.checks or status.timeouts or status.run_seconds or status.backoff
        or status.deactivated or status.ready is not None
    )


cdef int take_over_history(Store store, Slot slot, status) except -1:
    cdef Supervision supervision = supervise(slot)
    supervision.checks = dict(status.checks) or None
    supervision.selectors = {"": status.node_selectors} if status.node_selectors else None
    supervision.timeouts, supervision.run_seconds = min(status.timeouts, 2**31 - 2), status.run_seconds
    supervision.backoff, supervision.deactivated = status.backoff, status.deactivated
    supervision.first_arrival, supervision.requeued = slot.arrival, status.requeued_at is not None
    if status.queue is None:
        return 0
    supervision.was_reserved = status.reserved
    supervision.retry_at = INFINITY if status.retry_at is None or status.evicted else status.retry_at
    started_at = status.admitted_at if status.started_at is None else status.started_at
    if started_at is not None and not status.reserved:
        supervision.started_at = started_at
    if status.ready is not None and not status.reserved:
        supervision.readiness = READY if status.ready else NO_LONGER_READY
        supervision.ready_changed_at = store.clock() if status.ready_changed_at is None else status.ready_changed_at
    return 0


cdef int require(bint condition, Slot slot, str otherwise) except -1:
    if not condition:
        raise StateError(f"workload {slot.key!r} is {slot.state}, not {otherwise}")
    return 0


def evict(Store store not None, Slot slot not None, double not_before):
    if slot.phase != STOPPING:
        require(is_holding(slot), slot, "running, so it can't be evicted")
        lifecycle.evict(store, slot, "Requested", None)
    slot.details.not_before = max(slot.details.not_before, not_before)
    if not_before > store.now and is_supervised(slot):
        slot.details.supervision.backoff = False  # Deactivation would end that, and the host's delay with it.
    store.touch()


def fail_host(Store store not None, str host not None, tuple device=None):
    """Queue the workloads on a host for repair, and evict those that already lack another. O(those).

    With `device`, a resource and an index, only those that have it.
    """
    cdef Decisions decisions = Decisions()
    cdef Slot slot
    cdef Layout layout
    cdef list struck = [], booked = [booking[0] for booking in store.bookings.values()]
    for layout in store.trial.placer.layouts_on(host) if store.trial.placer is not None else ():
        if layout not in booked and (device is None or layout.uses_device(host, *device)):
            struck.append(store.table.slots[layout.owner])
    for slot in sorted(struck, key=submission_order):
        lifecycle.lose_host(store, slot, host)
        if slot.phase != STOPPING:
            decisions.changed = True
            if len(slot.details.failed_hosts) > 1 and not store.rules.repair_many_nodes:
                lifecycle.evict(store, slot, "NodeFailures", None)
                decisions.add_eviction(slot.key, slot.index, None, "NodeFailures")
    return decisions


def undo_eviction(Store store not None, Slot slot not None):
    require(slot.phase == STOPPING, slot, "being evicted, so its eviction can't have failed")
    lifecycle.resume(store, slot)


def undo_admission(Store store not None, Slot slot not None):
    require(is_holding(slot), slot, "running, so its admission can't have failed")
    cdef Details details = details_of(slot)
    if details.repaired_hosts is not None:
        return lifecycle.undo_repair(store, slot)
    cdef bint at_once = slot.admitted_in == store.cycles and not slot.admission.delay
    cdef Admission failed = slot.admission, old = details.superseded
    cdef Slot old_slice = details.old_slice
    failed_hosts = details.failed_hosts
    lifecycle.revoke(store, slot)
    if old is not None and (at_once or has_room_again(store, old)):
        if old_slice is None:
            details.failed_hosts = tuple([host for host in failed_hosts if old.layout and old.layout.uses_host(host)])
            lifecycle.reinstate(store, slot, old.scaled(slot.shape.counts), at_once)
        else:
            lifecycle.reinstate(store, old_slice, old, at_once)
    if slot.admission is None:
        lifecycle.start_over(store, slot)
    lifecycle.enqueue(store, slot, ACTIVE)
    if waits_in(slot, failed.home):
        if slot.was_sticky and failed.home.sticky < 0:
            failed.home.sticky = slot.index
        if details.had_claim and would_serve(failed, slot.shape):
            lifecycle.stake_claim(store, slot, failed)


cdef bint would_serve(Admission admission, Shape shape) except -1:
    """Whether a workload of that shape could start on these terms. Equal shapes need not be one object."""
    cdef int32_t i
    if admission.shape.pod_sets != shape.pod_sets:
        return False
    for i in range(shape.n_sets):
        if not min(shape.sets[i].min_count, shape.sets[i].count) <= admission.counts[i] <= shape.sets[i].count:
            return False
    return True


cdef bint has_room_again(Store store, Admission old) except -1:
    return all_available(old.holding.charges, old.holding.n_charges) and (
        old.layout is None or store.trial.placer.has_room(old.layout, None)
    )
