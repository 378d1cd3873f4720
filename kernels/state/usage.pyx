"""See usage.pxd."""

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, floor
from libc.stdint cimport int32_t

from shunter._kernels.quota.decay cimport decayed, retained
from shunter._kernels.quota.tree cimport Charge
from shunter._kernels.state.queues cimport cover_of
from shunter._kernels.state.shapes cimport REQUESTED, Need, total_of

cdef double MOST = DBL_MAX / 2.0**64  # for one workload, so that no sum is infinite


@cython.final
cdef class UsageMeter:
    def __cinit__(self, double half_life, double interval, unit_weight):
        self.half_life, self.interval, self.unit_weight = half_life, interval, unit_weight
        self.now = -INFINITY
        self.by_name = {}

    def open(self, str name not None):
        """The usage of a LocalQueue, which starts from nothing if it is new."""
        cdef LocalUsage usage = self.by_name.get(name)
        if usage is None:
            usage = self.by_name[name] = LocalUsage()
            usage.sampled_at = self.now
        return usage

    cdef int set_time(self, double now) except -1:
        cdef LocalUsage usage
        for usage in self.by_name.values() if self.now == -INFINITY else ():
            if usage.sampled_at == -INFINITY:
                usage.sampled_at = now
        self.now = now
        return 0

    cdef double held_by(self, Admission admission) except? -1:
        cdef Charge* charges = admission.holding.charges
        cdef double total = 0
        cdef int32_t i
        for i in range(admission.holding.n_charges):
            total += <double>charges[i].amount * <double>self.unit_weight(<str>charges[i].account.resource)
        return min(total, MOST)

    cdef double penalty_for(self, Shape shape, Queue queue) except? -1:
        """What one interval of running with all its pods would add."""
        cdef Need* need
        cdef double total = 0
        cdef int32_t i
        for i in range(shape.n_needs):
            need = &shape.needs[i]
            if need.origin == REQUESTED and cover_of(queue, need.resource) != NULL:
                weight = self.unit_weight(<str>need.resource)
                total += <double>total_of(need, shape.sets[need.set_index].count) * <double>weight
        return min(total, MOST) * (1 - retained(self.interval, self.half_life)) if self.half_life else 0


cdef inline double time_to_last_sample(LocalUsage usage, UsageMeter meter) noexcept:
    """From the sample that `consumed` has to the latest that was due."""
    if usage.sampled_at == -INFINITY or meter.now <= usage.sampled_at:
        return 0
    return min(floor((meter.now - usage.sampled_at) / meter.interval) * meter.interval, meter.now - usage.sampled_at)


cdef inline double consumed_after(LocalUsage usage, UsageMeter meter, double elapsed) noexcept:
    return decayed(usage.consumed, usage.live if meter.half_life else 0, elapsed, meter.half_life)


@cython.final
@cython.no_gc
cdef class LocalUsage:
    cdef double value(self, UsageMeter meter) noexcept:
        """Lower is served first, and evicted last."""
        if self.weight == 0:
            return INFINITY
        return (consumed_after(self, meter, time_to_last_sample(self, meter)) + self.penalties) / self.weight

    cdef void change_live(self, UsageMeter meter, double before, double after) noexcept:
        if before == after:
            return  # Decay in two steps rounds otherwise than in one, which would break a tie.
        cdef double elapsed = time_to_last_sample(self, meter)
        self.consumed = consumed_after(self, meter, elapsed)
        self.sampled_at += elapsed
        self.n_live += (after > 0) - (before > 0)
        self.live = max(self.live - before + after, 0) if self.n_live else 0

    cdef void change_penalty(self, double before, double after) noexcept:
        self.n_penalties += (after > 0) - (before > 0)
        self.penalties = max(self.penalties - before + after, 0) if self.n_penalties else 0

    cdef void sample(self, UsageMeter meter) noexcept:
        if meter.now > self.sampled_at > -INFINITY:
            self.consumed = consumed_after(self, meter, meter.now - self.sampled_at)
            self.sampled_at = meter.now
