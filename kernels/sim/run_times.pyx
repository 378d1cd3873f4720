"""See run_times.pxd."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport INFINITY, NAN, exp, ilogb, isnan
from libc.string cimport memmove

from shunter._kernels.base.buffers cimport reserve

cdef double PARTS_OF_A_LIMIT = 4096  # so that shares spread over the octaves as seconds do
cdef double LEAST_AGE = 60

# Without limits, the next jobs tend to be all longer or all shorter than the last, which independent draws would
# average away: on Philly their bound held for two jobs in three. This is the logarithm of the largest factor.
cdef double SWING = 0.7


cdef inline double uniform(uint64_t* state) noexcept:
    """SplitMix64, in [0, 1)."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = (state[0] ^ (state[0] >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return ((bits ^ (bits >> 31)) >> 11) / <double>(1ULL << 53)


cdef inline int octave_of(double length) noexcept:
    return 0 if length < 16 else min(ilogb(length) - 3, N_OCTAVES - 1)


cdef int remember(Pool** pool, double length) except -1:
    cdef Lengths* lengths
    cdef int octave
    if pool[0] == NULL:
        pool[0] = <Pool*>PyMem_Calloc(1, sizeof(Pool))
        if pool[0] == NULL:
            raise MemoryError()
    for octave in range(octave_of(length) + 1):
        lengths = &pool[0].octaves[octave]
        if lengths.size == 2 * MEMORY:
            memmove(lengths.values, lengths.values + MEMORY, MEMORY * sizeof(float))
            lengths.size = MEMORY
        reserve(&lengths.values, &lengths.capacity, lengths.size + 1, sizeof(float))
        lengths.values[lengths.size] = <float>length
        lengths.size += 1
    return 0


@cython.final
@cython.no_gc_clear
cdef class RunTimes:
    def __cinit__(self, Jobs jobs not None, known not None, pools_of not None):
        if len(known) != jobs.size or pools_of.shape != (jobs.size, N_LIKENESSES):
            raise ValueError("the columns differ in length")
        if not 0 <= pools_of.min() <= pools_of.max() < jobs.size:
            raise ValueError("a pool is named after no job")
        self.jobs, self.known, self.pools_of = jobs, known, pools_of
        self.pools = <Pool**>PyMem_Calloc(<size_t>N_LIKENESSES * jobs.size, sizeof(Pool*))
        if self.pools == NULL:
            raise MemoryError()

    def __dealloc__(self):
        cdef int64_t pool
        cdef int octave
        for pool in range(N_LIKENESSES * <int64_t>self.jobs.size if self.pools != NULL else 0):
            if self.pools[pool] != NULL:
                for octave in range(N_OCTAVES):
                    PyMem_Free(self.pools[pool].octaves[octave].values)
                PyMem_Free(self.pools[pool])
        PyMem_Free(self.pools)

    cdef Pool** pool_of(self, int32_t job, int likeness) noexcept:
        return &self.pools[self.pools_of[job, likeness] * N_LIKENESSES + likeness]

    def learn(self, int32_t job, double seconds):
        """A job has finished."""
        cdef int likeness
        if not 0 <= job < self.jobs.size:
            raise IndexError(job)
        cdef double share = seconds / self.jobs.limit[job] * PARTS_OF_A_LIMIT
        for likeness in range(SAME_TEAM if isnan(share) else 0, N_LIKENESSES):
            remember(self.pool_of(job, likeness), share if likeness < SAME_TEAM else seconds)

    cdef double draw(self, int32_t job, double age, Chance* chance) noexcept:
        """A whole run time for a job that has run that long; infinite if there is nothing to go by."""
        cdef double length, limit = self.jobs.limit[job]
        if self.known[job] >= age:
            return self.known[job]
        # Its draw doesn't depend on the draws before it, so two variants of a question meet the same futures.
        chance.state = chance.seed + <uint64_t>job * 0xD6E8FEB86659FD93ULL
        if limit >= age and self.pool_of(job, ANY_WITH_LIMIT)[0] != NULL:
            length = self.from_pools(job, SAME_REQUEST, ANY_WITH_LIMIT, limit / PARTS_OF_A_LIMIT, age, chance)
            return limit if isnan(length) else length
        length = self.from_pools(job, SAME_TEAM, ANY, 1, age, chance)
        length = age + (length - age) * exp(SWING * chance.pace)
        if limit >= age:
            return length if length < limit else limit
        if not isnan(length):
            return length
        if self.pool_of(job, ANY)[0] == NULL and isnan(limit) and isnan(self.known[job]):
            return INFINITY
        chance.used = True  # It has outlived all that is known of it, and half of such jobs last as long again.
        return max(age, LEAST_AGE) / (1 - uniform(&chance.state))

    cdef double from_pools(self, int32_t job, int first, int last, double unit, double age, Chance* chance) noexcept:
        """One of the lengths above `age`, or NaN. A pool with n of them yields to the next one time in n + 1."""
        cdef float[MEMORY] longer
        cdef double length = NAN, least = age / unit
        cdef Lengths* lengths
        cdef float* values
        cdef int32_t i, n, n_recent
        cdef int likeness
        for likeness in range(first, last + 1):
            if self.pool_of(job, likeness)[0] == NULL:
                continue
            lengths = &self.pool_of(job, likeness)[0].octaves[octave_of(least)]
            n = n_recent = min(lengths.size, MEMORY)
            if not n:
                continue
            values = lengths.values + lengths.size - n
            if age > 0:
                n = 0
                for i in range(n_recent):
                    longer[n] = values[i]
                    n += values[i] > least
                values = longer
            if n:
                chance.used = True
                length = values[n - 1 - <int32_t>(n * uniform(&chance.state) ** 2)] * unit  # The latest count most.
                if uniform(&chance.state) * (n + 1) < n:
                    break
        return length
