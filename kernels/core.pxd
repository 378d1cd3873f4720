# A scheduler, for Python and for compiled hosts such as the simulator.
#
# Python's calls bracket themselves. Compiled code calls `enter` once, then works on `_store` and `_cycle` through
# `add_row`, lifecycle.pxd and `Cycle.run`, and calls `leave` in a `finally`.

from libc.stdint cimport int32_t

from shunter._kernels.cycle.cycle cimport Cycle
from shunter._kernels.state.admissions cimport Decisions
from shunter._kernels.state.intake cimport Intake
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.workloads cimport Slot


cdef class Core:
    cdef readonly Store _store
    cdef readonly Cycle _cycle
    cdef public object _before_cycle  # None, or a function to call once, before the next cycle that Python asks for
    cdef Intake intake
    cdef object _adopt
    cdef bint busy

    cdef int enter(self) except -1
    cdef int leave(self) except -1
    # Submit a job that is `like` a Workload, but for these. The key must be new; `created` is NaN if unknown.
    cdef Slot add_row(self, object like, str key, int32_t priority, double created, double runtime)
    # Cycle until nothing changes, adding to `decisions`.
    cdef int run_cycles(self, double now, long long max_cycles, Decisions decisions) except -1
