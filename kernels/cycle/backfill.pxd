# The Backfill strategy (EASY). A blocked head has a reservation at its shadow time: the earliest expected end after
# which it would fit. A later workload may start if it is expected to end by then, or if the head would fit beside it.

from libc.stdint cimport int32_t

from shunter._kernels.base.heap cimport Heap, HeapIndex
from shunter._kernels.cycle.flavors cimport Nominator
from shunter._kernels.cycle.heads cimport HeadOrder
from shunter._kernels.quota.tree cimport Charges, TreeNode
from shunter._kernels.state.admissions cimport Decisions
from shunter._kernels.state.attempts cimport Attempt, Outlook
from shunter._kernels.state.running cimport Holding
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.workloads cimport EquivalenceClass, Slot


cdef struct Ending:
    double time
    Holding* holding


cdef class Reservation:
    cdef Attempt head     # nominated as things would be at the shadow time
    cdef double shadow
    cdef Charges freed    # by then
    cdef list vacated     # the layouts freed by then, if the head needs nodes


cdef class Backfill:
    cdef Store store
    cdef Nominator nominator
    cdef HeadOrder order
    cdef Attempt candidate
    cdef Ending* endings  # earliest first
    cdef int32_t n_endings
    cdef int32_t capacity
    cdef Heap lineup      # slots that may start, in queue order
    cdef HeapIndex index
    cdef int32_t index_capacity
    cdef list reservations

    cdef int run(self, list heads, Decisions decisions) except -1
    cdef int fill_tree(self, list heads, Decisions decisions) except -1
    cdef int fill_queue(self, list classes, Decisions decisions) except -1
    cdef bint fits(self, Slot slot, Outlook outlook) except -1
    cdef double deadline(self) except? -1
    cdef int line_up(self, EquivalenceClass group, double deadline) except -1
    cdef int list_endings(self, list heads) except -1
    cdef int add_endings(self, TreeNode* node) except -1
    cdef double end_of(self, Slot slot) except? -1
    cdef Reservation reserve_for(self, Slot slot)
    cdef bint fits_beside(self, Reservation reservation, Attempt candidate) except -1
    cdef void end(self) noexcept
