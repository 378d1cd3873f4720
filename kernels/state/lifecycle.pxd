# The transitions of a workload. lifecycle.pyx opens with the table that they obey.

from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.waiting cimport Entering
from shunter._kernels.state.workloads cimport EvictionRound, Slot


# Into, within and out of a queue.
cdef int enqueue(Store store, Slot slot, Entering entering) except -1
cdef int step_out(Store store, Slot slot) except -1
cdef int dequeue(Store store, Slot slot) except -1
cdef int hold_back(Store store, Slot slot) except -1
cpdef int park(Store store, Slot slot) except -1
cdef int park_class(Store store, Slot slot) except -1
cdef int end_delay(Store store, Slot slot, Entering entering) except -1
cdef int make_sticky(Store store, Slot slot) except -1
cdef int stake_claim(Store store, Slot slot, Admission claim) except -1
cdef int drop_claim(Store store, Slot slot) except -1

# Getting quota, and changing what is held.
cdef int choose(Store store, Slot slot) except -1
cdef int admit(Store store, Slot slot, Admission admission, bint charged, Slot replaced) except -1
cdef int start(Store store, Slot slot, Admission admission) except -1
cdef int adopt(Store store, Slot slot, Admission admission, bint reserved) except -1
cdef int amend(Store store, Slot slot, Admission admission, bint wake) except -1
cdef int lose_host(Store store, Slot slot, str host) except -1
cdef int repair(Store store, Slot slot, Admission repaired) except -1
cdef int watch(Store store, Slot slot) except -1

# Giving it up.
cdef int evict(Store store, Slot slot, str reason, EvictionRound round) except -1
cdef int send_back(Store store, Slot slot, double time) except -1
cdef int forfeit(Store store, Slot slot) except -1
cdef int unreserve(Store store, Slot slot) except -1
cdef int release(Store store, Slot slot) except -1
cdef int finish(Store store, Slot slot) except -1
cdef int forget(Store store, Slot slot, bint wake) except -1

# What the host could not carry out.
cdef int resume(Store store, Slot slot) except -1
cdef int undo_repair(Store store, Slot slot) except -1
cdef int revoke(Store store, Slot slot) except -1
cdef int start_over(Store store, Slot slot) except -1
cdef int reinstate(Store store, Slot slot, Admission admission, bint at_once) except -1

cdef str reason_to_stop(Slot slot)
cdef void label(Slot slot, Admission admission) noexcept
