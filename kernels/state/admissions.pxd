from libc.stdint cimport int32_t

from shunter._kernels.base.placer cimport Layout
from shunter._kernels.state.queues cimport Flavor, Queue
from shunter._kernels.state.running cimport Holding
from shunter._kernels.state.shapes cimport Shape


cdef class Admission:
    # What users can read never changes: a workload that is resized or moved gets a new Admission.
    cdef Holding holding
    cdef int32_t* counts  # (n_sets,), pods; in the same block as holding.charges
    cdef readonly str key
    cdef readonly bint revised
    cdef bint is_sealed   # it counts among its accounts' users
    cdef double delay     # from getting quota to being allowed to start
    cdef str uid          # owns holding.uid
    cdef Queue home       # owns the accounts that are charged
    cdef Shape shape
    cdef Layout layout    # owns holding.layout

    cdef void set_layout(self, Layout layout) noexcept
    cdef Admission sealed(self)
    cdef Admission copy(self)
    cdef Admission marked(self, bint revised)
    cdef Admission emptied(self)
    cdef Admission scaled(self, list counts)
    cdef Flavor topology_flavor(self, int32_t set_index)


cdef Admission new_admission(str key, Queue home, Shape shape, int32_t n_charges)


cdef class Eviction:
    cdef readonly str key
    cdef readonly str by
    cdef readonly str reason
    cdef int32_t slot


cdef class Decisions:
    cdef readonly list admitted
    cdef readonly list preempted
    # Most cycles have none of these, so they are made when they are first asked for.
    cdef list _evicted
    cdef list _reserved
    cdef dict _replaced
    cdef dict _deactivated
    cdef dict _unreserved
    cdef readonly bint changed

    cdef int add_eviction(self, str key, int32_t slot, str by, str reason) except -1
