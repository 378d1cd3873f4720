"""See departures.pxd."""

cimport cython
from cpython.object cimport PyObject, PyTypeObject
from cpython.sequence cimport PySequence_Fast_ITEMS

from shunter._kernels.admissions cimport Admission
from shunter._kernels.fields cimport WorkloadFields, field_address, workload_fields
from shunter._kernels.prefetch cimport prefetch, prefetch_all
from shunter._kernels.running cimport Holding
from shunter._kernels.workloads cimport Slot, SlotTable

cdef WorkloadFields at = workload_fields()


@cython.final
cdef class Departures:
    def __cinit__(self, Ledger ledger not None):
        self.ledger = ledger

    cdef int add(self, object key, bint finished) except -1:
        cdef SlotTable table = self.ledger.table
        cdef int32_t index = table.index_of(key)
        if self.end == BATCH:
            self.flush()
        prefetch(PySequence_Fast_ITEMS(table.slots) + index)
        prefetch(&table.links[index])
        self.items[self.end] = Departure(index, finished)
        self.end += 1
        table.keys.remove(index)
        return 0

    cdef int flush(self) except -1:
        cdef Departure departure
        cdef Slot slot
        if self.end > 1:
            self.fetch_ahead()
        while self.first < self.end:
            departure = self.items[self.first]
            self.first += 1
            slot = <Slot>self.ledger.table.slots[departure.slot]
            self.ledger.remove(slot, departure.finished or not is_unannounced(slot))
        self.first = self.end = 0
        return 0

    cdef void fetch_ahead(self) noexcept:
        """Each pass asks for what the one before has brought within reach."""
        cdef SlotTable table = self.ledger.table
        cdef PyObject** slots = PySequence_Fast_ITEMS(table.slots)
        cdef Slot slot
        cdef int32_t i
        for i in range(self.first, self.end):
            prefetch_all(slots[self.items[i].slot], instance_size(Slot))
        for i in range(self.first, self.end):
            slot = <Slot>slots[self.items[i].slot]
            prefetch_all(<void*>slot.workload, at.status)
            prefetch_all(<void*>slot.admission, instance_size(Admission))
            prefetch(<void*>slot.route)
            prefetch(&table.links[table.links[slot.index].previous])
            prefetch(&table.links[table.links[slot.index].next])
        for i in range(self.first, self.end):
            slot = <Slot>slots[self.items[i].slot]
            prefetch(field_address(slot.workload, at.created))
            prefetch(field_address(slot.workload, at.queue))
            if slot.admission is None:
                prefetch(&table.index.position[slot.index])
                prefetch(<void*>slot.peers)
            else:
                prefetch(slot.admission.holding.charges)
                prefetch_all(slot.admission.holding.previous, sizeof(Holding))
                prefetch_all(slot.admission.holding.next, sizeof(Holding))
                prefetch(<void*>slot.admission.home)
                prefetch(&slot.admission.home.node.n_running)
                prefetch(&slot.admission.home.wakes)
                prefetch(&slot.admission.home.roster)
        for i in range(self.first, self.end):
            slot = <Slot>slots[self.items[i].slot]
            if slot.admission is not None and slot.admission.holding.n_charges:
                prefetch_all(slot.admission.holding.charges.account, 96)


cdef inline Py_ssize_t instance_size(type kind) noexcept:
    return (<PyTypeObject*>kind).tp_basicsize


cdef inline bint is_unannounced(Slot slot) noexcept:
    return slot.admission is not None and slot.details is not None and slot.details.unannounced
