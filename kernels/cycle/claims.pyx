"""See claims.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.stdint cimport int32_t, int64_t

from shunter._kernels.preempt.stopping cimport count_running_victims, list_stopping
from shunter._kernels.quota.tree cimport Charge, QuotaNode, add_charge, available, least, positive
from shunter._kernels.state.attempts cimport (
    AS_IT_IS, DEFERRED, FIT, PREEMPT, SKIPPED, UNDECIDED, WITH_VICTIMS, add_victim, is_blocked, remove_victims,
)
from shunter._kernels.state.lifecycle cimport drop_claim, label
from shunter._kernels.state.trial cimport Span, Trial, add_pods, add_usage, remove, rollback
from shunter._kernels.state.workloads cimport Details, Slot, is_active, set_rounds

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


cdef bint fits_as_claimed(Nominator nominator, Attempt attempt, Admission claim) except -1:
    pin_to_claim(attempt, claim)
    attempt.outlook = AS_IT_IS
    nominator.nominate(attempt)
    attempt.outlook = WITH_VICTIMS
    return attempt.mode == FIT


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
        self.n_posted, self.unsearched = {}, []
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
            root = <QuotaNode>stand_in.home.node.root.owner
            self.n_posted[root] = self.n_posted.get(root, 0) + 1
        return 0

    cdef int nominate(self, Nominator nominator, Attempt attempt, bint lazily) except -1:
        """Nominate a head with its own claim set aside. After `lazily`, call `search_if_needed`."""
        cdef PostedClaim posted = self.posted.get(attempt.slot.index)
        if posted is None:
            return nominator.nominate(attempt)
        cdef int32_t mark = attempt.trial.size
        remove(attempt.trial, &posted.stand_in.holding, True)
        if nominator.rules.start_as_claimed:
            if lazily and self.nominate_lazily(nominator, attempt, attempt.slot.details.claim):
                return rollback(attempt.trial, mark)
            pin_to_claim(attempt, posted.stand_in)
            if self.nominate_patiently(nominator, attempt):
                return rollback(attempt.trial, mark)
            attempt.pinned = attempt.counts_fixed = False
        self.nominate_patiently(nominator, attempt)
        return rollback(attempt.trial, mark)

    cdef bint nominate_lazily(self, Nominator nominator, Attempt attempt, Admission claim) except -1:
        """Without a search, if it is sure to go on waiting: or each victim that stops would cost a search of the rest.

        Once it fits with all stopping workloads gone, that holds until something gains room or is configured.
        """
        cdef Details details = attempt.slot.details
        cdef int32_t i, mark = attempt.trial.size
        cdef int64_t stamp = self.store.gains + self.store.tree.version
        if claim.layout is not None or attempt.old is not None:
            return False
        if self.n_posted[<QuotaNode>attempt.queue.node.root.owner] > 1:
            return False
        if details.claim_sure_at != stamp:
            self.stopping.size = 0
            list_stopping(attempt.queue.node.root, &self.stopping)
            remove_victims(attempt.trial, &self.stopping)
            if fits_as_claimed(nominator, attempt, claim) and not attempt.n_asks:
                details.claim_sure_at = stamp
            rollback(attempt.trial, mark)
        if details.claim_sure_at != stamp or fits_as_claimed(nominator, attempt, claim):
            return False
        attempt.mode, attempt.unsearched, attempt.usage.size = DEFERRED, True, 0
        for i in range(claim.holding.n_charges):
            add_charge(&attempt.usage, claim.holding.charges[i].account, claim.holding.charges[i].amount)
        self.unsearched.append(attempt)
        return True

    cdef int search_if_needed(self, Nominator nominator, list attempts) except -1:
        """A head that isn't blocked may count on the same victims, so it matters which they are."""
        cdef Attempt attempt
        cdef set contested = set()
        for attempt in attempts:
            if not attempt.unsearched and (attempt.n_asks or not is_blocked(attempt)):
                contested.add(<QuotaNode>attempt.queue.node.root.owner if attempt.trial.placer is None else None)
        for attempt in self.unsearched:
            if None in contested or <QuotaNode>attempt.queue.node.root.owner in contested:
                attempt.unsearched = False
                self.nominate(nominator, attempt, False)
        return 0

    cdef bint nominate_patiently(self, Nominator nominator, Attempt attempt) except -1:
        """Nominate a claimant, which waits for whoever is stopping even if by now it could not evict them."""
        cdef Victims* stopping = &self.stopping
        cdef int32_t i, mark = attempt.trial.size
        nominator.nominate(attempt)
        if attempt.mode == FIT or (attempt.victims.size and not count_running_victims(&attempt.victims)):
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
        """Revoke the claims that were nominated as victims, by the heads' rank. Return the claimants left.

        A claimant has no attempt if it was overtaken as the cycle began, or if admissions are blocked.
        """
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
                    loser = by_slot.get(self.store.table.slots[victims.items[i].holding.slot])
                    if loser is not None:
                        (<Attempt>loser).outcome = SKIPPED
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
        claimants = [by_slot.get(self.store.table.slots[index]) for index in self.posted]
        return [attempt for attempt in claimants if attempt is not None and attempt.outcome == UNDECIDED]

    cdef int withdraw(self, int slot) except -1:
        """Take back what stands for a claim in this cycle, if anything does."""
        cdef PostedClaim posted = self.posted.pop(slot, None)
        return 0 if posted is None else self.store.trial.cancel(posted.steps)
