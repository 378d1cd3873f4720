# The search for a small set of running workloads whose eviction lets a head in. This class has what classical and
# fair preemption share: who is a candidate, trial removal, and putting back those that turn out not to be needed.

from libc.stdint cimport int32_t, int64_t

from shunter._kernels.attempts cimport Attempt, Cause, Victims
from shunter._kernels.placer cimport Placer
from shunter._kernels.queues cimport Policy, Queue, Reach
from shunter._kernels.quota cimport Account, Charges, Node
from shunter._kernels.rules cimport Rules
from shunter._kernels.running cimport Arrival, Holding, Roster, is_older, roster_first


cdef struct Filter:
    # Which priorities may be evicted.
    int64_t up_to
    bint newer_only  # at the priority `up_to`


cdef class VictimSearch:
    cdef Rules rules
    # The question, which the caller fills in.
    cdef Charges wanted     # what must become available
    cdef Charges contested  # the accounts in which victims have to free something; amounts are unused
    # The answer.
    cdef Victims victims

    cdef Attempt attempt
    cdef Placer placer      # None where the nodes don't matter
    cdef Node* home
    cdef Policy policy
    cdef int64_t priority
    cdef Arrival arrival
    cdef bint wanted_is_charged

    cdef bint find(self, Attempt attempt, bint with_nodes) except -1
    cdef bint search(self) except -1
    cdef bint limit_rematch(self) except -1
    cdef Filter filter_for(self, Reach reach) noexcept
    cdef bint fits(self, bint may_borrow) except -1
    cdef bint take(self, Holding* holding, Node* queue, Cause cause, bint may_borrow) except -1
    cdef int fill_back(self, bint may_borrow) except -1
    cdef int put_all_back(self) except -1


cdef inline bint is_contested(Charges* contested, Account* account) noexcept:
    cdef int32_t i
    for i in range(contested.size):
        if contested.items[i].account.pair == account.pair:
            return True
    return False


cdef inline bint borrows_contested(Charges* contested, Node* node) noexcept:
    cdef int32_t i
    for i in range(node.n_accounts):
        if node.accounts[i].usage > node.accounts[i].quota and is_contested(contested, node.accounts[i]):
            return True
    return False


cdef inline Holding* next_candidate(VictimSearch search, Holding* holding, Filter allowed) noexcept:
    """The first candidate from `holding` on, in eviction order, or NULL."""
    cdef int32_t i
    while holding != NULL:
        if holding.priority > allowed.up_to:
            if not holding.stopping:
                break
        elif not (holding.lifted or holding.hidden) and (
            holding.priority < allowed.up_to or not allowed.newer_only or is_older(&search.arrival, &holding.arrival)
        ):
            for i in range(holding.n_charges):
                if is_contested(&search.contested, holding.charges[i].account):
                    return holding
        holding = holding.next
    return NULL


cdef inline Holding* first_candidate(VictimSearch search, Node* queue, Filter allowed) noexcept:
    cdef Roster* roster = &(<Queue>queue.owner).roster
    return NULL if roster.lowest > allowed.up_to else next_candidate(search, roster_first(roster), allowed)
