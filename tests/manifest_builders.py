"""Small manifests for tests."""

KUEUE = "kueue.x-k8s.io"
VERSION = f"{KUEUE}/v1beta2"


def manifest(kind, name, spec=None, api=VERSION, status=None, **metadata):
    result = {"apiVersion": api, "kind": kind, "metadata": {"name": name, **metadata}}
    return result | {field: value for field, value in (("spec", spec), ("status", status)) if value is not None}


def template(requests=None, annotations=None, **spec):
    containers = [{"name": "c", "image": "busybox", "resources": {"requests": requests or {"cpu": 1}}}]
    return {"spec": {"containers": containers, **spec}} | (
        {"metadata": {"annotations": annotations}} if annotations else {}
    )


def groups(flavors=("default",), borrowing=None, **quotas):
    limit = {} if borrowing is None else {"borrowingLimit": borrowing}
    resources = [{"name": name, "nominalQuota": amount, **limit} for name, amount in quotas.items()]
    return [{"coveredResources": list(quotas), "flavors": [{"name": name, "resources": resources} for name in flavors]}]


def queue(name="main", cpu=4, flavors=("default",), borrowing=None, **spec):
    """A ClusterQueue and a LocalQueue of one name."""
    spec = {"namespaceSelector": {}, "resourceGroups": groups(flavors, borrowing, cpu=cpu), **spec}
    return [manifest("ClusterQueue", name, spec), manifest("LocalQueue", name, {"clusterQueue": name})]


FLAVOR = manifest("ResourceFlavor", "default")


def workload(name, count=1, queue="main", priority=0, second=0, running=False, conditions=(), pod_set=None, **metadata):
    """Each pod asks for one cpu."""
    pod_sets = [{"name": "main", "count": count, "template": template(), **(pod_set or {})}]
    time = f"2026-01-01T00:00:{second:02}Z"
    status = {"conditions": [{"type": kind, "status": "True", "lastTransitionTime": time} for kind in conditions]}
    if running:
        assignment = {"name": "main", "count": count, "flavors": {"cpu": "default"}, "resourceUsage": {"cpu": count}}
        status["admission"] = {"clusterQueue": queue, "podSetAssignments": [assignment]}
        status["conditions"].append({"type": "QuotaReserved", "status": "True", "lastTransitionTime": time})
    spec = {"queueName": queue, "priority": priority, "podSets": pod_sets}
    return manifest("Workload", name, spec, status=status, creationTimestamp=time, **metadata)


def job(name, pods=1, queue="main", labels=None, pod_template=None, **metadata):
    labels = ({f"{KUEUE}/queue-name": queue} if queue else {}) | (labels or {})
    spec = {"parallelism": pods, "template": pod_template or template()}
    return manifest("Job", name, spec, "batch/v1", labels=labels, **metadata)


def node(name, cpu=2, **labels):
    status = {"allocatable": {"cpu": cpu, "pods": 10}, "conditions": [{"type": "Ready", "status": "True"}]}
    return manifest(
        "Node", name, api="v1", status=status, labels={"kubernetes.io/hostname": name, "pool": "a", **labels}
    )


def racks():
    """One block of two racks, each with two nodes of two cpus."""
    levels = [{"nodeLabel": label} for label in ("block", "rack", "kubernetes.io/hostname")]
    return [
        manifest("Topology", "hall", {"levels": levels}),
        manifest("ResourceFlavor", "default", {"nodeLabels": {"pool": "a"}, "topologyName": "hall"}),
        *(node(f"n{index}", block="b", rack=f"r{index // 2}") for index in range(4)),
    ]


def places(value):
    """Each container and key in a manifest, for tests that spoil one value."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])
