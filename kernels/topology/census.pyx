"""Cached counts, and the calls into the Numba kernels; see census.pxd."""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t

from shunter._kernels.topology.gang cimport Kind, Request
from shunter._kernels.topology.ledger cimport Ledger, Share, new_share
from shunter._kernels.topology.records cimport (
    COUNT, DESCEND, FITS, NO_ROOM, PLACE, TEST, Kernel, Query, Span, Terrain, span_of,
)
from shunter._kernels.topology.tree cimport Leaf, Tree

from bisect import bisect_left, bisect_right

import numpy as np

from shunter._kernels.topology import choosing
from shunter._kernels.topology.barrier import Barrier

# A tree keeps this many censuses for each plane, but fewer if they would count more leaves than this in all.
cdef Py_ssize_t MAX_CENSUSES = 256, MIN_CENSUSES = 16, MAX_COUNTED = 1 << 23


def level_problem(Tree tree, Request request):
    """Why the tree's levels don't suit the request, or None."""
    if request.level is None and not request.unconstrained:
        return "the request names no level"
    labels = [label for label, _ in request.kind.slices]
    for label in labels if request.level is None else [request.level, *labels]:
        if label not in tree.level_of:
            return f"the topology has no level {label}"
    if labels and request.level is not None and tree.level_of[labels[0]] < tree.level_of[request.level]:
        return f"the slices' level {labels[0]} is above the pod set's level {request.level}"
    for outer, inner in zip(labels, labels[1:]):
        if tree.level_of[inner] < tree.level_of[outer]:
            return f"the inner slices' level {inner} is above the outer slices' level {outer}"
    return None


@cython.final
cdef class Census:
    cdef int allocate(self, Tree tree) except -1:
        cdef Terrain* terrain = &tree.terrain[0]
        n_rows = 5 if self.tally.led else 2 if self.tally.sliced else 1
        self.counts = np.empty((n_rows, terrain.first_leaf + tree.stride), np.int32)
        self.present = np.empty(terrain.n_chunks, np.int32)
        self.barred = self.barrier.barred
        self.epoch, self.tally.seen = tree.epoch, -1
        return self.point()

    cdef int point(self) except -1:
        cdef Span counts = span_of(self.counts)
        cdef int64_t width = counts.length // len(self.counts)
        self.tally.pods = Span(counts.address, width)
        self.tally.slices = Span(counts.address + 4 * width * self.tally.sliced, width)
        self.tally.pods_led, self.tally.slices_led = self.tally.pods, self.tally.slices
        if self.tally.led:
            self.tally.pods_led.address += 8 * width
            self.tally.slices_led.address += 8 * width
            self.tally.leader = Span(counts.address + 16 * width, width)
        self.tally.demand, self.tally.units = span_of(self.demand), span_of(self.units)
        self.tally.barred, self.tally.present = span_of(self.barred), span_of(self.present)
        return 0

    cdef Census copy(self):
        """Counts that a kernel may spoil."""
        cdef Census copy = Census.__new__(Census)
        copy.tally, copy.demand, copy.units, copy.barred = self.tally, self.demand, self.units, self.barred
        copy.counts, copy.present = self.counts.copy(), self.present.copy()
        copy.point()
        return copy


cdef Census _new_census(Ledger ledger, Tree tree, Kind kind, Kind leader):
    cdef Census census = Census.__new__(Census)
    cdef dict beside = {} if leader is None else leader.amounts
    census.kind, census.leader = kind, leader
    demand = [(ledger.rows[name], kind.amounts.get(name, 0), beside.get(name, 0)) for name in kind.amounts | beside]
    census.demand = np.array(demand + demand[:1] * (3 - (len(demand) - 1) % 4), np.int64)
    census.units = np.ones(len(tree.levels) + 1, np.int32)
    census.tally.slice_level = len(tree.levels)
    for label, size in reversed(kind.slices):
        census.tally.slice_level = tree.level_of[label]
        census.units[: census.tally.slice_level + 1] = size
    census.tally.led = leader is not None
    census.tally.sliced = census.tally.led or len(kind.slices) > 0
    census.barrier = tree.barriers.get(kind.constraints)
    if census.barrier is None:
        census.barrier = tree.barriers[kind.constraints] = Barrier(tree, kind.pod_set)
    return census


cdef Census _confined(Census census, Tree tree, tuple within):
    """A census of one domain alone. O(leaves), which is fine for repairs and for growth under a constraint."""
    def key(leaf):
        return leaf.path[: len(within)]

    cdef Census copy = census.copy()
    start, stop = bisect_left(tree.leaves, within, key=key), bisect_right(tree.leaves, within, key=key)
    copy.barred = np.ones_like(census.barred)
    copy.barred[start:stop] = census.barred[start:stop]
    copy.tally.seen = -1
    copy.point()
    return copy


@cython.final
cdef class Solver:
    def __cinit__(self, Ledger ledger, bint balanced, bint least_free):
        self.ledger, self.least_free = ledger, least_free
        self.choose = <Kernel><size_t>choosing.entry().address
        if balanced:
            from shunter._kernels.topology import balancing
            self.balance = <Kernel><size_t>balancing.entry().address

    def counted(self, Tree tree, int plane, Kind kind, Kind leader, tuple within):
        """An up-to-date census, or None if there is nothing to count."""
        cdef Query query
        cdef Census census = self.census(tree, plane, kind, leader)
        if census is not None:
            if within is not None:
                census = _confined(census, tree, within)
            query.task = COUNT
            self.run(self.choose, tree, plane, census, &query)
        return census

    cdef Census census(self, Tree tree, int plane, Kind kind, Kind leader):
        if not (self.ledger.register(kind, False) and (leader is None or self.ledger.register(leader, False))):
            return None
        tree.sync()
        if not tree.leaves:
            return None
        cdef dict censuses = <dict>tree.censuses[plane]
        key = kind if leader is None else (kind, leader)
        cdef Census census = <Census>censuses.get(key)
        if census is None:
            census = _new_census(self.ledger, tree, kind, leader)
            while len(censuses) >= max(MIN_CENSUSES, min(MAX_CENSUSES, MAX_COUNTED // tree.stride)):
                del censuses[next(iter(censuses))]
            censuses[key] = census
        if census.epoch != tree.epoch:
            census.allocate(tree)
        return census

    cdef Census prepare(self, Query* query, Tree tree, int plane, Request workers, Request leader, int count):
        """Fill in the query, and return the census to run it on, or None if it is hopeless."""
        if workers.kind.slices and level_problem(tree, workers):
            return None
        if workers.level is not None:
            query.level = tree.level_of.get(workers.level, 0)
        elif workers.unconstrained:
            query.level = 1 if workers.kind.slices else len(tree.levels)
        else:
            query.level = 0
        if not query.level:
            return None
        query.pods, query.required, query.climbs = count, workers.required, not workers.unconstrained
        query.least_free = workers.unconstrained and self.least_free
        return self.census(tree, plane, workers.kind, None if leader is None else leader.kind)

    cdef bint run(self, Kernel kernel, Tree tree, int plane, Census census, Query* query) except -1:
        cdef int64_t answer = kernel(&tree.terrain[plane], &census.tally, query)
        if answer != FITS and answer != NO_ROOM:
            raise RuntimeError("a placement kernel failed; its error is on standard error")
        return answer == FITS

    cdef bint fits(self, Tree tree, int plane, Request workers, Request leader, int count) except -1:
        cdef Query query
        cdef Census census = self.prepare(&query, tree, plane, workers, leader, count)
        query.task = TEST
        return census is not None and self.run(self.choose, tree, plane, census, &query)

    cdef list solve(self, Tree tree, int flavor, int plane, Request workers, Request leader, int count, tuple within):
        cdef Query query
        cdef Census census = self.prepare(&query, tree, plane, workers, leader, count)
        if census is None:
            return None
        if within is not None:
            census = _confined(census, tree, within)
        if not (self.balance != NULL and query.climbs and not query.required
                and _balanced(self, tree, plane, census, &query)):
            query.task = PLACE
            if not self.run(self.choose, tree, plane, census, &query):
                return None

        cdef Terrain* terrain = &tree.terrain[plane]
        cdef const int64_t* picks = <int64_t*>terrain.picks.address
        cdef Share share = new_share(workers.part, flavor, workers.kind, tree.by_host, query.end - query.begin)
        cdef int64_t index
        for index in range(query.begin, query.end):
            if picks[index] & INT32_MAX:
                _append(share, tree, picks[index] >> 32, picks[index] & INT32_MAX)
        if leader is None:
            return [share]
        cdef Share leading = new_share(leader.part, flavor, leader.kind, tree.by_host, 1)
        _append(leading, tree, query.leader, 1)
        return [share, leading]


cdef bint _balanced(Solver solver, Tree tree, int plane, Census census, Query* query) except -1:
    """Try balanced placement, and answer the query only if it succeeds."""
    cdef Query trial = query[0]
    trial.task = TEST
    if not solver.run(solver.choose, tree, plane, census, &trial):
        return False
    cdef Census pruned = census.copy()
    trial.task = DESCEND
    if not (solver.run(solver.balance, tree, plane, pruned, &trial)
            and solver.run(solver.choose, tree, plane, pruned, &trial)):
        return False
    query[0] = trial
    return True


cdef inline int _append(Share share, Tree tree, int64_t domain, int32_t pods) except -1:
    share.counts[len(share.sites)] = pods
    share.sites.append((<Leaf>tree.leaves[domain - tree.terrain[0].first_leaf]).site)
    return 0
