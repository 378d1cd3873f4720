"""What Kueue wrote into an object's status, as it stands there."""

from typing import NamedTuple

from shunter.kube.manifest import Manifest
from shunter.kube.values import count, timestamp, word
from shunter.model.fields import Fields

_DUE_TO = "DeactivatedDueTo"


class Condition(NamedTuple):
    type: str
    holds: bool
    reason: str
    message: str
    since: float | None


class Check(NamedTuple):
    name: str
    state: str
    message: str
    since: float | None


class Deactivation(NamedTuple):
    cause: str | None  # such as "RequeuingLimitExceeded"; None if someone set spec.active to false
    message: str
    since: float | None


class Record(NamedTuple):
    """Of a Workload."""

    conditions: dict[str, Condition]
    checks: list[Check]
    deactivation: Deactivation | None
    backoff_ends: float | None
    requeues: int
    holds_quota: bool

    def holds(self, condition: str) -> bool:
        return condition in self.conditions and self.conditions[condition].holds

    @property
    def is_reserved(self) -> bool:
        """Whether it has quota, but may not start."""
        refused = "Admitted" in self.conditions or any(check.state != "Ready" for check in self.checks)
        return self.holds_quota and not self.holds("Admitted") and refused


def conditions_of(manifest: Manifest) -> dict[str, Condition]:
    true = manifest.true_conditions()
    return {
        kind: Condition(kind, kind in true, _text(item, "reason"), _text(item, "message"), _since(item))
        for kind, item in manifest.conditions().items()
    }


def record_of(workload: Manifest) -> Record:
    status, conditions = workload.child("status"), conditions_of(workload)
    checks = [
        Check(item.need("name", word), _text(item, "state") or "Pending", _text(item, "message"), _since(item))
        for item in status.children("admissionChecks")
    ]
    requeue = status.child("requeueState")
    return Record(
        conditions,
        checks,
        _deactivation(conditions) if workload.child("spec").raw.get("active") is False else None,
        requeue.get("requeueAt", timestamp),
        requeue.get("count", count) or 0,
        "admission" in status,
    )


def _deactivation(conditions: dict[str, Condition]) -> Deactivation:
    evicted, target = conditions.get("Evicted"), conditions.get("DeactivationTarget")
    if evicted and evicted.holds and evicted.reason.startswith("Deactivated"):
        return Deactivation(evicted.reason.partition(_DUE_TO)[2] or None, evicted.message, evicted.since)
    if target and target.holds:
        return Deactivation(target.reason, target.message, target.since)
    return Deactivation(None, "", None)


def _text(item: Fields, field: str) -> str:
    """Free text, which may well look like a template."""
    return str(item.raw.get(field) or "")


def _since(item: Fields) -> float | None:
    return item.get("lastTransitionTime", timestamp)
