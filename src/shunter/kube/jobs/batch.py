"""Kinds whose pod templates need only be found."""

from shunter.kube.jobs.roles import Role, count_in, number
from shunter.kube.values import KUEUE, word
from shunter.model.fields import Fields

_JOB_FIELDS = """
    activeDeadlineSeconds backoffLimit backoffLimitPerIndex completionMode completions managedBy manualSelector
    maxFailedIndexes parallelism podFailurePolicy podReplacementPolicy selector successPolicy suspend template
    ttlSecondsAfterFinished
"""


def _pods_at_once(job_spec: Fields) -> int:
    parallelism = count_in(job_spec, "parallelism")
    return min(parallelism, count_in(job_spec, "completions", parallelism))


def job(job: Fields) -> list[Role]:
    spec = job.child("spec", _JOB_FIELDS.split())
    least = job.child("metadata").child("annotations").get(f"{KUEUE}/job-min-parallelism", number)
    return [Role("main", spec.child("template"), _pods_at_once(spec), least)]


def job_set(job: Fields) -> list[Role]:
    roles = []
    for replicated in job.child("spec").children("replicatedJobs"):
        spec = replicated.child("template").child("spec", _JOB_FIELDS.split())
        pods = count_in(replicated, "replicas") * _pods_at_once(spec)
        roles.append(Role(replicated.need("name", word), spec.child("template"), pods))
    return roles


def kubeflow_job(field: str, names: str, job: Fields) -> list[Role]:
    """`field` has a spec for some of the `names`, which are in the order of their pod sets."""
    replicas = job.child("spec").child(field)
    written = {str(name).lower(): name for name in replicas.raw}  # The operators accept any letter case.
    present = [written[name] for name in names.lower().split() if name in written]
    replicas.expect([*names.split(), *present])
    specs = {name.lower(): replicas.child(name) for name in present}
    return [Role(name, spec.child("template"), count_in(spec, "replicas")) for name, spec in specs.items()]


def leader_worker_set(job: Fields) -> list[Role]:
    """One replica's roles."""
    group = job.child("spec").child("leaderWorkerTemplate")
    size, workers = count_in(group, "size"), group.child("workerTemplate")
    if "leaderTemplate" not in group:
        return [Role("main", workers, size)]
    return [Role("leader", group.child("leaderTemplate"), 1), Role("worker", workers, size - 1)]


def replicas(job: Fields) -> list[Role]:
    spec = job.child("spec")
    return [Role("main", spec.child("template"), count_in(spec, "replicas"))]


def pod(job: Fields) -> list[Role]:
    return [Role("main", job, 1)]
