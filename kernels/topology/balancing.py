"""Balanced placement (Kueue's TASBalancedPlacement): share a preferred request evenly among as few domains as possible.

Among the siblings of the requested level, find the family whose emptiest used domain gets most: the threshold. Prune
the domains below it, choose the set with least room to spare, and give each member the threshold and then the rest.
The kernel spoils the tally, and leaves its picks for `choosing` to take down to the leaves.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from shunter._kernels.topology.counting import roll_up, total
from shunter._kernels.topology.jit import (
    MAX_COUNT,
    Int32s,
    Int64s,
    Query,
    Tally,
    Terrain,
    allocating_kernel,
    compile_entry,
    int32s,
    int64s,
    kernel,
    wide,
)
from shunter._kernels.topology.records import ANSWERS
from shunter._kernels.topology.scanning import sort

NO_ROOM, FITS = ANSWERS
_INDEX_BITS = 26  # A sort key is an index and 37 bits to order by.
_MAX_STATES, _MAX_STEPS = 10**6, 10**8  # Past these the subset sum gives up, and the pods are placed by best fit.


@cache
def entry() -> Any:
    """The compiled callback that makes balanced picks."""
    return compile_entry(_enclose)


def _enclose(edition: str) -> Callable[[Terrain, Tally, Query], int]:
    def balance(terrain: Terrain, tally: Tally, query: Query) -> int:
        _ = edition
        n_slices = query.pods // int32s(tally.units)[0]
        # Domains within a slice hold no whole one, so Kueue prunes them all.
        if n_slices == 0 or query.level == tally.slice_level < terrain.depth:
            return NO_ROOM
        parent, threshold = _best_family(terrain, tally, query.level, n_slices)
        if threshold == 0:
            return NO_ROOM
        first_child = int32s(terrain.first_child)
        domains = _numbers(first_child[parent], first_child[parent + 1])
        if query.level < tally.slice_level:
            domains = _children(terrain, _least_cover(tally, _by_evenness(terrain, tally, domains), n_slices))
            query.level += 1
        return FITS if _share_out(terrain, tally, query, _least_cover(tally, domains, n_slices), threshold) else NO_ROOM

    return balance


@allocating_kernel
def _best_family(terrain: Terrain, tally: Tally, level: int, n_slices: int) -> tuple[int, int]:
    """The parent of the best domains of `level`, and their threshold, or 0. Their counts are left pruned."""
    first_child, level_start = int32s(terrain.first_child), int32s(terrain.level_start)
    slices, slices_led = int32s(tally.slices), int32s(tally.slices_led)
    best, best_threshold, best_size = -1, 0, 0
    for parent in range(level_start[level - 1], level_start[level]):
        start, stop = first_child[parent], first_child[parent + 1]
        if total(slices[start:stop]) < n_slices:
            continue
        family = _numbers(start, stop)
        size, leader, last = _greedy(
            tally, _children(terrain, family) if level < tally.slice_level else family, n_slices
        )
        if size == 0:
            continue
        threshold = n_slices // size
        if leader >= 0:
            threshold = min(threshold, slices_led[leader])
        fallback = threshold  # leaves room for the leader on the last domain too
        if last >= 0:
            threshold, fallback = min(threshold, slices[last]), min(threshold, slices_led[last])
        if threshold < max(best_threshold, 1):
            continue
        saved = _swap_counts(terrain, tally, parent, np.empty(0, np.int64))
        _prune(terrain, tally, parent, level, threshold)
        size = _greedy(tally, family, n_slices)[0]
        if size == 0 and max(best_threshold, 1) <= fallback < threshold:
            threshold = fallback
            _swap_counts(terrain, tally, parent, saved)
            _prune(terrain, tally, parent, level, threshold)
            size = _greedy(tally, family, n_slices)[0]
        if size and (threshold > best_threshold or size < best_size):
            best, best_threshold, best_size = parent, threshold, size
    return best, best_threshold


@allocating_kernel
def _greedy(tally: Tally, domains: Int64s, n_slices: int) -> tuple[int, int, int]:
    """Fill the roomiest first. Return how many domains that takes (0: too few), the leader's, and the last other."""
    slices = int32s(tally.slices)
    size, leader, last = 0, -1, -1
    if tally.led and len(domains):
        leader = _roomiest_first(tally, domains, True)[0]
        if not int32s(tally.leader)[leader]:
            return 0, -1, -1
        size, n_slices = 1, n_slices - int32s(tally.slices_led)[leader]
    for domain in _roomiest_first(tally, domains, False):
        if n_slices > 0 and domain != leader:
            size, last, n_slices = size + 1, domain, n_slices - slices[domain]
    return (size if n_slices <= 0 else 0), leader, last


@kernel
def _prune(terrain: Terrain, tally: Tally, parent: int, level: int, threshold: int) -> None:
    """Rule out the grandchildren of `parent` that fall below the threshold, and then such children."""
    first_child = int32s(terrain.first_child)
    start, stop = wide(first_child[parent]), wide(first_child[parent + 1])
    if level < terrain.depth:
        for domain in range(first_child[start], first_child[stop]):
            _rule_out(terrain, tally, wide(domain), threshold)
    for above in range(terrain.depth - 1, level - 1, -1):
        first, end = start, stop
        for _ in range(level, above):
            first, end = first_child[first], first_child[end]
        for domain in range(first, end):
            roll_up(terrain, tally, domain, above, False)
    for domain in range(start, stop):
        _rule_out(terrain, tally, domain, threshold)


@kernel
def _rule_out(terrain: Terrain, tally: Tally, domain: int, threshold: int) -> None:
    """Zero the counts of a domain below the threshold and all within it, or only those beside the leader."""
    whole = int32s(tally.slices)[domain] < threshold
    if not (whole or (tally.led and int32s(tally.leader)[domain] and int32s(tally.slices_led)[domain] < threshold)):
        return
    first_child = int32s(terrain.first_child)
    start, stop = domain, domain + 1
    while True:
        for inner in range(start, stop):
            if whole:
                int32s(tally.pods)[inner] = int32s(tally.slices)[inner] = 0
            if tally.led:
                int32s(tally.pods_led)[inner] = int32s(tally.slices_led)[inner] = int32s(tally.leader)[inner] = 0
        if start >= terrain.first_leaf:
            return
        start, stop = first_child[start], first_child[stop]


@allocating_kernel
def _swap_counts(terrain: Terrain, tally: Tally, parent: int, saved: Int64s) -> Int64s:
    """Return the counts of all domains below `parent`, and put `saved` ones back. Only a leader calls for that."""
    if not tally.led:
        return saved
    first_child = int32s(terrain.first_child)
    rows = (tally.pods, tally.slices, tally.pods_led, tally.slices_led, tally.leader)
    start, stop, size = parent, parent + 1, 0
    while start < terrain.first_leaf:
        start, stop = first_child[start], first_child[stop]
        size += stop - start
    counts = np.empty(len(rows) * size, np.int64)
    start, stop, at = parent, parent + 1, 0
    while start < terrain.first_leaf:
        start, stop = first_child[start], first_child[stop]
        for row in rows:
            for domain in range(start, stop):
                counts[at] = int32s(row)[domain]
                if len(saved):
                    int32s(row)[domain] = saved[at]
                at += 1
    return counts


@allocating_kernel
def _least_cover(tally: Tally, domains: Int64s, n_slices: int) -> Int64s:
    """As few domains as the greedy fill takes, with least room to spare; earlier ones win. Empty if there are none.

    A subset sum. A state is (domains used, whether the leader waits, pods left), and the first way to reach it stays.
    """
    pods, pods_led, slices = int32s(tally.pods), int32s(tally.pods_led), int32s(tally.slices)
    size = _greedy(tally, domains, n_slices)[0]
    most = _most_room(tally, domains)
    # (used, waits, left, the state before, the domain added)
    states = [(wide(0), tally.led, n_slices * int32s(tally.units)[0], wide(-1), wide(-1))]
    # Numba types a set by its first member. No real key is zero.
    seen, barren = {wide(0)}, {wide(0)}
    best, steps = -1, 0
    for domain in domains:
        leads = int32s(tally.leader)[domain] if tally.led else 0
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
def _most_room(tally: Tally, domains: Int64s) -> Int64s:
    """Entry n is the pods that the n roomiest domains take."""
    most = np.empty(len(domains) + 1, np.int64)
    most[0] = -MAX_COUNT - 1
    for index in range(len(domains)):
        most[index + 1] = -int32s(tally.pods)[domains[index]]
    sort(most)
    most[0] = 0
    for index in range(len(domains)):
        most[index + 1] = most[index] - most[index + 1]
    return most


@allocating_kernel
def _share_out(terrain: Terrain, tally: Tally, query: Query, domains: Int64s, threshold: int) -> bool:
    unit = int32s(tally.units)[0]
    extra = query.pods // unit - len(domains) * threshold
    if len(domains) == 0 or extra < 0:
        return False
    domains = _roomiest_first(tally, domains, True)
    query.begin, query.end, query.leader = 0, len(domains), domains[0] if tally.led else -1
    for index in range(len(domains)):
        room = int32s(tally.slices if index else tally.slices_led)[domains[index]]
        more = min(room - threshold, extra) if extra or not index else 0
        int64s(terrain.picks)[index] = domains[index] << 32 | (threshold + more) * unit
        extra -= more
    return not extra


@allocating_kernel
def _by_evenness(terrain: Terrain, tally: Tally, domains: Int64s) -> Int64s:
    """Roomiest first, and among equals those whose room is spread most evenly over their children."""
    first_child, pods = int32s(terrain.first_child), int32s(tally.pods)
    keys = np.empty(len(domains), np.int64)
    for index in range(len(domains)):
        children = pods[first_child[domains[index]] : first_child[domains[index] + 1]]
        room, entropy = total(children), 0.0
        for count in children:
            if count:
                entropy -= count / room * math.log2(count / room)
        keys[index] = round((32 - entropy) * 2**31)  # Rounded, so that the order of the children doesn't matter.
    return _by_slices(tally, _ordered(domains, keys), int32s(tally.slices_led), tally.led != 0)


@allocating_kernel
def _roomiest_first(tally: Tally, domains: Int64s, led: bool) -> Int64s:
    """Order by most slices and then fewest pods. If `led`, both count beside the leader, and its domains go first."""
    pods = int32s(tally.pods_led if led else tally.pods)
    keys = np.empty(len(domains), np.int64)
    for index in range(len(domains)):
        keys[index] = pods[domains[index]]
    slices = int32s(tally.slices_led if led else tally.slices)
    return _by_slices(tally, _ordered(domains, keys), slices, led and tally.led != 0)


@allocating_kernel
def _by_slices(tally: Tally, domains: Int64s, slices: Int32s, leaders_first: bool) -> Int64s:
    keys = np.empty(len(domains), np.int64)
    for index in range(len(domains)):
        keys[index] = MAX_COUNT - slices[domains[index]]
        if leaders_first and not int32s(tally.leader)[domains[index]]:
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
def _children(terrain: Terrain, domains: Int64s) -> Int64s:
    first_child = int32s(terrain.first_child)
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
