"""See stopping.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free

from shunter._kernels.preempt.search cimport Refiner, VictimSearch
from shunter._kernels.quota.tree cimport Charge
from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.attempts cimport RECLAMATION, Victim, add_victim
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.running cimport Holding, evicts_before, running_first
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.trial cimport add_usage, remove, rollback
from shunter._kernels.state.workloads cimport Slot


cdef extern from "<stdlib.h>":
    # Cython's own declaration takes only comparisons that don't need the GIL.
    void qsort(void* items, size_t count, size_t size, int (*compare)(const void*, const void*) noexcept)


cdef int list_stopping(TreeNode* node, Victims* stopping) except -1:
    cdef TreeNode* member = node.first_busy
    while member != NULL:
        list_stopping(member, stopping)
        member = member.next_busy
    if not (node.is_queue and (<Queue>node.owner).n_stopping):
        return 0
    cdef Holding* holding = running_first(&(<Queue>node.owner).running)
    while holding != NULL and holding.stopping:
        if not holding.is_claim:
            add_victim(stopping, Victim(holding, node, RECLAMATION))
        holding = holding.next
    return 0


cdef int compare_victims(const void* a, const void* b) noexcept:
    return -1 if evicts_before((<Victim*>a).holding, (<Victim*>b).holding) else a != b


cdef bint would_help(VictimSearch search, Holding* holding) noexcept:
    cdef int32_t i, j
    if holding.absent or (search.attempt.old is not None and holding == &search.attempt.old.holding):
        return False
    for i in range(holding.n_charges):
        for j in range(search.wanted.size):
            if holding.charges[i].account.pair == search.wanted.items[j].account.pair:
                return True
    return search.with_nodes and holding.layout != NULL


@cython.final
cdef class Patience(Refiner):
    cdef Store store
    cdef Victims stopping
    cdef Victims first_answer

    def __cinit__(self, Store store not None):
        self.store = store

    def __dealloc__(self):
        PyMem_Free(self.stopping.items)
        PyMem_Free(self.first_answer.items)

    cdef bint refine(self, VictimSearch search, int32_t mark) except -1:
        """Search again as if they had gone, and keep whichever answer evicts fewer. O(busy queues) if none stops."""
        cdef Victims* first = &self.first_answer
        cdef int32_t i, n_running = count_running_victims(&search.victims)
        if not (n_running and self.list_helpful(search)):
            return True
        first.size = 0
        for i in range(search.victims.size):
            add_victim(first, search.victims.items[i])
        rollback(search.trial, mark)
        search.reset(mark)
        if self.search_after_stopping(search) and count_running_victims(&search.victims) < n_running:
            return True
        rollback(search.trial, mark)
        search.reset(mark)
        for i in range(first.size):
            add_victim(&search.victims, first.items[i])
            remove(search.trial, first.items[i].holding, search.with_nodes)
        return True

    cdef bint list_helpful(self, VictimSearch search) except -1:
        """Keep in `stopping` those that the trial still has and that would free something wanted."""
        cdef int32_t i, kept = 0
        self.stopping.size = 0
        list_stopping(search.preemptor.home.root, &self.stopping)
        for i in range(self.stopping.size):
            if would_help(search, self.stopping.items[i].holding):
                self.stopping.items[kept] = self.stopping.items[i]
                kept += 1
        self.stopping.size = kept
        return kept > 0

    cdef bint search_after_stopping(self, VictimSearch search) except -1:
        cdef Victim* victim
        cdef int32_t i
        if self.list_helpful(search):  # The order in which queues are met isn't in a snapshot.
            qsort(self.stopping.items, self.stopping.size, sizeof(Victim), compare_victims)
        self.complete_claims(search)
        for i in range(self.stopping.size):
            victim = &self.stopping.items[i]
            if search.take(victim.holding, victim.queue, victim.cause, True):
                search.spare_needless(True)
                return True
        search.reset(search.trial.size)
        search.preemptor.for_nodes = search.surveyed = False
        cdef bint found = search.thorough_search()
        search.surveyed = False  # These surveys won't hold once the stopping workloads are back.
        if not found:
            return False
        for i in range(self.stopping.size):
            add_victim(&search.victims, self.stopping.items[i])
        return True

    cdef int complete_claims(self, VictimSearch search) except -1:
        """A claim is charged only as far as quota is free. The rest of it comes out of what is being freed."""
        cdef Admission claim
        cdef Holding* holding
        cdef Charge rest
        cdef int32_t i
        for slot in self.store.claimants.values():
            claim = (<Slot>slot).details.claim
            if claim.home.node.root != search.preemptor.home.root:
                continue
            holding = running_first(&claim.home.running)
            while holding != NULL and holding.stopping:
                stands_in = holding.is_claim and holding.slot == (<Slot>slot).index
                for i in range(holding.n_charges if stands_in and not holding.absent else 0):
                    rest = holding.charges[i]
                    rest.amount = claim.holding.charges[i].amount - rest.amount
                    add_usage(search.trial, &rest, 1, 1)
                holding = holding.next
        return 0
