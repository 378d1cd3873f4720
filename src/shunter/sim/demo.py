"""An invented history for `shunter demo`: four teams share 224 GPUs for two weeks."""

import math
import random
from typing import Any, NamedTuple

from shunter.sim._trace import Trace
from shunter.sim._trace_builder import TraceBuilder

_HOUR, _DAY = 3600, 86400
_DAYS = 14
_A_MONDAY = 1_740_960_000  # 3 March 2025

SETTINGS: dict[str, Any] = {"capacity": 224, "stop_time": "30s", "checkpoint": "30m", "improvements": "all"}
VARIANTS: dict[str, dict[str, Any]] = {
    "borrow freely": {},
    "reclaim quota": {"preemption": "reclaim"},
    "strict FIFO": {"strategy": "strict-fifo"},
}


class _Team(NamedTuple):
    jobs_a_day: float
    sizes: tuple[int, ...]
    median_hours: float
    deadline: int | None = None  # the day on which a rush of two days ends


_TEAMS = {
    "language": _Team(13, (8, 8, 16, 16, 32, 64), 4, deadline=10),
    "vision": _Team(90, (1, 2, 4, 4, 8), 2, deadline=4),
    "speech": _Team(70, (1, 1, 2, 4, 8), 2),
    "notebooks": _Team(220, (1, 1, 1, 2), 0.7),
}


def demo_trace(days: int = _DAYS, seed: int = 1) -> Trace:
    chance, builder = random.Random(seed), TraceBuilder("the demo", ("team",))
    number = 0
    for name, team in _TEAMS.items():
        peak_rate, now = team.jobs_a_day / _DAY * 6, 0.0
        while (now := now + chance.expovariate(peak_rate)) < days * _DAY:
            if chance.random() * 6 < _busyness(team, now / _DAY):
                number += 1
                runtime = math.ceil(min(chance.lognormvariate(math.log(team.median_hours), 0.9), 24) * _HOUR)
                shape = builder.sized(gpus=chance.choice(team.sizes))
                builder.add(number, f"{name}-{number}", round(now), runtime, shape, (name,))
    return builder.build(queue_by="team", origin=_A_MONDAY)


def _busyness(team: _Team, day: float) -> float:
    """Up to 6 times the team's usual rate: more by day, less at weekends, and much more before a deadline."""
    daily = 1 - 0.7 * math.cos(2 * math.pi * (day - 0.1))
    rush = team.deadline is not None and team.deadline - 2 <= day % _DAYS < team.deadline
    return daily * (3 if rush else 0.4 if day % 7 >= 5 else 1)
