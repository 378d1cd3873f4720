"""See supervision.pxd."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from shunter._kernels.state.usage cimport LocalUsage
from shunter._kernels.state.workloads cimport (
    DELAYED, GONE, HELD, NEVER_READY, NO_LONGER_READY, READY, RESERVED, has_started, is_holding, supervise,
)


cdef bint begin_run(Store store, Slot slot, Admission admission) except -1:
    """A workload gets quota. Returns whether it has to wait for checks or nodes."""
    cdef Supervision supervision = supervise(slot)
    if supervision.requeued:
        slot.arrival, supervision.requeued = supervision.first_arrival, False
    sync_checks(slot, admission)
    supervision.unplaced = bool(admission.home.provisioned) and lacks_nodes(admission)
    supervision.backoff = supervision.drained = False
    if store.meter is not None and admission.home.usage_based:
        set_penalty(slot, store.meter.penalty_for(slot.shape, admission.home))
    return supervision.unplaced or not checks_are_ready(supervision)


cdef int note_start(Store store, Slot slot) except -1:
    """A workload that holds quota may start. Its LocalQueue is sampled, and its penalty counts as consumed."""
    cdef Supervision supervision = slot.details.supervision
    supervision.started_at = slot.admission.at
    follow(store, slot)
    if supervision.usage is not None and slot.admission.home.usage_based:
        supervision.usage.sample(store.meter)
        supervision.usage.consumed += supervision.penalty
        set_penalty(slot, 0)
    return 0


cdef int end_run(Store store, Slot slot, bint ran) except -1:
    """A workload has let go of its quota. Unless it was only unreserved, it must pass every check again."""
    cdef Supervision supervision = slot.details.supervision
    if ran and has_started(supervision) and supervision.deactivated != "MaximumExecutionTimeExceeded":
        supervision.run_seconds += max(store.now - supervision.started_at, 0)
    if ran:
        supervision.checks = supervision.selectors = None
    sync_checks(slot, None)
    supervision.started_at = supervision.retry_at = INFINITY
    supervision.readiness, supervision.unplaced, supervision.forfeited = NEVER_READY, False, None
    return follow(store, slot)


cdef int sync_checks(Slot slot, Admission admission) except -1:
    """List the checks that its flavors need, keeping their answers. With no quota, keep those for every flavor."""
    cdef Supervision supervision = slot.details.supervision
    queue = slot.binding.queue if admission is None else admission.home
    if queue is None or not queue.exists or not (queue.checks or supervision.checks):
        return 0
    cdef dict states = supervision.checks or {}
    cdef int32_t i
    if admission is None:
        needed = [name for name, (_, everywhere) in queue.checks.items() if everywhere and name in states]
    else:
        used = {<str>admission.holding.charges[i].account.flavor for i in range(admission.holding.n_charges)}
        needed = [name for name, (flavors, _) in queue.checks.items() if flavors is None or used & flavors]
    supervision.checks = {name: states.get(name, "Pending") for name in needed}
    if supervision.selectors:
        supervision.selectors = {name: each for name, each in supervision.selectors.items() if name in ("", *needed)}
    return 0


cdef bint lacks_nodes(Admission admission) except -1:
    """Whether a pod set is on a flavor with a topology, and has not been placed."""
    cdef int32_t i
    for i in range(admission.shape.n_sets):
        if admission.counts[i] and admission.topology_flavor(i) is not None:
            if admission.layout is None or admission.layout.domains(i) is None:
                return True
    return False


cdef bint checks_are_ready(Supervision supervision) except -1:
    return all([state == "Ready" for state in supervision.checks.values()]) if supervision.checks else True


cdef int set_penalty(Slot slot, double penalty) except -1:
    cdef Supervision supervision = slot.details.supervision
    if supervision.usage is not None:
        supervision.usage.change_penalty(supervision.penalty, penalty)
    supervision.penalty = penalty
    return 0


cdef double ready_deadline(Store store, Supervision supervision) noexcept:
    if supervision.readiness == NEVER_READY:
        return supervision.started_at + store.readiness.timeout
    if supervision.readiness == NO_LONGER_READY:
        return supervision.ready_changed_at + store.readiness.recovery_timeout
    return INFINITY


cdef double limit_deadline(Supervision supervision) noexcept:
    return supervision.started_at + max(supervision.time_limit - supervision.run_seconds, 0)


cdef inline int list_if(dict listed, Slot slot, bint condition) except -1:
    if condition:
        listed[slot.key] = slot
    elif listed:
        listed.pop(slot.key, None)
    return 0


cdef int follow(Store store, Slot slot) except -1:
    """Bring up to date all that follows from a supervised workload's state: its timer, two lists, and its usage."""
    cdef Supervision supervision = slot.details.supervision
    cdef bint holds = slot.admission is not None and supervision.forfeited is None
    if is_holding(slot) and supervision.retry_at < INFINITY:
        store.timers.set(slot, supervision.retry_at)  # Kueue looks at nothing else meanwhile.
    elif is_holding(slot):
        store.timers.set(slot, min(ready_deadline(store, supervision), limit_deadline(supervision)))
    elif slot.phase == HELD and supervision.backoff and slot.details.not_before > -INFINITY:
        store.timers.set(slot, slot.details.not_before)
    elif slot.phase != DELAYED:
        store.timers.cancel(slot)
    list_if(store.unready, slot, store.readiness.block and holds and supervision.readiness != READY)
    list_if(store.to_place, slot, slot.phase == RESERVED and supervision.unplaced and checks_are_ready(supervision))
    if store.meter is None:
        return 0

    cdef LocalUsage usage = None if slot.phase == GONE else slot.binding.usage
    cdef double live = store.meter.held_by(slot.admission) if holds and has_started(supervision) else 0
    if usage is not supervision.usage and supervision.usage is not None:
        supervision.usage.change_live(store.meter, supervision.live, 0)
        set_penalty(slot, 0)
    if usage is not supervision.usage and usage is not None:
        usage.change_penalty(0, supervision.penalty)
        supervision.live = 0
    if usage is not None:
        usage.change_live(store.meter, supervision.live, live)
    supervision.usage, supervision.live = usage, live
    if slot.admission is None and supervision.penalty and not slot.spec.active:
        set_penalty(slot, 0)
    return 0
