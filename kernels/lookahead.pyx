"""See lookahead.pxd.

Objects are held as addresses and cast where they are read, since counting references would dirty their lines.
"""

from cpython.object cimport PyObject, PyTypeObject
from cpython.sequence cimport PySequence_Fast_ITEMS

from shunter._kernels.admissions cimport Admission
from shunter._kernels.attempts cimport Attempt
from shunter._kernels.fields cimport WorkloadFields, field_address, workload_fields
from shunter._kernels.heap cimport Entry, Heap
from shunter._kernels.prefetch cimport CACHE_LINE
from shunter._kernels.queues cimport Queue
from shunter._kernels.quota cimport Account
from shunter._kernels.running cimport Holding
from shunter._kernels.workloads cimport Peers, Slot

from shunter.model.workloads import Workload


cdef extern from *:
    """
    #define shunter_load(address) ((void)*(const volatile char*)(address))
    """
    # A real load, so the address must be valid. Processors drop prefetches that come in bursts.
    void load "shunter_load"(const void* address) noexcept


cdef WorkloadFields at = workload_fields()
cdef Py_ssize_t WORKLOAD_SIZE = (<PyTypeObject*>Workload).tp_basicsize
cdef Py_ssize_t ADMISSION_SIZE = (<PyTypeObject*>Admission).tp_basicsize
cdef Py_ssize_t ATTEMPT_SIZE = (<PyTypeObject*>Attempt).tp_basicsize
cdef Py_ssize_t PEERS_SIZE = (<PyTypeObject*>Peers).tp_basicsize
cdef Py_ssize_t QUEUE_SIZE = (<PyTypeObject*>Queue).tp_basicsize - 16 * 8
cdef Py_ssize_t SLOT_SIZE = (<PyTypeObject*>Slot).tp_basicsize


cdef inline void load_all(const void* start, Py_ssize_t size) noexcept:
    cdef Py_ssize_t offset = 0
    while offset < size - 1:
        load(<const char*>start + offset)
        offset += CACHE_LINE
    load(<const char*>start + size - 1)


cdef inline Heap* active_heap(PyObject* peers) noexcept:
    return &(<Peers>peers).heaps[(<Peers>peers).active_side]


cdef void fetch_for_entering(Pending pending, const int32_t* slots, int32_t size) noexcept:
    cdef PyObject** table = PySequence_Fast_ITEMS(pending.table.slots)
    cdef PyObject** classes = PySequence_Fast_ITEMS(pending.classes.peers)
    cdef PyObject* found[BATCH]
    cdef PyObject* queue
    cdef Heap* heap
    cdef int32_t i, index, side, n_found = 0
    for i in range(size):
        queue = <PyObject*>(<Slot>table[slots[i]]).route.queue
        if queue != <PyObject*>None:
            load(queue)
            load(&(<Queue>queue).policy)
            load_all(&(<Queue>queue).contenders, 64)
    for i in range(size):
        queue = <PyObject*>(<Slot>table[slots[i]]).route.queue
        index = pending.classes.find(<Queue>queue, pending.class_key(<Slot>table[slots[i]], False))
        if index >= 0:
            found[n_found] = classes[index]
            n_found += 1
    for i in range(n_found):
        load_all(found[i], PEERS_SIZE)
    for i in range(n_found):
        for side in range(2):
            heap = &(<Peers>found[i]).heaps[side]
            if heap.size:
                load(&heap.entries[heap.size - 1])
                load(&heap.entries[heap.size // 4])


cdef void fetch_for_removal(SlotTable table, const int32_t* slots, int32_t size) noexcept:
    cdef PyObject** all_slots = PySequence_Fast_ITEMS(table.slots)
    cdef PyObject* admissions[BATCH]
    cdef PyObject* workloads[BATCH]
    cdef PyObject* slot
    cdef Holding* holding
    cdef int32_t i, n_running = 0
    for i in range(size):
        load_all(all_slots[slots[i]], SLOT_SIZE)
        load(&table.links[slots[i]])
    for i in range(size):
        slot = all_slots[slots[i]]
        workloads[i] = <PyObject*>(<Slot>slot).workload
        load_all(workloads[i], WORKLOAD_SIZE)
        load(<PyObject*>(<Slot>slot).route)
        if (<Slot>slot).admission is None:
            load(&table.index.position[slots[i]])
            load(<PyObject*>(<Slot>slot).peers)
        else:
            admissions[n_running] = <PyObject*>(<Slot>slot).admission
            load_all(admissions[n_running], ADMISSION_SIZE)
            n_running += 1
    for i in range(size):
        load(field_address(<object>workloads[i], at.created))
        load(field_address(<object>workloads[i], at.queue))
    for i in range(n_running):
        holding = &(<Admission>admissions[i]).holding
        if holding.previous != NULL:
            load(&holding.previous.next)
        if holding.next != NULL:
            load(&holding.next.previous)
        load_all(<PyObject*>(<Admission>admissions[i]).home, QUEUE_SIZE)
    for i in range(n_running):
        holding = &(<Admission>admissions[i]).holding
        if holding.n_charges:
            load_all(holding.charges.account, sizeof(Account))


cdef void fetch_for_nomination(Pending pending, Py_ssize_t start) noexcept:
    """For the heads of the listed queues from `start` on."""
    cdef PyObject** queues = PySequence_Fast_ITEMS(pending.listed) + start
    cdef PyObject** classes = PySequence_Fast_ITEMS(pending.classes.peers)
    cdef PyObject** slots = PySequence_Fast_ITEMS(pending.table.slots)
    cdef PyObject* reached[BATCH]
    cdef Py_ssize_t i, size = min(len(pending.listed) - start, BATCH)
    for i in range(size):
        load_all(queues[i], QUEUE_SIZE)
    for i in range(size):
        reached[i] = classes[(<Queue>queues[i]).contenders.entries.item]
    for i in range(size):
        if <void*>(<Queue>queues[i]).grid != <void*>(<Queue>queues[i]).choices:
            load((<Queue>queues[i]).groups)
            load_all((<Queue>queues[i]).grid[0], sizeof(Account))
    for i in range(size):
        reached[i] = slots[active_heap(reached[i]).entries.item]
    for i in range(size):
        load_all(reached[i], SLOT_SIZE)
    for i in range(size):
        load(<PyObject*>(<Slot>reached[i]).route)


cdef void fetch_for_commit(Pending pending, list attempts, Py_ssize_t start) noexcept:
    """For the attempts from `start` on."""
    cdef PyObject** batch = PySequence_Fast_ITEMS(attempts) + start
    cdef PyObject* slot
    cdef Heap* heap
    cdef Py_ssize_t i, size = min(len(attempts) - start, BATCH)
    for i in range(size):
        load_all(batch[i], ATTEMPT_SIZE)
    for i in range(size):
        load_all(<PyObject*>(<Attempt>batch[i]).slot, SLOT_SIZE)
        load_all(<PyObject*>(<Attempt>batch[i]).queue, QUEUE_SIZE)
    for i in range(size):
        slot = <PyObject*>(<Attempt>batch[i]).slot
        load((<Attempt>batch[i]).picks)
        load(<PyObject*>(<Slot>slot).route)
        load(<PyObject*>(<Slot>slot).key)
        if (<Slot>slot).peers is not None:
            load_all(<PyObject*>(<Slot>slot).peers, PEERS_SIZE)
            load(&pending.table.index.position[(<Slot>slot).index])
    for i in range(size):
        slot = <PyObject*>(<Attempt>batch[i]).slot
        if (<Slot>slot).peers is not None:
            heap = &(<Slot>slot).peers.heaps[(<Slot>slot).side]
            load_all(heap.entries, min(heap.size, 5) * sizeof(Entry))
            load(&heap.entries[heap.size - 1])
