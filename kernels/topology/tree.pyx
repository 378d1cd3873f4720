"""A flavor's domains as arrays. Changes to nodes are noted in O(1) and applied together by `sync`."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stdint cimport INT64_MAX, int32_t, int64_t

from shunter._kernels.topology.views cimport CHUNK, TreeView, span_of

from bisect import bisect_left
from operator import attrgetter
from weakref import WeakValueDictionary

import numpy as np

from shunter.model.cluster import HOSTNAME
from shunter.model.devices import WHOLE as _WHOLE

cdef int64_t WHOLE = _WHOLE
cdef int64_t HUGE = 1LL << 50  # from here on, counting._count_quickly is not exact
cdef int64_t MAX_IDLE_EPOCHS = 32  # after which the filter of unused counts is no longer worth keeping up to date
cdef Py_ssize_t MAX_LABEL_KEYS = 16
cdef object path_of = attrgetter("path")


@cython.final
cdef class Site:
    def __cinit__(self, tuple domain):
        self.domain = domain

    def __dealloc__(self):
        PyMem_Free(self.used)

    cdef int widen(self, int n_resources) except -1:
        cdef int128* used = <int128*>PyMem_Realloc(self.used, 2 * n_resources * sizeof(int128))
        cdef int index
        if used == NULL:
            raise MemoryError
        for index in range(2 * self.n_resources, 2 * n_resources):
            used[index] = 0
        self.used, self.n_resources = used, n_resources
        return 0

    def usage(self, int plane):
        """{resource row: amount}, without zeros."""
        cdef int128 used
        amounts = {}
        for row in range(self.n_resources):
            if used := self.used[2 * row + plane]:
                amounts[row] = (<object><int64_t>(used >> 63) << 63) + <int64_t>(used & INT64_MAX)
        return amounts


@cython.final
cdef class Leaf:
    def __cinit__(self, Site site, tuple path):
        self.site, self.path, self.position = site, path, -1


@cython.final
cdef class Tree:
    def __cinit__(self, flavor, levels, list resources):
        self.flavor, self.levels, self.resources = flavor, tuple(levels), resources
        self.level_of = {label: level for level, label in enumerate(levels, 1)}
        self.by_host = levels[len(levels) - 1] == HOSTNAME
        self.leaf_of_node, self.leaves, self.added, self.edited = {}, [], {}, set()
        self.reshaped = True
        self.fit_counts, self.filters = ({}, {}), WeakValueDictionary()
        self.by_label, self.vacant = {}, {}

    def add(self, Leaf leaf):
        leaf.tree, leaf.next = self, leaf.site.leaves
        leaf.site.leaves = leaf
        cdef Leaf former = self.vacant.pop(leaf.path, None)
        if former is None:
            self.added[leaf] = None
            self.reshaped = True
        else:
            leaf.position, leaf.fork = former.position, former.fork
            self.leaves[leaf.position] = leaf
            self.edited.discard(former)
            self.edited.add(leaf)

    def remove(self, Leaf leaf):
        """A leaf without room is as good as none, so the arrays keep their shape until half of them are vacant."""
        cdef Leaf before = leaf.site.leaves
        if before is leaf:
            leaf.site.leaves = leaf.next
        else:
            while before.next is not leaf:
                before = before.next
            before.next = leaf.next
        leaf.tree = leaf.next = None
        leaf.members, leaf.capacity = {}, {}
        if leaf.position < 0:
            del self.added[leaf]
        else:
            self.vacant[leaf.path] = leaf
            self.edited.add(leaf)
            self.reshaped |= 2 * len(self.vacant) > len(self.leaves)

    def edit(self, Leaf leaf):
        """Note that a leaf's capacity or node has changed."""
        if leaf.position >= 0:
            self.edited.add(leaf)

    def labelled(self, key, value):
        """The hosts with a label. O(leaves) for the first use of a key since nodes changed."""
        cdef Leaf leaf
        if key not in self.by_label:
            if len(self.by_label) >= MAX_LABEL_KEYS:
                self.by_label.clear()
            index = self.by_label[key] = {}
            for leaf in self.leaves:
                index.setdefault(leaf.node.labels.get(key), []).append(leaf)
        return self.by_label[key].get(value, ())

    def nodes_per_leaf(self):
        if self.sizes is None:
            self.sizes = np.array([len((<Leaf>leaf).members) for leaf in self.leaves], np.int64)
        return self.sizes

    cpdef Leaf leaf_at(self, Site site):
        cdef Leaf leaf = site.leaves
        while leaf is not None and leaf.tree is not self:
            leaf = leaf.next
        return leaf

    cpdef int sync(self) except -1:
        """Apply the noted changes: O(1) for each edited leaf, and one pass over arrays if any are new."""
        cdef Leaf leaf
        if not (self.reshaped or self.edited or self.n_resources != len(self.resources)):
            return 0
        cdef bint reshaping = self.reshaped or self.n_resources != len(self.resources)
        if reshaping:
            self.edited.difference_update(self.vacant.values())
            self.vacant.clear()
        changed = [*self.added, *self.edited]
        self.by_label, self.sizes = {}, None
        if len(changed) * len(self.filters) > 2 * len(self.leaf_of_node) + 1000:
            # Judging so many leaves is dearer than starting again with the filters that are still asked for.
            self.fit_counts, self.filters = ({}, {}), WeakValueDictionary()
        if reshaping:
            for fit_counts in self.fit_counts:
                for key in [key for key, counts in fit_counts.items() if counts.epoch < self.epoch - MAX_IDLE_EPOCHS]:
                    del fit_counts[key]
            self.reshape()
        for leaf in self.edited:
            self.load(leaf, 0)
            self.touch(LIVE, leaf.position)
            self.touch(EMPTY, leaf.position)
        self.edited.clear()
        for node_filter in self.filters.values():
            node_filter.judge(changed)
        return 0

    cdef int reshape(self) except -1:
        cdef list leaves = _merge(self.leaves, sorted(self.added, key=path_of))
        cdef Py_ssize_t position, row, n_leaves = len(leaves), stride = (n_leaves + CHUNK - 1) // CHUNK * CHUNK
        cdef int plane, n_kept = self.n_resources, n_resources = len(self.resources)
        cdef Leaf leaf

        origins, forks = np.full(stride, -1, np.int32), np.empty(n_leaves, np.int32)
        cdef int32_t[::1] origin = origins, fork = forks
        for position in range(n_leaves):
            leaf = <Leaf>leaves[position]
            origin[position], fork[position] = leaf.position, leaf.fork
            leaf.position = position

        amounts = np.zeros((3, n_resources, stride), np.int64)  # free in each plane, then the capacity
        cdef int64_t[:, :, ::1] new = amounts, old
        if self.arrays is not None:
            old = self.arrays["amounts"]
            for plane in range(3):
                for row in range(n_kept):
                    for position in range(n_leaves):
                        if origin[position] >= 0:
                            new[plane, row, position] = old[plane, row, origin[position]]

        self.arrays = _structure(forks, len(self.levels), stride // CHUNK) | {"amounts": amounts}
        self.leaves, self.n_resources, self.stride = leaves, n_resources, stride
        self.capacity = <int64_t*>span_of(amounts[2]).address
        for plane in range(2):
            _point(&self.views[plane], self.arrays, plane)
            self.newer[plane] = <int32_t*>span_of(self.arrays["newer"][plane]).address
        for position in range(n_leaves):
            if origin[position] < 0 or n_kept < n_resources:
                self.load(<Leaf>leaves[position], 0 if origin[position] < 0 else n_kept)
        for node_filter in self.filters.values():
            node_filter.renumber(origins)
        self.added.clear()
        self.reshaped = False
        self.epoch += 1
        return 0

    cdef int load(self, Leaf leaf, int first_resource) except -1:
        """Copy a leaf's capacity into the arrays."""
        cdef Py_ssize_t row
        cdef int64_t amount
        if leaf.site.n_resources < self.n_resources:
            leaf.site.widen(self.n_resources)
        for row in range(first_resource, self.n_resources):
            exact = leaf.capacity.get(self.resources[row], 0)
            try:
                amount = exact
            except OverflowError:
                amount = INT64_MAX if exact > 0 else 0
            if amount > WHOLE and type(self.resources[row]) is tuple:  # Two nodes have one host name.
                amount = WHOLE
            if amount >= HUGE:
                self.views[LIVE].huge = self.views[EMPTY].huge = True
            self.capacity[row * self.stride + leaf.position] = amount
            self.set_free(LIVE, row, leaf)
            self.set_free(EMPTY, row, leaf)
        return 0

    cdef void set_free(self, int plane, Py_ssize_t resource, Leaf leaf) noexcept:
        cdef Py_ssize_t at = resource * self.stride + leaf.position
        cdef int128 left = self.capacity[at] - leaf.site.used[2 * resource + plane]
        (<int64_t*>self.views[plane].free.address)[at] = 0 if left < 0 else <int64_t>left

    cdef void touch(self, int plane, int position) noexcept:
        """Move a leaf's chunk to the front of the ring, where counting looks for what to recount."""
        cdef TreeView* view = &self.views[plane]
        cdef int32_t* older = <int32_t*>view.older.address
        cdef int32_t* newer = self.newer[plane]
        cdef int32_t chunk = position // CHUNK, head = view.n_chunks
        view.clock += 1
        (<int64_t*>view.changed_at.address)[chunk] = view.clock
        if older[head] != chunk:
            older[newer[chunk]] = older[chunk]
            newer[older[chunk]] = newer[chunk]
            older[chunk], newer[chunk] = older[head], head
            newer[older[head]] = chunk
            older[head] = chunk


cdef list _merge(list old, list added):
    """Merge two ordered lists of leaves, without the removed ones. Paths are compared only around the changes."""
    cdef list merged = []
    cdef Py_ssize_t start = 0, stop, index
    cdef Leaf leaf, newcomer
    cdef bint gap = False
    for newcomer in [*added, None]:
        stop = len(old)
        if newcomer is not None and start < stop:
            stop = bisect_left(old, newcomer.path, start, key=path_of)
        for index in range(start, stop):
            leaf = <Leaf>old[index]
            if leaf.tree is None:
                gap = True
                continue
            if gap:
                leaf.fork, gap = _fork(merged, leaf), False
            merged.append(leaf)
        start = stop
        if newcomer is not None:
            newcomer.fork, gap = _fork(merged, newcomer), True
            merged.append(newcomer)
    return merged


cdef int _fork(list before, Leaf leaf) except -1:
    if not before:
        return 0
    cdef tuple other = (<Leaf>before[len(before) - 1]).path
    cdef int level = 1
    while level < len(other) and other[level - 1] == leaf.path[level - 1]:
        level += 1
    return level


cdef dict _structure(forks, int depth, int n_chunks):
    """The arrays of a TreeView, but for the amounts. A leaf starts a new domain at every level from its fork down."""
    level_start, first_child, parent = [0, 1], [], [[0]]
    for level in range(1, depth + 1):
        eldest = forks[forks <= level] < level
        first_child.append(level_start[level] + np.flatnonzero(eldest))
        parent.append(level_start[level - 1] - 1 + np.cumsum(eldest))
        level_start.append(level_start[level] + len(eldest))
    n_domains = level_start[depth + 1]
    ring = np.arange(n_chunks + 1, dtype=np.int32)
    return {
        "level_start": np.array(level_start, np.int32),
        "first_child": np.concatenate([*first_child, [n_domains]]).astype(np.int32),
        "parent": np.concatenate(parent).astype(np.int32),
        "changed_at": np.zeros((2, n_chunks + 1), np.int64),
        "older": np.array([(ring + 1) % len(ring)] * 2),
        "newer": np.array([(ring - 1) % len(ring)] * 2),
        "marks": np.zeros(n_domains, np.int32),
        "queue": np.empty(n_domains, np.int32),
        "ranges": np.empty(2 * n_domains, np.int32),
        "picks": np.empty(n_domains, np.int64),
    }


cdef int _point(TreeView* view, dict arrays, int plane) except -1:
    view.level_start = span_of(arrays["level_start"])
    view.first_child = span_of(arrays["first_child"])
    view.parent = span_of(arrays["parent"])
    view.free = span_of(arrays["amounts"][plane])
    view.changed_at = span_of(arrays["changed_at"][plane])
    view.older = span_of(arrays["older"][plane])
    view.marks = span_of(arrays["marks"])
    view.queue = span_of(arrays["queue"])
    view.ranges = span_of(arrays["ranges"])
    view.picks = span_of(arrays["picks"])
    view.depth = view.level_start.length - 2
    view.first_leaf = arrays["level_start"][view.depth]
    view.n_chunks = view.older.length - 1
    view.clock = 0
    return 0
