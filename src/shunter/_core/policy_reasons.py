"""What a Policy has to do with a workload's wait."""

from math import inf

from msgspec.structs import replace

from shunter._core.catalog import Catalog
from shunter._kernels.policy.overdue import next_in_line
from shunter._kernels.policy.reservations import Reserving
from shunter._kernels.policy.tracker import Tracker
from shunter._kernels.state.workloads import Slot
from shunter.model.wording import span
from shunter.results import Reason


def under_policy(catalog: Catalog, slot: Slot, reason: Reason) -> Reason:
    """Add to, or replace, the reason that Kueue's rules give."""
    tracker, order = catalog.tracker, catalog.cycle.order
    if tracker is None or not isinstance(order, Reserving) or reason.permanent or reason.code == "reserved":
        return reason
    now = tracker.clock
    if reason.code == "no-fit" and (time := order.may_evict_at(slot)) is not None:
        wait = span(time - now)
        message = f"{reason.message}; what it may evict has a minimum run time, and the first reaches it in {wait}"
        return replace(reason, message=message, expected_start=time)
    holder, start = order.foresee(slot) or (None, inf)
    when = "once enough has finished" if start == inf else "now" if start <= now else f"in about {span(start - now)}"
    if holder is not None and holder.key != slot.key:
        message = (
            f"it fits, but would delay {holder.key}, which has waited {span(tracker.waited(holder))} "
            f"and has a reservation to start {when}"
        )
        return replace(reason, code="reserved", message=message)
    if reason.code == "needs-preemption":
        return reason
    if holder is not None:
        message = f"{reason.message}; it has a reservation, and is expected to start {when}"
        return replace(reason, message=message, expected_start=start if start < inf else None)
    return replace(reason, message="; ".join([reason.message, *_standing(tracker, slot)]))


def _standing(tracker: Tracker, slot: Slot) -> list[str]:
    usage, run_time = tracker.outlook(slot)
    remarks = []
    if usage is not None:
        remarks.append(f"queues that have used less go first, and its own has held {usage:.0%} of the cohort of late")
    if run_time is not None:
        remarks.append(f"shorter workloads go first, and it is expected to run for {span(run_time)}")
    due = next_in_line(tracker, slot)
    if due is not None and due > tracker.clock > -inf:
        remarks.append(f"if it still waits in {span(due - tracker.clock)}, it can get a reservation")
    elif due is not None and tracker.clock > -inf:
        remarks.append("it is overdue, and gets a reservation once no other has one and its queue is within its share")
    return remarks
