from libc.stdint cimport int32_t

from shunter._kernels.admissions cimport Decisions
from shunter._kernels.attempts cimport Attempt, Victims
from shunter._kernels.backfill cimport Backfill
from shunter._kernels.claims cimport Claims
from shunter._kernels.flavors cimport Nominator
from shunter._kernels.ledger cimport Ledger
from shunter._kernels.ordering cimport HeadOrder
from shunter._kernels.queues cimport Queue
from shunter._kernels.workloads cimport Slot


cdef enum Room:
    ENOUGH
    NO_QUOTA
    NO_NODES


cdef class Cycle:
    cdef Ledger ledger
    cdef Nominator nominator
    cdef HeadOrder order
    cdef Claims claims
    cdef Backfill backfill
    cdef list attempts       # reused; the first n_attempts are this cycle's
    cdef int32_t n_attempts
    cdef readonly long long attempts_made  # ever; benchmarks divide by it
    cdef list decided        # this cycle's attempts, in the order of their turns
    cdef Victims taken       # the victims so far, and the slices being replaced
    cdef bint disturbed      # something has been reserved since the heads were nominated

    cdef Decisions run(self, double now)
    cdef Attempt begin(self, Slot slot, Queue queue)
    cdef int nominate_heads(self) except -1
    cdef int nominate(self, Attempt attempt) except -1
    cdef int decide_heads(self) except -1
    cdef int take_turn(self, Attempt attempt) except -1
    cdef int decide(self, Attempt attempt) except -1
    cdef int renominate(self, Attempt attempt, bint overlapping) except -1
    cdef int refill(self, Attempt admitted) except -1
    cdef Room room_for(self, Attempt attempt) except? NO_NODES
    cdef int lift_leaving(self, Attempt attempt, bint lifting) except -1
    cdef int commit_all(self, Decisions decisions) except -1
    cdef int undo_trials(self) except -1


cdef int find_old_slice(Cycle cycle, Attempt attempt) except -1
