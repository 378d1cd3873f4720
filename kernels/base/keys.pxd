from libc.stdint cimport int32_t, uint32_t


cdef struct Bucket:
    uint32_t hash  # low bits of the key's hash
    int32_t slot   # -1 in an empty bucket


cdef class KeyTable:
    # Linear probing, at most half full. A dict would box every slot number and run a str subclass's own methods.
    cdef Bucket* buckets  # (mask + 1,), a power of two
    cdef uint32_t mask
    cdef int32_t size
    cdef list keys        # (n_slots,), None where the slot is vacant

    cdef void fetch_ahead(self, key) noexcept
    cdef int32_t find(self, key) except -2
    cdef int insert(self, key, int32_t slot) except -1
    cdef object remove(self, int32_t slot)
    cdef int expect(self, Py_ssize_t size) except -1
    cdef int reset(self) except -1
    cdef int _rehash(self, size_t n_buckets) except -1
    cdef void _put(self, Bucket bucket) noexcept
