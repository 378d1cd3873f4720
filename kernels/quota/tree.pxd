# The quota tree. Queues are its leaves and cohorts its inner nodes; both keep one account for each
# (flavor, resource) pair that occurs below them, and each account points at the same pair's account one level up.

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t

from shunter._kernels.base.buffers cimport reserve


cdef extern from *:
    """
    typedef __int128 shunter_amount;
    """
    # Inputs saturate at 2**63 - 1. Their sums are kept exact, so that every trial change can be undone.
    ctypedef long long Amount "shunter_amount"


cdef struct DominantShare:
    # A weighted dominant resource share; see shares.pxd.
    double value    # unweighted when `infinite`
    bint infinite   # borrows at weight zero
    bint borrowing  # uses more than its quota of anything


cdef struct Account:
    # Invariant: a cohort's usage is the sum, over its members, of their usage beyond `guaranteed`.
    Amount usage
    Amount guaranteed  # the part of `quota` that a lending limit keeps from the parent
    Amount ceiling     # `quota` plus the borrowing limit
    Amount quota       # its own nominal quota plus what its members lend
    Amount potential   # the most that it could use if nothing else ran
    Account* parent
    TreeNode* node
    PyObject* resource  # interned name, compared by address
    PyObject* flavor    # name
    double lendable     # of this resource, in all flavors, from the parent
    int32_t pair        # the same number in all accounts of one (flavor, resource)
    bint configured     # false when only a running workload names the pair


cdef struct TreeNode:
    # Links and derived fields follow the configuration only at `QuotaTree.refresh`.
    TreeNode* parent
    TreeNode* root
    PyObject* owner     # the QuotaNode that this is part of
    Account** accounts  # (n_accounts,), those of one resource next to each other
    int32_t n_accounts
    int32_t height      # steps down to the deepest admitting queue; how far afield borrowing from here reaches
    int32_t rank        # by name among its siblings; the last tie-break
    int32_t seat        # scratch for the tournament, or -1
    double weight
    DominantShare share         # cached while `share_known`
    bint share_known
    bint borrowers_known
    bint is_queue
    bint admitting      # a queue that is not stopped and lacks no flavor
    # The victim search visits only members below which something runs.
    int64_t n_running
    TreeNode* first_busy
    TreeNode* next_busy
    TreeNode* previous_busy
    # Those of them that borrow; see `first_borrower`.
    TreeNode* first_borrower
    TreeNode* next_borrower


cdef struct Charge:
    Amount amount
    Account* account
    int32_t set_index  # index of the pod set, where charges are kept apart by pod set
    int32_t need  # index into the shape's needs, likewise; -1 if unknown


cdef struct Charges:
    # At most one charge an account.
    Charge* items
    int32_t size
    int32_t capacity


cdef class QuotaNode:
    cdef TreeNode node
    cdef int32_t accounts_capacity
    cdef readonly str name
    cdef readonly QuotaNode parent
    cdef readonly set members
    cdef readonly dict limits    # (flavor, resource) -> (nominal, borrowing limit or None, lending limit or None)
    cdef readonly QuotaTree tree
    cdef dict positions          # (flavor, resource) -> address of the account
    cdef readonly int64_t generation  # grows whenever flavor search progress may be out of date
    cdef list sleepers           # of a root: the queues below it that have something parked
    cdef bint sleeping           # of a queue: it is among its root's sleepers
    cdef int64_t wakes           # wake-ups asked for and not yet applied
    cdef object team             # what a policy remembers of it, or None
    cdef object __weakref__

    cdef Account* account(self, str flavor, str resource) except NULL
    cdef Account* find(self, tuple pair) noexcept
    cdef int sum_up(self, QuotaNode root) except -1
    cdef int take_in(self, QuotaNode member) except -1
    cdef int hand_down(self, dict potentials, dict lendable) except -1


cdef class QuotaTree:
    cdef list changed  # nodes whose tree must be recomputed; keeps them alive while stale links point at them
    cdef list outdated  # nodes whose tree's generations must grow
    cdef dict pairs    # (flavor, resource) -> Account.pair

    cpdef int refresh(self) except -1


cdef inline Amount positive(Amount amount) noexcept:
    return amount if amount > 0 else 0


cdef inline Amount least(Amount a, Amount b) noexcept:
    return a if a < b else b


cdef inline Amount unused_guarantee(Account* account) noexcept:
    return positive(account.guaranteed - account.usage)


cdef inline Amount available(Account* account) noexcept:
    """What the account could take now; negative where quota was withdrawn under running workloads. O(depth)."""
    cdef Amount kept = 0, room
    cdef Amount bound = account.ceiling - account.usage
    while account.parent != NULL:
        kept += unused_guarantee(account)
        account = account.parent
        room = kept + account.ceiling - account.usage
        if room < bound:
            bound = room
    return bound


cdef inline void charge(Account* account, Amount amount) noexcept:
    """Add usage, or remove it with a negative amount. O(depth)."""
    cdef Amount passed_up
    while account != NULL and amount != 0:
        passed_up = positive(account.usage - account.guaranteed)
        account.usage += amount
        account.node.share_known = account.node.borrowers_known = False
        amount = positive(account.usage - account.guaranteed) - passed_up
        account = account.parent


cdef inline void charge_all(Charge* charges, int32_t n_charges, int sign) noexcept:
    cdef int32_t i
    for i in range(n_charges):
        charge(charges[i].account, charges[i].amount if sign > 0 else -charges[i].amount)


cdef inline int32_t borrowing_height(Account* account, Amount amount, bint* below_root) noexcept:
    """The height of the lowest subtree whose own quota has room for `amount`, or else of the whole tree."""
    while True:
        below_root[0] = account.parent != NULL
        if account.usage + amount <= account.quota or account.parent == NULL:
            return account.node.height
        amount -= unused_guarantee(account)
        account = account.parent


cdef inline Amount amount_for(Charges* charges, Account* account) noexcept:
    cdef int32_t i
    for i in range(charges.size):
        if charges.items[i].account == account:
            return charges.items[i].amount
    return 0


cdef inline int add_charge(Charges* charges, Account* account, Amount amount) except -1:
    cdef int32_t i
    for i in range(charges.size):
        if charges.items[i].account == account:
            charges.items[i].amount += amount
            return 0
    reserve(&charges.items, &charges.capacity, charges.size + 1, sizeof(Charge))
    charges.items[charges.size].account = account
    charges.items[charges.size].amount = amount
    charges.size += 1
    return 0


cdef inline bint all_available(Charge* charges, int32_t n_charges) noexcept:
    cdef int32_t i
    for i in range(n_charges):
        if charges[i].amount > 0 and charges[i].amount > available(charges[i].account):
            return False
    return True


cdef inline TreeNode* lowest_common(TreeNode* a, TreeNode* b) noexcept:
    """The lowest node that has both in its subtree, or NULL. O(depth)."""
    cdef TreeNode* from_a = a
    cdef TreeNode* from_b = b
    while from_a != from_b:  # Each walks its own path and then the other's, so they meet.
        from_a = b if from_a == NULL else from_a.parent
        from_b = a if from_b == NULL else from_b.parent
    return from_a


cdef inline TreeNode* member_towards(TreeNode* cohort, TreeNode* node) noexcept:
    while node.parent != cohort:
        node = node.parent
    return node


cdef inline void link_busy(TreeNode* node) noexcept:
    node.previous_busy = NULL
    node.next_busy = node.parent.first_busy
    if node.next_busy != NULL:
        node.next_busy.previous_busy = node
    node.parent.first_busy = node


cdef inline void count_running(TreeNode* node, int change) noexcept:
    """Count one workload more or less in a queue. A cohort's `n_running` counts its busy members."""
    node.n_running += change
    while node.parent != NULL and node.n_running == (1 if change > 0 else 0):
        if change > 0:
            link_busy(node)
        else:
            if node.next_busy != NULL:
                node.next_busy.previous_busy = node.previous_busy
            if node.previous_busy != NULL:
                node.previous_busy.next_busy = node.next_busy
            else:
                node.parent.first_busy = node.next_busy
        node = node.parent
        node.n_running += change
        node.borrowers_known = False


cdef inline TreeNode* first_borrower(TreeNode* cohort) noexcept:
    """The list of the busy members that use more than their quota of anything. O(1) until the cohort's usage changes.

    A member can't start or stop borrowing without that, since its quota is at least what it is guaranteed.
    """
    cdef TreeNode* member = cohort.first_busy
    cdef int32_t i
    if not cohort.borrowers_known:
        cohort.first_borrower, cohort.borrowers_known = NULL, True
        while member != NULL:
            for i in range(member.n_accounts):
                if member.accounts[i].usage > member.accounts[i].quota:
                    member.next_borrower, cohort.first_borrower = cohort.first_borrower, member
                    break
            member = member.next_busy
    return cohort.first_borrower
