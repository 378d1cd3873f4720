"""Manifests to start from: the cluster that `simulate` makes up for a trace, written out for editing."""

import json
import math

import numpy as np

from shunter.model.quantity import MAX_AMOUNT, Amount, format_quantity
from shunter.model.queues import ClusterQueue
from shunter.model.wording import printable
from shunter.sim._cluster_builder import COHORT, FLAVOR, build_cluster
from shunter.sim._routing import kubernetes_name
from shunter.sim._trace import GPU, Trace
from shunter.sim.scenario import Scenario

_API_VERSION = "kueue.x-k8s.io/v1beta2"
_MANIFEST_NAMES = {GPU: "nvidia.com/gpu"}


def starter_manifests(trace: Trace, scenario: Scenario) -> str:
    cluster = build_cluster(trace, scenario)
    # Kueue admits a Workload only if its queue covers all that it asks for.
    ample = {
        resource: min(math.ceil(trace.amounts(resource).sum()), MAX_AMOUNT)
        for resource in trace.resources()
        if trace.shapes_are == "workloads" and resource not in cluster.resources
    }
    jobs = np.bincount(cluster.teams.codes)
    work = np.bincount(cluster.teams.codes, trace.amounts(trace.resource) * trace.runtime)
    remarks = [f"Queues for {trace.name}. Edit them, then: shunter simulate TRACE --cluster THIS_FILE", *cluster.notes]
    documents = [
        "".join(f"# {printable(remark)}\n" for remark in remarks)
        + f"apiVersion: {_API_VERSION}\nkind: ResourceFlavor\nmetadata:\n  name: {FLAVOR}\n"
    ]
    for queue, count, share in zip(cluster.of_kind(ClusterQueue), jobs, work / (work.sum() or 1), strict=True):
        quotas = {resource: quota.nominal for resource, quota in queue.quota[0].flavors[FLAVOR].items()}
        remark = f"# {printable(queue.name)}: {count:,} jobs, {share:.1%} of the work\n"
        documents.append(remark + _cluster_queue(kubernetes_name(queue.name), quotas | ample))
    return "---\n".join(documents)


def _cluster_queue(name: str, quotas: dict[str, Amount]) -> str:
    """Written by hand for the comments. JSON's quotes keep a name like 6214e9 from being read as a number."""
    names = [_MANIFEST_NAMES.get(resource, resource) for resource in quotas]
    resources = "".join(
        f'      - name: {json.dumps(spelled)}\n        nominalQuota: "{format_quantity(resource, amount)}"\n'
        for spelled, (resource, amount) in zip(names, quotas.items(), strict=True)
    )
    return f"""\
apiVersion: {_API_VERSION}
kind: ClusterQueue
metadata:
  name: {json.dumps(name)}
spec:
  cohortName: {COHORT}
  namespaceSelector: {{}}
  queueingStrategy: BestEffortFIFO  # or StrictFIFO
  preemption:
    withinClusterQueue: Never  # or LowerPriority
    reclaimWithinCohort: Never  # or LowerPriority, Any
  resourceGroups:
  - coveredResources: {json.dumps(names)}
    flavors:
    - name: {FLAVOR}
      resources:  # each may also have a borrowingLimit and a lendingLimit
{resources}"""
