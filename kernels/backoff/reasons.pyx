"""Which unschedulable items a wake concerns, and which wakes the items in flight have missed.

Reasons are exact strs, and no container is created after construction. So neither a caller's code nor the garbage
collector can run in the middle of a change.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stdint cimport INT32_MAX


cdef enum:
    GENERATION_SIZE = 4096


@cython.final
cdef class ReasonIndex:
    def __cinit__(self):
        self.vacant = -1
        self.reasons = []
        self.first = {}

    def __dealloc__(self):
        PyMem_Free(self.links)

    cdef int link(self, int32_t item, list reasons, int32_t* chain) except -1:
        """File an item under its reasons, adding the links to `chain`. O(len(reasons))."""
        cdef int32_t link, following
        cdef int64_t needed = len(self.reasons) + len(reasons)
        cdef void* links
        if needed > self.capacity:
            links = PyMem_Realloc(self.links, needed * 3 // 2 * sizeof(Link)) if needed < INT32_MAX else NULL
            if links == NULL:
                raise MemoryError()
            self.links = <Link*>links
            self.capacity = needed * 3 // 2
        for reason in reasons:
            if self.vacant < 0:
                self.reasons.append(None)
                self.vacant = len(self.reasons) - 1
                self.links[self.vacant].sibling = -1
            link = self.vacant
            following = self.first.get(reason, -1)
            self.first[reason] = link
            self.vacant = self.links[link].sibling
            self.links[link] = Link(item, -1, following, chain[0])
            chain[0] = link
            if following >= 0:
                self.links[following].previous = link
                reason = self.reasons[following]  # Equal reasons share one string.
            self.reasons[link] = reason
        return 0

    cdef int unlink(self, int32_t* chain) except -1:
        """Remove all the links of a chain. O(its length)."""
        cdef Link link
        while chain[0] >= 0:
            link = self.links[chain[0]]
            if link.previous >= 0:
                self.links[link.previous].next = link.next
            elif link.next >= 0:
                self.first[self.reasons[chain[0]]] = link.next
            else:
                del self.first[self.reasons[chain[0]]]
            if link.next >= 0:
                self.links[link.next].previous = link.previous
            self.reasons[chain[0]] = None
            self.links[chain[0]].sibling = self.vacant
            self.vacant = chain[0]
            chain[0] = link.sibling
        return 0

    cdef int32_t any_item(self, reason) except -2:
        """Return an item that has this reason, or -1. O(1)."""
        cdef int32_t link = self.first.get(reason, -1)
        return self.links[link].item if link >= 0 else -1

    cdef int reset(self) except -1:
        """Give back the memory of an empty index."""
        del self.reasons[:]
        self.first.clear()
        PyMem_Free(self.links)
        self.links = NULL
        self.capacity = 0
        self.vacant = -1
        return 0

    def check_invariants(self):
        """Walk every chain, and return the items found. O(n_links); for tests."""
        cdef int32_t link, previous
        items = set()
        n_linked = 0
        for reason, link in self.first.items():
            previous = -1
            while link >= 0:
                assert self.reasons[link] == reason, f"link {link} is filed under {reason!r}"
                assert self.links[link].previous == previous, f"link {link} doesn't point back"
                items.add(self.links[link].item)
                n_linked += 1
                previous, link = link, self.links[link].next
        assert n_linked == len(self.reasons) - self.reasons.count(None), "a link is in no chain"
        return items


@cython.final
cdef class WakeLog:
    def __cinit__(self):
        self.recent = {}
        self.older = {}

    cdef int record(self, list reasons, int64_t stamp) except -1:
        """Note a wake; None matches every reason. Amortised O(len(reasons))."""
        if reasons is None:
            self.everything = stamp
            self.clear()
            return 0
        for reason in reasons:
            if len(self.recent) == GENERATION_SIZE and reason not in self.recent:
                # Forgotten wakes count as matching everything: a needless retry is harmless, a lost wake isn't.
                if self.older:
                    self.everything = self.older_end
                self.older.clear()
                self.recent, self.older = self.older, self.recent
                self.older_end = stamp
            self.recent[reason] = stamp
        return 0

    cdef bint matches_since(self, list reasons, int64_t stamp) except -1:
        """Whether a wake after `stamp` matched one of the reasons. O(len(reasons))."""
        if self.everything > stamp:
            return True
        for reason in reasons:
            if <int64_t>self.recent.get(reason, 0) > stamp or <int64_t>self.older.get(reason, 0) > stamp:
                return True
        return False

    cdef void clear(self) noexcept:
        self.recent.clear()
        self.older.clear()
