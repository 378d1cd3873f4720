"""Least fragmentation: put pods where they cost the pods to come least.

A host's *worth* is the number of pods of the expected mix that its devices could still take, each type with its weight.
A third of that counts only as far as the host's other resources could feed those pods. A placement's *loss* is the
worth that it takes away. The idea is that of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023).

Hosts with the same free amounts form a class, whose worth and losses are worked out once. Worths are whole numbers
held in doubles, so that equal losses tie exactly.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from shunter._kernels.topology.jit import (
    FitView,
    Int64s,
    PackView,
    Query,
    TreeView,
    compile_entry,
    floats,
    int32s,
    int64s,
    kernel,
    wide,
)
from shunter._kernels.topology.mix import N_TYPES
from shunter._kernels.topology.scanning import domains_below, sort
from shunter._kernels.topology.views import ANSWERS, CHUNK_SIZE, PACK_VIEW, TASKS
from shunter.model.devices import WHOLE

NO_ROOM, FITS = ANSWERS
SCORE = TASKS[4]
_UNSCORED, _NO_FIT = -1.0, np.inf


@cache
def entry() -> Any:
    """The compiled callback that places plain pods within one domain of `query.level`, or scores picks."""
    return compile_entry(_enclose, PACK_VIEW)


def _enclose(edition: str) -> Callable[[TreeView, FitView, Query, PackView], int]:
    def pack(tree: TreeView, fit: FitView, query: Query, classes: PackView) -> int:
        _ = edition
        _classify(tree, classes)
        if fit.scored_in != classes.generation:
            losses = floats(fit.losses)
            for index in range(len(losses)):
                losses[index] = _UNSCORED
            fit.scored_in = classes.generation
        if query.task == SCORE:
            query.loss = _loss_of_picks(tree, fit, query, classes)
            return FITS
        domain = _best_domain(tree, fit, query, classes) if query.level else query.root
        if domain < 0 or _fill(tree, fit, query, classes, domain) == _NO_FIT:
            return NO_ROOM
        sort(int64s(tree.picks)[: query.end])
        return FITS

    return pack


@kernel
def _best_domain(tree: TreeView, fit: FitView, query: Query, classes: PackView) -> int:
    """The domain of `query.level` that takes all the pods with least loss, and then the tightest; or -1."""
    pods = int32s(fit.pods)
    best, least = -1, _NO_FIT
    start, stop = domains_below(tree, query.root, query.level)
    for domain in range(start, stop):
        if pods[domain] >= query.pods:
            loss = _fill(tree, fit, query, classes, domain)
            if loss < least or (best >= 0 and loss == least and pods[domain] < pods[best]):
                best, least = domain, loss
    return best


@kernel
def _fill(tree: TreeView, fit: FitView, query: Query, classes: PackView, domain: int) -> float:
    """Put one pod after another on the host of the domain where it loses least. Leave the picks; return the loss.

    Of hosts with equal losses, the one that began with least of its devices free wins, and then the first.
    """
    class_of, excluded, losses = int32s(classes.class_of), int32s(fit.excluded), floats(fit.losses)
    heap, next_loss, taken = int32s(tree.queue), floats(classes.next_loss), int32s(tree.marks)[tree.first_leaf :]
    start, stop = domains_below(tree, domain, tree.depth)
    size, worst, leading = 0, _NO_FIT, -1
    for leaf in range(start - tree.first_leaf, stop - tree.first_leaf):
        loss = losses[class_of[leaf]]
        if loss > worst or loss == _NO_FIT or class_of[leaf] == leading or excluded[leaf]:
            continue
        if loss == _UNSCORED:
            loss = losses[class_of[leaf]] = _loss(fit, classes, wide(class_of[leaf]), wide(0), wide(1))
        next_loss[leaf] = loss
        if query.pods > 1:
            heap[size] = leaf
            size += 1
        elif loss != _NO_FIT and (size == 0 or _precedes(classes, leaf, wide(heap[0]))):
            heap[0], size, worst, leading = leaf, 1, loss, class_of[leaf]
    for top in range(size // 2 - 1, -1, -1):
        _sift(tree, classes, top, size)

    picks, total = int64s(tree.picks), 0.0
    query.begin, query.end, query.leader = 0, 0, -1
    for left in range(query.pods, 0, -1):
        total += next_loss[heap[0]] if size else _NO_FIT
        if total == _NO_FIT:
            break
        leaf = wide(heap[0])
        if not taken[leaf]:
            picks[query.end] = leaf
            query.end += 1
        taken[leaf] += 1
        if left > 1:
            next_loss[leaf] = _loss(fit, classes, wide(class_of[leaf]), wide(taken[leaf]), wide(taken[leaf] + 1))
            _sift(tree, classes, wide(0), size)
    for index in range(query.end):
        leaf = picks[index]
        picks[index], taken[leaf] = (tree.first_leaf + leaf) << 32 | taken[leaf], 0
    return total


@kernel
def _precedes(classes: PackView, leaf: int, other: int) -> bool:
    loss, idle, class_of = floats(classes.next_loss), int64s(classes.idle), int32s(classes.class_of)
    if loss[leaf] != loss[other]:
        return bool(loss[leaf] < loss[other])
    if idle[class_of[leaf]] != idle[class_of[other]]:
        return bool(idle[class_of[leaf]] < idle[class_of[other]])
    return leaf < other


@kernel
def _sift(tree: TreeView, classes: PackView, at: int, size: int) -> None:
    heap = int32s(tree.queue)
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _precedes(classes, wide(heap[child + 1]), wide(heap[child])):
            child += 1
        if not _precedes(classes, wide(heap[child]), wide(heap[at])):
            return
        heap[at], heap[child] = heap[child], heap[at]
        at = child


@kernel
def _loss_of_picks(tree: TreeView, fit: FitView, query: Query, classes: PackView) -> float:
    total = 0.0
    for pick in int64s(tree.picks)[query.begin : query.end]:
        group = wide(int32s(classes.class_of)[(pick >> 32) - tree.first_leaf])
        total += _loss(fit, classes, group, wide(0), pick & 0xFFFFFFFF)
    return total


@kernel
def _loss(fit: FitView, classes: PackView, group: int, n_before: int, n_after: int) -> float:
    """What a host of the class loses from having `n_before` of the pods to having `n_after`."""
    state = int64s(classes.state)
    if not _add_pods(fit, classes, group, n_after):
        return _NO_FIT
    after = _worth(classes, state)
    if n_before == 0:
        return float(floats(classes.worth)[group] - after)
    _add_pods(fit, classes, group, n_before)
    return _worth(classes, state) - after


@kernel
def _add_pods(fit: FitView, classes: PackView, group: int, n_pods: int) -> bool:
    """Leave in `classes.state` what is free with so many pods on a host of the class. Return whether they fit."""
    state, demand, devices = int64s(classes.state), int64s(fit.demand), int64s(fit.devices)
    free = int64s(classes.states)[group * len(state) :]
    for row in range(len(state)):
        state[row] = free[row]
    for at in range(0, len(demand), 3):
        row, amount = demand[at], demand[at + 1]
        if free[row] < amount if n_pods == 1 else amount and free[row] // amount < n_pods:
            return False
        state[row] = free[row] - amount * n_pods
    at = 0
    while at < len(devices):
        each, rows = min(devices[at], WHOLE), devices[at + 3 : at + 3 + devices[at + 2]]
        left = n_pods * ((devices[at] + WHOLE - 1) // WHOLE)
        while left:  # As devices.pyx does, fill the fullest device that has room.
            fullest = -1
            for row in rows:
                if state[row] >= each and (fullest < 0 or state[row] < state[fullest]):
                    fullest = row
            if fullest < 0:
                return False
            while left and state[fullest] >= each:
                state[fullest] -= each
                left -= 1
        at += 3 + len(rows)
    return True


@kernel
def _worth(classes: PackView, state: Int64s) -> float:
    fed, slots = floats(classes.fed), floats(classes.slots)
    for each in range(N_TYPES):
        fed[each], slots[each] = np.inf, 0.0
    for row in range(len(state)):
        # The half keeps rounding from moving a quotient past a whole number.
        free, per_unit = state[row] + 0.5, floats(classes.per_unit)[row * N_TYPES :]
        if not int32s(classes.is_device)[row]:
            for each in range(N_TYPES):
                pods = free * per_unit[each]
                fed[each] = pods if pods < fed[each] else fed[each]
        elif state[row]:
            for each in range(N_TYPES):
                slots[each] += np.floor(free * per_unit[each])
    weights, per_slot = floats(classes.weights), floats(classes.per_slot)
    for each in range(N_TYPES):
        pods = np.floor((slots[each] + 0.5) * per_slot[each])
        counted = 2 * pods + (pods if pods < fed[each] else fed[each])
        slots[each] = np.floor(weights[each] * counted) if fed[each] >= 1 else 0.0
    worth = 0.0
    for each in range(N_TYPES):
        worth += slots[each]
    return worth


@kernel
def _classify(tree: TreeView, classes: PackView) -> None:
    """Find the classes of the hosts that changed. When too many have piled up, start again with those in use."""
    changed_at, older = int64s(tree.changed_at), int32s(tree.older)
    chunk = wide(older[tree.n_chunks])
    while chunk != tree.n_chunks and changed_at[chunk] > classes.seen:
        if classes.n_classes == 0 or classes.n_classes + CHUNK_SIZE > classes.worth.length:
            table, class_of = int32s(classes.table), int32s(classes.class_of)
            for index in range(len(table)):
                table[index] = -1
            for index in range(len(class_of)):
                class_of[index] = -1
            classes.n_classes, classes.seen, chunk = 0, -1, wide(older[tree.n_chunks])
            classes.generation += 1
        for leaf in range(chunk * CHUNK_SIZE, (chunk + 1) * CHUNK_SIZE):
            _classify_leaf(tree, classes, leaf)
        chunk = older[chunk]
    classes.seen = tree.clock


@kernel
def _classify_leaf(tree: TreeView, classes: PackView, leaf: int) -> None:
    state, table, class_of = int64s(classes.state), int32s(classes.table), int32s(classes.class_of)
    digest = idle = 0
    for row in range(len(state)):
        state[row] = int64s(tree.free)[row * len(class_of) + leaf]
    if class_of[leaf] >= 0 and _is_in(classes, wide(class_of[leaf])):
        return
    for row in range(len(state)):
        digest = (digest ^ digest >> 29 ^ state[row]) * 0x2545F4914F6CDD1D
        idle += state[row] * int32s(classes.is_device)[row]
    slot = digest >> 32 & len(table) - 1
    while table[slot] >= 0 and not _is_in(classes, wide(table[slot])):
        slot = slot + 1 & len(table) - 1
    if table[slot] < 0:
        group = table[slot] = classes.n_classes
        classes.n_classes += 1
        for row in range(len(state)):
            int64s(classes.states)[group * len(state) + row] = state[row]
        floats(classes.worth)[group], int64s(classes.idle)[group] = _worth(classes, state), idle
    class_of[leaf] = table[slot]


@kernel
def _is_in(classes: PackView, group: int) -> bool:
    state = int64s(classes.state)
    known, differences = int64s(classes.states)[group * len(state) :], 0
    for row in range(len(state)):
        differences |= known[row] ^ state[row]
    return differences == 0
