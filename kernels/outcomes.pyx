"""See outcomes.pxd."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int32_t

from shunter._kernels.admissions cimport Admission, new_eviction
from shunter._kernels.attempts cimport ADMITTED, BLOCKED, INVALID, POSTPONED, WAITING
from shunter._kernels.claims cimport stake_claim
from shunter._kernels.ledger cimport tally
from shunter._kernels.pending cimport PARKED
from shunter._kernels.queues cimport BEST_EFFORT, STRICT, Queue
from shunter._kernels.workloads cimport MAX_ROUNDS, NOWHERE, Preemption, Progress, Slot, details_of, set_rounds

from shunter._kernels.attempts import PREEMPTION_REASONS

cdef tuple reasons = PREEMPTION_REASONS

# With several pod sets, Kueue's flavor search can go round without ever standing at the first flavor for all of them.
cdef int32_t MAX_SEARCH_STEPS = 256


cdef int recall_progress(Ledger ledger, Attempt attempt) except -1:
    """Let the flavor search go on where it stopped, unless that was some cycles ago and the queue has changed."""
    cdef Progress progress = attempt.slot.details.progress
    if progress is None:
        return 0
    if ledger.cycles - progress.cycle > 1 and attempt.queue.generation > progress.generation:
        attempt.slot.details.progress = None
    else:
        attempt.tried = <const int32_t*>PyBytes_AS_STRING(progress.tried)
    return 0


cdef bint record_progress(Ledger ledger, Attempt attempt) except -1:
    """Remember where the flavor search stopped, and say whether flavors are left."""
    cdef int32_t i, n_needs = attempt.shape.n_needs
    cdef bint flavors_left = False
    for i in range(n_needs):
        flavors_left |= attempt.picks[i].tried >= 0
    if not flavors_left:
        if attempt.slot.details is not None:
            attempt.slot.details.progress = None
        return False
    cdef Progress progress = Progress.__new__(Progress)
    progress.tried = PyBytes_FromStringAndSize(NULL, n_needs * sizeof(int32_t))
    for i in range(n_needs):
        (<int32_t*>PyBytes_AS_STRING(progress.tried))[i] = attempt.picks[i].tried
    progress.generation = attempt.generation
    progress.cycle = ledger.cycles
    cdef Progress earlier = details_of(attempt.slot).progress
    progress.steps = 0 if earlier is None else min(earlier.steps + 1, MAX_SEARCH_STEPS)
    progress.had_fit = attempt.outcome != BLOCKED or (earlier is not None and earlier.had_fit)
    attempt.slot.details.progress = progress
    return True


cdef bint search_goes_on(Ledger ledger, Queue queue, bint resumed, bint flavors_left) noexcept:
    """Whether the head has flavors to try that it has not tried since anything last changed."""
    if queue.search_epoch != ledger.heads_epoch:
        queue.search_epoch, queue.search_steps, queue.search_starts = ledger.heads_epoch, 0, not resumed
    queue.search_steps = min(queue.search_steps + 1, MAX_SEARCH_STEPS)
    queue.search_starts = min(queue.search_starts + (not flavors_left), 2)
    return queue.search_starts < 2 and queue.search_steps < MAX_SEARCH_STEPS


cdef bint has_gone_round(Attempt attempt) noexcept:
    """The improvement end-flavor-search: each pod set has had time to try every flavor."""
    return attempt.slot.details.progress.steps >= min(
        len(attempt.queue.flavors) * attempt.shape.n_parts, MAX_SEARCH_STEPS
    )


cdef int commit(Ledger ledger, Attempt attempt, Decisions decisions) except -1:
    cdef Slot slot = attempt.slot
    if attempt.outcome == ADMITTED:
        return commit_admission(ledger, attempt, decisions)
    if attempt.outcome == POSTPONED or slot.place == NOWHERE:
        return 0  # It was waiting to grow, and has just been repaired or evicted.
    if attempt.outcome == WAITING:
        return commit_waiting(ledger, attempt, decisions)
    if attempt.outcome == INVALID:
        if slot.details is not None:
            slot.details.progress = None
            ledger.drop_claim(slot)
        if slot.route.barred or attempt.queue.policy.strategy != STRICT:
            ledger.pending.move(slot, PARKED)
            ledger.epoch += 1
        return 0
    cdef bint resumed = slot.details is not None and slot.details.progress is not None
    cdef bint had_fit = resumed and slot.details.progress.had_fit
    cdef bint flavors_left = record_progress(ledger, attempt)
    if resumed or flavors_left:
        decisions.changed |= search_goes_on(ledger, attempt.queue, resumed, flavors_left)
    if attempt.outcome == BLOCKED:
        if slot.details is not None:
            ledger.drop_claim(slot)
        if ledger.rules.end_flavor_search:
            if flavors_left and has_gone_round(attempt):
                slot.details.progress, flavors_left = None, False
            flavors_left |= had_fit  # The flavors that it passed over are not known to be full.
        if attempt.queue.policy.strategy == BEST_EFFORT and not flavors_left:
            ledger.pending.park_class_of(slot)
            ledger.epoch += 1
    return 0


cdef int commit_admission(Ledger ledger, Attempt attempt, Decisions decisions) except -1:
    cdef Admission admission = attempt.admission()
    record_progress(ledger, attempt)
    if attempt.old is not None:
        attempt.set_reserved(False)
        if attempt.old is not attempt.slot.admission:
            decisions.replaced[attempt.old.key] = admission.key
    ledger.admit(attempt.slot, admission, attempt.reserved, attempt.old)
    attempt.reserved = False
    decisions.admitted.append(admission)
    return 0


cdef int commit_waiting(Ledger ledger, Attempt attempt, Decisions decisions) except -1:
    cdef Slot slot = attempt.slot
    cdef Queue queue = attempt.queue
    cdef Preemption preemption = None
    cdef Slot victim
    cdef int32_t i
    for i in range(attempt.victims.size):
        victim = <Slot>ledger.table.slots[attempt.victims.items[i].holding.slot]
        if victim.admission.holding.stopping:
            continue
        if preemption is None:
            preemption = Preemption.__new__(Preemption)
            preemption.preemptor, preemption.queue, preemption.cycle = slot, queue, ledger.cycles
            preemption.earlier_sticky = None if queue.sticky < 0 else ledger.table.slots[queue.sticky]
            preemption.standing = attempt.victims.size
        reason = <str>reasons[<int>attempt.victims.items[i].cause]
        ledger.evict(victim, reason, preemption)
        tally(queue.preemptions_total, reason, 1)
        decisions.preempted.append(new_eviction(victim.key, slot.key, reason))
    cdef int32_t sticky = -1 if queue.policy.strategy == STRICT else slot.index
    if queue.sticky != sticky:
        queue.sticky = sticky
        ledger.epoch += 1
    if slot.details is not None:
        slot.details.progress = None
    # Two claims can block each other, so even without evictions new ones have to come to an end.
    cdef bint has_claim = slot.details is not None and slot.details.claim is not None
    cdef bint claims = ledger.rules.hold_for_preemptor and (has_claim or attempt.rounds < MAX_ROUNDS)
    if (preemption is not None and ledger.rules.limit_rematches) or (claims and not has_claim):
        set_rounds(slot, ledger.calm, attempt.rounds + 1)
    if claims:
        stake_claim(ledger, slot, attempt.admission())
    return 0
