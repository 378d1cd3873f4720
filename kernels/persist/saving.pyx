"""The kernels' state as the records of records.py. restoring.pyx is the inverse."""

from cpython.bytes cimport PyBytes_AS_STRING
from libc.math cimport isfinite
from libc.stdint cimport INT64_MAX, int32_t

from shunter._kernels.cycle.cycle cimport Cycle
from shunter._kernels.cycle.watchlist cimport Watchlist
from shunter._kernels.quota.tree cimport Charge, QuotaNode, generation_of, least
from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.shapes cimport Need
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.workloads cimport (
    DELAYED, GONE, RESERVED, Details, EquivalenceClass, EvictionRound, Slot, Supervision, is_active, is_queued,
    is_plain, rounds_of,
)

from shunter._kernels.persist import records
from shunter._kernels.state.workloads import submission_order


def save(Cycle cycle not None, list queues not None, list cohorts not None, bint with_plain):
    """Return the SavedStore, its workloads and their numbers in the same order as its slots, and the pod sets.

    A fork leaves out the plain workloads, which copying.pyx sees to.
    """
    cdef Store store = cycle.store
    cdef Saver saver = Saver()
    cdef Slot slot
    cdef QuotaNode cohort
    store.waiting.gather_wakes()
    saver.store, saver.watchlist = store, cycle.watchlist
    slots = [slot for slot in store.table.slots if slot is not None and (with_plain or not is_plain(slot))]
    gone = [slot.details.old_slice for slot in slots if slot.details is not None and slot.details.old_slice is not None]
    slots = sorted(slots + gone, key=submission_order)
    if gone:
        saver.positions = {slot: position for position, slot in enumerate(slots)}
    record = records.SavedStore(
        known(store.now),
        known(store.latest),
        store.cycles,
        [saver.slot(slot) for slot in slots],
        [saver.queue(queue) for queue in queues],
        [saved_round(round) for round in saver.rounds],
        {cohort.name: cohort.wakes for cohort in cohorts if cohort.wakes},
        store.waiting.wake_everyone,
        sorted(store.to_review),
        list(store.shrunk),
        {key: dict(news) for key, news in store.news.items()},
        store.blocked,
        {
            name: (usage.consumed, known(usage.sampled_at), usage.live, usage.penalties)
            for name, usage in sorted(store.meter.by_name.items())
        } if store.meter is not None else {},
    )
    return record, [slot.workload for slot in slots], [slot.arrival.order for slot in slots], saver.pod_sets


cdef object known(double time):
    return time if isfinite(time) else None


cdef object place_of(Slot slot):
    if is_queued(slot) or slot.phase == DELAYED:
        return "active" if is_active(slot) else "parked"
    return "gone" if slot.phase == GONE else None


cdef object key_of(Slot slot):
    return None if slot is None or slot.index < 0 else slot.key


cdef object saved_round(EvictionRound round):
    return records.SavedRound(
        round.queue.name,
        round.cycle,
        round.standing,
        key_of(round.preemptor),
        key_of(round.earlier_sticky),
    )


cdef class Saver:
    cdef Store store
    cdef Watchlist watchlist
    # Each maps a thing to its number in a table.
    cdef dict pod_sets
    cdef dict rounds
    cdef dict positions
    cdef dict known_holdings

    def __cinit__(self):
        self.pod_sets = {}
        self.rounds = {}
        self.known_holdings = {}

    cdef object slot(self, Slot slot):
        workload = slot.workload
        created = workload.created
        entered = None
        if slot.entered is not None:
            entered = "next cycle" if slot.entered is self.store.moment else slot.entered.time
        return records.SavedSlot(
            place_of(slot),
            None if slot.arrival.dated and slot.arrival.time == created else known(slot.arrival.time),
            slot.arrival.dated,
            None if slot.uid == (workload.uid or slot.key) else slot.uid,
            entered,
            self.admission(slot.admission),
            0 if slot.admission is None else slot.admitted_in,
            bool(slot.was_sticky),
            bool(slot.resizing),
            slot.priority if workload.priority is None else 0,
            None if slot.details is None else self.details(slot, slot.details),
            slot.arrival.standing,
        )

    cdef object details(self, Slot slot, Details details):
        cdef const int32_t* tried
        cdef Need* needs = slot.shape.needs
        progress = None
        if details.progress is not None:
            tried = <const int32_t*>PyBytes_AS_STRING(details.progress.tried)
            progress = records.SavedProgress(
                [
                    (needs[i].set_index, <str>needs[i].resource, tried[i])
                    for i in range(slot.shape.n_needs) if tried[i] >= 0
                ],
                details.progress.generation,
                details.progress.cycle,
                details.progress.steps,
                details.progress.had_fit,
            )
        return records.SavedDetails(
            progress,
            None if details.reclaimed is None else dict(details.reclaimed),
            known(details.not_before),
            details.failed_hosts,
            details.eviction_reason,
            None if details.round is None else self.rounds.setdefault(
                details.round, len(self.rounds)
            ),
            self.admission(details.claim),
            details.had_claim,
            self.admission(details.superseded),
            None if details.old_slice is None else self.positions[details.old_slice],
            details.repaired_hosts,
            details.unannounced,
            rounds_of(slot, self.store.outside_changes),
            None if details.supervision is None else self.supervision(slot, details.supervision),
        )

    cdef object supervision(self, Slot slot, Supervision supervision):
        return records.SavedSupervision(
            slot.phase == RESERVED,
            supervision.was_reserved,
            supervision.checks or None,
            {
                check: {name: dict(selector) for name, selector in by_pod_set.items()}
                for check, by_pod_set in supervision.selectors.items()
            } if supervision.selectors else None,
            known(supervision.retry_at),
            supervision.unplaced,
            known(supervision.started_at),
            supervision.run_seconds,
            supervision.ready,
            supervision.ready_changed_at,
            supervision.timeouts,
            supervision.backoff,
            supervision.drained,
            (known(supervision.first_arrival.time), supervision.first_arrival.dated) if supervision.requeued else None,
            supervision.deactivated,
            self.admission(supervision.forfeited),
            supervision.penalty,
        )

    cdef object admission(self, Admission admission):
        if admission is None:
            return None
        # Most admissions hold the same as many others, and charges and counts are one block.
        cdef char* block = <char*>admission.holding.charges
        holds = (admission.layout, block[:<char*>(admission.counts + admission.shape.n_sets) - block])
        held = self.known_holdings.get(holds)
        if held is None:
            held = self.known_holdings[holds] = self.held_by(admission)
        return records.SavedAdmission(
            admission.home.name,
            self.pod_sets.setdefault(admission.shape.pod_sets, len(self.pod_sets)),
            held,
            admission.holding.admitted_at,
            admission.holding.stopping,
            admission.revised,
            admission.delay,
        )

    cdef tuple held_by(self, Admission admission):
        cdef Charge* charge
        cdef int32_t i
        usage = [[] for _ in admission.shape.pod_sets]
        for i in range(admission.holding.n_charges):
            charge = &admission.holding.charges[i]
            usage[charge.set_index].append(
                (<str>charge.account.flavor, <str>charge.account.resource, <long long>least(charge.amount, INT64_MAX))
            )
        held = []
        for i in range(admission.shape.n_sets):
            domains = None if admission.layout is None else admission.layout.domains(i)
            placed = None if domains is None else tuple(domains.items())
            devices = tuple(admission.layout.devices(i).items()) if placed and admission.shape.devices else ()
            held.append(records.SavedPodSet(admission.counts[i], tuple(usage[i]), placed, devices))
        return tuple(held)

    cdef object queue(self, Queue queue):
        cdef EquivalenceClass group
        hopeless = [
            records.SavedClass(
                self.pod_sets.setdefault(group.shape.pod_sets, len(self.pod_sets)),
                group.shape.counts,
                group.priority,
                self.watchlist.saved(group) if group.watched else None,
            )
            for group in self.store.waiting.classes.of_queue(queue)
            if group.hopeless
        ]
        cdef list buckets = queue.admission_waits.buckets
        return records.SavedQueue(
            queue.name,
            generation_of(queue),
            None if queue.sticky < 0 else key_of(self.store.table.slots[queue.sticky]),
            hopeless,
            (queue.search_steps, queue.search_starts) if queue.search_began == self.store.changes else None,
            queue.wakes,
            queue.admission_waits.count,
            queue.admission_waits.seconds,
            buckets if any(buckets) else [],
            dict(queue.evicted_total),
            dict(queue.preemptions_total),
            {what: records.SavedWaits(**waits) for what, waits in sorted((queue.late_waits or {}).items())},
        )
