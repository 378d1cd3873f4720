"""Plans with admission checks, timers and usage."""

import json

import pytest
from manifest_builders import FLAVOR, KUEUE, job, manifest, queue, workload

CONFIGURATION = {"apiVersion": f"config.{KUEUE}/v1beta2", "kind": "Configuration"}
BUDGET = manifest("AdmissionCheck", "budget", {"controllerName": "example.com/budget"})
CHECKS = {"admissionChecksStrategy": {"admissionChecks": [{"name": "budget"}]}}
CHECKED = [FLAVOR, BUDGET, *queue(**CHECKS)]
OWNED = {"ownerReferences": [{"kind": "Job", "name": "j"}]}


@pytest.fixture
def plan(run):
    return lambda *arguments: json.loads(run("plan", *arguments, "--json").stdout)


@pytest.fixture
def explain(run):
    return lambda *arguments: json.loads(run("explain", *arguments, "--json").stdout)


def reserved(name, state):
    result = workload(name, 4, running=True)
    result["status"]["admissionChecks"] = [{"name": "budget", "state": state}]
    return result


def starting(name, count=4):
    """It is admitted, and its pods are not ready."""
    result = workload(name, count, running=True, conditions=["Admitted"], **OWNED)
    result["status"]["conditions"].append({"type": "PodsReady", "status": "False", "reason": "WaitForStart"})
    return result


def test_a_check_keeps_a_workload_from_starting(plan, explain, run):
    objects = [*CHECKED, job("a", 4), job("b", 2)]
    result = plan(objects)
    assert (result["admitted"], list(result["reserved"]), list(result["pending"])) == ({}, ["default/a"], ["default/b"])
    assert "wait for admission checks (1)" in run("plan", objects).stdout
    answer = explain("a", objects)
    assert (answer["verdict"], answer["pending"]["reason"]) == ("reserved", "awaiting-checks")
    assert "from 4 to 6" in explain("b", objects)["remedies"][0]["change"]


@pytest.mark.parametrize(
    ("state", "member", "expected"),
    [
        ("Pending", "evicted", []),
        ("Ready", "admitted", ["default/a"]),
        ("Retry", "evicted", ["default/a"]),
        ("Rejected", "deactivated", ["default/a"]),
    ],
)
def test_the_answer_in_a_dump_takes_effect(plan, state, member, expected):
    assert list(plan([*CHECKED, reserved("a", state)])[member]) == expected


def test_changes_reach_a_reservation_that_the_plan_made(plan):
    cluster = [*CHECKED, job("a")]
    assert list(plan(cluster, "--with", queue())["admitted"]) == ["default/a"]
    held = plan(cluster, "--with", queue(stopPolicy="Hold", **CHECKS))
    assert (held["unreserved"], held["evicted"]) == ({"default/a": "ClusterQueueStopped"}, {})


def test_a_missing_check_is_named(explain):
    answer = explain("a", [FLAVOR, *queue(**CHECKS), job("a")])
    assert "AdmissionCheck 'budget' is not in the files" in answer["warnings"][0]
    assert [remedy["change"] for remedy in answer["remedies"]] == ["create the AdmissionCheck budget"]


def test_timers_fire_only_as_far_as_asked(plan):
    objects = [FLAVOR, *queue(), starting("stuck"), job("next", 4)]
    assert plan(objects)["evicted"] == plan(objects, "--at", "+29m")["evicted"] == {}
    result = plan(objects, "--at", "2026-01-01T00:30:10Z")
    assert (result["evicted"], list(result["admitted"])) == ({"default/stuck": "PodsReadyTimeout"}, ["default/next"])
    assert result["pending"]["default/stuck"]["message"].endswith("until 2026-01-01T00:31:00Z")
    assert list(plan(objects, "--at", "+900h")["evicted"]) == ["default/stuck"]  # What a plan starts becomes ready.


def test_waiting_out_a_backoff_is_a_remedy(explain):
    answer = explain("stuck", [FLAVOR, *queue(), starting("stuck")], "--at", "+30m")
    assert [remedy["change"] for remedy in answer["remedies"]] == ["wait until 2026-01-01T00:31:00Z"]


def test_a_time_limit_counts_from_the_planned_start(plan):
    objects = [FLAVOR, *queue(), job("a", 4, labels={f"{KUEUE}/max-exec-time-seconds": "60"}), job("b", 4)]
    result = plan(objects, "--at", "+2m")
    assert result["deactivated"] == {"default/a": "MaximumExecutionTimeExceeded"}
    assert list(result["admitted"]) == ["default/b"]


def test_a_dump_that_tells_nothing_of_pods_loses_no_job(plan):
    silent = workload("a", running=True, conditions=["Admitted"], **OWNED)
    assert plan([FLAVOR, *queue(), silent], "--at", "+2h")["evicted"] == {}
    late = [FLAVOR, *queue(), starting("slow"), job("j2", creationTimestamp="2026-01-01T01:00:00Z")]
    assert "outlasted the default waitForPodsReady" in plan(late)["warnings"][0]
    assert list(plan([CONFIGURATION, *late])["evicted"]) == ["default/slow"]


def test_blocking_waits_only_for_the_pods_of_the_dump(plan, explain):
    cluster = [CONFIGURATION | {"waitForPodsReady": {"blockAdmission": True}}, FLAVOR, *queue(), job("a"), job("b")]
    assert list(plan(cluster)["admitted"]) == ["default/a", "default/b"]
    answer = explain("a", [*cluster, starting("slow", 1)])
    assert answer["pending"]["reason"] == "awaiting-ready-pods"
    assert answer["remedies"][0]["change"] == "wait for the pods of default/slow to be ready"


def test_past_usage_decides_who_goes_first(plan):
    def local(name, cpu):
        usage = {"consumedResources": {"cpu": cpu}, "lastUpdate": "2026-01-01T00:00:00Z"}
        status = {"fairSharing": {"admissionFairSharingStatus": usage}}
        return manifest("LocalQueue", name, {"clusterQueue": "main"}, status=status)

    sharing = CONFIGURATION | {"admissionFairSharing": {"usageHalfLifeTime": "1h"}}
    shared = queue(admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"})
    objects = [
        sharing,
        FLAVOR,
        *shared,
        local("heavy", 9),
        local("light", 1),
        job("h", 4, "heavy"),
        job("l", 4, "light"),
    ]
    assert list(plan(objects)["admitted"]) == list(plan(objects, "--at", "2126-01-01")["admitted"]) == ["default/l"]
