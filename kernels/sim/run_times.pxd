# How long a job may run, judged by the jobs like it that finished last and that had got at least as far.

from libc.stdint cimport int32_t, int64_t, uint64_t

from shunter._kernels.sim.loop cimport Jobs


cdef enum:
    N_OCTAVES = 24
    MEMORY = 400  # finished jobs that a draw chooses among


cdef enum Likeness:
    # The pools of a job, the most telling first. The first three hold shares of the limit, and the others seconds.
    SAME_REQUEST  # of one team, with the same pod sets and limit
    SAME_TEAM_WITH_LIMIT
    ANY_WITH_LIMIT
    SAME_TEAM
    ANY
    N_LIKENESSES


cdef struct Lengths:
    # At most 2 * MEMORY, the latest last.
    float* values
    int32_t size
    int32_t capacity


cdef struct Pool:
    # A job is in every octave that it lived to see, so the rare long ones are remembered for longer.
    Lengths octaves[N_OCTAVES]


cdef struct Chance:
    # Of one imagined future.
    uint64_t seed
    double pace     # from -1, where jobs without a limit end sooner than they did, to 1
    uint64_t state  # of the present draw
    bint used       # by any draw so far


cdef class RunTimes:
    cdef Jobs jobs
    cdef const double[::1] known     # by job, the run time that the caller expects; NaN if none
    cdef const int64_t[:, ::1] pools_of  # (n_jobs, N_LIKENESSES), each named by the number of its first job
    cdef Pool** pools                # (N_LIKENESSES * n_jobs,); NULL until one of its jobs has finished

    cdef Pool** pool_of(self, int32_t job, int likeness) noexcept
    cdef double draw(self, int32_t job, double age, Chance* chance) noexcept
    cdef double from_pools(self, int32_t job, int first, int last, double unit, double age, Chance* chance) noexcept
