"""What the API server demands of single fields, where the readers of manifests are more lenient or don't look."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from shunter.model.wording import did_you_mean, show

Rule = Callable[[Any], str | None]
"""Gives what is wrong with a value, if anything is."""


def values_at(value: Any, path: str, place: str = "") -> Iterator[tuple[str, Any]]:
    """The values at a dotted path, through any lists on the way, each with its exact place."""
    name, _, rest = path.partition(".")
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from values_at(item, path, f"{place}[{index}]")
    elif isinstance(value, Mapping) and value.get(name) is not None:
        place = f"{place}.{name}" if place else name
        yield from values_at(value[name], rest, place) if rest else [(place, value[name])]


def breaches(raw: Any, rules: Mapping[str, Rule], place: str = "") -> Iterator[str]:
    """`rules` are by dotted paths, several of which may share a key. The path "." is the mapping itself."""
    for paths, rule in rules.items():
        for path in paths.split():
            for where, value in [(place, raw)] if path == "." else values_at(raw, path, place):
                if problem := rule(value):
                    yield f"{where}: {problem}" if where else problem


def _expecting(words: str, test: Callable[[Any], object]) -> Rule:
    return lambda value: None if test(value) else f"expected {words}, got {show(value)}"


def _spelt(pattern: str, longest: int, words: str) -> Rule:
    return _expecting(
        f"{words}, at most {longest} long",
        lambda value: isinstance(value, str) and len(value) <= longest and re.fullmatch(pattern, value, re.ASCII),
    )


def _one_of(words: str) -> Rule:
    return _expecting(f"one of {', '.join(words.split())}", words.split().__contains__)


def _list(item: Rule = lambda _: None, least: int = 0, most: int | None = None) -> Rule:
    def rule(value: Any) -> str | None:
        if not isinstance(value, list) or len(value) < least:
            return f"expected a list{' that is not empty' * least}, got {show(value)}"
        if most is not None and len(value) > most:
            return f"has {len(value)} items, more than the {most} allowed"
        return next(filter(None, map(item, value)), None)

    return rule


def _mapping(required: str = "", optional: str | None = None) -> Rule:
    """Without `optional`, it may have any other fields."""

    def rule(value: Any) -> str | None:
        if not isinstance(value, Mapping):
            return f"expected a mapping, got {show(value)}"
        known = f"{required} {optional}".split()
        for name in value if optional is not None else ():
            if name not in known:
                return f"unknown field {show(name)}{did_you_mean(name, known)}"
        return next((f"{name} is missing" for name in required.split() if value.get(name) in (None, "")), None)

    return rule


def _keyed(item: Rule, most: int | None = None) -> Rule:
    def rule(value: Any) -> str | None:
        if not isinstance(value, Mapping):
            return f"expected a mapping, got {show(value)}"
        if most is not None and len(value) > most:
            return f"has {len(value)} items, more than the {most} allowed"
        for key, text in value.items():
            if problem := _KEY(key) or item("" if text is None else text):
                return f"{key}: {problem}"
        return None

    return rule


_WORD = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_MIXED = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
_SUBDOMAIN = rf"{_WORD}(\.{_WORD})*"

NAME = _spelt(_SUBDOMAIN, 253, "a name of lower-case letters, digits, '-' and '.'")
SHORT_NAME = _spelt(_WORD, 63, "a name of lower-case letters, digits and '-'")
_JOB_NAME = _spelt(_SUBDOMAIN, 63, "a name of lower-case letters, digits, '-' and '.'")  # It goes into a label.
_KEY = _spelt(rf"({_SUBDOMAIN}/)?{_MIXED}", 317, "a key of letters, digits, '-', '_' and '.', after any 'domain/'")
_LABEL = _spelt(f"({_MIXED})?", 63, "a quoted text of letters, digits, '-', '_' and '.'")
_TEXT = _expecting("a quoted text", lambda value: isinstance(value, str))
_CHOICE = _expecting("a value, or no such field", bool)  # The readers take an empty one for the default.
_SWITCH = _expecting("true or false", lambda value: isinstance(value, bool))
_COUNT = _expecting("a whole number", lambda value: type(value) is int and value >= 0)
_AMOUNT = _expecting("a whole number, or a fraction in quotes", lambda n: not isinstance(n, float) or n.is_integer())

_METADATA = _mapping(
    optional="""
    annotations creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers generateName generation
    labels managedFields name namespace ownerReferences resourceVersion selfLink uid
    """
)
OF_ANY_OBJECT = {"metadata": _METADATA, "metadata.labels": _keyed(_LABEL), "metadata.annotations": _keyed(_TEXT)}

_TOP = {".": _mapping(optional="apiVersion kind metadata spec status")}
_TOLERATIONS = {
    "tolerations.key": lambda key: None if key == "" else _KEY(key),
    "tolerations.value": _LABEL,
}
_QUOTAS = "spec.resourceGroups.flavors.resources"
_QUOTA_OWNER = _TOP | {
    "spec.resourceGroups": _list(most=16),
    "spec.resourceGroups.coveredResources": _list(_KEY, most=64),
    "spec.resourceGroups.flavors": _list(most=64),
    "spec.cohortName spec.cohort spec.parentName spec.resourceGroups.flavors.name": NAME,
    f"{_QUOTAS}.nominalQuota {_QUOTAS}.borrowingLimit {_QUOTAS}.lendingLimit spec.fairSharing.weight": _AMOUNT,
}
_CHECKS = "spec.admissionChecksStrategy.admissionChecks"
OF_KUEUE: dict[str, Mapping[str, Rule]] = {
    "AdmissionCheck": _TOP
    | {
        "spec": _mapping("controllerName"),
        "spec.controllerName": _TEXT,
        "spec.parameters": _mapping("apiGroup kind name", ""),
        "spec.parameters.apiGroup": NAME,
        "spec.parameters.kind": _spelt("[A-Za-z][A-Za-z0-9]*", 63, "a kind"),
        "spec.parameters.name": SHORT_NAME,
    },
    "ClusterQueue": _QUOTA_OWNER
    | {
        "spec.queueingStrategy": _one_of("BestEffortFIFO StrictFIFO"),
        """
        spec.stopPolicy spec.preemption.withinClusterQueue spec.preemption.reclaimWithinCohort
        spec.preemption.borrowWithinCohort.policy spec.flavorFungibility.whenCanBorrow
        spec.flavorFungibility.whenCanPreempt spec.flavorFungibility.preference
        """: _CHOICE,
        "spec.admissionScope": _mapping("admissionMode"),
        "spec.admissionChecksStrategy": _mapping("admissionChecks"),
        _CHECKS: _list(least=1, most=64),
        f"{_CHECKS}.name": _TEXT,
        "spec.namespaceSelector.matchLabels": _keyed(_LABEL),
        "spec.namespaceSelector.matchExpressions.key": _KEY,
        "spec.namespaceSelector.matchExpressions.operator": _one_of("In NotIn Exists DoesNotExist"),
        "spec.namespaceSelector.matchExpressions.values": _list(_LABEL),
    },
    "Cohort": _QUOTA_OWNER,
    "LocalQueue": _TOP | {"spec.clusterQueue": NAME, "spec.stopPolicy": _CHOICE, "spec.fairSharing.weight": _AMOUNT},
    "ResourceFlavor": _TOP
    | {f"spec.{path}": rule for path, rule in _TOLERATIONS.items()}
    | {
        "spec.topologyName": NAME,
        "spec.nodeLabels": _keyed(_LABEL, most=8),
        "spec.nodeTaints spec.tolerations": _list(most=8),
        "spec.nodeTaints.key": _KEY,
        "spec.nodeTaints.value": _LABEL,
        "spec.tolerations.operator": _one_of("Equal Exists"),
        "spec.tolerations.effect": _CHOICE,
    },
    "Topology": _TOP | {"spec.levels.nodeLabel": _KEY},
    "Workload": _TOP | {"spec.queueName": NAME, "spec.podSets": _list(most=18), "spec.podSets.name": SHORT_NAME},
    "WorkloadPriorityClass": {
        ".": _mapping(optional="apiVersion description kind metadata value"),
        "description": _TEXT,
    },
}

OF_JOB: Mapping[str, Rule] = _TOP | {
    "metadata.name": _JOB_NAME,
    "spec.suspend spec.manualSelector": _SWITCH,
    "spec.activeDeadlineSeconds spec.backoffLimit spec.ttlSecondsAfterFinished": _COUNT,
    "spec.completionMode": _one_of("Indexed NonIndexed"),
    "spec.template": _mapping("spec", "metadata"),
    **{f"spec.template.{path}": rule for path, rule in OF_ANY_OBJECT.items()},
    "spec.template.spec": _mapping("restartPolicy"),
    "spec.template.spec.restartPolicy": _one_of("Never OnFailure"),
}
OF_POD_SPEC: Mapping[str, Rule] = _TOLERATIONS | {
    ".": _mapping("containers"),
    "containers": _list(least=1),
    "nodeSelector": _keyed(_LABEL),
    "priorityClassName runtimeClassName serviceAccountName": lambda name: None if name == "" else NAME(name),
    "volumes": _list(_mapping("name")),
}
OF_CONTAINER: Mapping[str, Rule] = {
    ".": _mapping("name image"),
    "name": SHORT_NAME,
    "image workingDir env.name env.value": _TEXT,
    "command args": _list(_TEXT),
    "env": _list(_mapping("name", "value valueFrom")),
    "imagePullPolicy": _one_of("Always IfNotPresent Never"),
    "ports": _list(_mapping("containerPort", "hostIP hostPort name protocol")),
    "ports.containerPort": _COUNT,
    "volumeMounts": _list(
        _mapping("name mountPath", "mountPropagation readOnly recursiveReadOnly subPath subPathExpr"),
    ),
}
