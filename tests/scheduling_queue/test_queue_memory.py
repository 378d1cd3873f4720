"""What the queue keeps alive, and what a caller's code may do while the queue is running it."""

import gc
import tracemalloc
import weakref

import pytest

from shunter import SchedulingQueue


class Payload:
    pass


class OnRelease:
    def __init__(self, callback):
        self.callback = callback

    def __del__(self):
        self.callback()


def churn(queue, now=0.0):
    """Move every array of the queue, then empty it so that they are freed."""
    for index in range(2000):
        queue.add(f"churn-{index}", index, now)
    while item := queue.pop(now):
        queue.done(item.key)
    queue.delete("a")


@pytest.fixture
def allocated():
    """Bytes kept by this file's calls. Threads and finalisers that other tests leave behind allocate too."""

    def measure():
        ours = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, __file__)])
        return sum(trace.size for trace in ours.traces)

    tracemalloc.start()
    yield measure
    tracemalloc.stop()


@pytest.mark.parametrize("method", ["done", "delete"])
def test_a_payload_goes_with_its_item(method):
    queue, payload = SchedulingQueue(), Payload()
    watcher = weakref.ref(payload)
    queue.add("a", 0, 0.0, payload=payload)
    assert queue.pop(0.0).payload is payload
    del payload
    assert watcher() is not None
    getattr(queue, method)("a")
    assert watcher() is None


def test_cycles_through_payloads_and_keys_are_collected():
    class Key(str):
        pass

    queue, key = SchedulingQueue(), Key("a")
    key.queue = queue
    queue.add(key, 0, 0.0, payload=queue)
    watcher = weakref.ref(queue)
    del queue, key
    gc.collect()
    assert watcher() is None


def test_a_long_chain_of_queues_is_freed_without_overflowing_the_stack():
    head = Payload()
    watcher = weakref.ref(head)
    for _ in range(30_000):
        queue = SchedulingQueue()
        queue.add("a", 0, 0.0, payload=head)
        head = queue
    del head, queue
    assert watcher() is None


def test_wakes_missed_by_an_item_that_never_returns_take_bounded_memory(allocated):
    queue = SchedulingQueue()
    queue.add("lost", 0, 0.0)
    queue.pop(0.0)
    for index in range(60_000):
        queue.wake([f"node-{index}"], 0.0)
    assert allocated() < 1_500_000


def test_deleted_items_leave_nothing_behind(allocated):
    queue = SchedulingQueue()
    queue.add("stays", 0, 0.0, gated=True)
    for index in range(10_000):
        queue.add(f"item-{index}", 0, 0.0)
        queue.update(f"item-{index}", index)
        queue.reject(queue.pop(0.0).key, [f"node-{index}"], 0.0)
        queue.delete(f"item-{index}")
    assert allocated() < 20_000


def test_an_emptied_queue_gives_its_memory_back(allocated):
    queue = SchedulingQueue()
    for key in [f"churn-{index}" for index in range(2000)]:
        queue.add(key, 0, 0.0)
    assert allocated() > 250_000  # more than the keys alone
    while item := queue.pop(0.0):
        queue.done(item.key)
    churn(queue)
    assert allocated() < 20_000


@pytest.mark.parametrize("method", ["done", "delete"])
def test_a_payload_may_use_the_queue_as_it_is_released(method):
    queue = SchedulingQueue()
    queue.add("a", 0, 0.0, payload=OnRelease(lambda: (churn(queue), queue.add("a", 7, 0.0))))
    queue.pop(0.0)
    getattr(queue, method)("a")
    queue.check_invariants()
    assert (len(queue), queue.pop(0.0).priority) == (1, 7)


def test_a_str_subclass_counts_by_its_text_and_none_of_its_methods_run():
    class Hostile(str):
        __hash__ = __eq__ = __str__ = lambda *_: pytest.fail("a method of the subclass ran")

    queue, key = SchedulingQueue(), Hostile("a")
    queue.add(key, 0, 0.0)
    assert queue.pop(0.0).key is key
    queue.reject("a", [Hostile("gpu")], 0.0)
    queue.wake([Hostile("gpu")], 0.0)
    assert queue.counts().backoff == 1
    queue.delete(Hostile("a"))
    assert len(queue) == 0


def test_a_reasons_generator_may_remove_the_item():
    def reasons():
        yield "gpu"
        churn(queue)
        yield "cpu"

    queue = SchedulingQueue()
    queue.add("a", 0, 0.0)
    queue.reject(queue.pop(0.0).key, reasons(), 0.0)
    queue.check_invariants()
    assert len(queue) == 0


def test_a_priority_that_moves_the_clock_as_it_is_read_cannot_turn_time_back():
    class Priority:
        def __index__(self):
            churn(queue, now=9.0)
            return 1

    queue = SchedulingQueue()
    queue.add("a", Priority(), 1.0)
    queue.fail(queue.pop(1.0).key, 1.0)
    assert queue.next_deadline() == 11
    queue.check_invariants()


def test_finalizers_may_use_the_queue_whenever_the_collector_runs():
    queue, faults = SchedulingQueue(), []

    def meddle():
        try:
            queue.check_invariants()
            churn(queue)
        except AssertionError as fault:
            faults.append(fault)

    steps = [
        lambda: queue.add("a", 0, 0.0, payload=[]),
        lambda: queue.pop(0.0),
        lambda: queue.wake(["cpu"], 0.0),
        lambda: queue.reject("a", ["gpu", "disk"], 0.0),
        lambda: queue.wake(["gpu"], 0.0),
        queue.stats,
    ]
    thresholds = gc.get_threshold()
    try:
        for armed_step in steps:
            for step in steps:
                if step is armed_step:
                    garbage = OnRelease(meddle)
                    garbage.itself = garbage
                    del garbage
                    gc.set_threshold(1)
                step()
                gc.set_threshold(*thresholds)
            gc.collect(1)
            assert not faults
            assert len(queue) == 0
    finally:
        gc.set_threshold(*thresholds)
