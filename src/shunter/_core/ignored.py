"""Warnings about parts of an object that this scheduler's settings leave without effect."""

from collections.abc import Mapping

from shunter.model.config import Config
from shunter.model.fields import warn
from shunter.model.queues import ClusterQueue, Cohort, LocalQueue, ResourceFlavor


def warn_of_ignored(config: Config, thing: object) -> None:
    by_weight = config.fair_sharing or (config.policy and config.policy.half_life)
    if isinstance(thing, ClusterQueue | Cohort) and thing.weight != 1 and not by_weight:
        warn(f"{type(thing).__name__} {thing.name!r}", ["weight: is ignored without Config.fair_sharing"])
    if isinstance(thing, LocalQueue) and thing.weight != 1 and config.usage_sharing is None:
        warn(f"LocalQueue {thing.name!r}", ["weight: is ignored without admissionFairSharing (Config.usage_sharing)"])
    if not isinstance(thing, ClusterQueue):
        return
    notes = []
    if not config.controllers and (names := [rule.name for rule in thing.checks if rule.from_manifest]):
        notes.append(f"admissionChecks {', '.join(names)}: a manifest's checks are ignored without Config.controllers")
    if thing.usage_based and config.usage_sharing is None:
        notes.append("admissionScope: past usage is ignored without admissionFairSharing (Config.usage_sharing)")
    warn(f"ClusterQueue {thing.name!r}", notes)


def warn_of_unused_nodes(flavors: Mapping[str, ResourceFlavor]) -> None:
    """For the first cycle, since objects may be applied in any order."""
    if not any(flavor.topology for flavor in flavors.values()):
        way_out = 'apply a Topology, and name it in a flavor such as ResourceFlavor("*", topology=...)'
        warn("", [f"Nodes are ignored, because no flavor has a topology; to place pods on them, {way_out}"])
