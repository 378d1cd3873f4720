from decimal import Decimal

import pytest

from shunter import (
    AffinityTerm,
    Config,
    LimitRange,
    Node,
    PodSet,
    Requirement,
    ResourceFlavor,
    Selector,
    Taint,
    Toleration,
    Transformation,
)
from shunter.model.cluster import Limit
from shunter.model.matching import flavor_exclusion, node_exclusion
from shunter.model.pods import equivalence_key, quota_requests, resource_violations, with_defaults
from shunter.model.template import Container, PodTemplate


def cpu(amount, sidecar=False):
    return Container({"cpu": amount}, sidecar=sidecar)


def pods(*containers, **rest):
    return PodSet({}, template=PodTemplate(containers, **rest))


@pytest.mark.parametrize(
    ("pod_set", "requests"),
    [
        (pods(cpu(1), cpu("500m")), {"cpu": Decimal("1.5")}),
        (pods(Container({"cpu": 1}, {"cpu": 4, "gpu": 2})), {"cpu": 1, "gpu": 2}),
        (pods(cpu(1), init_containers=[cpu(3), cpu(2)]), {"cpu": 3}),
        (pods(cpu(1), init_containers=[cpu(2, sidecar=True), cpu(3)]), {"cpu": 5}),
        (pods(cpu(1), init_containers=[cpu(4), cpu(2, sidecar=True)]), {"cpu": 4}),
        (pods(cpu(3), init_containers=[cpu(4), cpu(2, sidecar=True)], overhead={"cpu": 1}), {"cpu": 6}),
        (pods(Container({"cpu": 1, "gpu": 1}), resources=Container({"cpu": 8, "gpu": 4})), {"cpu": 8, "gpu": 1}),
        (pods(cpu(2**63), cpu(2**63)), {"cpu": 2**63 - 1}),
    ],
)
def test_a_pods_request(pod_set, requests):
    assert pod_set.requests == requests


def test_defaults_fill_each_container_and_the_first_by_name_wins():
    ranges = [
        LimitRange("b", limits=[Limit(default_request={"cpu": 9}, default={"memory": 5})]),
        LimitRange("a", limits=[Limit(default_request={"cpu": 2})]),
    ]
    assert with_defaults(pods(cpu(1), Container()), ranges).requests == {"cpu": 3, "memory": 10}
    assert with_defaults(PodSet({"gpu": 1}), ranges).requests == {"gpu": 1, "cpu": 2, "memory": 5}
    complete = PodSet({"cpu": 1})
    assert with_defaults(complete, ranges[1:]) is complete


def test_violations():
    ranges = [LimitRange("r", limits=[Limit(min={"cpu": 1}, max={"cpu": 2}), Limit(type="Pod", max={"cpu": 3})])]
    assert resource_violations(pods(cpu(1), cpu(2), Container()), ranges) == []
    assert resource_violations(pods(Container({"cpu": 2}, {"cpu": 1})), ()) == [
        "container 1 of pod set main requests 2 cpu, above its limit of 1"
    ]
    assert resource_violations(pods(cpu("500m"), cpu(3)), ranges) == [
        "container 1 of pod set main requests 500m cpu, below the LimitRange minimum of 1",
        "container 2 of pod set main requests 3 cpu, above the LimitRange maximum of 2",
        "a pod of pod set main requests 3.5 cpu, above the LimitRange maximum of 3",
    ]


def test_exclusions_come_before_transformations():
    config = Config(
        excluded_prefixes=["ignored/"],
        transformations=[
            Transformation("mig", {"gpu": "0.5", "credits": 3}, "Replace", multiply_by="cards"),
            Transformation("cpu", {"credits": -100}),
            Transformation("ignored/x", {"gpu": 100}),
        ],
    )
    pod_set = PodSet({"mig": 1, "cards": 3, "cpu": "250m", "credits": 1, "ignored/x": 1})
    assert quota_requests(pod_set, config) == {"cards": 3, "cpu": 250, "gpu": 2, "credits": 1}


def test_equivalence():
    plain = equivalence_key(PodSet({"cpu": 2}))
    assert (
        plain
        == equivalence_key(PodSet({"cpu": "2000m"}, 5))
        == equivalence_key(pods(Container({"cpu": 2}, {"cpu": 4})))
    )
    others = [pods(cpu(1), cpu(1)), pods(cpu(2), fingerprint="x"), PodSet({"cpu": 2}, name="x"), PodSet({"cpu": 3})]
    assert len({plain, *map(equivalence_key, others)}) == 5


@pytest.mark.parametrize(
    ("test", "matches"),
    [
        (("size", "In", ["8", "9"]), True),
        (("size", "NotIn", ["8"]), False),
        (("other", "NotIn", ["8"]), True),
        (("other", "Exists"), False),
        (("other", "DoesNotExist"), True),
        (("size", "Gt", ["7"]), True),
        (("size", "Lt", ["8"]), False),
    ],
)
def test_selectors(test, matches):
    assert Selector({"size": "8"}, [Requirement(*test)]).matches({"size": "8"}) is matches


def zone(*values):
    return AffinityTerm([Requirement("zone", "In", values)])


def test_node_exclusion():
    node = Node("n", {}, {"zone": "a"}, [Taint("soft", effect="PreferNoSchedule"), Taint("spot", "true")])
    spot = [Toleration("spot", "true")]
    by_name = AffinityTerm(fields=[Requirement("metadata.name", "In", ["n"])])
    assert node_exclusion(node, PodSet({}, tolerations=[Toleration("spot", "no")])) == "taint spot=true:NoSchedule"
    assert node_exclusion(node, PodSet({}, node_selector={"disk": "ssd"}), spot) == "nodeSelector"
    assert node_exclusion(node, PodSet({}, affinity=[zone("b"), AffinityTerm()]), spot) == "affinity"
    assert node_exclusion(node, PodSet({}, affinity=[zone("b"), by_name]), spot) is None


def test_a_flavor_is_tested_on_its_own_labels_only():
    flavor = ResourceFlavor("f", {"zone": "a"})
    elsewhere = AffinityTerm([Requirement("disk", "Exists")])
    assert flavor_exclusion(flavor, PodSet({}, node_selector={"disk": "ssd"}, affinity=[zone("b"), elsewhere])) is None
    assert flavor_exclusion(flavor, PodSet({}, node_selector={"zone": "b"}))[0] == "selector"
    assert flavor_exclusion(flavor, PodSet({}, affinity=[zone("b"), zone("c")]))[0] == "selector"
    assert flavor_exclusion(ResourceFlavor("f", node_taints=[Taint("spot")]), PodSet({}))[0] == "taint"
