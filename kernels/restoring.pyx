"""Filling a new ledger from the records of saved.py. They may be forged, so whatever memory safety needs is checked."""

from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int32_t

from array import array

from shunter._kernels.admissions cimport Admission
from shunter._kernels.claims cimport stake_claim
from shunter._kernels.ledger cimport Ledger
from shunter._kernels.pending cimport ACTIVE, PARKED
from shunter._kernels.queues cimport Queue
from shunter._kernels.quota cimport QuotaNode
from shunter._kernels.workloads cimport (
    IN_CLASS, NOWHERE, Details, Moment, Peers, Preemption, Progress, Slot, details_of, set_rounds,
)

from shunter.model.frozen import FrozenMap


cdef int require(bint condition, str what) except -1:
    if not condition:
        raise ValueError(what)
    return 0


cdef double time_of(object value) except? -1:
    require(value is None or isfinite(value), "a time is not finite")
    return -INFINITY if value is None else value


cdef class Restorer:
    cdef Ledger ledger
    cdef list pod_sets
    cdef object queue_named
    cdef object build_admission
    cdef dict moments
    cdef dict models  # an Admission for each distinct thing held, to copy
    cdef list preemptions
    cdef list slots

    def __cinit__(self, Ledger ledger not None, list pod_sets not None, queue_named, build_admission):
        self.ledger = ledger
        self.pod_sets = pod_sets
        self.queue_named = queue_named
        self.build_admission = build_admission
        self.moments = {}
        self.models = {}

    def restore(self, record, list workloads not None, dict cohorts not None):
        """The ledger must have the configuration, and no workloads."""
        cdef Ledger ledger = self.ledger
        cdef Slot slot
        cdef QuotaNode node
        require(len(workloads) == len(record.slots), "the numbers of workloads and of states differ")
        ledger.now = time_of(record.now)
        ledger.cycles = record.cycles
        ledger.moment = Moment()
        queues = [self.queue_named(each.name) for each in record.queues]
        self.preemptions = [Preemption() for _ in record.preemptions]
        self.slots = [self.add_slot(workload, each) for workload, each in zip(workloads, record.slots)]
        for slot, each in zip(self.slots, record.slots):
            if each.details is not None:
                self.link_slot(slot, each.details)
        for preemption, each in zip(self.preemptions, record.preemptions):
            self.fill_preemption(preemption, each)
        ledger.suspects.update({key: ledger.slot(key) for key in record.suspects})
        ledger.trimmed.update({key: ledger.slot(key) for key in record.trimmed})
        ledger.latest = time_of(record.latest)

        ledger.tree.refresh()
        ledger.pending.forget_wakes()
        ledger.pending.wake_everyone = record.wake_everyone
        for queue, each in zip(queues, record.queues):
            self.fill_queue(queue, each)
        for node, wakes in [*zip(queues, [each.wakes for each in record.queues]),
                            *[(cohorts[name], wakes) for name, wakes in record.cohort_wakes.items()]]:
            if wakes > 0:
                ledger.pending.wake(node)
                node.wakes = wakes
        for slot, each in zip(self.slots, record.slots):
            if each.details is not None:
                set_rounds(slot, ledger.calm, each.details.rounds)

    cdef tuple pod_sets_at(self, Py_ssize_t index):
        require(0 <= index < len(self.pod_sets), "pod sets are missing")
        return self.pod_sets[index]

    cdef Admission admission(self, str key, object record):
        if record is None:
            return None
        holds = (record.queue, record.pod_sets, record.parts)
        cdef Admission admission = self.models.get(holds)
        if admission is None:
            shape = self.ledger.shapes.find(self.pod_sets_at(record.pod_sets), (), None)
            parts = [(part.count, part.usage, part.domains and dict(part.domains)) for part in record.parts]
            admission = self.models[holds] = self.build_admission(key, record.queue, shape, parts)
        admission = admission.copy()
        admission.key = key
        admission.holding.admitted_at = time_of(record.at)
        admission.holding.stopping = record.stopping
        admission.revised = record.revised
        return admission

    cdef Slot add_slot(self, object workload, object record):
        cdef Ledger ledger = self.ledger
        details, place, entered = record.details, record.place, record.entered
        require(place == "gone" or ledger.table.find(workload.key) is None, "a key occurs twice")
        cdef Slot slot = ledger.new_slot(
            workload, None if details is None or details.reclaimed is None else FrozenMap(details.reclaimed)
        )
        slot.arrival.dated = record.dated
        if record.time is not None or not slot.arrival.dated:
            slot.arrival.time = time_of(record.time)
        if workload.priority is None:
            slot.priority = record.priority
        slot.uid = record.uid or slot.uid
        slot.entered = None if entered is None else ledger.moment if type(entered) is str else self.moment_at(entered)
        slot.admitted_in, slot.was_sticky, slot.resizing = record.admitted_in, record.was_sticky, record.resizing
        if details is not None:
            self.fill_details(slot, details_of(slot), details)
        if place == "gone":
            ledger.table.remove(slot)
            slot.shape.users -= 1
            return slot
        cdef Admission admission = self.admission(slot.key, record.admission)
        require(admission is not None or not slot.resizing, "a workload grows without running")
        if admission is not None:
            require(admission.shape.n_parts == slot.shape.n_parts, "an admission has other pod sets than its workload")
            ledger.hold(slot, admission, False)
            if admission.holding.stopping:
                details_of(slot)
            elif slot.failed_hosts:
                ledger.repairs[slot.key] = slot
        require(
            not slot.failed_hosts or (admission is not None and admission.layout is not None), "a stray failed host"
        )
        if admission is None or slot.resizing:
            ledger.enqueue(slot, PARKED if place == "parked" else ACTIVE)
        require((slot.place == NOWHERE) == (place is None), "a workload waits where it can't")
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
            require(record.preemption < len(self.preemptions), "a preemption is missing")
            details.preemption = self.preemptions[record.preemption]
        if record.progress is not None:
            tried = array("i", [-1] * slot.shape.n_needs)
            for part, resource, position in record.progress.tried:
                need = slot.shape.need_of(part, resource) if part < slot.shape.n_parts else -1
                require(need >= 0 and position < 2**30, "flavor search progress doesn't suit its workload")
                tried[need] = position
            details.progress = Progress()
            details.progress.tried = tried.tobytes()
            details.progress.steps = min(record.progress.steps, 2**16)
            details.progress.had_fit = record.progress.had_fit
            details.progress.generation, details.progress.cycle = record.progress.generation, record.progress.cycle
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
                details.superseded.shape.n_parts == owner.shape.n_parts, "a superseded admission has other pod sets"
            )
            require(details.repaired_hosts is None or details.superseded.layout is not None, "a repair without nodes")
        cdef Admission claim = self.admission(slot.key, record.claim)
        if claim is not None:
            require(slot.place == IN_CLASS and claim.home is slot.route.queue, "a claim is in another queue")
            require(
                claim.shape.names == slot.shape.names and claim.shape.n_parts == slot.shape.n_parts, "a stray claim"
            )
            for i in range(claim.holding.n_charges):
                require(claim.holding.charges[i].need >= 0, "a claim is for other resources")
            stake_claim(self.ledger, slot, claim)
        return 0

    cdef int fill_preemption(self, Preemption preemption, object record) except -1:
        preemption.queue = self.queue_named(record.queue)
        preemption.cycle, preemption.standing = record.cycle, record.standing
        preemption.preemptor = self.ledger.table.find(record.preemptor)
        preemption.earlier_sticky = self.ledger.table.find(record.earlier_sticky)
        return 0

    cdef int fill_queue(self, Queue queue, object record) except -1:
        cdef Ledger ledger = self.ledger
        cdef Slot slot
        cdef Peers peers
        queue.generation = record.generation
        if record.sticky is not None:
            slot = ledger.slot(record.sticky)
            require(slot.place != NOWHERE and slot.route.queue is queue, "a sticky workload is in another queue")
            queue.sticky = slot.index
        for each in record.hopeless:
            pod_sets = self.pod_sets_at(each.pod_sets)
            done = {pod_set.name: pod_set.count - count for pod_set, count in zip(pod_sets, each.counts)}
            slot = Slot()
            slot.shape, slot.priority = ledger.shapes.find(pod_sets, (), FrozenMap(done)), each.priority
            peers = ledger.pending.find_class(queue, slot, False, True)
            peers.hopeless = True
            ledger.pending.put_to_sleep(queue, peers)
        if record.search is not None:
            queue.search_epoch = ledger.epoch
            queue.search_steps, queue.search_starts = min(record.search[0], 2**16), min(record.search[1], 2)
        queue.admitted_total, queue.wait_total = record.admitted_total, record.wait_total
        if record.waits:
            queue.waits = record.waits
        queue.evicted_total.update(record.evicted_total)
        queue.preemptions_total.update(record.preemptions_total)
        return 0
