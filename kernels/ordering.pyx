"""See ordering.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.string cimport memcpy

from shunter._kernels.attempts cimport UNDECIDED
from shunter._kernels.buffers cimport reserve
from shunter._kernels.heap cimport Entry, heap_free, heap_push, heap_put, heap_remove, ordered_bits
from shunter._kernels.quota cimport Account, Charges, Share, charge_all
from shunter._kernels.shares cimport share_of
from shunter._kernels.workloads cimport Slot


cdef inline Turn turn_of(Slot slot, int32_t height, int32_t item) noexcept:
    return Turn((<int64_t>height << 33) - slot.priority, ordered_bits(slot.arrival.time), slot.arrival.order, item)


def by_rank(Slot slot):
    """The order of heads that borrow alike."""
    cdef Turn turn = turn_of(slot, 0, 0)
    return turn.standing, turn.time, turn.order


cdef inline bint turn_precedes(Turn* a, Turn* b) noexcept:
    if a.standing != b.standing:
        return a.standing < b.standing
    return a.time < b.time if a.time != b.time else a.order < b.order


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


cdef bint seat_precedes(void* order, int32_t item, int32_t other) noexcept:
    cdef list attempts = (<Tournament>order).attempts
    cdef Turn a = turn_of((<Attempt>attempts[(<Tournament>order).seats[item].winner]).slot, 0, item)
    cdef Turn b = turn_of((<Attempt>attempts[(<Tournament>order).seats[other].winner]).slot, 0, other)
    return turn_precedes(&a, &b)


cdef bint borrows_any(Node* node, Charges* usage) noexcept:
    cdef Account* account
    cdef int32_t i
    for i in range(usage.size):
        account = usage.items[i].account
        while account.node != node:
            account = account.parent
        if usage.items[i].amount > 0 and account.usage > account.quota:
            return True
    return False


cdef class HeadOrder:
    def __cinit__(self, list attempts not None, *arguments):
        self.attempts = attempts

    def __dealloc__(self):
        PyMem_Free(self.turns)

    cdef int add(self, int32_t item) except -1:
        cdef Attempt attempt = <Attempt>self.attempts[item]
        reserve(&self.turns, &self.capacity, 2 * (<int64_t>self.n_turns + 1), sizeof(Turn))
        self.turns[self.n_turns] = turn_of(attempt.slot, attempt.height, item)
        self.n_turns += 1
        return 0

    cdef Attempt next(self):
        """The next head, or None. The caller decides its outcome before asking again."""
        if self.n_taken == self.n_turns:
            return None
        if not self.n_taken:
            sort_turns(self.turns, self.n_turns, self.turns + self.n_turns)
        self.n_taken += 1
        return <Attempt>self.attempts[self.turns[self.n_taken - 1].item]

    cdef void clear(self) noexcept:
        self.n_turns = self.n_taken = 0


@cython.final
cdef class Tournament(HeadOrder):
    def __cinit__(self, list attempts, bint non_borrowing_first):
        self.non_borrowing_first = non_borrowing_first
        self.seat_index.precedes = seat_precedes
        self.seat_index.context = <void*>self
        self.current_root = self.last_seat = -1

    def __dealloc__(self):
        cdef int32_t i
        for i in range(self.seats_made):
            heap_free(&self.seats[i].members)
        PyMem_Free(self.seats)
        PyMem_Free(self.seat_index.position)

    cdef int32_t seat_of(self, Node* node) except -1:
        if node.seat >= 0:
            return node.seat
        cdef int32_t parent = -1 if node.parent == NULL else self.seat_of(node.parent)
        reserve(&self.seats, &self.seats_capacity, self.n_seats + 1, sizeof(Seat))
        reserve(&self.seat_index.position, &self.positions_capacity, self.n_seats + 1, sizeof(int32_t))
        cdef Seat* seat = &self.seats[self.n_seats]
        if self.n_seats == self.seats_made:
            seat.members = Heap(NULL, 0, 0)
            self.seats_made += 1
        seat.node, seat.parent, seat.winner, seat.members.size = node, parent, -1, 0
        node.seat = self.n_seats
        self.n_seats += 1
        return node.seat

    cdef int play(self, int32_t index, int32_t winner, bint whole_path) except -1:
        """Give a seat a new winner, or none, and carry the result up. O(depth) share computations.

        A head changes usage only along its own path, so no other seat's standing is affected.
        """
        cdef Seat* seat
        cdef Heap* rivals
        cdef Charges* usage
        cdef Share share
        cdef Entry entry
        cdef bint entered
        while True:
            seat = &self.seats[index]
            if winner == seat.winner and not whole_path:
                return 0
            entered, seat.winner = seat.winner >= 0, winner
            if seat.parent < 0:
                return 0
            rivals = &self.seats[seat.parent].members
            if winner < 0:
                heap_remove(rivals, &self.seat_index, index)
            else:
                usage = &(<Attempt>self.attempts[winner]).usage
                charge_all(usage.items, usage.size, 1)
                share = share_of(seat.node)
                entry = Entry(
                    self.non_borrowing_first and borrows_any(seat.node, usage),
                    share.infinite,
                    index,
                    ordered_bits(share.value),
                )
                charge_all(usage.items, usage.size, -1)
                if entered:
                    heap_put(rivals, &self.seat_index, self.seat_index.position[index], entry)
                else:
                    heap_push(rivals, &self.seat_index, entry)
            index = seat.parent
            winner = self.seats[rivals.entries[0].item].winner if rivals.size else -1

    cdef int add(self, int32_t item) except -1:
        """During the cycle, only for the queue whose head was returned last."""
        cdef int32_t seat = self.seat_of(&(<Attempt>self.attempts[item]).queue.node)
        if self.last_seat >= 0:
            self.last_seat = -1
            return self.play(seat, item, True)
        HeadOrder.add(self, item)
        return self.play(seat, item, False)

    cdef Attempt next(self):
        cdef Attempt attempt
        if self.last_seat >= 0:
            self.play(self.last_seat, -1, True)
            self.last_seat = -1
        # Trees meet only on the nodes. They go in the order of their first heads.
        while self.current_root < 0 or self.seats[self.current_root].winner < 0:
            attempt = HeadOrder.next(self)
            if attempt is None:
                return None
            if attempt.outcome == UNDECIDED:
                self.current_root = attempt.queue.node.root.seat
        attempt = <Attempt>self.attempts[self.seats[self.current_root].winner]
        self.last_seat = attempt.queue.node.seat
        return attempt

    cdef void clear(self) noexcept:
        HeadOrder.clear(self)
        while self.n_seats:
            self.n_seats -= 1
            self.seats[self.n_seats].node.seat = -1
        self.current_root = self.last_seat = -1
