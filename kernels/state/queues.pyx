"""Compiled ClusterQueues and flavors; see queues.pxd."""

from cpython.mem cimport PyMem_Free, PyMem_Realloc

import sys

from shunter._kernels.base.heap cimport heap_free

# Those of Kueue's admission_wait_time_seconds histogram.
WAIT_BOUNDS = (1.0, *[2.5 * 2**power for power in range(N_WAIT_BUCKETS - 2)], float("inf"))
cdef double[N_WAIT_BUCKETS] wait_bounds = WAIT_BOUNDS


cdef class Flavor:
    """Immutable: a changed ResourceFlavor is compiled anew."""

    def __cinit__(self, str name not None, dict labels not None, bint tainted, int32_t placer_id, judge):
        self.name = name
        self.labels = labels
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
        self.lanes = []
        self.checks = {}
        self.newest_class = self.sticky = self.search_began = -1
        self.evicted_total = {}
        self.preemptions_total = {}

    def __dealloc__(self):
        PyMem_Free(self.groups)
        PyMem_Free(self.running.totals)
        heap_free(&self.contenders)

    def configure(self, QueuePolicy policy, list groups not None, bint exists, bint complete, str stop_policy):
        """`groups` has the (resources, Flavors) of each resource group."""
        cdef int32_t n_accounts = 0, index, column
        cdef Flavor flavor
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
        self.exists, self.stopped, self.draining = exists, stop_policy != "None", stop_policy == "HoldAndDrain"
        self.set_admitting(complete and not self.stopped)

    def set_supervision(self, dict checks not None, frozenset provisioned not None, bint usage_based, bint always):
        self.checks, self.provisioned, self.usage_based = checks, provisioned or None, usage_based
        self.supervised = always or bool(checks)

    def reset_totals(self):
        self.admission_waits, self.late_waits = no_waits(), None
        self.team = None
        self.evicted_total.clear()
        self.preemptions_total.clear()

    @property
    def admitting(self):
        return self.node.admitting

    @property
    def n_holding(self):
        return self.node.n_running

    cdef int count_late(self, str what, double wait, int change) except -1:
        self.late_waits = self.late_waits or {}
        cdef Waits waits = self.late_waits.get(what) or no_waits()
        count_wait(&waits, wait, change)
        self.late_waits[what] = waits
        return 0


def no_waits():
    return {"count": 0, "seconds": 0.0, "buckets": [0] * N_WAIT_BUCKETS}


cdef void count_wait(Waits* waits, double wait, int change) noexcept:
    cdef int bucket = 0
    while wait > wait_bounds[bucket]:
        bucket += 1
    waits.buckets[bucket] += change
    waits.seconds += change * wait
    waits.count += change
