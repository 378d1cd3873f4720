"""A few seconds of the fault simulator; `make soak` runs it for longer."""

import random
import runpy

import pytest
from fault_simulator import Host, scripts
from fault_simulator.moves import MOVES
from fault_simulator.runs import run_seed
from fault_simulator.world import World
from hypothesis import given, settings
from hypothesis import strategies as st

from shunter import ClusterQueue, Config, FairSharing, Workload

pytestmark = pytest.mark.filterwarnings("ignore::shunter.ShunterWarning")


@pytest.mark.parametrize("first_seed", range(0, 50, 10))
def test_mixed_calls_keep_the_books_right(first_seed):
    for seed in range(first_seed, first_seed + 10):
        assert run_seed(seed, dense=True) > 1000


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.lists(st.sampled_from(MOVES), min_size=30, max_size=60))
def test_invariants_hold_after_every_move(seed, moves):
    world = World(random.Random(seed))
    host = Host(world.config())
    for versions in world.objects:
        host.apply(versions[0])
    for key in world.keys:
        host.submit(world.workloads[key][0])
    for move in moves:
        if move.feature in (None, *world.features):
            move.make(host, world)
            host.scheduler.check_invariants()


def test_a_fault_is_cut_down_to_a_script_that_shows_it(monkeypatch, tmp_path):
    monkeypatch.setattr(Host, "release", lambda host, key: host.scheduler.release(key))  # behind the books' back
    steps = [
        ("apply", (ClusterQueue("q", {"gpu": 2}, strategy="StrictFIFO"),), {}),
        *[("submit", (Workload(key, "q", {"gpu": 1}, priority=3),), {}) for key in "abc"],
        ("settle", (0,), {}),
        ("finish", ("a",), {}),
        ("evict", ("b",), {}),
        ("release", ("b",), {}),
        ("settle", (1,), {}),
    ]
    script = scripts.script_of(*scripts.shrink(Config(improvements="all"), steps))
    assert script.count("s.submit") == 1 and "priority" not in script and "Host(Config())" in script
    (tmp_path / "fault.py").write_text(script)
    with pytest.raises(AssertionError, match="given quota, but not waiting: b is stopping"):
        runpy.run_path(str(tmp_path / "fault.py"))


def test_shrinking_ends_where_a_default_is_longer_than_what_it_replaces():
    assert scripts.simplest(FairSharing(["LessThanInitialShare"]), lambda _: True) == FairSharing()
