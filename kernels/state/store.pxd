# Everything that one scheduler knows, and what its names resolve to. lifecycle.pyx moves workloads within it.

from libc.stdint cimport int32_t, int64_t

from shunter._kernels.base.rules cimport ReadinessRules, Rules
from shunter._kernels.quota.tree cimport QuotaTree
from shunter._kernels.state.observer cimport Observer
from shunter._kernels.state.shapes cimport Shape, ShapeTable
from shunter._kernels.state.timers cimport Timers
from shunter._kernels.state.trial cimport Trial
from shunter._kernels.state.usage cimport UsageMeter
from shunter._kernels.state.waiting cimport WaitingSet
from shunter._kernels.state.workloads cimport Moment, QueueBinding, Slot, SlotTable


cdef class Store:
    cdef Rules rules
    cdef ReadinessRules readiness
    cdef readonly UsageMeter meter    # None without usage sharing
    cdef public Observer observer     # None without a policy
    cdef dict usage_based             # as keys, the queues that have lanes
    cdef readonly QuotaTree tree
    cdef readonly SlotTable table
    cdef readonly WaitingSet waiting
    cdef readonly Timers timers
    cdef readonly ShapeTable shapes
    cdef Trial trial                  # has the placer
    cdef readonly dict bindings       # namespace -> queue name -> QueueBinding
    cdef dict limit_ranges            # namespace -> tuple, for those that have any
    cdef readonly dict priorities     # of the priority classes
    cdef dict by_priority_class       # name -> key -> slot, of those that take their priority from one
    cdef public object bind           # fills in a new QueueBinding

    cdef double now                   # of the latest cycle, report or timer
    cdef double latest                # the latest time seen, of a cycle or a creation
    cdef Moment moment                # to be stamped by the next cycle, or None
    cdef int64_t next_order
    cdef int64_t cycles               # that had a head
    cdef int64_t changes              # counts every change that could alter a decision
    cdef int64_t changes_at_heads     # its value when the latest cycle took its heads
    cdef int64_t outside_changes      # counts those that the host made: arrivals, ends, edits
    cdef int64_t gains                # counts the times that a workload got room, kept it after all, or claimed it
    cdef dict placed                  # as keys, the queues that may have workloads on nodes
    # Slots by key, each in the order that they came.
    cdef dict claimants               # have a claim
    cdef dict repairs                 # run, and have lost a node
    cdef dict shrunk                  # run, and have been made smaller since the last cycle
    cdef dict to_review               # hold quota, and are to be reviewed by the next cycle
    cdef dict to_place                # are reserved, have passed their checks, and need nodes
    cdef readonly dict unready        # hold quota without being ready, while that blocks admission

    cdef readonly bint blocked        # a head was held for their sake, so none is tried until they are all ready
    cdef dict news                    # key -> what has happened to it since the last cycle -> the cause
    cdef readonly dict bookings       # key -> (a Layout that is kept for it, the keys evicted for its plan)
    cdef object mix                   # the placer's, which learns of every new workload; None without packing

    cpdef Slot slot(self, object key)
    cpdef int touch(self) noexcept
    cdef int set_time(self, double now) except -1
    cdef double clock(self) noexcept
    cdef Moment next_moment(self)
    cdef QueueBinding binding_of(self, object workload)
    cdef int forget_binding(self, QueueBinding binding) except -1
    cpdef Shape shape_for(self, object workload, object reclaimed)
    cdef int read_spec(self, Slot slot, object workload) except -1
    cdef int index_priority_class(self, Slot slot, int sign) except -1
    cdef Slot open_slot(self, object workload, object reclaimed)
    cdef Slot new_slot(self, object workload, object reclaimed)
    cdef Slot new_row(self, object like, str key, int32_t priority, double created, double runtime)
