"""What a cycle returns. Names and amounts are built only when they are read."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from libc.stdint cimport INT64_MAX
from libc.string cimport memcpy

from shunter._kernels.quota.tree cimport Amount, Charge, least

from shunter.model.codec import encode
from shunter.model.quantity import from_base
from shunter.model.workloads import PodSetAssignment


@cython.no_gc
@cython.freelist(64)
cdef class Admission:
    """A workload's permission to run: in which queue, on which flavors and, with a topology, on which nodes."""

    def __init__(self):
        raise TypeError("an Admission comes from Scheduler.cycle")

    def __reduce__(self):
        return _DetachedAdmission, ({name: getattr(self, name) for name in ADMISSION_FIELDS},)

    def to_dict(self):
        """Its attributes as data for `json.dumps`."""
        plain = {name: getattr(self, name) for name in ("key", "queue", "at", "revised", "flavors", "domains")}
        return {**plain, "pod_sets": encode(self.pod_sets)}

    def __dealloc__(self):
        cdef int32_t i
        for i in range(self.holding.n_charges if self.is_sealed else 0):
            self.holding.charges[i].account.users -= 1
        PyMem_Free(self.holding.charges)

    cdef Admission sealed(self):
        """Its charges are filled in. Their accounts must stay for as long as anyone can read it."""
        cdef int32_t i
        for i in range(self.holding.n_charges):
            self.holding.charges[i].account.users += 1
        self.is_sealed = True
        return self

    cdef void set_layout(self, Layout layout) noexcept:
        self.layout = layout
        self.holding.layout = NULL if layout is None else <PyObject*>layout

    cdef Admission copy(self):
        """The copy is in no running set yet."""
        cdef Admission copy = new_admission(self.key, self.home, self.shape, self.holding.n_charges)
        memcpy(copy.holding.charges, self.holding.charges, self.holding.n_charges * sizeof(Charge))
        memcpy(copy.counts, self.counts, self.shape.n_sets * sizeof(int32_t))
        copy.holding.admitted_at = self.holding.admitted_at
        copy.holding.stopping = self.holding.stopping
        copy.revised, copy.delay = self.revised, self.delay
        copy.set_layout(self.layout)
        return copy.sealed()

    cdef Admission marked(self, bint revised):
        """Itself or a copy, to tell the host of a workload that it has started already, or of one that it hasn't."""
        if self.revised == revised:
            return self
        cdef Admission copy = self.copy()
        copy.revised = revised
        return copy

    cdef Admission emptied(self):
        """A copy that holds no quota and no nodes."""
        cdef Admission empty = new_admission(self.key, self.home, self.shape, 0)
        memcpy(empty.counts, self.counts, self.shape.n_sets * sizeof(int32_t))
        empty.holding.admitted_at, empty.holding.stopping = self.holding.admitted_at, self.holding.stopping
        empty.delay = self.delay
        return empty

    cdef Admission scaled(self, list counts):
        """A copy in which no pod set has more pods than `counts` says."""
        cdef Admission copy = self.copy()
        cdef Charge* charges = copy.holding.charges
        cdef int32_t i, set_index
        for set_index in range(self.shape.n_sets):
            copy.counts[set_index] = min(self.counts[set_index], <int32_t>counts[set_index])
        for i in range(self.holding.n_charges):
            set_index = charges[i].set_index
            if copy.counts[set_index] < self.counts[set_index]:
                charges[i].amount = charges[i].amount // <Amount>self.counts[set_index] * <Amount>copy.counts[set_index]
        return copy

    cdef Flavor topology_flavor(self, int32_t set_index):
        """The flavor on whose nodes a pod set is, if its queue still has that."""
        cdef Flavor flavor
        cdef int32_t i
        for i in range(self.holding.n_charges):
            if self.holding.charges[i].set_index == set_index:
                for flavor in self.home.flavors:
                    if flavor.placer_id >= 0 and flavor.name == <str>self.holding.charges[i].account.flavor:
                        return flavor
        return None

    @property
    def queue(self):
        """The ClusterQueue's name."""
        return self.home.name

    @property
    def at(self):
        """When it was allowed to start or, while it is only reserved, when it got its quota."""
        return self.holding.admitted_at + self.delay

    @property
    def _reserved_at(self):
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
            flavors[charge.set_index][resource] = <str>charge.account.flavor
            usage[charge.set_index][resource] = from_base(resource, least(charge.amount, INT64_MAX), self.shape.devices)
        return tuple([
            PodSetAssignment(
                pod_set.name, self.counts[i], flavors[i], usage[i],
                *(() if self.layout is None else (self.layout.domains(i), self.layout.devices(i))),
            )
            for i, pod_set in enumerate(self.shape.pod_sets)
        ])

    @property
    def pods(self):
        """A PlacedPod for each pod, with its host and devices. Empty without a topology that ends in hosts."""
        return [] if self.layout is None else self.layout.pods(self.shape.pod_sets)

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
        for set_index in range(self.shape.n_sets if self.layout is not None else 0):
            for values, count in (self.layout.domains(set_index) or {}).items():
                domain = "/".join(values)
                pods[domain] = pods.get(domain, 0) + count
        return pods

    def __repr__(self):
        domains = f", domains={self.domains}" if self.domains else ""
        return f"Admission({self.key!r}, queue={self.queue!r}, flavors={self.flavors}{domains})"


cdef list ADMISSION_FIELDS = [name for name in vars(Admission) if name[0] != "_" and name != "to_dict"]


class _DetachedAdmission(Admission):
    """What unpickling gives: the same attributes, with no scheduler behind them."""

    def __init__(self, fields):
        (<Admission>self).key, self._fields = fields["key"], fields

    def __getattribute__(self, name):
        return self._fields[name] if name in ADMISSION_FIELDS else object.__getattribute__(self, name)


cdef Admission new_admission(str key, Queue home, Shape shape, int32_t n_charges):
    """The caller fills in the charges and the counts, and seals it."""
    cdef Admission admission = Admission.__new__(Admission)
    admission.holding.charges = <Charge*>PyMem_Malloc(n_charges * sizeof(Charge) + shape.n_sets * sizeof(int32_t))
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
    """A workload that the host must stop, and then `release`."""

    def __repr__(self):
        return f"Eviction({self.key!r}, by={self.by!r}, reason={self.reason!r})"

    def __reduce__(self):
        return _rebuild_eviction, (self.key, self.by, self.reason)

    def to_dict(self):
        """Its attributes as data for `json.dumps`."""
        return {"key": self.key, "by": self.by, "reason": self.reason}


def _rebuild_eviction(key, by, reason):
    cdef Eviction eviction = Eviction.__new__(Eviction)
    eviction.key, eviction.by, eviction.reason = key, by, reason
    return eviction


cdef tuple DECISION_LISTS = ("admitted", "preempted", "evicted", "reserved")
cdef tuple DECISION_MAPS = ("replaced", "unreserved", "deactivated")


@cython.final
cdef class Decisions:
    """What the host has to do after a cycle."""

    def __cinit__(self):
        self.admitted = []
        self.preempted = []

    @property
    def admitted_keys(self):
        return [(<Admission?>admission).key for admission in self.admitted]

    @property
    def evicted(self):
        if self._evicted is None:
            self._evicted = []
        return self._evicted

    @property
    def reserved(self):
        if self._reserved is None:
            self._reserved = []
        return self._reserved

    @property
    def deactivated(self):
        if self._deactivated is None:
            self._deactivated = {}
        return self._deactivated

    @property
    def unreserved(self):
        if self._unreserved is None:
            self._unreserved = {}
        return self._unreserved

    @property
    def replaced(self):
        if self._replaced is None:
            self._replaced = {}
        return self._replaced

    cdef int add_eviction(self, str key, int32_t slot, str by, str reason) except -1:
        cdef Eviction eviction = Eviction.__new__(Eviction)
        eviction.key, eviction.by, eviction.reason, eviction.slot = key, by, reason, slot
        (<list>self.evicted if by is None else self.preempted).append(eviction)
        return 0

    def __reduce__(self):
        state = [getattr(self, name) for name in DECISION_LISTS + DECISION_MAPS]
        return Decisions, (), (*state, self.changed)

    def __setstate__(self, state):
        self.admitted, self.preempted, self._evicted, self._reserved = state[:4]
        self._replaced, self._unreserved, self._deactivated, self.changed = state[4:]

    def to_dict(self):
        """Its attributes as data for `json.dumps`."""
        lists = {name: [each.to_dict() for each in getattr(self, name)] for name in DECISION_LISTS}
        return {**lists, **{name: dict(getattr(self, name)) for name in DECISION_MAPS}, "changed": self.changed}

    def __repr__(self):
        parts = [f"{name}={getattr(self, name)}" for name in ("admitted", "preempted", "evicted", "replaced")]
        rare = {"reserved": self._reserved, "unreserved": self._unreserved, "deactivated": self._deactivated}
        parts += [f"{name}={value}" for name, value in rare.items() if value]
        return f"Decisions({', '.join(parts)})"
