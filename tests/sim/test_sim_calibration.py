import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_site import DAY, HOUR, MadeUpSite
from sim_samples import figures, shunter_command, write

from shunter import InvalidInputError, simulate
from shunter.sim import read_trace
from shunter.sim._site import Site
from shunter.sim._team_limits import TeamLimits
from shunter.sim.calibration import calibrate
from shunter.sim.fidelity import fidelity_of

HIDDEN = MadeUpSite(capacity=48, reduced=[(8 * DAY, 8.5 * DAY, 0)], most_gpus={"vision": 16}, delay=30)


def calibrated(site, settings=(), **log):
    return calibrate(read_trace(site.log(**log)), dict(settings))


@pytest.fixture(scope="module")
def log_file(tmp_path_factory):
    path, log = tmp_path_factory.mktemp("logs") / "jobs.csv", HIDDEN.log()
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([log, *zip(*log.values(), strict=True)])
    return path


@pytest.mark.parametrize("stated", [(), ("--capacity", 64)])
def test_a_hidden_capacity_outage_team_limit_and_delay_are_recovered(log_file, stated):
    output = figures(log_file, "--calibrate", *stated)
    found = output["calibration"]
    assert (found["capacity"], found["startDelay"], found["strategy"]) == (48, 30, "BestEffortFIFO")
    assert found["teamLimits"] == {"by": "team", "amount": {"vision": 16}, "jobs": {}}
    assert found["outages"] == [pytest.approx({"from": 8 * DAY, "until": 8.5 * DAY}, abs=HOUR / 2)]
    assert found["laterHalf"]["factor"] < 1.2 and not found["laterHalfUncalibrated"]["trusted"]
    assert output["meanWait"] == pytest.approx(output["meanRecordedWait"], rel=0.2)
    assert output["jobs"] == len(read_trace(log_file))


def test_variants_run_on_the_calibrated_site(log_file):
    baseline, doubled = figures(log_file, "--calibrate", "--compare", "capacity=96", "--workers", 1)[
        "variants"
    ].values()
    assert doubled["queues"]["speech"]["meanWait"] < baseline["queues"]["speech"]["meanWait"] * 0.7
    assert doubled["maxWait"] > 11 * HOUR  # The outage is still there.
    assert doubled["queues"]["vision"]["meanWait"] > 3 * doubled["queues"]["speech"]["meanWait"]  # So is the limit.


def test_the_findings_in_words(log_file):
    outcome = shunter_command("simulate", log_file, "--calibrate")
    for words in (
        "Usable capacity: 48 GPUs",
        "from 2025-03-11 00:",
        "16 GPUs for vision",
        "were not fitted",
        "Unexplained",
    ):
        assert words in outcome.stdout
    assert not outcome.stderr


@pytest.mark.parametrize("options", [(), ("--compare", "capacity=96"), ("--sweep", "capacity=96")])
def test_every_output_says_how_far_off_the_baseline_is(log_file, options):
    outcome = shunter_command("simulate", log_file, "--workers", 1, *options)
    assert "The baseline against the log: mean wait" in outcome.stdout
    assert "more than a factor of 2" in outcome.stderr and "--calibrate" in outcome.stderr
    fidelity = figures(log_file, "--workers", 1, *options)["fidelity"]
    assert (fidelity["meanWait"], fidelity["trusted"]) == (simulate(log_file).wait.mean(), False)


def test_a_faithful_baseline_earns_no_warning(tmp_path):
    path = write(tmp_path, "jobs.csv", "submit,runtime,gpus,wait\n0,60,1,0\n0,60,1,70\n0,60,1,\n")
    assert not shunter_command("simulate", path, "--capacity", 1).stderr
    assert figures(path, "--capacity", 1)["fidelity"]["factor"] == pytest.approx(70 / 60)
    assert "fidelity" not in figures(path, "--map", "wait=")


@pytest.mark.parametrize(("strict", "strategy"), [(False, "best-effort-fifo"), (True, "strict-fifo")])
def test_a_plain_site_gets_its_strategy_and_no_causes(strict, strategy):
    calibration = calibrated(MadeUpSite(strict=strict), days=30, load=0.8)
    assert (calibration.site, calibration.settings["strategy"]) == (Site(), strategy)


def test_a_stretch_of_reduced_capacity():
    _, (start, end, amount), _ = calibrated(MadeUpSite(reduced=[(3 * DAY, 5 * DAY, 32)])).capacity_spans()
    assert (amount, start, end) == (32, pytest.approx(3 * DAY, abs=HOUR), pytest.approx(5 * DAY, abs=HOUR))


def test_a_limit_on_the_number_of_jobs():
    site = calibrated(MadeUpSite(most_jobs={"speech": 5})).site
    assert (site.most_jobs, site.most_amount) == ({"speech": 5}, {})


def test_a_delay_that_varies_is_drawn_and_not_copied():
    log = MadeUpSite().log(load=0.2)
    log["start"] = log["start"] + np.random.default_rng(0).integers(0, 600, len(log["start"]))
    calibration = calibrate(read_trace(log), {"capacity": 48})
    assert calibration.summary()["startDelay"] == pytest.approx(300, rel=0.15) and calibration.later.factor < 1.15
    assert abs(np.corrcoef(calibration.result.wait, calibration.result.recorded_wait)[0, 1]) < 0.2


def test_long_jobs_that_start_only_at_night():
    calibration = calibrated(MadeUpSite(nights_above=2 * HOUR), days=42, load=0.6)
    ((longer_than, hours),) = calibration.site.hours
    nights = {hour for hour in range(168) if not 6 <= hour % 24 < 18}
    assert longer_than == 2 * HOUR and len(nights ^ set(hours)) <= 8
    assert calibration.later.factor < 1.2


def test_a_job_that_misses_its_hours_waits_for_the_next():
    jobs = {"submit": [0, 1800, 1800], "runtime": [3 * HOUR, 2 * HOUR, 60], "gpus": [1, 1, 1]}
    result = simulate(jobs, capacity=1, site=Site(hours=[(HOUR, [1, 10])]))
    assert result.start.tolist() == [HOUR, 10 * HOUR, 1800]


def test_the_rules_ignore_the_later_halfs_waits():
    log = HIDDEN.log()
    before = calibrate(read_trace(log), {})
    later = slice(len(log["start"]) * 6 // 10, None)
    log["start"][later] += 5 * DAY
    after = calibrate(read_trace(log), {"capacity": 48})
    for rule in ("start_delay", "most_amount", "most_jobs", "hours"):
        assert getattr(after.site, rule) == getattr(before.site, rule)


def test_what_the_user_sets_is_not_fitted():
    assert calibrated(HIDDEN, {"strategy": "strict-fifo"}).result.settings["strategy"] == "StrictFIFO"


def test_it_takes_recorded_waits():
    log = HIDDEN.log()
    del log["start"]
    with pytest.raises(InvalidInputError, match=r"0 of the .* have a recorded wait.*--map start="):
        calibrate(read_trace(log), {})


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(1, 6), st.booleans())), st.booleans())
def test_team_limits_hold_and_lose_no_job(jobs, in_order):
    team, size = (np.array([job[at] for job in jobs]) for at in (0, 1))
    limits, running, ended = TeamLimits(team, size, [5, np.inf], [np.inf, 2], in_order), [], []
    for job, (_, _, one_ends) in enumerate(jobs):
        running += limits.arrive(job)
        while running and (one_ends or job == len(jobs) - 1):
            ended.append(running.pop(0))
            running += limits.end(ended[-1])
            one_ends = False
        limits.check_invariants()
    assert sorted(ended) == list(range(len(jobs)))
    assert not in_order or sorted(first := [job for job in ended if not team[job]]) == first


@pytest.mark.soak
@pytest.mark.parametrize("name", ["KTH-SP2.swf.gz", "phillips.sacct.log.gz"])
def test_public_logs_come_within_half_again_of_their_waits(shared, name):
    calibration = calibrate(read_trace(shared / "traces" / name), {}, workers=1)
    assert fidelity_of(calibration.result).factor < 1.5 and calibration.later.factor < 1.5
