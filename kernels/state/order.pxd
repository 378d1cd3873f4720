# Queue order: higher priority first, then earlier arrival. Every heap, sort and comparison of age uses this one key.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from shunter._kernels.base.heap cimport Entry, ordered_bits


cdef struct Arrival:
    double time    # its creation time, or else the latest time known when it was submitted
    int64_t order  # of submission
    bint dated     # has a creation time
    uint32_t standing  # if a policy has set it, it counts before the time within a queue; lowest first


cdef inline Entry queue_key(int32_t priority, Arrival* arrival, int32_t item) noexcept:
    """Packs the priority, the time and, for want of a creation time, the order of submission.

    Workloads created at one time have equal keys: neither is older. `tie_precedes` orders them within a queue.
    """
    cdef uint64_t time = <uint64_t>ordered_bits(arrival.time) ^ (<uint64_t>1 << 63)
    return Entry(
        <int64_t>(<uint64_t><uint32_t>~priority << 32 | time >> 32),
        <int32_t>(<uint32_t>time ^ (<uint32_t>1 << 31)),
        item,
        0 if arrival.dated else 1 + arrival.order,
    )


cdef inline Entry standing_key(int32_t priority, Arrival* arrival, int32_t item) noexcept:
    """The same with the standing between the priority and the time, and the low half of the order."""
    cdef uint64_t time = <uint64_t>ordered_bits(arrival.time) ^ (<uint64_t>1 << 63)
    return Entry(
        <int64_t>(<uint64_t><uint32_t>~priority << 32 | arrival.standing),
        <int32_t>(<uint32_t>(time >> 32) ^ (<uint32_t>1 << 31)),
        item,
        <int64_t>((time << 32 | <uint32_t>(0 if arrival.dated else 1 + arrival.order)) ^ (<uint64_t>1 << 63)),
    )


cdef inline bint key_precedes(Entry a, Entry b) noexcept:
    if a.major != b.major:
        return a.major < b.major
    return a.rank < b.rank if a.rank != b.rank else a.minor < b.minor


cdef inline bint is_older(Arrival* a, Arrival* b) noexcept:
    return key_precedes(queue_key(0, a, 0), queue_key(0, b, 0))
