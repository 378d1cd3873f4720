"""See search.pxd."""

from cpython.mem cimport PyMem_Free
from libc.string cimport memmove

from shunter._kernels.preempt.eligibility cimport (
    EVICTABLE, MIN_RUNTIME, OTHER_TREE, WITHIN_QUOTA, first_within_quota, terms_for,
)
from shunter._kernels.preempt.totals cimport held_up_to, survey
from shunter._kernels.quota.tree cimport Charge, QuotaNode, available, lowest_common
from shunter._kernels.state.attempts cimport IN_QUEUE, RECLAMATION, Victim, add_victim
from shunter._kernels.state.queues cimport NOBODY
from shunter._kernels.state.trial cimport put_back, remove, rollback
from shunter._kernels.state.workloads cimport MAX_BORROWING_ROUNDS, MAX_CONTESTABLE_ROUNDS, MAX_ROUNDS

PROTECTIONS = (
    "evictable", "frees-nothing", "other-tree", "queue-inactive", "within-quota", "never-in-queue", "never-in-cohort",
    "priority-not-lower", "not-newer", "never-as-borrower", "not-lower-as-borrower", "above-threshold", "fair-share",
    "min-runtime",
)


cdef class Refiner:
    cdef bint refine(self, VictimSearch search, int32_t mark) except -1:
        return True

    cdef bint protects(self, Holding* holding) except -1:
        return False


cdef class VictimSearch:
    def __cinit__(self, Rules rules):
        self.rules = rules

    def __dealloc__(self):
        PyMem_Free(self.wanted.items)
        PyMem_Free(self.preemptor.contested.items)
        PyMem_Free(self.victims.items)

    cdef bint search(self) except -1:
        """Fill in `victims` by `take`, and say whether the head fits without them."""
        raise NotImplementedError

    cdef int judge(self, Holding* holding, TreeNode* queue, TreeNode* fork) except -1:
        """The Protection of a workload whose queue may give. `fork` is the lowest node above it and the head."""
        raise NotImplementedError

    cdef void begin(self, Attempt attempt, bint with_nodes) noexcept:
        self.attempt, self.trial = attempt, attempt.trial
        self.with_nodes = with_nodes and attempt.n_asks
        self.preemptor.home = &attempt.queue.node
        self.preemptor.policy = attempt.queue.policy
        self.preemptor.priority = attempt.slot.priority
        self.preemptor.arrival = attempt.slot.arrival
        self.wanted_is_charged = self.surveyed = self.preemptor.for_nodes = False
        self.before_victims = self.trial.size

    cdef bint find(self, Attempt attempt, bint with_nodes) except -1:
        """Fill in `victims`, or say that there are none. Leaves all usage as it was."""
        self.victims.size = 0
        if attempt.queue.policy.within_queue == NOBODY and attempt.queue.policy.within_cohort == NOBODY:
            return False
        self.begin(attempt, with_nodes)
        cdef int32_t mark = self.trial.size
        cdef bint found = self.thorough_search()
        if found and self.patience is not None:
            found = self.patience.refine(self, mark)
        if found and self.rules.limit_rematches and attempt.rounds >= MAX_CONTESTABLE_ROUNDS:
            found = self.limit_rematch(mark)
        rollback(self.trial, mark)
        cdef TreeNode* cohort = self.preemptor.home.parent if self.surveyed else NULL
        while cohort != NULL:  # The trial has unsettled their surveys, which hold again.
            cohort.surveyed = True
            cohort = cohort.parent
        if not found:
            self.victims.size = 0
        return found

    cdef void survey_cohorts(self) noexcept:
        cdef TreeNode* cohort = NULL if self.surveyed else self.preemptor.home.parent
        self.surveyed = True
        while cohort != NULL:
            survey(cohort, self.by_shares)
            cohort = cohort.parent

    cdef Amount evictable_at_home(self, Account* account) noexcept:
        """No more than this can the head's own queue give."""
        cdef TreeNode* home = self.preemptor.home
        return held_up_to(home, account, terms_for(&self.preemptor, home, False).up_to)

    cdef void reset(self, int32_t mark) noexcept:
        """Forget the answer, for a trial that is back at `mark`."""
        self.victims.size, self.wanted_is_charged, self.before_victims = 0, False, mark

    cdef bint thorough_search(self) except -1:
        cdef int32_t mark = self.trial.size
        return self.refined_search() or (
            self.with_nodes and self.clearing is not None and self.clearing.refine(self, mark)
        )

    cdef bint refined_search(self) except -1:
        cdef int32_t mark = self.trial.size
        return self.search() and (self.refiner is None or self.refiner.refine(self, mark))

    cdef bint search_again(self, int32_t mark) except -1:
        rollback(self.trial, mark)
        self.reset(mark)
        return self.search()

    cdef tuple protection(self, Attempt attempt, Holding* holding, TreeNode* queue):
        """Why a workload would be no candidate in `find`, in words, and the name of the queue or cohort concerned."""
        self.begin(attempt, False)
        cdef TreeNode* fork = lowest_common(queue, self.preemptor.home)
        cdef TreeNode* node = NULL if fork == NULL else first_within_quota(&self.preemptor, queue, fork, self.by_shares)
        cdef int32_t mark = self.trial.size
        cdef int found = OTHER_TREE if fork == NULL else WITHIN_QUOTA if node else self.judge(holding, queue, fork)
        rollback(self.trial, mark)
        if found == EVICTABLE and self.refiner is not None and self.refiner.protects(holding):
            found = MIN_RUNTIME
        return PROTECTIONS[found], (<QuotaNode>(queue if node == NULL else node).owner).name

    cdef bint limit_rematch(self, int32_t mark) except -1:
        """The improvement limit-rematches: whether a head that has evicted before, to no lasting effect, may again.

        Shares and priorities can each favour another side, so it is left with its own queue and its nominal quota,
        and then with its nominal quota alone.
        """
        cdef Victim* victim
        cdef Charge* wanted
        cdef int32_t i
        cdef bint borrows = False, any_new = False, contestable = False, owed = False
        for i in range(self.wanted.size):
            wanted = &self.wanted.items[i]
            borrows |= wanted.account.usage + (0 if self.wanted_is_charged else wanted.amount) > wanted.account.quota
        for i in range(self.victims.size):
            victim = &self.victims.items[i]
            if victim.holding.is_claim or not victim.holding.stopping:
                any_new = True
                if victim.cause == RECLAMATION and not self.by_shares:
                    owed = True  # if not to its queue, then to a cohort above it
                elif victim.cause != IN_QUEUE:
                    contestable = borrows
        if any_new and self.attempt.rounds >= (MAX_BORROWING_ROUNDS if borrows and not owed else MAX_ROUNDS):
            return False
        if not contestable:
            return True
        rollback(self.trial, mark)
        self.victims.size = 0
        self.preemptor.policy.within_cohort = NOBODY
        return self.refined_search()

    cdef bint fits(self, bint may_borrow) except -1:
        cdef Charge* charge
        cdef Amount amount
        cdef int32_t i
        for i in range(self.wanted.size):
            charge = &self.wanted.items[i]
            amount = 0 if self.wanted_is_charged else charge.amount
            if not may_borrow and charge.account.usage + amount > charge.account.quota:
                return False
            if available(charge.account) < amount:
                return False
        return not self.with_nodes or self.attempt.can_place(False)

    cdef bint take(self, Holding* holding, TreeNode* queue, Cause cause, bint may_borrow) except -1:
        """Add a victim, and say whether the head fits now."""
        add_victim(&self.victims, Victim(holding, queue, cause))
        remove(self.trial, holding, self.with_nodes)
        return self.fits(may_borrow)

    cdef int spare_needless(self, bint may_borrow) except -1:
        """Early victims may be made needless by later ones. Each is tried running again, the least evictable first."""
        cdef Victim* victims = self.victims.items
        cdef Victim* end = victims + self.victims.size
        cdef Victim* needed = end - 1  # from here to the end; the head didn't fit before the last was taken
        cdef Victim* victim = needed
        cdef int32_t mark
        while victim > victims:
            victim -= 1
            mark = self.trial.size
            put_back(self.trial, victim.holding, self.with_nodes)
            if not self.fits(may_borrow):
                rollback(self.trial, mark)
                needed -= 1
                needed[0] = victim[0]
        self.victims.size = end - needed
        memmove(victims, needed, self.victims.size * sizeof(Victim))
        return 0

    cdef int start_over(self) except -1:
        self.victims.size = 0
        return rollback(self.trial, self.before_victims)
