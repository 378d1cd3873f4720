"""What `explain` tells of Kueue's own records."""

import json
import re
from types import SimpleNamespace

import pytest
from manifest_builders import manifest
from recorded_builders import checked, cluster, condition, running, waiting

from shunter.kube.values import timestamp
from shunter.model.wording import span
from shunter.plan.times import moment


@pytest.fixture(autouse=True)
def five_minutes_later(monkeypatch):
    monkeypatch.setattr("shunter.cli.explain.time", SimpleNamespace(time=lambda: timestamp("2026-01-01T00:05:00Z")))


def test_the_reason_and_its_age(run):
    text = run("explain", "b", cluster(running("a", 4), waiting("b"))).stdout
    assert "QuotaReserved is False (WaitingForQuota), 5m ago: insufficient unused quota" in text


def test_a_workload_that_only_holds_quota_is_not_running(run):
    check = manifest("AdmissionCheck", "budget", {"controllerName": "example.com/finance"})
    items = cluster(
        check, checked("a"), waiting("b"), admissionChecksStrategy={"admissionChecks": [{"name": "budget"}]}
    )
    assert run("explain", "b", items).stdout.startswith("default/b would get quota now, but could not start yet.")
    text = run("explain", "a", items).stdout
    assert text.startswith("default/a holds quota, but may not start yet.")
    assert "admission check budget is Pending, 5m ago: ask finance" in text
    slow = running("a", 1, condition("Admitted", True), condition("PodsReady", False, "WaitForStart"))
    assert "not all its pods are ready" in run("explain", "a", cluster(slow)).stdout


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("DeactivatedDueToRequeuingLimitExceeded", "its pods failed to become ready too many times"),
        ("DeactivatedDueToSomethingNew", "SomethingNew"),
        ("Deactivated", "someone set its spec.active to false"),
    ],
)
def test_why_it_was_deactivated(run, reason, words):
    item = waiting("a", reason="Deactivated")
    item["spec"]["active"] = False
    item["status"]["conditions"].append(condition("Evicted", True, reason))
    assert f"deactivated, 5m ago, as {words}" in run("explain", "a", cluster(item)).stdout


def test_when_a_backoff_ends(run):
    item = waiting("a")
    item["status"]["requeueState"] = {"count": 2, "requeueAt": "2026-01-01T01:10:00Z"}
    text = run("explain", "a", cluster(item)).stdout
    assert "its backoff ends at 2026-01-01T01:10:00Z, in 1h5m, after 2 timeouts" in text
    assert not re.search(r"\d{9}", text)
    answer = json.loads(run("explain", "a", cluster(item), "--json").stdout)
    assert answer["recorded"]["backoffEnds"] == "2026-01-01T01:10:00Z"


@pytest.mark.parametrize(
    ("at", "starts"),
    [("+1h", False), ("+1h 11m", True), ("+1d", True), ("2026-01-01 01:09", False), ("2026-01-01T02:11+01:00", True)],
)
def test_time_passes_up_to_the_given_moment(run, at, starts):
    item = waiting("a")
    item["status"]["requeueState"] = {"requeueAt": "2026-01-01T01:10:00Z"}
    assert bool(json.loads(run("plan", cluster(item), "--at", at, "--json").stdout)["admitted"]) == starts
    assert ("would start" in run("explain", "a", cluster(item), "--at", at).stdout) == starts


def test_times_in_words():
    assert [span(seconds) for seconds in (0, 59.9, 3600, 3659, 90_061)] == ["0s", "59s", "1h", "1h", "1d1h"]
    assert moment(1e300) == "9999-12-31T00:00:00Z"
