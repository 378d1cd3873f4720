import asyncio
import contextvars
import sys
import threading
import time
from collections import Counter
from concurrent.futures import as_completed, wait

import pytest
from job_control import PATIENCE, state, teams, until

from shunter import (
    ClusterQueue,
    Config,
    FairSharing,
    InvalidInputError,
    Node,
    PodSet,
    Preemption,
    Quota,
    ResourceFlavor,
    Runner,
    StateError,
    Topology,
)
from shunter.hosts.runner import job_token
from shunter.model.cluster import HOSTNAME
from shunter.model.improvements import IMPROVEMENTS

ALL = {"queue": "a", "requests": {"gpu": 8}}


class Gate:
    """A job that ignores its token and runs until it is let through."""

    def __init__(self, runner, **options):
        self.entered, self.opened = threading.Event(), threading.Event()
        self.future = runner.submit(self, **{**ALL, **options})
        assert self.entered.wait(PATIENCE)

    def __call__(self):
        self.entered.set()
        return self.opened.wait(PATIENCE)


def yields_once(started):
    started.set()
    if job_token().attempt == 1:
        job_token().wait(PATIENCE)
    return job_token().attempt


def start(runner, fn, **options):
    started = threading.Event()
    future = runner.submit(fn, started, **{**ALL, **options})
    assert started.wait(PATIENCE)
    return future


def test_a_job_gets_its_arguments_and_its_future_can_be_awaited(runner):
    async def main():
        return await runner.submit(int, "ff", base=16, **ALL)

    assert asyncio.run(main()) == 255


def test_an_executor_passes_every_keyword_to_the_function(runner):
    with runner.executor(priority=3, **ALL) as executor:
        future = executor.submit(dict, key=len, priority="high", queue=None)
        assert list(executor.map(abs, [-1, -2])) == [1, 2]
    assert future.result(0) == {"key": len, "priority": "high", "queue": None}
    with pytest.raises(StateError, match="executor has been shut down"):
        executor.submit(int)
    assert runner.submit(int, **ALL).result(PATIENCE) == 0


def test_a_job_inherits_no_context_from_the_last_job_of_its_thread(runner):
    variable = contextvars.ContextVar("variable", default="unset")
    for _ in range(5):
        runner.submit(variable.set, "set", **ALL).result(PATIENCE)
        assert runner.submit(variable.get, **ALL).result(PATIENCE) == "unset"


def test_a_slow_callback_does_not_hold_up_the_next_job(runner):
    gate = Gate(runner)
    following, seen = runner.submit(int, "7", **ALL), []
    gate.future.add_done_callback(lambda _: seen.append(following.result(PATIENCE)))
    gate.opened.set()
    assert until(lambda: seen) == [7]


def test_shutdown_leaves_no_thread():
    before = set(threading.enumerate())
    with Runner(teams("gpu", 4)) as runner:
        runner.submit(int, **ALL)
    until(lambda: set(threading.enumerate()) <= before)


def test_waiting_inside_locked_is_refused_and_changes_nothing(runner):
    with runner.locked():
        future = runner.submit(int, **ALL)
        for call in (runner.shutdown, future.result, future.exception):
            with pytest.raises(StateError, match="inside locked"):
                call()
    assert future.result() == runner.submit(int, **ALL).result() == 0


def test_a_job_that_was_possible_is_refused_once_its_queue_has_shrunk(runner):
    runner.submit(int, **ALL).result(PATIENCE)
    runner.apply(ClusterQueue("a", {"gpu": 1}, cohort="lab"))
    with pytest.raises(InvalidInputError, match="could never start"):
        runner.submit(int, **ALL)


def test_jobs_wait_for_quota_and_start_by_priority(runner):
    gate, order = Gate(runner, priority=9), []
    futures = [runner.submit(order.append, priority, priority=priority, **ALL) for priority in (1, 3, 2)]
    assert (gate.future.running(), futures[0].running()) == (True, False)
    assert runner.explain(futures[0].key).code == "no-fit"
    gate.opened.set()
    wait(futures, PATIENCE)
    assert order == [3, 2, 1]


@pytest.mark.parametrize("call", [lambda: 1 / 0, sys.exit])
def test_a_job_that_raises_fails_its_future(runner, call):
    assert isinstance(runner.submit(call, **ALL).exception(PATIENCE), ZeroDivisionError | SystemExit)


def test_a_borrower_is_asked_to_stop_and_runs_again(runner):
    borrower = start(runner, yields_once)
    owner = Gate(runner, queue="b", requests={"gpu": 4})
    assert not borrower.running()
    owner.opened.set()
    assert borrower.result(PATIENCE) == 2


def test_a_job_that_stops_by_raising_runs_again(runner):
    def job(started):
        started.set()
        while job_token().attempt == 1:
            job_token().raise_if_stop_requested()
            time.sleep(0.001)
        return "done"

    victim = start(runner, job)
    runner.submit(int, priority=1, **ALL)
    assert victim.result(PATIENCE) == "done"


def test_a_job_that_does_not_stop_keeps_its_quota_and_its_result(runner):
    gate = Gate(runner)
    urgent = runner.submit(gate.opened.is_set, priority=1, **ALL)
    until(lambda: state(runner, gate.future) == "stopping")
    assert not wait([urgent], 0.3).done  # Longer than the grace period.
    gate.opened.set()
    assert urgent.result(PATIENCE) is gate.future.result(PATIENCE) is True


def test_cancelling_a_waiting_job_withdraws_it(runner):
    gate, ran = Gate(runner), []
    future = runner.submit(ran.append, 1, **ALL)
    assert future.cancel()
    assert list(as_completed([future], PATIENCE)) == [future]
    gate.opened.set()
    runner.shutdown()
    assert ran == []


def test_a_cancelled_job_holds_its_quota_until_it_has_ended(runner):
    gate = Gate(runner)
    assert gate.future.cancel()
    assert state(runner, gate.future) == "running"
    following = runner.submit(gate.opened.is_set, **ALL)
    gate.opened.set()
    assert following.result(PATIENCE)


def test_a_timeout_in_asyncio_stops_the_job(runner):
    future = start(runner, yields_once)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(future, 0.01))
    assert wait([future], PATIENCE).done == {future}
    assert future.cancelled()


@pytest.mark.parametrize("requests", [{"gpu": 1}, PodSet({"gpu": 1}, count=3)])
def test_a_thread_that_cannot_start_fails_the_job(runner, monkeypatch, requests):
    real_start, allowed = threading.Thread.start, [True, True] if isinstance(requests, PodSet) else []

    def limited_start(thread):
        if not (allowed and allowed.pop()):
            raise RuntimeError("can't start new thread")
        real_start(thread)

    monkeypatch.setattr(threading.Thread, "start", limited_start)
    future = runner.submit(lambda: job_token().wait(PATIENCE), queue="a", requests=requests)
    assert "can't start" in str(future.exception(PATIENCE))


def test_a_gang_runs_all_at_once_and_returns_a_result_for_each_pod(runner):
    barrier = threading.Barrier(3, timeout=PATIENCE)

    def pod():
        barrier.wait()
        return job_token().pod_set, job_token().rank, job_token().size

    pod_sets = [PodSet({"gpu": 1}, name="leader"), PodSet({"gpu": 2}, count=2, name="worker")]
    results = runner.submit(pod, queue="a", requests=pod_sets).result(PATIENCE)
    assert results == [("leader", 0, 3), ("worker", 1, 3), ("worker", 2, 3)]


def test_the_error_of_one_pod_stops_the_gang(runner):
    future = runner.submit(
        lambda: job_token().wait() if job_token().rank < 2 else 1 / 0, queue="a", requests=PodSet({"gpu": 1}, count=3)
    )
    assert isinstance(future.exception(PATIENCE), ZeroDivisionError)


def test_a_job_starts_over_where_the_scheduler_moves_it(runner):
    def node(name):
        return Node(name, {"gpu": 8, "pods": 1}, {HOSTNAME: name})

    for obj in (Topology("hosts", [HOSTNAME]), ResourceFlavor("*", topology="hosts"), node("first")):
        runner.apply(obj)
    future = start(runner, lambda started: (yields_once(started), job_token().node))
    runner.apply(node("second"))
    with runner.locked() as scheduler:
        scheduler.fail_node("first")
    assert future.result(PATIENCE) == (2, "second")


def test_draining_a_queue_stops_its_jobs_until_it_resumes(runner):
    future = start(runner, yields_once)
    runner.apply(ClusterQueue("a", {"gpu": 4}, cohort="lab", stop_policy="HoldAndDrain"))
    until(lambda: not future.running())
    runner.apply(ClusterQueue("a", {"gpu": 4}, cohort="lab"))
    assert future.result(PATIENCE) == 2


def test_callbacks_and_jobs_may_submit_but_not_wait_for_the_runner(runner):
    gate, chained = Gate(runner), []
    gate.future.add_done_callback(lambda _: chained.append(runner.submit(runner.shutdown, **ALL)))
    gate.opened.set()
    assert isinstance(until(lambda: chained)[0].exception(PATIENCE), StateError)


def test_shutdown_runs_what_waits_and_refuses_more(runner):
    gate = Gate(runner)
    futures = [runner.submit(int, index, **ALL) for index in range(5)]
    runner.shutdown(wait=False)
    with pytest.raises(StateError, match="shut down"):
        runner.submit(int, **ALL)
    gate.opened.set()
    runner.shutdown()
    assert [future.result(0) for future in futures] == [0, 1, 2, 3, 4]


def test_shutdown_can_cancel_what_waits(runner):
    gate = Gate(runner)
    waiting = runner.submit(int, **ALL)
    runner.shutdown(wait=False, cancel_futures=True)
    gate.opened.set()
    assert (waiting.cancelled(), gate.future.result(PATIENCE)) == (True, True)


def test_shutdown_fails_the_jobs_that_nothing_will_admit(runner):
    runner.apply(ClusterQueue("a", {"gpu": 4}, cohort="lab", stop_policy="Hold"))
    future = runner.submit(int, **ALL)
    runner.shutdown()
    with pytest.raises(StateError, match="could not start before shutdown: ClusterQueue a is stopped"):
        future.result(0)


def test_an_error_in_the_with_block_stops_everything():
    with pytest.raises(KeyboardInterrupt), Runner(teams("gpu", 4)) as runner:
        futures = [start(runner, yields_once), runner.submit(int, **ALL)]
        raise KeyboardInterrupt
    assert all(future.cancelled() for future in futures)


def test_a_blocked_head_does_not_keep_the_loop_awake(runner):
    runner.apply(ClusterQueue("a", {"gpu": 4}, cohort="lab", strategy="StrictFIFO"))
    gate = Gate(runner)
    runner.submit(int, **ALL)
    time.sleep(0.1)
    assert sum(map(sum, runner._cycle_times.counts)) < 10
    gate.opened.set()


@pytest.mark.parametrize(
    ("fn", "options", "message"),
    [
        (int, {"queue": "c"}, "ClusterQueue 'c' doesn't exist"),
        (int, {"requests": {"gpu": 9}}, "could never start: it needs 9 gpu"),
        (int, {"requests": {"tpu": 1}}, "no quota for tpu"),
        (int, {"requests": {"gpu": -1}}, "gpu"),
        (int, {"priority": "high"}, "priority"),
        (int, {"key": "taken"}, "has not ended yet"),
        ("ls", {}, "submit_process"),
    ],
)
def test_a_bad_job_is_refused(runner, fn, options, message):
    gate = Gate(runner, key="taken")
    with pytest.raises(InvalidInputError, match=message):
        runner.submit(fn, **{**ALL, **options})
    gate.opened.set()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, tuple(IMPROVEMENTS)),
        ({"config": Config(fair_sharing=FairSharing())}, tuple(IMPROVEMENTS)),
        ({"config": Config(improvements=["fair-refill"])}, ("fair-refill",)),
        ({"config": {"improvements": []}}, ()),
        ({"improvements": ()}, ()),
    ],
)
def test_improvements_are_on_unless_told_otherwise(options, expected):
    with Runner(**options) as runner, runner.locked() as scheduler:
        assert scheduler.config.improvements == expected


def test_there_is_no_token_outside_a_job():
    with pytest.raises(StateError, match="job's own thread"):
        job_token()


def until_stopped(entered):
    entered.set()
    job_token().wait(PATIENCE)


def test_when_the_loop_dies_every_future_fails_with_the_cause(monkeypatch):
    with Runner([ClusterQueue("a", {"gpu": 8})]) as runner:
        running = runner.submit(until_stopped, entered := threading.Event(), **ALL)
        assert entered.wait(PATIENCE)
        waiting = runner.submit(int, **ALL)
        with runner.locked():
            monkeypatch.setattr(runner, "_carry_out", lambda decisions: 1 / 0)
        for future in (running, waiting):
            error = future.exception(PATIENCE)
            assert isinstance(error, StateError)
            assert isinstance(error.__cause__, ZeroDivisionError)
        with pytest.raises(StateError, match="the runner has failed: ZeroDivisionError"):
            runner.submit(int, **ALL)
    runner.check_invariants()


def test_jobs_removed_behind_the_runners_back_fail_and_others_go_on():
    with Runner([ClusterQueue("a", {"gpu": 8})]) as runner:
        running = runner.submit(until_stopped, entered := threading.Event(), **ALL)
        assert entered.wait(PATIENCE)
        waiting, other = runner.submit(int, **ALL), runner.submit(int, "7", **ALL)
        with runner.locked() as scheduler:
            scheduler.finish(running.key)
            scheduler.delete(waiting.key)
        for future in (running, waiting):
            with pytest.raises(StateError, match=r"was removed inside locked\(\)"):
                future.result(PATIENCE)
        assert other.result(PATIENCE) == 7
    runner.check_invariants()


def test_a_coroutine_function_is_refused():
    with Runner([ClusterQueue("a", {"gpu": 8})]) as runner, pytest.raises(InvalidInputError, match="never be awaited"):
        runner.submit(asyncio.sleep, 0, **ALL)


@pytest.mark.parametrize("improvements", [(), "all"])
def test_no_job_starts_in_quota_that_a_victim_still_holds(improvements):
    preemption = Preemption(within_queue="LowerPriority", reclaim="Any")
    queues = [ClusterQueue(team, {"gpu": Quota(4, 3)}, cohort="lab", preemption=preemption) for team in "abc"]
    with Runner(queues, improvements=improvements) as runner:
        *others, victim = (
            Gate(runner, queue=queue, requests={"gpu": 3}, priority=priority)
            for queue, priority in (("b", 7), ("c", 6), ("c", 2))
        )
        opened, started = threading.Event(), Counter()

        def job(gpus):
            started["gpu"] += gpus
            opened.wait(PATIENCE)

        with runner.locked():  # All three are heads of one cycle.
            for queue, gpus, priority in (("c", 2, 9), ("a", 1, 6), ("b", 3, 4)):
                runner.submit(job, gpus, queue=queue, requests={"gpu": gpus}, priority=priority)
        until(lambda: state(runner, victim.future) == "stopping")
        time.sleep(0.05)
        early = started["gpu"]
        for event in (victim.opened, opened, *(gate.opened for gate in others)):
            event.set()
    assert early <= 3
    assert started["gpu"] == 6
