from libc.stdint cimport int32_t, int64_t

from shunter._kernels.base.heap cimport Heap, HeapIndex


cdef struct Link:
    # One reason of one unschedulable item.
    int32_t item
    int32_t sibling  # the item's next link, or the next vacant one; -1 ends a chain


cdef class Reason:
    cdef str name
    cdef Heap links  # by their items' priority, then stamp


cdef class ReasonIndex:
    cdef Link* links      # (capacity,)
    cdef HeapIndex index  # of each link in its reason's heap
    cdef int64_t capacity
    cdef int32_t vacant   # first vacant link
    cdef list reasons     # (n_links,), each link's Reason; None where it is vacant
    cdef dict named       # name -> Reason; only those that an item has

    cdef int link(self, int32_t item, list names, int32_t priority, int64_t stamp, int32_t* chain) except -1
    cdef int unlink(self, int32_t* chain) except -1
    cdef void set_priority(self, int32_t chain, int32_t priority) noexcept
    cdef int32_t any_item(self, name) except -2
    cdef int reset(self) except -1
    cdef int _reserve(self, int64_t n_links) except -1


cdef class ReasonMerge:
    # The items of several reasons, best first.
    cdef ReasonIndex source
    cdef list reasons
    cdef Heap tops  # by position in `reasons`: a copy of that one's top, which is refreshed only once it leads
    cdef HeapIndex index

    cdef int begin(self, ReasonIndex source, list names) except -1
    cdef int32_t best_item(self) noexcept
    cdef int end(self) except -1


cdef class WakeLog:
    # Stamps rise with time. Two generations of reasons bound the memory.
    cdef int64_t everything  # latest stamp of a wake that matches any reason
    cdef dict recent         # reason -> stamp of its latest wake
    cdef dict older
    cdef int64_t older_end   # no stamp in `older` is later

    cdef int record(self, list reasons, int64_t stamp) except -1
    cdef bint matches_since(self, list reasons, int64_t stamp) except -1
    cdef void clear(self) noexcept
