"""One scheduling cycle.

Every queue's head is nominated against the same state. The heads then take turns: each reserves what it needs, so
that later ones see it, and is nominated again if an earlier one took its victims or its nodes. Only when all have had
their turn does anything become permanent, and what was reserved without being admitted is given back.
"""

cimport cython
from cpython.mem cimport PyMem_Free

from shunter._kernels.attempts cimport (
    ADMITTED, BLOCKED, DEFERRED, FIT, IN_QUEUE, INVALID, NO_FIT, POSTPONED, PREEMPT, SKIPPED, UNDECIDED, WAITING,
    Victim, add_victim, is_blocked, lift, lower,
)
from shunter._kernels.lookahead cimport fetch_for_commits, fetch_for_heads
from shunter._kernels.ordering cimport Tournament
from shunter._kernels.outcomes cimport commit, recall_progress
from shunter._kernels.pending cimport ACTIVE
from shunter._kernels.placer cimport Placer
from shunter._kernels.queues cimport ANYBODY, BACKFILL
from shunter._kernels.quota cimport Account, Charge, add_charge, all_available, least, positive
from shunter._kernels.repairs cimport commit_repair, decide_repair, nominate_repair, undo_repair
from shunter._kernels.rules cimport Rules
from shunter._kernels.shapes cimport total_of
from shunter._kernels.workloads cimport NOWHERE, rounds_of

from shunter._kernels.classical_victims import ClassicalSearch
from shunter._kernels.fair_victims import FairSearch
from shunter._kernels.ordering import by_rank


cdef bint overlaps(Attempt attempt) noexcept:
    """Whether an earlier head counts on one of the same workloads going."""
    cdef int32_t i
    for i in range(attempt.victims.size):
        if attempt.victims.items[i].holding.taken:
            return True
    return attempt.old is not None and attempt.old.holding.taken and not is_blocked(attempt)


cdef int find_old_slice(Cycle cycle, Attempt attempt) except -1:
    cdef Slot slot = attempt.slot
    cdef Slot old
    attempt.keeps_nodes = slot.resizing or (cycle.ledger.rules.slices_keep_nodes and slot.workload.elastic)
    if slot.resizing:
        attempt.old = slot.admission
    elif cycle.ledger.rules.slices:
        old = cycle.ledger.table.find(slot.workload.replaces)
        if old is not None and old.admission is not None and old.admission.home is attempt.queue:
            if old.route.namespace == slot.route.namespace:
                attempt.old = old.admission
    return 0


cdef int settle_slice_usage(Attempt attempt, bint in_full) except -1:
    """For the rest of the cycle the old slice counts as gone. Kueue reserves only the difference all the same."""
    cdef int32_t i
    for i in range(attempt.usage.size):
        attempt.usage.items[i].amount = positive(attempt.usage.items[i].amount)
    if (in_full or attempt.slot.resizing) and not is_blocked(attempt):
        attempt.usage.size = 0
        for i in range(attempt.shape.n_needs):
            if attempt.picks[i].account != NULL:
                amount = total_of(&attempt.shape.needs[i], attempt.counts[attempt.shape.needs[i].part])
                add_charge(&attempt.usage, attempt.picks[i].account, amount)
    return 0


cdef int reserve_for_blocked(Attempt attempt) except -1:
    """Keep later heads out of the room that a blocked head could not win back, up to its queue's limit."""
    cdef Account* account
    cdef Charge* charge
    cdef int32_t i
    for i in range(attempt.usage.size):
        charge = &attempt.usage.items[i]
        account = charge.account
        charge.amount = positive(
            least(charge.amount, (account.ceiling if attempt.height else account.quota) - account.usage)
        )
    if attempt.n_asks and attempt.layout is None:
        attempt.layout = attempt.place(True)
    return attempt.set_reserved(True)


cdef Room room_now(Attempt attempt) except? NO_NODES:
    if not all_available(attempt.usage.items, attempt.usage.size):
        return NO_QUOTA
    if attempt.n_asks and attempt.layout is None and is_blocked(attempt):
        attempt.layout = attempt.place(True)
    return ENOUGH if attempt.layout is None or attempt.placer.has_room(attempt.layout, None) else NO_NODES


@cython.final
cdef class Cycle:
    def __cinit__(self, Ledger ledger not None):
        cdef Rules rules = ledger.rules
        self.ledger = ledger
        self.attempts = []
        self.decided = []
        self.nominator = Nominator(rules, (FairSearch if rules.fair_sharing else ClassicalSearch)(rules))
        self.order = (Tournament if rules.fair_sharing else HeadOrder)(self.attempts, rules.non_borrowing_first)
        self.claims = Claims(ledger)
        self.backfill = Backfill(ledger, self.nominator)

    def __dealloc__(self):
        PyMem_Free(self.taken.items)

    cdef Decisions run(self, double now):
        """O(heads), beside the searches of those that need victims or nodes."""
        cdef Ledger ledger = self.ledger
        cdef Decisions decisions = Decisions.__new__(Decisions)
        cdef long long epoch = ledger.epoch
        ledger.start_cycle(now, decisions)
        if ledger.claimants:
            self.claims.drop_stale()
        if ledger.pending.queues_with_heads() or ledger.repairs:
            ledger.cycles += 1
            ledger.heads_epoch = ledger.epoch
            try:
                self.nominate_heads()
                self.decide_heads()
                self.commit_all(decisions)
            finally:
                self.undo_trials()
        decisions.changed |= ledger.epoch != epoch
        return decisions

    cdef Attempt begin(self, Slot slot, Queue queue):
        if self.n_attempts == len(self.attempts):
            self.attempts.append(Attempt.__new__(Attempt))
        cdef Attempt attempt = <Attempt>self.attempts[self.n_attempts]
        attempt.begin(slot, queue, self.ledger.placer)
        attempt.rounds = rounds_of(slot, self.ledger.calm)
        self.n_attempts += 1
        self.attempts_made += 1
        return attempt

    cdef int nominate_heads(self) except -1:
        cdef Ledger ledger = self.ledger
        cdef Slot slot
        cdef int32_t i
        if ledger.claimants:
            self.claims.post()
        for slot in sorted(ledger.repairs.values(), key=by_rank) if ledger.repairs else ():
            nominate_repair(self.begin(slot, slot.admission.home))
        for i, queue in enumerate(ledger.pending.listed):
            fetch_for_heads(ledger.pending, i)
            self.nominate(self.begin(ledger.pending.head(<Queue>queue), <Queue>queue))
        return 0

    cdef int nominate(self, Attempt attempt) except -1:
        cdef Slot slot = attempt.slot
        if slot.route.barred or slot.shape.violations or (slot.resizing and slot.key in self.ledger.repairs):
            attempt.outcome = POSTPONED if slot.key in self.ledger.repairs else INVALID
            return 0
        if slot.details is not None:
            recall_progress(self.ledger, attempt)
        if slot.resizing or slot.is_slice:
            find_old_slice(self, attempt)
        if self.claims.posted:
            self.claims.nominate(self.nominator, attempt)
        else:
            self.nominator.nominate(attempt)
        if attempt.old is not None:
            settle_slice_usage(attempt, self.ledger.rules.no_overcommit)
        return 0

    cdef int decide_heads(self) except -1:
        """Repairs go first, then the preemptors that room was kept for, then the other heads in order."""
        cdef Attempt attempt
        cdef int32_t i, n_repairs = len(self.ledger.repairs), n_heads = self.n_attempts
        claimants = self.claims.settle_disputes(self.attempts[n_repairs:n_heads]) if self.claims.posted else ()
        for i in range(n_heads):
            attempt = <Attempt>self.attempts[i]
            if attempt.repairing:
                decide_repair(attempt)
                self.disturbed = True
            if attempt.outcome != UNDECIDED:
                self.decided.append(attempt)
        for attempt in claimants:
            self.claims.withdraw(attempt.slot.index)
            self.take_turn(attempt)
        for i in range(n_repairs, n_heads):
            attempt = <Attempt>self.attempts[i]
            if attempt.outcome == UNDECIDED and attempt.mode == NO_FIT and not self.ledger.rules.fair_sharing:
                self.take_turn(attempt)  # It reserves nothing, so when doesn't matter.
            elif attempt.outcome == UNDECIDED:
                self.order.add(i)
        attempt = self.order.next()
        while attempt is not None:
            self.take_turn(attempt)
            attempt = self.order.next()
        return 0

    cdef int take_turn(self, Attempt attempt) except -1:
        self.decide(attempt)
        self.decided.append(attempt)
        self.disturbed |= attempt.reserved
        if attempt.outcome == ADMITTED and self.ledger.rules.fair_refill and self.ledger.rules.fair_sharing:
            self.refill(attempt)
        return 0

    cdef int decide(self, Attempt attempt) except -1:
        cdef bint overlapping = overlaps(attempt)
        cdef bint fitted = attempt.mode == FIT
        cdef Room room = NO_QUOTA
        cdef int32_t i
        if overlapping and attempt.slot.resizing and attempt.old.holding.taken:
            attempt.outcome = SKIPPED
            return 0
        if not overlapping and attempt.mode != NO_FIT:
            # Nominating a blocked head again gives the same answer, unless something has changed.
            if not is_blocked(attempt) or (attempt.n_asks and (self.disturbed or attempt.shape.reducible)):
                room = self.room_for(attempt)
        if overlapping or room == NO_NODES:
            self.renominate(attempt, overlapping)
            if attempt.mode != DEFERRED and not is_blocked(attempt):
                room = self.room_for(attempt)

        if is_blocked(attempt) and fitted and self.ledger.rules.wake_on_free_nodes:
            attempt.outcome = SKIPPED  # Its nodes may only be reserved for this cycle, and their return wakes nobody.
        elif is_blocked(attempt):
            attempt.outcome = BLOCKED
            if attempt.mode == PREEMPT and attempt.queue.policy.within_cohort != ANYBODY:
                reserve_for_blocked(attempt)
        elif attempt.mode == DEFERRED:
            attempt.outcome = WAITING
            attempt.set_reserved(True)
        elif room != ENOUGH or overlaps(attempt):
            attempt.outcome = SKIPPED
        else:
            attempt.outcome = ADMITTED if attempt.mode == FIT else WAITING
            attempt.set_reserved(True)
            for i in range(attempt.victims.size):
                add_victim(&self.taken, attempt.victims.items[i])
                attempt.victims.items[i].holding.taken = True
            if attempt.old is not None and not attempt.old.holding.taken:
                add_victim(&self.taken, Victim(&attempt.old.holding, &attempt.queue.node, IN_QUEUE))
                attempt.old.holding.taken = True
        return 0

    cdef int renominate(self, Attempt attempt, bint overlapping) except -1:
        """Nominate again on the same flavors; with `overlapping`, as if the victims of earlier heads had gone."""
        attempt.pin()
        attempt.victims.size = 0
        if not overlapping:
            self.nominator.nominate(attempt)
        else:
            if attempt.old is not None and attempt.old.holding.taken:
                attempt.old = None
            lift_all(&self.taken, attempt, True)
            try:
                self.nominator.nominate(attempt)
            finally:
                lift_all(&self.taken, attempt, False)
            if attempt.mode == FIT:
                attempt.mode = DEFERRED
        if attempt.old is not None:
            settle_slice_usage(attempt, self.ledger.rules.no_overcommit)
        return 0

    cdef Room room_for(self, Attempt attempt) except? NO_NODES:
        """Whether the nomination holds once its own victims and those of earlier heads have gone."""
        cdef Room room = NO_QUOTA
        if not attempt.victims.size:
            room = room_now(attempt)
        if room == ENOUGH or not (self.taken.size or attempt.victims.size or attempt.old is not None):
            return room
        self.lift_leaving(attempt, True)
        try:
            return room_now(attempt)
        finally:
            self.lift_leaving(attempt, False)

    cdef int lift_leaving(self, Attempt attempt, bint lifting) except -1:
        # Kueue admits a head into what earlier heads' victims will leave over, before they have stopped.
        if not (self.ledger.rules.no_overcommit and attempt.mode == FIT):
            lift_all(&self.taken, attempt, lifting)
        lift_all(&attempt.victims, attempt, lifting)
        if attempt.old is not None and not is_blocked(attempt):
            if lifting:
                lift(&attempt.old.holding, attempt.placer)
            else:
                lower(&attempt.old.holding, attempt.placer)
        return 0

    cdef int refill(self, Attempt admitted) except -1:
        """The improvement fair-refill (Kueue 9345): the queue's next head joins the tournament, if it fits at once."""
        cdef Queue queue = admitted.queue
        self.ledger.pending.leave(admitted.slot)
        if not queue.n_active or queue.node.parent == NULL:
            return 0
        cdef Slot head = self.ledger.pending.head(queue)
        if head.is_slice or head.resizing:
            return 0  # What it replaces may have been admitted in this very cycle.
        cdef Attempt attempt = self.begin(head, queue)
        self.nominate(attempt)
        if attempt.outcome == UNDECIDED and attempt.mode == FIT:
            self.order.add(self.n_attempts - 1)
        return 0

    cdef int commit_all(self, Decisions decisions) except -1:
        cdef Attempt attempt
        cdef list blocked = None
        cdef Py_ssize_t i
        for i, attempt in enumerate(self.decided):
            fetch_for_commits(self.decided, i)
            if attempt.repairing:
                commit_repair(self.ledger, attempt, decisions)
                continue
            commit(self.ledger, attempt, decisions)
            if attempt.queue.policy.strategy == BACKFILL and attempt.outcome == BLOCKED and attempt.slot.place:
                attempt.set_reserved(False)
                blocked = blocked or []
                blocked.append(attempt.slot)
        if blocked is not None:
            self.backfill.run(blocked, decisions)
        return 0

    cdef int undo_trials(self) except -1:
        cdef Attempt attempt
        cdef int32_t i
        for i in range(self.taken.size):
            self.taken.items[i].holding.taken = False
        self.taken.size = 0
        self.disturbed = False
        self.order.clear()
        del self.decided[:]
        if self.claims.posted:
            self.claims.withdraw_all()
        while self.n_attempts:
            self.n_attempts -= 1
            attempt = <Attempt>self.attempts[self.n_attempts]
            if attempt.repairing:
                undo_repair(attempt)
            elif attempt.reserved:
                attempt.set_reserved(False)
                if attempt.outcome == ADMITTED and attempt.slot.place == NOWHERE:
                    self.ledger.enqueue(attempt.slot, ACTIVE)  # The cycle was interrupted after a refill.
            attempt.end()
        return 0


cdef int lift_all(Victims* victims, Attempt attempt, bint lifting) except -1:
    """Lift or lower those that matter to the attempt: all if it may need nodes, else those of its own tree."""
    cdef Placer placer = attempt.placer if attempt.shape.selective or attempt.queue.topology_only else None
    cdef int32_t i
    for i in range(victims.size):
        if placer is not None or victims.items[i].queue.root == attempt.queue.node.root:
            if lifting:
                lift(victims.items[i].holding, placer)
            else:
                lower(victims.items[i].holding, placer)
    return 0
