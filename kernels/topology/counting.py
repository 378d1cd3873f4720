"""Keep count of the pods that fit in each domain. See views.pxd for the arrays."""

import numpy as np

from shunter._kernels.topology.jit import MAX_COUNT, FitView, Int32s, TreeView, int32s, int64s, kernel, wide
from shunter._kernels.topology.views import CHUNK_SIZE
from shunter.model.devices import WHOLE

_TWO_TO_52 = 0x4330000000000000  # as the bits of a double


@kernel
def refresh(tree: TreeView, fit: FitView) -> None:
    """Recount the chunks that changed since `fit.seen`, and the domains above them. O(what changed)."""
    changed_at, older = int64s(tree.changed_at), int32s(tree.older)
    parent, marks, queue = int32s(tree.parent), int32s(tree.marks), int32s(tree.queue)
    queued = 0
    chunk = wide(older[tree.n_chunks])
    while chunk != tree.n_chunks and changed_at[chunk] > fit.seen:
        _count_chunk(tree, fit, chunk)
        first = tree.first_leaf + chunk * CHUNK_SIZE
        last = min(first + CHUNK_SIZE, len(parent)) - 1
        for domain in range(parent[first], parent[last] + 1):
            if not marks[domain]:
                marks[domain] = 1
                queue[queued] = domain
                queued += 1
        chunk = older[chunk]

    # All leaves are equally deep, so first in, first out finishes a level before it starts the one above.
    level_start, level = int32s(tree.level_start), tree.depth - 1
    done = 0
    while done < queued:
        domain = wide(queue[done])
        done += 1
        marks[domain] = 0
        if domain < level_start[level]:
            level -= 1
        roll_up(tree, fit, domain, level, True)
        if level and not marks[parent[domain]]:
            marks[parent[domain]] = 1
            queue[queued] = parent[domain]
            queued += 1
    fit.seen = tree.clock


@kernel
def _count_chunk(tree: TreeView, fit: FitView, chunk: int) -> None:
    start = chunk * CHUNK_SIZE
    first = tree.first_leaf + start
    pods = int32s(fit.pods)[first : first + CHUNK_SIZE]
    slices = int32s(fit.slices)[first : first + CHUNK_SIZE]
    if fit.led or tree.huge:
        _count_exactly(tree, fit, start)
    else:
        _count_quickly(tree, fit, start, pods)
    if fit.devices.length:
        _count_devices(tree, fit, start)
    if fit.sliced:
        unit = int32s(fit.units)[tree.depth]
        pods_led, slices_led = int32s(fit.pods_led), int32s(fit.slices_led)
        for leaf in range(len(pods)):
            slices[leaf] = pods[leaf] // unit
            slices_led[first + leaf] = pods_led[first + leaf] // unit
    present = np.int32(0)
    for leaf in range(len(slices)):
        present = np.int32(present | np.int32(1) << min(slices[leaf], np.int32(31)))
    int32s(fit.present)[chunk] = present


@kernel
def _count_quickly(tree: TreeView, fit: FitView, start: int, pods: Int32s) -> None:
    """Count one chunk with vector instructions, four resources at a time. Exact while amounts are below 2**50."""
    free, demand = int64s(tree.free), int64s(fit.demand)
    stride = tree.n_chunks * CHUNK_SIZE
    excluded = int32s(fit.excluded)[start : start + CHUNK_SIZE]
    for at in range(0, len(demand), 12):
        a, per_a = free[demand[at] * stride + start :], 1.0 / demand[at + 1]
        b, per_b = free[demand[at + 3] * stride + start :], 1.0 / demand[at + 4]
        c, per_c = free[demand[at + 6] * stride + start :], 1.0 / demand[at + 7]
        d, per_d = free[demand[at + 9] * stride + start :], 1.0 / demand[at + 10]
        for leaf in range(len(pods)):
            least = _lesser(_and_a_half(a[leaf]) * per_a, _and_a_half(b[leaf]) * per_b)
            least = _lesser(least, _lesser(_and_a_half(c[leaf]) * per_c, _and_a_half(d[leaf]) * per_d))
            count = np.int32(_lesser(least, float(MAX_COUNT)))
            pods[leaf] = np.int32(0) if excluded[leaf] else min(count, pods[leaf]) if at else count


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
def _count_exactly(tree: TreeView, fit: FitView, start: int) -> None:
    """Count one chunk in integers, with and without the leader."""
    free, demand, excluded = int64s(tree.free), int64s(fit.demand), int32s(fit.excluded)
    for leaf in range(start, start + CHUNK_SIZE):
        allowed = int32s(fit.leader_excluded)[leaf] == 0
        alone = beside_leader = 0 if excluded[leaf] else MAX_COUNT
        for entry in range(0, len(demand), 3):
            room = free[demand[entry] * tree.n_chunks * CHUNK_SIZE + leaf]
            amount, leader_amount = demand[entry + 1], demand[entry + 2]
            allowed = allowed and room >= leader_amount
            if amount:
                alone = min(alone, room // amount)
                beside_leader = min(beside_leader, (room - leader_amount) // amount)
        domain = tree.first_leaf + leaf
        int32s(fit.pods)[domain] = alone
        if fit.led:
            int32s(fit.leader)[domain] = allowed
            int32s(fit.pods_led)[domain] = beside_leader if allowed else alone


@kernel
def _count_devices(tree: TreeView, fit: FitView, start: int) -> None:
    """Lower one chunk's counts to what its devices take. A slot is room for a pod on one device."""
    free, devices, stride = int64s(tree.free), int64s(fit.devices), tree.n_chunks * CHUNK_SIZE
    pods, pods_led = int32s(fit.pods)[tree.first_leaf :], int32s(fit.pods_led)[tree.first_leaf :]
    at = 0
    while at < len(devices):
        amount, leader_amount, rows = devices[at], devices[at + 1], devices[at + 3 : at + 3 + devices[at + 2]]
        at += 3 + len(rows)
        # Up to a whole device, this multiplication and a shift divide exactly.
        per_slot = (1 << 20) // min(amount, WHOLE) + 1 if amount else 0
        per_pod, leader_each = max(amount // WHOLE, 1), min(leader_amount, WHOLE)
        per_leader = max(leader_amount // WHOLE, 1) if leader_amount else 0
        for leaf in range(start, start + CHUNK_SIZE):
            slots = 0
            for row in rows:
                slots += free[row * stride + leaf] * per_slot >> 20
            if amount and slots < pods[leaf] * per_pod:
                pods[leaf] = slots // per_pod
            if not fit.led:
                continue
            for_leader, lost = 0, WHOLE
            for row in rows:
                room = free[row * stride + leaf]
                if room >= leader_each:
                    for_leader += 1
                    lost = min(lost, (room * per_slot >> 20) - ((room - leader_each) * per_slot >> 20))
            leader = int32s(fit.leader)[tree.first_leaf :]
            if for_leader < per_leader:
                leader[leaf] = 0
            if not leader[leaf]:
                pods_led[leaf] = pods[leaf]
            elif amount:
                pods_led[leaf] = min(pods_led[leaf], (slots - lost * per_leader) // per_pod)


@kernel
def total(counts: Int32s) -> int:
    result = 0
    for index in range(len(counts)):
        result += counts[index]
    return result


@kernel
def roll_up(tree: TreeView, fit: FitView, domain: int, level: int, whole_slices: bool) -> None:
    """Work out a domain's counts from its children's. With `whole_slices`, pods that fill no inner slice are lost."""
    first_child, units = int32s(tree.first_child), int32s(fit.units)
    start, stop = first_child[domain], first_child[domain + 1]
    pods, slices = int32s(fit.pods), int32s(fit.slices)
    within_slice = level >= fit.slice_level
    rounded = within_slice and whole_slices
    n_pods = n_slices = total(slices[start:stop])
    if fit.sliced:
        n_pods = n_slices * units[level + 1] if rounded else total(pods[start:stop])
        slices[domain] = min(n_pods // units[level] if within_slice else n_slices, MAX_COUNT)
    pods[domain] = min(n_pods, MAX_COUNT)
    if not fit.led:
        return

    # The leader goes to the child where it displaces least.
    leader, pods_led, slices_led = int32s(fit.leader), int32s(fit.pods_led), int32s(fit.slices_led)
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
