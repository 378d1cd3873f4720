"""The pod sets that Kueue derives from each kind of job."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from shunter.errors import InvalidInputError
from shunter.kube.manifest import Manifest
from shunter.kube.pod_sets import LAYERS, read_pod_set, shared, template_shape
from shunter.kube.values import KUEUE, count, label, word
from shunter.model.fields import Fields
from shunter.model.quantity import parse_quantity
from shunter.model.validation import flag
from shunter.model.wording import did_you_mean, show
from shunter.model.workloads import PodSet


class Role(NamedTuple):
    """The pods of a job that come from one template."""

    name: str
    template: Fields
    pods: int
    min_count: int | None = None


def number(value: object) -> int:
    """A count in a label or annotation."""
    text = label(value)
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise InvalidInputError(f"expected a whole number, got {show(value)}")
    return count(int(text))


def _count(spec: Fields, field: str, default: int = 1) -> int:
    value = spec.get(field, count)
    return default if value is None else value


def _pods_at_once(job_spec: Fields) -> int:
    parallelism = _count(job_spec, "parallelism")
    return min(parallelism, _count(job_spec, "completions", parallelism))


_JOB_FIELDS = """
    activeDeadlineSeconds backoffLimit backoffLimitPerIndex completionMode completions managedBy manualSelector
    maxFailedIndexes parallelism podFailurePolicy podReplacementPolicy selector successPolicy suspend template
    ttlSecondsAfterFinished
"""


def _job(job: Manifest) -> list[Role]:
    spec = job.child("spec", _JOB_FIELDS.split())
    least = job.metadata.child("annotations").get(f"{KUEUE}/job-min-parallelism", number)
    return [Role("main", spec.child("template"), _pods_at_once(spec), least)]


def _job_set(job: Manifest) -> list[Role]:
    roles = []
    for replicated in job.child("spec").children("replicatedJobs"):
        spec = replicated.child("template").child("spec", _JOB_FIELDS.split())
        pods = _count(replicated, "replicas") * _pods_at_once(spec)
        roles.append(Role(replicated.need("name", word), spec.child("template"), pods))
    return roles


def _pytorch_job(job: Manifest) -> list[Role]:
    replicas = job.child("spec").child("pytorchReplicaSpecs")
    by_role = {str(name).lower(): name for name in replicas.raw}  # The operator accepts any letter case.
    replicas.expect(["Master", "Worker", by_role.get("master", ""), by_role.get("worker", "")])
    specs = {role: replicas.child(by_role[role]) for role in ("master", "worker") if role in by_role}
    return [Role(role, spec.child("template"), _count(spec, "replicas")) for role, spec in specs.items()]


def _leader_worker_set(job: Manifest) -> list[Role]:
    """One replica's roles: each replica is a workload of its own."""
    group = job.child("spec").child("leaderWorkerTemplate")
    size, workers = _count(group, "size"), group.child("workerTemplate")
    if "leaderTemplate" not in group:
        return [Role("main", workers, size)]
    return [Role("leader", group.child("leaderTemplate"), 1), Role("worker", workers, size - 1)]


# What KubeRay adds to the pods that a manifest describes.
_SUBMITTER = {"resources": {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": 1, "memory": "1Gi"}}}
_AUTOSCALER = {"requests": {"cpu": "500m", "memory": "512Mi"}, "limits": {"cpu": "500m", "memory": "512Mi"}}
_REDIS_CLEANUP = {"cpu": "200m", "memory": "256Mi"}


def _ray_roles(job: Manifest, cluster: Fields, sidecars: Sequence[object] = ()) -> list[Role]:
    head = cluster.child("headGroupSpec").child("template")
    fields = head.child("spec").children("containers")
    if not fields:
        raise head.invalid("spec.containers", "is missing or empty")
    containers: list[Any] = [container.raw for container in fields]
    if "gcsFaultToleranceOptions" in cluster or (job.annotation("ray.io/ft-enabled") or "").lower() == "true":
        resources = fields[0].child("resources")
        asked = resources.child("requests")
        raised = {
            resource: max(asked.get(resource, parse_quantity) or 0, parse_quantity(least))
            for resource, least in _REDIS_CLEANUP.items()
        }
        containers[0] = {**containers[0], "resources": {**resources.raw, "requests": {**asked.raw, **raised}}}
    if cluster.get("enableInTreeAutoscaling", flag):
        containers.append({"resources": cluster.child("autoscalerOptions").raw.get("resources", _AUTOSCALER)})
    spec = {**head.child("spec").raw, "containers": [*containers, *sidecars]}
    roles = [Role("head", Fields({**head.raw, "spec": spec}, head.path, head.notes), 1)]
    for group in cluster.children("workerGroupSpecs"):
        pods = _count(group, "replicas") * max(1, _count(group, "numOfHosts"))
        roles.append(Role(group.need("groupName", word), group.child("template"), pods))
    return roles


def _ray_cluster(job: Manifest) -> list[Role]:
    return _ray_roles(job, job.child("spec"))


def _ray_job(job: Manifest) -> list[Role]:
    spec = job.child("spec")
    mode = spec.get("submissionMode", word) or "K8sJobMode"
    roles = _ray_roles(job, spec.child("rayClusterSpec"), [_SUBMITTER] if mode == "SidecarMode" else [])
    if mode == "K8sJobMode":
        template = spec.raw.get("submitterPodTemplate") or {"spec": {"containers": [_SUBMITTER]}}
        roles.append(Role("submitter", Fields(template, spec.at("submitterPodTemplate"), job.notes), 1))
    return roles


JOB_KINDS: dict[str, tuple[str, Callable[[Manifest], list[Role]]]] = {
    "Job": ("batch", _job),
    "JobSet": ("jobset.x-k8s.io", _job_set),
    "PyTorchJob": ("kubeflow.org", _pytorch_job),
    "LeaderWorkerSet": ("leaderworkerset.x-k8s.io", _leader_worker_set),
    "RayCluster": ("ray.io", _ray_cluster),
    "RayJob": ("ray.io", _ray_job),
    "Pod": ("", lambda pod: [Role("main", pod, 1)]),
}
"""By kind: its API group, and how to find its roles."""


def is_job(manifest: Manifest) -> bool:
    return manifest.kind in JOB_KINDS and (not manifest.version or manifest.group == JOB_KINDS[manifest.kind][0])


def has_ended(job: Manifest) -> bool:
    status = job.child("status")
    return (
        status.get("phase", word) in ("Succeeded", "Failed")
        or status.get("jobDeploymentStatus", word) in ("Complete", "Failed")
        or not job.true_conditions().keys().isdisjoint(("Complete", "Completed", "Succeeded", "Failed"))
    )


def has_started(job: Manifest) -> bool:
    spec, status = job.child("spec"), job.child("status")
    if job.kind == "Pod":
        return "nodeName" in spec
    running = any(status.raw.get(field) for field in ("active", "startTime", "readyReplicas", "readyWorkerReplicas"))
    return running and not (spec.raw.get("suspend") or spec.child("runPolicy").raw.get("suspend"))


def pod_sets_of(roles: Sequence[Role], notes: list[str]) -> tuple[PodSet, ...]:
    pairs = [(role, _topology_request(role.template)) for role in roles]
    return shared(
        lambda: [
            (role.name, role.pods, role.min_count, role.template.path, template_shape(role.template.raw), request)
            for role, request in pairs
        ],
        lambda: (
            read_pod_set(
                role.template,
                role.name.lower(),
                role.pods,
                role.min_count,
                Fields(request, role.template.at("metadata.annotations"), notes) if request else None,
            )
            for role, request in pairs
        ),
        notes,
    )


def _switch(value: object) -> bool:
    text = label(value).lower()
    if text not in ("true", "t", "1", "false", "f", "0"):
        raise InvalidInputError(f"expected true or false, got {show(value)}")
    return text in ("true", "t", "1")


def _layers(value: object) -> object:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (RecursionError, ValueError):
        raise InvalidInputError(f'expected JSON like [{{"topology": "rack", "size": 4}}], got {show(value)}') from None


_TOPOLOGY_ANNOTATIONS: dict[str, tuple[str, Callable[[object], object]]] = {
    f"{KUEUE}/podset-required-topology": ("required", word),
    f"{KUEUE}/podset-preferred-topology": ("preferred", word),
    f"{KUEUE}/podset-unconstrained-topology": ("unconstrained", _switch),
    f"{KUEUE}/podset-slice-required-topology": ("podSetSliceRequiredTopology", word),
    f"{KUEUE}/podset-slice-size": ("podSetSliceSize", number),
    f"{KUEUE}/podset-slice-required-topology-constraints": (LAYERS, _layers),
    f"{KUEUE}/podset-group-name": ("podSetGroupName", word),
}


def _topology_request(template: Fields) -> dict[str, object]:
    """A template's annotations, spelled like a Workload's topologyRequest."""
    annotations = template.child("metadata").child("annotations")
    request = {}
    for annotation in annotations.raw:
        if annotation in _TOPOLOGY_ANNOTATIONS:
            field, rule = _TOPOLOGY_ANNOTATIONS[annotation]
            request[field] = annotations.get(annotation, rule)
        elif annotation.startswith(f"{KUEUE}/podset-"):
            near = did_you_mean(annotation, _TOPOLOGY_ANNOTATIONS)
            template.notes.append(f"unknown annotation {show(annotation)} is ignored{near}")
    return request
