# What is used where.

from libc.stdint cimport int32_t, int64_t

from shunter._kernels.placer cimport Layout
from shunter._kernels.topology.gang cimport Kind


cdef class Share:
    # The pods of one pod set.
    cdef readonly int part
    cdef readonly int flavor
    cdef readonly Kind kind    # registered
    cdef readonly list sites   # in Kueue's order
    cdef int32_t* counts       # pods at each
    cdef bint by_host          # whether the sites are the hosts that flavors share

    cdef int charge(self, int plane, int64_t times) except -1
    cdef int tally(self, int plane, int64_t times) except -1


cdef Share new_share(int part, int flavor, Kind kind, bint by_host, Py_ssize_t capacity)


cdef class Plan(Layout):
    cdef readonly list shares
    cdef int64_t occupied  # how many times over
    cdef int64_t charged   # and how many of those the sites know of
    cdef bint queued       # whether it is in Ledger.queue

    cdef Share share_of(self, int part)


cdef Plan new_plan(list shares)


cdef class Ledger:
    cdef readonly list resources  # by row: those that pods have asked for
    cdef readonly dict rows
    cdef readonly dict offered    # {resource: nodes that have it}
    cdef readonly object sites    # {host or (flavor, domain): Site}, while a leaf or a share needs them
    cdef set host_flavors         # those whose lowest level is the host
    # A victim search vacates many layouts and occupies them again, so sites are charged only when someone looks.
    cdef list queue
    cdef readonly set charged     # the plans that sites know of

    cdef bint register(self, Kind kind, bint force) except -1
    cdef int occupy(self, Plan plan, int times) except -1
    cpdef int flush(self) except -1
    cdef int bind(self, Plan plan) except -1
    cdef Share share(self, int part, int flavor, Kind kind, dict domains)
