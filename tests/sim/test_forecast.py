import json
import math
import random

import manifest_builders as build
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sim_samples import figures, jobs, shunter_command, write, write_list

from shunter import (
    AdmissionCheck,
    ClusterQueue,
    Config,
    Forecast,
    InvalidInputError,
    PodSet,
    PodsReady,
    Preemption,
    Scheduler,
    UnknownKeyError,
    Workload,
    simulate,
)
from shunter.forecast.forks import Forks
from shunter.sim import _forecasts, write_report


def job(key, gpus=8, queue="a", **fields):
    return Workload(key, queue, {"gpu": gpus}, **fields)


def busy(*workloads, **policies):
    scheduler = Scheduler()
    scheduler.apply(ClusterQueue("a", {"gpu": 8}, **policies))
    for workload in workloads:
        scheduler.submit(workload)
    scheduler.settle(0)
    return scheduler


def past(*lengths, queue="a", **fields):
    return [(job("old", 1, queue, **fields), length) for length in lengths]


def test_limits_alone_give_the_starts_and_nothing_changes():
    scheduler = busy(job("first", max_runtime=100), job("second", max_runtime=50), job("third"))
    before = scheduler.snapshot()
    assert scheduler.forecast(10) == {"second": Forecast(100, 100), "third": Forecast(150, 150)}
    assert scheduler.forecast(10, ["first"]) == {"first": Forecast(0, 0)}
    assert scheduler.snapshot() == before


def test_an_estimate_counts_before_the_limit_until_it_is_outlived():
    scheduler = busy(job("first", max_runtime=100), job("second"))
    assert [scheduler.forecast(now, estimates={"first": 30})["second"].start for now in (10, 40)] == [30, 100]


def test_a_workload_past_its_limit_may_go_on():
    forecast = busy(job("first", max_runtime=100), job("second")).forecast(1000)["second"]
    assert 1000 < forecast.start < forecast.start_p90


def test_a_job_that_is_not_submitted_yet():
    scheduler = busy(job("short", 4, max_runtime=60), job("long", 4, max_runtime=600), job("other", 64))
    assert [scheduler.forecast(5, new=job("mine", gpus)) for gpus in (4, 8)] == [
        {"mine": Forecast(60, 60)},
        {"mine": Forecast(600, 600)},
    ]
    assert "mine" not in scheduler


def test_preemption_counts():
    scheduler = busy(job("low", priority=0), preemption=Preemption(within_queue="LowerPriority"))
    assert scheduler.forecast(7, new=job("high", priority=9))["high"] == Forecast(7, 7)


def test_a_victim_returns_after_its_delay():
    scheduler = busy(job("victim"))
    scheduler.evict("victim", not_before=500)
    assert scheduler.forecast(10) == {"victim": Forecast(500, 500)}


@pytest.mark.parametrize(
    ("workload", "words"),
    [
        (job("it"), "no time limit"),
        (job("it", 9), "gpu"),
        (job("it", queue="b"), "'b'"),
        (job("it", active=False), "activ"),
    ],
)
def test_it_says_why_it_cannot_tell(workload, words):
    forecast = busy(job("endless"), workload).forecast(1)["it"]
    assert forecast.start is forecast.start_p90 is None and words in forecast.reason


def test_a_strict_queue_behind_a_job_that_never_fits():
    assert "never fit" in busy(job("huge", 9), job("it"), strategy="StrictFIFO").forecast(1)["it"].reason


def test_history_tells_the_share_of_the_limit_that_a_team_uses():
    history = past(*[10] * 50, max_runtime=100) + past(*[90] * 50, queue="b", max_runtime=100)
    forecast = busy(job("first", max_runtime=1000), job("second")).forecast(1, history=history)["second"]
    assert forecast.start == pytest.approx(100)


def test_only_jobs_that_got_as_far_tell_how_long_one_goes_on():
    scheduler, history = busy(job("first"), job("second")), past(*[100, 100, 100, 10_000] * 50)
    early, late = (scheduler.forecast(now, history=history)["second"] for now in (1, 500))
    assert early.start < 300 < 3000 < early.start_p90 and late.start > 3000


def test_later_arrivals_overtake():
    scheduler, now = busy(job("first", max_runtime=100), job("second")), 1
    urgent = [(job("old", priority=9, created=-50.0 * age, max_runtime=100), 100) for age in range(40)]
    meek = [(job("old", priority=-1, created=workload.created, max_runtime=100), 100) for workload, _ in urgent]
    assert scheduler.forecast(now, history=meek)["second"] == Forecast(100, 100)
    assert scheduler.forecast(now, history=urgent)["second"].start > 2000


def test_it_follows_the_seed():
    scheduler, history = busy(job("first"), job("second")), past(*range(10, 1000, 10))
    first, again, other = (scheduler.forecast(1, history=history, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_checks_pass_and_pods_come_up_and_time_limits_hold():
    scheduler = Scheduler(Config(pods_ready=PodsReady(timeout=5, block=True)))
    scheduler.apply(AdmissionCheck("budget"))
    scheduler.apply(ClusterQueue("a", {"gpu": 8}, checks=["budget"]))
    for key in ("first", "second", "third"):
        scheduler.submit(job(key, time_limit=100))
    scheduler.settle(0)
    found = scheduler.forecast(10, estimates={"second": 5000})
    assert [each.start for each in found.values()] == [10, 110, 210]


def test_an_elastic_slice_that_is_replaced_frees_nothing_twice():
    scheduler = Scheduler({"featureGates": {"ElasticJobsViaWorkloadSlices": True}})
    scheduler.apply(ClusterQueue("a", {"gpu": 8}))
    scheduler.submit(Workload("small", "a", PodSet({"gpu": 1}, 4), elastic=True, max_runtime=50))
    scheduler.settle(0)
    scheduler.submit(Workload("large", "a", PodSet({"gpu": 1}, 8), elastic=True, replaces="small", max_runtime=90))
    scheduler.submit(job("next"))
    assert scheduler.forecast(10) == {"large": Forecast(10, 10), "next": Forecast(100, 100)}


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"keys": ["none"]}, UnknownKeyError, "none"),
        ({"keys": "second"}, InvalidInputError, "keys"),
        ({"new": job("first")}, InvalidInputError, "new: there is a workload 'first'"),
        ({"history": [1]}, InvalidInputError, "history: expected a Workload"),
        ({"history": past(math.nan)}, InvalidInputError, "history: workload 'old'"),
        ({"estimates": {"first": -1}}, InvalidInputError, "estimates: 'first'"),
        ({"runs": 0}, InvalidInputError, "runs"),
    ],
)
def test_bad_arguments(arguments, error, words):
    with pytest.raises(error, match=words):
        busy(job("first"), job("second")).forecast(1, **arguments)


POLICIES = st.fixed_dictionaries(
    {
        "strategy": st.sampled_from(["strict-fifo", "best-effort-fifo", "backfill"]),
        "preemption": st.sampled_from(["never", "all"]),
        "fair_sharing": st.booleans(),
        "stop_time": st.sampled_from([0, 7]),
    }
)
ROWS = st.tuples(st.integers(0, 9), st.integers(1, 80), st.integers(1, 8), st.sampled_from("ab"), st.integers(0, 2))


@settings(max_examples=60)
@given(st.lists(ROWS, min_size=1, max_size=14), POLICIES)
def test_with_exact_run_times_and_no_later_arrivals_it_is_exact(rows, policies):
    # A forecast doesn't foresee that a job is evicted before its provisioning is over.
    policies = policies | {"provision_time": 3 * (policies["preemption"] == "never")}
    result = simulate(jobs(*rows), capacity=9, improvements="all", estimates="exact", forecast=True, **policies)
    last = result.submit == result.submit[-1]
    assert result.forecast_wait[last].tolist() == (result.start - result.submit)[last].tolist()
    assert result.forecast_wait_p90[last].tolist() == result.forecast_wait[last].tolist()


def random_rows(seed, first, count, limits):
    chance = random.Random(seed)
    return [
        (60 * number, length := chance.randint(1, 400), chance.choice([1, 2, 4]), "abc"[number % 3], 0, length * limits)
        for number in range(first, first + count)
    ]


@pytest.mark.parametrize("strategy", ["best-effort-fifo", "backfill"])
@pytest.mark.parametrize("limits", [math.nan, 2])
def test_the_future_changes_no_earlier_forecast(strategy, limits):
    rows = random_rows(0, 0, 120, limits)
    first = simulate(jobs(*rows, *random_rows(1, 120, 30, limits)), capacity=8, strategy=strategy, forecast=True)
    # What has not ended by the last of these arrivals belongs to the future too, unless backfill is told of it.
    unseen = first.end > rows[-1][0] if strategy != "backfill" or limits == 2 else np.zeros(120)
    longer = [(row[0], row[1] + 1000 * bool(unseen[index]), *row[2:]) for index, row in enumerate(rows)]
    second = simulate(jobs(*longer, *random_rows(2, 120, 50, limits)), capacity=8, strategy=strategy, forecast=True)
    assert (first.forecast_wait[:120] > 0).sum() > 30 and first.start.tolist() != second.start[:150].tolist()
    np.testing.assert_array_equal(first.forecast_wait[:120], second.forecast_wait[:120])
    np.testing.assert_array_equal(first.forecast_wait_p90[:120], second.forecast_wait_p90[:120])


@pytest.mark.parametrize("options", [{}, {"preemption": "all", "stop_time": 20, "improvements": "all"}])
def test_a_fork_that_is_filled_anew_is_as_good_as_a_fresh_one(monkeypatch, options):
    trace, make = jobs(*random_rows(0, 0, 60, 2)), Forks.make

    def checked(self, used, objects):
        (fork := make(self, used, objects)).check_invariants()
        return fork

    monkeypatch.setattr(Forks, "make", checked)
    reused = simulate(trace, capacity=8, forecast=True, **options)
    monkeypatch.setattr(Forks, "make", lambda self, used, objects: make(self, None, []))
    fresh = simulate(trace, capacity=8, forecast=True, **options)
    np.testing.assert_array_equal(reused.forecast_wait_p90, fresh.forecast_wait_p90)


def test_a_burst_shares_its_futures(monkeypatch):
    trace = jobs((0, 100, 1), *((1000 + second / 100, 100, 1) for second in range(100)))
    monkeypatch.setattr(_forecasts, "WORK_PER_ARRIVAL", 1)
    result = simulate(trace, capacity=1, forecast=True)
    np.testing.assert_allclose(result.forecast_wait, result.wait)


def test_backfills_knowledge_of_run_times_stays_out_of_the_forecast():
    def foreseen(length, **options):
        trace = jobs((0, 10, 4), (20, length, 4), (21, 10, 4))
        return simulate(trace, capacity=4, strategy="backfill", forecast=True, **options).forecast_wait[2]

    assert foreseen(100) == foreseen(5000) and foreseen(100, estimates="exact") == 99


def test_forecasting_leaves_the_run_as_it_is_and_shows_in_every_output(tmp_path):
    rows = "".join(f"{submit},{length},{gpus},{team}\n" for submit, length, gpus, team, *_ in random_rows(0, 0, 80, 1))
    trace, table = write(tmp_path, "jobs.csv", f"submit,runtime,gpus,team\n{rows}"), tmp_path / "out.csv"
    summary = figures(trace, "--capacity", 8, "--forecast", "--jobs-csv", table)
    assert summary.pop("forecast")["jobs"] > 20 and summary == figures(trace, "--capacity", 8)
    assert table.read_text("utf-8-sig").splitlines()[0].endswith('"forecast_wait","forecast_wait_p90"')
    assert "the bound held for" in shunter_command("simulate", trace, "--capacity", 8, "--forecast").stdout
    write_report(simulate(trace, capacity=8, forecast=True), tmp_path / "report.html")
    assert "Forecast against outcome" in (tmp_path / "report.html").read_text("utf-8")


@pytest.fixture
def dump(tmp_path):
    workloads = [
        build.workload("busy", 4, running=True),
        build.workload("next", 4, second=1),
        build.workload("huge", 9),
    ]
    return write_list(tmp_path, "dump.json", build.FLAVOR, *build.queue(), *workloads)


def forecasts(*words):
    outcome = shunter_command("forecast", *words, "--json")
    assert outcome.exit_code == 0, outcome.stderr
    return {row["key"].partition("/")[2]: row for row in json.loads(outcome.stdout)["workloads"]}


def test_the_command_without_a_history(dump):
    assert "no time limit" in forecasts(dump)["next"]["reason"]
    assert "--history" in shunter_command("forecast", dump).stdout


def test_the_command_learns_from_a_history(dump, tmp_path):
    history = write(tmp_path, "past.csv", "submit,runtime,cpus,team\n" + "0,600,1,main\n" * 10)
    new = write_list(tmp_path, "new.json", build.job("mine", 4))
    found = forecasts(dump, "--history", history, "--with", new)
    assert 300 < found["next"]["wait"] < found["next"]["waitP90"] < 2000
    assert found["next"]["wait"] < found["mine"]["wait"] and found["huge"]["start"] is None
    assert list(forecasts(dump, "--history", history, "--workload", "next")) == ["next"]
    assert "9 in 10 by" in shunter_command("forecast", dump, "--history", history).stdout


def test_explain_ends_with_the_forecast(dump, tmp_path):
    history = write(tmp_path, "past.csv", "submit,runtime,cpus\n0,600,1\n")
    assert "It is likely to start in " in shunter_command("explain", "next", dump, "--history", history).stdout
    assert json.loads(shunter_command("explain", "next", dump, "--json").stdout)["forecast"] is None
