# Every equivalence class of a scheduler, by number, by queue, and by owner and key.

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t

from shunter._kernels.base.heap cimport HeapIndex
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.workloads cimport EquivalenceClass


cdef struct ClassLink:
    # Links are class numbers, or -1 at an end.
    int64_t key
    PyObject* owner   # its queue, or its lane; only compared
    int32_t chained   # the next in its bucket, or in the free list
    int32_t newer     # in its queue's list, which starts at Queue.newest_class
    int32_t older


cdef class ClassTable:
    cdef list items        # by number; None where free
    cdef ClassLink* links  # (len(items),)
    cdef HeapIndex index   # positions in Queue.contenders
    cdef int32_t* buckets  # (2**bits,), at least len(items)
    cdef int bits
    cdef int32_t first_free
    cdef int32_t capacities[3]

    cdef int32_t find(self, PyObject* owner, int64_t key) noexcept
    cdef EquivalenceClass add(self, Queue queue, PyObject* owner, int64_t key)
    cdef void remove(self, Queue queue, EquivalenceClass group) noexcept
    cdef list of_queue(self, Queue queue)
    cdef int grow(self) except -1
    cdef void chain(self, int32_t number) noexcept
