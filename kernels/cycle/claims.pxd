# The improvement hold-for-preemptor (Kueue 13662): what a preemptor's victims free is kept for it from cycle to cycle.
#
# For the length of a cycle a claim poses as a stopping workload of the preemptor's priority. So whoever could evict
# the preemptor, were it running, outranks the claim by the ordinary rules, and nobody else can touch it.

from shunter._kernels.cycle.flavors cimport Nominator
from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.attempts cimport Attempt, Victims
from shunter._kernels.state.store cimport Store


cdef class Claims:
    cdef Store store
    cdef dict posted  # slot number -> its PostedClaim
    cdef dict n_posted  # by tree
    cdef list unsearched  # attempts
    cdef Victims stopping  # scratch

    cdef int drop_stale(self) except -1
    cdef int post(self) except -1
    cdef int nominate(self, Nominator nominator, Attempt attempt, bint lazily) except -1
    cdef bint nominate_lazily(self, Nominator nominator, Attempt attempt, Admission claim) except -1
    cdef int search_if_needed(self, Nominator nominator, list attempts) except -1
    cdef bint nominate_patiently(self, Nominator nominator, Attempt attempt) except -1
    cdef list settle_disputes(self, list attempts)
    cdef int withdraw(self, int slot) except -1
