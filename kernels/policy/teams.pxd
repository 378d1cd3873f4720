# A team is a queue or a cohort, as a policy remembers it.

from cpython.object cimport PyObject
from libc.math cimport floor, ldexp
from libc.stdint cimport int32_t

from shunter._kernels.base.heap cimport Heap
from shunter._kernels.policy.run_times cimport RunTimes
from shunter._kernels.quota.decay cimport retained
from shunter._kernels.quota.tree cimport Amount, QuotaNode, TreeNode
from shunter._kernels.state.running cimport Holding
from shunter._kernels.state.shapes cimport Shape
from shunter._kernels.state.workloads cimport Moment


cdef struct Instant:
    # A time with its decay since time zero, so that the decay between two takes one division.
    double time
    double halvings  # whole ones
    double kept      # over the rest of the time


cdef struct Tally:
    # One resource, in all flavors.
    PyObject* resource  # interned name, compared by address
    Amount held         # by all workloads in the team or below it
    double average      # of `held`, decayed, up to Team.updated


cdef class Team:
    cdef Tally* tallies
    cdef int32_t n_tallies
    cdef int32_t capacity
    cdef Instant updated
    cdef list resources       # owns Tally.resource

    # Of a queue.
    cdef RunTimes run_times
    cdef Heap seniors         # its waiting workloads in Kueue's order; the first is its senior
    cdef Moment busy_since    # it has had something waiting ever since
    cdef double senior_left   # when its senior last started
    cdef bint listed          # in Tracker.busy

    # Of a cohort, within a cycle; see order.pyx.
    cdef Heap heads
    cdef int32_t n_heads      # of a root: those in its tree that have yet to take their turn
    cdef int32_t n_starts     # of a root: how many more it may admit
    cdef double top_weight    # of its members that have a head
    cdef double granted       # the share that the cycle has given the team so far; of a queue too
    cdef bint seated

    cdef Tally* tally(self, PyObject* resource) except NULL
    cdef void catch_up(self, Instant* now) noexcept
    cdef double usage(self, TreeNode* node, Instant* now, double present_weight) noexcept


cdef double size_of(Shape shape, TreeNode* queue) noexcept
cdef double size_held(Holding* holding, TreeNode* queue) noexcept


cdef inline Team team_of(QuotaNode node):
    if node.team is None:
        node.team = Team.__new__(Team)
    return <Team>node.team


cdef inline Instant instant_at(double time, double half_life) noexcept:
    cdef double halvings = floor(time / half_life)
    return Instant(time, halvings, retained(time / half_life - halvings, 1))


cdef inline double kept_between(Instant* then, Instant* now) noexcept:
    if now.time <= then.time:
        return 1
    if not now.halvings - then.halvings < 1000:
        return 0
    if now.halvings == then.halvings:
        return now.kept / then.kept
    return ldexp(now.kept / then.kept, <int>(then.halvings - now.halvings))
