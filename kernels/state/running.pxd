# The workloads that hold quota in one queue, in the order that they would be evicted.

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint32_t

from shunter._kernels.quota.tree cimport Amount, Charge
from shunter._kernels.state.order cimport Arrival


cdef struct Holding:
    # Eviction order: stopping first, then lower rank, lower priority, later admission, lower uid.
    bint stopping
    int32_t rank        # of its LocalQueue by usage, where that counts; comparable only within a queue
    int32_t priority
    double admitted_at
    PyObject* uid
    Arrival arrival
    Charge* charges     # (n_charges,), one for each resource of each pod set
    int32_t n_charges
    int32_t slot
    PyObject* layout    # its nodes, or NULL
    # Trial state, which is clear between cycles.
    int32_t absent      # how often the trial has removed it; it is charged while this is zero
    bint taken          # an earlier head of the cycle counts on its going
    bint hidden         # no candidate for eviction
    bint is_claim       # room kept for a preemptor, rather than a running workload
    # Links within its RunningSet.
    bint filed          # in the ordered part
    uint32_t lot        # random treap priority
    Holding* left
    Holding* right
    Holding* previous
    Holding* next


cdef struct Total:
    # What the workloads of one priority hold of one flavor and resource.
    Amount amount
    int64_t pair
    int32_t priority


cdef struct RunningSet:
    # Most workloads end before anyone looks for a victim, so they are put in order only then.
    Holding* unfiled  # list of the newcomers
    Holding* first    # list in eviction order
    int32_t lowest    # no priority in it is lower
    Holding* root     # treap over that list, to find a newcomer's place
    Total* totals     # of that list, lowest priority first; none is zero
    int32_t n_totals
    int32_t capacity
    bint totals_lost  # for want of memory


cdef void file_newcomers(RunningSet* running) noexcept
cdef void unfile(RunningSet* running, Holding* holding) noexcept
cdef list running_slots(RunningSet* running)


cdef extern from "Python.h":
    int compare_text "PyUnicode_Compare" (PyObject* a, PyObject* b)  # cannot fail on two strings


cdef inline bint evicts_before(Holding* a, Holding* b) noexcept:
    if a.stopping != b.stopping:
        return a.stopping
    if a.priority != b.priority:
        return a.priority < b.priority
    if a.admitted_at != b.admitted_at:
        return a.admitted_at > b.admitted_at
    cdef int by_uid = compare_text(a.uid, b.uid)
    if by_uid != 0:
        return by_uid < 0
    return a.is_claim if a.arrival.order == b.arrival.order else a.arrival.order < b.arrival.order


cdef inline bint files_before(Holding* a, Holding* b) noexcept:
    """The order within one queue."""
    return a.rank < b.rank if a.rank != b.rank and a.stopping == b.stopping else evicts_before(a, b)


cdef inline void running_add(RunningSet* running, Holding* holding) noexcept:
    """O(1). The fields that decide its order must not change until it is removed."""
    if holding.priority < running.lowest or (running.unfiled == NULL and running.first == NULL):
        running.lowest = holding.priority
    holding.filed = False
    holding.previous = NULL
    holding.next = running.unfiled
    if holding.next != NULL:
        holding.next.previous = holding
    running.unfiled = holding


cdef inline void running_remove(RunningSet* running, Holding* holding) noexcept:
    """O(log n), or O(1) if no search has seen it."""
    if holding.filed:
        unfile(running, holding)
    if holding.next != NULL:
        holding.next.previous = holding.previous
    if holding.previous != NULL:
        holding.previous.next = holding.next
    elif holding.filed:
        running.first = holding.next
    else:
        running.unfiled = holding.next


cdef inline Holding* running_first(RunningSet* running) noexcept:
    if running.unfiled != NULL:
        file_newcomers(running)
    return running.first
