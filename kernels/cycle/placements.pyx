"""See placements.pxd."""

from libc.stdint cimport int32_t

from msgspec.structs import replace

from shunter._kernels.cycle.outcomes cimport evict_victims
from shunter._kernels.quota.tree cimport Charge
from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.attempts cimport ADMITTED, EVICTING, Pick
from shunter._kernels.state.lifecycle cimport start
from shunter._kernels.state.queues cimport Flavor
from shunter._kernels.state.shapes cimport Shape
from shunter._kernels.state.workloads cimport RESERVED, set_rounds


cdef Shape with_selectors(Store store, Shape shape, dict by_check):
    """The shape under the node selectors that its checks have added; None if two of them contradict each other."""
    pod_sets = []
    for pod_set in shape.pod_sets:
        selector = dict(pod_set.node_selector)
        for by_pod_set in by_check.values():
            for label, value in by_pod_set.get(pod_set.name, {}).items():
                if selector.setdefault(label, value) != value:
                    return None
        pod_sets.append(replace(pod_set, node_selector=selector))
    return store.shapes.find(tuple(pod_sets), (), None)


cdef bint begin_placement(Store store, Attempt attempt) except -1:
    """Fix the attempt to the flavors that the workload holds, or say that it can't be placed."""
    cdef Admission held = attempt.slot.admission
    cdef dict selectors = attempt.slot.details.supervision.selectors
    cdef Shape shape = with_selectors(store, held.shape, selectors) if selectors else held.shape
    cdef Charge* charge
    cdef Flavor flavor
    cdef int32_t i
    attempt.placing = True
    if shape is None:
        return False
    attempt.set_shape(shape)
    attempt.held = held.layout
    for i in range(shape.n_needs):
        attempt.picks[i] = Pick(NULL, NULL, NULL, -1, -1, False)
    for i in range(held.holding.n_charges):
        charge = &held.holding.charges[i]
        if charge.need >= 0:
            flavor = held.topology_flavor(charge.set_index)
            attempt.picks[charge.need].account = charge.account
            if flavor is not None and flavor.name == <str>charge.account.flavor:
                attempt.picks[charge.need].placer_id = flavor.placer_id
    return True


cdef int commit_placement(Store store, Attempt attempt, Decisions decisions) except -1:
    if attempt.outcome == EVICTING and evict_victims(store, attempt, decisions) and store.rules.limit_rematches:
        set_rounds(attempt.slot, store.outside_changes, attempt.rounds + 1)
    if attempt.outcome != ADMITTED or attempt.slot.phase != RESERVED:
        return 0
    attempt.unreserve()
    cdef Admission placed = attempt.slot.admission.scaled([attempt.counts[i] for i in range(attempt.shape.n_sets)])
    placed.shape = attempt.shape  # so that a repair heeds the selectors too
    placed.set_layout(attempt.layout)
    if store.rules.wake_on_free_nodes and attempt.shape.reducible:
        store.waiting.wake(attempt.queue)  # Kueue wakes nobody for the quota of the pods that were dropped.
    start(store, attempt.slot, placed)
    decisions.admitted.append(attempt.slot.admission)
    return 0
