# Admission fair sharing: what each LocalQueue has used of late, as one number in which resources count by weight.
#
# Kueue samples every LocalQueue on a timer. Here the samples that were due are worked out when the result is needed.

from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.shapes cimport Shape


cdef class UsageMeter:
    # What all LocalQueues of a scheduler share.
    cdef double half_life
    cdef double interval
    cdef double now          # -infinity until the scheduler has been told a time
    cdef object unit_weight  # resource -> what one base unit of it counts for
    cdef readonly dict by_name

    cdef int set_time(self, double now) except -1
    cdef double held_by(self, Admission admission) except? -1
    cdef double penalty_for(self, Shape shape, Queue queue) except? -1


cdef class LocalUsage:
    cdef public double weight
    cdef public double consumed    # as of the last sample
    cdef public double sampled_at  # -infinity until there is a time
    cdef public double live        # what its admitted workloads use
    cdef public double penalties   # of those that have quota, and have not been admitted since
    # How many add to each of the last two, so that rounding leaves nothing behind once they have all gone.
    cdef long n_live
    cdef long n_penalties

    cdef double value(self, UsageMeter meter) noexcept
    cdef void change_live(self, UsageMeter meter, double before, double after) noexcept
    cdef void change_penalty(self, double before, double after) noexcept
    cdef void sample(self, UsageMeter meter) noexcept
