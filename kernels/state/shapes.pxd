# What a workload asks for, compiled once for all workloads that ask for the same.

from cpython.object cimport PyObject
from libc.stdint cimport INT64_MAX, int32_t, int64_t

from shunter._kernels.base.placer cimport Placer
from shunter._kernels.quota.tree cimport Amount, least


cdef enum Origin:
    REQUESTED
    POD_COUNT   # the `pods` resource, which counts only in a queue that covers it
    FROM_GROUP  # nothing: ties a pod set that requests nothing to its group's topology flavor


cdef struct Need:
    PyObject* resource  # interned name, compared by address
    int64_t per_pod     # base units
    int32_t set_index
    Origin origin
    bint on_node        # the pod itself requests it, rather than a transformation


cdef struct PodSetShape:
    int32_t first_need
    int32_t end_need
    int32_t count       # less the pods that are done
    int32_t full_count
    int32_t min_count
    int32_t group       # index of the first pod set that shares its flavors; usually its own
    bint wants_topology
    bint wants_level    # requires or prefers one


cdef class Shape:
    cdef PodSetShape* sets
    cdef Need* needs
    cdef int32_t n_sets
    cdef int32_t n_needs
    cdef int32_t capacity
    cdef readonly tuple pod_sets    # with defaults applied
    cdef readonly tuple violations  # why no queue may admit it
    cdef readonly tuple devices     # Config.devices, which count in thousandths
    cdef readonly object gang       # compiled by the placer on first use
    cdef list names                 # owns Need.resource
    cdef tuple key                  # in its table
    cdef object likeness            # equal for shapes that are parked together
    cdef int32_t kind               # the same number for equal `likeness`
    cdef int64_t users              # slots and classes; a shape with none may be forgotten
    cdef bint reducible             # may start with fewer pods
    cdef bint selective             # has a selector, an affinity or a topology request
    cdef dict verdicts              # flavor name -> the Flavor, then for each pod set None or (obstacle kind, message)

    cdef int add_need(self, int32_t set_index, str resource, int64_t per_pod, Origin origin) except -1
    cdef int32_t need_of(self, int32_t set_index, str resource) except -2
    cdef object gang_for(self, Placer placer)


cdef class ShapeTable:
    cdef dict shapes    # key -> Shape
    cdef list recent    # pairs of a key and its Shape, placed by the key's address
    cdef dict kinds     # likeness -> Shape.kind
    cdef list spare_kinds
    cdef object compile
    cdef Py_ssize_t sweep_at

    cpdef Shape find(self, tuple pod_sets, tuple limit_ranges, object reclaimed)
    cdef Shape look_up(self, tuple key, tuple pod_sets, tuple limit_ranges, object reclaimed)
    cdef Shape take_copy(self, Shape original)
    cdef Shape add(self, tuple key, Shape shape)
    cdef int sweep(self) except -1


cdef inline Amount total_of(Need* need, int32_t count) noexcept:
    return least(<Amount>need.per_pod * <Amount>count, INT64_MAX)
