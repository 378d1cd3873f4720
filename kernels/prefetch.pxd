# Asking for memory before it is needed, so that cache misses overlap. Any address will do: a prefetch never faults.

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address) noexcept


cdef enum:
    CACHE_LINE = 64  # bytes


cdef inline void prefetch_all(const void* start, size_t size) noexcept:
    cdef size_t offset = 0
    while offset < size:
        prefetch(<const char*>start + offset)
        offset += CACHE_LINE
    prefetch(<const char*>start + size - 1)
