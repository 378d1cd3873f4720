# Placing several pod sets, growing and repairing: each step sees the pods of the steps before it.

from shunter._kernels.placer cimport Ask
from shunter._kernels.topology.census cimport Solver
from shunter._kernels.topology.gang cimport Gang, Kinds, Request
from shunter._kernels.topology.ledger cimport Plan, Share
from shunter._kernels.topology.tree cimport Tree


cdef class Group:
    # A pod set, or a leader and its workers.
    cdef readonly Tree tree  # None if the flavor has none
    cdef readonly int flavor
    cdef readonly Request workers
    cdef readonly Request leader
    cdef readonly int count  # of workers
    cdef readonly tuple within  # the domain that new pods were last confined to, or None
    cdef Share kept          # the workers that stay where they are
    cdef Share kept_leader


cdef class Draft:
    cdef Solver solver
    cdef int plane
    cdef list groups    # in Kueue's order
    cdef list charged   # the shares that `undo` takes back
    cdef Group failed   # the first that found no room, with `count` and `leader` cut down to what is new

    cdef int hold(self, Share share) except -1
    cdef int undo(self) except -1
    cdef Plan place(self, Plan previous)
    cdef int keep(self, Group group, Plan previous) except -1
    cdef list grow(self, Group group)
    cdef Plan repair(self, Kinds kinds, Plan current, str host)
    cdef Share merge(self, Group group, Share old, Share new)


cdef Draft new_draft(Solver solver, list trees, list names, Gang gang, Ask* asks, int n_asks, int plane, bint grouped)
