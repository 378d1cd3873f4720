"""Submits, finishes and deletes are carried out a few calls late, which must not show."""

import sys

import pytest
from clusters import job, keys_of, scheduler_with, start

from shunter import ClusterQueue, LocalQueue, PodSet, Selector, UnknownKeyError, Workload


@pytest.mark.parametrize("n_ended", range(1, 9))
@pytest.mark.parametrize("method", ["finish", "delete"])
def test_a_workload_that_has_ended_is_gone_at_once(method, n_ended):
    scheduler = start(scheduler_with(ClusterQueue("q", {"gpu": 8})), *(job(f"w{n}", "q", 1) for n in range(8)))
    for n in range(n_ended):
        getattr(scheduler, method)(f"w{n}")
        assert f"w{n}" not in scheduler and len(scheduler) == 7 - n
        with pytest.raises(UnknownKeyError):
            scheduler.finish(f"w{n}")
    scheduler.submit(job("w0", "q", n_ended))
    assert "w0" in scheduler and keys_of(scheduler.cycle(9).admitted) == ["w0"]
    scheduler.check_invariants()


def test_a_workload_can_end_or_change_straight_after_its_submit():
    scheduler = scheduler_with(ClusterQueue("q", {"gpu": 1}))
    scheduler.submit(job("ends", "q", 1))
    scheduler.finish("ends")
    scheduler.submit(job("changes", "q", 2))
    scheduler.submit(job("changes", "q", 1))
    assert keys_of(scheduler.settle(0).admitted) == scheduler.keys() == ["changes"]


@pytest.mark.parametrize(
    "fields", [{"queue": 7}, {"queue": None}, {"namespace": []}, {"key": None}, {"pod_sets": None}]
)
def test_a_subclass_that_skips_validation_fails_in_its_own_submit(fields):
    class Unchecked(Workload, frozen=True):
        def __post_init__(self):
            pass

    scheduler = scheduler_with(ClusterQueue("q", {"gpu": 1}))
    with pytest.raises(TypeError):
        scheduler.submit(Unchecked(**{"key": "bad", "queue": "q", "pod_sets": (PodSet({"gpu": 1}),), **fields}))
    assert start(scheduler, job("good", "q", 1)).keys() == ["good"]


def test_a_finished_workload_is_let_go_by_the_next_other_call():
    scheduler, workload = scheduler_with(ClusterQueue("q", {"gpu": 1})), job("w", "q", 1)
    references = sys.getrefcount(workload)
    start(scheduler, workload).finish("w")
    assert not scheduler.ready and sys.getrefcount(workload) == references


def test_an_interrupt_while_a_workload_finds_its_queue_loses_nothing(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    scheduler = scheduler_with(ClusterQueue("q", {"gpu": 2}), LocalQueue("q", "q", "ml"))
    scheduler.submit(job("first", "q", 1, namespace="ml"))
    with monkeypatch.context() as patch:
        patch.setattr(Selector, "matches", interrupt)
        for call in (lambda: scheduler.submit(job("second", "q", 1)), lambda: scheduler.finish("first")):
            with pytest.raises(KeyboardInterrupt):
                call()
    assert keys_of(scheduler.settle(0).admitted) == scheduler.keys() == ["first"]
    scheduler.check_invariants()
