"""Which objects of a dump are parts of the same job, so that it is counted once."""

import re
from collections.abc import Iterable, Iterator

from shunter.kube.inventory import Entry, Identity
from shunter.kube.jobs import JOB_KINDS, POD_MAKERS
from shunter.kube.values import KUEUE, word

# Kueue makes no Workload for the children of these.
_PARENT_KINDS = JOB_KINDS.keys() - {"Pod", *POD_MAKERS}
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"  # what Kubernetes makes up the endings of names from
_POD_NAMES = {
    "Deployment": re.compile(f"(.+)-{_RANDOM}{{5,10}}-{_RANDOM}{{5}}"),
    "StatefulSet": re.compile("(.+)-[0-9]+"),
}
# These labels bridge the gap when a dump leaves out the objects in between.
_PARENT_LABELS = {"jobset.sigs.k8s.io/jobset-name": "JobSet", "leaderworkerset.sigs.k8s.io/name": "LeaderWorkerSet"}
_MAX_GENERATIONS = 16


def marking(entry: Entry, name: str) -> str | None:
    """One of Kueue's markings that may be a label or an annotation."""
    return entry.label(f"{KUEUE}/{name}") or entry.annotation(f"{KUEUE}/{name}")


class Ownership:
    def __init__(self, entries: Iterable[Entry], workloads: Iterable[Entry]) -> None:
        self._entries = {entry.identity: entry for entry in entries}
        self._owned: dict[Identity, list[tuple[str, str | None]]] = {}  # by owner: workload key, and the owner's uid
        self._by_maker: dict[Identity, dict[str, None]] = {}  # the workloads of a Deployment's or StatefulSet's pods
        self._by_job_uid: dict[str, list[str]] = {}
        for workload in workloads:
            if "ownerReferences" in workload.metadata or "labels" in workload.metadata:
                with workload:
                    for owner, uid in _owners(workload):
                        self._owned.setdefault(owner, []).append((workload.key, uid))
                        if owner[0] == "Pod" and (maker := self._maker_of(owner)):
                            self._by_maker.setdefault(maker, {})[workload.key] = None
                    if uid := workload.label(f"{KUEUE}/job-uid"):
                        self._by_job_uid.setdefault(uid, []).append(workload.key)

    def _maker_of(self, pod: Identity) -> Identity | None:
        """The Deployment or StatefulSet in the files that made a pod. If the pod isn't there, its name has to tell."""
        if entry := self._entries.get(pod):
            makers = [owner for owner, _ in _owners(entry)[:1] if owner[0] in POD_MAKERS] or _deployment_of(entry)
        else:
            matches = {kind: pattern.fullmatch(pod[2]) for kind, pattern in _POD_NAMES.items()}
            makers = [(kind, pod[1], match[1]) for kind, match in matches.items() if match]
        return next(filter(self._entries.__contains__, makers), None)

    def owners(self) -> Iterator[tuple[Identity, list[str]]]:
        """Each owner that the Workloads name, with their keys."""
        return ((owner, [key for key, _ in owned]) for owner, owned in self._owned.items())

    def workloads_of(self, identity: Identity) -> list[str]:
        """The keys of the Workloads in the files that stand for this very object."""
        entry = self._entries.get(identity)
        uid = entry.metadata.get("uid", word) if entry else None
        keys = [key for key, owner in self._owned.get(identity, ()) if not (uid and owner) or owner == uid]
        if keys := keys or list(self._by_maker.get(identity, ())):
            return keys
        if entry is None:
            return []
        for name in ("prebuilt-workload-name", "pod-group-name", "workload"):
            if ("Workload", identity[1], workload := marking(entry, name)) in self._entries:
                return [f"{identity[1]}/{workload}"]
        return self._by_job_uid.get(uid or "", [])

    def parent_jobs(self, entry: Entry) -> list[Identity]:
        """The jobs that this object is a part of, nearest first, whether or not they are in the files.

        The pods of a Deployment or StatefulSet that isn't there stand for themselves.
        """
        lineage: dict[Identity, None] = {}
        for _ in range(_MAX_GENERATIONS):
            owner = next((owner for owner, _ in _owners(entry)), None)
            labelled = [
                (kind, entry.namespace, name)
                for marker, kind in _PARENT_LABELS.items()
                if kind != entry.kind and (name := entry.label(marker))
            ]
            parents = [owner, *_deployment_of(entry), *labelled] if owner else labelled
            lineage |= dict.fromkeys(parents)
            known = next((self._entries[parent] for parent in parents if parent in self._entries), None)
            if known is None:
                break
            entry = known
        return [
            identity
            for identity in lineage
            if identity[0] in _PARENT_KINDS or (identity[0] in POD_MAKERS and identity in self)
        ]

    def __contains__(self, identity: Identity) -> bool:
        return identity in self._entries


def _deployment_of(pod: Entry) -> list[Identity]:
    """A ReplicaSet is named after its Deployment, so it needn't be in the files."""
    owners = [name for (kind, _, name), _ in _owners(pod) if kind == "ReplicaSet"]
    return [("Deployment", pod.namespace, name.rpartition("-")[0]) for name in owners]


def _owners(entry: Entry) -> list[tuple[Identity, str | None]]:
    """The owners and their uids, the controller first."""
    references = sorted(entry.metadata.children("ownerReferences"), key=lambda item: not item.raw.get("controller"))
    return [
        ((item.need("kind", word), entry.namespace, item.need("name", word)), item.get("uid", word))
        for item in references
    ]
