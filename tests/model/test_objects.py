import copy
import pickle
from datetime import UTC, datetime
from math import inf, nan

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from shunter import (
    AffinityTerm,
    ClusterQueue,
    Cohort,
    Config,
    FairSharing,
    Fungibility,
    InvalidInputError,
    LimitRange,
    LocalQueue,
    Namespace,
    Node,
    Pod,
    PodSet,
    PodSetAssignment,
    Preemption,
    Quota,
    Requirement,
    ResourceFlavor,
    ResourceGroup,
    Selector,
    Taint,
    Toleration,
    Topology,
    TopologyRequest,
    Transformation,
    Workload,
    WorkloadPriorityClass,
    WorkloadStatus,
)
from shunter.model.cluster import Limit
from shunter.model.codec import decode, encode
from shunter.model.template import Container, PodTemplate

GPU = {"gpu": 1}
ONE = (PodSet(GPU),)
HELD = PodSetAssignment("main", 2, {"cpu": "f"}, {"cpu": "1500m"}, {("b", "r"): 2})
TEST = Requirement("zone", "In", ["a", "b"])
SAMPLES = [
    ResourceFlavor("f", {"a": "b"}, [Taint("spot")], [Toleration(operator="Exists")], "hall"),
    ClusterQueue("q", {"z": {"cpu": Quota("0.5", 1, "1m")}, "a": {"cpu": "1e30"}}, "c", weight=0.5, namespaces=None),
    ClusterQueue("q", GPU, preemption=Preemption(reclaim="Any"), namespaces=Selector({"a": "b"}, [TEST])),
    Cohort("c", GPU, "root", 0),
    LocalQueue("l", "q", "ml", "Hold"),
    Namespace("ml", {"team": "é"}),
    LimitRange("r", "ml", [Limit(default={"cpu": "250m"})]),
    Topology("hall", ["block", "rack"]),
    Node("n", {"memory": "1Ti"}, {"rack": "1"}, [Taint("a", "b", "NoExecute")], False, True),
    Pod("p", None),
    WorkloadPriorityClass("high", -(2**31)),
    Workload(
        "w", "q", PodSet({"cpu": 0.75}, 2), created=1e9 + 0.1, status=WorkloadStatus(queue="q", assignments=[HELD])
    ),
    Workload("w", "q", PodSet(GPU, 4, topology=TopologyRequest(slices=[("rack", 2)]), affinity=[AffinityTerm([TEST])])),
    Workload("w", "q", PodSet({}, affinity=[], template=PodTemplate([Container(limits=GPU)], resources=Container()))),
    Config(fair_sharing=FairSharing(), transformations=[Transformation("a", {"b": "-1.5"})], improvements="all"),
]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: type(sample).__name__)
def test_copies_are_equal(sample):
    copies = [replace(sample), copy.deepcopy(sample), pickle.loads(pickle.dumps(sample))]
    for form in (msgspec.json, msgspec.msgpack):
        copies.append(decode(type(sample), form.decode(form.encode(encode(sample), order="sorted"))))
    assert {sample, *copies} == {sample}
    assert encode(copies[-1]) == encode(sample)


def test_encoding_leaves_out_defaults():
    assert encode(Workload("a", "q", GPU)) == {"key": "a", "queue": "q", "pod_sets": [{"requests": GPU}]}


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@given(st.sampled_from(SAMPLES), st.data())
def test_any_value_is_refused_or_normalised(sample, data):
    change = {data.draw(st.sampled_from(sample.__struct_fields__)): data.draw(junk)}
    for build in (lambda: replace(sample, **change), lambda: decode(type(sample), encode(sample) | change)):
        try:
            built = build()
        except InvalidInputError:
            continue
        assert {built} == {decode(type(built), encode(built))}


def test_objects_keep_no_link_to_their_arguments():
    requests = {"gpu": 1}
    pod_set = PodSet(requests)
    requests["gpu"] = 2
    assert pod_set.requests == GPU
    with pytest.raises(TypeError):
        pod_set.requests["gpu"] = 3


def test_workload_shorthands():
    when = datetime(2026, 1, 1, tzinfo=UTC)
    short = Workload(np.str_("a"), "q", GPU, np.int64(3), when)
    assert short == Workload("a", "q", ONE[0], 3, int(when.timestamp())) == Workload("a", "q", [*ONE], 3, short.created)
    assert (type(short.key), type(short.priority), type(short.created)) == (str, int, float)
    assert Workload("a", "q", ONE, namespace="ml").pod_sets is ONE
    assert short.pod_sets is Workload("b", "q", {"gpu": "1"}).pod_sets


def test_quota_shorthands():
    assert ClusterQueue("q", {"gpu": "2"}).quota == (ResourceGroup({"*": {"gpu": Quota(2)}}),)
    groups = ClusterQueue("q", {"a100": GPU, "x86": {"cpu": 4}, "h100": GPU}).quota
    assert [(list(group.flavors), group.resources) for group in groups] == [
        (["a100", "h100"], ("gpu",)),
        (["x86"], ("cpu",)),
    ]


def test_the_order_of_flavors_matters():
    assert ClusterQueue("q", {"a": GPU, "b": GPU}) != ClusterQueue("q", {"b": GPU, "a": GPU})


def test_assignments_follow_the_order_of_pod_sets():
    status = WorkloadStatus(queue="q", assignments=[HELD, replace(HELD, name="first")])
    workload = Workload("w", "q", [PodSet(GPU, name="first"), *ONE], status=status)
    assert [item.name for item in workload.status.assignments] == ["first", "main"]


def grouped(name, count, **where):
    return PodSet(GPU, count, name, topology=TopologyRequest(group="g", **(where or {"required": "rack"})))


def sliced(*slices):
    return PodSet(GPU, 8, "workers", topology=TopologyRequest(slices=slices))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Workload("a", "q", {"gpu": -1}), "Workload 'a': pod_sets: 'gpu': -1 is negative"),
        (lambda: Workload("a", "q", {"pods": 1}), "'pods' can't be requested"),
        (lambda: Workload("", "q", ONE), "key: must not be empty"),
        (lambda: Workload("\ud800", "q", ONE), "not valid Unicode"),
        (lambda: Workload("a", None, ONE), "queue: expected a string"),
        (lambda: Workload("a", "q", ONE, 2**31), "priority: 2147483648 is not between"),
        (lambda: Workload("a", "q", ONE, True), "priority: expected a whole number"),
        (lambda: Workload("a", "q", ONE, created=nan), "created: expected a finite"),
        (lambda: Workload("a", "q", ONE, created=10**5000), "created: expected a finite"),
        (lambda: Workload("a", "q", ONE, max_runtime=inf), "max_runtime: expected a finite"),
        (lambda: Workload("a", "q", ONE, max_runtime=0.0), "max_runtime: 0.0 must be above zero"),
        (lambda: Workload("a", "q", ONE, max_runtime=datetime(2030, 1, 1)), "max_runtime: expected a length of time"),
        (lambda: Workload("a", "q", ONE, active=1), "active: expected true or false"),
        (lambda: Workload("a", "q", ()), "pod_sets: expected 1 to"),
        (lambda: Workload("a", "q", (GPU,)), "pod_sets: expected a PodSet"),
        (lambda: Workload("a", "q", ONE * 2), "two are named 'main'"),
        (lambda: Workload("a", "q", [PodSet(GPU, 2, name, 1) for name in "xy"]), "only one may have a min_count"),
        (lambda: Workload("a", "q", PodSet(GPU, 2, min_count=1), elastic=True), "elastic"),
        (lambda: Workload("a", "q", (grouped("x", 1),)), "group 'g' of 'x' needs exactly two"),
        (lambda: Workload("a", "q", [grouped("x", 2), grouped("y", 2)]), "needs a leader"),
        (lambda: Workload("a", "q", [grouped("x", 1), grouped("y", 2, preferred="rack")]), "the same required"),
        (lambda: Workload("a", "q", ONE, status=WorkloadStatus(reclaimable={"main": 2})), "but it has 1"),
        (lambda: WorkloadStatus(queue="q"), "both a queue and assignments"),
        (lambda: PodSet(GPU, 1, min_count=2), "min_count: 2 exceeds"),
        (lambda: PodSet(GPU, template=PodTemplate()), "differ from those of the template"),
        (lambda: grouped("x", 1, required="a", preferred="b"), "PodSet 'x': topology: set only one"),
        (lambda: sliced(("rack", 0)), "PodSet 'workers': topology: slice size 0"),
        (lambda: sliced(("rack", 9)), "exceeds the count 8"),
        (lambda: sliced(("block", 4), ("rack", 3)), "3 must divide 4"),
        (lambda: sliced(("rack", 4), ("rack", 2)), "in two layers"),
        (lambda: ClusterQueue("q", {"gpu": Quota(1, 1)}), "borrowing limit for 'gpu' needs a cohort"),
        (lambda: ClusterQueue("q", {"gpu": Quota(1, None, 2)}, "c"), "lending limit 2 for 'gpu' exceeds"),
        (lambda: ClusterQueue("q", {"a": GPU, "b": {"gpu": 1, "cpu": 1}}), "'gpu' is in two resource groups"),
        (lambda: ClusterQueue("q", {f"f{n}": GPU for n in range(257)}), "257 flavors"),
        (lambda: ClusterQueue("q", strategy="strictfifo"), "did you mean 'StrictFIFO'"),
        (lambda: Cohort("c", {"gpu": Quota(1, 1)}), "needs a parent"),
        (lambda: Preemption(borrow="LowerPriority"), "needs a reclaim policy"),
        (lambda: Fungibility(preference="PreemptionOverBorrowing"), "needs 'TryNextFlavor'"),
        (lambda: Topology("t", "rack"), "levels: expected a list"),
        (lambda: Topology("t", ["kubernetes.io/hostname", "rack"]), "can only be the last"),
        (lambda: Toleration(value="x"), "must be 'Exists'"),
        (lambda: Requirement("a", "Gt", ["x"]), "a whole number"),
        (lambda: decode(Namespace, {"name": "a", "colour": 1}), "unknown field 'colour'"),
    ],
)
def test_refused(build, message):
    with pytest.raises(InvalidInputError, match=message):
        build()
