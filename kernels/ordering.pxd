# The order in which a cycle takes its heads.

from libc.stdint cimport int32_t, int64_t

from shunter._kernels.attempts cimport Attempt
from shunter._kernels.heap cimport Heap, HeapIndex
from shunter._kernels.quota cimport Node


cdef struct Turn:
    # Ordered by the first three.
    int64_t standing  # borrowing height, then priority
    int64_t time
    int64_t order
    int32_t item


cdef class HeadOrder:
    # Least borrowing first, then by priority and age. All heads are added before the first is taken.
    cdef list attempts  # the cycle's; items are indices into it
    cdef Turn* turns    # (2 * n_turns,); the second half is for sorting
    cdef int32_t n_turns
    cdef int32_t n_taken
    cdef int32_t capacity

    cdef int add(self, int32_t item) except -1
    cdef Attempt next(self)
    cdef void clear(self) noexcept


cdef struct Seat:
    # A node that has a head in it or below it.
    Node* node
    int32_t parent  # seat, or -1
    int32_t winner  # the attempt that it puts forward, or -1
    Heap members    # seats with a winner


cdef class Tournament(HeadOrder):
    # Each cohort puts forward the head of the member whose share would be lowest with that head running.
    cdef Seat* seats
    cdef int32_t n_seats
    cdef int32_t seats_capacity
    cdef int32_t seats_made       # their heaps are kept for the next cycle
    cdef HeapIndex seat_index
    cdef int32_t positions_capacity
    cdef int32_t current_root     # seat; one tree is played out at a time
    cdef int32_t last_seat        # of the head returned last, whose path must be played again
    cdef bint non_borrowing_first

    cdef int32_t seat_of(self, Node* node) except -1
    cdef int play(self, int32_t index, int32_t winner, bint whole_path) except -1
