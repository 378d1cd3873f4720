"""A cluster as some files describe it: manifests, dumps or both."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from msgspec.structs import replace

from shunter.kube import dra, openshift
from shunter.kube.derivation import Deriver, label_of
from shunter.kube.documents import Document, read_documents
from shunter.kube.inventory import Entry, Identity, take_inventory
from shunter.kube.job_edits import Existing, edit_job, have_same_pods
from shunter.kube.jobs import JOB_KINDS, has_ended, has_started, is_job, train_job
from shunter.kube.manifest import Manifest
from shunter.kube.manifests import READERS, describe, is_readable, read
from shunter.kube.ownership import Ownership, marking
from shunter.kube.queue_labels import find_queue_label, label_mistakes
from shunter.kube.readiness import with_readiness
from shunter.kube.references import dangling_references, unknown_namespaces
from shunter.kube.server_defaults import as_stored, pod_as_stored
from shunter.kube.settings import Settings
from shunter.kube.values import KUEUE, QUEUE_LABEL, timestamp
from shunter.kube.workloads import has_pod_priority
from shunter.model.cluster import Namespace, Pod
from shunter.model.config import Config
from shunter.model.fields import warn
from shunter.model.queues import LocalQueue
from shunter.model.wording import did_you_mean
from shunter.model.workloads import Workload, WorkloadPriorityClass

_CONTEXT_KINDS = {
    "PriorityClass": "scheduling.k8s.io",
    "RuntimeClass": "node.k8s.io",
    **dra.KINDS,
    **dict.fromkeys(train_job.RUNTIME_KINDS, train_job.GROUP),
}
_KINDS_OF_CHECKS = ("MultiKueueCluster", "MultiKueueConfig", "ProvisioningRequestConfig")  # for their controllers only

KINDS_READ: dict[str, str] = {
    **{kind: group for kind, (group, _) in READERS.items()},
    **{name: kind.group for name, kind in JOB_KINDS.items()},
    **_CONTEXT_KINDS,
    "Kueue": openshift.GROUP,
}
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
    latest_time: float = 0.0  # when the last thing that the files tell of happened
    edited: set[str] = field(default_factory=set)  # keys of the workloads that a change names, or whose jobs it does
    restarted: set[str] = field(default_factory=set)  # keys of the Workloads that an edit of their job replaces
    taints_evict: bool = True  # whether Kueue moves pods off a node that is tainted NoExecute


def load_cluster(paths: Iterable[str | PathLike[str]]) -> Cluster:
    """Read files and folders, and raise a ShunterWarning for whatever may make an answer differ from Kueue's.

    This is for the queues and nodes alone, so `Config.controllers` stays off.
    """
    cluster = _Assembly(take_inventory(read_documents(paths)), controllers=False).cluster
    warn("", cluster.warnings)
    return cluster


def assemble(documents: Sequence[Document], changes: Sequence[Document] = ()) -> Cluster:
    """The cluster that results from applying `documents`, then `changes`."""
    return _Assembly(take_inventory(documents, changes), controllers=True).cluster


class _Assembly:
    def __init__(self, entries: list[Entry], controllers: bool) -> None:
        self.cluster = cluster = Cluster(entries=entries)
        self._by_kind: defaultdict[str, list[Entry]] = defaultdict(list)
        self._workloads: dict[str, Workload] = {}
        self._entry_of: dict[str, Entry] = {}  # by key, for the Workloads that are in the files
        self._derived: dict[Identity, list[str]] = {}
        jobs = [entry for entry in entries if self._file(entry)]
        self._settings = Settings(None, controllers)
        for entry in self._by_kind["Configuration"]:
            with entry:
                self._settings = Settings(entry, controllers)
        cluster.config = self._settings.config
        cluster.taints_evict = self._settings.has_gate("TASReplaceNodeOnNodeTaints")
        self._read_objects()
        namespaces = {item.name: item.labels for item in cluster.objects if type(item) is Namespace}
        self._deriver = Deriver(self._by_kind, self._settings, namespaces)
        try:
            self._read_workloads()
            self._ownership = Ownership(entries, self._by_kind["Workload"])
            for (_, namespace, name), keys in self._ownership.owners():
                cluster.jobs[f"{namespace}/{name}"] = keys
            self._derive(jobs)
            self._note_the_time()
            self._read_pods()
        finally:
            self._deriver.remove_overheads()
        cluster.workloads = list(self._workloads.values())
        cluster.obstacles = self._deriver.obstacles
        unlisted = {workload.namespace or "default" for workload in cluster.workloads} - namespaces.keys()
        cluster.objects += [as_stored(Namespace(name)) for name in sorted(unlisted)]
        cluster.warnings = _gathered(entries) + dangling_references(cluster.objects)
        cluster.warnings += unknown_namespaces(cluster.objects, unlisted)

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
        if is_job(entry) or find_queue_label(entry.raw):
            return True
        self.cluster.skipped[entry.kind] += 1
        miscased = entry.kind not in KINDS_READ and entry.kind.lower() in map(str.lower, KINDS_READ)
        if miscased or (entry.group == KUEUE and entry.kind not in _KINDS_OF_CHECKS):
            entry.notes.append(f"skipped, as its kind is unknown{did_you_mean(entry.kind, KINDS_READ)}")
        return False

    def _read_objects(self) -> None:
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
                    ended = entry.conditions()["Finished"].get("lastTransitionTime", timestamp)
                    self.cluster.latest_time = max(self.cluster.latest_time, ended or 0.0)
                    continue
                if self._by_kind["RuntimeClass"]:
                    for pod_set in entry.child("spec").children("podSets"):
                        self._deriver.add_overhead(pod_set.raw.get("template"))
                workload: Any = read(entry)
                if workload.priority_class in changed:  # Kueue passes a new value on to the class's workloads.
                    workload = replace(workload, priority=priorities[workload.priority_class])
                if self._deriver.devices.concern(entry):
                    templates = [item.child("template") for item in entry.child("spec").children("podSets")]
                    workload = self._deriver.with_devices(workload, templates, entry)
                self._keep(entry, workload)
                self._entry_of[workload.key] = entry

    def _note_the_time(self) -> None:
        cluster = self.cluster
        sampled = [item.sampled_at for item in cluster.objects if type(item) is LocalQueue]
        times = [cluster.latest_time, *sampled, *_times(self._workloads.values())]
        cluster.latest_time = now = max(time or 0.0 for time in times)
        if wait := cluster.config.readiness:
            for key, entry in self._entry_of.items():
                if key in self._workloads:
                    self._workloads[key] = with_readiness(self._workloads[key], entry, wait, self._settings, now)

    def _keep(self, entry: Entry, workload: Workload) -> None:
        self._workloads[workload.key] = workload
        self.cluster.sources[workload.key] = entry.where
        if entry.is_change:
            self.cluster.edited.add(workload.key)

    def _derive(self, jobs: list[Entry]) -> None:
        groups: dict[tuple[str, str], list[Entry]] = {}
        for job in jobs:
            with job:
                if keys := self._ownership.workloads_of(job.identity):
                    self.cluster.jobs[job.key] = keys
                    if job.is_change and job.kind != "Pod" and is_job(job):
                        self._revise(job, keys)
                elif parents := self._ownership.parent_jobs(job):
                    known = any(parent in self._ownership or self._ownership.workloads_of(parent) for parent in parents)
                    if not known and job.label(QUEUE_LABEL):
                        job.notes.append(f"is left out: neither its {parents[-1][0]} nor a Workload is in the files")
                elif not is_job(job):
                    self.cluster.skipped[job.kind] += 1
                    job.notes.append(
                        f"is left out, though {find_queue_label(job.raw)} names a queue: shunter derives no Workload "
                        f"from a {job.kind}; give it the Workload, or the job that this makes"
                    )
                elif (queue := self._deriver.queue_of(job)) is None:
                    if not (job.kind == "Pod" and has_started(job)):
                        self.cluster.skipped[f"{job.kind} that Kueue doesn't manage"] += 1
                        self.cluster.unmanaged[job.key] = job.kind
                        job.notes += [] if label_of(job, QUEUE_LABEL) else label_mistakes(job)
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
        if has_started(first) and not self._ownership.workloads_of(first.identity):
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

    def _revise(self, job: Entry, keys: list[str]) -> None:
        """Pass an edit of a job on to the Workloads that it has already."""
        if marking(job, "prebuilt-workload-name") or not self.cluster.edited.isdisjoint(keys):
            return  # They are given as they are to be.
        live = [self._workloads[key] for key in keys if key in self._workloads]
        superseded = {workload.replaces for workload in live}
        existing = [
            Existing(item, has_pod_priority(self._entry_of[item.key])) for item in live if item.key not in superseded
        ]
        # A label that the manifest leaves out was put there by Kueue, and applying the manifest leaves it alone.
        queue = label_of(job, QUEUE_LABEL) or (live[0].queue if live else self._deriver.queue_of(job)) or ""
        earlier = self._deriver.for_job(job.replaced, queue) if job.replaced else []
        self._deriver.obstacles.pop(job.key, None)
        wanted = self._deriver.for_job(job, queue)
        same_pods = have_same_pods(earlier, wanted)
        if not live and (same_pods or not earlier):
            job.notes.append("has finished already, so applying it starts nothing")
            return
        if live and wanted and (obstacle := self._deriver.obstacles.get(wanted[0].key)):
            job.notes.append(f"its Workload stays as it is: {obstacle}")
            return
        edit = edit_job(job, existing, wanted, same_pods)
        kept = {workload.key: workload for workload in edit.kept}
        self._workloads |= kept
        self.cluster.edited.update(kept)
        for key in [old.key for old, _ in existing if old.key not in kept]:
            del self._workloads[key]
            self.cluster.restarted.update([key] if edit.added else [])
        self._adopt([job], edit.added)
        self.cluster.jobs[job.key] = [*kept, *self._derived[job.identity]] or keys
        if kept:  # Its pods are still those of its Workloads.
            del self._derived[job.identity]

    def _read_pods(self) -> None:
        for entry in self._by_kind["Pod"]:
            with entry:
                if has_started(entry) and not self._is_placed_by_workload(entry):
                    self._deriver.add_overhead(entry.raw)
                    pod = read(entry if entry.is_live else Manifest(pod_as_stored(entry).raw, entry.notes))
                    if isinstance(pod, Pod) and pod.node is not None:
                        self._add(entry, pod)

    def _is_placed_by_workload(self, pod: Entry) -> bool:
        """A running workload without a topology assignment says nothing about nodes, so there its pods count."""
        for identity in (pod.identity, *self._ownership.parent_jobs(pod)):
            if self._derived.get(identity):
                return True
            if keys := self._ownership.workloads_of(identity):
                statuses = (self._workloads[key].status for key in keys if key in self._workloads)
                return any(item.domains is not None for status in statuses if status for item in status.assignments)
        return False


def _times(workloads: Iterable[Workload]) -> Iterator[float | None]:
    for workload in workloads:
        yield workload.created
        if status := workload.status:
            yield from (status.admitted_at, status.started_at, status.ready_changed_at, status.requeued_at)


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
