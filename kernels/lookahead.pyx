"""See lookahead.pxd."""

from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS

from shunter._kernels.attempts cimport Attempt
from shunter._kernels.fields cimport WorkloadFields, field_address, workload_fields
from shunter._kernels.heap cimport Heap
from shunter._kernels.prefetch cimport prefetch, prefetch_lines
from shunter._kernels.queues cimport Queue
from shunter._kernels.running cimport Holding
from shunter._kernels.workloads cimport Peers, Slot, active_heap

cdef WorkloadFields at = workload_fields()


cdef void fetch_for_removal(SlotTable table, int32_t index, int stage) noexcept:
    if stage == 0:
        prefetch(PySequence_Fast_ITEMS(table.slots) + index)
        prefetch(&table.links[index])
        return
    cdef PyObject* slot = PyList_GET_ITEM(table.slots, index)
    if stage == 1:
        prefetch_lines(slot, 3)
    elif stage == 2:
        prefetch_lines(<PyObject*>(<Slot>slot).workload, 3)
        prefetch_lines(<PyObject*>(<Slot>slot).route, 2)
        prefetch_lines(<PyObject*>(<Slot>slot).admission, 4)
    elif stage == 3:
        prefetch(field_address((<Slot>slot).workload, at.created))
        prefetch(field_address((<Slot>slot).workload, at.queue))
    if stage < 3 or (<Slot>slot).admission is None:
        return
    cdef Holding* holding = &(<Slot>slot).admission.holding
    cdef PyObject* queue = <PyObject*>(<Slot>slot).admission.home
    if stage == 3:
        prefetch(holding.charges)
        prefetch(queue)
        prefetch(&(<Queue>queue).node.n_running)
        prefetch(&(<Queue>queue).wakes)
        prefetch(&(<Queue>queue).roster)
    elif holding.n_charges:
        prefetch_lines(holding.charges.account, 2)


cdef inline PyObject* first_class(Pending pending, PyObject* queue) noexcept:
    return PyList_GET_ITEM(pending.classes.peers, (<Queue>queue).contenders.entries.item)


cdef inline bint has_accounts(PyObject* queue) noexcept:
    return <void*>(<Queue>queue).grid != <void*>(<Queue>queue).choices  # which follow the grid


cdef void fetch_for_heads(Pending pending, Py_ssize_t position) noexcept:
    """For the listed queues after the one at `position`."""
    if position + 5 >= len(pending.listed):
        return
    cdef PyObject** queues = PySequence_Fast_ITEMS(pending.listed) + position
    prefetch(&(<Queue>queues[5]).policy)
    prefetch(&(<Queue>queues[5]).choices)
    prefetch(&(<Queue>queues[5]).generation)
    prefetch(&(<Queue>queues[5]).sticky)
    prefetch((<Queue>queues[4]).contenders.entries)
    prefetch_lines((<Queue>queues[4]).groups, 2)
    prefetch(&(<Peers>first_class(pending, queues[3])).heaps)
    prefetch(&(<Peers>first_class(pending, queues[3])).active_side)
    if has_accounts(queues[3]):
        prefetch_lines((<Queue>queues[3]).grid[0], 3)
    prefetch(active_heap(<Peers>first_class(pending, queues[2])).entries)
    cdef int32_t head = active_heap(<Peers>first_class(pending, queues[1])).entries.item
    prefetch_lines(PyList_GET_ITEM(pending.table.slots, head), 3)


cdef void fetch_for_commits(list attempts, Py_ssize_t position) noexcept:
    """For the attempts after the one at `position`."""
    if position + 4 >= len(attempts):
        return
    cdef PyObject** later = PySequence_Fast_ITEMS(attempts) + position
    cdef Heap* heap
    prefetch_lines(later[4], 3)
    prefetch_lines(<PyObject*>(<Attempt>later[3]).slot, 3)
    prefetch(&(<Attempt>later[3]).queue.contenders)
    prefetch(&(<Attempt>later[3]).queue.roster)
    prefetch((<Attempt>later[3]).picks)
    prefetch_lines(<PyObject*>(<Attempt>later[2]).slot.peers, 2)
    prefetch(<PyObject*>(<Attempt>later[2]).slot.key)
    prefetch(<PyObject*>(<Attempt>later[2]).slot.route)
    prefetch((<Attempt>later[2]).queue.contenders.entries)
    if (<Attempt>later[1]).slot.peers is not None:
        heap = &(<Attempt>later[1]).slot.peers.heaps[(<Attempt>later[1]).slot.side]
        prefetch_lines(heap.entries, 2)
        prefetch(&heap.entries[heap.size - 1])
