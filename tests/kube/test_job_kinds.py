"""Kinds of job beyond the plain ones, their devices, and the settings that decide which are Kueue's."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from manifest_builders import KUEUE, job, manifest, places, template, workload

from shunter import FairSharing, InvalidInputError, PodsReady, UsageSharing
from shunter.kube.cluster_files import assemble
from shunter.kube.documents import Document
from shunter.model.pods import quota_requests

QUEUED = {f"{KUEUE}/queue-name": "main"}
CONFIGURATION = {"apiVersion": f"config.{KUEUE}/v1beta2", "kind": "Configuration"}
ONE_CPU = {"cpu": 1}


def load(*objects):
    return assemble([Document(copy.deepcopy(raw), "f") for raw in objects])


def pod_sets(*objects):
    return {
        item.key: [(pods.name, pods.count, pods.requests) for pods in item.pod_sets]
        for item in load(*objects).workloads
    }


def custom(kind, api, spec):
    return manifest(kind, "x", spec, api, labels=QUEUED)


def replicas(count, pods=None):
    return {"replicas": count, "template": pods or template()}


def owned_by(kind, name):
    return {"ownerReferences": [{"kind": kind, "name": name, "controller": True}]}


@pytest.mark.parametrize(
    ("kind", "field", "names"),
    [
        ("MPIJob", "mpiReplicaSpecs", ["Launcher", "Worker"]),
        ("TFJob", "tfReplicaSpecs", ["Chief", "PS", "Worker", "Evaluator"]),
        ("JAXJob", "jaxReplicaSpecs", ["Worker"]),
        ("XGBoostJob", "xgbReplicaSpecs", ["Master", "worker"]),
        ("PaddleJob", "paddleReplicaSpecs", ["Master", "Worker"]),
    ],
)
def test_kubeflows_jobs(kind, field, names):
    item = custom(kind, "kubeflow.org/v1", {field: {name: replicas(2) for name in reversed(names)}})
    assert pod_sets(item) == {"default/x": [(name.lower(), 2, ONE_CPU) for name in names]}


RAY = {"headGroupSpec": {"template": template()}, "workerGroupSpecs": [{"groupName": "w", "template": template()}]}
EXECUTOR = {"instances": 3, "cores": 8, "coreLimit": "2", "memory": "1g", "gpu": {"name": "gpu", "quantity": 1}}
SPARK = custom("SparkApplication", "sparkoperator.k8s.io/v1beta2", {"driver": {"memory": "512m"}, "executor": EXECUTOR})
COMPONENTS = [
    {"template": job("inner", 4, queue=None)},
    {"template": manifest("Service", "s", api="v1")},
    {"template": {"spec": {"parts": [template()]}}, "podSets": [{"path": "template.spec.parts[0]", "replicas": 2}]},
]
WRAPPER = custom("AppWrapper", "workload.codeflare.dev/v1beta2", {"components": COMPONENTS})
LABELLED_PODS = template() | {"metadata": {"labels": QUEUED}}
TWO_PODS = {f"default/x-{index}": [("main", 1, ONE_CPU)] for index in (0, 1)}


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (custom("Deployment", "apps/v1", replicas(2)), TWO_PODS),
        (manifest("Deployment", "x", replicas(2, LABELLED_PODS), "apps/v1"), TWO_PODS),
        (manifest("StatefulSet", "x", replicas(2, LABELLED_PODS), "apps/v1"), TWO_PODS),
        (custom("StatefulSet", "apps/v1", replicas(2)), {"default/x": [("main", 2, ONE_CPU)]}),
        (custom("StatefulSet", "apps/v1", replicas(0)), {}),
        (
            custom("RayService", "ray.io/v1", {"rayClusterConfig": RAY}),
            {"default/x": [("head", 1, ONE_CPU), ("w", 0, ONE_CPU)]},
        ),
        (
            SPARK,
            {"default/x": [("driver", 1, {"memory": 2**29}), ("executor", 3, {"cpu": 2, "memory": 2**30, "gpu": 1})]},
        ),
        (WRAPPER, {"default/x": [("x-0", 4, ONE_CPU), ("x-1", 2, ONE_CPU)]}),
    ],
)
def test_other_kinds(item, expected):
    assert pod_sets(item) == expected


def step(name, role=None):
    pods = {"spec": {"containers": [{"name": "node", "resources": {"requests": ONE_CPU}}]}}
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": role}
    return {"name": name, "template": {"metadata": {"labels": labels}, "spec": {"template": pods}}}


def runtime(policy, *steps):
    spec = {"mlPolicy": policy, "template": {"spec": {"replicatedJobs": list(steps)}}}
    return manifest("ClusterTrainingRuntime", "r", spec, "trainer.kubeflow.org/v1alpha1")


PATCH = {"name": "node", "template": {"spec": {"template": {"spec": {"nodeSelector": {"pool": "a"}}}}}}
TRAINING = {
    "runtimeRef": {"name": "r"},
    "trainer": {"numNodes": 4, "resourcesPerNode": {"limits": {"gpu": 8}}},
    "runtimePatches": [{"trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [PATCH]}}}}],
}
TRAIN_JOB = custom("TrainJob", "trainer.kubeflow.org/v1alpha1", TRAINING)
TORCH = runtime({"numNodes": 1, "torch": {}}, step("data", "dataset-initializer"), step("node", "trainer"))


def test_a_train_job_changes_its_runtime():
    trains = {"cpu": 1, "gpu": 8}
    assert pod_sets(TRAIN_JOB, TORCH) == {"default/x": [("data", 1, ONE_CPU), ("node", 4, trains)]}
    assert [pods.node_selector for pods in load(TRAIN_JOB, TORCH).workloads[0].pod_sets] == [{}, {"pool": "a"}]
    mpi = runtime({"numNodes": 1, "mpi": {"runLauncherAsNode": True}}, step("launcher", "trainer"), step("node"))
    assert pod_sets(TRAIN_JOB, mpi) == {"default/x": [("launcher", 1, trains), ("node", 3, trains)]}
    assert pod_sets(TRAIN_JOB) == {"default/x": [("node", 4, {"gpu": 8})]}
    assert "ClusterTrainingRuntime 'r' is not in the files" in load(TRAIN_JOB).warnings[0]


@pytest.mark.parametrize("dumped", [True, False])
def test_a_deployment_its_pods_and_their_workloads_count_once(dumped):
    pod = manifest("Pod", "x-5d4f8b7c9d-q2w4z", template()["spec"], "v1", labels=QUEUED)
    pod["metadata"] |= owned_by("ReplicaSet", "x-5d4f8b7c9d")
    between = manifest(
        "ReplicaSet", "x-5d4f8b7c9d", replicas(1, LABELLED_PODS), "apps/v1", **owned_by("Deployment", "x")
    )
    running = workload("pod-x", running=True, **owned_by("Pod", "x-5d4f8b7c9d-q2w4z"))
    cluster = load(custom("Deployment", "apps/v1", replicas(1)), running, *[pod, between] * dumped)
    assert ([item.key for item in cluster.workloads], cluster.warnings) == (["default/pod-x"], [])


def test_a_pods_requests_come_from_its_limits_first():
    def charged(kind, spec):
        body = spec if kind == "Pod" else {"template": {"spec": spec}}
        (pods,) = load(custom(kind, "v1" if kind == "Pod" else "batch/v1", body)).workloads[0].pod_sets
        return pods.requests, pods.template.containers[0].requests

    limited = {"containers": [{"resources": {"limits": {"cpu": 8}}}]}
    assert (charged("Pod", limited)[1], charged("Job", limited)[1]) == ({"cpu": 8}, {})
    whole = template(resources={"limits": {"cpu": 8, "memory": 5}})["spec"]
    assert charged("Pod", whole)[0] == {"cpu": 1, "memory": 5}


def claim_template(**request):
    spec = {"spec": {"devices": {"requests": [{"name": "r", **request}]}}}
    return manifest("ResourceClaimTemplate", "t", spec, "resource.k8s.io/v1")


MAPPED = CONFIGURATION | {"resources": {"deviceClassMappings": [{"name": "gpus", "deviceClassNames": ["gpu.x.io"]}]}}
CLAIMING = template(resourceClaims=[{"name": "a", "resourceClaimTemplateName": "t"}])
TWO_GPUS = claim_template(exactly={"deviceClassName": "gpu.x.io", "count": 2})


@pytest.mark.parametrize("item", [job("x", pod_template=CLAIMING), workload("x", pod_set={"template": CLAIMING})])
@pytest.mark.parametrize("claim", [TWO_GPUS, claim_template(deviceClassName="gpu.x.io", count=2)])
def test_claimed_devices_take_quota_but_no_room_on_nodes(item, claim):
    cluster = load(MAPPED, claim, item)
    (pods,) = cluster.workloads[0].pod_sets
    assert (quota_requests(pods, cluster.config), pods.requests) == ({"cpu": 1000, "gpus": 2}, ONE_CPU)
    assert cluster.warnings == []


def test_an_extended_resource_is_charged_as_its_device_class():
    backed = manifest("DeviceClass", "gpu.x.io", {"extendedResourceName": "x.io/gpu"}, "resource.k8s.io/v1")
    cluster = load(MAPPED, backed, job("x", pod_template=template({"x.io/gpu": 3})))
    assert quota_requests(cluster.workloads[0].pod_sets[0], cluster.config) == {"gpus": 3}


@pytest.mark.parametrize(
    ("objects", "message", "refused"),
    [
        ([MAPPED], "ResourceClaimTemplate 't' is not in the files", False),
        ([TWO_GPUS], "DeviceClass 'gpu.x.io' are not charged: no Configuration", False),
        ([CONFIGURATION, TWO_GPUS], "DeviceClass 'gpu.x.io' is not in deviceClassMappings", True),
        ([MAPPED, claim_template(firstAvailable=[{}])], "'t' uses firstAvailable", True),
        ([MAPPED, claim_template(exactly={"allocationMode": "All"})], "allocationMode All", True),
    ],
)
def test_devices_that_cannot_be_counted(objects, message, refused):
    cluster = load(*objects, job("x", pod_template=CLAIMING))
    (warning,) = cluster.warnings
    assert (message in warning, "default/x" in cluster.obstacles) == (True, refused)


def test_the_configuration_decides_which_jobs_are_kueues():
    elsewhere = CONFIGURATION | {"namespace": "batch"}
    assert list(pod_sets(elsewhere, job("a", namespace="batch"), job("b", namespace="kueue-system"))) == [
        "kueue-system/b"
    ]
    cluster = load(CONFIGURATION | {"integrations": {"frameworks": ["batch/job"]}}, job("a"), SPARK)
    assert [item.key for item in cluster.workloads] == ["default/a"]
    assert "integrations.frameworks leaves out the kind SparkApplication" in cluster.warnings[0]


OPERATOR_SETTINGS = {
    "integrations": {"frameworks": ["BatchJob"]},
    "preemption": {"preemptionPolicy": "FairSharing"},
    "gangScheduling": {"policy": "ByWorkload", "byWorkload": {"admission": "Sequential", "timeoutSeconds": 60}},
    "admissionFairSharing": {"configuration": "Default"},
}
OPERATOR = manifest("Kueue", "cluster", {"config": OPERATOR_SETTINGS}, "kueue.openshift.io/v1")


def test_openshifts_kueue_object():
    spaces = [
        manifest("Namespace", name, api="v1", labels={"kueue.openshift.io/managed": name}) for name in ("true", "no")
    ]
    cluster = load(OPERATOR, *spaces, *(job("x", namespace=name) for name in ("true", "no", "unlisted")))
    config = cluster.config
    assert (config.fair_sharing, config.readiness) == (FairSharing(), PodsReady(60, block=True))
    assert config.usage_sharing == UsageSharing(1800)
    assert [item.key for item in cluster.workloads] == ["true/x", "unlisted/x"]
    assert load(CONFIGURATION, OPERATOR).config.fair_sharing is None  # What the operator wrote is what Kueue reads.


@settings(max_examples=300)
@given(st.data())
def test_a_wrong_value_anywhere_raises_nothing_but_our_error(data):
    pod = custom("Pod", "v1", template(resources={"limits": ONE_CPU})["spec"])
    groups = [
        [SPARK],
        [WRAPPER],
        [TRAIN_JOB, TORCH],
        [OPERATOR],
        [MAPPED, TWO_GPUS, job("x", pod_template=CLAIMING)],
        [pod],
    ]
    objects = copy.deepcopy(data.draw(st.sampled_from(groups)))
    holder, key = data.draw(st.sampled_from([place for item in objects for place in places(item)]))
    holder[key] = data.draw(st.sampled_from([None, True, -1, 0, 2**70, "", "x", [], [1], {}, {"a": 2}]))
    try:
        assert len(load(*objects).workloads) <= 1
    except InvalidInputError as error:
        assert str(error).startswith("f: ")
