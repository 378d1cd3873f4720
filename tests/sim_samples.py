"""Small traces and manifests for the simulator's tests."""

import json

from typer.testing import CliRunner

from shunter.cli import app
from shunter.sim import Trace
from shunter.sim._trace_builder import TraceBuilder


def jobs(*rows) -> Trace:
    """Each row is (submit, run time, GPUs), then optionally team, priority and estimate."""
    builder = TraceBuilder("jobs", ("team",))
    for line, row in enumerate(rows, 1):
        submit, runtime, gpus, team, priority, estimate = (*row, *("a", 0, float("nan"))[len(row) - 3 :])
        builder.add(line, f"j{line}", submit, runtime, builder.sized(gpus=gpus), (team,), estimate, priority=priority)
    return builder.build(queue_by="team")


def write(folder, name, text):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def shunter_command(*words):
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False, env={"COLUMNS": "80"})


def figures(*words):
    outcome = shunter_command("simulate", *words, "--json")
    assert outcome.exit_code == 0, outcome.stderr
    return json.loads(outcome.stdout)


def manifest(kind, name, namespace=None, **spec):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": metadata, "spec": spec}


def cluster_queue(name, quotas, flavor="default", **spec):
    resources = [{"name": resource, "nominalQuota": amount} for resource, amount in quotas.items()]
    group = {"coveredResources": list(quotas), "flavors": [{"name": flavor, "resources": resources}]}
    return manifest("ClusterQueue", name, **{"namespaceSelector": {}, "resourceGroups": [group]} | spec)


def kueue_workload(name, created, started=None, finished=None, gpus=1, count=1):
    """Times are minutes."""

    def stamp(minute):
        return f"2025-01-01T00:{minute:02}:00Z"

    container = {"name": "main", "resources": {"requests": {"nvidia.com/gpu": gpus, "cpu": "500m"}}}
    pod_set = {"name": "main", "count": count, "template": {"spec": {"containers": [container]}}}
    workload = manifest("Workload", name, "ml", queueName="main", podSets=[pod_set])
    workload["metadata"]["creationTimestamp"] = stamp(created)
    times = {"QuotaReserved": started, "Admitted": started, "Finished": finished}
    workload["status"] = {
        "conditions": [
            {"type": kind, "status": "True", "lastTransitionTime": stamp(minute)}
            for kind, minute in times.items()
            if minute is not None
        ]
    }
    if started is not None:
        flavors = {"nvidia.com/gpu": "default", "cpu": "default"}
        assignment = {"name": "main", "count": count, "flavors": flavors}
        workload["status"]["admission"] = {"clusterQueue": "research", "podSetAssignments": [assignment]}
    return workload


def write_list(folder, name, *items):
    return write(folder, name, json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
