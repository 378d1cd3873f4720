# The submits, finishes and deletes that have been accepted, and are still to be carried out.
#
# Each follows a chain of pointers, and in a large scheduler every link is a cache miss. A batch follows its chains
# side by side. Whatever can be refused is done at once, and so is the change to the set of keys. Every other call
# flushes the batch first, so the delay can't be seen.

from libc.stdint cimport int32_t

from shunter._kernels.ledger cimport Ledger
from shunter._kernels.lookahead cimport BATCH


cdef enum Event:
    SUBMITTED  # its slot has no route yet
    FINISHED
    DELETED


cdef struct Notice:
    int32_t slot
    Event event


cdef class Intake:
    cdef Ledger ledger
    cdef Notice notices[BATCH]  # those from `first` to `end` are waiting
    cdef int32_t first
    cdef int32_t end

    cdef bint submit(self, object workload) except -1
    cdef int depart(self, object key, Event event) except -1
    cdef int flush(self) except -1
    cdef int prepare(self) except -1
