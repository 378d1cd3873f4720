"""Building the quota tree from its configuration; quota.pxd has the arithmetic."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport INT64_MAX, uintptr_t

import sys
from operator import attrgetter

from shunter._kernels.quota.shares cimport share_of

# Far above any sum of inputs, and far below overflow however many nodes add theirs.
cdef Amount UNLIMITED = (<Amount>1) << 90
cdef Amount NO_CEILING = (<Amount>1) << 124


cdef Amount widen(int64_t amount) noexcept:
    return UNLIMITED if amount == INT64_MAX else <Amount>amount


cdef class QuotaNode:
    """A cohort, and the base of a queue."""

    def __cinit__(self, QuotaTree tree not None, str name not None):
        self.tree = tree
        self.name = name
        self.members = set()
        self.limits = {}
        self.positions = {}
        self.sleepers = []
        self.node.owner = <PyObject*>self
        self.node.root = &self.node
        self.node.weight = 1
        self.node.seat = -1

    def __dealloc__(self):
        cdef int32_t i
        for i in range(self.node.n_accounts):
            PyMem_Free(self.node.accounts[i])
        PyMem_Free(self.node.accounts)

    def set_quota(self, QuotaNode parent, dict limits not None, double weight):
        """Change the node's place and quota. The caller rules out cycles. O(1) until the next refresh."""
        for flavor, resource in limits:
            self.account(flavor, resource)
        if self.parent is not None:
            self.parent.members.discard(self)
            self.tree.changed.append(self.parent)
        if parent is not None:
            parent.members.add(self)
        self.parent = parent
        self.limits = limits
        self.node.weight = weight
        self.tree.changed.append(self)

    def outdate_progress(self):
        """Make waiting workloads in this tree start their flavor search again."""
        self.tree.outdated.append(self)

    cdef Account* find(self, tuple pair) noexcept:
        address = self.positions.get(pair)
        return NULL if address is None else <Account*><uintptr_t>address

    cdef Account* account(self, str flavor, str resource) except NULL:
        """Find or open an account. It keeps its address for as long as the node lives."""
        cdef tuple pair = (flavor, sys.intern(resource))
        cdef Account* account = self.find(pair)
        if account != NULL:
            return account
        reserve(&self.node.accounts, &self.accounts_capacity, self.node.n_accounts + 1, sizeof(Account*))
        account = <Account*>PyMem_Calloc(1, sizeof(Account))
        if account == NULL:
            raise MemoryError()
        account.node = &self.node
        account.flavor = <PyObject*>pair[0]
        account.resource = <PyObject*>pair[1]
        account.pair = self.tree.pairs.setdefault(pair, len(self.tree.pairs))
        self.positions[pair] = <uintptr_t>account
        self.node.accounts[self.node.n_accounts] = account
        self.node.n_accounts += 1
        self.tree.changed.append(self)
        return account

    cdef int sum_up(self, QuotaNode root) except -1:
        """Recompute the links, quotas and cohort usage of this subtree, members first."""
        cdef TreeNode* node = &self.node
        cdef Account* account
        cdef QuotaNode member
        cdef int32_t i
        node.root = &root.node
        node.parent = NULL if self.parent is None else &self.parent.node
        node.first_busy = NULL
        node.height = 0
        node.share_known = node.borrowers_known = False
        self.sleepers = []
        if self.sleeping:
            root.sleepers.append(self)
        if not node.is_queue:
            node.n_running = 0
        for i in range(node.n_accounts):
            account = node.accounts[i]
            account.quota = account.guaranteed = 0
            account.configured = False
            account.parent = NULL
            if not node.is_queue:
                account.usage = 0
        for i, member in enumerate(sorted(self.members, key=attrgetter("name", "is_queue"))):
            member.node.rank = i
            member.sum_up(root)
            self.take_in(member)
        for pair, (nominal, _, lending_limit) in self.limits.items():
            account = self.find(pair)
            account.configured = True
            account.quota += widen(nominal)
            if lending_limit is not None:
                account.guaranteed = positive(account.quota - widen(lending_limit))
        return 0

    cdef int take_in(self, QuotaNode member) except -1:
        cdef Account* account
        cdef int32_t i
        for i in range(member.node.n_accounts):
            account = member.node.accounts[i]
            account.parent = self.account(<str>account.flavor, <str>account.resource)
            account.parent.quota += account.quota - account.guaranteed
            account.parent.usage += positive(account.usage - account.guaranteed)
            account.parent.configured |= account.configured
        if member.node.admitting or not member.node.is_queue:
            self.node.height = max(self.node.height, member.node.height + 1)
        if member.node.n_running:
            link_busy(&member.node)
            self.node.n_running += 1
        return 0

    cdef int hand_down(self, dict potentials, dict lendable) except -1:
        """Recompute what each account could borrow, given the parent's potential by pair and by resource."""
        cdef Account* account
        cdef QuotaNode member
        cdef int32_t i
        for i, pair in enumerate(sorted(self.positions, key=resource_first)):
            self.node.accounts[i] = account = self.find(pair)
            limit = self.limits[pair][1] if pair in self.limits else None
            account.lendable = min(lendable.get(pair[1], 0), INT64_MAX)
            if account.parent == NULL:
                account.ceiling = account.potential = account.quota
            else:
                account.ceiling = NO_CEILING if limit is None else account.quota + widen(limit)
                account.potential = least(account.ceiling, account.guaranteed + account.parent.potential)
        if self.members:
            potentials, lendable = potentials.copy(), {}
            for pair in self.positions:
                potentials[pair] = self.find(pair).potential
            for (_, resource), potential in potentials.items():
                lendable[resource] = lendable.get(resource, 0) + potential
            for member in self.members:
                member.hand_down(potentials, lendable)
        return 0

    @property
    def is_queue(self):
        return self.node.is_queue

    @property
    def weight(self):
        return self.node.weight

    @property
    def share(self):
        self.tree.refresh()
        cdef DominantShare share = share_of(&self.node)
        return float("inf") if share.infinite else share.value

    def balances(self):
        """Map each (flavor, resource) to its quota and its usage, where a cohort's is what members pass up."""
        self.tree.refresh()
        cdef Account* account
        balances = {}
        for pair in self.positions:
            account = self.find(pair)
            if account.configured or account.usage:
                balances[pair] = (account.quota, account.usage)
        return balances

    def check_invariants(self):
        """Recompute this node's derived state from its members'. For tests."""
        self.tree.refresh()
        cdef QuotaNode member
        cdef Account* account
        cdef TreeNode* busy = self.node.first_busy
        cdef DominantShare cached = share_of(&self.node)
        self.node.share_known = False
        assert share_of(&self.node).value == cached.value, f"{self.name}: stale share"
        if self.node.is_queue:
            return
        for pair in self.positions:
            usage = 0
            for member in self.members:
                account = member.find(pair)
                if account != NULL:
                    usage += positive(account.usage - account.guaranteed)
            assert usage == self.find(pair).usage, f"{self.name} {pair}: members pass up {usage}"
        listed = set()
        while busy != NULL:
            listed.add(<QuotaNode>busy.owner)
            busy = busy.next_busy
        assert listed == {member for member in self.members if member.node.n_running}, f"{self.name}: busy members"
        assert len(listed) == self.node.n_running
        cached_borrowers = borrowers_of(&self.node)
        self.node.borrowers_known = False
        assert borrowers_of(&self.node) == cached_borrowers, f"{self.name}: stale borrowers"


cdef set borrowers_of(TreeNode* cohort):
    cdef TreeNode* member = first_borrower(cohort)
    cdef set borrowers = set()
    while member != NULL:
        borrowers.add(<QuotaNode>member.owner)
        member = member.next_borrower
    return borrowers


def resource_first(tuple pair):
    return pair[1], pair[0]


cdef list roots_of(list nodes):
    cdef QuotaNode node
    cdef dict roots = {}
    for node in nodes:
        while node.parent is not None:
            node = node.parent
        roots[node] = None
    return list(roots)


cdef int outdate(QuotaNode node) except -1:
    node.generation += 1
    for member in node.members:
        outdate(member)
    return 0


cdef class QuotaTree:
    """Every queue and cohort of a scheduler. Changes are batched, so that loading N nodes one by one is linear."""

    def __cinit__(self):
        self.changed = []
        self.outdated = []
        self.pairs = {}

    cpdef int refresh(self) except -1:
        """Recompute the trees in which something was configured. O(their size)."""
        if not self.changed:
            return 0
        cdef QuotaNode root
        for root in roots_of(self.changed):
            root.sum_up(root)
            root.hand_down({}, {})
        for root in roots_of(self.outdated):
            outdate(root)
        self.changed = []
        self.outdated = []
        return 0
