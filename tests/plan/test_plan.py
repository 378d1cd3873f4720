import gzip
import json
import os
import random
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import pytest
from manifest_builders import FLAVOR, KUEUE, groups, job, manifest, queue, racks, template, workload

from shunter import Replayer
from shunter.kube.cluster_files import assemble
from shunter.kube.documents import Document
from shunter.plan.as_json import plan_json
from shunter.plan.dry_run import DryRun

ROOT = Path(__file__).parents[2]
PREEMPTING = [FLAVOR, *queue(preemption={"withinClusterQueue": "LowerPriority"})]
CONFIGURATION = {"apiVersion": f"config.{KUEUE}/v1beta2", "kind": "Configuration"}


@pytest.fixture
def plan(run):
    return lambda *arguments, **options: json.loads(run("plan", *arguments, "--json", **options).stdout)


def test_starts_evictions_and_waits(plan):
    result = plan(
        [*PREEMPTING, workload("low", 4, running=True), workload("high", 3, priority=1)], "--check", exit_code=1
    )
    assert result["admitted"] == {
        "default/high": {
            "clusterQueue": "main",
            "podSets": [{"name": "main", "count": 3, "flavors": {"cpu": "default"}}],
        }
    }
    assert result["preempted"] == {"default/low": {"by": "default/high", "reason": "InClusterQueue"}}
    assert (list(result["pending"]), result["pending"]["default/low"]["permanent"]) == (["default/low"], False)
    assert result["quota"][0]["resources"][0]["usage"] == 3


def test_finished_workloads_hold_nothing_and_evicted_ones_stop(plan):
    ended = workload("ended", 4, running=True, conditions=["Finished"])
    stopping = workload("stopping", 4, running=True, conditions=["Evicted"])
    result = plan([FLAVOR, *queue(), ended, stopping, workload("next", 4, priority=1)], "--check")
    assert (list(result["admitted"]), result["preempted"]) == (["default/next"], {})
    assert list(result["pending"]) == ["default/stopping"]


def test_new_jobs_queue_behind_those_of_the_dump_in_file_order(plan):
    result = plan([job("z", 2), job("a", 2), FLAVOR, *queue(), workload("old", 2)])
    assert list(result["pending"]) == ["default/a"]


def test_check_fails_for_what_can_never_run(plan):
    pending = plan([FLAVOR, *queue(), job("big", 5), job("lost", queue="mian")], "--check", exit_code=1)["pending"]
    assert [why["permanent"] for why in pending.values()] == [True, True]
    assert "did you mean 'main'" in pending["default/lost"]["message"]


def test_a_change_shows_only_the_difference(plan):
    base = [*PREEMPTING, workload("a", 4), workload("b", 2, second=1), workload("never", 99)]
    result = plan(base, "--with", queue(cpu=6)[:1], [manifest("Namespace", "other", api="v1")], "--check")
    assert (list(result["admitted"]), result["preempted"], result["pending"]) == (["default/b"], {}, {})
    result = plan(base, "--with", [workload("urgent", 4, priority=1)], "--check", exit_code=1)
    assert (list(result["preempted"]), list(result["pending"]), result["quota"]) == (["default/a"], ["default/a"], [])


def test_a_change_of_runtime_class_applies_to_what_has_not_started(plan):
    def kata(cpu):
        return manifest("RuntimeClass", "kata", api="node.k8s.io/v1") | {"overhead": {"podFixed": {"cpu": cpu}}}

    jobs = [job(name, pod_template=template(runtimeClassName="kata")) for name in "ab"]
    result = plan([FLAVOR, *queue(cpu=5), kata(2), *jobs], "--with", [kata(1)])
    assert (list(result["admitted"]), result["pending"]) == (["default/b"], {})


def test_the_change_may_come_before_the_cluster(plan):
    assert list(plan("--with", [job("a")], [FLAVOR, *queue()])["admitted"]) == ["default/a"]


def test_a_change_of_configuration(plan):
    base = [FLAVOR, *queue(), job("a", pod_template=template({"cpu": 1, "example.com/key": 1}))]
    change = [CONFIGURATION | {"resources": {"excludeResourcePrefixes": ["example.com"]}}]
    assert list(plan(base, "--with", change)["admitted"]) == ["default/a"]


def test_draining_a_queue_is_an_eviction(plan):
    result = plan([*PREEMPTING, job("a")], "--with", queue(stopPolicy="HoldAndDrain"), "--check", exit_code=1)
    assert result["evicted"] == {"default/a": "ClusterQueueStopped"}


def test_placements(run):
    gang = job("gang", 4, pod_template=template(annotations={f"{KUEUE}/podset-required-topology": "rack"}))
    agent = manifest("Pod", "agent", template(nodeName="n0")["spec"], "v1")
    assert "on n2 (2), n3 (2)" in run("plan", [*racks(), *queue(), agent, gang]).stdout


def test_an_empty_file_among_others_gets_a_warning(run):
    assert "2.yaml: the file is empty" in run("plan", [FLAVOR, *queue()], []).stderr


def test_mistakes_get_one_line_and_exit_2(run, tmp_path):
    cycle = [manifest("Cohort", "a", {"parentName": "b"}), manifest("Cohort", "b", {"parentName": "a"})]
    for argument, message in [
        (tmp_path / "absent.yaml", "absent.yaml: No such file"),
        ([], "no Kubernetes object"),
        ([FLAVOR, *queue(cpu="4 cores")], "1.yaml, line 6: ClusterQueue 'main': spec.resourceGroups"),
        (cycle, "1.yaml, line 8: "),
    ]:
        result = run("plan", argument, exit_code=2)
        assert (result.stdout, result.stderr.count("\n")) == ("", 1)
        assert message in result.stderr


def test_names_stay_text(run):
    name = "[bold]\x1b[2J:smile:\n"
    result = run("plan", [FLAVOR, *queue(name), job(name, queue=name), manifest(name, "x", api="v1")])
    assert "\x1b" not in result.output
    assert result.stdout.count(r"[bold]\x1b[2J:smile:\n") == 3


def test_standard_input(plan):
    dump = json.dumps({"kind": "List", "items": [*PREEMPTING, job("a")]})
    assert list(plan("-", input=dump)["admitted"]) == ["default/a"]


def test_long_lists_are_shortened(run):
    objects = [FLAVOR, *queue(cpu=30), *(job(f"job-{index}") for index in range(30))]
    assert "and 10 more" in run("plan", objects).stdout
    assert run("plan", objects, "--all").stdout.count("default/job-") == 30


def test_a_closed_pipe_is_silent():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "shunter", "plan", ROOT / "examples/lab/cluster"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_the_manual_shows_real_output(run):
    lab = ROOT / "examples/lab"
    assert (
        run("plan", lab / "cluster", "--with", lab / "changes/hotfix.yaml").stdout
        in (ROOT / "docs/plan.md").read_text()
    )


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_kueues_first_example(plan, shared, version):
    files = [
        shared / "manifests" / version / f"{name}.yaml"
        for name in ("admin_single-clusterqueue-setup", "jobs_sample-job")
    ]
    assert list(plan(*files)["admitted"]) == ["default/sample-job-1"]


def test_an_eviction_loop_is_reported(plan, run):
    """Kueue issue 14543."""
    policies = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}
    objects = [FLAVOR, manifest("Cohort", "org", {"resourceGroups": groups(cpu=10)})]
    objects += [item for name in "ab" for item in queue(name, 0, cohortName="org", preemption=policies)]
    objects += [workload("a1", 2, "a", running=True), workload("b1", 6, "b", second=1, running=True)]
    objects += [workload("a2", 5, "a", priority=100, second=2)]
    fair = CONFIGURATION | {"fairSharing": {}}
    assert plan([fair, *objects], "--check", exit_code=1)["loop"] == ["default/a2", "default/b1"]
    assert run("plan", [fair, *objects]).stdout.startswith("Eviction loop")
    assert plan([fair | {"improvements": "all"}, *objects])["loop"] == []


@pytest.mark.parametrize("group", ["quota", "topology"])
def test_a_shuffled_dump_gives_what_a_replay_gives(shared, group):
    with gzip.open(shared / f"conformance/random/{group}.jsonl.gz") as lines:
        cases = [json.loads(line) for line in lines]
    for case in cases:
        replayer, objects = Replayer(), {}
        for event in takewhile(lambda event: event["op"] != "cycle", case["events"]):
            replayer.feed(event)
            if event["op"] == "configure":
                objects[None] = CONFIGURATION | event["config"]
            elif event["op"] == "apply":
                kind, metadata = event["object"]["kind"], event["object"]["metadata"]
                objects[kind, "/".join(filter(None, map(metadata.get, ("namespace", "name"))))] = event["object"]
            else:
                del objects[event["kind"], event["name"]]
        admitted = {}
        for _ in range(100):
            admitted |= replayer.feed({"op": "cycle", "at": "2026-01-02T00:00:00Z"})["admitted"]
        dump = random.Random(0).sample(list(objects.values()), len(objects))
        result = plan_json(DryRun(assemble([Document(raw, "dump") for raw in dump])))
        assert result["admitted"] == admitted, case["id"]
        assert result["pending"].keys() == set(replayer.scheduler.keys()) - admitted.keys()
