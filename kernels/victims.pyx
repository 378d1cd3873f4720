"""See victims.pxd."""

from cpython.mem cimport PyMem_Free
from libc.stdint cimport INT64_MAX

from shunter._kernels.attempts cimport IN_QUEUE, RECLAMATION, Victim, add_victim, lift, lower
from shunter._kernels.queues cimport ANYBODY, LOWER_OR_NEWER, NOBODY
from shunter._kernels.quota cimport Amount, Charge, available
from shunter._kernels.workloads cimport MAX_BORROWING_ROUNDS, MAX_CONTESTABLE_ROUNDS, MAX_ROUNDS


cdef class VictimSearch:
    def __cinit__(self, Rules rules):
        self.rules = rules

    def __dealloc__(self):
        PyMem_Free(self.wanted.items)
        PyMem_Free(self.contested.items)
        PyMem_Free(self.victims.items)

    cdef bint find(self, Attempt attempt, bint with_nodes) except -1:
        """Fill in `victims`, or say that there are none. Leaves all usage as it was."""
        self.victims.size = 0
        self.policy = attempt.queue.policy
        if self.policy.within_queue == NOBODY and self.policy.within_cohort == NOBODY:
            return False
        self.attempt = attempt
        self.placer = attempt.placer if with_nodes and attempt.n_asks else None
        self.home = &attempt.queue.node
        self.priority = attempt.slot.priority
        self.arrival = attempt.slot.arrival
        cdef bint found = False
        cdef int32_t n_victims
        try:
            found = self.search()
            if found and self.rules.limit_rematches and attempt.rounds >= MAX_CONTESTABLE_ROUNDS:
                found = self.limit_rematch()
        finally:
            n_victims = self.victims.size
            self.put_all_back()
            self.victims.size = n_victims if found else 0
        return found

    cdef bint search(self) except -1:
        """Leaves the workloads in `victims` lifted."""
        raise NotImplementedError

    cdef bint limit_rematch(self) except -1:
        """The improvement limit-rematches: whether a head that has evicted before, to no lasting effect, may again.

        Shares and priorities can each favour another side, so it is left with its own queue and its nominal quota,
        and then with its nominal quota alone.
        """
        cdef Victim* victim
        cdef Charge* wanted
        cdef int32_t i
        cdef bint borrows = False, any_new = False, contestable = False, owed = False
        for i in range(self.wanted.size):
            wanted = &self.wanted.items[i]
            borrows |= wanted.account.usage + wanted.amount > wanted.account.quota
        for i in range(self.victims.size):
            victim = &self.victims.items[i]
            if victim.holding.is_claim or not victim.holding.stopping:
                any_new = True
                if victim.cause == RECLAMATION and not self.rules.fair_sharing:
                    owed = True  # if not to its queue, then to a cohort above it
                elif victim.cause != IN_QUEUE:
                    contestable = borrows
        if any_new and self.attempt.rounds >= (MAX_BORROWING_ROUNDS if borrows and not owed else MAX_ROUNDS):
            return False
        if not contestable:
            return True
        self.put_all_back()
        self.policy.within_cohort = NOBODY
        return self.search()

    cdef Filter filter_for(self, Reach reach) noexcept:
        if reach == ANYBODY:
            return Filter(INT64_MAX, False)
        return Filter(self.priority, True) if reach == LOWER_OR_NEWER else Filter(self.priority - 1, False)

    cdef bint fits(self, bint may_borrow) except -1:
        cdef Charge* charge
        cdef Amount amount
        cdef int32_t i
        for i in range(self.wanted.size):
            charge = &self.wanted.items[i]
            amount = 0 if self.wanted_is_charged else charge.amount
            if not may_borrow and charge.account.usage + amount > charge.account.quota:
                return False
            if available(charge.account) < amount:
                return False
        return self.placer is None or self.attempt.can_place(False)

    cdef bint take(self, Holding* holding, Node* queue, Cause cause, bint may_borrow) except -1:
        """Add a victim, and say whether the head fits now."""
        add_victim(&self.victims, Victim(holding, queue, cause))
        lift(holding, self.placer)
        return self.fits(may_borrow)

    cdef int fill_back(self, bint may_borrow) except -1:
        """Spare each victim, latest first, that the head can fit beside."""
        cdef Victim* victims = self.victims.items
        cdef int32_t i
        cdef bint spared
        for i in range(self.victims.size - 2, -1, -1):
            spared = False
            lower(victims[i].holding, self.placer)
            try:
                spared = self.fits(may_borrow)
            finally:
                if spared:
                    self.victims.size -= 1
                    victims[i] = victims[self.victims.size]
                else:
                    lift(victims[i].holding, self.placer)
        return 0

    cdef int put_all_back(self) except -1:
        while self.victims.size:
            self.victims.size -= 1
            lower(self.victims.items[self.victims.size].holding, self.placer)
        return 0
