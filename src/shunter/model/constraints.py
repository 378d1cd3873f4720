"""Taints, tolerations and selectors."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from shunter.model.frozen import EMPTY
from shunter.model.validation import Model, Name

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def _compares(operator: str, value: str, bound: str) -> bool:
    if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound)):
        return False
    return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)


class Taint(Model, frozen=True):
    """Keeps pods that don't tolerate it off a node or flavor. PreferNoSchedule keeps nobody off."""

    key: Name
    value: str = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = "NoSchedule"

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Toleration(Model, frozen=True):
    """Lets a pod past matching taints. An empty key or effect matches any."""

    key: str = ""
    value: str = ""
    operator: Literal["Equal", "Exists", "Gt", "Lt"] = "Equal"
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    temporary: bool = False  # a running pod is evicted after a while all the same

    def _check(self) -> None:
        if not self.key and self.operator != "Exists":
            raise self._invalid("operator: must be 'Exists' when there is no key")
        if self.value and self.operator == "Exists":
            raise self._invalid("value: must be empty when the operator is 'Exists'")

    def tolerates(self, taint: Taint) -> bool:
        """Whether it lets a pod past this taint."""
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator == "Equal":
            return self.value == taint.value
        return self.operator == "Exists" or _compares(self.operator, taint.value, self.value)


def untolerated(taints: Iterable[Taint], tolerations: Sequence[Toleration]) -> Taint | None:
    """The first taint that keeps a pod with these tolerations away."""
    for taint in taints:
        if taint.effect != "PreferNoSchedule" and not any(toleration.tolerates(taint) for toleration in tolerations):
            return taint
    return None


class Requirement(Model, frozen=True):
    """One test of a label."""

    key: Name
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: Sequence[str] = ()

    def _check(self) -> None:
        if self.operator in ("In", "NotIn"):
            if not self.values:
                raise self._invalid(f"values: {self.operator} needs at least one")
        elif self.operator in ("Gt", "Lt"):
            if len(self.values) != 1 or not _INTEGER.fullmatch(self.values[0]):
                raise self._invalid(f"values: {self.operator} needs exactly one, a whole number")
        elif self.values:
            raise self._invalid(f"values: {self.operator} takes none")

    def __str__(self) -> str:
        return f"{self.key} {self.operator} {', '.join(self.values)}".rstrip()

    def matches(self, labels: Mapping[str, str]) -> bool:
        """Whether these labels pass the test."""
        value = labels.get(self.key)
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        if self.operator in ("Gt", "Lt"):
            return value is not None and _compares(self.operator, value, self.values[0])
        return (value is not None) == (self.operator == "Exists")


class Selector(Model, frozen=True):
    """Matches when all of its parts do; an empty one matches everything."""

    labels: Mapping[Name, str] = EMPTY
    expressions: Sequence[Requirement] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        """Whether these labels include its own, and pass all its expressions."""
        return self.labels.items() <= labels.items() and all(test.matches(labels) for test in self.expressions)


class AffinityTerm(Model, frozen=True):
    """One alternative of a required node affinity. `fields` test the node's `metadata.name`."""

    expressions: Sequence[Requirement] = ()
    fields: Sequence[Requirement] = ()

    def matches(self, node_name: str, labels: Mapping[str, str]) -> bool:
        """Unlike an empty selector, an empty term matches nothing."""
        return (
            bool(self.expressions or self.fields)
            and all(test.matches(labels) for test in self.expressions)
            and all(test.matches({"metadata.name": node_name}) for test in self.fields)
        )
