"""Finding out why a workload waits, by nominating it on a trial. The caller concludes the cycle afterwards."""

from libc.stdint cimport int32_t, int64_t

from shunter._kernels.cycle.cycle cimport Cycle, find_old_slice
from shunter._kernels.cycle.flavors cimport Nominator
from shunter._kernels.preempt.search cimport VictimSearch
from shunter._kernels.quota.tree cimport Account, add_charge
from shunter._kernels.state.attempts cimport FIT, IF_EMPTY, WITH_VICTIMS, Attempt, is_blocked
from shunter._kernels.state.controllers cimport rank_by_usage
from shunter._kernels.state.queues cimport BACKFILL, Queue
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.trial cimport remove
from shunter._kernels.state.workloads cimport Slot, details_of


def suppose(Store store not None, Slot slot not None, workload, list ending not None):
    """Take the slots in `ending` as gone, and return a slot, in no table, for a waiting one with another spec."""
    cdef Slot other, variant = Slot()
    variant.key, variant.uid, variant.index, variant.arrival = slot.key, slot.uid, slot.index, slot.arrival
    variant.binding, variant.priority = slot.binding, slot.priority
    variant.shape = store.shape_for(workload, slot.reclaimed)
    store.read_spec(variant, workload)
    if slot.details is not None:
        details_of(variant).not_before = slot.details.not_before
        variant.details.rounds, variant.details.rounds_at = slot.details.rounds, slot.details.rounds_at
    for other in ending:
        if other.admission is not None:
            remove(store.trial, &other.admission.holding, True)
    return variant


def protections(Cycle cycle not None, Slot slot not None, str flavor, str resource, int64_t amount, list holders):
    """For each of these slots, why one that lacks `amount` of a resource may not evict it; see eligibility.pxd."""
    cdef VictimSearch search = cycle.nominator.search
    cdef Queue queue = slot.binding.queue
    cdef Account* account = queue.find((flavor, resource))
    cdef Slot holder
    if account == NULL:
        return [("frees-nothing", holder.admission.queue) for holder in holders]
    cdef Attempt attempt = cycle.begin(slot, queue)
    search.wanted.size = search.preemptor.contested.size = 0
    add_charge(&search.wanted, account, amount)
    add_charge(&search.preemptor.contested, account, 0)
    return [search.protection(attempt, &holder.admission.holding, &holder.admission.home.node) for holder in holders]


cdef list victims_of(Store store, Attempt attempt):
    cdef int32_t i
    return [store.table.slots[attempt.victims.items[i].holding.slot].key for i in range(attempt.victims.size)]


cdef class Diagnosis:
    cdef readonly bint possible        # it would fit in an empty cluster
    cdef readonly bint fits
    cdef readonly bint claimed         # but a preemptor has claimed the room
    cdef readonly bint held_back       # but it would delay the head of its Backfill queue
    cdef readonly list notes           # (kind, pod set, flavor, resource, detail) of each obstacle
    cdef readonly list victims         # keys
    cdef readonly object expected_start

    def __cinit__(self, Cycle cycle not None, Slot slot not None):
        cdef Store store = cycle.store
        cdef Queue queue = slot.binding.queue
        cdef Slot head
        rank_by_usage(store)
        if queue.policy.strategy == BACKFILL and queue.n_active:
            head = store.waiting.head(queue)
            if head.key == slot.key:
                self.expected_start, self.held_back = cycle.backfill.foresee(slot, slot)
            else:
                _, self.held_back = cycle.backfill.foresee(head, slot)
            cycle.backfill.end()
        self.nominate(cycle, cycle.begin(slot, queue))

    cdef int nominate(self, Cycle cycle, Attempt attempt) except -1:
        cdef Nominator nominator = cycle.nominator
        if attempt.slot.resizing or attempt.slot.is_slice:
            find_old_slice(cycle, attempt)
        attempt.outlook = IF_EMPTY
        nominator.nominate(attempt)
        self.possible = attempt.mode == FIT
        attempt.outlook = WITH_VICTIMS
        attempt.notes = self.notes = []
        nominator.nominate(attempt)
        attempt.notes = None
        self.fits = attempt.mode == FIT
        self.victims = victims_of(cycle.store, attempt)
        if self.fits and cycle.store.claimants:
            cycle.claims.post()
            attempt.notes = self.notes = []
            cycle.claims.nominate(nominator, attempt, False)
            attempt.notes = None
            self.claimed = is_blocked(attempt)
            if not self.claimed and attempt.victims.size:  # It evicts to get past the claimed room.
                self.fits = False
                self.victims = victims_of(cycle.store, attempt)
        return 0
