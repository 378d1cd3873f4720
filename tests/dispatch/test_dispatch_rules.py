import gc
import math
import tracemalloc
from datetime import datetime

import pytest

from shunter import Dispatcher, Federation, InvalidInputError, Scheduler, StateError, UnknownKeyError
from shunter.dispatch import DispatchStatus


def brief(actions):
    """Spell actions as "create k@a#1, ..."."""
    return ", ".join(f"{kind} {key}@{cluster}#{attempt}" for kind, key, cluster, attempt in actions)


def waiting(clusters="ab", keys="k", **options):
    dispatcher = Dispatcher(list(clusters), **options)
    for key in keys:
        dispatcher.submit(key, 0)
    return dispatcher


def incremental(clusters="abcde", keys="k", step=2, **options):
    return waiting(clusters, keys, mode="incremental", step=step, **options)


def running_on_a(**options):
    dispatcher = waiting(**options)
    dispatcher.admitted("k", "a", 1, 0)
    return dispatcher


class TestNomination:
    def test_all_at_once_offers_everywhere_in_list_order_without_a_timer(self):
        dispatcher = Dispatcher(["c", "a", "b"], step=3)
        assert brief(dispatcher.submit("k", 0)) == "create k@c#1, create k@a#1, create k@b#1"
        assert dispatcher.next_deadline() is None

    def test_a_known_key_does_nothing_and_attempts_are_counted_across_keys(self):
        dispatcher = waiting("a")
        assert dispatcher.submit("k", 0) == []
        assert brief(dispatcher.submit("m", 0)) == "create m@a#2"

    def test_defaults_are_three_clusters_every_five_minutes(self):
        dispatcher = waiting("abcd", mode="incremental")
        assert dispatcher.status("k") == DispatchStatus(attempt=1, nominated=("a", "b", "c"), deadline=300)

    def test_rounds_add_copies_and_an_unfilled_round_has_no_timer(self):
        dispatcher = incremental()
        assert dispatcher.tick(299) == []
        assert brief(dispatcher.tick(300)) == "create k@c#1, create k@d#1"
        assert brief(dispatcher.tick(600)) == "create k@e#1"
        assert dispatcher.next_deadline() is None

    def test_a_late_tick_opens_one_round(self):
        dispatcher = incremental(step=1)
        assert brief(dispatcher.tick(5000)) == "create k@b#1"
        assert dispatcher.next_deadline() == 5300

    def test_only_tick_fires_timers(self):
        dispatcher = incremental(step=1)
        assert brief(dispatcher.submit("m", 5000)) == "create m@a#2"
        assert dispatcher.next_deadline() == 300

    def test_a_round_opens_even_if_nothing_is_eligible(self):
        dispatcher = incremental("a", step=1)
        assert dispatcher.set_clusters(["a"], 1) == dispatcher.tick(300) == []
        assert brief(dispatcher.set_clusters(["a", "b", "c"], 310)) == "create k@b#1"
        assert dispatcher.next_deadline() == 610

    def test_inactive_clusters_take_no_slot_and_get_a_free_one_on_return(self):
        dispatcher = incremental("abc", keys="", step=3)
        dispatcher.set_active("a", False, 0)
        assert brief(dispatcher.submit("k", 0)) == "create k@b#1, create k@c#1"
        assert brief(dispatcher.set_active("a", True, 7)) == "create k@a#1"
        assert dispatcher.next_deadline() == 307

    def test_slots_are_never_refunded(self):
        dispatcher = incremental()
        assert dispatcher.set_active("a", False, 1) == dispatcher.set_clusters(list("abcdef"), 2) == []
        assert dispatcher.next_deadline() == 300

    def test_a_restriction_keeps_list_order_and_lasts_across_attempts(self):
        dispatcher = waiting("abc", keys="")
        assert brief(dispatcher.submit("k", 0, clusters=["later", "c", "a"])) == "create k@a#1, create k@c#1"
        assert brief(dispatcher.set_clusters(["a", "b", "c", "later"], 0)) == "create k@later#1"
        dispatcher.evicted("k", "a", 1, 0)
        assert dispatcher.status("k").nominated == ("a", "c", "later")
        assert dispatcher.submit("nowhere", 0, clusters=set()) == []

    @pytest.mark.parametrize("end", [lambda d: d.admitted("k", "a", 1, 1), lambda d: d.withdraw("k", 1)])
    def test_winning_or_ending_cancels_the_round_timer(self, end):
        dispatcher = incremental()
        end(dispatcher)
        assert (dispatcher.next_deadline(), dispatcher.tick(1000)) == (None, [])

    def test_an_infinite_round_sets_no_timer(self):
        assert incremental(round_timeout=math.inf).next_deadline() is None


class TestReports:
    def test_the_first_admission_wins(self):
        dispatcher = waiting("abc")
        assert brief(dispatcher.admitted("k", "b", 1, 1)) == "delete k@a#1, delete k@c#1, start k@b#1"
        assert dispatcher.admitted("k", "b", 1, 1) == []
        assert dispatcher.status("k") == DispatchStatus(attempt=1, nominated=("b",), winner="b")

    @pytest.mark.parametrize("report", ["admitted", "evicted", "finished"])
    @pytest.mark.parametrize("copy", [("k", "b", 1), ("k", "a", 2), ("k", "z", 1), ("other", "a", 1)])
    def test_a_report_about_no_live_copy_changes_nothing(self, report, copy):
        dispatcher = running_on_a()
        assert getattr(dispatcher, report)(*copy, 1) == []
        assert dispatcher.status("k") == running_on_a().status("k")

    def test_an_eviction_restarts_from_the_top_of_the_list(self):
        dispatcher = incremental(step=1)
        dispatcher.tick(300)
        dispatcher.admitted("k", "b", 1, 301)
        assert brief(dispatcher.evicted("k", "b", 1, 302)) == "retry k@b#1, delete k@b#1, create k@a#2"
        assert dispatcher.status("k") == DispatchStatus(attempt=2, nominated=("a",), deadline=602)

    def test_an_eviction_may_overtake_its_admission(self):
        dispatcher = waiting()
        expected = "retry k@b#1, delete k@a#1, delete k@b#1, create k@a#2, create k@b#2"
        assert brief(dispatcher.evicted("k", "b", 1, 1)) == expected
        assert dispatcher.admitted("k", "b", 1, 2) == []

    def test_an_eviction_is_not_lost_to_a_round_that_opened_meanwhile(self):
        dispatcher = incremental(step=1)
        dispatcher.tick(300)
        assert brief(dispatcher.evicted("k", "a", 1, 300)) == "retry k@a#1, delete k@a#1, delete k@b#1, create k@a#2"

    def test_only_the_winner_finishes(self):
        dispatcher = waiting()
        assert dispatcher.finished("k", "a", 1, 1) == []
        dispatcher.admitted("k", "a", 1, 1)
        assert brief(dispatcher.finished("k", "a", 1, 2)) == "delete k@a#1"
        assert ("k" in dispatcher, len(dispatcher)) == (False, 0)

    @pytest.mark.parametrize(("report", "expected"), [("finished", ""), ("evicted", "retry k@a#1, create k@b#2")])
    def test_an_end_counts_at_once_even_from_an_inactive_cluster(self, report, expected):
        dispatcher = running_on_a()
        dispatcher.set_active("a", False, 1)
        assert brief(getattr(dispatcher, report)("k", "a", 1, 2)) == expected
        assert dispatcher.next_deadline() is None
        assert brief(dispatcher.set_active("a", True, 3)).startswith("delete k@a#1")

    def test_a_withdrawn_key_can_be_submitted_again(self):
        dispatcher = waiting()
        assert brief(dispatcher.withdraw("k", 1)) == "delete k@a#1, delete k@b#1"
        assert dispatcher.withdraw("k", 1) == []
        assert brief(dispatcher.submit("k", 2)) == "create k@a#2, create k@b#2"
        assert dispatcher.admitted("k", "a", 1, 3) == []


class TestClusters:
    def test_a_winner_is_lost_counting_from_the_disconnection(self):
        dispatcher = running_on_a()
        assert dispatcher.set_active("a", False, 100) == dispatcher.set_active("a", False, 500) == []
        assert dispatcher.tick(999) == []
        assert brief(dispatcher.tick(1000)) == "retry k@a#1, create k@b#2"
        assert brief(dispatcher.set_active("a", True, 1001)) == "delete k@a#1, create k@a#2"
        assert dispatcher.set_active("a", True, 1001) == []

    def test_waiting_copies_and_an_infinite_timeout_set_no_timer(self):
        for dispatcher in (waiting(), running_on_a(lost_timeout=math.inf)):
            dispatcher.set_active("a", False, 1)
            assert dispatcher.next_deadline() is None
            assert "a" in dispatcher.status("k").nominated

    def test_returning_cancels_even_an_overdue_timer(self):
        dispatcher = running_on_a()
        dispatcher.set_active("a", False, 0)
        assert dispatcher.set_active("a", True, 5000) == dispatcher.tick(5000) == []
        assert dispatcher.status("k").winner == "a"

    def test_a_held_admission_wins_on_return_before_slots_are_filled(self):
        dispatcher = waiting()
        dispatcher.set_active("a", False, 1)
        assert dispatcher.admitted("k", "a", 1, 2) == []
        dispatcher.submit("m", 2)
        assert brief(dispatcher.set_active("a", True, 3)) == "delete k@b#1, start k@a#1, create m@a#2"

    def test_a_held_admission_loses_to_one_from_an_active_cluster(self):
        dispatcher = waiting()
        dispatcher.set_active("a", False, 1)
        dispatcher.admitted("k", "a", 1, 2)
        assert brief(dispatcher.admitted("k", "b", 1, 3)) == "start k@b#1"
        assert brief(dispatcher.set_active("a", True, 4)) == "delete k@a#1"

    def test_a_held_admission_does_not_outlive_its_attempt(self):
        dispatcher = waiting()
        dispatcher.set_active("a", False, 1)
        dispatcher.admitted("k", "a", 1, 2)
        dispatcher.evicted("k", "b", 1, 3)
        assert brief(dispatcher.set_active("a", True, 4)) == "delete k@a#1, create k@a#2"

    def test_removal_restarts_naming_the_first_removed_cluster_of_the_old_list(self):
        dispatcher = waiting("abc")
        assert dispatcher.set_clusters(["c", "b", "a"], 1) == []
        expected = "retry k@b#1, delete k@a#1, delete k@b#1, delete k@c#1, create k@c#2"
        assert brief(dispatcher.set_clusters(["c"], 2)) == expected

    def test_removal_restarts_a_winner_only_if_it_runs_there(self):
        dispatcher = running_on_a()
        assert dispatcher.set_clusters(["a", "c"], 1) == []
        assert brief(dispatcher.set_clusters(["c"], 2)) == "retry k@a#1, delete k@a#1, create k@c#2"

    def test_reordering_affects_future_nominations(self):
        dispatcher = incremental("abc", step=1)
        assert dispatcher.set_clusters(["c", "b", "a"], 1) == []
        assert brief(dispatcher.tick(300)) == "create k@c#1"

    def test_inactivity_and_owed_deletes_survive_removal(self):
        dispatcher = running_on_a()
        dispatcher.set_active("a", False, 1)
        assert brief(dispatcher.set_clusters(["b"], 2)) == "retry k@a#1, create k@b#2"
        assert dispatcher.set_clusters(["a", "b"], 3) == dispatcher.set_clusters(["b"], 3) == []
        assert brief(dispatcher.set_active("a", True, 4)) == "delete k@a#1"

    def test_an_unlisted_cluster_can_be_made_inactive(self):
        dispatcher = waiting()
        dispatcher.set_active("z", False, 0)
        assert dispatcher.set_clusters(["a", "b", "z"], 0) == []
        assert repr(dispatcher) == "<Dispatcher clusters=['a', 'b', 'z'] inactive=['z'] workloads=1>"

    def test_several_keys_are_handled_in_order_of_submission_not_of_deadline(self):
        dispatcher = waiting("abc", keys="zy")
        dispatcher.admitted("y", "a", 2, 0)
        dispatcher.admitted("z", "b", 1, 0)
        dispatcher.set_active("a", False, 1)
        dispatcher.set_active("b", False, 2)
        assert brief(dispatcher.tick(1000)) == "retry z@b#1, retry y@a#2, create z@c#3, create y@c#4"


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "eager"},
        {"step": 0},
        {"step": 1.5},
        {"round_timeout": 0},
        {"round_timeout": math.nan},
        {"lost_timeout": -1},
        {"lost_timeout": None},
        {"lost_timeout": datetime(2026, 1, 1)},
        {"clusters": ["a", "a"]},
        {"clusters": "east"},
        {"clusters": {"a", "b"}},
        {"clusters": [1]},
    ],
)
def test_a_bad_option_is_refused_by_name(options):
    with pytest.raises(InvalidInputError, match=f"^{next(iter(options))}: "):
        Dispatcher(**{"clusters": ["a"], **options})


@pytest.mark.parametrize(
    "call",
    [
        lambda d: d.submit("m", 20, clusters="a"),
        lambda d: d.submit(None, 20),
        lambda d: d.admitted("k", "a", "1", 20),
        lambda d: d.evicted("k", "a", 1, math.nan),
        lambda d: d.finished("k", 7, 1, 20),
        lambda d: d.set_active("a", "no", 20),
        lambda d: d.set_clusters(["b", "b"], 20),
        lambda d: d.tick("9"),
        lambda d: d.update("k", 20, clusters="a"),
        lambda d: d.blocked("k", "a", 1, 20, can_preempt="no"),
        lambda d: d.keys("parked"),
    ],
)
def test_a_bad_call_changes_nothing(call):
    dispatcher = waiting()
    dispatcher.tick(10)
    with pytest.raises(InvalidInputError):
        call(dispatcher)
    assert brief(dispatcher.admitted("k", "a", 1, 10) + dispatcher.submit("m", 10)) == (
        "delete k@b#1, start k@a#1, create m@a#2, create m@b#2"
    )


def test_status_of_an_unknown_key_raises():
    with pytest.raises(UnknownKeyError, match="'m'"):
        waiting().status("m")


def test_memory_returns_as_workloads_go():
    dispatcher = incremental()
    tracemalloc.start()
    for index in range(3000):
        dispatcher.submit(f"job-{index}", 0)
    for index in range(3000):
        dispatcher.withdraw(f"job-{index}", 0)
    gc.collect()  # Also empties the interpreter's free lists.
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < peak / 100


def test_a_clock_that_goes_back_stands_still():
    dispatcher = Dispatcher(["a", "b"], "incremental", step=1, round_timeout=5)
    dispatcher.tick(100)
    assert dispatcher.submit("k", 10) == [("create", "k", "a", 1)]
    assert dispatcher.next_deadline() == 105


def test_keys_states_and_an_eviction_by_the_host():
    dispatcher = Dispatcher(["a"])
    for key in "km":
        dispatcher.submit(key, 0)
    dispatcher.admitted("m", "a", 2, 1)
    assert (dispatcher.keys(), dispatcher.keys("running"), dispatcher.state("k")) == (["k", "m"], ["m"], "waiting")
    with pytest.raises(StateError, match="not running"):
        dispatcher.evict("k", 2)
    assert dispatcher.evict("m", 2) == [("retry", "m", "a", 2), ("delete", "m", "a", 2), ("create", "m", "a", 3)]


def test_widening_the_limit_adds_copies_and_narrowing_it_restarts():
    dispatcher = Dispatcher(["a", "b"])
    dispatcher.submit("k", 0, clusters=["a"])
    assert dispatcher.update("k", 1, clusters=None) == [("create", "k", "b", 1)]
    actions = dispatcher.update("k", 2, clusters=["b"])
    assert (actions[0], actions[-1]) == (("retry", "k", "a", 1), ("create", "k", "b", 2))


def test_one_cluster_at_a_time_may_preempt_once_all_copies_are_blocked():
    dispatcher = Dispatcher(["a", "b", "c"], preemption_timeout=60)
    dispatcher.submit("k", 0)
    assert dispatcher.blocked("k", "c", 1, 1, can_preempt=True) == []
    assert dispatcher.blocked("k", "b", 1, 2, can_preempt=True) == []
    assert dispatcher.blocked("k", "a", 1, 3, can_preempt=False) == [("preempt", "k", "b", 1)]
    assert (dispatcher.status("k").preempting, dispatcher.next_deadline()) == (("b",), 63)
    assert dispatcher.tick(63) == [("preempt", "k", "c", 1)]
    assert dispatcher.next_deadline() is None


def test_a_silent_copy_delays_preemption_only_for_the_timeout():
    dispatcher = Dispatcher(["a", "b"], preemption_timeout=60)
    dispatcher.submit("k", 0)
    dispatcher.blocked("k", "b", 1, 1, can_preempt=True)
    assert dispatcher.tick(dispatcher.next_deadline()) == [("preempt", "k", "b", 1)]


def test_later_rounds_are_tried_before_anybody_is_evicted():
    dispatcher = Dispatcher(["a", "b"], "incremental", step=1)
    dispatcher.submit("k", 0)
    assert dispatcher.blocked("k", "a", 1, 1, can_preempt=True) == [("create", "k", "b", 1)]
    assert dispatcher.set_active("b", False, 2) == [("preempt", "k", "a", 1)]


def test_a_damaged_or_foreign_snapshot_is_refused(tmp_path):
    waiting().save(tmp_path / "state")
    assert Dispatcher.load(tmp_path / "state").status("k") == waiting().status("k")
    data = waiting().snapshot()
    damaged = [data[:size] for size in range(len(data))]
    damaged += [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in range(len(data))]
    for bad in [*damaged, Scheduler().snapshot(), Federation({}).snapshot(), "state"]:
        with pytest.raises(InvalidInputError, match="snapshot"):
            Dispatcher.restore(bad)
