"""Layouts, and the usage that they add up to; see usage.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int32_t, int64_t

from shunter._kernels.base.placer cimport Layout
from shunter._kernels.topology.gang cimport PodKind
from shunter._kernels.topology.tree cimport LIVE, Leaf, Site, int128

from weakref import WeakValueDictionary

cdef Py_ssize_t MAX_QUEUED = 4096


cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void* container)


cdef inline list untracked(list items):
    """Nothing in a layout leads back to it, and the collector would spend more on each than placing it took."""
    PyObject_GC_UnTrack(<void*>items)
    return items


@cython.final
@cython.no_gc
cdef class PlacedSet:
    def __dealloc__(self):
        PyMem_Free(self.counts)

    def domains(self):
        return {(<Site>site).domain: self.counts[index] for index, site in enumerate(self.sites)}

    cdef int add_to_sites(self, int plane, int64_t times) except -1:
        """Add the pods to the usage of their sites alone."""
        cdef const int64_t* demand = self.kind.demand
        cdef Py_ssize_t index, entry
        cdef Site site
        for index in range(len(self.sites)):
            site = <Site>self.sites[index]
            if site.n_resources < self.kind.n_resources:
                site.widen(self.kind.n_resources)
            for entry in range(self.kind.n_demands):
                site.used[2 * demand[2 * entry] + plane] += <int128>demand[2 * entry + 1] * (self.counts[index] * times)
        return 0

    cdef int charge(self, int plane, int64_t times) except -1:
        """Add the pods to their sites, and take the room from every tree that has a leaf there."""
        cdef const int64_t* demand = self.kind.demand
        cdef Py_ssize_t entry
        cdef Leaf leaf
        self.add_to_sites(plane, times)
        for site in self.sites:
            leaf = (<Site>site).leaves
            while leaf is not None:
                if leaf.position >= 0:  # What the arrays lack yet, the next sync reads from the site.
                    for entry in range(self.kind.n_demands):
                        if demand[2 * entry] < leaf.tree.n_resources:
                            leaf.tree.set_free(plane, demand[2 * entry], leaf)
                    leaf.tree.touch(plane, leaf.position)
                leaf = leaf.next
        return 0


cdef PlacedSet new_placed_set(int set_index, int flavor, PodKind kind, bint by_host, Py_ssize_t capacity):
    """A set with no sites yet, and room for the counts of `capacity`."""
    cdef PlacedSet placed = PlacedSet.__new__(PlacedSet)
    placed.set_index, placed.flavor, placed.kind, placed.by_host = set_index, flavor, kind, by_host
    placed.sites = untracked([])
    placed.counts = <int32_t*>PyMem_Malloc(capacity * sizeof(int32_t))
    if placed.counts == NULL:
        raise MemoryError
    return placed


@cython.final
@cython.no_gc
cdef class GangLayout(Layout):
    cdef PlacedSet placed_set(self, int set_index):
        for placed in self.sets:
            if (<PlacedSet>placed).set_index == set_index:
                return <PlacedSet>placed
        return None

    def domains(self, int set_index):
        """The pods of a pod set by domain, in Kueue's order; None if it wasn't placed."""
        placed = self.placed_set(set_index)
        return None if placed is None else placed.domains()

    def uses_host(self, str host):
        cdef PlacedSet placed
        cdef tuple domain = (host,)
        for placed in self.sets:
            if placed.by_host:
                for site in placed.sites:
                    if (<Site>site).domain == domain:
                        return True
        return False


cdef GangLayout new_layout(list sets):
    cdef GangLayout layout = GangLayout.__new__(GangLayout)
    layout.sets = untracked(sets)
    return layout


@cython.final
cdef class NodeUsage:
    def __cinit__(self):
        self.resources, self.rows, self.offered = [], {}, {}
        self.sites, self.host_flavors = WeakValueDictionary(), set()
        self.queue, self.charged = [], set()

    def site(self, int flavor, tuple domain):
        key = domain[0] if len(domain) == 1 and flavor in self.host_flavors else (flavor, domain)
        site = self.sites.get(key)
        if site is None:
            site = self.sites[key] = Site(domain)
        return site

    def set_by_host(self, int flavor, bint by_host):
        """Say whether a flavor's domains are hosts. Its usage moves between the hosts and sites of its own."""
        if by_host == (flavor in self.host_flavors):
            return
        self.flush()
        self.host_flavors ^= {flavor}
        for layout in self.charged:
            self.bind(layout)

    cdef int bind(self, GangLayout layout) except -1:
        """Catch up with `set_by_host`."""
        cdef PlacedSet placed
        for placed in layout.sets:
            if placed.by_host != (placed.flavor in self.host_flavors):
                placed.charge(LIVE, -layout.charged)
                placed.sites = [self.site(placed.flavor, site.domain) for site in placed.sites]
                placed.by_host = not placed.by_host
                placed.charge(LIVE, layout.charged)
        return 0

    cdef bint register(self, PodKind kind, bint force) except -1:
        """Give the kind's resources rows. Unless forced, refuse if no node has one, so that typos take no memory."""
        cdef int entry
        if kind.demand != NULL:
            return True
        for name in kind.amounts:
            if not (force or name in self.offered):
                return False
        kind.demand = <int64_t*>PyMem_Malloc(2 * len(kind.amounts) * sizeof(int64_t))
        if kind.demand == NULL:
            raise MemoryError
        for entry, name in enumerate(kind.amounts):
            if name not in self.rows:
                self.rows[name] = len(self.resources)
                self.resources.append(name)
            kind.demand[2 * entry], kind.demand[2 * entry + 1] = self.rows[name], kind.amounts[name]
            kind.n_resources = max(kind.n_resources, kind.demand[2 * entry] + 1)
        kind.n_demands = len(kind.amounts)
        return True

    cdef PlacedSet placed_set(self, int set_index, int flavor, PodKind kind, dict domains):
        cdef PlacedSet placed = new_placed_set(set_index, flavor, kind, flavor in self.host_flavors, len(domains))
        self.register(kind, True)
        for domain, count in domains.items():
            placed.counts[len(placed.sites)] = count
            placed.sites.append(self.site(flavor, domain))
        return placed

    cdef int occupy(self, GangLayout layout, int times) except -1:
        layout.occupied += times
        if not layout.queued:
            layout.queued = True
            self.queue.append(layout)
            if len(self.queue) > MAX_QUEUED:
                self.flush()
        return 0

    cpdef int flush(self) except -1:
        """Bring sites and trees up to date with the occupied layouts."""
        cdef GangLayout layout
        while self.queue:
            layout = <GangLayout>self.queue.pop()
            layout.queued = False
            if layout.occupied == layout.charged:
                continue
            if not layout.charged:
                self.bind(layout)
                self.charged.add(layout)
            elif not layout.occupied:
                self.charged.discard(layout)
            for placed in layout.sets:
                (<PlacedSet>placed).charge(LIVE, layout.occupied - layout.charged)
            layout.charged = layout.occupied
        return 0
