# One head's way through one cycle. Attempts are reused, so that a cycle allocates only its results.

from libc.stdint cimport int32_t, int64_t

from shunter._kernels.admissions cimport Admission
from shunter._kernels.buffers cimport reserve
from shunter._kernels.placer cimport Ask, Layout, Placer
from shunter._kernels.queues cimport Cover, Queue
from shunter._kernels.quota cimport Account, Charges, Node, charge_all
from shunter._kernels.running cimport Holding
from shunter._kernels.shapes cimport Shape
from shunter._kernels.workloads cimport Slot


cdef enum Mode:
    NO_FIT
    PREEMPT   # only if running workloads go; `victims` may be empty
    DEFERRED  # once the victims of earlier heads have gone
    FIT


cdef enum Outcome:
    UNDECIDED
    ADMITTED
    WAITING    # for victims to stop
    SKIPPED    # an earlier head took its room; it tries again
    POSTPONED  # not nominated, since it has lost a node and that comes first
    BLOCKED    # it doesn't fit, and may evict nobody
    INVALID    # by its namespace or its resources


cdef enum Cause:
    # In the order of PREEMPTION_REASONS.
    IN_QUEUE
    RECLAMATION
    FAIR_SHARING
    RECLAIM_WHILE_BORROWING


cdef struct Victim:
    Holding* holding
    Node* queue
    Cause cause


cdef struct Victims:
    Victim* items
    int32_t size
    int32_t capacity


cdef struct Pick:
    # The flavor of one need.
    Cover* cover      # NULL if the queue doesn't count the need
    Account* account  # NULL until chosen
    Account* pinned   # the only choice, while the attempt is pinned
    int32_t placer_id
    int32_t tried     # where the flavor search stopped, or -1 if at the end
    bint lacking      # victims have to free some


cdef class Attempt:
    cdef Slot slot
    cdef Queue queue
    cdef Shape shape
    cdef Placer placer
    cdef const int32_t* tried  # (n_needs,), the progress to go on from, or NULL
    cdef int64_t generation    # of the queue, when the cycle began
    cdef int32_t rounds        # Details.rounds, when the cycle began
    cdef bint pinned
    cdef bint counts_fixed     # at those of its claim
    cdef Admission old         # what it would replace, or None
    cdef bint keeps_nodes      # the pods of `old` stay where they are
    cdef bint repairing        # it runs, and needs a replacement for a failed node
    cdef Layout left_behind    # its pods there, which keep other heads of the cycle off a node that is still listed

    cdef int32_t* counts       # (n_parts,), pods
    cdef Pick* picks           # (n_needs,)
    cdef Ask* asks             # (n_asks,)
    cdef int32_t n_asks
    cdef Charges usage         # beyond what `old` holds
    cdef Layout layout
    cdef Victims victims
    cdef Mode mode
    cdef int32_t height        # of the subtree that it borrows from; 0 if it doesn't

    cdef Outcome outcome
    cdef bint reserved         # `usage` and `layout` are charged
    cdef int32_t capacities[3]

    cdef int begin(self, Slot slot, Queue queue, Placer placer) except -1
    cdef void end(self) noexcept
    cdef void pin(self) noexcept
    cdef object gang(self)
    cdef Layout place(self, bint empty)
    cdef int can_place(self, bint empty) except -1
    cdef object diagnose(self, bint empty)
    cdef int set_reserved(self, bint reserved) except -1
    cdef Admission admission(self)


cdef inline bint is_blocked(Attempt attempt) noexcept:
    return attempt.mode == NO_FIT or (attempt.mode == PREEMPT and not attempt.victims.size)


cdef inline int lift(Holding* holding, Placer placer) except -1:
    """Take a running workload's usage away for a trial; its nodes too, unless `placer` is None."""
    holding.lifted += 1
    if holding.lifted == 1:
        charge_all(holding.charges, holding.n_charges, -1)
        if holding.layout != NULL and placer is not None:
            placer.vacate(<Layout>holding.layout)
    return 0


cdef inline int lower(Holding* holding, Placer placer) except -1:
    """Undo `lift`."""
    holding.lifted -= 1
    if holding.lifted == 0:
        charge_all(holding.charges, holding.n_charges, 1)
        if holding.layout != NULL and placer is not None:
            placer.occupy(<Layout>holding.layout)
    return 0


cdef inline int add_victim(Victims* victims, Victim victim) except -1:
    reserve(&victims.items, &victims.capacity, victims.size + 1, sizeof(Victim))
    victims.items[victims.size] = victim
    victims.size += 1
    return 0
