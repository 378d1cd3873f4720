import errno
import inspect
import os
import random
import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from fault_simulator.host import CHANGES, Host, summary
from fault_simulator.runs import choose_moves, live
from fault_simulator.world import FEATURES, World
from hypothesis import given, settings
from hypothesis import strategies as st

from shunter import (
    ClusterQueue,
    Decisions,
    DurableScheduler,
    InvalidInputError,
    Recorder,
    Scheduler,
    ShunterError,
    ShunterWarning,
    StateError,
    Workload,
)
from shunter.durable import Reconciliation, _journal

# The public calls that change nothing, or only make other calls.
# Every other needs a method in Recorder, which also makes it durable.
QUERIES = """
    create to_dict
    admission check_invariants cohort_status cohorts config explain forecast fork keys load make_room next_deadline
    objects pending queue_status ready restore running save snapshot state workload workload_status
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.jsonl"


@pytest.fixture
def scheduler(path):
    with DurableScheduler(path) as scheduler:
        scheduler.apply(ClusterQueue("team", {"gpu": 4}))
        yield scheduler
        scheduler.check_invariants()


@pytest.fixture
def syncs(monkeypatch):
    """Counts the syncs, and saves their time."""
    calls = []
    monkeypatch.setattr(_journal, "_sync", calls.append)
    return calls


def job(key, gpus=1):
    return Workload(key, "team", {"gpu": gpus}, payload=b"\x00\xff" + key.encode())


def after_a_crash(path, data=None):
    """What a process would find if this one were killed now."""
    copy = path.with_suffix(".copy")
    copy.write_bytes(path.read_bytes() if data is None else data)
    with DurableScheduler(copy) as recovered:
        return recovered


def test_every_call_that_changes_a_scheduler_is_logged():
    calls = {name for name in dir(Scheduler) if not name.startswith("_")}.difference(QUERIES.split())
    assert sorted(name for name in calls if getattr(Recorder, name) is getattr(Scheduler, name)) == []
    for name in calls:
        ours, theirs = (inspect.signature(getattr(each, name)).parameters for each in (Recorder, Scheduler))
        assert list(ours) == list(theirs), f"Recorder.{name} lacks an argument"


def outcome(scheduler, name, arguments, keywords):
    try:
        result = getattr(scheduler, name)(*arguments, **keywords)
    except ShunterError as error:
        return type(error)
    return summary(result) if type(result) is Decisions else result


@pytest.mark.filterwarnings("ignore::shunter.ShunterWarning")
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6))
def test_it_decides_as_a_scheduler_that_never_crashed(tmp_path_factory, seed):
    world, folder = World(random.Random(seed), FEATURES), tmp_path_factory.mktemp("crashes")
    host = Host(world.config())
    live(host, world, choose_moves(world, 150, dense=False), careful=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_journal, "_sync", int)
        patch.setattr(_journal, "_MIN_GROWTH_BYTES", 0)
        plain, durable = Scheduler(host.config), DurableScheduler(folder / "first", host.config)
        for index, call in enumerate(call for call in host.log if call[0] in CHANGES.split()):
            assert outcome(durable, *call) == outcome(plain, *call)
            if index % 25 == 0:
                copy = shutil.copy(durable._journal.path, folder / str(index))
                durable.close()
                durable = DurableScheduler(copy)
        durable.check_invariants()
        durable.close()


def test_what_a_call_has_returned_is_in_the_file(scheduler, path):
    scheduler.submit(job("train"))
    assert after_a_crash(path).workload("train").payload == b"\x00\xfftrain"
    scheduler.cycle(0)
    assert after_a_crash(path).keys("running") == ["train"]


def test_a_batch_has_one_sync_and_a_decision_does_not_wait_for_its_end(scheduler, path, syncs):
    with scheduler.batch():
        for key in "abc":
            scheduler.submit(job(key))
        assert (len(syncs), len(after_a_crash(path))) == (0, 0)
        syncs.clear()
        scheduler.settle(0)
        assert (len(syncs), after_a_crash(path).keys("running")) == (1, ["a", "b", "c"])
        syncs.clear()
        scheduler.finish("a")
        scheduler.finish("b")
    scheduler.settle(1)  # It decides nothing.
    assert (len(syncs), after_a_crash(path).keys()) == (1, ["c"])


def test_the_file_stays_in_proportion_to_the_state(path, syncs, monkeypatch):
    monkeypatch.setattr(_journal, "_MIN_GROWTH_BYTES", 2000)
    with DurableScheduler(path) as scheduler:
        path.chmod(0o600)
        for index in range(300):
            scheduler.submit(job(f"job-{index}"))
            scheduler.finish(f"job-{index}")
            assert path.stat().st_size < 5000
    assert (os.listdir(path.parent), path.stat().st_mode & 0o777) == ([path.name], 0o600)
    assert len(path.read_bytes().splitlines()) == 2


def test_a_torn_tail_is_dropped_whole_and_other_damage_is_refused(scheduler, path, syncs):
    before = len(path.read_bytes())
    with scheduler.batch():
        scheduler.submit(Workload('{"op": "commit", "crc": 1}\n', "team", {"crc": 1}))
        scheduler.submit(job("b"))
    data = path.read_bytes()
    for size in [*range(before, len(data), 7), *range(len(data) - 36, len(data))]:
        assert len(after_a_crash(path, data[:size])) == 0
    assert len(after_a_crash(path, data + bytes(4096))) == 2
    lines = data.splitlines(keepends=True)
    damaged = [data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :] for at in range(len(data))]
    for bad in [*damaged, data[:20], b"".join(lines[:2] + lines[4:]), Scheduler().snapshot()]:
        with pytest.raises(InvalidInputError, match="damaged"):
            after_a_crash(path, bad)
        assert path.with_suffix(".copy").read_bytes() == bad


def test_a_log_that_this_release_would_decide_otherwise_is_refused(scheduler, path):
    scheduler._journal.append(b'{"op":"cycle","at":0,"expect":{"admitted":{"ghost":{}}}}\n', sync=False)
    with pytest.raises(InvalidInputError, match="decides otherwise"):
        after_a_crash(path)
    scheduler.close()


def test_a_second_opener_is_refused_until_the_first_has_closed(scheduler, path, monkeypatch):
    monkeypatch.setattr(_journal, "_LOCK_SECONDS", 0)
    scheduler._compact()
    with pytest.raises(StateError, match="open in another scheduler"):
        DurableScheduler(path)
    scheduler.close()
    with pytest.raises(StateError, match="has been closed"):
        scheduler.submit(job("late"))
    with (
        pytest.warns(ShunterWarning, match="keeps the config"),
        DurableScheduler(path, {"improvements": "all"}) as again,
    ):
        assert (len(again.objects(ClusterQueue)), again.config.improvements) == (1, ())


@contextmanager
def files_of_at_most(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("room", [0, 30])
def test_a_full_disk_raises_and_loses_nothing(scheduler, path, room):
    scheduler.submit(job("a"))
    data = path.read_bytes()
    for call in (lambda: scheduler.submit(job("b")), lambda: scheduler.settle(0), lambda: scheduler.finish("a")):
        with pytest.raises(OSError, match="too large"), files_of_at_most(len(data) + room):
            call()
        assert (scheduler.keys(), scheduler.state("a"), path.read_bytes()) == (["a"], "active", data)
    assert [admission.key for admission in scheduler.settle(0).admitted] == ["a"]


def test_a_failed_sync_undoes_the_whole_batch(scheduler, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"), scheduler.batch():
        patch.setattr(_journal, "_sync", fail)
        scheduler.submit(job("a"))
        scheduler.submit(job("b"))
    assert len(scheduler) == 0


def test_a_compaction_without_room_leaves_the_long_file(scheduler, path):
    scheduler.submit(job("a"))
    with files_of_at_most(10):
        scheduler.close()
    assert os.listdir(path.parent) == [path.name]
    assert after_a_crash(path).keys() == ["a"]


def test_an_interrupted_call_is_undone_and_the_rest_of_its_batch_is_kept(scheduler, path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), scheduler.batch(), monkeypatch.context() as patch:
        scheduler.submit(job("a"))
        patch.setattr(scheduler, "_write", interrupt)
        scheduler.submit(job("b"))
    assert scheduler.keys() == after_a_crash(path).keys() == ["a"]


def test_reconcile_sorts_out_every_case(scheduler):
    for key in ("runs", "ended", "vanished", "stops", "stopped", "waits"):
        scheduler.submit(job(key, gpus=9 if key == "waits" else 0))
    scheduler.settle(0)
    scheduler.evict("stops")
    scheduler.evict("stopped")
    with pytest.raises(InvalidInputError, match="both running and finished"):
        scheduler.reconcile(["runs"], ["runs"])
    found = scheduler.reconcile({"runs", "stops", "waits", "unknown"}, finished=["ended", "long gone"])
    assert found == Reconciliation(["ended"], ["vanished", "stopped"], ["stops"], ["unknown", "waits"])
    assert {admission.key for admission in scheduler.settle(1).admitted} == {"vanished", "stopped"}


@pytest.mark.parametrize("n_kills", [40, pytest.param(1000, marks=pytest.mark.soak)])
def test_kills_lose_no_acknowledged_job_and_start_none_twice(tmp_path, n_kills):
    script = Path(__file__).with_name("killing.py")
    subprocess.run([sys.executable, script, tmp_path, str(n_kills)], check=True, timeout=900)
