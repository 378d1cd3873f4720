# The workloads that hold quota in one queue, in the order that they would be evicted.

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint32_t

from shunter._kernels.quota cimport Charge


cdef struct Arrival:
    # When a workload came, for first-in first-out order.
    double time    # its creation time, or else the latest time known when it was submitted
    int64_t order  # of submission
    bint dated     # has a creation time


cdef struct Holding:
    # Eviction order: stopping first, then lower priority, later admission, lower uid.
    bint stopping
    int32_t priority
    double admitted_at
    PyObject* uid
    Arrival arrival
    Charge* charges     # (n_charges,), one for each resource of each pod set
    int32_t n_charges
    int32_t slot
    PyObject* layout    # its nodes, or NULL
    # Trial state, which is clear between cycles.
    int32_t lifted      # how many trials have taken its usage away; it is charged while this is zero
    bint taken          # an earlier head of the cycle counts on its going
    bint hidden         # no candidate for eviction
    bint is_claim       # room kept for a preemptor, rather than a running workload
    # The roster's links.
    bint filed          # in the ordered part
    uint32_t lot        # random treap priority
    Holding* left
    Holding* right
    Holding* previous
    Holding* next


cdef struct Roster:
    # Most workloads end before anyone looks for a victim, so they are put in order only then.
    Holding* unfiled  # list of the newcomers
    Holding* first    # list in eviction order
    int32_t lowest    # no priority in it is lower
    Holding* root     # treap over that list, to find a newcomer's place


cdef void file_newcomers(Roster* roster) noexcept
cdef void unfile(Roster* roster, Holding* holding) noexcept
cdef list roster_slots(Roster* roster)


cdef extern from "Python.h":
    int compare_text "PyUnicode_Compare" (PyObject* a, PyObject* b)  # cannot fail on two strings


cdef inline bint is_older(Arrival* a, Arrival* b) noexcept:
    """Strictly: two workloads created at one time are equally old."""
    if a.time != b.time:
        return a.time < b.time
    return not b.dated and (a.dated or a.order < b.order)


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


cdef inline void roster_add(Roster* roster, Holding* holding) noexcept:
    """O(1). The fields that decide its order must not change until it is removed."""
    if holding.priority < roster.lowest or (roster.unfiled == NULL and roster.first == NULL):
        roster.lowest = holding.priority
    holding.filed = False
    holding.previous = NULL
    holding.next = roster.unfiled
    if holding.next != NULL:
        holding.next.previous = holding
    roster.unfiled = holding


cdef inline void roster_remove(Roster* roster, Holding* holding) noexcept:
    """O(log n), or O(1) if no search has seen it."""
    if holding.filed:
        unfile(roster, holding)
    if holding.next != NULL:
        holding.next.previous = holding.previous
    if holding.previous != NULL:
        holding.previous.next = holding.next
    elif holding.filed:
        roster.first = holding.next
    else:
        roster.unfiled = holding.next


cdef inline Holding* roster_first(Roster* roster) noexcept:
    if roster.unfiled != NULL:
        file_newcomers(roster)
    return roster.first
