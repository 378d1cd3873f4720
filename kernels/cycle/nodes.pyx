"""See nodes.pxd."""

from libc.stdint cimport int32_t

from shunter._kernels.base.placer cimport Ask
from shunter._kernels.state.attempts cimport FIT, IF_EMPTY, NO_FIT, PREEMPT, WITH_VICTIMS, note
from shunter._kernels.state.shapes cimport PodSetShape


cdef int check_nodes(Attempt attempt, Rules* rules) except -1:
    """Give it a layout, or lower its mode to what the nodes allow."""
    cdef PodSetShape* pod_set
    cdef int32_t i, need
    if not list_asks(attempt, rules):
        attempt.mode = NO_FIT
        return 0
    if not attempt.n_asks:
        return 0
    if attempt.mode == FIT:
        attempt.layout = attempt.place(attempt.outlook == IF_EMPTY)
        if attempt.layout is not None:
            return 0
    attempt.mode = PREEMPT if attempt.outlook == WITH_VICTIMS and attempt.can_place(True) else NO_FIT
    if attempt.notes is not None and not attempt.can_place(False):
        note_no_room(attempt)
    # Quota may be free and yet the nodes fragmented, so whoever uses the same flavors is in the way.
    for i in range(attempt.n_asks):
        pod_set = &attempt.shape.sets[attempt.asks[i].set_index]
        for need in range(pod_set.first_need, pod_set.end_need):
            attempt.picks[need].lacking = True
    return 0


cdef bint list_asks(Attempt attempt, Rules* rules) except -1:
    """List the pod sets to place, or say that one cannot be."""
    cdef PodSetShape* pod_set
    cdef int32_t index, i, flavor
    cdef bint elastic = rules.slices_keep_nodes and attempt.slot.is_slice and attempt.slot.workload.elastic
    cdef bint kept_late = attempt.slot.admission is None and not rules.no_overcommit
    for index in range(attempt.shape.n_sets):
        pod_set, flavor = &attempt.shape.sets[index], -1
        if not (attempt.counts[index] and (pod_set.wants_topology or attempt.queue.topology_only)):
            continue
        problem = name = None
        if elastic and pod_set.wants_level:
            problem = "an elastic workload's topology request must be unconstrained"
        for i in range(pod_set.first_need, pod_set.end_need):
            if attempt.picks[i].account != NULL and attempt.picks[i].placer_id >= 0:
                if flavor >= 0 and flavor != attempt.picks[i].placer_id:
                    problem = "its resources come from more than one flavor with a topology"
                flavor, name = attempt.picks[i].placer_id, <str>attempt.picks[i].account.flavor
        if flavor < 0 or problem is not None:
            note(attempt, "topology-mismatch", index, None, None, problem or "it gets no flavor with a topology")
            return False
        if not is_provisioned(attempt, name):
            attempt.asks[attempt.n_asks] = Ask(index, flavor, attempt.counts[index], kept_late)
            attempt.n_asks += 1
    return True


cdef int note_no_room(Attempt attempt) except -1:
    cdef bint never = not attempt.can_place(True)
    return note(
        attempt, "never-placeable" if never else "no-room", attempt.asks.set_index, None, None, attempt.diagnose(never)
    )
