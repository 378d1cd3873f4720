# What Kueue's controllers do around its scheduler: act on checks, timers, holds and deactivation.
#
# They act at once, and the next cycle announces what they did.

from shunter._kernels.state.admissions cimport Decisions
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.workloads cimport QueueBinding, Slot


cdef int advance(Store store, double now) except -1
cdef int review(Store store, Slot slot, bint in_cycle) except -1
cdef int announce(Store store, Decisions decisions) except -1
cdef int rank_by_usage(Store store) except -1
cdef int set_rank(Store store, QueueBinding binding, int rank) except -1
