"""Queues that can admit nothing, whatever is submitted."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from shunter.kube.cluster_files import Cluster
from shunter.model.checks import AdmissionCheck
from shunter.model.cluster import Namespace
from shunter.model.queues import ANY_FLAVOR, ClusterQueue, Cohort, LocalQueue, ResourceFlavor
from shunter.model.wording import did_you_mean, show
from shunter.plan.catalog import Catalog


class IdleQueue(NamedTuple):
    kind: Literal["ClusterQueue", "LocalQueue"]
    name: str
    cause: str
    remedy: str
    missing: str | None = None  # the kind of the object whose absence is the cause
    stopped: bool = False  # on purpose


def idle_queues(cluster: Cluster) -> list[IdleQueue]:
    """A LocalQueue is listed only for a cause that its ClusterQueue isn't listed for."""
    return list(_Search(cluster).results())


class _Search:
    def __init__(self, cluster: Cluster) -> None:
        self._catalog = catalog = Catalog(cluster)
        self._labels = {item.name: item.labels for item in catalog.all(Namespace)}
        # A cohort has the quota of all that is below it, less what is not lent.
        self._lent: dict[str, set[tuple[str, str]]] = {}
        for owner in catalog.quota_owners():
            above = catalog.cohorts_above(owner)
            if homes := [owner.name, *above] if isinstance(owner, Cohort) else above:
                self._lent.setdefault(homes[-1], set()).update(
                    slot
                    for slot, quota in catalog.quotas(owner)
                    if quota.nominal and (isinstance(owner, Cohort) or quota.lending_limit != 0)
                )

    def results(self) -> Iterator[IdleQueue]:
        queues = self._catalog.named(ClusterQueue)
        for queue in queues.values():
            if fault := next(self._faults(queue), None):
                yield IdleQueue("ClusterQueue", queue.name, *fault)
            elif queue.stop_policy != "None":
                yield _stopped("ClusterQueue", queue.name, queue.stop_policy)
        for local in self._catalog.all(LocalQueue):
            name, target = f"{local.namespace}/{local.name}", queues.get(local.cluster_queue)
            labels = self._labels.get(local.namespace)
            if target is None:
                cause = self._absent("ClusterQueue", local.cluster_queue)
                yield IdleQueue("LocalQueue", name, cause, "create that, or replace the LocalQueue")
            elif target.namespaces is not None and labels is not None and not target.namespaces.matches(labels):
                cause = f"the namespaceSelector of ClusterQueue {target.name} doesn't match its namespace"
                yield IdleQueue("LocalQueue", name, cause, "label the namespace, or widen the selector")
            elif local.stop_policy != "None":
                yield _stopped("LocalQueue", name, local.stop_policy)

    def _faults(self, queue: ClusterQueue) -> Iterator[tuple[str, str, str | None]]:
        catalog, mend = self._catalog, "create it, or correct the name"
        for name in dict.fromkeys(flavor for (flavor, _), _ in catalog.quotas(queue) if flavor != ANY_FLAVOR):
            if (flavor := catalog.named(ResourceFlavor).get(name)) is None:
                yield self._absent("ResourceFlavor", name), mend, "ResourceFlavor"
            elif flavor.topology and flavor.topology not in catalog.names("Topology"):
                yield self._absent("Topology", flavor.topology), mend, "Topology"
        for rule in queue.checks:
            if (check := catalog.named(AdmissionCheck).get(rule.name)) is None:
                yield self._absent("AdmissionCheck", rule.name), mend, "AdmissionCheck"
            elif not check.active:
                yield f"AdmissionCheck {show(rule.name)} is inactive", "see to that check's controller", None
        if queue.namespaces is None:
            yield (
                "it has no namespaceSelector, so it matches no namespace",
                "set namespaceSelector: {} to match all",
                None,
            )
        above = catalog.cohorts_above(queue)
        lent = self._lent.get(above[-1], set()) if above else set()
        if not any(
            quota.nominal or (quota.borrowing_limit != 0 and slot in lent) for slot, quota in catalog.quotas(queue)
        ):
            yield "it has no quota, and none to borrow", "give it a nominalQuota, or a cohort that lends", None

    def _absent(self, kind: str, name: str) -> str:
        return f"{kind} {show(name)} doesn't exist{did_you_mean(name, self._catalog.names(kind))}"


def _stopped(kind: Literal["ClusterQueue", "LocalQueue"], name: str, policy: str) -> IdleQueue:
    return IdleQueue(kind, name, f"it is stopped ({policy})", "set its stopPolicy to None", stopped=True)
