"""Names that refer to objects that don't exist."""

from collections.abc import Collection, Iterator, Sequence

from shunter.kube.server_defaults import NAME_LABEL
from shunter.model.checks import AdmissionCheck
from shunter.model.cluster import Node, Topology
from shunter.model.queues import ANY_FLAVOR, ClusterQueue, Cohort, LocalQueue, ResourceFlavor
from shunter.model.wording import did_you_mean, show

_MAX_LISTED = 20  # Each suggestion compares the name with all others.


def dangling_references(objects: Sequence[object]) -> list[str]:
    names: dict[type, set[str]] = {kind: set() for kind in (ClusterQueue, Topology, Node, AdmissionCheck)}
    names[ResourceFlavor] = {ANY_FLAVOR}
    for item in objects:
        if isinstance(item, ResourceFlavor | ClusterQueue | Topology | Node | AdmissionCheck):
            names[type(item)].add(item.name)
    users: dict[tuple[type, str], list[str]] = {}
    for item in objects:
        for user, kind, name in _references(item):
            if name not in names[kind]:
                users.setdefault((kind, name), []).append(f"{type(item).__name__} {show(user)}")
    messages = [
        f"{first}{f' and {len(others)} more' if others else ''}: {kind.__name__} {show(name)} is not in the files"
        + did_you_mean(name, names[kind])
        for (kind, name), (first, *others) in list(users.items())[:_MAX_LISTED]
    ]
    if len(users) > _MAX_LISTED:
        messages.append(f"{len(users) - _MAX_LISTED} more objects are referred to, but not in the files")
    if not names[Node] and any(isinstance(item, ResourceFlavor) and item.topology for item in objects):
        messages.append("a flavor has a topology, but there is no Node in the files to place pods on")
    return messages


def unknown_namespaces(objects: Sequence[object], unlisted: Collection[str]) -> list[str]:
    """A namespace that isn't in the files has no labels, which a real one may well have."""
    selectors = {item.name: item.namespaces for item in objects if type(item) is ClusterQueue}
    barred = {
        item.namespace: item.cluster_queue
        for item in objects
        if type(item) is LocalQueue and item.namespace in unlisted
        if (selector := selectors.get(item.cluster_queue)) and not selector.matches({NAME_LABEL: item.namespace})
    }
    return [
        f"Namespace {show(name)} is not in the files, so it has no labels to match the namespaceSelector of "
        f"ClusterQueue {show(queue)}"
        for name, queue in barred.items()
    ]


def _references(item: object) -> Iterator[tuple[str, type, str]]:
    if isinstance(item, ClusterQueue | Cohort):
        yield from ((item.name, ResourceFlavor, flavor) for group in item.quota for flavor in group.flavors)
        yield from ((item.name, AdmissionCheck, rule.name) for rule in getattr(item, "checks", ()))
    elif isinstance(item, LocalQueue):
        yield f"{item.namespace}/{item.name}", ClusterQueue, item.cluster_queue
    elif isinstance(item, ResourceFlavor) and item.topology:
        yield item.name, Topology, item.topology
