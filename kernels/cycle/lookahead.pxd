# Asking for the memory that a later head will touch, while earlier ones are dealt with. Nothing here changes any state.
#
# Following a pointer takes one stage: each reads only what the stage before has asked for. Objects are held as
# addresses and cast where they are read, since counting a reference would wait for a line that may not be there.
# prefetch.pxd gives the gain.

from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport int32_t

from shunter._kernels.base.heap cimport Heap
from shunter._kernels.base.prefetch cimport prefetch, prefetch_lines
from shunter._kernels.state.attempts cimport Attempt
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.waiting cimport WaitingSet
from shunter._kernels.state.workloads cimport EquivalenceClass, active_heap


cdef inline PyObject* first_class(WaitingSet waiting, PyObject* queue) noexcept:
    return PyList_GET_ITEM(waiting.classes.items, (<Queue>queue).contenders.entries.item)


cdef inline bint has_accounts(PyObject* queue) noexcept:
    return <void*>(<Queue>queue).grid != <void*>(<Queue>queue).choices  # which follow the grid


cdef inline void fetch_for_heads(WaitingSet waiting, Py_ssize_t position) noexcept:
    """For the listed queues after the one at `position`."""
    if position + 5 >= len(waiting.listed):
        return
    cdef PyObject** queues = PySequence_Fast_ITEMS(waiting.listed) + position
    prefetch(&(<Queue>queues[5]).policy)
    prefetch(&(<Queue>queues[5]).choices)
    prefetch(&(<Queue>queues[5]).generation)
    prefetch(&(<Queue>queues[5]).sticky)
    prefetch((<Queue>queues[4]).contenders.entries)
    prefetch_lines((<Queue>queues[4]).groups, 2)
    prefetch(&(<EquivalenceClass>first_class(waiting, queues[3])).heaps)
    prefetch(&(<EquivalenceClass>first_class(waiting, queues[3])).active_side)
    if has_accounts(queues[3]):
        prefetch_lines((<Queue>queues[3]).grid[0], 3)
    prefetch(active_heap(<EquivalenceClass>first_class(waiting, queues[2])).entries)
    cdef int32_t head = active_heap(<EquivalenceClass>first_class(waiting, queues[1])).entries.item
    prefetch_lines(PyList_GET_ITEM(waiting.table.slots, head), 3)


cdef inline void fetch_for_commits(list attempts, Py_ssize_t position) noexcept:
    """For the attempts after the one at `position`."""
    if position + 4 >= len(attempts):
        return
    cdef PyObject** later = PySequence_Fast_ITEMS(attempts) + position
    cdef Heap* heap
    prefetch_lines(later[4], 3)
    prefetch_lines(<PyObject*>(<Attempt>later[3]).slot, 3)
    prefetch(&(<Attempt>later[3]).queue.contenders)
    prefetch(&(<Attempt>later[3]).queue.running)
    prefetch((<Attempt>later[3]).picks)
    prefetch_lines(<PyObject*>(<Attempt>later[2]).slot.equivalents, 2)
    prefetch(<PyObject*>(<Attempt>later[2]).slot.key)
    prefetch(<PyObject*>(<Attempt>later[2]).slot.binding)
    prefetch((<Attempt>later[2]).queue.contenders.entries)
    if (<Attempt>later[1]).slot.equivalents is not None:
        heap = &(<Attempt>later[1]).slot.equivalents.heaps[(<Attempt>later[1]).slot.side]
        prefetch_lines(heap.entries, 2)
        prefetch(&heap.entries[heap.size - 1])
