"""See tracker.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.math cimport INFINITY, NAN
from libc.string cimport memcpy

from shunter._kernels.base.buffers cimport reserve
from shunter._kernels.base.heap cimport heap_is_valid, heap_push, heap_remove
from shunter._kernels.policy.run_times cimport guess as guess_run_time, learn
from shunter._kernels.policy.teams cimport Team, instant_at, size_of, team_of
from shunter._kernels.quota.tree cimport Amount, Charge
from shunter._kernels.state.lifecycle cimport enqueue, step_out
from shunter._kernels.state.queues cimport STRICT, Queue
from shunter._kernels.state.waiting cimport ACTIVE, AS_ITS_CLASS, PARKED
from shunter._kernels.state.workloads cimport CHOSEN, GONE, NEW, is_active, is_queued, is_running, key_among_heads

from collections import Counter


cdef inline uint32_t standing_for(double seconds) noexcept:
    cdef float rounded = <float>min(max(seconds, 1e-3), 1e30)
    cdef uint32_t bits
    memcpy(&bits, &rounded, sizeof(bits))
    return bits


cdef inline bint has_reservation(Tracker tracker, Slot slot) except -1:
    return (tracker.overdue and slot in tracker.overdue) or (tracker.thwarted and slot in tracker.thwarted)


@cython.final
cdef class Tracker(Observer):
    def __cinit__(self, Settings settings, Store store not None):
        self.settings = settings
        self.store = store
        self.instant.time = NAN
        self.reviewed = -INFINITY
        self.busy = []
        self.overdue = {}
        self.thwarted = {}
        self.checkpoints = {}

    def __dealloc__(self):
        PyMem_Free(self.index.position)

    cdef Instant* now(self) noexcept:
        if self.instant.time != self.store.now:
            self.instant = instant_at(self.store.now, self.settings.half_life)
        return &self.instant

    cdef double guess(self, Slot slot, QuotaNode queue) except -1:
        return guess_run_time(&self.settings, &self.run_times, &team_of(queue).run_times, slot)

    cdef bint is_wide(self, Slot slot) noexcept:
        return size_of(slot.shape, &slot.binding.queue.node) > self.settings.wide

    cdef int joining(self, Slot slot, Entering entering) except -1:
        cdef Queue queue = slot.binding.queue
        cdef Team team = team_of(queue)
        if queue.policy.strategy == STRICT or not self.settings.short_first:
            slot.arrival.standing = 0
        elif slot.arrival.standing != FRONT:
            slot.arrival.standing = standing_for(self.guess(slot, queue))
        if not team.seniors.size:
            team.busy_since = self.store.next_moment()
        self.line_up(slot)
        # Its class may have been parked for a reservation that this one would not delay.
        return ACTIVE if entering == AS_ITS_CLASS else entering

    cdef int line_up(self, Slot slot) except -1:
        cdef Team team = team_of(slot.binding.queue)
        reserve(&self.index.position, &self.index_capacity, slot.index + 1, sizeof(int32_t))
        heap_push(&team.seniors, &self.index, key_among_heads(slot))
        if not team.listed and self.settings.patience < INFINITY:
            team.listed = True
            self.busy.append(slot.binding.queue)
        return 0

    cdef int rejoin(self, Slot slot, Entering entering, bint at_front) except -1:
        """Have a waiting workload take its place again."""
        cdef Team team = team_of(slot.binding.queue)
        cdef Moment busy_since = team.busy_since
        step_out(self.store, slot)
        if has_reservation(self, slot):  # It keeps that, so those that it holds back would only get in its way again.
            self.store.waiting.cancel_wake(slot.binding.queue)
        if at_front:
            slot.arrival.standing = FRONT
        enqueue(self.store, slot, entering)
        team.busy_since = busy_since
        self.store.changes += 1
        return 0

    cdef int left(self, Slot slot) except -1:
        cdef Team team = <Team>slot.binding.queue.team
        if slot.phase == CHOSEN and self.index.position[slot.index] == 0:
            team.senior_left = self.store.now
        heap_remove(&team.seniors, &self.index, slot.index)
        if has_reservation(self, slot):
            self.store.waiting.wake(slot.binding.queue)
        return 0

    cdef int holding(self, Slot slot, Admission admission, int sign) except -1:
        if slot.phase == NEW or slot.phase == GONE:
            slot.arrival.standing = 0
            if self.checkpoints:
                self.checkpoints.pop(slot, None)
        return self.add_held(admission, sign) if self.settings.half_life else 0

    cdef int add_held(self, Admission admission, int sign) except -1:
        """O(depth)."""
        cdef QuotaNode node = admission.home
        cdef Team team
        cdef Charge* charges = admission.holding.charges
        cdef int32_t i
        while node is not None:
            team = team_of(node)
            team.catch_up(self.now())
            for i in range(admission.holding.n_charges):
                team.tally(charges[i].account.resource).held += charges[i].amount if sign > 0 else -charges[i].amount
            node = node.parent
        return 0

    cdef int finished(self, Slot slot) except -1:
        if not (self.settings.short_first and is_running(slot)):
            return 0
        cdef double seconds = self.store.now - slot.admission.holding.admitted_at - slot.admission.delay
        if 0 < seconds < INFINITY:  # A host that gives no time may not have moved the clock since the start.
            learn(&self.settings, &self.run_times, &team_of(slot.admission.home).run_times, slot, seconds)
        return 0

    def move(self, QuotaNode node not None, QuotaNode old_parent):
        """A queue or cohort has a new parent. What it holds counts there from now on; its past stays where it was."""
        cdef Team team = <Team>node.team
        cdef QuotaNode above
        cdef int32_t i
        cdef Amount sign
        for above, sign in ((old_parent, -1), (node.parent, 1)):
            while above is not None and team is not None and team.n_tallies:
                team_of(above).catch_up(self.now())
                for i in range(team.n_tallies):
                    team_of(above).tally(team.tallies[i].resource).held += sign * team.tallies[i].held
                above = above.parent

    def reorder(self, Queue queue not None):
        """Its strategy has changed, and in a strict queue nobody has a standing."""
        for slot in self.store.waiting.in_order(queue):
            if is_queued(<Slot>slot):
                self.rejoin(slot, ACTIVE if is_active(<Slot>slot) else PARKED, False)

    @property
    def clock(self):
        return self.store.now

    def waited(self, Slot slot not None):
        return self.store.now - waiting_since(self.store, slot)

    def outlook(self, Slot slot not None):
        """Its queue's average share of late, or None, and its expected run time, or None."""
        cdef Queue queue = slot.binding.queue
        cdef bint compared = self.settings.half_life and queue.parent is not None
        return (
            team_of(queue).usage(&queue.node, self.now(), 0) if compared else None,
            self.guess(slot, queue) if self.settings.short_first else None,
        )

    def note_checkpoint(self, Slot slot not None, double time):
        self.checkpoints[slot] = max(time, self.checkpoints.get(slot, time))

    def check_invariants(self, list nodes not None):
        """Recompute what each team holds and has waiting. O(workloads x depth); for tests."""
        cdef Slot slot
        cdef QuotaNode node
        cdef Team team
        cdef Charge* charge
        cdef int32_t i
        held, waiting = {node: Counter() for node in nodes}, {node: set() for node in nodes}
        for slot in self.store.table.all_slots():
            if is_queued(slot):
                waiting[slot.binding.queue].add(slot.index)
            node = slot.admission.home if slot.admission is not None and self.settings.half_life else None
            while node is not None:
                for i in range(slot.admission.holding.n_charges):
                    charge = &slot.admission.holding.charges[i]
                    held[node][<str>charge.account.resource] += <object>charge.amount
                node = node.parent
        for node in nodes:
            team = Team() if node.team is None else node.team
            tallied = Counter({team.resources[i]: <object>team.tallies[i].held for i in range(team.n_tallies)})
            assert tallied == held[node], f"{node.name}: is thought to hold {tallied}, not {held[node]}"
            assert all([0 <= team.tallies[i].average < INFINITY for i in range(team.n_tallies)]), node.name
            assert {team.seniors.entries[i].item for i in range(team.seniors.size)} == waiting[node], node.name
            assert heap_is_valid(&team.seniors, &self.index), f"{node.name}: seniors out of order"
            assert not waiting[node] or self.settings.patience == INFINITY or node in self.busy, f"{node.name}: idle"
            assert not (team.heads.size or team.seated or team.granted), f"{node.name}: a cycle was not cleared"
        assert all([slot.admission is not None for slot in self.checkpoints]), "a checkpoint of no run"
