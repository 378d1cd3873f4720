"""See timers.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.math cimport INFINITY

from shunter._kernels.base.buffers cimport reserve
from shunter._kernels.base.heap cimport Entry, heap_free, heap_is_valid, heap_push, heap_remove, ordered_bits


@cython.final
cdef class Timers:
    def __cinit__(self):
        self.alarm = INFINITY

    def __dealloc__(self):
        heap_free(&self.heap)
        PyMem_Free(self.index.position)
        PyMem_Free(self.times)

    cdef int set(self, Slot slot, double time) except -1:
        """Replace the slot's time; an infinite one is none. O(log n)."""
        self.cancel(slot)
        if time < INFINITY:
            reserve(&self.index.position, &self.capacities[0], slot.index + 1, sizeof(int32_t))
            reserve(&self.times, &self.capacities[1], slot.index + 1, sizeof(double))
            heap_push(&self.heap, &self.index, Entry(ordered_bits(time), 0, slot.index, slot.arrival.order))
            self.times[slot.index] = time
            slot.timed = True
        return 0

    cdef void cancel(self, Slot slot) noexcept:
        if slot.timed:
            heap_remove(&self.heap, &self.index, slot.index)
            slot.timed = False

    cpdef double earliest(self) noexcept:
        return min(self.times[self.heap.entries.item], self.alarm) if self.heap.size else self.alarm

    def check_invariants(self, list slots):
        cdef Slot slot
        assert heap_is_valid(&self.heap, &self.index), "timers out of order"
        timed = {slot.index for slot in slots if slot.timed}
        assert timed == {self.heap.entries[i].item for i in range(self.heap.size)}, "timers were lost"
