# An indexed 4-ary min-heap of small integers. Keys are stored inline, so sifting reads no other memory.

from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t
from libc.string cimport memcpy

from shunter._kernels.base.prefetch cimport CACHE_LINE, prefetch_lines


cdef struct Entry:
    # Ordered by (major, rank, minor), then by the index's tie-break.
    int64_t major
    int32_t rank
    int32_t item
    int64_t minor


cdef struct Heap:
    # All zero is an empty heap.
    Entry* entries
    int32_t size
    int32_t capacity


ctypedef bint (*TieBreak)(void* context, int32_t item, int32_t other) noexcept


cdef struct HeapIndex:
    # Shared by any number of heaps, as long as an item is in at most one of them.
    int32_t* position  # (n_items,), where each item stands in its heap
    TieBreak precedes  # for equal keys; NULL leaves their order open
    void* context      # passed to `precedes`


cdef inline int64_t ordered_bits(double value) noexcept:
    """Return an integer that sorts as the double does. Not for NaN."""
    cdef int64_t bits
    value += 0.0  # -0.0 must equal 0.0
    memcpy(&bits, &value, sizeof(bits))
    return bits ^ INT64_MAX if bits < 0 else bits


cdef inline bint entry_precedes(HeapIndex* index, Entry* a, Entry* b) noexcept:
    if index.precedes != NULL and a.minor == b.minor and a.rank == b.rank and a.major == b.major:
        return index.precedes(index.context, a.item, b.item) != 0
    # Without branches: which of two siblings comes first is a coin toss, which a processor can't predict.
    cdef bint within_major = a.rank < <int64_t>b.rank + (a.minor < b.minor)
    return (a.major < b.major) | ((a.major == b.major) & within_major)


cdef inline int heap_reserve(Heap* heap, int64_t size) except -1:
    """Make room for `size` entries, so that pushes up to that size cannot fail."""
    if size <= heap.capacity:
        return 0
    cdef int64_t capacity = min(max(size, <int64_t>heap.capacity * 3 // 2), INT32_MAX)
    cdef void* entries = PyMem_Realloc(heap.entries, capacity * sizeof(Entry)) if size <= capacity else NULL
    if entries == NULL:
        raise MemoryError()
    heap.entries = <Entry*>entries
    heap.capacity = <int32_t>capacity
    return 0


cdef inline void heap_trim(Heap* heap) noexcept:
    """Halve the room of a large heap that uses under a third of it, whatever was reserved."""
    if heap.capacity < 1024 or heap.size >= heap.capacity // 3:
        return
    cdef void* entries = PyMem_Realloc(heap.entries, heap.capacity // 2 * sizeof(Entry))
    if entries != NULL:
        heap.entries = <Entry*>entries
        heap.capacity //= 2


cdef inline void heap_free(Heap* heap) noexcept:
    PyMem_Free(heap.entries)
    heap.entries = NULL
    heap.size = heap.capacity = 0


cdef inline int64_t heap_first_child(Heap* heap, HeapIndex* index, int64_t at) noexcept:
    """Return where the least child of an entry stands. It must have one."""
    cdef Entry* entries = heap.entries
    cdef int64_t child, left = 4 * at + 1, right = left + 2
    if right + 1 >= heap.size:
        for child in range(left + 1, heap.size):
            if entry_precedes(index, &entries[child], &entries[left]):
                left = child
        return left
    if 4 * left + 16 < heap.size:  # The grandchildren come next, and in a large heap they are not in the cache.
        prefetch_lines(&entries[4 * left + 1], 16 * <int>sizeof(Entry) // CACHE_LINE + 1)
    left += entry_precedes(index, &entries[left + 1], &entries[left])
    right += entry_precedes(index, &entries[right + 1], &entries[right])
    return left + (right - left) * entry_precedes(index, &entries[right], &entries[left])


cdef inline void heap_put(Heap* heap, HeapIndex* index, int64_t at, Entry entry) noexcept:
    """Overwrite the entry at `at`, then restore the order. O(log n)."""
    cdef Entry* entries = heap.entries
    cdef int64_t start = at, other
    while at > 0:
        other = (at - 1) >> 2
        if not entry_precedes(index, &entry, &entries[other]):
            break
        entries[at] = entries[other]
        index.position[entries[at].item] = <int32_t>at
        at = other
    if at == start:
        while 4 * at + 1 < heap.size:
            other = heap_first_child(heap, index, at)
            if not entry_precedes(index, &entries[other], &entry):
                break
            entries[at] = entries[other]
            index.position[entries[at].item] = <int32_t>at
            at = other
    entries[at] = entry
    index.position[entry.item] = <int32_t>at


cdef inline int heap_push(Heap* heap, HeapIndex* index, Entry entry) except -1:
    """O(log n)."""
    heap_reserve(heap, <int64_t>heap.size + 1)
    heap.size += 1
    heap_put(heap, index, heap.size - 1, entry)
    return 0


cdef inline void heap_remove(Heap* heap, HeapIndex* index, int32_t item) noexcept:
    """Take out an item that is in this heap. O(log n)."""
    cdef int32_t at = index.position[item]
    heap.size -= 1
    if at < heap.size:
        heap_put(heap, index, at, heap.entries[heap.size])


cdef inline bint heap_is_valid(Heap* heap, HeapIndex* index) noexcept:
    """Check the order and the positions. O(n); for `check_invariants`."""
    cdef int32_t at
    for at in range(heap.size):
        if index.position[heap.entries[at].item] != at:
            return False
        if at > 0 and entry_precedes(index, &heap.entries[at], &heap.entries[(at - 1) >> 2]):
            return False
    return True
