"""See intake.pxd."""

cimport cython

from shunter._kernels.fields cimport WorkloadFields, field, field_address, workload_fields
from shunter._kernels.lookahead cimport fetch_for_entering, fetch_for_removal
from shunter._kernels.pending cimport AS_ITS_CLASS
from shunter._kernels.prefetch cimport prefetch
from shunter._kernels.workloads cimport Slot

cdef WorkloadFields at = workload_fields()


cdef inline bint is_unannounced(Slot slot) noexcept:
    return slot.admission is not None and slot.details is not None and slot.details.unannounced


@cython.final
cdef class Intake:
    def __cinit__(self, Ledger ledger not None):
        self.ledger = ledger

    cdef bint submit(self, object workload) except -1:
        """Add or update a workload, or flush and say no to a new one with a status, which has to be adopted."""
        prefetch(field_address(workload, at.created))
        prefetch(field_address(workload, at.queue))
        cdef Slot slot = self.ledger.table.find(field(workload, at.key))
        cdef bint plain = slot is None and field(workload, at.status) is None
        if self.end == BATCH or not plain:
            self.flush()
        if plain:
            self.notices[self.end] = Notice(self.ledger.open_slot(workload, None).index, SUBMITTED)
            self.end += 1
        elif slot is not None:
            self.ledger.update(slot, workload, slot.reclaimed)
        return plain or slot is not None

    cdef int depart(self, object key, Event event) except -1:
        cdef int32_t index = self.ledger.table.index_of(key)
        if self.end == BATCH:
            self.flush()
        self.notices[self.end] = Notice(index, event)
        self.end += 1
        self.ledger.table.keys.remove(index)
        return 0

    cdef int flush(self) except -1:
        """If it is interrupted, the next flush goes on."""
        cdef Ledger ledger = self.ledger
        cdef Notice notice
        cdef Slot slot
        self.prepare()
        while self.first < self.end:
            notice = self.notices[self.first]
            self.first += 1
            slot = <Slot>ledger.table.slots[notice.slot]
            if notice.event == SUBMITTED:
                ledger.enqueue(slot, AS_ITS_CLASS)
            else:
                ledger.remove(slot, notice.event == FINISHED or not is_unannounced(slot))
        self.first = self.end = 0
        return 0

    cdef int prepare(self) except -1:
        """Find the newcomers' routes, and start loading what all will touch."""
        cdef Ledger ledger = self.ledger
        cdef int32_t[BATCH] entering, leaving
        cdef int32_t i, n_entering = 0, n_leaving = 0
        cdef Slot slot
        for i in range(self.first, self.end):
            if self.notices[i].event != SUBMITTED:
                leaving[n_leaving] = self.notices[i].slot
                n_leaving += 1
                continue
            slot = <Slot>ledger.table.slots[self.notices[i].slot]
            if slot.route is None:
                ledger.table.join(slot, ledger.route_of(slot.workload))
            entering[n_entering] = slot.index
            n_entering += 1
        if n_entering > 1:
            fetch_for_entering(ledger.pending, entering, n_entering)
        if n_leaving > 1:
            fetch_for_removal(ledger.table, leaving, n_leaving)
        return 0
