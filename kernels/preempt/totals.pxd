# Summaries that tell without a search that it would be hopeless.

from libc.stdint cimport INT32_MAX, int32_t, int64_t

from shunter._kernels.quota.shares cimport compare_shares, share_of
from shunter._kernels.quota.tree cimport Account, Amount, DominantShare, TreeNode
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.running cimport RunningSet, running_first


cdef inline Amount held_up_to(TreeNode* queue, Account* like, int64_t priority) noexcept:
    """What a queue's workloads up to a priority hold of an account's flavor and resource. O(their priorities)."""
    cdef RunningSet* running = &(<Queue>queue.owner).running
    cdef Amount total = 0
    cdef int32_t i
    if running.lowest > priority or running_first(running) == NULL:
        return 0
    if running.totals_lost:
        return (<Amount>1) << 100
    for i in range(running.n_totals):
        if running.totals[i].priority > priority:
            break
        if running.totals[i].pair == like.pair:
            total += running.totals[i].amount
    return total


cdef inline bint borrows(TreeNode* node) noexcept:
    cdef int32_t i
    for i in range(node.n_accounts):
        if node.accounts[i].usage > node.accounts[i].quota:
            return True
    return False


cdef inline void survey(TreeNode* cohort, bint with_shares) noexcept:
    """List the members that borrow, with their lowest priority and highest share. O(1) until the cohort changes.

    A member can't start or stop borrowing without the cohort's usage changing, as its quota covers its guarantee.
    """
    if cohort.surveyed and cohort.surveyed_at == cohort.version[0]:
        return
    cdef TreeNode* member = cohort.first_busy
    cohort.first_borrower, cohort.lowest, cohort.top_share = NULL, INT32_MAX, DominantShare(0, False, False)
    while member != NULL:
        if borrows(member):
            member.next_borrower, cohort.first_borrower = cohort.first_borrower, member
            if not member.is_queue:
                survey(member, with_shares)
            cohort.lowest = min(
                cohort.lowest, (<Queue>member.owner).running.lowest if member.is_queue else member.lowest
            )
            if with_shares and compare_shares(share_of(member), cohort.top_share) > 0:
                cohort.top_share = member.share
        member = member.next_busy
    cohort.surveyed, cohort.surveyed_at = True, cohort.version[0]
