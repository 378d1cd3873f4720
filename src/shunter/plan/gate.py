"""What `plan --strict` holds against a change, besides its effect on the workloads."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from shunter.kube.cluster_files import KINDS_READ, Cluster
from shunter.kube.inventory import Entry
from shunter.kube.manifests import describe
from shunter.model.wording import did_you_mean, show
from shunter.plan.idle_queues import idle_queues
from shunter.plan.immutable import forbidden_edits
from shunter.plan.refusals import refusals

Verdict = Literal["refused", "idle-queue", "not-judged"]

# Any other warning about an object means that its fate may differ from the plan's.
_HARMLESS_NOTES = ("replaces the one at", "planned as a new job", "takes no pods", "has finished already")
_BYSTANDERS = {
    "": "ConfigMap PersistentVolume PersistentVolumeClaim Secret Service ServiceAccount",
    "networking.k8s.io": "Ingress NetworkPolicy",
    "rbac.authorization.k8s.io": "ClusterRole ClusterRoleBinding Role RoleBinding",
}
"""By API group: the kinds that have no say in what is admitted."""
_WITHOUT_NAMESPACE = ("ClusterRole", "ClusterRoleBinding", "PersistentVolume")


class Objection(NamedTuple):
    verdict: Verdict
    subject: str
    problem: str
    where: str | None = None


def objections(before: Cluster | None, after: Cluster, unread: Iterable[str] = ()) -> list[Objection]:
    """Without a `before`, all objects are judged that no API server has taken yet. `unread` are kinds."""
    found = []
    judge = _Judge(before, after)
    for entry in after.entries:
        if entry.is_change if before else not entry.is_live:
            with entry:
                problems = list(dict.fromkeys(judge.problems(entry)))
            found += [Objection(verdict, describe(entry.raw), text, entry.where) for verdict, text in problems]
    earlier = {(queue.kind, queue.name) for queue in idle_queues(before)} if before else set()
    found += [
        Objection("idle-queue", f"{queue.kind} {show(queue.name)}", queue.cause)
        for queue in idle_queues(after)
        if (queue.kind, queue.name) not in earlier
    ]
    found += [Objection("not-judged", f"the cluster's {kind} objects", "reading them is forbidden") for kind in unread]
    return found


class _Judge:
    def __init__(self, before: Cluster | None, after: Cluster) -> None:
        namespaces = [entry for entry in after.entries if entry.kind == "Namespace"]
        # Only a dump lists them all.
        self._namespaces = {entry.name for entry in namespaces} if any(each.is_live for each in namespaces) else None
        self._workloads = {
            (owner.raw.get("kind"), entry.namespace, owner.raw.get("name")): entry
            for entry in (after.entries if before else ())
            if entry.kind == "Workload"
            for owner in entry.metadata.children("ownerReferences")
        }

    def problems(self, entry: Entry) -> Iterator[tuple[Verdict, str]]:
        if entry.kind in ("Kustomization", "Component"):  # They sit beside the manifests, but are not applied.
            return
        for note in entry.notes:
            if note.startswith("unknown field"):
                yield "refused", note.replace(" is ignored", "")
            elif not any(words in note for words in _HARMLESS_NOTES):
                yield "not-judged", note
        known = entry.is_configuration or (entry.kind in KINDS_READ and entry.group in ("", KINDS_READ[entry.kind]))
        if not known and entry.kind not in _BYSTANDERS.get(entry.group, "").split():
            if not entry.notes:
                yield "not-judged", "shunter doesn't know this kind"
            return
        yield from (("refused", problem) for problem in refusals(entry))
        yield from (("refused", problem) for problem in forbidden_edits(entry, self._workloads.get(entry.identity)))
        namespace = "" if entry.is_configuration or entry.kind in _WITHOUT_NAMESPACE else entry.identity[1]
        if namespace and self._namespaces is not None and namespace not in self._namespaces:
            yield "refused", f"namespace {show(namespace)} doesn't exist{did_you_mean(namespace, self._namespaces)}"
