# The improvement wake-what-fits. A parked class that lacks quota is taken out of its tree's wake-ups, and watches
# instead one account on each of its flavors, for the amount that it needs there.
#
# A queue's watches on one account, at one priority, are a Shelf. Each shelf stands in the Pool of its tree's root
# account, under the room that the root must have for its smallest watch. So a finish looks only at what it lets start.

from libc.stdint cimport int32_t

from shunter._kernels.cycle.fit_tree cimport Fit
from shunter._kernels.quota.tree cimport Account, Amount
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.workloads cimport EquivalenceClass


cdef class Pool:
    cdef Account* account
    cdef Fit* shelves


cdef class Shelf:
    cdef Queue queue
    cdef Account* account
    cdef int32_t priority
    cdef Fit* watches
    cdef Fit place
    cdef Pool pool  # that `place` is in, or None


cdef class Watch:
    cdef Fit place
    cdef Shelf shelf
    cdef EquivalenceClass group


cdef class Watchlist:
    cdef Store store
    cdef bint by_shares
    cdef dict watches  # class -> its queue, and its Watches
    cdef dict shelves  # queue -> (account's address, priority) -> Shelf
    cdef dict pools    # by the root account's address
    cdef dict stirred  # as keys, the pools that may have a shelf with room

    cdef int watch_newly_parked(self) except -1
    cdef bint has_room(self) except -1
    cdef int wake(self) except -1
    cdef list saved(self, EquivalenceClass group)
    cdef int watch(self, Queue queue, EquivalenceClass group, list needs) except -1

    cdef bint can_watch(self, Queue queue) noexcept
    cdef list needs_of(self, Queue queue, EquivalenceClass group)
    cdef list needs_in(self, Queue queue, EquivalenceClass group, int32_t set_index, int32_t table_index)
    cdef int unwatch(self, EquivalenceClass group) except -1
    cdef int catch_up(self) except -1
    cdef int file(self, Shelf shelf) except -1
    cdef Amount reach(self, Queue queue, Account* account, int32_t priority) noexcept
