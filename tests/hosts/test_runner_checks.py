"""Admission checks, time limits and forecasts."""

import threading
import time
from concurrent.futures import wait
from contextlib import contextmanager
from datetime import timedelta

import pytest
from job_control import PATIENCE, state, until

from shunter import (
    AdmissionCheck,
    ClusterQueue,
    Config,
    InvalidInputError,
    PodsReady,
    Preemption,
    Runner,
    StateError,
    job_token,
)

ALL = {"queue": "a", "requests": {"gpu": 8}}


def queue(*checks, **options):
    return ClusterQueue("a", {"gpu": 8}, checks=checks, preemption=Preemption(within_queue="LowerPriority"), **options)


@contextmanager
def runner_with(**checks):
    with Runner([queue(*checks)], checks=checks) as runner:
        yield runner
        runner.check_invariants()


def test_a_job_holds_quota_and_starts_only_when_all_its_checks_have_passed():
    rented, seen = threading.Event(), []

    def rent(workload, admission):
        seen.append((workload.key, admission.flavors))
        return rented.wait(PATIENCE)

    with runner_with(rent=rent, budget=lambda *_: True) as runner:
        future = runner.submit(rented.is_set, key="job", **ALL)
        until(lambda: seen)
        assert (state(runner, future), runner.explain("job").code) == ("reserved", "awaiting-checks")
        runner.shutdown(wait=False)
        assert not wait([future], 0.05).done
        rented.set()
    assert (future.result(0), seen) == (True, [("job", {"gpu": "*"})])


@pytest.mark.parametrize(
    ("check", "error", "message"),
    [
        (lambda *_: False, StateError, "rejected by an admission check"),
        (lambda *_: 1 / 0, ZeroDivisionError, "division"),
        (lambda *_: None, InvalidInputError, "check 'budget' returned None"),
    ],
)
def test_a_check_that_does_not_pass_fails_the_job_and_frees_its_quota(check, error, message):
    with runner_with(budget=check) as runner:
        for future in [runner.submit(pytest.fail, **ALL) for _ in range(2)]:
            with pytest.raises(error, match=message):
                future.result(PATIENCE)


@pytest.mark.parametrize("improvements", [(), "all"])
def test_a_retry_asks_again_later(improvements):
    answers, began = [True, timedelta(seconds=0.03), 0.02], time.monotonic()
    with Runner([queue("budget")], checks={"budget": lambda *_: answers.pop()}, improvements=improvements) as runner:
        future = runner.submit(time.monotonic, **ALL)
    assert future.result(0) - began >= 0.05 and answers == []


@pytest.mark.parametrize("loss", ["preempted", "held", "cancelled"])
def test_a_check_is_stopped_when_the_job_loses_its_quota_and_its_answer_is_void(loss):
    calls = []

    def check(workload, _):
        calls.append(workload.key)
        return len(calls) > 1 or not job_token().wait(PATIENCE)

    with runner_with(slow=check) as runner:
        future = runner.submit(int, key="job", **ALL)
        until(lambda: calls)
        if loss == "preempted":
            runner.submit(int, priority=1, **ALL)
        elif loss == "held":
            runner.apply(queue("slow", stop_policy="Hold"))
            runner.apply(queue("slow"))
        else:
            future.cancel()
    assert calls.count("job") == 1 if loss == "cancelled" else (future.result(0), calls.count("job")) == (0, 2)


def test_a_check_without_a_function_is_answered_through_locked_and_one_can_be_added():
    with Runner([AdmissionCheck("manual"), queue("manual")], checks={"late": lambda *_: True}) as runner:
        future = runner.submit(int, "7", **ALL)
        until(lambda: state(runner, future) == "reserved")
        runner.apply(queue("manual", "late"))
        with runner.locked() as scheduler:
            scheduler.report_check(future.key, "manual", "Ready", 0)
        assert future.result(PATIENCE) == 7
        forgotten = runner.submit(int, **ALL)
    assert "waits for the admission check manual" in str(forgotten.exception(0))


def test_a_time_limit_stops_functions_and_commands(runner):
    limited = runner.executor(time_limit=timedelta(seconds=0.05), **ALL)
    futures = [
        limited.submit(lambda: job_token().wait(PATIENCE)),
        runner.submit_process(["sleep", "100"], time_limit=0.05, **ALL),
    ]
    assert [type(future.exception(PATIENCE)) for future in futures] == [TimeoutError] * 2
    assert runner.submit(dict, time_limit=5, **ALL).result(PATIENCE) == {"time_limit": 5}


def test_a_job_that_has_started_counts_as_ready():
    with Runner([queue()], Config(pods_ready=PodsReady(timeout=0.02, block=True))) as runner:
        futures = [runner.submit(lambda: job_token().wait(0.1), queue="a", requests={"gpu": 1}) for _ in range(2)]
    assert [future.result(0) for future in futures] == [False, False]


def test_a_forecast_for_one_job(runner):
    runner.submit(int, **ALL).result(PATIENCE)
    with runner.executor(queue="b", requests={"gpu": 8}) as other:
        other.submit(int)
    running = runner.submit(lambda: job_token().wait(PATIENCE), max_runtime=1000, **ALL)
    until(running.running)
    waiting, before = runner.submit(int, **ALL), time.time()
    forecast = runner.forecast(waiting.key)
    assert before - 1 <= forecast.start <= forecast.start_p90 <= time.time() + 1001
    assert len(runner._history) == 2
