"""The calls that a host makes for every workload, compiled so that they cost no Python frame."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject_TypeCheck, PyTypeObject
from libc.math cimport isfinite

from shunter._kernels.state.bulk cimport finish_all, submit_all
from shunter._kernels.state.controllers cimport advance
from shunter._kernels.state.lifecycle cimport enqueue, release
from shunter._kernels.state.waiting cimport AS_ITS_CLASS
from shunter._kernels.state.workloads cimport STOPPING

from shunter._arguments import as_list, checked
from shunter.errors import InvalidInputError, StateError
from shunter.model.validation import seconds
from shunter.model.workloads import Workload

cdef object workload_type = Workload


cdef double checked_time(object now) except? -1:
    if type(now) is float and isfinite(<double>now):
        return now
    return checked("now", seconds, now)


cdef inline int require_idle(Core core) except -1:
    # The kernels call back into Python, where another thread or a finaliser could get in.
    if core.busy:
        raise StateError("the Scheduler is in the middle of another call; it serves one thread and can't be re-entered")
    return 0


cdef inline int lock(Core core) except -1:
    require_idle(core)
    if core._store is None:
        raise StateError("Scheduler.__init__ was not called")
    core.busy = True
    return 0


cdef int move_clock(Core core, object key, object now, bint releasing) except -1:
    """Do nothing for a call that is going to be refused."""
    cdef double time = checked_time(now)
    core.enter()
    try:
        if core._store.slot(key).phase == STOPPING or not releasing:
            advance(core._store, time)
    finally:
        core.leave()
    return 0


cdef inline int before_cycle(Core core) except -1:
    if core._before_cycle is not None:
        call, core._before_cycle = core._before_cycle, None
        call()
    return 0


cdef class Core:
    def __init__(self, Cycle cycle not None, adopt):
        if self._store is not None:
            raise StateError("a Scheduler can be initialised only once")
        self._replace(cycle, adopt)

    def _replace(self, Cycle cycle not None, adopt):
        """Take on another state."""
        require_idle(self)
        self._cycle, self._store, self._adopt, self.intake = cycle, cycle.store, adopt, Intake(cycle.store)

    cdef int enter(self) except -1:
        lock(self)
        try:
            return self.intake.flush()
        except BaseException:
            self.busy = False
            raise

    cdef int leave(self) except -1:
        """Roll back whatever the call has left on trial, as a question does, or an interrupted cycle."""
        try:
            return self._cycle.conclude() if self._cycle.n_attempts or self._store.trial.size else 0
        finally:
            self.busy = False

    cdef Slot add_row(self, object like, str key, int32_t priority, double created, double runtime):
        cdef Slot slot = self._store.new_row(like, key, priority, created, runtime)
        enqueue(self._store, slot, AS_ITS_CLASS)
        return slot

    cdef int run_cycles(self, double now, long long max_cycles, Decisions decisions) except -1:
        while True:
            self._cycle.run(now, decisions)
            decisions.changed = decisions.changed and self._cycle.has_work()
            max_cycles -= 1
            if not (decisions.changed and max_cycles):
                return 0
            PyErr_CheckSignals()

    def _exclusively(self, function, tuple arguments, dict keywords):
        self.enter()
        try:
            return function(self, *arguments, **keywords)
        finally:
            self.leave()

    def submit(self, workload):
        """Add a workload, or update the one with its key. O(log n)."""
        if not PyObject_TypeCheck(workload, <PyTypeObject*>workload_type):
            raise InvalidInputError(f"submit takes a Workload, not {workload!r:.80}")
        lock(self)
        try:
            if not self.intake.submit(workload):
                self._adopt(workload, False)
        finally:
            self.busy = False

    def finish(self, key, now=None):
        """Forget a workload that has ended, in whatever state, and free its quota. O(log n).

        `now` says when, if that is later than the last cycle. Timers that are due by then act first.
        """
        if now is not None:
            move_clock(self, key, now, False)
        lock(self)
        try:
            self.intake.depart(key, True)
        finally:
            self.busy = False

    def submit_many(self, workloads):
        """`submit` each of them, in order, or none if one would be refused."""
        cdef list batch = list(workloads) if type(workloads) is list else checked("workloads", as_list, workloads)
        self.enter()
        try:
            submit_all(self.intake, batch, self._adopt)
        finally:
            self.leave()

    def finish_many(self, keys, now=None):
        """`finish` each of them, or none if a key is unknown or is there twice."""
        cdef list batch = list(keys) if type(keys) is list else checked("keys", as_list, keys)
        cdef double time = 0 if now is None else checked_time(now)
        self.enter()
        try:
            if now is not None:
                finish_all(self.intake, batch, True)
                advance(self._store, time)
            finish_all(self.intake, batch, False)
        finally:
            self.leave()

    def delete(self, key):
        """Forget a workload that is no longer wanted, in whatever state, and free its quota. O(log n)."""
        lock(self)
        try:
            self.intake.depart(key, False)
        finally:
            self.busy = False

    def release(self, key, now=None):
        """Report that an evicted workload has stopped. Its quota is free, and it waits again. O(log n).

        `now` says when, as for `finish`.
        """
        if now is not None:
            move_clock(self, key, now, True)
        self.enter()
        try:
            release(self._store, self._store.slot(key))
        finally:
            self.leave()

    def cycle(self, now):
        """Try the head of every queue once, at `now` in seconds, and return the Decisions."""
        cdef double time = checked_time(now)
        cdef Decisions decisions = Decisions.__new__(Decisions)
        before_cycle(self)
        self.enter()
        try:
            self._cycle.run(time, decisions)
            return decisions
        finally:
            self.leave()

    def _settle(self, now, long long max_cycles):
        cdef double time = checked_time(now)
        cdef Decisions decisions = Decisions.__new__(Decisions)
        before_cycle(self)
        self.enter()
        try:
            self.run_cycles(time, max_cycles, decisions)
            return decisions
        finally:
            self.leave()

    @property
    def ready(self):
        """Whether a cycle has a head to try or something to report. It stays true while a head is blocked."""
        self.enter()
        try:
            return self._cycle.has_work()
        finally:
            self.leave()

    def __len__(self):
        return 0 if self._store is None else self._store.table.keys.size

    def __contains__(self, key):
        return self._store is not None and isinstance(key, str) and self._store.table.keys.find(key) >= 0

    def __bool__(self):
        return True
