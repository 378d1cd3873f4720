"""One scheduling cycle.

Every queue's head is nominated against the same state. The heads then take turns: each reserves what it needs, so
that later ones see it, and is nominated again if an earlier one took its victims or its nodes. Only when all have had
their turn does anything become permanent, and what was reserved without being admitted is given back.
"""

cimport cython
from cpython.mem cimport PyMem_Free

from shunter._kernels.base.lists cimport truncate
from shunter._kernels.cycle.bookings cimport redeem_bookings
from shunter._kernels.cycle.combinations cimport Combinations
from shunter._kernels.cycle.lookahead cimport fetch_for_commits, fetch_for_heads
from shunter._kernels.cycle.outcomes cimport commit, recall_progress
from shunter._kernels.cycle.placements cimport begin_placement, commit_placement
from shunter._kernels.cycle.repairs cimport commit_repair, decide_repair, nominate_repair, repair_is_due
from shunter._kernels.preempt.search cimport VictimSearch
from shunter._kernels.preempt.stopping cimport count_running_victims
from shunter._kernels.quota.tree cimport Account, Charge, add_charge, all_available, least, positive
from shunter._kernels.state.attempts cimport (
    ADMITTED, BLOCKED, DEFERRED, EVICTING, FIT, IN_QUEUE, INVALID, NO_FIT, NOT_READY, POSTPONED, PREEMPT, SKIPPED,
    UNDECIDED, Victim, add_victim, is_blocked,
)
from shunter._kernels.state.controllers cimport advance, announce, rank_by_usage, review
from shunter._kernels.state.lifecycle cimport choose, enqueue
from shunter._kernels.state.queues cimport ANYBODY, BACKFILL
from shunter._kernels.state.shapes cimport total_of
from shunter._kernels.state.trial cimport mark_taken, remove, rollback
from shunter._kernels.state.waiting cimport ACTIVE
from shunter._kernels.state.workloads cimport CHOSEN, is_queued, rounds_of

from shunter._kernels.state.workloads import head_rank, submission_order


cdef bint overlaps(Attempt attempt) noexcept:
    """Whether an earlier head counts on one of the same workloads going."""
    cdef int32_t i
    for i in range(attempt.victims.size):
        if attempt.victims.items[i].holding.taken:
            return True
    return attempt.old is not None and attempt.old.holding.taken and not is_blocked(attempt)


cdef bint may_be_spared(Attempt attempt, Victims* taken) noexcept:
    """The improvement await-stopping: whether its victims might be needless once those of earlier heads have gone."""
    cdef int32_t i
    if count_running_victims(&attempt.victims) and (attempt.slot.details is None or attempt.slot.details.claim is None):
        for i in range(taken.size):
            if taken.items[i].queue.root == attempt.queue.node.root:
                return True
    return False


cdef int find_old_slice(Cycle cycle, Attempt attempt) except -1:
    cdef Slot slot = attempt.slot
    cdef Slot old
    attempt.keeps_nodes = slot.resizing or (cycle.store.rules.slices_keep_nodes and slot.spec.elastic)
    if slot.resizing:
        attempt.old = slot.admission
    elif cycle.store.rules.slices:
        old = cycle.store.table.find(slot.spec.replaces)
        if old is not None and old.admission is not None and old.admission.home is attempt.queue:
            forfeited = old.supervision is not None and old.details.supervision.forfeited is not None
            if old.binding.namespace == slot.binding.namespace and not forfeited:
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
                amount = total_of(&attempt.shape.needs[i], attempt.counts[attempt.shape.needs[i].set_index])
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
    return attempt.reserve()


cdef Room room_now(Attempt attempt) except? NO_NODES:
    if not all_available(attempt.usage.items, attempt.usage.size):
        return NO_QUOTA
    if attempt.n_asks and attempt.layout is None and is_blocked(attempt):
        attempt.layout = attempt.place(True)
    return ENOUGH if attempt.layout is None or attempt.trial.placer.has_room(attempt.layout, attempt.held) else NO_NODES


@cython.final
cdef class Cycle:
    def __cinit__(self, Store store not None, HeadOrder order not None, VictimSearch search not None):
        self.store = store
        self.order = order
        self.attempts = []
        self.decided = []
        self.nominator = Nominator(store.rules, search, store.trial)
        if store.rules.fit_sets_together or store.rules.match_flavor_labels:
            self.nominator.second_choice = Combinations()
        self.claims = Claims(store)
        self.backfill = Backfill(store, self.nominator, order)
        if store.rules.wake_what_fits and store.observer is None:  # A policy has reasons of its own to wait.
            self.watchlist = Watchlist(store, search.by_shares)

    def __dealloc__(self):
        PyMem_Free(self.taken.items)

    cdef int run(self, double now, Decisions decisions) except -1:
        """Add to `decisions`. O(heads), beside the searches of those that need victims or nodes."""
        cdef Store store = self.store
        cdef long long changes = store.changes
        decisions.changed = False
        self.prepare(now, decisions)
        if store.bookings:
            redeem_bookings(store, self.backfill, decisions)
        cdef bint with_queues = not store.blocked and bool(store.waiting.queues_with_heads())
        if with_queues or store.repairs or store.to_place:
            store.cycles += 1
            self.order.begin()
            store.changes_at_heads = store.changes
            self.nominate_heads(with_queues)
            self.decide_heads()
            self.commit_all(decisions)
            self.conclude()
            self.order.end()
            if self.watchlist is not None:
                self.watchlist.watch_newly_parked()
        decisions.changed |= store.changes != changes
        return 0

    cdef bint has_work(self) except -1:
        """Whether a cycle has a head to try or something to report."""
        cdef Store store = self.store
        if store.waiting.has_head() and not (store.blocked and store.unready):
            return True
        if self.watchlist is not None and self.watchlist.has_room():
            return True
        if store.to_review or store.shrunk or store.news or store.bookings:
            return True
        if store.timers.heap.size and store.timers.earliest() <= store.now:
            return True
        if store.repairs or store.to_place:
            for slot in [*store.repairs.values(), *store.to_place.values()]:
                if repair_is_due(<Slot>slot):
                    return True
        return False

    cdef int prepare(self, double now, Decisions decisions) except -1:
        """Move the clock, and do what was waiting for a cycle: timers, reviews, news and wake-ups."""
        cdef Store store = self.store
        advance(store, now)
        if store.to_review:
            self.review_holders()
        if store.moment is not None:
            store.moment.time = store.now
            store.moment = None
        if store.news or store.shrunk:
            announce(store, decisions)
        if store.usage_based:
            rank_by_usage(store)
        store.blocked = store.blocked and bool(store.unready)
        store.waiting.apply_wakes()
        if self.watchlist is not None:
            self.watchlist.wake()
        return self.claims.drop_stale() if store.claimants else 0

    cdef int review_holders(self) except -1:
        cdef Store store = self.store
        for slot in sorted(store.to_review.values(), key=submission_order):
            review(store, <Slot>slot, True)
        store.to_review.clear()
        return 0

    cdef Attempt begin(self, Slot slot, Queue queue):
        if self.n_attempts == len(self.attempts):
            self.attempts.append(Attempt(self.store.trial))
        cdef Attempt attempt = <Attempt>self.attempts[self.n_attempts]
        attempt.begin(slot, queue)
        attempt.rounds = rounds_of(slot, self.store.outside_changes)
        self.n_attempts += 1
        self.attempts_made += 1
        return attempt

    cdef int nominate_heads(self, bint with_queues) except -1:
        cdef Store store = self.store
        cdef Slot slot
        cdef int32_t i
        if store.claimants:
            self.claims.post()
        for slot in sorted(store.repairs.values(), key=head_rank) if store.repairs else ():
            if repair_is_due(slot):
                nominate_repair(store, self.begin(slot, slot.admission.home))
        for slot in sorted(store.to_place.values(), key=head_rank) if store.to_place else ():
            if slot.admission.home.node.admitting and slot.key not in store.repairs:
                attempt = self.begin(slot, slot.admission.home)
                if begin_placement(store, attempt):
                    self.nominator.nominate(attempt)
                else:
                    attempt.outcome = INVALID
        self.n_holders = self.n_attempts
        if not with_queues:
            return 0
        for i, queue in enumerate(store.waiting.listed):
            if not store.usage_based:
                fetch_for_heads(store.waiting, i)
            self.nominate(self.begin(store.waiting.head(<Queue>queue), <Queue>queue))
        return 0

    cdef int nominate(self, Attempt attempt) except -1:
        cdef Slot slot = attempt.slot
        if self.store.bookings and slot.key in self.store.bookings:
            attempt.outcome = POSTPONED
            return 0
        if slot.binding.barred or slot.shape.violations or (slot.resizing and slot.key in self.store.repairs):
            attempt.outcome = POSTPONED if slot.key in self.store.repairs else INVALID
            return 0
        if slot.details is not None:
            recall_progress(self.store, attempt)
        if slot.resizing or slot.is_slice:
            find_old_slice(self, attempt)
        if self.claims.posted:
            self.claims.nominate(self.nominator, attempt, True)
        else:
            self.nominator.nominate(attempt)
        if attempt.old is not None:
            settle_slice_usage(attempt, self.store.rules.no_overcommit)
        return 0

    cdef int decide_heads(self) except -1:
        """Repairs go first, then second passes, then the preemptors that room was kept for, then the other heads."""
        cdef Attempt attempt
        cdef int32_t i, n_holders = self.n_holders, n_heads = self.n_attempts
        if self.claims.posted and self.claims.unsearched:
            self.claims.search_if_needed(self.nominator, self.attempts[:n_heads])
        claimants = self.claims.settle_disputes(self.attempts[:n_heads]) if self.claims.posted else ()
        for i in range(n_heads):
            attempt = <Attempt>self.attempts[i]
            if attempt.repairing:
                decide_repair(self.store, attempt)
                self.disturbed = True
            if attempt.outcome != UNDECIDED:
                self.decided.append(attempt)
            elif attempt.placing:
                self.take_turn(attempt)
        for attempt in claimants:
            self.claims.withdraw(attempt.slot.index)
            self.take_turn(attempt)
        for i in range(n_holders, n_heads):
            attempt = <Attempt>self.attempts[i]
            if attempt.outcome == UNDECIDED and attempt.mode == NO_FIT and not self.order.needs_misfits:
                self.take_turn(attempt)  # It reserves nothing, so when doesn't matter.
            elif attempt.outcome == UNDECIDED:
                self.order.add(attempt)
        attempt = self.order.next()
        while attempt is not None:
            self.take_turn(attempt)
            attempt = self.order.next()
        return 0

    cdef int take_turn(self, Attempt attempt) except -1:
        self.decide(attempt)
        self.decided.append(attempt)
        self.disturbed |= attempt.reserved
        if attempt.outcome == ADMITTED and self.order.refills and not attempt.placing:
            self.refill(attempt)
        return 0

    cdef int decide(self, Attempt attempt) except -1:
        cdef bint overlapping = overlaps(attempt) or (
            self.taken.size and self.store.rules.await_stopping and may_be_spared(attempt, &self.taken)
        )
        cdef bint fitted = attempt.mode == FIT
        cdef Room room = NO_QUOTA
        cdef int32_t i
        if attempt.slot.admission is not None and attempt.slot.admission.holding.taken and (
            overlapping or attempt.placing
        ):
            attempt.outcome = SKIPPED  # It is an earlier head's victim.
            return 0
        if not overlapping and attempt.mode != NO_FIT:
            # Nominating a blocked head again gives the same answer, unless something has changed.
            if not is_blocked(attempt) or (attempt.n_asks and (self.disturbed or attempt.shape.reducible)):
                room = self.room_for(attempt)
        if overlapping or room == NO_NODES:
            self.renominate(attempt, overlapping)
            if attempt.mode != DEFERRED and not is_blocked(attempt):
                room = self.room_for(attempt)

        if is_blocked(attempt) and fitted and self.store.rules.wake_on_free_nodes:
            attempt.outcome = SKIPPED  # Its nodes may only be reserved for this cycle, and their return wakes nobody.
        elif is_blocked(attempt):
            attempt.outcome = BLOCKED
            if attempt.mode == PREEMPT and attempt.queue.policy.within_cohort != ANYBODY:
                reserve_for_blocked(attempt)
        elif attempt.mode == DEFERRED:
            attempt.outcome = EVICTING
            attempt.reserve()
        elif room != ENOUGH or overlaps(attempt):
            attempt.outcome = SKIPPED
        else:
            attempt.outcome = ADMITTED if attempt.mode == FIT else EVICTING
            if attempt.outcome == ADMITTED and self.store.readiness.block and not attempt.placing:
                if self.store.unready or self.any_admitted:
                    attempt.outcome = NOT_READY
                self.any_admitted = True
            attempt.reserve()
            for i in range(attempt.victims.size):
                add_victim(&self.taken, attempt.victims.items[i])
                mark_taken(attempt.trial, attempt.victims.items[i].holding)
            if attempt.old is not None and not attempt.old.holding.taken:
                add_victim(&self.taken, Victim(&attempt.old.holding, &attempt.queue.node, IN_QUEUE))
                mark_taken(attempt.trial, &attempt.old.holding)
        return 0

    cdef int renominate(self, Attempt attempt, bint overlapping) except -1:
        """Nominate again on the same flavors; with `overlapping`, as if the victims of earlier heads had gone."""
        cdef int32_t mark = attempt.trial.size
        attempt.pin()
        attempt.victims.size = 0
        if not overlapping:
            self.nominator.nominate(attempt)
        else:
            if attempt.old is not None and attempt.old.holding.taken:
                attempt.old = None
            remove_relevant(&self.taken, attempt)
            self.nominator.nominate(attempt)
            rollback(attempt.trial, mark)
            if attempt.mode == FIT:
                attempt.mode = DEFERRED
        if attempt.old is not None:
            settle_slice_usage(attempt, self.store.rules.no_overcommit)
        return 0

    cdef Room room_for(self, Attempt attempt) except? NO_NODES:
        """Whether the nomination holds once its own victims and those of earlier heads have gone."""
        cdef Room room = NO_QUOTA
        if not attempt.victims.size:
            room = room_now(attempt)
        if room == ENOUGH or not (self.taken.size or attempt.victims.size or attempt.old is not None):
            return room
        cdef int32_t mark = attempt.trial.size
        # Kueue admits a head into what earlier heads' victims will leave over, before they have stopped.
        if not (self.store.rules.no_overcommit and attempt.mode == FIT):
            remove_relevant(&self.taken, attempt)
        remove_relevant(&attempt.victims, attempt)
        if attempt.old is not None and not is_blocked(attempt):
            remove(attempt.trial, &attempt.old.holding, True)
        room = room_now(attempt)
        rollback(attempt.trial, mark)
        return room

    cdef int refill(self, Attempt admitted) except -1:
        """The improvement fair-refill (Kueue 9345): the queue's next head joins the tournament, if it fits at once."""
        cdef Queue queue = admitted.queue
        choose(self.store, admitted.slot)
        if not queue.n_active or queue.node.parent == NULL:
            return 0
        cdef Slot head = self.store.waiting.head(queue)
        if head.is_slice or head.resizing:
            return 0  # What it replaces may have been admitted in this very cycle.
        cdef Attempt attempt = self.begin(head, queue)
        self.nominate(attempt)
        if attempt.outcome == UNDECIDED and attempt.mode == FIT:
            self.order.add(attempt)
        return 0

    cdef int commit_all(self, Decisions decisions) except -1:
        cdef Attempt attempt
        cdef list blocked = None
        cdef Py_ssize_t i
        for i, attempt in enumerate(self.decided):
            fetch_for_commits(self.decided, i)
            if attempt.repairing:
                commit_repair(self.store, attempt, decisions)
                continue
            if attempt.placing:
                commit_placement(self.store, attempt, decisions)
                continue
            commit(self.store, attempt, decisions)
            if attempt.queue.policy.strategy == BACKFILL and attempt.outcome == BLOCKED:
                attempt.unreserve()
                blocked = blocked or []
                blocked.append(attempt.slot)
        if blocked is not None:
            # A head that waited to grow may have been evicted, before its turn or after.
            self.backfill.run([slot for slot in blocked if is_queued(<Slot>slot)], decisions)
        return 0

    cdef int conclude(self) except -1:
        """Give back what was only reserved, and let go of the heads. Also after a cycle that was interrupted."""
        cdef Attempt attempt
        rollback(self.store.trial, 0)
        self.taken.size = 0
        self.disturbed = self.any_admitted = False
        self.order.clear()
        truncate(self.decided, 0)
        if self.claims.posted:
            self.claims.posted.clear()
        while self.n_attempts:
            self.n_attempts -= 1
            attempt = <Attempt>self.attempts[self.n_attempts]
            if attempt.slot.phase == CHOSEN:
                enqueue(self.store, attempt.slot, ACTIVE)
            attempt.end()
        return 0


cdef int remove_relevant(Victims* victims, Attempt attempt) except -1:
    """Try without those that matter to the attempt: all if it may need nodes, else those of its own tree."""
    cdef bint with_nodes = attempt.trial.placer is not None and (attempt.shape.selective or attempt.queue.topology_only)
    cdef int32_t i
    for i in range(victims.size):
        if with_nodes or victims.items[i].queue.root == attempt.queue.node.root:
            remove(attempt.trial, victims.items[i].holding, with_nodes)
    return 0
