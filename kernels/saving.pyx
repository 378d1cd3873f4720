"""The kernels' state as the records of saved.py. restoring.pyx is the inverse."""

from cpython.bytes cimport PyBytes_AS_STRING
from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, int32_t

from shunter._kernels.admissions cimport Admission
from shunter._kernels.ledger cimport Ledger
from shunter._kernels.queues cimport Queue
from shunter._kernels.quota cimport Charge, QuotaNode, least
from shunter._kernels.shapes cimport Need
from shunter._kernels.workloads cimport NOWHERE, Details, Peers, Preemption, Slot, is_active, rounds_of

from shunter._kernels import saved
from shunter._kernels.ledger import submission_order


def save(Ledger ledger not None, list queues not None, list cohorts not None):
    """Return the SavedLedger, its workloads in the same order as its slots, and the table of pod sets."""
    cdef Saver saver = Saver()
    cdef Slot slot
    cdef QuotaNode cohort
    ledger.tree.refresh()
    ledger.pending.gather_wakes()
    saver.ledger = ledger
    slots = ledger.table.all_slots()
    gone = [slot.details.old_slice for slot in slots if slot.details is not None and slot.details.old_slice is not None]
    slots = sorted(slots + gone, key=submission_order)
    if gone:
        saver.positions = {slot: position for position, slot in enumerate(slots)}
    record = saved.SavedLedger(
        known(ledger.now),
        known(ledger.latest),
        ledger.cycles,
        [saver.slot(slot) for slot in slots],
        [saver.queue(queue) for queue in queues],
        [saved_preemption(preemption) for preemption in saver.preemptions],
        {cohort.name: cohort.wakes for cohort in cohorts if cohort.wakes},
        ledger.pending.wake_everyone,
        list(ledger.suspects),
        list(ledger.trimmed),
    )
    return record, [slot.workload for slot in slots], saver.pod_sets


cdef object known(double time):
    return None if time == -INFINITY else time


cdef object key_of(Slot slot):
    return None if slot is None or slot.index < 0 else slot.key


cdef object saved_preemption(Preemption preemption):
    return saved.SavedPreemption(
        preemption.queue.name,
        preemption.cycle,
        preemption.standing,
        key_of(preemption.preemptor),
        key_of(preemption.earlier_sticky),
    )


cdef class Saver:
    cdef Ledger ledger
    # Each maps a thing to its number in a table.
    cdef dict pod_sets
    cdef dict preemptions
    cdef dict positions
    cdef dict known_parts

    def __cinit__(self):
        self.pod_sets = {}
        self.preemptions = {}
        self.known_parts = {}

    cdef object slot(self, Slot slot):
        workload = slot.workload
        created = workload.created
        entered = None
        if slot.entered is not None:
            entered = "next cycle" if slot.entered is self.ledger.moment else slot.entered.time
        return saved.SavedSlot(
            "gone" if slot.index < 0 else None if slot.place == NOWHERE else "active" if is_active(slot) else "parked",
            None if slot.arrival.dated and slot.arrival.time == created else known(slot.arrival.time),
            slot.arrival.dated,
            None if slot.uid == (workload.uid or slot.key) else slot.uid,
            entered,
            self.admission(slot.admission),
            0 if slot.admission is None else slot.admitted_in,
            bool(slot.was_sticky),
            bool(slot.resizing),
            slot.priority if workload.priority is None else 0,
            None if slot.details is None else self.details(slot, slot.details),
        )

    cdef object details(self, Slot slot, Details details):
        cdef const int32_t* tried
        cdef Need* needs = slot.shape.needs
        progress = None
        if details.progress is not None:
            tried = <const int32_t*>PyBytes_AS_STRING(details.progress.tried)
            progress = saved.SavedProgress(
                [(needs[i].part, <str>needs[i].resource, tried[i]) for i in range(slot.shape.n_needs) if tried[i] >= 0],
                details.progress.generation,
                details.progress.cycle,
                details.progress.steps,
                details.progress.had_fit,
            )
        return saved.SavedDetails(
            progress,
            None if details.reclaimed is None else dict(details.reclaimed),
            known(details.not_before),
            details.failed_hosts,
            details.eviction_reason,
            None if details.preemption is None else self.preemptions.setdefault(
                details.preemption, len(self.preemptions)
            ),
            self.admission(details.claim),
            details.had_claim,
            self.admission(details.superseded),
            None if details.old_slice is None else self.positions[details.old_slice],
            details.repaired_hosts,
            details.unannounced,
            rounds_of(slot, self.ledger.calm),
        )

    cdef object admission(self, Admission admission):
        if admission is None:
            return None
        # Most admissions hold the same as many others, and charges and counts are one block.
        cdef char* block = <char*>admission.holding.charges
        holds = (admission.layout, block[:<char*>(admission.counts + admission.shape.n_parts) - block])
        parts = self.known_parts.get(holds)
        if parts is None:
            parts = self.known_parts[holds] = self.parts(admission)
        return saved.SavedAdmission(
            admission.home.name,
            self.pod_sets.setdefault(admission.shape.pod_sets, len(self.pod_sets)),
            parts,
            admission.holding.admitted_at,
            admission.holding.stopping,
            admission.revised,
        )

    cdef tuple parts(self, Admission admission):
        cdef Charge* charge
        cdef int32_t i
        usage = [[] for _ in admission.shape.pod_sets]
        for i in range(admission.holding.n_charges):
            charge = &admission.holding.charges[i]
            usage[charge.part].append(
                (<str>charge.account.flavor, <str>charge.account.resource, <long long>least(charge.amount, INT64_MAX))
            )
        parts = []
        for i in range(admission.shape.n_parts):
            domains = None if admission.layout is None else admission.layout.domains(i)
            parts.append(
                saved.SavedPart(admission.counts[i], tuple(usage[i]), tuple(domains.items()) if domains else None)
            )
        return tuple(parts)

    cdef object queue(self, Queue queue):
        cdef Peers peers
        hopeless = [
            saved.SavedClass(
                self.pod_sets.setdefault(peers.shape.pod_sets, len(self.pod_sets)), peers.shape.counts, peers.priority
            )
            for peers in self.ledger.pending.classes.of_queue(queue)
            if peers.hopeless
        ]
        return saved.SavedQueue(
            queue.name,
            queue.generation,
            None if queue.sticky < 0 else key_of(self.ledger.table.slots[queue.sticky]),
            hopeless,
            (queue.search_steps, queue.search_starts) if queue.search_epoch == self.ledger.epoch else None,
            queue.wakes,
            queue.admitted_total,
            queue.wait_total,
            queue.waits if any(queue.waits) else [],
            dict(queue.evicted_total),
            dict(queue.preemptions_total),
        )
