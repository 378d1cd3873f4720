"""Find domains by their counts, with scans instead of sorts.

`ranges` is always int32 (2 * n,): the start and stop of each run of candidates, ascending.
Among equals the lowest-numbered domain wins.
"""

import numpy as np

from shunter._kernels.topology.jit import MAX_COUNT, FitView, Int32s, Int64s, TreeView, int32s, kernel, wide
from shunter._kernels.topology.views import CHUNK_SIZE

_LAST_KEY = 2**63 - 1


@kernel
def domains_below(tree: TreeView, domain: int, level: int) -> tuple[int, int]:
    """The start and stop of a domain's descendants at a level. If that is not below its own, the domain itself."""
    first_child, start, stop = int32s(tree.first_child), domain, domain + 1
    while start < int32s(tree.level_start)[level]:
        start, stop = wide(first_child[start]), wide(first_child[stop])
    return start, stop


@kernel
def next_stretch(tree: TreeView, fit: FitView, start: int, stop: int, least: int, most: int) -> tuple[int, int]:
    """The next short run in [start, stop) with a domain that takes `least` to `most` slices, else (stop, stop)."""
    slices, present = int32s(fit.slices), int32s(fit.present)
    wanted = np.int32((2 << min(most, 31)) - (1 << min(least, 31)))
    while start < stop:
        end = start + CHUNK_SIZE
        if start >= tree.first_leaf:
            chunk = (start - tree.first_leaf) // CHUNK_SIZE
            ahead = present[chunk : (stop - 1 - tree.first_leaf) // CHUNK_SIZE + 1]
            for step in range(len(ahead)):
                if ahead[step] & wanted:
                    break
                chunk += 1
            start = max(start, tree.first_leaf + chunk * CHUNK_SIZE)
            end = tree.first_leaf + (chunk + 1) * CHUNK_SIZE
        end = min(end, stop)
        run, found = slices[start:end], False
        low, high = np.int32(least), np.int32(most)
        for index in range(len(run)):
            found |= (low <= run[index]) & (run[index] <= high)
        if found:
            return start, end
        start = end
    return stop, stop


@kernel
def first_by_slices(tree: TreeView, fit: FitView, ranges: Int32s, least: int, most: int, descending: bool) -> int:
    """The unmarked domain with fewest (or most) slices within the bounds, and then fewest pods; or -1."""
    slices, pods, marks = int32s(fit.slices), int32s(fit.pods), int32s(tree.marks)
    step = 0 if fit.sliced else 1  # Without slices, an equal count can't win any more.
    best, best_key = -1, _LAST_KEY
    for run in range(0, len(ranges), 2):
        start, stop = wide(ranges[run]), wide(ranges[run + 1])
        while start < stop:
            first, start = next_stretch(tree, fit, start, stop, least, most)
            for domain in range(first, start):
                size = wide(slices[domain])
                if least <= size <= most and not marks[domain]:
                    key = (-size if descending else size) << 32 | pods[domain]
                    if key < best_key:
                        best, best_key = domain, key
                        if descending:
                            least = size + step
                        else:
                            most = size - step
                        if least > most:
                            return best
    return best


@kernel
def first_for_leader(
    fit: FitView, ranges: Int32s, least: int, most: int, spare: int, rank_led: bool, descending: bool
) -> int:
    """The first domain that takes the leader with `least` to `most` slices, losing at most `spare` to it; or -1.

    The order is by slices and then fewest pods, counted beside the leader if `rank_led`.
    """
    leader, slices, slices_led = int32s(fit.leader), int32s(fit.slices), int32s(fit.slices_led)
    major = slices_led if rank_led else slices
    minor = int32s(fit.pods_led) if rank_led else int32s(fit.pods)
    best, best_key = -1, _LAST_KEY
    for run in range(0, len(ranges), 2):
        for domain in range(ranges[run], ranges[run + 1]):
            if leader[domain] and least <= slices_led[domain] <= most and slices[domain] - slices_led[domain] <= spare:
                size = wide(major[domain])
                key = (-size if descending else size) << 32 | minor[domain]
                if key < best_key:
                    best, best_key = domain, key
    return best


@kernel
def tightest(tree: TreeView, fit: FitView, ranges: Int32s, n_slices: int) -> int:
    """The domain that takes all the slices, and the leader, with least to spare; or -1."""
    if fit.led:
        return first_for_leader(fit, ranges, n_slices, MAX_COUNT, MAX_COUNT, True, False)
    return first_by_slices(tree, fit, ranges, n_slices, MAX_COUNT, False)


@kernel
def sort(values: Int64s) -> None:
    """Shell sort: picks are few and nearly in order, and Numba's own sort takes seconds to compile."""
    gap = 1
    while gap < len(values) // 9:
        gap = 3 * gap + 1
    while gap:
        for index in range(gap, len(values)):
            value, at = values[index], index
            while at >= gap and values[at - gap] > value:
                values[at] = values[at - gap]
                at -= gap
            values[at] = value
        gap //= 3
