import json
import warnings
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from shunter import (
    CheckRule,
    ClusterQueue,
    Config,
    InvalidInputError,
    LocalQueue,
    PodsReady,
    Scheduler,
    ShunterWarning,
    TimeLimit,
    UsageSharing,
    Workload,
    WorkloadStatus,
)
from shunter.model.codec import decode, encode

HOUR = timedelta(hours=1)
JOB = Workload("job", "team", {"gpu": 1}, max_runtime=HOUR, time_limit=HOUR, payload=bytearray(b"\xff\0run"))


def test_shorthands_become_normal_forms():
    assert (JOB.max_runtime, JOB.time_limit, JOB.payload) == (3600, TimeLimit(3600), b"\xff\0run")
    assert ClusterQueue("q", checks=["a", CheckRule("b", ["x"])]).checks == (CheckRule("a"), CheckRule("b", ("x",)))
    assert PodsReady(HOUR, timedelta(0)) == PodsReady(3600, 0)
    assert LocalQueue("q", "team", sampled_at=datetime(1970, 1, 2, tzinfo=UTC)).sampled_at == 86400


@pytest.mark.parametrize(
    "thing",
    [
        JOB,
        replace(JOB, status=WorkloadStatus(checks={"a": "Retry"}, node_selectors={"main": {"a": "b"}}, ready=False)),
        ClusterQueue("q", checks=[CheckRule("b", ["x"], True)], usage_based=True),
        LocalQueue("q", "team", weight="500m", consumed={"cpu": 1.5}, sampled_at=4),
        Config(controllers=True, pods_ready=PodsReady(), usage_sharing=UsageSharing(HOUR, 60, {"memory": 1e-12})),
    ],
)
def test_they_survive_json(thing):
    assert decode(type(thing), json.loads(json.dumps(encode(thing)))) == thing


def test_a_snapshot_keeps_the_time_limit_and_payload():
    scheduler = Scheduler()
    scheduler.submit(JOB)
    assert Scheduler.restore(scheduler.snapshot()).workload("job") == JOB


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: replace(JOB, time_limit=0), "Workload 'job': time_limit: must be above zero"),
        (lambda: replace(JOB, time_limit=datetime(2026, 1, 1)), "expected a length of time"),
        (lambda: replace(JOB, payload="run"), "payload: expected bytes, got 'run'"),
        (lambda: replace(JOB, payload=bytes(2**20 + 1)), "1,048,577 bytes are more than"),
        (lambda: replace(JOB, status=WorkloadStatus(node_selectors={"x": {}})), "node selectors name 'x'"),
        (lambda: ClusterQueue("q", checks=["a", CheckRule("a")]), "checks: 'a' appears twice"),
        (lambda: PodsReady(backoff_base=-1), "backoff_base: -1 seconds is negative"),
        (lambda: UsageSharing(1, weights={"gpu": float("nan")}), "'gpu': expected a finite number"),
        (lambda: WorkloadStatus(reserved=True), "reserved: needs a queue"),
    ],
)
def test_errors(make, message):
    with pytest.raises(InvalidInputError, match=message):
        make()


def test_the_wait_for_pods_that_is_in_force():
    assert Config().readiness is None
    assert Config(controllers=True).readiness == PodsReady()
    assert Config(pods_ready=PodsReady(5)).readiness == PodsReady(5)
    assert Config(controllers=True, feature_gates={"DisableWaitForPodsReady": True}).readiness is None


def test_an_improvement_without_its_prerequisite_is_warned_about_once():
    with pytest.warns(ShunterWarning, match="'start-as-claimed' has no effect without 'hold-for-preemptor'"):
        config = Config(improvements=["start-as-claimed"])
    with warnings.catch_warnings(action="error"):
        scheduler = Scheduler(replace(config, ignore_undeclared=True))
        assert Scheduler.restore(scheduler.fork().snapshot()).config.improvements == ("start-as-claimed",)
        Config(improvements="all")
