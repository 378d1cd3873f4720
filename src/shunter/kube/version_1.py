"""An event log of version 1 goes on as it did, so what later versions read in the same events is taken out again."""

from typing import Any

from msgspec.structs import replace

from shunter.model.config import Config
from shunter.model.fields import Fields, warn
from shunter.model.improvements import OF_VERSION_1, stored_improvements
from shunter.model.queues import ClusterQueue, Cohort, LocalQueue
from shunter.model.workloads import Workload, WorkloadStatus

_LABEL = "a log of version 1"


def as_it_was_configured(config: Config, written: Fields) -> Config:
    chosen = written.raw.get("improvements") or ()
    if chosen == "all" or (not isinstance(chosen, str) and "all" in chosen):
        config = replace(config, improvements=stored_improvements(OF_VERSION_1))
    if "admissionFairSharing" in written:
        warn(_LABEL, ["admissionFairSharing is ignored"])
        config = replace(config, usage_sharing=None)
    return config


def as_it_was_read(thing: Any) -> Any:
    """`thing` comes from a manifest. A change to a field that wasn't read was no change, and woke nobody."""
    if type(thing) is ClusterQueue and (thing.checks or thing.usage_based):
        warn(_LABEL, [f"the admission checks and admissionScope of ClusterQueue {thing.name!r} are ignored"])
        thing = replace(thing, checks=(), usage_based=False)
    if type(thing) in (ClusterQueue, Cohort):
        return replace(thing, restated=())
    if type(thing) is LocalQueue:
        return LocalQueue(thing.name, thing.cluster_queue, thing.namespace, thing.stop_policy)
    if type(thing) is Workload and (thing.status or thing.time_limit):
        status = thing.status and thing.status._without_controllers()
        return replace(thing, status=None if status == WorkloadStatus() else status, time_limit=None)
    return thing
