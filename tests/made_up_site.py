"""Logs of a site with hidden traits, written by a scheduler that shares no code with the simulator."""

import heapq
import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

HOUR, DAY = 3600, 86_400
A_MONDAY = 1_740_960_000
TEAMS = ["vision", "speech", "robots"]


@dataclass
class MadeUpSite:
    capacity: int = 48
    reduced: list[tuple[float, float, int]] = field(default_factory=list)  # from, until, and what is usable
    most_gpus: dict[str, int] = field(default_factory=dict)
    most_jobs: dict[str, int] = field(default_factory=dict)
    delay: int = 0
    strict: bool = False
    nights_above: float = math.inf  # Longer jobs start from 18:00 to 06:00.

    def log(self, days=12, load=0.7, seed=0):
        rng = np.random.default_rng(seed)
        count = round(load * self.capacity * days * DAY / (3 * 2 * HOUR))
        jobs = {
            "submit": np.sort(rng.integers(0, days * DAY, count)),
            "runtime": np.ceil(rng.exponential(2 * HOUR, count)),
            "gpus": rng.choice([1, 2, 4, 8], count, p=[0.35, 0.25, 0.25, 0.15]),
            "team": rng.choice(TEAMS, count),
        }
        start = self._starts(*(column.tolist() for column in jobs.values()), days)
        return jobs | {"submit": jobs["submit"] + A_MONDAY, "start": np.array(start) + A_MONDAY}

    def _starts(self, submit, runtime, gpus, team, days):
        events = [(time + self.delay, "arrival", job) for job, time in enumerate(submit)]
        events += [(until, "change", 0) for _, until, _ in self.reduced]
        events += [(day * DAY + 18 * HOUR, "change", 0) for day in range(3 * days)]
        heapq.heapify(events)
        start, waiting, held, running = [None] * len(submit), [], Counter(), Counter()
        while events:
            now, kind, job = heapq.heappop(events)
            if kind == "arrival":
                waiting.append(job)
            elif kind == "end":
                held[team[job]] -= gpus[job]
                running[team[job]] -= 1
            usable = min([self.capacity, *(amount for first, until, amount in self.reduced if first <= now < until)])
            for job in list(waiting):
                if (
                    held[team[job]] + gpus[job] > self.most_gpus.get(team[job], math.inf)
                    or running[team[job]] >= self.most_jobs.get(team[job], math.inf)
                    or (runtime[job] > self.nights_above and 6 * HOUR <= now % DAY < 18 * HOUR)
                ):
                    continue
                if held.total() + gpus[job] <= usable:
                    waiting.remove(job)
                    start[job] = now
                    held[team[job]] += gpus[job]
                    running[team[job]] += 1
                    heapq.heappush(events, (now + runtime[job], "end", job))
                elif self.strict:
                    break
        return start
