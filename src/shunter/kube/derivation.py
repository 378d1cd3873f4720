"""The Workloads that Kueue would make for jobs that have none yet."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from shunter.kube.inventory import Entry
from shunter.kube.jobs import JOB_KINDS, Role, number, pod_sets_of
from shunter.kube.queues import read_selector
from shunter.kube.values import KUEUE, count, timestamp, word
from shunter.model.constraints import Requirement, Selector
from shunter.model.fields import Fields
from shunter.model.pods import equivalence_key
from shunter.model.validation import flag, integer
from shunter.model.wording import did_you_mean, show
from shunter.model.workloads import Workload

QUEUE_LABEL = f"{KUEUE}/queue-name"
MAX_REPLICAS = 100_000
_BUILT_IN_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


class _ClassOverhead(dict[str, Any]):
    """An overhead that the files didn't have. The same documents are read again after a change, which may alter it."""


class Deriver:
    """Knows what else a job's Workload depends on: priority classes, runtime classes, default queues and settings."""

    def __init__(self, by_kind: Mapping[str, Sequence[Entry]], labels_of: Callable[[str], Mapping[str, str]]) -> None:
        self.obstacles: dict[str, str] = {}  # by key: why Kueue would make no Workload at all
        self._labels_of = labels_of
        self._default_queues = {entry.namespace for entry in by_kind["LocalQueue"] if entry.name == "default"}
        self._workload_priorities = {entry.name: entry.raw["value"] for entry in by_kind["WorkloadPriorityClass"]}
        self._pod_priorities = dict(_BUILT_IN_PRIORITIES)
        self._overheads: dict[str, object] = {}
        defaults = []
        for entry in by_kind["PriorityClass"]:
            with entry:
                self._pod_priorities[entry.name] = entry.need("value", integer)
                defaults += [self._pod_priorities[entry.name]] if entry.get("globalDefault", flag) else []
        self._default_priority = min(defaults, default=0)
        for entry in by_kind["RuntimeClass"]:
            with entry:
                self._overheads[entry.name] = _ClassOverhead(entry.child("overhead").child("podFixed").raw)
        self._manages_all = False
        self._managed = Selector(
            {}, [Requirement("kubernetes.io/metadata.name", "NotIn", ["kube-system", "kueue-system"])]
        )
        for entry in by_kind["Configuration"]:
            with entry:
                self._manages_all = bool(entry.get("manageJobsWithoutQueueName", flag))
                self._managed = read_selector(entry, "managedJobsNamespaceSelector") or self._managed

    def queue_of(self, job: Entry) -> str | None:
        """The job's LocalQueue; "" if it must wait without one, and None if Kueue leaves the job alone."""
        queue = job.label(QUEUE_LABEL)
        # What a cluster has seen already has been labelled, or has got past Kueue.
        if not queue and not job.is_live and "nodeName" not in job.child("spec"):
            queue = "default" if job.namespace in self._default_queues else "" if self._manages_all else None
        if queue is None or job.child("spec").raw.get("clusterSelector"):
            return None
        return queue if self._managed.matches(self._labels_of(job.namespace)) else None

    def add_overhead(self, template: Any) -> None:
        """Write the overhead of its RuntimeClass into a pod template, as the API server does for a pod."""
        spec = template.get("spec") if self._overheads and isinstance(template, dict) else None
        if isinstance(spec, dict) and str(spec.get("runtimeClassName")) in self._overheads:
            given = spec.get("overhead")
            if not given or isinstance(given, _ClassOverhead):
                spec["overhead"] = self._overheads[str(spec["runtimeClassName"])]

    def for_job(self, job: Entry, queue: str) -> list[Workload]:
        roles = JOB_KINDS[job.kind][1](job)
        if job.kind != "LeaderWorkerSet":
            return [self._workload(job.key, job, queue, roles)]
        replicas = job.child("spec").get("replicas", count)
        if replicas is not None and replicas > MAX_REPLICAS:
            raise job.invalid("spec.replicas", f"{replicas} is more than the {MAX_REPLICAS:,} allowed")
        keys = [job.key] if replicas in (None, 1) else [f"{job.key}-{index}" for index in range(replicas or 0)]
        return [self._workload(key, job, queue, roles) for key in keys]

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
                shape = equivalence_key(pod_sets_of([Role("main", pod, 1)], pod.notes)[0])
                role = roles.get(shape) or Role(pod.annotation(f"{KUEUE}/role-hash") or pod.name, pod, 0)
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
        workload = Workload(
            key,
            queue,
            pod_sets_of(roles, job.notes),
            priority,
            job.metadata.get("creationTimestamp", timestamp),
            job.namespace,
            priority_class,
            gate=job.annotation(f"{KUEUE}/admission-gated-by") or None,
            max_runtime=job.metadata.child("labels").get(f"{KUEUE}/max-exec-time-seconds", number),
            elastic=job.annotation(f"{KUEUE}/elastic-job") == "true",
        )
        return replace(workload, gate=self.obstacles[key]) if key in self.obstacles else workload

    def _priority(self, key: str, job: Entry, roles: Sequence[Role]) -> tuple[int, str | None]:
        known = self._workload_priorities
        if name := job.label(f"{KUEUE}/priority-class") or ("default" if "default" in known else None):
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
