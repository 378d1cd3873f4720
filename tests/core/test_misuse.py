"""A Scheduler serves one thread. A second one, or a callback, gets an error and corrupts nothing."""

import gc
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from clusters import crowded_cluster, job, keys_of, racks, random_queue, random_workload, scheduler_with, start

from shunter import ClusterQueue, Scheduler, ShunterError, StateError, Workload


def meddle(scheduler, rng):
    key = f"w{rng.randrange(30)}"
    calls = [
        lambda: scheduler.submit(random_workload(rng, key)),
        lambda: scheduler.apply(random_queue(rng, "q0")),
        lambda: scheduler.settle(1),
        lambda: scheduler.fork(),
        lambda: getattr(scheduler, rng.choice(["finish", "release", "evict", "explain", "admission_failed"]))(key),
    ]
    with suppress(ShunterError):
        rng.choice(calls)()


def test_threads_that_share_a_scheduler_leave_it_whole():
    scheduler, interval = crowded_cluster(random.Random(1), "all"), sys.getswitchinterval()

    def work(seed):
        rng = random.Random(seed)
        for _ in range(500):
            meddle(scheduler, rng)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    scheduler.check_invariants()


def test_calls_from_the_garbage_collector_leave_it_whole():
    rng, thresholds = random.Random(2), gc.get_threshold()
    scheduler = crowded_cluster(rng, "all")
    gc.callbacks.append(callback := lambda phase, _: phase == "stop" and meddle(scheduler, rng))
    gc.set_threshold(20, 10**6, 10**6)
    try:
        for _ in range(300):
            meddle(scheduler, rng)
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(callback)
    scheduler.check_invariants()


@pytest.mark.parametrize("method", ["finish", "delete", "evict", "admission_failed", "state"])
def test_a_key_is_found_by_its_text_without_running_its_code(method):
    scheduler = start(scheduler_with(ClusterQueue("q", {"gpu": 1})), job("w", "q", 1))

    class Key(str):
        def __hash__(self):
            raise NotImplementedError

        __eq__ = __hash__

    assert Key("w") in scheduler
    getattr(scheduler, method)(Key("w"))
    assert ("w" in scheduler) == (method not in ("finish", "delete"))


@pytest.mark.parametrize("method", ["finish", "delete", "evict", "admission_failed", "state"])
def test_a_key_that_calls_back_is_refused(method):
    scheduler = start(scheduler_with(ClusterQueue("q", {"gpu": 1})), job("w", "q", 1))

    class Key(str):
        def __repr__(self):
            scheduler.delete("w")
            return "unknown"

    with pytest.raises(StateError, match="middle of another call"):
        getattr(scheduler, method)(Key("unknown"))
    assert scheduler.state("w") == "running"


def test_a_subclass_of_str_is_as_good_as_a_string():
    class Name(str):
        pass

    scheduler = scheduler_with(
        ClusterQueue(Name("q"), {Name("gpu"): 1}), Workload(Name("w"), Name("q"), {Name("gpu"): 1})
    )
    assert keys_of(scheduler.cycle(0).admitted) == scheduler.running(Name("q")) == ["w"]
    scheduler.finish(Name("w"))


def test_a_finaliser_that_runs_during_a_call_is_refused():
    scheduler, errors = scheduler_with(ClusterQueue("q", {"gpu": 1})), []

    class Mortal(Workload, frozen=True, gc=True):
        def __del__(self):
            try:
                scheduler.delete("w")
            except StateError as error:
                errors.append(error)

    scheduler.submit(Mortal("w", "q", {"gpu": 2}))
    scheduler.submit(job("w", "q", 1))
    assert len(errors) == 1 and keys_of(scheduler.cycle(0).admitted) == ["w"]


@pytest.mark.parametrize(
    "call", [lambda s: s.cycle(0), lambda s: s.ready, lambda s: s.finish("w"), lambda s: s.snapshot()]
)
def test_a_scheduler_that_was_never_initialised_says_so(call):
    with pytest.raises(StateError, match="__init__"):
        call(Scheduler.__new__(Scheduler))


def test_an_admission_outlives_its_workload_its_nodes_and_its_scheduler():
    objects = [*racks(1), ClusterQueue("q", {"f": {"gpu": 4}}, "lab")]
    scheduler = scheduler_with(*objects, job("w", "q", 3))
    (admission,) = scheduler.cycle(7).admitted
    scheduler.finish("w")
    for thing in objects:
        scheduler.remove(type(thing), thing.name)
    for thing in racks(2, flavor="other"):
        scheduler.apply(thing)
    scheduler.cycle(8)
    del scheduler
    gc.collect()
    assert (admission.queue, admission.at, admission.domains) == ("q", 7, {"f-r0-n0": 1})
    assert admission.pod_sets[0].usage == {"gpu": 3}
