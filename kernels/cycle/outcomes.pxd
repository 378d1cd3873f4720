# Turning what a cycle decided about a head into lasting state, and into Decisions.

from shunter._kernels.state.admissions cimport Decisions
from shunter._kernels.state.attempts cimport Attempt
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.workloads cimport Slot


cdef int recall_progress(Store store, Attempt attempt) except -1
cdef int commit(Store store, Attempt attempt, Decisions decisions) except -1
cdef bint evict_victims(Store store, Attempt attempt, Decisions decisions) except -1
cdef int report(Slot slot, Decisions decisions) except -1
