"""The life cycle of a workload: the only module that changes its phase, its admission or its place in a queue.

Each function is one transition and does all of its bookkeeping: quota, nodes, heaps, claims, counters and wake-ups.
"""

from cpython.object cimport PyObject
from libc.math cimport INFINITY

from shunter._kernels.quota.tree cimport charge_all
from shunter._kernels.state.queues cimport STRICT, Queue, add_holder, count_wait, remove_holder
from shunter._kernels.state.running cimport Holding, running_add, running_remove
from shunter._kernels.state.supervision cimport begin_run, end_run, follow, note_start, set_penalty
from shunter._kernels.state.waiting cimport ACTIVE, AS_ITS_CLASS, PARKED
from shunter._kernels.state.workloads cimport (
    CHOSEN, DELAYED, GONE, GROWING, HELD, N_PHASES, NEW, RESERVED, RUNNING, STOPPING, WAITING, Details, Phase,
    QueueBinding, Supervision, details_of, is_active, is_holding, is_queued, is_supervised, set_shape, supervise,
    supervision_of, waits_in,
)

from shunter.errors import StateError

# Whether a WAITING or GROWING workload is active or parked is its class's business, so that a class moves in one step.
# NEW and CHOSEN last only within a call.
TRANSITIONS = {
    # phase     may become                                     holds
    NEW:        (HELD, RESERVED, RUNNING, STOPPING, GONE),     # nothing: it has just come, or come back
    HELD:       (DELAYED, WAITING, GONE),                      # nothing: it is inactive or gated, or has no queue
    DELAYED:    (HELD,),                                       # a timer, unless it waits for its queue to resume
    WAITING:    (HELD, CHOSEN),                                # a place in its queue, and perhaps a claim
    CHOSEN:     (RESERVED, RUNNING, WAITING, GROWING),         # its turn in the cycle that is under way
    RESERVED:   (RUNNING, STOPPING, NEW, GONE),                # quota, a place in eviction order, and perhaps nodes
    RUNNING:    (GROWING, STOPPING, NEW, GONE),                # those, and permission to start
    GROWING:    (RUNNING, CHOSEN),                             # all that RUNNING and WAITING do
    STOPPING:   (RESERVED, RUNNING, NEW, GONE),                # what it held when it was evicted, unless forfeited
    GONE:       (NEW,),                                        # nothing: a replaced slice returns if the next fails
}
NAMES = ("new", "held", "delayed", "waiting", "chosen", "reserved", "running", "growing", "stopping", "gone")

cdef unsigned int[N_PHASES] successors
for phase in TRANSITIONS:
    successors[phase] = sum([1 << successor for successor in TRANSITIONS[phase]])


cdef int refuse(Slot slot, str what) except -1:
    raise StateError(f"workload {slot.key!r} is {NAMES[slot.phase]}, so it can't {what}; this is a bug in shunter")


cdef inline int move(Slot slot, Phase phase) except -1:
    if not successors[slot.phase] >> <int>phase & 1:
        refuse(slot, f"become {NAMES[<int>phase]}")
    if slot.phase == RESERVED:
        slot.admission.home.n_reserved -= 1
    slot.phase = phase
    return 0


cdef inline int require_queued(Slot slot, str what) except -1:
    return 0 if is_queued(slot) else refuse(slot, what)


# Into, within and out of a queue.

cdef inline int join_queue(Store store, Slot slot, Entering entering) except -1:
    if store.observer is not None:
        entering = <Entering>store.observer.joining(slot, entering)
    return store.waiting.enter(slot, entering)


cdef inline int leave_queue(Store store, Slot slot) except -1:
    store.waiting.leave(slot)
    return 0 if store.observer is None else store.observer.left(slot)


cdef int enqueue(Store store, Slot slot, Entering entering) except -1:
    """Let a workload that is in no queue wait, if it may. One that runs waits only to grow."""
    if slot.phase == NEW:
        move(slot, HELD)
    if slot.held or not slot.binding.open:
        return follow(store, slot) if is_supervised(slot) else 0
    if slot.admission is not None:
        if not slot.resizing or slot.phase in (RESERVED, STOPPING) or slot.admission.home is not slot.binding.queue:
            return 0
        move(slot, GROWING)
        return join_queue(store, slot, entering)
    if slot.details is not None:
        if slot.details.not_before <= store.now:
            slot.details.not_before = -INFINITY
            store.timers.cancel(slot)
        if slot.details.not_before > -INFINITY or (is_supervised(slot) and slot.details.supervision.drained):
            move(slot, DELAYED)
            slot.binding.queue.delayed.add(slot.index)
            return store.timers.set(slot, slot.details.not_before) if slot.details.not_before > -INFINITY else 0
    move(slot, WAITING)
    return join_queue(store, slot, entering)


cdef int step_out(Store store, Slot slot) except -1:
    """Take a workload out of wherever it waits, for a moment: it stays sticky, and keeps its claim."""
    if slot.phase == DELAYED:
        move(slot, HELD)
        slot.binding.queue.delayed.remove(slot.index)
        store.timers.cancel(slot)
    elif is_queued(slot):
        move(slot, HELD if slot.phase == WAITING else RUNNING)
        leave_queue(store, slot)
    return 0


cdef int dequeue(Store store, Slot slot) except -1:
    """Take a workload out of its queue for good, with what it had earned there."""
    if slot.binding.queue is not None and slot.binding.queue.sticky == slot.index:
        slot.binding.queue.sticky = -1
    if slot.details is not None:
        slot.details.progress = None
        drop_claim(store, slot)
    return step_out(store, slot)


cdef int hold_back(Store store, Slot slot) except -1:
    """A workload is inactive or gated. If it held no quota, it may have been blocking others."""
    dequeue(store, slot)
    if slot.admission is None and slot.binding.queue is not None:
        store.waiting.wake(slot.binding.queue)
    return 0


cpdef int park(Store store, Slot slot) except -1:
    require_queued(slot, "be parked")
    store.changes += 1
    return store.waiting.move(slot, PARKED)


cdef int park_class(Store store, Slot slot) except -1:
    """Park a head that doesn't fit, and with it every workload that would not fit either."""
    require_queued(slot, "be parked")
    store.changes += 1
    return store.waiting.park_class_of(slot)


cdef int end_delay(Store store, Slot slot, Entering entering) except -1:
    step_out(store, slot)
    slot.details.not_before = -INFINITY
    store.changes += 1
    return enqueue(store, slot, entering)


cdef int make_sticky(Store store, Slot slot) except -1:
    """Keep a preemptor at the head while its victims stop. In a strict queue, order alone counts."""
    require_queued(slot, "wait for victims")
    cdef Queue queue = slot.binding.queue
    cdef int sticky = -1 if queue.policy.strategy == STRICT else slot.index
    store.changes += queue.sticky != sticky
    queue.sticky = sticky
    return 0


cdef int stake_claim(Store store, Slot slot, Admission claim) except -1:
    require_queued(slot, "claim room")
    store.changes += details_of(slot).claim is None
    store.gains += 1
    slot.details.claim = claim
    store.claimants[slot.key] = slot
    return 0


cdef int drop_claim(Store store, Slot slot) except -1:
    cdef Admission claim = None if slot.details is None else slot.details.claim
    if claim is not None:
        slot.details.claim = None
        del store.claimants[slot.key]
        store.waiting.wake(claim.home if claim.layout is None else None)
        store.changes += 1
    return 0


# Getting quota, and changing what is held.

cdef void label(Slot slot, Admission admission) noexcept:
    """Copy what decides the eviction order."""
    admission.uid = slot.uid
    admission.holding.uid = <PyObject*>slot.uid
    admission.holding.priority = slot.priority
    admission.holding.rank = slot.binding.rank if slot.binding.queue is admission.home else 0
    admission.holding.arrival = slot.arrival
    admission.holding.slot = slot.index


cdef inline int note_usage(Store store, Queue queue) except -1:
    if store.waiting.changed_queues is not None:
        store.waiting.changed_queues[queue] = None
    return 0


cdef int take_hold(Store store, Slot slot, Admission admission, bint charged) except -1:
    cdef Holding* holding = &admission.holding
    if not charged:
        if admission.layout is not None:
            store.trial.placer.occupy(admission.layout)
        charge_all(holding.charges, holding.n_charges, 1)
    if admission.layout is not None:
        store.placed[admission.home] = None
        admission.layout.owner = slot.index
    label(slot, admission)
    add_holder(admission.home, holding)
    admission.home.n_stopping += holding.stopping
    admission.home.generation += 1
    slot.admission = admission
    store.gains += 1
    note_usage(store, admission.home)
    if store.observer is not None:
        store.observer.holding(slot, admission, 1)
    return follow(store, slot) if is_supervised(slot) else 0


cdef Admission let_go(Store store, Slot slot):
    cdef Admission admission = slot.admission
    cdef Holding* holding = &admission.holding
    if admission.layout is not None:
        store.trial.placer.vacate(admission.layout)
        if store.rules.wake_on_free_nodes:
            store.waiting.wake(None)
    charge_all(holding.charges, holding.n_charges, -1)
    remove_holder(admission.home, holding)
    if store.placed and not admission.home.node.n_running:
        store.placed.pop(admission.home, None)
    admission.home.n_stopping -= holding.stopping
    if not (is_supervised(slot) and slot.details.supervision.forfeited not in (None, admission)):
        admission.home.generation += 1  # which a forfeit has counted already
    slot.admission = None
    note_usage(store, admission.home)
    if store.observer is not None:
        store.observer.holding(slot, admission, -1)
    return admission


cdef int count(Slot slot, Admission admission, int change) except -1:
    """Count how long a workload has waited to be reserved or admitted, or take that back."""
    cdef double entered = slot.arrival.time if slot.entered is None else slot.entered.time
    cdef double wait = max(admission.holding.admitted_at + admission.delay - entered, 0)
    if slot.phase == RESERVED:
        return admission.home.count_late("reservation", wait, change)
    count_wait(&admission.home.admission_waits, wait, change)
    if is_supervised(slot) and slot.details.supervision.was_reserved:
        admission.home.count_late("admission", wait, change)
        admission.home.count_late("checks", admission.delay, change)
    return 0


cdef inline void forget_predecessor(Details details) noexcept:
    details.superseded = details.old_slice = details.repaired_hosts = None


cdef int choose(Store store, Slot slot) except -1:
    """A head has won its turn, and makes way for the next."""
    move(slot, CHOSEN)
    return leave_queue(store, slot)


cdef int admit(Store store, Slot slot, Admission admission, bint charged, Slot replaced) except -1:
    """Give a workload quota, and start it unless it must wait for checks. `charged`: the cycle has counted its room.

    `replaced` is the slice that it takes over from, the workload itself if it grows, or None. The progress of its
    flavor search is kept, for a retry.
    """
    cdef Queue queue = admission.home
    cdef bint supervised = (queue.supervised or is_supervised(slot)) and replaced is not slot
    if slot.phase != CHOSEN:
        choose(store, slot)
    if supervised:
        supervise(slot).was_reserved = begin_run(store, slot, admission)
    move(slot, RESERVED if supervised and slot.details.supervision.was_reserved else RUNNING)
    queue.n_reserved += slot.phase == RESERVED
    slot.was_sticky = queue.sticky == slot.index
    if slot.was_sticky:
        queue.sticky = -1
    admission.holding.admitted_at = store.now
    if slot.details is not None:
        slot.details.unannounced = False
        slot.details.had_claim = slot.details.claim is not None
        drop_claim(store, slot)
        forget_predecessor(slot.details)
    if replaced is not None:
        supersede(store, slot, admission, replaced)
    if not admission.revised:
        count(slot, admission, 1)
    slot.resizing = False
    slot.admitted_in = store.cycles
    store.changes += 1
    take_hold(store, slot, admission, charged)
    return note_start(store, slot) if supervised and slot.phase == RUNNING else 0


cdef int start(Store store, Slot slot, Admission admission) except -1:
    """A reserved workload has passed its checks and has its nodes, as `admission` says."""
    if slot.phase != RESERVED:
        refuse(slot, "pass its checks")
    move(slot, RUNNING)
    admission = admission.copy()
    admission.revised, admission.delay = False, max(store.clock() - admission.holding.admitted_at, 0)
    slot.details.supervision.unplaced = False
    slot.details.repaired_hosts = None
    if slot.details.old_slice is None:
        slot.details.superseded = None
    count(slot, admission, 1)
    rehold(store, slot, admission)
    note_start(store, slot)
    store.changes += 1
    return enqueue(store, slot, ACTIVE)


cdef int rehold(Store store, Slot slot, Admission admission) except -1:
    """Swap admissions of which the new has all the room of the old, so that nobody has reason to try again."""
    cdef bint wake_everyone = store.waiting.wake_everyone
    let_go(store, slot)
    take_hold(store, slot, admission, False)
    store.waiting.wake_everyone = wake_everyone
    return 0


cdef int supersede(Store store, Slot slot, Admission admission, Slot replaced) except -1:
    """End what `admission` takes over from, and keep it in case the host can't carry that out."""
    cdef Details details = replaced.details
    details_of(slot).superseded = replaced.admission
    if replaced is slot:
        admission.revised = True
        admission.holding.admitted_at, admission.delay = slot.admission.holding.admitted_at, slot.admission.delay
        return store.waiting.wake(let_go(store, slot).home)
    slot.details.old_slice = replaced
    forget(store, replaced, True)
    if details is not None:
        forget_predecessor(details)
        details.round = None
    replaced.details = details
    return 0


cdef int adopt(Store store, Slot slot, Admission admission, bint reserved) except -1:
    """A new workload holds quota already."""
    move(slot, STOPPING if admission.holding.stopping else RESERVED if reserved else RUNNING)
    admission.home.n_reserved += slot.phase == RESERVED
    if admission.holding.stopping:
        details_of(slot)
    take_hold(store, slot, admission, False)
    return watch(store, slot)


cdef int amend(Store store, Slot slot, Admission admission, bint wake) except -1:
    """A workload goes on, on other terms or in another place in eviction order."""
    if slot.admission is None:
        refuse(slot, "change its admission")
    let_go(store, slot)
    take_hold(store, slot, admission, False)
    return store.waiting.wake(admission.home) if wake else 0


cdef int lose_host(Store store, Slot slot, str host) except -1:
    if host not in details_of(slot).failed_hosts:
        slot.details.failed_hosts += (host,)
    return watch(store, slot)


cdef int repair(Store store, Slot slot, Admission repaired) except -1:
    """The pods of its failed hosts have other nodes."""
    cdef Details details = slot.details
    del store.repairs[slot.key]
    if slot.phase != RESERVED:  # Else the host isn't told, so what can fail is still the reservation.
        details.superseded, details.old_slice, details.repaired_hosts = slot.admission, None, details.failed_hosts
        slot.admitted_in = store.cycles
    details.failed_hosts = ()
    store.changes += 1
    return amend(store, slot, repaired, False)


cdef str reason_to_stop(Slot slot):
    if not slot.spec.active:
        cause = slot.details.supervision.deactivated if is_supervised(slot) else None
        return "Deactivated" if cause is None else f"DeactivatedDueTo{cause}"
    if slot.admission.home.draining:
        return "ClusterQueueStopped"
    return "LocalQueueStopped" if slot.binding.draining else None


cdef int watch(Store store, Slot slot) except -1:
    """Have the next cycle see to a holder of quota that has lost a node, or its queue, or has a reason to stop."""
    if is_holding(slot):
        if slot.details is not None and slot.details.failed_hosts:
            store.repairs[slot.key] = slot
        if reason_to_stop(slot) is not None or (slot.phase == RESERVED and not slot.binding.open):
            store.to_review[slot.key] = slot
    return 0


# Giving it up.

cdef int tally(dict counts, str reason, int change) except -1:
    counts[reason] = max(counts.get(reason, 0) + change, 0)
    return 0


cdef int set_stopping(Store store, Slot slot, bint stopping) except -1:
    """Move a workload in eviction order, and count its eviction or take that back."""
    cdef Queue queue = slot.admission.home
    cdef Details details = slot.details
    cdef int change = 1 if stopping else -1
    running_remove(&queue.running, &slot.admission.holding)
    slot.admission.holding.stopping = stopping
    running_add(&queue.running, &slot.admission.holding)
    queue.n_stopping += change
    store.gains += not stopping
    store.changes += 1
    if details.round is not None:
        tally(details.round.queue.preemptions_total, details.eviction_reason, change)
    if details.eviction_reason is not None:  # which one that was adopted as stopping lacks
        tally(queue.evicted_total, details.eviction_reason if details.round is None else "Preempted", change)
    return 0


cdef int evict(Store store, Slot slot, str reason, EvictionRound round) except -1:
    """A workload must stop. It holds its quota until it is released. `round` is None but for a victim."""
    if not is_holding(slot):
        refuse(slot, "be evicted")
    dequeue(store, slot)
    if reason == "ClusterQueueStopped" and store.rules.controllers:
        supervise(slot).drained = True
    cdef Supervision supervision = supervision_of(slot)
    if supervision is not None:
        supervision.was_reserved = slot.phase == RESERVED
        if supervision.retry_at < INFINITY:  # The rest of the delay is spent without quota.
            slot.details.not_before, supervision.backoff = supervision.retry_at, True
        store.news.pop(slot.key, None)  # The host must not start it after all.
    move(slot, STOPPING)
    details_of(slot).eviction_reason = reason
    slot.details.round = round
    if store.repairs:
        store.repairs.pop(slot.key, None)
    slot.admission.home.generation += 1
    set_stopping(store, slot, True)
    return 0 if supervision is None else follow(store, slot)


cdef int send_back(Store store, Slot slot, double time) except -1:
    """Once this holder of quota waits again, it is to stand in line as if it had come at `time`."""
    cdef Supervision supervision = slot.details.supervision
    dequeue(store, slot)
    if not supervision.requeued:
        supervision.first_arrival, supervision.requeued = slot.arrival, True
    slot.arrival.time, slot.arrival.dated = time, True
    return rehold(store, slot, slot.admission)


cdef int forfeit(Store store, Slot slot) except -1:
    """A deactivated workload loses its quota and nodes before it has stopped."""
    cdef Admission held = slot.admission
    if supervise(slot).forfeited is None:
        slot.details.supervision.forfeited, slot.details.failed_hosts = held, ()
        store.changes += 1
        amend(store, slot, held.emptied(), True)
    return 0


cdef int unreserve(Store store, Slot slot) except -1:
    """A workload that never started waits again, with no need of a release."""
    return wait_again(store, slot, slot.phase == STOPPING)


cdef int release(Store store, Slot slot) except -1:
    """An evicted workload has stopped, and waits again."""
    if slot.phase != STOPPING:
        raise StateError(f"workload {slot.key!r} is {slot.state}, not being evicted, so it can't be released")
    if store.news and slot.key in store.news:
        store.news[slot.key] = {what: why for what, why in store.news[slot.key].items() if what == "deactivated"}
    slot.entered = store.next_moment()
    return wait_again(store, slot, True)


cdef int wait_again(Store store, Slot slot, bint evicted) except -1:
    move(slot, NEW)
    store.waiting.wake(let_go(store, slot).home)
    cdef Details details = slot.details
    forget_predecessor(details)
    details.round = details.eviction_reason = None
    details.failed_hosts = ()
    slot.resizing = False
    if details.supervision is not None:
        store.repairs.pop(slot.key, None)
        details.supervision.drained &= slot.binding.queue is not None and slot.binding.queue.stopped
        end_run(store, slot, evicted)
    store.changes += 1
    return enqueue(store, slot, AS_ITS_CLASS)


cdef int finish(Store store, Slot slot) except -1:
    """A workload has done its work."""
    if store.observer is not None:
        store.observer.finished(slot)
    return forget(store, slot, True)


cdef int forget(Store store, Slot slot, bint wake) except -1:
    """A workload has ended, in whatever phase."""
    dequeue(store, slot)
    move(slot, GONE)
    cdef Queue queue = slot.binding.queue if slot.admission is None else let_go(store, slot).home
    if wake and queue is not None:
        store.waiting.wake(queue)
    if is_supervised(slot):
        follow(store, slot)
    if store.repairs or store.to_review or store.shrunk or store.news:
        for watched in (store.repairs, store.to_review, store.shrunk, store.news):
            watched.pop(slot.key, None)
    if store.by_priority_class:
        store.index_priority_class(slot, -1)
    store.table.remove(slot)
    slot.shape.users -= 1
    slot.details = None
    if not slot.binding.open:
        store.forget_binding(slot.binding)
    return store.touch()


# What the host could not carry out. Each is an exact undo if no cycle has run since.

cdef int resume(Store store, Slot slot) except -1:
    """An evicted workload could not be stopped."""
    if slot.phase != STOPPING:
        refuse(slot, "resume")
    cdef Details details = slot.details
    cdef Supervision supervision = details.supervision
    move(slot, RESERVED if supervision is not None and supervision.was_reserved else RUNNING)
    slot.admission.home.n_reserved += slot.phase == RESERVED
    if supervision is not None:
        resume_supervised(store, slot)
    set_stopping(store, slot, False)
    if details.round is not None:
        if details.round.cycle == store.cycles:
            slot.admission.home.generation -= 1
        retry_preemptor(store, details.round)
    details.round = details.eviction_reason = None
    details.not_before = -INFINITY
    enqueue(store, slot, ACTIVE)
    watch(store, slot)
    return store.touch()


cdef int resume_supervised(Store store, Slot slot) except -1:
    """Whatever had it evicted still holds, so the next cycle or timer does that again."""
    cdef Supervision supervision = slot.details.supervision
    cdef Admission held = slot.admission if supervision.forfeited is None else supervision.forfeited
    supervision.timeouts -= slot.details.eviction_reason == "PodsReadyTimeout" and supervision.timeouts > 0
    supervision.backoff = supervision.drained = False
    supervision.forfeited = None
    if supervision.requeued:
        slot.arrival, supervision.requeued = supervision.first_arrival, False
    store.news.get(slot.key, {}).pop("evicted", None)
    store.to_review[slot.key] = slot
    return rehold(store, slot, held.scaled(slot.shape.counts))


cdef int retry_preemptor(Store store, EvictionRound round) except -1:
    """Kueue used to leave it parked until some unrelated event (its PR 7665)."""
    cdef Slot preemptor = round.preemptor
    round.standing -= 1
    if preemptor is None or not is_queued(preemptor):
        return 0
    if not round.standing and round.queue.sticky == preemptor.index:
        round.queue.sticky = round.earlier_sticky.index if waits_in(round.earlier_sticky, round.queue) else -1
    return 0 if is_active(preemptor) else store.waiting.move(preemptor, ACTIVE)


cdef int undo_repair(Store store, Slot slot) except -1:
    """Its pods could not be moved, so they still lack their hosts."""
    cdef Details details = slot.details
    amend(store, slot, details.superseded.scaled(slot.shape.counts), slot.admitted_in != store.cycles)
    details.failed_hosts = details.repaired_hosts + details.failed_hosts
    forget_predecessor(details)
    store.repairs.pop(slot.key, None)
    watch(store, slot)
    return store.touch()


cdef int revoke(Store store, Slot slot) except -1:
    """An admitted workload could not be started. The caller reinstates what it had replaced, and enqueues it."""
    step_out(store, slot)
    if not is_holding(slot):
        refuse(slot, "have failed to start")
    if not slot.admission.revised and slot.admitted_in >= 0:
        count(slot, slot.admission, -1)
    move(slot, NEW)
    cdef Admission failed = let_go(store, slot)
    if slot.admitted_in != store.cycles or failed.delay:
        store.waiting.wake(failed.home)  # Others may have been parked for its sake since.
    if is_supervised(slot):
        follow(store, slot)
        store.news.pop(slot.key, None)
    forget_predecessor(details_of(slot))
    slot.details.failed_hosts = ()
    slot.resizing = False
    store.repairs.pop(slot.key, None)
    return store.touch()


cdef int start_over(Store store, Slot slot) except -1:
    """A revoked workload has nothing to go back to."""
    if is_supervised(slot):
        slot.details.supervision.started_at = INFINITY
        set_penalty(slot, 0)
        end_run(store, slot, True)
    return 0


cdef int reinstate(Store store, Slot slot, Admission admission, bint at_once) except -1:
    """What a revoked admission had replaced holds again: a slice that is gone, or the workload's smaller self."""
    cdef QueueBinding binding
    if at_once:
        store.waiting.cancel_wake(admission.home)
    if slot.phase != GONE:
        slot.resizing = True
        return adopt(store, slot, admission, False)
    if store.table.find(slot.key) is not None:
        return 0  # Another workload has its key by now.
    binding, shape = store.binding_of(slot.spec), store.shape_for(slot.spec, slot.reclaimed)
    move(slot, NEW)
    store.table.add(slot)
    store.table.join(slot, binding)
    store.index_priority_class(slot, 1)
    slot.shape = None
    set_shape(slot, shape)
    adopt(store, slot, admission, is_supervised(slot) and slot.details.supervision.started_at == INFINITY)
    return enqueue(store, slot, ACTIVE)
