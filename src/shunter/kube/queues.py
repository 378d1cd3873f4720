"""Manifests of flavors, queues, cohorts, admission checks and priority classes."""

from shunter.kube.manifest import Manifest
from shunter.kube.pod_specs import read_requirements, read_taints, read_tolerations
from shunter.kube.values import KUEUE, labels, timestamp, word, words
from shunter.model.checks import AdmissionCheck, CheckRule
from shunter.model.constraints import Selector
from shunter.model.fields import Fields
from shunter.model.frozen import EMPTY
from shunter.model.quantity import Amount, parse_quantity
from shunter.model.queues import (
    ClusterQueue,
    Cohort,
    Fungibility,
    LocalQueue,
    Preemption,
    Quota,
    ResourceFlavor,
    ResourceGroup,
)
from shunter.model.validation import amounts, integer
from shunter.model.workloads import WorkloadPriorityClass

_USAGE_BASED = "UsageBasedAdmissionFairSharing"
_QUEUE_FIELDS = """
    admissionChecksStrategy admissionScope concurrentAdmissionPolicy fairSharing flavorFungibility namespaceSelector
    preemption queueingStrategy resourceGroups stopPolicy
"""


def read_flavor(manifest: Manifest) -> ResourceFlavor:
    spec = manifest.child("spec", ("nodeLabels", "nodeTaints", "tolerations", "topologyName"))
    node_labels, topology = spec.get("nodeLabels", labels), spec.get("topologyName", word) or None
    if topology and not node_labels:
        raise spec.invalid("nodeLabels", "a flavor with a topology needs at least one")
    return manifest.build(
        ResourceFlavor,
        manifest.name,
        node_labels=node_labels,
        node_taints=read_taints(spec, "nodeTaints"),
        tolerations=read_tolerations(spec),
        topology=topology,
    )


def read_cluster_queue(manifest: Manifest) -> ClusterQueue:
    renamed = ["cohort", "admissionChecks"] if manifest.old else ["cohortName"]
    spec = manifest.child("spec", _QUEUE_FIELDS.split() + renamed)
    spec.unsupported("concurrentAdmissionPolicy", "a workload tries one flavor at a time and never migrates")
    scope = spec.child("admissionScope", ("admissionMode",))
    return ClusterQueue(
        manifest.name,
        _resource_groups(spec),
        spec.get(renamed[0], word) or None,
        spec.choice("queueingStrategy", "BestEffortFIFO", "StrictFIFO", "Backfill"),
        _preemption(spec),
        _fungibility(spec, manifest.old),
        _weight(spec),
        read_selector(spec, "namespaceSelector"),
        spec.choice("stopPolicy", "None", "Hold", "HoldAndDrain"),
        _checks(spec, manifest.old),
        scope.choice("admissionMode", "NoAdmissionFairSharing", _USAGE_BASED) == _USAGE_BASED,
        _restated(spec),
    )


def _restated(spec: Fields) -> list[str]:
    """The fields that are set to what their absence means. The API server fills in none of these."""
    idle = {
        "admissionChecksStrategy": not spec.child("admissionChecksStrategy").raw.get("admissionChecks"),
        "admissionScope": spec.child("admissionScope").raw.get("admissionMode") != _USAGE_BASED,
        "fairSharing": _weight(spec) == 1,
    }
    found = [field for field, is_idle in idle.items() if is_idle and field in spec]
    if spec.child("flavorFungibility").raw.get("preference") == "BorrowingOverPreemption":
        found.append("flavorFungibility.preference")
    return found


def _checks(spec: Fields, old: bool) -> list[CheckRule]:
    strategy = spec.child("admissionChecksStrategy", ("admissionChecks",))
    rules = [
        rule.build(CheckRule, rule.need("name", word), flavors=rule.get("onFlavors", words), from_manifest=True)
        for rule in strategy.children("admissionChecks", ("name", "onFlavors"))
    ]
    names = spec.get("admissionChecks", words) if old else None
    if names and rules:
        raise spec.invalid("admissionChecks", "can't be set together with admissionChecksStrategy")
    return rules or [CheckRule(name, from_manifest=True) for name in dict.fromkeys(names or ())]


def read_admission_check(manifest: Manifest) -> AdmissionCheck:
    spec = manifest.child("spec", ("controllerName", "parameters", *["retryDelayMinutes"] * manifest.old))
    controller = spec.get("controllerName", word)
    if controller == f"{KUEUE}/multikueue":
        manifest.notes.append("MultiKueue is not modelled: its workloads reserve quota here, and no worker is asked")
    return AdmissionCheck(
        manifest.name,
        active="Active" not in manifest.conditions() or "Active" in manifest.true_conditions(),
        provisions=controller == f"{KUEUE}/provisioning-request",
    )


def read_cohort(manifest: Manifest) -> Cohort:
    parent = ["parentName", "parent"] if manifest.version == "v1alpha1" else ["parentName"]
    spec = manifest.child("spec", ("resourceGroups", "fairSharing", *parent))
    return Cohort(
        manifest.name,
        _resource_groups(spec),
        spec.get(parent[0], word) or spec.get(parent[-1], word) or None,
        _weight(spec),
        _restated(spec),
    )


def read_local_queue(manifest: Manifest) -> LocalQueue:
    spec = manifest.child("spec", ("clusterQueue", "stopPolicy", "fairSharing"))
    usage = manifest.child("status").child("fairSharing").child("admissionFairSharingStatus")
    return LocalQueue(
        manifest.name,
        spec.get("clusterQueue", word) or "",
        manifest.namespace,
        spec.choice("stopPolicy", "None", "Hold", "HoldAndDrain"),
        _weight(spec),
        usage.get("consumedResources", amounts) or EMPTY,
        usage.get("lastUpdate", timestamp),
    )


def read_priority_class(manifest: Manifest) -> WorkloadPriorityClass:
    return WorkloadPriorityClass(manifest.name, manifest.need("value", integer))


def read_selector(holder: Fields, field: str) -> Selector | None:
    if field not in holder:
        return None
    selector = holder.child(field, ("matchLabels", "matchExpressions"))
    return Selector(selector.get("matchLabels", labels) or {}, read_requirements(selector, "matchExpressions"))


def _weight(spec: Fields) -> Amount:
    weight = spec.child("fairSharing", ("weight",)).get("weight", parse_quantity)
    return 1 if weight is None else weight


def _preemption(spec: Fields) -> Preemption:
    preemption = spec.child("preemption", ("withinClusterQueue", "reclaimWithinCohort", "borrowWithinCohort"))
    borrow = preemption.child("borrowWithinCohort", ("policy", "maxPriorityThreshold"))
    within = preemption.choice("withinClusterQueue", "Never", "LowerPriority", "LowerOrNewerEqualPriority")
    reclaim = preemption.choice("reclaimWithinCohort", "Never", "LowerPriority", "Any")
    policy = borrow.choice("policy", "Never", "LowerPriority")
    if policy != "Never" and reclaim == "Never":
        raise preemption.invalid("borrowWithinCohort", "needs a reclaimWithinCohort other than Never")
    threshold = borrow.get("maxPriorityThreshold", integer)
    return Preemption(within_queue=within, reclaim=reclaim, borrow=policy, borrow_threshold=threshold)


def _fungibility(spec: Fields, old: bool) -> Fungibility:
    fungibility = spec.child("flavorFungibility", ("whenCanBorrow", "whenCanPreempt", "preference"))
    borrow = fungibility.choice("whenCanBorrow", "MayStopSearch", "TryNextFlavor", *["Borrow"] * old)
    preempt = fungibility.choice("whenCanPreempt", "TryNextFlavor", "MayStopSearch", *["Preempt"] * old)
    if "preference" in fungibility and not borrow == preempt == "TryNextFlavor":
        raise fungibility.invalid("preference", "needs whenCanBorrow and whenCanPreempt both to be TryNextFlavor")
    return Fungibility(
        when_can_borrow="MayStopSearch" if borrow == "Borrow" else borrow,
        when_can_preempt="MayStopSearch" if preempt == "Preempt" else preempt,
        preference=fungibility.choice("preference", "BorrowingOverPreemption", "PreemptionOverBorrowing"),
    )


def _resource_groups(spec: Fields) -> list[ResourceGroup]:
    groups = []
    for group in spec.children("resourceGroups", ("coveredResources", "flavors")):
        covered = group.need("coveredResources", words)
        flavors: dict[str, dict[str, Quota]] = {}
        for flavor in group.children("flavors", ("name", "resources")):
            name = flavor.need("name", word)
            if name in flavors:
                raise flavor.invalid("name", f"{name!r} appears twice")
            items = flavor.children("resources", ("name", "nominalQuota", "borrowingLimit", "lendingLimit"))
            flavors[name] = {
                item.need("name", word): Quota(
                    item.need("nominalQuota", parse_quantity),
                    item.get("borrowingLimit", parse_quantity),
                    item.get("lendingLimit", parse_quantity),
                )
                for item in items
            }
            if len(items) != len(covered) or sorted(flavors[name]) != sorted(covered):
                listed = [item.need("name", word) for item in items]
                raise flavor.invalid(
                    "resources", f"has {listed}, but must have each of coveredResources {covered} once"
                )
        groups.append(group.build(ResourceGroup, flavors))
    return groups
