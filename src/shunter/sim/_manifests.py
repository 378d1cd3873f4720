"""The queues of a run as manifests: the user's own or the made-up ones, with the run's quotas and policies."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from shunter.kube.documents import parse_documents, read_documents
from shunter.kube.files import format_of
from shunter.model.quantity import format_quantity
from shunter.model.queues import ClusterQueue, Cohort
from shunter.model.wording import printable
from shunter.sim._cluster import Owner
from shunter.sim._cluster_builder import build_cluster, with_files_loaded
from shunter.sim._routing import kubernetes_name
from shunter.sim._trace import Trace, is_gpu
from shunter.sim.scenario import Scenario
from shunter.sim.starter import starter_manifests

_KINDS = ("ResourceFlavor", "Topology", "AdmissionCheck", "Cohort", "ClusterQueue", "LocalQueue")
_METADATA = ("name", "namespace", "labels")  # The rest of a dump's would make `kubectl apply` conflict.


class _Dumper(yaml.SafeDumper):
    def choose_scalar_style(self) -> str:
        """kubectl reads 6214e9 as a number and y as true, though PyYAML doesn't."""
        event: Any = self.event
        is_text = event.tag == "tag:yaml.org,2002:str"
        if is_text and (event.value[:1].isdigit() or event.value.lower() in ("y", "n")):
            return '"'
        return str(super().choose_scalar_style())


def manifests_of(trace: Trace, scenario: Scenario, headline: str) -> str | None:
    loaded = with_files_loaded(scenario)
    cluster = build_cluster(trace, loaded)
    if cluster.made_up:
        documents = parse_documents(starter_manifests(trace, loaded), "the made-up queues")
    else:
        files = (item for item in scenario.cluster if isinstance(item, str) and format_of(Path(item)) != ".csv")
        documents = read_documents(files)
    owners = {
        (type(owner).__name__, kubernetes_name(owner.name) if cluster.made_up else owner.name): owner
        for owner in cluster.objects
        if isinstance(owner, ClusterQueue | Cohort)
    }
    latest = {}  # Later files update the objects of earlier ones.
    for raw, _ in documents:
        if raw["kind"] in _KINDS:
            metadata = {key: raw["metadata"][key] for key in _METADATA if key in raw["metadata"]}
            kept = {key: value for key, value in raw.items() if key != "status"} | {"metadata": metadata}
            if owner := owners.get((raw["kind"], metadata["name"])):
                _update(kept.get("spec") or {}, owner, scenario)
            latest[raw["kind"], metadata.get("namespace"), metadata["name"]] = kept
    return (
        f"# {printable(headline)}\n" + yaml.dump_all(latest.values(), Dumper=_Dumper, sort_keys=False)
        if latest
        else None
    )


def _update(spec: dict[str, Any], owner: Owner, scenario: Scenario) -> None:
    quotas = {flavor: quotas for group in owner.quota for flavor, quotas in group.flavors.items()}
    for flavor in (flavor for group in spec.get("resourceGroups") or () for flavor in group["flavors"]):
        for resource in flavor["resources"]:
            _update_quota(resource, quotas.get(flavor["name"], {}))
    if isinstance(owner, ClusterQueue) and scenario.strategy:
        spec["queueingStrategy"] = owner.strategy
    if isinstance(owner, ClusterQueue) and scenario.preemption:
        policy = owner.preemption
        spec["preemption"] = {"withinClusterQueue": policy.within_queue, "reclaimWithinCohort": policy.reclaim}


def _update_quota(resource: dict[str, Any], quotas: Mapping[str, Any]) -> None:
    name = resource["name"]
    # A made-up queue's "gpu" has a vendor's name in its manifest.
    quota = quotas.get(name) or (quotas.get("gpu") if is_gpu(name) else None)
    if quota is None:
        return
    amounts = quota.nominal, quota.borrowing_limit, quota.lending_limit
    for field, amount in zip(("nominalQuota", "borrowingLimit", "lendingLimit"), amounts, strict=True):
        if amount is not None:
            resource[field] = format_quantity(name, amount)
