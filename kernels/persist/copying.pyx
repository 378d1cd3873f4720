"""Copying the plain workloads of one store into another, with no record in between. A fork's others go by records."""

from cpython.object cimport PyObject
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from shunter._kernels.base.prefetch cimport prefetch_lines
from shunter._kernels.quota.tree cimport Account, Charge
from shunter._kernels.state.admissions cimport Admission, new_admission
from shunter._kernels.state.lifecycle cimport adopt, enqueue
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.shapes cimport Shape
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.waiting cimport ACTIVE, PARKED
from shunter._kernels.state.workloads cimport QueueBinding, Slot, is_active, is_plain, set_shape


cdef class Copier:
    cdef Store source
    cdef Store target
    cdef object queue_named
    cdef dict twins  # of the source's queues, bindings and shapes

    def __cinit__(self, Store source not None, Store target not None, queue_named):
        self.source, self.target, self.queue_named, self.twins = source, target, queue_named, {}

    def copy(self):
        """O(workloads)."""
        cdef list slots = self.source.table.slots
        cdef Py_ssize_t i
        self.target.table.keys.expect(self.source.table.keys.size)
        for i in range(len(slots)):
            if i + 16 < len(slots):
                prefetch_lines(<PyObject*>slots[i + 16], 3)
                if slots[i + 8] is not None:
                    prefetch_lines(<PyObject*>(<Slot>slots[i + 8]).key, 1)
                    prefetch_lines(<PyObject*>(<Slot>slots[i + 8]).spec, 1)
                if slots[i + 2] is not None:
                    self.target.table.keys.fetch_ahead((<Slot>slots[i + 2]).key)
            if slots[i] is not None and is_plain(<Slot>slots[i]):
                self.add(<Slot>slots[i])

    cdef int add(self, Slot original) except -1:
        cdef Store store = self.target
        cdef Slot slot = Slot.__new__(Slot)
        slot.key, slot.spec, slot.uid, slot.arrival = original.key, original.spec, original.uid, original.arrival
        slot.runtime, slot.admitted_in, slot.priority = original.runtime, original.admitted_in, original.priority
        slot.held, slot.was_sticky = original.held, original.was_sticky
        slot.is_slice, slot.resizing, slot.is_row = original.is_slice, original.resizing, original.is_row
        slot.entered = original.entered
        if slot.entered is not None and slot.entered is self.source.moment:
            slot.entered = store.next_moment()
        binding = self.twins.get(original.binding)
        if binding is None:
            binding = self.twins[original.binding] = store.binding_of(slot.spec)
        store.table.add(slot)
        store.table.join(slot, <QueueBinding>binding)
        set_shape(slot, self.shape(original.shape))
        if self.source.by_priority_class:
            store.index_priority_class(slot, 1)
        if original.admission is not None:
            adopt(store, slot, self.admission(original.admission), False)
        return enqueue(store, slot, ACTIVE if is_active(original) else PARKED)

    cdef Shape shape(self, Shape original):
        shape = self.twins.get(original)
        if shape is None:
            shape = self.twins[original] = self.target.shapes.take_copy(original)
            (<Shape>shape).users += 1  # so that none is swept before its workloads have come
        return <Shape>shape

    cdef Admission admission(self, Admission original):
        cdef Queue home = self.twins.get(original.home)
        cdef Account* account
        cdef int32_t i
        if home is None:
            home = self.twins[original.home] = self.queue_named(original.home.name)
            for i in range(original.home.node.n_accounts):
                account = original.home.node.accounts[i]
                account.twin = home.account(<str>account.flavor, <str>account.resource)
        cdef Admission copy = new_admission(original.key, home, self.shape(original.shape), original.holding.n_charges)
        memcpy(copy.holding.charges, original.holding.charges, original.holding.n_charges * sizeof(Charge))
        memcpy(copy.counts, original.counts, original.shape.n_sets * sizeof(int32_t))
        for i in range(copy.holding.n_charges):
            copy.holding.charges[i].account = copy.holding.charges[i].account.twin
        copy.holding.admitted_at, copy.revised = original.holding.admitted_at, original.revised
        return copy.sealed()

    def finish(self):
        for twin in self.twins.values():
            if isinstance(twin, Shape):
                (<Shape>twin).users -= 1
        self.target.next_order = self.source.next_order
