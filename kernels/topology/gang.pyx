"""Pod sets, in the form that placement reads; see gang.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free

from shunter.model.devices import MAX_DEVICES, WHOLE
from shunter.model.quantity import MAX_AMOUNT, to_base

cdef Py_ssize_t MAX_KINDS = 1024


@cython.final
cdef class PodKind:
    def __cinit__(self, pod_set, tuple constraints, tuple slices, tuple devices):
        self.pod_set, self.constraints, self.slices = pod_set, constraints, slices
        self.amounts = {name: to_base(name, amount, devices) for name, amount in pod_set.requests.items() if amount}
        self.amounts["pods"] = min(self.amounts.get("pods", 0) + 1, MAX_AMOUNT)
        for name in devices:
            if self.amounts.get(name, 0) > WHOLE:  # A LimitRange can default to 1.5, and huge amounts saturate.
                self.amounts[name] = min(-(-self.amounts[name] // WHOLE), MAX_AMOUNT // WHOLE) * WHOLE
        self.devices = {name: self.amounts[name] for name in devices if name in self.amounts}
        self.slots = tuple([
            name for name, amount in self.devices.items() for _ in range(min(max(amount // WHOLE, 1), MAX_DEVICES + 1))
        ])
        self.sorted_amounts = tuple(sorted(self.amounts.items()))

    def __dealloc__(self):
        PyMem_Free(self.demand)


@cython.final
cdef class PodSetRequest:
    pass


@cython.final
cdef class Gang:
    def __cinit__(self, PodKinds kinds, pod_sets):
        self.requests = [kinds.request(pod_set, set_index, None) for set_index, pod_set in enumerate(pod_sets)]


@cython.final
cdef class PodKinds:
    """The kinds seen lately. One that is forgotten works on, and merely shares no counts with its successor."""

    def __cinit__(self, tuple devices):
        self.known, self.devices = {}, devices

    cdef PodSetRequest request(self, pod_set, int set_index, tuple slices):
        """`slices`, unless None, stand in for those of the pod set."""
        cdef PodSetRequest request = PodSetRequest.__new__(PodSetRequest)
        request.pod_set, request.set_index = pod_set, set_index
        wish = pod_set.topology
        if wish is None:
            request.anywhere, slices = True, ()
        else:
            request.required = wish.required is not None
            request.level, request.group = wish.required or wish.preferred, wish.group
            slices = wish.slices if slices is None else slices
            request.anywhere = request.level is None and (wish.unconstrained or not wish.explicit)
        request.unconstrained = request.anywhere or (request.level is None and len(slices) > 0)

        selector = pod_set.node_selector
        constraints = (tuple(selector.items()) if selector else (), pod_set.tolerations, pod_set.affinity)
        key = (tuple(pod_set.requests.items()), constraints, slices)
        request.kind = self.known.get(key)
        if request.kind is None:
            if len(self.known) >= MAX_KINDS:
                self.known.clear()
            request.kind = self.known[key] = PodKind(pod_set, constraints, slices, self.devices)
        return request
