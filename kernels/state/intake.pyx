"""See intake.pxd."""

cimport cython
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS

from shunter._kernels.base.prefetch cimport prefetch, prefetch_lines
from shunter._kernels.state.edits cimport update
from shunter._kernels.state.fields cimport WorkloadFields, field, field_address, workload_fields
from shunter._kernels.state.lifecycle cimport enqueue, finish, forget
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.running cimport Holding
from shunter._kernels.state.waiting cimport AS_ITS_CLASS
from shunter._kernels.state.workloads cimport SlotTable

from shunter.model.workloads import Workload

cdef WorkloadFields at = workload_fields()
cdef object workload_type = Workload


cdef inline bint is_unannounced(Slot slot) noexcept:
    return slot.admission is not None and slot.details is not None and slot.details.unannounced


cdef void fetch_for_removal(SlotTable table, int32_t index, int stage) noexcept:
    """Follow one more pointer from a departing slot to its accounts: each stage reads what the last asked for.

    Objects are held as addresses, since counting a reference would wait for a line that may not be there.
    """
    if stage == 0:
        prefetch(PySequence_Fast_ITEMS(table.slots) + index)
        prefetch(&table.links[index])
        return
    cdef PyObject* slot = PyList_GET_ITEM(table.slots, index)
    if stage == 1:
        prefetch_lines(slot, 3)
    elif stage == 2:
        prefetch_lines(<PyObject*>(<Slot>slot).spec, 3)
        prefetch_lines(<PyObject*>(<Slot>slot).binding, 2)
        prefetch_lines(<PyObject*>(<Slot>slot).admission, 4)
    elif stage == 3:
        prefetch(field_address((<Slot>slot).spec, at.created))
        prefetch(field_address((<Slot>slot).spec, at.queue))
    if stage < 3 or (<Slot>slot).admission is None:
        return
    cdef Holding* holding = &(<Slot>slot).admission.holding
    cdef PyObject* queue = <PyObject*>(<Slot>slot).admission.home
    if stage == 3:
        prefetch(holding.charges)
        prefetch(queue)
        prefetch(&(<Queue>queue).node.n_running)
        prefetch(&(<Queue>queue).wakes)
        prefetch(&(<Queue>queue).running)
    elif holding.n_charges:
        prefetch_lines(holding.charges.account, 2)


@cython.final
cdef class Intake:
    def __cinit__(self, Store store not None):
        self.store = store

    cdef bint submit(self, object workload) except -1:
        """Add or update a workload, or say no to a new one with a status, which has to be adopted."""
        prefetch_lines(<void*>workload, 3)
        prefetch_lines(field_address(workload, at.key), 2)
        self.bind_newcomer()
        cdef str key = <str?>field(workload, at.key)
        self.store.table.keys.fetch_ahead(key)
        prefetch(field_address(workload, at.created))
        prefetch(field_address(workload, at.queue))
        self.flush()
        cdef Slot known = self.store.table.find(key)
        if known is not None:
            update(self.store, known, workload, known.reclaimed)
        elif field(workload, at.status) is None:
            if type(workload) is not workload_type:
                self.store.binding_of(workload)  # A subclass may have skipped validation; later is too late to fail.
            self.newcomer = self.store.open_slot(workload, None)
        else:
            return False
        return True

    cdef int depart(self, object key, bint finished) except -1:
        if isinstance(key, str):
            self.store.table.keys.fetch_ahead(key)
        if self.newcomer is not None:
            self.flush()
        if self.n_departures == DEPTH:
            self.remove_oldest()
        cdef int32_t index = self.store.table.index_of(key)
        self.store.table.keys.remove(index)
        return self.add_departure(index, finished)

    cdef int add_departure(self, int32_t index, bint finished) except -1:
        """Of a slot whose key has been removed."""
        cdef int32_t i
        if self.n_departures == DEPTH:
            self.remove_oldest()
        for i in range(self.n_departures, 0, -1):
            self.departures[i] = self.departures[i - 1]
        self.departures[0] = Departure(index, finished)
        self.n_departures += 1
        for i in range(self.n_departures):
            fetch_for_removal(self.store.table, self.departures[i].slot, i)
        return 0

    cdef int flush(self) except -1:
        """If it is interrupted, the next flush goes on."""
        cdef Slot slot = self.newcomer
        if slot is not None:
            self.bind_newcomer()
            self.newcomer = None
            enqueue(self.store, slot, AS_ITS_CLASS)
        while self.n_departures:
            self.remove_oldest()
        return 0

    cdef int bind_newcomer(self) except -1:
        if self.newcomer is not None and self.newcomer.binding is None:
            self.store.table.join(self.newcomer, self.store.binding_of(self.newcomer.spec))
        return 0

    cdef int remove_oldest(self) except -1:
        self.n_departures -= 1
        cdef Departure departure = self.departures[self.n_departures]
        cdef Slot slot = <Slot>self.store.table.slots[departure.slot]
        return finish(self.store, slot) if departure.finished else forget(self.store, slot, not is_unannounced(slot))
