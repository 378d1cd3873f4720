"""See backfill.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.math cimport INFINITY
from libc.stdlib cimport qsort

from shunter._kernels.base.buffers cimport reserve
from shunter._kernels.base.heap cimport heap_free, heap_push, heap_remove
from shunter._kernels.base.placer cimport Layout
from shunter._kernels.cycle.outcomes cimport report
from shunter._kernels.quota.tree cimport QuotaNode, add_charge, all_available
from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.attempts cimport AS_IT_IS, FIT, IF_EMPTY, add_nomination
from shunter._kernels.state.lifecycle cimport admit, park_class
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.running cimport running_first
from shunter._kernels.state.trial cimport Trial, add_pods, add_usage, remove, rollback
from shunter._kernels.state.workloads cimport RESERVED, active_heap, is_active, tie_precedes

from shunter._kernels.state.workloads import head_rank


cdef int compare_endings(const void* a, const void* b) noexcept nogil:
    return ((<Ending*>a).time > (<Ending*>b).time) - ((<Ending*>a).time < (<Ending*>b).time)


cdef inline Slot first_of(Store store, EquivalenceClass group):
    return <Slot>store.table.slots[active_heap(group).entries[0].item]


@cython.final
cdef class Reservation:
    def __dealloc__(self):
        PyMem_Free(self.freed.items)


cdef class Backfill:
    def __cinit__(self, Store store not None, Nominator nominator not None, HeadOrder order):
        self.store = store
        self.nominator = nominator
        self.order = order
        self.candidate = Attempt(store.trial)
        self.index.precedes = tie_precedes
        self.index.context = <void*>store.table

    def __dealloc__(self):
        PyMem_Free(self.endings)
        PyMem_Free(self.index.position)
        heap_free(&self.lineup)

    cdef int run(self, list heads, Decisions decisions) except -1:
        """Start what may pass the blocked `heads`, which are slots."""
        cdef Slot slot
        cdef dict by_tree = {}
        for slot in sorted(heads, key=head_rank):
            if self.fits(slot, IF_EMPTY):
                # Trees may share nodes, so with a topology all are taken as one.
                root = <QuotaNode>slot.binding.queue.node.root.owner if self.store.trial.placer is None else None
                by_tree.setdefault(root, []).append(slot)
            else:
                park_class(self.store, slot)  # No reservation could ever be met, so the next workload gets one.
        for tree_heads in by_tree.values():
            self.fill_tree(tree_heads, decisions)
        self.end()
        return 0

    cdef void end(self) noexcept:
        self.candidate.end()
        self.reservations = None

    cdef int fill_tree(self, list heads, Decisions decisions) except -1:
        cdef Slot slot, head
        cdef EquivalenceClass group
        cdef Queue queue
        cdef dict reserved = None
        self.reservations = None
        for slot in heads:
            queue = slot.binding.queue
            classes = [
                group for group in self.store.waiting.classes.of_queue(queue)
                if active_heap(group).size and not group.barred
                and self.fits(first_of(self.store, group), AS_IT_IS)
            ]
            if not classes:
                continue
            if self.reservations is None:
                self.list_endings(heads)
                reserved = {head: self.reserve_for(head) for head in heads}
                self.reservations = [reservation for reservation in reserved.values() if reservation is not None]
            if reserved[slot] is not None:
                self.fill_queue(classes, decisions)
        return 0

    cdef int fill_queue(self, list classes, Decisions decisions) except -1:
        cdef Store store = self.store
        cdef EquivalenceClass group
        cdef Slot slot
        cdef Admission admission
        cdef Reservation reservation
        cdef double deadline, end
        # The latest end allowed to each class that may still start something. It only ever comes nearer.
        cdef dict deadlines = {}
        self.lineup.size = 0
        reserve(&self.index.position, &self.index_capacity, len(store.table.slots), sizeof(int32_t))
        for group in classes:
            self.fits(first_of(store, group), AS_IT_IS)
            deadlines[group] = deadline = self.deadline()
            self.line_up(group, deadline)
        while self.lineup.size and deadlines and not store.unready:
            slot = <Slot>store.table.slots[self.lineup.entries[0].item]
            heap_remove(&self.lineup, &self.index, slot.index)
            end = store.now + slot.runtime
            if slot.equivalents not in deadlines or not ends_by(end, deadlines[slot.equivalents]):
                continue
            if not self.fits(slot, AS_IT_IS):
                del deadlines[slot.equivalents]
                continue
            if not self.order.permits(self.candidate):
                continue
            deadlines[slot.equivalents] = deadline = self.deadline()
            if not ends_by(end, deadline):
                continue
            admission = self.candidate.admission()
            for reservation in self.reservations:
                if ends_by(end, reservation.shadow):
                    note_freed(reservation, &admission.holding)
            admit(store, slot, admission, False, None)
            report(slot, decisions)
        return 0

    cdef bint fits(self, Slot slot, Outlook outlook) except -1:
        """Nominate a workload as the candidate, without victims. One that replaces another is never backfilled."""
        if slot.shape.violations or (
            outlook == AS_IT_IS and (slot.resizing or slot.is_slice and slot.spec.replaces)
        ):
            return False
        self.candidate.begin(slot, slot.binding.queue)
        self.candidate.outlook = outlook
        self.nominator.nominate(self.candidate)
        return self.candidate.mode == FIT

    cdef double deadline(self) except? -1:
        """The time by which the candidate must end, or NaN if it is in no reservation's way."""
        cdef Reservation reservation
        cdef double deadline = float("nan")
        for reservation in self.reservations:
            if reservation.shadow >= deadline or not is_active(reservation.head.slot):
                continue
            if not self.fits_beside(reservation, self.candidate):
                deadline = reservation.shadow
        return deadline

    cdef int line_up(self, EquivalenceClass group, double deadline) except -1:
        cdef Heap* active = active_heap(group)
        cdef Slot slot
        cdef int32_t i
        for i in range(active.size):
            slot = <Slot>self.store.table.slots[active.entries[i].item]
            if ends_by(self.store.now + slot.runtime, deadline):
                heap_push(&self.lineup, &self.index, active.entries[i])
        return 0

    cdef int list_endings(self, list heads) except -1:
        """Of the heads' trees, and of those with workloads on nodes."""
        cdef Slot head
        cdef QuotaNode node
        queues = [head.binding.queue for head in heads] + list(self.store.placed)
        self.n_endings = 0
        for node in {<QuotaNode>node.node.root.owner for node in queues}:
            self.add_endings(&node.node)
        if self.n_endings:
            qsort(self.endings, self.n_endings, sizeof(Ending), compare_endings)
        return 0

    cdef int add_endings(self, TreeNode* node) except -1:
        """A workload that is stopping, or has overrun its estimate, is expected to end at any moment."""
        cdef TreeNode* member = node.first_busy
        while member != NULL:
            self.add_endings(member)
            member = member.next_busy
        cdef Holding* holding = running_first(&(<Queue>node.owner).running) if node.is_queue else NULL
        cdef double end
        while holding != NULL:
            if not (holding.is_claim or holding.absent):
                end = self.end_of(<Slot>self.store.table.slots[holding.slot])
                reserve(&self.endings, &self.capacity, self.n_endings + 1, sizeof(Ending))
                self.endings[self.n_endings] = Ending(
                    self.store.now if holding.stopping else max(end, self.store.now), holding
                )
                self.n_endings += 1
            holding = holding.next
        return 0

    cdef double end_of(self, Slot slot) except? -1:
        cdef Admission held = slot.admission
        return (self.store.now if slot.phase == RESERVED else held.holding.admitted_at + held.delay) + slot.runtime

    cdef Reservation reserve_for(self, Slot slot):
        """Let the tree's workloads end in order until the head fits. None if other heads' reservations prevent that."""
        cdef Reservation reservation = Reservation.__new__(Reservation)
        cdef int32_t i, ended = 0, mark = self.store.trial.size
        reservation.shadow = self.store.now
        self.candidate.end()
        while not self.fits(slot, AS_IT_IS) and ended < self.n_endings:
            reservation.shadow = self.endings[ended].time
            while ended < self.n_endings and self.endings[ended].time == reservation.shadow:
                remove(self.store.trial, self.endings[ended].holding, True)
                ended += 1
        rollback(self.store.trial, mark)
        if self.candidate.slot is not slot or self.candidate.mode != FIT:
            return None
        reservation.head, self.candidate = self.candidate, Attempt(self.store.trial)
        reservation.vacated = [] if reservation.head.n_asks else None
        for i in range(ended):
            note_freed(reservation, self.endings[i].holding)
        return reservation

    cdef bint fits_beside(self, Reservation reservation, Attempt candidate) except -1:
        """Whether the head would still fit at its shadow time, on the same flavors, with the candidate running."""
        cdef Attempt head = reservation.head
        if head.slot is candidate.slot:
            return True
        cdef Trial trial = self.store.trial
        cdef int32_t mark = trial.size
        add_usage(trial, reservation.freed.items, reservation.freed.size, -1)
        for layout in reservation.vacated or ():
            add_pods(trial, <Layout>layout, -1)
        add_nomination(candidate)
        cdef bint fits = all_available(head.usage.items, head.usage.size) and (not head.n_asks or head.can_place(False))
        rollback(trial, mark)
        return fits

    def foresee(self, Slot head not None, Slot slot not None):
        """The head's shadow time, or None if it isn't blocked, and whether its reservation keeps `slot` waiting."""
        if self.fits(head, AS_IT_IS):
            return None, False
        self.list_endings([head])
        cdef Reservation reservation = self.reserve_for(head)
        if reservation is None:
            return None, False
        self.reservations = [reservation]
        fits = self.fits(slot, AS_IT_IS)
        return reservation.shadow, fits and not ends_by(self.store.now + slot.runtime, self.deadline())


cdef inline bint ends_by(double end, double deadline) noexcept:
    """An endless workload meets no deadline, even an infinite one; a NaN deadline is none at all."""
    return deadline != deadline or (end <= deadline and end < INFINITY)


cdef int note_freed(Reservation reservation, Holding* holding) except -1:
    cdef int32_t i
    for i in range(holding.n_charges):
        add_charge(&reservation.freed, holding.charges[i].account, holding.charges[i].amount)
    if reservation.vacated is not None and holding.layout != NULL:
        reservation.vacated.append(<object>holding.layout)
    return 0
