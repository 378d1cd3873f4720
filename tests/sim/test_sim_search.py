import numpy as np
import pytest
import yaml
from made_up_site import MadeUpSite
from sim_samples import cluster_queue, figures, manifest, shunter_command, write, write_list

from shunter import InvalidInputError, simulate
from shunter.sim import read_trace
from shunter.sim._site import Site
from shunter.sim.search import find


def bursts(*counts):
    """Each day, so many jobs of a GPU and an hour arrive at once."""
    rows = (f"{day * 86400},3600,1\n" * count for day, count in enumerate(counts))
    return "submit,runtime,gpus\n" + "".join(rows)


@pytest.mark.parametrize(
    ("counts", "earlier", "capacity"), [((20, 20, 20, 20), 10, 10), ((20, 20, 20, 20, 40), 10, 19)]
)
def test_the_least_capacity_is_checked_on_the_later_half(tmp_path, counts, earlier, capacity):
    """With 19 GPUs, only 2 of the later 60 jobs wait for a third round."""
    path, manifests = write(tmp_path, "jobs.csv", bursts(*counts)), tmp_path / "queues.yaml"
    output = figures(path, "--find", "capacity", "--p95-under", "90m", "--manifests", manifests)
    found = output["found"]
    assert (found["earlierHalfCapacity"], found["capacity"], found["held"]) == (earlier, capacity, earlier == capacity)
    assert (output["capacity"], output["p95IsUnder"]) == (capacity, True)
    assert figures(path, "--cluster", manifests)["meanWait"] == output["meanWait"]


def test_a_capacity_that_skips_the_largest_job_does_not_count(tmp_path):
    trace = read_trace(write(tmp_path, "jobs.csv", bursts(2, 2, 2) + "900000,60,50\n"))
    assert find("capacity", trace, {}, 60).summary["capacity"] == 50


def test_a_target_that_no_capacity_meets(tmp_path):
    trace = read_trace(write(tmp_path, "jobs.csv", bursts(2, 2)))
    with pytest.raises(InvalidInputError, match=r"none keeps the p95 wait under 1 min.*still 2 min"):
        find("capacity", trace, {"site": Site(start_delay=120)}, 60)


def test_processes_find_what_one_process_finds(tmp_path):
    trace = read_trace(write(tmp_path, "jobs.csv", bursts(20, 20, 30)))
    assert find("capacity", trace, {}, 5400, workers=2) == find("capacity", trace, {}, 5400, workers=1)


def test_quotas_go_to_the_team_that_needs_them(tmp_path):
    """With no cohort, a has 10 GPUs and b has 10. They need 16 and 4."""
    rows = "".join(f"{day * 86400},3600,1,{team}\n" for day in range(6) for team in "a" * 16 + "b" * 4)
    path, manifests = write(tmp_path, "jobs.csv", "submit,runtime,gpus,team\n" + rows), tmp_path / "new.yaml"
    queues = [cluster_queue(name, {"nvidia.com/gpu": 10, "cpu": 7}, queueingStrategy="StrictFIFO") for name in "ab"]
    queues[0]["metadata"]["resourceVersion"], queues[0]["status"] = "5", {"pendingWorkloads": 1}
    cluster = write_list(tmp_path, "cluster.json", manifest("ResourceFlavor", "default"), *queues)
    output = figures(path, "--cluster", cluster, "--find", "quotas", "--manifests", manifests)
    assert (output["found"]["quotas"], output["found"]["held"], output["maxWait"]) == ({"a": 16, "b": 4}, True, 0)
    assert output["found"]["worstMeanWait"]["laterHalf"]["before"] == 3600 * 6 / 16
    _, *written = yaml.safe_load_all(manifests.read_text())
    assert written == [
        cluster_queue(name, {"nvidia.com/gpu": gpus, "cpu": "7"}, queueingStrategy="StrictFIFO")
        for name, gpus in (("a", "16"), ("b", "4"))
    ]


def test_made_up_queues_are_written_with_their_policies(tmp_path):
    log = MadeUpSite(capacity=24).log(days=6)
    log["team"] = np.where(log["team"] == "robots", "Small Team", "6214e9")
    trace, settings = read_trace(log), {"capacity": 24, "preemption": "reclaim", "checkpoint": "10m"}
    answer = find("quotas", trace, settings)
    earlier = answer.summary["worstMeanWait"]["earlierHalf"]
    assert sum(answer.summary["quotas"].values()) == 24 and earlier["after"] < earlier["before"]
    assert 'name: "6214e9"' in answer.manifests
    from_manifests = simulate(trace, cluster=write(tmp_path, "new.yaml", answer.manifests), checkpoint="10m")
    assert from_manifests.wait.tolist() == simulate(trace, **settings | answer.settings).wait.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--find", "capacity"], "--p95-under 1h"),
        (["--find", "money"], "neither capacity nor quotas"),
        (["--find", "quotas"], "--queue-by"),
        (["--manifests", "x.yaml"], "init-cluster"),
        (["--find", "quotas", "--manifests", __file__], "may have your edits"),
    ],
)
def test_mistakes(tmp_path, options, message):
    outcome = shunter_command("simulate", write(tmp_path, "jobs.csv", bursts(2, 2)), *options)
    assert outcome.exit_code == 2 and message in outcome.stderr


def test_shares_by_usage_with_a_team_that_comes_only_in_the_later_half(tmp_path):
    trace = write(tmp_path, "jobs.csv", "submit,runtime,gpus,team\n0,60,2,a\n100,60,2,a\n200,60,2,a\n300,60,2,z\n")
    assert figures(trace, "--shares", "usage", "--find", "capacity", "--p95-under", "1s")["capacity"] == 2
