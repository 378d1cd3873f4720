"""What a federation answers. `attempt` is None for a workload that was submitted to one cluster's scheduler."""

from typing import Literal

from msgspec import Struct

from shunter.results import Reason
from shunter.scheduler import Admission


class ClusterAdmission(Struct, frozen=True):
    """A workload that has got quota, and on which cluster."""

    key: str
    cluster: str
    attempt: int | None
    admission: Admission  # as that cluster's scheduler made it


class ClusterEviction(Struct, frozen=True):
    """A run that has to stop or has been given up, and on which cluster."""

    key: str
    cluster: str
    attempt: int | None
    reason: str  # the scheduler's, or ClusterLost or ClusterRemoved
    by: str | None = None


class FederationDecisions(Struct):
    """A scheduler's `Decisions`, over all clusters."""

    admitted: list[ClusterAdmission] = []
    preempted: list[ClusterEviction] = []
    evicted: list[ClusterEviction] = []
    lost: list[ClusterEviction] = []  # runs given up with their cluster; they need no `release`
    replaced: dict[str, str] = {}
    changed: bool = False
    reserved: list[ClusterAdmission] = []  # hold quota there, and wait for that cluster's checks
    unreserved: dict[str, str] = {}
    deactivated: dict[str, str] = {}


class ClusterReason(Struct, frozen=True):
    """Why one cluster isn't running a workload that waits."""

    code: Literal["excluded", "inactive", "not-offered", "queued"]
    message: str
    reason: Reason | None = None  # the scheduler's own, where a copy is queued
