"""Taints, tolerations and selectors."""

from collections.abc import Mapping, Sequence

from msgspec import Struct


class Taint(Struct, frozen=True):
    key: str
    value: str = ""
    effect: str = "NoSchedule"


class Toleration(Struct, frozen=True):
    key: str = ""
    value: str = ""
    operator: str = "Equal"
    effect: str = ""


class Requirement(Struct, frozen=True):
    """One test of a label: In, NotIn, Exists, DoesNotExist, Gt or Lt."""

    key: str
    operator: str
    values: Sequence[str] = ()


class Selector(Struct, frozen=True):
    """Matches when all of its parts do; an empty one matches everything."""

    labels: Mapping[str, str] = {}
    expressions: Sequence[Requirement] = ()


class AffinityTerm(Struct, frozen=True):
    """One alternative of a required node affinity."""

    expressions: Sequence[Requirement] = ()
    fields: Sequence[Requirement] = ()
