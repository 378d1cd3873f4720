# The clock of a simulation. At each instant it applies what ends and what happens, then cycles until nothing changes.
# A subclass says what arrives, how long a job runs, and what becomes of a victim.

from libc.stdint cimport int32_t, int64_t

from shunter._kernels.base.heap cimport Heap, HeapIndex
from shunter._kernels.core cimport Core
from shunter._kernels.state.admissions cimport Decisions, Eviction
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.workloads cimport Slot


cdef class Jobs:
    # Columns by job number, in order of submission.
    cdef readonly list likes          # by kind, a Workload with the queue and pod sets of its jobs
    cdef const int64_t[::1] kind
    cdef const int64_t[::1] priority
    cdef const double[::1] submit
    cdef const double[::1] limit      # what the user expects at most; NaN if nothing
    cdef int32_t size


cdef struct Tenant:
    # The job that has a slot.
    int32_t job
    double due  # when it will end; infinite unless it is in `ends`


cdef class EventLoop:
    cdef Core core
    cdef Store store
    cdef Jobs jobs
    cdef Decisions decisions       # reused
    cdef readonly double now
    cdef bint over                 # set by a subclass to stop the loop

    cdef Tenant* tenants           # (n_slots,)
    cdef int32_t n_slots
    cdef Heap ends                 # slot numbers, by when they are due and then by job
    cdef HeapIndex index
    cdef int32_t capacities[2]

    cdef double cycle_time         # of a cycle that changes something; its decisions take effect at its end
    cdef double provision_time     # from an admission to the start
    cdef double cycle_ends         # infinite between cycles
    cdef int64_t fruitless         # cycles in a row that changed something, but started and evicted nothing

    cdef int begin(self, Core core, double now) except -1
    cdef int advance(self, double until) except -1
    cdef int decide(self) except -1
    cdef int take_effect(self, Decisions decisions, double at) except -1
    cdef int pass_checks(self, Slot slot) except -1
    cdef Slot add(self, int32_t job, str key, double created, double estimate)
    cdef int track(self, Slot slot, int32_t job) except -1
    cdef int set_due(self, int32_t slot, double due) except -1

    # For subclasses. `at` is when a decision takes effect.
    cdef double next_event(self) noexcept
    cdef int happen(self) except -1
    cdef int started(self, Slot slot, double at, bint revised) except -1
    cdef int evicted(self, Eviction eviction, double at) except -1
    cdef int ended(self, Slot slot) except -1
    cdef int restless(self) except -1


cdef str key_of(int32_t job, char first)
