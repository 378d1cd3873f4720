# Usage that fades by a half-life. Written out, since `exp2` may round differently from one C library to the next.

from libc.math cimport M_LN2, floor, ldexp


cdef inline double retained(double elapsed, double half_life) noexcept:
    """0.5 ** (elapsed / half_life): how much of the past still counts. With no half-life, none does."""
    if elapsed <= 0:
        return 1
    if not elapsed < 1100 * half_life:
        return 0
    cdef double halvings = floor(elapsed / half_life + 0.5)
    cdef double exponent = (halvings - elapsed / half_life) * M_LN2, series = 1
    cdef int term
    for term in range(14, 0, -1):
        series = 1 + series * exponent / term
    return ldexp(series, -<int>halvings)


cdef inline double decayed(double average, double level, double elapsed, double half_life) noexcept:
    """A moving average, after usage has stood at `level` for a time."""
    cdef double kept = retained(elapsed, half_life)
    return average * kept + level * (1 - kept)
