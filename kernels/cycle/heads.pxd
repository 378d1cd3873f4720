# The order in which a cycle takes its heads. A scheduler is given one at configuration.

from cpython.object cimport PyObject
from libc.stdint cimport int32_t

from shunter._kernels.base.heap cimport Entry
from shunter._kernels.state.attempts cimport Attempt


cdef struct Turn:
    int32_t height  # of borrowing
    Entry key
    PyObject* attempt


cdef class HeadOrder:
    # Kueue's classical order: least borrowing first, then by priority and age. A subclass overrides the methods.
    cdef bint needs_misfits  # heads that can't fit take part, since they may hold others of their cohort back
    cdef bint refills        # after an admission, the queue's next head is added
    cdef Turn* turns         # (2 * n_turns,); the second half is for sorting
    cdef int32_t n_turns
    cdef int32_t n_taken
    cdef int32_t capacity

    # All heads are added before the first is taken, but for a refill.
    cdef int add(self, Attempt attempt) except -1
    # The next head, or None. The caller decides its outcome before asking again.
    cdef Attempt next(self)
    cdef void clear(self) noexcept

    # For a policy: before a cycle takes its heads, and after it has concluded.
    cdef int begin(self) except -1
    cdef int end(self) except -1
    # Whether a workload that fits may be backfilled. It may be nominated again, elsewhere.
    cdef bint permits(self, Attempt attempt) except -1
