# The quota tree. Queues are its leaves and cohorts its inner nodes; both keep one account for each
# (flavor, resource) pair that occurs below them, and each account points at the same pair's account one level up.

from cpython.object cimport PyObject
from libc.stdint cimport INT64_MAX, int32_t, int64_t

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
    Account* parent
    TreeNode* node
    PyObject* resource  # interned name, compared by address
    PyObject* flavor    # name
    int64_t pair        # the same number in all accounts of one (flavor, resource)
    int32_t configured  # zero when only a running workload names the pair; else by its own quota, and by members
    int32_t users       # the members' accounts and the admissions that point at it
    Amount borrowing_limit
    Amount lending_limit
    double lendable     # to its members, of this resource in all flavors,
    int64_t lendable_at  # in this version of the tree
    Account* twin       # scratch for a fork


cdef struct TreeNode:
    TreeNode* parent
    TreeNode* root
    PyObject* owner     # the QuotaNode that this is part of
    Account** accounts  # (n_accounts,), those of one resource next to each other
    int32_t n_accounts
    int32_t height      # steps down to the deepest admitting queue; how far afield borrowing from here reaches
    int32_t seat        # scratch for the tournament, or -1
    double weight
    int64_t* version    # the QuotaTree's
    int64_t outdated    # of a root: what its tree adds to each node's generation
    DominantShare share  # cached while `share_known`,
    int64_t share_at     # for this version
    bint share_known
    bint surveyed
    bint is_queue
    bint admitting      # a queue that is not stopped and lacks no flavor
    # The victim search visits only members below which something runs.
    int64_t n_running
    TreeNode* first_busy
    TreeNode* next_busy
    TreeNode* previous_busy
    # Those of them that borrow, while `surveyed`; see preempt/totals.pxd.
    int64_t surveyed_at
    int32_t lowest
    DominantShare top_share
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
    cdef set cohorts             # among them
    cdef int64_t n_admitting     # queues among them
    cdef readonly dict limits    # (flavor, resource) -> (nominal, borrowing limit or None, lending limit or None)
    cdef readonly QuotaTree tree
    cdef dict positions          # (flavor, resource) -> address of the account
    cdef int64_t generation      # see `generation_of`
    cdef list sleepers           # of a root: the queues below it that have something parked
    cdef bint sleeping           # of a queue: it is among its root's sleepers
    cdef int64_t wakes           # wake-ups asked for and not yet applied
    cdef object team             # what a policy remembers of it, or None
    cdef object __weakref__

    cdef Account* account(self, str flavor, str resource) except NULL
    cdef Account* find(self, tuple pair) noexcept
    cdef int link_accounts(self, int sign) except -1
    cdef int link(self, Account* account) except -1
    cdef int move(self, QuotaNode parent) except -1
    cdef int enlist(self, int sign) except -1
    cdef int set_admitting(self, bint admitting) except -1
    cdef list free_unused(self, list pairs)


cdef class QuotaTree:
    cdef int64_t version  # grows with every change of configuration
    cdef dict pairs       # (flavor, resource) -> Account.pair, and the number of accounts that have it
    cdef int64_t next_number

    cdef int64_t number(self, tuple pair, int change) except -1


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


cdef inline Amount potential_of(Account* account) noexcept:
    """The most that the account could use if nothing else ran. O(depth)."""
    cdef Amount kept = 0, bound = account.ceiling
    while account.parent != NULL:
        kept += account.guaranteed
        account = account.parent
        bound = least(bound, kept + account.ceiling)
    return bound


cdef inline double lendable_to(Account* account) noexcept:
    """What its parent could lend of the account's resource, in all flavors. O(1) until the tree is configured."""
    cdef Account* lender = account.parent
    if lender == NULL:
        return 0
    cdef TreeNode* node = lender.node
    cdef Amount total = 0
    cdef int32_t i
    if lender.lendable_at != node.version[0]:
        while node != NULL:  # Each flavor counts in the lowest cohort that has it.
            for i in range(node.n_accounts):
                account = node.accounts[i]
                if account.resource == lender.resource:
                    total += potential_of(account) - (0 if account.parent == NULL else potential_of(account.parent))
            node = node.parent
        lender.lendable, lender.lendable_at = <int64_t>least(total, INT64_MAX), lender.node.version[0]
    return lender.lendable


cdef inline int64_t generation_of(QuotaNode node) noexcept:
    """Grows whenever flavor search progress may be out of date."""
    return node.generation + node.node.root.outdated


cdef inline void charge(Account* account, Amount amount) noexcept:
    """Add usage, or remove it with a negative amount. O(depth)."""
    cdef Amount passed_up
    while account != NULL and amount != 0:
        passed_up = positive(account.usage - account.guaranteed)
        account.usage += amount
        account.node.share_known = account.node.surveyed = False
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
