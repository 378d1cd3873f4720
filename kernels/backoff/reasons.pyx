"""Which unschedulable items a wake concerns, and which wakes the items in flight have missed.

Reasons are exact strs, and no container is created after construction. So neither a caller's code nor the garbage
collector can run in the middle of a change.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stdint cimport INT32_MAX

from shunter._kernels.base.heap cimport (
    Entry,
    heap_free,
    heap_is_valid,
    heap_push,
    heap_put,
    heap_remove,
    heap_trim,
)


cdef enum:
    GENERATION_SIZE = 4096


@cython.final
@cython.no_gc
cdef class Reason:
    def __dealloc__(self):
        heap_free(&self.links)


@cython.final
cdef class ReasonIndex:
    def __cinit__(self):
        self.vacant = -1
        self.reasons = []
        self.named = {}

    def __dealloc__(self):
        PyMem_Free(self.links)
        PyMem_Free(self.index.position)

    cdef int link(self, int32_t item, list names, int32_t priority, int64_t stamp, int32_t* chain) except -1:
        """File an item under its reasons, adding the links to `chain`. O(log n) for each."""
        cdef int32_t link
        cdef Reason reason
        self._reserve(len(self.reasons) + len(names))
        for name in names:
            if self.vacant < 0:
                self.reasons.append(None)
                self.vacant = len(self.reasons) - 1
                self.links[self.vacant].sibling = -1
            reason = self.named.get(name)
            if reason is None:
                reason = Reason.__new__(Reason)
                reason.name = name
                self.named[name] = reason
            link = self.vacant
            heap_push(&reason.links, &self.index, Entry(major=0, rank=~priority, item=link, minor=stamp))
            self.vacant = self.links[link].sibling
            self.links[link] = Link(item, chain[0])
            self.reasons[link] = reason
            chain[0] = link
        return 0

    cdef int unlink(self, int32_t* chain) except -1:
        """Remove all the links of a chain. O(log n) for each."""
        cdef int32_t link
        cdef Reason reason
        while chain[0] >= 0:
            link = chain[0]
            reason = self.reasons[link]
            heap_remove(&reason.links, &self.index, link)
            heap_trim(&reason.links)
            if reason.links.size == 0:
                del self.named[reason.name]
            self.reasons[link] = None
            chain[0] = self.links[link].sibling
            self.links[link].sibling = self.vacant
            self.vacant = link
        return 0

    cdef void set_priority(self, int32_t chain, int32_t priority) noexcept:
        cdef Heap* heap
        cdef Entry entry
        while chain >= 0:
            heap = &(<Reason>self.reasons[chain]).links
            entry = heap.entries[self.index.position[chain]]
            entry.rank = ~priority
            heap_put(heap, &self.index, self.index.position[chain], entry)
            chain = self.links[chain].sibling

    cdef int32_t any_item(self, name) except -2:
        """Return an item that has this reason, or -1. It is the last of the heap, which leaves without sifting."""
        cdef Reason reason = self.named.get(name)
        return -1 if reason is None else self.links[reason.links.entries[reason.links.size - 1].item].item

    cdef int reset(self) except -1:
        """Give back the memory of an empty index."""
        del self.reasons[:]
        self.named.clear()
        PyMem_Free(self.links)
        PyMem_Free(self.index.position)
        self.links = NULL
        self.index.position = NULL
        self.capacity = 0
        self.vacant = -1
        return 0

    cdef int _reserve(self, int64_t n_links) except -1:
        cdef int64_t capacity = n_links * 3 // 2
        if n_links <= self.capacity:
            return 0
        cdef void* grown = PyMem_Realloc(self.links, capacity * sizeof(Link)) if n_links < INT32_MAX else NULL
        if grown == NULL:
            raise MemoryError()
        self.links = <Link*>grown
        grown = PyMem_Realloc(self.index.position, capacity * sizeof(int32_t))
        if grown == NULL:
            raise MemoryError()
        self.index.position = <int32_t*>grown
        self.capacity = capacity
        return 0

    def check_invariants(self):
        """Walk every heap, and return each (item, priority, stamp) found. O(n_links); for tests."""
        cdef Reason reason
        cdef Entry entry
        items = set()
        n_linked = 0
        for name, reason in self.named.items():
            assert reason.name == name and reason.links.size, f"reason {name!r} is misfiled or has no item"
            assert heap_is_valid(&reason.links, &self.index), f"the heap of {name!r} is broken"
            for entry in reason.links.entries[:reason.links.size]:
                assert self.reasons[entry.item] is reason, f"link {entry.item} is filed under {name!r}"
                items.add((self.links[entry.item].item, ~entry.rank, entry.minor))
                n_linked += 1
        assert n_linked == len(self.reasons) - self.reasons.count(None), "a link is in no heap"
        return items


@cython.final
cdef class ReasonMerge:
    def __cinit__(self):
        self.reasons = []

    cdef int begin(self, ReasonIndex source, list names) except -1:
        """None stands for all reasons. Until `end`, items may only leave the source. O(len(names))."""
        cdef int32_t at
        cdef Entry top
        self.source = source
        if names is None:
            for reason in source.named.values():
                self.reasons.append(reason)
        else:
            for name in names:
                if name in source.named:
                    self.reasons.append(source.named[name])
        self.index.position = <int32_t*>PyMem_Realloc(NULL, len(self.reasons) * sizeof(int32_t))
        if self.index.position == NULL:
            raise MemoryError()
        for at in range(len(self.reasons)):
            top = (<Reason>self.reasons[at]).links.entries[0]
            top.item = at
            heap_push(&self.tops, &self.index, top)
        return 0

    cdef int32_t best_item(self) noexcept:
        """Return the item of highest priority, and among those the longest parked, or -1. Amortised O(log n)."""
        cdef Heap* links
        cdef Entry top
        while self.tops.size:
            top = self.tops.entries[0]
            links = &(<Reason>self.reasons[top.item]).links
            if links.size == 0:
                heap_remove(&self.tops, &self.index, top.item)
            elif links.entries[0].minor == top.minor:
                return self.source.links[links.entries[0].item].item
            else:
                top.rank, top.minor = links.entries[0].rank, links.entries[0].minor
                heap_put(&self.tops, &self.index, 0, top)
        return -1

    cdef int end(self) except -1:
        heap_free(&self.tops)
        PyMem_Free(self.index.position)
        self.index.position = NULL
        del self.reasons[:]
        return 0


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
