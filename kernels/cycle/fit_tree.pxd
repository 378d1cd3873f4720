# A treap of amounts that finds, among those up to a limit, the one whose turn comes first. O(log n) throughout.

from libc.stdint cimport int64_t, uint32_t, uint64_t

from shunter._kernels.base.heap cimport Entry
from shunter._kernels.quota.tree cimport Amount
from shunter._kernels.state.order cimport key_precedes


cdef struct Fit:
    # These three must not change while it is in a tree.
    Amount amount
    int64_t standing  # turns go by this, and then by the key
    Entry key
    void* owner
    uint32_t lot
    Fit* left
    Fit* right
    Fit* first        # in its subtree


cdef inline Fit* earlier(Fit* a, Fit* b) noexcept:
    if a == NULL or b == NULL:
        return b if a == NULL else a
    if a.standing != b.standing:
        return a if a.standing < b.standing else b
    return a if key_precedes(a.key, b.key) else b


cdef inline bint goes_left(Fit* fit, Fit* of) noexcept:
    return fit.amount < of.amount if fit.amount != of.amount else fit < of


cdef inline Fit* summed(Fit* fit) noexcept:
    fit.first = earlier(fit, earlier(fit.left.first if fit.left else NULL, fit.right.first if fit.right else NULL))
    return fit


cdef inline Fit* with_fit(Fit* root, Fit* fit) noexcept:
    """Returns the new root."""
    cdef Fit* child
    if root == NULL:
        fit.left = fit.right = NULL
        fit.lot = <uint32_t>((<uint64_t>fit.key.minor * 0x9E3779B97F4A7C15ULL >> 32) * 0xD6E8FEB86659FD93ULL >> 32)
        return summed(fit)
    if goes_left(fit, root):
        child = root.left = with_fit(root.left, fit)
        if child.lot > root.lot:
            root.left = child.right
            child.right = summed(root)
            return summed(child)
    else:
        child = root.right = with_fit(root.right, fit)
        if child.lot > root.lot:
            root.right = child.left
            child.left = summed(root)
            return summed(child)
    return summed(root)


cdef inline Fit* merged(Fit* left, Fit* right) noexcept:
    if left == NULL or right == NULL:
        return right if left == NULL else left
    if left.lot > right.lot:
        left.right = merged(left.right, right)
        return summed(left)
    right.left = merged(left, right.left)
    return summed(right)


cdef inline Fit* without_fit(Fit* root, Fit* fit) noexcept:
    """Returns the new root."""
    if root == fit:
        return merged(fit.left, fit.right)
    if goes_left(fit, root):
        root.left = without_fit(root.left, fit)
    else:
        root.right = without_fit(root.right, fit)
    return summed(root)


cdef inline Fit* first_up_to(Fit* root, Amount limit) noexcept:
    cdef Fit* first = NULL
    while root != NULL:
        if root.amount > limit:
            root = root.left
        else:
            first = earlier(earlier(first, root), root.left.first if root.left else NULL)
            root = root.right
    return first


cdef inline Amount least_amount(Fit* root) noexcept:
    while root.left != NULL:
        root = root.left
    return root.amount
