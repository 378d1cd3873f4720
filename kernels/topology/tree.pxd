# One flavor's domains, and the room that is left on its leaves.

from libc.stdint cimport int32_t, int64_t

from shunter._kernels.topology.views cimport TreeView


cdef extern from *:
    ctypedef long long int128 "__int128"


cdef enum:
    # Usage is kept twice.
    LIVE = 0   # by the occupied layouts
    EMPTY = 1  # as if there were none: zero, except during a trial


cdef struct Tenancy:
    # A link in a site's list of the layouts that are charged to it.
    Tenancy* next
    Tenancy** link  # the pointer that leads here
    void* layout


cdef class Site
cdef class Leaf
cdef class Tree


cdef class Site:
    # Where pods run: a host, whichever flavors hold it, or a lowest domain of one flavor. It needs no node, so that
    # usage outlives nodes and can precede them.
    cdef readonly tuple domain  # as in PodSetAssignment.domains
    cdef Leaf leaves            # the head of a list, one for each tree that has a node here
    cdef int128* used           # (n_resources, 2 planes); too wide to overflow, so adding and taking away is exact
    cdef int n_resources
    cdef Tenancy* tenants
    cdef object __weakref__

    cdef int widen(self, int n_resources) except -1


cdef class Leaf:
    cdef readonly Site site
    cdef readonly Tree tree   # None once removed; it keeps its position, with no room, until the next reshape
    cdef Leaf next            # of the same site
    cdef readonly int position  # in tree.leaves, or -1 until the next sync
    cdef int fork             # the first level at which `path` differs from that of the leaf before
    cdef readonly tuple path  # label values, widest level first
    cdef public object node   # whose taints and labels count, if leaves are hosts
    cdef public dict members   # {node name: (node, what it adds to the capacity)}
    cdef public dict capacity  # {resource or (resource, device): base units}; below 0 if foreign pods overfill


cdef class Tree:
    cdef readonly object flavor
    cdef readonly tuple levels
    cdef readonly dict level_of  # {label: level}, from 1
    cdef readonly bint by_host   # whether the lowest level is the host
    cdef readonly dict leaf_of_node     # {node name: Leaf}
    cdef list resources          # NodeUsage's, which may grow

    # Changes since the last sync.
    cdef dict added  # used as a set that keeps its order, which often saves the sort
    cdef set edited
    cdef bint reshaped
    cdef dict vacant  # {path: a removed leaf that is still in the arrays}

    # As of the last sync.
    cdef readonly list leaves      # ordered by path
    cdef readonly int64_t epoch    # changes when the arrays are replaced
    cdef readonly dict arrays      # what the views point at
    cdef TreeView views[2]        # by plane
    cdef int n_resources
    cdef Py_ssize_t stride         # leaves, rounded up to whole chunks
    cdef int64_t* capacity         # (n_resources, stride); free = max(0, capacity - used)
    cdef int32_t* newer[2]         # the other direction of TreeView.older

    cdef readonly tuple fit_counts  # by plane, {kind or (kind, leader's kind): FitCounts}
    cdef readonly object filters    # {constraints: NodeFilter}, while some FitCounts needs them
    cdef dict by_label             # {key: {value: leaves}}, for the keys that selectors have used
    cdef object sizes              # for `nodes_per_leaf`, or None
    cdef object host_classes       # for packing, or None

    cpdef Leaf leaf_at(self, Site site)
    cpdef int sync(self) except -1
    cdef int reshape(self) except -1
    cdef int load(self, Leaf leaf, int first_resource) except -1
    cdef void set_free(self, int plane, Py_ssize_t resource, Leaf leaf) noexcept
    cdef void touch(self, int plane, int position) noexcept
