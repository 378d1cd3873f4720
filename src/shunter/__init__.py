"""A batch-scheduling core that makes Kueue's decisions. docs/api.md lists these names by topic."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shunter.errors import InvalidInputError, ShunterError, ShunterWarning, StateError, UnknownKeyError
from shunter.model.checks import AdmissionCheck, CheckRule
from shunter.model.cluster import Limit, LimitRange, Namespace, Node, Pod, Topology
from shunter.model.config import Config, FairSharing, Transformation, UsageSharing
from shunter.model.constraints import AffinityTerm, Requirement, Selector, Taint, Toleration
from shunter.model.devices import PlacedPod
from shunter.model.policy import Policy
from shunter.model.queues import (
    ClusterQueue,
    Cohort,
    Fungibility,
    LocalQueue,
    Preemption,
    Quota,
    ResourceFlavor,
    ResourceGroup,
)
from shunter.model.timeouts import PodsReady, TimeLimit
from shunter.model.workloads import (
    PodSet,
    PodSetAssignment,
    TopologyRequest,
    Workload,
    WorkloadPriorityClass,
    WorkloadStatus,
)
from shunter.moves import Move, RoomPlan
from shunter.results import CohortStatus, Forecast, Obstacle, PlacementFailure, QueueStatus, Reason, ResourceStatus
from shunter.scheduler import Admission, Decisions, Eviction, Scheduler

# These are slow to import, or few programs need them, so each is imported when it is first used.
_HOME_OF = {
    name: module
    for module, names in {
        "dispatch": ["Action", "Dispatcher", "DispatchStatus"],
        "durable": ["DurableScheduler", "Reconciliation"],
        "federation": ["ClusterAdmission", "ClusterEviction", "ClusterReason", "Federation", "FederationDecisions"],
        "hosts.runner": ["JobFuture", "JobToken", "Runner", "job_token"],
        "kube.manifests": ["from_manifest"],
        "kube.recorder": ["Recorder"],
        "kube.replay": ["Replayer"],
        "placement": ["Placement"],
        "queue": ["QueueCounts", "QueueItem", "QueueStats", "SchedulingQueue"],
        "queue_waiting": ["AsyncQueue", "BlockingQueue"],
        "sim": ["simulate"],
    }.items()
    for name in names
}

if TYPE_CHECKING:
    from shunter.dispatch import Action, Dispatcher, DispatchStatus
    from shunter.durable import DurableScheduler, Reconciliation
    from shunter.federation import ClusterAdmission, ClusterEviction, ClusterReason, Federation, FederationDecisions
    from shunter.hosts.runner import JobFuture, JobToken, Runner, job_token
    from shunter.kube.manifests import from_manifest
    from shunter.kube.recorder import Recorder
    from shunter.kube.replay import Replayer
    from shunter.placement import Placement
    from shunter.queue import QueueCounts, QueueItem, QueueStats, SchedulingQueue
    from shunter.queue_waiting import AsyncQueue, BlockingQueue
    from shunter.sim import simulate

    __version__: str
else:

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("shunter")
        if name not in _HOME_OF:
            raise AttributeError(f"module 'shunter' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"shunter.{_HOME_OF[name]}"), name)
        return value


def __dir__() -> list[str]:
    return __all__


__all__ = [
    "Action", "Admission", "AdmissionCheck", "AffinityTerm", "AsyncQueue", "BlockingQueue", "CheckRule",
    "ClusterAdmission", "ClusterEviction", "ClusterQueue", "ClusterReason", "Cohort", "CohortStatus", "Config",
    "Decisions", "DispatchStatus", "Dispatcher", "DurableScheduler", "Eviction", "FairSharing", "Federation",
    "FederationDecisions", "Forecast", "Fungibility", "InvalidInputError", "JobFuture", "JobToken", "Limit",
    "LimitRange", "LocalQueue", "Move", "Namespace", "Node", "Obstacle", "PlacedPod", "Placement", "PlacementFailure",
    "Pod", "PodSet", "PodSetAssignment", "PodsReady", "Policy", "Preemption", "QueueCounts", "QueueItem", "QueueStats",
    "QueueStatus", "Quota", "Reason", "Reconciliation", "Recorder", "Replayer", "Requirement", "ResourceFlavor",
    "ResourceGroup", "ResourceStatus", "RoomPlan", "Runner", "Scheduler", "SchedulingQueue", "Selector", "ShunterError",
    "ShunterWarning", "StateError", "Taint", "TimeLimit", "Toleration", "Topology", "TopologyRequest", "Transformation",
    "UnknownKeyError", "UsageSharing", "Workload", "WorkloadPriorityClass", "WorkloadStatus", "from_manifest",
    "job_token", "simulate",
]  # fmt: skip
