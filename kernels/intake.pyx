"""See intake.pxd."""

cimport cython

from shunter._kernels.fields cimport WorkloadFields, field, field_address, workload_fields
from shunter._kernels.lookahead cimport fetch_for_removal
from shunter._kernels.pending cimport AS_ITS_CLASS
from shunter._kernels.prefetch cimport prefetch, prefetch_lines

from shunter.model.workloads import Workload

cdef WorkloadFields at = workload_fields()
cdef object workload_type = Workload


cdef inline bint is_unannounced(Slot slot) noexcept:
    return slot.admission is not None and slot.details is not None and slot.details.unannounced


@cython.final
cdef class Intake:
    def __cinit__(self, Ledger ledger not None):
        self.ledger = ledger

    cdef bint submit(self, object workload) except -1:
        """Add or update a workload, or say no to a new one with a status, which has to be adopted."""
        prefetch_lines(<void*>workload, 3)
        prefetch_lines(field_address(workload, at.key), 2)
        self.route_newcomer()
        cdef str key = <str?>field(workload, at.key)
        self.ledger.table.keys.fetch_ahead(key)
        prefetch(field_address(workload, at.created))
        prefetch(field_address(workload, at.queue))
        self.flush()
        cdef Slot known = self.ledger.table.find(key)
        if known is not None:
            self.ledger.update(known, workload, known.reclaimed)
        elif field(workload, at.status) is None:
            if type(workload) is not workload_type:
                self.ledger.route_of(workload)  # A subclass may have skipped validation, and later is too late to fail.
            self.newcomer = self.ledger.open_slot(workload, None)
        else:
            return False
        return True

    cdef int depart(self, object key, bint finished) except -1:
        cdef int32_t i, index
        if isinstance(key, str):
            self.ledger.table.keys.fetch_ahead(key)
        if self.newcomer is not None:
            self.flush()
        if self.n_departures == DEPTH:
            self.remove_oldest()
        index = self.ledger.table.index_of(key)
        for i in range(self.n_departures, 0, -1):
            self.departures[i] = self.departures[i - 1]
        self.departures[0] = Departure(index, finished)
        self.n_departures += 1
        self.ledger.table.keys.remove(index)
        for i in range(self.n_departures):
            fetch_for_removal(self.ledger.table, self.departures[i].slot, i)
        return 0

    cdef int flush(self) except -1:
        """If it is interrupted, the next flush goes on."""
        cdef Slot slot = self.newcomer
        if slot is not None:
            self.route_newcomer()
            self.newcomer = None
            self.ledger.enqueue(slot, AS_ITS_CLASS)
        while self.n_departures:
            self.remove_oldest()
        return 0

    cdef int route_newcomer(self) except -1:
        if self.newcomer is not None and self.newcomer.route is None:
            self.ledger.table.join(self.newcomer, self.ledger.route_of(self.newcomer.workload))
        return 0

    cdef int remove_oldest(self) except -1:
        self.n_departures -= 1
        cdef Departure departure = self.departures[self.n_departures]
        cdef Slot slot = <Slot>self.ledger.table.slots[departure.slot]
        return self.ledger.remove(slot, departure.finished or not is_unannounced(slot))
