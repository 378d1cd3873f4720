"""Changes to a known workload's spec, or to the objects that it names."""

from libc.stdint cimport int32_t

from shunter._kernels.base.placer cimport Ask
from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.attempts cimport Attempt
from shunter._kernels.state.controllers cimport review, set_rank
from shunter._kernels.state.lifecycle cimport amend, dequeue, drop_claim, enqueue, hold_back, step_out
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.shapes cimport Shape
from shunter._kernels.state.usage cimport LocalUsage
from shunter._kernels.state.waiting cimport ACTIVE, AS_ITS_CLASS, PARKED, Entering
from shunter._kernels.state.workloads cimport (
    RESERVED, QueueBinding, details_of, is_active, is_queued, is_supervised, set_shape,
)

from shunter._kernels.state.controllers import review_all
from shunter.errors import StateError


cpdef int update(Store store, Slot slot, object workload, object reclaimed) except -1:
    """Give a workload a new spec. It stays active or parked unless something changes that could let it start."""
    cdef QueueBinding old_binding = slot.binding
    cdef bint moved = workload.queue != old_binding.name or workload.namespace != old_binding.namespace
    check_update(slot, workload)
    cdef Shape shape = store.shape_for(workload, reclaimed), old_shape = slot.shape
    cdef QueueBinding binding = store.binding_of(workload) if moved else old_binding
    cdef int32_t old_priority = slot.priority
    cdef bint reclaims = reclaimed != slot.reclaimed
    cdef Entering entering = ACTIVE if is_active(slot) and not moved else AS_ITS_CLASS
    cdef bint was_parked = is_queued(slot) and not is_active(slot)
    store.index_priority_class(slot, -1)
    store.read_spec(slot, workload)
    store.index_priority_class(slot, 1)
    if moved:
        dequeue(store, slot)
        store.table.leave(slot)
        store.table.join(slot, binding)
        store.forget_binding(old_binding)
    if slot.held:
        hold_back(store, slot)
    step_out(store, slot)
    set_shape(slot, shape)
    if reclaimed is not None:
        details_of(slot).reclaimed = reclaimed
    if shape is old_shape and slot.priority == old_priority and not moved:
        entering = PARKED if was_parked else entering
    else:
        store.touch()
        drop_claim(store, slot)
        if slot.details is not None and (
            shape.kind != old_shape.kind or shape.names != old_shape.names or slot.priority != old_priority
        ):
            slot.details.progress = None
    if slot.admission is not None:
        update_running(store, slot, reclaims or slot.priority != old_priority)
    store.changes += 1
    enqueue(store, slot, entering)
    return review(store, slot, False) if slot.admission is not None or is_supervised(slot) else 0


cdef int update_running(Store store, Slot slot, bint wake) except -1:
    cdef Admission held = slot.admission
    cdef list counts = slot.shape.counts
    cdef bint shrinks = any([count < held.counts[i] for i, count in enumerate(counts)])
    return amend(store, slot, held.scaled(counts) if shrinks else held, wake or shrinks)


cdef int check_update(Slot slot, object workload) except -1:
    """Refuse what a workload that holds quota can't change."""
    if slot.admission is None:
        return 0
    if workload.queue != slot.binding.name or workload.namespace != slot.binding.namespace:
        raise StateError(f"workload {slot.key!r} is {slot.state}, so its queue can't change to {workload.queue!r}")
    if workload.pod_sets is slot.spec.pod_sets:
        return 0
    before, after = [[(pod_set.name, pod_set.requests) for pod_set in w.pod_sets] for w in (slot.spec, workload)]
    if before != after:
        raise StateError(
            f"workload {slot.key!r} is {slot.state}, so its pod sets can't change from {before} to {after}"
        )
    for old, new in zip(slot.spec.pod_sets, workload.pod_sets):
        if new.count > old.count and not slot.resizing:
            raise StateError(
                f"workload {slot.key!r} is {slot.state}, so {new.name!r} can grow to {new.count} only by `resize`"
            )
    return 0


def resize(Store store not None, Slot slot not None, workload):
    """Give a workload other pod counts. A running one shrinks at once, and grows when a cycle finds room."""
    if slot.admission is None:
        return update(store, slot, workload, slot.reclaimed)
    cdef Admission before = slot.admission
    cdef list counts = store.shape_for(workload, slot.reclaimed).counts
    dequeue(store, slot)
    slot.resizing = True  # or `update` would refuse more pods
    update(store, slot, workload, slot.reclaimed)
    if not any([count > before.counts[i] for i, count in enumerate(counts)]):
        dequeue(store, slot)
        slot.resizing = False
    if slot.admission is not None and any([slot.admission.counts[i] < before.counts[i] for i in range(len(counts))]):
        slot.admission.revised = slot.phase != RESERVED
        if slot.admission.layout is not None and not slot.failed_hosts:
            trim(store, slot)
        if slot.phase != RESERVED:
            store.shrunk[slot.key] = slot


cdef int trim(Store store, Slot slot) except -1:
    """Give back the nodes of the pods that a running workload no longer has."""
    cdef Admission admission = slot.admission
    cdef Attempt attempt = Attempt(store.trial)
    cdef int32_t i
    attempt.begin(slot, admission.home)
    attempt.shape = admission.shape  # A LimitRange may have changed the slot's since the pods started.
    attempt.old, attempt.keeps_nodes = admission, True
    for i in range(admission.shape.n_sets):
        if admission.counts[i] and admission.layout.domains(i):
            flavor = admission.topology_flavor(i)
            if flavor is None:
                return 0
            attempt.asks[attempt.n_asks] = Ask(i, flavor.placer_id, admission.counts[i], False)
            attempt.n_asks += 1
    layout = attempt.place(False) if attempt.n_asks else None
    if layout is not None or not attempt.n_asks:
        admission = admission.copy()
        admission.set_layout(layout)
        amend(store, slot, admission, False)
    return 0


def rebind(
    Store store not None, QueueBinding binding not None, Queue queue, str stop_policy, bint barred, LocalUsage usage
):
    """Change where a queue name leads, moving its workloads. O(their number), if anything differs."""
    cdef Slot slot
    cdef bint stopped = stop_policy != "None", draining = stop_policy == "HoldAndDrain"
    cdef bint open = queue is not None and not stopped, is_lane = queue is not None and queue.usage_based
    cdef bint moved = queue is not binding.queue or open != binding.open
    cdef bint differs = moved or usage is not binding.usage
    differs |= stopped != binding.stopped or draining != binding.draining
    binding.stopped, binding.draining, binding.usage = stopped, draining, usage
    if moved or barred != binding.barred or is_lane != binding.is_lane:
        slots = [(slot, moved or is_active(slot)) for slot in store.table.bound_to(binding)]
        for slot, _ in slots:
            if moved:
                dequeue(store, slot)
            else:
                step_out(store, slot)
        leave_lanes(store, binding)
        binding.queue, binding.open, binding.barred, binding.is_lane = queue, open, barred, is_lane
        if is_lane:
            queue.lanes.append(binding)
            store.usage_based[queue] = None
        for slot, active in slots:
            enqueue(store, slot, ACTIVE if active else PARKED)
    if differs:
        review_all(store, [slot for slot in store.table.bound_to(binding) if slot.admission or is_supervised(slot)])
    store.forget_binding(binding)


cdef int leave_lanes(Store store, QueueBinding binding) except -1:
    if binding.is_lane:
        set_rank(store, binding, 0)
        binding.queue.lanes.remove(binding)
        if not binding.queue.lanes:
            del store.usage_based[binding.queue]
    return 0


def set_limit_ranges(Store store not None, str namespace not None, tuple limit_ranges not None):
    """O(the namespace's workloads)."""
    cdef Slot slot
    store.limit_ranges[namespace] = limit_ranges
    if not limit_ranges:
        del store.limit_ranges[namespace]
    for binding in store.bindings.get(namespace, {}).values():
        for slot in store.table.bound_to(binding):
            update(store, slot, slot.workload, slot.reclaimed)
