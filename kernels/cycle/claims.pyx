"""See claims.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.stdint cimport int32_t

from shunter._kernels.quota.tree cimport Charge, TreeNode, available, least, positive
from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.attempts cimport (
    FIT, PREEMPT, RECLAMATION, SKIPPED, UNDECIDED, Victim, add_victim, remove_victims,
)
from shunter._kernels.state.lifecycle cimport drop_claim, label
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.running cimport Holding, running_first
from shunter._kernels.state.trial cimport Span, Trial, add_pods, add_usage, remove, rollback
from shunter._kernels.state.workloads cimport Slot, is_active, set_rounds

from shunter._kernels.state.workloads import head_rank


@cython.final
cdef class PostedClaim:
    cdef Admission stand_in
    cdef Span steps  # of the trial


cdef void pin_to_claim(Attempt attempt, Admission claim) noexcept:
    """The improvement start-as-claimed: on other terms, it might not have been entitled to evict."""
    cdef int32_t i
    for i in range(attempt.shape.n_needs):
        attempt.picks[i].account = NULL
    for i in range(claim.holding.n_charges):
        attempt.picks[claim.holding.charges[i].need].account = claim.holding.charges[i].account
    for i in range(attempt.shape.n_sets):
        attempt.counts[i] = claim.counts[i]
    attempt.pin()
    attempt.counts_fixed = True


cdef bint any_running(Victims* victims) noexcept:
    cdef int32_t i
    for i in range(victims.size):
        if not victims.items[i].holding.stopping:
            return True
    return False


cdef int list_stopping(TreeNode* node, Victims* stopping) except -1:
    cdef TreeNode* member = node.first_busy
    while member != NULL:
        list_stopping(member, stopping)
        member = member.next_busy
    cdef Holding* holding = running_first(&(<Queue>node.owner).running) if node.is_queue else NULL
    while holding != NULL and holding.stopping:
        if not holding.is_claim:
            add_victim(stopping, Victim(holding, node, RECLAMATION))
        holding = holding.next
    return 0


@cython.final
cdef class Claims:
    def __cinit__(self, Store store not None):
        self.store = store
        self.posted = {}

    def __dealloc__(self):
        PyMem_Free(self.stopping.items)

    cdef int drop_stale(self) except -1:
        """A claim lasts only while its workload is the head of an admitting queue."""
        cdef Slot slot
        for slot in list(self.store.claimants.values()):
            queue = slot.details.claim.home
            if not (is_active(slot) and queue.node.admitting and self.store.waiting.head(queue) is slot):
                drop_claim(self.store, slot)
        return self.store.waiting.apply_wakes()

    cdef int post(self) except -1:
        """Charge each claim as far as quota is free: the rest is still held by the victims."""
        cdef Slot slot
        cdef Admission stand_in
        cdef PostedClaim posted
        cdef Charge* charges
        cdef Trial trial = self.store.trial
        cdef int32_t i
        for slot in sorted(self.store.claimants.values(), key=head_rank):
            posted = self.posted[slot.index] = PostedClaim.__new__(PostedClaim)
            stand_in = posted.stand_in = slot.details.claim.copy()
            label(slot, stand_in)
            stand_in.holding.stopping = stand_in.holding.is_claim = True
            posted.steps.start = trial.size
            add_pods(trial, stand_in.layout, 1)
            charges = stand_in.holding.charges
            for i in range(stand_in.holding.n_charges):
                charges[i].amount = least(charges[i].amount, positive(available(charges[i].account)))
                add_usage(trial, &charges[i], 1, 1)
            trial.enlist(stand_in)
            posted.steps.end = trial.size
        return 0

    cdef int nominate(self, Nominator nominator, Attempt attempt) except -1:
        """Nominate a head with its own claim set aside."""
        cdef PostedClaim posted = self.posted.get(attempt.slot.index)
        if posted is None:
            return nominator.nominate(attempt)
        cdef int32_t mark = attempt.trial.size
        remove(attempt.trial, &posted.stand_in.holding, True)
        if nominator.rules.start_as_claimed:
            pin_to_claim(attempt, posted.stand_in)
            if self.nominate_patiently(nominator, attempt):
                return rollback(attempt.trial, mark)
            attempt.pinned = attempt.counts_fixed = False
        self.nominate_patiently(nominator, attempt)
        return rollback(attempt.trial, mark)

    cdef bint nominate_patiently(self, Nominator nominator, Attempt attempt) except -1:
        """Nominate a claimant, which waits for whoever is stopping even if by now it could not evict them."""
        cdef Victims* stopping = &self.stopping
        cdef int32_t i, mark = attempt.trial.size
        nominator.nominate(attempt)
        if attempt.mode == FIT or (attempt.victims.size and not any_running(&attempt.victims)):
            return True
        stopping.size = 0
        list_stopping(attempt.queue.node.root, stopping)
        remove_victims(attempt.trial, stopping)
        nominator.nominate(attempt)
        rollback(attempt.trial, mark)
        if attempt.mode != FIT and not attempt.victims.size:
            return False
        attempt.mode = PREEMPT
        for i in range(stopping.size):
            add_victim(&attempt.victims, stopping.items[i])
        return True

    cdef list settle_disputes(self, list attempts):
        """Revoke the claims that were nominated as victims, by the heads' rank. Return the claimants left."""
        cdef Attempt attempt
        cdef PostedClaim posted
        cdef Victims* victims
        cdef int32_t i, kept
        cdef dict by_slot = {attempt.slot: attempt for attempt in attempts if not attempt.repairing}
        cdef set revoked = set()
        for slot in sorted(by_slot, key=head_rank):
            attempt, kept = by_slot[slot], 0
            victims = &attempt.victims
            for i in range(0 if attempt.outcome == SKIPPED else victims.size):
                if victims.items[i].holding.is_claim:
                    revoked.add(victims.items[i].holding.slot)
                    (<Attempt>by_slot[self.store.table.slots[victims.items[i].holding.slot]]).outcome = SKIPPED
                else:
                    victims.items[kept] = victims.items[i]
                    kept += 1
            if kept < victims.size and attempt.outcome != SKIPPED:
                set_rounds(slot, self.store.outside_changes, attempt.rounds + 1)
            if victims.size and not kept:
                attempt.mode = FIT
            victims.size = kept
        for index in revoked:
            self.withdraw(index)
            drop_claim(self.store, self.store.table.slots[index])
        for posted in self.posted.values():
            posted.stand_in.holding.hidden = True
        claimants = [by_slot[self.store.table.slots[index]] for index in self.posted]
        return [attempt for attempt in claimants if attempt.outcome == UNDECIDED]

    cdef int withdraw(self, int slot) except -1:
        """Take back what stands for a claim in this cycle, if anything does."""
        cdef PostedClaim posted = self.posted.pop(slot, None)
        return 0 if posted is None else self.store.trial.cancel(posted.steps)
