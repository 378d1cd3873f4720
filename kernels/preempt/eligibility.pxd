# Who may be evicted for whom, and if not, why. The searches and `explain` both ask here.

from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t

from shunter._kernels.quota.shares cimport share_of
from shunter._kernels.quota.tree cimport Account, Charges, TreeNode
from shunter._kernels.state.order cimport Arrival, is_older
from shunter._kernels.state.queues cimport ANYBODY, LOWER_OR_NEWER, NOBODY, Queue, QueuePolicy, Reach
from shunter._kernels.state.running cimport Holding, RunningSet, running_first


cdef enum Protection:
    # In the order of PROTECTIONS in search.pyx.
    EVICTABLE
    FREES_NOTHING          # that is contested
    OTHER_TREE
    QUEUE_INACTIVE
    WITHIN_QUOTA           # its queue, or a cohort between that and the preemptor's, borrows nothing contested
    NEVER_IN_QUEUE
    NEVER_IN_COHORT
    PRIORITY_NOT_LOWER
    NOT_NEWER
    # Where the preemptor would borrow too:
    NEVER_AS_BORROWER
    NOT_LOWER_AS_BORROWER
    ABOVE_THRESHOLD
    FAIR_SHARE             # its side would not be left with the higher share
    MIN_RUNTIME            # a policy's


cdef struct Preemptor:
    TreeNode* home
    QueuePolicy policy
    int64_t priority
    Arrival arrival
    Charges contested  # the accounts in which victims have to free something; amounts are unused
    bint for_nodes     # instead, it is enough that they free nodes, and in another queue something borrowed


cdef struct Terms:
    # What a preemptor may take from one queue.
    int64_t up_to      # the highest priority
    bint newer_only    # at that priority
    Protection beyond  # why it may not take a higher one
    bint by_priority   # the queue's eviction order is by priority, rather than by usage first


cdef inline Terms terms_by_policy(QueuePolicy* policy, int64_t priority, bint own, bint as_borrower) noexcept:
    """For its `own` queue, or any other. `as_borrower` says that it would take from another in order to borrow."""
    cdef Reach reach = policy.within_queue if own else policy.within_cohort
    if reach == NOBODY:
        return Terms(INT64_MIN, False, NEVER_IN_QUEUE if own else NEVER_IN_COHORT, True)
    if as_borrower:
        if not policy.may_borrow:
            return Terms(INT64_MIN, False, NEVER_AS_BORROWER, True)
        if policy.borrow_threshold < priority - 1:
            return Terms(policy.borrow_threshold, False, ABOVE_THRESHOLD, True)
        return Terms(priority - 1, False, NOT_LOWER_AS_BORROWER, True)
    if reach == ANYBODY:
        return Terms(INT64_MAX, False, EVICTABLE, True)
    return Terms(priority - (reach != LOWER_OR_NEWER), reach == LOWER_OR_NEWER, PRIORITY_NOT_LOWER, True)


cdef inline Terms terms_for(Preemptor* preemptor, TreeNode* queue, bint as_borrower) noexcept:
    cdef Terms terms = terms_by_policy(&preemptor.policy, preemptor.priority, queue == preemptor.home, as_borrower)
    terms.by_priority = not (<Queue>queue.owner).usage_based
    return terms if queue.admitting or terms.up_to == INT64_MIN else Terms(INT64_MIN, False, QUEUE_INACTIVE, True)


cdef inline Protection protection_of(Preemptor* preemptor, Holding* holding, Terms terms) noexcept:
    """Whether a workload may go, given that its queue may give: see `first_within_quota`."""
    cdef int32_t i
    if holding.priority > terms.up_to:
        return terms.beyond
    if terms.newer_only and holding.priority == terms.up_to and not is_older(&preemptor.arrival, &holding.arrival):
        return NOT_NEWER
    if preemptor.for_nodes:
        return EVICTABLE if frees_nodes(preemptor, holding) else FREES_NOTHING
    for i in range(0 if holding.absent or holding.hidden else holding.n_charges):
        if is_contested(preemptor, holding.charges[i].account):
            return EVICTABLE
    return FREES_NOTHING


cdef inline bint frees_nodes(Preemptor* preemptor, Holding* holding) noexcept:
    cdef Account* account
    cdef int32_t i
    for i in range(0 if holding.absent or holding.hidden else holding.n_charges):
        account = holding.charges[i].account
        if holding.layout != NULL or is_contested(preemptor, account):
            if account.node == preemptor.home or (holding.charges[i].amount and account.usage > account.quota):
                return True
    return False


cdef inline TreeNode* first_within_quota(
    Preemptor* preemptor, TreeNode* queue, TreeNode* fork, bint by_shares
) noexcept:
    """The node from `queue` up to below `fork` that doesn't borrow, so that the queue may not give; or NULL.

    Under fair sharing it is enough that a cohort borrows anything.
    """
    cdef TreeNode* node = queue
    while node != fork:
        if not (share_of(node).borrowing if by_shares and node != queue else borrows_contested(preemptor, node)):
            return node
        node = node.parent
    return NULL


cdef inline bint is_contested(Preemptor* preemptor, Account* account) noexcept:
    cdef int32_t i
    for i in range(preemptor.contested.size):
        if preemptor.contested.items[i].account.pair == account.pair:
            return True
    return False


cdef inline bint borrows_contested(Preemptor* preemptor, TreeNode* node) noexcept:
    cdef int32_t i
    for i in range(node.n_accounts):
        if node.accounts[i].usage > node.accounts[i].quota:
            if is_contested(preemptor, node.accounts[i]) or (preemptor.for_nodes and node != preemptor.home):
                return True
    return False


cdef inline Holding* next_candidate(Preemptor* preemptor, Holding* holding, Terms terms) noexcept:
    """The first that may go from `holding` on, in eviction order, or NULL."""
    while holding != NULL and protection_of(preemptor, holding, terms) != EVICTABLE:
        if holding.priority > terms.up_to and terms.by_priority and not holding.stopping:
            return NULL  # Priorities only rise from here.
        holding = holding.next
    return holding


cdef inline Holding* first_candidate(Preemptor* preemptor, TreeNode* queue, Terms terms) noexcept:
    cdef RunningSet* running = &(<Queue>queue.owner).running
    cdef Holding* first = NULL if running.lowest > terms.up_to else running_first(running)
    if first != NULL and terms.by_priority and not first.stopping:
        running.lowest = first.priority
    return next_candidate(preemptor, first, terms)
