"""A dry run in words."""

from shunter.cli.page import Page
from shunter.model.quantity import format_quantity
from shunter.model.wording import counted
from shunter.plan.dry_run import JOB_CHANGED, DryRun
from shunter.results import CohortStatus, QueueStatus, Reason
from shunter.scheduler import Admission

PREEMPTION_REASONS = {
    "InClusterQueue": "which goes first in their queue",
    "InCohortReclamation": "which reclaims its queue's quota",
    "InCohortFairSharing": "to even out the fair shares",
    "InCohortReclaimWhileBorrowing": "which borrows at a higher priority",
}
_EVICTION_REASONS = {
    "NodeFailures": "one of its nodes has failed and none can stand in",
    "Deactivated": "it is deactivated",
    "ClusterQueueStopped": "its ClusterQueue is being drained",
    "LocalQueueStopped": "its LocalQueue is being drained",
    "AdmissionCheck": "an admission check asks for a retry",
    "PodsReadyTimeout": "its pods are not ready in time",
    "DeactivatedDueToAdmissionCheck": "an admission check has rejected it, which deactivates it",
    "DeactivatedDueToMaximumExecutionTimeExceeded": "its time is up, which deactivates it",
    "DeactivatedDueToRequeuingLimitExceeded": "its pods have too often not been ready in time, which deactivates it",
    JOB_CHANGED: "the edit of its job stops it",
}
_MAX_INDENT = 8


def print_plan(page: Page, run: DryRun) -> None:
    outcome, waiting = run.outcome, run.newly_waiting
    if outcome.loop:
        page.heading("Eviction loop", "red")
        page.line(f"These would go on evicting each other: {page.names(outcome.loop, 10)}.")
        page.line("What follows is one moment of the loop.")
    if outcome.admitted:
        page.heading(f"Would start ({len(outcome.admitted):,})", "green")
        replaces = {new: old for old, new in outcome.replaced.items()}
        for key in page.some(outcome.admitted):
            admission = outcome.admitted[key]
            page.line(f"{key} in {admission.queue}" + (f", replacing {replaces[key]}" if key in replaces else ""))
            print_admission(page, run, admission, indent=4)
    if outcome.reserved:
        page.heading(f"Would get quota, and wait for admission checks ({len(outcome.reserved):,})", "green")
        for key in page.some(outcome.reserved):
            page.line(f"{key} in {outcome.reserved[key].queue}: {run.reason(key).message}")
            print_admission(page, run, outcome.reserved[key], indent=4)
    if outcome.unreserved:
        page.heading(f"Would give up their quota before starting ({len(outcome.unreserved):,})", "yellow")
        page.line(f"{page.names(list(outcome.unreserved))}, as their queue is stopped")
    still_reserved = (
        [] if run.before else [key for key in run.scheduler.keys("reserved") if key not in outcome.reserved]
    )
    if still_reserved:
        page.heading(f"Have quota, and wait for admission checks ({len(still_reserved):,})", "yellow")
        for key in page.some(still_reserved):
            page.line(f"{key}: {run.reason(key).message}")
    evictions = [
        f"{key} for {victim.by}, {PREEMPTION_REASONS[victim.reason]}" for key, victim in outcome.preempted.items()
    ] + [f"{key}, as {_EVICTION_REASONS.get(reason, reason)}" for key, reason in outcome.evicted.items()]
    if evictions:
        page.heading(f"Would be evicted ({len(evictions):,})", "red")
        for line in page.some(evictions):
            page.line(line)
    for title, colour, permanent in (("Can never run as configured", "red", True), ("Would wait", "yellow", False)):
        alike: dict[tuple[str | None, str], list[str]] = {}
        for key, reason in waiting.items():
            if reason.permanent == permanent:
                alike.setdefault((reason.queue, reason.message), []).append(key)
        if alike:
            page.heading(f"{title} ({sum(map(len, alike.values())):,})", colour)
            for (queue, _), keys in page.some(alike.items()):
                page.line(page.names(keys) + (f" in {queue}" if queue else ""))
                for cause in causes(waiting[keys[0]]):
                    page.line(cause, indent=4)
    if not (outcome.admitted or outcome.reserved or still_reserved or evictions or waiting):
        page.heading("Nothing would start, be evicted or wait" + (" because of the change." if run.before else "."))
    if run.changed_quota:
        page.heading("Quota that changes" if run.before else "Quota afterwards")
        _print_quota(page, run.changed_quota)
    if waiting:
        page.console.print()
        page.line("`shunter explain NAME FILE...` says what would let a workload in.", indent=0, style="dim")


def print_admission(page: Page, run: DryRun, admission: Admission, indent: int) -> None:
    for pod_set, held in zip(run.workloads[admission.key].pod_sets, admission.pod_sets, strict=True):
        text = f"{held.name}: " if len(admission.pod_sets) > 1 else ""
        text += f"{held.count} of {pod_set.count} pods" if held.count < pod_set.count else counted(held.count, "pod")
        by_flavor: dict[str, list[str]] = {}
        for resource, flavor in sorted(held.flavors.items()):
            by_flavor.setdefault(flavor, []).append(
                f"{format_quantity(resource, held.usage.get(resource, 0))} {resource}"
            )
        text += "".join(f"; {', '.join(amounts)} from {flavor}" for flavor, amounts in by_flavor.items())
        if held.domains:
            domains = [f"{'/'.join(values)} ({pods})" for values, pods in held.domains.items()]
            text += f"; on {page.names(domains, 6)}"
        page.line(text, indent)


def causes(reason: Reason) -> list[str]:
    """One line for each obstacle. Pod sets add up, so of their shortages of one resource the last says it all."""
    latest = {(item.flavor, item.resource or item.message): item.message for item in reason.obstacles}
    return list(dict.fromkeys(latest.values())) or [reason.message]


def _print_quota(page: Page, tree: list[tuple[int, CohortStatus]]) -> None:
    rows = [["Queue", "Flavor", "Resource", "Used", "Quota", "Borrowed"]]
    for depth, status in tree[: page.limit]:
        name = "  " * min(depth, _MAX_INDENT) + status.name + ("" if isinstance(status, QueueStatus) else " (cohort)")
        for item in status.resources:
            quota = item.nominal if isinstance(status, QueueStatus) else item.subtree_quota
            amounts = ["unlimited" if n is None else format_quantity(item.resource, n) for n in (item.usage, quota)]
            borrowed = format_quantity(item.resource, item.borrowed) if item.borrowed else ""
            rows.append([name, item.flavor, item.resource, *amounts, borrowed])
            name = ""
        if not status.resources:
            rows.append([name, "", "", "", "", ""])
    page.table(rows, first_number=3)
    page.count_the_rest(len(tree) - page.limit if page.limit else 0)
