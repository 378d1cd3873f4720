from libc.stdint cimport int32_t

from shunter._kernels.placer cimport Layout
from shunter._kernels.queues cimport Queue
from shunter._kernels.running cimport Holding
from shunter._kernels.shapes cimport Shape


cdef class Admission:
    # What users can read never changes: a workload that is resized or moved gets a new Admission.
    cdef Holding holding
    cdef int32_t* counts  # (n_parts,), pods; in the same block as holding.charges
    cdef readonly str key
    cdef readonly bint revised
    cdef str uid          # owns holding.uid
    cdef Queue home       # owns the accounts that are charged
    cdef Shape shape
    cdef Layout layout    # owns holding.layout

    cdef void set_layout(self, Layout layout) noexcept
    cdef Admission copy(self)
    cdef Admission scaled(self, list counts)


cdef Admission new_admission(str key, Queue home, Shape shape, int32_t n_charges)


cdef class Eviction:
    cdef readonly str key
    cdef readonly str by
    cdef readonly str reason


cdef class Decisions:
    cdef readonly list admitted
    cdef readonly list preempted
    cdef readonly list evicted
    cdef readonly dict replaced
    cdef readonly bint changed


cdef Eviction new_eviction(str key, str by, str reason)
