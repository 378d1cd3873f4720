from libc.stdint cimport int32_t, int64_t


cdef struct Link:
    # One reason of one unschedulable item. -1 ends a chain.
    int32_t item
    int32_t previous  # among the links of the same reason
    int32_t next
    int32_t sibling   # the item's next link, or the next vacant one


cdef class ReasonIndex:
    cdef Link* links     # (capacity,)
    cdef int64_t capacity
    cdef int32_t vacant  # first vacant link
    cdef list reasons    # (n_links,), None where the link is vacant
    cdef dict first      # reason -> its first link; only reasons that an item has

    cdef int link(self, int32_t item, list reasons, int32_t* chain) except -1
    cdef int unlink(self, int32_t* chain) except -1
    cdef int32_t any_item(self, reason) except -2
    cdef int reset(self) except -1


cdef class WakeLog:
    # Stamps rise with time. Two generations of reasons bound the memory.
    cdef int64_t everything  # latest stamp of a wake that matches any reason
    cdef dict recent         # reason -> stamp of its latest wake
    cdef dict older
    cdef int64_t older_end   # no stamp in `older` is later

    cdef int record(self, list reasons, int64_t stamp) except -1
    cdef bint matches_since(self, list reasons, int64_t stamp) except -1
    cdef void clear(self) noexcept
