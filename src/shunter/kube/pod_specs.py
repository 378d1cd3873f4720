"""Pod specs: what they request, and where they may run."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

import msgspec

from shunter.kube.values import label, labels, word, words
from shunter.model.constraints import AffinityTerm, Requirement, Taint, Toleration
from shunter.model.fields import Fields
from shunter.model.frozen import EMPTY
from shunter.model.template import Container, PodTemplate, pod_amounts

_SPEC_READ = """
    affinity containers initContainers nodeSelector overhead priority resourceClaims resources runtimeClassName
    tolerations topologySpreadConstraints
"""
_SPEC_IDLE = """
    activeDeadlineSeconds automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks ephemeralContainers
    hostAliases hostIPC hostNetwork hostPID hostUsers hostname hostnameOverride imagePullSecrets nodeName os
    preemptionPolicy priorityClassName readinessGates restartPolicy schedulerName schedulingGates schedulingGroup
    securityContext serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain
    terminationGracePeriodSeconds volumes workloadRef
"""
_CONTAINER_IDLE = """
    args command env envFrom image imagePullPolicy lifecycle livenessProbe name readinessProbe resizePolicy
    restartPolicyRules securityContext startupProbe stdin stdinOnce terminationMessagePath terminationMessagePolicy tty
    volumeDevices volumeMounts workingDir
"""
_IDLE_IN_SPEC, _IDLE_IN_CONTAINER = frozenset(_SPEC_IDLE.split()), frozenset(_CONTAINER_IDLE.split())
SPEC_FIELDS = _IDLE_IN_SPEC.union(_SPEC_READ.split())
_CONTAINER_FIELDS = _IDLE_IN_CONTAINER | {"ports", "resources", "restartPolicy"}
_FINGERPRINTED = (
    "affinity",
    "priority",
    "resourceClaims",
    "runtimeClassName",
    "tolerations",
    "topologySpreadConstraints",
)
_TOLERATION_FIELDS = ("key", "value", "operator", "effect")
UNCOUNTED_CLAIMS = "devices claimed through DRA are not charged, so more may be admitted"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def essentials(spec: Mapping[str, Any]) -> dict[str, Any]:
    """A pod spec without images, commands and the like: what is left is the same for many jobs."""
    kept = {field: value for field, value in spec.items() if field not in _IDLE_IN_SPEC}
    for field in ("containers", "initContainers"):
        if kept.get(field):
            kept[field] = [
                {name: value for name, value in container.items() if name not in _IDLE_IN_CONTAINER}
                for container in kept[field]
            ]
    return kept


def read_template(spec: Fields, fingerprint: str = "") -> PodTemplate:
    if "runtimeClassName" in spec and "overhead" not in spec:
        spec.notes.append(f"{spec.at('runtimeClassName')}: the overhead of that RuntimeClass, if any, is not counted")
    return PodTemplate(
        [_container(container) for container in spec.children("containers", _CONTAINER_FIELDS)],
        [
            _container(container, sidecar=container.get("restartPolicy", word) == "Always")
            for container in spec.children("initContainers", _CONTAINER_FIELDS)
        ],
        spec.get("overhead", pod_amounts) or EMPTY,
        _container(spec) if "resources" in spec else None,
        fingerprint,
    )


def _container(holder: Fields, sidecar: bool = False) -> Container:
    resources = holder.child("resources", ("requests", "limits", "claims"))
    requests, limits = resources.get("requests", pod_amounts), resources.get("limits", pod_amounts)
    return Container(requests or EMPTY, limits or EMPTY, sidecar)


def pod_set_fields(spec: Fields, topology_request: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of PodSet that come from a pod spec."""
    spec.unsupported("resourceClaims", UNCOUNTED_CLAIMS)
    template = read_template(spec, _fingerprint(spec, topology_request))
    first = template.containers[0].requests if template.containers else EMPTY
    plain = template == PodTemplate((Container(first),))
    return {
        "requests": first if plain else EMPTY,
        "template": None if plain else template,
        "node_selector": spec.get("nodeSelector", labels) or EMPTY,
        "tolerations": read_tolerations(spec),
        "affinity": _affinity(spec),
    }


def _fingerprint(spec: Fields, topology_request: Mapping[str, Any]) -> str:
    """Kueue parks two workloads together only if even these details agree, though most affect nothing else."""
    details = {field: spec.raw[field] for field in _FINGERPRINTED if spec.raw.get(field) not in (None, [], "")}
    ports = [item.raw.get("ports") or None for kind in ("initContainers", "containers") for item in spec.children(kind)]
    if any(ports):
        details["ports"] = ports
    for field in ("podIndexLabel", "subGroupIndexLabel", "subGroupCount", "podsetSliceRequiredTopologyConstraints"):
        if topology_request.get(field):
            details[field] = topology_request[field]
    if not details:
        return ""
    try:
        return blake2b(msgspec.json.encode(details, order="sorted"), digest_size=8).hexdigest()
    except (TypeError, ValueError, RecursionError) as error:
        raise spec.invalid(" or ".join(details), f"is not JSON data ({error})") from None


def _affinity(spec: Fields) -> list[AffinityTerm] | None:
    affinity = spec.child("affinity", ("nodeAffinity", "podAffinity", "podAntiAffinity"))
    of_nodes = affinity.child("nodeAffinity", (_REQUIRED, "preferredDuringSchedulingIgnoredDuringExecution"))
    if _REQUIRED not in of_nodes:
        return None
    required = of_nodes.child(_REQUIRED, ("nodeSelectorTerms",))
    return [
        AffinityTerm(read_requirements(term, "matchExpressions"), read_requirements(term, "matchFields"))
        for term in required.children("nodeSelectorTerms", ("matchExpressions", "matchFields"))
    ]


def read_requirements(holder: Fields, field: str) -> list[Requirement]:
    return [
        test.build(Requirement, test.need("key", word), test.need("operator", word), values=test.get("values", words))
        for test in holder.children(field, ("key", "operator", "values"))
    ]


def read_tolerations(holder: Fields) -> list[Toleration]:
    return [
        item.build(
            Toleration,
            **{field: item.get(field, label) or None for field in _TOLERATION_FIELDS},
            temporary="tolerationSeconds" in item,
        )
        for item in holder.children("tolerations", (*_TOLERATION_FIELDS, "tolerationSeconds"))
    ]


def read_taints(holder: Fields, field: str) -> list[Taint]:
    return [
        item.build(Taint, item.need("key", word), value=item.get("value", label), effect=item.need("effect", word))
        for item in holder.children(field, ("key", "value", "effect", "timeAdded"))
    ]
