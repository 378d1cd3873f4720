"""Node failure; see repairs.pxd."""

from cpython.object cimport PyObject

from shunter._kernels.admissions cimport new_eviction
from shunter._kernels.attempts cimport ADMITTED, BLOCKED
from shunter._kernels.placer cimport Ask, Layout
from shunter._kernels.workloads cimport Slot, details_of

from shunter._kernels.ledger import submission_order


def fail_host(Ledger ledger not None, str host not None):
    """Queue the workloads on a host for repair, and evict those that already lack another. O(workloads)."""
    cdef Decisions decisions = Decisions()
    cdef Slot slot
    struck = [
        slot for slot in ledger.table.all_slots()
        if slot.admission is not None and slot.admission.layout is not None and slot.admission.layout.uses_host(host)
    ]
    for slot in sorted(struck, key=submission_order):
        if host not in details_of(slot).failed_hosts:
            slot.details.failed_hosts += (host,)
        if slot.admission.holding.stopping:
            continue
        if len(slot.details.failed_hosts) > 1:
            evict_stranded(ledger, slot, decisions)
        else:
            ledger.repairs[slot.key] = slot
        decisions.changed = True
    return decisions


cdef int evict_stranded(Ledger ledger, Slot slot, Decisions decisions) except -1:
    ledger.evict(slot, "NodeFailures", None)
    decisions.evicted.append(new_eviction(slot.key, None, "NodeFailures"))
    return 0


cdef Flavor topology_flavor(Admission admission, int32_t part):
    cdef Flavor flavor
    cdef int32_t i
    for i in range(admission.holding.n_charges):
        if admission.holding.charges[i].part == part:
            for flavor in admission.home.flavors:
                if flavor.placer_id >= 0 and flavor.name == <str>admission.holding.charges[i].account.flavor:
                    return flavor
    return None


cdef int nominate_repair(Attempt attempt) except -1:
    cdef Admission running = attempt.slot.admission
    cdef tuple hosts = attempt.slot.details.failed_hosts
    cdef int32_t part
    cdef list stranded = []
    attempt.repairing = True
    attempt.shape = running.shape
    attempt.old = running
    attempt.layout = None
    attempt.n_asks = 0
    for part in range(running.shape.n_parts):
        domains = running.layout.domains(part) or {}
        if hosts[:1] in domains:
            flavor = topology_flavor(running, part)
            if flavor is None:
                return 0
            stranded.append((part, flavor.name, {hosts[:1]: domains[hosts[:1]]}))
            attempt.asks[attempt.n_asks] = Ask(part, flavor.placer_id, sum(domains.values()))
            attempt.n_asks += 1
    if attempt.n_asks and len(hosts) == 1:
        attempt.left_behind = attempt.placer.load_layout(attempt.gang(), stranded)
        attempt.layout = attempt.placer.repair(attempt.gang(), attempt.asks, attempt.n_asks, running.layout, hosts[0])
    return 0


cdef int move_pods(Attempt attempt, Layout source, Layout target) except -1:
    attempt.placer.occupy(target)
    attempt.placer.vacate(source)
    attempt.old.holding.layout = <PyObject*>target
    return 0


cdef int decide_repair(Attempt attempt) except -1:
    if attempt.layout is not None and not attempt.placer.has_room(attempt.layout, attempt.old.layout):
        nominate_repair(attempt)
    attempt.outcome = BLOCKED if attempt.layout is None else ADMITTED
    if attempt.layout is not None:
        attempt.placer.occupy(attempt.left_behind)
        move_pods(attempt, attempt.old.layout, attempt.layout)
    return 0


cdef int undo_repair(Attempt attempt) except -1:
    if attempt.old.holding.layout != <PyObject*>attempt.old.layout:
        attempt.placer.vacate(attempt.left_behind)
        move_pods(attempt, attempt.layout, attempt.old.layout)
    return 0


cdef int commit_repair(Ledger ledger, Attempt attempt, Decisions decisions) except -1:
    cdef Slot slot = attempt.slot
    if attempt.outcome == BLOCKED:
        return evict_stranded(ledger, slot, decisions)
    undo_repair(attempt)
    cdef Admission repaired = attempt.old.copy()
    repaired.set_layout(attempt.layout)
    repaired.revised = True
    slot.details.superseded = ledger.let_go(slot)
    slot.details.old_slice = None
    slot.details.repaired_hosts, slot.details.failed_hosts = slot.details.failed_hosts, ()
    slot.admitted_in = ledger.cycles
    del ledger.repairs[slot.key]
    ledger.hold(slot, repaired, False)
    ledger.epoch += 1
    decisions.admitted.append(repaired)
    return 0
