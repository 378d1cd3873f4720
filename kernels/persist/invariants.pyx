"""Recomputing the kernels' derived state from scratch, for tests."""

from libc.stdint cimport int32_t

from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.running cimport Holding
from shunter._kernels.state.workloads cimport (
    DELAYED, GROWING, HELD, RUNNING, STOPPING, WAITING, EquivalenceClass, Slot, is_queued, is_running,
)

from collections import Counter


def check(Store store not None, list queues not None, list cohorts not None):
    """Assert the invariants, and return the layouts that occupy nodes."""
    cdef Admission admission
    cdef Slot slot
    cdef Queue queue
    cdef EquivalenceClass group
    store.tree.refresh()
    store.table.check_invariants()
    store.waiting.check_invariants(queues)
    for node in queues + cohorts:
        node.check_invariants()
    slots = store.table.all_slots()
    store.timers.check_invariants(slots)
    assert not store.trial.size, "a trial was not rolled back"
    admissions = [slot.admission for slot in slots if slot.admission is not None]
    n_listed = sum([check_usage(store, queue) for queue in queues])
    assert n_listed == len(admissions), "a running workload is in no running set"

    users = Counter([group.shape for group in store.waiting.classes.items if group is not None])
    for slot in slots:
        check_phase(store, slot)
        users[slot.shape] += 1
    for slot in slots:
        assert slot.shape.users == users[slot.shape], f"{slot.key}: its shape's users are miscounted"
    for watched in (store.claimants, store.repairs, store.to_stop, store.shrunk):
        assert all([store.table.find(key) is slot for key, slot in watched.items()]), "a workload is gone"
    return [admission.layout for admission in admissions if admission.layout is not None]


cdef int check_usage(Store store, Queue queue) except -1:
    cdef Slot slot
    cdef Holding* holding
    cdef int32_t i
    usage, running = Counter(), store.running_in(queue)
    for slot in running:
        holding = &slot.admission.holding
        assert slot.admission.home is queue and holding.priority == slot.priority, f"{slot.key}: stale holding"
        assert not (holding.absent or holding.taken or holding.hidden), f"{slot.key}: a trial was not undone"
        for i in range(holding.n_charges):
            usage[<str>holding.charges[i].account.flavor, <str>holding.charges[i].account.resource] += (
                <object>holding.charges[i].amount
            )
    recorded = Counter({pair: used for pair, (_, used) in queue.balances().items()})
    assert recorded == usage, f"{queue.name}: usage is {recorded}, but its admissions add up to {usage}"
    assert queue.n_holding == len(running), f"{queue.name}: running count"
    assert queue.n_stopping == sum([slot.state == "stopping" for slot in running]), f"{queue.name}: stopping count"
    return len(running)


cdef int check_phase(Store store, Slot slot) except -1:
    may_wait = slot.binding.open and not slot.held
    if slot.admission is None:
        delayed = slot.details is not None and slot.details.not_before > store.now
        expected = (DELAYED if delayed or slot.timed else WAITING) if may_wait else HELD
    elif slot.admission.holding.stopping:
        expected = STOPPING
    else:
        expected = GROWING if may_wait and slot.resizing and slot.admission.home is slot.binding.queue else RUNNING
    assert slot.phase == expected, f"{slot.key}: is in phase {slot.phase}, not {expected}"
    assert (slot.equivalents is not None) == is_queued(slot), f"{slot.key}: is {slot.state}, in the wrong class"
    assert (slot.key in store.repairs) == bool(is_running(slot) and slot.failed_hosts), f"{slot.key}: repair"
    has_claim = slot.details is not None and slot.details.claim is not None
    assert has_claim == (slot.key in store.claimants), f"{slot.key}: unlisted claim"
    assert is_queued(slot) or not has_claim, f"{slot.key}: has a claim without waiting"
    return 0
