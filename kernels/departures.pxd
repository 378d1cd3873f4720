# Workloads that have finished or been deleted, and whose slots are still to be cleared.
#
# Clearing one follows a chain of pointers, each a cache miss in a large scheduler. A batch follows its chains side by
# side. The key is given up at once, and every other call flushes the batch first, so nobody can see the delay.

from libc.stdint cimport int32_t

from shunter._kernels.ledger cimport Ledger


cdef enum:
    BATCH = 32


cdef struct Departure:
    int32_t slot
    bint finished  # rather than deleted


cdef class Departures:
    cdef Ledger ledger
    cdef Departure items[BATCH]  # those from `first` to `end` are waiting
    cdef int32_t first
    cdef int32_t end

    cdef int add(self, object key, bint finished) except -1
    cdef int flush(self) except -1
    cdef void fetch_ahead(self) noexcept
