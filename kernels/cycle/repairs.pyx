"""Node failure; see repairs.pxd."""

from libc.stdint cimport int32_t

from shunter._kernels.base.placer cimport Ask, Placer
from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.attempts cimport ADMITTED, BLOCKED
from shunter._kernels.state.lifecycle cimport evict, repair
from shunter._kernels.state.workloads cimport RESERVED


cdef int nominate_repair(Store store, Attempt attempt) except -1:
    cdef Admission running = attempt.slot.admission
    cdef tuple hosts = attempt.slot.details.failed_hosts
    cdef int32_t set_index
    cdef list stranded = []
    cdef Placer placer = attempt.trial.placer
    attempt.repairing = True
    attempt.shape = running.shape
    attempt.old, attempt.held = running, running.layout
    attempt.layout = None
    attempt.n_asks = 0
    if len(hosts) > 1 and not store.rules.repair_many_nodes:
        return 0
    for set_index in range(running.shape.n_sets):
        domains = running.layout.domains(set_index) or {}
        lost = {(host,): domains[host,] for host in hosts if (host,) in domains}
        if lost and running.counts[set_index]:
            flavor = running.topology_flavor(set_index)
            if flavor is None:
                return 0
            stranded.append((set_index, flavor.name, lost))
            attempt.asks[attempt.n_asks] = Ask(set_index, flavor.placer_id, sum(domains.values()), False)
            attempt.n_asks += 1
    if not attempt.n_asks:
        attempt.layout = running.layout  # Its pods there were done.
        return 0
    gang = attempt.shape.gang_for(placer)
    attempt.left_behind = placer.load_layout(gang, stranded)
    if len(hosts) == 1:
        attempt.layout = placer.repair(gang, attempt.asks, attempt.n_asks, running.layout, hosts[0])
    if attempt.layout is None and store.rules.repair_many_nodes:
        attempt.layout = placer.repair_many(gang, [part[0] for part in stranded], running.layout, hosts)
    return 0


cdef int decide_repair(Store store, Attempt attempt) except -1:
    """Reserve the new nodes. As in Kueue, a later head that evicts the workload wins back only the old ones."""
    if attempt.layout is not None and not attempt.trial.placer.has_room(attempt.layout, attempt.old.layout):
        nominate_repair(store, attempt)
    attempt.outcome = BLOCKED if attempt.layout is None else ADMITTED
    if attempt.layout is not None:
        attempt.reserve()
    return 0


cdef int commit_repair(Store store, Attempt attempt, Decisions decisions) except -1:
    if attempt.outcome == BLOCKED:
        evict(store, attempt.slot, "NodeFailures", None)
        return decisions.add_eviction(attempt.slot.key, attempt.slot.index, None, "NodeFailures")
    attempt.unreserve()
    cdef Admission repaired = attempt.old.copy()
    repaired.set_layout(attempt.layout)
    repaired.revised = attempt.slot.phase != RESERVED
    repair(store, attempt.slot, repaired)
    if attempt.slot.phase == RESERVED:
        store.to_review[repaired.key] = attempt.slot  # It may have been waiting only for this.
    else:
        decisions.admitted.append(repaired)
    return 0
