"""Finding out why a workload waits, by nominating it without consequence."""

from libc.stdint cimport int32_t

from shunter._kernels.attempts cimport FIT, Attempt, is_blocked
from shunter._kernels.cycle cimport Cycle, find_old_slice
from shunter._kernels.flavors cimport IF_EMPTY, WITH_VICTIMS, Nominator
from shunter._kernels.ledger cimport Ledger
from shunter._kernels.queues cimport BACKFILL, Queue
from shunter._kernels.workloads cimport Slot


cdef class Diagnosis:
    cdef readonly bint possible        # it would fit in an empty cluster
    cdef readonly bint fits
    cdef readonly bint claimed         # but a preemptor has claimed the room
    cdef readonly bint held_back       # but it would delay the head of its Backfill queue
    cdef readonly list notes           # (kind, pod set, flavor, resource, detail) of each obstacle
    cdef readonly list victims         # keys
    cdef readonly object expected_start

    def __cinit__(self, Cycle cycle not None, Slot slot not None):
        cdef Ledger ledger = cycle.ledger
        cdef Queue queue = slot.route.queue
        ledger.tree.refresh()
        try:
            self.nominate(cycle, cycle.begin(slot, queue))
        finally:
            cycle.nominator.notes = None
            cycle.nominator.outlook = WITH_VICTIMS
            cycle.undo_trials()
        if queue.policy.strategy == BACKFILL and queue.n_active:
            head = ledger.pending.head(queue)
            shadow, self.held_back = cycle.backfill.foresee(head, slot)
            self.expected_start = shadow if head is slot else None

    cdef int nominate(self, Cycle cycle, Attempt attempt) except -1:
        cdef Nominator nominator = cycle.nominator
        cdef list slots = cycle.ledger.table.slots
        cdef int32_t i
        if attempt.slot.resizing or attempt.slot.is_slice:
            find_old_slice(cycle, attempt)
        nominator.outlook = IF_EMPTY
        nominator.nominate(attempt)
        self.possible = attempt.mode == FIT
        nominator.outlook = WITH_VICTIMS
        nominator.notes = self.notes = []
        nominator.nominate(attempt)
        nominator.notes = None
        self.fits = attempt.mode == FIT
        self.victims = [slots[attempt.victims.items[i].holding.slot].key for i in range(attempt.victims.size)]
        if self.fits and cycle.ledger.claimants:
            cycle.claims.post()
            cycle.claims.nominate(nominator, attempt)
            self.claimed = is_blocked(attempt)
        return 0
