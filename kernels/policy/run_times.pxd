# Run times, learned from the workloads that have finished. A guess is a geometric mean, in which recent runs count
# most, narrowed from everyone's to the team's, to those of its size, to those of its size and limit. For a workload
# with a limit it is the fraction of the limit that is learned.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy

from shunter._kernels.policy.settings cimport Settings
from shunter._kernels.state.workloads cimport Slot, is_supervised


cdef enum:
    N_LIKENESSES = 128  # that a team remembers; a new one displaces the one in its place


cdef struct Mean:
    float value     # of `rough_log`s
    float weight    # in finished workloads
    uint32_t label  # the hash of a likeness; 0 in a place that is free


cdef struct RunTimes:
    # All zero has learned nothing.
    Mean overall[2]  # without a limit, and with one
    Mean* alike      # (N_LIKENESSES,), or NULL


cdef double guess(Settings* settings, RunTimes* everyone, RunTimes* team, Slot slot) noexcept
cdef int learn(Settings* settings, RunTimes* everyone, RunTimes* team, Slot slot, double seconds) except -1
cdef int make_room(RunTimes* team) except -1


cdef inline double limit_of(Slot slot) noexcept:
    """Infinite if it has none."""
    return min(slot.runtime, slot.details.supervision.time_limit if is_supervised(slot) else INFINITY)


cdef inline double rough_log(double value) noexcept:
    """log2, drawn straight between powers of two. Unlike the C library's, it is the same on every machine."""
    cdef int64_t bits
    memcpy(&bits, &value, sizeof(bits))
    return <double>bits / <double>(1LL << 52) - 1023


cdef inline double rough_exp(double exponent) noexcept:
    """The inverse of `rough_log`."""
    cdef int64_t bits = <int64_t>((min(max(exponent, -1000), 1000) + 1023) * <double>(1LL << 52))
    cdef double value
    memcpy(&value, &bits, sizeof(value))
    return value
