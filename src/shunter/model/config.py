"""Settings of one scheduler."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from shunter.model.quantity import Amount

IMPROVEMENTS = ("stable-fair-preemption", "hold-for-preemptor", "placeable-flavor", "fair-refill")

FEATURE_GATES = {
    "ElasticJobsViaWorkloadSlices": True,
    "ElasticJobsViaWorkloadSlicesWithTAS": False,
    "FairSharingPreemptWithinNominal": True,
    "FairSharingPrioritizeNonBorrowing": True,
    "PartialAdmission": True,
    "TASBalancedPlacement": False,
    "TASProfileMixed": True,
}
"""Kueue's gates that can be set either way, with their defaults."""


class FairSharing(Struct, frozen=True):
    strategies: Sequence[Literal["LessThanOrEqualToFinalShare", "LessThanInitialShare"]] = (
        "LessThanOrEqualToFinalShare",
        "LessThanInitialShare",
    )


class Transformation(Struct, frozen=True):
    input: str
    outputs: Mapping[str, Amount] = {}
    strategy: Literal["Retain", "Replace"] = "Retain"
    multiply_by: str | None = None


class Config(Struct, frozen=True, kw_only=True):
    fair_sharing: FairSharing | None = None
    feature_gates: Mapping[str, bool] = {}
    excluded_prefixes: Sequence[str] = ()
    transformations: Sequence[Transformation] = ()
    ignore_undeclared: bool = False  # Kueue's quotaCheckStrategy: IgnoreUndeclared
    improvements: Sequence[str] = ()

    def gate(self, name: str) -> bool:
        return self.feature_gates.get(name, FEATURE_GATES[name])
