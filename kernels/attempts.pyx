"""See attempts.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free

from shunter._kernels.admissions cimport new_admission
from shunter._kernels.quota cimport Charge
from shunter._kernels.shapes cimport total_of

PREEMPTION_REASONS = ("InClusterQueue", "InCohortReclamation", "InCohortFairSharing", "InCohortReclaimWhileBorrowing")


cdef Layout step_aside(Attempt attempt, bint empty):
    """Vacate the slice being replaced, whose pods would otherwise count twice, and return its layout."""
    if attempt.old is None or attempt.old.layout is None or attempt.old.holding.lifted or empty:
        return None
    attempt.placer.vacate(attempt.old.layout)
    return attempt.old.layout


cdef inline Layout staying(Attempt attempt):
    return attempt.old.layout if attempt.old is not None and attempt.keeps_nodes else None


@cython.final
cdef class Attempt:
    def __dealloc__(self):
        PyMem_Free(self.counts)
        PyMem_Free(self.picks)
        PyMem_Free(self.asks)
        PyMem_Free(self.usage.items)
        PyMem_Free(self.victims.items)

    cdef int begin(self, Slot slot, Queue queue, Placer placer) except -1:
        reserve(&self.counts, &self.capacities[0], slot.shape.n_parts, sizeof(int32_t))
        reserve(&self.picks, &self.capacities[1], slot.shape.n_needs, sizeof(Pick))
        reserve(&self.asks, &self.capacities[2], slot.shape.n_parts, sizeof(Ask))
        self.slot = slot
        self.queue = queue
        self.shape = slot.shape
        self.placer = placer
        self.tried = NULL
        self.generation = queue.generation
        self.old = self.layout = None
        self.pinned = self.counts_fixed = self.repairing = self.reserved = False
        self.rounds = self.n_asks = self.height = self.usage.size = self.victims.size = 0
        self.mode = NO_FIT
        self.outcome = UNDECIDED
        return 0

    cdef void end(self) noexcept:
        self.slot = self.queue = self.shape = self.old = self.layout = self.left_behind = None

    cdef void pin(self) noexcept:
        """Allow the next search only the flavors that this one chose."""
        cdef int32_t i
        for i in range(self.shape.n_needs):
            self.picks[i].pinned = self.picks[i].account
        self.pinned = True
        self.tried = NULL

    cdef object gang(self):
        if self.shape.gang is None:
            self.shape.gang = self.placer.compile_gang(self.shape.pod_sets)
        return self.shape.gang

    cdef Layout place(self, bint empty):
        gang = self.gang()
        cdef Layout vacated = step_aside(self, empty)
        try:
            return self.placer.place(gang, self.asks, self.n_asks, empty, staying(self))
        finally:
            if vacated is not None:
                self.placer.occupy(vacated)

    cdef int can_place(self, bint empty) except -1:
        gang = self.gang()
        cdef Layout vacated = step_aside(self, empty)
        try:
            return self.placer.can_place(gang, self.asks, self.n_asks, empty, staying(self))
        finally:
            if vacated is not None:
                self.placer.occupy(vacated)

    cdef object diagnose(self, bint empty):
        gang = self.gang()
        cdef Layout vacated = step_aside(self, empty)
        try:
            return self.placer.diagnose(gang, self.asks, self.n_asks, empty, staying(self))
        finally:
            if vacated is not None:
                self.placer.occupy(vacated)

    cdef int set_reserved(self, bint reserved) except -1:
        """Charge the attempt's usage and nodes, or take them back."""
        if reserved == self.reserved:
            return 0
        if self.layout is not None:
            if reserved:
                self.placer.occupy(self.layout)
            else:
                self.placer.vacate(self.layout)
        charge_all(self.usage.items, self.usage.size, 1 if reserved else -1)
        self.reserved = reserved
        return 0

    cdef Admission admission(self):
        cdef int32_t i, n_charges = 0
        for i in range(self.shape.n_needs):
            n_charges += self.picks[i].account != NULL
        cdef Admission admission = new_admission(self.slot.key, self.queue, self.shape, n_charges)
        cdef Charge* charge = admission.holding.charges
        for i in range(self.shape.n_parts):
            admission.counts[i] = self.counts[i]
        for i in range(self.shape.n_needs):
            if self.picks[i].account != NULL:
                charge.account = self.picks[i].account
                charge.part = self.shape.needs[i].part
                charge.need = i
                charge.amount = total_of(&self.shape.needs[i], self.counts[charge.part])
                charge += 1
        if self.layout is not None:
            admission.set_layout(self.layout)
        return admission
