"""Calls on many workloads do what the single ones would, or nothing."""

import random

import numpy as np
import pytest
from clusters import job, keys_of, random_config, random_objects, random_workload, scheduler_with, start

from shunter import ClusterQueue, InvalidInputError, ShunterError, Workload

SMALL, LARGE = job("small", "q", 1), job("large", "q", 4, priority=3)


@pytest.fixture
def scheduler():
    return start(scheduler_with(ClusterQueue("q", {"gpu": 8})), job("old", "q", 1))


@pytest.mark.parametrize("seed", range(20))
def test_bulk_calls_decide_as_single_ones(seed):
    rng = random.Random(seed)
    objects, config = random_objects(rng), random_config(rng)
    bulk, single = (scheduler_with(*objects, config=config) for _ in range(2))
    for now in range(4):
        workloads = [random_workload(rng, f"w{now}-{index}") for index in range(10)]
        ending = [key for key in sorted(single.keys()) if rng.random() < 0.3]
        bulk.submit_many(iter(workloads))
        bulk.finish_many(ending)
        for workload in workloads:
            single.submit(workload)
        for key in ending:
            single.finish(key)
        assert bulk.settle(now).admitted_keys == keys_of(single.settle(now).admitted)
        bulk.check_invariants()
    assert bulk.snapshot() == single.snapshot()


@pytest.mark.parametrize("column", [list, np.array])
def test_a_row_is_its_kind_but_for_the_columns(scheduler, column):
    scheduler.submit_columns(
        [SMALL, LARGE],
        column(["a", "b", "c"]),
        kinds=column([0, 1, 1]),
        priorities=column([9, 1, 5]),
        created=column([3.0, 2.0, float("nan")]),
    )
    expected = [job("a", "q", 1, 9, created=3), job("b", "q", 4, 1, created=2), job("c", "q", 4, 5)]
    for copy in (scheduler.fork(), type(scheduler).restore(scheduler.snapshot()), scheduler):
        assert [copy.workload(key) for key in "abc"] == expected
        assert copy.settle(5).admitted_keys == ["a", "c"]
        copy.check_invariants()


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda s: s.submit_many([job("a", "q", 1), "b"]), "'b'"),
        (lambda s: s.submit_many([job("a", "q", 1), job("old", "q", 2)]), "old"),
        (lambda s: s.submit_many(7), "workloads"),
        (lambda s: s.finish_many(["old", "missing"], now=9), "missing"),
        (lambda s: s.finish_many(["old", "old"]), "old"),
        (lambda s: s.finish_many("old"), "keys"),
        (lambda s: s.submit_columns(SMALL, ["a", "old"]), "old"),
        (lambda s: s.submit_columns(SMALL, ["a", "a"]), "twice"),
        (lambda s: s.submit_columns(SMALL, ["a", ""]), "keys"),
        (lambda s: s.submit_columns([SMALL, LARGE], ["a"]), "kinds"),
        (lambda s: s.submit_columns([SMALL, LARGE], ["a", "b"], kinds=[0, 2]), "row 1"),
        (lambda s: s.submit_columns(SMALL, ["a", "b"], priorities=[1]), "has 1 rows"),
        (lambda s: s.submit_columns(SMALL, ["a"], priorities=[1.5]), "priorities"),
        (lambda s: s.submit_columns(SMALL, ["a"], priorities=[2**31]), "32-bit"),
        (lambda s: s.submit_columns(SMALL, ["a"], created=[float("inf")]), "finite"),
        (lambda s: s.submit_columns(SMALL, ["a"], max_runtimes=[0]), "above zero"),
    ],
)
def test_one_bad_item_refuses_them_all(scheduler, call, says):
    before = scheduler.snapshot()
    with pytest.raises(ShunterError, match=says):
        call(scheduler)
    assert scheduler.snapshot() == before
    scheduler.check_invariants()


def test_rows_cannot_share_what_names_one_workload(scheduler):
    with pytest.raises(InvalidInputError, match="uid"):
        scheduler.submit_columns(Workload("like", "q", {"gpu": 1}, uid="u"), ["a"])
