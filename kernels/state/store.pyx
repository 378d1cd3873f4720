"""See store.pxd."""

cimport cython
from libc.math cimport INFINITY, NAN, isnan

from shunter._kernels.base.placer cimport Placer
from shunter._kernels.state.fields cimport WorkloadFields, field, workload_fields
from shunter._kernels.state.queues cimport Queue
from shunter._kernels.state.running cimport running_slots
from shunter._kernels.state.workloads cimport details_of, is_supervised, set_shape, supervise

from shunter._kernels.state.workloads import submission_order

cdef WorkloadFields at = workload_fields()


cdef inline int register(Store store, Slot slot, Shape shape, double created) except -1:
    """Give a slot its number and its place in time. `created` is NaN if unknown."""
    slot.arrival.order = store.next_order
    slot.arrival.dated = not isnan(created)
    slot.arrival.time = created if slot.arrival.dated else store.latest
    if not slot.arrival.dated:
        slot.entered = store.next_moment()
    store.table.add(slot)
    set_shape(slot, shape)
    store.latest = max(store.latest, slot.arrival.time)
    store.next_order += 1
    if store.mix is not None:
        store.mix.observe(shape.gang_for(store.trial.placer))
    return store.touch()


@cython.final
cdef class Store:
    def __cinit__(self, Rules rules, ReadinessRules readiness, UsageMeter meter, compile_shape):
        self.rules, self.readiness, self.meter = rules, readiness, meter
        self.tree = QuotaTree()
        self.table = SlotTable()
        self.waiting = WaitingSet(self.table, rules.park_slices_alone, rules.end_flavor_search, meter)
        self.timers = Timers()
        self.shapes = ShapeTable(compile_shape)
        self.trial = Trial()
        self.bindings = {}
        self.limit_ranges = {}
        self.priorities = {}
        self.by_priority_class = {}
        self.placed = {}
        self.claimants = {}
        self.repairs = {}
        self.to_review = {}
        self.to_place = {}
        self.unready = {}
        self.news = {}
        self.usage_based = {}
        self.shrunk = {}
        self.bookings = {}
        self.now = self.latest = -INFINITY

    def set_placer(self, Placer placer not None):
        self.trial.placer, self.mix = placer, placer.mix

    cpdef Slot slot(self, object key):
        return <Slot>self.table.slots[self.table.index_of(key)]

    def in_order(self):
        return sorted(self.table.all_slots(), key=submission_order)

    def running_in(self, Queue queue not None):
        return [self.table.slots[index] for index in running_slots(&queue.running)]

    cpdef int touch(self) noexcept:
        """Note a change from outside."""
        self.changes += 1
        self.outside_changes += 1
        return 0

    cdef int set_time(self, double now) except -1:
        self.now = now
        self.latest = max(self.latest, now)
        return 0 if self.meter is None else self.meter.set_time(now)

    def rewind(self, double now):
        """For event logs of version 1, whose clock could go back."""
        self.now = min(self.now, now)

    cdef double clock(self) noexcept:
        """The time of something that happens between cycles, even before the first."""
        return self.now if self.now > -INFINITY else max(self.latest, 0)

    cdef Moment next_moment(self):
        if self.moment is None:
            self.moment = Moment.__new__(Moment)
        return self.moment

    cdef QueueBinding binding_of(self, object workload):
        namespace, name = field(workload, at.namespace), field(workload, at.queue)
        by_name = self.bindings.get(namespace)
        binding = None if by_name is None else (<dict>by_name).get(name)
        if binding is None:
            binding = QueueBinding(namespace, name)
            self.bind(binding)
            self.bindings.setdefault(namespace, {})[name] = binding
        return <QueueBinding>binding

    cdef int forget_binding(self, QueueBinding binding) except -1:
        """Bindings to nothing are not kept, or ever-new misspelt names would add up."""
        unused = binding.first < 0 and not (binding.open or binding.is_lane)
        if unused and binding.name in self.bindings.get(binding.namespace, ()):
            del self.bindings[binding.namespace][binding.name]
            if not self.bindings[binding.namespace]:
                del self.bindings[binding.namespace]
        return 0

    cpdef Shape shape_for(self, object workload, object reclaimed):
        limit_ranges = self.limit_ranges.get(field(workload, at.namespace), ()) if self.limit_ranges else ()
        return self.shapes.find(<tuple?>field(workload, at.pod_sets), limit_ranges, reclaimed)

    cdef int read_spec(self, Slot slot, object workload) except -1:
        priority = field(workload, at.priority)
        slot.held = field(workload, at.active) is False or field(workload, at.gate) is not None
        if priority is None:
            name = field(workload, at.priority_class)
            priority = 0 if name is None else self.priorities.get(name)
            slot.held |= priority is None
        if priority is not None:
            slot.priority = priority
        runtime = field(workload, at.max_runtime)
        slot.runtime = INFINITY if runtime is None else runtime
        slot.is_slice = field(workload, at.elastic) is True or field(workload, at.replaces) is not None
        limit = field(workload, at.time_limit)
        if limit is not None and (self.rules.controllers or not limit.from_manifest):
            supervise(slot).time_limit = limit.seconds
        elif is_supervised(slot):
            slot.details.supervision.time_limit = INFINITY
        slot.spec = workload
        slot.is_row = False
        return 0

    cdef int index_priority_class(self, Slot slot, int sign) except -1:
        name = field(slot.spec, at.priority_class)
        if name is None or field(slot.spec, at.priority) is not None:
            return 0
        if sign > 0:
            self.by_priority_class.setdefault(name, {})[slot.key] = slot
        else:
            del self.by_priority_class[name][slot.key]
            if not self.by_priority_class[name]:
                del self.by_priority_class[name]
        return 0

    def of_priority_class(self, str name not None):
        return sorted(self.by_priority_class.get(name, {}).values(), key=submission_order)

    cdef Slot open_slot(self, object workload, object reclaimed):
        """The half of `new_slot` that may refuse a workload. The slot has no binding yet."""
        cdef Slot slot = Slot.__new__(Slot)
        slot.key = field(workload, at.key)
        cdef Shape shape = self.shape_for(workload, reclaimed)
        self.read_spec(slot, workload)
        uid, created = field(workload, at.uid), field(workload, at.created)
        slot.uid = slot.key if uid is None else uid
        if reclaimed is not None:
            details_of(slot).reclaimed = reclaimed
        register(self, slot, shape, NAN if created is None else created)
        self.index_priority_class(slot, 1)
        return slot

    cdef Slot new_slot(self, object workload, object reclaimed):
        """Enter a workload in the table, in the phase NEW."""
        cdef QueueBinding binding = self.binding_of(workload)
        cdef Slot slot = self.open_slot(workload, reclaimed)
        self.table.join(slot, binding)
        return slot

    cdef Slot new_row(self, object like, str key, int32_t priority, double created, double runtime):
        """The same for a job that has no Workload of its own: it is `like`, but for these. The key must be new."""
        cdef QueueBinding binding = self.binding_of(like)
        cdef Shape shape = self.shape_for(like, None)
        cdef Slot slot = Slot.__new__(Slot)
        self.read_spec(slot, like)
        slot.key = slot.uid = key
        slot.priority, slot.runtime, slot.is_row = priority, runtime, True
        register(self, slot, shape, created)
        self.table.join(slot, binding)
        return slot
