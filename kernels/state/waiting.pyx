"""Queueing, parking and waking; see waiting.pxd."""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uint32_t

from shunter._kernels.base.heap cimport (
    Entry, Heap, HeapIndex, heap_is_valid, heap_push, heap_put, heap_remove, heap_reserve,
)
from shunter._kernels.base.lists cimport truncate
from shunter._kernels.state.queues cimport STRICT
from shunter._kernels.state.workloads cimport (
    DELAYED, WAITING, active_heap, is_active, is_queued, key_in_queue, parked_heap, tie_precedes,
)

from shunter._kernels.state.workloads import queue_rank

# Stands for any binding whose namespace doesn't match.
cdef list BARRED = [QueueBinding(None, "")]
(<QueueBinding>BARRED[0]).barred = True


cdef bint class_precedes(void* waiting, int32_t item, int32_t other) noexcept:
    return tie_precedes(
        <void*>(<WaitingSet>waiting).table,
        active_heap(<EquivalenceClass>(<WaitingSet>waiting).classes.items[item]).entries[0].item,
        active_heap(<EquivalenceClass>(<WaitingSet>waiting).classes.items[other]).entries[0].item,
    )


cdef inline void count(Queue queue, EquivalenceClass group, bint active, int64_t change) noexcept:
    if active:
        queue.n_active += change
    else:
        queue.n_parked += change
        if not (group.barred or group.watched):
            queue.n_wakeable += change


@cython.final
cdef class WaitingSet:
    def __cinit__(self, SlotTable table not None, bint slices_alone, bint wakes_searches, UsageMeter meter):
        self.meter = meter
        self.table = table
        self.slices_alone, self.wakes_searches = slices_alone, wakes_searches
        self.classes = ClassTable()
        self.listed = []
        self.woken = []
        self.sleepers = set()
        self.classes.index.precedes = class_precedes
        self.classes.index.context = <void*>self

    cdef bint is_alone(self, Slot slot) noexcept:
        """A workload that grows or replaces another needs less than others of its shape, so it has its own class."""
        return slot.resizing or (slot.is_slice and self.slices_alone)

    cdef EquivalenceClass find_class(self, Queue queue, Slot slot, QueueBinding binding, bint create):
        """The class of the slot's like under a binding. That under None is the one that knows if they are hopeless."""
        cdef bint barred = binding is not None and binding.barred, in_lane = binding is not None and binding.is_lane
        cdef PyObject* owner = <PyObject*>binding if in_lane else <PyObject*>queue
        cdef int64_t key = (
            -1 - <int64_t>slot.index if self.is_alone(slot)
            else (<int64_t>slot.shape.kind << 33) | (<int64_t><uint32_t>slot.priority << 1) | barred
        )
        cdef int32_t number = self.classes.find(owner, key)
        if number >= 0:
            return <EquivalenceClass>self.classes.items[number]
        if not create:
            return None
        cdef EquivalenceClass group = self.classes.add(queue, owner, key)
        group.contenders = &binding.contenders if in_lane else &queue.contenders
        group.shape = slot.shape
        group.shape.users += 1
        group.priority = slot.priority
        group.barred = barred
        return group

    cdef int update_class(self, Queue queue, EquivalenceClass group, bint contended) except -1:
        """Follow a change to the class's first active workload; `contended` says whether it had one."""
        cdef Heap* active = active_heap(group)
        cdef HeapIndex* index = &self.classes.index
        cdef Entry entry
        if active.size:
            entry = active.entries[0]
            entry.item = group.index
            if contended:
                heap_put(group.contenders, index, index.position[group.index], entry)
            else:
                heap_push(group.contenders, index, entry)
                if not queue.listed:
                    self.list_queue(queue)
            return 0
        if contended:
            heap_remove(group.contenders, index, group.index)
        if not (parked_heap(group).size or group.hopeless):
            self.classes.remove(queue, group)
            group.shape.users -= 1
        return 0

    cdef int put_to_sleep(self, Queue queue, EquivalenceClass group) except -1:
        """Let the next wake-up of the queue's tree find the class."""
        if group.listed or group.barred or group.watched:
            return 0
        group.listed = True
        queue.parked_classes.append(group)
        if not queue.sleeping:
            queue.sleeping = True
            (<QuotaNode>queue.node.root.owner).sleepers.append(queue)
            self.sleepers.add(queue)
        return 0

    cdef int enter(self, Slot slot, Entering entering) except -1:
        """Put a workload into its binding's queue. O(log n)."""
        cdef Queue queue = slot.binding.queue
        cdef EquivalenceClass group = self.find_class(queue, slot, slot.binding, True)
        cdef EquivalenceClass judged = group
        if entering == AS_ITS_CLASS:
            if group.barred or slot.binding.is_lane:
                judged = self.find_class(queue, slot, None, False)
            entering = PARKED if judged is not None and judged.hopeless and (
                queue.policy.strategy != STRICT
            ) else ACTIVE
        cdef bint contended = active_heap(group).size > 0
        slot.side = group.active_side if entering == ACTIVE else 1 - group.active_side
        heap_push(&group.heaps[slot.side], &self.table.index, key_in_queue(slot))
        slot.equivalents = group
        count(queue, group, entering == ACTIVE, 1)
        if entering == PARKED:
            if group.watched:
                self.changed_classes[group] = None
            self.put_to_sleep(queue, group)
        elif self.table.index.position[slot.index] == 0:
            self.update_class(queue, group, contended)
        return 0

    cdef int leave(self, Slot slot) except -1:
        """O(log n)."""
        cdef Queue queue = slot.binding.queue
        cdef EquivalenceClass group = slot.equivalents
        cdef bint contended = active_heap(group).size > 0
        cdef bint was_first = self.table.index.position[slot.index] == 0
        count(queue, group, is_active(slot), -1)
        heap_remove(&group.heaps[slot.side], &self.table.index, slot.index)
        slot.equivalents = None
        if group.watched:
            self.changed_classes[group] = None
            if not parked_heap(group).size:  # No wake-up would ever find it.
                group.watched = group.hopeless = False
        if was_first:
            self.update_class(queue, group, contended)
        return 0

    cdef int move(self, Slot slot, Entering entering) except -1:
        self.leave(slot)
        return self.enter(slot, entering)

    cdef int move_class(self, Queue queue, EquivalenceClass group, bint to_active) except -1:
        """Park or wake a whole class: O(1) if it is all on one side, else the smaller side joins the larger."""
        cdef bint contended = active_heap(group).size > 0
        cdef int64_t moving = (parked_heap(group) if to_active else active_heap(group)).size
        cdef int larger = group.heaps[1].size > group.heaps[0].size
        cdef Heap* smaller = &group.heaps[1 - larger]
        heap_reserve(&group.heaps[larger], <int64_t>group.heaps[larger].size + smaller.size)
        while smaller.size:
            smaller.size -= 1
            (<Slot>self.table.slots[smaller.entries[smaller.size].item]).side = larger
            heap_push(&group.heaps[larger], &self.table.index, smaller.entries[smaller.size])
        group.active_side = larger if to_active else 1 - larger
        count(queue, group, to_active, moving)
        count(queue, group, not to_active, -moving)
        return self.update_class(queue, group, contended)

    cdef int park_class_of(self, Slot slot) except -1:
        cdef Queue queue = slot.binding.queue
        cdef EquivalenceClass group = slot.equivalents
        if self.is_alone(slot):
            return self.move(slot, PARKED)
        if slot.binding.is_lane:
            group = self.find_class(queue, slot, None, True)
        group.hopeless = True
        self.move_class(queue, group, False)
        self.put_to_sleep(queue, group)
        if self.newly_parked is not None:
            self.newly_parked.append((queue, group))
            self.changed_classes[group] = None
        for binding in queue.lanes or BARRED:
            group = self.find_class(queue, slot, <QueueBinding>binding, False)
            if group is not None:
                self.move_class(queue, group, False)
                self.put_to_sleep(queue, group)
        return 0

    cpdef int list_queue(self, Queue queue) except -1:
        if not queue.listed:
            self.listed.append(queue)
            queue.listed = True
        return 0

    def reshaped(self):
        """Note that roots may have changed."""
        self.n_gathered = 0

    cpdef int wake(self, QuotaNode node) except -1:
        """Ask for what is parked in the node's tree, or with None in all trees, to be woken. O(1)."""
        if node is None:
            self.wake_everyone = True
            return 0
        if not node.wakes:
            self.woken.append(node)
        node.wakes += 1
        return 0

    cdef int gather_wakes(self) except -1:
        """Move the wake-ups that were asked for to the roots. Amortised O(1) each."""
        cdef QuotaNode node, root
        cdef Py_ssize_t i = self.n_gathered
        while i < len(self.woken):
            node = <QuotaNode>self.woken[i]
            root = <QuotaNode>node.node.root.owner
            if root is not node:
                if not root.wakes:
                    self.woken.append(root)
                root.wakes += node.wakes
                node.wakes = 0
                self.woken[i] = self.woken[len(self.woken) - 1]
                self.woken.pop()
            else:
                i += 1
        self.n_gathered = i
        return 0

    cdef int forget_wakes(self) except -1:
        cdef QuotaNode node
        for node in self.woken:
            node.wakes = 0
        truncate(self.woken, 0)
        self.n_gathered = 0
        return 0

    cdef int cancel_wake(self, Queue queue) except -1:
        self.gather_wakes()
        if (<QuotaNode>queue.node.root.owner).wakes:
            (<QuotaNode>queue.node.root.owner).wakes -= 1
        return 0

    cpdef int64_t n_waking(self, Queue queue) except -1:
        """How many of the queue's parked workloads the next cycle will find active."""
        self.gather_wakes()
        return queue.n_wakeable if self.wake_everyone or (<QuotaNode>queue.node.root.owner).wakes else 0

    def state_of(self, Slot slot not None):
        """The slot's state once wake-ups are applied. Looking applies none, so that it can't sway a decision."""
        wakeable = slot.phase == WAITING and not (slot.equivalents.barred or slot.equivalents.watched)
        return "active" if wakeable and self.n_waking(slot.binding.queue) else slot.state

    cdef void start_watching(self) except *:
        self.newly_parked, self.changed_classes, self.changed_queues = [], {}, {}
        self.slices_alone = True  # A slice needs less than its class would watch for.

    cdef int set_watched(self, Queue queue, EquivalenceClass group, bint watched) except -1:
        """Take a parked class out of the wake-ups of its tree, or put it back."""
        cdef list sleepers = (<QuotaNode>queue.node.root.owner).sleepers
        queue.n_wakeable += (group.watched - watched) * parked_heap(group).size
        group.watched = watched
        if not watched:
            return self.put_to_sleep(queue, group)
        # A class that has just been parked is last in each list. Any other is passed over when its turn comes.
        if group.listed and queue.parked_classes[len(queue.parked_classes) - 1] is group:
            queue.parked_classes.pop()
            group.listed = False
        if not queue.parked_classes and queue.sleeping and sleepers[len(sleepers) - 1] is queue:
            self.wake_queue(<Queue>sleepers.pop())
        return 0

    cdef int wake_class(self, Queue queue, EquivalenceClass group) except -1:
        queue.n_wakeable += group.watched * parked_heap(group).size
        group.watched = group.hopeless = False
        return self.move_class(queue, group, True)

    cdef int wake_queue(self, Queue queue) except -1:
        cdef EquivalenceClass group
        for group in queue.parked_classes:
            group.listed = False
            if group.index >= 0 and not group.watched:
                self.wake_class(queue, group)
        truncate(queue.parked_classes, 0)
        queue.sleeping = False
        self.sleepers.discard(queue)
        return 0

    cpdef int apply_wakes(self) except -1:
        """O(the classes that wake)."""
        cdef QuotaNode node, root
        cdef bint everywhere = self.wake_everyone
        if everywhere:
            self.wake_everyone = False
            for node in list(self.sleepers):
                self.wake(node)
        elif not self.woken:
            return 0
        for node in self.woken:
            root = <QuotaNode>node.node.root.owner
            if node.wakes and root.sleepers:
                for queue in root.sleepers:
                    self.wake_queue(<Queue>queue)
                truncate(root.sleepers, 0)
        if self.wakes_searches:
            self.outdate_searches(everywhere)
        return self.forget_wakes()

    cdef int outdate_searches(self, bint everywhere) except -1:
        """A head that is between two flavors is not parked, and would otherwise miss the wake-up."""
        cdef QuotaNode root
        cdef Queue queue
        if everywhere:
            for queue in self.listed:
                queue.generation += queue.n_active and queue.node.admitting
            return 0
        self.gather_wakes()
        for root in self.woken:
            root.node.outdated += root.wakes > 0
            root.wakes = 0
        return 0

    cdef Slot head(self, Queue queue):
        """The workload that the queue offers to the cycle. It must have an active one."""
        if queue.usage_based:
            return self.head_by_usage(queue)
        if queue.sticky >= 0 and is_active(<Slot>self.table.slots[queue.sticky]):
            return <Slot>self.table.slots[queue.sticky]
        return <Slot>self.table.slots[
            active_heap(<EquivalenceClass>self.classes.items[queue.contenders.entries[0].item]).entries[0].item
        ]

    cdef double usage_of(self, QueueBinding binding) noexcept:
        return binding.usage.value(self.meter) if binding.is_lane and binding.usage is not None else 0

    cdef Slot head_by_usage(self, Queue queue):
        """O(lanes)."""
        cdef QueueBinding lane
        cdef list firsts = []
        if queue.sticky >= 0 and is_active(<Slot>self.table.slots[queue.sticky]):
            firsts.append(self.table.slots[queue.sticky])
        for lane in queue.lanes:
            if lane.contenders.size:
                group = self.classes.items[lane.contenders.entries.item]
                firsts.append(self.table.slots[active_heap(<EquivalenceClass>group).entries.item])
        return min(firsts, key=self.rank_of)

    def rank_of(self, Slot slot not None):
        """For sorting: lower usage, where that counts, then the sticky workload, then queue order.

        Usage doesn't overtake a claim, or a victim that has used less would get its room back.
        """
        cdef bint sticky = slot.index == slot.binding.queue.sticky
        cdef bint claims = sticky and slot.details is not None and slot.details.claim is not None
        return -1 if claims else self.usage_of(slot.binding), not sticky, queue_rank(slot)

    def next_head(self, Queue queue not None):
        """The slot that the next cycle will try, or None. O(1), or O(the queue's classes) while a wake-up is due."""
        cdef EquivalenceClass group
        cdef list firsts = [self.head(queue)] if queue.n_active else []
        if self.n_waking(queue):
            sticky = None if queue.sticky < 0 else self.table.slots[queue.sticky]
            if sticky is not None and self.state_of(sticky) == "active":
                firsts.append(sticky)
            for group in queue.parked_classes:
                if parked_heap(group).size and not group.watched:
                    firsts.append(self.table.slots[parked_heap(group).entries.item])
        return min(firsts, key=self.rank_of, default=None)

    cdef list queues_with_heads(self):
        """Return the list itself, in no particular order."""
        cdef Queue queue
        cdef Py_ssize_t kept = 0
        for queue in self.listed:
            if queue.n_active and queue.node.admitting:
                self.listed[kept] = queue
                kept += 1
            else:
                queue.listed = False
        truncate(self.listed, kept)
        return self.listed

    cdef bint has_head(self) except -1:
        """Counts the wake-ups not yet applied."""
        cdef Queue queue
        cdef QuotaNode node
        while self.listed:
            queue = <Queue>self.listed[len(self.listed) - 1]
            if queue.n_active and queue.node.admitting:
                return True
            queue.listed = False
            truncate(self.listed, len(self.listed) - 1)
        if self.wake_everyone:
            return any_wakeable(self.sleepers)
        for node in self.woken:
            if node.wakes and any_wakeable((<QuotaNode>node.node.root.owner).sleepers):
                return True
        return False

    cpdef list in_order(self, Queue queue):
        """The queue's slots, head first. O(n log n)."""
        cdef EquivalenceClass group
        cdef int32_t side, i
        cdef list slots = [self.table.slots[i] for i in queue.delayed]
        for group in self.classes.of_queue(queue):
            for side in range(2):
                for i in range(group.heaps[side].size):
                    slots.append(self.table.slots[group.heaps[side].entries[i].item])
        slots.sort(key=self.rank_of)
        return slots

    def check_invariants(self, queues):
        cdef Queue queue
        cdef EquivalenceClass group
        cdef Slot slot
        cdef Heap* heap
        cdef int side
        self.classes.check_invariants(queues)
        n_waiting = 0
        for queue in queues:
            for group in self.classes.of_queue(queue):
                assert heap_is_valid(group.contenders, &self.classes.index), f"{queue.name}: class heap"
                assert group.heaps[0].size or group.heaps[1].size or group.hopeless, f"{queue.name}: empty class"
                findable = group.barred or group.listed or group.watched
                assert findable or not parked_heap(group).size, f"{queue.name}: can't be woken"
                for side in range(2):
                    heap = &group.heaps[side]
                    assert heap_is_valid(heap, &self.table.index), f"{queue.name}: workload heap"
                    for slot in [self.table.slots[heap.entries[i].item] for i in range(heap.size)]:
                        assert slot.equivalents is group and slot.side == side and slot.binding.queue is queue, slot.key
                        assert slot.priority == group.priority and slot.shape.kind == group.shape.kind, slot.key
            slots = self.in_order(queue)
            active = [slot for slot in slots if is_active(slot)]
            parked = [slot for slot in slots if is_queued(slot) and not is_active(slot)]
            wakeable = [slot for slot in parked if not (slot.equivalents.barred or slot.equivalents.watched)]
            counted = (queue.n_active, queue.n_parked, queue.n_wakeable)
            assert counted == (len(active), len(parked), len(wakeable)), f"{queue.name}: counts"
            assert not active or self.head(queue) is active[0], f"{queue.name}: wrong head"
            assert not active or not queue.node.admitting or queue in self.listed, f"{queue.name}: not listed"
            assert not queue.parked_classes or queue in (<QuotaNode>queue.node.root.owner).sleepers, queue.name
            assert queue.sticky < 0 or self.table.slots[queue.sticky] in slots, f"{queue.name}: sticky has left"
            n_waiting += len(slots)
        expected = sum([is_queued(slot) or slot.phase == DELAYED for slot in self.table.all_slots()])
        assert n_waiting == expected, "workloads were lost"


cdef bint any_wakeable(queues) except -1:
    cdef Queue queue
    for queue in queues:
        if queue.n_wakeable and queue.node.admitting:
            return True
    return False
