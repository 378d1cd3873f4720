# cython: binding=False, embedsignature=True, embedsignature.format=clinic
"""`SchedulingQueue`: checks each call's arguments, then hands it to the item table.

Converting an argument can run a caller's code, which may use the queue. So every method converts first, and only then
reads the clock or looks a key up.
"""

from cpython.number cimport PyIndex_Check, PyNumber_Index
from libc.math cimport INFINITY, NAN, isfinite
from libc.stdint cimport INT64_MAX, int32_t, int64_t

from shunter._kernels.backoff.items cimport (
    ACTIVE,
    BACKOFF,
    ERROR_BACKOFF,
    GATED,
    IN_FLIGHT,
    N_PLACES,
    NOWHERE,
    UNSCHEDULABLE,
    ItemTable,
)

from datetime import datetime, timedelta

from shunter._kernels.backoff import results
from shunter.errors import InvalidInputError, UnknownKeyError


cdef extern from "Python.h":
    object PyUnicode_FromObject(object)


cdef object QueueItem = results.QueueItem
cdef tuple PLACE_NAMES = (*results.QueueCounts.__struct_fields__, "new")


cdef inline int check_key(key) except -1:
    if not isinstance(key, str):
        raise InvalidInputError(f"a key must be a string, not {key!r}")
    return 0


cdef int32_t to_priority(key, priority) except? -1:
    try:
        return PyNumber_Index(priority)
    except (TypeError, OverflowError):
        raise InvalidInputError(
            f"item {key!r}: priority must be an integer from -2**31 to 2**31 - 1, not {priority!r}"
        ) from None


cdef int64_t to_limit(limit) except -1:
    if limit is None:
        return INT64_MAX
    if not PyIndex_Check(limit) or (number := PyNumber_Index(limit)) < 0:
        raise InvalidInputError(f"limit must be None, or an integer that is zero or more, not {limit!r}")
    return min(number, <object>INT64_MAX)


cdef inline double to_double(value) except? -1:
    """Return NaN for what is no number, which every caller refuses."""
    if type(value) is float:
        return value
    try:
        return value
    except (TypeError, OverflowError):
        return value.total_seconds() if isinstance(value, timedelta) else NAN


cdef double to_duration(str name, value) except -1:
    cdef double seconds = to_double(value)
    if not seconds >= 0:
        raise InvalidInputError(f"{name} must be zero or more seconds, not {value!r}")
    return seconds


cdef list to_reasons(reasons):
    """Copy the reasons as exact strs."""
    if isinstance(reasons, str):
        raise InvalidInputError(f"reasons must be a collection of strings, not one string; pass [{reasons!r}]")
    try:
        iterator = iter(reasons)
    except TypeError:
        raise InvalidInputError(f"reasons must be a collection of strings, not {reasons!r}") from None
    cdef list copied = []
    for reason in iterator:
        if not isinstance(reason, str):
            raise InvalidInputError(f"a reason must be a string, not {reason!r}")
        copied.append(PyUnicode_FromObject(reason))
    return copied


cdef inline double to_time(ItemTable table, now) except? -1:
    cdef double seconds = to_double(now)
    if not isfinite(seconds):
        if not isinstance(now, datetime):
            raise InvalidInputError(f"now must be a finite number of seconds, not {now!r}")
        seconds = now.timestamp()
    return max(seconds, table.now)


cdef inline int place_of(ItemTable table, int32_t slot) noexcept:
    return table.items[slot].place if slot >= 0 else NOWHERE


cdef class SchedulingQueue:
    # The first line is how a compiled class shows its signature to `help` and `inspect`.
    """SchedulingQueue(*, initial_backoff=1.0, max_backoff=10.0, max_unschedulable=300.0, pop_from_backoff=True)\n--

    kube-scheduler's queue: items wait by priority, back off after a failed attempt, and are woken by events.

    When no item is active, `pop` takes one that is backing off, unless it is backing off after an error. The queue
    reads no clock and never blocks. A call that names an unknown key, or an item in a place that the call isn't
    about, does nothing unless its description says so.

    >>> queue = SchedulingQueue()
    >>> queue.add("train", priority=5, now=0.0)
    >>> queue.reject(queue.pop(now=0.0).key, ["gpu"], now=0.1)
    >>> queue.wake(["gpu"], now=0.2)
    >>> queue.pop(now=0.2)
    QueueItem(key='train', priority=5, attempts=2, payload=None)
    """

    cdef ItemTable table
    cdef object __weakref__

    def __cinit__(self):
        self.table = ItemTable()

    def __init__(self, *, initial_backoff=1.0, max_backoff=10.0, max_unschedulable=300.0, bint pop_from_backoff=True):
        self.table.initial_backoff = to_duration("initial_backoff", initial_backoff)
        self.table.max_backoff = to_duration("max_backoff", max_backoff)
        self.table.max_unschedulable = to_duration("max_unschedulable", max_unschedulable)
        self.table.pop_from_backoff = pop_from_backoff

    def add(self, key, priority, now, *, payload=None, bint gated=False):
        """Put a new item in `active`, or in `gated`. A key that the queue holds raises ValueError. O(log n)."""
        check_key(key)
        cdef int32_t checked_priority = to_priority(key, priority)
        cdef double seconds = to_time(self.table, now)
        cdef int place = place_of(self.table, self.table.keys.find(key))
        if place != NOWHERE:
            raise InvalidInputError(f"item {key!r} is already in the queue ({PLACE_NAMES[place]}); update or delete it")
        self.table.now = seconds
        self.table.add(key, payload, checked_priority, GATED if gated else ACTIVE)

    def update(self, key, priority):
        """Change an item's priority, wherever it is. An unknown key raises KeyError. O(log n)."""
        check_key(key)
        cdef int32_t checked_priority = to_priority(key, priority)
        cdef int32_t slot = self.table.keys.find(key)
        if slot < 0:
            raise UnknownKeyError(f"item {key!r} is not in the queue")
        self.table.set_priority(slot, checked_priority)

    def ungate(self, key):
        """Move a gated item to `active`. O(log n)."""
        check_key(key)
        cdef int32_t slot = self.table.keys.find(key)
        if place_of(self.table, slot) == GATED:
            self.table.move(slot, ACTIVE)

    def delete(self, key):
        """Forget an item, wherever it is. O(log n)."""
        check_key(key)
        cdef int32_t slot = self.table.keys.find(key)
        if slot >= 0:
            self.table.forget(slot)

    def pop(self, now):
        """Put the next item in flight and return it, or None. O(log n) for it and for each backoff that has ended."""
        self.table.now = to_time(self.table, now)
        cdef int32_t slot = self.table.pop()
        if slot < 0:
            return None
        # Own both objects first: creating the result can start the collector, and a finalizer may delete the item.
        key = self.table.keys.keys[slot]
        payload = self.table.payloads[slot]
        return QueueItem(key, self.table.items[slot].priority, self.table.items[slot].attempts, payload)

    def done(self, key):
        """Forget an item in flight. O(1)."""
        check_key(key)
        cdef int32_t slot = self.table.keys.find(key)
        if place_of(self.table, slot) == IN_FLIGHT:
            self.table.forget(slot)

    def reject(self, key, reasons, now):
        """Park an item in flight until a wake names one of the reasons. With none, this is `fail`. O(log n)."""
        check_key(key)
        cdef list checked_reasons = to_reasons(reasons)
        self.table.now = to_time(self.table, now)
        cdef int32_t slot = self.table.keys.find(key)
        if place_of(self.table, slot) == IN_FLIGHT:
            self.table.reject(slot, checked_reasons)

    def fail(self, key, now):
        """Report an error for an item in flight, which then sits out its whole backoff. O(log n)."""
        check_key(key)
        self.table.now = to_time(self.table, now)
        cdef int32_t slot = self.table.keys.find(key)
        if place_of(self.table, slot) == IN_FLIGHT:
            self.table.fail(slot)

    def wake(self, reasons, now, *, limit=None):
        """Requeue the unschedulable items that have one of the reasons, or all for None. O(log n) for each.

        With a `limit`, only that many are: the highest priorities, and among equals the longest parked.
        """
        cdef list checked_reasons = None if reasons is None else to_reasons(reasons)
        cdef int64_t checked_limit = to_limit(limit)
        self.table.now = to_time(self.table, now)
        self.table.wake(checked_reasons, checked_limit)

    def activate(self, key):
        """Move an item that is backing off or unschedulable to `active`. One in flight counts as woken. O(log n)."""
        check_key(key)
        cdef int32_t slot = self.table.keys.find(key)
        cdef int place = place_of(self.table, slot)
        if place == IN_FLIGHT:
            self.table.items[slot].activated = True
        elif place == BACKOFF or place == ERROR_BACKOFF or place == UNSCHEDULABLE:
            self.table.move(slot, ACTIVE)

    def flush(self, now):
        """End the backoffs that are due, and requeue items unschedulable for too long. O(log n) for each."""
        self.table.now = to_time(self.table, now)
        self.table.flush()

    def next_deadline(self):
        """Return the earliest time, possibly past, at which `flush` would move an item, or None. O(1)."""
        cdef double deadline = self.table.next_deadline()
        return None if deadline == INFINITY else deadline

    def counts(self):
        """Return how many items are in each place. O(1)."""
        sizes = [self.table.heaps[place].size for place in range(<int>IN_FLIGHT)]
        return results.QueueCounts(*sizes, self.table.n_in_flight)

    def stats(self):
        """Return how many items have entered each place and been popped, by where they came from. O(1)."""
        cdef int place, source
        entries = {}
        for place in range(<int>IN_FLIGHT):
            entries[PLACE_NAMES[place]] = sources = {}
            for source in range(<int>N_PLACES):
                if self.table.moves[source][place]:
                    sources[PLACE_NAMES[source]] = self.table.moves[source][place]
        pops = {PLACE_NAMES[source]: self.table.moves[source][<int>IN_FLIGHT] for source in (ACTIVE, BACKOFF)}
        return results.QueueStats(entries, pops)

    def check_invariants(self):
        """Audit all derived state, raising AssertionError at a fault. O(n); for tests."""
        self.table.check_invariants()

    def __len__(self):
        return self.table.keys.size

    def __contains__(self, key):
        return isinstance(key, str) and self.table.keys.find(key) >= 0

    def __repr__(self):
        counts = self.counts()
        places = " ".join([f"{name}={getattr(counts, name)}" for name in counts.__struct_fields__])
        return f"<{type(self).__name__} {places}>"
