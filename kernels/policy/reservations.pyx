"""Reservations that a whole tree respects, around any order of heads.

A head that fits may pass one if it is expected to end before the reserved workload could start, if that would still
fit beside it then, or if it fits with all of the reserved room taken. Backfill works out the first two.
"""

cimport cython
from libc.math cimport INFINITY, floor
from libc.stdint cimport int32_t

from shunter._kernels.base.heap cimport Heap
from shunter._kernels.cycle.backfill cimport Backfill, Reservation
from shunter._kernels.cycle.flavors cimport Nominator
from shunter._kernels.cycle.heads cimport HeadOrder
from shunter._kernels.policy.overdue cimport review
from shunter._kernels.policy.run_times cimport limit_of
from shunter._kernels.policy.tracker cimport Tracker
from shunter._kernels.policy.victims cimport GentleVictims
from shunter._kernels.preempt.search cimport VictimSearch
from shunter._kernels.quota.tree cimport Charge, QuotaNode, all_available, least, positive
from shunter._kernels.state.attempts cimport (
    AS_IT_IS, BLOCKED, FIT, IF_EMPTY, NO_FIT, SKIPPED, Attempt, Outlook,
)
from shunter._kernels.state.queues cimport ANYBODY, BEST_EFFORT, Queue
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.trial cimport Trial, add_pods, add_usage, rollback
from shunter._kernels.state.waiting cimport ACTIVE
from shunter._kernels.state.workloads cimport RESERVED, Slot, is_active, is_queued

from shunter._kernels.state.workloads import head_rank

# Workloads with no known end are taken to end this long after their start, so that they go in the order that they came.
# A reservation then keeps to the nodes that it has begun to empty.
cdef double UNKNOWN = 1e14


@cython.final
cdef class Plan:
    # One reservation, for one cycle.
    cdef Slot slot
    cdef Reservation room   # None if it can't be met
    cdef bint thorough      # its shadow time has been worked out; otherwise that is infinite
    cdef bint by_guesses    # rather than by limits alone
    cdef bint lenient       # while its shadow time is infinite, brief workloads may pass
    cdef bint made
    cdef bint disturbed     # a head of its tree has taken room since
    cdef bint binding       # it has held a head back


@cython.final
cdef class Planner(Backfill):
    cdef Tracker tracker
    cdef bint by_guesses

    cdef double run_time(self, Slot slot, QuotaNode queue, bint by_guesses) except -1:
        if not by_guesses:
            return limit_of(slot)
        return min(self.tracker.guess(slot, queue) * self.tracker.settings.margin, limit_of(slot))

    cdef double end_of(self, Slot slot) except? -1:
        cdef double start = self.store.now if slot.phase == RESERVED else max(slot.admission.holding.admitted_at, -1e13)
        cdef double length = self.run_time(slot, slot.admission.home, self.by_guesses)
        start += slot.admission.delay
        if self.by_guesses:
            length = min(max(length, (self.store.now - start) * self.tracker.settings.outliving), limit_of(slot))
        if length < INFINITY or self.store.trial.placer is None:
            return start + length
        return start + UNKNOWN

    cdef int make(self, Plan plan, bint thorough) except -1:
        """Guesses fill the room that a wide workload would leave idle, but may be wrong again and again. So they stop
        once it has been kept waiting for as long again, and only by workloads that were let past.
        """
        cdef Slot slot = plan.slot
        cdef double since = self.tracker.overdue.get(slot, -INFINITY)
        cdef bint guessing = self.tracker.settings.short_first and since > -INFINITY
        plan.by_guesses = guessing and self.tracker.is_wide(slot)
        plan.lenient = guessing and not plan.by_guesses and self.store.now < since + self.tracker.settings.grace
        plan.made, plan.thorough = True, thorough or plan.by_guesses or self.store.trial.placer is not None
        plan.room = self.room_for(slot, plan.by_guesses) if plan.thorough else self.room_at_any_time(slot)
        if plan.by_guesses and plan.room is not None and self.store.now > since + self.tracker.settings.patience:
            if not self.waits_for_older(plan.room, since):
                plan.by_guesses = False
                plan.room = self.room_for(slot, False)
        return 0

    cdef Reservation room_for(self, Slot slot, bint by_guesses):
        self.by_guesses = by_guesses
        self.list_endings([slot])
        cdef Reservation room = self.reserve_for(slot)
        if room is not None and room.shadow > self.store.now + UNKNOWN / 2:
            room.shadow = INFINITY
        return room

    cdef Reservation room_at_any_time(self, Slot slot):
        """O(1), for heads that have no limit, and so could not end in time anyway."""
        cdef bint fits_now = self.fits(slot, AS_IT_IS)
        if not (fits_now or self.fits(slot, IF_EMPTY)):
            return None
        cdef Reservation room = Reservation.__new__(Reservation)
        room.shadow = self.store.now if fits_now else INFINITY
        room.head, self.candidate = self.candidate, Attempt(self.store.trial)
        return room

    cdef bint waits_for_older(self, Reservation room, double since) noexcept:
        cdef int32_t i
        for i in range(self.n_endings):
            if self.endings[i].time <= room.shadow and self.endings[i].holding.admitted_at < since:
                return True
        return False

    cdef bint ends_in_time(self, Slot slot, Plan plan) except -1:
        if plan.room.shadow == INFINITY:
            return plan.lenient and self.tracker.guess(slot, slot.binding.queue) < self.tracker.settings.brief
        return self.store.now + self.run_time(slot, slot.binding.queue, plan.by_guesses) <= plan.room.shadow


cdef inline QuotaNode root_of(Slot slot):
    return <QuotaNode>slot.binding.queue.node.root.owner


cdef bint outranks(Attempt attempt, Slot reserved) noexcept:
    """By priority, by having evicted others for its room, or by a nominal quota that it would take back anyway."""
    cdef Queue queue = attempt.queue
    if attempt.slot.priority > reserved.priority or queue.sticky == attempt.slot.index:
        return True
    return not attempt.height and queue.policy.within_cohort == ANYBODY and queue is not reserved.binding.queue


cdef int take_room(Trial trial, Attempt head) except -1:
    """What its queue's own limit keeps from it is of no use to it yet."""
    cdef Charge charge
    cdef int32_t i
    for i in range(head.usage.size):
        charge = head.usage.items[i]
        charge.amount = positive(least(charge.amount, charge.account.ceiling - charge.account.usage))
        add_usage(trial, &charge, 1, 1)
    return add_pods(trial, head.layout, 1)


cdef bint has_room(Attempt attempt) except -1:
    return all_available(attempt.usage.items, attempt.usage.size) and (
        attempt.layout is None or attempt.old is not None or attempt.trial.placer.has_room(attempt.layout, None)
    )


@cython.final
cdef class Reserving(HeadOrder):
    cdef HeadOrder inner
    cdef Tracker tracker
    cdef Store store
    cdef Planner planner
    cdef GentleVictims victims  # or None
    cdef dict plans             # root -> list; empty while there is no reservation
    cdef long long planned_at   # Store.changes
    cdef Attempt last           # whose turn it is
    cdef Plan held_by           # what held that one back, or None
    cdef list held              # slots

    def __cinit__(self, HeadOrder inner not None, Tracker tracker not None, VictimSearch search not None):
        self.inner, self.tracker, self.store = inner, tracker, tracker.store
        self.needs_misfits, self.refills = inner.needs_misfits, inner.refills
        self.victims = search.refiner
        self.planner = Planner(self.store, Nominator(self.store.rules, search, self.store.trial), None)
        self.planner.tracker = tracker
        self.plans = {}
        self.held = []

    cdef int begin(self) except -1:
        cdef Tracker tracker = self.tracker
        cdef double period = floor(self.store.now / tracker.settings.review_every)
        self.drop_departed()
        if period != tracker.reviewed and tracker.settings.patience < INFINITY:
            tracker.reviewed = period
            review(tracker, self.planner)
            self.planner.end()
            self.store.waiting.apply_wakes()
            self.store.waiting.queues_with_heads()
        if self.victims is not None and self.victims.thwarted:
            self.victims.thwarted.clear()  # Questions have searched too.
        return self.list_plans() if tracker.overdue or tracker.thwarted or self.plans else 0

    cdef int drop_departed(self) except -1:
        if self.tracker.overdue:
            self.tracker.overdue = still_waiting(self.tracker.overdue)
        if self.tracker.thwarted:
            self.tracker.thwarted = still_waiting(self.tracker.thwarted)
        return 0

    cdef int list_plans(self) except -1:
        cdef Slot slot
        cdef Queue queue
        cdef Plan plan
        cdef list slots = list({**self.tracker.overdue, **self.tracker.thwarted})
        self.plans, self.planned_at = {}, self.store.changes
        for slot in sorted(slots, key=head_rank) if len(slots) > 1 else slots:
            queue = slot.binding.queue
            if not is_queued(slot) or slot.binding.barred or not queue.node.admitting:
                continue
            # In other queues, a head that is blocked stays the head, and this one might never be tried.
            if queue.policy.strategy == BEST_EFFORT or not queue.n_active or self.store.waiting.head(queue) is slot:
                plan = Plan.__new__(Plan)
                plan.slot = slot
                self.plans.setdefault(root_of(slot), []).append(plan)
        return 0

    cdef list plans_against(self, Attempt attempt):
        """Those that a head has to respect, made as far as it needs them."""
        cdef Plan plan
        cdef list found = []
        cdef bint limited = limit_of(attempt.slot) < INFINITY
        for plan in self.plans.get(root_of(attempt.slot), ()) if attempt.mode == FIT else ():
            if plan.slot is attempt.slot:
                return []
            if not outranks(attempt, plan.slot):
                if not plan.made or (limited and not (plan.thorough or plan.disturbed)):
                    self.planner.make(plan, limited)
                if plan.room is not None:
                    found.append(plan)
        return found

    cdef int add(self, Attempt attempt) except -1:
        if self.plans:
            self.plans_against(attempt)  # while no head has taken room yet
        return self.inner.add(attempt)

    cdef Attempt next(self):
        if self.last is not None:
            self.follow_turn()
        cdef Attempt attempt = self.inner.next()
        self.refills = self.inner.refills
        if self.plans and attempt is not None:
            self.last, self.held_by = attempt, self.screen(attempt)
        return attempt

    cdef int follow_turn(self) except -1:
        cdef Plan plan
        cdef Attempt attempt = self.last
        if self.held_by is not None and attempt.outcome == BLOCKED:
            if self.held_by.disturbed:
                attempt.outcome = SKIPPED  # The plan is out of date; the next cycle makes another.
            else:
                self.held_by.binding = True
                self.held.append(attempt.slot)
        for plan in self.plans.get(root_of(attempt.slot), ()) if attempt.reserved else ():
            plan.disturbed = True
            if plan.slot is attempt.slot and attempt.outcome != BLOCKED:
                plan.made, plan.room = True, None
        self.last = self.held_by = None
        return 0

    cdef Plan screen(self, Attempt attempt):
        """The plan that holds a head back, which then no longer fits; or None, and it may have another nomination."""
        cdef Plan plan, obstacle = None
        cdef list plans = self.plans_against(attempt)
        if not plans or not all_available(attempt.usage.items, attempt.usage.size):
            return None
        plans = [plan for plan in plans if not self.planner.ends_in_time(attempt.slot, plan)]
        for plan in plans:
            if plan.room.shadow == INFINITY or not self.planner.fits_beside(plan.room, attempt):
                obstacle = plan
                break
        if obstacle is None and (not plans or has_room(attempt)):
            return None  # Had it lost its nodes, the cycle would choose others with no regard to plans.
        cdef int32_t mark = attempt.trial.size
        cdef Outlook outlook = attempt.outlook
        for plan in plans:
            take_room(attempt.trial, plan.room.head)
        if attempt.old is None:
            attempt.outlook = AS_IT_IS
            self.planner.nominator.nominate(attempt)
            attempt.outlook = outlook
        elif not has_room(attempt):
            attempt.mode = NO_FIT
        rollback(attempt.trial, mark)
        return None if attempt.mode == FIT else obstacle or plans[0]

    cdef bint permits(self, Attempt attempt) except -1:
        if self.plans and self.planned_at != self.store.changes:
            self.list_plans()
        return not self.plans or self.screen(attempt) is None

    cdef void clear(self) noexcept:
        self.inner.clear()
        self.last = self.held_by = None

    cdef int end(self) except -1:
        cdef Plan plan
        cdef Slot slot
        if self.held:
            for slot in self.held:
                self.wake_shorter(slot)
            self.held = []
        if self.plans:
            for plans in self.plans.values():
                for plan in plans:
                    if plan.binding and plan.room is not None and plan.room.shadow <= self.store.now:
                        self.wake_if_it_fits(plan.slot)
            self.plans = {}
            self.planner.end()
        if self.victims is not None and (self.victims.thwarted or self.tracker.thwarted):
            self.follow_thwarted()
        return self.drop_departed()

    cdef int wake_shorter(self, Slot held) except -1:
        """A head that was held back has parked its class, of which some may end in time. O(the class)."""
        cdef Plan plan
        cdef Slot slot
        cdef int32_t i
        if not is_queued(held) or is_active(held):
            return 0
        cdef list plans = [plan for plan in self.plans.get(root_of(held), ()) if plan.room is not None]
        if not plans or any([plan.room.shadow == INFINITY for plan in plans]):
            return 0
        cdef Heap* parked = &held.equivalents.heaps[held.side]
        cdef list shorter = [self.store.table.slots[parked.entries[i].item] for i in range(parked.size)]
        for plan in plans:
            shorter = [slot for slot in shorter if slot is not held and self.planner.ends_in_time(slot, plan)]
        for slot in shorter:
            self.tracker.rejoin(slot, ACTIVE, False)
        return 0

    cdef int wake_if_it_fits(self, Slot slot) except -1:
        """Kueue's rules may leave it parked, and then nothing would ever start."""
        if is_queued(slot) and not is_active(slot) and self.planner.fits(slot, AS_IT_IS):
            self.tracker.rejoin(slot, ACTIVE, False)
        return 0

    cdef int follow_thwarted(self) except -1:
        """A head whose victims are too young keeps its room meanwhile, or ever younger ones could take their place."""
        cdef Slot slot
        cdef dict thwarted = self.tracker.thwarted
        for slot, time in still_waiting(self.victims.thwarted).items():
            self.store.timers.alarm = min(self.store.timers.alarm, time)
            if slot.binding.queue.sticky != slot.index and not (slot.resizing or slot.is_slice):
                thwarted[slot] = time
        for slot, time in list(thwarted.items()):
            if time > self.store.now:
                self.store.timers.alarm = min(self.store.timers.alarm, time)
            elif is_queued(slot) and slot.binding.queue.sticky != slot.index:
                del thwarted[slot]
                self.store.waiting.wake(slot.binding.queue)
                self.store.changes += 1
        return 0

    def may_evict_at(self, Slot slot not None):
        """When a workload that it may evict has run for long enough, if that is all it lacks; else None."""
        if self.victims is None:
            return None
        cdef Attempt attempt = Attempt(self.store.trial)
        self.victims.thwarted.clear()
        attempt.begin(slot, slot.binding.queue)
        self.planner.nominator.nominate(attempt)
        return self.victims.thwarted.pop(slot, None)

    def foresee(self, Slot slot not None):
        """The workload whose reservation this one has or is held back by, and its expected start; or None."""
        cdef Plan plan, found = None
        self.list_plans()
        cdef Attempt attempt = Attempt(self.store.trial)
        for plan in self.plans.get(root_of(slot), ()):
            if plan.slot.key == slot.key:
                self.planner.make(plan, True)
                found = plan
        if found is None and self.plans:
            attempt.begin(slot, slot.binding.queue)
            attempt.outlook = AS_IT_IS
            self.planner.nominator.nominate(attempt)
            found = self.screen(attempt)
        self.plans = {}
        self.planner.end()
        return None if found is None or found.room is None else (found.slot, found.room.shadow)


cdef dict still_waiting(dict by_slot):
    return {slot: time for slot, time in by_slot.items() if is_queued(<Slot>slot)}
