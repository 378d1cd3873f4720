import asyncio
import itertools
import math
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from shunter import AsyncQueue, BlockingQueue, InvalidInputError, StateError

PATIENCE = 20  # Seconds; reached only by a failing test.
QUICK = {"initial_backoff": 0.02, "max_unschedulable": 0.02, "pop_from_backoff": False}


@pytest.fixture(params=[BlockingQueue, AsyncQueue])
def kind(request):
    return request.param


def get(queue, timeout=PATIENCE):
    return asyncio.run(queue.get(timeout)) if isinstance(queue, AsyncQueue) else queue.get(timeout)


def get_while(queue, action, n_sleepers=1):
    """Return what some calls of `get` give, which were asleep when `action` ran."""

    async def scenario():
        blocking = isinstance(queue, BlockingQueue)
        sleepers = asyncio.gather(
            *(asyncio.to_thread(queue.get) if blocking else queue.get() for _ in range(n_sleepers))
        )
        await asyncio.sleep(0.03)
        action()
        try:
            return await asyncio.wait_for(sleepers, PATIENCE)
        finally:
            queue.close()

    return asyncio.run(scenario())


def test_get_times_out(kind):
    with pytest.raises(TimeoutError):
        get(kind(), 0.01)


@pytest.mark.parametrize("timeout", [-1, math.nan, "1"])
def test_a_bad_timeout_is_refused(kind, timeout):
    with pytest.raises(InvalidInputError, match="timeout"):
        get(kind(), timeout)


def test_close_ends_every_get_and_refuses_new_items(kind):
    queue = kind()
    queue.add("flying")
    get(queue)
    assert get_while(queue, queue.close, n_sleepers=3) == [None] * 3
    with pytest.raises(StateError, match="closed"):
        queue.add("late")
    queue.done("flying")
    assert (queue.closed, len(queue), get(queue)) == (True, 0, None)


def test_sleepers_wake_for_items_that_enter_backoff(kind):
    queue = kind(initial_backoff=1000, max_backoff=1000)
    for key in "abc":
        queue.add(key)
        queue.reject(get(queue).key, ["gpu"])
    items = get_while(queue, lambda: queue.wake(["gpu"]), n_sleepers=3)
    assert sorted(item.key for item in items) == ["a", "b", "c"]
    assert queue.stats().pops == {"active": 3, "backoff": 3}


@pytest.mark.parametrize("report", [lambda queue: queue.fail("a"), lambda queue: queue.reject("a", ["gpu"])])
def test_a_sleeper_learns_of_a_new_deadline_and_waits_for_it(kind, report):
    queue = kind(**QUICK)
    queue.add("a")
    get(queue)
    reported = []
    [item] = get_while(queue, lambda: (reported.append(time.monotonic()), report(queue)))
    assert item.attempts == 2
    assert time.monotonic() >= reported[0] + 0.02


def test_a_sleeper_wakes_for_an_ungated_item_with_its_new_priority(kind):
    queue = kind()
    queue.add("a", gated=True)
    [item] = get_while(queue, lambda: (queue.update("a", 5), queue.ungate("a")))
    assert (item.key, item.priority) == ("a", 5)


def test_a_cancelled_get_passes_its_item_on():
    async def scenario():
        queue = AsyncQueue()
        first, second = asyncio.create_task(queue.get()), asyncio.create_task(queue.get())
        await asyncio.sleep(0)
        queue.add("a")
        first.cancel()
        return await asyncio.wait_for(second, PATIENCE)

    assert asyncio.run(scenario()).attempts == 1


class Traffic:
    """Items that each fail, are rejected, and then succeed; the last success closes the queue."""

    N_PRODUCERS, N_EACH = 4, 250

    def __init__(self, kind):
        self.queue = kind(initial_backoff=0.001, pop_from_backoff=False)
        self.seen, self.successes = [], itertools.count(1)

    def produce(self, producer):
        for index in range(self.N_EACH):
            yield self.queue.add(f"{producer}/{index}", index % 7)

    def consume(self, item):
        self.seen.append((item.key, item.attempts))
        if item.attempts == 1:
            self.queue.fail(item.key)
        elif item.attempts == 2:
            self.queue.reject(item.key, ["gpu"])
            self.queue.wake(["gpu"])
        else:
            self.queue.done(item.key)
            if next(self.successes) == self.N_PRODUCERS * self.N_EACH:
                self.queue.close()

    def check(self):
        keys = [f"{producer}/{index}" for producer in range(self.N_PRODUCERS) for index in range(self.N_EACH)]
        assert Counter(self.seen) == Counter(itertools.product(keys, [1, 2, 3]))
        assert len(self.queue) == 0
        self.queue.check_invariants()


def test_several_threads_lose_and_duplicate_nothing():
    traffic = Traffic(BlockingQueue)
    with ThreadPoolExecutor(8) as pool:
        work = [pool.submit(list, map(traffic.consume, traffic.queue)) for _ in range(4)]
        work += [pool.submit(list, traffic.produce(producer)) for producer in range(traffic.N_PRODUCERS)]
        try:
            for future in work:
                future.result(PATIENCE)
        finally:
            traffic.queue.close()
    traffic.check()


def test_several_tasks_lose_and_duplicate_nothing():
    traffic = Traffic(AsyncQueue)

    async def consumer():
        async for item in traffic.queue:
            await asyncio.sleep(0)
            traffic.consume(item)

    async def producer(index):
        for _ in traffic.produce(index):
            await asyncio.sleep(0)

    async def scenario():
        async with asyncio.timeout(PATIENCE):
            await asyncio.gather(*(consumer() for _ in range(4)), *map(producer, range(traffic.N_PRODUCERS)))

    asyncio.run(scenario())
    traffic.check()
