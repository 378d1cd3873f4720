# Growth of the plain C arrays that the kernels reuse from call to call.

from cpython.mem cimport PyMem_Realloc
from libc.stdint cimport INT32_MAX, int32_t, int64_t


cdef inline int reserve(void* array, int32_t* capacity, int64_t size, size_t item_size) except -1:
    """Make the array whose address is `array` hold at least `size` items. Amortised O(1)."""
    if size <= capacity[0]:
        return 0
    cdef int64_t wanted = min(max(size, <int64_t>capacity[0] * 3 // 2), INT32_MAX)
    cdef void* moved = PyMem_Realloc((<void**>array)[0], wanted * item_size) if size <= wanted else NULL
    if moved == NULL:
        raise MemoryError()
    (<void**>array)[0] = moved
    capacity[0] = <int32_t>wanted
    return 0
