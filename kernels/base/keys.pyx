"""The map from keys to slot numbers. Nothing here runs a caller's code."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject, PyTypeObject
from cpython.unicode cimport PyUnicode_Compare
from libc.string cimport memset

from shunter._kernels.base.prefetch cimport prefetch


cdef extern from "Python.h":
    PyTypeObject PyUnicode_Type


cdef enum:
    MIN_BUCKETS = 16


cdef inline uint32_t text_hash(key) noexcept:
    return <uint32_t>PyUnicode_Type.tp_hash(key)


@cython.final
cdef class KeyTable:
    def __cinit__(self):
        self.keys = []
        self._rehash(MIN_BUCKETS)

    def __dealloc__(self):
        PyMem_Free(self.buckets)

    cdef void fetch_ahead(self, key) noexcept:
        prefetch(&self.buckets[text_hash(key) & self.mask])

    cdef int32_t find(self, key) except -2:
        """Return the slot of a str, or -1. O(1)."""
        cdef uint32_t wanted = text_hash(key)
        cdef uint32_t at = wanted & self.mask
        cdef int32_t slot
        while self.buckets[at].slot >= 0:
            slot = self.buckets[at].slot
            if self.buckets[at].hash == wanted:
                if <PyObject*>self.keys[slot] == <PyObject*>key or PyUnicode_Compare(self.keys[slot], key) == 0:
                    return slot
            at = (at + 1) & self.mask
        return -1

    cdef int insert(self, key, int32_t slot) except -1:
        """Put a new str in a vacant slot, or in the one after the last. Amortised O(1)."""
        if <uint32_t>self.size > self.mask // 2:
            self._rehash(2 * (<size_t>self.mask + 1))
        if slot == len(self.keys):
            self.keys.append(key)
        else:
            self.keys[slot] = key
        self._put(Bucket(text_hash(key), slot))
        self.size += 1
        return 0

    cdef object remove(self, int32_t slot):
        """Vacate a slot and return its key, so that the caller chooses when it is released. O(1)."""
        key = self.keys[slot]
        self.keys[slot] = None
        self.size -= 1
        cdef uint32_t gap = text_hash(key) & self.mask
        while self.buckets[gap].slot != slot:
            gap = (gap + 1) & self.mask
        # Close the gap with each later bucket whose probe passes over it, so that no tombstone is needed.
        cdef uint32_t at = (gap + 1) & self.mask
        while self.buckets[at].slot >= 0:
            if (at - self.buckets[at].hash) & self.mask >= (at - gap) & self.mask:
                self.buckets[gap] = self.buckets[at]
                gap = at
            at = (at + 1) & self.mask
        self.buckets[gap].slot = -1
        return key

    cdef int expect(self, Py_ssize_t size) except -1:
        """Make room for that many keys in one step."""
        cdef size_t n_buckets = <size_t>self.mask + 1
        while n_buckets < 2 * <size_t>size:
            n_buckets *= 2
        return self._rehash(n_buckets) if n_buckets > <size_t>self.mask + 1 else 0

    cdef int reset(self) except -1:
        """Give back the memory of an empty table."""
        self._rehash(MIN_BUCKETS)
        del self.keys[:]
        return 0

    cdef int _rehash(self, size_t n_buckets) except -1:
        cdef Bucket* old = self.buckets
        cdef size_t at, n_old = <size_t>self.mask + 1 if self.size else 0
        cdef Bucket* buckets = <Bucket*>PyMem_Malloc(n_buckets * sizeof(Bucket))
        if buckets == NULL:
            raise MemoryError()
        memset(buckets, -1, n_buckets * sizeof(Bucket))
        self.buckets = buckets
        self.mask = <uint32_t>(n_buckets - 1)
        for at in range(n_old):
            if old[at].slot >= 0:
                self._put(old[at])
        PyMem_Free(old)
        return 0

    cdef void _put(self, Bucket bucket) noexcept:
        cdef uint32_t at = bucket.hash & self.mask
        while self.buckets[at].slot >= 0:
            at = (at + 1) & self.mask
        self.buckets[at] = bucket

    def check_invariants(self):
        """Look every key up again. O(n); for tests."""
        cdef size_t at
        cdef Py_ssize_t slot, n_keys = 0, n_filled = 0
        for slot in range(len(self.keys)):
            if self.keys[slot] is not None:
                n_keys += 1
                assert self.find(self.keys[slot]) == slot, f"the key of slot {slot} doesn't lead to it"
        for at in range(<size_t>self.mask + 1):
            n_filled += self.buckets[at].slot >= 0
        assert n_keys == n_filled == self.size, f"{n_keys} keys in {n_filled} buckets, counted as {self.size}"
