"""The items of a scheduling queue and every move between its places.

Arguments arrive checked. A caller's code can run at one point only: the end of `forget`, when all is in order again.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport INFINITY, floor, fmax, fmin, ldexp, nextafter
from libc.stdint cimport INT32_MAX, UINT16_MAX
from libc.string cimport memcmp

from shunter._kernels.base.heap cimport (
    heap_free,
    heap_is_valid,
    heap_push,
    heap_put,
    heap_remove,
    heap_reserve,
    heap_trim,
    ordered_bits,
)
from shunter._kernels.base.prefetch cimport prefetch


cdef enum:
    SLOTS_KEPT = 1024  # An emptied table with more gives its memory back.


@cython.final
cdef class ItemTable:
    def __cinit__(self):
        self.now = -INFINITY
        self.vacant = -1
        self.payloads = []
        self.keys = KeyTable()
        self.parked = ReasonIndex()
        self.merge = ReasonMerge()
        self.missed = WakeLog()

    def __dealloc__(self):
        self._free()

    cdef int add(self, key, payload, int32_t priority, Place place) except -1:
        heap_reserve(&self.heaps[<int>place], <int64_t>self.heaps[<int>place].size + 1)
        if self.vacant < 0:
            self._add_slot()
        cdef int32_t slot = self.vacant
        self.keys.insert(key, slot)
        self.payloads[slot] = payload
        self.vacant = self.items[slot].chain
        self.items[slot] = Item(
            timestamp=self.now, stamp=self._draw_stamp(), attempts=0, priority=priority, chain=-1,
            rejections=0, errors=0, place=NOWHERE, activated=False,
        )
        return self.move(slot, place)

    cdef int forget(self, int32_t slot) except -1:
        self.move(slot, NOWHERE)
        # These two references put off any __del__ until the function returns.
        _key = self.keys.remove(slot)
        _payload = self.payloads[slot]
        self.payloads[slot] = None
        self.items[slot].chain = self.vacant
        self.vacant = slot
        if self.keys.size == 0 and self.capacity > SLOTS_KEPT:
            self._reset()
        return 0

    cdef void set_priority(self, int32_t slot, int32_t priority) noexcept:
        cdef Item* item = &self.items[slot]
        item.priority = priority
        self.parked.set_priority(item.chain, priority)
        if item.place < IN_FLIGHT:
            heap_put(&self.heaps[item.place], &self.index, self.index.position[slot], self._entry(slot))

    cdef int move(self, int32_t slot, Place place) except -1:
        """Take an item out of its place and put it in another. O(log n)."""
        cdef Item* item = &self.items[slot]
        if place < IN_FLIGHT:  # First, so that running out of memory leaves the item where it was.
            heap_reserve(&self.heaps[<int>place], <int64_t>self.heaps[<int>place].size + 1)
        if item.chain >= 0:
            self.parked.unlink(&item.chain)
        if item.place < IN_FLIGHT:
            heap_remove(&self.heaps[item.place], &self.index, slot)
            heap_trim(&self.heaps[item.place])
        elif item.place == IN_FLIGHT:
            self.n_in_flight -= 1
            if self.n_in_flight == 0 and self.missed.recent:
                self.missed.clear()
        self.moves[item.place][<int>place] += 1
        item.place = place
        if place < IN_FLIGHT:
            heap_push(&self.heaps[<int>place], &self.index, self._entry(slot))
        elif place == IN_FLIGHT:
            self.n_in_flight += 1
        return 0

    cdef int32_t pop(self) except -2:
        """Put the next item in flight and return its slot, or -1."""
        self._end_backoffs()
        cdef Heap* heap = &self.heaps[<int>ACTIVE]
        if heap.size == 0 and self.pop_from_backoff:
            heap = &self.heaps[<int>BACKOFF]
        if heap.size == 0:
            return -1
        cdef int32_t slot = heap.entries[0].item
        self.move(slot, IN_FLIGHT)
        self.items[slot].attempts += 1
        self.items[slot].stamp = self._draw_stamp()
        self.items[slot].activated = False
        if heap.size:  # Slots leave in no order, so in a large queue the next pop would wait for each of these.
            prefetch(&self.items[heap.entries[0].item])
            prefetch(PySequence_Fast_ITEMS(self.payloads) + heap.entries[0].item)
            prefetch(PySequence_Fast_ITEMS(self.keys.keys) + heap.entries[0].item)
        return slot

    cdef int reject(self, int32_t slot, list reasons) except -1:
        if not reasons:
            return self.fail(slot)
        cdef Item* item = &self.items[slot]
        cdef bint woken = item.activated or self.missed.matches_since(reasons, item.stamp)
        item.rejections += item.rejections < UINT16_MAX
        item.errors = 0
        item.timestamp = self.now
        item.stamp = self._draw_stamp()
        if woken:
            return self._requeue(slot)
        self.move(slot, UNSCHEDULABLE)
        return self.parked.link(slot, reasons, item.priority, item.stamp, &item.chain)

    cdef int fail(self, int32_t slot) except -1:
        cdef Item* item = &self.items[slot]
        item.errors += item.errors < UINT16_MAX
        item.timestamp = self.now
        item.stamp = self._draw_stamp()
        return self._requeue(slot)

    cdef int wake(self, list reasons, int64_t limit) except -1:
        cdef Heap* heap = &self.heaps[<int>UNSCHEDULABLE]
        cdef int32_t slot
        if self.n_in_flight:
            self.missed.record(reasons, self._draw_stamp())
        if limit < heap.size:
            return self._wake_best(reasons, limit)
        if reasons is None:
            while heap.size:
                self._requeue(heap.entries[heap.size - 1].item)  # The last entry leaves without sifting.
            return 0
        for reason in reasons:
            slot = self.parked.any_item(reason)
            while slot >= 0:
                self._requeue(slot)
                slot = self.parked.any_item(reason)
        return 0

    cdef int flush(self) except -1:
        self._end_backoffs()
        if self.n_in_flight and fmin(self._deadline(UNSCHEDULABLE), self._deadline(GATED)) <= self.now:
            self.missed.record(None, self._draw_stamp())
        while self._deadline(UNSCHEDULABLE) <= self.now:
            self._requeue(self.heaps[<int>UNSCHEDULABLE].entries[0].item)
        return 0

    cdef double next_deadline(self) noexcept:
        return fmin(fmin(self._deadline(BACKOFF), self._deadline(ERROR_BACKOFF)), self._deadline(UNSCHEDULABLE))

    cdef int _wake_best(self, list reasons, int64_t limit) except -1:
        try:
            self.merge.begin(self.parked, reasons)
            while limit > 0 and self.merge.best_item() >= 0:
                self._requeue(self.merge.best_item())
                limit -= 1
        finally:
            self.merge.end()
        return 0

    cdef int _requeue(self, int32_t slot) except -1:
        if self.max_backoff == 0 or self._backoff_end(slot) <= self.now:
            return self.move(slot, ACTIVE)
        return self.move(slot, ERROR_BACKOFF if self.items[slot].errors else BACKOFF)

    cdef int _end_backoffs(self) except -1:
        while self._deadline(BACKOFF) <= self.now:
            self.move(self.heaps[<int>BACKOFF].entries[0].item, ACTIVE)
        while self._deadline(ERROR_BACKOFF) <= self.now:
            self.move(self.heaps[<int>ERROR_BACKOFF].entries[0].item, ACTIVE)
        return 0

    cdef double _backoff_end(self, int32_t slot) noexcept:
        """Return the first time at which an item is no longer backing off."""
        cdef Item* item = &self.items[slot]
        cdef int doublings = (item.errors if item.errors else item.rejections) - 1
        cdef double expiry = item.timestamp + fmin(ldexp(self.initial_backoff, doublings), self.max_backoff)
        cdef double just_after = nextafter(expiry, INFINITY)
        # From 2**53 on, adding one second changes nothing.
        return fmax(floor(expiry) + 1, just_after) if self.pop_from_backoff else just_after

    cdef double _deadline(self, Place place) noexcept:
        """Return the first time at which an item of this place has finished its backoff or is overdue."""
        if self.heaps[<int>place].size == 0:
            return INFINITY
        cdef int32_t slot = self.heaps[<int>place].entries[0].item
        if place == BACKOFF or place == ERROR_BACKOFF:
            return self._backoff_end(slot)
        return nextafter(self.items[slot].timestamp + self.max_unschedulable, INFINITY)

    cdef Entry _entry(self, int32_t slot) noexcept:
        """Return what orders an item in the heap of its place."""
        cdef Item* item = &self.items[slot]
        if item.place == ACTIVE:
            return Entry(major=0, rank=~item.priority, item=slot, minor=item.stamp)
        if item.place == BACKOFF or item.place == ERROR_BACKOFF:
            return Entry(major=ordered_bits(self._backoff_end(slot)), rank=~item.priority, item=slot, minor=item.stamp)
        return Entry(major=item.stamp, rank=0, item=slot, minor=0)

    cdef int64_t _draw_stamp(self) noexcept:
        self.last_stamp += 1
        return self.last_stamp

    cdef int _add_slot(self) except -1:
        cdef int64_t slot = len(self.payloads), capacity = slot * 3 // 2 + 8
        cdef void* grown
        if slot == self.capacity:
            grown = PyMem_Realloc(self.items, capacity * sizeof(Item)) if capacity <= INT32_MAX else NULL
            if grown == NULL:
                raise MemoryError()
            self.items = <Item*>grown
            grown = PyMem_Realloc(self.index.position, capacity * sizeof(int32_t))
            if grown == NULL:
                raise MemoryError()
            self.index.position = <int32_t*>grown
            self.capacity = capacity
        self.payloads.append(None)
        self.items[slot].place = NOWHERE
        self.items[slot].chain = -1
        self.vacant = <int32_t>slot
        return 0

    cdef int _reset(self) except -1:
        self.keys.reset()
        del self.payloads[:]
        self._free()
        return self.parked.reset()

    cdef void _free(self) noexcept:
        cdef int place
        for place in range(<int>IN_FLIGHT):
            heap_free(&self.heaps[place])
        PyMem_Free(self.items)
        PyMem_Free(self.index.position)
        self.items = NULL
        self.index.position = NULL
        self.capacity = 0
        self.vacant = -1

    def check_invariants(self):
        """Recompute the heaps' keys, the counts and both indexes. O(n); for tests."""
        cdef int32_t slot
        cdef int place, other
        cdef Entry entry
        self.keys.check_invariants()
        slots = [set() for _ in range(<int>N_PLACES)]
        for slot in range(len(self.payloads)):
            place = self.items[slot].place
            slots[place].add(slot)
            assert (self.keys.keys[slot] is None) == (place == NOWHERE), f"slot {slot}: key and place disagree"
            assert place != NOWHERE or self.payloads[slot] is None, f"slot {slot} is vacant but has a payload"
            if place == BACKOFF or place == ERROR_BACKOFF:
                assert (self.items[slot].errors > 0) == (place == ERROR_BACKOFF), f"slot {slot}: wrong backoff queue"
            if place < IN_FLIGHT:
                entry = self._entry(slot)
                stored = &self.heaps[place].entries[self.index.position[slot]]
                assert memcmp(&entry, stored, sizeof(Entry)) == 0, f"slot {slot}: stale heap entry"
        for place in range(<int>NOWHERE):
            size = self.heaps[place].size if place < IN_FLIGHT else self.n_in_flight
            balance = 0
            for other in range(<int>N_PLACES):
                balance += self.moves[other][place] - self.moves[place][other]
            assert len(slots[place]) == size == balance, f"place {place}: {len(slots[place])}, {size}, {balance}"
            assert place == IN_FLIGHT or heap_is_valid(&self.heaps[place], &self.index), f"heap {place} is broken"
        parked = {(slot, self.items[slot].priority, self.items[slot].stamp) for slot in slots[<int>UNSCHEDULABLE]}
        assert self.parked.check_invariants() == parked, "reasons and places disagree"
        assert self.n_in_flight or not (self.missed.recent or self.missed.older), "wakes are kept for nobody"
        slot = self.vacant
        while slot >= 0:
            slots[<int>NOWHERE].remove(slot)
            slot = self.items[slot].chain
        assert not slots[<int>NOWHERE], "vacant slots are lost"
