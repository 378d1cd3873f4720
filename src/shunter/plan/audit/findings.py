"""What an audit reports."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

Code = Literal[
    "cohort-cycle",
    "eviction-loop",
    "idle-queue",
    "parked",
    "usage-differs",
    "overused-node",
    "not-started",
    "never-runs",
    "undeliverable-quota",
]
CODES: tuple[Code, ...] = get_args(Code)
"""Worst first."""

NEEDS: dict[Code, tuple[str, ...]] = {
    "idle-queue": ("AdmissionCheck", "ClusterQueue", "Cohort", "Namespace", "ResourceFlavor", "Topology"),
    "parked": ("Cohort", "ConfigMap", "Kueue", "LimitRange", "Namespace", "Pod", "ResourceClaimTemplate", "Workload"),
    "eviction-loop": ("Cohort", "ConfigMap", "Kueue", "Workload"),
    "usage-differs": ("Workload",),
    "never-runs": (
        *("AdmissionCheck", "ClusterQueue", "Cohort", "ConfigMap", "Kueue", "LocalQueue", "Namespace", "Node"),
        *("ResourceFlavor", "Topology", "WorkloadPriorityClass"),
    ),
}
"""The kinds without which a finding could be a false alarm."""


class Finding(NamedTuple):
    code: Code
    kind: str  # of the object that it is about
    name: str
    problem: str  # completes a sentence that starts with the object
    evidence: list[str]
    remedy: str
    weight: float = 0  # the greater goes first among those of one code
    witness: str = ""  # a finding has lasted only for as long as this has stayed the same

    @property
    def identity(self) -> tuple[str, str, str, str]:
        return self.code, self.kind, self.name, self.witness


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda item: (CODES.index(item.code), -item.weight, item.kind, item.name))
