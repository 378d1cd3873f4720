# One head's way through one cycle. Attempts are reused, so that a cycle allocates only its results.

from libc.stdint cimport int32_t, int64_t

from shunter._kernels.base.buffers cimport reserve
from shunter._kernels.base.placer cimport Ask, Layout
from shunter._kernels.quota.tree cimport Account, Charges, TreeNode
from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.queues cimport Cover, Queue
from shunter._kernels.state.running cimport Holding
from shunter._kernels.state.shapes cimport Shape
from shunter._kernels.state.trial cimport Span, Trial, add_pods, add_usage, remove
from shunter._kernels.state.workloads cimport Slot


cdef enum Mode:
    NO_FIT
    PREEMPT   # only if running workloads go; `victims` may be empty
    DEFERRED  # once the victims of earlier heads have gone
    FIT


cdef enum Outlook:
    # What a nomination may count on.
    WITH_VICTIMS
    AS_IT_IS
    IF_EMPTY


cdef enum Outcome:
    UNDECIDED
    ADMITTED
    EVICTING   # it waits for victims to stop
    NOT_READY  # it fits, but admission is blocked until all that hold quota are ready
    SKIPPED    # an earlier head took its room; it tries again
    POSTPONED  # not nominated, since it has lost a node and that comes first, or has a booking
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
    TreeNode* queue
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
    cdef Trial trial
    cdef Slot slot
    cdef Queue queue
    cdef Shape shape
    cdef Outlook outlook
    cdef list notes            # obstacles met, while explaining; else None
    cdef const int32_t* tried  # (n_needs,), the progress to go on from, or NULL
    cdef int64_t generation    # of the queue, when the cycle began
    cdef int32_t rounds        # Details.rounds, when the cycle began
    cdef bint pinned
    cdef bint counts_fixed     # at those of its claim
    cdef bint unsearched       # it is sure to wait for victims that are stopping, so they have not been listed
    cdef Admission old         # what it would replace, or None
    cdef bint keeps_nodes      # the pods of `old` stay where they are
    cdef bint repairing        # it runs, and needs a replacement for a failed node
    cdef bint placing          # it holds quota, and needs only nodes
    cdef Layout held           # for either, the nodes that it has, which `layout` is to replace
    cdef Layout left_behind    # its pods on the failed node, which keep other heads off it if it is still listed

    cdef int32_t* counts       # (n_sets,), pods
    cdef Pick* picks           # (n_needs,)
    cdef Ask* asks             # (n_asks,)
    cdef int32_t n_asks
    cdef Charges usage         # beyond what `old` holds
    cdef Layout layout
    cdef Victims victims
    cdef Mode mode
    cdef int32_t height        # of the subtree that it borrows from; 0 if it doesn't

    cdef Outcome outcome
    cdef bint reserved         # `usage` and `layout` are charged for the rest of the cycle,
    cdef Span reservation      # by these steps of the trial
    cdef int32_t capacities[3]

    cdef int begin(self, Slot slot, Queue queue) except -1
    cdef int set_shape(self, Shape shape) except -1
    cdef void end(self) noexcept
    cdef void pin(self) noexcept
    cdef Layout place(self, bint empty)
    cdef int can_place(self, bint empty) except -1
    cdef object diagnose(self, bint empty)
    cdef int reserve(self) except -1
    cdef int unreserve(self) except -1
    cdef Admission admission(self)


cdef inline bint is_blocked(Attempt attempt) noexcept:
    return attempt.mode == NO_FIT or (attempt.mode == PREEMPT and not attempt.victims.size)


cdef inline int note(Attempt attempt, str kind, int32_t set_index, flavor, resource, detail) except -1:
    if attempt.notes is not None:
        attempt.notes.append((kind, set_index, flavor, resource, detail))
    return 0


cdef inline int add_nomination(Attempt attempt) except -1:
    """Try the head running as it was nominated."""
    add_pods(attempt.trial, attempt.layout, 1)
    if attempt.held is not None and attempt.layout is not None:
        add_pods(attempt.trial, attempt.left_behind, 1)
        add_pods(attempt.trial, attempt.held, -1)
    return add_usage(attempt.trial, attempt.usage.items, attempt.usage.size, 1)


cdef inline int remove_victims(Trial trial, Victims* victims) except -1:
    cdef int32_t i
    for i in range(victims.size):
        remove(trial, victims.items[i].holding, True)
    return 0


cdef inline int add_victim(Victims* victims, Victim victim) except -1:
    reserve(&victims.items, &victims.capacity, victims.size + 1, sizeof(Victim))
    victims.items[victims.size] = victim
    victims.size += 1
    return 0
