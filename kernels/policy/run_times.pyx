"""See run_times.pxd."""

from cpython.mem cimport PyMem_Calloc
from libc.stdint cimport int32_t, uint64_t

from shunter._kernels.base.heap cimport ordered_bits
from shunter._kernels.state.shapes cimport Need

cdef double SHORTEST = 10  # seconds; whether a run took one or five says nothing about the next
cdef double EVERYONE_FORGETS = 0.02


cdef inline uint64_t scrambled(uint64_t bits) noexcept:
    bits = (bits ^ (bits >> 31)) * 0x9E3779B97F4A7C15ULL
    return bits ^ (bits >> 29)


cdef inline int list_likenesses(Slot slot, double limit, uint32_t* labels) noexcept:
    """Label its size and, if it has a limit, both together; returns how many. Snapshots store the labels."""
    cdef uint64_t size = 1 + (limit < INFINITY)
    cdef Need* need
    cdef int32_t i
    for i in range(slot.shape.n_needs):
        need = &slot.shape.needs[i]
        size += scrambled(<uint64_t>need.per_pod * <uint64_t>slot.shape.sets[need.set_index].full_count)
    labels[0] = scrambled(size) >> 32 | 1U << 31
    labels[1] = scrambled(scrambled(size) + <uint64_t>ordered_bits(limit)) >> 32 | 1U << 31
    return 1 + (limit < INFINITY)


cdef inline double narrowed(Settings* settings, double broader, Mean* mean) noexcept:
    return (broader * settings.prior_weight + <double>mean.value * mean.weight) / (settings.prior_weight + mean.weight)


cdef inline void take_in(Mean* mean, double value, double forgetting) noexcept:
    mean.weight = <float>(mean.weight * (1 - forgetting) + 1)
    mean.value = <float>(mean.value + (value - mean.value) / mean.weight)


cdef double guess(Settings* settings, RunTimes* everyone, RunTimes* team, Slot slot) noexcept:
    """Never more than its limit. O(1)."""
    cdef double limit = limit_of(slot)
    cdef bint limited = limit < INFINITY
    cdef double value = 0 if limited else rough_log(settings.first_guess)
    cdef uint32_t[2] labels
    cdef Mean* mean
    cdef int i
    value = narrowed(settings, narrowed(settings, value, &everyone.overall[limited]), &team.overall[limited])
    for i in range(0 if team.alike == NULL else list_likenesses(slot, limit, labels)):
        mean = &team.alike[labels[i] % N_LIKENESSES]
        if mean.label == labels[i]:
            value = narrowed(settings, value, mean)
    return limit * rough_exp(min(value, 0)) if limited else rough_exp(value)


cdef int learn(Settings* settings, RunTimes* everyone, RunTimes* team, Slot slot, double seconds) except -1:
    cdef double limit = limit_of(slot)
    cdef bint limited = limit < INFINITY
    cdef double value = rough_log(min(max(seconds, SHORTEST) / limit, 1) if limited else max(seconds, SHORTEST))
    cdef uint32_t[2] labels
    cdef Mean* mean
    cdef int i
    make_room(team)
    take_in(&everyone.overall[limited], value, EVERYONE_FORGETS)
    take_in(&team.overall[limited], value, settings.forgetting)
    for i in range(list_likenesses(slot, limit, labels)):
        mean = &team.alike[labels[i] % N_LIKENESSES]
        if mean.label != labels[i]:
            mean[0] = Mean(0, 0, labels[i])
        take_in(mean, value, settings.forgetting)
    return 0


cdef int make_room(RunTimes* team) except -1:
    if team.alike == NULL:
        team.alike = <Mean*>PyMem_Calloc(N_LIKENESSES, sizeof(Mean))
        if team.alike == NULL:
            raise MemoryError()
    return 0
