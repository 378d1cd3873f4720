"""A chained hash table in plain arrays, where a dict for each queue would be four cache misses; see classes.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memset

from shunter._kernels.base.buffers cimport reserve


cdef inline int32_t* bucket_of(ClassTable table, PyObject* owner, int64_t key) noexcept:
    cdef uint64_t bits = (<uint64_t>key * 0xD6E8FEB86659FD93ULL) ^ <uintptr_t>owner
    return &table.buckets[(bits ^ (bits >> 32)) * 0x9E3779B97F4A7C15ULL >> (64 - table.bits)]


@cython.final
cdef class ClassTable:
    def __cinit__(self):
        self.items = []
        self.first_free = -1
        self.grow()

    def __dealloc__(self):
        PyMem_Free(self.links)
        PyMem_Free(self.index.position)
        PyMem_Free(self.buckets)

    cdef int32_t find(self, PyObject* owner, int64_t key) noexcept:
        """The class's number, or -1. O(1)."""
        cdef int32_t number = bucket_of(self, owner, key)[0]
        while number >= 0 and (self.links[number].key != key or self.links[number].owner != owner):
            number = self.links[number].chained
        return number

    cdef EquivalenceClass add(self, Queue queue, PyObject* owner, int64_t key):
        """Make an empty class for a key that the queue doesn't have. Amortised O(1)."""
        cdef EquivalenceClass group = EquivalenceClass.__new__(EquivalenceClass)
        if self.first_free < 0:
            self.grow()
        group.index = self.first_free
        self.first_free = self.links[group.index].chained
        self.items[group.index] = group
        self.links[group.index] = ClassLink(key, owner, -1, -1, queue.newest_class)
        if queue.newest_class >= 0:
            self.links[queue.newest_class].newer = group.index
        queue.newest_class = group.index
        self.chain(group.index)
        return group

    cdef void remove(self, Queue queue, EquivalenceClass group) noexcept:
        """O(1)."""
        cdef ClassLink* link = &self.links[group.index]
        cdef int32_t* leading = bucket_of(self, link.owner, link.key)
        while leading[0] != group.index:
            leading = &self.links[leading[0]].chained
        leading[0] = link.chained
        if link.older >= 0:
            self.links[link.older].newer = link.newer
        if link.newer >= 0:
            self.links[link.newer].older = link.older
        else:
            queue.newest_class = link.older
        link.chained, self.first_free = self.first_free, group.index
        self.items[group.index] = None
        group.index = -1

    cdef list of_queue(self, Queue queue):
        """Oldest first. O(their number)."""
        cdef int32_t number = queue.newest_class
        cdef list classes = []
        while number >= 0:
            classes.append(self.items[number])
            number = self.links[number].older
        classes.reverse()
        return classes

    cdef int grow(self) except -1:
        """Make one free number, where there is none."""
        cdef int32_t number, size = len(self.items)
        reserve(&self.links, &self.capacities[0], size + 1, sizeof(ClassLink))
        reserve(&self.index.position, &self.capacities[1], size + 1, sizeof(int32_t))
        if 2 * <int64_t>size >= (<int64_t>1 << self.bits) - 1:
            reserve(&self.buckets, &self.capacities[2], <int64_t>2 << self.bits, sizeof(int32_t))
            self.bits += 1
            memset(self.buckets, -1, sizeof(int32_t) << self.bits)
            for number in range(size):
                self.chain(number)
        self.items.append(None)
        self.links[size].chained, self.first_free = -1, size
        return 0

    cdef void chain(self, int32_t number) noexcept:
        cdef int32_t* bucket = bucket_of(self, self.links[number].owner, self.links[number].key)
        self.links[number].chained, bucket[0] = bucket[0], number

    def check_invariants(self, queues):
        cdef Queue queue
        cdef EquivalenceClass group
        cdef int32_t number = self.first_free, n_counted = 0
        while number >= 0:
            assert self.items[number] is None, f"free class {number} is in use"
            number, n_counted = self.links[number].chained, n_counted + 1
        for queue in queues:
            for group in self.of_queue(queue):
                number = group.index
                assert self.find(self.links[number].owner, self.links[number].key) == number, "a class is lost"
                n_counted += 1
        assert n_counted == len(self.items), "classes were lost"
