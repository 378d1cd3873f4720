import json

from manifest_builders import KUEUE, manifest
from recorded_builders import cluster, condition, pod, running, valid_job

from shunter.kube.cluster_files import assemble
from shunter.kube.documents import parse_documents, read_documents
from shunter.kube.dumps import dump_of

SECRET = "hunter2"
QUEUED = {f"{KUEUE}/queue-name": "main"}


def template():
    container = {
        "name": "c",
        "image": SECRET,
        "command": [SECRET],
        "env": [{"name": SECRET, "value": SECRET}],
        "resources": {"requests": {"cpu": "1"}},
    }
    spec = {"containers": [container], "volumes": [{"name": SECRET}], "serviceAccountName": SECRET}
    return {"metadata": {"labels": {"owner": SECRET}, "annotations": {"note": SECRET}}, "spec": spec}


def jobs():
    def job(kind, api, **spec):
        return manifest(kind, kind.lower(), spec, api, labels=QUEUED, annotations={"last-applied": SECRET})

    head = {"headGroupSpec": {"template": template(), "rayStartParams": {"redis-password": SECRET}}}
    driver = {"coreRequest": "1", "memory": "512m", "javaOptions": SECRET, "envVars": {"name": SECRET}}
    secret = {"kind": "Secret", "stringData": {"name": SECRET}}
    wrapped = [{"template": secret}, {"template": {"kind": "Job", "spec": {"template": template()}}}]
    trainer = {"numNodes": 2, "command": [SECRET], "resourcesPerNode": {"requests": {"cpu": 1}}}
    return [
        valid_job("job", pod_template=template()),
        job("Deployment", "apps/v1", replicas=2, template=template()),
        job("RayJob", "ray.io/v1", entrypoint=SECRET, runtimeEnvYAML=SECRET, rayClusterSpec=head),
        job("SparkApplication", "sparkoperator.k8s.io/v1beta2", arguments=[SECRET], driver=driver),
        job("AppWrapper", "workload.codeflare.dev/v1beta2", components=wrapped),
        job("TrainJob", "trainer.kubeflow.org/v1alpha1", runtimeRef={"name": "torch"}, trainer=trainer),
    ]


def test_a_dump_has_no_private_text_and_plans_the_same(run, tmp_path):
    done = running("done", 1, condition("Finished", True, message=SECRET), pod_set={"template": template()})
    others = [manifest(kind, "other", api="v1") | {"data": {"key": SECRET}} for kind in ("Secret", "ConfigMap")]
    items = cluster(*jobs(), done, *others, pod("p", "n") | {"spec": template()["spec"], "status": {"message": SECRET}})
    dump = run("dump", items).stdout
    assert SECRET not in dump
    assert '"other"' not in dump
    run("dump", items, "-o", tmp_path / "dump.json.gz")
    plans = [json.loads(run("plan", each, "--json").stdout) for each in (items, tmp_path / "dump.json.gz")]
    for member in ("admitted", "pending", "quota"):
        assert plans[0][member] == plans[1][member]
    assert len(plans[0]["admitted"]) + len(plans[0]["pending"]) == 7


def assert_trimming_changes_nothing(documents):
    whole, trimmed = assemble(documents), assemble(list(parse_documents(dump_of(documents).decode(), "dump")))
    assert (whole.config, whole.objects, whole.workloads) == (trimmed.config, trimmed.objects, trimmed.workloads)


def test_trimming_keeps_all_that_kueues_examples_need(shared):
    for path in sorted((shared / "manifests").glob("v*/*.yaml")):
        assert_trimming_changes_nothing(list(read_documents([path])))


def test_trimming_keeps_all_that_the_recorded_situations_need(situations):
    for case in situations.values():
        names = case["files"].keys() & {"after.json", "config.yaml", "admissionchecks.json"}
        assert_trimming_changes_nothing([item for name in names for item in parse_documents(case["files"][name], name)])


def test_a_dump_does_not_overwrite_its_input(run, tmp_path):
    (file := tmp_path / "dump.json").write_text(json.dumps(cluster()))
    assert "another file of this run" in run("dump", file, "-o", file, status=2).stderr


def test_only_kueues_configuration_is_kept_whole(run):
    knative = manifest("Configuration", "app", {"template": template()}, "serving.knative.dev/v1")
    ours = {"apiVersion": f"config.{KUEUE}/v1beta2", "kind": "Configuration", "namespace": "batch"}
    dump = run("dump", [knative, ours]).stdout
    assert SECRET not in dump
    assert ours in json.loads(dump)["items"]
