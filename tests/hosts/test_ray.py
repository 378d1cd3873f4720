"""Against a real Ray on loopback: three nodes in two racks. The last test kills a node."""

import ipaddress
import os
import subprocess
import sys
import time
from concurrent.futures import wait

import pytest
import ray
import ray.autoscaler.sdk
from job_control import PATIENCE, assert_nothing_is_held, state, teams, until

from shunter import ClusterQueue, InvalidInputError, Node, PodSet, StateError, TopologyRequest
from shunter.hosts.ray import RayRunner, local_cluster
from shunter.hosts.runner import job_token

ONE_CPU = {"queue": "a", "requests": {"cpu": 1}}


def test_a_runner_never_starts_ray_by_itself():
    with pytest.raises(StateError, match="not connected to Ray"):
        RayRunner()


@pytest.mark.parametrize("name", ["ray_constants.ENABLE_RAY_CLUSTER", "node.Node.start_api_server"])
def test_no_cluster_is_started_if_a_private_name_is_gone(monkeypatch, name):
    monkeypatch.delattr(f"ray._private.{name}")
    monkeypatch.setattr("ray.cluster_utils.Cluster", pytest.fail)
    with pytest.raises(StateError, match=f"has no ray._private.{name}"), local_cluster():
        pass


@pytest.mark.parametrize("address", ["auto", "", "ray://127.0.0.1:1"])
def test_only_a_local_address_can_be_joined(monkeypatch, address):
    monkeypatch.setattr(ray, "init", pytest.fail)
    with pytest.raises(InvalidInputError, match="join: expected"), local_cluster(join=address):
        pass


@pytest.fixture(scope="module")
def cluster():
    racks = [{"num_cpus": cpus, "labels": {"rack": rack}} for rack, cpus in [("r1", 2), ("r2", 1), ("r2", 1)]]
    racks[0] |= {"num_gpus": 2, "resources": {"accelerator_type:A100": 1}}
    quick_detection = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}
    with local_cluster(*racks, system_config=quick_detection) as cluster:
        yield cluster


@pytest.fixture
def runner(cluster):
    with RayRunner(teams("cpu", 2), levels=["rack"], grace_period=0.2) as runner:
        yield runner
        with runner.locked() as scheduler:
            assert len(scheduler) == 0
    assert_nothing_is_held(runner)
    until(lambda: all(group["state"] == "REMOVED" for group in ray.util.placement_group_table().values()))
    until(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"])


def gang_member(folder):
    """Return a job, local so that Ray sends its code along, which meets its peers and holds on in its first attempt."""

    def member():
        token, node = job_token(), ray.get_runtime_context().get_node_id()
        (folder / f"{token.attempt}.{token.rank}.{node}").touch()
        while len(list(folder.glob(f"{token.attempt}.*"))) < token.size:
            time.sleep(0.01)
        if token.attempt == 1 and token.wait(PATIENCE):
            (folder / f"stopped.{token.rank}").touch()
        return token.attempt, token.node, node

    return member


def first_nodes(folder, size):
    until(lambda: len(list(folder.glob("1.*"))) == size)
    return [path.suffix[1:] for path in sorted(folder.glob("1.*"))]


def test_ray_uses_only_loopback_and_has_no_api_server(cluster):
    import psutil  # Ray brings its own.

    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    assert not any("dashboard.py" in " ".join(process.cmdline()) for process in processes)
    pids = {process.pid for process in processes}
    sockets = [each for each in psutil.net_connections() if each.pid in pids]
    addresses = {
        address.ip.removeprefix("::ffff:") for each in sockets for address in (each.laddr, each.raddr) if address
    }
    assert addresses and all(ipaddress.ip_address(address).is_loopback for address in addresses)


JOINER = """
import sys, ray, shunter
from shunter.hosts.ray import RayRunner, local_cluster
with local_cluster(join=sys.argv[1]), RayRunner([shunter.ClusterQueue("q", {"cpu": 1})]) as runner:
    job = runner.submit(lambda: ray.get_runtime_context().get_node_id(), queue="q", requests={"cpu": 1})
    print(job.result())
"""


def test_another_process_can_join_the_cluster_and_leaves_it_running(cluster):
    output = subprocess.check_output([sys.executable, "-c", JOINER, cluster.address], text=True, timeout=PATIENCE)
    assert output.split()[-1] in {node["NodeID"] for node in ray.nodes() if node["Alive"]}


def test_the_autoscaler_is_asked_for_what_the_quotas_would_admit(cluster, monkeypatch):
    asked, request = [], ray.autoscaler.sdk.request_resources
    monkeypatch.setattr(
        ray.autoscaler.sdk, "request_resources", lambda bundles: asked.append(request(None, bundles) or bundles)
    )
    with RayRunner(teams("cpu", 10), levels=["rack"], autoscale=True) as runner:
        too_large = PodSet({"cpu": 3}, count=2, topology=TopologyRequest(required="rack"))
        futures = [runner.submit(int, queue="a", requests=too_large) for _ in range(5)]
        until(lambda: asked[-1:] == [[{"CPU": 3}] * 6])
        assert all(future.cancel() for future in futures)
    assert asked[-1] == []


def test_fractional_resources_are_shared(cluster):
    queue = ClusterQueue("q", {"gpu": 1, "accelerator_type:A100": 1})
    with RayRunner([queue], grace_period=0) as runner:
        options = {"queue": "q", "requests": {"gpu": 0.5, "accelerator_type:A100": 0.001}}
        futures = [runner.submit(ray.get_gpu_ids, **options) for _ in range(3)]
        until(lambda: futures[0].running() and futures[1].running())
        assert not futures[2].running()
        assert [len(future.result(PATIENCE)) for future in futures] == [1, 1, 1]


def test_a_borrowing_gang_starts_whole_and_makes_way_for_the_owner(runner, tmp_path):
    borrower = runner.submit(gang_member(tmp_path), queue="a", requests=PodSet({"cpu": 1}, count=3))
    first_nodes(tmp_path, 3)
    with runner.locked() as scheduler:
        assert scheduler.queue_status("a").resources[0].borrowed == 1

    def owner():
        return len(list(tmp_path.glob("stopped.*"))), ray.get_runtime_context().get_node_id()

    one_rack = PodSet({"cpu": 1}, count=2, topology=TopologyRequest(required="rack"))
    n_stopped, nodes = zip(*runner.submit(owner, queue="b", requests=one_rack).result(PATIENCE), strict=True)
    assert n_stopped == (3, 3)
    assert len({node["Labels"]["rack"] for node in ray.nodes() if node["NodeID"] in nodes}) == 1
    results = borrower.result(PATIENCE)
    assert [(attempt, chosen == actual) for attempt, chosen, actual in results] == [(2, True)] * 3


def test_a_victim_that_ignores_its_token_is_killed(runner, tmp_path):
    def stubborn():
        (tmp_path / "started").touch()
        time.sleep(PATIENCE if job_token().attempt == 1 else 0)
        return job_token().attempt

    victim = runner.submit(stubborn, queue="a", requests={"cpu": 2})
    until((tmp_path / "started").exists)
    urgent = runner.submit_process(["echo", "hello"], capture_output=True, queue="a", requests={"cpu": 2}, priority=1)
    until(lambda: state(runner, victim) == "stopping")
    assert (urgent.result(PATIENCE).stdout, victim.result(PATIENCE)) == (b"hello\n", 2)


def test_errors_and_crashes_return_their_quota(runner):
    unsendable = runner.submit(list, (item for item in ()), **ONE_CPU)
    raises, crashes = runner.submit(int, "x", **ONE_CPU), runner.submit(os._exit, 1, **ONE_CPU)
    assert not wait([unsendable, raises, crashes], PATIENCE).not_done
    assert isinstance(unsendable.exception(), TypeError)
    assert isinstance(raises.exception(), ValueError)
    assert isinstance(crashes.exception(), ray.exceptions.ActorDiedError)
    with pytest.raises(InvalidInputError, match="nodes come from Ray"):
        runner.apply(Node("imagined", {"cpu": 1}))


def test_jobs_cancelled_as_they_start_leave_nothing_reserved_in_ray(runner):
    for _ in range(8):
        futures = [runner.submit(time.sleep, PATIENCE, **ONE_CPU) for _ in range(4)]
        until(futures[0].running)
        assert all(future.cancel() for future in futures)
        assert not wait(futures, PATIENCE).not_done


def test_a_gang_recovers_from_a_killed_node(runner, cluster, tmp_path):
    gang = runner.submit(gang_member(tmp_path), queue="a", requests=PodSet({"cpu": 1}, count=3))
    doomed = next(name for name in first_nodes(tmp_path, 3) if name != cluster.head_node.node_id)
    cluster.remove_node(next(node for node in cluster.worker_nodes if node.node_id == doomed), allow_graceful=False)
    assert [(attempt, actual != doomed) for attempt, _, actual in gang.result(PATIENCE)] == [(2, True)] * 3
    with runner.locked() as scheduler:
        assert doomed not in {node.name for node in scheduler.objects(Node)}
