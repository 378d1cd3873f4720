"""The kinds of job that Kueue integrates, and where each keeps its pods."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from shunter.kube.jobs import app_wrapper, batch, ray, spark, train_job
from shunter.kube.jobs.roles import Role
from shunter.kube.manifest import Manifest
from shunter.kube.values import word


class JobKind(NamedTuple):
    group: str  # of the API
    roles: Callable[..., list[Role]]  # of a manifest; a TrainJob's also takes its runtime
    replicated: bool = False  # each of `spec.replicas` is a workload of its own, with those roles


def _kubeflow(field: str, names: str) -> JobKind:
    return JobKind("kubeflow.org", partial(batch.kubeflow_job, field, names))


JOB_KINDS = {
    "Job": JobKind("batch", batch.job),
    "JobSet": JobKind("jobset.x-k8s.io", batch.job_set),
    "Pod": JobKind("", batch.pod),
    "Deployment": JobKind("apps", batch.replicas),
    "StatefulSet": JobKind("apps", batch.replicas),
    "LeaderWorkerSet": JobKind("leaderworkerset.x-k8s.io", batch.leader_worker_set, replicated=True),
    "JAXJob": _kubeflow("jaxReplicaSpecs", "Worker"),
    "MPIJob": _kubeflow("mpiReplicaSpecs", "Launcher Worker"),
    "PaddleJob": _kubeflow("paddleReplicaSpecs", "Master Worker"),
    "PyTorchJob": _kubeflow("pytorchReplicaSpecs", "Master Worker"),
    "TFJob": _kubeflow("tfReplicaSpecs", "Chief Master PS Worker Evaluator"),
    "XGBoostJob": _kubeflow("xgbReplicaSpecs", "Master Worker"),
    "TrainJob": JobKind(train_job.GROUP, train_job.roles),
    "RayCluster": JobKind("ray.io", ray.cluster),
    "RayJob": JobKind("ray.io", ray.job),
    "RayService": JobKind("ray.io", ray.service),
    "AppWrapper": JobKind("workload.codeflare.dev", app_wrapper.roles),
    "SparkApplication": JobKind("sparkoperator.k8s.io", spark.roles),
}

POD_MAKERS = ("Deployment", "StatefulSet")
"""Kinds whose pods can be Kueue's one by one, each with a Workload of its own."""

_ENDINGS = ("Complete", "Completed", "Succeeded", "Failed")


def framework_of(kind: str) -> str:
    """Its name in the `integrations.frameworks` of Kueue's Configuration."""
    group = JOB_KINDS[kind].group
    return kind.lower() if group in ("", "apps") else f"{group}/{kind.lower()}"


def is_job(manifest: Manifest) -> bool:
    return manifest.kind in JOB_KINDS and (not manifest.version or manifest.group == JOB_KINDS[manifest.kind].group)


def has_ended(job: Manifest) -> bool:
    status = job.child("status")
    return (
        status.get("phase", word) in _ENDINGS
        or status.get("jobDeploymentStatus", word) in _ENDINGS
        or status.child("applicationState").get("state", word) in ("COMPLETED", "FAILED")
        or not job.true_conditions().keys().isdisjoint(_ENDINGS)
    )


def has_started(job: Manifest) -> bool:
    spec, status = job.child("spec"), job.child("status")
    if job.kind == "Pod":
        return "nodeName" in spec
    running = any(status.raw.get(field) for field in ("active", "startTime", "readyReplicas", "readyWorkerReplicas"))
    return running and not (spec.raw.get("suspend") or spec.child("runPolicy").raw.get("suspend"))
