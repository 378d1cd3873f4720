"""The loop over a trace. It does what every job needs; a subclass in Python sees to evictions and timers."""

from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport int32_t, int64_t

from shunter._kernels.core cimport Core
from shunter._kernels.sim.loop cimport EventLoop, Jobs, key_of
from shunter._kernels.state.admissions cimport Decisions, Eviction
from shunter._kernels.state.lifecycle cimport finish, forget, release
from shunter._kernels.state.workloads cimport Slot

import numpy as np


def job_key(int32_t job):
    return key_of(job, b"j")


def job_of(str key not None):
    return int(key[1:])


cdef class Replay(EventLoop):
    # By job. Times are NaN until they come.
    cdef double[::1] _remaining          # of its run time, less what checkpoints have saved
    cdef double[::1] _admitted           # most recently
    cdef double[::1] _end
    cdef readonly object remaining, admitted, end  # the same, as arrays

    cdef const double[::1] arrivals      # ascending: when the scheduler hears of each job
    cdef const int64_t[::1] order        # the jobs that those are; None if they come in their own order
    cdef public bint gated               # the subclass hears of each arrival and end, and submits the jobs itself
    cdef bint tells_run_times, tells_limits  # which of the two the scheduler is given as estimates, if either
    cdef double wake_delay
    cdef list unheard                    # the slots of jobs that have ended, until `heard_at`
    cdef double heard_at

    cdef public double next_timer        # when to call `on_timer`
    cdef readonly int32_t n_arrived, n_submitted, n_finished
    cdef int32_t n_waiting
    cdef list new_starts, new_ends       # see `keep_journal`; None without it

    def __init__(self, Core core not None, Jobs jobs not None, runtime, str estimates, delays, eligible):
        """`eligible` has the time at which the scheduler hears of each job, if that is not its submission."""
        if not jobs.size or len(runtime) != jobs.size or (eligible is not None and len(eligible) != jobs.size):
            raise ValueError("the columns are empty, or differ in length")
        self.jobs, self.unheard = jobs, []
        self.tells_run_times, self.tells_limits = estimates == "exact", estimates in ("user", "learned")
        self._remaining = self.remaining = np.array(runtime, np.float64)
        self._admitted = self.admitted = np.full(jobs.size, NAN)
        self._end = self.end = np.full(jobs.size, NAN)
        self.order = order = None if eligible is None else np.argsort(eligible, kind="stable")
        self.arrivals = jobs.submit
        if eligible is not None:
            self.arrivals = eligible[order]
        self.cycle_time, self.provision_time, self.wake_delay = delays.cycle, delays.provision, delays.wake
        self.next_timer = self.heard_at = INFINITY
        self.begin(core, jobs.submit[0])

    def keep_journal(self):
        """Return two lists for the caller to empty: of (job, time) for each start from now on, and of jobs that end."""
        self.new_starts, self.new_ends = [], []
        return self.new_starts, self.new_ends

    def run_until(self, double until):
        self.core.enter()
        try:
            self.advance(until)
        finally:
            self.core.leave()

    cdef double next_event(self) noexcept:
        cdef double arrival = self.arrivals[self.n_arrived] if self.n_arrived < self.jobs.size else INFINITY
        return min(arrival, self.next_timer, self.heard_at)

    cdef int happen(self) except -1:
        cdef int32_t job
        while self.n_arrived < self.jobs.size and self.arrivals[self.n_arrived] <= self.now:
            job = self.n_arrived if self.order is None else <int32_t>self.order[self.n_arrived]
            self.n_arrived += 1
            if self.gated:
                self.on_arrived(job)
            else:
                self.submit(job)
        if self.heard_at <= self.now:
            self.heard_at = INFINITY
            for slot in self.unheard:
                self.report_end(<Slot>slot)
            del self.unheard[:]
        return self.call(self.on_timer) if self.next_timer <= self.now else 0

    cdef int call(self, object function) except -1:
        """Let Python use the scheduler for a moment."""
        self.core.leave()
        function()
        return self.core.enter()

    cpdef int submit(self, int32_t job) except -1:
        if not 0 <= job < self.jobs.size:
            raise IndexError(job)
        self.add(job, key_of(job, b"j"), self.jobs.submit[job], self.estimate_of(job))
        self.n_submitted += 1
        self.n_waiting += 1
        return 0

    cdef double estimate_of(self, int32_t job) noexcept:
        cdef double estimate = (
            self._remaining[job] if self.tells_run_times else self.jobs.limit[job] if self.tells_limits else NAN
        )
        return INFINITY if isnan(estimate) else estimate + self.provision_time

    cdef int started(self, Slot slot, double at, bint revised) except -1:
        cdef int32_t job = self.tenants[slot.index].job
        if not revised:
            self.n_waiting -= 1
        elif not self.on_moved(job, at):
            return 0
        self._admitted[job] = at
        if self.new_starts is not None:
            self.new_starts.append((job, at + self.provision_time))
        return self.set_due(slot.index, at + self.provision_time + self._remaining[job])

    cdef int evicted(self, Eviction eviction, double at) except -1:
        self.on_evicted(self.tenants[eviction.slot].job, at, eviction.reason, eviction.by)
        return 0

    cdef int ended(self, Slot slot) except -1:
        self._end[self.tenants[slot.index].job] = self.now
        if self.new_ends is not None:
            self.new_ends.append(self.tenants[slot.index].job)
        self.n_finished += 1
        self.over = self.n_finished == self.jobs.size
        if not (self.wake_delay and self.n_waiting):
            return self.report_end(slot)
        self.heard_at = min(self.heard_at, self.now + self.wake_delay)
        self.unheard.append(slot)
        return 0

    cdef int report_end(self, Slot slot) except -1:
        cdef int32_t job = self.tenants[slot.index].job
        finish(self.store, slot)
        if self.gated:
            self.on_ended(job)
        return 0

    cdef int restless(self) except -1:
        return self.call(self.on_restless)

    # What the subclass may do, when the loop calls it.

    @property
    def fruitless_cycles(self):
        return self.fruitless

    def carry_out(self, Decisions decisions not None):
        self.take_effect(decisions, self.now)

    def halt(self, int32_t job, double at):
        """Stop a job's progress at that time. Returns False if it has stopped already, or ends by then."""
        cdef Slot slot = self.store.slot(job_key(job))
        if not at < self.tenants[slot.index].due < INFINITY:
            return False
        self.set_due(slot.index, INFINITY)
        return True

    def requeue(self, int32_t job):
        """A victim has stopped, and waits again with what it has left to do."""
        cdef Slot slot = self.store.slot(job_key(job))
        slot.runtime = self.estimate_of(job)
        release(self.store, slot)
        self.n_waiting += 1

    def withdraw(self, int32_t job):
        """Take a waiting job back from the scheduler, to submit it again later."""
        forget(self.store, self.store.slot(job_key(job)), True)
        self.n_submitted -= 1
        self.n_waiting -= 1

    def check_invariants(self):
        """Compare the loop's view of every job with the scheduler's. O(jobs); for tests."""
        cdef Slot slot
        EventLoop.check_invariants(self)
        slots = self.store.table.all_slots()
        assert len(slots) == self.n_submitted - self.n_finished + len(self.unheard), "jobs were lost"
        assert self.n_finished == np.isfinite(self.end).sum(), "ends were lost"
        assert self.n_waiting == sum([slot.admission is None for slot in slots]), "waiting jobs are miscounted"
        assert all([slot.key == job_key(self.tenants[slot.index].job) for slot in slots]), "a slot has another job"
        assert (self.remaining > 0).all(), "a job has nothing left to do"
