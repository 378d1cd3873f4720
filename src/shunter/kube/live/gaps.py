"""Words for the kinds that could not be read."""

from collections.abc import Mapping

from shunter.kube.live.resources import CONFIG_MAP, KINDS
from shunter.kube.values import KUEUE

FORBIDDEN, ABSENT = "forbidden", "not installed"

_DEFAULT_SETTINGS = "Kueue's default settings are assumed; give its Configuration as a file"
_OF_JOBS = "such jobs count only through their Workloads"
_OF_DEVICES = "devices of DRA may not be charged"
_OF_RUNTIMES = "of a new TrainJob, only its spec.trainer is counted"
_CONSEQUENCES = {
    "AdmissionCheck": "queues that have checks will seem inactive",
    "ClusterQueue": "the answer has no queues and no quota",
    "ClusterTrainingRuntime": _OF_RUNTIMES,
    "Cohort": "the answer lacks the cohorts' own quota and their hierarchy",
    "DeviceClass": _OF_DEVICES,
    "Kueue": _DEFAULT_SETTINGS,
    "LimitRange": "pods' default requests and limits are not applied",
    "LocalQueue": "waiting workloads will seem to have no queue",
    "Namespace": "namespace selectors see no label but the name",
    "Node": "a flavor with a topology has nowhere to place pods",
    "Pod": "nodes may seem emptier than they are",
    "PriorityClass": "a new job's pod priority counts as 0",
    "ResourceClaimTemplate": _OF_DEVICES,
    "ResourceFlavor": "queues will seem inactive",
    "RuntimeClass": "a new job's pod overhead is not counted",
    "Topology": "queues whose flavors have a topology will seem inactive",
    "TrainingRuntime": _OF_RUNTIMES,
    "Workload": "the answer lacks what runs and waits, and jobs are planned as new",
    "WorkloadPriorityClass": "a new job that names one will seem unable to run",
}


def warnings_for(gaps: Mapping[str, str]) -> list[str]:
    """One for each kind of `gaps`, which has the causes. Kinds with one cause and one consequence share it."""
    if gaps.get("Workload") == gaps.get("ClusterQueue") == ABSENT:
        rest = {kind: cause for kind, cause in gaps.items() if KINDS[kind] != KUEUE and kind != "ConfigMap"}
        return ["Kueue is not installed, so the cluster has no queues and no Workloads", *warnings_for(rest)]
    warnings = []
    alike: dict[tuple[str, str], list[str]] = {}
    for kind, cause in sorted(gaps.items()):
        if kind == "ConfigMap":
            state = "was not found" if cause == ABSENT else f"is {cause}"
            warnings.append(f"the ConfigMap {CONFIG_MAP} {state}, so {_DEFAULT_SETTINGS}")
        else:
            alike.setdefault((cause, _CONSEQUENCES.get(kind, _OF_JOBS)), []).append(kind)
    for (cause, consequence), kinds in alike.items():
        subject = f"the kinds {', '.join(kinds)} are" if len(kinds) > 1 else f"the kind {kinds[0]} is"
        warnings.append(f"{subject} {cause}, so {consequence}")
    return warnings
