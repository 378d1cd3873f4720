"""Deletions and drains, as changes to a cluster's documents."""

from collections import Counter
from collections.abc import Iterable, Sequence

from shunter.errors import InvalidInputError, UnknownKeyError
from shunter.kube.cluster_files import Cluster
from shunter.kube.documents import Document
from shunter.kube.inventory import Entry, Identity
from shunter.kube.jobs import has_ended
from shunter.kube.ownership import Ownership
from shunter.kube.workloads import holds_quota
from shunter.model.wording import did_you_mean, show

_SHORT_NAMES = {
    "cq": "clusterqueue",
    "flavor": "resourceflavor",
    "lq": "localqueue",
    "no": "node",
    "ns": "namespace",
    "po": "pod",
    "queue": "localqueue",
    "rf": "resourceflavor",
    "wl": "workload",
}


def find_objects(cluster: Cluster, words: Iterable[str], namespace: str | None) -> set[Identity]:
    """Each word is KIND/NAME or KIND/NAMESPACE/NAME, where the kind is spelt in any way that kubectl takes."""
    kinds = {entry.kind.lower(): entry.kind for entry in cluster.entries}
    spellings = kinds | {_plural(lower): kind for lower, kind in kinds.items()}
    found = set()
    for word in words:
        spelt, _, name = word.partition("/")
        if not name:
            raise InvalidInputError(f"expected KIND/NAME or KIND/NAMESPACE/NAME, got {show(word)}")
        spelt = spelt.partition(".")[0].lower()
        if (kind := spellings.get(_SHORT_NAMES.get(spelt, spelt))) is None:
            raise UnknownKeyError(f"the cluster has no object of the kind {show(spelt)}{did_you_mean(spelt, kinds)}")
        home, _, name = name.rpartition("/")
        among = [entry.identity for entry in cluster.entries if entry.kind == kind]
        among = [each for each in among if not each[1] or (home or namespace) in (None, each[1])]
        matches = sorted(each for each in among if each[2] == name)
        if not matches:
            near = did_you_mean(name, (each[2] for each in among))
            raise UnknownKeyError(f"there is no {kind} {show(word.partition('/')[2])}{near}")
        if len(matches) > 1:
            raise InvalidInputError(f"{show(word)} is in several namespaces; write {spelt}/{matches[0][1]}/{name}")
        found.add(matches[0])
    return found


def _plural(kind: str) -> str:
    return f"{kind[:-1]}ies" if kind.endswith("y") else f"{kind}es" if kind.endswith("s") else f"{kind}s"


def without(cluster: Cluster, deleted: set[Identity]) -> list[Document]:
    """The cluster's documents, less these objects and what Kubernetes deletes with them."""
    owners = {
        entry.identity: {
            (str(owner.raw.get("kind")), entry.namespace, str(owner.raw.get("name")))
            for owner in entry.metadata.children("ownerReferences")
        }
        for entry in cluster.entries
    }
    gone = deleted | {identity for identity in owners if ("Namespace", "", identity[1]) in deleted}
    while orphans := {identity for identity, its in owners.items() if its and its <= gone} - gone:
        gone |= orphans
    return [
        Document(dict(entry.raw), entry.where)
        for entry in cluster.entries
        if entry.identity not in gone or entry.is_configuration
    ]


def drained(node: Entry) -> Document:
    """The node as it is during a maintenance: cordoned, and unable to keep its pods."""
    spec = {**node.child("spec").raw, "unschedulable": True}
    status = {**node.child("status").raw, "conditions": [{"type": "Ready", "status": "False"}]}
    return Document({**node.raw, "spec": spec, "status": status}, node.where)


def pods_on(cluster: Cluster, nodes: Sequence[str]) -> dict[str, int]:
    """By workload: how many of its pods run on these nodes. Kueue itself knows that only under a topology."""
    ownership = Ownership(cluster.entries, [entry for entry in cluster.entries if entry.kind == "Workload"])
    running = {workload.key for workload in cluster.workloads if holds_quota(workload)}
    hosts, pods = set(nodes), Counter[str]()
    for entry in cluster.entries:
        if entry.kind == "Pod" and entry.child("spec").raw.get("nodeName") in hosts and not has_ended(entry):
            owners = (entry.identity, *ownership.parent_jobs(entry))
            pods.update([key for owner in owners for key in ownership.workloads_of(owner) if key in running][:1])
    return dict(sorted(pods.items()))


def in_namespace(documents: list[Document], namespace: str | None) -> list[Document]:
    """As with `kubectl apply -n`, an object that names no namespace gets this one."""
    if namespace in (None, "default"):
        return documents
    placed = []
    for raw, where in documents:
        entry = Entry(raw, where)
        if entry.identity[1] and "namespace" not in entry.metadata and not entry.is_configuration:
            raw = {**raw, "metadata": {**entry.metadata.raw, "namespace": namespace}}
        placed.append(Document(raw, where))
    return placed
