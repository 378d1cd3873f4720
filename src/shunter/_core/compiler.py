"""Model objects as the kernels take them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from shunter._kernels.state.queues import Flavor
from shunter._kernels.state.shapes import Shape
from shunter.model.checks import AdmissionCheck, CheckRule
from shunter.model.cluster import LimitRange
from shunter.model.config import Config
from shunter.model.devices import check_requests
from shunter.model.matching import flavor_exclusion
from shunter.model.pods import equivalence_key, quota_requests, resource_violations, with_defaults
from shunter.model.quantity import to_base
from shunter.model.queues import ResourceFlavor, ResourceGroup
from shunter.model.workloads import PodSet

if TYPE_CHECKING:
    from shunter._kernels.topology.node_placer import NodePlacer

Limits = dict[tuple[str, str], tuple[int, int | None, int | None]]
Verdict = tuple[str, str] | None


def compile_shape(
    config: Config, pod_sets: tuple[PodSet, ...], limit_ranges: tuple[LimitRange, ...], done: Mapping[str, int] | None
) -> Shape:
    check_requests(pod_sets, config.devices)
    if limit_ranges:
        pod_sets = tuple(with_defaults(pod_set, limit_ranges) for pod_set in pod_sets)
    requests, counts, likeness, violations = [], [], [], []
    for pod_set in pod_sets:
        count = max(pod_set.count - done.get(pod_set.name, 0), 0) if done else pod_set.count
        requests.append(quota_requests(pod_set, config))
        counts.append(count)
        # With partial admission off, Kueue drops the minimum when the workload is created.
        alike = pod_set if config.gate("PartialAdmission") else replace(pod_set, min_count=None)
        likeness.append((equivalence_key(alike), count))
        violations += resource_violations(pod_set, limit_ranges)
    return Shape(pod_sets, requests, counts, tuple(likeness), tuple(violations), tuple(config.devices))


def compile_limits(groups: Sequence[ResourceGroup], devices: Sequence[str]) -> Limits:
    return {
        (flavor, resource): (
            to_base(resource, quota.nominal, devices),
            None if quota.borrowing_limit is None else to_base(resource, quota.borrowing_limit, devices),
            None if quota.lending_limit is None else to_base(resource, quota.lending_limit, devices),
        )
        for group in groups
        for flavor, quotas in group.flavors.items()
        for resource, quota in quotas.items()
    }


def compile_checks(
    rules: Sequence[CheckRule], flavors: Sequence[str], known: Mapping[str, AdmissionCheck]
) -> tuple[dict[str, tuple[frozenset[str] | None, bool]], frozenset[str]]:
    """`Queue.checks` and `Queue.provisioned`, for a queue with these flavors."""
    checks, provisioned = {}, frozenset[str]()
    for rule in rules:
        covered = frozenset(rule.flavors or flavors)
        # Kueue asks no check of a workload that requests nothing, and so has no flavor.
        checks[rule.name] = (covered if rule.flavors or rule.from_manifest else None, covered.issuperset(flavors))
        if rule.name in known and known[rule.name].provisions:
            provisioned |= covered
    return checks, provisioned


def compile_flavor(flavor: ResourceFlavor, placer: "NodePlacer | None" = None) -> Flavor:
    """`placer` is given if the flavor has a topology."""
    placer_id = -1 if placer is None else placer.flavor_id(flavor.name)
    judge = partial(_verdicts, flavor, placer)
    return Flavor(flavor.name, dict(flavor.node_labels), bool(flavor.node_taints), placer_id, judge)


def _verdicts(flavor: ResourceFlavor, placer: "NodePlacer | None", pod_sets: Sequence[PodSet]) -> list[Verdict]:
    return [
        ("topology-mismatch", f"topology {flavor.topology} lacks a level that the pod set names")
        if placer and pod_set.topology and pod_set.topology.explicit and not placer.has_levels(flavor.name, pod_set)
        else flavor_exclusion(flavor, pod_set)
        for pod_set in pod_sets
    ]
