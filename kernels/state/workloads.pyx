"""The reverse map from key to slot; see workloads.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject

from shunter._kernels.base.buffers cimport reserve
from shunter._kernels.base.heap cimport heap_free
from shunter._kernels.state.running cimport compare_text

from msgspec.structs import replace

from shunter.errors import InvalidInputError, UnknownKeyError


@cython.final
cdef class QueueBinding:
    def __cinit__(self, namespace, str name not None):
        self.namespace = namespace
        self.name = name
        self.first = -1

    def __dealloc__(self):
        heap_free(&self.contenders)


# The classes below refer to nothing that refers back to them, so a million of them cost the collector nothing.

@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class EquivalenceClass:
    def __dealloc__(self):
        heap_free(&self.heaps[0])
        heap_free(&self.heaps[1])


@cython.final
cdef class Moment:
    pass


@cython.final
@cython.no_gc
cdef class Progress:
    pass


@cython.final
@cython.no_gc
cdef class EvictionRound:
    pass


@cython.final
@cython.no_gc
cdef class Supervision:
    def __cinit__(self):
        self.retry_at = self.started_at = self.time_limit = INFINITY

    @property
    def ready(self):
        return None if self.readiness == NEVER_READY else self.readiness == READY


@cython.final
@cython.no_gc
cdef class Details:
    def __cinit__(self):
        self.not_before = -INFINITY
        self.failed_hosts = ()
        self.rounds_at = self.claim_sure_at = -1


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Slot:
    @property
    def workload(self):
        if self.is_row:
            self.spec = replace(
                self.spec,
                key=self.key,
                priority=self.priority,
                created=self.arrival.time if self.arrival.dated else None,
                max_runtime=self.runtime if 0 < self.runtime < INFINITY else None,
            )
            self.is_row = False
        return self.spec

    @property
    def state(self):
        """The phase, in the words of the public API."""
        if self.admission is not None:
            return "stopping" if self.phase == STOPPING else "reserved" if self.phase == RESERVED else "running"
        if is_supervised(self) and self.details.supervision.backoff and self.details.not_before > -INFINITY:
            return "backoff"
        return "held" if self.phase == HELD else "active" if is_active(self) else "parked"

    @property
    def growing(self):
        return bool(self.resizing)

    @property
    def reclaimed(self):
        return None if self.details is None else self.details.reclaimed

    @property
    def not_before(self):
        return None if self.details is None or self.details.not_before == -INFINITY else self.details.not_before

    @property
    def supervision(self):
        return supervision_of(self)

    @property
    def requeued_at(self):
        return self.arrival.time if self.arrival.dated and self.arrival.time != self.workload.created else None

    @property
    def failed_hosts(self):
        return () if self.details is None else self.details.failed_hosts


cdef bint tie_precedes(void* table, int32_t item, int32_t other) noexcept:
    """The order of two workloads of one queue with equal keys."""
    cdef Slot a = <Slot>(<SlotTable>table).slots[item]
    cdef Slot b = <Slot>(<SlotTable>table).slots[other]
    cdef int by_uid = compare_text(<PyObject*>a.uid, <PyObject*>b.uid)
    return by_uid < 0 if by_uid != 0 else a.arrival.order < b.arrival.order


def queue_rank(Slot slot):
    """For sorting: the key, and what `tie_precedes` compares."""
    cdef Entry key = key_in_queue(slot)
    return key.major, key.rank, key.minor, slot.uid, slot.arrival.order


def head_rank(Slot slot):
    cdef Entry key = key_among_heads(slot)
    return key.major, key.rank, key.minor


def submission_order(Slot slot):
    return slot.arrival.order


@cython.final
cdef class SlotTable:
    def __cinit__(self):
        self.keys = KeyTable()
        self.slots = []
        self.first_free = -1
        self.index.precedes = tie_precedes
        self.index.context = <void*>self

    def __dealloc__(self):
        PyMem_Free(self.links)
        PyMem_Free(self.index.position)

    cdef Slot find(self, str key):
        """The slot of a key; None if there is no such slot, or no key. O(1)."""
        cdef int32_t index = -1 if key is None else self.keys.find(key)
        return None if index < 0 else <Slot>self.slots[index]

    cdef int32_t index_of(self, object key) except -1:
        """The slot number of a key that a host has given. O(1)."""
        if not isinstance(key, str):
            raise InvalidInputError(f"a workload's key is a string, not {key!r:.80}")
        cdef int32_t index = self.keys.find(key)
        if index < 0:
            raise UnknownKeyError(
                f"workload {key!r} is unknown: it was never submitted, or has finished or been deleted"
            )
        return index

    cdef list all_slots(self):
        """In no particular order."""
        return [slot for slot in self.slots if slot is not None]

    cdef int add(self, Slot slot) except -1:
        """Give a slot a number, reusing a free one. It has yet to join a binding. O(1)."""
        if self.first_free < 0:
            reserve(&self.links, &self.links_capacity, len(self.slots) + 1, sizeof(Link))
            reserve(&self.index.position, &self.positions_capacity, len(self.slots) + 1, sizeof(int32_t))
            self.slots.append(None)
            self.first_free = len(self.slots) - 1
            self.links[self.first_free].next = -1
        self.keys.insert(slot.key, self.first_free)
        slot.index = self.first_free
        self.first_free = self.links[slot.index].next
        self.slots[slot.index] = slot
        return 0

    cdef int remove(self, Slot slot) except -1:
        if self.keys.keys[slot.index] is not None:
            self.keys.remove(slot.index)
        self.leave(slot)
        self.slots[slot.index] = None
        self.links[slot.index].next = self.first_free
        self.first_free = slot.index
        slot.index = -1
        return 0

    cdef void join(self, Slot slot, QueueBinding binding) noexcept:
        slot.binding = binding
        self.links[slot.index] = Link(-1, binding.first)
        if binding.first >= 0:
            self.links[binding.first].previous = slot.index
        binding.first = slot.index

    cdef void leave(self, Slot slot) noexcept:
        cdef Link link = self.links[slot.index]
        if link.next >= 0:
            self.links[link.next].previous = link.previous
        if link.previous >= 0:
            self.links[link.previous].next = link.next
        else:
            slot.binding.first = link.next

    def bound_to(self, QueueBinding binding not None):
        """The slots of a binding. O(their number)."""
        cdef int32_t index = binding.first
        slots = []
        while index >= 0:
            slots.append(self.slots[index])
            index = self.links[index].next
        return slots

    def check_invariants(self):
        cdef Slot slot
        cdef int32_t index = self.first_free, n_free = 0
        while index >= 0:
            assert self.slots[index] is None, f"free slot {index} is in use"
            index, n_free = self.links[index].next, n_free + 1
        self.keys.check_invariants()
        slots = self.all_slots()
        assert len(self.slots) - n_free == len(slots) == self.keys.size, "slots were lost"
        for slot in slots:
            assert self.find(slot.key) is slot is self.slots[slot.index], f"{slot.key}: wrong slot"
        bindings = {slot.binding for slot in slots}
        listed = [(binding, slot) for binding in bindings for slot in self.bound_to(binding)]
        assert len(listed) == len(slots) and all([slot.binding is binding for binding, slot in listed]), "binding lists"
