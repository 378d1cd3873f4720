"""See attempts.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free

from shunter._kernels.quota.tree cimport Charge, generation_of
from shunter._kernels.state.admissions cimport new_admission
from shunter._kernels.state.shapes cimport total_of
from shunter._kernels.state.trial cimport rollback

PREEMPTION_REASONS = ("InClusterQueue", "InCohortReclamation", "InCohortFairSharing", "InCohortReclaimWhileBorrowing")


cdef int32_t step_aside(Attempt attempt, bint empty) except -1:
    """Vacate the slice being replaced, whose pods would otherwise count twice. Returns the mark to roll back to."""
    cdef int32_t mark = attempt.trial.size
    if attempt.old is not None and not (attempt.old.holding.absent or empty):
        add_pods(attempt.trial, attempt.old.layout, -1)
    return mark


cdef inline object gang_of(Attempt attempt):
    return attempt.shape.gang_for(attempt.trial.placer)


cdef inline Layout staying(Attempt attempt):
    return attempt.old.layout if attempt.old is not None and attempt.keeps_nodes else attempt.held


@cython.final
cdef class Attempt:
    def __cinit__(self, Trial trial not None):
        self.trial = trial

    def __dealloc__(self):
        PyMem_Free(self.counts)
        PyMem_Free(self.picks)
        PyMem_Free(self.asks)
        PyMem_Free(self.usage.items)
        PyMem_Free(self.victims.items)

    cdef int set_shape(self, Shape shape) except -1:
        reserve(&self.counts, &self.capacities[0], shape.n_sets, sizeof(int32_t))
        reserve(&self.picks, &self.capacities[1], shape.n_needs, sizeof(Pick))
        reserve(&self.asks, &self.capacities[2], shape.n_sets, sizeof(Ask))
        self.shape = shape
        return 0

    cdef int begin(self, Slot slot, Queue queue) except -1:
        self.set_shape(slot.shape)
        self.slot = slot
        self.queue = queue
        self.outlook = WITH_VICTIMS
        self.tried = NULL
        self.generation = generation_of(queue)
        self.old = self.layout = None
        self.pinned = self.counts_fixed = self.repairing = self.placing = self.unsearched = self.reserved = False
        self.rounds = self.n_asks = self.height = self.usage.size = self.victims.size = 0
        self.mode = NO_FIT
        self.outcome = UNDECIDED
        return 0

    cdef void end(self) noexcept:
        self.slot = self.queue = self.shape = self.old = self.layout = self.notes = None
        if self.held is not None:
            self.held = self.left_behind = None

    cdef void pin(self) noexcept:
        """Allow the next search only the flavors that this one chose."""
        cdef int32_t i
        for i in range(self.shape.n_needs):
            self.picks[i].pinned = self.picks[i].account
        self.pinned = True
        self.tried = NULL

    cdef Layout place(self, bint empty):
        cdef int32_t mark = step_aside(self, empty)
        cdef Layout layout = self.trial.placer.place(gang_of(self), self.asks, self.n_asks, empty, staying(self))
        rollback(self.trial, mark)
        return layout

    cdef int can_place(self, bint empty) except -1:
        cdef int32_t mark = step_aside(self, empty)
        cdef bint possible = self.trial.placer.can_place(gang_of(self), self.asks, self.n_asks, empty, staying(self))
        rollback(self.trial, mark)
        return possible

    cdef object diagnose(self, bint empty):
        cdef int32_t mark = step_aside(self, empty)
        failure = self.trial.placer.diagnose(gang_of(self), self.asks, self.n_asks, empty, staying(self))
        rollback(self.trial, mark)
        return failure

    cdef int reserve(self) except -1:
        """Keep later heads out of the room that this one was nominated for."""
        self.reservation.start = self.trial.size
        add_nomination(self)
        self.reservation.end, self.reserved = self.trial.size, True
        return 0

    cdef int unreserve(self) except -1:
        if self.reserved:
            self.reserved = False
            self.trial.cancel(self.reservation)
        return 0

    cdef Admission admission(self):
        cdef int32_t i, n_charges = 0
        for i in range(self.shape.n_needs):
            n_charges += self.picks[i].account != NULL
        cdef Admission admission = new_admission(self.slot.key, self.queue, self.shape, n_charges)
        cdef Charge* charge = admission.holding.charges
        for i in range(self.shape.n_sets):
            admission.counts[i] = self.counts[i]
        for i in range(self.shape.n_needs):
            if self.picks[i].account != NULL:
                charge.account = self.picks[i].account
                charge.set_index = self.shape.needs[i].set_index
                charge.need = i
                charge.amount = total_of(&self.shape.needs[i], self.counts[charge.set_index])
                charge += 1
        if self.layout is not None:
            admission.set_layout(self.layout)
        return admission.sealed()
