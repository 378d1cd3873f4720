"""See controllers.pxd."""

from libc.math cimport INFINITY, ldexp

from msgspec.structs import replace

from shunter._kernels.state cimport lifecycle
from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.running cimport running_add, running_remove
from shunter._kernels.state.supervision cimport (
    checks_are_ready, follow, lacks_nodes, limit_deadline, ready_deadline, sync_checks,
)
from shunter._kernels.state.waiting cimport ACTIVE, AS_ITS_CLASS
from shunter._kernels.state.workloads cimport (
    NEVER_READY, NO_LONGER_READY, READY, RESERVED, STOPPING, Supervision, is_holding, is_running,
    is_supervised, supervise, supervision_of,
)

from shunter._kernels.state.workloads import submission_order


cdef int tell(Store store, Slot slot, str what, str why) except -1:
    (<dict>store.news.setdefault(slot.key, {}))[what] = why
    return 0


cdef int announce(Store store, Decisions decisions) except -1:
    """Report what has happened since the last cycle."""
    cdef Slot slot
    cdef Admission admission
    for key, news in store.news.items():
        slot = store.slot(key)
        if "admitted" in news and slot.admission is not None:
            store.shrunk.pop(key, None)
            admission = supervise(slot).forfeited or slot.admission
            decisions.admitted.append(admission.marked(False))
        if "evicted" in news:
            decisions.add_eviction(key, slot.index, None, news["evicted"])
        if "deactivated" in news:
            decisions.deactivated[key] = news["deactivated"]
        if "unreserved" in news:
            decisions.unreserved[key] = news["unreserved"]
    store.news.clear()
    for slot in store.shrunk.values():
        if is_running(slot):
            decisions.admitted.append(slot.admission.marked(True))
    store.shrunk.clear()
    return 0


cdef int advance(Store store, double now) except -1:
    """Move the clock. Each timer on the way acts at its own time. It never goes back."""
    now = max(now, store.now)
    if store.timers.alarm <= now:
        store.timers.alarm = INFINITY
        store.waiting.wake(None)
    while store.timers.heap.size and store.timers.earliest() <= now:
        store.set_time(max(store.timers.earliest(), store.now))
        fire(store, <Slot>store.table.slots[store.timers.heap.entries.item])
    return store.set_time(now)


cdef int fire(Store store, Slot slot) except -1:
    cdef Supervision supervision = supervision_of(slot)
    cdef double due = store.timers.earliest()
    if slot.admission is None:
        return lifecycle.end_delay(store, slot, AS_ITS_CLASS if supervision and supervision.backoff else ACTIVE)
    store.touch()
    if supervision.retry_at < INFINITY:
        supervision.retry_at = INFINITY
        follow(store, slot)
        return review(store, slot, False)
    cdef bint out_of_time = limit_deadline(supervision) <= due
    if ready_deadline(store, supervision) <= due:
        if supervision.timeouts >= store.readiness.backoff_limit:
            return deactivate(store, slot, "RequeuingLimitExceeded")
        time_out(store, slot, due)
    return deactivate(store, slot, "MaximumExecutionTimeExceeded") if out_of_time else 0


cdef int stop(Store store, Slot slot, str reason) except -1:
    news = store.news.pop(slot.key, {})  # which an eviction that is told in another way would drop
    lifecycle.evict(store, slot, reason, None)
    store.news[slot.key] = news
    return tell(store, slot, "evicted", reason)


cdef int time_out(Store store, Slot slot, double due) except -1:
    """Its pods were not ready in time."""
    cdef Supervision supervision = slot.details.supervision
    cdef double wait = min(ldexp(store.readiness.backoff_base, supervision.timeouts), store.readiness.backoff_max)
    if store.readiness.order_by_eviction:
        lifecycle.send_back(store, slot, due)
    stop(store, slot, "PodsReadyTimeout")
    supervision.timeouts = min(supervision.timeouts + 1, 2**31 - 2)
    slot.details.not_before, supervision.backoff = due + wait, True
    return 0


cdef int deactivate(Store store, Slot slot, str cause) except -1:
    slot.spec, slot.held = replace(slot.workload, active=False), True
    slot.details.supervision.deactivated = cause
    if cause == "MaximumExecutionTimeExceeded":
        slot.details.supervision.run_seconds = 0
    tell(store, slot, "deactivated", cause)
    return review(store, slot, True)


cdef int review(Store store, Slot slot, bint in_cycle) except -1:
    """Do whatever a workload's state calls for, after any change to it or to its queues.

    Without `Config.controllers`, a workload is deactivated or drained only `in_cycle`.
    """
    cdef Supervision supervision = supervision_of(slot)
    cdef bint acts = in_cycle or store.rules.controllers
    if supervision is not None and slot.spec.active:
        supervision.deactivated = None
    if is_holding(slot) and acts and not slot.spec.active:
        stop(store, slot, lifecycle.reason_to_stop(slot))
    if is_holding(slot) and (supervision is not None or slot.admission.home.supervised):
        supervision = supervise(slot)
        review_checks(store, slot, in_cycle)
    if is_running(slot) and acts and lifecycle.reason_to_stop(slot) is not None:
        stop(store, slot, lifecycle.reason_to_stop(slot))
    if slot.phase == STOPPING and store.rules.controllers and not (slot.spec.active or store.rules.no_overcommit):
        lifecycle.forfeit(store, slot)
    if supervision is not None:
        review_holds(store, slot, in_cycle)
        review_backoff(store, slot)
        follow(store, slot)
    return lifecycle.watch(store, slot)


cdef int review_checks(Store store, Slot slot, bint in_cycle) except -1:
    cdef Supervision supervision = slot.details.supervision
    if supervision.started_at == INFINITY and slot.phase != RESERVED and in_cycle:
        supervision.started_at = store.now  # It came running, and didn't say since when.
    sync_checks(slot, slot.admission)
    states = supervision.checks.values() if supervision.checks else ()
    if "Rejected" in states:
        return deactivate(store, slot, "AdmissionCheck")
    if "Retry" not in states:
        supervision.retry_at = INFINITY
    elif supervision.retry_at == INFINITY or store.rules.evict_on_retry:
        lifecycle.send_back(store, slot, store.clock())
        return stop(store, slot, "AdmissionCheck")
    if slot.phase != RESERVED or not slot.admission.home.exists:
        return 0
    supervision.unplaced = lacks_nodes(slot.admission)
    if checks_are_ready(supervision) and slot.spec.active and not (supervision.unplaced or slot.details.failed_hosts):
        lifecycle.start(store, slot, slot.admission)
        tell(store, slot, "admitted", "")
    return 0


cdef int review_holds(Store store, Slot slot, bint in_cycle) except -1:
    """A workload that has not started gives its quota back when its queue is stopped or, by the next cycle, missing.

    With the improvement no-overcommit, one that the host has been told to stop waits for its release all the same.
    """
    cdef Supervision supervision = slot.details.supervision
    cdef bint never_started = slot.phase == STOPPING and supervision.was_reserved and store.rules.controllers
    if slot.phase != RESERVED and (store.rules.no_overcommit or not never_started):
        return 0
    cdef Queue home = slot.admission.home
    if home.stopped or (in_cycle and not home.exists):
        tell(store, slot, "unreserved", "ClusterQueueStopped")
    elif slot.binding.stopped or (in_cycle and not slot.binding.open):
        tell(store, slot, "unreserved", "LocalQueueStopped")
    else:
        return 0
    return lifecycle.unreserve(store, slot)


cdef int review_backoff(Store store, Slot slot) except -1:
    """Deactivation ends a backoff, and a ClusterQueue that resumes takes back those that it drained."""
    cdef Supervision supervision = slot.details.supervision
    if not slot.spec.active:
        supervision.timeouts = 0
        if supervision.backoff:
            slot.details.not_before, supervision.backoff = -INFINITY, False
    if slot.admission is None:
        sync_checks(slot, None)
        if supervision.drained and not (slot.binding.queue is not None and slot.binding.queue.stopped):
            supervision.drained = False
            lifecycle.step_out(store, slot)
            lifecycle.enqueue(store, slot, AS_ITS_CLASS)
    return 0


def review_all(Store store not None, list slots not None):
    for slot in sorted(slots, key=submission_order):
        review(store, <Slot?>slot, False)


def review_queue(Store store not None, Queue queue not None, list bindings not None):
    """Its checks or its stop policy have changed. O(its workloads)."""
    cdef Slot slot
    waiting = [slot for binding in bindings for slot in store.table.bound_to(binding) if is_supervised(slot)]
    review_all(store, list({*waiting, *store.running_in(queue)}))


def report_check(Store store not None, Slot slot not None, str check, str state, double now, double delay, selectors):
    """An answer that comes too late, or for a check that the workload doesn't need, changes nothing but the clock."""
    advance(store, now)
    cdef Supervision supervision = supervision_of(slot)
    if not (is_holding(slot) and supervision is not None and supervision.checks and check in supervision.checks):
        return
    supervision.checks = {**supervision.checks, check: state}
    others = {name: each for name, each in (supervision.selectors or {}).items() if name != check}
    supervision.selectors = {**others, check: selectors} if selectors else others
    slot.admission.home.generation += 1
    if state == "Retry" and delay > 0:
        end = store.now + delay
        supervision.retry_at = end if supervision.retry_at == INFINITY else max(supervision.retry_at, end)
    store.touch()
    review(store, slot, False)


def report_ready(Store store not None, Slot slot not None, double now, bint ready):
    advance(store, now)
    if slot.admission is None:
        return
    cdef Supervision supervision = supervise(slot)
    if ready != (supervision.readiness == READY) and (ready or supervision.readiness != NEVER_READY):
        supervision.readiness, supervision.ready_changed_at = READY if ready else NO_LONGER_READY, store.now
        slot.admission.home.generation += 1
        store.changes += 1
    follow(store, slot)


cdef int rank_by_usage(Store store) except -1:
    """Put the workloads of LocalQueues that have used more first in eviction order. O(LocalQueues) if none moves."""
    cdef Queue queue
    cdef QueueBinding binding
    for queue in store.usage_based:
        usages = [store.waiting.usage_of(binding) for binding in queue.lanes]
        # No usage is always rank 0, which a workload also has once its LocalQueue leads elsewhere.
        ranks = {usage: -rank for rank, usage in enumerate(sorted({0, *usages}))}
        for binding, usage in zip(queue.lanes, usages):
            set_rank(store, binding, ranks[usage])
    return 0


cdef int set_rank(Store store, QueueBinding binding, int rank) except -1:
    cdef Slot slot
    if binding.rank != rank:
        binding.rank = rank
        for slot in store.table.bound_to(binding):
            if slot.admission is not None:
                running_remove(&slot.admission.home.running, &slot.admission.holding)
                lifecycle.label(slot, slot.admission)
                running_add(&slot.admission.home.running, &slot.admission.holding)
    return 0


def running_in(Store store not None, Queue queue not None):
    """In eviction order."""
    rank_by_usage(store)
    return store.running_in(queue)
