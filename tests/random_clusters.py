"""Random objects with few names, so that they replace each other and refer to each other."""

from manifest_builders import manifest, node, queue, racks
from recorded_builders import START, checked, condition, placed, pod, running, valid_job, waiting


def random_object(rng):
    return rng.choices([_workload, _queue, _surrounding], [5, 2, 3])[0](rng)


def _workload(rng):
    name, count = f"w{rng.randrange(12)}", rng.choice([1, 1, 1, 2, 3, 20])
    options = {"queue": f"q{rng.randrange(3)}", "priority": rng.randrange(3), "second": rng.randrange(3)}
    host = {f"n{rng.randrange(5)}": 1}
    return rng.choices(
        [
            waiting(name, count, **options),
            placed(running(name, 1, **options), **host),
            placed(running(name, 1, condition("Finished", True), **options), **host),
            placed(running(name, 1, condition("Evicted", True), **options), **host),
            placed(checked(name), **host),
        ],
        [8, 4, 2, 1, 1],
    )[0]


def _queue(rng):
    own, local = queue(
        f"q{rng.randrange(3)}",
        rng.randrange(6),
        cohortName=rng.choice(["c0", "c1"]),
        queueingStrategy=rng.choice(["BestEffortFIFO", "StrictFIFO"]),
        preemption={"withinClusterQueue": rng.choice(["Never", "LowerPriority"]), "reclaimWithinCohort": "Any"},
        stopPolicy=rng.choice(["None"] * 6 + ["Hold", "HoldAndDrain"]),
        admissionChecksStrategy=rng.choice([None, None, {"admissionChecks": [{"name": "budget"}]}]),
        admissionScope=rng.choice([None, {"admissionMode": "UsageBasedAdmissionFairSharing"}]),
    )
    usage = {"consumedResources": {"cpu": str(rng.randrange(9))}, "lastUpdate": START}
    local["metadata"]["name"] = f"q{rng.randrange(3)}"
    local["status"] = {"fairSharing": {"admissionFairSharingStatus": usage}}
    own["status"] = {"flavorsReservation": [{"name": "default", "resources": [{"name": "cpu", "total": "1"}]}]}
    return rng.choice([own, own, local])


def _surrounding(rng):
    index = rng.randrange(5)
    limits = [{"type": "Container", "max": {"cpu": rng.choice(["500m", "4", "4"])}}]
    return rng.choice(
        [
            *racks()[:2],
            manifest("AdmissionCheck", "budget", {}, status={"conditions": [condition("Active", index > 0)]}),
            *[node(f"n{index}", rng.randrange(1, 5), block="b", rack=f"r{index // 2}")] * 3,
            manifest("Cohort", f"c{index % 2}", {"parentName": rng.choice(["c0", "c1", "root", "root", "root"])}),
            manifest("LimitRange", "limits", {"limits": limits}, "v1", namespace="default"),
            pod(f"p{index}", f"n{rng.randrange(5)}", namespace="kube-system"),
            valid_job(f"j{index}", queue=f"q{index}"),
        ]
    )
