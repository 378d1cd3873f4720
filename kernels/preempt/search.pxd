# The search for a small set of running workloads whose eviction lets a head in. A scheduler is given one at
# configuration. A subclass supplies `search` and `judge`; this class has what all of them share.

from libc.stdint cimport int32_t

from shunter._kernels.base.rules cimport Rules
from shunter._kernels.preempt.eligibility cimport Preemptor
from shunter._kernels.quota.tree cimport Account, Amount, Charges, TreeNode
from shunter._kernels.state.attempts cimport Attempt, Cause, Victims
from shunter._kernels.state.running cimport Holding
from shunter._kernels.state.trial cimport Trial


cdef class VictimSearch


cdef class Refiner:
    # A policy's say in who goes. Given a search that has succeeded, it may hide workloads and `search_again`.
    cdef bint refine(self, VictimSearch search, int32_t mark) except -1
    cdef bint protects(self, Holding* holding) except -1


cdef class VictimSearch:
    cdef Rules rules
    cdef bint by_shares       # shares, rather than nominal quotas and `may_borrow`, say who gives
    cdef public Refiner refiner  # or None
    cdef public Refiner clearing  # is given the searches for nodes that have failed; or None
    cdef public Refiner patience  # has the last word on those that have succeeded; or None
    # The question, which the caller fills in, with `preemptor.contested`.
    cdef Charges wanted       # what must become available
    cdef Preemptor preemptor
    # The answer.
    cdef Victims victims

    cdef Attempt attempt
    cdef Trial trial
    cdef bint with_nodes
    cdef bint wanted_is_charged
    cdef bint surveyed           # the cohorts above the head, before the trial began
    cdef int32_t before_victims  # the trial's mark

    # What a subclass supplies.
    cdef bint search(self) except -1
    cdef int judge(self, Holding* holding, TreeNode* queue, TreeNode* fork) except -1

    cdef bint find(self, Attempt attempt, bint with_nodes) except -1
    cdef tuple protection(self, Attempt attempt, Holding* holding, TreeNode* queue)

    cdef void begin(self, Attempt attempt, bint with_nodes) noexcept
    cdef void reset(self, int32_t mark) noexcept
    cdef bint thorough_search(self) except -1
    cdef bint refined_search(self) except -1
    cdef bint search_again(self, int32_t mark) except -1
    cdef void survey_cohorts(self) noexcept
    cdef Amount evictable_at_home(self, Account* account) noexcept
    cdef bint limit_rematch(self, int32_t mark) except -1
    cdef bint fits(self, bint may_borrow) except -1
    cdef bint take(self, Holding* holding, TreeNode* queue, Cause cause, bint may_borrow) except -1
    cdef int spare_needless(self, bint may_borrow) except -1
    cdef int start_over(self) except -1
