"""Choose domains for one pod set, or for a leader and its workers, as Kueue does.

First the level: the tightest domain that takes everything, at the requested level or, if allowed, above it; failing
that, several. Then downwards, level by level. Down to the slices' level the children of all picked domains compete for
all pods; below it each domain hands out its own.

Picks pile up in `tree.picks`, a level at a time. `query.begin` and `query.end` bound the latest level's.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from shunter._kernels.topology.counting import refresh, total
from shunter._kernels.topology.jit import (
    MAX_COUNT,
    FitView,
    Int32s,
    Query,
    TreeView,
    compile_entry,
    int32s,
    int64s,
    kernel,
    wide,
)
from shunter._kernels.topology.scanning import (
    domains_below,
    first_by_slices,
    first_for_leader,
    next_stretch,
    sort,
    tightest,
)
from shunter._kernels.topology.views import ANSWERS, TASKS

COUNT, TEST, PLACE, DESCEND, _ = TASKS
NO_ROOM, FITS = ANSWERS


@cache
def entry() -> Any:
    """The compiled callback that answers a `Query`."""
    return compile_entry(_enclose)


def _enclose(edition: str) -> Callable[[TreeView, FitView, Query], int]:
    def answer(tree: TreeView, fit: FitView, query: Query) -> int:
        _ = edition
        if query.task != DESCEND:
            if fit.seen != tree.clock:
                refresh(tree, fit)
            if query.task == COUNT:
                return FITS
            if not _fits(tree, fit, query):
                return NO_ROOM
            if query.task == TEST:
                return FITS
            _pick_level(tree, fit, query)
        return FITS if _descend(tree, fit, query) else NO_ROOM

    return answer


@kernel
def _fits(tree: TreeView, fit: FitView, query: Query) -> bool:
    n_slices = query.pods // int32s(fit.units)[0]
    domains = int32s(tree.ranges)[:2]
    domains[0], domains[1] = domains_below(tree, query.root, query.level if query.required else 0)
    if fit.led:
        return tightest(tree, fit, domains, n_slices) >= 0
    start, stop = next_stretch(tree, fit, wide(domains[0]), wide(domains[1]), n_slices, MAX_COUNT)
    return start < stop


@kernel
def _pick_level(tree: TreeView, fit: FitView, query: Query) -> None:
    """Make the first picks for pods that fit, and leave their level in `query.level`."""
    domains, unit = int32s(tree.ranges)[:2], int32s(fit.units)[0]
    n_slices = query.pods // unit
    query.begin = query.end = 0
    while True:
        domains[0], domains[1] = domains_below(tree, query.root, query.level)
        domain = tightest(tree, fit, domains, n_slices)
        if domain >= 0:
            int64s(tree.picks)[0] = domain << 32 | n_slices * unit
            query.end = 1
            query.leader = domain if fit.led else -1
            return
        if query.level == 1 or not query.climbs:
            query.leader = -1
            _spread(tree, fit, query, domains, n_slices, fit.led != 0, True)
            return
        query.level -= 1


@kernel
def _descend(tree: TreeView, fit: FitView, query: Query) -> bool:
    picks, units = int64s(tree.picks), int32s(fit.units)
    first_child, ranges = int32s(tree.first_child), int32s(tree.ranges)
    while True:
        parents = picks[query.begin : query.end]
        sort(parents)
        if query.level == tree.depth:
            return True
        # Balanced picks are kept as they are.
        pooled = query.level < fit.slice_level and query.task != DESCEND
        leader = query.leader
        query.level += 1
        query.begin = query.end
        filled = pods = 0
        led = False
        for index in range(len(parents)):
            parent = parents[index] >> 32
            ranges[filled], ranges[filled + 1] = first_child[parent], first_child[parent + 1]
            filled += 2
            pods += parents[index] & MAX_COUNT
            led |= parent == leader
            if not pooled or index == len(parents) - 1:
                if not _spread(tree, fit, query, ranges[:filled], pods // units[query.level], led, False):
                    return False
                filled = pods = 0
                led = False


@kernel
def _spread(
    tree: TreeView, fit: FitView, query: Query, ranges: Int32s, n_slices: int, led: bool, rank_led: bool
) -> bool:
    """Share out slices among domains of `query.level`, the leader's domain first, and append the picks."""
    slices, slices_led = int32s(fit.slices), int32s(fit.slices_led)
    # Within a slice, Kueue starts from the fullest domain whatever the strategy.
    descending = not query.least_free and query.level <= fit.slice_level
    begin = query.end
    if led:
        spare = -n_slices
        for run in range(0, len(ranges), 2):
            spare += total(slices[ranges[run] : ranges[run + 1]])
        domain = first_for_leader(fit, ranges, 0, MAX_COUNT, spare, rank_led, descending)
        if domain < 0:
            return False
        if slices_led[domain] >= n_slices and not query.least_free:
            size = wide(slices_led[tightest(tree, fit, ranges, n_slices)])
            domain = first_for_leader(fit, ranges, size, size, spare, rank_led, descending)
        query.leader = domain
        n_slices -= _take(tree, fit, query, domain, min(slices_led[domain], n_slices))
    complete = _fill(tree, fit, query, ranges, n_slices, descending)
    for pick in int64s(tree.picks)[begin : query.end]:
        int32s(tree.marks)[pick >> 32] = 0
    return complete


@kernel
def _fill(tree: TreeView, fit: FitView, query: Query, ranges: Int32s, n_slices: int, descending: bool) -> bool:
    """Fill whole domains in order, one tier of equal domains at a time. The last one may be left part full."""
    slices, pods, marks = int32s(fit.slices), int32s(fit.pods), int32s(tree.marks)
    # A domain with no room for workers stays in the running while one of its children may yet get the leader.
    least = 0 if fit.led and query.level < fit.slice_level else 1
    most = MAX_COUNT
    while n_slices:
        first = first_by_slices(tree, fit, ranges, least, most, descending)
        if first < 0:
            return False
        size = wide(slices[first])
        for run in range(0, len(ranges), 2):
            start, stop = max(wide(ranges[run]), first), wide(ranges[run + 1])
            while start < stop:
                begin, start = next_stretch(tree, fit, start, stop, size, size)
                for domain in range(begin, start):
                    if slices[domain] != size or pods[domain] != pods[first] or marks[domain]:
                        continue
                    if size >= n_slices:
                        last = first_by_slices(tree, fit, ranges, n_slices, size, False) if descending else domain
                        _take(tree, fit, query, last, n_slices)
                        return True
                    n_slices -= _take(tree, fit, query, domain, size)
        if descending:
            most = size
        else:
            least = size
    return True


@kernel
def _take(tree: TreeView, fit: FitView, query: Query, domain: int, n_slices: int) -> int:
    int32s(tree.marks)[domain] = 1
    int64s(tree.picks)[query.end] = domain << 32 | n_slices * int32s(fit.units)[query.level]
    query.end += 1
    return n_slices
