# Reading a Workload's fields without an attribute lookup each.
# With lookups, the `large` scenario takes 11% longer (best of 5 runs).

from cpython.object cimport PyObject


cdef extern from "structmember.h":
    ctypedef struct PyMemberDef:
        Py_ssize_t offset

    ctypedef struct PyMemberDescrObject:
        PyMemberDef* d_member


cdef struct WorkloadFields:
    # Byte offsets in the object.
    Py_ssize_t key, queue, pod_sets, priority, created, namespace, priority_class, uid, active, gate, max_runtime
    Py_ssize_t elastic, replaces, status, time_limit


cdef inline WorkloadFields workload_fields() except *:
    from types import MemberDescriptorType

    from shunter.model.workloads import Workload

    offsets = {}
    for name in Workload.__struct_fields__:
        slot = getattr(Workload, name)
        if type(slot) is not MemberDescriptorType:
            raise ImportError(f"this version of msgspec doesn't keep Workload.{name} in a slot")
        offsets[name] = (<PyMemberDescrObject*>slot).d_member.offset
    return offsets


cdef inline PyObject* field_address(object workload, Py_ssize_t offset) noexcept:
    return (<PyObject**>(<char*><PyObject*>workload + offset))[0]


cdef inline object field(object workload, Py_ssize_t offset):
    """`workload` must be a Workload, whose fields are all set and never change."""
    return <object>field_address(workload, offset)
