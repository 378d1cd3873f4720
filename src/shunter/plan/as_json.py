"""Dry runs and diagnoses as JSON data. docs/plan.md and docs/explain.md describe the members."""

import msgspec

from shunter.kube.outcomes import Json, admission_json, preempted_json
from shunter.plan.diagnosis import Diagnosis
from shunter.plan.dry_run import DryRun
from shunter.results import CohortStatus, QueueStatus, Reason


def plan_json(run: DryRun) -> Json:
    outcome = run.outcome
    return {
        "admitted": {key: admission_json(admission) for key, admission in outcome.admitted.items()},
        "reserved": {key: admission_json(admission) for key, admission in outcome.reserved.items()},
        "preempted": preempted_json(outcome.preempted.values()),
        "evicted": outcome.evicted,
        "deactivated": outcome.deactivated,
        "unreserved": outcome.unreserved,
        "replaced": outcome.replaced,
        "pending": {key: _reason(reason) for key, reason in run.newly_waiting.items()},
        "loop": outcome.loop,
        "quota": [_quota(status) for _, status in run.changed_quota],
        "skipped": dict(run.cluster.skipped),
        "warnings": run.cluster.warnings,
    }


def diagnosis_json(run: DryRun, diagnosis: Diagnosis) -> Json:
    line, key = diagnosis.line, diagnosis.key
    return {
        "workload": key,
        "verdict": diagnosis.verdict,
        "admission": diagnosis.admission and admission_json(diagnosis.admission),
        "preempts": diagnosis.victims,
        "preemptedBy": diagnosis.eviction and diagnosis.eviction.by,
        "inLoop": key in run.outcome.loop,
        "pending": diagnosis.reason and _reason(diagnosis.reason),
        "obstacles": [_members(obstacle) for obstacle in diagnosis.reason.obstacles] if diagnosis.reason else [],
        "position": line.index(key) + 1 if key in line else None,
        "ahead": line[: line.index(key)] if key in line else [],
        "holders": [
            {
                "clusterQueue": group.queue,
                "workloads": group.keys,
                "usage": [{"flavor": slot[0], "resource": slot[1], "amount": n} for slot, n in group.usage.items()],
                "protection": group.protection,
            }
            for group in diagnosis.holders
        ],
        "remedies": [{"kind": item.kind, "change": item.change, "evicts": item.victims} for item in diagnosis.remedies],
        "warnings": run.cluster.warnings,
    }


def _reason(reason: Reason) -> Json:
    return {
        "clusterQueue": reason.queue,
        "reason": reason.code,
        "message": reason.message,
        "permanent": reason.permanent,
    }


def _quota(status: CohortStatus) -> Json:
    return {
        "kind": "ClusterQueue" if isinstance(status, QueueStatus) else "Cohort",
        "name": status.name,
        "parent": status.parent,
        "resources": [_members(resource) for resource in status.resources],
    }


_CAMEL_CASE = {
    "pod_set": "podSet",
    "borrowing_limit": "borrowingLimit",
    "lending_limit": "lendingLimit",
    "subtree_quota": "subtreeQuota",
}


def _members(result: msgspec.Struct) -> Json:
    return {
        _CAMEL_CASE.get(name, name): _members(value) if isinstance(value, msgspec.Struct) else value
        for name, value in msgspec.structs.asdict(result).items()
        if value is not None
    }
