"""Preemption without fair sharing: merge the eviction orders of the queues that may give, and take the first."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.stdint cimport INT32_MIN, int32_t

from shunter._kernels.base.buffers cimport reserve
from shunter._kernels.preempt.eligibility cimport (
    Terms, borrows_contested, first_candidate, first_within_quota, next_candidate, protection_of, terms_by_policy,
    terms_for,
)
from shunter._kernels.preempt.search cimport VictimSearch
from shunter._kernels.preempt.totals cimport held_up_to, survey
from shunter._kernels.quota.tree cimport Account, Amount, Charge, TreeNode, available, positive, unused_guarantee
from shunter._kernels.state.attempts cimport IN_QUEUE, RECLAIM_WHILE_BORROWING, RECLAMATION, Cause
from shunter._kernels.state.queues cimport NOBODY
from shunter._kernels.state.running cimport Holding, evicts_before


cdef enum Tier:
    # Queues give in this order.
    OWED     # the head fits in the quota of a subtree that this queue is outside of
    RIVAL    # the head would borrow too
    OWN


cdef struct Source:
    TreeNode* queue
    TreeNode* fork  # the lowest cohort that it shares with the head's queue
    Tier tier
    Holding* first
    Holding* next
    Terms terms  # in the run that is under way


cdef inline bint gives_before(Source* a, Source* b) noexcept:
    if a.next.stopping == b.next.stopping and a.tier != b.tier:
        return a.tier < b.tier
    return evicts_before(a.next, b.next)


@cython.final
cdef class ClassicalSearch(VictimSearch):
    cdef Source* sources  # a binary heap during a run, by gives_before
    cdef int32_t n_sources
    cdef int32_t capacity
    cdef int32_t in_tier[3]
    cdef bint may_retreat  # a run that rules out borrowing is allowed, and could work

    def __dealloc__(self):
        PyMem_Free(self.sources)

    cdef bint search(self) except -1:
        self.may_retreat = self.could_stay_within_quota()
        self.find_sources()
        if not (self.n_sources and self.sources_hold_enough()):
            return False
        if self.n_sources == self.in_tier[<int>OWN] or not self.may_retreat:
            return self.run(True)
        # A run that rules out borrowing has more candidates but must free more, so either may be the one that works.
        cdef bint first = self.preemptor.policy.may_borrow or self.in_tier[<int>OWED] > 0
        return self.run(first) or self.run(not first)

    cdef int judge(self, Holding* holding, TreeNode* queue, TreeNode* fork) except -1:
        cdef TreeNode* inner = self.preemptor.home
        cdef bint owed = queue == inner
        while inner != fork:
            owed |= self.fits_in_quota_of(inner)
            inner = inner.parent
        cdef bint as_borrower = not (owed or self.could_stay_within_quota())
        return protection_of(&self.preemptor, holding, terms_for(&self.preemptor, queue, as_borrower))

    cdef bint could_stay_within_quota(self) noexcept:
        """A head that makes room in its own queue need not borrow, and then has the wider choice of victims."""
        cdef Account* account
        cdef int32_t i
        for i in range(0 if self.preemptor.policy.may_borrow else self.preemptor.contested.size):
            account = self.preemptor.contested.items[i].account
            if account.usage >= account.quota:
                return False
        for i in range(self.wanted.size):
            account = self.wanted.items[i].account
            if account.usage + self.wanted.items[i].amount > account.quota + self.evictable_at_home(account):
                return False
        return True

    cdef bint sources_hold_enough(self) noexcept:
        cdef Charge* wanted
        cdef Amount lacking
        cdef int32_t i, source
        for i in range(self.wanted.size):
            wanted = &self.wanted.items[i]
            lacking, source = wanted.amount - available(wanted.account), 0
            while lacking > 0 and source < self.n_sources:
                lacking -= held_up_to(self.sources[source].queue, wanted.account, self.sources[source].terms.up_to)
                source += 1
            if lacking > 0:
                return False
        return True

    cdef bint fits_in_quota_of(self, TreeNode* node) noexcept:
        """Whether the head fits in the quota of its queue, or of a cohort above it, without borrowing from outside."""
        cdef Account* account
        cdef Amount amount
        cdef int32_t i
        for i in range(self.wanted.size):
            account, amount = self.wanted.items[i].account, self.wanted.items[i].amount
            while account.node != node:
                amount = positive(amount - unused_guarantee(account))
                account = account.parent
            if account.usage + amount > account.quota:
                return False
        return True

    cdef int find_sources(self) except -1:
        cdef TreeNode* inner = self.preemptor.home
        cdef bint as_borrower, owed = False
        cdef Terms terms
        self.n_sources = 0
        self.in_tier[:] = [0, 0, 0]
        self.add_source(inner, inner, OWN)
        while self.preemptor.policy.within_cohort != NOBODY and inner.parent != NULL:
            owed = owed or self.fits_in_quota_of(inner)
            as_borrower = not (owed or self.may_retreat)
            terms = terms_by_policy(&self.preemptor.policy, self.preemptor.priority, False, as_borrower)
            if terms.up_to >= INT32_MIN:
                self.survey_cohorts()
                self.add_borrowers(inner.parent, inner, OWED if owed else RIVAL, terms)
            inner = inner.parent
        return 0

    cdef int add_borrowers(self, TreeNode* cohort, TreeNode* inner, Tier tier, Terms terms) except -1:
        survey(cohort, False)
        cdef TreeNode* member = NULL if cohort.lowest > terms.up_to else cohort.first_borrower
        while member != NULL:
            if member != inner and borrows_contested(&self.preemptor, member):
                if member.is_queue:
                    self.add_source(member, inner.parent, tier)
                else:
                    self.add_borrowers(member, inner, tier, terms)
            member = member.next_borrower
        return 0

    cdef int add_source(self, TreeNode* queue, TreeNode* fork, Tier tier) except -1:
        cdef Terms terms = terms_for(&self.preemptor, queue, tier == RIVAL and not self.may_retreat)
        cdef Holding* first = first_candidate(&self.preemptor, queue, terms)
        if first != NULL:
            reserve(&self.sources, &self.capacity, self.n_sources + 1, sizeof(Source))
            self.sources[self.n_sources] = Source(queue, fork, tier, first, first, terms)
            self.n_sources += 1
            self.in_tier[<int>tier] += 1
        return 0

    cdef Cause cause_for(self, Source* source) noexcept:
        if source.tier == RIVAL and source.next.priority <= terms_for(&self.preemptor, source.queue, True).up_to:
            return RECLAIM_WHILE_BORROWING
        return IN_QUEUE if source.tier == OWN else RECLAMATION

    cdef void sink(self, int32_t at, int32_t n_live) noexcept:
        cdef Source* sources = self.sources
        cdef int32_t child = 2 * at + 1
        while child < n_live:
            if child + 1 < n_live and gives_before(&sources[child + 1], &sources[child]):
                child += 1
            if not gives_before(&sources[child], &sources[at]):
                break
            sources[at], sources[child] = sources[child], sources[at]
            at, child = child, 2 * child + 1

    cdef bint run(self, bint borrowing) except -1:
        cdef Source* sources = self.sources
        cdef int32_t i, n_live = 0
        for i in range(self.n_sources):
            sources[i].terms = terms_for(&self.preemptor, sources[i].queue, borrowing and sources[i].tier == RIVAL)
            sources[i].next = next_candidate(&self.preemptor, sources[i].first, sources[i].terms)
            if sources[i].next != NULL:
                sources[i], sources[n_live] = sources[n_live], sources[i]
                n_live += 1
        for i in range(n_live // 2 - 1, -1, -1):
            self.sink(i, n_live)
        while n_live:
            if first_within_quota(&self.preemptor, sources.queue, sources.fork, False) != NULL:
                sources.next = NULL
            elif self.take(sources.next, sources.queue, self.cause_for(sources), borrowing):
                self.spare_needless(borrowing)
                return True
            else:
                sources.next = next_candidate(&self.preemptor, sources.next.next, sources.terms)
            if sources.next == NULL:
                n_live -= 1
                sources[0], sources[n_live] = sources[n_live], sources[0]
            self.sink(0, n_live)
        self.start_over()
        return False
