"""See backfill.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.stdlib cimport qsort

from shunter._kernels.admissions cimport Admission
from shunter._kernels.attempts cimport FIT, lift, lower
from shunter._kernels.buffers cimport reserve
from shunter._kernels.flavors cimport AS_IT_IS, IF_EMPTY, WITH_VICTIMS, Outlook
from shunter._kernels.heap cimport Entry, heap_free, heap_push, heap_remove
from shunter._kernels.placer cimport Layout
from shunter._kernels.quota cimport QuotaNode, add_charge, all_available, charge_all
from shunter._kernels.running cimport roster_first
from shunter._kernels.workloads cimport is_active, slot_precedes, active_heap

from shunter._kernels.ordering import by_rank


cdef int compare_endings(const void* a, const void* b) noexcept nogil:
    return ((<Ending*>a).time > (<Ending*>b).time) - ((<Ending*>a).time < (<Ending*>b).time)


cdef inline Slot first_of(Ledger ledger, Peers peers):
    return <Slot>ledger.table.slots[active_heap(peers).entries[0].item]


@cython.final
cdef class Reservation:
    def __dealloc__(self):
        PyMem_Free(self.freed.items)


@cython.final
cdef class Backfill:
    def __cinit__(self, Ledger ledger not None, Nominator nominator not None):
        self.ledger = ledger
        self.nominator = nominator
        self.candidate = Attempt()
        self.index.precedes = slot_precedes
        self.index.context = <void*>ledger.table

    def __dealloc__(self):
        PyMem_Free(self.endings)
        PyMem_Free(self.index.position)
        heap_free(&self.lineup)

    cdef int run(self, list heads, Decisions decisions) except -1:
        """Start what may pass the blocked `heads`, which are slots."""
        cdef Slot slot
        cdef dict by_tree = {}
        try:
            for slot in sorted(heads, key=by_rank):
                if self.fits(slot, slot.route.queue, IF_EMPTY):
                    # Trees may share nodes, so with a topology all are taken as one.
                    root = <QuotaNode>slot.route.queue.node.root.owner if self.ledger.placer is None else None
                    by_tree.setdefault(root, []).append(slot)
                else:
                    # No reservation could ever be met, so the next workload gets one.
                    self.ledger.pending.park_class_of(slot)
                    self.ledger.epoch += 1
            for tree_heads in by_tree.values():
                self.fill_tree(tree_heads, decisions)
        finally:
            self.candidate.end()
            self.reservations = None
        return 0

    cdef int fill_tree(self, list heads, Decisions decisions) except -1:
        cdef Slot slot, head
        cdef Peers peers
        cdef Queue queue
        cdef dict reserved = None
        self.reservations = None
        for slot in heads:
            queue = slot.route.queue
            classes = [
                peers for peers in self.ledger.pending.classes.of_queue(queue)
                if active_heap(peers).size and not peers.barred
                and self.fits(first_of(self.ledger, peers), queue, AS_IT_IS)
            ]
            if not classes:
                continue
            if self.reservations is None:
                self.list_endings(heads)
                reserved = {head: self.reserve_for(head) for head in heads}
                self.reservations = [reservation for reservation in reserved.values() if reservation is not None]
            if reserved[slot] is not None:
                self.fill_queue(queue, classes, decisions)
        return 0

    cdef int fill_queue(self, Queue queue, list classes, Decisions decisions) except -1:
        cdef Ledger ledger = self.ledger
        cdef Peers peers
        cdef Slot slot
        cdef Admission admission
        cdef Reservation reservation
        cdef double deadline, end
        # The latest end allowed to each class that may still start something. It only ever comes nearer.
        cdef dict deadlines = {}
        self.lineup.size = 0
        reserve(&self.index.position, &self.index_capacity, len(ledger.table.slots), sizeof(int32_t))
        for peers in classes:
            self.fits(first_of(ledger, peers), queue, AS_IT_IS)
            deadlines[peers] = deadline = self.deadline()
            self.line_up(peers, deadline)
        while self.lineup.size and deadlines:
            slot = <Slot>ledger.table.slots[self.lineup.entries[0].item]
            heap_remove(&self.lineup, &self.index, slot.index)
            end = ledger.now + slot.runtime
            if slot.peers not in deadlines or not ends_by(end, deadlines[slot.peers]):
                continue
            if not self.fits(slot, queue, AS_IT_IS):
                del deadlines[slot.peers]
                continue
            deadlines[slot.peers] = deadline = self.deadline()
            if not ends_by(end, deadline):
                continue
            admission = self.candidate.admission()
            for reservation in self.reservations:
                if ends_by(end, reservation.shadow):
                    note_freed(reservation, &admission.holding)
            ledger.admit(slot, admission, False, None)
            decisions.admitted.append(admission)
        return 0

    cdef bint fits(self, Slot slot, Queue queue, int outlook) except -1:
        """Nominate a workload as the candidate, without victims. One that replaces another is never backfilled."""
        if slot.shape.violations or (
            outlook == AS_IT_IS and (slot.resizing or slot.is_slice and slot.workload.replaces)
        ):
            return False
        self.candidate.begin(slot, queue, self.ledger.placer)
        self.nominator.outlook = <Outlook>outlook
        try:
            self.nominator.nominate(self.candidate)
        finally:
            self.nominator.outlook = WITH_VICTIMS
        return self.candidate.mode == FIT

    cdef double deadline(self) except? -1:
        """The time by which the candidate must end, or NaN if it is in no reservation's way."""
        cdef Reservation reservation
        cdef double deadline = float("nan")
        for reservation in self.reservations:
            if not reservation.shadow >= deadline and not self.fits_beside(reservation):
                deadline = reservation.shadow
        return deadline

    cdef int line_up(self, Peers peers, double deadline) except -1:
        cdef Heap* active = active_heap(peers)
        cdef Slot slot
        cdef int32_t i
        for i in range(active.size):
            slot = <Slot>self.ledger.table.slots[active.entries[i].item]
            if ends_by(self.ledger.now + slot.runtime, deadline):
                heap_push(
                    &self.lineup, &self.index, Entry(-<int64_t>slot.priority, 0, slot.index, active.entries[i].major)
                )
        return 0

    cdef int list_endings(self, list heads) except -1:
        """Of the heads' trees, and of those with workloads on nodes."""
        cdef Slot head
        cdef QuotaNode node
        queues = [head.route.queue for head in heads] + list(self.ledger.placed)
        self.n_endings = 0
        for node in {<QuotaNode>node.node.root.owner for node in queues}:
            self.add_endings(&node.node)
        if self.n_endings:
            qsort(self.endings, self.n_endings, sizeof(Ending), compare_endings)
        return 0

    cdef int add_endings(self, Node* node) except -1:
        """A workload that is stopping, or has overrun its estimate, is expected to end at any moment."""
        cdef Node* member = node.first_busy
        while member != NULL:
            self.add_endings(member)
            member = member.next_busy
        cdef Holding* holding = roster_first(&(<Queue>node.owner).roster) if node.is_queue else NULL
        cdef double end
        while holding != NULL:
            if not holding.is_claim:
                end = holding.admitted_at + (<Slot>self.ledger.table.slots[holding.slot]).runtime
                reserve(&self.endings, &self.capacity, self.n_endings + 1, sizeof(Ending))
                self.endings[self.n_endings] = Ending(
                    self.ledger.now if holding.stopping else max(end, self.ledger.now), holding
                )
                self.n_endings += 1
            holding = holding.next
        return 0

    cdef Reservation reserve_for(self, Slot slot):
        """Let the tree's workloads end in order until the head fits. None if other heads' reservations prevent that."""
        cdef Reservation reservation = Reservation.__new__(Reservation)
        cdef int32_t i, ended = 0
        reservation.shadow = self.ledger.now
        try:
            while not self.fits(slot, slot.route.queue, AS_IT_IS):
                if ended == self.n_endings:
                    return None
                reservation.shadow = self.endings[ended].time
                while ended < self.n_endings and self.endings[ended].time == reservation.shadow:
                    lift(self.endings[ended].holding, self.ledger.placer)
                    ended += 1
        finally:
            for i in range(ended):
                lower(self.endings[i].holding, self.ledger.placer)
        reservation.head, self.candidate = self.candidate, Attempt()
        reservation.vacated = [] if reservation.head.n_asks else None
        for i in range(ended):
            note_freed(reservation, self.endings[i].holding)
        return reservation

    cdef int look_ahead(self, Reservation reservation, int sign) except -1:
        charge_all(reservation.freed.items, reservation.freed.size, -sign)
        for layout in reservation.vacated or ():
            if sign > 0:
                self.ledger.placer.vacate(<Layout>layout)
            else:
                self.ledger.placer.occupy(<Layout>layout)
        return 0

    cdef bint fits_beside(self, Reservation reservation) except -1:
        """Whether the head would still fit at its shadow time, on the same flavors, with the candidate running."""
        cdef Attempt head = reservation.head
        if head.slot is self.candidate.slot or not is_active(head.slot):
            return True
        self.look_ahead(reservation, 1)
        self.candidate.set_reserved(True)
        try:
            return all_available(head.usage.items, head.usage.size) and (not head.n_asks or head.can_place(False))
        finally:
            self.candidate.set_reserved(False)
            self.look_ahead(reservation, -1)

    def foresee(self, Slot head not None, Slot slot not None):
        """The head's shadow time, or None if it isn't blocked, and whether its reservation keeps `slot` waiting."""
        cdef Reservation reservation
        try:
            if self.fits(head, head.route.queue, AS_IT_IS):
                return None, False
            self.list_endings([head])
            reservation = self.reserve_for(head)
            if reservation is None:
                return None, False
            self.reservations = [reservation]
            fits = self.fits(slot, slot.route.queue, AS_IT_IS)
            return reservation.shadow, fits and not ends_by(self.ledger.now + slot.runtime, self.deadline())
        finally:
            self.candidate.end()
            self.reservations = None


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
