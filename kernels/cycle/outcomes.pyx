"""See outcomes.pxd."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int32_t

from shunter._kernels.quota.tree cimport generation_of
from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.attempts cimport ADMITTED, BLOCKED, EVICTING, INVALID, NOT_READY, POSTPONED
from shunter._kernels.state.lifecycle cimport admit, drop_claim, evict, make_sticky, park, park_class, stake_claim
from shunter._kernels.state.queues cimport BEST_EFFORT, STRICT, Queue
from shunter._kernels.state.workloads cimport (
    MAX_ROUNDS, RESERVED, STOPPING, EvictionRound, Progress, details_of, is_queued, set_rounds,
)

from shunter._kernels.state.attempts import PREEMPTION_REASONS

cdef tuple reasons = PREEMPTION_REASONS

# With several pod sets, Kueue's flavor search can go round without ever standing at the first flavor for all of them.
cdef int32_t MAX_SEARCH_STEPS = 256


cdef int recall_progress(Store store, Attempt attempt) except -1:
    """Let the flavor search go on where it stopped, unless that was some cycles ago and the queue has changed."""
    cdef Progress progress = attempt.slot.details.progress
    if progress is None:
        return 0
    if store.cycles - progress.cycle > 1 and generation_of(attempt.queue) > progress.generation:
        attempt.slot.details.progress = None
    else:
        attempt.tried = <const int32_t*>PyBytes_AS_STRING(progress.tried)
    return 0


cdef inline bint may_have_missed_room(Attempt attempt) noexcept:
    """Whether the flavors that the search passed over in earlier cycles are not known to be full."""
    if attempt.slot.details is None or attempt.slot.details.progress is None:
        return False
    return attempt.slot.details.progress.had_fit or attempt.generation > attempt.slot.details.progress.generation


cdef bint record_progress(Store store, Attempt attempt) except -1:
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
    progress.cycle = store.cycles
    cdef Progress earlier = details_of(attempt.slot).progress
    progress.steps = 0 if earlier is None else min(earlier.steps + 1, MAX_SEARCH_STEPS)
    progress.had_fit = attempt.outcome != BLOCKED or may_have_missed_room(attempt)
    attempt.slot.details.progress = progress
    return True


cdef bint search_goes_on(Store store, Queue queue, bint resumed, bint flavors_left) noexcept:
    """Whether the head has flavors to try that it has not tried since anything last changed."""
    if queue.search_began != store.changes_at_heads:
        queue.search_began, queue.search_steps, queue.search_starts = store.changes_at_heads, 0, not resumed
    queue.search_steps = min(queue.search_steps + 1, MAX_SEARCH_STEPS)
    queue.search_starts = min(queue.search_starts + (not flavors_left), 2)
    return queue.search_starts < 2 and queue.search_steps < MAX_SEARCH_STEPS


cdef bint has_gone_round(Attempt attempt) noexcept:
    """The improvement end-flavor-search: each pod set has had time to try every flavor."""
    return attempt.slot.details.progress.steps >= min(
        len(attempt.queue.flavors) * attempt.shape.n_sets, MAX_SEARCH_STEPS
    )


cdef int commit(Store store, Attempt attempt, Decisions decisions) except -1:
    cdef Slot slot = attempt.slot
    if attempt.outcome == ADMITTED:
        return commit_admission(store, attempt, decisions)
    if attempt.outcome == POSTPONED or not is_queued(slot):
        return 0  # It was waiting to grow, and has just been repaired or evicted.
    if attempt.outcome == EVICTING:
        return commit_evictions(store, attempt, decisions)
    if attempt.outcome == INVALID:
        return commit_invalid(store, attempt)
    if attempt.outcome == NOT_READY:
        store.blocked = True
        if slot.details is not None:
            slot.details.progress = None
        return 0
    cdef bint resumed = slot.details is not None and slot.details.progress is not None
    cdef bint missed_room = may_have_missed_room(attempt)
    cdef bint flavors_left = record_progress(store, attempt)
    if resumed or flavors_left:
        decisions.changed |= search_goes_on(store, attempt.queue, resumed, flavors_left)
    if attempt.outcome == BLOCKED:
        drop_claim(store, slot)
        if store.rules.end_flavor_search:
            if flavors_left and has_gone_round(attempt):
                slot.details.progress, flavors_left = None, False
            flavors_left |= missed_room
        if attempt.queue.policy.strategy == BEST_EFFORT and not flavors_left:
            park_class(store, slot)
    return 0


cdef int commit_invalid(Store store, Attempt attempt) except -1:
    cdef Slot slot = attempt.slot
    drop_claim(store, slot)
    if slot.details is not None and slot.details.progress is not None:
        if not store.rules.end_flavor_search:
            return 0  # Kueue keeps it at the head for the flavors that it has left, though it never tries them.
        slot.details.progress = None
    return park(store, slot) if slot.binding.barred or attempt.queue.policy.strategy != STRICT else 0


cdef int commit_admission(Store store, Attempt attempt, Decisions decisions) except -1:
    cdef Admission admission = attempt.admission()
    cdef Slot replaced = None
    record_progress(store, attempt)
    if attempt.old is not None:
        attempt.unreserve()  # It was only for the difference.
        replaced = <Slot>store.table.slots[attempt.old.holding.slot]
        if replaced is not attempt.slot:
            decisions.replaced[replaced.key] = admission.key
    admit(store, attempt.slot, admission, attempt.reserved, replaced)
    if attempt.reserved:
        store.trial.keep(attempt.reservation)
    return report(attempt.slot, decisions)


cdef int report(Slot slot, Decisions decisions) except -1:
    (<list>decisions.reserved if slot.phase == RESERVED else decisions.admitted).append(slot.admission)
    return 0


cdef bint evict_victims(Store store, Attempt attempt, Decisions decisions) except -1:
    """Returns whether any was not stopping yet."""
    cdef Slot slot = attempt.slot
    cdef Queue queue = attempt.queue
    cdef EvictionRound round = None
    cdef Slot victim
    cdef int32_t i
    for i in range(attempt.victims.size):
        victim = <Slot>store.table.slots[attempt.victims.items[i].holding.slot]
        if victim.phase == STOPPING:
            continue
        if round is None:
            round = EvictionRound.__new__(EvictionRound)
            round.preemptor, round.queue, round.cycle = slot, queue, store.cycles
            round.earlier_sticky = None if queue.sticky < 0 else store.table.slots[queue.sticky]
            round.standing = attempt.victims.size
        reason = <str>reasons[<int>attempt.victims.items[i].cause]
        evict(store, victim, reason, round)
        decisions.add_eviction(victim.key, victim.index, slot.key, reason)
    return round is not None


cdef int commit_evictions(Store store, Attempt attempt, Decisions decisions) except -1:
    cdef Slot slot = attempt.slot
    cdef bint evicted = evict_victims(store, attempt, decisions)
    make_sticky(store, slot)
    if slot.details is not None:
        slot.details.progress = None
    # Two claims can block each other, so even without evictions new ones have to come to an end.
    cdef bint has_claim = slot.details is not None and slot.details.claim is not None
    cdef bint claims = store.rules.hold_for_preemptor and (has_claim or attempt.rounds < MAX_ROUNDS)
    if (evicted and store.rules.limit_rematches) or (claims and not has_claim):
        set_rounds(slot, store.outside_changes, attempt.rounds + 1)
    if claims and not attempt.unsearched:
        stake_claim(store, slot, attempt.admission())
    return 0
