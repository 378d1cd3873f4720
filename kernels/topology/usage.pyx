"""Layouts, and the usage that they add up to; see usage.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int32_t, int64_t

from shunter._kernels.base.placer cimport Layout
from shunter._kernels.topology.gang cimport PodKind
from shunter._kernels.topology.tree cimport LIVE, Leaf, Site, Tenancy, int128

from itertools import cycle
from weakref import WeakValueDictionary

from shunter.model.devices import WHOLE, PlacedPod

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
        self.move_out()
        PyMem_Free(self.counts)

    cdef int size(self) noexcept:
        cdef int index, pods = 0
        for index in range(len(self.sites)):
            pods += self.counts[index]
        return pods

    cdef list devices_by_site(self):
        """`devices`, cut into one piece for each site."""
        cdef Py_ssize_t index, start = 0, width = len(self.kind.slots)
        cdef list pieces = []
        for index in range(len(self.sites)):
            pieces.append(self.devices[start : start + self.counts[index] * width])
            start += self.counts[index] * width
        return pieces

    def pod_devices(self):
        """{resource: indices} for each pod, in the sites' order."""
        cdef list pods = [{} for _ in range(self.size())]
        cdef tuple slots = self.kind.slots
        for at, device in enumerate(self.devices or ()):
            pod, resource = pods[at // len(slots)], slots[at % len(slots)]
            pod[resource] = (*pod.get(resource, ()), device)
        return pods

    cdef int charge_devices(self, int plane, int64_t times, bint in_trees) except -1:
        cdef const unsigned char* devices = self.devices
        cdef Py_ssize_t slot, index, pod, row, width = len(self.kind.slots)
        cdef int64_t each
        cdef list rows
        cdef Site site
        cdef Leaf leaf
        for slot, resource in enumerate(self.kind.slots):
            rows, each = self.kind.device_rows[resource], min(self.kind.devices[resource], WHOLE)
            pod = 0
            for index, site in enumerate(self.sites):
                for _ in range(self.counts[index]):
                    row = rows[devices[pod * width + slot]]
                    pod += 1
                    if site.n_resources <= row:
                        site.widen(row + 1)
                    site.used[2 * row + plane] += each * times
                    leaf = site.leaves if in_trees else None
                    while leaf is not None:
                        if leaf.position >= 0 and row < leaf.tree.n_resources:
                            leaf.tree.set_free(plane, row, leaf)
                        leaf = leaf.next
        return 0

    cdef int move_in(self, void* layout) except -1:
        """Enter the layout in its sites' lists of tenants."""
        cdef Tenancy* tenancy = <Tenancy*>PyMem_Malloc(len(self.sites) * sizeof(Tenancy))
        cdef Site site
        if tenancy == NULL:
            raise MemoryError
        self.tenancies = tenancy
        for site in self.sites:
            tenancy[0] = Tenancy(site.tenants, &site.tenants, layout)
            if tenancy.next != NULL:
                tenancy.next.link = &tenancy.next
            site.tenants = tenancy
            tenancy += 1
        return 0

    cdef void move_out(self) noexcept:
        cdef Tenancy* tenancy
        cdef Py_ssize_t index
        if self.tenancies != NULL:
            for index in range(len(self.sites)):
                tenancy = &self.tenancies[index]
                tenancy.link[0] = tenancy.next
                if tenancy.next != NULL:
                    tenancy.next.link = tenancy.link
            PyMem_Free(self.tenancies)
            self.tenancies = NULL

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
        if self.devices is not None:
            self.charge_devices(plane, times, False)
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
        return 0 if self.devices is None else self.charge_devices(plane, 0, True)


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

    def devices(self, int set_index):
        """{resource: each pod's indices}, with a pod set's pods in the order of `domains`."""
        placed = self.placed_set(set_index)
        if placed is None or placed.devices is None:
            return {}
        pods = placed.pod_devices()
        return {name: tuple([pod[name] for pod in pods]) for name in placed.kind.devices if pods}

    def assignment(self, pod_sets):
        """{pod set: {host, or level values joined with "/": pods}}."""
        cdef PlacedSet placed
        cdef Site site
        cdef dict hosts, assignment = {}
        for set_index, pod_set in enumerate(pod_sets):
            hosts = assignment[pod_set.name] = {}
            if (placed := self.placed_set(set_index)) is not None:
                for index, site in enumerate(placed.sites):
                    hosts["/".join(site.domain)] = placed.counts[index]
        return assignment

    def pods(self, pod_sets):
        """A PlacedPod for each pod that has a host."""
        cdef PlacedSet placed
        pods = []
        for set_index, pod_set in enumerate(pod_sets):
            placed = self.placed_set(set_index)
            if placed is not None and placed.by_host:
                hosts = ["/".join(domain) for domain, count in placed.domains().items() for _ in range(count)]
                pods += [PlacedPod(pod_set.name, *each) for each in zip(hosts, placed.pod_devices())]
        return pods

    def uses_device(self, str host, str resource, int device):
        cdef PlacedSet placed
        for placed in self.sets:
            for site, devices in zip(placed.sites, () if placed.devices is None else placed.devices_by_site()):
                if site.domain == (host,) and (resource, device) in zip(cycle(placed.kind.slots), devices):
                    return True
        return False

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
    def __cinit__(self, tuple devices):
        self.resources, self.rows, self.offered = [], {}, {}
        self.device_rows = {resource: [] for resource in devices}
        self.sites, self.host_flavors = WeakValueDictionary(), set()
        self.queue, self.charged = [], set()

    def site(self, int flavor, tuple domain):
        key = domain[0] if len(domain) == 1 and flavor in self.host_flavors else (flavor, domain)
        site = self.sites.get(key)
        if site is None:
            site = self.sites[key] = Site(domain)
        return site

    def layouts_on(self, str host):
        """The occupied layouts with pods on a host, in no set order. O(those)."""
        self.flush()
        cdef Site site = self.sites.get(host)
        cdef Tenancy* tenancy = NULL if site is None else site.tenants
        layouts = {}
        while tenancy != NULL:
            layouts[<object>tenancy.layout] = None
            tenancy = tenancy.next
        return list(layouts)

    cpdef int number_devices(self, str resource, int count) except -1:
        """Give rows to a resource's first `count` devices."""
        cdef list rows = self.device_rows[resource]
        while len(rows) < count:
            self.rows[resource, len(rows)] = len(self.resources)
            self.resources.append((resource, len(rows)))
            rows.append(len(self.resources) - 1)
        return 0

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
                placed.move_out()
                placed.sites = untracked([self.site(placed.flavor, site.domain) for site in placed.sites])
                placed.by_host = not placed.by_host
                placed.charge(LIVE, layout.charged)
                if layout.charged:
                    placed.move_in(<void*>layout)
        return 0

    cdef bint give_rows(self, dict amounts, bint force) except -1:
        """Give the resources rows. Unless forced, refuse if no node has one, so that typos take no memory."""
        for name in amounts:
            if not (force or name in self.offered):
                return False
        for name in amounts:
            if name not in self.rows:
                self.rows[name] = len(self.resources)
                self.resources.append(name)
        return True

    cdef bint register(self, PodKind kind, bint force) except -1:
        cdef int entry
        if kind.demand != NULL:
            return True
        if not self.give_rows(kind.amounts, force):
            return False
        kind.device_rows = self.device_rows
        kind.demand = <int64_t*>PyMem_Malloc(2 * len(kind.amounts) * sizeof(int64_t))
        if kind.demand == NULL:
            raise MemoryError
        for entry, name in enumerate(kind.amounts):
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
                for placed in layout.sets:
                    (<PlacedSet>placed).move_in(<void*>layout)
            elif not layout.occupied:
                self.charged.discard(layout)
                for placed in layout.sets:
                    (<PlacedSet>placed).move_out()
            for placed in layout.sets:
                (<PlacedSet>placed).charge(LIVE, layout.occupied - layout.charged)
            layout.charged = layout.occupied
        return 0
