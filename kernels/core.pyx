"""The calls that a host makes for every workload, compiled so that they cost no Python frame."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject_TypeCheck, PyTypeObject
from libc.math cimport isfinite

from shunter._kernels.admissions cimport Decisions
from shunter._kernels.cycle cimport Cycle
from shunter._kernels.intake cimport Intake
from shunter._kernels.ledger cimport Ledger

from shunter._arguments import checked
from shunter.errors import InvalidInputError, StateError
from shunter.model.validation import seconds
from shunter.model.workloads import Workload

cdef object workload_type = Workload


cdef double checked_time(object now) except? -1:
    if type(now) is float and isfinite(<double>now):
        return now
    return checked("now", seconds, now)


cdef class Core:
    cdef readonly Ledger _ledger
    cdef readonly Cycle _cycle
    cdef Intake intake
    cdef object _adopt
    cdef bint busy

    def __init__(self, Ledger ledger not None, adopt):
        if self._ledger is not None:
            raise StateError("a Scheduler can be initialised only once")
        self._cycle = Cycle(ledger)
        self.intake = Intake(ledger)
        self._adopt = adopt
        self._ledger = ledger

    cdef inline int lock(self) except -1:
        # The kernels call back into Python, where another thread or a finaliser could get in.
        if self.busy:
            raise StateError(
                "the Scheduler is in the middle of another call; it serves one thread and can't be re-entered"
            )
        if self._ledger is None:
            raise StateError("Scheduler.__init__ was not called")
        self.busy = True
        return 0

    cdef inline int enter(self) except -1:
        self.lock()
        try:
            return self.intake.flush()
        except BaseException:
            self.busy = False
            raise

    def _exclusively(self, function, tuple arguments, dict keywords):
        self.enter()
        try:
            return function(self, *arguments, **keywords)
        finally:
            self.busy = False

    def submit(self, workload):
        """Add a workload, or update the one with its key. O(log n)."""
        if not PyObject_TypeCheck(workload, <PyTypeObject*>workload_type):
            raise InvalidInputError(f"submit takes a Workload, not {workload!r:.80}")
        self.lock()
        try:
            if not self.intake.submit(workload):
                self._adopt(workload)
        finally:
            self.busy = False

    def finish(self, key):
        """Forget a workload that has ended, in whatever state, and free its quota. O(log n)."""
        self.lock()
        try:
            self.intake.depart(key, True)
        finally:
            self.busy = False

    def delete(self, key):
        """Forget a workload that is no longer wanted, in whatever state, and free its quota. O(log n)."""
        self.lock()
        try:
            self.intake.depart(key, False)
        finally:
            self.busy = False

    def release(self, key):
        """Report that an evicted workload has stopped. Its quota is free, and it waits again. O(log n)."""
        self.enter()
        try:
            self._ledger.release(self._ledger.slot(key))
        finally:
            self.busy = False

    def cycle(self, now):
        """Try the head of every queue once, at `now` in seconds, and return the Decisions."""
        cdef double time = checked_time(now)
        self.enter()
        try:
            return self._cycle.run(time)
        finally:
            self.busy = False

    def _settle(self, now, long long max_cycles):
        cdef double time = checked_time(now)
        cdef Decisions merged, decisions
        self.enter()
        try:
            merged = decisions = self._cycle.run(time)
            while decisions.changed and max_cycles > 1 and self.has_work():
                PyErr_CheckSignals()
                max_cycles -= 1
                decisions = self._cycle.run(time)
                merged.admitted += decisions.admitted
                merged.preempted += decisions.preempted
                merged.evicted += decisions.evicted
                merged.replaced.update(decisions.replaced)
            return merged
        finally:
            self.busy = False

    cdef bint has_work(self) except -1:
        cdef Ledger ledger = self._ledger
        ledger.tree.refresh()
        return ledger.pending.has_head() or bool(ledger.repairs or ledger.suspects or ledger.trimmed)

    @property
    def ready(self):
        """Whether a cycle has a head to try or something to report. It stays true while a head is blocked."""
        self.enter()
        try:
            return self.has_work()
        finally:
            self.busy = False

    def __len__(self):
        return 0 if self._ledger is None else self._ledger.table.keys.size

    def __contains__(self, key):
        return self._ledger is not None and isinstance(key, str) and self._ledger.table.keys.find(key) >= 0

    def __bool__(self):
        return True
