"""The workload state machine; see ledger.pxd."""

cimport cython
from cpython.object cimport PyObject
from libc.math cimport INFINITY

from shunter._kernels.admissions cimport new_eviction
from shunter._kernels.fields cimport WorkloadFields, field, workload_fields
from shunter._kernels.pending cimport ACTIVE, AS_ITS_CLASS, PARKED
from shunter._kernels.queues cimport Queue
from shunter._kernels.quota cimport charge_all, count_running
from shunter._kernels.running cimport Holding, roster_add, roster_remove, roster_slots
from shunter._kernels.workloads cimport IN_CLASS, NOWHERE, details_of, is_active

from shunter.errors import StateError

cdef WorkloadFields at = workload_fields()


cdef void set_shape(Slot slot, Shape shape) noexcept:
    shape.users += 1
    if slot.shape is not None:
        slot.shape.users -= 1
    slot.shape = shape


cdef int tally(dict counts, str reason, int change) except -1:
    counts[reason] = max(counts.get(reason, 0) + change, 0)
    return 0


cdef double wait_of(Slot slot, Admission admission) noexcept:
    return max(admission.holding.admitted_at - (slot.arrival.time if slot.entered is None else slot.entered.time), 0)


cdef str reason_to_stop(Slot slot):
    if not slot.workload.active:
        return "Deactivated"
    if slot.admission.home.draining:
        return "ClusterQueueStopped"
    return "LocalQueueStopped" if slot.route.draining else None


cdef Moment next_moment(Ledger ledger):
    if ledger.moment is None:
        ledger.moment = Moment.__new__(Moment)
    return ledger.moment


@cython.final
cdef class Ledger:
    def __cinit__(self, Rules rules, compile_shape):
        self.rules = rules
        self.tree = QuotaTree()
        self.table = SlotTable()
        self.pending = Pending(self.table, rules.park_slices_alone)
        self.shapes = ShapeTable(compile_shape)
        self.routes = {}
        self.limit_ranges = {}
        self.priorities = {}
        self.placed = {}
        self.claimants = {}
        self.repairs = {}
        self.suspects = {}
        self.trimmed = {}
        self.now = self.latest = -INFINITY

    cpdef Slot slot(self, object key):
        return <Slot>self.table.slots[self.table.index_of(key)]

    cpdef int touch(self) noexcept:
        """Note a change from outside."""
        self.epoch += 1
        self.calm += 1
        return 0

    cdef Route route_of(self, object workload):
        namespace, name = field(workload, at.namespace), field(workload, at.queue)
        by_name = self.routes.get(namespace)
        route = None if by_name is None else (<dict>by_name).get(name)
        if route is None:
            route = Route(namespace, name)
            self.bind_route(route)
            self.routes.setdefault(namespace, {})[name] = route
        return <Route>route

    cdef int forget_route(self, Route route) except -1:
        """Routes to nowhere are not kept, or ever-new misspelt names would add up."""
        if route.first < 0 and not route.open and route.name in self.routes.get(route.namespace, ()):
            del self.routes[route.namespace][route.name]
            if not self.routes[route.namespace]:
                del self.routes[route.namespace]
        return 0

    cdef int read_spec(self, Slot slot, object workload) except -1:
        priority = field(workload, at.priority)
        slot.held = field(workload, at.active) is False or field(workload, at.gate) is not None
        if priority is None:
            name = field(workload, at.priority_class)
            priority = 0 if name is None else self.priorities.get(name)
            slot.held |= priority is None
        if priority is not None:
            slot.priority = priority
        runtime = field(workload, at.max_runtime)
        slot.runtime = INFINITY if runtime is None else runtime
        slot.is_slice = field(workload, at.elastic) is True or field(workload, at.replaces) is not None
        slot.workload = workload
        return 0

    cdef Slot open_slot(self, object workload, object reclaimed):
        """The part of `new_slot` that may refuse a workload. The slot has no route yet."""
        cdef Slot slot = Slot.__new__(Slot)
        slot.key = field(workload, at.key)
        cdef Shape shape = self.shape_for(workload, reclaimed)
        self.read_spec(slot, workload)
        uid, created = field(workload, at.uid), field(workload, at.created)
        slot.uid = slot.key if uid is None else uid
        slot.arrival.order = self.next_order
        slot.arrival.dated = created is not None
        slot.arrival.time = self.latest if created is None else created
        if created is None:
            slot.entered = next_moment(self)
        if reclaimed is not None:
            details_of(slot).reclaimed = reclaimed
        self.table.add(slot)
        set_shape(slot, shape)
        self.latest = max(self.latest, slot.arrival.time)
        self.next_order += 1
        self.touch()
        return slot

    cdef Slot new_slot(self, object workload, object reclaimed):
        """Enter a workload in the table, neither waiting nor running yet."""
        cdef Route route = self.route_of(workload)
        cdef Slot slot = self.open_slot(workload, reclaimed)
        self.table.join(slot, route)
        return slot

    cpdef Shape shape_for(self, object workload, object reclaimed):
        limit_ranges = self.limit_ranges.get(field(workload, at.namespace), ()) if self.limit_ranges else ()
        return self.shapes.find(<tuple?>field(workload, at.pod_sets), limit_ranges, reclaimed)

    def in_order(self):
        return sorted(self.table.all_slots(), key=submission_order)

    def running_in(self, Queue queue not None):
        return [self.table.slots[index] for index in roster_slots(&queue.roster)]

    def revise(self, Slot slot not None, workload, reclaimed):
        self.update(slot, workload, reclaimed)

    cdef int update(self, Slot slot, object workload, object reclaimed) except -1:
        cdef Route old_route = slot.route
        cdef bint moved = workload.queue != old_route.name or workload.namespace != old_route.namespace
        if slot.admission is not None:
            check_running_update(slot, workload, moved)
        cdef Shape shape = self.shape_for(workload, reclaimed)
        cdef Route route = self.route_of(workload) if moved else old_route
        cdef Shape old_shape = slot.shape
        cdef int old_priority = slot.priority
        cdef Entering entering = ACTIVE if is_active(slot) and not moved else AS_ITS_CLASS
        cdef bint was_parked = slot.place == IN_CLASS and not is_active(slot)
        self.read_spec(slot, workload)
        if slot.held or moved:
            self.dequeue(slot)
        else:
            self.pending.leave(slot)
        if moved:
            self.table.leave(slot)
            self.table.join(slot, route)
            self.forget_route(old_route)
        set_shape(slot, shape)
        if reclaimed is not None:
            details_of(slot).reclaimed = reclaimed
        if shape is old_shape and slot.priority == old_priority and not moved:
            entering = PARKED if was_parked else entering
        else:
            self.touch()
            if slot.details is not None:
                self.drop_claim(slot)
                if shape.kind != old_shape.kind or shape.names != old_shape.names or slot.priority != old_priority:
                    slot.details.progress = None
        if slot.admission is not None:
            self.update_running(slot, old_priority)
        elif slot.held and route.queue is not None:
            self.pending.wake(route.queue)
        if slot.admission is None or slot.resizing:
            self.enqueue(slot, entering)
        self.epoch += 1
        return 0

    cdef int update_running(self, Slot slot, int old_priority) except -1:
        cdef Admission old = self.let_go(slot)
        cdef list counts = slot.shape.counts
        cdef bint shrunk = any([count < old.counts[i] for i, count in enumerate(counts)])
        self.hold(slot, old.scaled(counts) if shrunk else old, False)
        if shrunk or slot.priority != old_priority:
            self.pending.wake(old.home)
        if reason_to_stop(slot) is not None:
            self.suspects[slot.key] = slot
        return 0

    def reroute(self, Route route not None, Queue queue, bint open, bint barred, bint draining):
        """Change where a route leads, moving its workloads. O(their number), if anything differs."""
        cdef Slot slot
        cdef bint moved = queue is not route.queue or open != route.open
        if moved or barred != route.barred:
            slots = [(slot, moved or is_active(slot)) for slot in self.table.on_route(route)]
            for slot, _ in slots:
                if moved:
                    self.dequeue(slot)
                else:
                    self.pending.leave(slot)
            route.queue, route.open, route.barred = queue, open, barred
            for slot, active in slots:
                if slot.admission is None or slot.resizing:
                    self.enqueue(slot, ACTIVE if active else PARKED)
        if draining and not route.draining:
            self.suspect(self.table.on_route(route))
        route.draining = draining
        self.forget_route(route)

    def set_limit_ranges(self, str namespace not None, tuple limit_ranges not None):
        """O(the namespace's workloads)."""
        cdef Slot slot
        self.limit_ranges[namespace] = limit_ranges
        if not limit_ranges:
            del self.limit_ranges[namespace]
        for route in self.routes.get(namespace, {}).values():
            for slot in self.table.on_route(route):
                self.update(slot, slot.workload, slot.reclaimed)

    def suspect(self, list slots not None):
        """Have the next cycle evict those of these that run and have a reason to stop."""
        cdef Slot slot
        for slot in slots:
            if slot.admission is not None:
                self.suspects[slot.key] = slot

    cdef int enqueue(self, Slot slot, Entering entering) except -1:
        """Let a workload that is in no queue wait, if it may."""
        if slot.held or not slot.route.open:
            return 0
        if slot.admission is not None and (
            slot.admission.holding.stopping or slot.admission.home is not slot.route.queue
        ):
            return 0
        if slot.details is not None:
            if slot.details.not_before > self.now:
                return self.pending.delay(slot)
            slot.details.not_before = -INFINITY
        return self.pending.enter(slot, entering)

    cdef int dequeue(self, Slot slot) except -1:
        """Take a workload out of its queue for good, with what it had earned there."""
        if slot.route.queue is not None and slot.route.queue.sticky == slot.index:
            slot.route.queue.sticky = -1
        if slot.details is not None:
            slot.details.progress = None
            self.drop_claim(slot)
        if slot.place != NOWHERE:
            self.pending.leave(slot)
        return 0

    cdef int remove(self, Slot slot, bint wake) except -1:
        self.dequeue(slot)
        cdef Queue queue = slot.route.queue if slot.admission is None else self.let_go(slot).home
        if wake and queue is not None:
            self.pending.wake(queue)
        if self.repairs or self.suspects or self.trimmed:
            for watched in (self.repairs, self.suspects, self.trimmed):
                watched.pop(slot.key, None)
        self.table.remove(slot)
        slot.shape.users -= 1
        slot.details = None
        if not slot.route.open:
            self.forget_route(slot.route)
        return self.touch()

    cdef void label(self, Slot slot, Admission admission) noexcept:
        """Copy what decides the eviction order."""
        admission.uid = slot.uid
        admission.holding.uid = <PyObject*>slot.uid
        admission.holding.priority = slot.priority
        admission.holding.arrival = slot.arrival
        admission.holding.slot = slot.index

    cdef int hold(self, Slot slot, Admission admission, bint charged) except -1:
        """Make a workload hold quota and nodes; `charged` says that the cycle has counted them already."""
        cdef Holding* holding = &admission.holding
        if not charged:
            if admission.layout is not None:
                self.placer.occupy(admission.layout)
            charge_all(holding.charges, holding.n_charges, 1)
        if admission.layout is not None:
            self.placed[admission.home] = None
        self.label(slot, admission)
        roster_add(&admission.home.roster, holding)
        count_running(&admission.home.node, 1)
        admission.home.n_stopping += holding.stopping
        admission.home.generation += 1
        slot.admission = admission
        return 0

    cdef Admission let_go(self, Slot slot):
        cdef Admission admission = slot.admission
        cdef Holding* holding = &admission.holding
        if admission.layout is not None:
            self.placer.vacate(admission.layout)
            if self.rules.wake_on_free_nodes:
                self.pending.wake(None)
        charge_all(holding.charges, holding.n_charges, -1)
        roster_remove(&admission.home.roster, holding)
        count_running(&admission.home.node, -1)
        if self.placed and not admission.home.node.n_running:
            self.placed.pop(admission.home, None)
        admission.home.n_stopping -= holding.stopping
        admission.home.generation += 1
        slot.admission = None
        return admission

    cdef int admit(self, Slot slot, Admission admission, bint charged, Admission old) except -1:
        """Start a workload, in place of `old` if that is not None. Its flavor search progress is kept for a retry."""
        cdef Queue queue = admission.home
        cdef Slot old_slice
        slot.was_sticky = queue.sticky == slot.index
        if slot.was_sticky:
            queue.sticky = -1
        self.pending.leave(slot)
        admission.holding.admitted_at = self.now
        if slot.details is not None:
            slot.details.unannounced = False
            slot.details.had_claim = slot.details.claim is not None
            self.drop_claim(slot)
            slot.details.superseded = slot.details.old_slice = slot.details.repaired_hosts = None
        if old is not None:
            details_of(slot).superseded = old
            if old is slot.admission:
                admission.revised = True
                admission.holding.admitted_at = old.holding.admitted_at
                self.let_go(slot)
                self.pending.wake(queue)
            else:
                slot.details.old_slice = old_slice = <Slot>self.table.slots[old.holding.slot]
                details = old_slice.details
                self.remove(old_slice, True)
                if details is not None:
                    details.superseded = details.old_slice = details.repaired_hosts = details.preemption = None
                old_slice.details = details
        if not admission.revised:
            queue.count_admission(wait_of(slot, admission), 1)
        slot.resizing = False
        slot.admitted_in = self.cycles
        self.epoch += 1
        return self.hold(slot, admission, charged)

    cdef int set_stopping(self, Slot slot, bint stopping) except -1:
        cdef Queue queue = slot.admission.home
        roster_remove(&queue.roster, &slot.admission.holding)
        slot.admission.holding.stopping = stopping
        roster_add(&queue.roster, &slot.admission.holding)
        queue.n_stopping += 1 if stopping else -1
        self.epoch += 1
        return 0

    cdef int evict(self, Slot slot, str reason, Preemption preemption) except -1:
        """Mark a running workload as stopping. It holds its quota until it is released."""
        details_of(slot).eviction_reason = reason
        slot.details.preemption = preemption
        self.dequeue(slot)
        if self.repairs:
            self.repairs.pop(slot.key, None)
        slot.admission.home.generation += 1
        tally(slot.admission.home.evicted_total, "Preempted" if preemption is not None else reason, 1)
        return self.set_stopping(slot, True)

    cdef int release(self, Slot slot) except -1:
        if slot.admission is None or not slot.admission.holding.stopping:
            raise StateError(f"workload {slot.key!r} is {slot.state}, not being evicted, so it can't be released")
        self.pending.wake(self.let_go(slot).home)
        details = slot.details
        details.preemption = details.superseded = details.old_slice = details.repaired_hosts = None
        details.eviction_reason = None
        details.failed_hosts = ()
        slot.resizing = False
        slot.entered = next_moment(self)
        self.epoch += 1
        return self.enqueue(slot, AS_ITS_CLASS)

    cdef int drop_claim(self, Slot slot) except -1:
        cdef Admission claim = slot.details.claim
        if claim is None:
            return 0
        slot.details.claim = None
        del self.claimants[slot.key]
        self.pending.wake(claim.home if claim.layout is None else None)
        self.epoch += 1
        return 0

    cdef int start_cycle(self, double now, Decisions decisions) except -1:
        """Move the clock, and do what was waiting for a cycle: wake-ups, timers, draining."""
        cdef Slot slot
        self.tree.refresh()
        self.now = now
        self.latest = max(self.latest, now)
        if self.moment is not None:
            self.moment.time = now
            self.moment = None
        self.pending.apply_wakes()
        slot = self.pending.next_due(now)
        while slot is not None:
            slot.details.not_before = -INFINITY
            self.pending.move(slot, ACTIVE)
            self.epoch += 1
            slot = self.pending.next_due(now)
        if self.suspects:
            for slot in sorted(self.suspects.values(), key=submission_order):
                reason = reason_to_stop(slot) if slot.state == "running" else None
                if reason is not None:
                    self.evict(slot, reason, None)
                    decisions.evicted.append(new_eviction(slot.key, None, reason))
            self.suspects.clear()
        if self.trimmed:
            decisions.admitted += [slot.admission for slot in self.trimmed.values() if slot.state == "running"]
            self.trimmed.clear()
        return 0


def submission_order(Slot slot):
    return slot.arrival.order


cdef int check_running_update(Slot slot, object workload, bint moved) except -1:
    if moved:
        raise StateError(f"workload {slot.key!r} is {slot.state}, so its queue can't change to {workload.queue!r}")
    if workload.pod_sets is slot.workload.pod_sets:
        return 0
    before, after = [[(pod_set.name, pod_set.requests) for pod_set in w.pod_sets] for w in (slot.workload, workload)]
    if before != after:
        raise StateError(
            f"workload {slot.key!r} is {slot.state}, so its pod sets can't change from {before} to {after}"
        )
    for old, new in zip(slot.workload.pod_sets, workload.pod_sets):
        if new.count > old.count and not slot.resizing:
            raise StateError(
                f"workload {slot.key!r} is {slot.state}, so {new.name!r} can grow to {new.count} only by `resize`"
            )
    return 0
