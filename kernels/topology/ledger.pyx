"""Layouts, and the usage that they add up to; see ledger.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int32_t, int64_t

from shunter._kernels.placer cimport Layout
from shunter._kernels.topology.gang cimport Kind
from shunter._kernels.topology.tree cimport LIVE, Leaf, Site, int128

from weakref import WeakValueDictionary

cdef Py_ssize_t MAX_QUEUED = 4096


cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void* container)


cdef inline list untracked(list items):
    """Nothing in a plan leads back to it, and the collector would spend more on each than placing it took."""
    PyObject_GC_UnTrack(<void*>items)
    return items


@cython.final
@cython.no_gc
cdef class Share:
    def __dealloc__(self):
        PyMem_Free(self.counts)

    def domains(self):
        return {(<Site>site).domain: self.counts[index] for index, site in enumerate(self.sites)}

    cdef int tally(self, int plane, int64_t times) except -1:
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
        self.tally(plane, times)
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


cdef Share new_share(int part, int flavor, Kind kind, bint by_host, Py_ssize_t capacity):
    """A share with no sites yet, and room for the counts of `capacity`."""
    cdef Share share = Share.__new__(Share)
    share.part, share.flavor, share.kind, share.by_host, share.sites = part, flavor, kind, by_host, untracked([])
    share.counts = <int32_t*>PyMem_Malloc(capacity * sizeof(int32_t))
    if share.counts == NULL:
        raise MemoryError
    return share


@cython.final
@cython.no_gc
cdef class Plan(Layout):
    cdef Share share_of(self, int part):
        for share in self.shares:
            if (<Share>share).part == part:
                return <Share>share
        return None

    def domains(self, int part):
        """The pods of a pod set by domain, in Kueue's order; None if it wasn't placed."""
        share = self.share_of(part)
        return None if share is None else share.domains()

    def uses_host(self, str host):
        cdef Share share
        cdef tuple domain = (host,)
        for share in self.shares:
            if share.by_host:
                for site in share.sites:
                    if (<Site>site).domain == domain:
                        return True
        return False


cdef Plan new_plan(list shares):
    cdef Plan plan = Plan.__new__(Plan)
    plan.shares = untracked(shares)
    return plan


@cython.final
cdef class Ledger:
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
        for plan in self.charged:
            self.bind(plan)

    cdef int bind(self, Plan plan) except -1:
        """Catch up with `set_by_host`."""
        cdef Share share
        for share in plan.shares:
            if share.by_host != (share.flavor in self.host_flavors):
                share.charge(LIVE, -plan.charged)
                share.sites = [self.site(share.flavor, site.domain) for site in share.sites]
                share.by_host = not share.by_host
                share.charge(LIVE, plan.charged)
        return 0

    cdef bint register(self, Kind kind, bint force) except -1:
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

    cdef Share share(self, int part, int flavor, Kind kind, dict domains):
        cdef Share share = new_share(part, flavor, kind, flavor in self.host_flavors, len(domains))
        self.register(kind, True)
        for domain, count in domains.items():
            share.counts[len(share.sites)] = count
            share.sites.append(self.site(flavor, domain))
        return share

    cdef int occupy(self, Plan plan, int times) except -1:
        plan.occupied += times
        if not plan.queued:
            plan.queued = True
            self.queue.append(plan)
            if len(self.queue) > MAX_QUEUED:
                self.flush()
        return 0

    cpdef int flush(self) except -1:
        """Bring sites and trees up to date with the occupied plans."""
        cdef Plan plan
        while self.queue:
            plan = <Plan>self.queue.pop()
            plan.queued = False
            if plan.occupied == plan.charged:
                continue
            if not plan.charged:
                self.bind(plan)
                self.charged.add(plan)
            elif not plan.occupied:
                self.charged.discard(plan)
            for share in plan.shares:
                (<Share>share).charge(LIVE, plan.occupied - plan.charged)
            plan.charged = plan.occupied
        return 0
