# At most one time for each workload at which something must happen to it. Costs nothing until the first is set.

from libc.stdint cimport int32_t

from shunter._kernels.base.heap cimport Heap, HeapIndex
from shunter._kernels.state.workloads cimport Slot


cdef class Timers:
    cdef Heap heap        # slot numbers, by time and then by order of submission
    cdef HeapIndex index
    cdef double* times    # by slot number, where Slot.timed
    cdef int32_t capacities[2]
    cdef double alarm     # when a policy wants every queue woken; infinite if never

    cdef int set(self, Slot slot, double time) except -1
    cdef void cancel(self, Slot slot) noexcept
    cpdef double earliest(self) noexcept
