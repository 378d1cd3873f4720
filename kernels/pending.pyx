"""Queueing, parking and waking; see pending.pxd."""

cimport cython
from libc.stdint cimport uint32_t

from shunter._kernels.heap cimport (
    Entry, HeapIndex, heap_free, heap_is_valid, heap_push, heap_put, heap_remove, heap_reserve, ordered_bits,
)
from shunter._kernels.queues cimport STRICT
from shunter._kernels.running cimport Arrival
from shunter._kernels.workloads cimport IN_CLASS, NOWHERE, ON_TIMER, active_heap, is_active, slot_precedes


cdef inline Heap* parked_heap(Peers peers) noexcept:
    return &peers.heaps[1 - peers.active_side]


cdef bint class_precedes(void* pending, int32_t item, int32_t other) noexcept:
    return slot_precedes(
        <void*>(<Pending>pending).table,
        active_heap(<Peers>(<Pending>pending).classes.peers[item]).entries[0].item,
        active_heap(<Peers>(<Pending>pending).classes.peers[other]).entries[0].item,
    )


cdef inline void count(Queue queue, Peers peers, bint active, int64_t change) noexcept:
    if active:
        queue.n_active += change
    else:
        queue.n_parked += change
        if not peers.barred:
            queue.n_wakeable += change


@cython.final
cdef class Pending:
    def __cinit__(self, SlotTable table not None, bint slices_alone):
        self.table = table
        self.slices_alone = slices_alone
        self.classes = ClassTable()
        self.listed = []
        self.woken = []
        self.sleepers = set()
        self.classes.index.precedes = class_precedes
        self.classes.index.context = <void*>self

    def __dealloc__(self):
        heap_free(&self.timers)

    cdef bint is_alone(self, Slot slot) noexcept:
        """A workload that grows or replaces another needs less than others of its shape, so it has its own class."""
        return slot.resizing or (slot.is_slice and self.slices_alone)

    cdef Peers find_class(self, Queue queue, Slot slot, bint barred, bint create):
        cdef int64_t key = (
            -1 - <int64_t>slot.index if self.is_alone(slot)
            else (<int64_t>slot.shape.kind << 33) | (<int64_t><uint32_t>slot.priority << 1) | barred
        )
        cdef int32_t number = self.classes.find(queue, key)
        if number >= 0:
            return <Peers>self.classes.peers[number]
        if not create:
            return None
        cdef Peers peers = self.classes.add(queue, key)
        peers.shape = slot.shape
        peers.shape.users += 1
        peers.priority = slot.priority
        peers.barred = barred
        return peers

    cdef int update_class(self, Queue queue, Peers peers, bint contended) except -1:
        """Follow a change to the class's first active workload; `contended` says whether it had one."""
        cdef Heap* active = active_heap(peers)
        cdef HeapIndex* index = &self.classes.index
        cdef Entry entry
        if active.size:
            entry = Entry(-<int64_t>peers.priority, 0, peers.index, active.entries[0].major)
            if contended:
                heap_put(&queue.contenders, index, index.position[peers.index], entry)
            else:
                heap_push(&queue.contenders, index, entry)
                if not queue.listed:
                    self.list_queue(queue)
            return 0
        if contended:
            heap_remove(&queue.contenders, index, peers.index)
        if not (parked_heap(peers).size or peers.hopeless):
            self.classes.remove(queue, peers)
            peers.shape.users -= 1
        return 0

    cdef int put_to_sleep(self, Queue queue, Peers peers) except -1:
        """Let the next wake-up of the queue's tree find the class."""
        if peers.listed or peers.barred:
            return 0
        peers.listed = True
        queue.parked_classes.append(peers)
        if not queue.sleeping:
            queue.sleeping = True
            (<QuotaNode>queue.node.root.owner).sleepers.append(queue)
            self.sleepers.add(queue)
        return 0

    cdef int enter(self, Slot slot, Entering entering) except -1:
        """Put a workload into its route's queue. O(log n)."""
        cdef Queue queue = slot.route.queue
        cdef Peers peers = self.find_class(queue, slot, slot.route.barred, True)
        cdef Peers judged = peers
        if entering == AS_ITS_CLASS:
            if peers.barred:
                judged = self.find_class(queue, slot, False, False)
            entering = PARKED if judged is not None and judged.hopeless and (
                queue.policy.strategy != STRICT
            ) else ACTIVE
        cdef bint contended = active_heap(peers).size > 0
        cdef Arrival* arrival = &slot.arrival
        slot.side = peers.active_side if entering == ACTIVE else 1 - peers.active_side
        heap_push(
            &peers.heaps[slot.side],
            &self.table.index,
            Entry(ordered_bits(arrival.time), not arrival.dated, slot.index, 0 if arrival.dated else arrival.order),
        )
        slot.peers = peers
        slot.place = IN_CLASS
        count(queue, peers, entering == ACTIVE, 1)
        if entering == PARKED:
            self.put_to_sleep(queue, peers)
        elif self.table.index.position[slot.index] == 0:
            self.update_class(queue, peers, contended)
        return 0

    cdef int leave(self, Slot slot) except -1:
        """Take a workload out of wherever it waits. O(log n)."""
        if slot.place == NOWHERE:
            return 0
        cdef Queue queue = slot.route.queue
        if slot.place == ON_TIMER:
            heap_remove(&self.timers, &self.table.index, slot.index)
            queue.n_parked -= 1
            slot.place = NOWHERE
            return 0
        cdef Peers peers = slot.peers
        cdef bint contended = active_heap(peers).size > 0
        cdef bint was_first = self.table.index.position[slot.index] == 0
        count(queue, peers, is_active(slot), -1)
        heap_remove(&peers.heaps[slot.side], &self.table.index, slot.index)
        slot.peers = None
        slot.place = NOWHERE
        if was_first:
            self.update_class(queue, peers, contended)
        return 0

    cdef int move(self, Slot slot, Entering entering) except -1:
        self.leave(slot)
        return self.enter(slot, entering)

    cdef int move_class(self, Queue queue, Peers peers, bint to_active) except -1:
        """Park or wake a whole class: O(1) if it is all on one side, else the smaller side joins the larger."""
        cdef bint contended = active_heap(peers).size > 0
        cdef int64_t moving = (parked_heap(peers) if to_active else active_heap(peers)).size
        cdef int larger = peers.heaps[1].size > peers.heaps[0].size
        cdef Heap* smaller = &peers.heaps[1 - larger]
        heap_reserve(&peers.heaps[larger], <int64_t>peers.heaps[larger].size + smaller.size)
        while smaller.size:
            smaller.size -= 1
            (<Slot>self.table.slots[smaller.entries[smaller.size].item]).side = larger
            heap_push(&peers.heaps[larger], &self.table.index, smaller.entries[smaller.size])
        peers.active_side = larger if to_active else 1 - larger
        count(queue, peers, to_active, moving)
        count(queue, peers, not to_active, -moving)
        return self.update_class(queue, peers, contended)

    cdef int park_class_of(self, Slot slot) except -1:
        """Park a head that doesn't fit, and with it every workload that would not fit either."""
        cdef Queue queue = slot.route.queue
        cdef Peers peers = slot.peers
        if self.is_alone(slot):
            return self.move(slot, PARKED)
        peers.hopeless = True
        self.move_class(queue, peers, False)
        self.put_to_sleep(queue, peers)
        peers = self.find_class(queue, slot, True, False)
        if peers is not None:
            self.move_class(queue, peers, False)
        return 0

    cdef int delay(self, Slot slot) except -1:
        heap_push(&self.timers, &self.table.index, Entry(ordered_bits(slot.details.not_before), 0, slot.index, 0))
        slot.place = ON_TIMER
        slot.route.queue.n_parked += 1
        return 0

    cdef Slot next_due(self, double now):
        if self.timers.size and self.timers.entries[0].major <= ordered_bits(now):
            return <Slot>self.table.slots[self.timers.entries[0].item]
        return None

    def next_deadline(self):
        return (<Slot>self.table.slots[self.timers.entries[0].item]).details.not_before if self.timers.size else None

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
        """Move the wake-ups that were asked for to the roots. Amortised O(1) each. The quota tree must be fresh."""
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
        del self.woken[:]
        self.n_gathered = 0
        return 0

    cdef int cancel_wake(self, Queue queue) except -1:
        queue.tree.refresh()
        self.gather_wakes()
        if (<QuotaNode>queue.node.root.owner).wakes:
            (<QuotaNode>queue.node.root.owner).wakes -= 1
        return 0

    cpdef int64_t n_waking(self, Queue queue) except -1:
        """How many of the queue's parked workloads the next cycle will find active."""
        queue.tree.refresh()
        self.gather_wakes()
        return queue.n_wakeable if self.wake_everyone or (<QuotaNode>queue.node.root.owner).wakes else 0

    def state_of(self, Slot slot not None):
        """The slot's state once wake-ups are applied. Looking applies none, so that it can't sway a decision."""
        wakeable = slot.admission is None and slot.place == IN_CLASS and not slot.peers.barred
        return "active" if wakeable and self.n_waking(slot.route.queue) else slot.state

    cdef int wake_queue(self, Queue queue) except -1:
        cdef Peers peers
        for peers in queue.parked_classes:
            peers.listed = peers.hopeless = False
            if peers.index >= 0:
                self.move_class(queue, peers, True)
        del queue.parked_classes[:]
        queue.sleeping = False
        self.sleepers.discard(queue)
        return 0

    cpdef int apply_wakes(self) except -1:
        """O(the classes that wake). The quota tree must be fresh."""
        cdef QuotaNode node, root
        if self.wake_everyone:
            self.wake_everyone = False
            for node in list(self.sleepers):
                self.wake(node)
        if not self.woken:
            return 0
        for node in self.woken:
            root = <QuotaNode>node.node.root.owner
            if node.wakes and root.sleepers:
                for queue in root.sleepers:
                    self.wake_queue(<Queue>queue)
                del root.sleepers[:]
        return self.forget_wakes()

    cdef Slot head(self, Queue queue):
        """The workload that the queue offers to the cycle. It must have an active one."""
        if queue.sticky >= 0 and is_active(<Slot>self.table.slots[queue.sticky]):
            return <Slot>self.table.slots[queue.sticky]
        return <Slot>self.table.slots[
            active_heap(<Peers>self.classes.peers[queue.contenders.entries[0].item]).entries[0].item
        ]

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
        if kept < len(self.listed):
            del self.listed[kept:]
        return self.listed

    cdef bint has_head(self) except -1:
        """Counts the wake-ups not yet applied. The quota tree must be fresh."""
        cdef Queue queue
        cdef QuotaNode node
        while self.listed:
            queue = <Queue>self.listed[len(self.listed) - 1]
            if queue.n_active and queue.node.admitting:
                return True
            queue.listed = False
            self.listed.pop()
        if self.wake_everyone:
            return any_wakeable(self.sleepers)
        for node in self.woken:
            if node.wakes and any_wakeable((<QuotaNode>node.node.root.owner).sleepers):
                return True
        return False

    cpdef list in_order(self, Queue queue):
        """The queue's slots, head first. O(n log n)."""
        cdef Peers peers
        cdef Slot slot
        cdef int32_t side, i
        cdef list slots = []
        for peers in self.classes.of_queue(queue):
            for side in range(2):
                for i in range(peers.heaps[side].size):
                    slots.append(self.table.slots[peers.heaps[side].entries[i].item])
        for i in range(self.timers.size):
            slot = <Slot>self.table.slots[self.timers.entries[i].item]
            if slot.route.queue is queue:
                slots.append(slot)
        slots.sort(key=queue_order)
        return slots

    def check_invariants(self, queues):
        cdef Queue queue
        cdef Peers peers
        cdef Slot slot
        cdef Heap* heap
        cdef int side
        assert heap_is_valid(&self.timers, &self.table.index), "timers"
        self.classes.check_invariants(queues)
        n_waiting = 0
        for queue in queues:
            assert heap_is_valid(&queue.contenders, &self.classes.index), f"{queue.name}: class heap"
            for peers in self.classes.of_queue(queue):
                assert peers.heaps[0].size or peers.heaps[1].size or peers.hopeless, f"{queue.name}: empty class"
                assert peers.barred or peers.listed or not parked_heap(peers).size, f"{queue.name}: can't be woken"
                for side in range(2):
                    heap = &peers.heaps[side]
                    assert heap_is_valid(heap, &self.table.index), f"{queue.name}: workload heap"
                    for slot in [self.table.slots[heap.entries[i].item] for i in range(heap.size)]:
                        assert slot.peers is peers and slot.side == side and slot.route.queue is queue, slot.key
                        assert slot.priority == peers.priority and slot.shape.kind == peers.shape.kind, slot.key
            slots = self.in_order(queue)
            active = [slot for slot in slots if is_active(slot)]
            wakeable = [slot for slot in slots if slot.place == IN_CLASS and not (is_active(slot) or slot.peers.barred)]
            counted = (queue.n_active, queue.n_parked, queue.n_wakeable)
            assert counted == (len(active), len(slots) - len(active), len(wakeable)), f"{queue.name}: counts"
            assert not active or self.head(queue) is active[0], f"{queue.name}: wrong head"
            assert not active or not queue.node.admitting or queue in self.listed, f"{queue.name}: not listed"
            assert not queue.parked_classes or queue in (<QuotaNode>queue.node.root.owner).sleepers, queue.name
            assert queue.sticky < 0 or self.table.slots[queue.sticky] in slots, f"{queue.name}: sticky has left"
            n_waiting += len(slots)
        assert n_waiting == sum([slot.place != NOWHERE for slot in self.table.all_slots()]), "workloads were lost"


cdef bint any_wakeable(queues) except -1:
    cdef Queue queue
    for queue in queues:
        if queue.n_wakeable and queue.node.admitting:
            return True
    return False


def queue_order(Slot slot):
    dated = slot.arrival.dated
    sticky = slot.index == slot.route.queue.sticky
    uid = slot.uid if dated else ""
    return not sticky, -<int64_t>slot.priority, slot.arrival.time, not dated, uid, slot.arrival.order
