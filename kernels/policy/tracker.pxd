# All that a policy knows beyond the store. It follows the life cycle; the other modules here decide by it.

from libc.stdint cimport int32_t, uint32_t

from shunter._kernels.base.heap cimport HeapIndex
from shunter._kernels.policy.run_times cimport RunTimes
from shunter._kernels.policy.settings cimport Settings
from shunter._kernels.policy.teams cimport Instant
from shunter._kernels.quota.tree cimport QuotaNode
from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.observer cimport Observer
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.waiting cimport Entering
from shunter._kernels.state.workloads cimport Moment, Slot


cdef enum:
    FRONT = 1  # the standing of an overdue workload; the others' is their guess, as the bits of a float


cdef class Tracker(Observer):
    cdef Settings settings
    cdef Store store
    cdef Instant instant        # the latest that was asked for
    cdef RunTimes run_times     # everyone's
    cdef HeapIndex index        # positions in Team.seniors
    cdef int32_t index_capacity
    cdef list busy              # queues that may have something waiting
    cdef double reviewed        # the period in which overdue workloads were last looked for
    # By slot. One that has stopped waiting stays in the first two until the next cycle.
    cdef dict overdue           # since when it has had its reservation
    cdef dict thwarted          # it has one too, until this time, when its victims have had their minimum run time
    cdef dict checkpoints       # the latest that the host has reported

    cdef Instant* now(self) noexcept
    cdef double guess(self, Slot slot, QuotaNode queue) except -1
    cdef bint is_wide(self, Slot slot) noexcept
    cdef int line_up(self, Slot slot) except -1
    cdef int rejoin(self, Slot slot, Entering entering, bint at_front) except -1
    cdef int add_held(self, Admission admission, int sign) except -1


cdef inline double time_of(Store store, Moment moment) noexcept:
    return store.now if moment is None or moment is store.moment else moment.time


cdef inline double waiting_since(Store store, Slot slot) noexcept:
    return slot.arrival.time if slot.entered is None else time_of(store, slot.entered)
