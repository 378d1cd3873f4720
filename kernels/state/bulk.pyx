"""Many submissions or finishes in one call. Each checks all of its input before it changes anything."""

from cpython.object cimport PyObject_TypeCheck, PyTypeObject
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t

from shunter._kernels.base.keys cimport KeyTable
from shunter._kernels.state.edits cimport check_update
from shunter._kernels.state.fields cimport WorkloadFields, field, workload_fields
from shunter._kernels.state.lifecycle cimport enqueue
from shunter._kernels.state.store cimport Store
from shunter._kernels.state.waiting cimport AS_ITS_CLASS
from shunter._kernels.state.workloads cimport Slot

from shunter.errors import InvalidInputError
from shunter.model.workloads import Workload

cdef WorkloadFields at = workload_fields()
cdef object workload_type = Workload

cdef enum:
    AHEAD = 8  # keys whose buckets are fetched while one is looked up


cdef int submit_all(Intake intake, list workloads, object adopt) except -1:
    cdef Store store = intake.store
    cdef set unusual = None  # the keys of those that are known or have a status, which may come only once
    cdef Slot known
    cdef Py_ssize_t i
    for i in range(len(workloads)):
        if not PyObject_TypeCheck(workloads[i], <PyTypeObject*>workload_type):
            raise InvalidInputError(f"submit_many: item {i}: expected a Workload, got {workloads[i]!r:.80}")
        store.table.keys.fetch_ahead(<str?>field(workloads[i], at.key))
    for workload in workloads:
        key = field(workload, at.key)
        known = store.table.find(<str>key)
        if unusual is not None and key in unusual:
            raise InvalidInputError(f"submit_many: workload {key!r} is there twice")
        if type(workload) is not workload_type:
            store.forget_binding(store.binding_of(workload))  # A subclass may have skipped validation.
        store.shape_for(workload, None)
        if known is not None or field(workload, at.status) is not None:
            unusual = unusual or set()
            unusual.add(key)
            if known is None:
                adopt(workload, True)
            else:
                check_update(known, workload)
    for workload in workloads:
        if not intake.submit(workload):
            adopt(workload, False)
    return 0


cdef int finish_all(Intake intake, list keys, bint only_check) except -1:
    cdef KeyTable table = intake.store.table.keys
    cdef list taken = []
    cdef Py_ssize_t i, n_keys = len(keys)
    cdef int32_t index
    cdef bint whole = False
    try:
        for i in range(n_keys):
            if i + AHEAD < n_keys and isinstance(keys[i + AHEAD], str):
                table.fetch_ahead(keys[i + AHEAD])
            index = intake.store.table.index_of(keys[i])
            taken.append(intake.store.table.slots[index])
            table.remove(index)  # So a key that comes twice is unknown the second time.
        whole = not only_check
    finally:
        for slot in () if whole else taken:
            table.insert((<Slot>slot).key, (<Slot>slot).index)
    for slot in taken if whole else ():
        intake.add_departure((<Slot>slot).index, True)
    return 0


def add_rows(
    Store store not None,
    list likes not None,
    list keys not None,
    const long long[::1] kinds,
    const long long[::1] priorities,
    const double[::1] created,
    const double[::1] runtimes,
):
    """Each column is None, or valid and as long as `keys`, which are distinct. NaN stands for no time."""
    cdef Py_ssize_t i, n_rows = len(keys)
    cdef double runtime
    cdef Slot slot
    for like in likes:
        store.shape_for(like, None)
    for key in keys:
        if store.table.find(<str?>key) is not None:
            raise InvalidInputError(f"submit_columns: keys: there is a workload {key!r} already")
    store.table.keys.expect(store.table.keys.size + n_rows)
    for i in range(n_rows):
        like = likes[0 if kinds is None else kinds[i]]
        if i + AHEAD < n_rows:
            store.table.keys.fetch_ahead(keys[i + AHEAD])
        runtime = runtimes[i] if runtimes is not None else field(like, at.max_runtime) or INFINITY
        slot = store.new_row(
            like,
            <str>keys[i],
            priorities[i] if priorities is not None else field(like, at.priority) or 0,
            created[i] if created is not None else NAN if field(like, at.created) is None else field(like, at.created),
            INFINITY if runtime != runtime else runtime,
        )
        enqueue(store, slot, AS_ITS_CLASS)
