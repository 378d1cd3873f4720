# Gentle eviction. Kueue's search stays the judge of who may go, but is shown only the cheapest workloads that suffice,
# and none that has yet to run for the minimum time.

from libc.stdint cimport int32_t

from shunter._kernels.policy.tracker cimport Tracker
from shunter._kernels.preempt.search cimport Refiner, VictimSearch
from shunter._kernels.quota.tree cimport TreeNode
from shunter._kernels.state.running cimport Holding


cdef enum Preference:
    # Candidates are shown in this order, and then by priority and by loss.
    LIKE_THE_VICTIMS  # of a queue that Kueue would take from just as soon
    OTHER_QUEUE
    OWN_QUEUE
    TOO_YOUNG


cdef struct Candidate:
    Holding* holding
    Preference preference
    double loss  # of work, over the part of what is lacking that it frees


cdef class GentleVictims(Refiner):
    cdef Tracker tracker
    cdef Candidate* candidates
    cdef int32_t n_candidates
    cdef int32_t capacity
    cdef dict thwarted  # head -> when the first of the workloads that it could not evict is old enough

    cdef double protected_until(self, Holding* holding) noexcept
    cdef bint could_do_better(self, VictimSearch search) except -1
    cdef int gather(self, VictimSearch search, TreeNode* node, set givers) except -1
    cdef double loss_of(self, VictimSearch search, Holding* holding) except -1
    cdef bint search_among(self, VictimSearch search, int32_t mark, int32_t n_shown) except -1
    cdef bint search_cheapest(self, VictimSearch search, int32_t mark, int32_t n_old) except -1
