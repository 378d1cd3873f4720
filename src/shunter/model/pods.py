"""What the pods of a pod set are charged, under their namespace's limit ranges and the configuration."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from operator import attrgetter

from msgspec.structs import replace

from shunter.model.cluster import Limit, LimitRange
from shunter.model.config import Config
from shunter.model.frozen import EMPTY
from shunter.model.quantity import Amount, add, format_quantity, multiply, to_base
from shunter.model.template import Container, PodTemplate
from shunter.model.workloads import PodSet


def with_defaults(pod_set: PodSet, limit_ranges: Collection[LimitRange]) -> PodSet:
    """Fill in missing requests and limits. Returns the same object if there are none to fill in."""
    if not limit_ranges:
        return pod_set
    template = original = _template(pod_set)
    for limit in _limits(limit_ranges):
        if limit.type == "Container":
            template = replace(
                template,
                containers=[_filled(container, limit) for container in template.containers],
                init_containers=[_filled(container, limit) for container in template.init_containers],
            )
        elif template.resources is not None:
            template = replace(template, resources=_filled(template.resources, limit))
    return pod_set if template == original else replace(pod_set, requests=EMPTY, template=template)


def resource_violations(pod_set: PodSet, limit_ranges: Collection[LimitRange]) -> list[str]:
    """Why Kubernetes would refuse the pods of a pod set that has been through `with_defaults`."""
    template = _template(pod_set) if limit_ranges else pod_set.template
    if template is None or not (limit_ranges or _sets_limits(template)):
        return []
    limits = _limits(limit_ranges)
    problems: list[str] = []
    for kind, containers in (("init container", template.init_containers), ("container", template.containers)):
        for number, container in enumerate(containers, 1):
            who = f"{kind} {number} of pod set {pod_set.name}"
            problems += _beyond(f"{who} requests", container.requests, "above", "its limit", container.limits)
            for limit in limits:
                if limit.type == "Container":
                    problems += _outside(f"{who} requests", container.requests, limit)
                    problems += _outside(f"{who} has a limit of", container.limits, limit)
    who = f"a pod of pod set {pod_set.name} requests"
    if template.resources is not None:
        problems += _beyond(who, template.resources.requests, "above", "its limit", template.resources.limits)
    for limit in limits:
        if limit.type == "Pod":
            problems += _outside(who, pod_set.requests, limit)
    return problems


def quota_requests(pod_set: PodSet, config: Config) -> dict[str, int]:
    """What one pod is charged, in base units."""
    requests, template = pod_set.requests, pod_set.template
    if config.excluded_prefixes:
        prefixes = tuple(config.excluded_prefixes)
        requests = {resource: amount for resource, amount in requests.items() if not resource.startswith(prefixes)}
    if config.transformations:
        requests = _transformed(requests, config)
    if template is not None and (template.claimed or template.charged_as):
        requests = {resource: amount for resource, amount in requests.items() if resource not in template.charged_as}
        renamed = [(name, pod_set.requests.get(resource, 0)) for resource, name in template.charged_as.items()]
        for resource, amount in (*template.claimed.items(), *renamed):
            requests[resource] = add(requests.get(resource, 0), amount)
    return {resource: to_base(resource, amount, config.devices) for resource, amount in requests.items()}


def equivalence_key(pod_set: PodSet) -> Hashable:
    """Equal for pod sets that Kueue parks together, given equal counts and priorities. Limits don't tell them apart."""
    template = pod_set.template
    layout = None
    if template is not None and (
        len(template.containers) != 1
        or template.init_containers
        or template.overhead
        or template.resources is not None
        or template.fingerprint
        or template.claimed
    ):
        layout = (
            tuple(container.effective for container in template.containers),
            tuple(container.effective for container in template.init_containers),
            template.overhead,
            template.resources and template.resources.effective,
            template.fingerprint,
            template.claimed,
        )
    return (
        pod_set.name,
        frozenset(pod_set.requests.items()),
        pod_set.min_count,
        pod_set.topology,
        pod_set.node_selector or None,
        pod_set.tolerations,
        pod_set.affinity,
        layout,
    )


def _sets_limits(template: PodTemplate) -> bool:
    for container in (*template.init_containers, *template.containers):
        if container.limits:
            return True
    return template.resources is not None


def _template(pod_set: PodSet) -> PodTemplate:
    return pod_set.template or PodTemplate((Container(pod_set.requests),))


def _limits(limit_ranges: Collection[LimitRange]) -> list[Limit]:
    """The first default wins, so the order must not depend on that of arrival."""
    return [limit for limit_range in sorted(limit_ranges, key=attrgetter("name")) for limit in limit_range.limits]


def _filled(container: Container, limit: Limit) -> Container:
    requests, limits = {**limit.default_request, **container.requests}, {**limit.default, **container.limits}
    return Container(requests, limits, container.sidecar)


def _outside(who: str, amounts: Mapping[str, Amount], limit: Limit) -> Iterator[str]:
    yield from _beyond(who, amounts, "above", "the LimitRange maximum", limit.max)
    yield from _beyond(who, amounts, "below", "the LimitRange minimum", limit.min)


def _beyond(
    who: str, amounts: Mapping[str, Amount], side: str, what: str, bounds: Mapping[str, Amount]
) -> Iterator[str]:
    for resource, bound in bounds.items():
        if resource in amounts:
            excess = to_base(resource, amounts[resource]) - to_base(resource, bound)
            if excess > 0 if side == "above" else excess < 0:
                amount = format_quantity(resource, amounts[resource])
                yield f"{who} {amount} {resource}, {side} {what} of {format_quantity(resource, bound)}"


def _transformed(requests: Mapping[str, Amount], config: Config) -> dict[str, Amount]:
    kept = dict(requests)
    made: dict[str, Amount] = {}
    for rule in config.transformations:
        if rule.input in requests:
            scaled = multiply(requests[rule.input], requests.get(rule.multiply_by or "", 1))
            for resource, factor in rule.outputs.items():
                made[resource] = add(made.get(resource, 0), multiply(scaled, factor))
            if rule.strategy == "Replace":
                del kept[rule.input]
    # A negative factor offsets other outputs, but never what the pod itself asked for.
    return kept | {resource: add(kept.get(resource, 0), max(amount, 0)) for resource, amount in made.items()}
