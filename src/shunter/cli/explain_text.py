"""A diagnosis in words."""

from shunter.cli.page import Page
from shunter.cli.plan_text import PREEMPTION_REASONS, causes, print_admission
from shunter.cli.recorded import print_record
from shunter.kube.recorded import Record
from shunter.model.quantity import format_quantity
from shunter.plan.diagnosis import Diagnosis
from shunter.plan.dry_run import DryRun
from shunter.results import Reason

_VERDICTS = {
    "finished": ("has finished.", ""),
    "replaced": ("would be replaced by a larger slice.", ""),
    "running": ("is running.", "green"),
    "reserved": ("holds quota, but may not start yet.", "yellow"),
    "would-start": ("would start now.", "green"),
    "waiting": ("is waiting, and can run once there is room for it.", "yellow"),
    "never": ("can never run as configured.", "red"),
}


def print_diagnosis(page: Page, run: DryRun, diagnosis: Diagnosis, record: Record | None, now: float) -> None:
    _print_state(page, run, diagnosis, record)
    if record is not None:
        print_record(page, record, now)
    if diagnosis.reason is not None and diagnosis.admission is None:
        _print_obstacles(page, run, diagnosis, diagnosis.reason)


def _print_state(page: Page, run: DryRun, diagnosis: Diagnosis, record: Record | None) -> None:
    key, reason = diagnosis.key, diagnosis.reason
    verdict, colour = _VERDICTS[diagnosis.verdict]
    if diagnosis.verdict == "waiting" and key not in diagnosis.line:
        verdict = "is being held back."
    elif key in run.outcome.reserved:
        verdict = "would get quota now, but could not start yet."
    elif diagnosis.verdict == "running":
        pods = record.conditions.get("PodsReady") if record else None
        if record is not None and record.is_reserved:
            verdict, colour = _VERDICTS["reserved"]
        elif pods is not None and not pods.holds:
            verdict, colour = "is admitted, but not all its pods are ready.", "yellow"
    page.heading(f"{key} {verdict}", colour)
    if key in run.outcome.loop:
        page.line(f"It is in an eviction loop: {page.names(run.outcome.loop, 10)} would go on evicting each other.")
    if eviction := diagnosis.eviction:
        page.line(f"First it would be evicted for {eviction.by}, {PREEMPTION_REASONS[eviction.reason]}.")
    if diagnosis.victims:
        page.line(f"It would evict {page.names(diagnosis.victims, 10)}.")
    if diagnosis.admission is not None:
        verb = "admits it" if colour == "green" else "gives it"
        page.line(f"ClusterQueue {diagnosis.admission.queue} {verb}:")
        print_admission(page, run, diagnosis.admission, indent=4)
    if reason is not None and diagnosis.admission is not None:
        page.line(f"{reason.message[:1].upper()}{reason.message[1:]}.")
    elif reason is not None:
        _print_place(page, run, diagnosis, reason)


def _print_obstacles(page: Page, run: DryRun, diagnosis: Diagnosis, reason: Reason) -> None:
    key = diagnosis.key
    page.heading("What stops it")
    for cause in page.some(causes(reason)):
        page.line(cause)
    if key in diagnosis.line[1:] and run.queues[reason.queue or ""].strategy == "StrictFIFO":
        head = run.reason(diagnosis.line[0])
        fate = "can never run" if head.permanent else "waits"
        page.line(f"under StrictFIFO nothing passes {diagnosis.line[0]}, which {fate}: {causes(head)[0]}")
    if diagnosis.holders:
        page.heading("Who holds what it needs")
    for group in page.some(diagnosis.holders, 6):
        amounts = [
            f"{format_quantity(resource, n)} {resource} in {flavor}" for (flavor, resource), n in group.usage.items()
        ]
        holders = [_with_priority(run, holder) for holder in group.keys]
        page.line(f"{group.queue} has {', '.join(amounts)}: {page.names(holders)}")
        page.line(group.protection, indent=4)
    if not diagnosis.remedies:
        page.heading("None of the changes that were tried would admit it, alone or together.")
        return
    if diagnosis.remedies[0].kind == "combination":
        page.heading("No single change would admit it, but these together would (they were tried)")
    else:
        page.heading("Any one of these would admit it (each was tried)")
    for remedy in diagnosis.remedies:
        page.line(f"- {remedy.change}" + (f"; evicts {page.names(remedy.victims)}" if remedy.victims else ""))


def _print_place(page: Page, run: DryRun, diagnosis: Diagnosis, reason: Reason) -> None:
    key, line = diagnosis.key, diagnosis.line
    if key not in line or reason.queue is None:
        return
    ahead = [_with_priority(run, other) for other in line[: line.index(key)]]
    page.line(
        f"It is number {len(ahead) + 1:,} of {len(line):,} in {reason.queue} ({run.queues[reason.queue].strategy}), "
        f"at priority {run.priority(run.workloads[key])}."
    )
    if ahead:
        page.line(f"Ahead of it: {page.names(ahead)}")


def _with_priority(run: DryRun, key: str) -> str:
    starting = ", about to start" if key in run.outcome.admitted else ""
    return f"{key} (priority {run.priority(run.workloads[key])}{starting})"
