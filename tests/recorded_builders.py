"""Manifests as an API server holds them, with what Kueue writes into them."""

from manifest_builders import FLAVOR, job, manifest, queue, workload

START = "2026-01-01T00:00:00Z"


def condition(kind, holds, reason="", message="", at=START):
    return {"type": kind, "status": str(holds), "reason": reason or kind, "message": message, "lastTransitionTime": at}


def stored(item):
    """With the uid that marks it as one that an API server has taken."""
    return item | {"metadata": item["metadata"] | {"uid": f"{item['kind']}-{item['metadata']['name']}"}}


def cluster(*items, **queue_options):
    """A flavor, and the queue `main` with four cpus."""
    default = manifest("Namespace", "default", api="v1")
    return [stored(item) for item in (default, FLAVOR, *queue(**queue_options), *items)]


def running(name, count=1, *conditions, **options):
    item = workload(name, count, running=True, **options)
    item["status"]["conditions"] += conditions or [condition("Admitted", True), condition("PodsReady", True)]
    return item


def waiting(name, count=1, reason="WaitingForQuota", **options):
    item = workload(name, count, **options)
    item["status"]["conditions"].append(condition("QuotaReserved", False, reason, "insufficient unused quota"))
    return item


def checked(name, count=1, state="Pending"):
    """It has quota, and waits for the admission check `budget`."""
    item = running(name, count, condition("Admitted", False, "UnsatisfiedAdmissionChecks"))
    check = {"name": "budget", "state": state, "message": "ask finance", "lastTransitionTime": START}
    item["status"]["admissionChecks"] = [check]
    return item


def valid_job(name, pods=1, **options):
    item = job(name, pods, **options)
    item["spec"]["template"]["spec"]["restartPolicy"] = "Never"
    return item


def owned_by(name, kind="Job"):
    return {"ownerReferences": [{"apiVersion": "batch/v1", "kind": kind, "name": name, "controller": True}]}


def pod(name, node, cpu=1, **metadata):
    container = {"name": "c", "image": "busybox", "resources": {"requests": {"cpu": cpu}}}
    return manifest("Pod", name, {"nodeName": node, "containers": [container]}, "v1", **metadata)


def placed(item, **pods_by_host):
    """A running Workload, on those hosts."""
    domains = [{"values": [host], "count": count} for host, count in pods_by_host.items()]
    held = item["status"]["admission"]["podSetAssignments"][0]
    held["topologyAssignment"] = {"levels": ["kubernetes.io/hostname"], "domains": domains}
    return item
