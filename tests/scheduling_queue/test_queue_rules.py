import math
import random
import subprocess
import sys

import pytest

from shunter import QueueCounts, QueueItem, SchedulingQueue


def places(queue):
    counts = queue.counts()
    return {name: getattr(counts, name) for name in counts.__struct_fields__ if getattr(counts, name)}


def in_flight(*keys, **options):
    queue = SchedulingQueue(**options)
    for key in keys:
        queue.add(key, 0, 0.0)
        queue.pop(0.0)
    return queue


def test_cases_recorded_from_kube_scheduler(shared):
    folder = shared / "conformance"
    command = [sys.executable, folder / "check_queue.py", folder / "queue.jsonl.gz"]
    assert subprocess.run(command, capture_output=True, text=True).stdout.endswith(" passed, 0 failed\n")


def test_higher_priority_goes_first_and_then_the_earlier_item():
    queue = SchedulingQueue()
    for key, priority in [("lowest", -(2**31)), ("first", 1), ("second", 1), ("highest", 2**31 - 1)]:
        queue.add(key, priority, 0.0)
    assert [queue.pop(0.0).key for _ in range(4)] == ["highest", "first", "second", "lowest"]


@pytest.mark.parametrize(("pop_from_backoff", "popped"), [(True, QueueItem("a", 0, 2, None)), (False, None)])
def test_an_idle_pop_takes_from_backoff(pop_from_backoff, popped):
    queue = in_flight("a", pop_from_backoff=pop_from_backoff)
    queue.reject("a", ["gpu"], 0.0)
    queue.wake(["gpu"], 0.0)
    assert queue.pop(0.0) == popped


def test_urgent_items_that_keep_being_rejected_do_not_starve_one_in_backoff():
    queue = in_flight("modest")
    queue.reject("modest", ["gpu"], 0.0)
    for index in range(3):
        queue.add(f"urgent-{index}", 100, 0.0)
    popped = []
    while "modest" not in popped and len(popped) < 100:
        now = len(popped) / 1000
        queue.wake(["gpu"], now)
        popped.append(queue.pop(now).key)
        queue.reject(popped[-1], ["gpu"], now)
    # Each is tried once from `active` and once early; its second backoff then ends in a later window.
    assert popped == ["urgent-0", "urgent-1", "urgent-2"] * 2 + ["modest"]


@pytest.mark.parametrize("pop_from_backoff", [True, False])
def test_an_erroring_item_is_never_retried_early(pop_from_backoff):
    queue = in_flight("a", pop_from_backoff=pop_from_backoff)
    now = 0.25
    for backoff in [1, 2, 4, 8, 10, 10]:
        queue.fail("a", now)
        end = math.floor(now + backoff) + 1 if pop_from_backoff else math.nextafter(now + backoff, math.inf)
        assert queue.next_deadline() == end
        for early in (now, math.nextafter(end, 0)):
            queue.wake(None, early)
            queue.flush(early)
            assert queue.pop(early) is None
        now = end
        assert queue.pop(now).key == "a"


def test_backoff_stays_at_its_maximum_however_many_errors_there_are():
    queue = in_flight("a")
    for _ in range(2**16 + 2):
        queue.fail("a", 0.0)
        deadline = queue.next_deadline()
        queue.activate("a")
        item = queue.pop(0.0)
    assert (deadline, item.attempts) == (11.0, 2**16 + 3)


def test_infinite_limits_set_no_deadline():
    queue = in_flight("a", "b", initial_backoff=math.inf, max_backoff=math.inf, max_unschedulable=math.inf)
    queue.fail("a", 0.0)
    queue.reject("b", ["gpu"], 0.0)
    queue.flush(sys.float_info.max)
    assert queue.next_deadline() is None
    assert places(queue) == {"error_backoff": 1, "unschedulable": 1}


def test_the_deadline_is_exact_where_a_second_is_below_float_precision():
    queue = in_flight("a")
    queue.fail("a", 2.0**60)
    assert queue.pop(2.0**60) is None
    assert queue.next_deadline() == math.nextafter(2.0**60, math.inf)


@pytest.mark.parametrize(("n_reasons", "place_of_other"), [(8192, "unschedulable"), (20_000, "backoff")])
def test_a_wake_is_never_lost_among_many_distinct_reasons(n_reasons, place_of_other):
    queue = in_flight("woken", "other")
    for index in range(n_reasons):
        queue.wake([f"node-{index}"], 0.0)
    queue.add("late", 0, 0.0)
    queue.reject(queue.pop(0.0).key, ["node-0"], 0.0)
    queue.reject("woken", ["node-0"], 0.0)
    assert places(queue) == {"unschedulable": 1, "backoff": 1, "in_flight": 1}
    queue.reject("other", ["gpu"], 0.0)
    assert places(queue)[place_of_other] == 2


def test_stats_count_entries_and_pops_by_source():
    queue = in_flight("a")
    queue.add("b", 0, 0.0, gated=True)
    queue.reject("a", ["gpu"], 0.0)
    queue.wake(["gpu"], 0.0)
    queue.fail(queue.pop(0.0).key, 0.0)
    queue.flush(5.0)
    assert queue.stats().pops == {"active": 1, "backoff": 1}
    assert queue.stats().entries == {
        "active": {"new": 1, "error_backoff": 1},
        "backoff": {"unschedulable": 1},
        "error_backoff": {"in_flight": 1},
        "unschedulable": {"in_flight": 1},
        "gated": {"new": 1},
    }


def test_len_in_and_repr_cover_every_place():
    queue = in_flight("a")
    queue.add("b", 0, 0.0, gated=True)
    assert (len(queue), "a" in queue, "b" in queue, "c" in queue, [] in queue) == (2, True, True, False, False)
    assert queue.counts() == QueueCounts(0, 0, 0, 0, 1, 1)
    assert repr(queue) == "<SchedulingQueue active=0 backoff=0 error_backoff=0 unschedulable=0 gated=1 in_flight=1>"


def test_a_popped_item_is_an_immutable_snapshot():
    queue = SchedulingQueue()
    queue.add("a", 1, 0.0)
    item = queue.pop(0.0)
    queue.update("a", 2)
    with pytest.raises(AttributeError):
        item.priority = 3
    assert item.priority == 1


def test_order_holds_while_the_heap_and_the_key_table_grow_and_shrink():
    rng = random.Random(0)
    queue = SchedulingQueue()
    priorities = {f"item-{index}": rng.randrange(50) for index in range(5000)}
    for key, priority in priorities.items():
        queue.add(key, priority, 0.0)
    for key in rng.sample(sorted(priorities), 4000):
        if rng.random() < 0.8:
            queue.delete(key)
            del priorities[key]
        else:
            priorities[key] = rng.randrange(50)
            queue.update(key, priorities[key])
    queue.check_invariants()
    assert [queue.pop(0.0).key for _ in priorities] == sorted(priorities, key=lambda key: -priorities[key])


@pytest.mark.parametrize("reasons", [None, ["a", "c"], ["b", "b", "unknown"]])
def test_a_limited_wake_takes_the_highest_priorities_that_match_and_then_the_longest_parked(reasons):
    rng, queue, parked = random.Random(0), SchedulingQueue(max_backoff=0), {}
    for number in range(300):
        key, its_reasons = str(number), rng.choices("abcd", k=rng.randint(1, 3))
        queue.add(key, rng.randrange(5), 0.0)
        queue.reject(queue.pop(0.0).key, its_reasons, 0.0)
        queue.update(key, priority := rng.randrange(5))
        if reasons is None or set(reasons) & set(its_reasons):
            parked[key] = (-priority, number)
    expected = sorted(parked, key=parked.get)
    for limit in (0, 1, 7, 40, 2**70):
        queue.wake(reasons, 0.0, limit=limit)
        queue.check_invariants()
        assert [item.key for item in iter(lambda: queue.pop(0.0), None)] == expected[:limit]
        del expected[:limit]


@pytest.mark.parametrize("limit", [-1, 1.5, "3"])
def test_a_bad_limit_is_refused_and_leaves_the_clock(limit):
    queue = SchedulingQueue()
    with pytest.raises(ValueError, match="limit must be"):
        queue.wake(None, 9.0, limit=limit)
    queue.add("a", 0, 1.0)
    queue.fail(queue.pop(1.0).key, 1.0)
    assert queue.next_deadline() == 3
