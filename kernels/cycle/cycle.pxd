from libc.stdint cimport int32_t

from shunter._kernels.cycle.backfill cimport Backfill
from shunter._kernels.cycle.claims cimport Claims
from shunter._kernels.cycle.flavors cimport Nominator
from shunter._kernels.cycle.heads cimport HeadOrder
from shunter._kernels.cycle.watchlist cimport Watchlist
from shunter._kernels.state.admissions cimport Decisions
from shunter._kernels.state.attempts cimport Attempt, Victims
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.workloads cimport Slot


cdef enum Room:
    ENOUGH
    NO_QUOTA
    NO_NODES


cdef class Cycle:
    cdef readonly Store store
    cdef Nominator nominator
    cdef readonly HeadOrder order
    cdef Claims claims
    cdef Backfill backfill
    cdef readonly Watchlist watchlist  # None without the improvement wake-what-fits
    cdef list attempts       # reused; the first n_attempts are this cycle's
    cdef int32_t n_attempts
    cdef readonly long long attempts_made  # ever; benchmarks divide by it
    cdef list decided        # this cycle's attempts, in the order of their turns
    cdef int32_t n_holders   # attempts, which come first, to repair or place a workload that holds quota
    cdef bint any_admitted
    cdef Victims taken       # the victims so far, and the slices being replaced
    cdef bint disturbed      # something has been reserved since the heads were nominated

    cdef int run(self, double now, Decisions decisions) except -1
    cdef bint has_work(self) except -1
    cdef int prepare(self, double now, Decisions decisions) except -1
    cdef int review_holders(self) except -1
    cdef Attempt begin(self, Slot slot, Queue queue)
    cdef int nominate_heads(self, bint with_queues) except -1
    cdef int nominate(self, Attempt attempt) except -1
    cdef int decide_heads(self) except -1
    cdef int take_turn(self, Attempt attempt) except -1
    cdef int decide(self, Attempt attempt) except -1
    cdef int renominate(self, Attempt attempt, bint overlapping) except -1
    cdef int refill(self, Attempt admitted) except -1
    cdef Room room_for(self, Attempt attempt) except? NO_NODES
    cdef int commit_all(self, Decisions decisions) except -1
    cdef int conclude(self) except -1


cdef int find_old_slice(Cycle cycle, Attempt attempt) except -1
