"""Flavors, queues and cohorts."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from shunter.model.constraints import Selector, Taint, Toleration
from shunter.model.quantity import Amount

ANY_FLAVOR = "*"
"""The built-in flavor of a quota that names none."""

StopPolicy = Literal["None", "Hold", "HoldAndDrain"]


class ResourceFlavor(Struct, frozen=True):
    name: str
    node_labels: Mapping[str, str] = {}
    node_taints: Sequence[Taint] = ()
    tolerations: Sequence[Toleration] = ()
    topology: str | None = None


class Quota(Struct, frozen=True):
    nominal: Amount
    borrowing_limit: Amount | None = None
    lending_limit: Amount | None = None


class ResourceGroup(Struct, frozen=True):
    """Resources that come from one flavor together."""

    flavors: Mapping[str, Mapping[str, Quota]]  # flavor, in order of preference, then resource


class Preemption(Struct, frozen=True, kw_only=True):
    within_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] = "Never"
    reclaim: Literal["Never", "LowerPriority", "Any"] = "Never"
    borrow: Literal["Never", "LowerPriority"] = "Never"
    borrow_threshold: int | None = None


class Fungibility(Struct, frozen=True, kw_only=True):
    when_can_borrow: Literal["MayStopSearch", "TryNextFlavor"] = "MayStopSearch"
    when_can_preempt: Literal["MayStopSearch", "TryNextFlavor"] = "TryNextFlavor"
    preference: Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"] = "BorrowingOverPreemption"


class ClusterQueue(Struct, frozen=True):
    name: str
    quota: Sequence[ResourceGroup] = ()
    cohort: str | None = None
    strategy: Literal["BestEffortFIFO", "StrictFIFO", "Backfill"] = "BestEffortFIFO"
    preemption: Preemption = Preemption()
    fungibility: Fungibility = Fungibility()
    weight: Amount = 1
    namespaces: Selector | None = Selector()  # None matches no namespace
    stop_policy: StopPolicy = "None"


class Cohort(Struct, frozen=True):
    name: str
    quota: Sequence[ResourceGroup] = ()
    parent: str | None = None
    weight: Amount = 1


class LocalQueue(Struct, frozen=True):
    name: str
    cluster_queue: str
    namespace: str = "default"
    stop_policy: StopPolicy = "None"
