"""Manifests of namespaces, limit ranges, topologies, nodes and pods."""

from shunter.kube.manifest import Manifest
from shunter.kube.pod_specs import read_taints, read_template
from shunter.kube.values import KUEUE, labels, word
from shunter.model.cluster import Limit, LimitRange, Namespace, Node, Pod, Topology
from shunter.model.frozen import EMPTY
from shunter.model.validation import amounts, flag

_PLACED_BY_KUEUE = frozenset(
    f"{KUEUE}/podset-{request}"
    for request in (
        "required-topology",
        "preferred-topology",
        "unconstrained-topology",
        "slice-required-topology",
        "slice-required-topology-constraints",
    )
)


def read_namespace(manifest: Manifest) -> Namespace:
    return Namespace(manifest.name, manifest.metadata.get("labels", labels) or EMPTY)


def read_limit_range(manifest: Manifest) -> LimitRange:
    known = ("type", "default", "defaultRequest", "min", "max", "maxLimitRequestRatio")  # Kueue ignores the ratio.
    limits = [
        item.build(
            Limit,
            type=item.need("type", word),
            default=item.get("default", amounts),
            default_request=item.get("defaultRequest", amounts),
            min=item.get("min", amounts),
            max=item.get("max", amounts),
        )
        for item in manifest.child("spec", ("limits",)).children("limits", known)
        if item.need("type", word) != "PersistentVolumeClaim"
    ]
    return LimitRange(manifest.name, manifest.namespace, limits)


def read_topology(manifest: Manifest) -> Topology:
    levels = manifest.child("spec", ("levels",)).children("levels", ("nodeLabel",))
    return Topology(manifest.name, [level.need("nodeLabel", word) for level in levels])


def read_node(manifest: Manifest) -> Node:
    spec, status = manifest.child("spec"), manifest.child("status")
    return Node(
        manifest.name,
        status.get("allocatable" if "allocatable" in status else "capacity", amounts) or EMPTY,
        manifest.metadata.get("labels", labels) or EMPTY,
        read_taints(spec, "taints"),
        ready="Ready" in manifest.true_conditions(),
        unschedulable=bool(spec.get("unschedulable", flag)),
    )


def read_pod(manifest: Manifest) -> Pod:
    spec, metadata = manifest.child("spec"), manifest.metadata
    ended = manifest.child("status").get("phase", word) in ("Succeeded", "Failed")
    placed = not _PLACED_BY_KUEUE.isdisjoint(metadata.child("annotations").raw)
    return Pod(
        metadata.get("name", word) or metadata.get("generateName", word) or manifest.name,
        None if ended or placed else spec.get("nodeName", word) or None,
        read_template(spec).requests(),
        manifest.namespace,
    )
