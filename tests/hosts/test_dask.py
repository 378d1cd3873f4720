"""Against a real Dask on loopback, with no dashboard: two worker processes of two threads each."""

import ipaddress
import operator
import os
import signal
import subprocess
import sys
import time
from collections import Counter

import dask
import psutil
import pytest
from dask_cluster import private_dask
from distributed import CancelledError, Client, Event, as_completed, wait, worker_client
from job_control import PATIENCE, until

from shunter import ClusterQueue, Cohort, InvalidInputError, Preemption, StateError, UnknownKeyError
from shunter.hosts.dask import explain, queue_status, share, unshare, use_queue


@pytest.fixture(scope="module")
def cluster():
    with dask.config.set({"distributed.scheduler.validate": True}), private_dask(2, 2, resources={"GPU": 1}) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """In the queue a, beside b and c. Whatever a test has done, nothing may be held at the end."""
    with Client(cluster.scheduler_address) as client:
        share(client, {"a": 1, "b": 1, "c": 2})
        use_queue(client, "a")
        yield client
        audit(client)
    with Client(cluster.scheduler_address) as client:
        until(lambda: not cluster.scheduler.tasks)
        assert [queue_status(client, queue).running for queue in "abc"] == [0, 0, 0]
        audit(client)
        unshare(client)


def audit(client):
    client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.plugins["shunter"].check_invariants())


@pytest.fixture
def blocker(client, request):
    """Tasks that run until `blocker.event` is set."""

    def submit(n_tasks, **options):
        return [client.submit(Event.wait, submit.event, PATIENCE, pure=False, **options) for _ in range(n_tasks)]

    submit.event = Event(request.node.name)
    yield submit
    submit.event.set()


def counts(client, queue="a"):
    status = queue_status(client, queue)
    return status.running, status.active + status.parked


def test_dask_uses_only_loopback(cluster):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [each for process in processes for each in process.net_connections()]
    addresses = {address.ip for each in sockets for address in (each.laddr, each.raddr) if address}
    assert addresses and all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses)


def test_futures_behave_as_dasks(client):
    squares = client.map(pow, range(20), [2] * 20)
    total, broken = client.submit(sum, squares), client.submit(operator.truediv, squares[1], squares[0])
    assert total.result(PATIENCE) == sum(future.result() for future in as_completed(squares)) == 2470
    assert isinstance(client.submit(abs, broken).exception(PATIENCE), ZeroDivisionError)
    assert client.get({("x", 0): (abs, -1), ("x", 1): (operator.add, ("x", 0), 2)}, ("x", 1)) == 3
    assert queue_status(client, "a").admitted_total == 24


USER = """
import sys, time, distributed
from shunter.hosts.dask import use_queue
address, queue = sys.argv[1:]
with distributed.Client(address) as client:
    use_queue(client, queue)
    futures = client.map(time.sleep, [0.02] * 150, pure=False)
    sys.stdin.read()
"""


def test_clients_in_other_processes_share_by_weight(cluster, client, blocker, monkeypatch):
    monkeypatch.setattr(cluster.scheduler, "validate", False)  # which is quadratic
    running = blocker(4)
    until(lambda: counts(client) == (4, 0))
    share(client, {"d": 1})
    commands = [[sys.executable, "-c", USER, cluster.scheduler_address, queue] for queue in "dbc"]
    users = [subprocess.Popen(command, stdin=subprocess.PIPE) for command in commands]
    try:
        until(lambda: [counts(client, queue) for queue in "dbc"] == [(0, 150)] * 3)
        log = cluster.scheduler.transition_log
        queue_of = {task.state.key: task.queue for task in cluster.scheduler.plugins["shunter"]._tasks.values()}
        log.clear()
        blocker.event.set()
        wait(running, PATIENCE)
        until(lambda: queue_status(client, "c").admitted_total > 120)
        first = Counter([queue_of[each.key] for each in list(log) if each.finish == "processing"][:200])
    finally:
        for user in users:
            user.communicate(timeout=PATIENCE)
    assert [first[queue] for queue in "dbc"] == pytest.approx([50, 50, 100], abs=15)


def test_a_quota_is_a_limit_and_tasks_start_by_priority(client, blocker):
    share(client, [ClusterQueue("a", {"cpu": 1})])
    running = blocker(1)
    until(lambda: counts(client) == (1, 0))
    times = [client.submit(time.monotonic, priority=priority, pure=False) for priority in (1, 3, 2)]
    doomed = client.submit(int, allow_other_workers=True, workers=["nobody"])
    until(lambda: counts(client) == (1, 4))
    assert explain(client, doomed).code == "no-fit"
    doomed.cancel()
    until(lambda: counts(client) == (1, 3))
    audit(client)
    blocker.event.set()
    low, high, middle = client.gather(times)
    assert high < middle < low and running[0].result()
    with pytest.raises(CancelledError):
        doomed.result()


def test_a_cohort_gets_what_the_workers_have_beyond_the_nominal_quotas(client, blocker):
    share(client, [ClusterQueue("a", {"cpu": 1}, cohort="lab"), ClusterQueue("b", {"cpu": 1}), Cohort("other")])
    tasks = blocker(6)
    until(lambda: counts(client) == (3, 3))
    assert explain(client, tasks[-1]).code == "no-fit"


def test_resources_count_and_a_task_with_no_worker_holds_no_quota(client, blocker):
    tasks = blocker(3, resources={"GPU": 1}) + blocker(4, workers=["nobody"])
    until(lambda: counts(client) == (2, 1))
    assert client.submit(abs, -1).result(PATIENCE) == 1
    assert explain(client, tasks[-1]).message == "no worker meets its restrictions"


def test_waiting_tasks_go_to_dask_when_the_plugin_is_unregistered(client, blocker):
    share(client, [ClusterQueue("a", {"cpu": 0})])
    graph = dask.delayed(abs)(-1)
    first = client.compute(graph)
    until(lambda: counts(client) == (0, 1))
    second = client.compute(graph, resources={"GPU": 1})
    tasks = blocker(1)
    until(lambda: counts(client) == (0, 2))
    audit(client)
    client.unregister_scheduler_plugin("shunter")
    blocker.event.set()
    assert client.gather([first, second, *tasks]) == [1, 1, True]
    share(client, dict.fromkeys("abc", 1))


def test_a_task_that_secedes_gives_its_thread_back(client):
    def parent(meeting):
        with worker_client():
            return meeting.wait(PATIENCE)

    share(client, [ClusterQueue("a", {"cpu": 1})])
    meeting = Event("meeting")
    waiting = client.submit(parent, meeting)
    until(lambda: queue_status(client, "a").admitted_total)
    sending = client.submit(Event.set, meeting)
    assert client.gather([waiting, sending]) == [True, None]


def test_a_client_without_a_queue_bypasses_them(client):
    share(client, [ClusterQueue("a", {"cpu": 0})])
    use_queue(client, None)
    assert client.submit(abs, -2).result(PATIENCE) == 2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda c: use_queue(c, "aa"), UnknownKeyError, "no queue 'aa'"),
        (lambda c: explain(c, "nothing"), UnknownKeyError, "'nothing'"),
        (lambda c: share(c, {"a": -1}), InvalidInputError, "weight"),
        (lambda c: share(c, ["a"]), InvalidInputError, "expected a ClusterQueue"),
        (lambda c: share(c, [Cohort("dask")]), InvalidInputError, "kept for the root"),
        (lambda c: share(c, [ClusterQueue("a", {"GPU": 1})]), InvalidInputError, "quota for 'cpu'"),
        (lambda c: share(c, {}, {"improvements": []}), StateError, "another config"),
        (
            lambda c: share(c, [ClusterQueue("a", {"cpu": 1}, preemption=Preemption(within_queue="LowerPriority"))]),
            InvalidInputError,
            "can't stop a running task",
        ),
    ],
)
def test_mistakes_are_refused(client, call, error, message):
    with pytest.raises(error, match=message):
        call(client)


def test_quotas_follow_a_worker_that_is_killed_and_comes_back(cluster, client, blocker):
    def threads():
        return client.run_on_scheduler(lambda dask_scheduler: pool(dask_scheduler.plugins["shunter"]._scheduler))

    def pool(scheduler):
        return next(each.nominal for each in scheduler.cohort_status("dask").resources if each.resource == "cpu")

    kept = client.map(abs, range(8))
    wait(kept, PATIENCE)
    tasks = blocker(6)
    until(lambda: counts(client) == (4, 2))
    os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)
    until(lambda: threads() == 2)
    audit(client)
    until(lambda: threads() == 4)  # Its nanny has started another.
    blocker.event.set()
    assert client.gather([tasks, kept]) == [[True] * 6, list(range(8))]
