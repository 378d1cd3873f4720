"""Why a workload waits."""

from functools import partial
from typing import Any

from shunter._core.catalog import Catalog
from shunter._core.policy_reasons import under_policy
from shunter._kernels.cycle.cycle import Cycle
from shunter._kernels.cycle.diagnosis import Diagnosis
from shunter._kernels.state.workloads import Slot
from shunter.model.quantity import MAX_AMOUNT, format_quantity, from_base
from shunter.model.queues import ANY_FLAVOR, ClusterQueue
from shunter.results import Obstacle, Reason

_CAUSES = {
    "AdmissionCheck": ", as an admission check rejected it",
    "RequeuingLimitExceeded": ", as its pods were too often not ready in time",
    "MaximumExecutionTimeExceeded": ", as it ran past its time limit",
}


def explain(catalog: Catalog, slot: Slot) -> Reason:
    if slot.state == "reserved":
        return _awaiting_checks(slot)
    if slot.admission is not None and not (slot.growing and slot.state == "running"):
        return Reason(code="running", message=f"it is {slot.state}", queue=slot.admission.queue)
    reason = _kept_out(catalog, slot) or _booked(catalog, slot)
    reason = reason or under_policy(catalog, slot, _does_not_start(catalog.cycle, slot))
    if reason.code in ("queued", "needs-preemption") and (unready := catalog.store.unready):
        others = f" and {len(unready) - 1:,} more" if len(unready) > 1 else ""
        message = f"admission is blocked until the pods of {min(unready)}{others} are ready"
        if reason.code == "queued" or catalog.store.blocked:
            return Reason(code="awaiting-ready-pods", message=message, queue=reason.queue)
    return reason


def _awaiting_checks(slot: Slot) -> Reason:
    assert slot.admission is not None and slot.supervision is not None
    checks = [f"{name} ({state})" for name, state in (slot.supervision.checks or {}).items() if state != "Ready"]
    what = f"the admission check{'s' * (len(checks) > 1)} {', '.join(checks)}" if checks else "room on the nodes"
    return Reason(code="awaiting-checks", message=f"it holds quota, and waits for {what}", queue=slot.admission.queue)


def _kept_out(catalog: Catalog, slot: Slot) -> Reason | None:
    """The reasons that have nothing to do with room."""
    workload, binding = slot.workload, slot.binding
    local = catalog.local_queue_of(binding)
    name = local.cluster_queue if local else binding.name if binding.namespace is None else None
    spec = catalog.objects[ClusterQueue].get(name) if name else None
    reason = partial(Reason, queue=name)
    if not workload.active:
        cause = slot.supervision and slot.supervision.deactivated
        return reason(code="deactivated", message="the workload is deactivated" + _CAUSES.get(cause or "", ""))
    if workload.gate is not None:
        return reason(code="gated", message=f"the workload is gated: {workload.gate}")
    if spec is None:
        missing = ("LocalQueue", f"{binding.namespace}/{binding.name}") if name is None else ("ClusterQueue", name)
        return reason(code="missing-queue", message=_absent([missing]), missing=(missing,), permanent=True)
    if workload.priority is None and workload.priority_class not in (None, *catalog.store.priorities):
        missing = ("WorkloadPriorityClass", str(workload.priority_class))
        return reason(code="gated", message=_absent([missing]), missing=(missing,), permanent=True)
    if lacking := catalog.missing_for(spec):
        message = f"ClusterQueue {name} is inactive: {_absent(lacking)}"
        return reason(code="queue-inactive", message=message, missing=tuple(lacking), permanent=True)
    if inactive := catalog.inactive_checks(spec):
        message = f"ClusterQueue {name} is inactive: AdmissionCheck {inactive[0]!r} isn't active"
        return reason(code="queue-inactive", message=message)
    for queue in (local, spec):
        if queue and queue.stop_policy != "None":
            message = f"{type(queue).__name__} {queue.name} is stopped ({queue.stop_policy})"
            return reason(code="queue-inactive", message=message)
    if binding.barred:
        message = f"the namespace selector of ClusterQueue {name} doesn't match namespace {binding.namespace}"
        return reason(code="namespace-mismatch", message=message, permanent=True)
    if slot.shape.violations:
        return reason(code="invalid-resources", message="; ".join(slot.shape.violations), permanent=True)
    if slot.state == "backoff":
        return reason(code="backoff", message="it waits before it is tried again", expected_start=slot.not_before)
    if slot.not_before is not None:
        return reason(code="not-before", message=f"it may not return before the time {slot.not_before}")
    return None


def _booked(catalog: Catalog, slot: Slot) -> Reason | None:
    if slot.key not in catalog.store.bookings or slot.binding.queue is None:
        return None
    message = "nodes are kept for it, and it starts once the workloads that move have been released"
    return Reason(code="queued", message=message, queue=slot.binding.queue.name)


def _absent(missing: list[tuple[str, str]]) -> str:
    return "; ".join(f"{kind} {name!r} doesn't exist" for kind, name in missing)


def _does_not_start(cycle: Cycle, slot: Slot) -> Reason:
    assert slot.binding.queue is not None
    found = Diagnosis(cycle, slot)
    reason = partial(Reason, queue=slot.binding.queue.name)
    if found.claimed:
        return reason(
            code="reserved", message="it fits, but the room is kept for a workload whose victims are stopping"
        )
    if found.held_back:
        return reason(code="reserved", message="it fits, but would delay the head of its queue")
    if found.fits:
        return reason(code="queued", message="it fits, and waits for its turn")
    obstacles = tuple(_obstacle(slot, *note) for note in found.notes)
    causes = "; ".join(dict.fromkeys(obstacle.message for obstacle in obstacles))
    if found.victims:
        message = f"{causes}; it starts once {len(found.victims)} of the running workloads have been evicted"
        return reason(code="needs-preemption", message=message, obstacles=obstacles, victims=tuple(found.victims))
    return reason(
        code="no-fit",
        message=causes,
        obstacles=obstacles,
        permanent=not found.possible,
        expected_start=found.expected_start,
    )


def _obstacle(slot: Slot, kind: Any, set_index: int, flavor: str | None, resource: str | None, detail: Any) -> Obstacle:
    pod_set = slot.shape.pod_sets[set_index].name
    obstacle = partial(Obstacle, kind=kind, pod_set=pod_set, flavor=flavor, resource=resource)
    if kind in ("no-room", "never-placeable"):
        return obstacle(pod_set=detail.pod_set, flavor=detail.flavor, placement=detail, message=detail.message)
    if kind == "resource-not-covered":
        return obstacle(message=f"the queue has no quota for {resource}")
    if kind == "flavor-fixed":
        return obstacle(message=f"the workload that it replaces doesn't have {resource} from flavor {flavor}")
    if resource is None:
        where = f"pod set {pod_set}" if flavor is None else f"pod set {pod_set} on flavor {flavor}"
        return obstacle(message=f"{where}: {detail}" if kind == "topology-mismatch" else detail)
    requested, available, limit = (
        from_base(resource, min(amount, MAX_AMOUNT), slot.shape.devices) for amount in detail
    )
    where = "" if flavor == ANY_FLAVOR else f" in flavor {flavor}"
    message = f"it needs {format_quantity(resource, requested)} {resource}{where}, " + (
        f"but the queue can get at most {format_quantity(resource, limit)}"
        if kind == "exceeds-limit"
        else f"with {format_quantity(resource, available)} available"
    )
    return obstacle(requested=requested, available=available, limit=limit, message=message)
