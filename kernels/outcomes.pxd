# Turning what a cycle decided about a head into lasting state, and into Decisions.

from shunter._kernels.admissions cimport Decisions
from shunter._kernels.attempts cimport Attempt
from shunter._kernels.ledger cimport Ledger


cdef int recall_progress(Ledger ledger, Attempt attempt) except -1
cdef int commit(Ledger ledger, Attempt attempt, Decisions decisions) except -1
