# Moving the pods of a failed node, ahead of the cycle's heads.

from libc.stdint cimport int32_t

from shunter._kernels.admissions cimport Admission, Decisions
from shunter._kernels.attempts cimport Attempt
from shunter._kernels.ledger cimport Ledger
from shunter._kernels.queues cimport Flavor


cdef Flavor topology_flavor(Admission admission, int32_t part)
cdef int nominate_repair(Attempt attempt) except -1
cdef int decide_repair(Attempt attempt) except -1
cdef int undo_repair(Attempt attempt) except -1
cdef int commit_repair(Ledger ledger, Attempt attempt, Decisions decisions) except -1
