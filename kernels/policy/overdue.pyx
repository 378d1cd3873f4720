"""See overdue.pxd."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from shunter._kernels.base.heap cimport heap_remove
from shunter._kernels.base.lists cimport truncate
from shunter._kernels.policy.settings cimport Settings
from shunter._kernels.policy.teams cimport Team, team_of
from shunter._kernels.policy.tracker cimport FRONT, waiting_since
from shunter._kernels.quota.tree cimport Charges, QuotaNode
from shunter._kernels.state.attempts cimport IF_EMPTY
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.waiting cimport ACTIVE

from math import fsum


cdef double due_at(Tracker tracker, Slot slot) except? -1:
    """When a senior becomes overdue."""
    cdef Settings* settings = &tracker.settings
    cdef double patience = settings.patience
    cdef bint wide = tracker.is_wide(slot)
    if wide and settings.short_first:
        patience = min(
            patience, settings.least_patience + settings.patience_per_second * tracker.guess(slot, slot.binding.queue)
        )
    cdef double pause = settings.wide_pause if wide else settings.pause
    return max(waiting_since(tracker.store, slot) + patience, team_of(slot.binding.queue).senior_left + pause)


def next_in_line(Tracker tracker not None, Slot slot not None):
    """When it becomes overdue, if it is its queue's senior and there are reservations at all; else None."""
    cdef Team team = team_of(slot.binding.queue)
    senior = team.seniors.size and team.seniors.entries.item == slot.index
    return due_at(tracker, slot) if senior and tracker.settings.patience < INFINITY else None


cdef int review(Tracker tracker, Backfill planner) except -1:
    """Put overdue seniors at the front of their queues, and choose who has a reservation. O(queues with a backlog)."""
    cdef Slot slot
    cdef list due = [], suffering = []
    cdef dict flavors = {}
    for queue in with_old_seniors(tracker):
        slot = first_possible(tracker, planner, queue, flavors)
        if slot is not None:
            if waiting_since(tracker.store, slot) + tracker.settings.rival_wait <= tracker.store.now:
                suffering.append(queue)
            if due_at(tracker, slot) <= tracker.store.now:
                due.append(slot)
    if not (due or tracker.overdue):
        return 0
    for slot in due:
        if slot.arrival.standing > FRONT:
            tracker.rejoin(slot, ACTIVE, True)
    cdef dict weights = rival_weights(suffering + [slot.binding.queue for slot in due])
    candidates = {*tracker.overdue, *[slot for slot in due if is_owed(tracker, slot.binding.queue, weights)]}
    return choose(tracker, planner, candidates, flavors)


cdef list with_old_seniors(Tracker tracker):
    """Those of the busy queues. The idle ones leave that list."""
    cdef Queue queue
    cdef Team team
    cdef list found = []
    cdef Py_ssize_t kept = 0
    for queue in tracker.busy:
        team = <Team>queue.team
        if team is not None and team.seniors.size:
            tracker.busy[kept] = queue
            kept += 1
            if queue.node.admitting and is_old(tracker, <Slot>tracker.store.table.slots[team.seniors.entries.item]):
                found.append(queue)
        elif team is not None:
            team.listed = False
    truncate(tracker.busy, kept)
    return list(dict.fromkeys(found))  # A queue that was removed and applied again may be listed twice.


cdef inline bint is_old(Tracker tracker, Slot slot) noexcept:
    return waiting_since(tracker.store, slot) + tracker.settings.least_patience <= tracker.store.now


cdef Slot first_possible(Tracker tracker, Backfill planner, Queue queue, dict flavors):
    """The queue's senior if it has waited long, passing over those that could not run in an empty cluster."""
    cdef Team team = <Team>queue.team
    cdef Slot slot, found = None
    cdef list passed = []
    try:
        while team.seniors.size and found is None:
            slot = <Slot>tracker.store.table.slots[team.seniors.entries.item]
            if not is_old(tracker, slot):
                break
            if flavors_for(planner, slot, flavors):
                found = slot
            else:
                passed.append(slot)
                heap_remove(&team.seniors, &tracker.index, slot.index)
    finally:
        for slot in passed:
            tracker.line_up(slot)
    return found


cdef set flavors_for(Backfill planner, Slot slot, dict known):
    """Those that it would get in an empty cluster; none if it can't have a reservation."""
    cdef Charges* usage
    cdef int32_t i
    if slot.binding.barred or slot.resizing or (slot.is_slice and slot.spec.replaces):
        return set()
    key = slot.binding.queue, slot.shape
    if key not in known:
        known[key] = set()
        if planner.fits(slot, IF_EMPTY):
            usage = &planner.candidate.usage
            known[key] = {<str>usage.items[i].account.flavor for i in range(usage.size)}
    return known[key]


cdef dict rival_weights(list queues):
    """For each cohort, the summed weights of the members that are, or have below them, one of these queues."""
    cdef QuotaNode node
    cdef dict rivals = {}
    for node in queues:
        while node.parent is not None:
            rivals.setdefault(node.parent, {})[node] = node.node.weight
            node = node.parent
    return {cohort: fsum([min(weight, 1e200) for weight in members.values()]) for cohort, members in rivals.items()}


cdef bint is_owed(Tracker tracker, Queue queue, dict weights) except -1:
    """Whether a queue has had no more than its part, among those that have waited long. If not, it is its own
    backlog that it waits for, and reservations would turn the tree into one long queue by age.
    """
    cdef QuotaNode node = queue
    cdef double part = 1
    if not tracker.settings.half_life:
        return True
    while node.parent is not None:
        if weights[node.parent]:
            part *= min(node.node.weight, 1e200) / weights[node.parent]
        node = node.parent
    cdef double in_all = min(team_of(node).usage(&node.node, tracker.now(), 0), 1)
    return part == 1 or (<Team>queue.team).usage(&queue.node, tracker.now(), 0) <= part * in_all


cdef int choose(Tracker tracker, Backfill planner, set candidates, dict flavors) except -1:
    """One reservation for each flavor of a tree. It goes by priority, then stays where it is, then goes by age."""
    cdef Slot slot
    cdef dict chosen = {}, taken = {}
    ranked = [
        (-<long long>slot.priority, slot not in tracker.overdue, waiting_since(tracker.store, slot), slot.arrival.order)
        + (slot,)
        for slot in candidates
    ]
    for *_, slot in sorted(ranked):
        needed = flavors_for(planner, slot, flavors)
        in_tree = taken.setdefault(<QuotaNode>slot.binding.queue.node.root.owner, set())
        if needed and not needed & in_tree:
            in_tree |= needed
            chosen[slot] = tracker.overdue.get(slot, tracker.store.now)
        elif slot in tracker.overdue:
            tracker.store.waiting.wake(slot.binding.queue)
    tracker.overdue = chosen
    return 0
