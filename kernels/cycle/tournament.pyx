"""The order of heads under fair sharing.

Each cohort puts forward the head of the member whose share would be lowest with that head running.
"""

cimport cython
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject
from libc.stdint cimport int32_t

from shunter._kernels.base.buffers cimport reserve
from shunter._kernels.base.heap cimport (
    Entry, Heap, HeapIndex, heap_free, heap_push, heap_put, heap_remove, ordered_bits,
)
from shunter._kernels.base.rules cimport Rules
from shunter._kernels.cycle.heads cimport HeadOrder
from shunter._kernels.quota.shares cimport share_of
from shunter._kernels.quota.tree cimport Account, Charges, DominantShare, TreeNode
from shunter._kernels.state.attempts cimport UNDECIDED, Attempt
from shunter._kernels.state.order cimport key_precedes
from shunter._kernels.state.trial cimport add_usage, rollback
from shunter._kernels.state.workloads cimport key_among_heads


cdef struct Seat:
    # A node that has a head in it or below it.
    TreeNode* node
    int32_t parent    # seat, or -1
    PyObject* winner  # the Attempt that it puts forward, or NULL
    Heap members      # seats with a winner


cdef bint seat_precedes(void* order, int32_t item, int32_t other) noexcept:
    cdef Seat* seats = (<Tournament>order).seats
    return key_precedes(
        key_among_heads((<Attempt>seats[item].winner).slot), key_among_heads((<Attempt>seats[other].winner).slot)
    )


cdef bint borrows_any(TreeNode* node, Charges* usage) noexcept:
    cdef Account* account
    cdef int32_t i
    for i in range(usage.size):
        account = usage.items[i].account
        while account.node != node:
            account = account.parent
        if usage.items[i].amount > 0 and account.usage > account.quota:
            return True
    return False


@cython.final
cdef class Tournament(HeadOrder):
    cdef Seat* seats
    cdef int32_t n_seats
    cdef int32_t seats_capacity
    cdef int32_t seats_made       # their heaps are kept for the next cycle
    cdef HeapIndex seat_index
    cdef int32_t positions_capacity
    cdef int32_t current_root     # seat; one tree is played out at a time
    cdef int32_t last_seat        # of the head returned last, whose path must be played again
    cdef bint non_borrowing_first

    def __cinit__(self, Rules rules):
        self.needs_misfits, self.refills = True, rules.fair_refill
        self.non_borrowing_first = rules.non_borrowing_first
        self.seat_index.precedes = seat_precedes
        self.seat_index.context = <void*>self
        self.current_root = self.last_seat = -1

    def __dealloc__(self):
        cdef int32_t i
        for i in range(self.seats_made):
            heap_free(&self.seats[i].members)
        PyMem_Free(self.seats)
        PyMem_Free(self.seat_index.position)

    cdef int32_t seat_of(self, TreeNode* node) except -1:
        if node.seat >= 0:
            return node.seat
        cdef int32_t parent = -1 if node.parent == NULL else self.seat_of(node.parent)
        reserve(&self.seats, &self.seats_capacity, self.n_seats + 1, sizeof(Seat))
        reserve(&self.seat_index.position, &self.positions_capacity, self.n_seats + 1, sizeof(int32_t))
        cdef Seat* seat = &self.seats[self.n_seats]
        if self.n_seats == self.seats_made:
            seat.members = Heap(NULL, 0, 0)
            self.seats_made += 1
        seat.node, seat.parent, seat.winner, seat.members.size = node, parent, NULL, 0
        node.seat = self.n_seats
        self.n_seats += 1
        return node.seat

    cdef int play(self, int32_t index, PyObject* winner, bint whole_path) except -1:
        """Give a seat a new winner, or none, and carry the result up. O(depth) share computations.

        A head changes usage only along its own path, so no other seat's standing is affected.
        """
        cdef Seat* seat
        cdef Heap* rivals
        cdef bint entered
        while True:
            seat = &self.seats[index]
            if winner == seat.winner and not whole_path:
                return 0
            entered, seat.winner = seat.winner != NULL, winner
            if seat.parent < 0:
                return 0
            rivals = &self.seats[seat.parent].members
            if winner == NULL:
                heap_remove(rivals, &self.seat_index, index)
            elif entered:
                heap_put(rivals, &self.seat_index, self.seat_index.position[index], self.standing(index))
            else:
                heap_push(rivals, &self.seat_index, self.standing(index))
            index = seat.parent
            winner = self.seats[rivals.entries[0].item].winner if rivals.size else NULL

    cdef inline Entry standing(self, int32_t index) except *:
        """A seat's key among its rivals."""
        cdef TreeNode* node = self.seats[index].node
        cdef Attempt winner = <Attempt>self.seats[index].winner
        cdef int32_t mark = winner.trial.size
        add_usage(winner.trial, winner.usage.items, winner.usage.size, 1)
        cdef DominantShare share = share_of(node)
        cdef bint borrows = self.non_borrowing_first and borrows_any(node, &winner.usage)
        rollback(winner.trial, mark)
        return Entry(borrows, share.infinite, index, ordered_bits(share.value))

    cdef int add(self, Attempt attempt) except -1:
        """During the cycle, only for the queue whose head was returned last."""
        cdef int32_t seat = self.seat_of(&attempt.queue.node)
        if self.last_seat >= 0:
            self.last_seat = -1
            return self.play(seat, <PyObject*>attempt, True)
        HeadOrder.add(self, attempt)
        return self.play(seat, <PyObject*>attempt, False)

    cdef Attempt next(self):
        cdef Attempt attempt
        if self.last_seat >= 0:
            self.play(self.last_seat, NULL, True)
            self.last_seat = -1
        # Trees meet only on the nodes. They go in the order of their first heads.
        while self.current_root < 0 or self.seats[self.current_root].winner == NULL:
            attempt = HeadOrder.next(self)
            if attempt is None:
                return None
            if attempt.outcome == UNDECIDED:
                self.current_root = attempt.queue.node.root.seat
        attempt = <Attempt>self.seats[self.current_root].winner
        self.last_seat = attempt.queue.node.seat
        return attempt

    cdef void clear(self) noexcept:
        HeadOrder.clear(self)
        while self.n_seats:
            self.n_seats -= 1
            self.seats[self.n_seats].node.seat = -1
        self.current_root = self.last_seat = -1
