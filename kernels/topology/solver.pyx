"""Cached counts, and the calls into the Numba kernels; see solver.pxd."""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t

from shunter._kernels.topology.devices cimport assign_devices
from shunter._kernels.topology.packer cimport Packer
from shunter._kernels.topology.gang cimport PodKind, PodSetRequest
from shunter._kernels.topology.usage cimport NodeUsage, PlacedSet, new_placed_set
from shunter._kernels.topology.views cimport (
    COUNT, DESCEND, PLACE, SCORE, TEST, Kernel, Query, Span, TreeView, fits_by, span_of,
)
from shunter._kernels.topology.tree cimport LIVE, Leaf, Tree

from bisect import bisect_left, bisect_right
from operator import attrgetter

import numpy as np

from shunter._kernels.topology import choosing
from shunter._kernels.topology.node_filter import NodeFilter
from shunter._kernels.topology.packer import class_capacity

# A tree keeps counts of this many kinds for each plane, but fewer if they would count more leaves than this in all.
cdef Py_ssize_t MAX_KINDS = 256, MIN_KINDS = 16, MAX_COUNTED = 1 << 23


def level_problem(Tree tree, PodSetRequest request):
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
cdef class FitCounts:
    cdef int allocate(self, Tree tree, bint packing) except -1:
        cdef TreeView* view = &tree.views[0]
        n_rows = 5 if self.view.led else 2 if self.view.sliced else 1
        self.table = np.empty((n_rows, view.first_leaf + tree.stride), np.int32)
        self.present = np.empty(view.n_chunks, np.int32)
        self.excluded, self.leader_excluded = self.node_filter.excluded, self.leader_filter.excluded
        self.epoch, self.view.seen, self.view.scored_in = tree.epoch, -1, -1
        cdef dict beside = {} if self.leader is None else self.leader.devices
        if tree.by_host and (self.kind.devices or beside):
            entries = []
            for name in self.kind.devices | beside:
                rows = self.kind.device_rows[name]
                entries += [self.kind.devices.get(name, 0), beside.get(name, 0), len(rows), *rows]
            self.devices = np.array(entries, np.int64)
            self.view.devices = span_of(self.devices)
        if packing:
            self.losses = np.empty(class_capacity(tree))
            self.view.losses = span_of(self.losses)
        return self.point()

    cdef int point(self) except -1:
        cdef Span table = span_of(self.table)
        cdef int64_t width = table.length // len(self.table)
        self.view.pods = Span(table.address, width)
        self.view.slices = Span(table.address + 4 * width * self.view.sliced, width)
        self.view.pods_led, self.view.slices_led = self.view.pods, self.view.slices
        if self.view.led:
            self.view.pods_led.address += 8 * width
            self.view.slices_led.address += 8 * width
            self.view.leader = Span(table.address + 16 * width, width)
        self.view.demand, self.view.units = span_of(self.demand), span_of(self.units)
        self.view.excluded, self.view.present = span_of(self.excluded), span_of(self.present)
        self.view.leader_excluded = span_of(self.leader_excluded)
        return 0

    cdef FitCounts copy(self):
        """Counts that a kernel may spoil."""
        cdef FitCounts copy = FitCounts.__new__(FitCounts)
        copy.view, copy.demand, copy.units, copy.excluded = self.view, self.demand, self.units, self.excluded
        copy.devices, copy.leader_excluded = self.devices, self.leader_excluded
        copy.table, copy.present = self.table.copy(), self.present.copy()
        copy.point()
        return copy


cdef object _filter_for(Tree tree, PodKind kind):
    node_filter = tree.filters.get(kind.constraints)
    if node_filter is None:
        node_filter = tree.filters[kind.constraints] = NodeFilter(tree, kind.pod_set)
    return node_filter


cdef FitCounts _new_counts(Solver solver, Tree tree, PodKind kind, PodKind leader):
    cdef NodeUsage usage = solver.usage
    cdef FitCounts counts = FitCounts.__new__(FitCounts)
    cdef dict beside = {} if leader is None else leader.amounts
    counts.kind, counts.leader = kind, leader
    demand = [(usage.rows[name], kind.amounts.get(name, 0), beside.get(name, 0)) for name in kind.amounts | beside]
    counts.demand = np.array(demand + demand[:1] * (3 - (len(demand) - 1) % 4), np.int64)
    counts.units = np.ones(len(tree.levels) + 1, np.int32)
    counts.view.slice_level = len(tree.levels)
    for label, size in reversed(kind.slices):
        counts.view.slice_level = tree.level_of[label]
        counts.units[: counts.view.slice_level + 1] = size
    counts.view.led = leader is not None
    counts.view.sliced = counts.view.led or len(kind.slices) > 0
    counts.node_filter = counts.leader_filter = _filter_for(tree, kind)
    if leader is not None and solver.leader_own_nodes:
        counts.leader_filter = _filter_for(tree, leader)
    return counts


cdef FitCounts _confined(FitCounts counts, Tree tree, tuple within):
    """The counts of one domain alone. O(leaves), which is fine for balanced placement and for diagnosis."""
    def key(leaf):
        return leaf.path[: len(within)]

    if within is None:
        return counts
    cdef FitCounts copy = counts.copy()
    start, stop = bisect_left(tree.leaves, within, key=key), bisect_right(tree.leaves, within, key=key)
    copy.excluded, copy.leader_excluded = np.ones((2, len(counts.excluded)), np.int32)
    copy.excluded[start:stop] = counts.excluded[start:stop]
    copy.leader_excluded[start:stop] = counts.leader_excluded[start:stop]
    copy.view.seen = -1
    copy.point()
    return copy


@cython.final
cdef class Solver:
    def __cinit__(self, NodeUsage usage, bint balanced, bint least_free, bint packing):
        self.usage, self.least_free = usage, least_free
        self.choose = <Kernel><size_t>choosing.entry().address
        if balanced:
            from shunter._kernels.topology import balancing
            self.balance = <Kernel><size_t>balancing.entry().address
        if packing:
            self.packer = Packer(usage)

    def counted(self, Tree tree, int plane, PodKind kind, PodKind leader, tuple within):
        """Up-to-date counts, or None if there is nothing to count."""
        cdef Query query
        cdef FitCounts counts = self.counts_for(tree, plane, kind, leader)
        if counts is not None:
            counts = _confined(counts, tree, within)
            query.task = COUNT
            self.run(self.choose, tree, plane, counts, &query)
        return counts

    cdef FitCounts counts_for(self, Tree tree, int plane, PodKind kind, PodKind leader):
        if not (self.usage.register(kind, False) and (leader is None or self.usage.register(leader, False))):
            return None
        if self.packer is not None:
            self.packer.register()
        tree.sync()
        if not tree.leaves:
            return None
        cdef dict fit_counts = <dict>tree.fit_counts[plane]
        key = kind if leader is None else (kind, leader)
        cdef FitCounts counts = <FitCounts>fit_counts.get(key)
        if counts is None:
            counts = _new_counts(self, tree, kind, leader)
            while len(fit_counts) >= max(MIN_KINDS, min(MAX_KINDS, MAX_COUNTED // tree.stride)):
                del fit_counts[next(iter(fit_counts))]
            fit_counts[key] = counts
        if counts.epoch != tree.epoch:
            counts.allocate(tree, self.packer is not None and plane == LIVE and tree.by_host)
        return counts

    cdef FitCounts prepare(
        self, Query* query, Tree tree, int plane, PodSetRequest workers, PodSetRequest leader, int count
    ):
        """Fill in the query, and return the counts to run it on, or None if it is hopeless."""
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
        query.root = 0
        query.pods, query.required, query.climbs = count, workers.required, not workers.unconstrained
        query.least_free = workers.unconstrained and self.least_free
        return self.counts_for(tree, plane, workers.kind, None if leader is None else leader.kind)

    cdef bint run(self, Kernel kernel, Tree tree, int plane, FitCounts counts, Query* query) except -1:
        return fits_by(kernel(&tree.views[plane], &counts.view, query))

    cdef bint fits(self, Tree tree, int plane, PodSetRequest workers, PodSetRequest leader, int count) except -1:
        cdef Query query
        cdef FitCounts counts = self.prepare(&query, tree, plane, workers, leader, count)
        query.task = TEST
        return counts is not None and self.run(self.choose, tree, plane, counts, &query)

    cdef list solve(
        self, Tree tree, int flavor, int plane, PodSetRequest workers, PodSetRequest leader, int count, tuple within
    ):
        cdef Query query
        cdef FitCounts counts = self.prepare(&query, tree, plane, workers, leader, count)
        if counts is None:
            return None
        if not (self.balance != NULL and query.climbs and not query.required
                and _balanced(self, tree, plane, _confined(counts, tree, within), &query)):
            if within is not None:
                query.root, query.level = _domain_at(tree, within), max(query.level, len(within))
            query.task = PLACE
            if not (
                self.run(self.choose, tree, plane, counts, &query) if counts.losses is None
                else _packed(self, tree, counts, &query)
            ):
                return None

        cdef TreeView* view = &tree.views[plane]
        cdef const int64_t* picks = <int64_t*>view.picks.address
        cdef PlacedSet placed = new_placed_set(
            workers.set_index, flavor, workers.kind, tree.by_host, query.end - query.begin
        )
        cdef int64_t index
        for index in range(query.begin, query.end):
            if picks[index] & INT32_MAX:
                _append(placed, tree, picks[index] >> 32, picks[index] & INT32_MAX)
        cdef PlacedSet leading = None
        if leader is not None:
            leading = new_placed_set(leader.set_index, flavor, leader.kind, tree.by_host, 1)
            _append(leading, tree, query.leader, 1)
        if counts.devices is not None:
            assign_devices(tree, plane, placed, leading)
        return [placed] if leader is None else [placed, leading]


cdef int64_t _domain_at(Tree tree, tuple path) except -1:
    """The number of a domain that has a leaf."""
    cdef TreeView* view = &tree.views[LIVE]
    cdef int64_t domain = view.first_leaf + bisect_left(tree.leaves, path, key=attrgetter("path"))
    for _ in range(view.depth - len(path)):
        domain = (<int32_t*>view.parent.address)[domain]
    return domain


cdef bint _packed(Solver solver, Tree tree, FitCounts counts, Query* query) except -1:
    """Answer the query with the least loss that it allows."""
    cdef Query trial = query[0]
    cdef bint anywhere = not (query.required or query.climbs)
    if counts.view.sliced or not anywhere:
        trial.task = TEST
        if not solver.run(solver.choose, tree, LIVE, counts, &trial):
            return False
    if not counts.view.sliced:
        trial.task, trial.level = PLACE, 0 if anywhere else query.level
        if solver.packer.run(tree, &counts.view, &trial):
            query[0] = trial
            return True
        if anywhere:
            return False
    query.root = _least_loss(solver, tree, counts, query)
    return solver.run(solver.choose, tree, LIVE, counts, query)


cdef int64_t _least_loss(Solver solver, Tree tree, FitCounts counts, Query* query) except -1:
    """Pods in slices, with a leader or beyond their preferred level take Kueue's shape: find the domain for it.

    The candidates are those of the lowest level at which any takes all the pods. `query.level` rises to that level.
    """
    cdef TreeView* view = &tree.views[LIVE]
    cdef const int32_t* slices = <int32_t*>counts.view.slices_led.address
    cdef const int32_t* first_child = <int32_t*>view.first_child.address
    cdef int64_t level, domain, start, stop, best = -1
    cdef double least = 0
    cdef Query trial
    for level in range(query.level, 0 if query.climbs and not query.required else query.level - 1, -1):
        start, stop = query.root, query.root + 1
        while start < (<int32_t*>view.level_start.address)[level]:
            start, stop = first_child[start], first_child[stop]
        for domain in range(start, stop):
            trial = query[0]
            trial.root, trial.level, trial.required = domain, level, True
            if solver.run(solver.choose, tree, LIVE, counts, &trial):
                trial.task = SCORE
                solver.packer.run(tree, &counts.view, &trial)
                if best < 0 or trial.loss < least or (trial.loss == least and slices[domain] < slices[best]):
                    best, least = domain, trial.loss
        if best >= 0:
            query.level = level
            return best
    return query.root


cdef bint _balanced(Solver solver, Tree tree, int plane, FitCounts counts, Query* query) except -1:
    """Try balanced placement, and answer the query only if it succeeds."""
    cdef Query trial = query[0]
    trial.task = TEST
    if not solver.run(solver.choose, tree, plane, counts, &trial):
        return False
    cdef FitCounts pruned = counts.copy()
    trial.task = DESCEND
    if not (solver.run(solver.balance, tree, plane, pruned, &trial)
            and solver.run(solver.choose, tree, plane, pruned, &trial)):
        return False
    query[0] = trial
    return True


cdef inline int _append(PlacedSet placed, Tree tree, int64_t domain, int32_t pods) except -1:
    placed.counts[len(placed.sites)] = pods
    placed.sites.append((<Leaf>tree.leaves[domain - tree.views[0].first_leaf]).site)
    return 0
