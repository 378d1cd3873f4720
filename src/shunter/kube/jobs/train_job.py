"""TrainJobs, whose pods are those of a runtime with the job's changes."""

from collections.abc import Mapping
from typing import Any

from shunter.kube.jobs import batch
from shunter.kube.jobs.roles import Role, count_in
from shunter.kube.manifest import Manifest
from shunter.kube.values import count, word
from shunter.model.fields import Fields
from shunter.model.validation import flag

GROUP = "trainer.kubeflow.org"
RUNTIME_KINDS = ("ClusterTrainingRuntime", "TrainingRuntime")

_STEP_LABEL = f"{GROUP}/trainjob-ancestor-step"
_NODE = "node"  # the name of the training container, and of an MPI runtime's workers
_PLAIN_TRAINER = {
    "metadata": {"labels": {_STEP_LABEL: "trainer"}},
    "spec": {"template": {"spec": {"containers": [{"name": _NODE}]}}},
}
_PLAIN_RUNTIME = {
    "mlPolicy": {},
    "template": {"spec": {"replicatedJobs": [{"name": _NODE, "template": _PLAIN_TRAINER}]}},
}


def runtime_of(job: Manifest) -> tuple[str, str, str]:
    """The kind, namespace and name."""
    reference = job.child("spec").child("runtimeRef")
    kind = reference.choice("kind", *RUNTIME_KINDS)
    return kind, job.namespace if kind == "TrainingRuntime" else "", reference.need("name", word)


def roles(job: Manifest, runtime: Manifest | None) -> list[Role]:
    """Without its runtime, the job is taken to have nothing but its training nodes."""
    path = f"the spec of its {runtime_of(job)[0]}"
    spec = Fields(runtime.child("spec").raw if runtime else _PLAIN_RUNTIME, path, job.notes)
    trainer, policy = job.child("spec").child("trainer"), spec.child("mlPolicy")
    nodes, is_mpi = trainer.get("numNodes", count), "mpi" in policy
    launcher_trains = bool(policy.child("mpi").get("runLauncherAsNode", flag))
    replicated_jobs = spec.child("template").child("spec").children("replicatedJobs")
    found = []
    for role, replicated in zip(batch.job_set(spec.child("template")), replicated_jobs, strict=True):
        is_trainer = replicated.child("template").child("metadata").child("labels").raw.get(_STEP_LABEL) == "trainer"
        follows_policy, is_worker = is_trainer and "mlPolicy" in spec, is_mpi and role.name == _NODE
        pods = count_in(replicated.child("template").child("spec"), "parallelism")
        if nodes is not None and (is_worker if is_mpi else is_trainer):
            pods = max(nodes - 1, 1) if launcher_trains else nodes
        elif follows_policy:
            pods = count_in(policy, "numNodes")
        template = _patched(role, job.child("spec"))
        if follows_policy or (is_worker and launcher_trains):
            template = _with_resources(template, trainer.child("resourcesPerNode"))
        found.append(Role(role.name, template, pods if is_trainer else pods * count_in(replicated, "replicas")))
    return found


def _patched(role: Role, spec: Fields) -> Fields:
    """A role's template with those of the job's patches that decide where pods go."""
    patches = [
        item.child("template").child("spec").child("template")
        for patch in spec.children("runtimePatches")
        for item in patch.child("trainingRuntimeSpec").child("template").child("spec").children("replicatedJobs")
        if item.raw.get("name") == role.name
    ]
    patches += [  # as Trainer spelt them before v2.2
        override
        for override in spec.children("podTemplateOverrides")
        if any(target.raw.get("name") == role.name for target in override.children("targetJobs"))
    ]
    annotations, pod = dict(role.template.child("metadata").child("annotations").raw), role.template.child("spec")
    changes: dict[str, Any] = {"nodeSelector": dict(pod.child("nodeSelector").raw)}
    for patch in patches:
        annotations.update(patch.child("metadata").child("annotations").raw)
        changed = patch.child("spec")
        changes["nodeSelector"].update(changed.child("nodeSelector").raw)
        changes |= {field: changed.raw[field] for field in ("affinity", "tolerations") if field in changed}
    raw = {"metadata": {"annotations": annotations}, "spec": {**pod.raw, **changes}}
    return Fields(raw, role.template.path, role.template.notes)


def _with_resources(template: Fields, wanted: Fields) -> Fields:
    def merged(container: Fields) -> Mapping[str, Any]:
        if container.raw.get("name") != _NODE:
            return container.raw
        given = container.child("resources")
        resources = {part: {**given.child(part).raw, **wanted.child(part).raw} for part in ("requests", "limits")}
        return {**container.raw, "resources": resources}

    pod = template.child("spec")
    spec = {**pod.raw, "containers": [merged(container) for container in pod.children("containers")]}
    return Fields({**template.raw, "spec": spec}, template.path, template.notes)
