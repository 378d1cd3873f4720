"""Keeping the quota tree in step with its configuration; tree.pxd has the arithmetic.

A change to one node costs its accounts times its depth, however many members its cohorts have.
"""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport INT64_MAX, uintptr_t
from libc.string cimport memmove

import sys

from shunter._kernels.quota.shares cimport share_of

# Far above any sum of inputs, and far below overflow however many nodes add theirs.
cdef Amount UNLIMITED = (<Amount>1) << 90
cdef Amount NO_LIMIT = (<Amount>1) << 124


cdef Amount widen(object amount) except? -1:
    return NO_LIMIT if amount is None else UNLIMITED if amount == INT64_MAX else <Amount><int64_t>amount


cdef struct Contribution:
    # What an account adds to its parent's.
    Amount quota
    Amount usage
    int32_t configured


cdef inline Contribution contribution_of(Account* account) noexcept:
    return Contribution(
        account.quota - account.guaranteed, positive(account.usage - account.guaranteed), account.configured > 0
    )


cdef void derive(Account* account) noexcept:
    account.guaranteed = positive(account.quota - account.lending_limit)
    account.ceiling = account.quota if account.parent == NULL else account.quota + account.borrowing_limit
    account.node.share_known = account.node.surveyed = False


cdef void contribute(Account* account, int sign) noexcept:
    """Add an account to those above it, or take it out of them."""
    cdef Contribution before = Contribution(0, 0, 0), after = contribution_of(account), earlier
    if sign < 0:
        before, after = after, before
    while account.parent != NULL:
        account = account.parent
        earlier = contribution_of(account)
        account.quota += after.quota - before.quota
        account.usage += after.usage - before.usage
        account.configured += after.configured - before.configured
        derive(account)
        before, after = earlier, contribution_of(account)


cdef class QuotaNode:
    """A cohort, and the base of a queue."""

    def __cinit__(self, QuotaTree tree not None, str name not None):
        self.tree = tree
        self.name = name
        self.members = set()
        self.cohorts = set()
        self.limits = {}
        self.positions = {}
        self.sleepers = []
        self.node.owner = <PyObject*>self
        self.node.root = &self.node
        self.node.version = &tree.version
        self.node.weight = 1
        self.node.seat = -1

    def __dealloc__(self):
        cdef int32_t i
        for i in range(self.node.n_accounts):
            PyMem_Free(self.node.accounts[i])
        PyMem_Free(self.node.accounts)

    def set_quota(self, QuotaNode parent, dict limits not None, double weight):
        """Change the node's place and quota. The caller rules out cycles."""
        cdef Account* account
        cdef QuotaNode old_parent = self.parent
        for flavor, resource in limits:
            self.account(flavor, resource)
        self.tree.version += 1
        self.link_accounts(-1)
        if parent is not old_parent:
            self.move(parent)
        for pair in self.positions:
            account = self.find(pair)
            nominal, borrowing_limit, lending_limit = limits.get(pair, (0, None, None))
            account.quota += widen(nominal) - (widen(self.limits[pair][0]) if pair in self.limits else 0)
            account.configured += (pair in limits) - (pair in self.limits)
            account.borrowing_limit, account.lending_limit = widen(borrowing_limit), widen(lending_limit)
        self.limits, self.node.weight = limits, weight
        freed = self.free_unused(list(self.positions))
        self.link_accounts(1)
        if parent is not old_parent:
            freed += list(self.positions)
        while freed and old_parent is not None:
            freed, old_parent = old_parent.free_unused(freed), old_parent.parent

    cdef int link_accounts(self, int sign) except -1:
        """Add the node's accounts to its parent's, or take them out."""
        cdef Account* account
        cdef int32_t i
        for i in range(self.node.n_accounts):
            account = self.node.accounts[i]
            if sign > 0:
                self.link(account)
            contribute(account, sign)
            if sign < 0 and account.parent != NULL:
                account.parent.users -= 1
                account.parent = NULL
        return 0

    cdef int link(self, Account* account) except -1:
        if self.parent is not None:
            account.parent = self.parent.account(<str>account.flavor, <str>account.resource)
            account.parent.users += 1
        derive(account)
        return 0

    cdef int move(self, QuotaNode parent) except -1:
        """O(1) within a tree, else O(the subtree)."""
        cdef int64_t n_running = self.node.n_running
        self.enlist(-1)
        if n_running:
            self.node.n_running = 1
            count_running(&self.node, -1)
        self.parent, self.node.parent = parent, NULL if parent is None else &parent.node
        if n_running:
            count_running(&self.node, 1)
            self.node.n_running = n_running
        self.enlist(1)
        cdef TreeNode* root = &self.node if parent is None else parent.node.root
        if root != self.node.root:
            self.sleepers = []
            set_root(self, root, self.node.root.outdated - root.outdated)
        return 0

    cdef int enlist(self, int sign) except -1:
        """Join the parent's members, or leave them."""
        cdef QuotaNode cohort = self.parent
        if cohort is None:
            return 0
        cohort.members ^= {self}
        if not self.node.is_queue:
            cohort.cohorts ^= {self}
        cohort.n_admitting += sign * self.node.admitting
        cdef QuotaNode member
        cdef int32_t height
        while cohort is not None:
            height = max([member.node.height + 1 for member in cohort.cohorts], default=min(cohort.n_admitting, 1))
            if height == cohort.node.height:
                break
            cohort.node.height, cohort = height, cohort.parent
        return 0

    cdef int set_admitting(self, bint admitting) except -1:
        if admitting != self.node.admitting:
            self.enlist(-1)
            self.node.admitting = admitting
            self.enlist(1)
        self.tree.version += 1
        return 0

    def outdate_progress(self):
        """Make waiting workloads in this tree start their flavor search again."""
        self.node.root.outdated += 1

    cdef Account* find(self, tuple pair) noexcept:
        address = self.positions.get(pair)
        return NULL if address is None else <Account*><uintptr_t>address

    cdef Account* account(self, str flavor, str resource) except NULL:
        """Find or open an account. It keeps its address for as long as it is configured or has users."""
        cdef tuple pair = (flavor, sys.intern(resource))
        cdef Account* account = self.find(pair)
        if account != NULL:
            return account
        reserve(&self.node.accounts, &self.accounts_capacity, self.node.n_accounts + 1, sizeof(Account*))
        account = <Account*>PyMem_Calloc(1, sizeof(Account))
        if account == NULL:
            raise MemoryError()
        account.node, account.flavor, account.resource = &self.node, <PyObject*>pair[0], <PyObject*>pair[1]
        account.borrowing_limit = account.lending_limit = NO_LIMIT
        account.pair, account.lendable_at = self.tree.number(pair, 1), -1
        self.positions[pair] = <uintptr_t>account
        cdef Account** accounts = self.node.accounts
        cdef int32_t at = 0
        while at < self.node.n_accounts and accounts[at].resource != account.resource:
            at += 1
        memmove(accounts + at + 1, accounts + at, (self.node.n_accounts - at) * sizeof(Account*))
        accounts[at] = account
        self.node.n_accounts += 1
        self.link(account)
        return account

    cdef list free_unused(self, list pairs):
        """Close those of these accounts that nothing needs, and return their pairs."""
        cdef Account** accounts = self.node.accounts
        cdef Account* account
        cdef int32_t at
        cdef list freed = []
        for pair in pairs:
            account = self.find(pair)
            if account == NULL or account.configured or account.users:
                continue
            if account.parent != NULL:
                account.parent.users -= 1
            at = 0
            while accounts[at] != account:
                at += 1
            self.node.n_accounts -= 1
            memmove(accounts + at, accounts + at + 1, (self.node.n_accounts - at) * sizeof(Account*))
            PyMem_Free(account)
            del self.positions[pair]
            self.tree.number(pair, -1)
            freed.append(pair)
        return freed

    @property
    def is_queue(self):
        return self.node.is_queue

    @property
    def weight(self):
        return self.node.weight

    @property
    def share(self):
        cdef DominantShare share = share_of(&self.node)
        return float("inf") if share.infinite else share.value

    def balances(self):
        """Map each (flavor, resource) to its quota and its usage, where a cohort's is what members pass up."""
        cdef Account* account
        balances = {}
        for pair in self.positions:
            account = self.find(pair)
            if account.configured or account.usage:
                balances[pair] = (account.quota, account.usage)
        return balances

    def usage_below(self):
        """What all workloads in it or below it use, by (flavor, resource). O(the busy queues' accounts)."""
        cdef dict by_number = {}
        add_usage_below(&self.node, by_number)
        return {pair: by_number.get(self.find(pair).pair, 0) for pair in self.positions}

    def check_invariants(self):
        """Recompute this node's derived state from its members'. For tests."""
        cdef QuotaNode member
        cdef Account* account
        cdef Account* below
        cdef TreeNode* busy = self.node.first_busy
        cdef DominantShare cached = share_of(&self.node)
        self.tree.version += 1
        assert share_of(&self.node).value == cached.value, f"{self.name}: stale share"
        assert self.node.root == (&self.node if self.parent is None else self.parent.node.root), f"{self.name}: root"
        for pair in self.positions:
            account, usage, configured = self.find(pair), 0, int(pair in self.limits)
            quota = widen(self.limits[pair][0]) if configured else 0
            for member in self.members:
                below = member.find(pair)
                if below != NULL:
                    assert below.parent == account, f"{member.name} {pair}: not linked"
                    usage += positive(below.usage - below.guaranteed)
                    quota += below.quota - below.guaranteed
                    configured += below.configured > 0
            assert self.node.is_queue or usage == account.usage, f"{self.name} {pair}: members pass up {usage}"
            assert (quota, configured) == (account.quota, account.configured), f"{self.name} {pair}: quota"
        heights = [member.node.height + 1 for member in self.members if member.node.admitting or not member.is_queue]
        assert self.node.height == max(heights, default=0), f"{self.name}: height"
        listed = set()
        while busy != NULL:
            listed.add(<QuotaNode>busy.owner)
            busy = busy.next_busy
        assert listed == {member for member in self.members if member.node.n_running}, f"{self.name}: busy members"
        assert self.node.is_queue or len(listed) == self.node.n_running


cdef int set_root(QuotaNode node, TreeNode* root, int64_t outdated) except -1:
    """`outdated` keeps each generation what it was."""
    node.node.root = root
    node.generation += outdated
    if node.sleeping:
        (<QuotaNode>root.owner).sleepers.append(node)
    for member in node.members:
        set_root(member, root, outdated)
    return 0


cdef int add_usage_below(TreeNode* node, dict by_number) except -1:
    cdef TreeNode* member = node.first_busy
    cdef int32_t i
    while member != NULL:
        add_usage_below(member, by_number)
        member = member.next_busy
    for i in range(node.n_accounts if node.is_queue else 0):
        by_number[node.accounts[i].pair] = by_number.get(node.accounts[i].pair, 0) + <object>node.accounts[i].usage
    return 0


cdef class QuotaTree:
    """What the queues and cohorts of a scheduler share."""

    def __cinit__(self):
        self.pairs = {}

    cdef int64_t number(self, tuple pair, int change) except -1:
        """The number of a (flavor, resource), which has one account more or less."""
        number, n_accounts = self.pairs.pop(pair, (self.next_number, 0))
        self.next_number += not n_accounts
        if n_accounts + change:
            self.pairs[pair] = (number, n_accounts + change)
        return number
