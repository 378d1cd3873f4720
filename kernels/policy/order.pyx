"""The order of heads by remembered usage: at each cohort, the member that has used least for its weight goes first.

Each cohort has a heap with the heads of its queues and the best head of each cohort below it. A turn changes usage
only on the way from its queue to the root, so only there is the best head found again: O(depth x log heads).
"""

cimport cython
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject
from libc.math cimport M_LN2, sqrt
from libc.stdint cimport INT32_MAX, int32_t, int64_t

from shunter._kernels.base.buffers cimport reserve
from shunter._kernels.base.heap cimport (
    Entry, Heap, HeapIndex, entry_precedes, heap_free, heap_push, heap_remove, ordered_bits,
)
from shunter._kernels.base.lists cimport truncate
from shunter._kernels.base.prefetch cimport prefetch, prefetch_lines
from shunter._kernels.cycle.heads cimport HeadOrder
from shunter._kernels.policy.run_times cimport rough_exp
from shunter._kernels.policy.settings cimport Settings
from shunter._kernels.policy.teams cimport Team, size_of, team_of
from shunter._kernels.policy.tracker cimport Tracker, time_of
from shunter._kernels.quota.tree cimport QuotaNode, TreeNode
from shunter._kernels.state.attempts cimport ADMITTED, EVICTING, Attempt


cdef struct Head:
    PyObject* attempt
    int64_t tier    # preemptors whose victims have gone first, then by borrowing, then by priority
    int64_t order   # of submission
    double size
    double burden   # what its expected run time adds to the usage of its team
    double then     # the score of the node that it stands for, once it has started


cdef inline Entry key_of(Head* head, int32_t item, double score, bint weightless) noexcept:
    """Scores that agree to six digits tie, and the order of submission settles that."""
    cdef int32_t rank = <int32_t>(ordered_bits(score) >> 32)
    return Entry(head.tier, rank if weightless else rank - INT32_MAX, item, head.order)


cdef inline Team team_at(TreeNode* node):
    return team_of(<QuotaNode>node.owner)


@cython.final
cdef class UsageOrder(HeadOrder):
    cdef Tracker tracker
    cdef bint by_priority  # between queues too, which under fair sharing it isn't
    cdef Head* heads
    cdef int32_t n_heads
    cdef int32_t n_entered  # of those, how many have been put into a heap
    cdef int32_t last       # the head whose turn it is, or -1
    cdef Heap finalists     # the best head of each tree
    cdef Entry worst        # of the keys that heads have had
    cdef HeapIndex index
    cdef list seated        # the nodes whose teams have something to clear
    cdef int32_t capacities[2]

    def __cinit__(self, Tracker tracker not None, bint by_priority):
        self.tracker = tracker
        self.by_priority = by_priority
        self.seated = []
        self.last = -1

    def __dealloc__(self):
        PyMem_Free(self.heads)
        PyMem_Free(self.index.position)
        heap_free(&self.finalists)

    cdef int add(self, Attempt attempt) except -1:
        reserve(&self.heads, &self.capacities[0], self.n_heads + 1, sizeof(Head))
        reserve(&self.index.position, &self.capacities[1], self.n_heads + 1, sizeof(int32_t))
        self.heads[self.n_heads].attempt = <PyObject*>attempt
        self.n_heads += 1
        prefetch_lines(<PyObject*>attempt.queue.team, 3)
        return 0

    cdef Attempt next(self):
        self.refills = False
        if self.n_heads == 1:  # There is nobody to compare it with.
            self.n_entered += 1
            return <Attempt>self.heads.attempt if self.n_entered == 1 else None
        if self.last >= 0:
            self.follow_turn()
        elif not self.n_entered:
            self.seat_all()
        if not self.finalists.size:
            self.last = -1
            return None
        self.last = self.finalists.entries.item
        heap_remove(&self.finalists, &self.index, self.last)
        cdef Attempt attempt = <Attempt>self.heads[self.last].attempt
        cdef Team root = team_at(attempt.queue.node.root)
        root.n_heads -= 1
        self.refills = root.n_heads > 0 and root.n_starts > 1 and self.may_win_again(&attempt.queue.node)
        return attempt

    cdef bint may_win_again(self, TreeNode* queue) noexcept:
        """Whether a like head of the same queue might come before one of the others. If not, it can wait a cycle."""
        cdef Head* head = &self.heads[self.last]
        cdef Entry again = key_of(head, self.last, head.then, queue.weight == 0)
        return queue.parent != queue.root or entry_precedes(&self.index, &again, &self.worst)

    cdef int seat_all(self) except -1:
        cdef QuotaNode node
        cdef Team root
        cdef int32_t i, height = 0, tallest = 0
        self.worst = Entry(-(1LL << 62), 0, 0, 0)
        for i in range(self.n_heads):
            self.seat(&(<Attempt>self.heads[i].attempt).queue.node)
        while self.n_entered < self.n_heads:
            root = self.enter_next()
            root.n_starts += 1
        while height <= tallest:
            for node in self.seated:
                tallest = max(tallest, node.node.height)
                if node.node.height == height and not node.node.is_queue:
                    self.promote(&node.node)
            height += 1
        return 0

    cdef int seat(self, TreeNode* node) except -1:
        cdef Team team = team_at(node)
        prefetch(team.tallies)
        prefetch_lines(team.seniors.entries, 3)
        while not team.seated:
            self.seated.append(<QuotaNode>node.owner)
            team.seated = True
            if node.parent != NULL:
                team = team_at(node.parent)
                team.top_weight = max(team.top_weight, node.weight)
                node = node.parent
        return 0

    cdef Team enter_next(self):
        """Put the next head that was added into the heap above its queue, and return the team of its root."""
        cdef Settings* settings = &self.tracker.settings
        cdef Head* head = &self.heads[self.n_entered]
        cdef Attempt attempt = <Attempt>head.attempt
        cdef TreeNode* node = &attempt.queue.node
        cdef double backlog
        head.tier = -1 if attempt.queue.sticky == attempt.slot.index else attempt.height
        head.tier = head.tier * (1LL << 32) + (INT32_MAX - <int64_t>attempt.slot.priority if self.by_priority else 0)
        head.order = attempt.slot.arrival.order
        head.size, head.burden = size_of(attempt.shape, node), 0
        if settings.short_first:
            # This fades, or a team with long workloads would get less than its share for as long as it has them.
            backlog = max(self.tracker.store.now - time_of(self.tracker.store, team_at(node).busy_since), 0)
            head.burden = self.tracker.guess(attempt.slot, attempt.queue) * sqrt(head.size) * settings.job_weight
            head.burden *= rough_exp(-backlog / settings.job_fading) * M_LN2 / settings.half_life
        self.push(node, self.n_entered)
        self.n_entered += 1
        cdef Team root = team_at(attempt.queue.node.root)
        root.n_heads += 1
        return root

    cdef int push(self, TreeNode* node, int32_t item) except -1:
        """Let a head stand for a node among its siblings. Those of weight zero come last."""
        cdef Head* head = &self.heads[item]
        if node.parent == NULL:
            return heap_push(&self.finalists, &self.index, key_of(head, item, 0, False))
        cdef Team team = team_at(node), above = team_at(node.parent)
        cdef double present_weight = self.tracker.settings.present_weight
        cdef double score = team.usage(node, self.tracker.now(), present_weight) + present_weight * team.granted
        # Only the ratios of weights may matter.
        cdef double scale = min(above.top_weight / node.weight, 1e100) if node.weight else 1
        cdef Entry key = key_of(head, item, score * scale + head.burden, node.weight == 0)
        head.then = (score + present_weight * head.size) * scale + head.burden
        if entry_precedes(&self.index, &self.worst, &key):
            self.worst = key
        return heap_push(&above.heads, &self.index, key)

    cdef int promote(self, TreeNode* cohort) except -1:
        cdef Team team = team_at(cohort)
        if not team.heads.size:
            return 0
        cdef int32_t best = team.heads.entries.item
        heap_remove(&team.heads, &self.index, best)
        return self.push(cohort, best)

    cdef int follow_turn(self) except -1:
        """A tree admits no more in a cycle than it had heads, so a cycle costs what its heads cost."""
        cdef Attempt attempt = <Attempt>self.heads[self.last].attempt
        cdef TreeNode* node = &attempt.queue.node
        cdef Team team, root = team_at(node.root)
        root.n_starts -= attempt.outcome == ADMITTED
        while node != NULL and (attempt.outcome == ADMITTED or attempt.outcome == EVICTING):
            team = team_at(node)
            team.granted += self.heads[self.last].size
            node = node.parent
        if self.n_entered < self.n_heads:
            self.enter_next()
        node = attempt.queue.node.parent
        while node != NULL and root.n_starts:
            self.promote(node)
            node = node.parent
        return 0

    cdef void clear(self) noexcept:
        cdef Team team
        for node in self.seated:
            team = <Team>(<QuotaNode>node).team
            team.heads.size = team.n_heads = team.n_starts = team.seated = 0
            team.granted = team.top_weight = 0
        truncate(self.seated, 0)
        self.n_heads = self.n_entered = self.finalists.size = self.refills = 0
        self.last = -1
