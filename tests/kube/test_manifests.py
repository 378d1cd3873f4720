import copy
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from manifest_builders import KUEUE, groups, manifest, node, places, queue, racks, template, workload

from shunter import (
    AdmissionCheck,
    CheckRule,
    ClusterQueue,
    Fungibility,
    InvalidInputError,
    PodSet,
    ShunterWarning,
    TimeLimit,
    TopologyRequest,
    Workload,
    from_manifest,
)

pytestmark = pytest.mark.filterwarnings("error::shunter.ShunterWarning")
OLD = f"{KUEUE}/v1beta1"
NEW_YEAR = 1767225600.0


def placed(assignment):
    result = workload("w", 6, running=True)
    result["status"]["admission"]["podSetAssignments"][0]["topologyAssignment"] = assignment
    return result


COMPACT = {
    "levels": ["block", "rack"],
    "slices": [
        {
            "domainCount": 2,
            "valuesPerLevel": [
                {"universal": "b"},
                {"individual": {"prefix": "r-", "roots": ["1", "2"], "suffix": "x"}},
            ],
            "podCounts": {"individual": [1, 2]},
        },
        {"domainCount": 1, "valuesPerLevel": [{"universal": "c"}, {"universal": "r"}], "podCounts": {"universal": 3}},
    ],
}


def test_a_plain_workload_equals_the_native_one():
    assert from_manifest(workload("w", 3, priority=5)) == Workload(
        "default/w", "main", PodSet({"cpu": 1}, 3), 5, NEW_YEAR, "default"
    )


def test_both_versions_give_one_queue():
    spec = {"resourceGroups": groups(cpu="4")}
    old = {"cohort": "lab", "flavorFungibility": {"whenCanBorrow": "Borrow", "whenCanPreempt": "Preempt"}}
    new = {"cohortName": "lab", "flavorFungibility": {"whenCanPreempt": "MayStopSearch"}}
    stops = Fungibility(when_can_preempt="MayStopSearch")
    expected = ClusterQueue("q", {"default": {"cpu": 4}}, "lab", fungibility=stops, namespaces=None)
    assert from_manifest(manifest("ClusterQueue", "q", spec | old, OLD)) == expected
    assert from_manifest(manifest("ClusterQueue", "q", spec | new)) == expected
    assert from_manifest(manifest("Cohort", "c", {"parent": "root"}, f"{KUEUE}/v1alpha1")).parent == "root"


def test_pod_sets_are_shared_whatever_the_image():
    first, second = workload("a"), workload("b")
    second["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["image"] = "other"
    assert from_manifest(first).pod_sets is from_manifest(second).pod_sets


def test_sharing_loses_neither_warnings_nor_errors():
    for name in "ab":
        with pytest.warns(ShunterWarning, match=f"default/{name}.*cuont.*did you mean 'count'"):
            from_manifest(workload(name, pod_set={"cuont": 2}))
    from_manifest(workload("a", 1))
    with pytest.raises(InvalidInputError, match="count: expected a whole number"):
        from_manifest(workload("a", True))


def test_topology_assignments():
    listed = {"levels": ["rack", "kubernetes.io/hostname"], "domains": [{"values": ["r", "n"], "count": 6}]}
    assert from_manifest(placed(listed)).status.assignments[0].domains == {("n",): 6}
    domains = from_manifest(placed(COMPACT)).status.assignments[0].domains
    assert domains == {("b", "r-1x"): 1, ("b", "r-2x"): 2, ("c", "r"): 3}


def test_status():
    status = from_manifest(workload("w", 2, second=7, running=True, conditions=["Evicted"])).status
    assert (status.queue, status.admitted_at, status.evicted, status.finished) == ("main", NEW_YEAR + 7, True, False)
    assert from_manifest(workload("w", conditions=["Finished"])).status.finished
    assert from_manifest(workload("w", conditions=["Evicted"])).status is None
    timed_out = workload("w", second=9, conditions=["Evicted"])
    timed_out["status"]["conditions"][0]["reason"] = "PodsReadyTimeout"
    timed_out["status"]["requeueState"] = {"requeueAt": "2026-01-01T01:01:00+01:00"}
    status = from_manifest(timed_out).status
    assert (status.requeued_at, status.not_before) == (NEW_YEAR + 9, NEW_YEAR + 60)


def test_a_workload_that_waits_for_checks():
    waiting = workload("w", running=True)
    waiting["status"]["admission"]["podSetAssignments"][0]["delayedTopologyRequest"] = "Pending"
    waiting["status"]["admissionChecks"] = [
        {"name": "nodes", "state": "Ready", "podSetUpdates": [{"name": "main", "nodeSelector": {"pool": "new"}}]},
        {"name": "budget", "state": "Retry", "requeueAfterSeconds": 9, "lastTransitionTime": "2026-01-01T00:00:01Z"},
    ]
    status = from_manifest(waiting).status
    assert (status.reserved, status.checks) == (True, {"nodes": "Ready", "budget": "Retry"})
    assert (status.retry_at, status.node_selectors) == (NEW_YEAR + 10, {"main": {"pool": "new"}})
    assert status._without_controllers() == from_manifest(workload("w", running=True)).status


@pytest.mark.parametrize(
    ("condition", "ready"), [(("True", "Started"), True), (("False", "WaitForRecovery"), False), (("False", "x"), None)]
)
def test_the_clocks_of_a_running_workload(condition, ready):
    running = workload("w", second=3, running=True, conditions=["Admitted", "PodsReady"])
    running["spec"]["maximumExecutionTimeSeconds"] = 60
    running["status"] |= {"accumulatedPastExecutionTimeSeconds": 20, "requeueState": {"count": 2}}
    running["status"]["conditions"][1] |= dict(zip(("status", "reason"), condition, strict=True))
    read = from_manifest(running)
    assert (read.max_runtime, read.time_limit) == (60, TimeLimit(60, from_manifest=True))
    status = read.status
    assert (status.started_at, status.ready, status.run_seconds, status.timeouts) == (NEW_YEAR + 3, ready, 20, 2)


def test_checks_and_usage():
    strategy = {"admissionChecks": [{"name": "a", "onFlavors": ["default"]}]}
    scope = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    read = from_manifest(queue(admissionChecksStrategy=strategy, admissionScope=scope)[0])
    assert (read.checks, read.usage_based) == ((CheckRule("a", ["default"], from_manifest=True),), True)
    assert from_manifest(manifest("ClusterQueue", "q", {"admissionChecks": ["a"]}, OLD)).checks[0].name == "a"
    broken = {"conditions": [{"type": "Active", "status": "False"}]}
    check = manifest("AdmissionCheck", "a", {"controllerName": f"{KUEUE}/provisioning-request"}, status=broken)
    assert from_manifest(check) == AdmissionCheck("a", active=False, provisions=True)
    usage = {"consumedResources": {"cpu": "1500m"}, "lastUpdate": "2026-01-01T00:00:00Z"}
    status = {"fairSharing": {"admissionFairSharingStatus": usage}}
    local = from_manifest(manifest("LocalQueue", "l", {"fairSharing": {"weight": "2"}}, status=status))
    assert (local.weight, local.consumed, local.sampled_at) == (2, {"cpu": 1.5}, NEW_YEAR)


def test_spelling_out_what_is_implied_is_an_edit():
    assert from_manifest(queue(fairSharing={"weight": 1})[0]) != from_manifest(queue()[0])
    assert from_manifest(queue(stopPolicy="None")[0]) == from_manifest(queue()[0])  # The API server fills this in.


def test_annotations_and_holds():
    marks = {"elastic-job": "true", "workload-slice-replacement-for": "default/old", "admission-gated-by": "a.io/x"}
    grown = from_manifest(workload("w", annotations={f"{KUEUE}/{name}": value for name, value in marks.items()}))
    assert (grown.elastic, grown.replaces, grown.gate) == (True, "default/old", "a.io/x")
    held = workload("w") | {
        "status": {"conditions": [{"type": "QuotaReserved", "status": "False", "reason": "OnHold"}]}
    }
    assert from_manifest(held).gate == "OnHold"


def test_topology_requests():
    request = {"required": "block", "podSetSliceRequiredTopology": "rack", "podSetSliceSize": 2}
    pod_set = from_manifest(workload("w", 4, pod_set={"topologyRequest": request})).pod_sets[0]
    assert pod_set.topology == TopologyRequest(required="block", slices=[("rack", 2)])


def pod(phase="Running", **metadata):
    return manifest("Pod", "p", template(nodeName="n")["spec"], "v1", {"phase": phase}, **metadata)


def test_only_some_pods_take_room():
    by_kueue = pod(annotations={f"{KUEUE}/podset-unconstrained-topology": "true"})
    assert [from_manifest(item).node for item in (pod(), pod("Succeeded"), by_kueue)] == ["n", None, None]


def test_nodes():
    assert from_manifest(node("n", rack=7)).labels["rack"] == "7"
    assert from_manifest(node("n")).ready
    assert not from_manifest(node("n") | {"status": {}}).ready


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (queue(cohort="lab")[0], "ClusterQueue 'main': unknown field 'spec.cohort'.*did you mean 'cohortName'"),
        (manifest("AdmissionCheck", "a", {"controllerName": f"{KUEUE}/multikueue"}), "MultiKueue is not modelled"),
        (workload("w", pod_set={"template": template(resourceClaims=[{"name": "gpu"}])}), "DRA"),
        (workload("w", pod_set={"template": template(nodeselector={})}), "did you mean 'nodeSelector'"),
        (manifest("LocalQueue", "l", api=f"{KUEUE}/v9"), "unknown version 'v9'"),
    ],
)
def test_warnings(item, message):
    with pytest.warns(ShunterWarning, match=message):
        from_manifest(item)


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ("text", "manifest: expected a mapping"),
        (manifest("Clusterqueue", "q"), "did you mean 'ClusterQueue'"),
        (manifest("Workload", "w", api="scheduling.k8s.io/v1alpha1"), "apiVersion: expected kueue"),
        ({"kind": "Cohort"}, "metadata.name: is missing"),
        (
            queue(cpu="4 cores")[0],
            r"ClusterQueue 'main': spec.resourceGroups\[0\].flavors\[0\].resources\[0\].nominalQuota",
        ),
        (queue(cpu="{{ .Values.cpu }}")[0], "unrendered template"),
        (queue(flavors=["a", "a"])[0], "'a' appears twice"),
        (queue(preemption={"borrowWithinCohort": {"policy": "LowerPriority"}})[0], "reclaimWithinCohort"),
        (manifest("ResourceFlavor", "f", {"topologyName": "t"}), "nodeLabels"),
        (
            workload("w", pod_set={"template": template({"cpu": "-1"})}),
            "Workload 'default/w'.*requests: 'cpu': '-1' is neg",
        ),
        (workload("w", pod_set={"topologyRequest": {"podSetSliceSize": 1}}), "pod set 'main' needs both"),
        (workload("w", second=99), "creationTimestamp: '2026-01-01T00:00:99Z' is not a time"),
        (placed({"levels": ["a"], "slices": [COMPACT["slices"][1] | {"domainCount": 2**31 - 1}]}), "domainCount"),
    ],
)
def test_errors(item, message):
    with pytest.raises(InvalidInputError, match=message):
        from_manifest(item)


@settings(max_examples=400)
@given(st.data())
def test_a_wrong_value_anywhere_raises_nothing_but_our_error(data):
    tolerant = workload(
        "w", pod_set={"template": template(tolerations=[{"key": "a"}]), "topologyRequest": {"required": "a"}}
    )
    item = copy.deepcopy(data.draw(st.sampled_from([*queue(), *racks()[:3], pod(), placed(COMPACT), tolerant])))
    holder, key = data.draw(st.sampled_from(list(places(item))))
    holder[key] = data.draw(st.sampled_from([None, True, -1, 1.5, 2**70, "", "x", [], [1], {}, {1: 2}, object()]))
    with warnings.catch_warnings(action="ignore"):
        try:
            assert type(from_manifest(item)).__name__ == item["kind"]
        except InvalidInputError as error:
            assert ": " in str(error)
