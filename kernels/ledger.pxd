# Every change of a workload's state happens here.
#
#   submit -> waiting (active, parked, or held outside any queue) -> admit -> running -> evict -> stopping
#                ^------------------ admission_failed ------------------'  ^- eviction_failed -'   |
#                '------------------------------------- release -----------------------------------'
#
# `remove` ends a workload in any state. A running workload may also wait, to grow.

from libc.stdint cimport int64_t

from shunter._kernels.admissions cimport Admission, Decisions
from shunter._kernels.pending cimport Entering, Pending
from shunter._kernels.placer cimport Placer
from shunter._kernels.quota cimport QuotaTree
from shunter._kernels.rules cimport Rules
from shunter._kernels.shapes cimport Shape, ShapeTable
from shunter._kernels.workloads cimport Moment, Preemption, Route, Slot, SlotTable


cdef class Ledger:
    cdef Rules rules
    cdef readonly QuotaTree tree
    cdef readonly SlotTable table
    cdef readonly Pending pending
    cdef readonly ShapeTable shapes
    cdef public Placer placer         # None until a topology is applied
    cdef readonly dict routes         # namespace -> queue name -> Route
    cdef dict limit_ranges            # namespace -> tuple, for those that have any
    cdef readonly dict priorities     # of the priority classes
    cdef public object bind_route     # fills in a new Route

    cdef double now                   # of the latest cycle
    cdef double latest                # the latest time seen, of a cycle or a creation
    cdef Moment moment                # to be stamped by the next cycle, or None
    cdef int64_t next_order
    cdef int64_t cycles               # that had a head
    cdef int64_t epoch                # grows with every change that could alter a decision
    cdef int64_t heads_epoch          # the epoch in which the latest cycle took its heads
    cdef int64_t calm                 # grows with every such change that comes from outside
    cdef dict placed                  # as keys, the queues that may have workloads on nodes
    # Slots by key, each in the order that they came.
    cdef dict claimants               # have a claim
    cdef dict repairs                 # run, and have lost a node
    cdef dict trimmed                 # run, and have been made smaller since the last cycle
    cdef dict suspects                # run, and may have been deactivated or drained

    cpdef Slot slot(self, object key)
    cpdef int touch(self) noexcept
    cdef Route route_of(self, object workload)
    cpdef Shape shape_for(self, object workload, object reclaimed)
    cdef int forget_route(self, Route route) except -1
    cdef Slot open_slot(self, object workload, object reclaimed)
    cdef Slot new_slot(self, object workload, object reclaimed)
    cdef int read_spec(self, Slot slot, object workload) except -1
    cdef int update(self, Slot slot, object workload, object reclaimed) except -1
    cdef int update_running(self, Slot slot, int old_priority) except -1
    cdef int enqueue(self, Slot slot, Entering entering) except -1
    cdef int dequeue(self, Slot slot) except -1
    cdef int remove(self, Slot slot, bint wake) except -1
    cdef void label(self, Slot slot, Admission admission) noexcept
    cdef int hold(self, Slot slot, Admission admission, bint charged) except -1
    cdef Admission let_go(self, Slot slot)
    cdef int admit(self, Slot slot, Admission admission, bint charged, Admission old) except -1
    cdef int set_stopping(self, Slot slot, bint stopping) except -1
    cdef int evict(self, Slot slot, str reason, Preemption preemption) except -1
    cdef int release(self, Slot slot) except -1
    cdef int drop_claim(self, Slot slot) except -1
    cdef int start_cycle(self, double now, Decisions decisions) except -1


cdef str reason_to_stop(Slot slot)
cdef double wait_of(Slot slot, Admission admission) noexcept
cdef void set_shape(Slot slot, Shape shape) noexcept
cdef int tally(dict counts, str reason, int change) except -1
