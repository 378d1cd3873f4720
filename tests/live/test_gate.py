import copy
import gzip
import json

import pytest
import yaml
from manifest_builders import KUEUE, groups, manifest, node, places, queue, racks
from markdown_it import MarkdownIt
from recorded_builders import cluster, owned_by, placed, pod, running, valid_job, waiting

HOST = {"nodeLabel": "kubernetes.io/hostname"}


@pytest.fixture
def objections(run):
    def objections(items, *changes):
        result = run("plan", items, "--with", list(changes), "--check", "--strict", "--json", status=None)
        found = [(item["verdict"], item["problem"]) for item in json.loads(result.stdout)["objections"]]
        assert result.exit_code == 1 or not found
        return found

    return objections


def two_resources():
    item = queue(resourceGroups=groups(cpu=4, memory=4))[0]
    item["spec"]["resourceGroups"][0]["coveredResources"].reverse()
    return item


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (queue(cohortname="lab")[0], "unknown field 'spec.cohortname'"),
        (queue("Team_A")[0], "metadata.name: expected a name"),
        (queue(cohortName="My Lab")[0], "spec.cohortName: expected a name"),
        (queue(queueingStrategy="Backfill")[0], "expected one of BestEffortFIFO, StrictFIFO"),
        (queue(cpu=0.5)[0], "or a fraction in quotes, got 0.5"),
        (queue()[0] | {"description": "ours"}, "unknown field 'description'"),
        (queue(stopPolicy="")[0], "spec.stopPolicy: expected a value"),
        (queue(admissionChecksStrategy={})[0], "admissionChecks is missing"),
        (manifest("AdmissionCheck", "a", {"controllerName": "c", "parameters": {"kind": "K"}}), "apiGroup is missing"),
        (valid_job("new", lables={}), "metadata: unknown field 'lables' (did you mean 'labels'?)"),
        (two_resources(), "in the order of coveredResources"),
        (manifest("LocalQueue", "main", {"clusterQueue": "other"}), "can't be changed, here from 'main' to 'other'"),
        (manifest("LocalQueue", "q", {"clusterQueue": "main"}, namespace="defualt"), "did you mean 'default'"),
        (manifest("ResourceFlavor", "f", {"nodeLabels": {"spot": True}}), "nodeLabels: spot: expected a quoted text"),
        (manifest("ResourceFlavor", "f", {"nodeLabels": dict.fromkeys("abcdefghi", "x")}), "more than the 8"),
        (manifest("ResourceFlavor", "f", api=None), "apiVersion: is missing"),
        (manifest("ResourceFlavor", "tas", {"nodeLabels": {"a": "b"}}), "spec.topologyName: can't be changed"),
        (manifest("Topology", "flat", {"levels": [{"nodeLabel": "rack"}, HOST]}), "spec.levels: can't be changed"),
        (manifest("PriorityClass", "high", api="scheduling.k8s.io/v1") | {"value": 2}, "value: can't be changed"),
        (valid_job("train", 2, queue="other"), "queue-name: can't be changed while it runs"),
        (valid_job("train", 2, labels={f"{KUEUE}/priority-class": "x"}), "can't be added while it runs"),
        (running("job-train", 3), "the counts can't be changed"),
    ],
)
def test_what_the_api_server_would_refuse(objections, change, problem):
    items = cluster(
        *queue("other"),
        manifest("Topology", "flat", {"levels": [{"nodeLabel": "rack"}]}),
        manifest("ResourceFlavor", "tas", {"nodeLabels": {"a": "b"}, "topologyName": "flat"}),
        manifest("PriorityClass", "high", api="scheduling.k8s.io/v1") | {"value": 1},
        running("job-train", 2, **owned_by("train")),
    )
    assert any(verdict == "refused" and problem in text for verdict, text in objections(items, change))


def test_a_sound_change_passes(run):
    items = cluster(valid_job("train", 2), running("job-train", 2, **owned_by("train")), *queue("old", typo=1))
    change = [
        *queue(cpu="8500m"),
        valid_job("train", 2),
        manifest("Namespace", "new", api="v1"),
        manifest("LocalQueue", "main", {"clusterQueue": "main"}, namespace="new"),
        manifest("RoleBinding", "team:new", api="rbac.authorization.k8s.io/v1", namespace="new"),
        {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"},
    ]
    run("plan", items, "--with", change, "--check", "--strict")


def test_an_edit_of_a_job_is_judged_against_a_trimmed_dump_too(run, objections):
    job = valid_job("train", 2)
    dump = json.loads(run("dump", cluster(job, running("job-train", 2, **owned_by("train")))).stdout)["items"]
    assert objections(dump, job) == []
    job["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = 2
    assert "containers[0].resources.requests.cpu: can't be changed" in objections(dump, job)[0][1]


def test_only_a_queue_that_the_change_leaves_idle_counts(objections):
    broken = queue("broken", flavors=["gone"])
    assert objections(cluster(*broken), *broken) == []
    assert objections(cluster(), queue(stopPolicy="Hold")[0]) == [("idle-queue", "it is stopped (Hold)")]


@pytest.mark.parametrize(
    "change",
    [
        manifest("ClusterQeue", "main"),
        manifest("Notebook", "n", api="example.com/v1"),
        manifest("Notebook", "n", api="example.com/v1", labels={f"{KUEUE}/queue-name": "main"}),
        manifest("ResourceFlavor", "f", api=f"{KUEUE}/v9"),
        queue("new", concurrentAdmissionPolicy={"migration": {"mode": "TryPreferredFlavors"}})[0],
    ],
)
def test_what_cannot_be_judged_fails_only_a_strict_check(run, objections, change):
    assert [verdict for verdict, _ in objections(cluster(), change)] == ["not-judged"]
    run("plan", cluster(), "--with", [change], "--check")


def test_without_a_change_the_manifests_themselves_are_judged(run):
    assert "metadata.name" in run("plan", [*cluster(), *queue("Bad")], "--strict", status=1).stdout


@pytest.mark.soak
@pytest.mark.parametrize("spoilt", [None, 7, "x", [], [7], {}, {"a": 7}])
def test_no_spoilt_value_ends_in_a_traceback(run, spoilt):
    checks = {"admissionChecks": [{"name": "budget", "onFlavors": ["default"]}]}
    originals = [queue(admissionChecksStrategy=checks)[0], *racks()[:2], valid_job("train"), running("job-train")]
    items = cluster(*racks(), valid_job("train"), running("job-train", **owned_by("train")))
    for original in originals:
        for index in range(len(list(places(original)))):
            holder, key = list(places(change := copy.deepcopy(original)))[index]
            holder[key] = spoilt
            for words in (("plan", items, "--strict", "--with"), ("audit", items), ("dump",)):
                assert run(*words, [change], status=None).exit_code in (0, 1, 2)


def test_the_recorded_changes(shared, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with gzip.open(shared / "clusters/gate.jsonl.gz", "rt") as lines:
        for case in map(json.loads, lines):
            for name, text in case["files"].items():
                (tmp_path / name).write_text(text)
            assert run(*case["run"].split(), status=None).exit_code in case["exit"], case["id"]


def test_deleting_a_job_frees_the_quota_of_its_workload(run):
    items = cluster(valid_job("a", 4), running("job-a", 4, **owned_by("a")), waiting("b", 2))
    for word in ("job/a", "jobs.batch/a", "Job/default/a"):
        assert list(json.loads(run("plan", items, "--without", word, "--json").stdout)["admitted"]) == ["default/b"]


def test_deleting_a_queue_strands_those_who_wait(run):
    result = run("plan", cluster(running("a", 4), waiting("b")), "--without", "cq/main", "--strict", status=1)
    assert "LocalQueue 'default/main': ClusterQueue 'main' doesn't exist" in result.stdout
    assert "Can never run as configured (1)" in result.stdout
    assert "puts off deleting a ClusterQueue" in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--without main", "expected KIND/NAME"),
        ("--without clusterqeue/main", "did you mean 'clusterqueue'"),
        ("--without cq/mian", "did you mean 'main'"),
        ("--without lq/main", "in several namespaces; write lq/default/main"),
        ("--drain n2", "there is no Node 'n2'"),
    ],
)
def test_a_deletion_must_name_one_object(run, words, message):
    items = cluster(node("n1"), manifest("LocalQueue", "main", {"clusterQueue": "main"}, namespace="other"))
    assert message in run("plan", items, *words.split(), status=2).stderr


def test_a_drain_moves_a_gang(run):
    gang = placed(running("gang", 4, pod_set={"topologyRequest": {"required": "rack"}}), n0=2, n1=2)
    plan = json.loads(run("plan", [*cluster(gang), *racks()], "--drain", "n0", "--json", "--check", status=1).stdout)
    assert plan["evicted"] == {"default/gang": "NodeFailures"}
    assert "n0" not in json.dumps(plan["admitted"]["default/gang"])
    run("plan", [*cluster(gang), *racks()], "--drain", "n2", "node/n3", "--check")


def test_a_drain_names_the_workloads_that_have_pods_there(run):
    items = cluster(node("n0"), node("n1"), running("job-a", 1, **owned_by("a")), pod("a-1", "n0", **owned_by("a")))
    assert "default/job-a: 1 pod" in run("plan", items, "--drain", "n0", "--check", status=1).stdout
    run("plan", items, "--drain", "n1", "--check")


def test_a_change_goes_to_the_namespace_that_is_given(run):
    items = cluster(manifest("LocalQueue", "main", {"clusterQueue": "main"}, namespace="ml"))
    assert "ml/new in main" in run("plan", items, "--with", [valid_job("new")], "-n", "ml").stdout


def test_in_markdown_a_users_text_stays_text(run):
    name = "\n```\n````\n# @all <img src=x> [a](b) | *c*"
    comment = run("plan", cluster(), "--with", [waiting(name, 9)], "--strict", "--format", "markdown", status=1).stdout
    tokens = MarkdownIt().parse(comment)
    assert comment.startswith("### shunter plan: failed\n")
    assert {token.type for token in tokens if "@all" in token.content} == {"fence"}
    assert "Can never run as configured (1)" in "".join(token.content for token in tokens if token.type == "inline")


def test_a_comment_is_short_enough_to_post_and_is_written_for_an_error_too(run):
    many = [waiting(f"{'w' * 200}{index}", 9) for index in range(400)]
    comment = run("plan", cluster(*many), "--format", "markdown", "--all").stdout
    assert len(comment) < 65_536
    assert "left out for length" in comment
    assert "Quota afterwards" in comment
    assert "is negative" in run("plan", cluster(cpu=-1), "--format", "markdown", status=2).stdout


@pytest.mark.parametrize("options", [{"cpu": 0.5}, {"fairSharing": {"weight": 0.5}}])
def test_a_fraction_in_yaml_needs_its_quotes(run, tmp_path, options):
    text, change = yaml.safe_dump(queue(**options)[0]), tmp_path / "change.yaml"
    change.write_text(text)
    assert "a fraction in quotes" in run("plan", cluster(), "--with", change, "--strict", status=1).stdout
    change.write_text(text.replace("0.5", "'0.5'"))
    run("plan", cluster(), "--with", change, "--strict")
