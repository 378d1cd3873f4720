"""What a cycle returns. Names and amounts are built only when they are read."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from libc.stdint cimport INT64_MAX
from libc.string cimport memcpy

from shunter._kernels.quota cimport Amount, Charge, least

from shunter.model.quantity import from_base
from shunter.model.workloads import PodSetAssignment


@cython.final
@cython.no_gc
cdef class Admission:
    """A workload's leave to run: in which queue, on which flavors and, with a topology, on which nodes."""

    def __init__(self):
        raise TypeError("an Admission comes from Scheduler.cycle")

    def __dealloc__(self):
        PyMem_Free(self.holding.charges)

    cdef void set_layout(self, Layout layout) noexcept:
        self.layout = layout
        self.holding.layout = NULL if layout is None else <PyObject*>layout

    cdef Admission copy(self):
        """The copy is in no roster yet."""
        cdef Admission copy = new_admission(self.key, self.home, self.shape, self.holding.n_charges)
        memcpy(copy.holding.charges, self.holding.charges, self.holding.n_charges * sizeof(Charge))
        memcpy(copy.counts, self.counts, self.shape.n_parts * sizeof(int32_t))
        copy.holding.admitted_at = self.holding.admitted_at
        copy.holding.stopping = self.holding.stopping
        copy.revised = self.revised
        copy.set_layout(self.layout)
        return copy

    cdef Admission scaled(self, list counts):
        """A copy in which no pod set has more pods than `counts` says."""
        cdef Admission copy = self.copy()
        cdef Charge* charges = copy.holding.charges
        cdef int32_t i, part
        for part in range(self.shape.n_parts):
            copy.counts[part] = min(self.counts[part], <int32_t>counts[part])
        for i in range(self.holding.n_charges):
            part = charges[i].part
            if copy.counts[part] < self.counts[part]:
                charges[i].amount = charges[i].amount // <Amount>self.counts[part] * <Amount>copy.counts[part]
        return copy

    @property
    def queue(self):
        """The ClusterQueue's name."""
        return self.home.name

    @property
    def at(self):
        """The time of admission."""
        return self.holding.admitted_at

    @property
    def pod_sets(self):
        """A PodSetAssignment for each pod set."""
        cdef Charge* charge
        cdef int32_t i
        flavors = [{} for _ in self.shape.pod_sets]
        usage = [{} for _ in self.shape.pod_sets]
        for i in range(self.holding.n_charges):
            charge = &self.holding.charges[i]
            resource = <str>charge.account.resource
            flavors[charge.part][resource] = <str>charge.account.flavor
            usage[charge.part][resource] = from_base(resource, least(charge.amount, INT64_MAX))
        return tuple([
            PodSetAssignment(
                pod_set.name, self.counts[i], flavors[i], usage[i], self.layout.domains(i) if self.layout else None
            )
            for i, pod_set in enumerate(self.shape.pod_sets)
        ])

    @property
    def flavors(self):
        """The flavor of each resource; where pod sets differ, the first one's."""
        cdef int32_t i
        flavors = {}
        for i in range(self.holding.n_charges):
            flavors.setdefault(
                <str>self.holding.charges[i].account.resource, <str>self.holding.charges[i].account.flavor
            )
        return flavors

    @property
    def domains(self):
        """Pods by host name, or by level values joined with "/", over all pod sets. Empty without a topology."""
        pods = {}
        for part in range(self.shape.n_parts if self.layout is not None else 0):
            for values, count in (self.layout.domains(part) or {}).items():
                domain = "/".join(values)
                pods[domain] = pods.get(domain, 0) + count
        return pods

    def __repr__(self):
        domains = f", domains={self.domains}" if self.layout is not None else ""
        return f"Admission({self.key!r}, queue={self.queue!r}, flavors={self.flavors}{domains})"


cdef Admission new_admission(str key, Queue home, Shape shape, int32_t n_charges):
    """The caller fills in the charges and the counts."""
    cdef Admission admission = Admission.__new__(Admission)
    admission.holding.charges = <Charge*>PyMem_Malloc(n_charges * sizeof(Charge) + shape.n_parts * sizeof(int32_t))
    if admission.holding.charges == NULL:
        raise MemoryError()
    admission.holding.n_charges = n_charges
    admission.counts = <int32_t*>(admission.holding.charges + n_charges)
    admission.key = key
    admission.home = home
    admission.shape = shape
    return admission


@cython.final
@cython.no_gc
cdef class Eviction:
    """A workload that the host must stop, and then `release`. `by` is the preemptor's key, if there is one."""

    def __repr__(self):
        return f"Eviction({self.key!r}, by={self.by!r}, reason={self.reason!r})"


cdef Eviction new_eviction(str key, str by, str reason):
    cdef Eviction eviction = Eviction.__new__(Eviction)
    eviction.key = key
    eviction.by = by
    eviction.reason = reason
    return eviction


@cython.final
cdef class Decisions:
    """What the host has to do after a cycle.

    admitted: workloads to start. preempted: victims to stop. evicted: workloads to stop for another reason.
    replaced: the key of each elastic slice that is gone, with its successor's. changed: whether another cycle at the
    same time could decide more.
    """

    def __cinit__(self):
        self.admitted = []
        self.preempted = []
        self.evicted = []
        self.replaced = {}

    def __repr__(self):
        parts = [f"{name}={getattr(self, name)}" for name in ("admitted", "preempted", "evicted", "replaced")]
        return f"Decisions({', '.join(parts)})"
