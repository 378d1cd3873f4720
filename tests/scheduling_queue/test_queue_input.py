import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from shunter import InvalidInputError, SchedulingQueue, UnknownKeyError

BAD_CALLS = [
    ("add", (7, 0, 9.0), "key must be a string, not 7"),
    ("add", ("flying", 0, 9.0), r"'flying' is already in the queue \(in_flight\)"),
    ("add", ("new", 2**31, 9.0), "'new': priority .* not 2147483648"),
    ("add", ("new", -(2**70), 9.0), "priority"),
    ("add", ("new", 1.5, 9.0), "priority"),
    ("add", ("new", None, 9.0), "priority"),
    ("add", ("new", 0, math.nan), "now must be a finite number"),
    ("update", ("flying", "high"), "priority"),
    *[(name, (b"flying",), "key must be a string") for name in ("ungate", "delete", "done", "activate")],
    ("pop", (math.inf,), "finite"),
    ("pop", (10**400,), "finite"),
    ("pop", ("9",), "finite"),
    ("reject", ("flying", "gpu", 9.0), r"not one string; pass \['gpu'\]"),
    ("reject", ("flying", None, 9.0), "collection of strings"),
    ("reject", ("flying", ["gpu", 1], 9.0), "reason must be a string, not 1"),
    ("fail", ("flying", math.nan), "finite"),
    ("wake", ("gpu", 9.0), "not one string"),
    ("wake", (["gpu", None], 9.0), "reason must be a string"),
]


@pytest.fixture
def queue():
    queue = SchedulingQueue()
    for key in ("parked", "flying"):
        queue.add(key, 0, 5.0)
        queue.pop(5.0)
    queue.reject("parked", ["gpu"], 5.0)
    return queue


@pytest.mark.parametrize(("method", "arguments", "message"), BAD_CALLS)
def test_a_bad_call_raises_and_changes_nothing(queue, method, arguments, message):
    before = queue.stats()
    with pytest.raises(InvalidInputError, match=message):
        getattr(queue, method)(*arguments)
    assert queue.stats() == before
    queue.reject("flying", ["gpu"], 5.0)  # Neither has the clock moved, nor was a wake noted.
    assert queue.counts().unschedulable == 2
    queue.delete("parked")
    assert queue.next_deadline() == pytest.approx(305)
    queue.check_invariants()


def test_a_clock_that_goes_back_stands_still(queue):
    queue.fail("flying", 1.0)
    assert queue.next_deadline() == 7  # The backoff of a second runs from 5, to the end of a whole second.
    assert queue.pop(2.0) is None


def test_update_of_an_unknown_key_raises(queue):
    with pytest.raises(UnknownKeyError, match="'other' is not in the queue"):
        queue.update("other", 1)


@pytest.mark.parametrize("option", ["initial_backoff", "max_backoff", "max_unschedulable"])
@pytest.mark.parametrize("value", [-1, math.nan, "1", None])
def test_a_bad_duration_is_refused_by_name(option, value):
    with pytest.raises(InvalidInputError, match=option):
        SchedulingQueue(**{option: value})


def test_times_may_be_datetimes_and_lengths_timedeltas():
    queue, now = SchedulingQueue(max_unschedulable=timedelta(minutes=1)), datetime.fromtimestamp(1000, UTC)
    queue.add("a", 0, now)
    queue.reject(queue.pop(now).key, ["gpu"], now)
    assert queue.next_deadline() == pytest.approx(1060)


def test_numpy_scalars_and_negative_times_are_accepted():
    queue = SchedulingQueue()
    queue.add(np.str_("a"), np.int64(-1), np.float32(-1))
    assert queue.pop(-1).priority == -1
    assert "a" in queue
