import io
import json
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from manifest_builders import FLAVOR, queue, workload
from typer.testing import CliRunner

from shunter import (
    AdmissionCheck,
    ClusterQueue,
    Config,
    InvalidInputError,
    Namespace,
    Node,
    PodSet,
    PodsReady,
    Preemption,
    Recorder,
    Replayer,
    ResourceFlavor,
    Scheduler,
    ShunterWarning,
    Topology,
    UnknownKeyError,
    Workload,
)
from shunter.cli import app

SETUP = [{"op": "apply", "object": item} for item in (FLAVOR, *queue(), workload("a", 3), workload("b", 3, second=1))]
CYCLE = {"op": "cycle", "at": "2026-01-01T01:00:00Z"}


def replay(path):
    return CliRunner().invoke(app, ["replay", str(path)], catch_exceptions=False)


def write(path, events):
    path.write_text("".join(json.dumps(event) + "\r\n\r\n" for event in events), "utf-8-sig")
    return path


def test_events():
    replayer = Replayer()
    assert [replayer.feed(event) for event in SETUP] == [None] * 5
    assert replayer.feed(CYCLE | {"failAdmissions": True})["admitted"] == {}
    assert list(replayer.feed(CYCLE)["admitted"]) == ["default/a"]
    replayer.feed({"op": "cycle"})
    assert replayer.feed({"op": "pending"}) == {"active": [], "inadmissible": ["default/b"]}
    for _ in range(2):
        replayer.feed({"op": "finish", "workload": "default/a"})
    assert list(replayer.feed({"op": "cycle"})["admitted"]) == ["default/b"]
    assert replayer.scheduler.admission("default/b").at == 1767229200


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ([], "event: expected a mapping"),
        ({"op": "cycel"}, "did you mean 'cycle'"),
        ({"op": "finish"}, "workload: is missing"),
        ({"op": "cycle", "at": float("nan")}, "at: expected a finite"),
        ({"op": "configure", "version": 3}, "newer than this release"),
        ({"op": "configure", "snapshot": "?"}, "not Base64"),
    ],
)
def test_bad_events(event, message):
    with pytest.raises(InvalidInputError, match=message):
        Replayer().feed(event)


def test_a_misspelt_field_is_named():
    with pytest.warns(ShunterWarning, match="did you mean 'failEvictions'"):
        Replayer().feed({"op": "cycle", "failEviction": True})


def test_the_command_prints_results_and_compares_them(tmp_path):
    result = replay(write(tmp_path / "log", [*SETUP, CYCLE, {"op": "pending", "expect": {"active": ["default/b"]}}]))
    assert result.exit_code == 0
    assert list(json.loads(result.stdout.splitlines()[0])["admitted"]) == ["default/a"]
    result = replay(write(tmp_path / "log", [{"events": [*SETUP, CYCLE | {"expect": {}}]}]))
    assert (result.exit_code, "line 1, event 6: expected {}" in result.stderr) == (1, True)
    result = replay(write(tmp_path / "log", [CYCLE, {"op": "apply"}]))
    assert (result.exit_code, "log, line 3: object: is missing" in result.stderr) == (2, True)


def use_every_call(scheduler):
    scheduler.apply(Topology("hall", ["kubernetes.io/hostname"]))
    scheduler.apply(ResourceFlavor("gpus", topology="hall"))
    for name in "abc":
        scheduler.apply(Node(name, {"cpu": "2500m", "pods": 9}, {"kubernetes.io/hostname": name}))
    scheduler.apply(ClusterQueue("q", {"gpus": {"cpu": 5}}, preemption=Preemption(within_queue="LowerPriority")))
    scheduler.apply(Namespace("idle"))
    scheduler.remove(Namespace, "idle")
    for key in ("low", "high", "gone"):
        scheduler.submit(Workload(key, "q", PodSet({"cpu": 1.25}, 3)))
    scheduler.delete("gone")
    scheduler.cycle(np.float32(1))
    scheduler.admission_failed("low")
    scheduler.settle(2)
    scheduler.update("high", priority=np.int64(5))
    scheduler.settle(3, max_cycles=1)
    scheduler.eviction_failed("low")
    scheduler.settle(4)
    scheduler.release("low")
    scheduler.settle(5)
    scheduler.resize("high", 4)
    scheduler.settle(6)
    scheduler.fail_node("a")
    scheduler.settle(7)
    scheduler.reclaim("high", 1)
    scheduler.evict("high", not_before=20)
    scheduler.release("high")
    scheduler.settle(8)
    scheduler.finish("low")
    with pytest.raises(UnknownKeyError):
        scheduler.release("low")
    scheduler.settle(20)


def test_a_recording_replays_to_the_same_state(tmp_path):
    with Recorder(tmp_path / "log", {"fairSharing": {}}) as recorder:
        use_every_call(recorder)
    plain, replayer = Scheduler({"fairSharing": {}}), Replayer()
    use_every_call(plain)
    for line in (tmp_path / "log").read_text().splitlines():
        replayer.feed(json.loads(line))
    assert plain.keys("running") == ["high"]
    assert replayer.scheduler.snapshot() == recorder.snapshot() == plain.snapshot()
    assert replay(tmp_path / "log").exit_code == 0


def test_a_recording_of_checks_and_timers_replays(tmp_path):
    with Recorder(tmp_path / "log", Config(pods_ready=PodsReady(10, backoff_base=5))) as recorder:
        recorder.apply(AdmissionCheck("budget"))
        recorder.apply(ClusterQueue("q", {"gpu": 2}, checks=["budget"]))
        for key in "ab":
            recorder.submit(Workload(key, "q", {"gpu": 1}, time_limit=timedelta(seconds=30), payload=b"\xff"))
        recorder.settle(0)
        recorder.report_check("a", "budget", "Ready", 1, node_selectors={"main": {"pool": "new"}})
        recorder.report_check("b", "budget", "Retry", 1, retry_after=timedelta(seconds=3))
        recorder.report_ready("a", 2)
        recorder.settle(4)
        recorder.release("b", 5)
        assert recorder.settle(31).deactivated == {"a": "MaximumExecutionTimeExceeded"}
        recorder.finish("a", now=32)
    replayer = Replayer()
    for line in (tmp_path / "log").read_text().splitlines():
        replayer.feed(json.loads(line))
    assert replayer.scheduler.snapshot() == recorder.snapshot()
    assert replay(tmp_path / "log").exit_code == 0


def test_a_recording_of_bulk_calls_replays():
    log, like = io.StringIO(), Workload("like", "q", {"gpu": 1})
    recorder = Recorder(log)
    recorder.apply(ClusterQueue("q", {"gpu": 3}))
    recorder.submit_many(Workload(key, "q", {"gpu": 1}) for key in "ab")
    recorder.submit_columns(like, iter("cd"), priorities=np.array([1, 2]), created=np.array([np.nan, 4]))
    assert recorder.settle(5).admitted_keys == ["d", "c", "a"]
    recorder.finish_many(iter("ad"), now=6)
    with pytest.raises(UnknownKeyError):
        recorder.finish_many(["b", "a"])
    replayer = Replayer()
    for line in log.getvalue().splitlines():
        replayer.feed(json.loads(line, parse_constant=pytest.fail))
    assert replayer.scheduler.keys() == ["b", "c"]
    assert replayer.scheduler.snapshot() == recorder.snapshot()


def test_a_recording_of_moves_and_a_failed_device_replays(tmp_path):
    with Recorder(tmp_path / "log", Config(devices=["gpu"])) as recorder:
        recorder.apply(Topology("hall", ["kubernetes.io/hostname"]))
        recorder.apply(ResourceFlavor("gpus", topology="hall"))
        recorder.apply(ClusterQueue("q", {"gpus": {"gpu": 4}}))
        for name in "ab":
            recorder.apply(Node(name, {"gpu": 2, "pods": 9}, {"kubernetes.io/hostname": name}))
        for key, gpus in (("x", 1), ("y", 1), ("z", 1), ("big", 2)):
            recorder.submit(Workload(key, "q", {"gpu": gpus}))
        recorder.settle(0)
        recorder.finish("y")
        (moved,) = recorder.carry_out("big", recorder.make_room("big")).evicted
        recorder.release(moved.key)
        assert "big" in recorder.settle(1).admitted_keys
        recorder.fail_device("a", "gpu", np.int64(0))
        assert recorder.settle(2).evicted
    assert replay(tmp_path / "log").exit_code == 0


def test_the_clock_of_version_1_may_go_back():
    replayer = configured(version=1)
    for event in [CYCLE, *SETUP, {"op": "cycle", "at": 5}]:
        replayer.feed(event)
    assert replayer.scheduler.admission("default/a").at == 5


def test_a_recording_can_start_from_a_running_scheduler(tmp_path):
    scheduler = Scheduler()
    scheduler.apply(ClusterQueue("q", {"gpu": 1}))
    scheduler.submit(Workload("a", "q", {"gpu": 1}))
    with Recorder(tmp_path / "log", snapshot=scheduler.snapshot()) as recorder:
        recorder.fork().finish("a")
        recorder.cycle(0)
    result = replay(tmp_path / "log")
    assert (result.exit_code, list(json.loads(result.stdout)["admitted"])) == (0, ["a"])


def test_a_version_1_log_still_replays():
    result = replay(Path(__file__).with_name("version_1.jsonl"))
    assert (result.exit_code, len(result.stdout.splitlines())) == (0, 10)


def configured(**event):
    replayer = Replayer()
    replayer.feed({"op": "configure", **event})
    return replayer


def test_controllers_run_where_there_is_no_version():
    events = [{}, {"native": {}}, {"config": {"controllers": False}}, {"version": 1}, {"version": 2, "config": {}}]
    assert [configured(**event).scheduler.config.controllers for event in events] == [True, True, False, False, False]


def test_version_1_knows_nothing_of_what_came_later():
    with pytest.warns(ShunterWarning, match="admissionFairSharing is ignored"):
        replayer = configured(version=1, config={"improvements": "all", "admissionFairSharing": {}})
    assert (len(replayer.scheduler.config.improvements), replayer.scheduler.config.usage_sharing) == (12, None)
    for event in [*SETUP, CYCLE, CYCLE]:
        replayer.feed(event)
    checked = queue(admissionChecksStrategy={"admissionChecks": [{"name": "a"}]}, fairSharing={})[0]
    with pytest.warns(ShunterWarning, match="admission checks"):
        replayer.feed({"op": "apply", "object": checked})
    assert replayer.feed({"op": "pending"}) == {"active": [], "inadmissible": ["default/b"]}


def test_a_failing_log_loses_no_decisions():
    log = io.StringIO()
    recorder = Recorder(log)
    recorder.apply(ClusterQueue("q", {"gpu": 1}))
    recorder.submit(Workload("a", "q", {"gpu": 1}))
    log.close()
    with pytest.warns(ShunterWarning, match="recording has stopped"):
        assert [admission.key for admission in recorder.cycle(0).admitted] == ["a"]
