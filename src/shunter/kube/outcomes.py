"""Decisions as JSON data, in the form that `shunter replay` and `shunter plan` print."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shunter.scheduler import Admission, Decisions, Eviction

Json = dict[str, Any]


def admission_json(admission: "Admission") -> Json:
    pod_sets = []
    for assignment in admission.pod_sets:
        entry: Json = {"name": assignment.name, "count": assignment.count, "flavors": dict(assignment.flavors)}
        if assignment.domains is not None:
            entry["domains"] = {"/".join(values): pods for values, pods in assignment.domains.items()}
        pod_sets.append(entry)
    return {"clusterQueue": admission.queue, "podSets": pod_sets}


def preempted_json(victims: Iterable["Eviction"]) -> Json:
    return {victim.key: {"by": victim.by, "reason": victim.reason} for victim in victims}


def decisions_json(decisions: "Decisions") -> Json:
    """The members that only checks, timers and holds can fill are left out while they are empty."""
    rare = {
        "reserved": {admission.key: admission_json(admission) for admission in decisions.reserved},
        "deactivated": dict(decisions.deactivated),
        "unreserved": dict(decisions.unreserved),
    }
    return {
        "admitted": {admission.key: admission_json(admission) for admission in decisions.admitted},
        "preempted": preempted_json(decisions.preempted),
        "evicted": {eviction.key: eviction.reason for eviction in decisions.evicted},
        "replaced": dict(decisions.replaced),
        **{name: member for name, member in rare.items() if member},
    }
