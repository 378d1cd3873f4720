import copy
from decimal import Decimal

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from manifest_builders import FLAVOR, KUEUE, job, manifest, places, queue, template, workload

from shunter import InvalidInputError, LimitRange, Namespace, Pod, TopologyRequest
from shunter.kube.cluster_files import assemble
from shunter.kube.documents import Document, parse_documents, read_documents

QUEUED = {f"{KUEUE}/queue-name": "main"}


def load(*objects, changes=()):
    return assemble(*([Document(copy.deepcopy(raw), "f") for raw in group] for group in (objects, changes)))


def shapes(cluster):
    return {item.key: [(pods.name, pods.count) for pods in item.pod_sets] for item in cluster.workloads}


def owner(kind, name, **more):
    return {"ownerReferences": [{"kind": kind, "name": name, "controller": True, **more}]}


def pod(name, node=None, cpu=1, **metadata):
    return manifest("Pod", name, template({"cpu": cpu}, nodeName=node)["spec"], "v1", **metadata)


def group_pod(name, cpu=1, total=3):
    labels = QUEUED | {f"{KUEUE}/pod-group-name": "g"}
    return pod(name, cpu=cpu, labels=labels, annotations={f"{KUEUE}/pod-group-total-count": total})


def custom(kind, api, spec):
    return manifest(kind, "x", spec, api, labels=QUEUED)


REPLICATED = {
    "name": "a",
    "replicas": 3,
    "template": {"spec": {"parallelism": 4, "completions": 2, "template": template()}},
}
JOB_SET = custom("JobSet", "jobset.x-k8s.io/v1alpha2", {"replicatedJobs": [REPLICATED]})
RAY = {
    "headGroupSpec": {"template": template()},
    "workerGroupSpecs": [{"groupName": "GPU", "replicas": 2, "numOfHosts": 4, "template": template()}],
}
RAY_JOB = custom("RayJob", "ray.io/v1", {"rayClusterSpec": RAY})
TORCH_ROLES = {"Worker": {"replicas": 3, "template": template()}, "Master": {"template": template()}}
TORCH = custom("PyTorchJob", "kubeflow.org/v1", {"pytorchReplicaSpecs": TORCH_ROLES})
GROUP = {"size": 3, "leaderTemplate": template(), "workerTemplate": template()}
SERVING = custom("LeaderWorkerSet", "leaderworkerset.x-k8s.io/v1", {"replicas": 2, "leaderWorkerTemplate": GROUP})


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([job("x", 5)], {"default/x": [("main", 5)]}),
        ([JOB_SET], {"default/x": [("a", 6)]}),
        ([TORCH], {"default/x": [("master", 1), ("worker", 3)]}),
        ([RAY_JOB], {"default/x": [("head", 1), ("gpu", 8), ("submitter", 1)]}),
        ([custom("RayCluster", "ray.io/v1", RAY)], {"default/x": [("head", 1), ("gpu", 8)]}),
        ([SERVING], {f"default/x-{index}": [("leader", 1), ("worker", 2)] for index in (0, 1)}),
        ([pod("x", labels=QUEUED)], {"default/x": [("main", 1)]}),
        ([group_pod("a"), group_pod("b", 2), group_pod("c", 2)], {"default/g": [("a", 1), ("b", 2)]}),
        ([job("x"), JOB_SET], {"default/x": [("main", 1)], "default/x.jobset": [("a", 6)]}),
        ([job("x", queue=None)], {}),
        ([job("x", namespace="kube-system")], {}),
        ([job("x", queue=None), *queue("default")], {"default/x": [("main", 1)]}),
        ([job("x") | {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}], {}),
    ],
)
def test_derived_workloads(objects, expected):
    assert shapes(load(*objects)) == expected


def test_kuberays_additions_to_the_head():
    spec = {"submissionMode": "SidecarMode", "rayClusterSpec": RAY | {"enableInTreeAutoscaling": True}}
    head = load(custom("RayJob", "ray.io/v1", spec)).workloads[0].pod_sets[0]
    assert head.requests == {"cpu": 2, "memory": 712 * 2**20}


def test_annotations():
    layers = '[{"topology": "rack", "size": 2}]'
    where = {
        f"{KUEUE}/podset-required-topology": "block",
        f"{KUEUE}/podset-slice-required-topology-constraints": layers,
    }
    item = job("x", 8, pod_template=template(annotations=where), annotations={f"{KUEUE}/job-min-parallelism": 4})
    (pod_set,) = load(item).workloads[0].pod_sets
    assert (pod_set.min_count, pod_set.topology) == (4, TopologyRequest(required="block", slices=[("rack", 2)]))


def test_generated_names_stay_distinct():
    nameless = job(None, generateName="run-")
    assert list(shapes(load(nameless, job("run-2"), changes=[nameless]))) == [f"default/run-{n}" for n in (1, 2, 3)]


def test_priorities():
    classes = [
        manifest("WorkloadPriorityClass", "high") | {"value": 100},
        manifest("PriorityClass", "high", api="scheduling.k8s.io/v1") | {"value": 7},
        manifest("PriorityClass", "usual", api="scheduling.k8s.io/v1") | {"value": 3, "globalDefault": True},
    ]
    by_pod = template(priorityClassName="high")
    labelled = [job(name, labels={f"{KUEUE}/priority-class": name}, pod_template=by_pod) for name in ("high", "hihg")]
    cluster = load(*classes, job("pod", pod_template=by_pod), job("plain"), *labelled)
    assert [item.priority for item in cluster.workloads[:3]] == [7, 3, 100]
    assert cluster.obstacles == {"default/hihg": "WorkloadPriorityClass 'hihg' does not exist (did you mean 'high'?)"}


def test_an_incomplete_pod_group_is_held():
    assert load(group_pod("a")).workloads[0].gate == "its pod group has 1 of its 3 pods"


def test_a_job_its_workload_and_its_children_count_once():
    family = [
        JOB_SET,
        job("x-a-0", **owner("JobSet", "x")),
        pod("p", "n", labels=QUEUED, **owner("Job", "x-a-0")),
        pod("q", "n", labels=QUEUED | {"jobset.sigs.k8s.io/jobset-name": "x"}, **owner("Job", "not-dumped")),
    ]
    running = workload("jobset-x-1a2b3", running=True, **owner("JobSet", "x"))

    def pods(cluster):
        return [item.name for item in cluster.objects if type(item) is Pod]

    cluster = load(*family, running)
    assert (list(shapes(cluster)), pods(cluster)) == (["default/jobset-x-1a2b3"], ["p", "q"])
    assert cluster.jobs["default/x"] == ["default/jobset-x-1a2b3"]
    placement = {"levels": ["kubernetes.io/hostname"], "domains": [{"values": ["n"], "count": 1}]}
    running["status"]["admission"]["podSetAssignments"][0]["topologyAssignment"] = placement
    assert pods(load(*family, running, pod("agent", "n"))) == ["agent"]
    assert (list(shapes(load(*family))), pods(load(*family))) == (["default/x"], [])


def test_a_job_made_again_is_not_covered_by_its_predecessors_workload():
    old = workload("job-x-old", conditions=["Finished"], **owner("Job", "x", uid="1"))
    assert shapes(load(old, job("x", uid="1"))) == {}
    assert list(shapes(load(old, job("x", uid="2")))) == ["default/x"]


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        ({"kind": "LIST", "items": []}, "'LIST' has items, but is no List .did you mean 'List'"),
        ({"kind": "Nodelist", "items": []}, "did you mean 'NodeList'"),
        ({"kind": "Cohort", "apiversion": "v1"}, "apiVersion is missing .is it misspelt as 'apiversion'"),
        (
            {
                "kind": "ClusterQueue",
                "metadata": {"name": "q"},
                "spec": {"flavorFungibility": {"whenCanBorrow": "Borrow"}},
            },
            "apiVersion is missing, so it is read as v1beta2",
        ),
    ],
)
def test_slips_at_the_top_of_an_object(raw, message):
    with pytest.raises(InvalidInputError, match=message):
        assemble(list(parse_documents(yaml.safe_dump(raw), "f")))


def test_configuration_in_its_config_map():
    settings = {"apiVersion": f"config.{KUEUE}/v1beta2", "kind": "Configuration", "fairSharing": {}}
    config_map = manifest("ConfigMap", "kueue", api="v1") | {"data": {"config.yaml": yaml.safe_dump(settings)}}
    cluster = load(config_map, manifest("ConfigMap", "other", api="v1"), manifest("Node", "n", api="longhorn.io/v1"))
    assert cluster.config.fair_sharing is not None
    assert cluster.skipped == {"ConfigMap": 1, "Node": 1}


def test_what_the_api_server_would_add():
    limits = manifest("LimitRange", "r", {"limits": [{"type": "Container", "max": {"cpu": 2}}]}, "v1")
    runtime = manifest("RuntimeClass", "kata", api="node.k8s.io/v1") | {"overhead": {"podFixed": {"cpu": "250m"}}}
    cluster = load(limits, runtime, job("x", pod_template=template(runtimeClassName="kata")))
    by_kind = {type(item): item for item in cluster.objects}
    assert by_kind[LimitRange].limits[0].default_request == {"cpu": 2}
    assert by_kind[Namespace].labels == {"kubernetes.io/metadata.name": "default"}
    assert (cluster.workloads[0].pod_sets[0].requests, cluster.warnings) == ({"cpu": Decimal("1.25")}, [])


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        (
            [FLAVOR, *queue(flavors=["defualt"])],
            "ResourceFlavor 'defualt' is not in the files (did you mean 'default'?)",
        ),
        ([job("x", queue=None, labels={f"{KUEUE}/queue_name": "q"})], "its label is spelt 'kueue.x-k8s.io/queue_name'"),
        (
            [job("x", queue=None, pod_template=template() | {"metadata": {"labels": {f"{KUEUE}/queue-name": "q"}}})],
            "queue-name is on its pod template",
        ),
        ([FLAVOR, *queue(), *queue(cpu=9)], "ClusterQueue 'main': replaces the one at f"),
        ([manifest("Clusterqueue", "q")], "did you mean 'ClusterQueue'"),
        ([custom("Notebook", "kubeflow.org/v1", {})], "derives no Workload from a Notebook"),
        (
            [manifest("CronJob", "x", {"jobTemplate": {"metadata": {"labels": QUEUED}}}, "batch/v1")],
            "spec.jobTemplate.metadata.labels names a queue",
        ),
        ([FLAVOR, *queue(namespaceSelector={"matchLabels": {"a": "b"}}), job("x")], "Namespace 'default' is not in"),
        ([manifest("QuotaSchedule", "x")], "skipped, as its kind is unknown"),
        ([FLAVOR, queue()[0] | {"status": {"newQuota": {}}}], "unknown field 'status.newQuota'"),
        ([workload("w", 2, pod_set={"minCount": 0})], "minCount: 0 is read as 1"),
        ([workload("w", 2, pod_set={"minCount": 1}, annotations={f"{KUEUE}/elastic-job": "true"})], "minCount is not"),
        ([job("x") | {"status": {"active": 1}}], "its Workload is not in the files"),
        ([job(name, pod_template=template(resourceClaims=[{}])) for name in "abc"], "Job 'a' and 2 more"),
    ],
)
def test_warnings(objects, message):
    (warning,) = load(*objects).warnings
    assert message in warning


def test_errors_name_the_jobs_own_field():
    with pytest.raises(InvalidInputError, match=r"f: Job 'x': spec.template.spec.containers\[0\].resources.requests"):
        load(job("x", pod_template=template({"cpu": "lots"})))


@settings(max_examples=300)
@given(st.data())
def test_a_wrong_value_anywhere_raises_nothing_but_our_error(data):
    samples = [
        job("j", **owner("Job", "j")),
        JOB_SET,
        RAY_JOB,
        TORCH,
        SERVING,
        group_pod("p"),
        workload("w", running=True),
    ]
    item = copy.deepcopy(data.draw(st.sampled_from(samples)))
    holder, key = data.draw(st.sampled_from(list(places(item))))
    holder[key] = data.draw(st.sampled_from([None, True, -1, 0, 2**70, "", "x", [], [1], {}, {"a": 2}]))
    try:
        assert len(load(item, changes=[item]).workloads) <= 2
    except InvalidInputError as error:
        assert str(error).startswith("f: ")


def test_kueues_examples_load(shared):
    paths = sorted(shared.glob("manifests/*/*.yaml"))
    assert paths
    for path in paths:
        cluster = assemble(list(read_documents([path])))
        assert cluster.objects
        assert not [warning for warning in cluster.warnings if "unknown" in warning]
