"""The departures from Kueue that a configuration can ask for; docs/improvements.md describes them."""

from functools import partial

from shunter.model.fields import warn
from shunter.model.validation import one_of, tuple_of

OF_VERSION_1 = (
    "stable-fair-preemption",
    "hold-for-preemptor",
    "placeable-flavor",
    "fair-refill",
    "wake-on-delete",
    "wake-on-free-nodes",
    "park-slices-alone",
    "start-as-claimed",
    "count-pods",
    "no-overcommit",
    "end-flavor-search",
    "limit-rematches",
)
"""What "all" means in an event log of version 1."""

IMPROVEMENTS: tuple[str, ...] = (
    *OF_VERSION_1,
    "evict-on-retry",
    "wake-what-fits",
    "evict-for-nodes",
    "reclaim-by-domain",
    "await-stopping",
    "fit-sets-together",
    "match-flavor-labels",
    "leader-own-nodes",
    "repair-many-nodes",
)

PREREQUISITES = {"start-as-claimed": "hold-for-preemptor"}


class _Accepted(tuple[str, ...]):
    """Names that have had their warnings, so that a copy of their Config doesn't repeat them."""

    __slots__ = ()


def stored_improvements(value: object) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else list(value) if isinstance(value, set | frozenset) else value
    chosen = tuple_of(partial(one_of, ("all", *IMPROVEMENTS)), names)
    return _Accepted(name for name in IMPROVEMENTS if name in chosen or "all" in chosen)


def chosen_improvements(value: object) -> tuple[str, ...]:
    if type(value) is _Accepted:
        return value
    chosen = stored_improvements(value)
    lacking = [name for name, needed in PREREQUISITES.items() if name in chosen and needed not in chosen]
    warn("improvements", [f"{name!r} has no effect without {PREREQUISITES[name]!r}" for name in lacking])
    return chosen
