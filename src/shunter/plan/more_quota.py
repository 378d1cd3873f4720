"""The least added quota that would admit a workload."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from math import gcd
from typing import Literal

from msgspec.structs import replace

from shunter.errors import InvalidInputError
from shunter.model.quantity import Amount, add, format_quantity, from_base, to_base
from shunter.model.queues import ClusterQueue, Quota
from shunter.plan.trials import Remedy, Trials
from shunter.results import Obstacle
from shunter.scheduler import Scheduler

Part = Literal["nominal", "borrowing_limit"]
Extra = dict[tuple[str, str], int]  # base units, by flavor and resource
Amounts = dict[tuple[str, str], Amount]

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
    free: Extra = {}  # before any raise
    units: Extra = {}  # what all amounts seen are multiples of
    scheduler, victims, devices = trials.scheduler, None, trials.scheduler.config.devices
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
                    to_base(item.resource, amount or 0, devices) for amount in (item.requested, item.available)
                )
                missing[slot] = max(missing.get(slot, 1), requested - available)
                free.setdefault(slot, available)
                units[slot] = gcd(units.get(slot, 0), requested, available) or 1
        if not missing:
            return None
        for slot, amount in missing.items():
            growth = 2 * len(trials.ahead) + 1 if attempt == 1 else 1 if attempt < 3 else 4
            extra[slot] = extra.get(slot, 0) * growth + amount
        try:
            scheduler, victims = trials.fork(_raised(queue, part, _amounts(extra, devices)))
        except InvalidInputError:
            return None
        if victims is not None:
            break
    if victims is None:
        return None
    taken = _taken_up_to_it(trials, scheduler)
    overdrawn = _overdrawn(trials.scheduler, queue.name)
    for slot, amount in extra.items():
        sizes = range(amount % units[slot], amount + 1, units[slot])[-(2**62) :]
        # It is usually what it and those ahead of it take, less what is free now or less the queue's unused quota.
        guesses = sorted({taken[slot] - free.get(slot, 0), taken[slot] + overdrawn.get(slot, 0), amount})

        def raised_by(size: int, slot: tuple[str, str] = slot) -> ClusterQueue:
            return _raised(queue, part, _amounts(extra | {slot: size}, devices))

        extra[slot], victims = trials.narrow(raised_by, sizes, victims, [bisect_left(sizes, size) for size in guesses])
    return Remedy("quota", _describe(queue, part, _amounts(extra, devices)), victims)


def _taken_up_to_it(trials: Trials, fork: Scheduler) -> Counter[tuple[str, str]]:
    """What the workload and those ahead of it hold on a fork where it got in."""
    taken: Counter[tuple[str, str]] = Counter()
    for admission in filter(None, (fork.admission(key) for key in (*trials.ahead, trials.key) if key in fork)):
        for part in admission.pod_sets:
            for resource, flavor in part.flavors.items():
                taken[flavor, resource] += to_base(resource, part.usage.get(resource, 0), fork.config.devices)
    return taken


def _overdrawn(scheduler: Scheduler, queue: str) -> Extra:
    """A queue's usage less its nominal quota, which may be negative."""
    return {
        (item.flavor, item.resource): to_base(item.resource, add(item.usage, -item.nominal), scheduler.config.devices)
        for item in scheduler.queue_status(queue).resources
        if item.nominal is not None
    }


def _amounts(extra: Extra, devices: Sequence[str]) -> Amounts:
    return {(flavor, resource): from_base(resource, base, devices) for (flavor, resource), base in extra.items()}


def _raised(queue: ClusterQueue, part: Part, extra: Amounts) -> ClusterQueue:
    def raised(flavor: str, resource: str, quota: Quota) -> Quota:
        if not extra.get((flavor, resource)):
            return quota
        if getattr(quota, part) is None:
            raise InvalidInputError("there is no limit to raise")
        return replace(quota, **{part: add(getattr(quota, part), extra[flavor, resource])})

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


def _describe(queue: ClusterQueue, part: Part, extra: Amounts) -> str:
    steps = []
    for group in queue.quota:
        for flavor, quotas in group.flavors.items():
            for resource, quota in quotas.items():
                if amount := extra.get((flavor, resource)):
                    old = getattr(quota, part)
                    old, new = (format_quantity(resource, n) for n in (old, add(old, amount)))
                    steps.append(f"{resource} in {flavor} from {old} to {new}")
    return f"raise the {'nominalQuota' if part == 'nominal' else 'borrowingLimit'} of {queue.name}: {', '.join(steps)}"
