"""Preemption under fair sharing: take from the subtree with the highest share, while that stays fair.

The search opens a cohort, and looks into a queue, only when its share makes it the next to give.
"""

cimport cython
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject
from libc.stdint cimport int32_t

from shunter._kernels.base.buffers cimport reserve
from shunter._kernels.preempt.eligibility cimport (
    EVICTABLE, FAIR_SHARE, Terms, borrows_contested, first_candidate, first_within_quota, next_candidate, protection_of,
    terms_by_policy, terms_for,
)
from shunter._kernels.preempt.search cimport VictimSearch
from shunter._kernels.preempt.totals cimport survey
from shunter._kernels.quota.shares cimport compare_shares, share_of
from shunter._kernels.quota.tree cimport Charge, DominantShare, QuotaNode, TreeNode, available, member_towards
from shunter._kernels.state.attempts cimport FAIR_SHARING, IN_QUEUE, RECLAMATION, Cause, Victim
from shunter._kernels.state.queues cimport NOBODY
from shunter._kernels.state.running cimport Holding, compare_text, evicts_before
from shunter._kernels.state.trial cimport add_usage, remove, rollback


cdef struct Branch:
    # A node that may have candidates in it or below it.
    TreeNode* node
    TreeNode* ours            # the two members of the lowest common cohort whose shares are compared;
    TreeNode* theirs          # NULL on the head's own path
    bint opened           # the fields below are filled in
    bint spent
    bint barred           # the queue gave a victim that turned out unfair
    int32_t first_member  # a cohort's branches
    int32_t end_member
    Holding* first        # a queue's candidates
    Holding* next
    Holding* refused      # the first that the first strategy turned down


cdef enum:
    MANY_MEMBERS = 32


cdef inline bint name_precedes(TreeNode* a, TreeNode* b) noexcept:
    return compare_text(<PyObject*>(<QuotaNode>a.owner).name, <PyObject*>(<QuotaNode>b.owner).name) < 0


@cython.final
cdef class FairSearch(VictimSearch):
    cdef Branch* branches  # the root first
    cdef int32_t n_branches
    cdef int32_t capacity
    cdef bint reclaiming   # within its nominal quota, so shares don't matter
    cdef bint by_final_share

    def __cinit__(self, *arguments):
        self.by_shares = True

    def __dealloc__(self):
        PyMem_Free(self.branches)

    cdef int charge_wanted(self) except -1:
        """Shares are compared as they would be with the head running."""
        add_usage(self.trial, self.wanted.items, self.wanted.size, 1)
        self.wanted_is_charged, self.before_victims = True, self.trial.size
        self.reclaiming = self.rules.reclaim_within_nominal and not borrows_contested(
            &self.preemptor, self.preemptor.home
        )
        return 0

    cdef bint search(self) except -1:
        cdef TreeNode* home = self.preemptor.home
        cdef bint reclaims = self.preemptor.policy.within_cohort != NOBODY
        cdef int32_t i
        if reclaims:
            self.survey_cohorts()
        self.charge_wanted()
        reclaims = reclaims and self.others_in_reach()
        for i in range(0 if reclaims else self.wanted.size):
            if available(self.wanted.items[i].account) + self.evictable_at_home(self.wanted.items[i].account) < 0:
                return False
        self.n_branches = 0
        self.add_branch(home.root if reclaims else home, NULL, NULL)
        while self.run():
            self.spare_needless(True)
            if not (self.rules.stable_fair_preemption and self.bar_unfair_victims()) or self.retreat_to_quota():
                return True
            self.start_over()
        return False

    cdef bint others_in_reach(self) except -1:
        """Whether any other queue might give, even once the head's own had given all that it may."""
        cdef TreeNode* ours = self.preemptor.home
        cdef Terms terms = terms_by_policy(&self.preemptor.policy, self.preemptor.priority, False, False)
        cdef int32_t i, mark = self.trial.size
        cdef Charge given
        if self.any_cohort_in_reach(terms):
            return True
        for i in range(ours.n_accounts):
            given = Charge(self.evictable_at_home(ours.accounts[i]), ours.accounts[i], 0, 0)
            add_usage(self.trial, &given, given.amount > 0, -1)
        cdef bint found = self.trial.size > mark and self.any_cohort_in_reach(terms)
        rollback(self.trial, mark)
        return found

    cdef bint any_cohort_in_reach(self, Terms terms) noexcept:
        cdef TreeNode* ours = self.preemptor.home
        while ours.parent != NULL:
            if ours.parent.first_borrower != NULL and ours.parent.lowest <= terms.up_to:
                if self.reclaiming or compare_shares(share_of(ours), ours.parent.top_share) <= 0:
                    return True
            ours = ours.parent
        return False

    cdef int judge(self, Holding* holding, TreeNode* queue, TreeNode* fork) except -1:
        self.charge_wanted()
        cdef int protection = protection_of(&self.preemptor, holding, terms_for(&self.preemptor, queue, False))
        if protection != EVICTABLE or queue == fork or self.reclaiming:
            return protection
        remove(self.trial, holding, False)
        if self.is_fair(member_towards(fork, self.preemptor.home), member_towards(fork, queue), holding):
            return EVICTABLE
        return FAIR_SHARE

    cdef inline int add_branch(self, TreeNode* node, TreeNode* ours, TreeNode* theirs) except -1:
        reserve(&self.branches, &self.capacity, self.n_branches + 1, sizeof(Branch))
        self.branches[self.n_branches] = Branch(node, ours, theirs, False, False, False, 0, 0, NULL, NULL, NULL)
        self.n_branches += 1
        return 0

    cdef int open_cohort(self, int32_t index) except -1:
        """Add its members that borrow or lead to the head. This moves the branches."""
        cdef Branch cohort = self.branches[index]
        cdef TreeNode* ours = cohort.ours
        if ours != NULL:  # The others were surveyed before the trial.
            survey(cohort.node, True)
        cdef TreeNode* member = cohort.node.first_borrower
        cohort.opened, cohort.first_member = True, self.n_branches
        if ours == NULL:
            ours = member_towards(cohort.node, self.preemptor.home)
            self.add_branch(ours, NULL, NULL)
        while member != NULL:
            if member != ours and share_of(member).borrowing:
                self.add_branch(member, ours, member if cohort.theirs == NULL else cohort.theirs)
            member = member.next_borrower
        cohort.end_member = self.n_branches
        self.branches[index] = cohort
        return self.drop_refused(index) if cohort.end_member - cohort.first_member > MANY_MEMBERS else 0

    cdef int drop_refused(self, int32_t index) except -1:
        """Set aside at once the queues of the head's cohort that would each take a scan only to be turned down.

        Those are looked at before the head's own queue gives, so its share is the same then as now.
        """
        cdef Branch* own = &self.branches[self.branches[index].first_member]
        cdef Branch* member
        cdef int32_t i
        if own.ours != NULL or not own.node.is_queue or self.reclaiming or not self.by_final_share:
            return 0
        cdef int least = 1 if self.can_give(own) and own.next.stopping else 0
        for i in range(self.branches[index].first_member + 1, self.branches[index].end_member):
            member = &self.branches[i]
            if member.node.is_queue and compare_shares(share_of(member.node), share_of(own.node)) >= least:
                if self.can_give(member) and self.first_allowed(member) != NULL:
                    member.next, member.refused = member.first, NULL
        return 0

    cdef bint can_give(self, Branch* queue) noexcept:
        cdef TreeNode* node = queue.node
        if not queue.opened:
            queue.opened = True
            if queue.ours == NULL or first_within_quota(&self.preemptor, node, node.parent, True) == NULL:
                queue.first = queue.next = first_candidate(
                    &self.preemptor, node, terms_for(&self.preemptor, node, False)
                )
        return queue.next != NULL

    cdef bint wins_tie(self, Branch* a, Branch* b) noexcept:
        """Whether `a` gives before its sibling `b` of equal share."""
        if not (a.node.is_queue and b.node.is_queue):
            return b.node.is_queue if a.node.is_queue != b.node.is_queue else name_precedes(a.node, b.node)
        if a.next.stopping == b.next.stopping and (a.ours == NULL or b.ours == NULL):
            return b.ours == NULL
        return evicts_before(a.next, b.next)

    cdef Branch* highest_member(self, Branch* cohort) noexcept:
        cdef Branch* best = NULL
        cdef Branch* member
        cdef DominantShare share
        cdef int32_t i
        cdef int by_share
        for i in range(cohort.first_member, cohort.end_member):
            member = &self.branches[i]
            if member.spent:
                continue
            share = share_of(member.node)
            by_share = 1 if best == NULL else compare_shares(share, best.node.share)
            if by_share < 0:
                continue
            if (member.ours != NULL and not share.borrowing) or (member.node.is_queue and not self.can_give(member)):
                member.spent = True
            elif by_share > 0 or self.wins_tie(member, best):
                best = member
        return best

    cdef bint is_out_of_reach(self, Branch* branch) noexcept:
        """A share only falls when a workload goes, so where it is too low already, every candidate fails."""
        if branch.ours == NULL or self.reclaiming:
            return False
        return compare_shares(share_of(branch.ours), share_of(branch.theirs)) >= (1 if self.by_final_share else 0)

    cdef int32_t next_queue(self, int32_t index) except -2:
        """Descend by highest share to a queue that can still give, or return -1."""
        cdef Branch* best
        cdef int32_t member, found
        if self.branches[index].node.is_queue:
            return index if self.can_give(&self.branches[index]) else -1
        if not self.branches[index].opened:
            self.open_cohort(index)
        while True:
            best = self.highest_member(&self.branches[index])
            if best == NULL:
                return -1
            member = best - self.branches
            if not self.is_out_of_reach(best):
                found = self.next_queue(member)
                if found >= 0:
                    return found
            elif self.branches[self.branches[index].first_member].spent:
                return -1  # The head's own side has given all it can, and the other shares are lower still.
            self.branches[member].spent = True

    cdef bint run(self) except -1:
        cdef Branch* branch
        cdef Holding* candidate
        cdef int32_t i
        for i in range(self.n_branches):
            branch = &self.branches[i]
            branch.spent, branch.next, branch.refused = branch.barred, branch.first, NULL
        self.by_final_share = self.rules.final_share_rule
        i = self.next_queue(0)
        while i >= 0:
            branch = &self.branches[i]
            candidate = self.first_allowed(branch)
            if candidate != NULL and self.take(candidate, branch.node, self.cause_for(branch), True):
                return True
            i = self.next_queue(0)
        if self.reclaiming or not (self.rules.final_share_rule and self.rules.initial_share_rule):
            return False

        # The second strategy takes from each queue at most the first workload that the other did not.
        for i in range(self.n_branches):
            branch = &self.branches[i]
            branch.spent = branch.barred
            if branch.refused != NULL:
                branch.next = branch.refused
        self.by_final_share = False
        i = self.next_queue(0)
        while i >= 0:
            branch = &self.branches[i]
            candidate, branch.next = branch.next, NULL
            if self.take(candidate, branch.node, FAIR_SHARING, True):
                return True
            i = self.next_queue(0)
        return False

    cdef Cause cause_for(self, Branch* queue) noexcept:
        return IN_QUEUE if queue.ours == NULL else RECLAMATION if self.reclaiming else FAIR_SHARING

    cdef Holding* first_allowed(self, Branch* queue) except? NULL:
        """Advance past the queue's first candidate that the first strategy allows, and return it, or NULL."""
        cdef Holding* candidate = queue.next
        cdef Terms terms = terms_for(&self.preemptor, queue.node, False)
        cdef DominantShare ours
        if self.by_final_share and self.cause_for(queue) == FAIR_SHARING:
            ours = share_of(queue.ours)
            while candidate != NULL and compare_shares(ours, self.share_with(queue.theirs, candidate, -1)) > 0:
                if queue.refused == NULL:
                    queue.refused = candidate
                candidate = next_candidate(&self.preemptor, candidate.next, terms)
        queue.next = NULL if candidate == NULL else next_candidate(&self.preemptor, candidate.next, terms)
        return candidate

    cdef bint bar_unfair_victims(self) except -1:
        """The improvement stable-fair-preemption (Kueue 14543): check each victim again once others are put back."""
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
                if not self.is_fair(branch.ours, branch.theirs, victim.holding):
                    branch.barred = any_barred = True
        return any_barred

    cdef bint retreat_to_quota(self) except -1:
        """Make unfair victims owed instead, by evicting in the head's own queue until that borrows nothing it wants."""
        cdef Terms terms = terms_for(&self.preemptor, self.preemptor.home, False)
        cdef Holding* candidate = first_candidate(&self.preemptor, self.preemptor.home, terms)
        cdef int32_t i
        while candidate != NULL and not self.take(candidate, self.preemptor.home, IN_QUEUE, False):
            candidate = next_candidate(&self.preemptor, candidate.next, terms)
        if candidate == NULL:
            return False
        self.spare_needless(False)
        for i in range(self.victims.size):
            if self.victims.items[i].cause == FAIR_SHARING:
                self.victims.items[i].cause = RECLAMATION
        return True

    cdef bint is_fair(self, TreeNode* ours, TreeNode* theirs, Holding* removed) except -1:
        cdef DominantShare share = share_of(ours)
        if self.rules.final_share_rule and compare_shares(share, share_of(theirs)) <= 0:
            return True
        return self.rules.initial_share_rule and compare_shares(share, self.share_with(theirs, removed, 1)) < 0

    cdef inline DominantShare share_with(self, TreeNode* node, Holding* holding, int sign) except *:
        """A node's share with a workload's usage added, or taken away."""
        cdef int32_t mark = self.trial.size
        add_usage(self.trial, holding.charges, holding.n_charges, sign)
        cdef DominantShare share = share_of(node)
        rollback(self.trial, mark)
        return share
