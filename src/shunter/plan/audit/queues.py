"""Findings about queues and cohorts."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from shunter.kube.cluster_files import Cluster
from shunter.kube.recorded import Condition, conditions_of
from shunter.kube.values import word
from shunter.model.quantity import format_quantity, from_base, parse_quantity, to_base
from shunter.model.queues import ClusterQueue, Cohort
from shunter.model.wording import counted
from shunter.plan.audit.findings import Finding
from shunter.plan.audit.scene import Scene
from shunter.plan.catalog import Catalog
from shunter.plan.idle_queues import IdleQueue
from shunter.plan.times import moment

_FORGOTTEN_SECONDS = 86400  # A shorter stop is taken for a maintenance.


def without_cycles(cluster: Cluster) -> tuple[list[Finding], list[Any]]:
    """The API server takes cohorts that are their own ancestors, and Kueue then admits nothing below them.

    A scheduler refuses them, so this also returns the cluster's objects with those links cut and those queues held.
    """
    catalog = Catalog(cluster)
    above = {cohort.name: catalog.cohorts_above(cohort) for cohort in catalog.all(Cohort)}
    cyclic = {name for name in above if name in above[name]}
    if not cyclic:
        return [], cluster.objects
    objects = []
    for item in cluster.objects:
        if type(item) is Cohort and item.name in cyclic:
            item = replace(item, parent=f"{item.name} (in a cycle)")
        elif type(item) is ClusterQueue and not cyclic.isdisjoint(catalog.cohorts_above(item)):
            item = replace(item, stop_policy="Hold")
        objects.append(item)
    return [
        Finding(
            "cohort-cycle",
            "Cohort",
            name,
            "is its own ancestor, so no queue below it admits anything",
            [" -> ".join([name, *above[name]])],
            "remove or correct the parentName of one of them",
        )
        for name in cyclic
        if name == min(above[name])
    ], objects


def idle(scene: Scene) -> Iterator[Finding]:
    states = _recorded_states(scene)
    inactive = {slot: said for slot, said in states.items() if not said.holds}
    # Where Kueue finds nothing missing, a dump that has no object of a kind has merely left that kind out.
    left_out = {kind for kind in ("AdmissionCheck", "Topology") if not scene.catalog.names(kind)}
    queues = {
        slot: queue
        for slot, queue in scene.idle_queues.items()
        if not (queue.missing in left_out and slot in states and states[slot].holds)
    }
    for (kind, name), said in inactive.items():
        if kind == "ClusterQueue" and said.reason not in ("Stopped", "Terminating"):
            unknown = IdleQueue("ClusterQueue", name, "Kueue holds it inactive", "mend what Kueue's message names")
            queues.setdefault((kind, name), unknown)
    for slot, queue in queues.items():
        waiting, recorded = scene.waiting_in[slot], inactive.get(slot)
        since = recorded.since if recorded else None
        if queue.stopped and not (waiting and since is not None and scene.now - since >= _FORGOTTEN_SECONDS):
            continue
        evidence = [queue.cause]
        if recorded:
            when = "" if since is None else f" at {moment(since)}"
            evidence.append(f"Kueue recorded {recorded.reason}{when}: {recorded.message}")
        if waiting:
            evidence.append(f"it has {counted(waiting, 'waiting workload')}")
        yield Finding("idle-queue", queue.kind, queue.name, "can admit nothing", evidence, queue.remedy, weight=waiting)


def _recorded_states(scene: Scene) -> dict[tuple[str, str], Condition]:
    found = {}
    for entry in scene.cluster.entries:
        if entry.kind in ("ClusterQueue", "LocalQueue"):
            with entry:
                if active := conditions_of(entry).get("Active"):
                    found[entry.kind, entry.key if entry.kind == "LocalQueue" else entry.name] = active
    return found


def usage_differs(scene: Scene) -> Iterator[Finding]:
    for entry in scene.cluster.entries:
        if entry.kind != "ClusterQueue" or entry.name not in scene.catalog.named(ClusterQueue):
            continue
        with entry:
            recorded = {
                (flavor.need("name", word), item.need("name", word)): item.get("total", parse_quantity) or 0
                for flavor in entry.child("status").children("flavorsReservation")
                for item in flavor.children("resources")
            }
        evidence, excesses = [], []
        for ours in scene.scheduler.queue_status(entry.name).resources:
            resource, theirs = ours.resource, recorded.get((ours.flavor, ours.resource))
            if theirs is not None and (excess := to_base(resource, theirs) - to_base(resource, ours.usage)):
                excesses.append(f"{ours.flavor} {resource} {from_base(resource, excess)}")
                evidence.append(
                    f"Kueue counts {format_quantity(resource, theirs)} {resource} in flavor {ours.flavor}, "
                    f"but the Workloads hold {format_quantity(resource, ours.usage)}"
                )
        if evidence:
            problem = "has a recorded usage that its Workloads don't add up to"
            remedy = "see that Kueue is running; restarting it makes it count afresh"
            yield Finding("usage-differs", entry.kind, entry.name, problem, evidence, remedy, witness=str(excesses))
