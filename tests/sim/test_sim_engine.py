from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sim_samples import jobs, write

from shunter import AdmissionCheck, ClusterQueue, Cohort, Config, InvalidInputError, Policy, Preemption, simulate
from shunter.sim import EvictionLoopError, _run, compare
from shunter.sim._conditions import Conditions
from shunter.sim._engine import Engine
from shunter.sim._site import Site
from shunter.sim._timeline import Level

BLOCKED_HEAD = jobs((0, 100, 3), (1, 10, 4), (2, 500, 1, "a", 0, 600), (3, 50, 1, "a", 0, 200))


@pytest.mark.parametrize(
    ("options", "starts"),
    [
        ({"strategy": "strict-fifo"}, [0, 100, 110, 110]),
        ({"strategy": "best-effort-fifo"}, [0, 502, 2, 100]),
        ({"strategy": "backfill", "estimates": "exact"}, [0, 100, 110, 3]),
    ],
)
def test_strategies(options, starts):
    assert simulate(BLOCKED_HEAD, capacity=4, **options).start.tolist() == starts


def test_backfill_plans_with_the_users_estimates():
    trace = jobs((0, 100, 3, "a", 0, 100), (1, 10, 4, "a", 0, 10), (3, 50, 1, "a", 0, 200))
    assert simulate(trace, capacity=4, strategy="backfill").start.tolist() == [0, 100, 110]
    with pytest.raises(InvalidInputError, match="has no time limits"):
        simulate(jobs((0, 1, 1)), strategy="backfill", estimates="user")


def test_a_policy_is_told_no_run_time_unless_asked():
    told = [
        simulate(BLOCKED_HEAD, capacity=4, policy="balanced", strategy="backfill", estimates=estimates).settings
        for estimates in (None, "exact")
    ]
    assert [(each["policy"], each["estimates"]) for each in told] == [("balanced", "learned"), ("balanced", "exact")]
    with pytest.raises(InvalidInputError, match=r"--policy: .*balanced"):
        simulate(BLOCKED_HEAD, policy="balance")


def test_the_summary_follows_from_the_jobs():
    summary = simulate(jobs((0, 100, 2), (0, 5, 2), (0, 7, 3)), capacity=2).summary()
    assert (summary["jobs"], summary["resourceSeconds"], summary["utilisation"]) == (2, 210, 1)
    assert (summary["meanWait"], summary["meanResponse"], summary["meanBoundedSlowdown"]) == (50, 102.5, 5.75)
    assert summary["skipped"] == {"can never fit": 1}
    assert summary["skippedRows"][0]["firstLine"] == 3


RECLAIM = jobs((0, 1000, 4, "a"), (250, 100, 2, "b"))


@pytest.mark.parametrize(
    ("options", "reclaimed_at", "victim_end", "lost"),
    [
        ({}, 250, 1350, 1000),
        ({"stop_time": "30s"}, 280, 1380, 1120),
        ({"checkpoint": 100}, 250, 1150, 200),
        ({"fair_sharing": True}, 250, 1350, 1000),
        ({"checkpoint": 100, "strategy": "backfill"}, 250, 1150, 200),
    ],
)
def test_a_victim_restarts(options, reclaimed_at, victim_end, lost):
    result = simulate(RECLAIM, capacity=4, preemption="reclaim", **options)
    assert (result.start.tolist(), result.end[0]) == ([0, reclaimed_at], victim_end)
    assert (result.evictions.tolist(), result.lost_work.tolist(), result.wait[0]) == ([1, 0], [lost, 0], 100)


def test_priority_preempts_only_when_asked():
    trace = jobs((0, 1000, 1, "a", 0), (10, 5, 1, "a", 9))
    assert [simulate(trace, capacity=1, preemption=policy).start[1] for policy in ("never", "priority")] == [1000, 10]


def test_a_queue_admits_one_job_in_each_cycle():
    trace = jobs((0, 100, 1), (0, 100, 1), (0.5, 100, 1), (50, 100, 1))
    assert simulate(trace, capacity=4, cycle_time="2s").start.tolist() == [2, 4, 6, 52]


def test_ends_are_heard_of_in_batches_while_jobs_wait():
    trace = jobs((0, 10, 1), (0, 10.5, 1), (1, 5, 1), (1, 5, 1), (16.5, 1, 2))
    assert simulate(trace, capacity=2, wake_delay=1).start.tolist() == [0, 0, 11, 11, 16.5]


def test_a_job_holds_its_quota_while_it_is_provisioned():
    result = simulate(jobs((0, 100, 1), (0, 100, 1)), capacity=1, provision_time="1m")
    assert (result.wait.tolist(), result.end.tolist()) == ([60, 220], [160, 320])


def test_a_job_evicted_while_it_is_provisioned_loses_no_work():
    result = simulate(jobs((0, 100, 1), (10, 5, 1, "a", 9)), capacity=1, provision_time=60, preemption="priority")
    assert (result.start.tolist(), result.lost_work.tolist(), result.evictions.tolist()) == ([135, 70], [0, 0], [1, 0])


@pytest.mark.parametrize(
    ("site", "starts"),
    [
        (Site(), [0, 10, 20]),
        (Site(usable=[(5, 0), (50, 0.5), (1000, 1)]), [0, 50, 100]),
        (Site(most_jobs={"a": 1}), [0, 100, 20]),
        (Site(most_amount={"a": 0.5}), [0, 100, 20]),
        (Site(start_delay=7), [7, 17, 27]),
        (Site(hours=[(100, [2])]), [0, 7200, 20]),
    ],
)
def test_what_a_site_imposes(site, starts):
    trace = jobs((0, 100, 1, "a"), (10, 200, 1, "a"), (20, 100, 1, "b"))
    assert (
        simulate(trace, capacity=4, queue_map={"*": "all"}, site=replace(site, limit_by="team")).start.tolist()
        == starts
    )


def test_admission_checks_pass():
    cluster = [AdmissionCheck("budget"), ClusterQueue("a", {"gpu": 1}, checks=["budget"]), Config(controllers=True)]
    result = simulate(jobs((0, 5000, 1), (0, 1, 1)), cluster=cluster)
    assert result.start.tolist() == [0, 5000] and "--provision-time" in result.notes[0]


def test_arrival_rate():
    assert simulate(jobs((100, 1, 1), (300, 1, 1)), arrival_rate=4).submit.tolist() == [100, 150]


def test_node_failures_lose_work_and_follow_the_seed():
    trace = jobs(*((0, 5000, 8) for _ in range(3)))
    first, again, other = (
        simulate(trace, capacity=32, node_mtbf=3000, repair_time=60, checkpoint=500, seed=seed) for seed in (1, 1, 2)
    )
    assert first.end.tolist() == again.end.tolist() != other.end.tolist()
    assert set(first.summary()["evictionsByReason"]) == {"NodeFailures"}
    assert 0 < first.interruptions.lost_work.max() < 8 * 500


def test_a_job_longer_than_the_time_between_failures_still_ends():
    assert len(simulate(jobs((0, 10_000, 8)), capacity=8, node_mtbf=100, repair_time=1)) == 1


def test_too_many_failures_are_refused():
    with pytest.raises(InvalidInputError, match="--node-mtbf: it makes about"):
        simulate(jobs((0, 10**7, 8)), node_mtbf=1)


POLICY = Preemption(within_queue="LowerPriority", reclaim="Any")
UNSTABLE = {
    "cluster": [
        Cohort("lab", {"gpu": 10}),
        *(ClusterQueue(name, {"gpu": 0}, "lab", preemption=POLICY) for name in "ab"),
    ],
    "fair_sharing": True,
}
RIVALS = jobs((0, 10**6, 2, "a"), (0, 10**6, 6, "b"), (10, 10**6, 5, "a", 100))


@pytest.mark.parametrize("options", [{}, {"cycle_time": 1}])
def test_an_eviction_loop_ends_the_run_with_a_diagnosis(options):
    with pytest.raises(EvictionLoopError, match=r"job 'j2' \(6 gpu, queue 'b'\) is evicted for job 'j3'") as caught:
        simulate(RIVALS, **UNSTABLE, **options)
    assert "--improvements all" in str(caught.value)


def test_a_variant_that_loops_leaves_the_others_their_results():
    outcomes = compare(RIVALS, {"kueue": {}, "improved": {"improvements": "all"}}, workers=1, **UNSTABLE)
    assert isinstance(outcomes["kueue"], EvictionLoopError) and len(outcomes["improved"]) == 3


class CheckedEngine(Engine):
    def run(self, progress):
        for second in range(200):
            self.run_until(second)
            self.check_invariants()
            if second % 20 == 0:
                self.scheduler.check_invariants()
        super().run()


JOBS = st.tuples(st.integers(0, 60), st.integers(1, 80), st.integers(1, 8), st.sampled_from("abc"), st.integers(0, 2))
OPTIONS = st.fixed_dictionaries(
    {
        "strategy": st.sampled_from(["strict-fifo", "best-effort-fifo", "backfill"]),
        "preemption": st.sampled_from(["never", "all"]),
        "fair_sharing": st.booleans(),
        "stop_time": st.sampled_from([0, 7]),
        "cycle_time": st.sampled_from([0, 2]),
        "wake_delay": st.sampled_from([0, 3]),
        "provision_time": st.sampled_from([0, 4]),
        "checkpoint": st.sampled_from([0, 10]),
        "node_mtbf": st.sampled_from([0, 0, 60]),
    }
)


@settings(max_examples=150)
@given(st.lists(JOBS, min_size=1, max_size=14), OPTIONS)
def test_every_job_gets_its_time_within_the_capacity(monkeypatch, rows, options):
    monkeypatch.setattr(_run, "Engine", CheckedEngine)
    size = 3 if options["node_mtbf"] else None
    result = simulate(jobs(*rows), capacity=9, node_size=size, repair_time=15, improvements="all", **options)
    cuts = result.interruptions
    assert len(result) == len(rows)
    assert (result.submit <= result.start).all()
    np.testing.assert_allclose(
        result.end - result.submit, result.wait + result.runtime + result.lost_work / result.size
    )
    starts, ends = np.concatenate([result.last_start, cuts.start]), np.concatenate([result.end, cuts.end])
    assert Level(starts, ends, np.concatenate([result.size, result.size[cuts.job]])).peak() <= 9


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 40), st.integers(1, 6)), min_size=1, max_size=20))
def test_strict_fifo_is_first_come_first_served(rows):
    running, starts = [], []
    for submit, runtime, size in sorted(rows, key=lambda row: row[0]):
        now = max([submit, *starts])
        while size + sum(held for end, held in running if end > now) > 6:
            now += 1
        running.append((now + runtime, size))
        starts.append(now)
    assert simulate(jobs(*rows), capacity=6, strategy="strict-fifo").start.tolist() == starts


def test_level():
    level = Level(np.array([0.0, 5]), np.array([10.0, 10]), np.array([1.0, 2]))
    assert (level.peak(), level.quantile(0.4), level.quantile(0.6)) == (3, 1, 3)
    assert level.means(np.array([0.0, 10, 20])).tolist() == [2, 0]


def test_cycles_that_never_end_get_a_diagnosis(monkeypatch):
    class Restless(Engine):
        def run(self, progress):
            self.run_until(1)
            self.on_restless()

    monkeypatch.setattr(_run, "Engine", Restless)
    with pytest.raises(EvictionLoopError, match=r"(?s)doesn't come to rest.*3 gpu, queue 'a'"):
        simulate(jobs((0, 100, 3), (0, 100, 3)), capacity=4, strategy="strict-fifo")


def test_a_job_that_misses_its_window_waits_for_the_next(monkeypatch):
    def next_window(job, now):
        opens = now if now % 100 < 20 else now // 100 * 100 + 100
        return opens, opens // 100 * 100 + 20

    windows = SimpleNamespace(gated=[False, True, False], next=next_window)
    monkeypatch.setattr(_run, "Conditions", lambda: Conditions(windows=windows))
    assert simulate(jobs((0, 50, 1), (5, 10, 1), (6, 10, 1)), capacity=1).start.tolist() == [0, 100, 50]


def test_memory_is_left_out_only_while_it_is_ample(tmp_path):
    rows = "".join(f"{job},100,1,{1000 + job}Mi\n" for job in range(300))
    trace = write(tmp_path, "jobs.csv", f"submit,runtime,gpus,memory\n{rows}")
    ample, scarce = (simulate(trace, capacity=f"gpu=4,memory={memory}") for memory in ("1Ti", "3000Mi"))
    assert ample.start.tolist() == simulate(trace, capacity=4).start.tolist() and "memory" in ample.notes[-1]
    assert scarce.start[:3].tolist() == [0, 1, 100] and not scarce.notes


def test_ample_memory_still_counts_as_usage_under_a_policy(tmp_path):
    """Team a has had less of the GPUs than b, but far more of the memory."""
    rows = "0,1000,1,400Gi,a\n0,1000,2,1Mi,b\n1,100,16,1Mi,a\n2,100,16,1Mi,b\n"
    later = "".join(f"{5000 + job},1,1,{2 + job}Mi,b\n" for job in range(300))
    for text in (rows, rows + later):
        trace = write(tmp_path, "jobs.csv", f"submit,runtime,gpus,memory,team\n{text}")
        result = simulate(trace, capacity="gpu=16,memory=2Ti", policy=Policy(half_life=3600))
        assert result.start[:4].tolist() == [0, 0, 1100, 1000]
