# Pod sets, in the form that placement reads.

from libc.stdint cimport int64_t

from shunter._kernels.base.placer cimport Ask, Layout


cdef class PodKind:
    # All that decides how many pods fit where. Pod sets that agree on it share a PodKind, and so their counts.
    cdef readonly object pod_set     # one of them
    cdef readonly dict amounts       # {resource: base units}, with the pod slot and without zeros
    cdef readonly tuple sorted_amounts
    cdef readonly dict devices       # those of the amounts that are devices: a share of one, or whole ones
    cdef tuple slots                 # the resource of each device that a pod is on
    cdef readonly tuple constraints  # equal if the same nodes are allowed
    cdef readonly tuple slices
    # Set by NodeUsage.register.
    cdef int64_t* demand             # (n_demands, 2): NodeUsage's row of a resource, and the amount
    cdef int n_demands
    cdef int n_resources             # one more than the highest row
    cdef dict device_rows            # NodeUsage.device_rows


cdef class PodSetRequest:
    cdef readonly object pod_set
    cdef readonly int set_index      # index of the pod set
    cdef readonly PodKind kind
    cdef readonly object level       # the required or preferred one, or None
    cdef readonly object group
    cdef readonly bint required
    cdef readonly bint unconstrained  # also if implied, or only slices are asked for
    cdef bint anywhere               # unconstrained, slices or not


cdef class Gang:
    cdef readonly list requests  # by pod set
    # The last answer for a single pod set on empty nodes. Blocked heads ask for it cycle after cycle.
    cdef Ask empty_ask
    cdef int64_t empty_version   # of the inventory; 0 for never
    cdef Layout empty_layout


cdef class PodKinds:
    cdef dict known
    cdef tuple devices

    cdef PodSetRequest request(self, pod_set, int set_index, tuple slices)
