"""What Kueue recorded of a workload, in words and as JSON."""

from shunter.cli.page import Page
from shunter.kube.cluster_files import Cluster
from shunter.kube.outcomes import Json
from shunter.kube.recorded import Condition, Record, record_of
from shunter.model.wording import counted
from shunter.plan.times import moment, relative

_CAUSES = {
    "AdmissionCheck": "an admission check rejected it",
    "MaximumExecutionTimeExceeded": "it ran past its maximumExecutionTimeSeconds",
    "RequeuingLimitExceeded": "its pods failed to become ready too many times",
    None: "someone set its spec.active to false",
}


def find_record(cluster: Cluster, key: str) -> Record | None:
    for entry in cluster.entries:
        if entry.kind == "Workload" and entry.key == key:
            with entry:
                record = record_of(entry)
            return record if record.conditions or record.checks or record.backoff_ends else None
    return None


def print_record(page: Page, record: Record, now: float) -> None:
    def when(since: float | None) -> str:
        return "" if since is None else f", {relative(since, now)}"

    def saying(message: str) -> str:
        return f": {message}" if message else ""

    lines = [
        f"{item.type} is {item.holds} ({item.reason}){when(item.since)}{saying(item.message)}"
        for item in _telling(record)
    ]
    if deactivation := record.deactivation:
        cause = _CAUSES.get(deactivation.cause, deactivation.cause)
        message = deactivation.message if deactivation.cause else ""
        lines.append(f"deactivated{when(deactivation.since)}, as {cause}{saying(message)}")
    lines += [
        f"admission check {check.name} is {check.state}{when(check.since)}{saying(check.message)}"
        for check in record.checks
    ]
    if (end := record.backoff_ends) is not None:
        tries = f", after {counted(record.requeues, 'timeout')}" if record.requeues else ""
        lines.append(f"its backoff {'ends' if end > now else 'ended'} at {moment(end)}{when(end)}{tries}")
    if lines:
        page.heading("What Kueue recorded")
    for line in lines:
        page.line(line)


def _telling(record: Record) -> list[Condition]:
    """The conditions that say something that the others don't imply."""
    if record.holds("Finished"):
        wanted = ["Finished"]
    elif record.holds("Admitted"):
        wanted = ["Admitted", "PodsReady"]
    else:
        wanted = ["QuotaReserved", "Admitted"] if record.holds_quota else ["QuotaReserved"]
    if record.holds("Evicted") and not record.deactivation:
        wanted.append("Evicted")
    return [item for name in wanted if (item := record.conditions.get(name)) and item.reason]


def record_json(record: Record) -> Json:
    def date(seconds: float | None) -> str | None:
        return None if seconds is None else moment(seconds)

    deactivation = record.deactivation
    return {
        "conditions": {
            name: {"status": item.holds, "reason": item.reason, "message": item.message, "since": date(item.since)}
            for name, item in record.conditions.items()
        },
        "checks": {
            check.name: {"state": check.state, "message": check.message, "since": date(check.since)}
            for check in record.checks
        },
        "deactivated": deactivation and deactivation._asdict() | {"since": date(deactivation.since)},
        "backoffEnds": date(record.backoff_ends),
    }
