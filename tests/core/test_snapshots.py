"""Snapshots, files and forks."""

import hashlib
import os
import signal
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from clusters import job, keys_of, scheduler_with, start, usage_of, victims_of
from snapshot_samples import busy_scheduler

from shunter import ClusterQueue, InvalidInputError, LimitRange, LocalQueue, PodSet, Preemption, Scheduler, Workload

VERSION_1 = Path(__file__).parent / "data" / "snapshot-v1.bin"
HEADER = struct.Struct(">8sIQ32s")


def small():
    scheduler = start(scheduler_with(ClusterQueue("q", {"gpu": 4})), job("runs", "q", 3))
    scheduler.submit(job("waits", "q", 2))
    return scheduler


def run_python(code, *arguments):
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)


@pytest.mark.parametrize(
    "opened",
    [
        pytest.param(busy_scheduler, id="original"),
        pytest.param(lambda: busy_scheduler().fork(), id="fork"),
        pytest.param(lambda: Scheduler.restore(busy_scheduler().snapshot()), id="restored"),
        pytest.param(lambda: Scheduler.load(VERSION_1), id="version 1"),
    ],
)
def test_every_kind_of_state_carries_on(opened):
    scheduler = opened()
    scheduler.check_invariants()
    assert scheduler.keys("stopping") == ["low-1", "low-2"]
    assert scheduler.next_deadline() == 500
    assert scheduler.queue_status("contested").preemptions_total == {"InClusterQueue": 2}
    assert scheduler.admission("gang").domains == {"f-r0-n0": 1, "f-r0-n1": 1}

    scheduler.submit(job("big-3", "full", 3))
    assert scheduler.state("big-3") == "parked", "its class is known not to fit"
    scheduler.submit(job("later", "contested", 2, priority=9))
    assert scheduler.pending("contested") == ["urgent", "later"], "the preemptor is sticky"

    scheduler.release("low-1")
    scheduler.submit(job("opportunist", "neighbour", 2))
    decisions = scheduler.cycle(101)
    assert {each.key: each.flavors for each in decisions.admitted} == {"searcher": {"gpu": "second"}}
    assert scheduler.explain("opportunist").code == "reserved", "the freed room is claimed"

    scheduler.eviction_failed("low-2")
    assert victims_of(scheduler.cycle(102)) == {"low-2": ("urgent", "InClusterQueue")}
    scheduler.release("low-2")
    assert keys_of(scheduler.cycle(103).admitted) == ["urgent"]

    scheduler.admission_failed("slice-2")
    assert scheduler.state("slice-1") == "running"
    scheduler.delete("slice-2")

    scheduler.fail_node("f-r0-n1")
    assert scheduler.cycle(104).admitted[0].domains == {"f-r0-n0": 1, "f-r0-n2": 1}
    assert "ml/napper" not in keys_of(scheduler.settle(499).admitted)
    assert keys_of(scheduler.settle(500).admitted) == ["ml/napper"]
    scheduler.check_invariants()


def test_a_restored_scheduler_gives_the_same_bytes():
    data = busy_scheduler().snapshot()
    assert Scheduler.restore(data).snapshot() == data
    assert Scheduler.restore(bytearray(data)).snapshot() == Scheduler.restore(memoryview(data)).snapshot() == data


def test_a_snapshot_cut_anywhere_is_refused_as_truncated():
    data = small().snapshot()
    for length in range(len(data)):
        with pytest.raises(InvalidInputError, match="truncated"):
            Scheduler.restore(data[:length])


def test_a_snapshot_with_any_byte_changed_or_added_is_refused():
    data = small().snapshot()
    for at in range(len(data)):
        with pytest.raises(InvalidInputError, match="corrupt" if at >= 20 else "snapshot"):
            Scheduler.restore(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
    with pytest.raises(InvalidInputError, match="corrupt"):
        Scheduler.restore(data + b"\n")


def test_a_newer_snapshot_is_refused_by_its_version():
    body = b"anything"
    with pytest.raises(InvalidInputError, match="newer format version 99"):
        Scheduler.restore(HEADER.pack(b"shunter\n", 99, len(body), hashlib.sha256(body).digest()) + body)


@pytest.mark.parametrize(("data", "cause"), [(b'{"kind": 1}', "not a shunter"), ("state.bin", "load"), (None, "bytes")])
def test_what_is_no_snapshot_is_refused(data, cause):
    with pytest.raises(InvalidInputError, match=cause):
        Scheduler.restore(data)


def test_forged_bodies_are_refused_or_work_and_never_crash():
    result = run_python("import snapshot_samples; print(*snapshot_samples.try_forgeries(range(400)))")
    assert result.returncode == 0, result.stderr[-2000:]
    accepted, refused = map(int, result.stdout.split())
    assert accepted > 20 and refused > 20


def test_a_bad_file_is_named(tmp_path):
    path = tmp_path / "state.bin"
    path.write_bytes(small().snapshot()[:-1])
    with pytest.raises(InvalidInputError, match=r"state\.bin.*truncated"):
        Scheduler.load(path)


def test_saving_keeps_the_mode_and_the_link_and_leaves_nothing_behind(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    Scheduler().save(target)
    target.chmod(0o600)
    link.symlink_to(target)
    small().save(str(link))
    assert Scheduler.load(target).keys() == ["runs", "waits"]
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o600
    assert sorted(tmp_path.iterdir()) == [link, target]


KILLED_WHILE_SAVING = """
import os, resource, signal, sys
from shunter import Scheduler, Workload

path, moment = sys.argv[1:]
scheduler = Scheduler.load(path)
scheduler.submit(Workload("new", "q", {"gpu": 1}))
if moment == "writing":
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
else:
    calls_left = iter(range(int(moment)))
    os.fsync = lambda _: next(calls_left, None) is None and os.kill(os.getpid(), signal.SIGKILL)
scheduler.save(path)
"""


@pytest.mark.parametrize(("moment", "is_new"), [("writing", False), (0, False), (1, True)])
def test_a_process_killed_while_saving_leaves_the_old_file_or_the_new(tmp_path, moment, is_new):
    path = tmp_path / "state.bin"
    small().save(path)
    assert -run_python(KILLED_WHILE_SAVING, path, moment).returncode in (signal.SIGKILL, signal.SIGXFSZ)
    assert Scheduler.load(path).keys() == ["runs", "waits", *["new"] * is_new]


def test_a_fork_and_its_original_go_their_own_ways():
    original = small()
    before, fork = original.snapshot(), original.fork()
    fork.apply(ClusterQueue("q", {"gpu": 5}))
    assert keys_of(fork.settle(1).admitted) == ["waits"]
    assert original.snapshot() == before
    original.finish("runs")
    del original
    assert usage_of(fork, "q") == 5
    fork.check_invariants()


def test_a_fork_has_nodes_of_its_own():
    original = busy_scheduler()
    before, fork = original.snapshot(), original.fork()
    fork.fail_node("f-r0-n1")
    fork.settle(101)
    assert original.snapshot() == before
    original.check_invariants()


def test_a_time_that_has_passed_stays_passed_when_the_clock_goes_back():
    scheduler = start(scheduler_with(ClusterQueue("q", {"gpu": 1})), job("w", "q", 1), now=100)
    scheduler.evict("w", not_before=50)
    scheduler.release("w")
    scheduler.apply(ClusterQueue("q", {"gpu": 0}))
    scheduler.cycle(10)
    scheduler.apply(ClusterQueue("q", {"gpu": 1}))
    assert keys_of(scheduler.fork().cycle(11).admitted) == keys_of(scheduler.cycle(11).admitted) == ["w"]


def preemptor_that_has_started(reclaimed=0, limit_ranges=()):
    queue = ClusterQueue("q", {"gpu": 4}, preemption=Preemption(within_queue="LowerPriority"))
    scheduler = scheduler_with(queue, LocalQueue("q", "q", "ml"), *limit_ranges, config={"improvements": "all"})
    start(scheduler, job("low", "q", 4)).submit(Workload("high", "q", PodSet({"gpu": 1}, 4), 1, namespace="ml"))
    if reclaimed:
        scheduler.reclaim("high", reclaimed)
    assert keys_of(scheduler.settle(1).preempted) == ["low"]
    scheduler.release("low")
    assert keys_of(scheduler.settle(2).admitted) == ["high"]
    return scheduler


@pytest.mark.parametrize("terms", [{}, {"reclaimed": 1}, {"limit_ranges": [LimitRange("r", "ml")]}])
def test_a_preemptor_that_fails_to_start_gets_its_claim_back_after_a_restore(terms):
    scheduler = preemptor_that_has_started(**terms)
    restored = Scheduler.restore(scheduler.snapshot())
    for each in (scheduler, restored):
        each.admission_failed("high")
    assert restored.snapshot() == scheduler.snapshot()


def test_a_preemptor_that_shrank_and_grew_again_claims_no_fewer_pods_than_it_needs():
    scheduler = preemptor_that_has_started()
    scheduler.resize("high", 2)
    scheduler.resize("high", 4)
    scheduler.admission_failed("high")
    assert [admission.pod_sets[0].count for admission in scheduler.settle(3).admitted] == [4]
