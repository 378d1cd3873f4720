"""Keep a tally of the pods that fit in each domain. See records.pxd for the arrays."""

import numpy as np

from shunter._kernels.topology.jit import MAX_COUNT, Int32s, Tally, Terrain, int32s, int64s, kernel, wide
from shunter._kernels.topology.records import CHUNK_SIZE

_TWO_TO_52 = 0x4330000000000000  # as the bits of a double


@kernel
def refresh(terrain: Terrain, tally: Tally) -> None:
    """Recount the chunks that changed since `tally.seen`, and the domains above them. O(what changed)."""
    changed_at, older = int64s(terrain.changed_at), int32s(terrain.older)
    parent, marks, queue = int32s(terrain.parent), int32s(terrain.marks), int32s(terrain.queue)
    queued = 0
    chunk = wide(older[terrain.n_chunks])
    while chunk != terrain.n_chunks and changed_at[chunk] > tally.seen:
        _count_chunk(terrain, tally, chunk)
        first = terrain.first_leaf + chunk * CHUNK_SIZE
        last = min(first + CHUNK_SIZE, len(parent)) - 1
        for domain in range(parent[first], parent[last] + 1):
            if not marks[domain]:
                marks[domain] = 1
                queue[queued] = domain
                queued += 1
        chunk = older[chunk]

    # All leaves are equally deep, so first in, first out finishes a level before it starts the one above.
    level_start, level = int32s(terrain.level_start), terrain.depth - 1
    done = 0
    while done < queued:
        domain = wide(queue[done])
        done += 1
        marks[domain] = 0
        if domain < level_start[level]:
            level -= 1
        roll_up(terrain, tally, domain, level, True)
        if level and not marks[parent[domain]]:
            marks[parent[domain]] = 1
            queue[queued] = parent[domain]
            queued += 1
    tally.seen = terrain.clock


@kernel
def _count_chunk(terrain: Terrain, tally: Tally, chunk: int) -> None:
    start = chunk * CHUNK_SIZE
    first = terrain.first_leaf + start
    pods = int32s(tally.pods)[first : first + CHUNK_SIZE]
    slices = int32s(tally.slices)[first : first + CHUNK_SIZE]
    if tally.led or terrain.huge:
        _count_exactly(terrain, tally, start)
    else:
        _count_quickly(terrain, tally, start, pods)
    if tally.sliced:
        unit = int32s(tally.units)[terrain.depth]
        pods_led, slices_led = int32s(tally.pods_led), int32s(tally.slices_led)
        for leaf in range(len(pods)):
            slices[leaf] = pods[leaf] // unit
            slices_led[first + leaf] = pods_led[first + leaf] // unit
    present = np.int32(0)
    for leaf in range(len(slices)):
        present = np.int32(present | np.int32(1) << min(slices[leaf], np.int32(31)))
    int32s(tally.present)[chunk] = present


@kernel
def _count_quickly(terrain: Terrain, tally: Tally, start: int, pods: Int32s) -> None:
    """Count one chunk with vector instructions, four resources at a time. Exact while amounts are below 2**50."""
    free, demand = int64s(terrain.free), int64s(tally.demand)
    stride = terrain.n_chunks * CHUNK_SIZE
    barred = int32s(tally.barred)[start : start + CHUNK_SIZE]
    for at in range(0, len(demand), 12):
        a, per_a = free[demand[at] * stride + start :], 1.0 / demand[at + 1]
        b, per_b = free[demand[at + 3] * stride + start :], 1.0 / demand[at + 4]
        c, per_c = free[demand[at + 6] * stride + start :], 1.0 / demand[at + 7]
        d, per_d = free[demand[at + 9] * stride + start :], 1.0 / demand[at + 10]
        for leaf in range(len(pods)):
            least = _lesser(_and_a_half(a[leaf]) * per_a, _and_a_half(b[leaf]) * per_b)
            least = _lesser(least, _lesser(_and_a_half(c[leaf]) * per_c, _and_a_half(d[leaf]) * per_d))
            count = np.int32(_lesser(least, float(MAX_COUNT)))
            pods[leaf] = np.int32(0) if barred[leaf] else min(count, pods[leaf]) if at else count


@kernel
def _and_a_half(amount: int) -> float:
    """`amount + 0.5`, so that rounding can't move a quotient past a whole number.

    Few processors convert int64 vectors, but written into the low bits of 2**52 an integer is a double already.
    """
    return float(np.int64(amount | _TWO_TO_52).view(np.float64)) - (2.0**52 - 0.5)


@kernel
def _lesser(a: float, b: float) -> float:
    return a if a < b else b  # `min` would also look for NaN.


@kernel
def _count_exactly(terrain: Terrain, tally: Tally, start: int) -> None:
    """Count one chunk in integers, with and without the leader."""
    free, demand, barred = int64s(terrain.free), int64s(tally.demand), int32s(tally.barred)
    for leaf in range(start, start + CHUNK_SIZE):
        allowed = barred[leaf] == 0
        alone = beside_leader = MAX_COUNT if allowed else 0
        for entry in range(0, len(demand), 3):
            room = free[demand[entry] * terrain.n_chunks * CHUNK_SIZE + leaf]
            amount, leader_amount = demand[entry + 1], demand[entry + 2]
            allowed = allowed and room >= leader_amount
            if amount:
                alone = min(alone, room // amount)
                beside_leader = min(beside_leader, (room - leader_amount) // amount)
        domain = terrain.first_leaf + leaf
        int32s(tally.pods)[domain] = alone
        if tally.led:
            int32s(tally.leader)[domain] = allowed
            int32s(tally.pods_led)[domain] = beside_leader if allowed else alone


@kernel
def total(counts: Int32s) -> int:
    result = 0
    for index in range(len(counts)):
        result += counts[index]
    return result


@kernel
def roll_up(terrain: Terrain, tally: Tally, domain: int, level: int, whole_slices: bool) -> None:
    """Work out a domain's counts from its children's. With `whole_slices`, pods that fill no inner slice are lost."""
    first_child, units = int32s(terrain.first_child), int32s(tally.units)
    start, stop = first_child[domain], first_child[domain + 1]
    pods, slices = int32s(tally.pods), int32s(tally.slices)
    within_slice = level >= tally.slice_level
    rounded = within_slice and whole_slices
    n_pods = n_slices = total(slices[start:stop])
    if tally.sliced:
        n_pods = n_slices * units[level + 1] if rounded else total(pods[start:stop])
        slices[domain] = min(n_pods // units[level] if within_slice else n_slices, MAX_COUNT)
    pods[domain] = min(n_pods, MAX_COUNT)
    if not tally.led:
        return

    # The leader goes to the child where it displaces least.
    leader, pods_led, slices_led = int32s(tally.leader), int32s(tally.pods_led), int32s(tally.slices_led)
    lost_pods, lost_slices, fits = n_pods, n_slices, False
    for child in range(start, stop):
        if leader[child]:
            fits = True
            lost = slices[child] - slices_led[child]
            lost_slices = min(lost_slices, lost)
            lost_pods = min(lost_pods, lost * units[level + 1] if rounded else pods[child] - pods_led[child])
    n_pods -= lost_pods
    leader[domain] = fits
    pods_led[domain] = min(n_pods, MAX_COUNT)
    slices_led[domain] = min(n_pods // units[level] if within_slice else n_slices - lost_slices, MAX_COUNT)
