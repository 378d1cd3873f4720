# What the cycle needs from topology-aware placement. `kernels/topology` implements it, so that the core can be
# imported without NumPy or Numba.

from libc.stdint cimport int32_t


cdef struct Ask:
    # One pod set to place. A workload's asks are in pod-set order; sets that need no placement are left out.
    int32_t set_index
    int32_t flavor     # from Placer.flavor_id
    int32_t count      # pods, at least 1
    bint kept_late     # as in Kueue, earlier pod sets may grow into the room of this one's running pods


cdef class Layout:
    # Where the pods of one workload go. Immutable, and valid while nodes come and go.
    cdef int32_t owner  # the slot that took hold of it last


cdef class Placer:
    # `gang` is what `compile_gang` made of the workload's pod sets.

    # Choose domains, or return None. With `empty`, as if no layout were occupied. Pods of `previous`, a smaller or
    # larger slice that the caller has vacated, stay where they are.
    cdef Layout place(self, object gang, Ask* asks, int n_asks, bint empty, Layout previous)

    # Whether `place` would succeed.
    cdef int can_place(self, object gang, Ask* asks, int n_asks, bint empty, Layout previous) except -1

    # Move the pods that the occupied layout `current` has on `host` elsewhere, or return None.
    cdef Layout repair(self, object gang, Ask* asks, int n_asks, Layout current, str host)

    # Whether the nodes have room for the pods that `wanted` has beyond the occupied layout `held` (or None).
    cdef int has_room(self, Layout wanted, Layout held) except -1

    # Exact inverses of each other, even where a trial overfills a node.
    cdef int occupy(self, Layout layout) except -1
    cdef int vacate(self, Layout layout) except -1

    # Say why `place` fails, as a `shunter.PlacementFailure`.
    cdef object diagnose(self, object gang, Ask* asks, int n_asks, bint empty, Layout previous)
