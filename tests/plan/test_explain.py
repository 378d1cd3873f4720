import json
from pathlib import Path

import pytest
from manifest_builders import FLAVOR, KUEUE, job, manifest, queue, racks, template, workload

from shunter import Scheduler

ROOT = Path(__file__).parents[2]
WITHIN = {"withinClusterQueue": "LowerPriority"}


@pytest.fixture
def explain(run):
    def explain(name, *objects):
        assert name.partition("/")[0] in run("explain", name, list(objects)).stdout
        return json.loads(run("explain", name, list(objects), "--json").stdout)

    return explain


def changes(answer):
    return [remedy["change"] for remedy in answer["remedies"]]


def test_a_workload_that_merely_waits(explain):
    running = [workload("a", 5, priority=7, running=True), workload("b", 2, priority=20, running=True)]
    answer = explain("w", FLAVOR, *queue(cpu=10, preemption=WITHIN), *running, workload("w", 8))
    assert (answer["verdict"], answer["position"]) == ("waiting", 1)
    assert [(item["requested"], item["available"]) for item in answer["obstacles"]] == [(8, 3)]
    (holders,) = answer["holders"]
    assert (sorted(holders["workloads"]), holders["usage"][0]["amount"]) == (["default/a", "default/b"], 7)
    assert holders["protection"] == "may not be preempted, as this workload's priority is not higher"
    assert answer["remedies"] == [
        {"kind": "quota", "change": "raise the nominalQuota of main: cpu in default from 10 to 15", "evicts": []},
        {"kind": "priority", "change": "raise its priority from 0 to 8", "evicts": ["default/a"]},
        {"kind": "pods", "change": "ask for 3 pods instead of 8", "evicts": []},
        {"kind": "wait", "change": "wait for default/a to end", "evicts": []},
    ]


def test_added_quota_goes_first_to_those_ahead(explain):
    answer = explain(
        "w", FLAVOR, *queue(), workload("a", 4, running=True), workload("b", 2), workload("w", 3, second=1)
    )
    assert answer["ahead"] == ["default/b"]
    assert changes(answer) == [
        "raise the nominalQuota of main: cpu in default from 4 to 9"
    ]  # The end of `a` is not enough.


def test_behind_a_blocked_head(explain, run):
    objects = [FLAVOR, *queue(queueingStrategy="StrictFIFO"), workload("big", 9), workload("w", second=1)]
    assert changes(explain("w", *objects)) == [
        "raise the nominalQuota of main: cpu in default from 4 to 10",
        "raise its priority from 0 to 1",
        "set the queueingStrategy of main to BestEffortFIFO",
    ]
    assert "nothing passes default/big, which can never run" in run("explain", "w", objects).stdout


def test_a_borrowing_limit(explain):
    answer = explain("w", FLAVOR, *queue(cohortName="c", borrowing=1), *queue("idle", cohortName="c"), workload("w", 7))
    assert answer["verdict"] == "never"
    assert "raise the borrowingLimit of main: cpu in default from 1 to 3" in changes(answer)


def test_borrowers(explain):
    queues = [item for name in ("main", "greedy", "modest") for item in queue(name, cohortName="c")]
    running = [workload("g", 8, "greedy", running=True), workload("m", 4, "modest", running=True)]
    answer = explain("w", FLAVOR, *queues, *running, workload("w", 2))
    assert [group["protection"] for group in answer["holders"]] == [
        "borrowed, but reclaimWithinCohort of main is Never",
        "may not be preempted, as modest is within its own quota",
    ]
    assert {"kind": "other", "change": "set reclaimWithinCohort of main to Any", "evicts": ["default/g"]} in answer[
        "remedies"
    ]


def test_the_rule_that_is_blamed_is_the_schedulers(explain):
    """Within its parent's quota, a queue reclaims even though it borrows, whatever its borrowWithinCohort."""
    objects = [FLAVOR, manifest("Cohort", "inner", {"parentName": "root"}), *queue("far", 0, cohortName="root")]
    objects += queue(cpu=0, cohortName="inner", preemption={"reclaimWithinCohort": "LowerPriority"})
    objects += queue("idle", 8, cohortName="inner")
    objects += [workload(name, 4, "far", priority, running=True) for name, priority in (("low", 0), ("high", 9))]
    answer = explain("w", *objects, workload("w", 8, priority=5))
    assert {group["workloads"][0]: group["protection"] for group in answer["holders"]} == {
        "default/low": "could be preempted, but that would not make enough room",
        "default/high": "borrowed, but this workload's priority is not higher",
    }


def test_hopeless_changes_and_smaller_sizes_need_no_fork(explain, monkeypatch):
    forks, fork = [], Scheduler.fork
    monkeypatch.setattr(Scheduler, "fork", lambda scheduler: forks.append(1) or fork(scheduler))
    running = [workload(f"r{index}", 10, priority=index, running=True) for index in range(40)]
    answer = explain("w", FLAVOR, *queue(cpu=450, preemption=WITHIN), *running, workload("w", 205))
    assert changes(answer) == [
        "raise the nominalQuota of main: cpu in default from 450 to 605",
        "raise its priority from 0 to 16",
        "ask for 50 pods instead of 205",
        "wait for the 16 holders that have run longest to end",
    ]
    assert len(forks) <= 2 * 5  # The fixture asks twice: once for each remedy, and once to see that less quota fails.


def gang(pods, level):
    return job("w", pods, pod_template=template(annotations={f"{KUEUE}/podset-required-topology": level}))


TAINTED = manifest("ResourceFlavor", "default", {"nodeTaints": [{"key": "spot", "effect": "NoSchedule"}]})


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        (
            [*racks(), *queue(cpu=8), gang(6, "rack")],
            ["ask for 4 pods instead of 6", "require one block instead of one rack"],
        ),
        ([*racks(), *queue(), gang(1, "racks")], ["ask for the level rack instead of racks"]),
        ([TAINTED, *queue(), job("w")], ["tolerate the taint spot:NoSchedule"]),
        (
            [FLAVOR, *queue(), job("w", 2, pod_template=template({"memory": "1Gi"}))],
            ["give main a quota of 2Gi memory"],
        ),
        ([FLAVOR, *queue(), job("w", queue="mian")], ["submit it to the queue main"]),
        ([*queue(), job("w")], ["create the ResourceFlavor default"]),
        ([TAINTED, *queue(), job("w", labels={f"{KUEUE}/priority-class": "none"})], []),
    ],
)
def test_what_can_never_run(explain, objects, expected):
    answer = explain("w", *objects)
    assert (answer["verdict"], changes(answer)) == ("never", expected)


def test_a_shortage_does_not_hide_the_lasting_obstacle(explain):
    both = workload("w")
    both["spec"]["podSets"].append({"name": "second", "template": template({"memory": 1})})
    answer = explain("w", FLAVOR, *queue(), workload("a", 4, running=True), both)
    assert (answer["verdict"], [item["kind"] for item in answer["obstacles"]]) == ("never", ["resource-not-covered"])


def test_other_verdicts(explain):
    objects = [
        FLAVOR,
        *queue(preemption=WITHIN),
        workload("done", conditions=["Finished"]),
        workload("new", 3, priority=1),
    ]
    objects += [workload("old", 3, running=True), workload("safe", priority=5, running=True)]
    answers = {name: explain(name, *objects) for name in ("done", "new", "old", "safe")}
    assert [answer["verdict"] for answer in answers.values()] == ["finished", "would-start", "waiting", "running"]
    assert (answers["new"]["preempts"], answers["old"]["preemptedBy"]) == (["default/old"], "default/new")


def test_ways_to_name_a_workload(run):
    owned = workload("job-train-1a2b3", ownerReferences=[{"kind": "Job", "name": "train"}])
    objects = [owned, job(None, generateName="run-"), job("twin", namespace="a"), job("twin", namespace="b")]
    for words, key in [
        (["train"], "default/job-train-1a2b3"),
        (["run-"], "default/run-1"),
        (["a/twin"], "a/twin"),
        (["twin", "-n", "b"], "b/twin"),
    ]:
        assert json.loads(run("explain", *words, objects, "--json").stdout)["workload"] == key
    assert "name one of a/twin, b/twin" in run("explain", "twin", objects, exit_code=2).stderr
    assert "did you mean 'train'" in run("explain", "trian", objects, exit_code=2).stderr


def test_the_manual_shows_real_output(run):
    assert run("explain", "finetune", ROOT / "examples/lab/cluster").stdout in (ROOT / "docs/explain.md").read_text()


def test_two_obstacles_get_a_combination_without_idle_parts(explain, run):
    tainted = manifest("ResourceFlavor", "default", {"nodeTaints": [{"key": "spot", "effect": "NoSchedule"}]})
    objects = [tainted, *queue(queueingStrategy="StrictFIFO", stopPolicy="Hold"), workload("w", 6)]
    (remedy,) = explain("w", *objects)["remedies"]
    assert remedy["kind"] == "combination"
    assert remedy["change"].split("; and ") == [
        "set the stopPolicy of main to None",
        "tolerate the taint spot:NoSchedule",
        "raise the nominalQuota of main: cpu in default from 4 to 6",
    ]
    assert "No single change would admit it" in run("explain", "w", objects).stdout


def test_a_pod_larger_than_every_node(explain):
    answer = explain("w", *racks(), *queue(cpu=8), job("w", pod_template=template({"cpu": 3})))
    assert changes(answer) == ["ask for 2 cpu a pod, as the largest node has, instead of 3"]


@pytest.mark.parametrize("name", ["job/w", "job.batch/w", "workloads/w"])
def test_names_as_kubectl_spells_them(run, name):
    assert "default/w would start now" in run("explain", name, [FLAVOR, *queue(), job("w")]).stdout


def test_the_name_after_the_file(run):
    assert "it goes first" in run("explain", [FLAVOR, *queue(), job("w")], "w", exit_code=2).stderr


def test_a_job_without_a_queue(run):
    error = run("explain", "w", [FLAVOR, *queue(), job("w", queue=None)], exit_code=2).stderr
    assert "Kueue leaves the Job default/w alone" in error
