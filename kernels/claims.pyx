"""See claims.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.stdint cimport int32_t

from shunter._kernels.admissions cimport Admission
from shunter._kernels.attempts cimport FIT, PREEMPT, RECLAMATION, SKIPPED, UNDECIDED, Victim, add_victim, lift, lower
from shunter._kernels.queues cimport Queue
from shunter._kernels.quota cimport Charge, Node, available, charge, count_running, least, positive
from shunter._kernels.running cimport Holding, roster_add, roster_first, roster_remove
from shunter._kernels.workloads cimport details_of, is_active, set_rounds

from shunter._kernels.ordering import by_rank


cdef int stake_claim(Ledger ledger, Slot slot, object admission) except -1:
    if details_of(slot).claim is None:
        ledger.epoch += 1
    slot.details.claim = admission
    ledger.claimants[slot.key] = slot
    return 0


cdef void pin_to_claim(Attempt attempt, Admission claim) noexcept:
    """The improvement start-as-claimed: on other terms, it might not have been entitled to evict."""
    cdef int32_t i
    for i in range(attempt.shape.n_needs):
        attempt.picks[i].account = NULL
    for i in range(claim.holding.n_charges):
        attempt.picks[claim.holding.charges[i].need].account = claim.holding.charges[i].account
    for i in range(attempt.shape.n_parts):
        attempt.counts[i] = claim.counts[i]
    attempt.pin()
    attempt.counts_fixed = True


cdef bint any_running(Victims* victims) noexcept:
    cdef int32_t i
    for i in range(victims.size):
        if not victims.items[i].holding.stopping:
            return True
    return False


cdef int list_stopping(Node* node, Victims* stopping) except -1:
    cdef Node* member = node.first_busy
    while member != NULL:
        list_stopping(member, stopping)
        member = member.next_busy
    cdef Holding* holding = roster_first(&(<Queue>node.owner).roster) if node.is_queue else NULL
    while holding != NULL and holding.stopping:
        if not holding.is_claim:
            add_victim(stopping, Victim(holding, node, RECLAMATION))
        holding = holding.next
    return 0


@cython.final
cdef class Claims:
    def __cinit__(self, Ledger ledger not None):
        self.ledger = ledger
        self.posted = {}

    def __dealloc__(self):
        PyMem_Free(self.stopping.items)

    cdef int drop_stale(self) except -1:
        """A claim lasts only while its workload is the head of an admitting queue."""
        cdef Slot slot
        for slot in list(self.ledger.claimants.values()):
            queue = slot.details.claim.home
            if not (is_active(slot) and queue.node.admitting and self.ledger.pending.head(queue) is slot):
                self.ledger.drop_claim(slot)
        return self.ledger.pending.apply_wakes()

    cdef int post(self) except -1:
        """Charge each claim as far as quota is free: the rest is still held by the victims."""
        cdef Slot slot
        cdef Admission stand_in
        cdef Charge* charges
        cdef int32_t i
        for slot in sorted(self.ledger.claimants.values(), key=by_rank):
            stand_in = slot.details.claim.copy()
            self.ledger.label(slot, stand_in)
            stand_in.holding.stopping = stand_in.holding.is_claim = True
            if stand_in.layout is not None:
                self.ledger.placer.occupy(stand_in.layout)
            charges = stand_in.holding.charges
            for i in range(stand_in.holding.n_charges):
                charges[i].amount = least(charges[i].amount, positive(available(charges[i].account)))
                charge(charges[i].account, charges[i].amount)
            roster_add(&stand_in.home.roster, &stand_in.holding)
            count_running(&stand_in.home.node, 1)
            self.posted[slot.index] = stand_in
        return 0

    cdef int nominate(self, Nominator nominator, Attempt attempt) except -1:
        """Nominate a head with its own claim set aside."""
        cdef Admission claim = self.posted.get(attempt.slot.index)
        if claim is None:
            return nominator.nominate(attempt)
        lift(&claim.holding, self.ledger.placer)
        try:
            if nominator.rules.start_as_claimed:
                pin_to_claim(attempt, claim)
                if self.nominate_patiently(nominator, attempt):
                    return 0
                attempt.pinned = attempt.counts_fixed = False
            self.nominate_patiently(nominator, attempt)
        finally:
            lower(&claim.holding, self.ledger.placer)
        return 0

    cdef bint nominate_patiently(self, Nominator nominator, Attempt attempt) except -1:
        """Nominate a claimant, which waits for whoever is stopping even if by now it could not evict them."""
        cdef Victims* stopping = &self.stopping
        cdef int32_t i
        nominator.nominate(attempt)
        if attempt.mode == FIT or (attempt.victims.size and not any_running(&attempt.victims)):
            return True
        stopping.size = 0
        list_stopping(attempt.queue.node.root, stopping)
        for i in range(stopping.size):
            lift(stopping.items[i].holding, attempt.placer)
        try:
            nominator.nominate(attempt)
        finally:
            for i in range(stopping.size):
                lower(stopping.items[i].holding, attempt.placer)
        if attempt.mode != FIT and not attempt.victims.size:
            return False
        attempt.mode = PREEMPT
        for i in range(stopping.size):
            add_victim(&attempt.victims, stopping.items[i])
        return True

    cdef list settle_disputes(self, list attempts):
        """Revoke the claims that were nominated as victims, by the heads' rank. Return the claimants left."""
        cdef Attempt attempt
        cdef Admission stand_in
        cdef Victims* victims
        cdef int32_t i, kept
        cdef dict by_slot = {attempt.slot: attempt for attempt in attempts}
        cdef set revoked = set()
        for slot in sorted(by_slot, key=by_rank):
            attempt, kept = by_slot[slot], 0
            victims = &attempt.victims
            for i in range(0 if attempt.outcome == SKIPPED else victims.size):
                if victims.items[i].holding.is_claim:
                    revoked.add(victims.items[i].holding.slot)
                    (<Attempt>by_slot[self.ledger.table.slots[victims.items[i].holding.slot]]).outcome = SKIPPED
                else:
                    victims.items[kept] = victims.items[i]
                    kept += 1
            if kept < victims.size and attempt.outcome != SKIPPED:
                set_rounds(slot, self.ledger.calm, attempt.rounds + 1)
            if victims.size and not kept:
                attempt.mode = FIT
            victims.size = kept
        for index in revoked:
            self.withdraw(index)
            self.ledger.drop_claim(self.ledger.table.slots[index])
        for stand_in in self.posted.values():
            stand_in.holding.hidden = True
        claimants = [by_slot[self.ledger.table.slots[index]] for index in self.posted]
        return [attempt for attempt in claimants if attempt.outcome == UNDECIDED]

    cdef int withdraw(self, int slot) except -1:
        """Take back what stands for a claim in this cycle, if anything does."""
        cdef Admission stand_in = self.posted.pop(slot, None)
        if stand_in is not None:
            lift(&stand_in.holding, self.ledger.placer)
            roster_remove(&stand_in.home.roster, &stand_in.holding)
            count_running(&stand_in.home.node, -1)
        return 0

    cdef int withdraw_all(self) except -1:
        for slot in list(self.posted):
            self.withdraw(slot)
        return 0
