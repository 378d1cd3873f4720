"""Filling a new store from records.py's records. They may be forged, so all that memory safety needs is checked."""

from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int32_t

from array import array

from msgspec.structs import asdict

from shunter._kernels.cycle.cycle cimport Cycle
from shunter._kernels.cycle.watchlist cimport Watchlist
from shunter._kernels.quota.tree cimport QuotaNode
from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.lifecycle cimport adopt, enqueue, forget, stake_claim
from shunter._kernels.state.queues cimport Queue, Waits
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.supervision cimport follow
from shunter._kernels.state.waiting cimport ACTIVE, PARKED
from shunter._kernels.state.workloads cimport (
    DELAYED, NEVER_READY, NO_LONGER_READY, READY, Details, EquivalenceClass, EvictionRound, Moment, Progress, Slot,
    Supervision, details_of, is_queued, is_supervised, parked_heap, set_rounds, supervise, waits_in,
)

from shunter.model.frozen import FrozenMap


cdef int require(bint condition, str what) except -1:
    if not condition:
        raise ValueError(what)
    return 0


cdef double time_of(object value) except? -1:
    require(value is None or isfinite(value), "a time is not finite")
    return -INFINITY if value is None else value


cdef double amount_of(double value) except -1:
    require(0 <= value < INFINITY, "an amount is negative, or not finite")
    return value


cdef class Restorer:
    cdef Store store
    cdef Watchlist watchlist
    cdef list pod_sets
    cdef object queue_named
    cdef object build_admission
    cdef dict moments
    cdef dict models  # an Admission for each distinct thing held, to copy
    cdef list rounds
    cdef list slots

    def __cinit__(self, Cycle cycle not None, list pod_sets not None, queue_named, build_admission):
        self.store, self.watchlist = cycle.store, cycle.watchlist
        self.pod_sets = pod_sets
        self.queue_named = queue_named
        self.build_admission = build_admission
        self.moments = {}
        self.models = {}

    def restore(self, record, list workloads not None, dict cohorts not None, list orders, copier):
        """The store must have the configuration, and no workloads. A fork gives their `orders`, and a Copier."""
        cdef Store store = self.store
        cdef Slot slot
        cdef QuotaNode node
        require(len(workloads) == len(record.slots), "the numbers of workloads and of states differ")
        store.set_time(time_of(record.now))
        store.blocked = record.blocked
        store.cycles = record.cycles
        store.moment = Moment()
        queues = [self.queue_named(each.name) for each in record.queues]
        self.rounds = [EvictionRound() for _ in record.preemptions]
        if copier is not None:
            copier.copy()
        self.slots = []
        for workload, each, order in zip(workloads, record.slots, orders or range(len(workloads))):
            store.next_order = order
            self.slots.append(self.add_slot(workload, each))
        if copier is not None:
            copier.finish()
        for slot, each in zip(self.slots, record.slots):
            if each.details is not None:
                self.link_slot(slot, each.details)
        for round, each in zip(self.rounds, record.preemptions):
            self.fill_round(round, each)
        store.to_review = {key: store.slot(key) for key in record.suspects}
        store.shrunk = {key: store.slot(key) for key in record.trimmed}
        store.news = {store.slot(key).key: dict(news) for key, news in record.news.items()}
        store.latest = time_of(record.latest)
        for name, (consumed, sampled_at, live, penalties) in record.usage.items():
            require(store.meter is not None, "usage is kept without usage sharing")
            usage = store.meter.by_name[name]
            usage.consumed, usage.live, usage.penalties = amount_of(consumed), amount_of(live), amount_of(penalties)
            usage.sampled_at = time_of(sampled_at)

        store.waiting.forget_wakes()
        store.waiting.wake_everyone = record.wake_everyone
        for queue, each in zip(queues, record.queues):
            self.fill_queue(queue, each)
        for node, wakes in [*zip(queues, [each.wakes for each in record.queues]),
                            *[(cohorts[name], wakes) for name, wakes in record.cohort_wakes.items()]]:
            if wakes > 0:
                store.waiting.wake(node)
                node.wakes = wakes
        for slot, each in zip(self.slots, record.slots):
            if each.details is not None:
                set_rounds(slot, store.outside_changes, each.details.rounds)

    cdef tuple pod_sets_at(self, Py_ssize_t index):
        require(0 <= index < len(self.pod_sets), "pod sets are missing")
        return self.pod_sets[index]

    cdef Admission admission(self, str key, object record):
        if record is None:
            return None
        holds = (record.queue, record.pod_sets, record.parts)
        cdef Admission admission = self.models.get(holds)
        if admission is None:
            shape = self.store.shapes.find(self.pod_sets_at(record.pod_sets), (), None)
            held = [
                (each.count, each.usage, None if each.domains is None else dict(each.domains), dict(each.devices))
                for each in record.parts
            ]
            admission = self.models[holds] = self.build_admission(key, record.queue, shape, held)
        admission = admission.copy()
        if admission.layout is not None:  # Each has nodes of its own.
            del self.models[holds]
        admission.key = key
        admission.holding.admitted_at = time_of(record.at)
        admission.holding.stopping = record.stopping
        admission.revised, admission.delay = record.revised, amount_of(record.delay)
        return admission

    cdef Slot add_slot(self, object workload, object record):
        cdef Store store = self.store
        details, place, entered = record.details, record.place, record.entered
        require(place == "gone" or store.table.find(workload.key) is None, "a key occurs twice")
        cdef Slot slot = store.new_slot(
            workload, None if details is None or details.reclaimed is None else FrozenMap(details.reclaimed)
        )
        slot.arrival.dated, slot.arrival.standing = record.dated, record.standing
        if record.time is not None or not slot.arrival.dated:
            slot.arrival.time = time_of(record.time)
        if workload.priority is None:
            slot.priority = record.priority
        slot.uid = record.uid or slot.uid
        slot.entered = None if entered is None else store.moment if type(entered) is str else self.moment_at(entered)
        slot.admitted_in, slot.was_sticky, slot.resizing = record.admitted_in, record.was_sticky, record.resizing
        if details is not None:
            self.fill_details(slot, details_of(slot), details)
        if place == "gone":
            kept = slot.details
            forget(store, slot, False)
            slot.details = kept
            return slot
        cdef Admission admission = self.admission(slot.key, record.admission)
        require(admission is not None or not slot.resizing, "a workload grows without running")
        if admission is not None:
            require(admission.shape.n_sets == slot.shape.n_sets, "an admission has other pod sets than its workload")
            supervision = details and details.supervision
            adopt(store, slot, admission, supervision is not None and supervision.reserved)
        elif is_supervised(slot):
            follow(store, slot)
        require(
            not slot.failed_hosts or (admission is not None and admission.layout is not None), "a stray failed host"
        )
        enqueue(store, slot, PARKED if place == "parked" else ACTIVE)
        require((is_queued(slot) or slot.phase == DELAYED) == (place is not None), "a workload waits where it can't")
        return slot

    cdef Moment moment_at(self, object time):
        cdef Moment moment = self.moments.get(time)
        if moment is None:
            moment = self.moments[time] = Moment()
            moment.time = time_of(time)
        return moment

    cdef int fill_details(self, Slot slot, Details details, object record) except -1:
        details.not_before = time_of(record.not_before)
        details.failed_hosts = record.failed_hosts
        details.repaired_hosts = record.repaired_hosts
        details.eviction_reason = record.eviction_reason
        details.had_claim, details.unannounced = record.had_claim, record.unannounced
        if record.preemption is not None:
            require(record.preemption < len(self.rounds), "a preemption is missing")
            details.round = self.rounds[record.preemption]
        if record.supervision is not None:
            self.fill_supervision(slot, supervise(slot), record.supervision)
        if record.progress is not None:
            tried = array("i", [-1] * slot.shape.n_needs)
            for set_index, resource, position in record.progress.tried:
                need = slot.shape.need_of(set_index, resource) if set_index < slot.shape.n_sets else -1
                require(need >= 0 and position < 2**30, "flavor search progress doesn't suit its workload")
                tried[need] = position
            details.progress = Progress()
            details.progress.tried = tried.tobytes()
            details.progress.steps = min(record.progress.steps, 2**16)
            details.progress.had_fit = record.progress.had_fit
            details.progress.generation, details.progress.cycle = record.progress.generation, record.progress.cycle
        return 0

    cdef int fill_supervision(self, Slot slot, Supervision supervision, object record) except -1:
        supervision.was_reserved, supervision.unplaced = record.was_reserved, record.unplaced
        supervision.checks, supervision.selectors = record.checks, record.selectors
        supervision.retry_at = INFINITY if record.retry_at is None else time_of(record.retry_at)
        supervision.started_at = INFINITY if record.started_at is None else time_of(record.started_at)
        supervision.run_seconds, supervision.penalty = amount_of(record.run_seconds), amount_of(record.penalty)
        supervision.readiness = NEVER_READY if record.ready is None else READY if record.ready else NO_LONGER_READY
        supervision.ready_changed_at, supervision.timeouts = time_of(record.ready_changed_at), record.timeouts
        supervision.backoff, supervision.drained = record.backoff, record.drained
        supervision.deactivated, supervision.forfeited = record.deactivated, self.admission(slot.key, record.forfeited)
        if supervision.forfeited is not None:
            require(supervision.forfeited.shape.n_sets == slot.shape.n_sets, "a forfeited admission has other pod sets")
            supervision.forfeited.holding.stopping = True
        if record.first_arrival is not None:
            supervision.requeued, supervision.first_arrival = True, slot.arrival
            supervision.first_arrival.time = time_of(record.first_arrival[0])
            supervision.first_arrival.dated = record.first_arrival[1]
        return 0

    cdef int link_slot(self, Slot slot, object record) except -1:
        cdef Details details = slot.details
        cdef Slot owner = slot
        cdef int32_t i
        if record.old_slice is not None:
            require(record.old_slice < len(self.slots), "an old slice is missing")
            details.old_slice = owner = self.slots[record.old_slice]
            require(owner.index < 0, "an old slice still runs")
        details.superseded = self.admission(owner.key, record.superseded)
        if details.superseded is None:
            require(details.old_slice is None and details.repaired_hosts is None, "a superseded admission is missing")
        else:
            require(
                details.superseded.shape.n_sets == owner.shape.n_sets, "a superseded admission has other pod sets"
            )
            require(details.repaired_hosts is None or details.superseded.layout is not None, "a repair without nodes")
        cdef Admission claim = self.admission(slot.key, record.claim)
        if claim is not None:
            require(waits_in(slot, claim.home), "a claim is in another queue")
            require(
                claim.shape.names == slot.shape.names and claim.shape.n_sets == slot.shape.n_sets, "a stray claim"
            )
            for i in range(claim.holding.n_charges):
                require(claim.holding.charges[i].need >= 0, "a claim is for other resources")
            stake_claim(self.store, slot, claim)
        return 0

    cdef int fill_round(self, EvictionRound round, object record) except -1:
        round.queue = self.queue_named(record.queue)
        round.cycle, round.standing = record.cycle, record.standing
        round.preemptor = self.store.table.find(record.preemptor)
        round.earlier_sticky = self.store.table.find(record.earlier_sticky)
        return 0

    cdef int fill_queue(self, Queue queue, object record) except -1:
        cdef Store store = self.store
        cdef Slot slot
        cdef EquivalenceClass group
        queue.generation = record.generation - queue.node.root.outdated
        if record.sticky is not None:
            slot = store.slot(record.sticky)
            require(waits_in(slot, queue), "a sticky workload is in another queue")
            queue.sticky = slot.index
        for each in record.hopeless:
            pod_sets = self.pod_sets_at(each.pod_sets)
            done = {pod_set.name: pod_set.count - count for pod_set, count in zip(pod_sets, each.counts)}
            slot = Slot()
            slot.shape, slot.priority = store.shapes.find(pod_sets, (), FrozenMap(done)), each.priority
            group = store.waiting.find_class(queue, slot, None, True)
            group.hopeless = True
            store.waiting.put_to_sleep(queue, group)
            if each.watches is not None:
                require(self.watchlist is not None and not group.watched and parked_heap(group).size, "a stray watch")
                self.watchlist.watch(queue, group, each.watches)
        if record.search is not None:
            queue.search_began = store.changes
            queue.search_steps, queue.search_starts = min(record.search[0], 2**16), min(record.search[1], 2)
        queue.admission_waits.count, queue.admission_waits.seconds = record.admitted_total, record.wait_total
        if record.waits:
            queue.admission_waits.buckets = record.waits
        cdef Waits waits
        for what, each in record.late_waits.items():
            waits = asdict(each)
            queue.late_waits = {**(queue.late_waits or {}), what: waits}
        queue.evicted_total.update(record.evicted_total)
        queue.preemptions_total.update(record.preemptions_total)
        return 0
