"""Recomputing the kernels' derived state from scratch, for tests."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from shunter._kernels.preempt.totals cimport borrows, held_up_to
from shunter._kernels.quota.tree cimport Account, QuotaNode, TreeNode
from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.running cimport Holding
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.supervision cimport checks_are_ready, limit_deadline, ready_deadline
from shunter._kernels.state.workloads cimport (
    DELAYED, GROWING, HELD, READY, RESERVED, RUNNING, STOPPING, WAITING, EquivalenceClass, Slot, Supervision,
    has_started, is_holding, is_queued, is_supervised,
)

from collections import Counter
from math import isclose


def check(Store store not None, list queues not None, list cohorts not None):
    """Assert the invariants, and return the layouts that occupy nodes."""
    cdef Admission admission
    cdef Slot slot
    cdef Queue queue
    cdef EquivalenceClass group
    store.table.check_invariants()
    store.waiting.check_invariants(queues)
    for cohort in cohorts:
        check_survey(&(<QuotaNode>cohort).node)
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
    for watched in (store.claimants, store.repairs, store.to_review, store.shrunk, store.to_place, store.unready):
        assert all([store.table.find(key) is slot for key, slot in watched.items()]), "a workload is gone"
    assert all([store.table.find(key) is not None for key in store.news]), "news of a workload that is gone"
    check_supervision(store, slots)
    booked = [layout for layout, _ in store.bookings.values()]
    return booked + [admission.layout for admission in admissions if admission.layout is not None]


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
    assert queue.n_reserved == sum([slot.phase == RESERVED for slot in running]), f"{queue.name}: reserved count"
    for priority in {slot.priority for slot in running}:
        check_totals(queue, [slot for slot in running if slot.priority <= priority], priority)
    return len(running)


cdef int check_totals(Queue queue, list slots, int32_t priority) except -1:
    cdef Account* account
    cdef Holding* holding
    cdef int32_t i
    held = Counter()
    for slot in slots:
        holding = &(<Slot>slot).admission.holding
        for i in range(holding.n_charges):
            held[holding.charges[i].account.pair] += <object>holding.charges[i].amount
    for i in range(queue.node.n_accounts):
        account = queue.node.accounts[i]
        assert held_up_to(&queue.node, account, priority) == held[account.pair], f"{queue.name}: totals by priority"
    return 0


cdef int check_survey(TreeNode* cohort) except -1:
    if not (cohort.surveyed and cohort.surveyed_at == cohort.version[0]):
        return 0
    cdef TreeNode* borrower = cohort.first_borrower
    cdef QuotaNode member
    listed = set()
    while borrower != NULL:
        listed.add(<QuotaNode>borrower.owner)
        borrower = borrower.next_borrower
    members = (<QuotaNode>cohort.owner).members
    assert listed >= {member for member in members if member.node.n_running and borrows(&member.node)}, "stale survey"
    return 0


cdef int check_phase(Store store, Slot slot) except -1:
    may_wait = slot.binding.open and not slot.held
    if slot.admission is None:
        delayed = slot.details is not None and slot.details.not_before > store.now
        delayed |= is_supervised(slot) and slot.details.supervision.drained
        expected = (DELAYED if delayed or slot.timed else WAITING) if may_wait else HELD
    elif slot.admission.holding.stopping:
        expected = STOPPING
    elif slot.phase == RESERVED:
        expected = RESERVED if is_supervised(slot) and not has_started(slot.details.supervision) else RUNNING
    else:
        expected = GROWING if may_wait and slot.resizing and slot.admission.home is slot.binding.queue else RUNNING
    assert slot.phase == expected, f"{slot.key}: is in phase {slot.phase}, not {expected}"
    assert slot.admission is None or slot.admission.layout is None or slot.admission.layout.owner == slot.index
    assert (slot.equivalents is not None) == is_queued(slot), f"{slot.key}: is {slot.state}, in the wrong class"
    assert (slot.key in store.repairs) == bool(is_holding(slot) and slot.failed_hosts), f"{slot.key}: repair"
    has_claim = slot.details is not None and slot.details.claim is not None
    assert has_claim == (slot.key in store.claimants), f"{slot.key}: unlisted claim"
    assert is_queued(slot) or not has_claim, f"{slot.key}: has a claim without waiting"
    return 0


cdef int check_supervision(Store store, list slots) except -1:
    cdef Slot slot
    cdef Supervision supervision
    live, penalties = Counter(), Counter()
    for slot in slots:
        if not is_supervised(slot):
            assert not (slot.timed and slot.admission is not None), f"{slot.key}: a stray timer"
            continue
        supervision = slot.details.supervision
        holds = slot.admission is not None and supervision.forfeited is None
        assert holds or slot.admission is None or slot.phase == STOPPING, f"{slot.key}: runs without quota"
        unready = store.readiness.block and holds and supervision.readiness != READY
        assert (slot.key in store.unready) == unready, f"{slot.key}: readiness"
        placeable = slot.phase == RESERVED and supervision.unplaced and checks_are_ready(supervision)
        assert (slot.key in store.to_place) == placeable, f"{slot.key}: second pass"
        if slot.admission is not None:
            due = min(ready_deadline(store, supervision), limit_deadline(supervision))
            due = INFINITY if not is_holding(slot) else supervision.retry_at if supervision.retry_at < INFINITY else due
            assert due == (store.timers.times[slot.index] if slot.timed else INFINITY), f"{slot.key}: wrong timer"
        if supervision.usage is not None:
            assert supervision.usage is slot.binding.usage, f"{slot.key}: counts for another LocalQueue"
            live[supervision.usage] += store.meter.held_by(slot.admission) if holds and has_started(supervision) else 0
            penalties[supervision.usage] += supervision.penalty
    for name, usage in store.meter.by_name.items() if store.meter is not None else ():
        assert isclose(usage.live, live[usage], rel_tol=1e-3), f"{name}: live usage"
        assert isclose(usage.penalties, penalties[usage], rel_tol=1e-3), f"{name}: penalties"
    return 0
