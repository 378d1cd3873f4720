"""Preemption without fair sharing: merge the eviction orders of the queues that may give, and take from the front."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.stdint cimport int32_t

from shunter._kernels.attempts cimport IN_QUEUE, RECLAIM_WHILE_BORROWING, RECLAMATION, Cause
from shunter._kernels.buffers cimport reserve
from shunter._kernels.queues cimport NOBODY
from shunter._kernels.quota cimport Account, Amount, Node, first_borrower, positive, unused_guarantee
from shunter._kernels.running cimport Holding, evicts_before
from shunter._kernels.victims cimport Filter, VictimSearch, borrows_contested, first_candidate, next_candidate


cdef enum Tier:
    # Queues give in this order.
    OWED     # the head fits in the quota of a subtree that this queue is outside of
    RIVAL    # the head would borrow too
    OWN


cdef struct Source:
    Node* queue
    Node* fork  # the lowest cohort that it shares with the head's queue
    Tier tier
    Holding* first
    Holding* next
    Filter allowed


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

    def __dealloc__(self):
        PyMem_Free(self.sources)

    cdef bint search(self) except -1:
        self.find_sources()
        if not self.n_sources:
            return False
        if self.n_sources == self.in_tier[<int>OWN] or not (self.policy.may_borrow or self.is_under_quota()):
            return self.run(True)
        # A run that rules out borrowing has more candidates but must free more, so either may be the one that works.
        cdef bint first = self.policy.may_borrow or self.in_tier[<int>OWED] > 0
        return self.run(first) or self.run(not first)

    cdef bint is_under_quota(self) noexcept:
        cdef int32_t i
        for i in range(self.contested.size):
            if self.contested.items[i].account.usage >= self.contested.items[i].account.quota:
                return False
        return True

    cdef bint fits_in_quota_of(self, Node* node) noexcept:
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
        cdef Node* inner = self.home
        cdef bint owed = False
        self.n_sources = 0
        self.in_tier[:] = [0, 0, 0]
        if self.policy.within_queue != NOBODY:
            self.add_source(self.home, NULL, OWN, self.filter_for(self.policy.within_queue))
        while self.policy.within_cohort != NOBODY and inner.parent != NULL:
            owed = owed or self.fits_in_quota_of(inner)
            self.add_borrowers(inner.parent, inner, OWED if owed else RIVAL, self.filter_for(self.policy.within_cohort))
            inner = inner.parent
        return 0

    cdef int add_borrowers(self, Node* cohort, Node* inner, Tier tier, Filter allowed) except -1:
        cdef Node* member = first_borrower(cohort)
        while member != NULL:
            if member != inner and borrows_contested(&self.contested, member):
                if member.is_queue:
                    self.add_source(member, inner.parent, tier, allowed)
                else:
                    self.add_borrowers(member, inner, tier, allowed)
            member = member.next_borrower
        return 0

    cdef int add_source(self, Node* queue, Node* fork, Tier tier, Filter allowed) except -1:
        cdef Holding* first = first_candidate(self, queue, allowed) if queue.admitting else NULL
        if first != NULL:
            reserve(&self.sources, &self.capacity, self.n_sources + 1, sizeof(Source))
            self.sources[self.n_sources] = Source(queue, fork, tier, first, first, allowed)
            self.n_sources += 1
            self.in_tier[<int>tier] += 1
        return 0

    cdef Filter allowed_in(self, Source* source, bint borrowing) noexcept:
        if borrowing and source.tier == RIVAL:
            return Filter(min(self.priority - 1, self.policy.borrow_threshold), False)
        return source.allowed

    cdef Cause cause_for(self, Source* source) noexcept:
        if source.tier == OWN:
            return IN_QUEUE
        if source.tier == RIVAL and self.policy.may_borrow:
            if source.next.priority <= self.allowed_in(source, True).up_to:
                return RECLAIM_WHILE_BORROWING
        return RECLAMATION

    cdef bint still_borrows(self, Source* source) noexcept:
        cdef Node* node = source.queue
        while node != source.fork:
            if not borrows_contested(&self.contested, node):
                return False
            node = node.parent
        return True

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
            if not borrowing or sources[i].tier != RIVAL or self.policy.may_borrow:
                sources[i].next = next_candidate(self, sources[i].first, self.allowed_in(&sources[i], borrowing))
                if sources[i].next != NULL:
                    sources[i], sources[n_live] = sources[n_live], sources[i]
                    n_live += 1
        for i in range(n_live // 2 - 1, -1, -1):
            self.sink(i, n_live)
        while n_live:
            if sources.tier != OWN and not self.still_borrows(sources):
                sources.next = NULL
            elif self.take(sources.next, sources.queue, self.cause_for(sources), borrowing):
                self.fill_back(borrowing)
                return True
            else:
                sources.next = next_candidate(self, sources.next.next, self.allowed_in(sources, borrowing))
            if sources.next == NULL:
                n_live -= 1
                sources[0], sources[n_live] = sources[n_live], sources[0]
            self.sink(0, n_live)
        self.put_all_back()
        return False
