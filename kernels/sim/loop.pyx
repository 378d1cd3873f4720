"""See loop.pxd."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free
from cpython.unicode cimport PyUnicode_1BYTE_DATA, PyUnicode_New
from libc.math cimport INFINITY

from shunter._kernels.base.buffers cimport reserve
from shunter._kernels.base.heap cimport Entry, heap_free, heap_is_valid, heap_push, heap_remove, ordered_bits
from shunter._kernels.base.lists cimport truncate
from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.controllers cimport advance as move_clock

from shunter._kernels.state.controllers import report_check
from shunter.errors import InvalidInputError

cdef enum:
    KEY_DIGITS = 8
    MAX_JOBS = 100_000_000
    # Together they bound the cycles that decide nothing.
    SPARE_CYCLES = 100_000
    CYCLES_PER_JOB = 1000


cdef str key_of(int32_t job, char first):
    """Keys break ties between equal arrival times, as text. With as many digits each, that keeps the file's order."""
    cdef str key = PyUnicode_New(1 + KEY_DIGITS, 127)
    cdef unsigned char* text = PyUnicode_1BYTE_DATA(key)
    cdef int place
    text[0] = first
    for place in range(KEY_DIGITS, 0, -1):
        text[place] = c"0" + job % 10
        job //= 10
    return key


@cython.final
cdef class Jobs:
    def __cinit__(self, list likes not None, kind not None, priority not None, submit not None, limit not None):
        if len(submit) > MAX_JOBS:
            raise InvalidInputError(f"{len(submit):,} jobs are more than the {MAX_JOBS:,} that can be simulated")
        if not len(kind) == len(priority) == len(submit) == len(limit):
            raise ValueError("the columns differ in length")
        if len(kind) and not 0 <= kind.min() <= kind.max() < len(likes):
            raise ValueError("a job's kind is missing")
        self.likes, self.kind, self.priority, self.submit, self.limit = likes, kind, priority, submit, limit
        self.size = len(submit)

    def __len__(self):
        return self.size


cdef class EventLoop:
    def __dealloc__(self):
        PyMem_Free(self.tenants)
        PyMem_Free(self.index.position)
        heap_free(&self.ends)

    cdef int begin(self, Core core, double now) except -1:
        """Start afresh. The subclass then tracks the workloads that the core has already."""
        self.core, self.store, self.now = core, core._store, now
        self.decisions = Decisions.__new__(Decisions)
        self.n_slots = self.ends.size = self.fruitless = self.over = 0
        self.cycle_ends = INFINITY
        return 0

    cdef int advance(self, double until) except -1:
        """Go through every instant up to and including `until`. The core must have been entered."""
        cdef double now, event, deadline
        cdef int32_t index
        while not self.over:
            event = self.next_event()
            deadline = self.store.timers.earliest() if self.cycle_ends == INFINITY else self.cycle_ends
            now = min(event, deadline, self.tenants[self.ends.entries.item].due if self.ends.size else INFINITY)
            if now > until or now == INFINITY:
                break
            self.now = now = max(now, self.now)
            move_clock(self.store, now)
            while self.ends.size and self.tenants[self.ends.entries.item].due <= now:
                index = self.ends.entries.item
                self.set_due(index, INFINITY)
                if self.store.table.slots[index] is not None:  # Another slice may have replaced it.
                    self.ended(<Slot>self.store.table.slots[index])
            if event <= now:
                self.happen()
            if self.cycle_ends <= now:
                self.cycle_ends = INFINITY
            if self.cycle_ends == INFINITY and self.core._cycle.has_work():
                self.decide()
        return 0

    cdef int decide(self) except -1:
        """Cycle until nothing changes or, if cycles take time, once."""
        cdef Decisions decisions = self.decisions
        while not self.over:
            PyErr_CheckSignals()
            self.core._cycle.run(self.now, decisions)
            if decisions.admitted or decisions.preempted or decisions._evicted or decisions._reserved:
                self.fruitless = 0
                self.take_effect(decisions, self.now + self.cycle_time)
                truncate(decisions.admitted, 0)
                truncate(decisions.preempted, 0)
                decisions._evicted = decisions._reserved = None
            elif not decisions.changed:
                break
            else:
                self.fruitless += 1
                if self.fruitless > SPARE_CYCLES + CYCLES_PER_JOB * <int64_t>self.store.table.keys.size:
                    return self.restless()
            if self.cycle_time:
                self.cycle_ends = self.now + self.cycle_time
                return 0
            if not self.core._cycle.has_work():
                break
        self.fruitless = 0
        return 0

    cdef int take_effect(self, Decisions decisions, double at) except -1:
        for admission in decisions.admitted:
            slot = self.store.table.slots[(<Admission>admission).holding.slot]
            if slot is not None:
                self.started(<Slot>slot, at, (<Admission>admission).revised)
        if decisions._reserved is not None:
            for admission in decisions._reserved:
                self.pass_checks(<Slot>self.store.table.slots[(<Admission>admission).holding.slot])
        for eviction in decisions.preempted:
            self.evicted(<Eviction>eviction, at)
        if decisions._evicted is not None:
            for eviction in decisions._evicted:
                self.evicted(<Eviction>eviction, at)
        return 0

    cdef int pass_checks(self, Slot slot) except -1:
        """Admission checks take no time here. The next cycle announces the admission."""
        for check in slot.details.supervision.checks or ():
            report_check(self.store, slot, check, "Ready", self.now, 0, None)
        return 0

    cdef Slot add(self, int32_t job, str key, double created, double estimate):
        cdef Jobs jobs = self.jobs
        cdef Slot slot = self.core.add_row(
            jobs.likes[jobs.kind[job]], key, <int32_t>jobs.priority[job], created, estimate
        )
        self.track(slot, job)
        return slot

    cdef int track(self, Slot slot, int32_t job) except -1:
        if slot.index >= self.n_slots:
            reserve(&self.tenants, &self.capacities[0], slot.index + 1, sizeof(Tenant))
            reserve(&self.index.position, &self.capacities[1], slot.index + 1, sizeof(int32_t))
            while self.n_slots <= slot.index:
                self.tenants[self.n_slots] = Tenant(-1, INFINITY)
                self.n_slots += 1
        self.tenants[slot.index].job = job
        return self.set_due(slot.index, INFINITY)

    cdef int set_due(self, int32_t slot, double due) except -1:
        if self.tenants[slot].due != INFINITY:
            heap_remove(&self.ends, &self.index, slot)
        if due != INFINITY:
            heap_push(&self.ends, &self.index, Entry(ordered_bits(due), 0, slot, self.tenants[slot].job))
        self.tenants[slot].due = due
        return 0

    cdef double next_event(self) noexcept:
        """When `happen` next has something to do."""
        return INFINITY

    cdef int happen(self) except -1:
        """Submit what arrives now, and do what else is due."""
        raise NotImplementedError

    cdef int started(self, Slot slot, double at, bint revised) except -1:
        raise NotImplementedError

    cdef int evicted(self, Eviction eviction, double at) except -1:
        raise NotImplementedError

    cdef int ended(self, Slot slot) except -1:
        raise NotImplementedError

    cdef int restless(self) except -1:
        """The cycles don't come to rest. It must raise, or set `over`."""
        raise NotImplementedError

    def check_invariants(self):
        cdef Slot slot
        assert heap_is_valid(&self.ends, &self.index), "ends out of order"
        assert self.ends.size == sum([self.tenants[i].due != INFINITY for i in range(self.n_slots)]), "ends were lost"
        for slot in self.store.table.all_slots():
            assert slot.admission is not None or self.tenants[slot.index].due == INFINITY, f"{slot.key} doesn't run"
