# Placing several pod sets, growing and repairing: each step sees the pods of the steps before it.

from shunter._kernels.base.placer cimport Ask
from shunter._kernels.topology.solver cimport Solver
from shunter._kernels.topology.gang cimport Gang, PodKinds, PodSetRequest
from shunter._kernels.topology.usage cimport GangLayout, PlacedSet
from shunter._kernels.topology.tree cimport Tree


cdef class PodSetGroup:
    # A pod set, or a leader and its workers.
    cdef readonly Tree tree  # None if the flavor has none
    cdef readonly int flavor
    cdef readonly PodSetRequest workers
    cdef readonly PodSetRequest leader
    cdef readonly int count  # of workers
    cdef readonly tuple within  # the domain that new pods were last confined to, or None
    cdef bint kept_late          # see Ask
    cdef PlacedSet kept          # the workers that stay where they are
    cdef PlacedSet kept_leader


cdef class GangSearch:
    cdef Solver solver
    cdef int plane
    cdef list groups    # in Kueue's order
    cdef list charged   # the sets that `undo` takes back
    cdef PodSetGroup failed   # the first that found no room, with `count` and `leader` cut down to what is new

    cdef int hold(self, PlacedSet placed) except -1
    cdef int undo(self) except -1
    cdef GangLayout place(self, GangLayout previous)
    cdef GangLayout place_in_order(self, GangLayout previous)
    cdef int keep(self, PodSetGroup group, GangLayout previous) except -1
    cdef list grow(self, PodSetGroup group)
    cdef GangLayout repair(self, PodKinds kinds, GangLayout current, str host)
    cdef GangLayout repair_many(self, PodKinds kinds, Gang gang, dict trees, GangLayout current, tuple hosts)
    cdef PlacedSet merge(self, PodSetGroup group, PlacedSet old, PlacedSet new)


cdef GangSearch new_search(
    Solver solver, list trees, list names, Gang gang, Ask* asks, int n_asks, int plane, bint grouped
)
