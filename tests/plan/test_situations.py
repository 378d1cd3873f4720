"""What a real control plane did, in the recorded situations that no command can ask about."""

import gzip
import json
import re
from functools import cache

import pytest

from shunter import Scheduler, from_manifest
from shunter.kube.cluster_files import assemble
from shunter.kube.documents import parse_documents
from shunter.kube.values import timestamp
from shunter.plan.settling import settle

STATES = {"running": "admitted", "reserved": "reserved"}


@cache
def situations(shared):
    with gzip.open(shared / "clusters/situations.jsonl.gz") as lines:
        return {case["id"]: case for case in map(json.loads, lines)}


def start(case):
    """A scheduler in the state before, and the time then."""
    names = [name for name in ("before.json", "config.yaml", "admissionchecks.json") if name in case["files"]]
    cluster = assemble([document for name in names for document in parse_documents(case["files"][name], name)])
    scheduler = Scheduler(cluster.config)
    for item in (*cluster.objects, *cluster.workloads):
        scheduler.apply(item)
    assert not settle(scheduler, cluster.latest_time).moved
    return scheduler, cluster.latest_time


def assert_as_recorded(case, scheduler, evicted):
    found = {"admitted": [], "reserved": [], "waiting": [], "evicted": sorted(evicted)}
    for key in sorted(scheduler.keys()):
        found[STATES.get(scheduler.state(key), "waiting")].append(key)
    assert found == case["expected"]
    scheduler.check_invariants()


@pytest.mark.parametrize("name", ["check-retry", "check-retry-delayed", "check-rejected"])
def test_a_check_refuses(shared, name):
    case = situations(shared)[name]
    scheduler, _ = start(case)
    timeline = json.loads(case["files"]["timeline.json"])
    (action,) = [event for event in timeline if "action" in event]
    key, state, delay = re.fullmatch(r"check of (\S+) set to (\w+)\D*(\d*).*", action["action"]).groups()
    now = timestamp(action["at"])
    scheduler.report_check(key, "approval", state, now, retry_after=int(delay) if delay else None)
    eviction = next(event for event in timeline if event.get("workload") == key and event["state"] == "waiting")
    if delay:
        assert not settle(scheduler, now, until=timestamp(eviction["at"]) - 1).evicted
        now = timestamp(eviction["at"])
    assert_as_recorded(case, scheduler, settle(scheduler, now).evicted)
    assert scheduler.workload(key).active == eviction["active"]


@pytest.mark.parametrize("name", ["check-ready", "check-delayed-topology-ready"])
def test_a_check_agrees(shared, name):
    case = situations(shared)[name]
    scheduler, now = start(case)
    for raw, _ in parse_documents(case["files"].get("change.yaml", ""), "change.yaml"):
        scheduler.apply(from_manifest(raw))
    (key,) = case["expected"]["admitted"]
    (check,) = scheduler.workload_status(key).checks
    scheduler.report_check(key, check, "Ready", now + 1)
    assert_as_recorded(case, scheduler, settle(scheduler, now + 1).evicted)
    after = [item for item in json.loads(case["files"]["after.json"])["items"] if item["kind"] == "Workload"]
    (recorded,) = [workload for workload in map(from_manifest, after) if workload.key == key]
    assert scheduler.admission(key).pod_sets[0].domains == recorded.status.assignments[0].domains


def test_a_job_that_never_comes_up_backs_off_and_is_given_up(shared):
    case = situations(shared)["pods-ready-timeout"]
    scheduler, now = start(case)
    timeline = json.loads(case["files"]["timeline.json"])
    (stuck,), (other,) = case["expected"]["evicted"], case["expected"]["admitted"]
    recorded = {timestamp(event["at"]): event["state"] for event in timeline if event.get("workload") == stuck}
    (finished,) = {timestamp(event["at"]) for event in timeline if "action" in event}
    state = "admitted"
    for second in range(int(now) + 1, int(max(recorded)) + 1):
        if second == finished:
            scheduler.finish(other)
        for eviction in scheduler.settle(second).evicted:
            scheduler.release(eviction.key)
        scheduler.settle(second)
        state = recorded.get(second, state)
        assert STATES.get(scheduler.state(stuck), "waiting") == state, second - now
    assert scheduler.workload_status(stuck).deactivated == "RequeuingLimitExceeded"
