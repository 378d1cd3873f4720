# The memory that Cython hands to the Numba kernels. Every field is 8 bytes wide, so there is no padding to agree on.
#
# Domains are numbered level by level, and within a level in the order of their label values. Level 0 holds domain 0
# alone, the whole flavor; the last level holds the leaves. So a domain's children are a range, and so are its
# descendants at any level, and the lower number wins Kueue's last tie-break.

from libc.stdint cimport int64_t


cdef enum:
    CHUNK = 32  # Leaves are recounted, and skipped by scans, in aligned runs of this many.


cdef enum:  # Query.task
    COUNT = 0    # only bring the counts up to date
    TEST = 1     # whether the pods fit
    PLACE = 2    # where they go
    DESCEND = 3  # where they go, given the picks at Query.level
    SCORE = 4    # for packing: what the picks lose


cdef enum:  # What the kernel returns. A compiled callback that raises returns 0.
    NO_ROOM = 1
    FITS = 2


cdef struct Span:
    int64_t address
    int64_t length  # in items


cdef struct TreeView:
    # A tree and its free room.
    int64_t depth       # the level of the leaves
    int64_t first_leaf  # leaf i is domain first_leaf + i
    int64_t n_chunks
    int64_t huge        # whether some amount is too large to divide as a double
    int64_t clock       # ticks at each change of a chunk
    Span level_start    # int32 (depth + 2,)
    Span first_child    # int32 (first_leaf + 1,)
    Span parent         # int32 (n_domains,)
    Span free           # int64 (n_resources, n_chunks * CHUNK), never negative
    Span changed_at     # int64 (n_chunks + 1,), by the clock
    Span older          # int32 (n_chunks + 1,): chunks in a ring by last change; entry n_chunks is the head
    # Scratch space.
    Span marks          # int32 (n_domains,), all zero between calls
    Span queue          # int32 (n_domains,)
    Span ranges         # int32 (2 * n_domains,): start, stop, start, stop...
    Span picks          # int64 (n_domains,): domain << 32 | pods


cdef struct FitView:
    # How many pods of one kind fit in each domain. Counts saturate at 2**31 - 1.
    int64_t seen         # TreeView.clock when the counts were last right, or -1
    int64_t slice_level  # of the outermost slices; without slices, a slice is one pod on a leaf
    int64_t sliced       # if not, `slices` is the same memory as `pods`
    int64_t led          # whether there is a leader; if not, the two `_led` spans repeat the plain ones
    Span demand          # int64 (4 * n, 3): resource, a worker's amount, the leader's; padded with repeats
    Span devices         # int64: for each resource of devices a worker's amount, the leader's, n, and n rows
    Span units           # int32 (depth + 1,): the pods in a slice at each level
    Span excluded          # int32 (n_chunks * CHUNK,): nonzero where the pods may not go
    Span leader_excluded  # likewise for the leader; the same memory, unless it has constraints of its own
    Span present         # int32 (n_chunks,): bit min(n, 31) is set if a leaf of the chunk takes n slices
    # int32 (first_leaf + n_chunks * CHUNK,) each.
    Span pods
    Span slices          # in units of the domain's level
    Span pods_led        # if the domain also takes the leader, where that costs least
    Span slices_led
    Span leader          # 1 if the leader fits; empty without one
    # For packing.
    int64_t scored_in    # PackView.generation when the losses were last right, or -1
    Span losses          # double, by class: the worth that one pod takes from a host


cdef struct PackView:
    # The mix of requests, and a tree's hosts in classes of equal free amounts; see packing.py.
    int64_t seen        # TreeView.clock when the classes were last right, or -1
    int64_t n_classes   # 0 makes the kernel start again
    int64_t generation  # changes when it does
    Span is_device      # int32 (n_resources,)
    Span per_unit       # double (n_resources, N_TYPES): 1 / what a pod takes of the row; if nothing, inf (devices: 0)
    Span weights        # double (N_TYPES,)
    Span per_slot       # double (N_TYPES,): 1 / the devices that a pod is on
    Span class_of       # int32 (n_chunks * CHUNK,)
    Span table          # int32: classes by the hash of their state, or -1
    Span states         # int64 (classes, n_resources): what is free
    Span worth          # double (classes,)
    Span idle           # int64 (classes,): what is free of all devices
    # Scratch space.
    Span state          # int64 (n_resources,)
    Span fed            # double (N_TYPES,)
    Span slots          # double (N_TYPES,)
    Span next_loss      # double (n_chunks * CHUNK,)


cdef struct Query:
    int64_t task
    int64_t pods        # workers
    int64_t root        # the domain that they must stay in
    int64_t level       # not above the root's
    int64_t required    # all in one domain of `level`
    int64_t climbs      # failing that, one domain of a higher level is tried
    int64_t least_free  # fill the fullest domains first, not as few as possible
    # The answer.
    int64_t begin       # TreeView.picks[begin:end] are the leaves, in order; some may have no pods
    int64_t end
    int64_t leader      # the leader's domain, or -1
    double loss


ctypedef int64_t (*Kernel)(TreeView*, FitView*, Query*) noexcept nogil
ctypedef int64_t (*PackKernel)(TreeView*, FitView*, Query*, PackView*) noexcept nogil


cdef inline bint fits_by(int64_t answer) except -1:
    if answer != FITS and answer != NO_ROOM:
        raise RuntimeError("a placement kernel failed; its error is on standard error")
    return answer == FITS


cdef Span span_of(array) except *
