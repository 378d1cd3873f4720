"""AppWrappers, which bundle other objects into one workload."""

import re
from collections.abc import Callable

from shunter.kube.jobs import batch
from shunter.kube.jobs.roles import Role, count_in
from shunter.kube.manifest import Manifest
from shunter.kube.values import word
from shunter.model.fields import Fields
from shunter.model.wording import show


def _ray(cluster: Fields) -> list[Role]:
    """The templates as they are written: a wrapper knows nothing of what KubeRay adds."""
    groups = [cluster.child("headGroupSpec"), *cluster.children("workerGroupSpecs")]
    return [Role("", group.child("template"), count_in(group, "replicas")) for group in groups]


_INFERRED: dict[str, Callable[[Fields], list[Role]]] = {
    "Pod": batch.pod,
    "Job": batch.job,
    "JobSet": batch.job_set,
    "Deployment": batch.replicas,
    "StatefulSet": batch.replicas,
    "PyTorchJob": lambda job: batch.kubeflow_job("pytorchReplicaSpecs", "Master Worker", job),
    "RayCluster": lambda job: _ray(job.child("spec")),
    "RayJob": lambda job: _ray(job.child("spec").child("rayClusterSpec")),
}
"""The kinds of component whose pods a wrapper finds when `podSets` doesn't say where they are."""


def roles(job: Manifest) -> list[Role]:
    found = []
    for component in job.child("spec").children("components"):
        template = component.child("template")
        if declared := component.children("podSets"):
            found += [Role("", _at_path(component, item), count_in(item, "replicas")) for item in declared]
        elif infer := _INFERRED.get(template.get("kind", word) or ""):
            found += infer(template)
    return [Role(f"{job.name}-{index}", role.template, role.pods) for index, role in enumerate(found)]


def _at_path(component: Fields, pod_set: Fields) -> Fields:
    """Follow a path like template.spec.workerGroupSpecs[0].template."""
    path, place = pod_set.need("path", word), component
    for step in path.split("."):
        listed = re.fullmatch(r"(\w+)\[([0-9]{1,9})\]", step)
        if listed and int(listed[2]) < len(items := place.children(listed[1])):
            place = items[int(listed[2])]
        elif step in place:
            place = place.child(step)
        else:
            raise pod_set.invalid("path", f"{show(path)} leads nowhere: there is no {show(step)}")
    return place
