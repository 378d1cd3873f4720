import random
from collections import Counter
from fractions import Fraction

import pytest
from job_control import PATIENCE, teams

from shunter import InvalidInputError, Node, PodSet, ResourceFlavor, Runner, Topology, job_token
from shunter.model.cluster import HOSTNAME

NUMBERED = {"devices": ["gpu"]}


@pytest.fixture(autouse=True)
def no_gpus_of_the_host(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def indices(runner, requests):
    return runner.submit(lambda: job_token().devices["gpu"], queue="a", requests=requests).result(PATIENCE)


def test_real_commands_never_get_more_of_a_device_than_its_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5, GPU-f00d,2")
    rng = random.Random(0)
    script = 'echo "$1 $CUDA_VISIBLE_DEVICES" >> log; sleep 0.05; echo "-$1 $CUDA_VISIBLE_DEVICES" >> log'
    with Runner(teams("gpu", 2), NUMBERED) as runner:
        for _ in range(40):
            gpus = rng.choice([0.25, 0.25, 0.5, 0.6, 1, 2])
            command = ["sh", "-c", script, "sh", str(gpus)]
            runner.submit_process(command, cwd=tmp_path, queue="a", requests={"gpu": gpus})
    lines, load, sharers, most_sharers = (tmp_path / "log").read_text().splitlines(), Counter(), Counter(), 0
    for amount, names in (line.split() for line in lines):
        devices = set(names.split(","))
        assert len(devices) == max(1, abs(Fraction(amount)))
        for device in devices:
            load[device] += Fraction(amount) / len(devices)
            sharers[device] += -1 if amount.startswith("-") else 1
            assert load[device] <= 1
        most_sharers = max(most_sharers, *sharers.values())
    assert (len(lines), set(load), most_sharers > 1) == (80, {"5", "GPU-f00d", "2"}, True)


def test_one_machine_has_as_many_devices_as_its_quotas_or_its_node():
    with Runner(teams("gpu", 2), NUMBERED) as runner:
        assert indices(runner, {"gpu": 4}) == (0, 1, 2, 3)
        assert sorted(indices(runner, PodSet({"gpu": 2}, count=2))) == [(0, 1), (2, 3)]
        runner.apply(Node("mine", {"gpu": 3}, out_of_service={"gpu": [0]}))
        assert indices(runner, {"gpu": 2}) == (1, 2)
        with pytest.raises(InvalidInputError, match="could never start"):
            indices(runner, {"gpu": 4})


@pytest.mark.parametrize(("config", "seen"), [(NUMBERED, "[]\n"), (None, "[7]\n")])
def test_a_command_that_asks_for_no_gpu_sees_none_where_they_are_numbered(monkeypatch, config, seen):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    with Runner(teams("cpu", 1), config) as runner:
        options = {"shell": True, "capture_output": True, "text": True}
        future = runner.submit_process('echo "[$CUDA_VISIBLE_DEVICES]"', queue="a", requests={"cpu": 1}, **options)
    assert future.result(0).stdout == seen


def test_a_topology_of_the_users_takes_the_machines_place():
    with Runner(teams("gpu", 2), NUMBERED) as runner:
        runner.apply(Node("n1", {"gpu": 1, "pods": 9}, {HOSTNAME: "n1"}))
        runner.apply(Topology("hosts", [HOSTNAME]))
        runner.apply(ResourceFlavor("*", topology="hosts"))
        future = runner.submit(lambda: (job_token().node, job_token().devices), queue="a", requests={"gpu": 0.5})
    assert future.result(0) == ("n1", {"gpu": (0,)})
