"""Which flavors and nodes a pod set may use."""

from collections.abc import Sequence
from typing import Literal

from shunter.model.cluster import Node
from shunter.model.constraints import Toleration, untolerated
from shunter.model.queues import ResourceFlavor
from shunter.model.workloads import PodSet


def node_exclusion(node: Node, pod_set: PodSet, extra_tolerations: Sequence[Toleration] = ()) -> str | None:
    """What keeps the pod set off the node, room aside: "taint KEY=VALUE:EFFECT", "nodeSelector" or "affinity"."""
    if node.taints and (taint := untolerated(node.taints, (*pod_set.tolerations, *extra_tolerations))):
        return f"taint {taint}"
    if not pod_set.node_selector.items() <= node.labels.items():
        return "nodeSelector"
    if pod_set.affinity is not None and not any(term.matches(node.name, node.labels) for term in pod_set.affinity):
        return "affinity"
    return None


def flavor_exclusion(flavor: ResourceFlavor, pod_set: PodSet) -> tuple[Literal["taint", "selector"], str] | None:
    """What keeps the pod set off the flavor, with a message. Labels that the flavor doesn't set are not tested."""
    if flavor.node_taints and (taint := untolerated(flavor.node_taints, (*pod_set.tolerations, *flavor.tolerations))):
        return "taint", f"flavor {flavor.name} has the taint {taint}, which is not tolerated"
    labels = flavor.node_labels
    for key, wanted in pod_set.node_selector.items():
        if labels.get(key, wanted) != wanted:
            return "selector", f"flavor {flavor.name} has {key}={labels[key]}, but the node selector wants {wanted}"
    failed = None
    for term in pod_set.affinity or ():
        failed = next((test for test in term.expressions if test.key in labels and not test.matches(labels)), None)
        if failed is None:
            return None
    if failed is None:
        return None
    return "selector", f"flavor {flavor.name} has {failed.key}={labels[failed.key]}, but the affinity wants {failed}"
