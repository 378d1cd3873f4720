# The waiting workloads. Each queue has a heap of equivalence classes, and each class a heap of workloads.
# Workloads come, go and are parked only through lifecycle.pyx.

from libc.stdint cimport int32_t, int64_t

from shunter._kernels.quota.tree cimport QuotaNode
from shunter._kernels.state.classes cimport ClassTable
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.usage cimport UsageMeter
from shunter._kernels.state.workloads cimport EquivalenceClass, QueueBinding, Slot, SlotTable


cpdef enum Entering:
    AS_ITS_CLASS  # parked if its class is hopeless
    ACTIVE
    PARKED


cdef class WaitingSet:
    cdef SlotTable table
    cdef bint slices_alone  # the improvement park-slices-alone
    cdef bint wakes_searches  # the improvement end-flavor-search: a wake-up outdates flavor searches that are under way
    cdef UsageMeter meter  # or None
    cdef ClassTable classes
    cdef list listed       # queues that may have a head; the others leave when they are next looked at
    cdef list woken        # nodes whose tree is to be woken
    cdef Py_ssize_t n_gathered  # of those, how many are known to be roots
    cdef bint wake_everyone
    cdef set sleepers      # every queue that has something parked
    # What the Watchlist has yet to see to; None without one.
    cdef list newly_parked      # (queue, class)
    cdef dict changed_classes   # as keys, watched classes whose parked workloads have changed
    cdef dict changed_queues    # as keys, queues whose usage has changed

    cdef bint is_alone(self, Slot slot) noexcept
    cdef EquivalenceClass find_class(self, Queue queue, Slot slot, QueueBinding binding, bint create)
    cdef int update_class(self, Queue queue, EquivalenceClass group, bint contended) except -1
    cdef int put_to_sleep(self, Queue queue, EquivalenceClass group) except -1
    cdef int enter(self, Slot slot, Entering entering) except -1
    cdef int leave(self, Slot slot) except -1
    cdef int move(self, Slot slot, Entering entering) except -1
    cdef int move_class(self, Queue queue, EquivalenceClass group, bint to_active) except -1
    cdef int park_class_of(self, Slot slot) except -1
    cpdef int list_queue(self, Queue queue) except -1
    cpdef int wake(self, QuotaNode node) except -1
    cdef int gather_wakes(self) except -1
    cdef int forget_wakes(self) except -1
    cdef int outdate_searches(self, bint everywhere) except -1
    cdef int cancel_wake(self, Queue queue) except -1
    cpdef int64_t n_waking(self, Queue queue) except -1
    cdef void start_watching(self) except *
    cdef int set_watched(self, Queue queue, EquivalenceClass group, bint watched) except -1
    cdef int wake_class(self, Queue queue, EquivalenceClass group) except -1
    cdef int wake_queue(self, Queue queue) except -1
    cpdef int apply_wakes(self) except -1
    cdef double usage_of(self, QueueBinding binding) noexcept
    cdef Slot head_by_usage(self, Queue queue)
    cdef Slot head(self, Queue queue)
    cdef list queues_with_heads(self)
    cdef bint has_head(self) except -1
    cpdef list in_order(self, Queue queue)
