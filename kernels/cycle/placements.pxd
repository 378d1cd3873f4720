# The second pass: finding nodes for a workload that holds quota, once its checks have provisioned them.

from shunter._kernels.state.admissions cimport Decisions
from shunter._kernels.state.attempts cimport Attempt
from shunter._kernels.state.store cimport Store


cdef bint begin_placement(Store store, Attempt attempt) except -1
cdef int commit_placement(Store store, Attempt attempt, Decisions decisions) except -1
