"""Recomputing the kernels' derived state from scratch, for tests."""

from libc.stdint cimport int32_t

from shunter._kernels.admissions cimport Admission
from shunter._kernels.ledger cimport Ledger
from shunter._kernels.queues cimport Queue
from shunter._kernels.running cimport Holding
from shunter._kernels.workloads cimport IN_CLASS, NOWHERE, Peers, Slot

from collections import Counter


def check(Ledger ledger not None, list queues not None, list cohorts not None):
    """Assert the invariants, and return the layouts that occupy nodes."""
    cdef Admission admission
    cdef Slot slot
    cdef Queue queue
    cdef Peers peers
    ledger.tree.refresh()
    ledger.table.check_invariants()
    ledger.pending.check_invariants(queues)
    for node in queues + cohorts:
        node.check_invariants()
    slots = ledger.table.all_slots()
    admissions = [slot.admission for slot in slots if slot.admission is not None]
    n_listed = sum([check_usage(ledger, queue) for queue in queues])
    assert n_listed == len(admissions), "a running workload is in no roster"

    users = Counter([peers.shape for peers in ledger.pending.classes.peers if peers is not None])
    for slot in slots:
        check_place(ledger, slot)
        users[slot.shape] += 1
    for slot in slots:
        assert slot.shape.users == users[slot.shape], f"{slot.key}: its shape's users are miscounted"
    for watched in (ledger.claimants, ledger.repairs, ledger.suspects, ledger.trimmed):
        assert all([ledger.table.find(key) is slot for key, slot in watched.items()]), "a workload is gone"
    return [admission.layout for admission in admissions if admission.layout is not None]


cdef int check_usage(Ledger ledger, Queue queue) except -1:
    cdef Slot slot
    cdef Holding* holding
    cdef int32_t i
    usage, running = Counter(), ledger.running_in(queue)
    for slot in running:
        holding = &slot.admission.holding
        assert slot.admission.home is queue and holding.priority == slot.priority, f"{slot.key}: stale holding"
        assert not (holding.lifted or holding.taken or holding.hidden), f"{slot.key}: a trial was not undone"
        for i in range(holding.n_charges):
            usage[<str>holding.charges[i].account.flavor, <str>holding.charges[i].account.resource] += (
                <object>holding.charges[i].amount
            )
    recorded = Counter({pair: used for pair, (_, used) in queue.balances().items()})
    assert recorded == usage, f"{queue.name}: usage is {recorded}, but its admissions add up to {usage}"
    assert queue.n_holding == len(running), f"{queue.name}: running count"
    assert queue.n_stopping == sum([slot.state == "stopping" for slot in running]), f"{queue.name}: stopping count"
    return len(running)


cdef int check_place(Ledger ledger, Slot slot) except -1:
    may_wait = slot.route.open and not slot.held
    if slot.admission is not None:
        may_wait &= slot.resizing and slot.state == "running" and slot.admission.home is slot.route.queue
    assert (slot.place != NOWHERE) == may_wait, f"{slot.key}: is {slot.state}, in place {slot.place}"
    assert (slot.key in ledger.repairs) == bool(slot.state == "running" and slot.failed_hosts), f"{slot.key}: repair"
    has_claim = slot.details is not None and slot.details.claim is not None
    assert has_claim == (slot.key in ledger.claimants), f"{slot.key}: unlisted claim"
    assert slot.place == IN_CLASS or not has_claim, f"{slot.key}: has a claim without waiting"
    return 0
