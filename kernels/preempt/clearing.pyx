"""A second look for victims, for a head that could have its quota but was found no nodes.

evict-for-nodes (Kueue 10497) widens the candidates to those that hold nodes with other resources than the head's.

reclaim-by-domain (Kueue 10815) is for a search that took a borrower here and a borrower there, until their queue
borrowed nothing, without clearing any one rack. Each domain gets a plan, the victims that would clear it. The cheapest
plans are then put to the ordinary search, with the other queues' other workloads hidden, so its rules decide as ever.
"""

cimport cython
from libc.stdint cimport int32_t

from shunter._kernels.base.placer cimport Ask, Layout
from shunter._kernels.preempt.eligibility cimport (
    EVICTABLE, Terms, first_candidate, first_within_quota, next_candidate, terms_for,
)
from shunter._kernels.preempt.search cimport Refiner, VictimSearch
from shunter._kernels.quota.tree cimport Account, Charge, TreeNode, lowest_common
from shunter._kernels.state.attempts cimport RECLAMATION
from shunter._kernels.state.queues cimport NOBODY
from shunter._kernels.state.running cimport Holding
from shunter._kernels.state.trial cimport put_back, remove, rollback

from heapq import heappop, heappush
from operator import itemgetter

cdef int MAX_PLANS_TRIED = 64
cdef int MAX_PLANS_REDONE = 8
cdef double LEAST_COST = 1e-3  # so that of two plans that free as much, the one with fewer victims wins


@cython.final
@cython.no_gc
cdef class Candidate:
    cdef Holding* holding
    cdef TreeNode* queue
    cdef TreeNode* fork  # the lowest node above it and the head
    cdef double cost     # what it holds, in multiples of what the head wants; nothing if it is stopping


cdef Candidate new_candidate(VictimSearch search, Holding* holding, TreeNode* queue, TreeNode* fork):
    cdef Candidate candidate = Candidate.__new__(Candidate)
    cdef Charge* wanted
    cdef int32_t i, j
    candidate.holding, candidate.queue, candidate.fork = holding, queue, fork
    if not holding.stopping:
        candidate.cost = LEAST_COST
        for i in range(search.wanted.size):
            wanted = &search.wanted.items[i]
            for j in range(holding.n_charges if wanted.amount > 0 else 0):
                if holding.charges[j].account.pair == wanted.account.pair:
                    candidate.cost += <double>holding.charges[j].amount / <double>wanted.amount
    return candidate


cdef int gather(VictimSearch search, TreeNode* node, list candidates) except -1:
    """Add all that the search might take from the queues at and below `node`."""
    cdef TreeNode* member = node.first_busy
    while member != NULL:
        gather(search, member, candidates)
        member = member.next_busy
    if not node.is_queue:
        return 0
    cdef TreeNode* fork = lowest_common(node, search.preemptor.home)
    if first_within_quota(&search.preemptor, node, fork, search.by_shares) != NULL:
        return 0
    cdef Terms terms = terms_for(&search.preemptor, node, False)
    cdef Holding* holding = first_candidate(&search.preemptor, node, terms)
    while holding != NULL:
        candidates.append(new_candidate(search, holding, node, fork))
        holding = next_candidate(&search.preemptor, holding.next, terms)
    return 0


def eviction_order(Candidate candidate):
    """Other queues first. It is total, since the order in which `gather` meets queues isn't in a snapshot."""
    cdef Holding* holding = candidate.holding
    own = candidate.queue == candidate.fork
    return not holding.stopping, own, holding.priority, -holding.admitted_at, holding.arrival.order, holding.is_claim


cdef bint holds_borrowed(Candidate candidate) noexcept:
    """Whether it holds something that is borrowed at every level below the fork."""
    cdef Account* account
    cdef int32_t i
    for i in range(candidate.holding.n_charges):
        account = candidate.holding.charges[i].account
        while account != NULL and account.node != candidate.fork and account.usage > account.quota:
            account = account.parent
        if account != NULL and account.node == candidate.fork:
            return True
    return False


cdef int hide(list candidates, bint hidden) except -1:
    for candidate in candidates:
        (<Candidate>candidate).holding.hidden = hidden
    return 0


@cython.final
cdef class Clearing(Refiner):
    cdef VictimSearch search  # only during `refine`
    cdef int32_t mark

    cdef bint refine(self, VictimSearch search, int32_t mark) except -1:
        """O(candidates x log candidates) for the plans, and one search for each that is tried."""
        self.search, self.mark = search, mark
        try:
            return self.could_have_quota() and self.look()
        finally:
            self.search = None

    cdef int start_over(self) except -1:
        rollback(self.search.trial, self.mark)
        self.search.reset(self.mark)
        return 0

    cdef bint could_have_quota(self) except -1:
        cdef VictimSearch search = self.search
        self.start_over()
        search.with_nodes = False
        cdef bint possible = search.fits(True) or search.search()
        self.start_over()
        search.with_nodes = True
        return possible

    cdef bint look(self) except -1:
        cdef VictimSearch search = self.search
        cdef list usual = [], wider = [], entitled = [], shielded = []
        cdef Candidate candidate
        cdef TreeNode* home = search.preemptor.home
        cdef TreeNode* top = home if search.preemptor.policy.within_cohort == NOBODY else home.root
        gather(search, top, usual)
        if search.rules.reclaim_by_domain and self.clear_a_domain(usual):
            return True
        if not search.rules.evict_for_nodes:
            return False
        search.preemptor.for_nodes = True
        gather(search, top, wider)
        for candidate in wider:
            (entitled if holds_borrowed(candidate) else shielded).append(candidate)
        known = {<size_t>candidate.holding for candidate in usual}
        if all([<size_t>candidate.holding in known for candidate in entitled]) or not self.suffice(entitled):
            return False
        hide(shielded, True)
        try:
            return search.refined_search() or (search.rules.reclaim_by_domain and self.clear_a_domain(entitled))
        finally:
            hide(shielded, False)

    cdef bint suffice(self, list candidates) except -1:
        """Whether the head would have nodes without all of them."""
        for candidate in candidates:
            remove(self.search.trial, (<Candidate>candidate).holding, True)
        cdef bint enough = self.search.attempt.can_place(False)
        self.start_over()
        return enough

    cdef bint may_go(self, Candidate candidate) except -1:
        """Whether the search would allow it as the next victim."""
        cdef VictimSearch search = self.search
        cdef int32_t mark = search.trial.size
        if first_within_quota(&search.preemptor, candidate.queue, candidate.fork, search.by_shares) != NULL:
            return False
        cdef bint allowed = search.judge(candidate.holding, candidate.queue, candidate.fork) == EVICTABLE
        rollback(search.trial, mark)
        search.wanted_is_charged = False
        return allowed and not (search.refiner is not None and search.refiner.protects(candidate.holding))

    cdef bint clear_a_domain(self, list candidates) except -1:
        cdef Candidate candidate
        self.start_over()
        cdef list foreign = [candidate for candidate in candidates if candidate.queue != candidate.fork]
        if not foreign:
            return False  # Its own queue has given all that it can.
        cdef list allowed = [candidate for candidate in candidates if self.may_go(candidate)]
        if not (allowed and self.suffice(allowed)):
            return False
        allowed.sort(key=eviction_order)
        cdef list plans = []
        for number, tenants in enumerate(self.tenants_by_domain(allowed)):
            self.add_plan(plans, number, tenants)
        cdef int n_redone = 0
        for _ in range(MAX_PLANS_TRIED):
            if not plans:
                break
            *_, number, victims, tenants = heappop(plans)
            if self.search_among(self.with_quota(victims, allowed), foreign):
                return True
            if n_redone < MAX_PLANS_REDONE:
                n_redone += self.add_plan(plans, number, self.without_refused(tenants, victims))
        return False

    cdef list tenants_by_domain(self, list candidates):
        """For each domain that might take the head, the candidates in it, those on the cheapest hosts first."""
        cdef Candidate candidate
        cdef Ask* ask
        attempt, placer = self.search.attempt, self.search.trial.placer
        gang = attempt.shape.gang_for(placer)
        cdef dict required = {}, levels = {}, costs = {}, domains = {}
        for i in range(attempt.n_asks):
            ask = &attempt.asks[i]
            level, together = placer.levels_of(gang, ask.set_index, ask.flavor)
            required.setdefault(ask.flavor, set()).add(level)
            levels[ask.flavor] = sorted({*together, *levels.get(ask.flavor, ())})

        cdef list stays = [
            (flavor, path, candidate)
            for candidate in candidates if candidate.holding.layout != NULL
            for flavor in levels
            for path in placer.paths_of(<Layout>candidate.holding.layout, flavor)
        ]
        for flavor, path, candidate in stays:
            for level in levels[flavor]:
                costs[flavor, path[:level]] = costs.get((flavor, path[:level]), 0) + candidate.cost
        cdef list ranked = [
            ([(costs[flavor, path[:level]], flavor, path[:level]) for level in levels[flavor]], flavor, path, candidate)
            for flavor, path, candidate in stays
        ]
        for _, flavor, path, candidate in sorted(ranked, key=itemgetter(0)):
            for level in sorted(required[flavor]):
                domains.setdefault((flavor, path[:level]) if level else None, {})[candidate] = None
            if attempt.n_asks > 1:  # Each pod set may have a domain of its own.
                domains.setdefault(None, {})[candidate] = None
        return [list(tenants) for tenants in domains.values()]

    cdef bint add_plan(self, list plans, int number, list tenants) except -1:
        """Push a domain's plan on the heap, if its tenants can make room: take them in order, spare the needless."""
        cdef Candidate candidate
        cdef list taken = [], victims = []
        attempt, trial = self.search.attempt, self.search.trial
        for candidate in tenants:
            remove(trial, candidate.holding, True)
            taken.append(candidate)
            if attempt.can_place(False):
                break
        else:
            return self.start_over()
        for candidate in sorted(taken, key=eviction_order, reverse=True):
            put_back(trial, candidate.holding, True)
            if not attempt.can_place(False):
                remove(trial, candidate.holding, True)
                victims.append(candidate)
        self.start_over()
        own = sum([candidate.cost for candidate in victims if candidate.queue == candidate.fork])
        priority = max([candidate.holding.priority for candidate in victims], default=0)
        heappush(plans, (own, sum([candidate.cost for candidate in victims]), priority, number, victims[::-1], tenants))
        return True

    cdef list with_quota(self, list victims, list candidates):
        """The victims, and from other queues as many more as the head's quota takes."""
        cdef VictimSearch search = self.search
        cdef Candidate candidate
        cdef list chosen = list(victims)
        for candidate in victims:
            remove(search.trial, candidate.holding, False)
        search.with_nodes = False
        for candidate in () if search.fits(True) else candidates:
            if candidate.queue != candidate.fork and not candidate.holding.absent and self.may_go(candidate):
                chosen.append(candidate)
                if search.take(candidate.holding, candidate.queue, RECLAMATION, True):
                    break
        self.start_over()
        search.with_nodes = True
        return chosen

    cdef bint search_among(self, list shown, list foreign) except -1:
        hide(foreign, True)
        hide(shown, False)
        try:
            return self.search.refined_search() or self.start_over()
        finally:
            hide(foreign, False)

    cdef list without_refused(self, list tenants, list victims):
        """The tenants, less those of the first queue that can't give as much as the victims ask of it."""
        cdef Candidate candidate, refused = None
        cdef set given = set()
        for candidate in victims:
            if not self.may_go(candidate):
                refused = candidate
                break
            remove(self.search.trial, candidate.holding, False)
            given.add(candidate)
        self.start_over()
        if refused is None:
            return []
        return [candidate for candidate in tenants if candidate.queue != refused.queue or candidate in given]
