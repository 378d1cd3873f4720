"""See teams.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from shunter._kernels.base.buffers cimport reserve
from shunter._kernels.base.heap cimport heap_free
from shunter._kernels.quota.tree cimport Account, lendable_to, potential_of


cdef inline double as_double(Amount amount) noexcept:
    return <double><int64_t>amount if amount == <int64_t>amount else <double>amount  # The second calls a routine.


cdef inline double average_of(Tally* tally, double kept) noexcept:
    return tally.average * kept + as_double(tally.held) * (1 - kept)


cdef inline double share_of_resource(TreeNode* node, PyObject* resource, double amount) noexcept:
    """Of what the node's parent could lend, as in Kueue's shares, or else of what it has itself."""
    cdef Account* account
    cdef double capacity = 0
    cdef int32_t i
    for i in range(node.n_accounts):
        account = node.accounts[i]
        if account.resource == resource and account.configured:
            if lendable_to(account) > 0:
                return amount / lendable_to(account)
            capacity += as_double(potential_of(account))
    return amount / capacity if capacity > 0 else 0


cdef double size_of(Shape shape, TreeNode* queue) noexcept:
    """The largest share of any resource that a workload asks for."""
    cdef double amount, size = 0
    cdef int32_t i, j
    for i in range(shape.n_needs):
        amount = 0
        for j in range(i, shape.n_needs):
            if shape.needs[j].resource == shape.needs[i].resource:
                amount += <double>shape.needs[j].per_pod * shape.sets[shape.needs[j].set_index].count
        size = max(size, share_of_resource(queue, shape.needs[i].resource, amount))
    return size


cdef double size_held(Holding* holding, TreeNode* queue) noexcept:
    """The same for what one holds, which is less than it asked for if pods were dropped or are done."""
    cdef double amount, size = 0
    cdef int32_t i, j
    for i in range(holding.n_charges):
        amount = 0
        for j in range(i, holding.n_charges):
            if holding.charges[j].account.resource == holding.charges[i].account.resource:
                amount += as_double(holding.charges[j].amount)
        size = max(size, share_of_resource(queue, holding.charges[i].account.resource, amount))
    return size


@cython.final
@cython.no_gc
cdef class Team:
    def __cinit__(self):
        self.resources = []
        self.updated = Instant(-INFINITY, -INFINITY, 1)
        self.senior_left = -INFINITY

    def __dealloc__(self):
        PyMem_Free(self.tallies)
        PyMem_Free(self.run_times.alike)
        heap_free(&self.seniors)
        heap_free(&self.heads)

    cdef Tally* tally(self, PyObject* resource) except NULL:
        """Find or open one."""
        cdef int32_t i
        for i in range(self.n_tallies):
            if self.tallies[i].resource == resource:
                return &self.tallies[i]
        reserve(&self.tallies, &self.capacity, self.n_tallies + 1, sizeof(Tally))
        self.resources.append(<object>resource)
        self.tallies[self.n_tallies] = Tally(resource, 0, 0)
        self.n_tallies += 1
        return &self.tallies[self.n_tallies - 1]

    cdef void catch_up(self, Instant* now) noexcept:
        """Do this before changing what it holds. O(resources)."""
        cdef double kept = kept_between(&self.updated, now)
        cdef int32_t i
        for i in range(self.n_tallies):
            self.tallies[i].average = average_of(&self.tallies[i], kept)
        self.updated = now[0]

    cdef double usage(self, TreeNode* node, Instant* now, double present_weight) noexcept:
        """The largest share of any resource that it has held on average, plus some of what it holds now."""
        cdef double amount, usage = 0, kept = kept_between(&self.updated, now)
        cdef int32_t i
        for i in range(self.n_tallies):
            amount = average_of(&self.tallies[i], kept) + present_weight * as_double(self.tallies[i].held)
            usage = max(usage, share_of_resource(node, self.tallies[i].resource, amount))
        return usage
