"""See watchlist.pxd."""

cimport cython
from libc.stdint cimport uintptr_t

from shunter._kernels.base.heap cimport ordered_bits
from shunter._kernels.cycle.fit_tree cimport first_up_to, least_amount, with_fit, without_fit
from shunter._kernels.preempt.eligibility cimport terms_by_policy
from shunter._kernels.preempt.totals cimport held_up_to
from shunter._kernels.quota.shares cimport share_of
from shunter._kernels.quota.tree cimport (
    Charge, DominantShare, TreeNode, available, positive, potential_of, unused_guarantee,
)
from shunter._kernels.state.queues cimport NOBODY, Cover, Flavor, FlavorTable, cover_of
from shunter._kernels.state.shapes cimport POD_COUNT, REQUESTED, Need, PodSetShape, total_of
from shunter._kernels.state.trial cimport add_usage, rollback
from shunter._kernels.state.workloads cimport Slot, key_among_heads, parked_heap


@cython.final
cdef class Pool:
    pass


@cython.final
cdef class Shelf:
    pass


@cython.final
cdef class Watch:
    pass


cdef inline Account* root_of(Account* account) noexcept:
    while account.parent != NULL:
        account = account.parent
    return account


cdef inline Amount evictable(Queue queue, Account* account, int32_t priority) noexcept:
    return held_up_to(&queue.node, account, terms_by_policy(&queue.policy, priority, True, False).up_to)


cdef inline Amount reclaimable(Queue queue, Account* account) noexcept:
    return 0 if queue.policy.within_cohort == NOBODY else account.quota - account.usage


cdef inline void unfile(Shelf shelf) noexcept:
    if shelf.pool is not None:
        shelf.pool.shelves = without_fit(shelf.pool.shelves, &shelf.place)
        shelf.pool = None


@cython.final
cdef class Watchlist:
    def __cinit__(self, Store store not None, bint by_shares):
        self.store, self.by_shares = store, by_shares
        self.watches, self.shelves, self.pools, self.stirred = {}, {}, {}, {}
        store.waiting.start_watching()

    def clear(self):
        """Quota is about to be configured, so every watched class is woken in the ordinary way."""
        cdef EquivalenceClass group
        for group, (queue, _) in self.watches.items():
            if group.watched:
                self.store.waiting.set_watched(queue, group, False)
                self.store.waiting.wake(queue)
        self.watches, self.shelves, self.pools, self.stirred = {}, {}, {}, {}

    cdef int watch_newly_parked(self) except -1:
        cdef EquivalenceClass group
        cdef list parked = self.store.waiting.newly_parked
        self.catch_up()
        while parked:
            queue, group = parked.pop()
            if group.hopeless and not group.watched and parked_heap(group).size and self.can_watch(queue):
                needs = self.needs_of(queue, group)
                if needs is not None:
                    self.watch(queue, group, needs)
        return 0

    cdef bint can_watch(self, Queue queue) noexcept:
        """Whether what the queue could get depends on nothing but its own workloads and the room at the root."""
        cdef bint reclaims = queue.policy.within_cohort != NOBODY
        cdef TreeNode* cohort = queue.node.parent
        cdef Account* account
        cdef int32_t i
        if queue.usage_based or (reclaims and (self.by_shares or queue.policy.may_borrow)):
            return False
        if cohort != NULL and cohort.parent != NULL and (reclaims or self.by_shares):
            return False
        for i in range(queue.node.n_accounts):
            account = queue.node.accounts[i].parent if queue.node.accounts[i].configured else NULL
            while account != NULL and account.parent != NULL:
                if account.guaranteed or account.ceiling < potential_of(account.parent):
                    return False
                account = account.parent
        return True

    cdef Amount reach(self, Queue queue, Account* account, int32_t priority) noexcept:
        """The most that a workload could get of an account now, evictions included."""
        cdef Amount free = available(account)
        if queue.policy.within_cohort != NOBODY:
            free = max(free, reclaimable(queue, account))
        return free + evictable(queue, account, priority)

    cdef list needs_of(self, Queue queue, EquivalenceClass group):
        """The (flavor, resource, amount) of which it must be able to get one. None if quota is not what it lacks."""
        cdef Cover* cover
        cdef Need* need
        cdef int32_t i
        cdef set tried = set()
        for i in range(group.shape.n_needs):
            need = &group.shape.needs[i]
            cover = cover_of(queue, need.resource)
            if cover == NULL and need.origin == REQUESTED and not self.store.rules.ignore_undeclared:
                if total_of(need, group.shape.sets[need.set_index].count):
                    return []
            elif cover != NULL and (need.set_index, cover.group) not in tried:
                tried.add((need.set_index, cover.group))
                needs = self.needs_in(queue, group, need.set_index, cover.group)
                if needs is not None:
                    return needs
        return None

    cdef list needs_in(self, Queue queue, EquivalenceClass group, int32_t set_index, int32_t table_index):
        """The same, for one pod set and one resource group."""
        cdef FlavorTable* table = &queue.groups[table_index]
        cdef PodSetShape* pod_set = &group.shape.sets[set_index]
        cdef int32_t row, i, count = min(pod_set.count, pod_set.min_count)
        cdef bint evicts = queue.policy.within_queue != NOBODY or queue.policy.within_cohort != NOBODY
        cdef Account* account
        cdef Cover* cover
        cdef Need* need
        cdef list needs = []
        for row in range(table.n_flavors):
            for i in range(pod_set.first_need, pod_set.end_need):
                need = &group.shape.needs[i]
                cover = cover_of(queue, need.resource)
                # Without count-pods, a head evicts whether or not that gets it the `pods`.
                if cover == NULL or cover.group != table_index or (evicts and need.origin == POD_COUNT):
                    continue
                account = queue.grid[table.first_account + row * table.n_resources + cover.column]
                if total_of(need, count) > positive(self.reach(queue, account, group.priority)):
                    needs.append((<str>account.flavor, <str>account.resource, <object>total_of(need, count)))
                    break
            else:
                if (<Flavor>queue.choices[table.first_flavor + row]).judge(group.shape.pod_sets)[set_index] is None:
                    return None
        return needs

    cdef int watch(self, Queue queue, EquivalenceClass group, list needs) except -1:
        cdef Slot first = self.store.table.slots[parked_heap(group).entries.item]
        cdef Account* account
        cdef Watch watch
        cdef Shelf shelf
        cdef list watches = []
        self.watches[group] = (queue, watches)
        for flavor, resource, amount in needs:
            account = queue.find((flavor, resource))
            if account == NULL:
                raise ValueError(f"queue {queue.name!r} has no {resource} in flavor {flavor}")
            shelves = self.shelves.setdefault(queue, {})
            shelf = shelves.get((<uintptr_t>account, group.priority))
            if shelf is None:
                shelf = shelves[<uintptr_t>account, group.priority] = Shelf.__new__(Shelf)
                shelf.queue, shelf.account, shelf.priority = queue, account, group.priority
                shelf.place.owner = <void*>shelf
            watch = Watch.__new__(Watch)
            watch.shelf, watch.group, watch.place.owner = shelf, group, <void*>watch
            watch.place.amount, watch.place.key = <long long>amount, key_among_heads(first)
            shelf.watches = with_fit(shelf.watches, &watch.place)
            watches.append(watch)
        self.store.waiting.set_watched(queue, group, True)
        self.store.waiting.changed_queues[queue] = None
        return 0

    cdef list saved(self, EquivalenceClass group):
        cdef Watch watch
        return [
            (<str>watch.shelf.account.flavor, <str>watch.shelf.account.resource, <long long>watch.place.amount)
            for watch in self.watches[group][1]
        ]

    cdef int unwatch(self, EquivalenceClass group) except -1:
        cdef Watch watch
        queue, watches = self.watches.pop(group)
        for watch in watches:
            watch.shelf.watches = without_fit(watch.shelf.watches, &watch.place)
        self.store.waiting.changed_queues[queue] = None
        return 0

    cdef int catch_up(self) except -1:
        """Follow the classes whose workloads have changed, and the queues whose usage has."""
        cdef dict classes = self.store.waiting.changed_classes, queues = self.store.waiting.changed_queues
        cdef EquivalenceClass group
        cdef Queue queue
        cdef Shelf shelf
        cdef int32_t i
        for group in classes:
            if group in self.watches:
                queue, needs = self.watches[group][0], self.saved(group)
                self.unwatch(group)
                if group.watched:
                    self.watch(queue, group, needs)
        classes.clear()
        for queue in queues if self.shelves else ():
            for place, shelf in list(self.shelves.get(queue, {}).items()):
                unfile(shelf)
                if shelf.watches == NULL:
                    del self.shelves[queue][place]
                else:
                    self.file(shelf)
            for i in range(queue.node.n_accounts):
                pool = self.pools.get(<uintptr_t>root_of(queue.node.accounts[i]))
                if pool is not None:
                    self.stirred[pool] = None
        queues.clear()
        return 0

    cdef int file(self, Shelf shelf) except -1:
        """Put a shelf in its pool, unless its queue's own limit rules out all of it."""
        cdef Account* account = shelf.account
        cdef Account* root = root_of(account)
        cdef Charge least = Charge(least_amount(shelf.watches), account, 0, 0)
        cdef Amount lacking = least.amount - evictable(shelf.queue, account, shelf.priority)
        if lacking > account.ceiling - account.usage:
            return 0
        shelf.place.amount = lacking - (0 if root == account else unused_guarantee(account))
        if shelf.queue.policy.within_cohort != NOBODY and lacking <= reclaimable(shelf.queue, account):
            shelf.place.amount = -((<Amount>1) << 120)  # whatever the root has
        shelf.place.standing, shelf.place.key = account.usage + least.amount > account.quota, shelf.watches.first.key
        cdef int32_t mark = self.store.trial.size
        cdef DominantShare share
        if self.by_shares:
            add_usage(self.store.trial, &least, 1, 1)
            share = share_of(&shelf.queue.node)
            shelf.place.standing = ordered_bits(float("inf") if share.infinite else share.value)
            rollback(self.store.trial, mark)
        shelf.pool = self.pools.get(<uintptr_t>root)
        if shelf.pool is None:
            shelf.pool = self.pools[<uintptr_t>root] = Pool.__new__(Pool)
            shelf.pool.account = root
        shelf.pool.shelves = with_fit(shelf.pool.shelves, &shelf.place)
        return 0

    cdef bint has_room(self) except -1:
        """Whether `wake` would wake anything."""
        cdef Pool pool
        self.catch_up()
        for pool in list(self.stirred):
            if first_up_to(pool.shelves, available(pool.account)) != NULL:
                return True
            del self.stirred[pool]
        return False

    def candidates(self):
        """The keys that `wake` may make heads: the first that has room on each shelf. O(shelves)."""
        cdef Shelf shelf
        cdef Fit* first
        cdef list slots = []
        for shelves in self.shelves.values() if self.has_room() else ():
            for shelf in shelves.values():
                first = first_up_to(shelf.watches, self.reach(shelf.queue, shelf.account, shelf.priority))
                if first != NULL and shelf.queue.node.admitting:
                    slots.append(self.store.table.slots[first.key.item])
        return sorted({(<Slot>slot).key for slot in slots})

    cdef int wake(self) except -1:
        """In each pool, wake a class from each of the first shelves, until they would use its room up."""
        cdef Pool pool
        cdef Shelf shelf
        cdef Fit* first
        cdef Amount room
        cdef dict woken = {}
        if not self.has_room():
            return 0
        for pool in self.stirred:
            room = available(pool.account)
            first = first_up_to(pool.shelves, room)
            while first != NULL:
                shelf = <Shelf>first.owner
                unfile(shelf)
                first = first_up_to(shelf.watches, self.reach(shelf.queue, shelf.account, shelf.priority))
                if first != NULL:
                    woken[(<Watch>first.owner).group] = shelf.queue
                    room -= first.amount
                first = first_up_to(pool.shelves, room)
        for group, queue in woken.items():
            self.unwatch(group)
            self.store.waiting.wake_class(queue, group)
        self.store.changes += 1
        return 0

    def check_invariants(self):
        cdef EquivalenceClass group
        cdef Watch watch
        cdef bint any_fits = False
        self.catch_up()
        watched = {group for group in self.store.waiting.classes.items if group is not None and group.watched}
        assert watched == self.watches.keys(), "a watched class has no watches"
        for group, (queue, watches) in self.watches.items():
            assert group.hopeless and parked_heap(group).size, "a watched class is not parked"
            for watch in watches:
                assert watch.place.key.item == parked_heap(group).entries.item, "a watch has a stale key"
                any_fits |= watch.place.amount <= self.reach(queue, watch.shelf.account, group.priority)
        assert any_fits == self.has_room(), "the pools disagree with the watches"
