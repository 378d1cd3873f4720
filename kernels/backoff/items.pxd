from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t

from shunter._kernels.base.keys cimport KeyTable
from shunter._kernels.backoff.reasons cimport ReasonIndex, ReasonMerge, WakeLog
from shunter._kernels.base.heap cimport Entry, Heap, HeapIndex


cdef enum Place:
    ACTIVE
    BACKOFF
    ERROR_BACKOFF
    UNSCHEDULABLE
    GATED
    IN_FLIGHT  # The places before this one have a heap each.
    NOWHERE    # a vacant slot
    N_PLACES


cdef struct Item:
    double timestamp
    int64_t stamp        # drawn with the timestamp, so it orders timestamps and their ties; in flight, drawn by pop
    int64_t attempts
    int32_t priority
    int32_t chain        # its first link in the ReasonIndex; in a vacant slot, the next vacant slot; or -1
    uint16_t rejections  # Both counters saturate, long after the backoff has.
    uint16_t errors
    uint8_t place
    uint8_t activated    # since its latest pop


cdef class ItemTable:
    cdef double initial_backoff, max_backoff, max_unschedulable  # seconds
    cdef bint pop_from_backoff

    cdef double now          # the latest that the caller has given
    cdef int64_t last_stamp

    cdef Item* items         # (capacity,), by slot
    cdef int64_t capacity
    cdef int32_t vacant      # first vacant slot, or -1
    cdef list payloads       # (n_slots,)
    cdef KeyTable keys

    cdef Heap heaps[<int>IN_FLIGHT]  # by place
    cdef HeapIndex index
    cdef int32_t n_in_flight
    cdef ReasonIndex parked  # the unschedulable items
    cdef ReasonMerge merge   # scratch, for a wake with a limit
    cdef WakeLog missed      # wakes since no item was in flight
    cdef int64_t moves[<int>N_PLACES][<int>N_PLACES]  # [from][to], in all

    cdef int add(self, key, payload, int32_t priority, Place place) except -1
    cdef int forget(self, int32_t slot) except -1
    cdef void set_priority(self, int32_t slot, int32_t priority) noexcept
    cdef int move(self, int32_t slot, Place place) except -1
    cdef int32_t pop(self) except -2
    cdef int reject(self, int32_t slot, list reasons) except -1
    cdef int fail(self, int32_t slot) except -1
    cdef int wake(self, list reasons, int64_t limit) except -1
    cdef int flush(self) except -1
    cdef double next_deadline(self) noexcept

    cdef int _wake_best(self, list reasons, int64_t limit) except -1
    cdef int _requeue(self, int32_t slot) except -1
    cdef int _end_backoffs(self) except -1
    cdef double _backoff_end(self, int32_t slot) noexcept
    cdef double _deadline(self, Place place) noexcept
    cdef Entry _entry(self, int32_t slot) noexcept
    cdef int64_t _draw_stamp(self) noexcept
    cdef int _add_slot(self) except -1
    cdef int _reset(self) except -1
    cdef void _free(self) noexcept
