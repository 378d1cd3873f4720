# The books of checks, readiness, time limits and usage, which lifecycle.pyx keeps as it moves a supervised workload.
# controllers.pyx acts on them.

from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.workloads cimport Slot, Supervision


cdef bint begin_run(Store store, Slot slot, Admission admission) except -1
cdef int note_start(Store store, Slot slot) except -1
cdef int end_run(Store store, Slot slot, bint ran) except -1
cdef int sync_checks(Slot slot, Admission admission) except -1
cdef bint lacks_nodes(Admission admission) except -1
cdef bint checks_are_ready(Supervision supervision) except -1
cdef int set_penalty(Slot slot, double penalty) except -1
cdef double ready_deadline(Store store, Supervision supervision) noexcept
cdef double limit_deadline(Supervision supervision) noexcept
cdef int follow(Store store, Slot slot) except -1
