# The improvement hold-for-preemptor (Kueue 13662): what a preemptor's victims free is kept for it from cycle to cycle.
#
# For the length of a cycle a claim poses as a stopping workload of the preemptor's priority. So whoever could evict
# the preemptor, were it running, outranks the claim by the ordinary rules, and nobody else can touch it.

from shunter._kernels.attempts cimport Attempt, Victims
from shunter._kernels.flavors cimport Nominator
from shunter._kernels.ledger cimport Ledger
from shunter._kernels.workloads cimport Slot


cdef class Claims:
    cdef Ledger ledger
    cdef dict posted  # slot number -> the Admission that stands for its claim
    cdef Victims stopping  # scratch

    cdef int drop_stale(self) except -1
    cdef int post(self) except -1
    cdef int nominate(self, Nominator nominator, Attempt attempt) except -1
    cdef bint nominate_patiently(self, Nominator nominator, Attempt attempt) except -1
    cdef list settle_disputes(self, list attempts)
    cdef int withdraw(self, int slot) except -1
    cdef int withdraw_all(self) except -1


cdef int stake_claim(Ledger ledger, Slot slot, object admission) except -1
