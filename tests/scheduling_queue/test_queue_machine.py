"""Random calls, checked against the rules written out as slowly and plainly as possible."""

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from shunter import QueueCounts, QueueItem, SchedulingQueue

keys = st.sampled_from("abcdefghijkl")
priorities = st.integers(-2, 2)
reason_lists = st.lists(st.sampled_from(["cpu", "gpu", "disk"]), max_size=3)
BACKOFFS = ("backoff", "error_backoff")


@dataclass
class Item:
    key: str
    priority: int
    place: str
    timestamp: tuple[float, int]
    attempts: int = 0
    rejections: int = 0
    errors: int = 0
    reasons: set = field(default_factory=set)
    missed: set = field(default_factory=set)  # None matches every reason


class QueueMachine(RuleBasedStateMachine):
    @initialize(cap=st.sampled_from([0, 1.5, 10]), patience=st.sampled_from([0, 3, 300]), early=st.booleans())
    def create(self, cap, patience, early):
        self.queue = SchedulingQueue(
            initial_backoff=0.75, max_backoff=cap, max_unschedulable=patience, pop_from_backoff=early
        )
        self.cap, self.patience, self.early = cap, patience, early
        self.items, self.now, self.serial = {}, -2.0, count()
        for key in "abcd":
            self.add(key, 0, gated=False)

    def at(self, *places):
        return [item for item in self.items.values() if item.place in places]

    def expiry(self, item):
        return item.timestamp[0] + min(0.75 * 2 ** ((item.errors or item.rejections) - 1), self.cap)

    def backing_off(self, item, now):
        if self.cap == 0:
            return False
        return math.floor(now) <= math.floor(self.expiry(item)) if self.early else now <= self.expiry(item)

    def overdue(self, place, now):
        return [item for item in self.at(place) if now > item.timestamp[0] + self.patience]

    def due(self, now):
        ended = [item for item in self.at(*BACKOFFS) if not self.backing_off(item, now)]
        return ended + self.overdue("unschedulable", now)

    def requeue(self, items):
        for item in items:
            item.place = BACKOFFS[item.errors > 0] if self.backing_off(item, self.now) else "active"

    def miss(self, reasons):
        for item in self.at("in_flight"):
            item.missed.update(reasons)

    @rule(seconds=st.sampled_from([0.25, 1, 4]))
    def wait(self, seconds):
        self.now += seconds

    @rule(key=keys, priority=priorities, gated=st.booleans())
    def add(self, key, priority, gated):
        if key in self.items:
            self.queue.update(key, priority)
            self.items[key].priority = priority
        else:
            self.queue.add(key, priority, self.now, payload=key.upper(), gated=gated)
            self.items[key] = Item(key, priority, "gated" if gated else "active", (self.now, next(self.serial)))

    @rule(key=keys, method=st.sampled_from(["ungate", "activate", "done", "delete"]))
    def call_on_key(self, key, method):
        getattr(self.queue, method)(key)
        item = self.items.get(key)
        match method, item and item.place:
            case ("ungate", "gated") | ("activate", "backoff" | "error_backoff" | "unschedulable"):
                item.place = "active"
            case "activate", "in_flight":
                item.missed.add(None)
            case ("done", "in_flight") | ("delete", str()):
                del self.items[key]

    @rule(times=st.integers(1, 4))
    def pop(self, times):
        self.requeue(self.at(*BACKOFFS))
        order = sorted(self.at("active"), key=lambda item: (-item.priority, item.timestamp))
        if self.early:
            order += sorted(self.at("backoff"), key=lambda i: (math.floor(self.expiry(i)), -i.priority, i.timestamp))
        for item in order[:times]:
            item.place, item.attempts, item.missed = "in_flight", item.attempts + 1, set()
            assert self.queue.pop(self.now) == QueueItem(item.key, item.priority, item.attempts, item.key.upper())
        if len(order) < times:
            assert self.queue.pop(self.now) is None

    @precondition(lambda self: self.at("in_flight"))
    @rule(outcomes=st.lists(reason_lists, min_size=1, max_size=3))
    def reject_or_fail(self, outcomes):
        for item, reasons in zip(self.at("in_flight"), outcomes, strict=False):
            item.timestamp = (self.now, next(self.serial))
            if reasons:
                self.queue.reject(item.key, iter(reasons), self.now)
                item.rejections, item.errors, item.reasons = item.rejections + 1, 0, set(reasons)
                item.place = "unschedulable"
            else:
                self.queue.fail(item.key, self.now)
                item.errors += 1
            if not reasons or item.missed & {None, *reasons}:
                self.requeue([item])

    @rule(reasons=st.none() | reason_lists, limit=st.none() | st.integers(0, 2))
    def wake(self, reasons, limit):
        self.queue.wake(reasons, self.now, limit=limit)
        self.miss([None] if reasons is None else reasons)
        matching = [item for item in self.at("unschedulable") if reasons is None or item.reasons & set(reasons)]
        self.requeue(sorted(matching, key=lambda item: (-item.priority, item.timestamp))[:limit])

    @rule()
    def flush(self):
        self.queue.flush(self.now)
        if self.overdue("unschedulable", self.now) or self.overdue("gated", self.now):
            self.miss([None])
        self.requeue(self.due(self.now))

    @invariant()
    def agrees_with_the_rules(self):
        self.queue.check_invariants()
        counts = Counter(item.place for item in self.items.values())
        assert self.queue.counts() == QueueCounts(*(counts[name] for name in QueueCounts.__struct_fields__))
        deadline = self.queue.next_deadline()
        if deadline is None:
            assert not self.at(*BACKOFFS, "unschedulable")
        else:
            assert self.due(deadline)
            assert not self.due(math.nextafter(deadline, -math.inf))


TestQueueMachine = QueueMachine.TestCase
TestQueueMachine.settings = settings(max_examples=60, stateful_step_count=50)
