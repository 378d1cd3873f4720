import pytest
from hypothesis import given
from hypothesis import strategies as st
from sim_samples import cluster_queue, jobs, manifest, write, write_list

from shunter import ClusterQueue, Cohort, InvalidInputError, Node, Quota, simulate
from shunter.sim._cluster import apportion

TEAMS = jobs((0, 100, 4, "a"), (0, 100, 4, "a"), (0, 100, 2, "Team B"), (0, 10, 1, "c"))


def quotas(result):
    return dict(zip(result.queues.names, result.quotas, strict=True))


def test_teams_share_the_capacity_equally_and_borrow_all_of_it():
    result = simulate(jobs((0, 10, 10, "a"), (0, 10, 1, "b"), (0, 10, 1, "c")), capacity=10)
    assert (quotas(result), len(result)) == ({"a": 4, "b": 3, "c": 3}, 3)


def test_shares_by_usage():
    assert quotas(simulate(TEAMS, capacity=101, shares="usage")) == {"Team B": 20, "a": 80, "c": 1}


@given(st.integers(1, 10**12), st.lists(st.floats(0.001, 1e9), min_size=1, max_size=20))
def test_shares_add_up_exactly(total, weights):
    shares = apportion(total, weights)
    assert sum(shares) == total
    assert all(abs(share - total * weight / sum(weights)) < 1.01 for share, weight in zip(shares, weights, strict=True))


def test_teams_can_be_merged():
    assert quotas(simulate(TEAMS, capacity=8, queue_by="none")) == {"all": 8}
    assert quotas(simulate(TEAMS, capacity=8, queue_map={"*": "rest", "a": "a"})) == {"a": 4, "rest": 4}


def test_a_missing_capacity_is_chosen_and_said(tmp_path):
    recorded = write(tmp_path, "a.csv", "submit,start,end,gpus\n0,0,10,3\n0,5,15,4\n0,15,20,5\n")
    result = simulate(recorded)
    assert result.capacity == 7
    assert "Chosen: 7 gpu" in result.notes[0]
    assert simulate(jobs((0, 1000, 1), (0, 1, 64))).capacity == 64


def test_other_resources_limit_only_when_named(tmp_path):
    trace = write(tmp_path, "a.csv", "submit,runtime,gpus,cpus,mem_gb\n0,10,1,4,6\n0,10,0,4,6\n")
    assert simulate(trace, capacity=2).start.tolist() == [0, 0]
    assert simulate(trace, capacity="gpu=2,memory=8Gi").start.tolist() == [0, 10]


@pytest.fixture
def manifests(tmp_path):
    selector = {"matchLabels": {"team": "b"}}
    return write_list(
        tmp_path,
        "cluster.json",
        manifest("ResourceFlavor", "default", nodeTaints=[{"key": "gpu", "effect": "NoSchedule"}]),
        cluster_queue("a", {"nvidia.com/gpu": 4}),
        cluster_queue("other", {"nvidia.com/gpu": 2}, namespaceSelector=selector),
        manifest("LocalQueue", "c", "somewhere", clusterQueue="other"),
    )


def test_teams_find_the_queues_of_manifests(manifests):
    result = simulate(TEAMS, cluster=manifests)
    assert (result.queue.tolist(), result.start.tolist(), result.capacity) == (["a", "a", "other"], [0, 100, 0], 6)
    assert result.skipped["no queue for its team (see --queue-map)"].first_line == 3
    assert simulate(TEAMS, cluster=manifests, queue_map=["Team*=somewhere/c"]).start.tolist() == [0, 100, 0, 100]


def test_capacity_scales_the_quotas_and_limits_of_manifests():
    cluster = [Cohort("lab", {"gpu": 2}), ClusterQueue("a", {"gpu": Quota(1, borrowing_limit=1)}, cohort="lab")]
    result = simulate(jobs((0, 10, 4), (0, 10, 4), (0, 10, 1)), cluster=cluster, capacity=12)
    assert (result.capacity, result.quotas, result.start.tolist()) == (12, [4], [0, 0, 10])


def test_a_job_is_cut_into_pods_to_fit_nodes():
    trace = jobs((0, 10, 5), (0, 10, 5), (0, 10, 6), (100, 10, 15))
    assert simulate(trace, capacity=16).start.tolist() == [0, 0, 0, 100]
    assert simulate(trace, capacity=16, node_size=8).start.tolist() == [0, 0, 10, 100]
    nodes = [Node(name, {"nvidia.com/gpu": 8}) for name in ("n1", "n2")]
    assert simulate(trace, nodes=nodes).start.tolist() == [0, 0, 10, 100]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"capacity": 0}, "--capacity: 0 is not a whole number above zero"),
        ({"capacity": "tpu=4"}, "no job asks for 'tpu'"),
        ({"stop_time": "soon"}, "--stop-time: 'soon' is not a duration"),
        ({"stop_time": float("nan")}, "--stop-time"),
        ({"strategy": "backfil"}, "did you mean 'backfill'"),
        ({"improvements": "fair-refil"}, "--improvements: .*fair-refill"),
        ({"capacty": 4}, "did you mean 'capacity'"),
        ({"queue_by": "user"}, "choose from team, none"),
        ({"cluster": ClusterQueue("a", {"tpu": 8})}, "--resource-map gpu=NAME"),
        ({"cluster": [ClusterQueue(name, {"gpu": 8}) for name in "xy"]}, "--queue-map TEAM=QUEUE"),
        ({"cluster": ClusterQueue("a", {"gpu": 8}), "queue_map": {"c": "z"}}, "no such queue"),
        ({"cluster": ClusterQueue("a", {"missing": {"gpu": 8}})}, "no job of jobs can run.*missing"),
    ],
)
def test_a_bad_setting_is_named(options, message):
    with pytest.raises(InvalidInputError, match=message):
        simulate(TEAMS, **options)


def test_resource_map():
    assert len(simulate(TEAMS, cluster=ClusterQueue("a", {"tpu": 8}), resource_map={"gpu": "tpu"})) == 4


@pytest.mark.parametrize(
    ("options", "starts"),
    [
        ({}, [0, 0, 100]),
        ({"devices": True}, [0, 0, 0]),
        ({"devices": True, "node_size": 2, "packing": "least-fragmentation"}, [0, 0, 100]),
    ],
)
def test_shares_of_a_gpu_count_when_asked_for_and_must_fit_one_device(options, starts):
    assert simulate(jobs(*[(0, 100, 0.6)] * 3), capacity=2, **options).start.tolist() == starts


def test_alibabas_shares(tmp_path):
    header = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,creation_time,deletion_time,scheduled_time"
    pods = write(
        tmp_path, "pods.csv", f"{header}\na,1000,1,1,460,0,9,0\nb,1000,1,1,1000,0,9,0\nc,1000,1,2,1000,0,9,0\n"
    )
    assert [simulate(pods, devices=on).size.tolist() for on in (False, True)] == [[1, 1, 2], [0.46, 1, 2]]
