"""Compiled ClusterQueues and flavors; see queues.pxd."""

from cpython.mem cimport PyMem_Free, PyMem_Realloc

import sys

from shunter._kernels.base.heap cimport heap_free

# Those of Kueue's admission_wait_time_seconds histogram.
WAIT_BOUNDS = (1.0, *[2.5 * 2**power for power in range(N_WAIT_BUCKETS - 2)], float("inf"))
cdef double[N_WAIT_BUCKETS] wait_bounds = WAIT_BOUNDS


cdef class Flavor:
    """Immutable: a changed ResourceFlavor is compiled anew."""

    def __cinit__(self, str name not None, bint tainted, int32_t placer_id, judge):
        self.name = name
        self.tainted = tainted
        self.placer_id = placer_id
        self.judge = judge


cdef int make_tables(Queue queue, list groups) except -1:
    cdef Py_ssize_t n_covers = 0, n_cells = 0, n_choices = 0
    for resources, flavors in groups:
        n_covers += len(resources)
        n_cells += len(resources) * len(flavors)
        n_choices += len(flavors)
    cdef void* block = PyMem_Realloc(
        queue.groups,
        len(groups) * sizeof(FlavorTable) + n_covers * sizeof(Cover) + (n_cells + n_choices) * sizeof(void*)
    )
    if block == NULL:
        raise MemoryError()
    queue.groups = <FlavorTable*>block
    queue.covers = <Cover*>(queue.groups + len(groups))
    queue.grid = <Account**>(queue.covers + n_covers)
    queue.choices = <PyObject**>(queue.grid + n_cells)
    return 0


cdef class Queue(QuotaNode):
    def __cinit__(self, *arguments):
        self.node.is_queue = True
        self.flavors = []
        self.parked_classes = []
        self.delayed = set()
        self.newest_class = self.sticky = self.search_began = -1
        self.evicted_total = {}
        self.preemptions_total = {}

    def __dealloc__(self):
        PyMem_Free(self.groups)
        heap_free(&self.contenders)

    def configure(self, QueuePolicy policy, list groups not None, bint exists, bint admitting, bint draining):
        """`groups` has the (resources, Flavors) of each resource group."""
        cdef int32_t n_accounts = 0, index, column
        cdef Flavor flavor
        self.node.admitting = False
        self.n_covers = 0
        self.flavors = []
        self.resources = []
        make_tables(self, groups)
        for index, (resources, flavors) in enumerate(groups):
            self.groups[index] = FlavorTable(len(self.flavors), len(flavors), n_accounts, len(resources))
            for column, resource in enumerate(resources):
                self.resources.append(sys.intern(resource))
                self.covers[self.n_covers] = Cover(<PyObject*>self.resources[self.n_covers], index, column)
                self.n_covers += 1
            for flavor in flavors:
                self.choices[len(self.flavors)] = <PyObject*>flavor
                self.flavors.append(flavor)
                for resource in resources:
                    self.grid[n_accounts] = self.account(flavor.name, resource)
                    n_accounts += 1
        self.topology_only = all([flavor.placer_id >= 0 for flavor in self.flavors])
        self.policy = policy
        self.exists, self.draining = exists, draining
        self.node.admitting = admitting
        self.tree.changed.append(self)

    def reset_totals(self):
        self.admitted_total, self.wait_total, self.waits = 0, 0, [0] * N_WAIT_BUCKETS
        self.evicted_total.clear()
        self.preemptions_total.clear()

    @property
    def admitting(self):
        return self.node.admitting

    @property
    def n_holding(self):
        return self.node.n_running

    @property
    def waits(self):
        """Admissions in each bucket of WAIT_BOUNDS."""
        return self.wait_counts

    @waits.setter
    def waits(self, counts):
        self.wait_counts = counts

    cdef void count_admission(self, double wait, int change) noexcept:
        cdef int bucket = 0
        while wait > wait_bounds[bucket]:
            bucket += 1
        self.wait_counts[bucket] += change
        self.wait_total += change * wait
        self.admitted_total += change
