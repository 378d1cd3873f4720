"""A batch-scheduling core that makes Kueue's decisions."""

from importlib import import_module
from typing import Any

_HOMES = {
    "errors": "InvalidInputError ShunterError ShunterWarning StateError UnknownKeyError",
    "model.cluster": "Limit LimitRange Namespace Node Pod Topology",
    "model.config": "Config FairSharing Transformation",
    "model.constraints": "AffinityTerm Requirement Selector Taint Toleration",
    "model.queues": "ClusterQueue Cohort Fungibility LocalQueue Preemption Quota ResourceFlavor ResourceGroup",
    "model.workloads": "PodSet PodSetAssignment TopologyRequest Workload WorkloadPriorityClass WorkloadStatus",
    "results": "CohortStatus Obstacle PlacementFailure QueueStatus Reason ResourceStatus",
    "scheduler": "Admission Decisions Eviction Scheduler",
    "kube.manifests": "from_manifest",
    "kube.replay": "Replayer",
    "kube.recorder": "Recorder",
    "placement": "Placement",
    "queue": "QueueCounts QueueItem QueueStats SchedulingQueue",
    "queue_waiting": "AsyncQueue BlockingQueue",
    "dispatch": "Action Dispatcher DispatchStatus",
    "federation": "ClusterAdmission ClusterEviction ClusterReason Federation FederationDecisions",
    "hosts.runner": "JobFuture JobToken Runner job_token",
    "sim": "simulate",
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'shunter' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"shunter.{_HOME_OF[name]}"), name)
    return value
