"""Balanced placement (Kueue's TASBalancedPlacement): share a preferred request evenly among as few domains as possible.

The pods go to one family: the domains of the requested level that have one parent. A family's floor is the number of
slices that every domain it uses is sure to get. The highest floor wins, and then the family that needs fewest domains.
Of its domains that reach the floor, the set with least room to spare is chosen; each gets the floor and then the rest.
The kernel spoils the counts, and leaves its picks for `choosing` to take down to the leaves.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from shunter._kernels.topology.counting import roll_up, total
from shunter._kernels.topology.jit import (
    MAX_COUNT,
    FitView,
    Int32s,
    Int64s,
    Query,
    TreeView,
    allocating_kernel,
    compile_entry,
    int32s,
    int64s,
    kernel,
    wide,
)
from shunter._kernels.topology.scanning import sort
from shunter._kernels.topology.views import ANSWERS

NO_ROOM, FITS = ANSWERS
_INDEX_BITS = 26  # A sort key is an index and 37 bits to order by.
_MAX_STATES, _MAX_STEPS = 10**6, 10**8  # Past these the subset sum gives up, and the pods are placed by best fit.


@cache
def entry() -> Any:
    """The compiled callback that makes balanced picks."""
    return compile_entry(_enclose)


def _enclose(edition: str) -> Callable[[TreeView, FitView, Query], int]:
    def balance(tree: TreeView, fit: FitView, query: Query) -> int:
        _ = edition
        n_slices = query.pods // int32s(fit.units)[0]
        # Domains within a slice hold no whole one, so Kueue prunes them all.
        if n_slices == 0 or query.level == fit.slice_level < tree.depth:
            return NO_ROOM
        parent, floor = _best_family(tree, fit, query.level, n_slices)
        if floor == 0:
            return NO_ROOM
        first_child = int32s(tree.first_child)
        domains = _numbers(first_child[parent], first_child[parent + 1])
        if query.level < fit.slice_level:
            domains = _children(tree, _tightest_cover(fit, _by_evenness(tree, fit, domains), n_slices))
            query.level += 1
        return FITS if _share_out(tree, fit, query, _tightest_cover(fit, domains, n_slices), floor) else NO_ROOM

    return balance


@allocating_kernel
def _best_family(tree: TreeView, fit: FitView, level: int, n_slices: int) -> tuple[int, int]:
    """The parent of the winning family, and its floor, or 0. What lies below that floor is left ruled out."""
    level_start = int32s(tree.level_start)
    winner, to_beat = -1, (0, 0)
    for parent in range(level_start[level - 1], level_start[level]):
        floor, n_domains = _rate_family(tree, fit, wide(parent), level, n_slices, max(to_beat[0], 1))
        if (floor, -n_domains) > to_beat:
            winner, to_beat = parent, (floor, -n_domains)
    return winner, to_beat[0]


@allocating_kernel
def _rate_family(tree: TreeView, fit: FitView, parent: int, level: int, n_slices: int, least: int) -> tuple[int, int]:
    """A family's floor and the domains that it then needs, or zeros if it can keep no floor of `least` or more."""
    first_child = int32s(tree.first_child)
    start, stop = first_child[parent], first_child[parent + 1]
    if total(int32s(fit.slices)[start:stop]) < n_slices:
        return 0, 0
    family = _numbers(start, stop)
    unpruned = np.empty(0, np.int64)
    for floor in _floors(fit, _children(tree, family) if level < fit.slice_level else family, n_slices):
        if floor < least:
            break
        unpruned = _swap_counts(tree, fit, parent, unpruned)  # A second choice starts from the same counts.
        _prune(tree, fit, parent, level, floor)
        n_domains = len(_shortest_cover(fit, family, n_slices))
        if n_domains:
            return floor, n_domains
    return 0, 0


@allocating_kernel
def _floors(fit: FitView, domains: Int64s, n_slices: int) -> Int64s:
    """The floors worth trying, highest first.

    No floor is above an even share of the shortest cover, or above what one of its members takes. A leader may end up
    on the smallest member, so what that takes beside a leader is a second choice.
    """
    cover = _shortest_cover(fit, domains, n_slices)
    if len(cover) == 0:
        return cover
    floors = np.empty(2, np.int64)
    floors[0] = n_slices // len(cover)
    for index in range(len(cover)):
        floors[0] = min(floors[0], _room(fit, cover, index))
    floors[1] = int32s(fit.slices_led)[cover[-1]]
    return floors if floors[1] < floors[0] else floors[:1]


@allocating_kernel
def _shortest_cover(fit: FitView, domains: Int64s, n_slices: int) -> Int64s:
    """The roomiest domains that take the slices between them, headed by the leader's. Empty if they can't."""
    ranked = _roomiest_first(fit, domains, False)
    if fit.led and len(domains):
        head = _roomiest_first(fit, domains, True)[0]
        if not int32s(fit.leader)[head]:
            return ranked[:0]
        displaced = head
        for index in range(len(ranked)):
            ranked[index], displaced = displaced, ranked[index]
            if displaced == head:
                break
    for index in range(len(ranked)):
        n_slices -= _room(fit, ranked, index)
        if n_slices <= 0:
            return ranked[: index + 1]
    return ranked[:0]


@kernel
def _room(fit: FitView, domains: Int64s, index: int) -> int:
    """The slices that one of the domains takes, if the first has the leader."""
    return wide(int32s(fit.slices if index else fit.slices_led)[domains[index]])


@kernel
def _prune(tree: TreeView, fit: FitView, parent: int, level: int, floor: int) -> None:
    """Rule out the grandchildren of `parent` that fall below the floor, and then such children."""
    first_child = int32s(tree.first_child)
    start, stop = wide(first_child[parent]), wide(first_child[parent + 1])
    if level < tree.depth:
        for domain in range(first_child[start], first_child[stop]):
            _rule_out(tree, fit, wide(domain), floor)
    for above in range(tree.depth - 1, level - 1, -1):
        first, end = start, stop
        for _ in range(level, above):
            first, end = first_child[first], first_child[end]
        for domain in range(first, end):
            roll_up(tree, fit, domain, above, False)
    for domain in range(start, stop):
        _rule_out(tree, fit, domain, floor)


@kernel
def _rule_out(tree: TreeView, fit: FitView, domain: int, floor: int) -> None:
    """Zero the counts of a domain below the floor and all within it, or only those beside the leader."""
    whole = int32s(fit.slices)[domain] < floor
    if not (whole or (fit.led and int32s(fit.leader)[domain] and int32s(fit.slices_led)[domain] < floor)):
        return
    first_child = int32s(tree.first_child)
    start, stop = domain, domain + 1
    while True:
        for inner in range(start, stop):
            if whole:
                int32s(fit.pods)[inner] = int32s(fit.slices)[inner] = 0
            if fit.led:
                int32s(fit.pods_led)[inner] = int32s(fit.slices_led)[inner] = int32s(fit.leader)[inner] = 0
        if start >= tree.first_leaf:
            return
        start, stop = first_child[start], first_child[stop]


@allocating_kernel
def _swap_counts(tree: TreeView, fit: FitView, parent: int, saved: Int64s) -> Int64s:
    """Return the counts of all domains below `parent`, and put `saved` ones back. Only a leader calls for that."""
    if not fit.led:
        return saved
    first_child = int32s(tree.first_child)
    rows = (fit.pods, fit.slices, fit.pods_led, fit.slices_led, fit.leader)
    start, stop, size = parent, parent + 1, 0
    while start < tree.first_leaf:
        start, stop = first_child[start], first_child[stop]
        size += stop - start
    counts = np.empty(len(rows) * size, np.int64)
    start, stop, at = parent, parent + 1, 0
    while start < tree.first_leaf:
        start, stop = first_child[start], first_child[stop]
        for row in rows:
            for domain in range(start, stop):
                counts[at] = int32s(row)[domain]
                if len(saved):
                    int32s(row)[domain] = saved[at]
                at += 1
    return counts


@allocating_kernel
def _tightest_cover(fit: FitView, domains: Int64s, n_slices: int) -> Int64s:
    """As few domains as the shortest cover has, with least room to spare; earlier ones win. Empty if there are none.

    A subset sum. A state is (domains used, whether the leader waits, pods left), and the first way to reach it stays.
    """
    pods, pods_led, slices = int32s(fit.pods), int32s(fit.pods_led), int32s(fit.slices)
    size = len(_shortest_cover(fit, domains, n_slices))
    most = _most_room(fit, domains)
    # (used, waits, left, the state before, the domain added)
    states = [(wide(0), fit.led, n_slices * int32s(fit.units)[0], wide(-1), wide(-1))]
    # Numba types a set by its first member. No real key is zero.
    seen, barren = {wide(0)}, {wide(0)}
    best, steps = -1, 0
    for domain in domains:
        leads = int32s(fit.leader)[domain] if fit.led else 0
        likeness = (wide(pods[domain]) << 31 | pods_led[domain]) << 1 | leads
        if likeness in barren:
            continue
        known = len(states)
        for leading in range(0 if slices[domain] else 1, 1 + leads):
            for before in range(known):
                used, waits, left, _, _ = states[before]
                if used == size or leading > waits or (left <= 0 and not waits):
                    continue
                used, waits, left = used + 1, waits - leading, left - (pods_led if leading else pods)[domain]
                key = (left * (size + 1) + used) * 2 + waits
                if left <= most[size - used] and key not in seen:
                    seen.add(key)
                    if used == size and not waits and (best < 0 or left > states[best][2]):
                        best = len(states)
                    states.append((used, waits, left, before, domain))
        if best >= 0 and states[best][2] == 0:
            break
        steps += known
        if steps > _MAX_STEPS or len(states) > _MAX_STATES:
            best = -1
            break
        if len(states) > known:
            barren = {wide(0)}
        elif slices[domain]:
            barren.add(likeness)  # Until there are new states, a domain like this one adds none either.
    chosen = np.empty(size if best >= 0 else 0, np.int64)
    for index in range(len(chosen)):
        chosen[index], best = states[best][4], states[best][3]
    sort(chosen)
    return chosen


@allocating_kernel
def _most_room(fit: FitView, domains: Int64s) -> Int64s:
    """Entry n is the pods that the n roomiest domains take."""
    most = np.empty(len(domains) + 1, np.int64)
    most[0] = -MAX_COUNT - 1
    for index in range(len(domains)):
        most[index + 1] = -int32s(fit.pods)[domains[index]]
    sort(most)
    most[0] = 0
    for index in range(len(domains)):
        most[index + 1] = most[index] - most[index + 1]
    return most


@allocating_kernel
def _share_out(tree: TreeView, fit: FitView, query: Query, domains: Int64s, floor: int) -> bool:
    """Roomiest first, each domain takes all that it can while the floor is left for each of those after it."""
    unit = int32s(fit.units)[0]
    left = query.pods // unit
    if len(domains) == 0 or left < len(domains) * floor:
        return False
    domains = _roomiest_first(fit, domains, True)
    query.begin, query.end, query.leader = 0, len(domains), domains[0] if fit.led else -1
    for index in range(len(domains)):
        taken = min(left - (len(domains) - 1 - index) * floor, _room(fit, domains, index))
        int64s(tree.picks)[index] = domains[index] << 32 | taken * unit
        left -= taken
    return not left


@allocating_kernel
def _by_evenness(tree: TreeView, fit: FitView, domains: Int64s) -> Int64s:
    """Roomiest first, and among equals those whose room is spread most evenly over their children."""
    first_child, pods = int32s(tree.first_child), int32s(fit.pods)
    keys = np.empty(len(domains), np.int64)
    for index in range(len(domains)):
        children = pods[first_child[domains[index]] : first_child[domains[index] + 1]]
        room, entropy = total(children), 0.0
        for count in children:
            if count:
                entropy -= count / room * math.log2(count / room)
        keys[index] = round((32 - entropy) * 2**31)  # Rounded, so that the order of the children doesn't matter.
    return _by_slices(fit, _ordered(domains, keys), int32s(fit.slices_led), fit.led != 0)


@allocating_kernel
def _roomiest_first(fit: FitView, domains: Int64s, led: bool) -> Int64s:
    """Order by most slices and then fewest pods. If `led`, both count beside the leader, and its domains go first."""
    pods = int32s(fit.pods_led if led else fit.pods)
    keys = np.empty(len(domains), np.int64)
    for index in range(len(domains)):
        keys[index] = pods[domains[index]]
    slices = int32s(fit.slices_led if led else fit.slices)
    return _by_slices(fit, _ordered(domains, keys), slices, led and fit.led != 0)


@allocating_kernel
def _by_slices(fit: FitView, domains: Int64s, slices: Int32s, leaders_first: bool) -> Int64s:
    keys = np.empty(len(domains), np.int64)
    for index in range(len(domains)):
        keys[index] = MAX_COUNT - slices[domains[index]]
        if leaders_first and not int32s(fit.leader)[domains[index]]:
            keys[index] += MAX_COUNT + 1
    return _ordered(domains, keys)


@allocating_kernel
def _ordered(domains: Int64s, keys: Int64s) -> Int64s:
    """A stable sort. The result is written over `keys`."""
    for index in range(len(keys)):
        keys[index] = keys[index] << _INDEX_BITS | index
    sort(keys)
    for index in range(len(keys)):
        keys[index] = domains[keys[index] & (1 << _INDEX_BITS) - 1]
    return keys


@allocating_kernel
def _numbers(start: int, stop: int) -> Int64s:
    numbers = np.empty(wide(stop - start), np.int64)
    for index in range(len(numbers)):
        numbers[index] = start + index
    return numbers


@allocating_kernel
def _children(tree: TreeView, domains: Int64s) -> Int64s:
    first_child = int32s(tree.first_child)
    size = 0
    for domain in domains:
        size += first_child[domain + 1] - first_child[domain]
    children = np.empty(size, np.int64)
    size = 0
    for domain in domains:
        for child in range(first_child[domain], first_child[domain + 1]):
            children[size] = child
            size += 1
    return children
