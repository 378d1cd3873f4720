# The slot table: from a key to everything that the scheduler knows about a workload.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t

from shunter._kernels.base.heap cimport Entry, Heap, HeapIndex
from shunter._kernels.base.keys cimport KeyTable
from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.order cimport Arrival, queue_key, standing_key
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.shapes cimport Shape
from shunter._kernels.state.usage cimport LocalUsage


cdef enum:
    # For the improvement limit-rematches.
    MAX_CONTESTABLE_ROUNDS = 2
    MAX_BORROWING_ROUNDS = 3
    MAX_ROUNDS = 16


cdef enum Phase:
    # lifecycle.pyx says what each means, and is the only module that changes one.
    NEW
    HELD
    DELAYED
    WAITING
    CHOSEN
    RESERVED
    RUNNING
    GROWING
    STOPPING
    GONE
    N_PHASES


cdef enum Readiness:
    NEVER_READY      # in this run
    READY
    NO_LONGER_READY


cdef class QueueBinding:
    # Where a queue name leads: through the LocalQueue of a namespace or, without one, straight to a ClusterQueue.
    cdef readonly object namespace
    cdef readonly str name
    cdef public Queue queue          # None while the LocalQueue is missing
    cdef public bint open            # its workloads may wait in `queue`
    cdef public bint barred          # the queue's selector doesn't match the namespace
    cdef bint stopped                # by the LocalQueue's stop policy
    cdef bint draining
    cdef LocalUsage usage            # None without a LocalQueue, or without usage sharing
    cdef bint is_lane                # `queue` is usage-based, so its workloads wait apart from other bindings',
    cdef Heap contenders             # in these classes
    cdef int32_t rank                # by usage among the lanes, highest first
    cdef int32_t first               # list of its slots, through SlotTable.links; -1 if none


cdef class EquivalenceClass:
    # The waiting workloads of one queue, kind of shape and priority. They are parked and woken
    # together by swapping the roles of the two heaps.
    cdef Heap heaps[2]
    cdef int active_side
    cdef Heap* contenders  # its queue's, or its lane's
    cdef int32_t index    # in the ClassTable; -1 once it is gone
    cdef Shape shape
    cdef int32_t priority
    cdef bint barred      # by namespace, so wake-ups pass it by
    cdef bint hopeless    # one of them did not fit, so newcomers are parked until the next wake-up
    cdef bint listed      # in Queue.parked_classes
    cdef bint watched     # by the Watchlist, so wake-ups pass it by


cdef class Moment:
    # Shared by the workloads that entered a queue between two cycles; the later cycle supplies the time.
    cdef double time


cdef class Progress:
    # Where a workload's flavor search goes on.
    cdef bytes tried          # int32 (n_needs,): the last flavor tried, or -1 to start at the first
    cdef int64_t generation   # of the queue, then
    cdef int64_t cycle
    cdef int32_t steps        # since the search stood at the first flavors
    cdef bint had_fit         # or may have by now, in a flavor that those steps have passed over


cdef class EvictionRound:
    # The evictions that one head asked for in one cycle, kept so that they can be undone.
    cdef Slot preemptor
    cdef Queue queue
    cdef Slot earlier_sticky
    cdef int64_t cycle
    cdef int32_t standing  # victims whose eviction has not failed


cdef class Supervision:
    # What checks, timers and usage sharing need to know of a workload. Its dicts are replaced, never changed.
    cdef readonly dict checks              # name -> state, of those that it needs; or None
    cdef readonly dict selectors           # check -> pod set -> the node selector that the check has added; or None
    cdef readonly double retry_at          # the end of the delay that a check has asked for, or infinite
    cdef bint unplaced                     # it is reserved, and has no nodes yet
    cdef readonly bint was_reserved        # when it was evicted
    cdef readonly double started_at        # in this run; infinite before
    cdef readonly double run_seconds       # of earlier runs
    cdef double time_limit                 # or infinite
    cdef Readiness readiness
    cdef readonly double ready_changed_at
    cdef readonly int32_t timeouts         # evictions for not being ready, since it was last inactive
    cdef readonly bint backoff             # Details.not_before is the end of a backoff
    cdef readonly bint drained             # by its ClusterQueue, so it stays out until that resumes
    cdef readonly bint requeued            # the time of an eviction stands in for its arrival,
    cdef Arrival first_arrival             # which was this
    cdef readonly str deactivated          # the cause, if the scheduler did it
    cdef Admission forfeited               # what it held, once it is stopping without its quota
    cdef LocalUsage usage                  # in which the next two are counted
    cdef double live
    cdef double penalty


cdef class Details:
    # What few workloads have.
    cdef Supervision supervision
    cdef Progress progress
    cdef object reclaimed       # pods that are done, by pod set
    cdef double not_before
    cdef tuple failed_hosts
    cdef str eviction_reason    # while it is stopping
    cdef EvictionRound round    # that it is a victim of
    cdef Admission claim        # the room that is kept for it while its victims stop
    cdef int64_t claim_sure_at  # see Claims.nominate_lazily
    cdef bint had_claim         # when it was admitted
    cdef Admission superseded   # by the present admission, should that fail
    cdef Slot old_slice         # whose admission that was, if not its own
    cdef tuple repaired_hosts   # likewise
    cdef bint unannounced       # came in running, so deleting it wakes nobody, as in Kueue
    cdef int32_t rounds         # how often it has evicted, claimed or revoked a claim
    cdef int64_t rounds_at      # while Store.outside_changes had this value


cdef class Slot:
    cdef readonly str key
    cdef object spec                     # its Workload or, for a row, one that is like it
    cdef str uid
    cdef readonly Shape shape
    cdef readonly QueueBinding binding   # None while it is the Intake's newcomer
    cdef readonly Admission admission    # while it holds quota
    cdef EquivalenceClass equivalents    # while WAITING or GROWING
    cdef Details details                 # or None
    cdef Moment entered                  # None if it has waited since its creation
    cdef Arrival arrival
    cdef double runtime                  # estimated; infinite if unknown
    cdef int64_t admitted_in             # the cycle
    cdef int32_t index                   # -1 once it is gone
    cdef readonly int32_t priority
    cdef uint8_t phase
    cdef uint8_t side                    # which of its class's heaps it is in
    cdef uint8_t held                    # by its own spec: deactivated, gated or lacking its priority class
    cdef uint8_t was_sticky              # when it was admitted
    cdef uint8_t is_slice                # elastic, or replaces another workload
    cdef uint8_t resizing                # runs, and has asked to grow
    cdef uint8_t timed                   # is among the Timers
    cdef uint8_t is_row                  # came from columns; its Workload is made when it is asked for


cdef struct Link:
    int32_t previous
    int32_t next


cdef class SlotTable:
    cdef KeyTable keys         # lacks those that the Intake is about to remove
    cdef list slots            # by index; None where free
    cdef Link* links           # (n_slots,), the binding's list, or the free list
    cdef HeapIndex index       # positions in the classes' heaps
    cdef int32_t links_capacity
    cdef int32_t positions_capacity
    cdef int32_t first_free

    cdef Slot find(self, str key)
    cdef int32_t index_of(self, object key) except -1
    cdef list all_slots(self)
    cdef int add(self, Slot slot) except -1
    cdef int remove(self, Slot slot) except -1
    cdef void join(self, Slot slot, QueueBinding binding) noexcept
    cdef void leave(self, Slot slot) noexcept


cdef inline Details details_of(Slot slot):
    if slot.details is None:
        slot.details = Details.__new__(Details)
    return slot.details


cdef inline Supervision supervision_of(Slot slot):
    return None if slot.details is None else slot.details.supervision


cdef inline bint is_supervised(Slot slot) noexcept:
    return slot.details is not None and slot.details.supervision is not None


cdef inline Supervision supervise(Slot slot):
    if details_of(slot).supervision is None:
        slot.details.supervision = Supervision.__new__(Supervision)
        if slot.admission is not None:
            slot.details.supervision.started_at = slot.admission.holding.admitted_at
    return slot.details.supervision


cdef inline bint has_started(Supervision supervision) noexcept:
    return supervision.started_at < INFINITY


cdef inline int32_t rounds_of(Slot slot, int64_t outside_changes) noexcept:
    return slot.details.rounds if slot.details is not None and slot.details.rounds_at == outside_changes else 0


cdef inline int set_rounds(Slot slot, int64_t outside_changes, int32_t rounds) except -1:
    details_of(slot).rounds = min(rounds, MAX_ROUNDS)
    slot.details.rounds_at = outside_changes
    return 0


cdef inline Heap* active_heap(EquivalenceClass equivalents) noexcept:
    return &equivalents.heaps[equivalents.active_side]


cdef inline Heap* parked_heap(EquivalenceClass group) noexcept:
    return &group.heaps[1 - group.active_side]


cdef inline bint is_plain(Slot slot) noexcept:
    """Whether all that there is to know of it is in the slot and its admission's charges."""
    return slot.details is None and (slot.admission is None or slot.admission.layout is None)


cdef inline void set_shape(Slot slot, Shape shape) noexcept:
    shape.users += 1
    if slot.shape is not None:
        slot.shape.users -= 1
    slot.shape = shape


cdef inline bint is_queued(Slot slot) noexcept:
    return slot.phase == WAITING or slot.phase == GROWING


cdef inline bint is_running(Slot slot) noexcept:
    return slot.phase == RUNNING or slot.phase == GROWING


cdef inline bint is_holding(Slot slot) noexcept:
    """Whether it has quota, and has not been evicted."""
    return slot.phase == RESERVED or is_running(slot)


cdef inline bint is_active(Slot slot) noexcept:
    return slot.equivalents is not None and slot.side == slot.equivalents.active_side


cdef inline bint waits_in(Slot slot, Queue queue) noexcept:
    return slot is not None and is_queued(slot) and slot.binding.queue is queue


cdef inline Entry key_in_queue(Slot slot) noexcept:
    if slot.arrival.standing:
        return standing_key(slot.priority, &slot.arrival, slot.index)
    return queue_key(slot.priority, &slot.arrival, slot.index)


cdef inline Entry key_among_heads(Slot slot) noexcept:
    """Between queues Kueue leaves a tie to chance, so the order of submission settles it."""
    cdef Entry key = queue_key(slot.priority, &slot.arrival, slot.index)
    key.minor = slot.arrival.order
    return key


cdef bint tie_precedes(void* table, int32_t item, int32_t other) noexcept
