"""Resources that never run short, which a run is better off without.

The scheduler sets aside at once all the waiting jobs that ask for the same. Where every job asks for another amount of
memory, it must try each of them again whenever one ends, even if there is memory to spare. So such a run is first made
without the memory, and that stands if no queue came near its quota.
"""

from dataclasses import replace

import numpy as np

from shunter.model.queues import ClusterQueue
from shunter.sim._cluster import Cluster
from shunter.sim._result import Result
from shunter.sim._timeline import Level
from shunter.sim._trace import Trace
from shunter.sim.scenario import Scenario

FEW_SHAPES = 256


def perhaps_ample(trace: Trace, scenario: Scenario, cluster: Cluster) -> set[str]:
    """The limited resources that come in many amounts, and that bear on nothing but each queue's quota."""
    keeps_workloads = trace.shapes_are == "workloads" and not cluster.made_up
    orders_by_usage = cluster.config.policy or cluster.config.usage_sharing
    if len(trace.shapes) <= FEW_SHAPES or cluster.nodes or keeps_workloads or orders_by_usage or scenario.site:
        return set()
    main, queues = cluster.resources[trace.resource], cluster.of_kind(ClusterQueue)
    return {
        ours
        for ours, theirs in cluster.resources.items()
        if theirs != main
        and all(any({main, theirs} <= set(group.resources) for group in queue.quota) for queue in queues)
        and len(np.unique(trace.amounts(ours))) > FEW_SHAPES
    }


def without(cluster: Cluster, resources: set[str]) -> Cluster:
    note = f"No queue came near its quota of {', '.join(sorted(resources))}, so the run leaves that out."
    kept = {ours: theirs for ours, theirs in cluster.resources.items() if ours not in resources}
    return replace(cluster, resources=kept, notes=[*cluster.notes, note])


def found_scarce(resources: set[str], trace: Trace, scenario: Scenario, cluster: Cluster, result: Result) -> set[str]:
    """Those of which some queue, at its peak, lacked room for its largest job on its smallest flavor."""
    scarce, by_queue, held_from = set(), result.by_queue(), result.start.copy()
    np.minimum.at(held_from, result.interruptions.job, result.interruptions.start)
    held_from -= scenario.provision_time + scenario.cycle_time
    for resource in resources:
        amounts = trace.amounts(resource)[result.rows]
        for owner, _, quota in cluster.quotas(cluster.resources[resource]):
            if isinstance(owner, ClusterQueue) and len(jobs := by_queue[owner.name]):
                level = Level(held_from[jobs], result.end[jobs] + (scenario.wake_delay or 0), amounts[jobs])
                if level.peak() + amounts[jobs].max() > quota.nominal:
                    scarce.add(resource)
    return scarce
