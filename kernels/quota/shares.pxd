# Dominant resource shares: of all resources, the largest fraction that a node borrows of what its parent could
# lend, in thousandths, divided by the node's weight.

from libc.stdint cimport INT64_MAX, int32_t, int64_t

from shunter._kernels.quota.tree cimport Account, Amount, TreeNode, DominantShare, least, lendable_to


cdef inline void compute_share(TreeNode* node) noexcept:
    cdef Account* account
    cdef Amount borrowed = 0
    cdef double lendable, ratio = 0
    cdef int32_t i
    node.share.borrowing = False
    for i in range(node.n_accounts if node.parent != NULL else 0):
        account = node.accounts[i]
        if account.usage > account.quota and account.configured:
            borrowed += account.usage - account.quota
        if borrowed > 0 and (i + 1 == node.n_accounts or node.accounts[i + 1].resource != account.resource):
            node.share.borrowing = True
            lendable = lendable_to(account)
            if lendable > 0:
                # Ties between shares decide evictions, so this must round as Kueue's arithmetic does.
                ratio = max(ratio, <double><int64_t>least(borrowed, INT64_MAX) * 1000.0 / lendable)
            borrowed = 0
    node.share.infinite = node.weight == 0 and ratio > 0
    node.share.value = ratio if node.weight == 0 else ratio / node.weight
    node.share_known, node.share_at = True, node.version[0]


cdef inline DominantShare share_of(TreeNode* node) noexcept:
    """O(1) until the node's usage changes, then O(accounts)."""
    if not node.share_known or node.share_at != node.version[0]:
        compute_share(node)
    return node.share


cdef inline int compare_shares(DominantShare a, DominantShare b) noexcept:
    if a.infinite != b.infinite:
        return a.infinite - b.infinite
    return (a.value > b.value) - (a.value < b.value)
