# What is used where.

from libc.stdint cimport int32_t, int64_t

from shunter._kernels.base.placer cimport Layout
from shunter._kernels.topology.gang cimport PodKind
from shunter._kernels.topology.tree cimport Tenancy


cdef class PlacedSet:
    # The pods of one pod set.
    cdef readonly int set_index
    cdef readonly int flavor
    cdef readonly PodKind kind    # registered
    cdef readonly list sites   # in Kueue's order
    cdef int32_t* counts       # pods at each
    cdef bint by_host          # whether the sites are the hosts that flavors share
    cdef Tenancy* tenancies    # one for each site, while the layout is charged
    cdef bytes devices         # (pods, kind.slots): indices, with the pods in the sites' order; or None

    cdef int size(self) noexcept
    cdef list devices_by_site(self)
    cdef int charge_devices(self, int plane, int64_t times, bint in_trees) except -1
    cdef int move_in(self, void* layout) except -1
    cdef void move_out(self) noexcept
    cdef int charge(self, int plane, int64_t times) except -1
    cdef int add_to_sites(self, int plane, int64_t times) except -1


cdef PlacedSet new_placed_set(int set_index, int flavor, PodKind kind, bint by_host, Py_ssize_t capacity)


cdef class GangLayout(Layout):
    cdef readonly list sets
    cdef int64_t occupied  # how many times over
    cdef int64_t charged   # and how many of those the sites know of
    cdef bint queued       # whether it is in NodeUsage.queue

    cdef PlacedSet placed_set(self, int set_index)


cdef GangLayout new_layout(list sets)


cdef class NodeUsage:
    cdef readonly list resources  # by row: those that pods have asked for
    cdef readonly dict rows
    cdef readonly dict device_rows  # {resource: the row of each device}; such a row is named (resource, index)
    cdef readonly dict offered    # {resource: nodes that have it}
    cdef readonly object sites    # {host or (flavor, domain): Site}, while a leaf or a layout needs them
    cdef set host_flavors         # those whose lowest level is the host
    # A victim search vacates many layouts and occupies them again, so sites are charged only when someone looks.
    cdef list queue
    cdef readonly set charged     # the layouts that sites know of

    cpdef int number_devices(self, str resource, int count) except -1
    cdef bint give_rows(self, dict amounts, bint force) except -1
    cdef bint register(self, PodKind kind, bint force) except -1
    cdef int occupy(self, GangLayout layout, int times) except -1
    cpdef int flush(self) except -1
    cdef int bind(self, GangLayout layout) except -1
    cdef PlacedSet placed_set(self, int set_index, int flavor, PodKind kind, dict domains)
