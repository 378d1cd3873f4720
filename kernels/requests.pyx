"""The state changes that a host asks for between cycles, beyond submit, finish and release."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from shunter._kernels.admissions cimport Admission, new_admission
from shunter._kernels.attempts cimport Attempt
from shunter._kernels.claims cimport stake_claim
from shunter._kernels.ledger cimport Ledger, reason_to_stop, set_shape, tally, wait_of
from shunter._kernels.pending cimport ACTIVE, AS_ITS_CLASS
from shunter._kernels.placer cimport Ask
from shunter._kernels.queues cimport Queue
from shunter._kernels.quota cimport Charge, all_available
from shunter._kernels.repairs cimport topology_flavor
from shunter._kernels.shapes cimport Shape
from shunter._kernels.workloads cimport IN_CLASS, Details, Preemption, Route, Slot, details_of, is_active

from shunter.errors import StateError


def build_admission(Ledger ledger not None, str key not None, Queue queue not None, Shape shape not None, list parts):
    """`parts` has each pod set's count, its (flavor, resource, base units), and its (flavor, domains) or None."""
    if len(parts) != shape.n_parts:
        raise ValueError(f"{len(parts)} assignments for {shape.n_parts} pod sets")
    cdef Admission admission = new_admission(key, queue, shape, sum([len(part[1]) for part in parts]))
    cdef Charge* charge = admission.holding.charges
    cdef int32_t index
    cdef int64_t amount
    for index, (count, usage, _) in enumerate(parts):
        admission.counts[index] = count
        for flavor, resource, amount in usage:
            charge.account, charge.amount, charge.part = queue.account(flavor, resource), amount, index
            charge.need = shape.need_of(index, resource)
            charge += 1
    placed = [(index, *part[2]) for index, part in enumerate(parts) if part[2] is not None]
    if placed:
        if shape.gang is None:
            shape.gang = ledger.placer.compile_gang(shape.pod_sets)
        admission.set_layout(ledger.placer.load_layout(shape.gang, placed))
    return admission


def adopt(Ledger ledger not None, workload, reclaimed, Admission admission):
    """Enter a new workload that has a status: running with `admission`, or else waiting."""
    status = workload.status
    cdef Slot slot = ledger.new_slot(workload, reclaimed)
    if status.requeued_at is not None:
        slot.arrival.time, slot.arrival.dated = status.requeued_at, True
    if admission is None:
        if status.not_before is not None:
            details_of(slot).not_before = status.not_before
        return ledger.enqueue(slot, AS_ITS_CLASS)
    if status.admitted_at is not None:
        ledger.latest = max(ledger.latest, status.admitted_at)
    admission.holding.admitted_at = max(ledger.latest, 0) if status.admitted_at is None else status.admitted_at
    admission.holding.stopping = status.evicted
    slot.admitted_in = -1
    ledger.hold(slot, admission.scaled(slot.shape.counts), False)
    unannounced = slot.route.namespace is not None and slot.route.open
    details_of(slot).unannounced = unannounced and not ledger.rules.wake_on_delete
    if admission.layout is not None:
        slot.details.failed_hosts = tuple([host for host in status.unhealthy_nodes if admission.layout.uses_host(host)])
    watch(ledger, slot)


cdef int watch(Ledger ledger, Slot slot) except -1:
    """Have the next cycle see to a running workload that has lost a node or has a reason to stop."""
    if not slot.admission.holding.stopping:
        if slot.failed_hosts:
            ledger.repairs[slot.key] = slot
        if reason_to_stop(slot) is not None:
            ledger.suspects[slot.key] = slot
    return 0


cdef int require(Slot slot, str state, str otherwise) except -1:
    if slot.state != state:
        raise StateError(f"workload {slot.key!r} is {slot.state}, not {otherwise}")
    return 0


def evict(Ledger ledger not None, Slot slot not None, double not_before):
    if slot.state != "stopping":
        require(slot, "running", "running, so it can't be evicted")
        ledger.evict(slot, "Requested", None)
    slot.details.not_before = max(slot.details.not_before, not_before)
    ledger.touch()


def undo_eviction(Ledger ledger not None, Slot slot not None):
    require(slot, "stopping", "being evicted, so its eviction can't have failed")
    cdef Details details = slot.details
    cdef Preemption preemption = details.preemption
    cdef Queue home = slot.admission.home
    ledger.set_stopping(slot, False)
    if details.eviction_reason is not None:
        tally(home.evicted_total, details.eviction_reason if preemption is None else "Preempted", -1)
    if preemption is not None:
        tally(preemption.queue.preemptions_total, details.eviction_reason, -1)
        if preemption.cycle == ledger.cycles:
            home.generation -= 1
        retry_preemptor(ledger, preemption)
    details.preemption = details.eviction_reason = None
    details.not_before = -INFINITY
    if slot.resizing:
        ledger.enqueue(slot, ACTIVE)
    watch(ledger, slot)
    ledger.touch()


cdef inline bint waits_in(Slot slot, Queue queue) noexcept:
    return slot is not None and slot.place == IN_CLASS and slot.route.queue is queue


cdef int retry_preemptor(Ledger ledger, Preemption preemption) except -1:
    """Kueue used to leave it parked until some unrelated event (its PR 7665)."""
    cdef Slot preemptor = preemption.preemptor
    cdef Queue queue = preemption.queue
    preemption.standing -= 1
    if preemptor is None or preemptor.place != IN_CLASS:
        return 0
    if not preemption.standing and queue.sticky == preemptor.index:
        queue.sticky = preemption.earlier_sticky.index if waits_in(preemption.earlier_sticky, queue) else -1
    if not is_active(preemptor):
        ledger.pending.move(preemptor, ACTIVE)
    return 0


def undo_admission(Ledger ledger not None, Slot slot not None):
    require(slot, "running", "running, so its admission can't have failed")
    cdef Details details = details_of(slot)
    cdef bint at_once = slot.admitted_in == ledger.cycles
    cdef Admission failed = ledger.let_go(slot)
    cdef Admission old = details.superseded
    cdef Slot old_slice = details.old_slice
    cdef Queue queue = failed.home
    repaired_hosts = details.repaired_hosts
    details.superseded = details.old_slice = details.repaired_hosts = None
    ledger.repairs.pop(slot.key, None)
    ledger.touch()
    if not at_once:
        ledger.pending.wake(queue)  # Others may have been parked for its sake since.
    if repaired_hosts is not None:
        ledger.hold(slot, old.scaled(slot.shape.counts), False)
        details.failed_hosts = repaired_hosts + details.failed_hosts
        return watch(ledger, slot)
    if not failed.revised and slot.admitted_in >= 0:
        queue.count_admission(wait_of(slot, failed), -1)
    failed_hosts, details.failed_hosts = details.failed_hosts, ()
    ledger.pending.leave(slot)
    slot.resizing = False
    if old is not None and (at_once or has_room_again(ledger, old)):
        if at_once:
            ledger.pending.cancel_wake(queue)
        if old_slice is None:
            ledger.hold(slot, old.scaled(slot.shape.counts), False)
            details.failed_hosts = tuple([host for host in failed_hosts if old.layout and old.layout.uses_host(host)])
            slot.resizing = True
            watch(ledger, slot)
        elif ledger.table.find(old_slice.key) is None:
            revive(ledger, old_slice, old)
    ledger.enqueue(slot, ACTIVE)
    if waits_in(slot, queue):
        if slot.was_sticky and queue.sticky < 0:
            queue.sticky = slot.index
        if details.had_claim and would_serve(failed, slot.shape):
            stake_claim(ledger, slot, failed)


cdef bint would_serve(Admission admission, Shape shape) except -1:
    """Whether a workload of that shape could start on these terms. Equal shapes need not be one object."""
    cdef int32_t i
    if admission.shape.pod_sets != shape.pod_sets:
        return False
    for i in range(shape.n_parts):
        if not min(shape.parts[i].min_count, shape.parts[i].count) <= admission.counts[i] <= shape.parts[i].count:
            return False
    return True


cdef bint has_room_again(Ledger ledger, Admission old) except -1:
    ledger.tree.refresh()
    return all_available(old.holding.charges, old.holding.n_charges) and (
        old.layout is None or ledger.placer.has_room(old.layout, None)
    )


cdef int revive(Ledger ledger, Slot slot, Admission admission) except -1:
    cdef Route route = ledger.route_of(slot.workload)
    cdef Shape shape = ledger.shape_for(slot.workload, slot.reclaimed)
    ledger.table.add(slot)
    ledger.table.join(slot, route)
    slot.shape = None
    set_shape(slot, shape)
    ledger.hold(slot, admission, False)
    if slot.resizing:
        ledger.enqueue(slot, ACTIVE)
    return watch(ledger, slot)


def resize(Ledger ledger not None, Slot slot not None, workload):
    """Give a workload other pod counts. A running one shrinks at once, and grows when a cycle finds room."""
    if slot.admission is None:
        return ledger.update(slot, workload, slot.reclaimed)
    cdef Admission before = slot.admission
    cdef Shape shape = ledger.shape_for(workload, slot.reclaimed)
    cdef list counts = shape.counts
    ledger.dequeue(slot)
    slot.resizing = True  # lifts the ban on growth
    ledger.update(slot, workload, slot.reclaimed)
    if not any([count > before.counts[part] for part, count in enumerate(counts)]):
        ledger.dequeue(slot)
        slot.resizing = False
    if slot.admission is not before:
        slot.admission.revised = True
        if before.layout is not None and not slot.failed_hosts:
            trim(ledger, slot)
        ledger.trimmed[slot.key] = slot


cdef int trim(Ledger ledger, Slot slot) except -1:
    """Give back the nodes of the pods that a running workload no longer has."""
    cdef Admission admission = slot.admission
    cdef Attempt attempt = Attempt()
    cdef int32_t part
    attempt.begin(slot, admission.home, ledger.placer)
    attempt.shape = admission.shape  # A LimitRange may have changed the slot's since the pods started.
    attempt.old, attempt.keeps_nodes = admission, True
    for part in range(admission.shape.n_parts):
        if admission.counts[part] and admission.layout.domains(part):
            flavor = topology_flavor(admission, part)
            if flavor is None:
                return 0
            attempt.asks[attempt.n_asks] = Ask(part, flavor.placer_id, admission.counts[part])
            attempt.n_asks += 1
    layout = attempt.place(False) if attempt.n_asks else None
    if layout is not None or not attempt.n_asks:
        ledger.let_go(slot)
        admission.set_layout(layout)
        ledger.hold(slot, admission, False)
    return 0
