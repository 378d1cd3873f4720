"""See victims.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.math cimport INFINITY
from libc.stdlib cimport qsort

from shunter._kernels.base.buffers cimport reserve
from shunter._kernels.policy.teams cimport size_held
from shunter._kernels.preempt.eligibility cimport (
    Terms, borrows_contested, first_candidate, is_contested, next_candidate, terms_for,
)
from shunter._kernels.quota.tree cimport Amount, Charge, QuotaNode, available, positive
from shunter._kernels.state.trial cimport rollback
from shunter._kernels.state.workloads cimport RESERVED, Slot

cdef double RESTART = 60  # seconds that any victim is taken to lose, so that of two fresh ones the smaller goes


cdef int compare_candidates(const void* first, const void* second) noexcept nogil:
    cdef Candidate* a = <Candidate*>first
    cdef Candidate* b = <Candidate*>second
    if a.preference != b.preference:
        return <int>a.preference - <int>b.preference
    if a.holding.priority != b.holding.priority:
        return -1 if a.holding.priority < b.holding.priority else 1
    if a.loss != b.loss:
        return -1 if a.loss < b.loss else 1
    return (a.holding.arrival.order < b.holding.arrival.order) - (a.holding.arrival.order > b.holding.arrival.order)


@cython.final
cdef class GentleVictims(Refiner):
    def __cinit__(self, Tracker tracker not None):
        self.tracker = tracker
        self.thwarted = {}

    def __dealloc__(self):
        PyMem_Free(self.candidates)

    cdef double protected_until(self, Holding* holding) noexcept:
        if holding.stopping or holding.is_claim or not self.tracker.settings.min_runtime:
            return -INFINITY
        cdef Slot slot = <Slot>self.tracker.store.table.slots[holding.slot]
        if slot.phase == RESERVED:
            return -INFINITY
        return holding.admitted_at + slot.admission.delay + self.tracker.settings.min_runtime

    cdef bint protects(self, Holding* holding) except -1:
        return self.protected_until(holding) > self.tracker.store.now

    cdef bint refine(self, VictimSearch search, int32_t mark) except -1:
        """O(victims) if they are the best already, else O(candidates x log candidates)."""
        cdef TreeNode* queue
        cdef int32_t i, n_old = 0
        if not self.could_do_better(search):
            return True
        cdef set givers = set()
        for i in range(search.victims.size):
            queue = search.victims.items[i].queue
            if queue != search.preemptor.home:
                givers.add(<QuotaNode>(queue if search.by_shares else queue.parent).owner)
        rollback(search.trial, mark)
        self.n_candidates = 0
        self.gather(search, search.preemptor.home.root, givers)
        if not self.n_candidates:
            return search.search_again(mark)
        qsort(self.candidates, self.n_candidates, sizeof(Candidate), compare_candidates)
        while n_old < self.n_candidates and self.candidates[n_old].preference != TOO_YOUNG:
            n_old += 1
        if self.search_cheapest(search, mark, n_old):
            return True
        cdef double soonest = self.thwarted.get(search.attempt.slot, INFINITY)
        for i in range(n_old, self.n_candidates):
            soonest = min(soonest, self.protected_until(self.candidates[i].holding))
        if soonest < INFINITY:
            self.thwarted[search.attempt.slot] = soonest
        return False

    cdef bint could_do_better(self, VictimSearch search) except -1:
        """Kueue takes the newest, which lose least for their size unless they free too much or have checkpoints."""
        cdef Holding* holding
        cdef Charge* wanted
        cdef bint any_running = False
        cdef int32_t i
        for i in range(search.victims.size):
            holding = search.victims.items[i].holding
            if self.protects(holding):
                return True
            any_running |= not (holding.stopping or holding.is_claim)
        if not (any_running and self.tracker.settings.spare_work):
            return False
        for i in range(search.wanted.size):
            wanted = &search.wanted.items[i]
            if is_contested(&search.preemptor, wanted.account):
                if available(wanted.account) > (0 if search.wanted_is_charged else wanted.amount):
                    return True
        return search.with_nodes or len(self.tracker.checkpoints) > 0

    cdef int gather(self, VictimSearch search, TreeNode* node, set givers) except -1:
        """List all that the search might take, but for those that are stopping anyway."""
        cdef TreeNode* member = node.first_busy
        while member != NULL:
            self.gather(search, member, givers)
            member = member.next_busy
        cdef bint own = node == search.preemptor.home
        if not (node.is_queue and (own or borrows_contested(&search.preemptor, node))):
            return 0
        cdef Preference preference = OWN_QUEUE
        if not own:
            like = <QuotaNode>(node if search.by_shares else node.parent).owner in givers
            preference = LIKE_THE_VICTIMS if like else OTHER_QUEUE
        cdef Terms terms = terms_for(&search.preemptor, node, False)
        cdef Holding* holding = first_candidate(&search.preemptor, node, terms)
        while holding != NULL:
            if not (holding.stopping or holding.is_claim):
                reserve(&self.candidates, &self.capacity, self.n_candidates + 1, sizeof(Candidate))
                self.candidates[self.n_candidates] = Candidate(
                    holding, TOO_YOUNG if self.protects(holding) else preference, self.loss_of(search, holding)
                )
                self.n_candidates += 1
            holding = next_candidate(&search.preemptor, holding.next, terms)
        return 0

    cdef double loss_of(self, VictimSearch search, Holding* holding) except -1:
        cdef Slot slot = <Slot>self.tracker.store.table.slots[holding.slot]
        cdef double saved = holding.admitted_at + slot.admission.delay, freed_part = 1e-9
        cdef Charge* wanted
        cdef Amount lacking, freed
        cdef int32_t i, j
        for i in range(search.wanted.size):
            wanted, freed = &search.wanted.items[i], 0
            if is_contested(&search.preemptor, wanted.account):
                lacking = positive(wanted.amount - positive(available(wanted.account))) or wanted.amount or 1
                for j in range(holding.n_charges):
                    if holding.charges[j].account.pair == wanted.account.pair:
                        freed += holding.charges[j].amount
                freed_part = max(freed_part, min(<double>freed / <double>lacking, 1))
        if self.tracker.checkpoints:
            saved = max(saved, self.tracker.checkpoints.get(slot, saved))
        cdef double unsaved = 0 if slot.phase == RESERVED else min(max(self.tracker.store.now - saved, 0), 1e12)
        return size_held(holding, search.preemptor.home) * (unsaved + RESTART) / freed_part

    cdef bint search_among(self, VictimSearch search, int32_t mark, int32_t n_shown) except -1:
        cdef int32_t i
        for i in range(n_shown, self.n_candidates):
            self.candidates[i].holding.hidden = True
        try:
            return search.search_again(mark)
        finally:
            for i in range(n_shown, self.n_candidates):
                self.candidates[i].holding.hidden = False

    cdef bint search_cheapest(self, VictimSearch search, int32_t mark, int32_t n_old) except -1:
        """Double the number shown until they suffice, then bisect."""
        cdef int32_t too_few = 0, enough = min(1, n_old) if self.tracker.settings.spare_work else n_old, shown
        while not self.search_among(search, mark, enough):
            if enough == n_old:
                return False
            too_few, enough = enough, <int32_t>min(2LL * enough, n_old)
        shown = enough
        while self.tracker.settings.spare_work and too_few + 1 < enough:
            shown = too_few + (enough - too_few) // 2
            if self.search_among(search, mark, shown):
                enough = shown
            else:
                too_few = shown
        return shown == enough or self.search_among(search, mark, enough)
