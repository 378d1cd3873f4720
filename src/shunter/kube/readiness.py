"""What a dump's silence about ready pods means."""

from msgspec.structs import replace

from shunter.kube.inventory import Entry
from shunter.kube.settings import Settings
from shunter.model.timeouts import PodsReady
from shunter.model.workloads import Workload


def with_readiness(workload: Workload, entry: Entry, wait: PodsReady, settings: Settings, now: float) -> Workload:
    """A Workload as the wait for its pods should see it at the time of the dump.

    The wait is on by default, but the dump may be of a cluster where it is off. There no job reports its pods, and
    they must not all time out.
    """
    status = workload.status
    if status is None:
        return workload
    if status.deactivated and "DeactivationTarget" in entry.true_conditions():
        return replace(workload, active=False)
    if status.queue is None:
        timed_out = status.requeued_at is not None and entry.conditions()["Evicted"].raw["reason"] == "PodsReadyTimeout"
        by_creation = timed_out and wait.order_by == "Creation"
        return replace(workload, status=replace(status, requeued_at=None)) if by_creation else workload
    if status.ready or status.reserved or status.evicted:
        return workload
    since = status.ready_changed_at or status.started_at or status.admitted_at
    overdue = since is None or since + wait.timeout < now
    if "PodsReady" not in entry.conditions():
        is_exempt = overdue or "ownerReferences" in entry.metadata
    elif is_exempt := overdue and not settings.given:
        entry.notes.append(
            "counts as ready, as it has outlasted the default waitForPodsReady; add Kueue's Configuration"
        )
    return replace(workload, status=replace(status, ready=True)) if is_exempt else workload
