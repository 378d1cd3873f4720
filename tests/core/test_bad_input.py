"""A bad call raises a shunter error that names what is wrong, and changes nothing."""

from math import inf, nan

import pytest
from clusters import job, keys_of, racks, scheduler_with, start, usage_of

from shunter import (
    ClusterQueue,
    Cohort,
    InvalidInputError,
    PodSet,
    PodSetAssignment,
    Scheduler,
    StateError,
    UnknownKeyError,
    Workload,
    WorkloadStatus,
)

MOST = 2**63 - 1
BY_KEY = [
    "finish",
    "delete",
    "release",
    "evict",
    "eviction_failed",
    "admission_failed",
    "update",
    "state",
    "workload",
    "admission",
    "explain",
]


@pytest.fixture
def scheduler():
    scheduler = scheduler_with(
        ClusterQueue("team", {"gpu": 8}, "low"), Cohort("low", parent="mid"), Cohort("mid", parent="top")
    )
    pair = Workload("pair", "team", [PodSet({"gpu": 1}, 2, "a"), PodSet({"gpu": 1}, 2, "b")])
    start(scheduler, job("runs", "team", 1), job("stops", "team", 1), pair).evict("stops")
    scheduler.reclaim("pair", 1, "a")
    scheduler.submit(job("waits", "team", 1))
    before = scheduler.snapshot()
    yield scheduler
    assert scheduler.snapshot() == before
    scheduler.check_invariants()


@pytest.mark.parametrize("method", BY_KEY)
def test_keys_that_are_unknown_or_no_strings(scheduler, method):
    with pytest.raises(UnknownKeyError, match="'nobody'"):
        getattr(scheduler, method)("nobody")
    for key in (None, 7, b"runs", ["runs"], job("runs", "team", 1)):
        assert key not in scheduler
        with pytest.raises(InvalidInputError, match="key"):
            getattr(scheduler, method)(key)


@pytest.mark.parametrize("time", [nan, inf, -inf, "soon", True, 10**400, [1], 1j], ids=lambda time: repr(time)[:6])
def test_times_that_are_none(scheduler, time):
    for call in (scheduler.cycle, scheduler.settle):
        with pytest.raises(InvalidInputError, match="now"):
            call(time)
    with pytest.raises(InvalidInputError, match="not_before"):
        scheduler.evict("runs", not_before=time)


@pytest.mark.parametrize(
    ("error", "named", "call"),
    [
        (InvalidInputError, "Workload", lambda s: s.submit({"key": "w"})),
        (InvalidInputError, "Workload", lambda s: s.submit(ClusterQueue("q"))),
        (InvalidInputError, "from_manifest", lambda s: s.apply({"kind": "ClusterQueue"})),
        (InvalidInputError, "model object", lambda s: s.apply(ClusterQueue)),
        (InvalidInputError, "model object", lambda s: s.apply(PodSet({}))),
        (InvalidInputError, "kind", lambda s: s.remove("Queue", "team")),
        (InvalidInputError, "kind", lambda s: s.objects(int)),
        (InvalidInputError, "name", lambda s: s.remove(Cohort, None)),
        (InvalidInputError, "state", lambda s: s.keys("sleeping")),
        (InvalidInputError, "max_cycles", lambda s: s.settle(0, 0)),
        (InvalidInputError, "priority", lambda s: s.update("waits", priority=2**31)),
        (InvalidInputError, "priority", lambda s: s.update("waits", priority=1.5, queue="other")),
        (InvalidInputError, "queue", lambda s: s.update("waits", priority=1, queue=5)),
        (InvalidInputError, "active", lambda s: s.update("waits", active="no")),
        (InvalidInputError, "count", lambda s: s.resize("runs", -1)),
        (InvalidInputError, "count", lambda s: s.resize("runs", 2**31)),
        (InvalidInputError, "count", lambda s: s.reclaim("runs", 2)),
        (InvalidInputError, "count", lambda s: s.reclaim("pair", 0, "a")),
        (InvalidInputError, "a, b", lambda s: s.resize("pair", 3)),
        (InvalidInputError, "'c'", lambda s: s.reclaim("pair", 1, "c")),
        (InvalidInputError, "top -> low -> mid -> top", lambda s: s.apply(Cohort("top", parent="low"))),
        (InvalidInputError, "mid -> mid", lambda s: s.apply(Cohort("mid", parent="mid"))),
        (UnknownKeyError, "did you mean 'team'", lambda s: s.queue_status("taem")),
        (UnknownKeyError, "'low'", lambda s: s.pending("low")),
        (UnknownKeyError, "'team'", lambda s: s.cohort_status("team")),
        (UnknownKeyError, "'top'", lambda s: s.remove(Cohort, "top")),
        (UnknownKeyError, "'n1'", lambda s: s.fail_node("n1")),
        (StateError, "'runs' is running", lambda s: s.release("runs")),
        (StateError, "'runs' is running", lambda s: s.eviction_failed("runs")),
        (StateError, "'waits' is active", lambda s: s.release("waits")),
        (StateError, "'waits' is active", lambda s: s.evict("waits")),
        (StateError, "'waits' is active", lambda s: s.eviction_failed("waits")),
        (StateError, "'waits' is active", lambda s: s.admission_failed("waits")),
        (StateError, "'stops' is stopping", lambda s: s.admission_failed("stops")),
        (StateError, "queue can't change", lambda s: s.update("runs", queue="other", priority=3)),
        (StateError, "pod sets can't change", lambda s: s.submit(job("runs", "team", 2))),
        (StateError, "resize", lambda s: s.submit(Workload("runs", "team", PodSet({"gpu": 1}, 2)))),
        (StateError, "once", lambda s: s.__init__()),
    ],
)
def test_bad_calls(scheduler, error, named, call):
    with pytest.raises(error, match=named):
        call(scheduler)


@pytest.mark.parametrize(("config", "named"), [("all", "mapping"), ({"improvements": ["fair-refil"]}, "fair-refill")])
def test_bad_configurations(config, named):
    with pytest.raises(InvalidInputError, match=named):
        Scheduler(config)


def test_cohorts_nest_a_hundred_deep_and_no_further():
    scheduler = scheduler_with(*(Cohort(f"c{level}", parent=f"c{level - 1}") for level in range(1, 100)))
    for cohort in (Cohort("c100", parent="c99"), Cohort("c0", parent="above")):
        with pytest.raises(InvalidInputError, match="limit is 100"):
            scheduler.apply(cohort)
    scheduler.apply(Cohort("c0", {"gpu": 1}))
    scheduler.apply(ClusterQueue("q", {"gpu": 0}, "c99"))
    assert (
        Scheduler.restore(start(scheduler, job("w", "q", 1)).snapshot()).cohort_status("c1").resources[0].borrowed == 1
    )


def test_huge_requests_do_not_wrap_around():
    scheduler = scheduler_with(ClusterQueue("q", {"gpu": MOST - 1}))
    scheduler.submit(Workload("wraps-to-zero", "q", PodSet({"gpu": 2**62}, 4)))
    scheduler.submit(Workload("wraps-in-a-sum", "q", [PodSet({"gpu": 2**62}, name=name) for name in "abcd"]))
    scheduler.submit(Workload("largest", "q", PodSet({"gpu": MOST}, 2**31 - 1)))
    for key, gpu in [("most", MOST - 2), ("one-too-many", 2), ("last", 1)]:
        scheduler.submit(job(key, "q", gpu))
    assert keys_of(scheduler.settle(0).admitted) == ["most", "last"]
    assert usage_of(scheduler, "q") == MOST - 1


def test_huge_quotas_add_up_and_usage_returns_to_zero():
    scheduler = scheduler_with(*(ClusterQueue(name, {"gpu": MOST - 1}, "lab") for name in "abc"))
    start(scheduler, *(job(key, "a", MOST - 1) for key in "xyz"))
    assert usage_of(scheduler, "a") == MOST
    for key in "xyz":
        scheduler.finish(key)
    assert usage_of(scheduler, "a") == 0


@pytest.mark.parametrize("domains", [{(): 1, ("f-r0-n0",): 1}, {("f-r0-n0",): 2**31 - 1, ("f-r0-n1",): 1}])
def test_a_running_workload_on_impossible_domains_is_refused(domains):
    scheduler = scheduler_with(*racks(2), ClusterQueue("q", {"f": {"gpu": 8}}))
    before = scheduler.snapshot()
    with pytest.raises(InvalidInputError, match="domains"):
        assignment = PodSetAssignment("main", 2, {"gpu": "f"}, {"gpu": 2}, domains)
        status = WorkloadStatus(queue="q", assignments=[assignment])
        scheduler.submit(Workload("w", "q", PodSet({"gpu": 1}, 2), status=status))
    assert scheduler.snapshot() == before
