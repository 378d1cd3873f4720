"""From a Kubernetes manifest to a model object."""

from collections.abc import Callable, Mapping
from typing import Any

from shunter.errors import InvalidInputError
from shunter.kube import cluster, queues, workloads
from shunter.kube.manifest import Manifest
from shunter.kube.values import KUEUE, UNRENDERED, is_template
from shunter.model.fields import warn
from shunter.model.validation import Model
from shunter.model.wording import did_you_mean, show

__all__ = ["from_manifest"]

READERS: dict[str, tuple[str, Callable[[Manifest], Model]]] = {
    "ResourceFlavor": (KUEUE, queues.read_flavor),
    "AdmissionCheck": (KUEUE, queues.read_admission_check),
    "ClusterQueue": (KUEUE, queues.read_cluster_queue),
    "Cohort": (KUEUE, queues.read_cohort),
    "LocalQueue": (KUEUE, queues.read_local_queue),
    "WorkloadPriorityClass": (KUEUE, queues.read_priority_class),
    "Topology": (KUEUE, cluster.read_topology),
    "Workload": (KUEUE, workloads.read_workload),
    "Namespace": ("", cluster.read_namespace),
    "LimitRange": ("", cluster.read_limit_range),
    "Node": ("", cluster.read_node),
    "Pod": ("", cluster.read_pod),
}
"""By kind: its API group and its reader."""

_TOP_FIELDS = frozenset(("apiVersion", "kind", "metadata", "spec", "status", "value", "description"))
_METADATA_FIELDS = """
    annotations clusterName creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers generateName
    generation labels managedFields name namespace ownerReferences resourceVersion selfLink uid
"""
_METADATA = frozenset(_METADATA_FIELDS.split())
_NO_VERSION = "apiVersion is missing, so it is read as v1beta2"
_QUEUE_STATUS = """
    admittedWorkloads conditions fairSharing flavorUsage flavors flavorsReservation flavorsUsage pendingWorkloads
    pendingWorkloadsStatus reservingWorkloads
"""
_WORKLOAD_STATUS = """
    accumulatedPastExecutionTimeSeconds accumulatedPastExexcutionTimeSeconds admission admissionChecks clusterName
    conditions nominatedClusterNames preemptionGates reclaimablePods requeueState resourceRequests schedulingStats
    unhealthyNodes
"""
# A later Kueue may keep something that it decides by in a status, as it does with usage.
_STATUS_FIELDS = {
    **dict.fromkeys(("ClusterQueue", "Cohort", "LocalQueue"), frozenset(_QUEUE_STATUS.split())),
    "Workload": frozenset(_WORKLOAD_STATUS.split()),
}


def from_manifest(manifest: Mapping[str, Any]) -> Any:
    """Turn one Kueue or Kubernetes object, parsed from YAML or JSON, into the model object of the same kind.

    Unknown fields, and fields of features that shunter doesn't model, raise a ShunterWarning.

    >>> from_manifest({"kind": "LocalQueue", "metadata": {"name": "main"}, "spec": {"clusterQueue": "team-a"}}).name
    'main'
    """
    try:
        parsed = Manifest(manifest)
        result = read(parsed)
    except InvalidInputError as error:
        raise labelled(manifest, error) from None
    if parsed.notes:
        warn(describe(manifest), parsed.notes)
    return result


def is_readable(manifest: Manifest) -> bool:
    """Other API groups reuse kinds such as Workload and Node. Without an apiVersion, the kind decides."""
    return manifest.kind in READERS and (not manifest.version or manifest.group == READERS[manifest.kind][0])


def read(manifest: Manifest) -> Model:
    """The model object, leaving warnings in `manifest.notes`."""
    if manifest.kind not in READERS:
        raise manifest.invalid("kind", f"expected one of {', '.join(READERS)}{did_you_mean(manifest.kind, READERS)}")
    group, reader = READERS[manifest.kind]
    if not is_readable(manifest):
        expected = f"{group}/v1beta2" if group else "v1"
        raise manifest.invalid("apiVersion", f"expected {expected}, got {show(manifest.raw['apiVersion'])}")
    if group and not manifest.old and manifest.version not in ("", "v1beta2"):
        manifest.notes.append(f"unknown version {show(manifest.version)} is read as v1beta2")
    manifest.expect(_TOP_FIELDS)
    manifest.metadata.expect(_METADATA)
    if manifest.kind in _STATUS_FIELDS and "status" in manifest:
        manifest.child("status", _STATUS_FIELDS[manifest.kind])
    if manifest.version or not group:
        return reader(manifest)
    try:
        result = reader(manifest)
    except InvalidInputError as error:
        raise InvalidInputError(f"{error}; {_NO_VERSION}") from None
    manifest.notes += [_NO_VERSION] if manifest.notes else []
    return result


def describe(raw: object) -> str:
    """The kind and name of a manifest, as far as they can be made out."""
    kind, metadata = (raw.get("kind"), raw.get("metadata")) if isinstance(raw, Mapping) else (None, None)
    kind = kind[:80] if isinstance(kind, str) and kind else "manifest"
    if not isinstance(metadata, Mapping) or not (name := metadata.get("name") or metadata.get("generateName")):
        return kind
    namespace = metadata.get("namespace")
    if kind == "Workload":
        namespace = namespace or "default"
    return f"{kind} {show(f'{namespace}/{name}' if isinstance(namespace, str) and isinstance(name, str) else name)}"


def labelled(raw: object, error: InvalidInputError) -> InvalidInputError:
    """The error with the manifest's kind and name in front, unless the model has put them there."""
    label, message = describe(raw), str(error)
    if is_template(message) and UNRENDERED not in message:
        message += f"; {UNRENDERED}"
    return InvalidInputError(message if message.startswith(label) else f"{label}: {message}")
