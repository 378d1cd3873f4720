"""See heads.pxd."""

from cpython.mem cimport PyMem_Free
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from shunter._kernels.base.buffers cimport reserve
from shunter._kernels.state.order cimport key_precedes
from shunter._kernels.state.workloads cimport key_among_heads


cdef inline bint turn_precedes(Turn* a, Turn* b) noexcept:
    return a.height < b.height if a.height != b.height else key_precedes(a.key, b.key)


cdef void sort_turns(Turn* turns, int32_t size, Turn* scratch) noexcept:
    """A merge sort, since heads tend to come in runs, which it need not merge."""
    cdef int32_t half = size // 2
    if half > 1:
        sort_turns(turns, half, scratch)
    if size - half > 1:
        sort_turns(turns + half, size - half, scratch)
    if not half or turn_precedes(&turns[half - 1], &turns[half]):
        return
    memcpy(scratch, turns, half * sizeof(Turn))
    cdef Turn* left = scratch
    cdef Turn* right = turns + half
    cdef Turn* end = turns + size
    while turns < right:
        if right < end and turn_precedes(right, left):
            turns[0] = right[0]
            right += 1
        else:
            turns[0] = left[0]
            left += 1
        turns += 1


cdef class HeadOrder:
    def __dealloc__(self):
        PyMem_Free(self.turns)

    cdef int add(self, Attempt attempt) except -1:
        reserve(&self.turns, &self.capacity, 2 * (<int64_t>self.n_turns + 1), sizeof(Turn))
        self.turns[self.n_turns] = Turn(attempt.height, key_among_heads(attempt.slot), <PyObject*>attempt)
        self.n_turns += 1
        return 0

    cdef Attempt next(self):
        if self.n_taken == self.n_turns:
            return None
        if not self.n_taken:
            sort_turns(self.turns, self.n_turns, self.turns + self.n_turns)
        self.n_taken += 1
        return <Attempt>self.turns[self.n_taken - 1].attempt

    cdef void clear(self) noexcept:
        self.n_turns = self.n_taken = 0

    cdef int begin(self) except -1:
        return 0

    cdef int end(self) except -1:
        return 0

    cdef bint permits(self, Attempt attempt) except -1:
        return True
