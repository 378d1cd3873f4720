"""See victims.pxd."""

from cpython.mem cimport PyMem_Free
from libc.stdint cimport INT64_MAX

from shunter._kernels.attempts cimport Victim, add_victim, lift, lower
from shunter._kernels.queues cimport ANYBODY, LOWER_OR_NEWER, NOBODY
from shunter._kernels.quota cimport Charge, available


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
        if attempt.queue.policy.within_queue == NOBODY and attempt.queue.policy.within_cohort == NOBODY:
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
        finally:
            n_victims = self.victims.size
            self.put_all_back()
            self.victims.size = n_victims if found else 0
        return found

    cdef bint search(self) except -1:
        """Leaves the workloads in `victims` lifted."""
        raise NotImplementedError

    cdef Filter filter_for(self, Reach reach) noexcept:
        if reach == ANYBODY:
            return Filter(INT64_MAX, False)
        return Filter(self.priority, True) if reach == LOWER_OR_NEWER else Filter(self.priority - 1, False)

    cdef bint fits(self, bint may_borrow) except -1:
        cdef Charge* charge
        cdef int32_t i
        for i in range(self.wanted.size):
            charge = &self.wanted.items[i]
            if not may_borrow and charge.account.usage + charge.amount > charge.account.quota:
                return False
            if available(charge.account) < (0 if self.wanted_is_charged else charge.amount):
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
