"""KubeRay's clusters, jobs and services."""

from collections.abc import Sequence
from typing import Any

from shunter.kube.jobs.roles import Role, count_in
from shunter.kube.manifest import Manifest
from shunter.kube.values import word
from shunter.model.fields import Fields
from shunter.model.quantity import parse_quantity
from shunter.model.validation import flag

# What KubeRay adds to the pods that a manifest describes.
_SUBMITTER = {"resources": {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": 1, "memory": "1Gi"}}}
_AUTOSCALER = {"requests": {"cpu": "500m", "memory": "512Mi"}, "limits": {"cpu": "500m", "memory": "512Mi"}}
_REDIS_CLEANUP = {"cpu": "200m", "memory": "256Mi"}


def _roles(job: Manifest, cluster: Fields, sidecars: Sequence[object] = ()) -> list[Role]:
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
        pods = count_in(group, "replicas", 0) * max(1, count_in(group, "numOfHosts"))
        roles.append(Role(group.need("groupName", word), group.child("template"), pods))
    return roles


def cluster(job: Manifest) -> list[Role]:
    return _roles(job, job.child("spec"))


def service(job: Manifest) -> list[Role]:
    return _roles(job, job.child("spec").child("rayClusterConfig"))


def job(job: Manifest) -> list[Role]:
    spec = job.child("spec")
    mode = spec.get("submissionMode", word) or "K8sJobMode"
    roles = _roles(job, spec.child("rayClusterSpec"), [_SUBMITTER] if mode == "SidecarMode" else [])
    if mode == "K8sJobMode":
        template = spec.raw.get("submitterPodTemplate") or {"spec": {"containers": [_SUBMITTER]}}
        roles.append(Role("submitter", Fields(template, spec.at("submitterPodTemplate"), job.notes), 1))
    return roles
