"""Which objects of a dump are parts of the same job, so that it is counted once."""

from collections.abc import Iterable, Iterator

from shunter.kube.inventory import Entry, Identity
from shunter.kube.jobs import JOB_KINDS
from shunter.kube.values import KUEUE, word

# Kueue makes no Workload for the children of these, whether or not shunter can derive the parent's.
_OTHER_JOB_KINDS = "AppWrapper JAXJob MPIJob PaddleJob RayService SparkApplication TFJob TrainJob XGBoostJob"
_PARENT_KINDS = (JOB_KINDS.keys() - {"Pod"}) | set(_OTHER_JOB_KINDS.split())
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
        self._by_job_uid: dict[str, list[str]] = {}
        for workload in workloads:
            if "ownerReferences" in workload.metadata or "labels" in workload.metadata:
                with workload:
                    for owner, uid in _owners(workload):
                        self._owned.setdefault(owner, []).append((workload.key, uid))
                    if uid := workload.label(f"{KUEUE}/job-uid"):
                        self._by_job_uid.setdefault(uid, []).append(workload.key)

    def owners(self) -> Iterator[tuple[Identity, list[str]]]:
        """Each owner that the Workloads name, with their keys."""
        return ((owner, [key for key, _ in owned]) for owner, owned in self._owned.items())

    def workloads_of(self, identity: Identity) -> list[str]:
        """The keys of the Workloads in the files that stand for this very object."""
        entry = self._entries.get(identity)
        uid = entry.metadata.get("uid", word) if entry else None
        keys = [key for key, owner in self._owned.get(identity, ()) if not (uid and owner) or owner == uid]
        if keys or entry is None:
            return keys
        for name in ("prebuilt-workload-name", "pod-group-name", "workload"):
            if ("Workload", identity[1], workload := marking(entry, name)) in self._entries:
                return [f"{identity[1]}/{workload}"]
        return self._by_job_uid.get(uid or "", [])

    def parent_jobs(self, entry: Entry) -> list[Identity]:
        """The jobs that this object is a part of, nearest first, whether or not they are in the files."""
        lineage: dict[Identity, None] = {}
        for _ in range(_MAX_GENERATIONS):
            owner = next((owner for owner, _ in _owners(entry)), None)
            labelled = [
                (kind, entry.namespace, name)
                for marker, kind in _PARENT_LABELS.items()
                if kind != entry.kind and (name := entry.label(marker))
            ]
            parents = [owner, *labelled] if owner else labelled
            lineage |= dict.fromkeys(parents)
            known = next((self._entries[parent] for parent in parents if parent in self._entries), None)
            if known is None:
                break
            entry = known
        return [identity for identity in lineage if identity[0] in _PARENT_KINDS]

    def __contains__(self, identity: Identity) -> bool:
        return identity in self._entries


def _owners(entry: Entry) -> list[tuple[Identity, str | None]]:
    """The owners and their uids, the controller first."""
    references = sorted(entry.metadata.children("ownerReferences"), key=lambda item: not item.raw.get("controller"))
    return [
        ((item.need("kind", word), entry.namespace, item.need("name", word)), item.get("uid", word))
        for item in references
    ]
