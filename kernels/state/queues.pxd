# A ClusterQueue as the cycle sees it: a leaf of the quota tree with policies, waiting and running workloads.

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t

from shunter._kernels.base.heap cimport Heap
from shunter._kernels.quota.tree cimport Account, QuotaNode, TreeNode, count_running
from shunter._kernels.state.running cimport Holding, RunningSet, running_add, running_remove


cpdef enum Strategy:
    BEST_EFFORT
    STRICT
    BACKFILL


cpdef enum Reach:
    # Whom a preemption policy allows as victims.
    NOBODY
    LOWER
    LOWER_OR_NEWER
    ANYBODY


cdef enum:
    N_WAIT_BUCKETS = 17


cdef struct Waits:
    int64_t count
    double seconds
    int64_t buckets[N_WAIT_BUCKETS]


cdef struct QueuePolicy:
    Strategy strategy
    Reach within_queue
    Reach within_cohort
    bint may_borrow          # while preempting in the cohort
    int64_t borrow_threshold  # the highest priority that may be evicted then
    bint stop_at_borrowing   # the flavor search ends at a flavor that borrows
    bint stop_at_preemption
    bint avoid_borrowing     # rather preempt than borrow


cdef struct FlavorTable:
    # Resources that come from one flavor together.
    int32_t first_flavor   # index into Queue.choices
    int32_t n_flavors
    int32_t first_account  # index into Queue.grid of a table (n_flavors, n_resources)
    int32_t n_resources


cdef struct Cover:
    PyObject* resource  # interned name
    int32_t group
    int32_t column


cdef class Flavor:
    cdef readonly str name
    cdef readonly int32_t placer_id  # -1 without a topology
    cdef bint tainted
    cdef dict labels                 # that its nodes have
    cdef object judge                # pod sets -> Shape.verdicts


cdef class Queue(QuotaNode):
    cdef QueuePolicy policy
    cdef FlavorTable* groups           # starts one block with the next three, which a flavor search reads together
    cdef Cover* covers
    cdef Account** grid
    cdef PyObject** choices      # the items of `flavors`
    cdef int32_t n_covers
    cdef list flavors
    cdef list resources          # owns Cover.resource
    cdef readonly bint exists    # it has been applied, and not removed
    cdef readonly bint stopped   # by its stop policy
    cdef readonly bint draining
    cdef readonly bint supervised   # its workloads have checks, must become ready, or count as usage
    cdef readonly bint usage_based
    cdef readonly dict checks       # name -> the flavors that need it (None: any), and whether those are all of them
    cdef frozenset provisioned      # names of the flavors on which pods are placed only after the checks
    cdef bint topology_only      # every flavor has a topology, so every pod set is placed

    # Waiting workloads; waiting.pyx keeps these.
    cdef Heap contenders         # the classes that have active workloads, by their first
    cdef list lanes              # if it is usage-based, its QueueBindings, which have the contenders instead
    cdef int32_t newest_class    # in the ClassTable, or -1
    cdef list parked_classes     # those that a wake-up has work for
    cdef readonly int64_t n_active
    cdef readonly int64_t n_parked
    cdef readonly set delayed    # slot numbers of those that wait for a time
    cdef int64_t n_wakeable      # parked, and not barred by namespace
    cdef int32_t sticky          # slot of the preemptor that stays at the head, or -1
    cdef bint listed             # among the queues that may have a head
    cdef int64_t search_began    # since Store.changes had this value, its head's flavor search has
    cdef int32_t search_steps    # moved this often,
    cdef int32_t search_starts   # and stood at the first flavor this often

    cdef RunningSet running
    cdef readonly int64_t n_stopping
    cdef readonly int64_t n_reserved

    cdef public Waits admission_waits
    # None until a workload has had to wait for checks. For those, "reservation" and "admission" have the waits from
    # entering the queue, and "checks" those between the two.
    cdef public dict late_waits
    cdef readonly dict evicted_total
    cdef readonly dict preemptions_total

    cdef int count_late(self, str what, double wait, int change) except -1


cdef void count_wait(Waits* waits, double wait, int change) noexcept


cdef inline Cover* cover_of(Queue queue, PyObject* resource) noexcept:
    cdef int32_t i
    for i in range(queue.n_covers):
        if queue.covers[i].resource == resource:
            return &queue.covers[i]
    return NULL


cdef inline void add_holder(Queue queue, Holding* holding) noexcept:
    running_add(&queue.running, holding)
    count_running(&queue.node, 1)
    cdef TreeNode* cohort = queue.node.parent
    while cohort != NULL:
        cohort.surveyed = False
        cohort = cohort.parent


cdef inline void remove_holder(Queue queue, Holding* holding) noexcept:
    running_remove(&queue.running, holding)
    count_running(&queue.node, -1)
