"""The Workloads that Kueue would make for jobs that have none yet."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from shunter.kube.dra import DeviceClaims
from shunter.kube.inventory import Entry
from shunter.kube.jobs import JOB_KINDS, POD_MAKERS, train_job
from shunter.kube.jobs.roles import Role, count_in, number, pod_sets_of
from shunter.kube.server_defaults import NAME_LABEL, pod_as_stored
from shunter.kube.settings import Settings
from shunter.kube.values import KUEUE, QUEUE_LABEL, label, timestamp, word
from shunter.kube.workloads import time_limit_of
from shunter.model.fields import Fields
from shunter.model.pods import equivalence_key
from shunter.model.validation import flag, integer
from shunter.model.wording import did_you_mean, show
from shunter.model.workloads import Workload

MAX_REPLICAS = 100_000
_BUILT_IN_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


def has_workload_per_pod(job: Entry) -> bool:
    """A StatefulSet is one workload if it has the queue label, and not if only its pods do."""
    if job.kind != "StatefulSet":
        return job.kind == "Deployment"
    return not job.label(QUEUE_LABEL) and bool(label_of(job, QUEUE_LABEL))


def is_replicated(job: Entry) -> bool:
    return JOB_KINDS[job.kind].replicated or has_workload_per_pod(job)


def label_of(job: Entry, name: str) -> str | None:
    """A job's label or, if its pods can be Kueue's one by one, theirs."""
    own = job.label(name)
    if own or job.kind not in POD_MAKERS:
        return own
    return job.child("spec").child("template").child("metadata").child("labels").get(name, label)


class Deriver:
    """Knows what else a job's Workload depends on: priority classes, runtimes, devices, default queues and settings."""

    def __init__(
        self, by_kind: Mapping[str, Sequence[Entry]], settings: Settings, namespaces: Mapping[str, Mapping[str, str]]
    ) -> None:
        """`namespaces` has the labels of those that are in the files."""
        self.obstacles: dict[str, str] = {}  # by key: why Kueue would make no Workload at all, or never admit it
        self.devices = DeviceClaims(by_kind, settings)
        self._settings, self._namespaces = settings, namespaces
        self._default_queues = {entry.namespace for entry in by_kind["LocalQueue"] if entry.name == "default"}
        self._workload_priorities = {entry.name: entry.raw["value"] for entry in by_kind["WorkloadPriorityClass"]}
        self._runtimes = {entry.identity: entry for kind in train_job.RUNTIME_KINDS for entry in by_kind[kind]}
        self._pod_priorities = dict(_BUILT_IN_PRIORITIES)
        self._overheads: dict[str, object] = {}
        self._given_overhead: list[dict[str, Any]] = []  # pod specs
        defaults = []
        for entry in by_kind["PriorityClass"]:
            with entry:
                self._pod_priorities[entry.name] = entry.need("value", integer)
                defaults += [self._pod_priorities[entry.name]] if entry.get("globalDefault", flag) else []
        self._default_priority = min(defaults, default=0)
        for entry in by_kind["RuntimeClass"]:
            with entry:
                self._overheads[entry.name] = entry.child("overhead").child("podFixed").raw

    def queue_of(self, job: Entry) -> str | None:
        """The job's LocalQueue; "" if it must wait without one, and None if Kueue leaves the job alone."""
        queue = named = label_of(job, QUEUE_LABEL)
        # What a cluster has seen already has been labelled, or has got past Kueue.
        if not queue and not job.is_live and "nodeName" not in job.child("spec"):
            queue = "default" if job.namespace in self._default_queues else "" if self._settings.manages_all else None
        if queue is None or job.child("spec").raw.get("clusterSelector"):
            return None
        if (exclusion := self._exclusion(job)) and named:
            job.notes.append(f"is not managed by Kueue: {exclusion}")
        return None if exclusion else queue

    def _exclusion(self, job: Entry) -> str | None:
        kind = "Pod" if has_workload_per_pod(job) and not job.label(QUEUE_LABEL) else job.kind
        if not self._settings.integrates(kind):
            return f"the Configuration's integrations.frameworks leaves out the kind {kind}"
        name, selector = job.namespace, self._settings.managed_namespaces
        if selector.matches(self._namespaces.get(name) or {NAME_LABEL: name}):
            return None
        asked_about = {*selector.labels, *(test.key for test in selector.expressions)}
        if name in self._namespaces or asked_about == {NAME_LABEL}:
            return f"managedJobsNamespaceSelector excludes Namespace {show(name)}"
        if label_of(job, QUEUE_LABEL):
            job.notes.append(f"Namespace {show(name)} is not in the files; it is taken to be one that Kueue manages")
            return None
        return "its namespace is unknown"

    def add_overhead(self, template: Any) -> None:
        """Write the overhead of its RuntimeClass into a pod template, as the API server does for a pod."""
        spec = template.get("spec") if self._overheads and isinstance(template, dict) else None
        if isinstance(spec, dict) and str(spec.get("runtimeClassName")) in self._overheads and not spec.get("overhead"):
            spec["overhead"] = self._overheads[str(spec["runtimeClassName"])]
            self._given_overhead.append(spec)

    def remove_overheads(self) -> None:
        """Undo `add_overhead`: the same documents are read again after a change, which may alter or delete a class."""
        while self._given_overhead:
            self._given_overhead.pop().pop("overhead", None)

    def for_job(self, job: Entry, queue: str) -> list[Workload]:
        roles = self._roles(job)
        if not is_replicated(job):
            scaled_to_zero = job.kind == "StatefulSet" and not roles[0].pods
            return [] if scaled_to_zero else [self._workload(job.key, job, queue, roles)]
        replicas = count_in(job.child("spec"), "replicas")
        if replicas > MAX_REPLICAS:
            raise job.invalid("spec.replicas", f"{replicas} is more than the {MAX_REPLICAS:,} allowed")
        workload = self._workload(job.key, job, queue, roles)
        if replicas == 1:
            return [workload]
        copies = [replace(workload, key=f"{job.key}-{index}") for index in range(replicas)]
        if obstacle := self.obstacles.pop(job.key, None):
            self.obstacles |= {copy.key: obstacle for copy in copies}
        return copies

    def _roles(self, job: Entry) -> list[Role]:
        if job.kind == "TrainJob":
            identity = kind, _, name = train_job.runtime_of(job)
            if identity not in self._runtimes:
                job.notes.append(f"{kind} {show(name)} is not in the files, so only its spec.trainer is counted")
            return train_job.roles(job, self._runtimes.get(identity))
        roles = JOB_KINDS[job.kind].roles(job)
        if job.kind == "Pod" or has_workload_per_pod(job):  # The Workload is made from a pod, not from a template.
            return [Role("main", pod_as_stored(roles[0].template), 1)]
        return roles

    def for_pod_group(self, name: str, pods: Sequence[Entry], queue: str) -> Workload:
        """Pods of one shape form a pod set, named after the first of them."""
        first = pods[0]
        with first:
            total = first.metadata.child("annotations").need(f"{KUEUE}/pod-group-total-count", number)
        roles: dict[object, Role] = {}
        for pod in pods[: max(total, 1)]:  # Kueue deletes the pods that are too many.
            with pod:
                self.add_overhead(pod.raw)
                if (pod.label(QUEUE_LABEL) or queue) != queue:
                    raise pod.invalid("metadata.labels", f"names another queue than {first.name}, of the same group")
                stored = pod_as_stored(pod)
                stored.notes = first.notes  # The group has one Workload, and its warnings go together.
                shape = equivalence_key(pod_sets_of([Role("main", stored, 1)], first.notes)[0])
                role = roles.get(shape) or Role(pod.annotation(f"{KUEUE}/role-hash") or pod.name, stored, 0)
                roles[shape] = role._replace(pods=role.pods + 1)
        with first:
            key = f"{first.namespace}/{name}"
            chosen = sorted(roles.values(), key=lambda role: role.name)
            if first.annotation(f"{KUEUE}/pod-group-fast-admission") == "true":
                chosen = [next(iter(roles.values()))._replace(pods=total)]
            elif len(pods) < total:
                self.obstacles[key] = f"its pod group has {len(pods)} of its {total} pods"
            return self._workload(key, first, queue, chosen)

    def _workload(self, key: str, job: Entry, queue: str, roles: Sequence[Role]) -> Workload:
        if not roles:
            raise job.invalid("spec", "describes no pods")
        for role in roles:
            self.add_overhead(role.template.raw)
        priority, priority_class = self._priority(key, job, roles)
        limit = job.metadata.child("labels").get(f"{KUEUE}/max-exec-time-seconds", number)
        workload = Workload(
            key,
            queue,
            pod_sets_of(roles, job.notes),
            priority,
            job.metadata.get("creationTimestamp", timestamp),
            job.namespace,
            priority_class,
            gate=job.annotation(f"{KUEUE}/admission-gated-by") or None,
            max_runtime=limit,
            elastic=job.annotation(f"{KUEUE}/elastic-job") == "true",
            time_limit=time_limit_of(limit),
        )
        if self.devices.concern(job):
            workload = self.with_devices(workload, [role.template for role in roles], job)
        return replace(workload, gate=self.obstacles[key]) if key in self.obstacles else workload

    def with_devices(self, workload: Workload, templates: Sequence[Fields], entry: Entry) -> Workload:
        workload, refusal = self.devices.charge(workload, templates, entry.notes)
        if refusal is None:
            return workload
        self.obstacles[workload.key] = refusal
        return replace(workload, gate=refusal)

    def _priority(self, key: str, job: Entry, roles: Sequence[Role]) -> tuple[int, str | None]:
        known = self._workload_priorities
        named = label_of(job, f"{KUEUE}/priority-class")
        if name := named or ("default" if "default" in known else None):
            if name not in known:
                self.obstacles[key] = f"WorkloadPriorityClass {show(name)} does not exist{did_you_mean(name, known)}"
            return known.get(name, 0), name
        holders: list[tuple[Fields, str]] = [(role.template.child("spec"), "priorityClassName") for role in roles]
        holders.insert(0, (job.child("spec").child("runPolicy").child("schedulingPolicy"), "priorityClass"))
        for holder, field in holders:
            if name := holder.get(field, word):
                value = self._pod_priorities.get(name, holder.get("priority", integer))
                if value is None:
                    near = did_you_mean(name, self._pod_priorities)
                    job.notes.append(f"PriorityClass {show(name)} is not in the files{near}, so it counts as 0")
                return value or 0, None
        return self._default_priority, None
