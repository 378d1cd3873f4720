# Cached counts, and the calls into the Numba kernels.

from libc.stdint cimport int64_t

from shunter._kernels.topology.gang cimport Kind, Request
from shunter._kernels.topology.ledger cimport Ledger
from shunter._kernels.topology.records cimport Kernel, Query, Tally
from shunter._kernels.topology.tree cimport Tree


cdef class Census:
    # The owner of a Tally's memory.
    cdef Tally tally
    cdef readonly int64_t epoch  # of the tree, when the arrays were made
    cdef readonly Kind kind
    cdef readonly Kind leader  # or None
    cdef readonly object barrier
    cdef readonly object units
    cdef readonly object counts  # int32 (1, 2 or 5, domains): pods, slices, pods_led, slices_led, leader
    cdef object demand
    cdef object present
    cdef object barred

    cdef int point(self) except -1
    cdef int allocate(self, Tree tree) except -1
    cdef Census copy(self)


cdef class Solver:
    cdef Ledger ledger
    cdef bint least_free
    cdef Kernel choose
    cdef Kernel balance  # NULL unless balanced placement is on

    # `leader` may be None. The ledger must have been flushed.
    cdef Census census(self, Tree tree, int plane, Kind kind, Kind leader)
    cdef Census prepare(self, Query* query, Tree tree, int plane, Request workers, Request leader, int count)
    cdef bint run(self, Kernel kernel, Tree tree, int plane, Census census, Query* query) except -1
    cdef bint fits(self, Tree tree, int plane, Request workers, Request leader, int count) except -1
    # The workers' share and then the leader's, or None. `within` is the start of the paths to stay on, or None.
    cdef list solve(self, Tree tree, int flavor, int plane, Request workers, Request leader, int count, tuple within)
