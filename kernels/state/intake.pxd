# The last submit, or the last few finishes and deletes, which have been accepted and are still to be carried out.
#
# In a large scheduler these calls mostly wait for memory. So each asks for what it will need, and meanwhile does the
# work of an earlier one. Whatever can be refused is done at once, and so is the change to the set of keys. Every other
# call flushes first, so the delay can't be seen. Without it, the `large` scenario takes 27% longer (best of 5 runs).

from libc.stdint cimport int32_t

from shunter._kernels.state.store cimport Store
from shunter._kernels.state.workloads cimport Slot


cdef enum:
    DEPTH = 5  # calls that a departure waits: one for each pointer on the way from its key to its accounts


cdef struct Departure:
    int32_t slot
    bint finished  # rather than deleted


cdef class Intake:
    # Invariant: there is a newcomer, or there are departures, but not both.
    cdef Store store
    cdef Slot newcomer                # in the table but in no queue, or None
    cdef Departure departures[DEPTH]  # the latest first
    cdef int32_t n_departures

    cdef bint submit(self, object workload) except -1
    cdef int depart(self, object key, bint finished) except -1
    cdef int add_departure(self, int32_t index, bint finished) except -1
    cdef int flush(self) except -1
    cdef int bind_newcomer(self) except -1
    cdef int remove_oldest(self) except -1
