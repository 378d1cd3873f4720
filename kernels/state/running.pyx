"""Eviction order, as a list threaded through a treap; see running.pxd."""

from cpython.mem cimport PyMem_Realloc
from libc.stdint cimport uint64_t
from libc.string cimport memmove


cdef uint32_t draw_lot(int64_t order) noexcept:
    cdef uint64_t bits = <uint64_t>order * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ (bits >> 32)) * 0xD6E8FEB86659FD93ULL
    return <uint32_t>(bits >> 32)


cdef void add_to_totals(RunningSet* running, Holding* holding, int sign) noexcept:
    cdef Charge* charge
    cdef int32_t i
    for i in range(0 if running.totals_lost else holding.n_charges):
        charge = &holding.charges[i]
        if charge.amount:
            add_total(running, Total(sign * charge.amount, charge.account.pair, holding.priority))


cdef void add_total(RunningSet* running, Total change) noexcept:
    cdef Total* totals = running.totals
    cdef int32_t at = 0, end = running.n_totals, middle
    while at < end:
        middle = (at + end) // 2
        if totals[middle].priority < change.priority or (
            totals[middle].priority == change.priority and totals[middle].pair < change.pair
        ):
            at = middle + 1
        else:
            end = middle
    if at < running.n_totals and totals[at].priority == change.priority and totals[at].pair == change.pair:
        totals[at].amount += change.amount
        if not totals[at].amount:
            running.n_totals -= 1
            memmove(totals + at, totals + at + 1, (running.n_totals - at) * sizeof(Total))
        return
    if running.n_totals == running.capacity:
        totals = <Total*>PyMem_Realloc(totals, (2 * <size_t>running.capacity + 4) * sizeof(Total))
        if totals == NULL:
            running.totals_lost = True
            return
        running.totals, running.capacity = totals, 2 * running.capacity + 4
    memmove(totals + at + 1, totals + at, (running.n_totals - at) * sizeof(Total))
    totals[at] = change
    running.n_totals += 1


cdef void file_holding(RunningSet* running, Holding* holding) noexcept:
    cdef Holding** link = &running.root
    cdef Holding** lesser = &holding.left
    cdef Holding** greater = &holding.right
    cdef Holding* before = NULL
    cdef Holding* rest
    holding.filed = True
    add_to_totals(running, holding, 1)
    holding.lot = draw_lot(holding.arrival.order)
    while link[0] != NULL and link[0].lot > holding.lot:
        if files_before(holding, link[0]):
            link = &link[0].left
        else:
            before = link[0]
            link = &before.right
    # The newcomer takes this subtree's place, and splits it between its two sides.
    rest, link[0] = link[0], holding
    while rest != NULL:
        if files_before(holding, rest):
            greater[0] = rest
            greater = &rest.left
            rest = rest.left
        else:
            lesser[0] = before = rest
            lesser = &rest.right
            rest = rest.right
    lesser[0] = greater[0] = NULL

    link = &running.first if before == NULL else &before.next
    holding.previous, holding.next = before, link[0]
    link[0] = holding
    if holding.next != NULL:
        holding.next.previous = holding


cdef void file_newcomers(RunningSet* running) noexcept:
    cdef Holding* holding
    while running.unfiled != NULL:
        holding = running.unfiled
        running.unfiled = holding.next
        file_holding(running, holding)


cdef void unfile(RunningSet* running, Holding* holding) noexcept:
    """Take a holding out of the treap, merging its two sides in its place."""
    cdef Holding** link = &running.root
    cdef Holding* left = holding.left
    cdef Holding* right = holding.right
    add_to_totals(running, holding, -1)
    while link[0] != holding:
        link = &link[0].left if files_before(holding, link[0]) else &link[0].right
    while left != NULL and right != NULL:
        if left.lot > right.lot:
            link[0] = left
            link = &left.right
            left = left.right
        else:
            link[0] = right
            link = &right.left
            right = right.left
    link[0] = left if left != NULL else right


cdef list running_slots(RunningSet* running):
    """The slot numbers in eviction order."""
    cdef Holding* holding = running_first(running)
    cdef list slots = []
    while holding != NULL:
        assert holding.next == NULL or files_before(holding, holding.next), "eviction order is broken"
        slots.append(holding.slot)
        holding = holding.next
    return slots
