"""What a newcomer tries first."""

import copy
import json
import pickle
import warnings
from importlib.metadata import version

import pytest

import shunter
from shunter import (
    Admission,
    ClusterQueue,
    Cohort,
    LocalQueue,
    Node,
    Preemption,
    Recorder,
    ResourceFlavor,
    Scheduler,
    ShunterWarning,
    StateError,
    Topology,
    Workload,
)
from shunter.model.cluster import HOSTNAME

NODE = Node("n1", {"cpu": 1, "pods": 9}, {HOSTNAME: "n1"})


@pytest.fixture
def scheduler():
    """A workload runs on a node, and the next cycle evicts it."""
    scheduler = Scheduler()
    queue = ClusterQueue("q", {"cpu": 1}, preemption=Preemption(within_queue="LowerPriority"))
    for thing in (NODE, Topology("hosts", [HOSTNAME]), ResourceFlavor("*", topology="hosts"), queue):
        scheduler.apply(thing)
    scheduler.submit(Workload("low", "q", {"cpu": "750m"}, payload=b"\xff"))
    with warnings.catch_warnings(action="error"):
        scheduler.cycle(5)
    scheduler.submit(Workload("high", "q", {"cpu": 1}, priority=1))
    return scheduler


@pytest.mark.parametrize("clone", [lambda thing: pickle.loads(pickle.dumps(thing)), copy.deepcopy])
def test_a_scheduler_and_its_results_can_be_pickled_and_turned_into_json(scheduler, clone):
    twin, admission = clone(scheduler), scheduler.admission("low")
    preempting = scheduler.cycle(6)
    assert twin.cycle(6).to_dict() == preempting.to_dict()
    scheduler.release("low")
    for thing in (admission, preempting, preempting.preempted[0], scheduler.cycle(7), scheduler):
        again = clone(clone(thing))
        assert isinstance(again, type(thing)) and repr(again) == repr(thing)
        assert json.loads(json.dumps(again.to_dict())) == thing.to_dict()
    again = clone(admission)
    assert isinstance(again, Admission)
    assert (again.key, again.at, again.domains, again.pod_sets) == ("low", 5, {"n1": 1}, admission.pod_sets)
    assert preempting.to_dict()["preempted"] == [{"key": "low", "by": "high", "reason": "InClusterQueue"}]
    assert [each["state"] for each in scheduler.to_dict()["workloads"]] == [scheduler.state("low"), "running"]


def test_create_refuses_a_known_key_and_is_recorded(tmp_path):
    with Recorder(tmp_path / "log") as scheduler:
        scheduler.create(Workload("job", "q", {"cpu": 1}, priority=1))
        with pytest.raises(StateError, match="'job' exists already"):
            scheduler.create(Workload("job", "q", {"cpu": 1}, priority=2))
    assert (scheduler.workload("job").priority, (tmp_path / "log").read_text().count('"job"')) == (1, 1)


@pytest.mark.parametrize(
    "thing", [ClusterQueue("q", {"cpu": 1}, weight=2), Cohort("lab", weight=0), LocalQueue("q", "q", weight=2)]
)
def test_a_weight_that_has_no_effect_is_warned_about(thing):
    with pytest.warns(ShunterWarning, match="weight: is ignored without"):
        Scheduler().apply(thing)
    config = shunter.Config(fair_sharing=shunter.FairSharing(), usage_sharing=shunter.UsageSharing(9, 1))
    with warnings.catch_warnings(action="error"):
        Scheduler(config).apply(thing)


def test_nodes_without_a_topology_are_warned_about_once():
    scheduler = Scheduler()
    scheduler.apply(NODE)
    with pytest.warns(ShunterWarning, match="Nodes are ignored") as caught:
        scheduler.settle(0)
        scheduler.cycle(1)
    assert len(caught) == 1


def test_the_version():
    assert shunter.__version__ == version("shunter")
