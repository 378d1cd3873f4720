"""Preemption under fair sharing: take from the subtree with the highest share, while that stays fair."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.stdint cimport int32_t

from shunter._kernels.attempts cimport FAIR_SHARING, IN_QUEUE, RECLAMATION, Cause, Victim
from shunter._kernels.buffers cimport reserve
from shunter._kernels.queues cimport NOBODY
from shunter._kernels.quota cimport Node, Share, charge_all
from shunter._kernels.running cimport Holding, evicts_before
from shunter._kernels.shares cimport compare_shares, share_of
from shunter._kernels.victims cimport Filter, VictimSearch, borrows_contested, first_candidate, next_candidate


cdef struct Branch:
    # A node with candidates in it or below it. The branches of a subtree are contiguous, in preorder.
    Node* node
    Node* ours        # the two members of the lowest common cohort whose shares are compared;
    Node* theirs      # NULL on the head's own path
    int32_t end       # one past its last descendant
    bint spent
    bint barred       # the queue gave a victim that turned out unfair
    Holding* first
    Holding* next
    Holding* refused  # the first that the first strategy turned down


@cython.final
cdef class FairSearch(VictimSearch):
    cdef Branch* branches
    cdef int32_t n_branches
    cdef int32_t capacity
    cdef Filter own_filter
    cdef Filter cohort_filter
    cdef bint reclaiming  # within its nominal quota, so shares don't matter
    cdef bint hopeful     # some candidate could be the first victim

    def __dealloc__(self):
        PyMem_Free(self.branches)

    cdef bint search(self) except -1:
        # Shares are compared as they would be with the head running.
        charge_all(self.wanted.items, self.wanted.size, 1)
        self.wanted_is_charged = True
        try:
            self.reclaiming = self.rules.reclaim_within_nominal and not borrows_contested(&self.contested, self.home)
            self.n_branches = 0
            self.hopeful = False
            self.add_path(self.home.root)
            while self.hopeful and self.run():
                self.fill_back(True)
                if not (self.rules.stable_fair_preemption and self.bar_unfair_victims()):
                    return True
                self.put_all_back()
            return False
        finally:
            charge_all(self.wanted.items, self.wanted.size, -1)

    cdef int32_t open_branch(self, Node* node, Node* ours, Node* theirs, Holding* first) except -1:
        reserve(&self.branches, &self.capacity, self.n_branches + 1, sizeof(Branch))
        self.branches[self.n_branches] = Branch(
            node, ours, theirs, self.n_branches + 1, False, False, first, NULL, NULL
        )
        self.n_branches += 1
        return self.n_branches - 1

    cdef void close_branch(self, int32_t index) noexcept:
        self.branches[index].end = self.n_branches
        if self.n_branches == index + 1:
            self.n_branches = index

    cdef int add_path(self, Node* node) except -1:
        """Add the subtree of a node that the head's queue is in."""
        cdef Holding* first
        if node == self.home:
            self.own_filter = self.filter_for(self.policy.within_queue)
            first = NULL if self.policy.within_queue == NOBODY else first_candidate(self, node, self.own_filter)
            if first != NULL:
                self.open_branch(node, NULL, NULL, first)
                self.hopeful = True
            return 0
        cdef int32_t index = self.open_branch(node, NULL, NULL, NULL)
        cdef Node* member = NULL if self.policy.within_cohort == NOBODY else node.first_busy
        cdef Node* ours = self.home
        while ours.parent != node:
            ours = ours.parent
        self.cohort_filter = self.filter_for(self.policy.within_cohort)
        self.add_path(ours)
        while member != NULL:
            if member != ours:
                self.add_rival(member, ours, member)
            member = member.next_busy
        self.close_branch(index)
        return 0

    cdef int add_rival(self, Node* node, Node* ours, Node* theirs) except -1:
        cdef Holding* first
        if node.is_queue:
            if node.admitting and borrows_contested(&self.contested, node):
                first = first_candidate(self, node, self.cohort_filter)
                if first != NULL:
                    self.open_branch(node, ours, theirs, first)
                    self.hopeful |= self.reclaiming or compare_shares(share_of(ours), share_of(theirs)) <= 0
            return 0
        if not share_of(node).borrowing:
            return 0
        cdef int32_t index = self.open_branch(node, ours, theirs, NULL)
        cdef Node* member = node.first_busy
        while member != NULL:
            self.add_rival(member, ours, theirs)
            member = member.next_busy
        self.close_branch(index)
        return 0

    cdef bint outranks(self, Branch* a, Branch* b) noexcept:
        """Whether `a` gives before its sibling `b`."""
        cdef int by_share = compare_shares(share_of(a.node), share_of(b.node))
        if by_share != 0:
            return by_share > 0
        if not (a.node.is_queue and b.node.is_queue):
            return a.node.rank < b.node.rank if a.node.is_queue == b.node.is_queue else b.node.is_queue
        if a.next.stopping == b.next.stopping and (a.ours == NULL or b.ours == NULL):
            return b.ours == NULL
        return evicts_before(a.next, b.next)

    cdef Branch* next_queue(self, int32_t index) noexcept:
        """Descend by highest share to a queue that can still give, or return NULL."""
        cdef Branch* branch = &self.branches[index]
        cdef Branch* member
        cdef Branch* best
        cdef int32_t i
        if branch.node.is_queue:
            return branch if branch.next != NULL else NULL
        while True:
            best, i = NULL, index + 1
            while i < branch.end:
                member = &self.branches[i]
                i = member.end
                if member.spent:
                    continue
                if member.node.is_queue and member.next == NULL:
                    member.spent = True
                elif member.ours != NULL and not share_of(member.node).borrowing:
                    member.spent = True
                elif best == NULL or self.outranks(member, best):
                    best = member
            if best == NULL:
                return NULL
            member = self.next_queue(best - self.branches)
            if member != NULL:
                return member
            best.spent = True

    cdef bint run(self) except -1:
        cdef Branch* branch
        cdef Holding* candidate
        cdef int32_t i
        for i in range(self.n_branches):
            branch = &self.branches[i]
            branch.spent, branch.next, branch.refused = branch.barred, branch.first, NULL
        branch = self.next_queue(0)
        while branch != NULL:
            candidate = self.first_allowed(branch)
            if candidate != NULL and self.take(candidate, branch.node, self.cause_for(branch), True):
                return True
            branch = self.next_queue(0)
        if not (self.rules.final_share_rule and self.rules.initial_share_rule):
            return False

        # The second strategy takes at most one workload from each queue.
        for i in range(self.n_branches):
            branch = &self.branches[i]
            branch.spent, branch.next = False, branch.refused
        branch = self.next_queue(0)
        while branch != NULL:
            candidate, branch.next = branch.next, NULL
            if compare_shares(share_of(branch.ours), share_of(branch.theirs)) < 0:
                if self.take(candidate, branch.node, FAIR_SHARING, True):
                    return True
            branch = self.next_queue(0)
        return False

    cdef Cause cause_for(self, Branch* branch) noexcept:
        return IN_QUEUE if branch.ours == NULL else RECLAMATION if self.reclaiming else FAIR_SHARING

    cdef Holding* first_allowed(self, Branch* branch) noexcept:
        """Advance past the queue's first candidate that the first strategy allows, and return it, or NULL."""
        cdef Holding* candidate = branch.next
        cdef Filter allowed = self.own_filter if branch.ours == NULL else self.cohort_filter
        cdef Share ours
        cdef int before
        if self.cause_for(branch) == FAIR_SHARING:
            ours = share_of(branch.ours)
            before = compare_shares(ours, share_of(branch.theirs))
            # A share only falls when a workload goes, so where it is too low already, all fail.
            if before > 0 or (before == 0 and not self.rules.final_share_rule):
                candidate = NULL
            while candidate != NULL and self.rules.final_share_rule:
                if compare_shares(ours, share_changed(branch.theirs, candidate, -1)) <= 0:
                    break
                candidate = next_candidate(self, candidate.next, allowed)
            if candidate != branch.next and branch.refused == NULL:
                branch.refused = branch.next
        branch.next = NULL if candidate == NULL else next_candidate(self, candidate.next, allowed)
        return candidate

    cdef bint bar_unfair_victims(self) noexcept:
        """Bar each queue with a victim that no strategy allows once the others are put back (Kueue 14543)."""
        cdef Victim* victim
        cdef Branch* branch
        cdef bint any_barred = False
        cdef int32_t i
        for i in range(self.victims.size):
            victim = &self.victims.items[i]
            if victim.cause == FAIR_SHARING:
                branch = self.branches
                while branch.node != victim.queue:
                    branch += 1
                if not self.is_fair(branch, victim.holding):
                    branch.barred = any_barred = True
        return any_barred

    cdef bint is_fair(self, Branch* branch, Holding* lifted) noexcept:
        cdef Share ours = share_of(branch.ours)
        if self.rules.final_share_rule and compare_shares(ours, share_of(branch.theirs)) <= 0:
            return True
        return self.rules.initial_share_rule and compare_shares(ours, share_changed(branch.theirs, lifted, 1)) < 0


cdef inline Share share_changed(Node* node, Holding* holding, int sign) noexcept:
    charge_all(holding.charges, holding.n_charges, sign)
    cdef Share share = share_of(node)
    charge_all(holding.charges, holding.n_charges, -sign)
    return share
