"""Changes that reach running and waiting workloads by way of their jobs and nodes."""

import json

import pytest
from manifest_builders import FLAVOR, KUEUE, job, manifest, node, queue, racks, template, workload

ELASTIC = {f"{KUEUE}/elastic-job": "true"}
CLASSES = [manifest("WorkloadPriorityClass", name) | {"value": value} for name, value in (("low", 0), ("high", 9))]
CLUSTER = [FLAVOR, *queue(preemption={"withinClusterQueue": "LowerPriority"}), *CLASSES]


@pytest.fixture
def change(run):
    return lambda cluster, changes: json.loads(run("plan", cluster, "--with", changes, "--json").stdout)


def of_job(name, *arguments, **options):
    return workload(f"job-{name}", *arguments, ownerReferences=[{"kind": "Job", "name": name}], **options)


def outcome(plan):
    return list(plan["admitted"]), list(plan["preempted"]), plan["evicted"]


@pytest.mark.parametrize("dumped", [[], [job("b", 4)]])
def test_an_edit_reaches_a_waiting_workload_through_its_owner(change, dumped):
    cluster = [*CLUSTER, of_job("a", 2, running=True), of_job("b", 4), *dumped]
    assert outcome(change(cluster, [job("b", 4)])) == ([], [], {})
    assert outcome(change(cluster, [job("b", 2)])) == (["default/job-b"], [], {})
    urgent = job("b", 4, labels={f"{KUEUE}/priority-class": "high"})
    assert outcome(change(cluster, [urgent])) == (["default/job-b"], ["default/job-a"], {})


def test_a_running_job_whose_pods_change_starts_again(change):
    plan = change([*CLUSTER, of_job("a", 4, running=True), of_job("b", 2)], [job("a", 2)])
    assert outcome(plan) == (["default/a", "default/job-b"], [], {"default/job-a": "JobChanged"})


def test_a_running_job_can_swap_its_priority_class_but_not_gain_one(change):
    classed = of_job("a", 4, running=True, priority=9)
    classed["spec"]["priorityClassRef"] = {"group": KUEUE, "kind": "WorkloadPriorityClass", "name": "high"}
    lowered = job("a", 4, labels={f"{KUEUE}/priority-class": "low"})
    assert list(change([*CLUSTER, classed, of_job("b", priority=1)], [lowered])["preempted"]) == ["default/job-a"]
    assert "keeps its priority" in change([*CLUSTER, of_job("a", 4, running=True)], [lowered])["warnings"][0]


def test_a_workload_that_comes_with_its_job_is_taken_as_given(change):
    running = of_job("a", 4, running=True)
    assert outcome(change([*CLUSTER, running], [job("a", 2), running])) == ([], [], {})


def test_an_elastic_job_runs_on(change):
    cluster = [*CLUSTER, of_job("a", 3, running=True, annotations=ELASTIC), of_job("b", 2)]
    assert outcome(change(cluster, [job("a", 2, annotations=ELASTIC)])) == (["default/job-b"], [], {})
    grown = change(cluster, [job("a", 4, annotations=ELASTIC)])
    assert (grown["replaced"], grown["evicted"]) == ({"default/job-a": "default/a"}, {})


def test_scaling_a_deployment_leaves_its_other_pods_alone(change):
    def deployment(replicas):
        spec = {"replicas": replicas, "template": template()}
        return manifest("Deployment", "d", spec, "apps/v1", labels={f"{KUEUE}/queue-name": "main"})

    owners = [[{"kind": "Pod", "name": f"d-5d4f8b7c9d-q2w4{letter}"}] for letter in "bc"]
    cluster = [*CLUSTER, *(workload(f"p{n}", running=True, ownerReferences=owners[n]) for n in (0, 1)), job("j", 3)]
    assert outcome(change(cluster, [deployment(3)])) == (["default/d-2"], [], {})
    assert outcome(change(cluster, [deployment(1)])) == (["default/j"], [], {})


def test_mapping_a_device_class_stops_no_running_job(change):
    requests = [{"name": "r", "exactly": {"deviceClassName": "gpu"}}]
    claim = manifest("ResourceClaimTemplate", "t", {"spec": {"devices": {"requests": requests}}}, "resource.k8s.io/v1")
    claiming = job("a", pod_template=template(resourceClaims=[{"name": "c", "resourceClaimTemplateName": "t"}]))
    mapped = {
        "kind": "Configuration",
        "resources": {"deviceClassMappings": [{"name": "g", "deviceClassNames": ["gpu"]}]},
    }
    assert outcome(change([*CLUSTER, claim, claiming], [mapped])) == ([], [], {})


TAINTED = node("n0", block="b", rack="r0") | {"spec": {"taints": [{"key": "broken", "effect": "NoExecute"}]}}
NOT_READY = node("n0", block="b", rack="r0") | {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}


def gang(pods, **spec):
    return job("gang", pods, pod_template=template(annotations={f"{KUEUE}/podset-required-topology": "rack"}, **spec))


@pytest.mark.parametrize("broken", [TAINTED, NOT_READY])
def test_a_gang_that_loses_a_node_is_repaired_or_evicted(change, broken):
    def hosts(plan):
        return plan["evicted"], plan["admitted"]["default/gang"]["podSets"][0]["domains"]

    assert hosts(change([*racks(), *queue(), gang(2)], [broken])) == ({}, {"n1": 2})
    assert hosts(change([*racks(), *queue(), gang(4)], [broken])) == (
        {"default/gang": "NodeFailures"},
        {"n2": 2, "n3": 2},
    )


@pytest.mark.parametrize(("limit", "evicted"), [({}, []), ({"tolerationSeconds": 60}, ["default/gang"])])
def test_only_a_lasting_toleration_keeps_pods_on_a_tainted_node(change, limit, evicted):
    tolerant = gang(4, tolerations=[{"key": "broken", "operator": "Exists", **limit}])
    assert list(change([*racks(), *queue(), tolerant], [TAINTED])["evicted"]) == evicted


def test_a_deleted_runtime_class_adds_no_overhead(run):
    kata = manifest("RuntimeClass", "kata", api="node.k8s.io/v1") | {"overhead": {"podFixed": {"cpu": 1}}}
    cluster = [*CLUSTER, kata, job("a", 4, pod_template=template(runtimeClassName="kata"))]
    assert not json.loads(run("plan", cluster, "--json").stdout)["admitted"]
    plan = json.loads(run("plan", cluster, "--without", "runtimeclass/kata", "--json").stdout)
    assert list(plan["admitted"]) == ["default/a"]
