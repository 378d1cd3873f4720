# Moving the pods of a failed node, ahead of the cycle's heads.

from shunter._kernels.state.admissions cimport Decisions
from shunter._kernels.state.attempts cimport Attempt
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.workloads cimport Slot


cdef inline bint repair_is_due(Slot slot) noexcept:
    """As in Kueue, it waits while its queue admits nothing. One that is removed would never resume."""
    return slot.admission.home.node.admitting or not slot.admission.home.exists


cdef int nominate_repair(Store store, Attempt attempt) except -1
cdef int decide_repair(Store store, Attempt attempt) except -1
cdef int commit_repair(Store store, Attempt attempt, Decisions decisions) except -1
