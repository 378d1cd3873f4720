"""Warnings about parts of an object that this scheduler's settings leave without effect."""

from shunter.model.config import Config
from shunter.model.fields import warn
from shunter.model.queues import ClusterQueue


def warn_of_ignored(config: Config, thing: object) -> None:
    if not isinstance(thing, ClusterQueue):
        return
    notes = []
    if not config.controllers and (names := [rule.name for rule in thing.checks if rule.from_manifest]):
        notes.append(f"admissionChecks {', '.join(names)}: a manifest's checks are ignored without Config.controllers")
    if thing.usage_based and config.usage_sharing is None:
        notes.append("admissionScope: past usage is ignored without admissionFairSharing (Config.usage_sharing)")
    warn(f"ClusterQueue {thing.name!r}", notes)
