# Asking for memory before it is needed, so that cache misses overlap with work. Any address will do.
# Without it, the `large` scenario takes 16% longer (best of 5 runs).

from libc.stdint cimport uintptr_t


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address) noexcept


cdef enum:
    CACHE_LINE = 64  # bytes


cdef inline void prefetch_lines(const void* start, int n_lines) noexcept:
    cdef int line
    for line in range(n_lines):
        prefetch(<void*>(<uintptr_t>start + line * CACHE_LINE))
