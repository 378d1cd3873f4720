"""A cluster as some files describe it: manifests, dumps or both."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from msgspec.structs import replace

from shunter.kube.derivation import QUEUE_LABEL, Deriver
from shunter.kube.documents import Document, read_documents
from shunter.kube.inventory import Entry, Identity, take_inventory
from shunter.kube.jobs import JOB_KINDS, has_ended, has_started, is_job
from shunter.kube.manifests import READERS, describe, is_readable, read
from shunter.kube.ownership import Ownership, marking
from shunter.kube.references import dangling_references
from shunter.kube.server_defaults import NAME_LABEL, as_stored
from shunter.kube.values import KUEUE
from shunter.model.cluster import Namespace, Pod
from shunter.model.config import Config, read_config
from shunter.model.fields import warn
from shunter.model.wording import did_you_mean, show
from shunter.model.workloads import Workload, WorkloadPriorityClass

_CONTEXT_KINDS = {"PriorityClass": "scheduling.k8s.io", "RuntimeClass": "node.k8s.io"}

KINDS_READ: dict[str, str] = {
    kind: group for kind, (group, _) in (*READERS.items(), *JOB_KINDS.items())
} | _CONTEXT_KINDS
"""The API group of each kind that plays a part, besides Kueue's Configuration and its ConfigMap."""


@dataclass
class Cluster:
    config: Config = field(default_factory=Config)
    objects: list[Any] = field(default_factory=list)  # all but the workloads, in the order to apply them
    workloads: list[Workload] = field(default_factory=list)  # unfinished ones, in the order of the files
    jobs: dict[str, list[str]] = field(default_factory=dict)  # workload keys by the "namespace/name" of their job
    obstacles: dict[str, str] = field(default_factory=dict)  # by key: why Kueue would make no Workload for that job
    finished: set[str] = field(default_factory=set)  # keys of the workloads and jobs that have ended
    unmanaged: dict[str, str] = field(default_factory=dict)  # the kinds of the jobs that Kueue leaves alone, by key
    skipped: Counter[str] = field(default_factory=Counter)  # objects that play no part, by kind
    sources: dict[object, str] = field(default_factory=dict)  # file and line, by object or by workload key
    warnings: list[str] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)  # the manifests that all this was made from


def load_cluster(paths: Iterable[str | PathLike[str]]) -> Cluster:
    """Read files and folders, and raise a ShunterWarning for whatever may make an answer differ from Kueue's."""
    cluster = assemble(list(read_documents(paths)))
    warn("", cluster.warnings)
    return cluster


def assemble(documents: Sequence[Document], changes: Sequence[Document] = ()) -> Cluster:
    """The cluster that results from applying `documents`, then `changes`."""
    return _Assembly(take_inventory(documents, changes)).cluster


class _Assembly:
    def __init__(self, entries: list[Entry]) -> None:
        self.cluster = cluster = Cluster(entries=entries)
        self._by_kind: defaultdict[str, list[Entry]] = defaultdict(list)
        self._workloads: dict[str, Workload] = {}
        self._derived: dict[Identity, list[str]] = {}
        jobs = [entry for entry in entries if self._file(entry)]
        self._read_objects()
        namespaces = {item.name: item.labels for item in cluster.objects if type(item) is Namespace}
        self._deriver = Deriver(self._by_kind, lambda name: namespaces.get(name) or {NAME_LABEL: name})
        self._read_workloads()
        self._ownership = Ownership(entries, self._by_kind["Workload"])
        for (_, namespace, name), keys in self._ownership.owners():
            cluster.jobs[f"{namespace}/{name}"] = keys
        self._derive(jobs)
        self._read_pods()
        cluster.workloads = list(self._workloads.values())
        cluster.obstacles = self._deriver.obstacles
        unlisted = {workload.namespace for workload in cluster.workloads} - namespaces.keys()
        cluster.objects += [as_stored(Namespace(name)) for name in sorted(filter(None, unlisted))]
        cluster.warnings = _gathered(entries) + dangling_references(cluster.objects)

    def _file(self, entry: Entry) -> bool:
        """Sort an entry under its kind, and say whether it may need a Workload."""
        misspelt_group = "kueue" in entry.group.lower() or not entry.group
        if (
            is_readable(entry)
            or (entry.kind in READERS and misspelt_group)
            or entry.is_configuration
            or (entry.kind in _CONTEXT_KINDS and entry.group in ("", _CONTEXT_KINDS[entry.kind]))
        ):
            self._by_kind[entry.kind].append(entry)
            return entry.kind == "Pod"
        labels = entry.metadata.raw.get("labels")
        if is_job(entry) or (isinstance(labels, dict) and QUEUE_LABEL in labels):
            return True
        self.cluster.skipped[entry.kind] += 1
        known = {kind.lower() for kind in (*READERS, *JOB_KINDS)}
        if (entry.kind.lower() in known and entry.kind not in (*READERS, *JOB_KINDS)) or (
            entry.group == KUEUE and did_you_mean(entry.kind, READERS) and "Config" not in entry.kind
        ):
            entry.notes.append(f"skipped, as its kind is unknown{did_you_mean(entry.kind, [*READERS, *JOB_KINDS])}")
        return False

    def _read_objects(self) -> None:
        for entry in self._by_kind["Configuration"]:
            with entry:
                self.cluster.config = read_config(entry)
        # Nodes go before topologies and queues, which then have nothing to wake or recount as each one arrives.
        kinds = ["Node", *(kind for kind in READERS if kind not in ("Node", "Pod", "Workload"))]
        for kind in kinds:
            for entry in sorted(self._by_kind[kind], key=lambda entry: entry.identity):
                with entry:
                    self._add(entry, as_stored(read(entry)))
                    if kind == "Node" and "Ready" not in entry.conditions():
                        entry.notes.append("takes no pods, as its status has no Ready condition")

    def _add(self, entry: Entry, item: object) -> None:
        self.cluster.objects.append(item)
        if entry.kind not in ("Node", "Pod"):  # They are many, and a scheduler refuses none.
            self.cluster.sources[item] = entry.where

    def _read_workloads(self) -> None:
        changed = {entry.name for entry in self._by_kind["WorkloadPriorityClass"] if entry.is_change}
        priorities = {item.name: item.value for item in self.cluster.objects if type(item) is WorkloadPriorityClass}
        for entry in self._by_kind["Workload"]:
            with entry:
                if "Finished" in entry.conditions() and "Finished" in entry.true_conditions():
                    self.cluster.finished.add(entry.key)
                    continue
                if self._by_kind["RuntimeClass"]:
                    for pod_set in entry.child("spec").children("podSets"):
                        self._deriver.add_overhead(pod_set.raw.get("template"))
                workload: Any = read(entry)
                if workload.priority_class in changed:  # Kueue passes a new value on to the class's workloads.
                    workload = replace(workload, priority=priorities[workload.priority_class])
                self._keep(entry, workload)

    def _keep(self, entry: Entry, workload: Workload) -> None:
        self._workloads[workload.key] = workload
        self.cluster.sources[workload.key] = entry.where

    def _derive(self, jobs: list[Entry]) -> None:
        groups: dict[tuple[str, str], list[Entry]] = {}
        for job in jobs:
            with job:
                if keys := self._ownership.workloads_of(job.identity):
                    self.cluster.jobs[job.key] = keys
                    if job.replaced is not None and job.kind != "Pod" and is_job(job):
                        self._revise(job, job.replaced, keys)
                elif parents := self._ownership.parent_jobs(job):
                    known = any(parent in self._ownership or self._ownership.workloads_of(parent) for parent in parents)
                    if not known and job.label(QUEUE_LABEL):
                        job.notes.append(f"is left out: neither its {parents[-1][0]} nor a Workload is in the files")
                elif not is_job(job):
                    self.cluster.skipped[job.kind] += 1
                    job.notes.append(
                        f"is left out: shunter derives no Workload from a {job.kind}; give it the Workload"
                    )
                elif (queue := self._deriver.queue_of(job)) is None:
                    if not (job.kind == "Pod" and has_started(job)):
                        self.cluster.skipped[f"{job.kind} that Kueue doesn't manage"] += 1
                        self.cluster.unmanaged[job.key] = job.kind
                        job.notes += _label_mistakes(job)
                elif job.kind == "Pod" and (group := marking(job, "pod-group-name")):
                    if job.child("status").raw.get("phase") != "Failed":
                        groups.setdefault((job.namespace, group), []).append(job)
                elif has_ended(job):
                    self.cluster.finished.add(job.key)
                else:
                    self._adopt([job], self._deriver.for_job(job, queue))
        for (namespace, name), pods in groups.items():
            if all(has_ended(pod) for pod in pods):
                self.cluster.finished.add(f"{namespace}/{name}")
            else:
                self._adopt(pods, [self._deriver.for_pod_group(name, pods, self._deriver.queue_of(pods[0]) or "")])

    def _adopt(self, jobs: list[Entry], workloads: list[Workload]) -> None:
        first, keys = jobs[0], []
        if has_started(first):
            first.notes.append("is running, but its Workload is not in the files, so it is planned as a new job")
        for workload in workloads:
            key = workload.key
            while key in self._workloads:  # Objects of different kinds may share a name.
                key = f"{key}.{first.kind.lower()}"
            if key != workload.key and workload.key in self._deriver.obstacles and workload.gate:
                self._deriver.obstacles[key] = self._deriver.obstacles.pop(workload.key)
            self._keep(first, workload if key == workload.key else replace(workload, key=key))
            keys.append(key)
        for job in jobs:
            self._derived[job.identity] = self.cluster.jobs[job.key] = keys

    def _revise(self, job: Entry, earlier: Entry, keys: list[str]) -> None:
        """Pass a change of a job on to the Workloads that it has already."""
        before = self._deriver.for_job(earlier, self._deriver.queue_of(earlier) or "")
        after = self._deriver.for_job(job, self._deriver.queue_of(job) or "")
        if _demand(before) != _demand(after):
            for key in keys:
                self._workloads.pop(key, None)
            job.notes.append("its pods or its queue change, so it is planned as a new job")
            self._adopt([job], after)
        elif after and before[0].priority != after[0].priority:
            for key in filter(self._workloads.__contains__, keys):
                self._workloads[key] = replace(
                    self._workloads[key], priority=after[0].priority, priority_class=after[0].priority_class
                )

    def _read_pods(self) -> None:
        for entry in self._by_kind["Pod"]:
            with entry:
                if has_started(entry) and not self._is_placed_by_workload(entry):
                    self._deriver.add_overhead(entry.raw)
                    pod = read(entry)
                    if isinstance(pod, Pod) and pod.node is not None:
                        self._add(entry, pod)

    def _is_placed_by_workload(self, pod: Entry) -> bool:
        """A running workload without a topology assignment says nothing about nodes, so there its pods count."""
        for identity in (pod.identity, *self._ownership.parent_jobs(pod)):
            for key in self._derived.get(identity) or self._ownership.workloads_of(identity):
                if workload := self._workloads.get(key):
                    assignments = workload.status.assignments if workload.status else ()
                    if identity in self._derived or any(item.domains is not None for item in assignments):
                        return True
        return False


def _label_mistakes(job: Entry) -> list[str]:
    """Near misses, in a job that has no queue."""
    if job.label(QUEUE_LABEL):
        return []
    template = job.child("spec").child("template").child("metadata")
    places = {
        "an annotation": job.metadata.child("annotations"),
        "on its pod template": template.child("labels"),
    }
    mistakes = [f"{QUEUE_LABEL} is {place}" for place, fields in places.items() if QUEUE_LABEL in fields]
    for name in map(str, job.metadata.child("labels").raw):
        if name != QUEUE_LABEL and "kueue" in name.lower() and "queue" in name.lower():
            mistakes.append(f"its label is spelt {show(name)}")
    return [f"is not managed by Kueue: {mistake}, but the job needs the label {QUEUE_LABEL}" for mistake in mistakes]


def _demand(workloads: list[Workload]) -> list[tuple[str, int, Mapping[str, object], object]]:
    """What a job asks for, without the selectors and tolerations that Kueue writes into a running one."""
    return [(item.queue, pods.count, pods.requests, pods.topology) for item in workloads for pods in item.pod_sets]


def _gathered(entries: list[Entry]) -> list[str]:
    """The entries' warnings, where many objects with the same one get a single line."""
    affected: dict[str, list[Entry]] = {}
    for entry in entries:
        for note in dict.fromkeys(entry.notes):
            affected.setdefault(note, []).append(entry)
    return [
        f"{first.where}: {describe(first.raw)}{f' and {len(others):,} more' if others else ''}: {note}"
        for note, (first, *others) in affected.items()
    ]
