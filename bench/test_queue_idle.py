"""What `pop_from_backoff` gains, in virtual time, so the figures are the same on every machine. Run with -s.

Jobs arrive at random and need one of a few slots. An attempt takes the scheduler a moment, and rejects the job if no
slot is free. A job that ends wakes the rejected ones.
"""

import heapq
import math
import random
import statistics

from shunter import SchedulingQueue

N_JOBS, N_SLOTS, LOAD = 20_000, 8, 0.85
MEAN_RUN_SECONDS, ATTEMPT_SECONDS = 4.0, 0.005


def simulate(pop_from_backoff):
    rng = random.Random(0)
    events, arrival = [], 0.0  # (time, key of the arriving job or "" for an ending one, run time)
    for index in range(N_JOBS):
        arrival += rng.expovariate(LOAD * N_SLOTS / MEAN_RUN_SECONDS)
        events.append((arrival, f"job-{index}", rng.expovariate(1 / MEAN_RUN_SECONDS)))
    queue = SchedulingQueue(pop_from_backoff=pop_from_backoff)
    now, free_slots, idle_seconds, waits = 0.0, N_SLOTS, 0.0, []
    while len(waits) < N_JOBS:
        while events and events[0][0] <= now:
            arrival, key, run_seconds = heapq.heappop(events)
            if key:
                queue.add(key, 0, now, payload=(arrival, run_seconds))
            else:
                free_slots += 1
                queue.wake(["slot"], now)
        queue.flush(now)
        if item := queue.pop(now):
            now += ATTEMPT_SECONDS
            if free_slots:
                arrival, run_seconds = item.payload
                free_slots -= 1
                waits.append(now - arrival)
                heapq.heappush(events, (now + run_seconds, "", 0.0))
                queue.done(item.key)
            else:
                queue.reject(item.key, ["slot"], now)
        else:
            later = min(events[0][0] if events else math.inf, queue.next_deadline() or math.inf)
            if queue.counts().backoff and free_slots:
                idle_seconds += later - now
            now = later
    return {
        "idle while a job could start, % of the time": 100 * idle_seconds / now,
        "mean wait, s": statistics.fmean(waits),
        "99th percentile wait, s": statistics.quantiles(waits, n=100)[98],
        "attempts a job": sum(queue.stats().pops.values()) / N_JOBS,
    }


def test_idle_time_and_waits():
    on, off = simulate(True), simulate(False)
    print(f"\n{'pop_from_backoff':<45}{'on':>8}{'off':>8}")
    for figure in on:
        print(f"{figure:<45}{on[figure]:8.2f}{off[figure]:8.2f}")
    assert on["mean wait, s"] < off["mean wait, s"]
