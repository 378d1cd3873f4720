"""One imagined future of a scheduler: its workloads run for drawn times, and a stretch of the past arrives again."""

cimport cython
from libc.math cimport INFINITY, isnan
from libc.stdint cimport int32_t, int64_t, uint64_t

from shunter._kernels.core cimport Core
from shunter._kernels.sim.loop cimport EventLoop, key_of
from shunter._kernels.sim.run_times cimport Chance, RunTimes
from shunter._kernels.state.admissions cimport Eviction
from shunter._kernels.state.lifecycle cimport finish, forget, release
from shunter._kernels.state.workloads cimport RESERVED, STOPPING, Slot, is_running, is_supervised

from heapq import heappop, heappush

from shunter._kernels.state.controllers import report_ready

cdef enum:
    LOOP_EVICTIONS = 50  # for each workload, while nothing arrives or ends


def empty(Core core not None):
    """Forget every workload, and which kinds were found not to fit."""
    core.enter()
    try:
        for slot in core._store.table.all_slots():
            forget(core._store, <Slot>slot, False)
        core._store.waiting.wake(None)
        core._store.waiting.apply_wakes()
    finally:
        core.leave()


@cython.final
cdef class Future(EventLoop):
    """It can be run again and again, each time on a fresh fork."""

    cdef RunTimes run_times
    cdef Chance chance
    cdef dict job_of               # by key, for every workload of the scheduler
    cdef bint plans_exactly        # the scheduler is told true run times, so here it is told the drawn ones
    cdef double stop_time
    cdef dict stopped_at           # by job, for those that are stopping now; by default, at once
    cdef list victims              # a heap of (when it has stopped, order of submission, slot)
    cdef double next_release
    cdef int64_t evictions         # since something arrived or ended

    cdef int32_t next_arrival, end_of_arrivals
    cdef double lag                # how much later the jobs arrive than they did

    cdef dict asked                # by slot number, where its start goes in `starts`, until it is known
    cdef list starts
    cdef readonly bint blind       # it ran a workload with nothing to tell when that ends
    cdef readonly bint looped      # it was given up, since the scheduler did not come to rest

    def __init__(
        self, RunTimes run_times not None, dict job_of not None, dict stopped_at not None, delays, bint plans_exactly
    ):
        self.run_times, self.jobs, self.job_of, self.plans_exactly = run_times, run_times.jobs, job_of, plans_exactly
        self.cycle_time, self.provision_time, self.stop_time = delays.cycle, delays.provision, delays.stop
        self.stopped_at = stopped_at

    def run(self, Core fork not None, double now, list keys not None, uint64_t seed, double pace, arrivals, double lag):
        """Return when each of these waiting workloads starts; infinity if it never does.

        The jobs in the range `arrivals` are submitted again, `lag` later. `pace` is that of Chance.
        """
        if not 0 <= arrivals.start <= arrivals.stop <= self.jobs.size:
            raise IndexError(arrivals)
        self.next_arrival, self.end_of_arrivals, self.lag = arrivals.start, arrivals.stop, lag
        self.chance = Chance(seed, pace, 0, False)
        self.blind = self.looped = self.evictions = 0
        self.victims, self.next_release = [], INFINITY
        self.starts = [INFINITY] * len(keys)
        fork.enter()
        try:
            self.begin(fork, max(now, fork._store.now))
            self.asked = {self.store.slot(key).index: place for place, key in enumerate(keys)}
            slots = self.store.table.all_slots()
            for slot in slots:
                self.take_over(<Slot>slot)
            for slot in slots:
                if (<Slot>slot).phase == RESERVED:  # Only now, since it moves the clock past others' timeouts.
                    self.pass_checks(<Slot>slot)
            if self.next_event() > now and not (self.ends.size and self.tenants[self.ends.entries.item].due <= now):
                self.decide()
            self.advance(INFINITY)
        finally:
            fork.leave()
        return self.starts

    def follow(self, int32_t job):
        """Go on from where the last of them started, with one more job that can't have started sooner.

        Returns when it starts, as a list of one.
        """
        if self.core is None or not 0 <= job < self.jobs.size:
            raise IndexError(job)
        self.starts, self.over = [INFINITY], self.looped
        self.core.enter()
        try:
            self.asked = {self.submit(job, key_of(job, 1), self.jobs.submit[job]).index: 0}
            if self.cycle_ends == INFINITY:
                self.decide()
            self.advance(INFINITY)
        finally:
            self.core.leave()
        return self.starts

    @property
    def guessed(self):
        """Whether chance has had a part in this future."""
        return self.chance.used

    cdef Slot submit(self, int32_t job, str key, double created):
        cdef double estimate = self.run_times.draw(job, 0, &self.chance) if self.plans_exactly else self.jobs.limit[job]
        while self.store.table.find(key) is not None:
            key += "'"
        return self.add(job, key, created, INFINITY if isnan(estimate) else estimate + self.provision_time)

    cdef int take_over(self, Slot slot) except -1:
        cdef int32_t job = self.job_of[slot.key]
        cdef double start
        if not 0 <= job < self.jobs.size:
            raise IndexError(job)
        self.track(slot, job)
        if slot.phase == STOPPING:
            self.stop(slot, self.stopped_at.get(job, self.now))
        elif is_running(slot):
            start = slot.admission.holding.admitted_at + slot.admission.delay + self.provision_time
            return self.run_from(slot, start, max(self.now - start, 0))
        if self.plans_exactly:
            slot.runtime = self.run_times.draw(job, 0, &self.chance) + self.provision_time
        return 0

    cdef int run_from(self, Slot slot, double start, double age) except -1:
        cdef double length = self.run_times.draw(self.tenants[slot.index].job, age, &self.chance)
        if is_supervised(slot):
            report_ready(self.store, slot, self.store.clock(), True)
        self.blind |= length == INFINITY
        if self.plans_exactly:
            slot.runtime = length + self.provision_time
        return self.set_due(slot.index, start + length)

    cdef int stop(self, Slot slot, double at) except -1:
        heappush(self.victims, (at, slot.arrival.order, slot))
        self.next_release = min(self.next_release, at)
        return self.set_due(slot.index, INFINITY)

    cdef inline double arrival_time(self) noexcept:
        return self.jobs.submit[self.next_arrival] + self.lag if self.next_arrival < self.end_of_arrivals else INFINITY

    cdef double next_event(self) noexcept:
        return min(self.arrival_time(), self.next_release)

    cdef int happen(self) except -1:
        while self.arrival_time() <= self.now:
            self.submit(self.next_arrival, key_of(self.next_arrival, 0), self.now)
            self.next_arrival += 1
            self.evictions, self.chance.used = 0, True
        while self.next_release <= self.now:
            slot = <Slot>heappop(self.victims)[2]
            self.next_release = self.victims[0][0] if self.victims else INFINITY
            if slot.phase == STOPPING:
                release(self.store, slot)
        return 0

    cdef int started(self, Slot slot, double at, bint revised) except -1:
        if revised:
            return 0
        place = self.asked.pop(slot.index, None)
        if place is not None:
            self.starts[place] = at + self.provision_time
            self.over = not self.asked
        return self.run_from(slot, at + self.provision_time, 0)

    cdef int evicted(self, Eviction eviction, double at) except -1:
        self.evictions += 1
        if self.evictions > LOOP_EVICTIONS * <int64_t>self.store.table.keys.size:
            self.restless()
        slot = self.store.table.slots[eviction.slot]
        return 0 if slot is None else self.stop(<Slot>slot, at + self.stop_time)

    cdef int ended(self, Slot slot) except -1:
        self.evictions = 0
        return finish(self.store, slot)

    cdef int restless(self) except -1:
        self.looped = self.over = True
        return 0
