"""The least added quota that would admit a workload."""

from collections.abc import Iterator
from math import gcd
from typing import Literal

from msgspec.structs import replace

from shunter.errors import InvalidInputError
from shunter.model.quantity import add, format_quantity, from_base, to_base
from shunter.model.queues import ClusterQueue, Quota
from shunter.plan.trials import Remedy, Trials
from shunter.results import Obstacle
from shunter.scheduler import Scheduler

Part = Literal["nominal", "borrowing_limit"]
Extra = dict[tuple[str, str], int]  # base units, by flavor and resource

_MAX_FLAVORS = 3
_MAX_RAISES = 12


def more_quota(trials: Trials, queue: ClusterQueue) -> Iterator[Remedy]:
    shortages = _shortages(trials.scheduler, trials.key, queue.name)
    flavors = list(dict.fromkeys(item.flavor or "" for item in shortages))
    seen = set()
    for flavor in flavors[:_MAX_FLAVORS]:
        for part in ("nominal", "borrowing_limit"):
            if (remedy := _search(trials, queue, flavor, part)) and remedy.change not in seen:
                seen.add(remedy.change)
                yield remedy


def _shortages(scheduler: Scheduler, key: str, queue: str) -> list[Obstacle]:
    """Those of the workload or, if it only waits behind the head of its queue, those of the head."""
    for candidate in (key, *scheduler.pending(queue)[:1]):
        obstacles = scheduler.explain(candidate).obstacles
        if obstacles:
            return [item for item in obstacles if item.kind in ("insufficient-quota", "exceeds-limit")]
    return []


def _search(trials: Trials, queue: ClusterQueue, flavor: str, part: Part) -> Remedy | None:
    extra: Extra = {}
    units: Extra = {}  # what all amounts seen are multiples of
    scheduler, victims = trials.scheduler, None
    # Each raise may bring the next shortage to light, or go to a workload that is further ahead.
    for attempt in range(_MAX_RAISES):
        shortages = _shortages(scheduler, trials.key, queue.name)
        chosen = (
            flavor if any(item.flavor == flavor for item in shortages) else shortages[0].flavor if shortages else None
        )
        missing: Extra = {}
        for item in shortages:
            if item.flavor == chosen and item.flavor and item.resource:
                slot = item.flavor, item.resource
                requested, available = (
                    to_base(item.resource, amount or 0) for amount in (item.requested, item.available)
                )
                missing[slot] = max(missing.get(slot, 1), requested - available)
                units[slot] = gcd(units.get(slot, 0), requested, available) or 1
        if not missing:
            return None
        for slot, amount in missing.items():
            extra[slot] = extra.get(slot, 0) * (1 if attempt < 3 else 4) + amount
        try:
            scheduler, victims = trials.fork(_raised(queue, part, extra))
        except InvalidInputError:
            return None
        if victims is not None:
            break
    if victims is None:
        return None
    for slot, amount in extra.items():
        sizes = range(amount % units[slot], amount + 1, units[slot])[-(2**62) :]
        if found := trials.smallest(lambda size, slot=slot: _raised(queue, part, extra | {slot: size}), sizes):  # type: ignore[misc]
            extra[slot], victims = found
    return Remedy("quota", _describe(queue, part, extra), victims)


def _raised(queue: ClusterQueue, part: Part, extra: Extra) -> ClusterQueue:
    def raised(flavor: str, resource: str, quota: Quota) -> Quota:
        if not extra.get((flavor, resource)):
            return quota
        if getattr(quota, part) is None:
            raise InvalidInputError("there is no limit to raise")
        return replace(quota, **{part: add(getattr(quota, part), from_base(resource, extra[flavor, resource]))})

    groups = [
        replace(
            group,
            flavors={
                flavor: {resource: raised(flavor, resource, quota) for resource, quota in quotas.items()}
                for flavor, quotas in group.flavors.items()
            },
        )
        for group in queue.quota
    ]
    return replace(queue, quota=groups)


def _describe(queue: ClusterQueue, part: Part, extra: Extra) -> str:
    steps = []
    for group in queue.quota:
        for flavor, quotas in group.flavors.items():
            for resource, quota in quotas.items():
                if amount := extra.get((flavor, resource)):
                    old = getattr(quota, part)
                    old, new = (format_quantity(resource, n) for n in (old, add(old, from_base(resource, amount))))
                    steps.append(f"{resource} in {flavor} from {old} to {new}")
    return f"raise the {'nominalQuota' if part == 'nominal' else 'borrowingLimit'} of {queue.name}: {', '.join(steps)}"
