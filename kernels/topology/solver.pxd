# Cached counts, and the calls into the Numba kernels.

from libc.stdint cimport int64_t

from shunter._kernels.topology.gang cimport PodKind, PodSetRequest
from shunter._kernels.topology.packer cimport Packer
from shunter._kernels.topology.usage cimport NodeUsage
from shunter._kernels.topology.views cimport Kernel, Query, FitView
from shunter._kernels.topology.tree cimport Tree


cdef class FitCounts:
    # The owner of a FitView's memory.
    cdef FitView view
    cdef readonly int64_t epoch  # of the tree, when the arrays were made
    cdef readonly PodKind kind
    cdef readonly PodKind leader  # or None
    cdef readonly object node_filter
    cdef readonly object leader_filter  # `node_filter`, unless the leader has its own
    cdef readonly object units
    cdef readonly object table  # int32 (1, 2 or 5, domains): pods, slices, pods_led, slices_led, leader
    cdef object demand
    cdef object devices
    cdef object losses
    cdef object present
    cdef object excluded
    cdef object leader_excluded

    cdef int point(self) except -1
    cdef int allocate(self, Tree tree, bint packing) except -1
    cdef FitCounts copy(self)


cdef class Solver:
    cdef NodeUsage usage
    cdef bint least_free
    # Improvements on Kueue, to be set before the first placement.
    cdef public bint leader_own_nodes  # a leader goes by its own selector, affinity and tolerations, not its workers'
    cdef public bint reorders_sets     # a pod set that finds no room is tried before the others
    cdef Kernel choose
    cdef Kernel balance  # NULL unless balanced placement is on
    cdef readonly Packer packer  # None unless packing is on

    # `leader` may be None. The usage must have been flushed.
    cdef FitCounts counts_for(self, Tree tree, int plane, PodKind kind, PodKind leader)
    cdef FitCounts prepare(
        self, Query* query, Tree tree, int plane, PodSetRequest workers, PodSetRequest leader, int count
    )
    cdef bint run(self, Kernel kernel, Tree tree, int plane, FitCounts counts, Query* query) except -1
    cdef bint fits(self, Tree tree, int plane, PodSetRequest workers, PodSetRequest leader, int count) except -1
    # The workers' set and then the leader's, or None. `within` is the start of the paths to stay on, or None.
    cdef list solve(
        self, Tree tree, int flavor, int plane, PodSetRequest workers, PodSetRequest leader, int count, tuple within
    )
